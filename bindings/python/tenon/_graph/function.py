"""`tf.function`: a Python function with a cache of its traces."""

import functools
import inspect
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, overload

from tenon import _native
from tenon._core import context, nest
from tenon._core.specs import TypeSpec
from tenon._graph import call_types, initial_values, shortcuts, tracing
from tenon._graph.call_types import Arguments, CallType
from tenon._graph.concrete_function import ANY_SIGNATURE, ConcreteFunction
from tenon._graph.func_graph import FuncGraph
from tenon._graph.tracing import Call

# One trace may serve calls of ever new shapes.
_MAX_CACHED_CALLS = 1024


class _Traces:
    """The traces of a function, or of a method for one object."""

    def __init__(self, signature: inspect.Signature) -> None:
        self.signature = signature
        self.lock = threading.RLock()
        self.count = 0
        self.started = False
        self.by_type: dict[CallType, ConcreteFunction] = {}
        self.by_call: dict[CallType, ConcreteFunction] = {}
        # For eager calls: the trace, and the order of its inputs if that is not as they were given.
        self.shortcuts: dict[Any, tuple[ConcreteFunction, list[int] | None]] = {}
        # The first trace, while variables wait for it to run and give them values.
        self.initializer: tuple[CallType, ConcreteFunction] | None = None

    def find(self, wanted: CallType) -> ConcreteFunction | None:
        """Returns the most specific trace that serves."""
        if wanted not in self.by_call:
            best = None
            for each in self.by_type:
                if wanted.is_subtype_of(each) and (best is None or each.is_subtype_of(best)):
                    best = each
            if best is None:
                return None
            _remember(self.by_call, wanted, self.by_type[best])
        return self.by_call[wanted]

    def add(self, traced: CallType, concrete: ConcreteFunction) -> None:
        kept = {each: value for each, value in self.by_type.items() if not each.is_obsolete()}
        self.by_type = kept | {traced: concrete}
        self.by_call.clear()
        self.shortcuts.clear()


def _remember(cache: dict[Any, Any], key: Any, value: Any) -> None:
    if len(cache) >= _MAX_CACHED_CALLS:
        cache.clear()
    cache[key] = value


def _types_of(tensors: Iterable[Any]) -> list[Any]:
    return [(tensor.dtype, tensor.shape) for tensor in tensors]


