"""One traced or loaded function, and how it is called."""

import inspect
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from tenon import _messages, _native, dtypes, errors
from tenon._core import context, nest, tape
from tenon._core.printable import printable
from tenon._core.shapes import TensorShape
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import EagerTensor, Tensor
from tenon._core.variable import Variable
from tenon._graph import attrs as attr_values, call_types
from tenon._graph.func_graph import DeferredCapture, FuncGraph, live_variables
from tenon._graph.function_type import FunctionType
from tenon._graph.operation import HandleData, SymbolicTensor
from tenon._graph.subgraphs import unique_function_name

_Parameter = inspect.Parameter
ANY_SIGNATURE = inspect.Signature(
    [_Parameter("args", _Parameter.VAR_POSITIONAL), _Parameter("kwargs", _Parameter.VAR_KEYWORD)]
)


class _ShapeError(ValueError, TypeError):
    """TensorFlow finds a wrong shape as a ValueError, and a call reports that as a TypeError."""


class GraphCollector:
    """Dismantles a graph when the function that owns it is gone."""

    def __init__(self, graph: FuncGraph) -> None:
        self._graph: FuncGraph | None = graph

    def release(self) -> None:
        """Leaves the graph usable, for Python's collector to free."""
        self._graph = None

    def __del__(self) -> None:
        if self._graph is not None:
            self._graph.dismantle()


