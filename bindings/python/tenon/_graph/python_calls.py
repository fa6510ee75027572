"""Python functions as ops."""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenon import _native, dtypes, errors
from tenon._core import context, convert, tape
from tenon._core.custom_gradient import custom_gradient
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import Tensor
from tenon._graph import call_types

_numbers = itertools.count()

# What an op makes of a function's exceptions. Any other is an UnknownError.
_ERRORS: list[tuple[Any, Any]] = [
    (ValueError | TypeError, errors.InvalidArgumentError),
    (StopIteration, errors.OutOfRangeError),
    (MemoryError, errors.ResourceExhaustedError),
    (NotImplementedError, errors.UnimplementedError),
]


class _Callback:
    """What one operation runs. It is registered for as long as this object lives."""

    def __init__(self, function: Callable[..., list[Tensor]]) -> None:
        self.name = f"python-{next(_numbers)}"
        self._function = function
        run = weakref.WeakMethod(self._run)
        _native.register_callback(self.name, lambda inputs: run()(inputs))  # type: ignore[misc]
        weakref.finalize(self, _native.unregister_callback, self.name)

    def _run(self, inputs: list[Tensor]) -> list[Tensor]:
        with context.graph_scope(None), tape.stop_recording():
            return _as_op(lambda: self._function(*inputs))


def _as_op(call: Callable[[], list[Any]]) -> list[Any]:
    """Returns what `call` does, and fails as an op would."""
    try:
        return call()
    except Exception as error:
        kinds = (kind for cause, kind in _ERRORS if isinstance(error, cause))
        message = f"{type(error).__name__}: {error}"
        raise next(kinds, errors.UnknownError)(None, None, message) from error


def _add_call(
    function: Callable[..., list[Tensor]], inputs: Sequence[Tensor], types: list[Any], name: str
) -> Any:
    """Adds an operation that maps `inputs` to tensors of those dtypes, and returns it."""
    graph, callback = context.get_default_graph(), _Callback(function)
    graph._keep_alive.append(callback)
    attrs = {"token": callback.name, "Tout": types}
    return graph.create_op("_Callback", [list(inputs)], attrs, name)


def _specs(Tout: Any) -> list[Any]:
    listed = Tout if isinstance(Tout, list | tuple) else [Tout]
    return [each if isinstance(each, TypeSpec) else TensorSpec(None, each) for each in listed]


def _as_list(values: Any, Tout: Any) -> list[Any]:
    """What a function has returned, as one value for each of `Tout`."""
    if values is None:
        values = []
    elif not isinstance(values, list | tuple) or not isinstance(Tout, list | tuple):
        values = [values]
    if len(values) != len(_specs(Tout)):
        raise ValueError(
            f"the function gave {len(values)} values, but Tout has {len(_specs(Tout))}"
        )
    return list(values)


def _shaped(results: list[Any], Tout: Any) -> Any:
    return results if isinstance(Tout, list | tuple) else results[0]


def _converted(values: Any, Tout: Any) -> list[Any]:
    return [
        convert.convert_to_tensor(value, spec.dtype) if isinstance(spec, TensorSpec) else value
        for value, spec in zip(_as_list(values, Tout), _specs(Tout))
    ]


class _EagerCall:
    """A function of tensors in a graph. It keeps a tape of its last run, for the gradient."""

    def __init__(self, func: Callable[..., Any], arguments: list[Any], Tout: Any) -> None:
        self._func, self._Tout = func, Tout
        self._pack = call_types.packer(call_types.specs_of(arguments))
        self._last: tuple[tape.GradientTape, Sequence[Tensor], list[Tensor]] | None = None

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        with tape.GradientTape(persistent=True, watch_accessed_variables=False) as recording:
            recording.watch(inputs)
            results = _converted(self._func(*self._pack(list(inputs))), self._Tout)
        outputs: list[Tensor] = call_types.components_of(results)
        self._last = recording, inputs, outputs
        return outputs

    def backward(self, *tensors: Tensor) -> list[Tensor]:
        """Takes the outputs' gradients, and then the outputs, so that it runs after `forward`."""
        if self._last is None:
            raise ValueError("the gradient of a py_function needs the function to run first")
        recording, inputs, outputs = self._last
        gradients = recording.gradient(outputs, inputs, tensors[: len(outputs)], "zero")
        return [convert.convert_to_tensor(gradient) for gradient in gradients]


