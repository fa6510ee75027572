"""The graphs of functions, branches and loop bodies."""

import dataclasses
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tenon import _native, dtypes, raw_ops
from tenon._core import context, convert, nest, tape
from tenon._core.shapes import TensorShape
from tenon._core.specs import TypeSpec
from tenon._core.tensor import EagerTensor, Tensor
from tenon._graph import call_types, program_order
from tenon._graph.collections import GraphKeys
from tenon._graph.graph import Graph
from tenon._graph.operation import HandleData, Operation, SymbolicTensor, handle_data_of
from tenon._graph.subgraphs import function_of, needed_for, unique_function_name

# An eager tensor of up to this many elements shows its value to shape inference.
_MAX_VISIBLE_ELEMENTS = 128
_SHARED_COLLECTIONS = (
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
)


@dataclasses.dataclass(frozen=True)
class DeferredCapture:
    """A value that `closure` gives anew for each call."""

    closure: Callable[[], Any]
    spec: Any
    key: Any

    def tensors(self) -> list[Tensor]:
        """Returns its present value. A function that is being traced defers it in turn."""
        if isinstance(graph := context.current_graph(), FuncGraph):
            value = graph.capture_call_time_value(self.closure, self.spec, self.key)
        else:
            value = self.closure()
        inputs = call_types.Inputs()
        inputs.add_all(self.spec, value, "a deferred capture", strict=True)
        return inputs.tensors


def live_variables(references: Iterable[weakref.ref[Any]]) -> tuple[Any, ...]:
    variables = tuple(reference() for reference in references)
    if any(variable is None for variable in variables):
        raise AssertionError(
            "a variable that this function uses has been deleted. Functions hold their variables "
            "weakly, so keep each in an attribute or a global for as long as the function is used."
        )
    return variables


