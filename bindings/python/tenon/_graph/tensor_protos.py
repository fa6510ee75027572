"""Tensors to and from TensorProto messages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon import _messages, _native, dtypes
from tenon._core import convert
from tenon._core.shapes import TensorShape

# Where a single number goes. Narrower integers share `int_val`.
_LISTS = {
    "bool": "bool_val",
    "float32": "float_val",
    "float64": "double_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    **dict.fromkeys(("int8", "int16", "int32", "uint8", "uint16"), "int_val"),
}


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """Returns a TensorProto. If `shape` needs more elements than there are, the last repeats."""
    if type(values).__name__ == "TensorProto":
        return values
    if verify_shape and allow_broadcast:
        raise ValueError("verify_shape and allow_broadcast exclude each other")
    tensor = convert.to_eager(values, dtype)
    array = np.asarray(tensor)
    wanted = tensor.shape if shape is None else TensorShape(shape)
    wanted.assert_is_fully_defined()
    size = wanted.num_elements() or 0
    if (verify_shape and wanted != tensor.shape) or (
        allow_broadcast and array.size not in (1, size)
    ):
        raise TypeError(f"expected the shape {wanted}, but got {tensor.shape}")
    if array.size > size:
        raise ValueError(f"the shape {wanted} has no room for {array.size} elements")

    proto = _messages.TensorProto(
        dtype=tensor.dtype.as_datatype_enum, tensor_shape=wanted.as_proto()
    )
    if tensor.dtype is dtypes.string:
        proto.string_val.extend(array.ravel().tolist())
    elif tensor.dtype.name in _LISTS and (size == 1 or array.size < size):
        getattr(proto, _LISTS[tensor.dtype.name]).extend(array.ravel().tolist())
    elif array.size:
        padding = np.repeat(array.ravel()[-1:], size - array.size)
        proto.tensor_content = array.tobytes() + padding.tobytes()
    return proto


def make_ndarray(tensor: Any) -> NDArray[Any]:
    """Returns the array that a TensorProto holds."""
    return np.array(_native.tensor_from_proto(_messages.serialized(tensor)))
