"""Protobuf's binary encoding of single values."""

import math
import operator
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from tenon._messages.schema import Field

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

_FIXED = {
    "double": "d",
    "float": "f",
    "fixed32": "I",
    "fixed64": "Q",
    "sfixed32": "i",
    "sfixed64": "q",
}
_DEFAULTS = {"string": "", "bytes": b"", "bool": False, "float": 0.0, "double": 0.0}


class DecodeError(Exception):
    """The bytes are not a message."""


def default(field: Field) -> Any:
    return _DEFAULTS.get(field.kind, 0)


def wire_type(field: Field) -> int:
    if field.kind in ("string", "bytes", "message"):
        return DELIMITED
    if field.kind in _FIXED:
        return FIXED32 if struct.calcsize(_FIXED[field.kind]) == 4 else FIXED64
    return VARINT


def checked(field: Field, value: Any) -> Any:
    """`value` as the scalar field stores it. Raises TypeError or ValueError if it cannot."""
    kind = field.kind
    if kind == "string" and isinstance(value, str | bytes):
        return value if isinstance(value, str) else value.decode()
    if kind == "bytes" and isinstance(value, bytes):
        return value
    if field.enum is not None and isinstance(value, str):
        return field.enum.Value(value)
    if kind in ("string", "bytes") or isinstance(value, str | bytes) or value is None:
        raise TypeError(f"The {kind} field {field.name!r} cannot hold {value!r}")
    if kind == "double":
        return float(value)
    if kind == "float":
        try:
            return struct.unpack("<f", struct.pack("<f", float(value)))[0]
        except OverflowError:
            return math.copysign(math.inf, value)
    if kind == "bool":
        return bool(value)
    number = operator.index(value)
    limit = 1 << (64 if kind.endswith("64") else 32)
    lowest = 0 if kind.startswith(("uint", "fixed")) else -limit // 2
    if not lowest <= number < lowest + limit:
        raise ValueError(f"{number} is out of range for the {kind} field {field.name!r}")
    return int(number)


def varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def delimited(number: int, payload: bytes) -> bytes:
    return b"".join((varint(number << 3 | DELIMITED), varint(len(payload)), payload))


def _pack(kind: str, values: Iterable[Any]) -> bytes:
    values = list(values)
    if kind in _FIXED:
        return struct.pack(f"<{len(values)}{_FIXED[kind]}", *values)
    if kind.startswith("sint"):
        values = [value << 1 ^ value >> 63 for value in values]
    return b"".join(map(varint, values))


def encode(field: Field, value: Any) -> bytes:
    """One scalar, with its tag."""
    if field.kind == "string":
        return delimited(field.number, value.encode(errors="surrogateescape"))
    if field.kind == "bytes":
        return delimited(field.number, value)
    return varint(field.number << 3 | wire_type(field)) + _pack(field.kind, [value])


def encode_repeated(field: Field, values: list[Any]) -> bytes:
    if wire_type(field) == DELIMITED:
        return b"".join(encode(field, value) for value in values)
    return delimited(field.number, _pack(field.kind, values))


def _read_varint(data: memoryview, position: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        if position >= len(data):
            break
        byte = data[position]
        position += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number & (1 << 64) - 1, position
    raise DecodeError("A number is cut short or too long")


def records(data: memoryview) -> Iterator[tuple[int, int, memoryview, memoryview]]:
    """Each field's number, wire type, payload and whole encoding."""
    end = 0
    while end < len(data):
        first = end
        tag, start = _read_varint(data, first)
        kind = tag & 7
        if kind == VARINT:
            end = _read_varint(data, start)[1]
        elif kind == DELIMITED:
            length, start = _read_varint(data, start)
            end = start + length
        elif kind in (FIXED32, FIXED64):
            end = start + (4 if kind == FIXED32 else 8)
        else:
            raise DecodeError(f"The wire type {kind} at byte {first} is not valid")
        if tag >> 3 == 0 or end > len(data):
            raise DecodeError(f"The field at byte {first} is cut short or has no number")
        yield tag >> 3, kind, data[start:end], data[first:end]


def decode(field: Field, payload: memoryview) -> list[Any]:
    """The scalars in one record: several if they are packed."""
    kind = field.kind
    if kind == "string":
        return [str(payload, "utf-8", "surrogateescape")]
    if kind == "bytes":
        return [bytes(payload)]
    if kind in _FIXED:
        count, rest = divmod(len(payload), struct.calcsize(_FIXED[kind]))
        if rest:
            raise DecodeError(f"The field {field.name!r} is cut short")
        return list(struct.unpack(f"<{count}{_FIXED[kind]}", payload))
    numbers, position = [], 0
    while position < len(payload):
        number, position = _read_varint(payload, position)
        numbers.append(number)
    if kind == "bool":
        return [bool(number) for number in numbers]
    if kind.startswith("sint"):
        return [number >> 1 ^ -(number & 1) for number in numbers]
    limit = 1 << (64 if kind.endswith("64") else 32)
    offset = 0 if kind.startswith("uint") else limit // 2
    return [(number + offset) % limit - offset for number in numbers]
