"""Tensors that store only the elements that are not zero."""

from typing import Any, NamedTuple, Self

from tenon import dtypes, raw_ops
from tenon._core import context, convert
from tenon._core.composite import CompositeTensor
from tenon._core.shapes import TensorShape, as_shape
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import Tensor


class SparseTensorValue(NamedTuple):
    """What a session gives, and takes, for a `SparseTensor`."""

    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor(CompositeTensor):
    """Zeros of `dense_shape`, with `values[i]` at position `indices[i]`.

    Most ops need the positions in row-major order, which `sparse.reorder` gives.
    """

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        with context.name_scope("SparseTensor"):
            self.indices = convert.convert_to_tensor(indices, dtypes.int64, name="indices")
            self.values = convert.convert_to_tensor(values, name="values")
            self.dense_shape = convert.convert_to_tensor(
                dense_shape, dtypes.int64, name="dense_shape"
            )
        positions = self.indices.shape.with_rank(2)
        positions[:1].assert_is_compatible_with(self.values.shape)
        positions[1:].assert_is_compatible_with(self.dense_shape.shape)
        self._shape = convert.constant_value_as_shape(self.dense_shape)

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> Self:
        """Takes a `SparseTensor` or a `SparseTensorValue`."""
        value = sparse_tensor_value
        if not isinstance(value, SparseTensor | SparseTensorValue):
            raise TypeError(f"expected a sparse tensor, but got {type(value).__name__}")
        return cls(value.indices, value.values, value.dense_shape)

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements."""
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        """What is known of the dense shape."""
        return self._shape

    def get_shape(self) -> TensorShape:
        """Returns `shape`."""
        return self._shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. Raises ValueError if that contradicts it."""
        self._shape = self._shape.merge_with(shape)

    @property
    def op(self) -> Any:
        """That of `values`."""
        return self.values.op

    @property
    def graph(self) -> Any:
        """That of `indices`."""
        return self.indices.graph

    def with_values(self, new_values: Any) -> "SparseTensor":
        """Returns a sparse tensor with other values at the same positions."""
        result = SparseTensor(self.indices, new_values, self.dense_shape)
        result._shape = self._shape
        return result

    def eval(self, feed_dict: Any = None, session: Any = None) -> SparseTensorValue:
        """Computes a symbolic one in `session`, or in the default session."""
        from tenon._core.variable import session_or_default

        parts = [self.indices, self.values, self.dense_shape]
        return SparseTensorValue(*session_or_default(session).run(parts, feed_dict))

    @property
    def _type_spec(self) -> "SparseTensorSpec":
        return SparseTensorSpec(self._shape, self.dtype)

    def _with_dense(self, op: Any, values: Tensor, dense: Tensor) -> "SparseTensor":
        return self.with_values(
            op(sp_indices=self.indices, sp_values=values, sp_shape=self.dense_shape, dense=dense)
        )

    def __mul__(self, dense: Any) -> "SparseTensor":
        dense = convert.convert_to_tensor(dense, self.dtype)
        return self._with_dense(raw_ops.SparseDenseCwiseMul, self.values, dense)

    def __truediv__(self, dense: Any) -> "SparseTensor":
        values, dense = self.values, convert.convert_to_tensor(dense, self.dtype)
        if self.dtype.is_integer:
            values, dense = values / 1, dense / 1  # Which makes them floats.
        return self._with_dense(raw_ops.SparseDenseCwiseDiv, values, dense)

    def __repr__(self) -> str:
        return (
            f"SparseTensor(indices={self.indices!s}, values={self.values!s}, "
            f"dense_shape={self.dense_shape!s})"
        )


class SparseTensorSpec(TypeSpec):
    """The dense shape and the dtype of a `SparseTensor`."""

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape = as_shape(shape)
        self.dtype = dtypes.as_dtype(dtype)

    @classmethod
    def from_value(cls, value: Any) -> Self:
        """Returns the spec of a `SparseTensor` or a `SparseTensorValue`."""
        if not isinstance(value, SparseTensor):
            value = SparseTensor.from_value(value)
        return cls(value.shape, value.dtype)

    @property
    def value_type(self) -> type:
        """The class `SparseTensor`."""
        return SparseTensor

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return [
            TensorSpec([None, self.shape.rank], dtypes.int64),
            TensorSpec([None], self.dtype),
            TensorSpec([self.shape.rank], dtypes.int64),
        ]

    def _to_components(self, value: Any) -> list[Any]:
        return [value.indices, value.values, value.dense_shape]

    def _from_components(self, components: Any) -> SparseTensor:
        result = SparseTensor(*components)
        if result.shape.is_compatible_with(self.shape):
            result.set_shape(self.shape)
        return result
