"""Version 1 code, such as an imported GraphDef, as a function."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon._core import nest
from tenon._core.specs import TensorSpec
from tenon._graph import call_types, tracing
from tenon._graph.concrete_function import ANY_SIGNATURE, ConcreteFunction
from tenon._graph.func_graph import FuncGraph
from tenon._graph.operation import Operation, SymbolicTensor
from tenon._graph.subgraphs import function_of, needed_for, unique_function_name


class WrappedFunction(ConcreteFunction):
    """A function whose graph was built as for a session: only what its results need runs."""

    _held_variables: Sequence[Any] = ()

    def prune(
        self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None
    ) -> ConcreteFunction:
        """Returns a function that computes `fetches` from `feeds`, as `Session.run` would.

        Both are nested tensors of `graph`, or their names. A fetched operation gives None.
        """
        graph = self.graph

        def element(item: Any) -> Any:
            return item if item is None else graph.as_graph_element(item)

        feeds, fetches = (
            nest.map_structure(element, each, expand_composites=True) for each in (feeds, fetches)
        )
        arguments = call_types.components_of(feeds)
        if not all(isinstance(each, SymbolicTensor) for each in arguments):
            raise ValueError(f"only tensors can be fed, not all of {arguments}")
        wanted = call_types.components_of(fetches)
        body, read = needed_for(wanted, arguments + graph.internal_captures)
        if unfed := [op.name for op in body if op.type == "Placeholder"]:
            raise ValueError(f"the fetches need the placeholders {unfed}, which are not fed")
        used = {id(tensor) for tensor in read} - {id(tensor) for tensor in arguments}
        captures = [pair for pair in graph.captures if id(pair[1]) in used]
        results = nest.map_structure(lambda x: None if isinstance(x, Operation) else x, fetches)
        function = function_of(
            graph,
            unique_function_name(f"__inference_{name or 'pruned'}"),
            body,
            arguments + [inner for _, inner in captures],
            call_types.components_of(results),
            [each for each in wanted if isinstance(each, Operation)],
        )
        handles = {id(outer) for outer, _ in captures}
        pruned = WrappedFunction(
            function,
            [outer for outer, _ in captures],
            structured_input_signature=input_signature,
            structured_outputs=results,
            arg_keywords=[tensor.op.name for tensor in arguments],
            variables=[each for each in self._held_variables if id(each.handle) in handles],
        )
        pruned._held_variables = pruned.variables
        return pruned


def wrap_function(
    fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None
) -> WrappedFunction:
    """Traces version 1 code once, on a placeholder for each TensorSpec in `signature`.

    The code may create variables, which the result keeps, and may import a GraphDef.
    """
    graph = FuncGraph(f"wrapped_function_{name}" if name else "wrapped_function")
    graph._keeps_program_order = False
    graph._collections = {}
    call: tracing.Call = (tuple(signature), {})
    specs = tuple(leaf for leaf in nest.flatten(call) if isinstance(leaf, TensorSpec))
    tracing.trace(graph, fn, ANY_SIGNATURE, call, specs)
    wrapped = WrappedFunction.from_func_graph(graph)
    held = {id(each): each for each in (*graph._created_variables, *wrapped.variables)}
    wrapped._held_variables = list(held.values())
    return wrapped
