"""What is known of a tensor's dimensions."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload


def _as_dim(value: Any) -> int | None:
    if type(value) is not int:
        if isinstance(value, Dimension):
            return value.value
        if value is None:
            return None
        try:
            value = int(operator.index(value))
        except TypeError:
            raise TypeError(f"a dimension must be an integer or None, not {value!r}") from None
    if value < 0:
        raise ValueError(f"a dimension cannot be negative, as {value} is")
    return value  # type: ignore[no-any-return]


def _arithmetic(operation: Any, reflected: bool = False) -> Any:
    def method(self: "Dimension", other: Any) -> Any:
        try:
            a, b = self.value, _as_dim(other)
        except (TypeError, ValueError):
            return NotImplemented
        if a is None or b is None:
            return Dimension(None)
        return Dimension(operation(b, a) if reflected else operation(a, b))

    return method


def _comparison(operation: Any) -> Any:
    def method(self: "Dimension", other: Any) -> Any:
        try:
            a, b = self.value, _as_dim(other)
        except (TypeError, ValueError):
            return NotImplemented
        return None if a is None or b is None else operation(a, b)

    return method


class Dimension:
    """One dimension, as version 1 has it. Whatever is computed from an unknown one is unknown."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value: int | None = _as_dim(value)

    def is_compatible_with(self, other: Any) -> bool:
        """Returns whether the two could be equal."""
        other = _as_dim(other)
        return self.value is None or other is None or self.value == other

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raises ValueError unless the two could be equal."""
        if not self.is_compatible_with(other):
            raise ValueError(f"the dimensions {self} and {other} are not compatible")

    def merge_with(self, other: Any) -> "Dimension":
        """Returns the better known of two compatible dimensions."""
        self.assert_is_compatible_with(other)
        return Dimension(other if self.value is None else self)

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("an unknown dimension is not an integer")
        return self.value

    def __bool__(self) -> bool:
        return bool(self.value)

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"


class _KnownDimension(int):
    """An integer that also serves scripts that expect a `Dimension`."""

    __slots__ = ()

    @property
    def value(self) -> int:
        return int(self)


_settings = {"v1_dimensions": False}


def disable_v2_tensorshape() -> None:
    """Gives the known dimensions that indexing a shape returns a `value`, as in TensorFlow 1.

    They stay integers, and unknown ones stay None.
    """
    _settings["v1_dimensions"] = True


def enable_v2_tensorshape() -> None:
    """Undoes `disable_v2_tensorshape`."""
    _settings["v1_dimensions"] = False


def _as_v1(dim: int | None) -> int | None:
    return None if dim is None else _KnownDimension(dim)


class TensorShape:
    """A list of dimensions, with None for unknown ones. `TensorShape(None)` has no known rank."""

    __slots__ = ("_dims",)
    _dims: tuple[int | None, ...] | None

    def __init__(self, dims: Any) -> None:
        """Takes dimensions, a single one, None, another shape or a TensorShapeProto."""
        if isinstance(dims, list | tuple):
            self._dims = tuple(map(_as_dim, dims))
        elif isinstance(dims, TensorShape):
            self._dims = dims._dims
        elif dims is None:
            self._dims = None
        elif hasattr(dims, "unknown_rank"):
            sizes = (None if dim.size == -1 else dim.size for dim in dims.dim)
            self._dims = None if dims.unknown_rank else tuple(map(_as_dim, sizes))
        else:
            try:
                items = iter(dims)
            except TypeError:
                items = iter([dims])
            self._dims = tuple(map(_as_dim, items))

    @property
    def rank(self) -> int | None:
        """The number of dimensions, or None if it is unknown."""
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        """The dimensions as version 1 has them, or None if the rank is unknown."""
        return None if self._dims is None else [Dimension(dim) for dim in self._dims]

    def _known_dims(self) -> tuple[int | None, ...]:
        if self._dims is None:
            raise ValueError("a shape of unknown rank has no list of dimensions")
        return self._dims

    def as_list(self) -> list[int | None]:
        """Returns the dimensions. Raises ValueError if the rank is unknown."""
        return list(self._known_dims())

    def as_proto(self) -> Any:
        """Returns it as a TensorShapeProto."""
        from tenon import _messages

        proto = _messages.TensorShapeProto(unknown_rank=self._dims is None)
        for dim in self._dims or ():
            proto.dim.add(size=-1 if dim is None else dim)
        return proto

    def is_fully_defined(self) -> bool:
        """Returns whether the rank and every dimension are known."""
        return self._dims is not None and None not in self._dims

    def num_elements(self) -> int | None:
        """Returns the product of the dimensions, or None unless they are all known."""
        return math.prod(dim or 0 for dim in self) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        """Returns whether some tensor could have both shapes."""
        mine, theirs = self._dims, as_shape(other)._dims
        if mine is None or theirs is None or mine == theirs:
            return True
        return len(mine) == len(theirs) and all(
            a is None or b is None or a == b for a, b in zip(mine, theirs)
        )

    def is_subtype_of(self, other: Any) -> bool:
        """Returns whether every tensor of this shape also has the shape `other`."""
        if not isinstance(other, TensorShape):
            return False
        mine, theirs = self._dims, other._dims
        if mine is None or theirs is None:
            return theirs is None
        return len(mine) == len(theirs) and all(b is None or a == b for a, b in zip(mine, theirs))

    def merge_with(self, other: Any) -> "TensorShape":
        """Returns all that two compatible shapes know. Raises ValueError for others."""
        shape = as_shape(other)
        self.assert_is_compatible_with(shape)
        if self._dims is None or shape._dims is None:
            return shape if self._dims is None else self
        return TensorShape([b if a is None else a for a, b in zip(self._dims, shape._dims)])

    def most_specific_compatible_shape(self, other: Any) -> "TensorShape":
        """Returns what the two shapes agree on."""
        mine, theirs = self._dims, as_shape(other)._dims
        if mine is None or theirs is None or len(mine) != len(theirs):
            return TensorShape(None)
        return TensorShape([a if a == b else None for a, b in zip(mine, theirs)])

    def most_specific_common_supertype(self, others: Sequence[Any]) -> "TensorShape | None":
        """Returns what all the shapes agree on, or None if one is not a shape."""
        shape = self
        for other in others:
            if not isinstance(other, TensorShape):
                return None
            shape = shape.most_specific_compatible_shape(other)
        return shape

    def concatenate(self, other: Any) -> "TensorShape":
        """Returns these dimensions followed by those of `other`."""
        mine, theirs = self._dims, as_shape(other)._dims
        return TensorShape(None if mine is None or theirs is None else mine + theirs)

    def with_rank(self, rank: int) -> "TensorShape":
        """Returns this shape with that rank. Raises ValueError if it has another."""
        self.assert_has_rank(rank)
        return unknown_shape(rank) if self._dims is None else self

    def with_rank_at_least(self, rank: int) -> "TensorShape":
        """Returns this shape. Raises ValueError if its rank is known to be lower."""
        if self._dims is not None and len(self._dims) < rank:
            raise ValueError(f"the shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> "TensorShape":
        """Returns this shape. Raises ValueError if its rank is known to be higher."""
        if self._dims is not None and len(self._dims) > rank:
            raise ValueError(f"the shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        """Raises ValueError if the rank is known to be another."""
        if self.rank not in (None, rank):
            raise ValueError(f"the shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        """Raises ValueError if the ranks are known to differ."""
        if (rank := as_shape(other).rank) is not None:
            self.assert_has_rank(rank)

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raises ValueError unless some tensor could have both shapes."""
        if not self.is_compatible_with(other):
            raise ValueError(f"the shapes {self} and {as_shape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        """Raises ValueError unless the rank and every dimension are known."""
        if not self.is_fully_defined():
            raise ValueError(f"the shape {self} is not fully defined")

    def __len__(self) -> int:
        return len(self._known_dims())

    def __iter__(self) -> Iterator[int | None]:
        dims = self._known_dims()
        return map(_as_v1, dims) if _settings["v1_dimensions"] else iter(dims)

    def __bool__(self) -> bool:
        return self._dims is not None

    @overload
    def __getitem__(self, key: int) -> int | None: ...
    @overload
    def __getitem__(self, key: slice) -> "TensorShape": ...
    def __getitem__(self, key: int | slice) -> "int | TensorShape | None":
        if not isinstance(key, slice):
            dim = None if self._dims is None else self._dims[key]
            return _as_v1(dim) if _settings["v1_dimensions"] else dim
        if self._dims is not None:
            return TensorShape(self._dims[key])
        if key.step is not None:
            raise ValueError("a shape of unknown rank cannot be sliced with a step")
        start = key.start or 0
        if key.stop is None or start < 0 or key.stop < 0:
            return self
        return unknown_shape(key.stop - start)

    def __add__(self, other: Any) -> "TensorShape":
        return self.concatenate(other)

    def __radd__(self, other: Any) -> "TensorShape":
        return as_shape(other).concatenate(self)

    def __eq__(self, other: Any) -> bool:
        try:
            return self._dims == as_shape(other)._dims
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[type, tuple[Iterable[int | None] | None]]:
        return TensorShape, (self._dims,)

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"


def as_shape(shape: Any) -> TensorShape:
    """Returns `shape` as a TensorShape."""
    return shape if isinstance(shape, TensorShape) else TensorShape(shape)


def unknown_shape(rank: int | None = None) -> TensorShape:
    """Returns a shape of which only the rank, if any, is known."""
    return TensorShape(None if rank is None else [None] * rank)
