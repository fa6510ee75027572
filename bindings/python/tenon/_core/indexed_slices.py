"""Some rows of a tensor, which is how the gradient of a gather stays small."""

from typing import Any, NamedTuple

from tenon import dtypes, raw_ops
from tenon._core import convert
from tenon._core.composite import CompositeTensor
from tenon._core.shapes import TensorShape, as_shape
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import Tensor


class IndexedSlicesValue(NamedTuple):
    """What a session gives for an `IndexedSlices`."""

    values: Any
    indices: Any
    dense_shape: Any


class IndexedSlices(CompositeTensor):
    """Zeros of `dense_shape`, with `values[i]` added to row `indices[i]`. Indices may repeat."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values = values
        self.indices = indices
        self.dense_shape = dense_shape

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements."""
        return dtypes.as_dtype(self.values.dtype)

    @property
    def shape(self) -> TensorShape:
        """What is known of the dense shape."""
        if self.dense_shape is None:
            return TensorShape(None)
        return convert.constant_value_as_shape(self.dense_shape)

    @property
    def name(self) -> Any:
        """That of `values`."""
        return self.values.name

    @property
    def op(self) -> Any:
        """That of `values`."""
        return self.values.op

    @property
    def graph(self) -> Any:
        """That of `values`."""
        return self.values.graph

    @property
    def device(self) -> Any:
        """That of `values`."""
        return self.values.device

    @property
    def _type_spec(self) -> "IndexedSlicesSpec":
        values, indices = as_shape(self.values.shape), as_shape(self.indices.shape)
        shape, dense_shape_dtype = TensorShape([None]) + values[1:], None
        if self.dense_shape is not None:
            shape, dense_shape_dtype = shape.merge_with(self.shape), self.dense_shape.dtype
        return IndexedSlicesSpec(
            shape, self.dtype, self.indices.dtype, dense_shape_dtype, indices.merge_with(values[:1])
        )

    def __tf_tensor__(self, dtype: dtypes.DType | None = None, name: str | None = None) -> Tensor:
        if dtype is not None and not dtype.is_compatible_with(self.dtype):
            raise ValueError(f"expected {dtype.name}, but got IndexedSlices of {self.dtype.name}")
        if self.dense_shape is None:
            raise ValueError("IndexedSlices that have no dense_shape cannot become a tensor")
        return raw_ops.UnsortedSegmentSum(
            data=self.values, segment_ids=self.indices, num_segments=self.dense_shape[0], name=name
        )

    def __neg__(self) -> "IndexedSlices":
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __repr__(self) -> str:
        shape = "" if self.dense_shape is None else f", dense_shape={self.dense_shape!s}"
        return f"IndexedSlices(indices={self.indices!s}, values={self.values!s}{shape})"


class IndexedSlicesSpec(TypeSpec):
    """Describes `IndexedSlices`. Without a `dense_shape_dtype`, they have no dense shape."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
        indices_shape: Any = None,
    ) -> None:
        self._shape = as_shape(shape)
        self._values_dtype = dtypes.as_dtype(dtype)
        self._indices_dtype = dtypes.as_dtype(indices_dtype)
        self._dense_shape_dtype = dense_shape_dtype and dtypes.as_dtype(dense_shape_dtype)
        self._indices_shape = as_shape(indices_shape).with_rank(1)

    @property
    def value_type(self) -> type:
        """The class `IndexedSlices`."""
        return IndexedSlices

    def _serialize(self) -> tuple[Any, ...]:
        types = self._values_dtype, self._indices_dtype, self._dense_shape_dtype
        return self._shape, *types, self._indices_shape

    @property
    def _component_specs(self) -> tuple[TensorSpec, ...]:
        values = TensorSpec(self._indices_shape + self._shape[1:], self._values_dtype)
        indices = TensorSpec(self._indices_shape, self._indices_dtype)
        if self._dense_shape_dtype is None:
            return values, indices
        return values, indices, TensorSpec([self._shape.rank], self._dense_shape_dtype)

    def _to_components(self, value: IndexedSlices) -> tuple[Any, ...]:
        if value.dense_shape is None:
            return value.values, value.indices
        return value.values, value.indices, value.dense_shape

    def _from_components(self, components: Any) -> IndexedSlices:
        return IndexedSlices(*components)
