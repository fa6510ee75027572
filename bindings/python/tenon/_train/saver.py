"""Checkpoints whose keys are the names of variables."""

import dataclasses
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from tenon import _messages, errors, raw_ops
from tenon._core import context, convert
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable
from tenon._graph.grouping import group
from tenon._train import meta_graph, paths, saving, state
from tenon._train.named_saveables import named_saveables
from tenon._train.reader import OBJECT_GRAPH_KEY, CheckpointReader
from tenon._train.saveable import ResourceSaveable, SaveableObject, SaveKind

_V2 = 2


class Saver:
    """Saves variables, tables and `SaveableObject`s under their names, and restores them.

    Args:
        var_list: A list of them, or a dict from keys to them. By default, the graph's collections
            "variables" and "saveable_objects".
        reshape: Accepts a stored value of any shape that has as many elements.
        sharded: Writes a data file for each device.
        max_to_keep: How many recent checkpoints stay. With None or 0, all do.
        keep_checkpoint_every_n_hours: One older checkpoint stays for each such span.
        saver_def: Uses the ops that this names, in place of new ones.
        defer_build: Adds no ops until `build` is called.
        allow_empty: Accepts having nothing to save.
        pad_step_number: Writes steps with eight digits.
        save_relative_paths: Makes the state file valid wherever its directory is moved.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = _V2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if defer_build and var_list:
            raise ValueError("defer_build cannot be combined with var_list")
        if builder is not None or write_version != _V2:
            raise NotImplementedError("Tenon writes only the V2 format, with its own builder")
        self._eager = context.executing_eagerly()
        if self._eager and var_list is None:
            raise RuntimeError("in eager mode, a Saver needs a var_list")
        self._var_list, self._reshape, self._name = var_list, reshape, name
        self._restore_sequentially, self._allow_empty = restore_sequentially, allow_empty
        self._pad_step_number, self._save_relative_paths = pad_step_number, save_relative_paths
        self._filename = filename
        self._saveables: list[SaveableObject] | None = None  # None for another's ops.
        self._restore_ops: dict[SaveableObject, saving.RestoreOps] = {}
        self._history = state.History(last_preserved=time.time())
        self._increments = state.History(last_preserved=time.time())
        self._is_built = saver_def is not None
        if saver_def is None:
            self.saver_def = _messages.SaverDef(
                max_to_keep=max_to_keep or 0,
                sharded=sharded,
                keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
                version=_V2,
            )
        elif type(saver_def).__name__ != "SaverDef" or not (
            saver_def.save_tensor_name and saver_def.restore_op_name
        ):
            raise ValueError("saver_def must be a SaverDef that names its save and restore ops")
        else:
            self.saver_def = _messages.SaverDef.FromString(_messages.serialized(saver_def))
        if not defer_build:
            self._build()

    def build(self) -> None:
        """Adds the ops, after `defer_build`."""
        if self._eager:
            raise RuntimeError("in eager mode, a Saver has no ops to build")
        self._build()

    def _build(self) -> None:
        if self._is_built:
            return
        if self._var_list is None:
            graph = context.get_default_graph()
            self._var_list = graph.get_collection("variables") + graph.get_collection(
                "saveable_objects"
            )
        self._saveables = named_saveables(self._var_list)
        if not self._saveables and not self._allow_empty:
            raise ValueError("there are no variables to save")
        if self._saveables and not self._eager:
            with _graph_of(self._saveables).as_default(), context.name_scope(self._name or "save"):
                self._add_ops(self._saveables)
        self._is_built = True

    def _add_ops(self, saveables: Sequence[SaveableObject]) -> None:
        prefix: Any = self._filename or "model"
        for name in ("filename", "Const"):
            prefix = raw_ops.PlaceholderWithDefault(input=prefix, shape=[], name=name)
        if self.saver_def.sharded:
            saved, name = _sharded_save_op(prefix, saveables), "Identity"
        else:
            items = saving.items_to_save(saveables, stock=True)
            saved, name = saving.save_op(prefix, items), "control_dependency"
        with prefix.graph.control_dependencies([saved]):
            self.saver_def.save_tensor_name = raw_ops.Identity(input=prefix, name=name).name
        ops, self._restore_ops = saving.restore_ops(
            prefix, saveables, self._reshape, self._restore_sequentially
        )
        self.saver_def.filename_tensor_name = prefix.name
        self.saver_def.restore_op_name = group(ops, name="restore_all").name

    # Its description.

    def as_saver_def(self) -> Any:
        """Returns the SaverDef that names its ops."""
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        """Returns that SaverDef with `export_scope` taken off its names, or None if outside it."""
        return meta_graph.exported_saver_def(self.saver_def, export_scope)

    @classmethod
    def from_proto(cls, saver_def: Any, import_scope: str | None = None) -> Self:
        """Returns a Saver for ops that were imported."""
        return cls(
            saver_def=meta_graph.renamed_saver_def(
                saver_def, lambda name: meta_graph.scoped(name, import_scope)
            )
        )

    def export_meta_graph(
        self,
        filename: Any = None,
        collection_list: Iterable[str] | None = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> Any:
        """Returns the default graph's MetaGraphDef with this saver in it, and may write it."""
        return meta_graph.export_meta_graph(
            filename,
            saver_def=self.saver_def,
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
            clear_extraneous_savers=clear_extraneous_savers,
            strip_default_attrs=strip_default_attrs,
        )

    # The checkpoints that it prunes.

    @property
    def last_checkpoints(self) -> list[str]:
        """The prefixes that are not deleted yet, oldest first."""
        return list(self._history.prefixes)

    def set_last_checkpoints_with_time(
        self, last_checkpoints_with_time: Sequence[tuple[str, float]]
    ) -> None:
        """Replaces that list with prefixes and the times of their saves."""
        self._history = dataclasses.replace(
            self._history,
            prefixes=tuple(prefix for prefix, _ in last_checkpoints_with_time),
            times=tuple(when for _, when in last_checkpoints_with_time),
        )

    def set_last_checkpoints(self, last_checkpoints: Iterable[str]) -> None:
        """Replaces that list with prefixes that count as saved in the far future."""
        self.set_last_checkpoints_with_time([(each, float("inf")) for each in last_checkpoints])

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        """Replaces that list with those of the checkpoints that exist, as after a restart."""
        dated = ((each, state.modified_time(each)) for each in checkpoint_paths)
        self.set_last_checkpoints_with_time([(p, when) for p, when in dated if when is not None])

    # Saving and restoring.

    def _session(self, sess: Any) -> Any:
        if not self._is_built:
            raise RuntimeError("a Saver made with defer_build needs build() to be called first")
        if not self._eager and not hasattr(sess, "run"):
            raise TypeError(f"expected a Session, but got {sess!r}")
        return None if self._eager else sess

    def _current_saveables(self) -> list[SaveableObject] | None:
        # What a trackable gives eagerly is a snapshot.
        return named_saveables(self._var_list) if self._eager else self._saveables

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
        *,
        incremental: bool = False,
    ) -> str | None:
        """Writes a checkpoint, its MetaGraph and the state file, and returns the prefix.

        Args:
            sess: Holds the values. In eager mode it is ignored.
            global_step: A number or a tensor, which is appended to `save_path`.
            incremental: Embedding tables write only what changed since their last full save.
                Such checkpoints are listed in the state file `incremental_checkpoint`.
        """
        session = self._session(sess)
        default = state.INCREMENTS_FILENAME if incremental else state.DEFAULT_FILENAME
        filename = default if latest_filename is None else latest_filename
        if os.path.dirname(filename):
            raise ValueError(f"latest_filename must have no directory, but is {filename!r}")
        prefix, step = paths.text(save_path), None
        if global_step is not None:
            step = int(global_step) if self._eager else _step_in(session, global_step)
            prefix += f"-{step:08d}" if self._pad_step_number else f"-{step}"
        if os.path.basename(prefix) == filename:
            raise ValueError(f"the checkpoint {prefix!r} would have the name of the state file")
        if self._saveables == []:
            return None
        try:
            self._write(session, prefix, step, "incremental" if incremental else "full")
        except errors.NotFoundError:
            if os.path.isdir(os.path.dirname(prefix) or "."):
                raise
            raise ValueError(f"the parent directory of {prefix!r} does not exist") from None
        if write_meta_graph and session is not None:
            with session.graph.as_default():
                self.export_meta_graph(
                    f"{prefix}.{meta_graph_suffix}", strip_default_attrs=strip_default_attrs
                )
        if write_state:
            self._record(prefix, filename, meta_graph_suffix, incremental)
        return prefix

    def _write(self, session: Any, prefix: str, step: int | None, kind: SaveKind) -> None:
        saveables = self._current_saveables() or []
        if session is None:
            saving.write(prefix, saving.items_to_save(saveables, kind), None, kind, step)
        elif any(isinstance(each, ResourceSaveable) for each in saveables):
            # The ops cannot pass the step and the kind on.
            if step is None and (steps := session.graph.get_collection("global_step")):
                step = _step_in(session, steps[0])
            with session.graph.as_default():
                items = saving.items_to_save(saveables, kind)
            saving.write(prefix, items, session, kind, step)
        else:
            names = self.saver_def
            session.run(names.save_tensor_name, {names.filename_tensor_name: os.fsencode(prefix)})

    def _record(self, prefix: str, filename: str, meta_suffix: str, incremental: bool) -> None:
        # An increment needs the full checkpoint before it, so it must not push that out.
        max_to_keep = max(self.saver_def.max_to_keep, 0)
        history = (self._increments if incremental else self._history).record(
            prefix,
            max_to_keep,
            self.saver_def.keep_checkpoint_every_n_hours,
            filename,
            meta_suffix,
            self._save_relative_paths,
            is_saver=True,
        )
        if max_to_keep and incremental:
            self._increments = history
        elif max_to_keep:
            self._history = history

    def restore(self, sess: Any, save_path: Any, *, allow_missing_tables: bool = False) -> None:
        """Restores everything, or if that fails, nothing. Variables need not be initialised.

        Raises NotFoundError for a missing key, and InvalidArgumentError for a stored dtype or shape
        that does not fit. With `allow_missing_tables`, a table that is missing stays as it is.
        """
        if self._saveables == []:
            return
        if save_path is None:
            raise ValueError("there is no checkpoint at None")
        try:
            reader = CheckpointReader(save_path)
        except errors.NotFoundError as error:
            raise ValueError(error.message) from None
        session = self._session(sess)
        if (saveables := self._current_saveables()) is None:
            return self._run_restore_op(session, reader)
        with context.graph_scope(session and session.graph):
            saving.restore(
                reader,
                saveables,
                session,
                self._restore_ops,
                self._reshape,
                allow_missing_tables,
                _object_keys(reader),
            )

    def _run_restore_op(self, session: Any, reader: CheckpointReader) -> None:
        names = self.saver_def
        restore = session.graph.as_graph_element(names.restore_op_name)
        for key, slice_spec, shape in _assignments(getattr(restore, "op", restore)):
            if problem := saving.misfit(reader, key, slice_spec, shape):
                raise errors.InvalidArgumentError(None, None, problem)
        session.run(restore, {names.filename_tensor_name: os.fsencode(reader.prefix)})


