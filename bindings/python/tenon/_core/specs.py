"""Descriptions of tensors and of composite tensors."""

import abc
from collections.abc import Sequence
from typing import Any, Self

from tenon import dtypes
from tenon._core.shapes import TensorShape, as_shape


class _NoCommonType(Exception):
    pass


def _are_like_tuples(a: Any, b: Any) -> bool:
    return isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b)


def _related(a: Any, b: Any, relation: str) -> bool:
    if isinstance(a, TensorShape | TypeSpec):
        return type(a) is type(b) and getattr(a, relation)(b)
    if _are_like_tuples(a, b):
        return all(_related(x, y, relation) for x, y in zip(a, b))
    return bool(a == b)


def _generalize(a: Any, b: Any) -> Any:
    if isinstance(a, TensorShape | TypeSpec):
        if (common := a.most_specific_common_supertype([b])) is not None:
            return common
    elif _are_like_tuples(a, b):
        return tuple(map(_generalize, a, b))
    elif a == b:
        return a
    raise _NoCommonType


class TypeSpec(abc.ABC):
    """What is known of a value before it is computed. Specs never change, and are hashable."""

    __slots__ = ()

    @property
    @abc.abstractmethod
    def value_type(self) -> type:
        """The class of the values that this describes."""

    @abc.abstractmethod
    def _serialize(self) -> tuple[Any, ...]:
        """Returns the constructor's arguments, from which equality and compatibility follow."""

    @property
    @abc.abstractmethod
    def _component_specs(self) -> Any:
        """A TensorSpec, or another spec, for each component, nested as they are."""

    @abc.abstractmethod
    def _to_components(self, value: Any) -> Any:
        """Returns the nested tensors that `value` is made of."""

    @abc.abstractmethod
    def _from_components(self, components: Any) -> Any:
        """Returns the value that is made of them."""

    @classmethod
    def _deserialize(cls, serialization: tuple[Any, ...]) -> Self:
        return cls(*serialization)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Returns whether some value fits both this and the argument."""
        other = spec_or_value
        if not isinstance(other, TypeSpec):
            other = type_spec_from_value(other)
        return type(self) is type(other) and _related(
            self._serialize(), other._serialize(), "is_compatible_with"
        )

    def is_subtype_of(self, other: Any) -> bool:
        """Returns whether every value that fits this also fits `other`."""
        return type(self) is type(other) and _related(
            self._serialize(), other._serialize(), "is_subtype_of"
        )

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Self | None:
        """Returns the narrowest spec that covers this and the others, if there is one."""
        if any(type(other) is not type(self) for other in others):
            return None
        parts = self._serialize()
        try:
            for other in others:
                parts = _generalize(parts, other._serialize())
        except _NoCommonType:
            return None
        return self._deserialize(parts)

    def most_specific_compatible_type(self, other: "TypeSpec") -> Self:
        """Returns the narrowest spec that covers both. Raises ValueError if there is none."""
        if (common := self.most_specific_common_supertype([other])) is None:
            raise ValueError(f"no type covers both {self!r} and {other!r}")
        return common

    def __eq__(self, other: Any) -> bool:
        return type(self) is type(other) and self._serialize() == other._serialize()

    def __hash__(self) -> int:
        return hash(self._serialize())

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), self._serialize()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._serialize()))})"


class TensorSpec(TypeSpec):
    """The shape, dtype and, optionally, name of a tensor."""

    __slots__ = ("dtype", "name", "shape")

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.shape = as_shape(shape)
        self.dtype = dtypes.as_dtype(dtype)
        self.name = name

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> Self:
        """Returns a spec like another, perhaps under a new name."""
        return cls(spec.shape, spec.dtype, name or spec.name)

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> Self:
        """Returns the spec of a tensor."""
        from tenon._core.tensor import EagerTensor, Tensor

        if not isinstance(tensor, Tensor):
            raise ValueError(f"expected a tensor, but got {type(tensor).__name__}")
        if not name and not isinstance(tensor, EagerTensor):
            name = tensor.op.name
        return cls(tensor.shape, tensor.dtype, name)

    @property
    def value_type(self) -> type:
        """The class `Tensor`."""
        from tenon._core.tensor import Tensor

        return Tensor

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.name

    @property
    def _component_specs(self) -> Any:
        return self

    def _to_components(self, value: Any) -> Any:
        return value

    def _from_components(self, components: Any) -> Any:
        return components

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Returns whether the dtypes are equal and the shapes compatible."""
        return (
            isinstance(spec_or_tensor, (TensorSpec, self.value_type))
            and self.dtype.is_compatible_with(spec_or_tensor.dtype)  # type: ignore[attr-defined]
            and self.shape.is_compatible_with(spec_or_tensor.shape)  # type: ignore[attr-defined]
        )

    def is_subtype_of(self, other: Any) -> bool:
        """Returns whether every tensor that fits this also fits `other`."""
        return (
            isinstance(other, TensorSpec)
            and (not self.name or not other.name or self.name == other.name)
            and self.dtype is other.dtype
            and self.shape.is_subtype_of(other.shape)
        )

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Self | None:
        """Returns the narrowest spec that covers this and the others, if there is one."""
        if not all(isinstance(other, TensorSpec) and other.dtype is self.dtype for other in others):
            return None
        shape = self.shape.most_specific_common_supertype([other.shape for other in others])
        same_name = all(other.name == self.name for other in others)
        return type(self)(shape, self.dtype, self.name if same_name else None)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


def type_spec_from_value(value: Any) -> TypeSpec:
    """Returns the spec of a tensor, of a composite, or of what converts to a tensor."""
    if isinstance(spec := getattr(value, "_type_spec", None), TypeSpec):
        return spec
    from tenon._core import convert

    if not convert.is_tensor(value):
        try:
            value = convert.to_eager(value)
        except ValueError as error:
            raise TypeError(f"{type(value).__name__} has no TypeSpec: {error}") from None
    return TensorSpec(value.shape, value.dtype)
