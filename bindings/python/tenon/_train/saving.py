"""Saving and restoring lists of saveables: at once, in a session, or as ops of a graph."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from tenon import _native, dtypes, errors, raw_ops
from tenon._core import context, convert, nest
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._train import paths
from tenon._train.reader import CheckpointReader
from tenon._train.saveable import (
    ResourceSaveable,
    SaveableObject,
    SaveKind,
    SaveSpec,
    VariableSaveable,
    handle_items,
)

# A key; a tensor, a resource handle or bytes; and a slice.
Item = tuple[str, Any, str]


def items_to_save(
    saveables: Sequence[SaveableObject], kind: SaveKind = "full", stock: bool = False
) -> list[Item]:
    """Returns what to write. With `stock`, only what TensorFlow lacks is passed by handle."""
    items: list[Item] = []
    for saveable in saveables:
        by_handle = not stock or isinstance(saveable, ResourceSaveable)
        if by_handle and (handles := handle_items(saveable, None, kind)) is not None:
            items += handles
            continue
        for spec in saveable.specs:
            if (value := spec.tensor) is not None:
                tensor = value if isinstance(value, Tensor) else convert.convert_to_tensor(value)
                items.append((spec.name, tensor, spec.slice_spec))
    return items


def _evaluate(items: Sequence[Item], session: Any) -> list[Item]:
    symbolic = [value for _, value, _ in items if session and isinstance(value, Tensor)]
    fetched = iter(session.run(symbolic) if symbolic else ())
    evaluated = []
    for name, value, slice_spec in items:
        if not isinstance(value, Tensor):
            value = convert.to_eager(value, dtypes.string)
        elif session is not None:
            value = convert.to_eager(next(fetched), value.dtype.base_dtype)
        evaluated.append((name, value, slice_spec))
    return evaluated


def write(
    prefix: str,
    items: Sequence[Item],
    session: Any = None,
    kind: SaveKind = "full",
    global_step: int | None = None,
) -> None:
    """Writes a checkpoint now. `session` evaluates the items if they are in a graph."""
    _native.save_checkpoint(
        paths.encoded(prefix),
        _evaluate(items, session),
        get_args(SaveKind).index(kind),
        -1 if global_step is None else global_step,
    )


def save_op(prefix: Any, items: Sequence[Item]) -> Any:
    """Returns the op that writes a checkpoint."""
    names, tensors, slices = map(list, zip(*items))
    return raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=tensors
    )


def _shapes(saveable: SaveableObject, reshape: bool) -> list[Any] | None:
    if not reshape:
        return None
    if isinstance(saveable, VariableSaveable) and saveable.variable.shape.is_fully_defined():
        return [saveable.variable.shape.as_list()]
    return [raw_ops.Shape(input=spec.tensor) for spec in saveable.specs]


class RestoreOps:
    """The ops that restore one saveable, and the tensors that they take its values from."""

    def __init__(self, saveable: SaveableObject, inputs: Sequence[Tensor], reshape: bool) -> None:
        self.inputs = inputs
        result = saveable.restore(list(inputs), _shapes(saveable, reshape))
        self.ops = [each for each in nest.flatten(result) if each is not None]

    @classmethod
    def fed(cls, saveable: SaveableObject) -> "RestoreOps":
        inputs = [raw_ops.Placeholder(dtype=spec.dtype.base_dtype) for spec in saveable.specs]
        return cls(saveable, inputs, reshape=False)


def restore_ops(
    prefix: Any, saveables: Sequence[SaveableObject], reshape: bool = False, in_order: bool = False
) -> tuple[list[Any], dict[SaveableObject, RestoreOps]]:
    """Adds ops that read a checkpoint to the graph. Returns them all, and by saveable."""
    graph = context.get_default_graph()
    specs = [spec for saveable in saveables for spec in saveable.specs]
    tensors: Any = specs and raw_ops.RestoreV2(
        prefix=prefix,
        tensor_names=[spec.name for spec in specs],
        shape_and_slices=[spec.slice_spec for spec in specs],
        dtypes=[spec.dtype.base_dtype for spec in specs],
    )
    # Tables may refuse an increment, so they go after all reading, and before anything is assigned.
    ops: list[Any] = []
    for saveable in saveables:
        if isinstance(saveable, ResourceSaveable) and hasattr(saveable.op, "_restore_op"):
            with graph.control_dependencies(ops[-1:] or tensors[:1]):
                ops += nest.flatten(saveable.op._restore_op(prefix, saveable.name))
    remaining, imported = iter(tensors), ops[-1:]
    by_saveable = {}
    for saveable in saveables:
        if not isinstance(saveable, ResourceSaveable):
            with graph.control_dependencies(ops[-1:] if in_order else imported):
                inputs = [next(remaining) for _ in saveable.specs]
                by_saveable[saveable] = RestoreOps(saveable, inputs, reshape)
                ops += by_saveable[saveable].ops
    return ops, by_saveable


def _slice_shape(slice_spec: str) -> tuple[list[int], list[int]]:
    """Returns the shapes of the whole and of the part."""
    *dims, extents = slice_spec.split()
    whole = [int(dim) for dim in dims]
    lengths = [extent.partition(",")[2] for extent in extents.split(":")]
    return whole, [int(length or dim) for length, dim in zip(lengths, whole)]


def misfit(
    reader: CheckpointReader, key: str, slice_spec: str, shape: TensorShape, reshape: bool = False
) -> str | None:
    """Says why the stored tensor does not fit a variable of that shape, if it does not."""
    stored = reader._describe(key)[1]
    if slice_spec:
        shape = TensorShape(_slice_shape(slice_spec)[0])
    if shape.is_compatible_with(stored) or (reshape and shape.num_elements() == math.prod(stored)):
        return None
    return (
        f"cannot restore '{key}': the variable has shape {shape}, but the checkpoint has {stored}"
    )


def _read(reader: CheckpointReader, spec: SaveSpec, key: str) -> Tensor:
    if (stored := reader._describe(key)[0]) is not spec.dtype.base_dtype:
        message = f"cannot restore '{key}': expected {spec.dtype.name}, but it has {stored.name}"
        raise errors.InvalidArgumentError(None, None, message)
    return reader._read(key, spec.slice_spec)


def restore(
    reader: CheckpointReader,
    saveables: Sequence[SaveableObject],
    session: Any = None,
    ops: dict[SaveableObject, RestoreOps] | None = None,
    reshape: bool = False,
    allow_missing_tables: bool = False,
    renamed: Mapping[str, str] | None = None,
) -> None:
    """Restores now, and changes nothing until all is read and checked.

    Args:
        session: Holds the state, if that is in a graph.
        ops: For a graph: what restores each saveable. Those that it lacks are added.
        renamed: From the saveables' keys to the checkpoint's, where they differ.
    """
    keys = renamed or {}
    handles: list[Item] = []
    shapes: list[tuple[bool, list[int] | None]] = []
    others: list[tuple[SaveableObject, list[Tensor]]] = []
    for saveable in saveables:
        declared: tuple[bool, list[int] | None] = (False, None)
        if isinstance(saveable, VariableSaveable):
            key, shape = keys.get(saveable.name, saveable.name), saveable.variable.shape
            if problem := misfit(reader, key, saveable.specs[0].slice_spec, shape, reshape):
                raise errors.InvalidArgumentError(None, None, problem)
            dims = None if shape.rank is None else [-1 if d is None else d for d in shape.as_list()]
            declared = (True, dims)
        if (items := handle_items(saveable, reader._stored)) is not None:
            handles += items
            shapes += [declared] * len(items)
        else:
            specs = saveable.specs
            others.append((saveable, [_read(reader, s, keys.get(s.name, s.name)) for s in specs]))
    if session is not None:
        tables = [each.op for each in saveables if hasattr(each.op, "_creation_ops")]
        session.run([op for table in tables for op in table._creation_ops()])
    targets = [
        (keys.get(name, name), handle, slice_spec, *shape_given, reshape)
        for (name, handle, slice_spec), shape_given in zip(_evaluate(handles, session), shapes)
    ]
    prepared = reader._prepare(targets, allow_missing_tables)

    # Only a user's own code can still fail, so it goes first.
    others.sort(key=lambda each: isinstance(each[0], VariableSaveable))
    if session is None:
        for saveable, values in others:
            saveable.restore(values, _shapes(saveable, reshape))
    else:
        for are_variables in (False, True):
            group = [
                each for each in others if isinstance(each[0], VariableSaveable) == are_variables
            ]
            _run(session, group, {} if ops is None else ops)
    with reader._lock:
        prepared.commit()


def _run(
    session: Any,
    group: Sequence[tuple[SaveableObject, list[Tensor]]],
    ops: dict[SaveableObject, RestoreOps],
) -> None:
    feeds: dict[Tensor, Any] = {}
    targets = []
    for saveable, values in group:
        if saveable not in ops:
            with session.graph.as_default(), context.name_scope("restore"):
                ops[saveable] = RestoreOps.fed(saveable)
        feeds.update(zip(ops[saveable].inputs, (value.numpy() for value in values)))
        targets += [getattr(op, "op", op) for op in ops[saveable].ops]
    if targets:
        session.run(targets, feeds)


def on_device(device: str) -> contextlib.AbstractContextManager[Any]:
    """Places the graph's new ops."""
    return context.get_default_graph().device(device) if device else contextlib.nullcontext()


def string(value: Any) -> Tensor:
    """Returns a string tensor."""
    return convert.convert_to_tensor(value, dtypes.string)
