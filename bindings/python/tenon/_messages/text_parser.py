"""Reads messages in Protobuf's text format."""

import codecs
import collections
import re
from typing import Any

from tenon._messages.message import message_class
from tenon._messages.schema import Field
from tenon._messages.wire import DecodeError, delimited

_TOKEN = re.compile(rb"""#[^\n]*|("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w.+/-]+|\S)""")
_CLOSERS = {b"{": b"}", b"<": b">"}
_QUOTES = (b'"', b"'")


def from_text(text: bytes, message: Any) -> Any:
    """Merges `text` into `message`, and returns it. Fields that our schema lacks are skipped."""
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or text[:2].count(0) == 1:
        raise DecodeError("The text is UTF-16; save it as UTF-8")
    text = text.removeprefix(codecs.BOM_UTF8)
    tokens = collections.deque([*filter(None, _TOKEN.findall(text)), b""])
    try:
        _fields(tokens, message, b"")
    except (IndexError, TypeError, ValueError, RecursionError) as error:
        raise DecodeError(f"The text is not a valid message: {error}") from None
    return message


def _take(tokens: collections.deque[bytes], *wanted: bytes) -> bool:
    return tokens[0] in wanted and tokens.popleft() is not None


def _fields(tokens: collections.deque[bytes], message: Any, closer: bytes) -> None:
    """With no message, it only consumes them."""
    while not _take(tokens, closer):
        name = tokens.popleft()
        if name == b"[":  # An extension, or the type inside an Any.
            name += tokens.popleft() + tokens.popleft()
        if not _take(tokens, b":") and tokens[0] not in _CLOSERS:
            raise ValueError(f"expected a value after {name!r:.40}")
        field = None if message is None else message._type.fields.get(name.decode())
        if _take(tokens, b"["):
            while not _take(tokens, b"]"):
                _value(tokens, message, field)
                _take(tokens, b",")
        else:
            _value(tokens, message, field)
        _take(tokens, b",", b";")


def _value(tokens: collections.deque[bytes], message: Any, field: Field | None) -> None:
    token = tokens.popleft()
    if token in _CLOSERS:
        if field is None or field.message is None:
            return _fields(tokens, None, _CLOSERS[token])
        inner = message_class(field.message)()
        _fields(tokens, inner, _CLOSERS[token])
        # On the wire, a map's entry and a repeated or single message all merge alike.
        message.MergeFromString(delimited(field.number, inner.SerializeToString()))
        return None
    value: Any = token.decode("latin-1")
    if token.startswith(_QUOTES):
        parts = [token]
        while tokens[0].startswith(_QUOTES):
            parts.append(tokens.popleft())
        value = b"".join(codecs.escape_decode(part[1:-1])[0] for part in parts)
    if field is not None and field.repeated:
        getattr(message, field.name).append(_scalar(field, value))
    elif field is not None:
        setattr(message, field.name, _scalar(field, value))
    return None


def _scalar(field: Field, value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape") if field.kind == "string" else value
    if field.kind == "bool":
        return value in ("true", "True", "t", "1")
    if field.kind in ("float", "double"):
        return float(re.sub(r"(?<=[\d.])[fF]$", "", value))
    if not value.lstrip("-").isdigit() and field.enum is not None:
        return field.enum.Value(value)
    # Some enums are declared as their numbers, and only TensorFlow knows their names.
    return int(value, 0) if value.lstrip("-")[:1].isdigit() else 0
