"""The root of a loaded model."""

import os
import weakref
from typing import Any, Self

from tenon import _native
from tenon._core.trackable import AutoTrackable, Trackable
from tenon._export import layout
from tenon._export.source import Source
from tenon._signature import Signature, SignatureMap


class LoadedModel(AutoTrackable):
    """A model with its variables restored. A signature keeps its model alive.

    The saved object's children are its attributes. They are made when one is first used, so a
    program that only serves never pays for them.
    """

    signatures: SignatureMap

    def __init__(self, native: _native.Model, directory: str) -> None:
        source = Source(native, directory)
        source.root = weakref.ref(self)
        signatures = {each.key: Signature(each, source) for each in native.signatures()}
        source.on_close = [weakref.WeakMethod(each._release) for each in signatures.values()]
        vars(self).update(_self_source=source, signatures=SignatureMap(signatures))

    @property
    def _source(self) -> Source:
        return vars(self)["_self_source"]  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_self_source" not in vars(self):
            raise AttributeError(name)
        if not self._source.is_closed:
            loader = self._source.loader()
            if name in vars(self):
                return vars(self)[name]
            if name == "graph" and hasattr(type(loader), "graph"):
                return loader.graph
            if name in ("tensorflow_version", "tensorflow_git_version"):
                return getattr(self._source.meta_graph.meta_info_def, name)
        state = "is closed, and " if self._source.is_closed else ""
        raise AttributeError(f"the loaded model {state}has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        self._source.loader()
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._source.loader()
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        if not self._source.is_closed:
            self._source.loader()
        return list(super().__dir__())

    def _trackable_children(
        self, save_type: str = "checkpoint", **kwargs: Any
    ) -> dict[str, Trackable]:
        self._source.loader()
        children = super()._trackable_children(save_type, **kwargs)
        if save_type != "checkpoint" and "signatures" in vars(self):
            children["signatures"] = self.signatures
        return children

    def _serialize_to_tensors(self) -> dict[str, Any]:
        self._source.loader()
        return vars(self).get("_serialize_to_tensors", dict)()  # type: ignore[no-any-return]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls the saved object's `__call__`."""
        self._source.loader()
        if "__call__" not in vars(self):
            raise TypeError(f"{self!r} is not callable, since it was saved without a `__call__`")
        return vars(self)["__call__"](*args, **kwargs)

    def apply_checkpoint(self, prefix: str | os.PathLike[str]) -> None:
        """Runs the model's restore op on a checkpoint of what it was saved from.

        That is how a server takes an incremental update. Other threads may keep calling the model.
        """
        self._source.native.restore(layout.encoded_path(prefix))

    def close(self) -> None:
        """Waits for running calls, and frees the weights now. Later calls raise an error.

        Variables and functions that have been taken from it keep their weights.
        """
        self._source.close(vars(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<LoadedModel with signatures {list(vars(self).get('signatures') or ())}>"
