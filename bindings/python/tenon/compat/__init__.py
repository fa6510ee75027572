"""TensorFlow 1's names, as `compat.v1`, and conversions between text and bytes."""

import importlib
import os
from typing import TYPE_CHECKING, Any


def as_bytes(bytes_or_text: str | bytes | bytearray, encoding: str = "utf-8") -> bytes:
    """Returns bytes as they are, and encodes text."""
    if isinstance(bytes_or_text, str):
        return bytes_or_text.encode(encoding)
    if not isinstance(bytes_or_text, bytes | bytearray):
        raise TypeError(f"expected bytes or text, but got {bytes_or_text!r}")
    return bytes(bytes_or_text)


def as_text(bytes_or_text: str | bytes, encoding: str = "utf-8") -> str:
    """Returns text as it is, and decodes bytes."""
    if not isinstance(bytes_or_text, str | bytes):
        raise TypeError(f"expected bytes or text, but got {bytes_or_text!r}")
    return bytes_or_text if isinstance(bytes_or_text, str) else bytes_or_text.decode(encoding)


as_str = as_text


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    """Decodes bytes, and returns `str` of anything else."""
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    """Returns the text of a path object, and anything else as it is."""
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


if TYPE_CHECKING:
    from tenon.compat import v1 as v1
else:

    def __getattr__(name: str) -> Any:
        if name not in ("v1", "v2"):
            raise AttributeError(f"module 'tenon.compat' has no attribute {name!r}")
        return importlib.import_module("tenon.compat.v1" if name == "v1" else "tenon")
