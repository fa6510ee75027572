"""Conversion to tensors, by TensorFlow's rules."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tenon import _native, dtypes, raw_ops
from tenon._core import arrays, context
from tenon._core.composite import CompositeTensor
from tenon._core.operators import Operators
from tenon._core.shapes import Dimension, TensorShape, unknown_shape
from tenon._core.tensor import EagerTensor, Tensor

Conversion = Callable[..., Any]

_PLAIN_TYPES = frozenset([bool, int, float, complex, str, bytes, np.ndarray])

# In order of priority, and then of registration.
_conversions: list[tuple[int, type | tuple[type, ...], Conversion]] = []


def register_tensor_conversion_function(
    base_type: type | tuple[type, ...], conversion_func: Conversion, priority: int = 100
) -> None:
    """Lets ops take objects of `base_type`.

    `conversion_func(value, dtype=None, name=None, as_ref=False)` returns a tensor, or
    NotImplemented to leave the value to the next function. Lower priorities are tried first.
    """
    types = base_type if isinstance(base_type, tuple) else (base_type,)
    if not all(isinstance(cls, type) for cls in types):
        raise TypeError(f"{base_type!r} is neither a type nor a tuple of types")
    if any(issubclass(cls, (*_PLAIN_TYPES, np.generic)) for cls in types):
        raise TypeError(f"the conversion of {base_type!r} is fixed")
    if not callable(conversion_func):
        raise TypeError(f"{conversion_func!r} is not callable")
    _conversions.append((priority, base_type, conversion_func))
    _conversions.sort(key=lambda entry: entry[0])


def is_tensor(x: Any) -> bool:
    """Returns whether it is a tensor, a variable, or a composite such as a sparse tensor."""
    return isinstance(x, Operators | CompositeTensor)


def to_eager(value: Any, dtype: Any = None) -> EagerTensor:
    """Copies Python or NumPy data into a tensor, even while a graph is being built."""
    if dtype is not None:
        dtype = dtypes.as_dtype(dtype).base_dtype
    if (tensor := _native.convert(value, dtype)) is not None:
        return tensor
    if isinstance(value, Operators):
        return _eager_value(value, dtype)
    array, dtype = arrays.to_array(value, dtype)
    return _native.from_array(array, dtype)


def _eager_value(value: Any, dtype: dtypes.DType | None) -> EagerTensor:
    tensor = convert_to_tensor(value) if not isinstance(value, Tensor) else value
    if not isinstance(tensor, EagerTensor):
        raise TypeError(f"{value!r} has no value while a graph is being built")
    if dtype is not None and tensor.dtype is not dtype:
        raise TypeError(f"expected {dtype.name}, but got a tensor of {tensor.dtype.name}")
    return tensor


def _place(tensor: EagerTensor, name: str | None) -> Tensor:
    if (graph := context.current_graph()) is None:
        return tensor
    attrs = {"value": tensor, "dtype": tensor.dtype}
    return graph.create_op("Const", [], attrs, name or "Const").outputs[0]  # type: ignore[no-any-return]


def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const"
) -> Tensor:
    """Copies `value` into a tensor. Python's floats give float32, and its integers int32.

    With a `shape`, the elements are arranged in it, or a single one fills it.
    """
    tensor = to_eager(value, dtype)
    if shape is not None and (wanted := TensorShape(shape)) != tensor.shape:
        wanted.assert_is_fully_defined()
        array, dims = np.asarray(tensor), [dim or 0 for dim in wanted]
        if array.size == wanted.num_elements():
            array = array.reshape(dims)
        elif array.size == 1:
            array = np.broadcast_to(array.reshape(()), dims)
        else:
            raise TypeError(f"{array.size} elements cannot fill the shape {wanted}")
        tensor = to_eager(array, tensor.dtype)
    return _place(tensor, name)


def _first_tensor(items: list[Any] | tuple[Any, ...]) -> Any:
    for item in items:
        if isinstance(item, list | tuple):
            if (found := _first_tensor(item)) is not None:
                return found
        elif isinstance(item, Operators):
            return item
    return None


def _pack(items: Any, dtype: dtypes.DType, cast: bool, name: str | None) -> Tensor:
    """Stacks nested lists that hold tensors, so that gradients reach those."""
    parts = []
    for item in items:
        if isinstance(item, Operators):
            if cast and item.dtype.base_dtype is not dtype:
                item = raw_ops.Cast(x=item, DstT=dtype)
        elif isinstance(item, list | tuple) and _first_tensor(item) is not None:
            item = _pack(item, dtype, cast, None)
        parts.append(item if isinstance(item, Operators) else convert_to_tensor(item, dtype))
    return raw_ops.Pack(values=parts, name=name or "packed")


def _convert_registered(value: Any, dtype: dtypes.DType | None, name: str | None) -> Tensor | None:
    for _, base_type, conversion in _conversions:
        if isinstance(value, base_type):
            result = conversion(value, dtype=dtype, name=name, as_ref=False)
            if result is NotImplemented:
                continue
            if not isinstance(result, Tensor) or not (dtype or result.dtype) == result.dtype:
                raise RuntimeError(f"{conversion!r} gave {result!r}, not a tensor of {dtype}")
            return result
    return None


def _convert(value: Any, dtype: dtypes.DType | None, name: str | None) -> Tensor:
    cls = type(value)
    if cls not in _PLAIN_TYPES:
        if (method := getattr(cls, "__tf_tensor__", None)) is not None:
            return method(value, dtype, name)  # type: ignore[no-any-return]
        if (tensor := _convert_registered(value, dtype, name)) is not None:
            return tensor
        if isinstance(value, list | tuple):
            if (eager := _native.convert(value, dtype)) is not None:
                return _place(eager, name)
            if (first := _first_tensor(value)) is not None:
                return _pack(value, dtype or first.dtype.base_dtype, dtype is not None, name)
    return _place(to_eager(value, dtype), name)


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """Returns a tensor for a tensor, a variable, an array, or Python's scalars and lists.

    Args:
        value: What to convert. A list may hold tensors.
        dtype: The dtype that the result must have. A tensor of another is a ValueError.
        dtype_hint: The dtype to use if `value` has none of its own and can take it.
        name: The name of the op, if one joins a graph.
    """
    if dtype is not None:
        dtype = dtypes.as_dtype(dtype).base_dtype
    if isinstance(value, Tensor):
        if dtype is not None and value.dtype.base_dtype is not dtype:
            raise ValueError(f"expected {dtype.name}, but got a tensor of {value.dtype.name}")
        if type(value) is EagerTensor and (graph := context.current_graph()) is not None:
            return graph.capture(value)  # type: ignore[no-any-return]
        return value
    if dtype is None and dtype_hint is not None and _first_tensor((value,)) is None:
        with contextlib.suppress(TypeError, ValueError):
            return _convert(value, dtypes.as_dtype(dtype_hint).base_dtype, name)
    return _convert(value, dtype, name)


def convert_to_tensor_or_composite(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Returns a composite as it is, and converts anything else."""
    if not isinstance(value, CompositeTensor):
        return convert_to_tensor(value, dtype, name=name)
    if dtype is not None and (actual := getattr(value, "dtype", None)) != dtype:
        raise ValueError(f"expected {dtypes.as_dtype(dtype).name}, but got {actual!r}")
    return value