class FuncGraph(Graph):
    """The body of a function. Tensors from outside become further inputs: its captures."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.outputs: list[SymbolicTensor] = []
        self.structured_input_signature: Any = None
        self.structured_outputs: Any = None
        self._arguments: list[SymbolicTensor] = []
        self._captures: dict[int, tuple[Tensor, SymbolicTensor]] = {}  # By the outer tensor's id.
        self._deferred: dict[Any, tuple[DeferredCapture, list[SymbolicTensor]]] = {}
        self._variables: dict[int, weakref.ref[Any]] = {}
        self._argument_variables: list[Any] = []
        self._keeps_program_order = True
        self._may_create_variables = True
        self._created_variables: list[Any] = []  # Until the trace is over.
        # Handles of new variables that get their first value only when this graph runs.
        self._uninitialized: list[Tensor] = []

        outer = context.current_graph()
        # Weak, since the trace of an inner function outlives that of its first caller.
        self._outer = outer and weakref.ref(outer)
        self.seed = context.global_seed() if outer is None else outer.seed
        if outer is not None:
            for key in _SHARED_COLLECTIONS:
                outer.get_collection_ref(key)
            for key, items in outer._collections.items():
                shared = key in _SHARED_COLLECTIONS or not isinstance(key, str)
                self._collections[key] = items if shared else list(items)

    @property
    def building_function(self) -> bool:
        """True."""
        return True

    @property
    def outer_graph(self) -> Graph:
        """The graph that was the default when this one was made."""
        outer: Graph = (self._outer and self._outer()) or context._global_graph()
        return outer

    def __repr__(self) -> str:
        return f"FuncGraph(name={self.name}, id={id(self)})"

    # Inputs.

    @property
    def inputs(self) -> list[SymbolicTensor]:
        """The tensors that stand for the arguments, and then for the captures."""
        return self._arguments + self.internal_captures + self.deferred_internal_captures

    @property
    def captures(self) -> list[tuple[Tensor, SymbolicTensor]]:
        """Each tensor from outside, with the input that stands for it."""
        return list(self._captures.values())

    @property
    def external_captures(self) -> list[Tensor]:
        """The tensors from outside."""
        return [outer for outer, _ in self._captures.values()]

    @property
    def internal_captures(self) -> list[SymbolicTensor]:
        """The inputs that stand for them."""
        return [inner for _, inner in self._captures.values()]

    @property
    def deferred_internal_captures(self) -> list[SymbolicTensor]:
        """The inputs that `capture_call_time_value` has added."""
        return [inner for _, inners in self._deferred.values() for inner in inners]

    def _input(self, op_type: str, attrs: dict[str, Any], name: str) -> SymbolicTensor:
        with self._scope(control_inputs=(), devices=(), colocated=()):
            return self.create_op(op_type, [], attrs, name).outputs[0]

    def _placeholder(
        self, dtype: dtypes.DType, shape: TensorShape, name: str, behind: HandleData | None = None
    ) -> SymbolicTensor:
        tensor = self._input("Placeholder", {"dtype": dtype.base_dtype, "shape": shape}, name)
        tensor._set_handle_data(behind or [])
        return tensor

    def add_argument(
        self, dtype: dtypes.DType, shape: TensorShape, name: str, behind: HandleData | None = None
    ) -> SymbolicTensor:
        """Adds an explicit input."""
        self._arguments.append(self._placeholder(dtype, shape, name, behind))
        return self._arguments[-1]

    def capture(self, tensor: Tensor, name: str | None = None) -> SymbolicTensor:
        """Returns the tensor of this graph that stands for `tensor`, adding an input if need be."""
        if isinstance(tensor, SymbolicTensor) and tensor.graph is self:
            return tensor
        if id(tensor) not in self._captures:
            if isinstance(tensor, SymbolicTensor) and not self._can_reach(tensor.graph):
                raise TypeError(
                    f"{tensor!r} is out of scope: it belongs to {tensor.graph!r}, which is no "
                    "longer being traced. Return it from that function or branch instead."
                )
            self._captures[id(tensor)] = (tensor, self._stand_in(tensor, name))
        return self._captures[id(tensor)][1]

    def find_capture(self, tensor: Tensor) -> SymbolicTensor | None:
        """Returns what `capture` would, or None if that would add an input."""
        if isinstance(tensor, SymbolicTensor) and tensor.graph is self:
            return tensor
        if id(tensor) in self._captures:
            return self._captures[id(tensor)][1]
        outer = self.outer_graph
        found = outer.find_capture(tensor) if isinstance(outer, FuncGraph) else None
        return self._captures[id(found)][1] if id(found) in self._captures else None

    def _can_reach(self, graph: Graph) -> bool:
        return not graph.building_function or any(each is graph for each in context.graph_stack())

    def _stand_in(self, tensor: Tensor, name: str | None) -> SymbolicTensor:
        name = name or "capture"
        if (
            isinstance(tensor, EagerTensor)
            and tensor.dtype.is_numpy_compatible
            and (tensor.shape.num_elements() or 0) <= _MAX_VISIBLE_ELEMENTS
        ):
            return self._input("Const", {"dtype": tensor.dtype, "value": tensor}, name)
        return self._placeholder(tensor.dtype, tensor.shape, name, handle_data_of(tensor))

    def capture_call_time_value(
        self, closure: Callable[[], Any], spec: Any, key: Any = None
    ) -> Any:
        """Returns tensors like `spec`, whose values each call gets by calling `closure`.

        Captures with an equal `key` are one.
        """
        key = object() if key is None else key
        if key not in self._deferred:
            if not all(isinstance(leaf, TypeSpec) for leaf in nest.flatten(spec)):
                raise TypeError(f"expected TypeSpecs, perhaps nested, but got {spec!r}")
            inputs = [
                self._placeholder(each.dtype, each.shape, "deferred_capture")
                for each in call_types.components_of(spec)
            ]
            self._deferred[key] = (DeferredCapture(closure, spec, key), inputs)
        deferred, inputs = self._deferred[key]
        return call_types.packer(deferred.spec)(inputs)

    def _operations_of(self, values: Iterable[Any]) -> Iterator[Operation]:
        """What lies outside the function has run before it starts."""
        for value in values:
            element = getattr(value, "op", value) if convert.is_tensor(value) else value
            if isinstance(element, Operation):
                yield from [element] if element.graph is self else []
            elif element is not None and not convert.is_tensor(element):
                yield from super()._operations_of([element])

    # Variables.

    @property
    def variables(self) -> tuple[Any, ...]:
        """Those that it uses, other than as arguments. Raises AssertionError if one is gone."""
        return live_variables(self._variables.values())

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        """Those of `variables` that are trainable."""
        return tuple(variable for variable in self.variables if variable.trainable)

    def watch_variable(self, variable: Any) -> None:
        """Notes that the function uses the variable."""
        handle = variable.handle
        if not (isinstance(handle, SymbolicTensor) and handle.graph is self):
            self._variables.setdefault(id(handle), weakref.ref(variable))

    def _function_graph(self) -> "FuncGraph":
        """Returns the graph of the function whose trace this belongs to."""
        return self

    def on_variable_created(self, variable: Any, initial_value: Tensor | None) -> None:
        """Checks that the trace may create it, and gives it a symbolic initial value, if any."""
        from tenon._graph.initial_values import initialize

        owner = self._function_graph()
        if not owner._may_create_variables:
            raise ValueError(
                f"tf.function can create variables only on its first call, but {owner.name} "
                "creates one when it is traced again. Create it outside, or only once."
            )
        owner._created_variables.append(variable)
        if initial_value is not None:
            initialize(variable, self.capture(initial_value), owner._uninitialized)

    # Finishing.

    def set_outputs(self, results: Any, operation_value: Tensor | None = None) -> None:
        """Makes the nested `results` the outputs. An operation gives `operation_value`."""

        def output(value: Any) -> Any:
            if isinstance(value, Operation) and operation_value is not None:
                with self.control_dependencies([value]):
                    return raw_ops.Identity(input=operation_value)
            if value is None or isinstance(value, Operation):
                return None
            try:
                value = convert.convert_to_tensor_or_composite(value)
            except (TypeError, ValueError) as error:
                raise TypeError(
                    f"{self.name} must return tensors or None, perhaps nested, but returned "
                    f"{value!r:.200}: {error}"
                ) from None
            tensors = [raw_ops.Identity(input=each) for each in call_types.components_of(value)]
            return call_types.packer(call_types.specs_of(value))(tensors)

        with self.as_default():
            self.structured_outputs = nest.map_structure(output, results)
            self.outputs = call_types.components_of(self.structured_outputs)

    def to_function(self, name: str) -> _native.Function:
        """Returns the library's function for this graph as it stands."""
        inputs = self.inputs
        sources = {tensor.op for tensor in inputs}
        body = [op for op in self.get_operations() if op not in sources]
        effects = program_order.add_control_edges(body) if self._keeps_program_order else []
        # In version 1 only what is needed runs. A custom gradient may yet need anything.
        if not self._keeps_program_order and not self._keep_alive:
            body, _ = needed_for(self.outputs, inputs)
        return function_of(self, name, body, inputs, self.outputs, effects)

    def dismantle(self) -> None:
        """Breaks the graph's reference cycles, so that it is freed at once. It becomes unusable."""
        self.finalize()
        for op in self._operations:
            op._outputs = []
        self._operations, self._by_name, self._collections = [], {}, {}
        self._arguments, self._captures, self._deferred = [], {}, {}
        self._argument_variables, self._uninitialized, self._keep_alive = [], [], []
        self.outputs, self.structured_outputs = [], None


