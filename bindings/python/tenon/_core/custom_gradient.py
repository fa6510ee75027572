"""Functions that say what their own gradient is."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tenon import _native, raw_ops
from tenon._core import context, convert, nest, recording
from tenon._core.composite import CompositeTensor
from tenon._core.tape import GradientTape, VariableWatcher, stop_recording, variable_accessed
from tenon._core.tensor import EagerTensor, Tensor
from tenon._core.variable import Variable


def _takes_variables(grad_fn: Callable[..., Any]) -> bool:
    return any(
        parameter.name == "variables" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(grad_fn).parameters.values()
    )


class Backward:
    """Maps the gradients of a call's outputs to those of its arguments and then its variables."""

    def __init__(
        self, grad_fn: Callable[..., Any], num_args: int, variables: list[Variable]
    ) -> None:
        if variables and not _takes_variables(grad_fn):
            names = ", ".join(variable.name for variable in variables)
            raise TypeError(
                f"the function reads the variables {names}, so its gradient function must take "
                "the keyword `variables`, and return their gradients too"
            )
        self._grad_fn, self._num_args, self._variables = grad_fn, num_args, variables

    def __call__(self, *output_gradients: Tensor) -> list[Any]:
        for_variables = []
        if self._variables:
            for_args, for_variables = self._grad_fn(*output_gradients, variables=self._variables)
            if len(for_variables) != len(self._variables):
                raise ValueError(
                    f"the gradient function gave {len(for_variables)} gradients "
                    f"for {len(self._variables)} variables"
                )
        else:
            for_args = self._grad_fn(*output_gradients)
        for_args = nest.flatten(for_args)
        if len(for_args) != self._num_args:
            raise ValueError(
                f"the gradient function gave {len(for_args)} gradients "
                f"for {self._num_args} arguments"
            )
        return [*for_args, *for_variables]


def _record(inputs: Sequence[Tensor | None], outputs: list[Any], backward: Backward) -> list[Any]:
    results = [output._detach() for output in outputs]
    tensors = tuple(tensor for tensor in inputs if tensor is not None)
    dtypes = [None if tensor is None else tensor.dtype for tensor in inputs]

    def callback(gradients: list[Any]) -> tuple[Any, ...]:
        dense = [
            raw_ops.ZerosLike(x=output._detach())
            if gradient is None
            else convert.convert_to_tensor(recording.from_native(gradient))
            for gradient, output in zip(gradients, outputs)
        ]
        pairs = zip(backward(*dense), dtypes)
        return tuple(recording.to_native(gradient, dtype) for gradient, dtype in pairs if dtype)

    _native.record_custom(tensors, tuple(results), callback)
    return results


def _input(value: Any) -> Tensor | None:
    """Only tensors and variables can receive a gradient."""
    if isinstance(value, Variable):
        return value.value()
    return value if isinstance(value, Tensor) else None


def _call(f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    graph = context.current_graph()
    if graph is not None:
        if kwargs:
            raise ValueError("in a graph, a function with a custom gradient takes no keywords")
        args = nest.map_structure(_as_argument, args)
    with VariableWatcher() as watcher:
        result, grad_fn = f(*args, **kwargs)
    leaves = nest.flatten(args)
    given = {id(x.handle) for x in nest.flatten((args, kwargs)) if isinstance(x, Variable)}
    variables = [variable for key, variable in watcher.variables.items() if key not in given]
    variables.sort(key=lambda variable: variable._serial)
    backward = Backward(grad_fn, len(leaves), variables)
    inputs = [_input(leaf) for leaf in (*leaves, *variables)]
    outputs = [convert.convert_to_tensor(y) for y in nest.flatten(result, expand_composites=True)]
    if graph is None and all(isinstance(output, EagerTensor) for output in outputs):
        outputs = _record(inputs, outputs, backward)
    else:
        from tenon._graph.graph_gradient import attach

        outputs = attach(inputs, outputs, backward)
    return nest.pack_sequence_as(result, outputs, expand_composites=True)


def _as_argument(value: Any) -> Any:
    if isinstance(value, Variable | CompositeTensor):
        return value
    try:
        return convert.convert_to_tensor(value)
    except (TypeError, ValueError):
        return value


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that returns its result and a function for its gradient.

        @tf.custom_gradient
        def clip_gradient(x):
            return tf.identity(x), lambda dy: tf.clip_by_value(dy, -1, 1)

    The gradient function takes a gradient for each result, and returns one for each positional
    argument. If `f` reads other trainable variables, it also takes the keyword `variables`, and
    returns a pair: the gradients of the arguments, and a list of the variables'.
    """
    if f is None:
        return custom_gradient
    return functools.wraps(f, updated=())(_Decorated(f))


class _Decorated:
    """As a method, it binds `f` first, so that `self` is not among the arguments."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call(self._f, args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or not hasattr(self._f, "__get__"):
            return self
        return custom_gradient(self._f.__get__(instance, owner))


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `f`, but tapes keep only its arguments, and run it again for its gradient."""

    @functools.wraps(f, updated=())
    def recomputing(*args: Any, **kwargs: Any) -> Any:
        # Methods take their object, and layers take flags.
        leaves = nest.flatten((args, kwargs))
        positions = [i for i, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]

        def call(tensors: Sequence[Tensor]) -> Any:
            given = dict(zip(positions, tensors))
            flat = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
            by_position, by_name = nest.pack_sequence_as((args, kwargs), flat)
            return f(*by_position, **by_name)

        def forward(*tensors: Tensor) -> tuple[Any, Callable[..., Any]]:
            with stop_recording(), VariableWatcher() as watcher:
                result = call(tensors)
            for variable in watcher.variables.values():
                variable_accessed(variable)

            def backward(*upstream: Tensor, variables: Sequence[Variable] = ()) -> Any:
                with GradientTape(watch_accessed_variables=False) as tape:
                    copies = [raw_ops.Identity(input=tensor) for tensor in tensors]
                    tape.watch([copies, variables])
                    again = nest.flatten(call(copies))
                gradients = tape.gradient(again, [copies, list(variables)], upstream, "zero")
                return gradients if variables else gradients[0]

            return result, backward

        return _call(forward, tuple(leaves[i] for i in positions), {})

    return recomputing


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `f`, with the gradient of the identity."""

    def backward(*upstream: Tensor, variables: Sequence[Variable] = ()) -> Any:
        return (upstream, [None] * len(variables)) if variables else upstream

    @functools.wraps(f, updated=())
    def passing(*args: Any, **kwargs: Any) -> Any:
        return _call(lambda *inputs: (f(*inputs, **kwargs), backward), args, {})

    return passing
