"""The children that a SavedModel keeps of each object: a checkpoint's, and functions."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from tenon._core.trackable import AutoTrackable, Trackable, TupleWrapper, _Container
from tenon._export import structures
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.function import Function
from tenon._signature import SignatureMap

FUNCTIONS = (Function, ConcreteFunction)


def traces_of(function: Function) -> list[ConcreteFunction]:
    """Returns the traces that can be saved: those whose arguments a file can describe."""
    traces = function._concrete_functions()
    kept = [each for each in traces if structures.is_encodable(each.structured_input_signature)]
    if len(kept) < len(traces):
        warnings.warn(
            f"traces of {function.name} that took Python objects are not saved", stacklevel=2
        )
    return kept


def _as_child(value: Any) -> Any:
    """Returns None unless it is a function, or a tuple of them, which nothing tracks."""
    if isinstance(value, tuple) and not isinstance(value, Trackable):
        return TupleWrapper(value) if any(_as_child(each) is not None for each in value) else None
    return value if isinstance(value, FUNCTIONS) else None


def _candidates(parent: Any) -> dict[Any, Any]:
    if isinstance(parent, SignatureMap):
        return dict(parent)
    if isinstance(parent, _Container):
        return dict(parent._named_items())
    if not isinstance(parent, AutoTrackable):
        return {}
    found = {}
    for name in dir(parent):
        value = inspect.getattr_static(parent, name, None)
        value = vars(parent).get(name, value)
        is_method = isinstance(value, Function | staticmethod) and name not in vars(parent)
        found[name] = getattr(parent, name) if is_method else value
    return found


def _children_of(parent: Any) -> dict[str, Any]:
    if not isinstance(parent, Trackable):
        return {}
    children: dict[str, Any] = dict(parent._trackable_children("savedmodel", cache={}))
    for name, value in _candidates(parent).items():
        if (child := _as_child(value)) is not None:
            if not isinstance(name, str):
                raise ValueError(f"a saved dict's keys must be strings, which {name!r} is not")
            children.setdefault(name, child)
    return children


class View:
    """The objects as they are once every function with an input signature has been traced."""

    def __init__(self, root: Trackable) -> None:
        self._children: dict[int, tuple[Any, dict[str, Any]]] = {}
        # A trace may create variables and layers, which may have functions of their own.
        count = -1
        while count < len(self._children):
            count, self._children = len(self._children), {}
            self._walk(root)

    def _walk(self, root: Trackable) -> None:
        pending: list[Any] = [root]
        while pending:
            if id(each := pending.pop()) not in self._children:
                pending += self.children(each).values()
                if isinstance(each, Function):
                    each._concrete_functions()

    def children(self, parent: Any) -> dict[str, Any]:
        """The same dict each time, so the caller may change it."""
        if id(parent) not in self._children:
            self._children[id(parent)] = parent, _children_of(parent)
        return self._children[id(parent)][1]

    def trackable_children(self, parent: Trackable) -> Mapping[str, Trackable]:
        return {k: v for k, v in self.children(parent).items() if isinstance(v, Trackable)}

    def replace(self, stand_in: Callable[[Any], Any]) -> None:
        """Puts `stand_in(child)` in place of every child."""
        for _, children in list(self._children.values()):
            children.update({name: stand_in(child) for name, child in children.items()})
