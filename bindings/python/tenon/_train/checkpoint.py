"""Checkpoints whose keys are the paths to objects."""

import contextlib
import dataclasses
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tenon import dtypes, errors, raw_ops
from tenon._core import context
from tenon._core.tensor import Tensor
from tenon._core.trackable import AutoTrackable, Trackable
from tenon._core.variable import Variable, session_or_default
from tenon._train import paths, saving, state
from tenon._train.object_graph import ObjectGraph
from tenon._train.reader import OBJECT_GRAPH_KEY, CheckpointReader
from tenon._train.restoration import LoadStatus, NameLoadStatus, ObjectLoadStatus, Restoration
from tenon._train.saveable import SaveKind


@dataclasses.dataclass
class CheckpointOptions:
    """Options for saving. Tenon always saves at once, to one file, from the local process.

    Args:
        experimental_write_callbacks: Called after each save, with its prefix if they take one.
        experimental_skip_slot_variables: Leaves optimizers' slots out of a save.
    """

    experimental_io_device: str | None = None
    experimental_enable_async_checkpoint: bool = False
    experimental_write_callbacks: Sequence[Callable[..., Any]] | None = None
    enable_async: bool = False
    experimental_skip_slot_variables: bool = False
    experimental_sharding_callback: Any = None


def _call_back(options: CheckpointOptions | None, prefix: str) -> None:
    for callback in (options and options.experimental_write_callbacks) or ():
        callback(*[prefix][: len(inspect.signature(callback).parameters)])