def _step_in(session: Any, step: Any) -> int:
    return int(session.run(step) if isinstance(step, Tensor | Variable) else step)


def _graph_of(saveables: Sequence[SaveableObject]) -> context.Graph:
    variable = next((each.op for each in saveables if isinstance(each.op, Variable)), None)
    if variable is None or context.inside_function():
        return context.get_default_graph()
    return variable.graph


def _sharded_save_op(prefix: Tensor, saveables: Sequence[SaveableObject]) -> Any:
    by_device: dict[str, list[SaveableObject]] = {}
    for saveable in saveables:
        by_device.setdefault(saveable.device, []).append(saveable)
    base = raw_ops.StringJoin(inputs=[prefix, "_temp/part"])
    parts, ops = [], []
    for shard, (device, members) in enumerate(sorted(by_device.items())):
        parts.append(raw_ops.ShardedFilename(basename=base, shard=shard, num_shards=len(by_device)))
        with saving.on_device(device):
            ops.append(saving.save_op(parts[-1], saving.items_to_save(members, stock=True)))
    with prefix.graph.control_dependencies(ops):
        sources = raw_ops.Pack(values=parts)
        return raw_ops.MergeV2Checkpoints(checkpoint_prefixes=sources, destination_prefix=prefix)


def _object_keys(reader: CheckpointReader) -> dict[str, str]:
    """For an object checkpoint, returns the key that each variable's name has there."""
    if not reader.has_tensor(OBJECT_GRAPH_KEY):
        return {}
    graph = _messages.TrackableObjectGraph.FromString(reader.get_tensor(OBJECT_GRAPH_KEY))
    return {
        attribute.full_name: attribute.checkpoint_key
        for node in graph.nodes
        for attribute in node.attributes
        if not reader.has_tensor(attribute.full_name)
    }