def _signature_of(python_function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(python_function)
    except ValueError:  # Some built-in functions have none.
        return ANY_SIGNATURE


class Function:
    """A Python function that runs as a graph, traced once for each type of its arguments."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        name: str,
        input_signature: Sequence[Any] | None = None,
        reduce_retracing: bool = False,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.__name__ = name
        self._python_function = python_function
        self._input_signature = (
            None if input_signature is None else tracing.check_specs(input_signature)
        )
        self._reduce_retracing = reduce_retracing
        self._attributes = dict(attributes or {})
        self._traces = _Traces(_signature_of(python_function))
        # For a method, by the id of each object: its traces, and its Function while that is in use.
        self._instances: dict[int, list[Any]] = {}
        # What a class body defines may yet be a method, whose first parameter has no spec.
        owner = getattr(python_function, "__qualname__", "").rpartition(".")[0]
        in_class = owner and not owner.endswith("<locals>")
        if not (in_class or "self" in self._traces.signature.parameters):
            self._check_input_signature()

    @property
    def python_function(self) -> Callable[..., Any]:
        """The function that it traces."""
        return self._python_function

    @property
    def name(self) -> str:
        """The Python function's name."""
        return self.__name__

    @property
    def input_signature(self) -> tuple[Any, ...] | None:
        """The specs that it was given for its arguments, if any."""
        return self._input_signature

    def experimental_get_tracing_count(self) -> int:
        """Returns how often the Python function has been traced."""
        return self._traces.count

    def _concrete_functions(self) -> list[ConcreteFunction]:
        """Returns the traces so far. A function with an input signature is traced if need be."""
        if self._input_signature is not None:
            return [self.get_concrete_function()]
        return list(self._traces.by_type.values())

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """Describes each trace."""
        texts = [each.pretty_printed_signature(verbose) for each in self._concrete_functions()]
        return ("\n\n" if verbose else "\n").join(texts)

    def __repr__(self) -> str:
        return f"<tf.function {self.name}{self._traces.signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts without traces, since those capture the original's variables."""
        options = self._input_signature, self._reduce_retracing, self._attributes
        return type(self), (self._python_function, self.name, *options)

    def __get__(self, instance: Any, owner: type | None = None) -> Self:
        """Gives each object traces of its own, which die with it and do not keep it alive."""
        if instance is None or not hasattr(self._python_function, "__get__"):
            return self
        entry = self._instances.get(id(instance))
        if entry is not None and (bound := entry[1]()) is not None:
            return bound  # type: ignore[no-any-return]
        method = types.MethodType(self._python_function, instance)
        if entry is None:
            instances, key = self._instances, id(instance)
            alive = weakref.ref(instance, lambda _: instances.pop(key, None))
            entry = instances.setdefault(key, [_Traces(_signature_of(method)), lambda: None, alive])
        bound = object.__new__(type(self))
        vars(bound).update(
            vars(self), _python_function=method, __wrapped__=method, _traces=entry[0]
        )
        entry[1] = weakref.ref(bound)
        return bound

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if context._process.functions_run_eagerly:
            return self._python_function(*args, **kwargs)
        traces = self._traces
        # The usual call, with only tensors and those by position, has the cheapest key.
        tensors: Any = args
        key = None if kwargs else _native.eager_call_key(args)
        if key is None and context.executing_eagerly():
            tensors = []
            key = shortcuts.key_of(args, kwargs, tensors)
        if (shortcut := traces.shortcuts.get(key)) is not None:
            concrete, order = shortcut
            return concrete._call_eagerly(
                tuple(tensors if order is None else [tensors[index] for index in order])
            )

        call = self._bind(args, kwargs)
        inputs = call_types.Inputs(mixes_sequences=False)
        if self._input_signature is None:
            arguments = _arguments_of(call)
            for spec, value in zip(arguments.type.specs, arguments.values):
                inputs.add(spec, value)
        else:
            call = self._apply_input_signature(call, inputs)
            arguments = _arguments_of(call)
        with traces.lock:
            concrete = self._trace_for(call, arguments.type)
            if key is not None and traces.initializer is None:
                order = self._input_order(args, kwargs)
                # Otherwise an input came from a default, or from converting something.
                if _types_of(tensors[index] for index in order) == _types_of(inputs.tensors):
                    in_order = order == sorted(order)
                    _remember(traces.shortcuts, key, (concrete, None if in_order else order))
        return concrete._call_with(inputs)

    def _input_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[int]:
        """Returns where each input of the trace appears among the tensors of a call."""
        leaves = call_types.leaves_of(self._bind(*shortcuts.with_positions((args, kwargs), [])))
        return [leaf for _, leaf in leaves if isinstance(leaf, shortcuts.Position)]

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """Returns the trace for these arguments, in which a spec may stand for a tensor."""
        if self._input_signature is None:
            call = self._bind(args, kwargs)
        elif args or kwargs:
            call = self._apply_input_signature(self._bind(args, kwargs), None)
        else:
            self._check_input_signature()
            call = self._bind(self._input_signature, {})
        with self._traces.lock:
            concrete = self._trace_for(call, _arguments_of(call).type)
        if concrete._garbage_collector is not None:
            concrete._garbage_collector.release()
        return concrete

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        try:
            bound = self._traces.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}{self._traces.signature}: {error}") from None
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def _check_input_signature(self) -> None:
        if self._input_signature is not None:
            try:
                self._traces.signature.bind(*self._input_signature)
            except TypeError as error:
                raise TypeError(f"input_signature does not suit {self.name}: {error}") from None

    def _apply_input_signature(self, call: Call, inputs: call_types.Inputs | None) -> Call:
        """Checks the call, adds its tensors to `inputs`, and returns it with specs for tensors."""
        self._check_input_signature()
        expected = self._bind(self._input_signature or (), {})
        if inputs is None:
            call = call_types.map_leaves(_example_for_spec, call)
        specs = iter(Arguments(expected).type.specs)
        wanted = call_types.map_leaves(
            lambda _, leaf: next(specs) if call_types.has_spec(leaf) else leaf, expected
        )
        checked = inputs or call_types.Inputs(mixes_sequences=False)
        checked.add_all(wanted[0], call[0], f"in a call of {self.name}, args", strict=True)
        checked.add_all(wanted[1], call[1], f"in a call of {self.name}, kwargs", strict=True)
        return expected

    def _trace_for(self, call: Call, wanted: CallType) -> ConcreteFunction:
        traces = self._traces
        concrete = traces.find(wanted) or self._add_trace(call, wanted)
        if traces.initializer is not None:
            traced, first = traces.initializer
            if initial_values.are_initialized(first.graph._uninitialized):
                traces.initializer = None
            elif wanted.is_subtype_of(traced):
                if isinstance(outer := context.current_graph(), FuncGraph):
                    outer._function_graph()._uninitialized += first.graph._uninitialized
                return first
        return concrete

    def _add_trace(self, call: Call, wanted: CallType) -> ConcreteFunction:
        traces = self._traces
        if self._reduce_retracing:
            wanted = functools.reduce(CallType.generalized, traces.by_type, wanted)
        is_first, traces.started = not traces.started, True
        try:
            concrete = self._trace(call, wanted, may_create_variables=is_first)
        except BaseException:
            traces.started = not is_first
            raise
        if concrete.graph._uninitialized:
            traces.initializer = (wanted, concrete)
        if concrete.graph._created_variables:
            concrete.graph._created_variables = []
            # Later calls must not repeat what the function does only when it creates them.
            concrete = self._trace(call, wanted, may_create_variables=False)
        traces.add(wanted, concrete)
        return concrete

    def _trace(self, call: Call, traced: CallType, may_create_variables: bool) -> ConcreteFunction:
        graph = FuncGraph(self.name)
        graph._may_create_variables = may_create_variables
        signature = self._traces.signature
        tracing.trace(graph, self._python_function, signature, call, traced.specs)
        self._traces.count += 1
        return ConcreteFunction.from_func_graph(
            graph, signature, self._attributes, shared_func_graph=False
        )


