"""Descriptions of tensors."""

import dataclasses
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any, overload

from tenon import dtypes


class TensorShape:
    """A list of dimensions, with None for unknown ones. `TensorShape(None)` has no known rank."""

    __slots__ = ("_dims",)
    _dims: tuple[int | None, ...] | None

    def __init__(self, dims: Iterable[int | None] | None) -> None:
        if isinstance(dims, TensorShape):
            self._dims = dims._dims
        elif dims is None:
            self._dims = None
        else:
            self._dims = tuple(None if dim is None else operator.index(dim) for dim in dims)
            if any(dim is not None and dim < 0 for dim in self._dims):
                raise ValueError(f"the shape {self._dims} has a negative dimension")

    @property
    def rank(self) -> int | None:
        """The number of dimensions, or None if it is unknown."""
        return None if self._dims is None else len(self._dims)

    def as_list(self) -> list[int | None]:
        """Returns the dimensions. Raises ValueError if the rank is unknown."""
        if self._dims is None:
            raise ValueError("a shape of unknown rank has no list of dimensions")
        return list(self._dims)

    def is_fully_defined(self) -> bool:
        """Returns whether the rank and every dimension are known."""
        return self._dims is not None and None not in self._dims

    def num_elements(self) -> int | None:
        """Returns the product of the dimensions, or None unless they are all known."""
        return math.prod(dim or 0 for dim in self) if self.is_fully_defined() else None

    def __len__(self) -> int:
        return len(self.as_list())

    def __iter__(self) -> Iterator[int | None]:
        return iter(self.as_list())

    def __bool__(self) -> bool:
        return self._dims is not None

    @overload
    def __getitem__(self, key: int) -> int | None: ...
    @overload
    def __getitem__(self, key: slice) -> "TensorShape": ...
    def __getitem__(self, key: int | slice) -> "int | TensorShape | None":
        if isinstance(key, slice):
            return self if self._dims is None else TensorShape(self._dims[key])
        return None if self._dims is None else self._dims[key]

    def __eq__(self, other: Any) -> bool:
        try:
            return self._dims == TensorShape(other)._dims
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self._dims)

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"


@dataclasses.dataclass(init=False, repr=False, unsafe_hash=True)
class TensorSpec:
    """The shape, dtype and name of a signature's input or output."""

    shape: TensorShape
    dtype: dtypes.DType
    name: str | None

    def __init__(
        self,
        shape: Iterable[int | None] | None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> None:
        self.shape = TensorShape(shape)
        self.dtype = dtypes.as_dtype(dtype)
        self.name = name

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"
