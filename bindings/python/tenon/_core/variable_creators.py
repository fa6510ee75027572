"""Letting the user's functions take part in creating variables."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from tenon._core import context


@contextlib.contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """Makes `variable_creator(next_creator, **kwargs)` create this thread's variables.

    The keywords are those of `tf.Variable`, and `next_creator(**kwargs)` creates one as the
    enclosing scope would.
    """
    outer = context.state.variable_creators
    context.state.variable_creators = (*outer, variable_creator)
    try:
        yield
    finally:
        context.state.variable_creators = outer


class Creatable(type):
    """Calling a class whose own body sets `_uses_creators` goes through the creators in scope."""

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        creators = context.state.variable_creators
        if not creators or "_uses_creators" not in vars(cls):
            return super().__call__(*args, **kwargs)
        signature = inspect.signature(vars(cls)["__init__"])
        bound = signature.bind(None, *args, **kwargs)
        bound.apply_defaults()

        def create(**options: Any) -> Any:
            known = {name: value for name, value in options.items() if name in signature.parameters}
            return type.__call__(cls, **known)

        chain = functools.reduce(
            lambda inner, each: functools.partial(each, inner), creators, create
        )
        return chain(**dict(list(bound.arguments.items())[1:]))

    @property
    def __signature__(cls) -> inspect.Signature:
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        return signature.replace(parameters=list(signature.parameters.values())[1:])