def _add_eager_call(func: Callable[..., Any], arguments: list[Any], Tout: Any, name: str) -> Any:
    call, specs = _EagerCall(func, arguments, Tout), _specs(Tout)
    types = [spec.dtype for spec in call_types.components_of(specs)]
    if not types:
        return _add_call(call.forward, call_types.components_of(arguments), types, name)

    def forward(*inputs: Tensor) -> Any:
        outputs = _add_call(call.forward, inputs, types, name).outputs

        def backward(*upstream: Tensor) -> Any:
            wanted = [x.dtype.base_dtype for x in inputs]
            return _add_call(call.backward, [*upstream, *outputs], wanted, name).outputs

        return outputs, backward

    outputs = custom_gradient(forward)(*call_types.components_of(arguments))
    return _shaped(call_types.packer(specs)(outputs), Tout)


def _decorator(call: Callable[..., Any], func: Callable[..., Any] | None, Tout: Any) -> Any:
    if func is None:
        return functools.partial(_decorator, call, Tout=Tout)
    return functools.wraps(func)(lambda *inputs: call(func, inputs, Tout))


def py_function(
    func: Callable[..., Any] | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    name: str | None = None,
) -> Any:
    """Calls `func` on eager tensors, also from a graph, and returns results of the dtypes `Tout`.

    It is differentiable. A graph that uses it works only in this process. Without `inp` it is a
    decorator.
    """
    if func is None or inp is None:
        return _decorator(py_function, func, Tout)
    arguments = [convert.convert_to_tensor_or_composite(each) for each in inp]
    if context.executing_eagerly():
        return _shaped(_as_op(lambda: _converted(func(*arguments), Tout)), Tout)
    return _add_eager_call(func, arguments, Tout, name or "EagerPyFunc")


def _call_on_arrays(func: Callable[..., Any], Tout: Any, *inputs: Tensor) -> list[Tensor]:
    """In a graph, the results' own dtypes must be those of `Tout`."""
    results = []
    values = func(*[each.numpy() for each in inputs])
    if isinstance(values, list | tuple) and not isinstance(Tout, list | tuple):
        Tout = [Tout]
    for value, spec in zip(_as_list(values, Tout), _specs(Tout)):
        is_text = spec.dtype is dtypes.string
        results.append(convert.convert_to_tensor(value if is_text else np.asarray(value)))
        if results[-1].dtype is not spec.dtype:
            raise TypeError(f"it returned {results[-1].dtype.name}, but Tout has {spec.dtype.name}")
    return results


def py_func(
    func: Callable[..., Any],
    inp: Sequence[Any],
    Tout: Any,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """As `py_function`, but `func` takes arrays, and gradients do not pass through it."""
    inputs = [convert.convert_to_tensor(each) for each in inp]
    if context.executing_eagerly():
        with tape.stop_recording():
            results = _converted(func(*[each.numpy() for each in inputs]), Tout)
        # Eagerly, TensorFlow returns a single result bare.
        return results[0] if len(results) == 1 else results
    types = [spec.dtype for spec in _specs(Tout)]
    call = functools.partial(_call_on_arrays, func, Tout)
    with context.get_default_graph().gradient_override_map({"_Callback": "StopGradient"}):
        op = _add_call(call, inputs, types, name or "PyFunc")
    return _shaped(op.outputs, Tout) if types else op


def numpy_function(
    func: Callable[..., Any] | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """As `py_function`, but `func` takes arrays, and gradients do not pass through it."""
    if func is None or inp is None:
        return _decorator(numpy_function, func, Tout)
    return py_func(func, inp, Tout, stateful, name)
