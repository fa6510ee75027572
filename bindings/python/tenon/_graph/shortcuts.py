"""Recognising an eager call that is like an earlier one, without binding its arguments."""

import weakref
from typing import Any

import numpy as np

from tenon import _native
from tenon._core import convert
from tenon._core.tensor import EagerTensor
from tenon._graph import call_types

_PLAIN = frozenset([bool, int, float, str, bytes, type(None)])
_TENSOR = object()


class _Unusual(Exception):
    pass


def _outline(value: Any, tensors: list[EagerTensor]) -> Any:
    cls = type(value)
    if cls is EagerTensor or cls is np.ndarray:
        tensors.append(value if cls is EagerTensor else convert.to_eager(value))
        return _TENSOR
    if cls in _PLAIN:
        return value
    if cls is tuple or cls is list:
        return cls, *[_outline(each, tensors) for each in value]
    if cls is dict:
        return cls, *value, *[_outline(each, tensors) for each in value.values()]
    if call_types.is_plain_object(value):
        return weakref.ref(value)
    raise _Unusual


def key_of(args: tuple[Any, ...], kwargs: dict[str, Any], tensors: list[EagerTensor]) -> Any:
    """Returns a key, or None if the call is unusual. Adds its tensors in order of appearance."""
    try:
        outline = _outline(args, tensors), _outline(kwargs, tensors) if kwargs else None
    except _Unusual:
        return None
    return outline, _native.eager_call_key(tuple(tensors))


class Position(int):
    """Stands for a tensor of a call, by its place in order of appearance."""


def with_positions(value: Any, found: list[Position]) -> Any:
    """Returns arguments that have a key with a Position in place of each tensor."""
    if type(value) in (EagerTensor, np.ndarray):
        found.append(Position(len(found)))
        return found[-1]
    if type(value) in (tuple, list):
        return type(value)(with_positions(each, found) for each in value)
    if type(value) is dict:
        return {key: with_positions(each, found) for key, each in value.items()}
    return value