def _arguments_of(call: Call) -> Arguments:
    # A trace captures the tensors and variables of the graph that it is made in.
    return Arguments((call, context.graph_outside_functions()))


def _example_for_spec(_: Any, leaf: Any) -> Any:
    """Returns a symbolic value of the spec's type, so that it can be checked as a value is."""
    if not isinstance(leaf, TypeSpec):
        return leaf
    graph = FuncGraph("example")
    with graph.as_default():
        parts = call_types.components_of(leaf)
        return call_types.packer(leaf)([graph.add_argument(p.dtype, p.shape, "x") for p in parts])


def from_concrete_functions(
    concrete_functions: Iterable[ConcreteFunction],
    name: str,
    signature: inspect.Signature = ANY_SIGNATURE,
    input_signature: Sequence[Any] | None = None,
) -> Function:
    """Returns a function, such as a loaded one, that calls whichever of these fits the call."""

    def choose(*args: Any, **kwargs: Any) -> Any:
        # Python values are converted to tensors only if no function takes them as they are.
        given = sum(map(call_types.has_spec, nest.flatten((args, kwargs))))
        for concrete in sorted(concrete_functions, key=lambda each: _fit(each, given)):
            try:
                inputs = concrete._structured_inputs(args, kwargs, strict=True)
            except TypeError:
                continue
            return concrete._call_with(inputs)
        known = [each.pretty_printed_signature(verbose=False) for each in concrete_functions]
        raise ValueError(
            f"{name} was not saved for the arguments {call_types.specs_of((args, kwargs))}. "
            + "\n  ".join(["It takes:" if known else "It was saved before any call.", *known])
        )

    vars(choose).update(__signature__=signature)
    choose.__qualname__ = name
    return Function(choose, name, input_signature)


def _fit(concrete: ConcreteFunction, num_tensors: int) -> tuple[bool, int]:
    """Sorts first the functions that need no conversion, and of those the most specific."""
    leaves = nest.flatten(concrete.structured_input_signature)
    known = sum(1 + (d is not None) for s in concrete._input_shapes if s.rank for d in s)
    return sum(isinstance(leaf, TypeSpec) for leaf in leaves) != num_tensors, -known


@overload
def function(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Function: ...
@overload
def function(func: None = None, *args: Any, **kwargs: Any) -> Callable[..., Function]: ...
def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: str | None = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Mapping[str, Any] | None = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
) -> Any:
    """Makes a Python function run as an optimised graph. It also serves as a decorator.

    The function is traced once for each new type of its arguments: tensors, arrays and variables
    by dtype and shape, and other values by equality. Python's `if` and `while` run only while it is
    traced, so use `tf.cond` and `tf.while_loop` for those that depend on tensors.

    Args:
        func: The function.
        input_signature: A spec for each argument. There is then one trace, for all that fits them.
        autograph: Ignored: Tenon does not rewrite Python code.
        jit_compile: Ignored: every function runs through the optimising engine.
        reduce_retracing: Whether a new trace is made for all the shapes that have been seen.
        experimental_implements: The name of a known function that this one implements.
        experimental_autograph_options: Ignored.
        experimental_attributes: Attributes for the FunctionDef.
        experimental_relax_shapes: An older name of `reduce_retracing`.
        experimental_compile: Ignored.
        experimental_follow_type_hints: Ignored.
    """
    attributes = dict(experimental_attributes or {})
    if experimental_implements is not None:
        attributes["_implements"] = experimental_implements
    relaxed = reduce_retracing or bool(experimental_relax_shapes)

    def decorate(python_function: Callable[..., Any]) -> Function:
        if not callable(python_function):
            raise TypeError(f"{python_function!r} is not callable")
        name = getattr(python_function, "__name__", "function")
        return Function(python_function, name, input_signature, relaxed, attributes)

    return decorate if func is None else decorate(func)
