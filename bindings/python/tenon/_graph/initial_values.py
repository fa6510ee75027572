"""The first values of variables that are created while a function is traced."""

from typing import Any

from tenon import raw_ops
from tenon._core import context
from tenon._core.tensor import Tensor
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.cond import cond
from tenon._graph.func_graph import FuncGraph
from tenon._graph.operation import SymbolicTensor
from tenon._graph.subgraphs import function_of, needed_for, unique_function_name


def _lift(tensor: Tensor) -> Tensor | None:
    """Computes the tensor outside all functions. Returns None if it needs a function's argument."""
    if not isinstance(tensor, SymbolicTensor) or not isinstance(graph := tensor.graph, FuncGraph):
        return tensor
    body, read = needed_for([tensor], graph.internal_captures)
    if any(op.type == "Placeholder" for op in body):
        return None
    outer_of = {id(inner): outer for outer, inner in graph.captures}
    inputs = [value for each in read if (value := _lift(outer_of[id(each)])) is not None]
    if len(inputs) < len(read):
        return None
    function = function_of(graph, unique_function_name("initial_value"), body, read, [tensor])
    lifted = ConcreteFunction(function, inputs, structured_outputs=tensor)
    with context.init_scope():
        return lifted()  # type: ignore[no-any-return]


def initialize(variable: Any, value: SymbolicTensor, uninitialized: list[Tensor]) -> None:
    """Assigns `value` now, or else makes the graph do so and adds to `uninitialized`."""
    handle = variable.handle
    # The value may read an earlier variable, so it waits if one of those does.
    if not uninitialized and (lifted := _lift(value)) is not None:
        with context.init_scope():
            variable._initialize(lifted)
        return
    uninitialized.append(handle)
    cond(
        raw_ops.VarIsInitializedOp(resource=handle),
        raw_ops.NoOp,
        lambda: raw_ops.AssignVariableOp(resource=handle, value=value),
    )


def are_initialized(handles: list[Tensor]) -> bool:
    """Returns whether the variables are known to have values. In a session they may not."""
    with context.init_scope():
        return context.executing_eagerly() and all(
            raw_ops.VarIsInitializedOp(resource=handle) for handle in handles
        )
