"""Tensors, and conversion to them by TensorFlow's rules."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenon import dtypes
from tenon._core.shapes import TensorShape


class Tensor:
    """An array that never changes. Signatures return them, and `constant` makes them."""

    __slots__ = ("_array",)

    def __init__(self, array: NDArray[Any]) -> None:
        """Takes over a C-ordered array, in which strings are `bytes` objects."""
        self._array = array

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements."""
        return dtypes.as_dtype(self._array.dtype)

    @property
    def shape(self) -> TensorShape:
        """The dimensions."""
        return TensorShape(self._array.shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._array.ndim

    def numpy(self) -> Any:
        """Returns a copy as an array, or the one value of a scalar.

        `np.asarray(tensor)` gives a read-only array without copying.
        """
        array = self._array
        return array.copy() if array.ndim else array[()]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy or (dtype is not None and dtype != self._array.dtype):
            if copy is False:
                raise ValueError(f"a tensor of {self.dtype.name} cannot become {dtype} in place")
            return np.array(self._array, dtype)
        view = self._array.view()
        view.flags.writeable = False
        return view

    def __len__(self) -> int:
        return len(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __int__(self) -> int:
        return int(self._array)

    def __float__(self) -> float:
        return float(self._array)

    def __repr__(self) -> str:
        return (
            f"<tenon.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={self.numpy()!r}>"
        )


def _to_strings(value: Any) -> NDArray[Any]:
    # Going through `object` keeps trailing zero bytes, which NumPy's own string dtypes drop.
    items = np.asarray(value, dtype=object)
    strings = np.empty(items.size, dtype=object)
    for i, item in enumerate(items.flat):
        if not isinstance(item, str | bytes):
            raise TypeError(f"expected str or bytes, but got {type(item).__name__}")
        strings[i] = item.encode() if isinstance(item, str) else bytes(item)
    return strings.reshape(items.shape)


def _is_python_data(value: Any) -> bool:
    return type(value) in (bool, int, float, complex, list, tuple, range)


def _default_dtype(value: Any) -> dtypes.DType:
    array = np.asarray(value)
    if _is_python_data(value):
        if array.dtype == np.float64:
            return dtypes.float32
        if array.dtype == np.int64 and np.array_equal(array, array.astype(np.int32)):
            return dtypes.int32
    return dtypes.as_dtype(array.dtype)


def to_array(value: Any, dtype: dtypes.DType) -> NDArray[Any]:
    """Returns a C-ordered array of that dtype, which is `value` itself if possible."""
    if dtype is dtypes.string:
        return _to_strings(value)
    array = np.asarray(value)
    wanted = np.dtype(dtype.as_numpy_dtype)
    # TensorFlow casts arrays of numbers freely, but not Python's floats to integers or the like.
    refused = "OSUT"
    if _is_python_data(value) and array.size:
        refused += {"b": "iufc", "i": "fc", "u": "fc", "c": ""}.get(wanted.kind, "c")
    if array.dtype.kind in refused:
        raise TypeError(f"expected {dtype.name}, but got {array.dtype.name}")
    return np.asarray(array, wanted, order="C")


def constant(
    value: Any, dtype: Any = None, shape: Iterable[int] | None = None, name: str = "Const"
) -> Tensor:
    """Copies `value` into a tensor. Python's floats give float32, and its integers int32.

    With a `shape`, the elements are arranged in it, or a single one fills it.
    """
    array = to_array(value, _default_dtype(value) if dtype is None else dtypes.as_dtype(dtype))
    if shape is not None:
        dims = tuple(shape)
        array = np.broadcast_to(array.reshape(()), dims) if array.size == 1 else array.reshape(dims)
    return Tensor(array.copy())


def convert_to_tensor(value: Any, dtype: Any = None, *, name: str | None = None) -> Tensor:
    """Returns `value` if it is a tensor, and otherwise `constant(value, dtype)`."""
    if not isinstance(value, Tensor):
        return constant(value, dtype)
    if dtype is not None and value.dtype != dtype:
        raise ValueError(f"expected {dtypes.as_dtype(dtype).name}, but got {value.dtype.name}")
    return value
