"""Sharing a tensor's elements with other libraries."""

from typing import Any

import numpy as np

from tenon import _native
from tenon._core import convert
from tenon._core.tensor import EagerTensor

CPU_DEVICE = (1, 0)


def to_dlpack(tf_tensor: Any) -> Any:
    """Returns a DLPack capsule that shares an eager tensor's elements. Do not write to them."""
    return _native.to_dlpack(convert.to_eager(tf_tensor))


def from_dlpack(dlcapsule: Any) -> EagerTensor:
    """Returns a tensor that shares the elements of a capsule, or of an object with `__dlpack__`.

    They must be in C order, on the CPU, and must not change afterwards. A capsule serves once.
    """
    is_array = hasattr(dlcapsule, "__dlpack__")
    return _native.from_dlpack(dlcapsule.__dlpack__() if is_array else dlcapsule)


def export(tensor: EagerTensor, stream: Any, device: Any, copy: bool | None) -> Any:
    """Implements `__dlpack__`."""
    if stream is not None or device not in (None, CPU_DEVICE):
        raise BufferError("a tensor is on the CPU, and is exported only there, with no stream")
    if not tensor.dtype.size:
        raise BufferError(f"DLPack cannot hold a tensor of {tensor.dtype.name}")
    return to_dlpack(np.asarray(tensor) if copy else tensor)
