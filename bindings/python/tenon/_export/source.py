"""A model in its session, and the Python objects that are made from it when first needed."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from tenon import _native, errors
from tenon._core import context, tape
from tenon._core.tensor import EagerTensor

# Serving needs no graphs or messages in Python, and importing them would delay its first answer.
if TYPE_CHECKING:
    from tenon._graph.graph import Graph
    from tenon._graph.operation import SymbolicTensor


def raise_closed(*arguments: Any) -> NoReturn:
    raise errors.CancelledError(None, None, "the model is closed")


class Source:
    """Objects hold the session's own resources, so both see the same variables and tables."""

    def __init__(self, native: _native.Model, directory: str) -> None:
        self._native: _native.Model | None = native
        self.directory = directory
        self.lock = threading.RLock()
        self.root: Callable[[], Any] = lambda: None  # Weak: until it is filled, no cycle holds it.
        self.on_close: list[Callable[[], Any]] = []  # Weak methods of what holds the session.
        self._loader: Any = None

    @property
    def is_closed(self) -> bool:
        return self._native is None

    @property
    def native(self) -> _native.Model:
        return self._native or raise_closed()

    @functools.cached_property
    def graph(self) -> "Graph":
        """The session's."""
        from tenon._graph.graph import Graph

        graph = Graph()
        graph._native = self.native.graph
        return graph

    @functools.cached_property
    def _serialized(self) -> bytes:
        return self.native.meta_graph()

    @functools.cached_property
    def meta_graph(self) -> Any:
        from tenon._messages import MetaGraphDef

        return MetaGraphDef.FromString(self._serialized)

    @functools.cached_property
    def objects(self) -> Any:
        """The rest of the MetaGraph."""
        from tenon._messages import MetaGraphObjects

        return MetaGraphObjects.FromString(self._serialized)

    def fetch(self, tensors: Sequence["SymbolicTensor"]) -> list[EagerTensor]:
        return self.native.fetch([tensor._endpoint for tensor in tensors]) if tensors else []

    def check_open(self) -> None:
        if self.is_closed:
            raise_closed()

    def loader(self) -> Any:
        """Returns what has filled the root: an `ObjectLoader` or a `GraphLoader`."""
        with self.lock:
            if self._loader is None:
                from tenon._export.graph_loader import GraphLoader
                from tenon._export.object_loader import ObjectLoader

                self.check_open()
                kind = ObjectLoader if self.objects.object_graph_def.nodes else GraphLoader
                with context.graph_scope(None), tape.stop_recording(), context.name_scope(""):
                    loader = kind(self)
                    loader.fill(self.root())
                self._loader = loader
            return self._loader

    def close(self, attributes: dict[str, Any]) -> None:
        """Also lets go of the graph, whose constants may be the weights.

        The root's `attributes` are dropped before it, since that is when memory is returned.
        """
        if (native := self._native) is not None:
            native.close()
        with self.lock:
            if self._loader is not None:
                self._loader.release()
            self._loader = self._native = None
            for name in attributes.keys() - {"_self_source", "signatures"}:
                del attributes[name]
            for name in ("graph", "_serialized", "meta_graph", "objects"):
                vars(self).pop(name, None)
            for release in filter(None, [method() for method in self.on_close]):
                release()
