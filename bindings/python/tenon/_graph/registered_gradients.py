"""Gradient functions that go by a name, for the operations of graphs."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from tenon._core import nest, op_defs

_Function = TypeVar("_Function", bound=Callable[..., Any])

_functions: dict[str, Callable[..., Any]] = {}


class RegisterGradient:
    """Decorates a function `(op, *output_gradients)` that gives a gradient for each input of `op`.

    It serves the new operations of a graph or function that have that type, or whose type
    `Graph.gradient_override_map` maps to that name.
    """

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"a gradient's name is a string, not {type(op_type).__name__}")
        self._name = op_type

    def __call__(self, f: _Function) -> _Function:
        if self._name in _functions:
            raise KeyError(f"a gradient is already registered as {self._name!r}")
        _functions[self._name] = f
        return f


def no_gradient(op_type: str) -> None:
    """Registers a gradient that stops at the operation."""
    RegisterGradient(op_type)(lambda op, *_: [None] * len(op.inputs))


def attach(op: Any, op_type: str, name: str) -> None:
    """Gives a new operation the gradient `name`, unless that is one of the library's rules."""
    if name not in _functions and (name == op_type or op_defs.find(name) is not None):
        return
    from tenon._graph.graph_gradient import GraphGradient

    backward = functools.partial(_gradients, op, name)
    gradient = GraphGradient(op.graph, op.inputs, op.outputs, backward, takes_outputs=False)
    op.graph._keep_alive.append(gradient)
    op._set_attr("_gradient_op_type", gradient.name)


def _gradients(op: Any, name: str, *output_gradients: Any) -> list[Any]:
    if name not in _functions:
        raise LookupError(f"{op!r} asks for the gradient {name!r}, which is not registered")
    gradients = nest.flatten(_functions[name](op, *output_gradients))
    if len(gradients) != len(op.inputs):
        raise ValueError(f"{name!r} gave {len(gradients)} gradients for {len(op.inputs)} inputs")
    return gradients
