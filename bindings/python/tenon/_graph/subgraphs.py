"""Parts of a graph, and functions made of them."""

import itertools
from collections.abc import Iterable, Sequence

from tenon import _native
from tenon._graph.graph import Graph
from tenon._graph.operation import Operation, SymbolicTensor

_numbers = itertools.count(1)


def unique_function_name(name: str) -> str:
    """Returns `name` with a number that no other function of the process has."""
    return f"{name}_{next(_numbers)}"


def needed_for(
    results: Iterable[SymbolicTensor | Operation], given: Iterable[SymbolicTensor]
) -> tuple[list[Operation], list[SymbolicTensor]]:
    """Returns the operations that compute `results`, in order, and the `given` that they read."""
    available = {tensor._endpoint: tensor for tensor in given}
    replaced = {tensor.op for tensor in available.values() if len(tensor.op.outputs) == 1}
    body: set[Operation] = set()
    read: dict[tuple[int, int], SymbolicTensor] = {}
    pending = list(results)
    while pending:
        item = pending.pop()
        if isinstance(item, SymbolicTensor) and item._endpoint in available:
            read[item._endpoint] = item
        elif (op := item if isinstance(item, Operation) else item.op) in replaced:
            read[op._index, 0] = op.outputs[0]
        elif op not in body:
            body.add(op)
            pending += [*op.inputs, *op.control_inputs]
    return sorted(body, key=lambda op: op._index), list(read.values())


def function_of(
    graph: Graph,
    name: str,
    body: Sequence[Operation],
    inputs: Sequence[SymbolicTensor],
    outputs: Sequence[SymbolicTensor],
    effects: Sequence[Operation] = (),
) -> _native.Function:
    """Returns the library's function for those operations."""
    return graph._native.to_function(
        name,
        [op._index for op in body],
        [tensor._endpoint for tensor in inputs],
        [tensor._endpoint for tensor in outputs],
        [op._index for op in effects],
    )
