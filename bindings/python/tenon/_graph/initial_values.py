"""The first values of variables that are created while a function is traced."""

from typing import Any

from tenon import raw_ops
from tenon._core import context
from tenon._core.tensor import Tensor
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.cond import cond
from tenon._graph.func_graph import FuncGraph, unique_function_name
from tenon._graph.operation import Operation, SymbolicTensor


def _lift(tensor: Tensor) -> Tensor | None:
    """Computes the tensor outside all functions. Returns None if it needs a function's argument."""
    if not isinstance(tensor, SymbolicTensor) or not isinstance(graph := tensor.graph, FuncGraph):
        return tensor
    outer_of = {inner.op: outer for outer, inner in graph.captures}
    body: set[Operation] = set()
    inputs: dict[Operation, Tensor] = {}
    pending = [tensor.op]
    while pending:
        op = pending.pop()
        if op in body or op in inputs:
            continue
        if op not in outer_of and op.type != "Placeholder":
            body.add(op)
            pending += [each.op for each in op.inputs] + op.control_inputs
        elif op not in outer_of or (outer := _lift(outer_of[op])) is None:
            return None
        else:
            inputs[op] = outer
    function = graph._native.to_function(
        unique_function_name("initial_value"),
        sorted(op._index for op in body),
        [(op._index, 0) for op in inputs],
        [tensor._endpoint],
        [],
    )
    lifted = ConcreteFunction(function, list(inputs.values()), structured_outputs=tensor)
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
