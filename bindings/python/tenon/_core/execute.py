"""Applying an op: running it at once, or adding it to a graph.

The extension's `RawOp` runs the common cases itself, and leaves the rest to this module.
"""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tenon import _native, dtypes, errors
from tenon._core import context, convert, nest, op_attrs, op_defs, op_docs
from tenon._core.op_defs import Arg, OpDef
from tenon._core.operators import Operators
from tenon._core.tensor import EagerTensor, Tensor

# Stateful, but as quick as their inputs are small.
_QUICK_STATEFUL_OPS = frozenset(
    ["AssignAddVariableOp", "AssignSubVariableOp", "AssignVariableOp", "ReadVariableOp"]
)


def _find(op_type: str) -> OpDef:
    if (op := op_defs.find(op_type)) is None:
        raise errors.NotFoundError(None, None, f"Tenon has no op named {op_type!r}")
    return op


def _as_lists(op: OpDef, inputs: Sequence[Any]) -> list[list[Any]]:
    if len(inputs) != len(op.inputs):
        raise TypeError(f"{op.name} takes {len(op.inputs)} inputs, not {len(inputs)}")
    lists = []
    for arg, value in zip(op.inputs, inputs):
        if arg.is_list and not isinstance(value, list | tuple | np.ndarray | Operators):
            raise TypeError(f"{op.name} needs a list for {arg.keyword!r}, but got {value!r:.200}")
        lists.append(list(value) if arg.is_list else [value])
    return lists


def _graph_for(op: OpDef, lists: list[list[Any]]) -> context.Graph | None:
    """An op on the tensors of a version 1 graph joins that graph, even if it is not the default."""
    graph = context.current_graph()
    if graph is not None and graph.building_function:
        return graph
    for values in lists:
        for value in values:
            for item in value if isinstance(value, list | tuple) else (value,):
                if isinstance(item, Operators) and (own := getattr(item, "graph", None)):
                    if not own.building_function:
                        return own
                    raise TypeError(
                        f"{op.name} cannot take {item!r}, which belongs to a traced function and "
                        "has no value outside it. Return it from the function instead."
                    )
    return graph


def _convert_input(op: OpDef, arg: Arg, value: Any, dtype: dtypes.DType | None) -> Tensor:
    name = arg.name
    if isinstance(value, Operators):
        if arg.is_ref and hasattr(value, "_ref"):
            return value._ref()  # type: ignore[no-any-return]
        if dtype is dtypes.resource and not isinstance(value, Tensor):
            return value.handle  # type: ignore[attr-defined,no-any-return]
        return value if isinstance(value, Tensor) else convert.convert_to_tensor(value, name=name)
    hint = op.attrs[arg.type_attr].default if arg.type_attr else None
    if hint is op_defs.REQUIRED:
        hint = None
    elif hint is not None and hasattr(value, "dtype"):
        # An array keeps its dtype, except that TensorFlow gives floats the default precision.
        is_float_array = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        hint = hint if is_float_array and hint.is_floating else None
    try:
        return convert.convert_to_tensor(value, dtype, hint, name)
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError):
            raise
        raise type(error)(f"{op.name} cannot take its input {arg.keyword!r}: {error}") from None


def _convert_inputs(op: OpDef, lists: list[list[Any]], attrs: dict[str, Any]) -> list[list[Tensor]]:
    """Also adds the attributes that follow from them. Tensors decide the dtypes of other values."""
    for arg, values in zip(op.inputs, lists):
        if arg.type_attr and arg.type_attr not in attrs:
            for value in values:
                if isinstance(value, Operators):
                    attrs[arg.type_attr] = value.dtype.base_dtype
                    break
    converted = []
    for arg, values in zip(op.inputs, lists):
        tensors = []
        for value in values:
            tensors.append(_convert_input(op, arg, value, arg.dtype or attrs.get(arg.type_attr)))
            if arg.type_attr:
                attrs.setdefault(arg.type_attr, tensors[-1].dtype.base_dtype)
        if arg.type_list_attr:
            attrs.setdefault(arg.type_list_attr, [tensor.dtype.base_dtype for tensor in tensors])
        if arg.number_attr and attrs.setdefault(arg.number_attr, len(values)) != len(values):
            raise ValueError(
                f"{op.name} needs {attrs[arg.number_attr]} tensors for {arg.keyword!r}, "
                f"but got {len(values)}"
            )
        converted.append(tensors)
    return converted


def _check_for_graph(op: OpDef, lists: list[list[Tensor]], attrs: dict[str, Any]) -> None:
    """While a graph is built, a wrong dtype is a TypeError."""
    for arg, tensors in zip(op.inputs, lists):
        wanted = arg.dtype or attrs.get(arg.type_attr)
        for tensor in tensors:
            if wanted is not None and tensor.dtype.base_dtype is not wanted:
                got = tensor.dtype.name
                raise TypeError(f"{op.name} needs {wanted.name} for {arg.keyword!r}, but got {got}")
            if arg.is_ref and not tensor.dtype._is_ref_dtype:
                raise TypeError(f"{op.name} needs a reference variable for {arg.keyword!r}")
    for name, value in attrs.items():
        if (attr := op.attrs.get(name)) is None or not attr.allowed:
            continue
        for item in value if isinstance(value, list) else [value]:
            if item not in attr.allowed:
                error = TypeError if isinstance(item, dtypes.DType) else ValueError
                raise error(f"{op.name} needs one of {attr.allowed} for {name!r}, but got {item!r}")