def _assignments(restore_op: Any) -> Iterator[tuple[str, str, TensorShape]]:
    """Yields the key, slice and shape of each variable that another's restore op assigns."""
    pending, seen = [restore_op], set()
    while pending:
        if (op := pending.pop()) in seen:
            continue
        seen.add(op)
        pending += op.control_inputs
        if op.type not in ("Assign", "AssignVariableOp"):
            continue
        variable, value = op.inputs[0].op, op.inputs[1]
        while value.op.type in ("Identity", "EnsureShape"):
            value = value.op.inputs[0]
        if value.op.type != "RestoreV2" or variable.type not in ("VarHandleOp", "VariableV2"):
            continue
        keys, slices = (convert.constant_value(each) for each in value.op.inputs[1:])
        if keys is not None and slices is not None:
            index = value.value_index
            yield (
                keys[index].decode(),
                slices[index].decode(),
                TensorShape(variable.get_attr("shape")),
            )


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    **kwargs: Any,
) -> Saver | None:
    """Adds a MetaGraphDef's nodes and collections to the default graph.

    Returns a Saver for its variables, or None if it has none. `kwargs` may hold `input_map`.
    """
    message, scope, variables = meta_graph.import_into_graph(
        meta_graph_or_file, clear_devices, import_scope, **kwargs
    )
    if message.HasField("saver_def") and message.saver_def.restore_op_name:
        return Saver.from_proto(message.saver_def, scope)
    return Saver(variables) if variables else None