class Checkpoint(AutoTrackable):
    """Saves all the state that can be reached through attributes, lists and dicts.

    Args:
        root: An object whose children count as this checkpoint's own.
        **kwargs: The children, by name. Attributes that are set later are children too.
    """

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        if root is not None:
            kwargs["root"] = root
        for name, value in sorted(kwargs.items()):
            setattr(self, name, value)
            if not isinstance(getattr(self, name), Trackable):
                raise ValueError(f"{name}={value!r:.200} is not trackable, so it cannot be saved")
        vars(self)["_has_root"] = root is not None
        for name, child in self._root._trackable_children().items():
            if self._trackable_children().get(name, child) is not child:
                raise ValueError(f"the root has another child named {name!r}")

    @property
    def _root(self) -> Trackable:
        return self._trackable_children()["root"] if vars(self).get("_has_root") else self

    def _children_of(self, parent: Trackable) -> Mapping[str, Trackable]:
        children = parent._trackable_children()
        if parent is not self and vars(self).get("_has_root") and parent is vars(self)["root"]:
            own = self._trackable_children()
            children |= dict(sorted(own.items(), key=lambda each: each[0] == "save_counter"))
        return children

    @property
    def save_counter(self) -> Variable:
        """An int64 variable that counts the calls of `save`. It is saved too."""
        counter = self._children_of(self._root).get("save_counter")
        if counter is None:
            with context.init_scope(), context.name_scope(""):
                counter = Variable(0, dtype=dtypes.int64, name="save_counter", trainable=False)
            self._track_trackable(counter, "save_counter")
        return counter  # type: ignore[return-value]

    def _count_save(self, session: Any) -> int:
        counter = self.save_counter
        if context.executing_eagerly():
            counter.assign_add(1)
            return int(counter)
        try:
            count = int(session.run(counter)) + 1
        except errors.FailedPreconditionError:
            count = 1
        counter.load(count, session)
        return count

    def _write(
        self, prefix: str, session: Any, options: CheckpointOptions | None, kind: SaveKind
    ) -> None:
        if directory := os.path.dirname(prefix):
            _make_directories(directory)
        with context.graph_scope(session and session.graph):
            items = self._items(options, kind)
            saving.write(prefix, items, session, kind, self._global_step(session))
        _call_back(options, prefix)

    def _items(self, options: CheckpointOptions | None, kind: SaveKind) -> list[saving.Item]:
        skips_slots = options is not None and options.experimental_skip_slot_variables
        graph = ObjectGraph.of(self._root, self._children_of, with_slots=not skips_slots)
        items = saving.items_to_save(graph.saveables(), kind)
        return [*items, (OBJECT_GRAPH_KEY, graph.serialized, "")]

    @staticmethod
    def _global_step(session: Any) -> int | None:
        steps = session.graph.get_collection("global_step") if session is not None else ()
        return int(session.run(steps[0])) if steps else None

    @staticmethod
    def _session(session: Any = None) -> Any:
        if context.inside_function():
            raise NotImplementedError("within a tf.function, call `write` in place of `save`")
        return None if context.executing_eagerly() else session_or_default(session)

    def write(
        self,
        file_prefix: Any,
        options: CheckpointOptions | None = None,
        *,
        session: Any = None,
        incremental: bool = False,
    ) -> Any:
        """Writes a checkpoint at that very prefix, and returns it. It works in a tf.function too.

        With `incremental`, embedding tables write only what changed since their last full save.
        """
        if context.inside_function():
            if incremental:
                raise NotImplementedError("a tf.function cannot write an incremental checkpoint")
            given = isinstance(file_prefix, Tensor | Variable)
            prefix = saving.string(file_prefix if given else paths.encoded(file_prefix))
            saved = saving.save_op(prefix, self._items(options, "full"))
            with prefix.graph.control_dependencies([saved]):
                return raw_ops.Identity(input=prefix)
        path = paths.text(file_prefix)
        self._write(path, self._session(session), options, "incremental" if incremental else "full")
        return path

    def save(
        self,
        file_prefix: Any,
        options: CheckpointOptions | None = None,
        *,
        session: Any = None,
        incremental: bool = False,
    ) -> str:
        """Counts the save, writes the state file and `<file_prefix>-<count>`, and returns that."""
        session = self._session(session)
        prefix = f"{paths.text(file_prefix)}-{self._count_save(session)}"
        self._write(prefix, session, options, "incremental" if incremental else "full")
        filename = state.INCREMENTS_FILENAME if incremental else state.DEFAULT_FILENAME
        state.History().record(prefix, None, None, filename, is_saver=True)
        return prefix

    def read(
        self,
        save_path: Any,
        options: CheckpointOptions | None = None,
        *,
        allow_missing_tables: bool = False,
    ) -> LoadStatus:
        """Restores what `write` wrote: every object that matches, or if that fails, none.

        An object that is attached later gets its value then. None restores nothing. In a graph,
        call the result's `run_restore_ops` or `initialize_or_restore`.
        """
        if save_path is None:
            return LoadStatus(self._root, self._children_of)
        reader = CheckpointReader(save_path)
        if not reader.has_tensor(OBJECT_GRAPH_KEY):
            return NameLoadStatus(self._root, self._children_of, reader)
        restoration = Restoration(reader, allow_missing_tables)
        return ObjectLoadStatus(self._root, self._children_of, restoration)

    def restore(
        self,
        save_path: Any,
        options: CheckpointOptions | None = None,
        *,
        allow_missing_tables: bool = False,
    ) -> LoadStatus:
        """As `read`, for what `save` wrote. It also takes a SavedModel's directory."""
        if save_path is not None:
            save_path = paths.text(save_path)
            prefix = os.path.join(paths.model_directory(save_path), "variables", "variables")
            if os.path.isfile(f"{prefix}.index"):
                save_path = prefix
            if not context.inside_function():
                _ = self.save_counter
        return self.read(save_path, options, allow_missing_tables=allow_missing_tables)

    def sync(self) -> None:
        """Does nothing, since every save is on the disk when it returns."""


class CheckpointV1(Checkpoint):
    """A `Checkpoint` whose `save` and `write` take a session as their second argument."""

    def write(  # type: ignore[override]
        self, file_prefix: Any, session: Any = None, options: Any = None, **kwargs: Any
    ) -> Any:
        return super().write(file_prefix, options, session=session, **kwargs)

    def save(  # type: ignore[override]
        self, file_prefix: Any, session: Any = None, options: Any = None, **kwargs: Any
    ) -> str:
        return super().save(file_prefix, options, session=session, **kwargs)


def _make_directories(directory: str) -> None:
    # The core says why, in its own terms, if this did not work.
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(directory) or ".", exist_ok=True)