def constant_value(tensor: Any, partial: bool = False) -> Any:
    """Returns a tensor's value as an array if it is known without running a graph, or else None.

    What is not a tensor comes back as it is. With `partial`, a vector that was stacked from scalars
    has None for each unknown one.
    """
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) else tensor
    value = tensor._constant_value()
    if value is None and partial and tensor.shape.rank == 1 and tensor.op.type == "Pack":
        return np.array([constant_value(item) for item in tensor.op.inputs])
    return value


def constant_value_as_shape(tensor: Any) -> TensorShape:
    """Returns what is known of the shape that an integer vector holds."""
    if isinstance(tensor, Tensor) and hasattr(tensor, "_value_as_shape"):
        return tensor._value_as_shape()  # type: ignore[no-any-return]
    if (value := constant_value(tensor)) is None:
        return unknown_shape(tensor.shape[0])
    return TensorShape([None if dim < 0 else dim for dim in np.ravel(value)])


def _from_shape(
    value: Any, dtype: Any = None, name: str | None = None, as_ref: bool = False
) -> Any:
    dims: Any = value.value if isinstance(value, Dimension) else value.as_list()
    if None in np.ravel(dims):
        raise ValueError(f"{value!r} is not fully known, so it cannot become a tensor")
    if dtype not in (None, dtypes.int32, dtypes.int64):
        raise TypeError(f"a shape is int32 or int64, not {dtype.name}")
    if np.max(dims, initial=0) >= 2**31:
        if dtype is dtypes.int32:
            raise ValueError(f"{value!r} does not fit in int32")
        dtype = dtypes.int64
    return constant(dims, dtype or dtypes.int32, name=name or "shape_as_tensor")


register_tensor_conversion_function((TensorShape, Dimension), _from_shape)
_native.set_python_types(EagerTensor, TensorShape, dtypes._BY_NUMBER, dtypes._numpy_dtype_of)
