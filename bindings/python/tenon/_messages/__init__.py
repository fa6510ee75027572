"""Protocol messages without the protobuf package.

Every message and enum in proto/*.proto is an attribute of this module: `_messages.GraphDef()`.
"""

from typing import Any

from tenon._messages.message import Message, message_class, serialized
from tenon._messages.schema import MessageType, schema as _schema
from tenon._messages.wire import DecodeError

__all__ = ["DecodeError", "Message", "serialized"]


def __getattr__(name: str) -> Any:
    found = None if name.startswith("_") else _schema().get(name)
    if found is None:
        raise AttributeError(f"There is no message named {name!r}")
    globals()[name] = message_class(found) if isinstance(found, MessageType) else found
    return globals()[name]