def _normalize_attrs(op: OpDef, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """None stands for the default, except where it is a shape that has none."""
    normalized = {}
    for name, value in attrs.items():
        if (attr := op.attrs.get(name)) is None:
            normalized[name] = value
        elif value is not None or attr.default is op_defs.REQUIRED:
            normalized[name] = op_attrs.normalize(op.name, attr, value)
    return normalized


def _register_function(function: Any) -> Any:
    if hasattr(function, "add_to_graph"):
        function.add_to_graph()
    return getattr(function, "name", function)


def _run(op: OpDef, lists: list[list[Any]], attrs: dict[str, Any]) -> list[Tensor]:
    if any(arg.is_ref for arg in (*op.inputs, *op.outputs)):
        raise RuntimeError(f"{op.name} works on references, which exist only in a graph")
    tensors = [tensor for tensors in _convert_inputs(op, lists, attrs) for tensor in tensors]
    for tensor in tensors:
        if not isinstance(tensor, EagerTensor):
            raise TypeError(f"{op.name} cannot run at once on {tensor!r}, which is symbolic")
    for attr in op.attrs.values():
        if "func" in attr.kind and attr.name in attrs:
            attrs[attr.name] = nest.map_structure(_register_function, attrs[attr.name])
    return raw_op(op.name).run(tensors, attrs)


def _build(
    graph: context.Graph, op: OpDef, lists: list[list[Any]], attrs: dict[str, Any], name: str | None
) -> Any:
    with context.graph_scope(graph), graph.name_scope(name or op.name) as scope:
        converted = _convert_inputs(op, lists, attrs)
        _check_for_graph(op, converted, attrs)
        inputs = [ts if arg.is_list else ts[0] for arg, ts in zip(op.inputs, converted)]
        return graph.create_op(op.name, inputs, attrs, scope)


def _apply(
    op: OpDef, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None
) -> tuple[list[Tensor], Any]:
    lists = _as_lists(op, inputs)
    if (graph := _graph_for(op, lists)) is None:
        return _run(op, lists, attrs), None
    operation = _build(graph, op, lists, attrs, name)
    return list(operation.outputs), operation


def apply_op(
    op_type: str,
    inputs: Sequence[Any],
    attrs: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """Runs an op or adds it to the current graph, and returns all its outputs in one list.

    Args:
        op_type: Such as "ConcatV2".
        inputs: One value for each input, in order; a list for an input that is a list.
        attrs: By their names in the op's definition. Those that the inputs imply may be left out.
        name: The name of the op, if it joins a graph.
    """
    op = _find(op_type)
    return _apply(op, inputs, _normalize_attrs(op, attrs or {}), name)[0]


class _Fallback:
    """What a `RawOp` calls. Its values are in the order of its keywords."""

    def __init__(self, op: OpDef) -> None:
        self._op = op
        self.result_type: Any = None
        if len(op.outputs) > 1:
            fields = [arg.keyword for arg in op.outputs]
            self.result_type = collections.namedtuple(op.name, fields, rename=True)  # type: ignore[misc]

    def attrs(self, values: Sequence[Any]) -> dict[str, Any]:
        names = (attr.name for attr in self._op.explicit_attrs)
        return _normalize_attrs(self._op, dict(zip(names, values[len(self._op.inputs) :])))

    def call(self, values: Sequence[Any]) -> Any:
        op, attrs = self._op, self.attrs(values)
        outputs, operation = _apply(op, values[: len(op.inputs)], attrs, values[-1])
        if len(op.outputs) == 1 and not op.outputs[0].is_list:
            return outputs[0]
        if len(op.outputs) <= 1:
            # In a graph, an op that gives nothing is itself what there is to run.
            return outputs or operation or (outputs if op.outputs else None)
        layout: list[Any] = []
        for arg in op.outputs:
            length: Any = attrs.get(name := arg.number_attr or arg.type_list_attr)
            if arg.is_list and length is None:
                length = op.attrs[name].default
            layout.append([0] * length if arg.number_attr else length)
        return self.result_type(*nest.pack_sequence_as(layout, outputs))


@functools.cache
def raw_op(op_type: str) -> _native.RawOp:
    """Returns the function that `raw_ops` has for an op."""
    op = _find(op_type)
    fallback = _Fallback(op)
    attrs = op.explicit_attrs
    is_plain = (
        sum(arg.is_list for arg in op.inputs) <= 1
        and (len(op.outputs) == 1 or not any(arg.is_list for arg in op.outputs))
        and not any(arg.is_ref for arg in (*op.inputs, *op.outputs))
    )
    may_wait = any("func" in attr.kind for attr in attrs) or (
        op.is_stateful and op_type not in _QUICK_STATEFUL_OPS
    )
    function = _native.RawOp(
        op_type,
        [*(arg.keyword for arg in op.inputs), *(attr.keyword for attr in attrs), "name"],
        len(op.inputs) + sum(attr.default is op_defs.REQUIRED for attr in attrs),
        is_plain,
        may_wait,
        fallback,
    )
    vars(function).update(
        __name__=op_type,
        __qualname__=op_type,
        __module__="tenon.raw_ops",
        __doc__=op_docs.docstring(op),
        __signature__=op_docs.signature(op),
    )
    return function
