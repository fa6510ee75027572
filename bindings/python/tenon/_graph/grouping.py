"""Operations that only wait for others."""

from collections.abc import Iterable
from typing import Any

from tenon import raw_ops
from tenon._core import context, convert, nest
from tenon._graph.operation import Operation
from tenon._graph.scopes import graph_of, name_scope_v1


def no_op(name: str | None = None) -> Any:
    """Returns an operation that does nothing but wait for its control dependencies."""
    graph = context.current_graph()
    return graph and graph.create_op("NoOp", [], {}, name)


def group(*inputs: Any, name: str | None = None, **kwargs: Any) -> Any:
    """Returns an operation that runs all the nested `inputs`. Eagerly they have run: it is None."""
    if kwargs:
        raise ValueError(f"the only keyword is `name`, but got {list(kwargs)}")
    waited = nest.flatten(inputs, expand_composites=True)
    if (graph := graph_of(waited)) is None:
        return None
    with graph.control_dependencies(waited):
        return graph.create_op("NoOp", [], {}, name or "group_deps")


def tuple(
    tensors: Iterable[Any], control_inputs: Iterable[Any] | None = None, name: str | None = None
) -> Any:
    """Returns the tensors again, each ready only when all are and `control_inputs` have run."""
    if context.executing_eagerly():
        return tensors
    tensors = list(tensors)
    with name_scope_v1(name, "tuple", tensors):
        values = [
            each
            if each is None or isinstance(each, Operation)
            else convert.convert_to_tensor_or_composite(each)
            for each in tensors
        ]
        waited = [each for each in (*values, *(control_inputs or ())) if each is not None]
        if not waited:
            raise ValueError("there must be at least one tensor")
        gate = group(*waited)
        with gate.graph.control_dependencies([gate]):
            return [nest.map_structure(_again, each, expand_composites=True) for each in values]


def _again(value: Any) -> Any:
    if value is None:
        return None
    return no_op() if isinstance(value, Operation) else raw_ops.Identity(input=value)


def tuple_v1(
    tensors: Iterable[Any], name: str | None = None, control_inputs: Iterable[Any] | None = None
) -> Any:
    """As `tf.tuple`, with the last two arguments in another order."""
    return tuple(tensors, control_inputs, name)
