"""Checks the values that are given for attributes, and puts them in one form."""

import numbers
from typing import Any

import numpy as np

from tenon import dtypes
from tenon._core import convert
from tenon._core.op_defs import Attr
from tenon._core.shapes import TensorShape


def _string(value: Any) -> bytes:
    if not isinstance(value, str | bytes):
        raise TypeError
    return value.encode() if isinstance(value, str) else value


def _int(value: Any) -> int:
    if isinstance(value, str | bytes):
        raise TypeError
    return int(value)


def _float(value: Any) -> float:
    if not isinstance(value, numbers.Real) and not hasattr(value, "__array__"):
        raise TypeError
    return float(value)


def _bool(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


_FORMS: dict[str, Any] = {
    "string": _string,
    "int": _int,
    "float": _float,
    "bool": _bool,
    "type": lambda value: dtypes.as_dtype(value).base_dtype,
    "shape": lambda value: TensorShape(_unknown_as_none(value)),
    "tensor": lambda value: convert.to_eager(value),
    "func": lambda value: value,
}


def _unknown_as_none(shape: Any) -> Any:
    if isinstance(shape, list | tuple):
        return [None if isinstance(dim, int) and dim == -1 else dim for dim in shape]
    return shape


def normalize(op_type: str, attr: Attr, value: Any) -> Any:
    """Returns bytes, an int, a float, a bool, a DType, a TensorShape, an EagerTensor or a list.

    A function comes back as it is.
    """
    try:
        if not attr.kind.startswith("list("):
            return _FORMS[attr.kind](value)
        if isinstance(value, str | bytes):
            raise TypeError
        return list(map(_FORMS[attr.kind[5:-1]], value))
    except TypeError:
        message = f"{op_type} needs {attr.kind} for {attr.keyword!r}, but got {value!r:.200}"
        raise TypeError(message) from None
