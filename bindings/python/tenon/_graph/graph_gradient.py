"""Custom gradients in graphs.

An IdentityN passes the results on, and takes the inputs too. It names a callback, which the library
calls when it differentiates that node: in its own graph, or in a copy of a function's body.
"""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tenon import _native
from tenon._core import context, convert, execute
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.tensor import EagerTensor, Tensor
from tenon._graph.func_graph import BranchGraph, FuncGraph
from tenon._graph.subgraphs import unique_function_name

_Endpoints = list[tuple[int, int]]

_numbers = itertools.count()


class GraphGradient:
    """The gradient of one node. It is registered for as long as this object lives.

    With `takes_outputs`, the node is an IdentityN of `outputs` and then `inputs`.
    """

    def __init__(
        self,
        graph: context.Graph,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        backward: Callable[..., list[Any]],
        takes_outputs: bool = True,
    ) -> None:
        self._first_input = len(outputs) if takes_outputs else 0
        self.name = f"CustomGradient-{next(_numbers)}"
        self._graph, self._inputs, self._outputs, self._backward = graph, inputs, outputs, backward
        answer = weakref.WeakMethod(self._answer)
        _native.register_gradient(self.name, lambda request: answer()(request))  # type: ignore[misc]
        weakref.finalize(self, _native.unregister_gradient, self.name)

    def _gradients(self, output_gradients: list[Tensor]) -> list[list[Any]]:
        """Returns the tensors that make up the gradient of each of the node's inputs."""
        results: list[list[Any]] = [[] for _ in range(self._first_input)]
        for gradient, x in zip(self._backward(*output_gradients), self._inputs):
            if x is None:
                continue
            parts = [] if gradient is None else [gradient]
            if isinstance(gradient, IndexedSlices) and gradient.dense_shape is not None:
                parts = [gradient.values, gradient.indices, gradient.dense_shape]
            hints = [x.dtype, None, None]
            results.append([convert.convert_to_tensor(p, None, h) for p, h in zip(parts, hints)])
        return results

    def _answer(self, request: _native.GradientRequest) -> list[_Endpoints]:
        seeds = [request.output_gradient(i) for i in range(len(self._outputs))]
        graph = self._graph
        if request.builds_in(graph._native):
            with context.graph_scope(graph):
                tensors = [graph._tensor(seed) for seed in seeds]
                for tensor, output in zip(tensors, self._outputs):
                    tensor.set_shape(output.shape)
                gradients = self._gradients(tensors)
            return [[graph.capture(part)._endpoint for part in parts] for parts in gradients]

        body, gradients = self.trace()
        inputs = seeds + [self._import(request, tensor) for tensor in body.external_captures]
        call = request.call(body.to_function(unique_function_name("custom_gradient")), inputs)
        indices = itertools.count()
        return [[(call, next(indices)) for _ in parts] for parts in gradients]

    def trace(self) -> tuple[FuncGraph, list[list[Any]]]:
        """Returns the gradient as a function's graph, and its outputs for each input."""
        # A branch may use the tensors of the graphs around it.
        graphs = [self._graph]
        while isinstance(graphs[0], BranchGraph):
            graphs.insert(0, graphs[0]._parent)
        with contextlib.ExitStack() as scopes:
            for graph in graphs:
                scopes.enter_context(context.graph_scope(graph))
            body = FuncGraph("custom_gradient")
            with context.graph_scope(body):
                seeds: list[Tensor] = [
                    body.add_argument(y.dtype, y.shape, "upstream") for y in self._outputs
                ]
                gradients = self._gradients(seeds)
                body.set_outputs(gradients)
        # It may use custom gradients itself.
        self._graph._keep_alive.extend(body._keep_alive)
        return body, gradients

    def _import(self, request: _native.GradientRequest, tensor: Any) -> tuple[int, int]:
        graph = self._graph
        inner = graph.find_capture(tensor) if graph.building_function else tensor
        if inner is None or isinstance(inner, EagerTensor):
            if not isinstance(tensor, EagerTensor):
                raise ValueError(
                    f"the gradient function uses {tensor!r}, which the function or branch that it "
                    "belongs to does not; pass that tensor as an argument"
                )
            return request.import_eager(tensor)
        return request.import_named(inner.name)


def attach(
    inputs: Sequence[Tensor | None], outputs: list[Tensor], backward: Callable[..., list[Any]]
) -> list[Tensor]:
    """Returns tensors like `outputs`, whose gradients `backward` maps to those of `inputs`."""
    graph = context.current_graph() or outputs[0].graph
    gradient = GraphGradient(graph, inputs, outputs, backward)
    for holder in {graph, *filter(None, context.graph_stack())}:
        holder._keep_alive.append(gradient)
    tensors = [*outputs, *(tensor for tensor in inputs if tensor is not None)]
    results = execute.apply_op("IdentityN", [tensors], {"_gradient_op_type": gradient.name})
    return results[: len(outputs)]
