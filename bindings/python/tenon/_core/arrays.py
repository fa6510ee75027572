"""Which dtype and array Python data stands for. The extension does the common cases itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon import dtypes
from tenon._core.shapes import Dimension, TensorShape

_MAX_RANK = 64
_INT32_RANGE, _INT64_RANGE = range(-(2**31), 2**31), range(-(2**63), 2**63)


def _kind_of_dtype(dtype: dtypes.DType) -> str:
    if dtype.is_integer or dtype.is_quantized:
        return "i"
    return "f" if dtype.is_floating else "c" if dtype.is_complex else "b" if dtype.is_bool else "s"


# The kinds of Python value that each kind of dtype takes.
_TAKES = {"b": "b", "i": "bi", "f": "bif", "c": "bifc", "s": "s"}
_KIND_NAMES = {"b": "bool", "i": "int64", "f": "float64", "c": "complex128", "s": "string"}
_PYTHON_KINDS = ((bool, "b"), (int, "i"), (float, "f"), (complex, "c"), (str, "s"), (bytes, "s"))


def _is_array_like(value: Any) -> bool:
    return hasattr(type(value), "__array__")


class _Survey:
    """The kinds of the leaves of nested sequences, in order of appearance, and their shape."""

    def __init__(self, value: Any) -> None:
        self.kinds: dict[str, None] = {}
        self.first_dtype: dtypes.DType | None = None  # If the first leaf is NumPy's.
        self.leaves: list[Any] = []
        self.shape = self._visit(value, 0)

    def _visit(self, value: Any, depth: int) -> tuple[int, ...]:
        if _is_array_like(value):
            array = np.asarray(value)
            if array.dtype.kind == "O":
                return self._visit(array.tolist(), depth)
            dtype = dtypes.as_dtype(array.dtype)
            if not self.leaves:
                self.first_dtype = dtype
            self._add(array, _kind_of_dtype(dtype))
            return tuple(array.shape)
        if isinstance(value, TensorShape | Dimension):
            value = value.as_list() if isinstance(value, TensorShape) else value.value
        for cls, kind in _PYTHON_KINDS:
            if isinstance(value, cls):
                self._add(value, kind)
                return ()
        if not isinstance(value, Sequence):
            raise ValueError(
                f"{value!r:.80}, of type {type(value).__name__}, cannot be in a tensor"
            )
        if depth == _MAX_RANK:
            raise ValueError(f"the lists are nested more than {_MAX_RANK} deep")
        shapes = {self._visit(item, depth + 1) for item in value}
        if len(shapes) > 1:
            raise ValueError("the lists are not rectangular: their lengths or depths differ")
        return (len(value), *(shapes.pop() if shapes else ()))

    def _add(self, leaf: Any, kind: str) -> None:
        self.kinds[kind] = None
        self.leaves.append(leaf)

    def elements(self) -> list[Any]:
        elements: list[Any] = []
        for leaf in self.leaves:
            if isinstance(leaf, np.ndarray):
                elements += leaf.ravel().tolist()
            else:
                elements.append(leaf)
        return elements

    def _extremes(self) -> list[Any]:
        values = []
        for leaf in self.leaves:
            if not isinstance(leaf, np.ndarray):
                values.append(leaf)
            elif leaf.size:
                values += [leaf.min().item(), leaf.max().item()]
        return values

    def default_dtype(self) -> dtypes.DType:
        first = next(iter(self.kinds), "f")
        kind = "f" if first == "i" and "f" in self.kinds else first
        if any(other not in _TAKES[kind] for other in self.kinds):
            names = " and ".join(_KIND_NAMES[other] for other in self.kinds)
            raise ValueError(f"a tensor has one dtype, but the lists mix {names}")
        if kind == "i":
            for dtype, limits in ((dtypes.int32, _INT32_RANGE), (dtypes.int64, _INT64_RANGE)):
                if all(int(value) in limits for value in self._extremes()):
                    return dtype
            raise ValueError("an integer is out of the range of int64")
        if kind != "f":
            return dtypes.as_dtype(_KIND_NAMES[kind])
        if first == "f" and self.first_dtype is not None:
            return self.first_dtype
        if any(2.0**128 <= abs(value) < np.inf for value in self._extremes()):
            raise ValueError("a number is out of the range of float32; ask for float64")
        return dtypes.float32


def _cast(array: NDArray[Any], dtype: dtypes.DType) -> NDArray[Any]:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(array, dtype.as_numpy_dtype, order="C")


def _strings(items: Sequence[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    # Going through `object` keeps trailing zero bytes, which NumPy's own string dtypes drop.
    strings = np.empty(len(items), dtype=object)
    for i, item in enumerate(items):
        if not isinstance(item, str | bytes):
            raise ValueError(f"expected str or bytes, but got {type(item).__name__}")
        strings[i] = item.encode() if isinstance(item, str) else bytes(item)
    return strings.reshape(shape)


def _from_sequences(value: Any, dtype: dtypes.DType | None) -> tuple[NDArray[Any], dtypes.DType]:
    try:
        survey = _Survey(value)
    except ValueError as error:
        raise ValueError(f"expected {dtype.name}, but {error}" if dtype else error) from None
    if dtype is None:
        dtype = survey.default_dtype()
    kind = _kind_of_dtype(dtype)
    for other in survey.kinds:
        if other not in _TAKES[kind]:
            survey.default_dtype()  # Lists that no dtype suits are a ValueError.
            raise TypeError(f"expected {dtype.name}, but got {_KIND_NAMES[other]}")
    if kind == "s":
        return _strings(survey.elements(), survey.shape), dtype
    if all(isinstance(leaf, np.ndarray) for leaf in survey.leaves):
        flat = np.concatenate(survey.leaves, axis=None) if survey.leaves else np.zeros(0)
    elif kind == "i":
        elements = survey.elements()
        if not all(-(2**63) <= element < 2**64 for element in elements):
            raise ValueError("an integer is out of the range of 64 bits")
        flat = np.array([element % 2**64 for element in elements], np.uint64).view(np.int64)
        flat = flat.view(np.uint64) if dtype.is_unsigned else flat
    else:
        flat = np.array(survey.elements(), _KIND_NAMES[kind])
    return _cast(flat, dtype).reshape(survey.shape), dtype


def to_array(value: Any, dtype: dtypes.DType | None = None) -> tuple[NDArray[Any], dtypes.DType]:
    """Returns a C-ordered array, which is `value` itself if possible, and its dtype.

    Arrays of numbers are cast freely, but Python's floats never become integers, or the like.
    """
    if dtype is not None and not dtype.is_numpy_compatible:
        raise TypeError(f"only an op can make a tensor of {dtype.name}")
    if not _is_array_like(value):
        return _from_sequences(value, dtype)
    array = np.asarray(value)
    if dtype is None:
        try:
            dtype = dtypes.as_dtype(array.dtype)
        except TypeError:
            raise ValueError(f"a tensor cannot hold NumPy's {array.dtype}") from None
    if dtype is dtypes.string:
        return _strings(array.ravel().tolist(), array.shape), dtype
    if array.dtype.kind in "SUT":
        raise ValueError(f"expected {dtype.name}, but got strings")
    return _cast(array, dtype), dtype
