"""Attributes of operations and functions, to and from AttrValue messages."""

import functools
from typing import Any

from tenon import _messages, dtypes
from tenon._core.shapes import TensorShape
from tenon._core.tensor import EagerTensor


class FunctionName(str):
    """The name of a function that the graph has, as an attribute's value."""

    __slots__ = ()


_PLAIN_FIELDS = ((bool, "b"), (int, "i"), (float, "f"), (bytes, "s"))
_MESSAGE_FIELDS = {"TensorShapeProto": "shape", "TensorProto": "tensor", "NameAttrList": "func"}


def _field(value: Any) -> tuple[str, Any]:
    if isinstance(value, dtypes.DType):
        return "type", value.as_datatype_enum
    if isinstance(value, FunctionName):
        return "func", {"name": str(value)}
    if isinstance(value, str):
        return "s", value.encode()
    if isinstance(value, TensorShape):
        return "shape", value.as_proto()
    if isinstance(value, EagerTensor):
        from tenon._graph.tensor_protos import make_tensor_proto

        return "tensor", make_tensor_proto(value)
    for cls, name in _PLAIN_FIELDS:
        if isinstance(value, cls):
            return name, value
    if type(value).__name__ in _MESSAGE_FIELDS:
        return _MESSAGE_FIELDS[type(value).__name__], value
    raise TypeError(f"{value!r} cannot be the value of an attribute")


def _encode_one(value: Any) -> bytes:
    name, stored = _field(value)
    return _messages.serialized(_messages.AttrValue(**{name: stored}))


_encode_common = functools.lru_cache(maxsize=256, typed=True)(_encode_one)


def encode(value: Any) -> bytes:
    """Returns a serialised AttrValue, whose kind follows from the Python type of `value`."""
    if isinstance(value, dtypes.DType | int):
        return _encode_common(value)
    if type(value).__name__ == "AttrValue":
        return _messages.serialized(value)
    if not isinstance(value, list | tuple):
        return _encode_one(value)
    lists: dict[str, list[Any]] = {}
    for name, stored in map(_field, value):
        lists.setdefault(name, []).append(stored)
    return _messages.serialized(_messages.AttrValue(list=lists))


def decode(data: bytes) -> Any:
    """Returns a serialised AttrValue as `Operation.get_attr` does."""
    attr = _messages.AttrValue.FromString(data)
    kind = attr.WhichOneof("value")
    if kind == "type":
        return dtypes.as_dtype(attr.type)
    if kind not in ("list", None):
        return getattr(attr, kind)
    for field, values in attr.list.ListFields():
        return list(map(dtypes.as_dtype, values) if field.name == "type" else values)
    return []