class ConcreteFunction:
    """A graph function for one type of arguments, as `tf.function(f).get_concrete_function` gives.

    It takes the arguments that it was traced with, whose Python values may be left out. It also
    takes just their tensors, flat, by position or by name.
    """

    def __init__(
        self,
        function: _native.Function,
        captures: Sequence[Tensor | DeferredCapture] = (),
        *,
        structured_input_signature: tuple[tuple[Any, ...], dict[str, Any]] | None = None,
        structured_outputs: Any = None,
        signature: inspect.Signature = ANY_SIGNATURE,
        arg_keywords: Sequence[str] = (),
        variables: Iterable[Any] = (),
    ) -> None:
        """Wraps a function of the library. `from_func_graph` makes one of a graph.

        Args:
            function: It remembers the functions that it calls.
            captures: The values of its last inputs.
            structured_input_signature: Positional and keyword arguments, whose leaves are specs and
                Python values. Without it, only flat calls work.
            structured_outputs: The results, whose leaves are specs, tensors or None.
            signature: Says how a call's arguments map to the structured ones.
            arg_keywords: A name for each explicit input.
            variables: Those whose handles it captures. It holds them weakly.
        """
        self._function = function
        self._prepared: _native.PreparedFunction | None = None
        self._named: _native.NamedFunction | None = None
        self._graph: FuncGraph | None = None
        self._garbage_collector: GraphCollector | None = None
        self._input_signature = structured_input_signature
        self._output_specs = call_types.specs_of(structured_outputs)
        self._pack = call_types.packer(self._output_specs)
        self._signature = signature
        self._arg_keywords = list(arg_keywords)
        self._num_positional_args = len(self._arg_keywords)
        self._input_shapes = _flat_shapes(structured_input_signature)
        self._output_handle_data: list[HandleData] = []
        self._is_traced = False
        self.set_external_captures(captures)
        self.set_variables(variables)

    @classmethod
    def from_func_graph(
        cls,
        graph: FuncGraph,
        function_type: inspect.Signature | None = None,
        attrs: Mapping[str, Any] | None = None,
        shared_func_graph: bool = True,
    ) -> Self:
        """Makes a function of a graph. Unless it is shared, the graph dies with the function."""
        function = graph.to_function(unique_function_name(f"__inference_{graph.name}"))
        for name, value in (attrs or {}).items():
            function.set_attr(name, attr_values.encode(value))
        made = cls(
            function,
            [*graph.external_captures, *(deferred for deferred, _ in graph._deferred.values())],
            structured_input_signature=graph.structured_input_signature,
            structured_outputs=graph.structured_outputs,
            signature=ANY_SIGNATURE if function_type is None else function_type,
            arg_keywords=[tensor.op.name for tensor in graph._arguments],
        )
        made._graph, made._is_traced = graph, True
        made._variables = list(graph._variables.values())
        made._input_shapes = [tensor.shape for tensor in graph._arguments]
        made._output_handle_data = [tensor._get_handle_data() for tensor in graph.outputs]
        made._garbage_collector = None if shared_func_graph else GraphCollector(graph)
        return made

    # Members.

    @property
    def name(self) -> bytes:
        """The name of its FunctionDef."""
        return self._function.name.encode()

    @property
    def function_def(self) -> Any:
        """Its FunctionDef."""
        return _messages.FunctionDef.FromString(self._function.function_def())

    @property
    def graph(self) -> FuncGraph:
        """Its body."""
        if self._graph is None:
            self._graph = self._copy_body()
        return self._graph

    def _copy_body(self) -> FuncGraph:
        graph = FuncGraph(self._function.name)
        inputs, outputs = graph._native.copy_body(self._function)
        tensors, captured = [graph._tensor(each) for each in inputs], self.captured_inputs
        count = len(tensors) - len(captured)
        graph._arguments = tensors[:count]
        for tensor, shape in zip(graph._arguments, self._input_shapes):
            tensor.set_shape(shape)
        for outer, inner in zip(captured, tensors[count:]):
            graph._captures[id(inner) if id(outer) in graph._captures else id(outer)] = outer, inner
        graph.outputs = [graph._tensor(each) for each in outputs]
        graph.structured_input_signature = self._input_signature
        graph.structured_outputs = self._output_specs
        graph._variables = dict(enumerate(self._variables))
        return graph

    @property
    def inputs(self) -> list[SymbolicTensor]:
        """The tensors of `graph` that stand for the flat arguments, and then for the captures."""
        return self.graph.inputs

    @property
    def outputs(self) -> list[SymbolicTensor]:
        """The tensors of `graph` that it returns, flat."""
        return self.graph.outputs

    @property
    def structured_input_signature(self) -> Any:
        """Its positional and keyword arguments, with a spec in place of each tensor."""
        return self._input_signature

    @property
    def structured_outputs(self) -> Any:
        """Its results, as tensors of `graph`, or for a loaded function as specs."""
        return self.graph.structured_outputs if self._is_traced else self._output_specs

    @property
    def function_type(self) -> FunctionType:
        """The same two, as an `inspect.Signature`."""
        traced = name_arguments(self._signature, *(self._input_signature or ((), {})))
        return FunctionType.of(self._signature, traced, self._output_specs)

    @property
    def output_shapes(self) -> Any:
        """The shapes of its results, nested as they are."""
        return _of_components(self._output_specs, "shape", TensorShape(None))

    @property
    def output_dtypes(self) -> Any:
        """The dtypes of its results, nested as they are."""
        return _of_components(self._output_specs, "dtype", None)

    @property
    def variables(self) -> tuple[Any, ...]:
        """The variables that it captures. Raises AssertionError if one has been deleted."""
        return live_variables(self._variables)

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        """Those of `variables` that are trainable."""
        return tuple(variable for variable in self.variables if variable.trainable)

    def set_variables(self, variables: Iterable[Any]) -> None:
        """Replaces `variables`, which are what a tape watches when the function is called."""
        self._variables = [weakref.ref(variable) for variable in variables]

    @property
    def captured_inputs(self) -> list[Tensor]:
        """The present values of its last inputs. A variable appears as its handle."""
        tensors: list[Tensor] = []
        for capture in self._captures:
            tensors += capture.tensors() if isinstance(capture, DeferredCapture) else [capture]
        return tensors

    def set_external_captures(self, captures: Iterable[Any]) -> None:
        """Replaces all captures, in order. A callable is called for its tensor on every call."""
        self._captures: list[Any] = list(captures)
        types = self._function.input_types()
        for index, capture in enumerate(self._captures):
            if isinstance(capture, Variable):
                self._captures[index] = capture.handle
            elif callable(capture):
                spec = TensorSpec(None, types[index - len(self._captures)])
                self._captures[index] = DeferredCapture(capture, spec, object())
        are_eager = all(isinstance(capture, EagerTensor) for capture in self._captures)
        self._eager_captures = tuple(self._captures) if are_eager else None

    def replace_capture_with_deferred_capture(
        self,
        tensor: Tensor,
        closure: Callable[[], Any],
        spec: TypeSpec,
        placeholder: Tensor | None = None,
        default_value: Any = None,
    ) -> None:
        """Makes each later call use what `closure` returns in place of the captured `tensor`.

        If it is not captured, `placeholder` must say which of `inputs` is meant.
        """
        index = next((i for i, each in enumerate(self._captures) if each is tensor), None)
        if index is None:
            inputs = self.inputs[len(self.inputs) - len(self._captures) :]
            index = next((i for i, each in enumerate(inputs) if each is placeholder), None)
        if index is None:
            raise ValueError(f"{tensor!r:.200} is not a capture, and `placeholder` names none")
        if not spec.is_compatible_with(tensor):
            raise ValueError(f"the capture {tensor!r:.200} does not fit {spec!r}")
        captures = list(self._captures)
        captures[index] = DeferredCapture(closure, spec, object())
        self.set_external_captures(captures)

    def add_to_graph(self, g: Any = None, overwrite: bool = False) -> None:
        """Adds it, and all that it calls, to a graph's library. Names are unique, so none clash."""
        if (graph := g or context.current_graph()) is not None:
            graph._native.add_function(self._function)
            if self._is_traced:
                graph._keep_alive += self.graph._keep_alive
        elif self._named is None:
            self._named = _native.NamedFunction(self._function)

    # Calling.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            inputs = self._structured_inputs(args, kwargs, strict=False)
        except TypeError as structured_error:
            try:
                inputs = self._flat_inputs(args, kwargs)
            except TypeError as flat_error:
                message = f"{self._function.name} cannot take these arguments: {flat_error}"
                if self._input_signature is not None:
                    message = (
                        f"{self.pretty_printed_signature(verbose=False)} cannot take these "
                        f"arguments: {structured_error}. Nor are they its flat ones: {flat_error}"
                    )
                raise TypeError(message) from None
        return self._call_with(inputs)

    def _structured_inputs(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], strict: bool
    ) -> call_types.Inputs:
        if self._input_signature is None:
            raise TypeError("it has no structured signature")
        expected_args, expected_kwargs = self._input_signature
        expected = name_arguments(self._signature, expected_args, expected_kwargs)
        given = name_arguments(self._signature, args, kwargs)
        if unknown := given.keys() - expected.keys():
            raise TypeError(f"it has no argument {', '.join(map(repr, sorted(unknown)))}")
        inputs = call_types.Inputs(mixes_sequences=not self._is_traced)
        for name, wanted in expected.items():
            parameter = self._signature.parameters.get(name)
            has_default = parameter is not None and parameter.default is not _Parameter.empty
            if name in given:
                inputs.add_all(wanted, given[name], repr(name), strict)
            elif not any(isinstance(leaf, TypeSpec) for leaf in nest.flatten(wanted)):
                continue
            elif parameter is not None and has_default:
                inputs.add_all(wanted, parameter.default, repr(name), strict)
            else:
                raise TypeError(f"the argument {name!r} is missing")
        return inputs

    def _flat_inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> call_types.Inputs:
        if len(args) > self._num_positional_args:
            raise TypeError(f"it takes {self._num_positional_args} by position, not {len(args)}")
        names = self._arg_keywords[len(args) :]
        if unknown := sorted(kwargs.keys() - names):
            raise TypeError(f"{unknown} are unknown or given twice; it takes {self._arg_keywords}")
        if missing := [name for name in names if name not in kwargs]:
            raise TypeError(f"{missing} are missing")
        inputs = call_types.Inputs()
        values = [*args, *(kwargs[name] for name in names)]
        for name, number, value in zip(self._arg_keywords, self._function.input_types(), values):
            if isinstance(value, Variable) and dtypes.as_dtype(number) is dtypes.resource:
                inputs.variables.append(value)
                value = value.handle
            elif not isinstance(value, Tensor | Variable):
                raise TypeError(f"{name!r} must be a tensor, not {type(value).__name__}")
            inputs.tensors.append(value if isinstance(value, Tensor) else value.read_value())
        return inputs

    def _call_with(self, inputs: call_types.Inputs) -> Any:
        graph = context.current_graph()
        for variable in inputs.variables:
            _note_use(variable, graph)
        if graph is not None:
            return self._pack(self._add_call(graph, inputs.tensors))
        return self._call_eagerly(_all_eager(inputs.tensors))

    def _call_eagerly(self, arguments: tuple[Any, ...]) -> Any:
        """The library records the call on tapes, and picks and caches its gradient functions."""
        if context.state.tapes:
            for variable in self.variables:
                tape.variable_accessed(variable)
        if self._prepared is None:
            self._prepared = _native.PreparedFunction(self._function)
        if (captures := self._eager_captures) is None:
            captures = _all_eager(self.captured_inputs)
        return self._pack(self._prepared.call(arguments, captures))

    def _add_call(self, graph: Any, arguments: list[Tensor]) -> list[SymbolicTensor]:
        variables = self.variables if context.state.tapes else [ref() for ref in self._variables]
        for variable in variables:
            if variable is not None:
                _note_use(variable, graph)
        inputs = [graph.capture(tensor) for tensor in arguments + self.captured_inputs]
        types = [dtypes.as_dtype(number) for number in self._function.input_types()]
        for index, (tensor, dtype) in enumerate(zip(inputs, types)):
            if tensor.dtype.base_dtype is not dtype:
                message = f"input {index} of {self._function.name} must be {dtype.name}"
                raise errors.InvalidArgumentError(None, None, f"{message}, but is {tensor!r}")
        for index, (tensor, shape) in enumerate(zip(inputs, self._input_shapes)):
            if not shape.is_compatible_with(tensor.shape):
                message = f"input {index} of {self._function.name} must have the shape {shape}"
                raise _ShapeError(f"{message}, but is {tensor!r}")

        op_type = "StatefulPartitionedCall" if self._function.is_stateful() else "PartitionedCall"
        attrs = {
            "Tin": types,
            "Tout": [dtypes.as_dtype(number) for number in self._function.output_types()],
            "f": self,
            **dict.fromkeys(("config", "config_proto", "executor_type"), b""),
        }
        outputs: list[SymbolicTensor] = graph.create_op(op_type, [inputs], attrs).outputs
        for tensor, spec in zip(outputs, call_types.components_of(self._output_specs)):
            # A shape that was traced from a capture's value may since have changed.
            if spec.shape.is_compatible_with(tensor.shape):
                tensor.set_shape(spec.shape)
        for tensor, data in zip(outputs, self._output_handle_data):
            tensor._set_handle_data(data)
        return outputs

    # Printing.

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        """Describes its arguments and results: on one line, or if `verbose` on one for each."""
        named = name_arguments(self._signature, *(self._input_signature or ((), {})))
        arguments = [f"{name}: {value!r}" for name, value in named.items()]
        if self._input_signature is None:
            arguments = self._arg_keywords
        arguments = [printable(each) for each in arguments]
        if not verbose:
            return f"({', '.join(arguments)}) -> {self._output_specs!r}"
        captures = [
            capture.spec if isinstance(capture, DeferredCapture) else call_types.specs_of(capture)
            for capture in self._captures
        ]
        sections = {
            "Input Parameters": arguments or ["None"],
            "Output Type": [self._output_specs],
            "Captures": captures or [None],
        }
        return "\n".join(
            "\n  ".join([f"{title}:", *map(str, lines)]) for title, lines in sections.items()
        )

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature(verbose=False)} at {id(self):#x}>"

    def __str__(self) -> str:
        return f"ConcreteFunction {self.pretty_printed_signature()}"


def name_arguments(
    signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the arguments by name: positional ones first, and then keywords in sorted order."""
    names, rest = [], None
    for name, parameter in signature.parameters.items():
        if parameter.kind in (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD):
            names.append(name)
        elif parameter.kind is _Parameter.VAR_POSITIONAL:
            rest = name
    if rest is None and len(args) > len(names):
        raise TypeError(f"it takes {len(names)} arguments by position, not {len(args)}")
    named = dict(zip(names, args))
    named |= {f"{rest}_{index}": value for index, value in enumerate(args[len(names) :])}
    if repeated := named.keys() & kwargs.keys():
        raise TypeError(f"{sorted(repeated)} are given twice")
    return named | {name: kwargs[name] for name in sorted(kwargs)}


def _of_components(specs: Any, member: str, for_none: Any) -> Any:
    """Returns that member of each spec. A composite gives a structure of its components'."""

    def get(spec: Any) -> Any:
        if spec is None or isinstance(spec, TensorSpec):
            return getattr(spec, member, for_none)
        return _of_components(spec._component_specs, member, for_none)

    return nest.map_structure(get, specs)


def _flat_shapes(signature: Any) -> list[TensorShape]:
    specs = [leaf for leaf in nest.flatten(signature) if isinstance(leaf, TypeSpec)]
    if any(isinstance(spec, call_types.VariableSpec) for spec in specs):
        return []  # Aliases make the positions uncertain, so nothing is checked.
    return [spec.shape for spec in call_types.components_of(specs)]


def _note_use(variable: Any, graph: Any) -> None:
    tape.variable_accessed(variable)
    if isinstance(graph, FuncGraph):
        graph.watch_variable(variable)


def _all_eager(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    for tensor in tensors:
        if not isinstance(tensor, EagerTensor):
            raise TypeError(
                f"{tensor!r} is out of scope: it belongs to a graph, so an eager call cannot use it"
            )
    return tuple(tensors)
