"""The functions and custom gradients of a loaded model."""

import dataclasses
import functools
import inspect
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tenon import _native
from tenon._core import nest
from tenon._graph import call_types
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.function import Function, from_concrete_functions


@dataclasses.dataclass(frozen=True)
class BodyTensor:
    """A tensor of the function that holds a custom gradient's node, by its name there."""

    name: str


class LoadedConcreteFunction(ConcreteFunction):
    """It keeps its variables alive, and its model's custom gradients."""

    _held_variables: Sequence[Any]
    _gradients: Sequence["LoadedGradient"]

    def add_to_graph(self, g: Any = None, overwrite: bool = False) -> None:
        """Adds it, and all that it calls, to a graph's library."""
        super().add_to_graph(g, overwrite)
        if g is not None:
            g._keep_alive += vars(self).get("_gradients", ())


class LazyConcreteFunction(LoadedConcreteFunction):
    """Most saved functions are never called, so one is read when any of its members is."""

    def __init__(self, load: Callable[[], ConcreteFunction]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_function" in vars(self):
            raise AttributeError(f"a ConcreteFunction has no attribute {name!r}")
        vars(self).update(vars(self._load()) | vars(self))
        return getattr(self, name)


class _Traces:
    def __init__(self, load: Callable[[], list[ConcreteFunction]]) -> None:
        self._load = functools.cache(load)

    def __iter__(self) -> Iterator[ConcreteFunction]:
        return iter(self._load())


class LoadedFunction(Function):
    """Calls whichever of the saved traces fits its arguments. They are read on first use."""

    def __init__(
        self,
        load: Callable[[], list[ConcreteFunction]],
        name: str,
        signature: inspect.Signature,
        input_signature: Sequence[Any] | None,
    ) -> None:
        self._saved = _Traces(load)
        chooser = from_concrete_functions(self._saved, name, signature).python_function
        super().__init__(chooser, name, input_signature)

    @property
    def concrete_functions(self) -> list[ConcreteFunction]:
        """The traces that were saved."""
        return list(self._saved)

    def _concrete_functions(self) -> list[ConcreteFunction]:
        return self.concrete_functions


class LoadedGradient:
    """A saved custom gradient. It is registered for as long as this object lives.

    `load` returns its function, which takes a gradient for each output of the node and returns one
    for each input, and that function's captures.
    """

    def __init__(self, name: str, load: Callable[[], tuple[ConcreteFunction, list[Any]]]) -> None:
        self.name = name
        self.load = functools.cache(load)
        answer = weakref.WeakMethod(self._answer)
        _native.register_gradient(name, lambda request: answer()(request))  # type: ignore[misc]
        weakref.finalize(self, _native.unregister_gradient, name)

    def _answer(self, request: _native.GradientRequest) -> list[list[tuple[int, int]]]:
        concrete, captures = self.load()
        count = len(concrete._function.input_types()) - len(captures)
        inputs = [request.output_gradient(index) for index in range(count)] + [
            request.import_named(each.name)
            if isinstance(each, BodyTensor)
            else request.import_eager(each)
            for each in captures
        ]
        call, indices = request.call(concrete._function, inputs), itertools.count()
        return [
            [(call, next(indices)) for _ in call_types.components_of(gradient)]
            for gradient in nest.flatten(concrete._output_specs)
        ]
