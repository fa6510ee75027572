"""Custom gradients as functions of the exported model."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from tenon import _messages, dtypes
from tenon._core import context
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.specs import TensorSpec
from tenon._core.tensor import EagerTensor, Tensor
from tenon._export.loaded_functions import BodyTensor, LoadedGradient
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.func_graph import BranchGraph, FuncGraph
from tenon._graph.graph import Graph
from tenon._graph.graph_gradient import GraphGradient
from tenon._graph.operation import handle_data_of
from tenon._messages import wire

_STRING_FIELD = 2  # Of an AttrValue.


@dataclasses.dataclass(frozen=True)
class SavedGradient:
    name: str
    holder: str  # The function whose body has the node.
    function: ConcreteFunction
    captures: list[Tensor | BodyTensor]


def _gradient_spec(tensor: Tensor, index: int) -> TensorSpec:
    behind = handle_data_of(tensor) if tensor.dtype is dtypes.resource else []
    shape, dtype = behind[0] if behind else (tensor.shape, tensor.dtype)
    return TensorSpec(shape, dtype, f"result_grads_{index}")


def _trace(gradient: GraphGradient, holder: Any) -> tuple[ConcreteFunction, list[Any]]:
    """An IdentityN passes its inputs on too, and the function takes a gradient for each."""
    graphs, passed = [forward := gradient._graph], [*gradient._outputs]
    if gradient._first_input:
        passed += [each for each in gradient._inputs if each is not None]
    # A branch may use the tensors of the graphs around it.
    while isinstance(graphs[0], BranchGraph):
        graphs.insert(0, graphs[0]._parent)
    specs = [_gradient_spec(tensor, index) for index, tensor in enumerate(passed)]
    with contextlib.ExitStack() as scopes:
        for graph in graphs:
            scopes.enter_context(context.graph_scope(graph))
        body = FuncGraph("internal_grad_fn")
        with body.as_default():
            seeds: list[Tensor] = [body.add_argument(s.dtype, s.shape, s.name or "") for s in specs]
            results = [
                IndexedSlices(*parts) if len(parts) > 1 else next(iter(parts), None)
                for parts in gradient._gradients(seeds[: len(gradient._outputs)])
            ]
        body.set_outputs(results)
    body.structured_input_signature = (None, *specs), {}
    arguments = {id(x): arg.name for x, arg in zip(forward.inputs, holder.signature.input_arg)}

    def capture(tensor: Tensor) -> Tensor | BodyTensor:
        if (inner := forward.find_capture(tensor)) is not None:
            return BodyTensor(f"{arguments[id(inner)]}:0" if id(inner) in arguments else inner.name)
        if not isinstance(tensor, EagerTensor):
            raise ValueError(f"it uses {tensor!r}, which the function that it belongs to does not")
        return tensor

    concrete = ConcreteFunction.from_func_graph(body)
    return concrete, [capture(tensor) for tensor in concrete.captured_inputs]


def _holder(graph: Graph, gradient: Any, bodies: dict[str, bytes]) -> str | None:
    for name in graph._native.function_names():
        if name not in bodies:
            bodies[name] = graph._native.find_function(name).function_def()
    mark = wire.delimited(_STRING_FIELD, gradient.name.encode())
    holders = [name for name, body in bodies.items() if mark in body]
    # Differentiating a function copies it.
    return min(holders, key=lambda name: ("forward" in name, len(name)), default=None)


def saved_gradients(graph: Graph, known: list[Any]) -> Iterator[SavedGradient]:
    """Yields those of `known` that the graph's functions use.

    The caller adds each one's function to the graph, which may lengthen `known`.
    """
    bodies: dict[str, bytes] = {}
    done: set[str] = set()
    for gradient in _gradients_among(known):
        if gradient.name in done or (holder := _holder(graph, gradient, bodies)) is None:
            continue
        done.add(gradient.name)
        if isinstance(gradient, LoadedGradient):
            yield SavedGradient(gradient.name, holder, *gradient.load())
            continue
        try:
            traced = _trace(gradient, _messages.FunctionDef.FromString(bodies[holder]))
        except Exception as error:
            raise ValueError(
                f"a custom gradient in {holder} cannot be saved: {error}. To save the model "
                "without its gradients, pass SaveOptions(experimental_custom_gradients=False)."
            ) from error
        yield SavedGradient(gradient.name, holder, *traced)


def _gradients_among(objects: Iterable[Any]) -> Iterator[Any]:
    return (each for each in objects if isinstance(each, GraphGradient | LoadedGradient))
