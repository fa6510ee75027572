"""A named container of variables and other modules."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from tenon._core import context, nest
from tenon._core.trackable import AutoTrackable
from tenon._core.variable import Variable

_Method = TypeVar("_Method", bound=Callable[..., Any])

_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<!^)(?=[A-Z][a-z])")
_BOOKKEEPING = ("_self_children", "_self_hooks", "_self_waiting")


class Module(AutoTrackable):
    """The base of layers and models.

    It finds the variables and modules among its attributes, also inside lists, tuples and dicts,
    and checkpoints store them under those attributes' names.
    """

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = _WORD_START.sub("_", type(self).__name__).lower()
        elif not _NAME.fullmatch(name):
            raise ValueError(f"a module's name must be an identifier, which {name!r} is not")
        self._name = name
        with context.name_scope(name) as scope:
            self._scope_name = scope

    @property
    def name(self) -> str:
        """The name that it was given, or else its class's, as in "dense_layer"."""
        return self._name

    @property
    def name_scope(self) -> contextlib.AbstractContextManager[str]:
        """A scope that puts this module's name before those of new variables and ops."""
        return context.name_scope(self._scope_name)

    @classmethod
    def with_name_scope(cls, method: _Method) -> _Method:
        """Makes a method run inside its module's `name_scope`."""

        @functools.wraps(method)
        def scoped(self: Module, /, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return cast(_Method, scoped)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Its own, by attribute name, and then those of each of its modules."""
        return tuple(leaf for leaf in self._leaves({id(self)}) if isinstance(leaf, Variable))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """Those of its variables that are trainable."""
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        """The others."""
        return tuple(variable for variable in self.variables if not variable.trainable)

    @property
    def submodules(self) -> tuple["Module", ...]:
        """The modules that it holds, directly or not."""
        return tuple(leaf for leaf in self._leaves({id(self)}) if isinstance(leaf, Module))

    def _leaves(self, seen: set[int]) -> Iterator[Any]:
        modules = []
        for name, value in sorted(vars(self).items()):
            if name in _BOOKKEEPING:
                continue
            try:
                leaves = nest.flatten(value)
            except TypeError as error:
                raise ValueError(f"cannot look into {name!r} of {self!r}: {error}") from None
            for leaf in (
                part for each in leaves for part in getattr(each, "_variable_list", [each])
            ):
                if isinstance(leaf, Variable | Module) and id(leaf) not in seen:
                    seen.add(id(leaf))
                    yield leaf
                    if isinstance(leaf, Module):
                        modules.append(leaf)
        for module in modules:
            yield from module._leaves(seen)
