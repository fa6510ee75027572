"""Writes messages in Protobuf's text format."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tenon._messages.message import Message
from tenon._messages.schema import Field

_ESCAPES = {byte: f"\\{byte:03o}" for byte in range(256) if not 32 <= byte < 127} | {
    ord(character): "\\" + letter for character, letter in zip("\n\r\t\"'\\", "nrt\"'\\")
}


def to_text(message: Message) -> str:
    """Fields that our schema lacks are left out."""
    return "".join(_lines(message.ListFields(), ""))


def _lines(fields: Iterable[tuple[Field, Any]], indent: str) -> Iterator[str]:
    for field, value in fields:
        for each in value._entries() if field.is_map else value if field.repeated else [value]:
            if field.message is None:
                yield f"{indent}{field.name}: {_scalar(field, each)}\n"
            else:
                yield f"{indent}{field.name} {{\n"
                # A map's entry shows its key and value even if they are the defaults.
                inner = each._values.items() if field.is_map else each.ListFields()
                yield from _lines(inner, indent + "  ")
                yield f"{indent}}}\n"


def _scalar(field: Field, value: Any) -> str:
    if isinstance(value, str | bytes):
        data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
        return '"' + data.decode("latin-1").translate(_ESCAPES) + '"'
    if field.enum is not None and value in field.enum.numbers.values():
        return field.enum.Name(value)
    return str(np.float32(value) if field.kind == "float" else value).lower()
