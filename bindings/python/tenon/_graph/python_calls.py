"""Python functions as ops. Graphs cannot call back into Python, so these run only eagerly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tenon import errors
from tenon._core import context, convert, tape


def _check_eager(name: str) -> None:
    if not context.executing_eagerly():
        raise errors.UnimplementedError(
            None, None, f"Tenon's graphs cannot call Python, so tf.{name} works only eagerly"
        )


def _results(values: Any, dtypes: Any) -> Any:
    if not isinstance(dtypes, list | tuple):
        return convert.convert_to_tensor(values, getattr(dtypes, "dtype", dtypes))
    values = [] if values is None else values if isinstance(values, list | tuple) else [values]
    if len(values) != len(dtypes):
        message = f"the function returned {len(values)} values, but Tout has {len(dtypes)}"
        raise errors.InvalidArgumentError(None, None, message)
    return [_results(value, dtype) for value, dtype in zip(values, dtypes)]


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
    """Calls `func` on tensors, and returns results of the dtypes `Tout`. It works only eagerly.

    Without `inp` it is a decorator.
    """
    if func is None or inp is None:
        return _decorator(py_function, func, Tout)
    _check_eager("py_function")
    return _results(func(*map(convert.convert_to_tensor_or_composite, inp)), Tout)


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
    _check_eager("numpy_function")
    with tape.stop_recording():
        results = _results(func(*[convert.convert_to_tensor(each).numpy() for each in inp]), Tout)
    # Eagerly, TensorFlow returns a single result bare.
    return results[0] if isinstance(results, list) and len(results) == 1 else results