class BranchGraph(FuncGraph):
    """A branch, or a loop's condition or body. In all but form it is part of its parent graph."""

    def __init__(self, scope: str, part: str) -> None:
        super().__init__(unique_function_name(f"{scope}{part}".replace("/", "_")))
        self._parent: Graph = context.get_default_graph()
        self._collections = self._parent._collections
        self._keep_alive = self._parent._keep_alive
        self._kept_before = len(self._keep_alive)
        self._keeps_program_order = getattr(self._parent, "_keeps_program_order", False)
        self._scopes.current = dataclasses.replace(
            self._parent._scopes.current,
            name=scope.removesuffix("/"),
            control_inputs=(),
            colocated=(),
        )

    def capture(self, tensor: Tensor, name: str | None = None) -> SymbolicTensor:
        """Returns the tensor that stands for `tensor`, which the parent captures first."""
        if isinstance(tensor, SymbolicTensor) and tensor.graph is self:
            return tensor
        outer = self._parent.capture(tensor, name)
        if id(outer) not in self._captures:
            self._captures[id(outer)] = (outer, self._stand_in(tensor, name))
        return self._captures[id(outer)][1]

    def capture_call_time_value(
        self, closure: Callable[[], Any], spec: Any, key: Any = None
    ) -> Any:
        """Defers the value in the enclosing function."""
        with self._parent.as_default():
            tensors = DeferredCapture(closure, spec, key).tensors()
        return call_types.packer(spec)([self.capture(tensor) for tensor in tensors])

    def watch_variable(self, variable: Any) -> None:
        """Notes that the branch, and so the enclosing function, uses the variable."""
        super().watch_variable(variable)
        if isinstance(self._parent, FuncGraph):
            self._parent.watch_variable(variable)

    def _function_graph(self) -> FuncGraph:
        return self._parent._function_graph() if isinstance(self._parent, FuncGraph) else self

    def dismantle(self) -> None:
        """Frees it at once, unless it has a custom gradient, which may yet refer to its tensors."""
        if len(self._keep_alive) == self._kept_before:
            super().dismantle()


def share_captures(branches: list[BranchGraph]) -> list[Tensor]:
    """Gives the branches the same captures, in the same order, and returns those."""
    captured = {key: pair[0] for branch in branches for key, pair in branch._captures.items()}
    for branch in branches:
        for tensor in captured.values():
            branch.capture(tensor)
        branch._captures = {key: branch._captures[key] for key in captured}
        for reference in branch._variables.values():
            if (variable := reference()) is not None:
                tape.variable_accessed(variable)
    return list(captured.values())
