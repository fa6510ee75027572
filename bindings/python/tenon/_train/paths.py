"""Paths and numbers as callers give them."""

import os
from typing import Any

from tenon._core import context
from tenon._core.tensor import EagerTensor, Tensor
from tenon._core.variable import Variable, session_or_default


def text(path: Any) -> str:
    """Takes a string, bytes, a path object or an eager string tensor."""
    decoded = os.fsdecode(path.numpy() if isinstance(path, EagerTensor) else path)
    if "\0" in decoded:
        raise ValueError(f"the path {decoded!r} holds a NUL")
    return decoded


def encoded(path: Any) -> bytes:
    """Returns it as the core takes it."""
    return os.fsencode(text(path))


def model_directory(path: str) -> str:
    """Returns the directory of a SavedModel that is named by that, or by its graph's file."""
    is_graph = os.path.basename(path) in ("saved_model.pb", "saved_model.pbtxt")
    return (os.path.dirname(path) or os.curdir) if is_graph and os.path.isfile(path) else path


def integer(number: Any, session: Any = None) -> int:
    """Takes a number, a tensor or a variable, which `session` evaluates if it is in a graph."""
    if isinstance(number, Tensor | Variable) and not context.executing_eagerly():
        number = session_or_default(session).run(number)
    return int(number)
