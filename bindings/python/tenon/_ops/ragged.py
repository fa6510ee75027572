"""Tensors whose rows differ in length."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tenon import dtypes, errors, raw_ops
from tenon._core import nest
from tenon._core.composite import CompositeTensor
from tenon._core.convert import convert_to_tensor, register_tensor_conversion_function
from tenon._core.shapes import TensorShape
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import EagerTensor, Tensor
from tenon._ops import (
    arithmetic,
    array,
    creation,
    debugging,
    elementwise,
    indexing,
    reductions,
    segments,
)
from tenon._ops.base import (
    DTypeLike,
    Name,
    TensorLike,
    dim_of,
    dims_of,
    positive_axis,
    static_ints,
    static_value,
    with_shape,
)
from tenon._ops.casting import cast


def _partition(value: TensorLike, what: str) -> Tensor:
    vector = convert_to_tensor(value, dtype_hint=dtypes.int64)
    if vector.dtype not in (dtypes.int32, dtypes.int64) or vector.shape.rank not in (1, None):
        raise ValueError(f"{what} must be a vector of int32 or int64, not {vector!r}")
    return with_shape(vector, [None])


def _splits_of(lengths: Tensor) -> Tensor:
    return array.pad(reductions.cumsum(lengths), [[1, 0]])


def _count(values: Any, dtype: dtypes.DType) -> Tensor:
    return cast(values.nrows() if isinstance(values, RaggedTensor) else dim_of(values, 0), dtype)


def _operator(function: Any, swapped: bool = False) -> Any:
    def operator(self: Any, other: Any) -> Any:
        return function(other, self) if swapped else function(self, other)

    return operator


class RaggedTensor(CompositeTensor):
    """Rows of different lengths: row i is `values[row_splits[i]:row_splits[i + 1]]`.

    `values` may be ragged itself. Make one with `ragged.constant` or a `from_*` method.
    """

    __array_priority__ = 200

    def __init__(self, values: Any, row_splits: Tensor, width: int | None = None) -> None:
        self._width = width  # The length of every row, if they are known to be alike.
        self.values: Any = values if isinstance(values, RaggedTensor) else convert_to_tensor(values)
        self.values.shape.with_rank_at_least(1)
        self.row_splits = row_splits

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: TensorLike, name: Name = None, validate: bool = True
    ) -> "RaggedTensor":
        """From where each row starts, and then where the last one ends."""
        result = cls(values, splits := _partition(row_splits, "row_splits"))
        if splits.shape[0] == 0:
            raise ValueError("row_splits must not be empty")
        if validate:
            ends = [creation.zeros([], splits.dtype), _count(result.values, splits.dtype)]
            checks = [
                debugging.assert_equal([splits[0], splits[-1]], ends, "rows must cover the values"),
                debugging.assert_non_negative(result.row_lengths(), "row_splits must ascend"),
            ]
            result.row_splits = debugging.after(checks, splits)
        return result

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: TensorLike, name: Name = None, validate: bool = True
    ) -> "RaggedTensor":
        """From the length of each row."""
        splits = _splits_of(_partition(row_lengths, "row_lengths"))
        return cls.from_row_splits(values, splits, name, validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: TensorLike, name: Name = None, validate: bool = True
    ) -> "RaggedTensor":
        """From where each row starts."""
        starts = _partition(row_starts, "row_starts")
        values = values if isinstance(values, RaggedTensor) else convert_to_tensor(values)
        splits = array.concat([starts, [_count(values, starts.dtype)]], 0)
        return cls.from_row_splits(values, splits, name, validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: TensorLike, name: Name = None, validate: bool = True
    ) -> "RaggedTensor":
        """From where each row ends."""
        splits = array.pad(_partition(row_limits, "row_limits"), [[1, 0]])
        return cls.from_row_splits(values, splits, name, validate)

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: TensorLike,
        nrows: TensorLike = None,
        name: Name = None,
        validate: bool = True,
    ) -> "RaggedTensor":
        """From the row of each value, in ascending order."""
        rows = _partition(value_rowids, "value_rowids")
        if validate:
            check = debugging.assert_less_equal(rows[:-1], rows[1:], "value_rowids must ascend")
            rows = debugging.after([check], rows)
        return cls.from_row_splits(values, segment_ids_to_row_splits(rows, nrows), name, validate)

    @classmethod
    def from_nested_row_splits(
        cls,
        flat_values: TensorLike,
        nested_row_splits: Any,
        name: Name = None,
        validate: bool = True,
    ) -> Any:
        """From the `row_splits` of each ragged axis, outermost first."""
        for splits in reversed(nested_row_splits):
            flat_values = cls.from_row_splits(flat_values, splits, name, validate)
        return flat_values

    @classmethod
    def from_nested_row_lengths(
        cls,
        flat_values: TensorLike,
        nested_row_lengths: Any,
        name: Name = None,
        validate: bool = True,
    ) -> Any:
        """From the `row_lengths` of each ragged axis, outermost first."""
        for lengths in reversed(nested_row_lengths):
            flat_values = cls.from_row_lengths(flat_values, lengths, name, validate)
        return flat_values

    @classmethod
    def from_tensor(
        cls,
        tensor: TensorLike,
        lengths: TensorLike = None,
        padding: TensorLike = None,
        ragged_rank: int = 1,
        name: Name = None,
        row_splits_dtype: DTypeLike = dtypes.int64,
    ) -> "RaggedTensor":
        """From a dense tensor's rows, cut to `lengths` or without their trailing `padding`."""
        if lengths is not None and padding is not None:
            raise ValueError("give lengths or padding, not both")
        x = convert_to_tensor(tensor)
        x.shape.with_rank_at_least(ragged_rank + 1)
        rows, width, *inner = dims_of(x, "from_tensor")
        values: Any = array.reshape(x, [rows * width, *inner])
        if ragged_rank > 1:
            values = cls.from_tensor(
                values, lengths, padding, ragged_rank - 1, name, row_splits_dtype
            )
        elif padding is not None:
            differs = raw_ops.NotEqual(x=x, y=padding)
            used = reductions.reduce_any(differs, list(range(2, len(inner) + 2)))
            ends = cast(used, dtypes.int32) * creation.range(1, width + 1)
            lengths = reductions.reduce_max(array.pad(ends, [[0, 0], [1, 0]]), 1)
        if lengths is None or ragged_rank > 1:
            splits = cast(creation.range(rows + 1) * width, row_splits_dtype)
            return cls(values, splits, x.shape[1])
        lengths = raw_ops.Minimum(x=raw_ops.Maximum(x=cast(lengths, dtypes.int32), y=0), y=width)
        values = indexing.boolean_mask(x, creation.sequence_mask(lengths, width))
        return cls(values, _splits_of(cast(lengths, row_splits_dtype)))

    @classmethod
    def from_sparse(
        cls, st_input: SparseTensor, name: Name = None, row_splits_dtype: DTypeLike = dtypes.int64
    ) -> "RaggedTensor":
        """From a sparse matrix whose elements lie at the start of their rows."""
        st_input.shape.with_rank(2)
        rows = cast(st_input.indices[:, 0], row_splits_dtype)
        return cls.from_value_rowids(st_input.values, rows, st_input.dense_shape[0], name, False)

    @property
    def dtype(self) -> dtypes.DType:
        """The dtype of the elements."""
        return self.flat_values.dtype

    @property
    def shape(self) -> TensorShape:
        """The static shape, with None for each ragged axis."""
        splits = self.row_splits.shape[0]
        return TensorShape([splits and splits - 1, self._width]).concatenate(self.values.shape[1:])

    @property
    def ragged_rank(self) -> int:
        """The number of ragged axes."""
        return len(self.nested_row_splits)

    @property
    def flat_values(self) -> Tensor:
        """The innermost `values`, which are dense."""
        values: Tensor = getattr(self.values, "flat_values", self.values)
        return values

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        """The `row_splits` of each ragged axis, outermost first."""
        return (self.row_splits, *getattr(self.values, "nested_row_splits", ()))

    def nrows(self, out_type: DTypeLike = None, name: Name = None) -> Tensor:
        """The number of rows."""
        return cast(dim_of(self.row_splits, 0) - 1, out_type or self.row_splits.dtype)

    def row_starts(self, name: Name = None) -> Tensor:
        """Where each row starts in `values`."""
        return self.row_splits[:-1]

    def row_limits(self, name: Name = None) -> Tensor:
        """Where each row ends in `values`."""
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: Name = None) -> Any:
        """The length of each row along a ragged `axis`."""
        axis = axis if axis >= 0 else positive_axis(axis, len(self.shape))
        if axis > self.ragged_rank:
            raise ValueError(f"axis {axis} is not ragged")
        if axis > 1:
            return self.with_values(self.values.row_lengths(axis - 1))
        return self.row_limits() - self.row_starts() if axis else self.nrows()

    def value_rowids(self, name: Name = None) -> Tensor:
        """The row of each of `values`."""
        return row_splits_to_segment_ids(self.row_splits)

    def bounding_shape(
        self, axis: TensorLike = None, name: Name = None, out_type: DTypeLike = None
    ) -> Tensor:
        """The smallest dense shape that holds every row, or its sizes at `axis`."""
        longest = [
            reductions.reduce_max(array.pad(splits[1:] - splits[:-1], [[1, 0]]))
            for splits in self.nested_row_splits
        ]
        inner = array.shape(self.flat_values, self.row_splits.dtype)[1:]
        sizes = array.concat([[self.nrows(), *longest], inner], 0)
        return cast(
            sizes if axis is None else indexing.gather(sizes, axis), out_type or sizes.dtype
        )

    def with_values(self, new_values: Any) -> "RaggedTensor":
        """The same rows over other `values`."""
        return RaggedTensor(new_values, self.row_splits, self._width)

    def with_flat_values(self, new_values: Any) -> "RaggedTensor":
        """The same structure over other `flat_values`."""
        is_nested = isinstance(self.values, RaggedTensor)
        return self.with_values(
            self.values.with_flat_values(new_values) if is_nested else new_values
        )

    def to_tensor(
        self, default_value: TensorLike = None, name: Name = None, shape: Any = None
    ) -> Tensor:
        """A dense tensor, with rows padded by `default_value` or zero, and cut to any `shape`."""
        static = self.shape
        if shape is None:
            shape = -1
        elif not isinstance(shape, Tensor):
            shape = [-1 if size is None else size for size in shape]
            known = zip(static_ints(shape) or [], static)
            static = TensorShape([own if size == -1 else size for size, own in known])
        else:
            static = TensorShape([None] * len(self.shape))
        dense = raw_ops.RaggedTensorToTensor(
            shape=cast(shape, self.row_splits.dtype),
            values=self.flat_values,
            default_value=creation.zeros([], self.dtype)
            if default_value is None
            else default_value,
            row_partition_tensors=list(self.nested_row_splits),
            row_partition_types=["ROW_SPLITS"] * self.ragged_rank,
            name=name,
        )
        return with_shape(dense, static)

    def to_sparse(self, name: Name = None) -> SparseTensor:
        """A SparseTensor with the same elements at the same places."""
        return SparseTensor(
            *raw_ops.RaggedTensorToSparse(
                rt_nested_splits=list(self.nested_row_splits),
                rt_dense_values=self.flat_values,
                name=name,
            )
        )

    def _rows(self, values: Any) -> list[Any]:
        splits = self.row_splits.numpy().tolist()
        return [values[start:end] for start, end in itertools.pairwise(splits)]

    def to_list(self) -> list[Any]:
        """Nested Python lists."""
        if not isinstance(self.row_splits, EagerTensor):
            raise ValueError("a symbolic RaggedTensor has no values to list")
        is_nested = isinstance(self.values, RaggedTensor)
        return self._rows(self.values.to_list() if is_nested else self.values.numpy().tolist())

    def numpy(self) -> np.ndarray[Any, Any]:
        """An array of the rows: of objects, unless they are all as long."""
        rows = self._rows(self.values.numpy())
        if len({len(row) for row in rows}) == 1:
            return np.array(rows)
        result = np.empty(len(rows), object)
        for index, row in enumerate(rows):
            result[index] = row
        return result

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rows(self.values))

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if not isinstance(first, slice):
            count = self.shape[0]
            if isinstance(first, int) and count is not None and not -count <= first < count:
                raise IndexError(f"there is no row {first} among {count}")
            splits = static_value(self.row_splits) if isinstance(first, int) else None
            splits = self.row_splits if splits is None else splits
            row = self.values[splits[:-1][first] : splits[1:][first]]
            return row[tuple(rest)] if rest else row
        if first == slice(None) and rest[:1] in ([], [slice(None)]):
            return self.with_values(self.values[(slice(None), *rest[1:])]) if rest[1:] else self
        starts, limits = self.row_starts()[first], self.row_limits()[first]
        if rest:
            inner = rest.pop(0)
            if not isinstance(inner, slice) or inner.step not in (None, 1):
                raise ValueError("a ragged axis of several rows takes only a slice without a step")

            def place(index: Any, default: Tensor) -> Tensor:
                if index is None:
                    return default
                index = cast(index, starts.dtype)
                at = indexing.where(index < 0, limits, starts) + index
                return raw_ops.Minimum(x=raw_ops.Maximum(x=at, y=starts), y=limits)

            starts, limits = place(inner.start, starts), place(inner.stop, limits)
        picked = range_(starts, limits, row_splits_dtype=self.row_splits.dtype)
        values = _gather_rows(self.values, picked.values)
        return picked.with_values(values[(slice(None), *rest)] if rest else values)

    def sparse_read(self, indices: TensorLike, name: Name = None) -> Any:
        """The rows at `indices`, a scalar or a vector. `gather` calls this."""
        indices = convert_to_tensor(indices)
        return (
            self[indices]
            if indices.shape.with_rank_at_most(1).rank == 0
            else _gather_rows(self, indices)
        )

    def __bool__(self) -> bool:
        raise TypeError("a RaggedTensor cannot be used as a bool")

    def __repr__(self) -> str:
        if isinstance(self.row_splits, EagerTensor):
            return f"<tenon.RaggedTensor {self.to_list()}>"
        return f"tenon.RaggedTensor(values={self.values!r}, row_splits={self.row_splits!r})"

    @staticmethod
    def _combine(function: Callable[..., Any], x: Any, y: Any) -> "RaggedTensor":
        """Applies an elementwise function to like ragged tensors, or to one and a scalar."""
        ragged = x if isinstance(x, RaggedTensor) else y
        for each in (x, y):
            if not isinstance(each, RaggedTensor):
                inner = len(ragged.flat_values.shape) - 1
                if len(convert_to_tensor(each).shape) > inner:
                    raise errors.UnimplementedError(
                        None, None, "dense tensors do not broadcast along ragged axes"
                    )
        result: RaggedTensor = map_flat_values(function, x, y)
        return result

    def _reduce(self, op_type: str, axis: Any, keepdims: bool) -> Any:
        """Reduces every axis, or the innermost ragged one, or a dense one within it."""
        op = getattr(raw_ops, op_type)
        if axis is None and not keepdims:
            return op(input=self.flat_values, axis=reductions.all_axes(self.flat_values))
        axis = positive_axis(axis, len(self.shape)) if isinstance(axis, int) else 0
        if axis > 1:
            if isinstance(self.values, RaggedTensor):
                return self.with_values(self.values._reduce(op_type, axis - 1, keepdims))
            return self.with_values(op(input=self.values, axis=axis - 1, keep_dims=keepdims))
        kind = {"All": "prod", "Any": "sum"}.get(op_type, op_type.lower())
        reduce = getattr(segments, f"unsorted_segment_{kind}", None)
        if axis == 0 or self.ragged_rank > 1 or reduce is None:
            raise errors.UnimplementedError(None, None, f"ragged {op_type} along that axis")
        rows, count = self.value_rowids(), self.nrows()
        if self.dtype is dtypes.bool:
            result = reduce(cast(self.values, dtypes.int32), rows, count) > 0
        elif kind == "mean":
            sizes = segments.unsorted_segment_sum(creation.ones_like(self.values), rows, count)
            result = segments.unsorted_segment_sum(self.values, rows, count) / sizes
        else:
            result = reduce(self.values, rows, count)
        return array.expand_dims(result, 1) if keepdims else result

    def _session_parts(self) -> tuple[list[Any], type]:
        return [self.values, self.row_splits], RaggedTensorValue

    @property
    def _type_spec(self) -> "RaggedTensorSpec":
        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self.row_splits.dtype)

    __add__, __radd__ = _operator(arithmetic.add), _operator(arithmetic.add, True)
    __sub__, __rsub__ = _operator(elementwise.subtract), _operator(elementwise.subtract, True)
    __mul__, __rmul__ = _operator(elementwise.multiply), _operator(elementwise.multiply, True)
    __truediv__, __rtruediv__ = _operator(arithmetic.truediv), _operator(arithmetic.truediv, True)
    __floordiv__, __mod__ = _operator(arithmetic.floordiv), _operator(elementwise.floormod)
    __pow__ = _operator(arithmetic.pow)
    __eq__, __ne__ = _operator(elementwise.equal), _operator(elementwise.not_equal)
    __lt__, __le__ = _operator(elementwise.less), _operator(elementwise.less_equal)
    __gt__, __ge__ = _operator(elementwise.greater), _operator(elementwise.greater_equal)

    def __neg__(self) -> "RaggedTensor":
        return self.with_values(-self.values)


def _refuse_conversion(value: RaggedTensor, *args: Any, **kwargs: Any) -> Tensor:
    raise ValueError(
        "this function takes no RaggedTensor: use `to_tensor` or `ragged.map_flat_values`"
    )


elementwise.RAGGED_TYPES.add(RaggedTensor)
register_tensor_conversion_function(RaggedTensor, _refuse_conversion)


class RaggedTensorValue:
    """A RaggedTensor's arrays, as a session gives and takes them."""

    def __init__(self, values: Any, row_splits: Any) -> None:
        self.values, self.row_splits = values, row_splits

    def _session_parts(self) -> list[Any]:
        return [self.values, self.row_splits]

    def to_list(self) -> list[Any]:
        """Nested Python lists."""
        is_nested = isinstance(self.values, RaggedTensorValue)
        values = self.values.to_list() if is_nested else self.values.tolist()
        return [values[start:end] for start, end in itertools.pairwise(self.row_splits)]

    def __repr__(self) -> str:
        return f"<tenon.RaggedTensorValue {self.to_list()}>"


class RaggedTensorSpec(TypeSpec):
    """The shape, dtypes and number of ragged axes of a RaggedTensor."""

    def __init__(
        self,
        shape: Any = None,
        dtype: DTypeLike = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: DTypeLike = dtypes.int64,
        flat_values_spec: None = None,
    ) -> None:
        self.shape, self.dtype = TensorShape(shape), dtypes.as_dtype(dtype)
        self.row_splits_dtype = dtypes.as_dtype(row_splits_dtype)
        if ragged_rank is None and self.shape.rank is None:
            raise ValueError("give ragged_rank, or a shape whose rank is known")
        self.ragged_rank = len(self.shape) - 1 if ragged_rank is None else ragged_rank

    @property
    def value_type(self) -> type:
        """RaggedTensor."""
        return RaggedTensor

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.ragged_rank, self.row_splits_dtype

    @property
    def _component_specs(self) -> list[TensorSpec]:
        rows = None if self.shape.rank is None else self.shape[0]
        lengths = [None if rows is None else rows + 1] + [None] * (self.ragged_rank - 1)
        flat = TensorShape([None]).concatenate(self.shape[self.ragged_rank + 1 :])
        splits = [TensorSpec([length], self.row_splits_dtype) for length in lengths]
        return [TensorSpec(flat, self.dtype), *splits]

    def _to_components(self, value: RaggedTensor) -> list[Tensor]:
        return [value.flat_values, *value.nested_row_splits]

    def _from_components(self, components: Any) -> Any:
        result, *nested = components
        for axis, splits in reversed(list(enumerate(nested, 1))):
            result = RaggedTensor(result, convert_to_tensor(splits), self.shape[axis])
        return result


def _gather_rows(values: Any, indices: Tensor) -> Any:
    if not isinstance(values, RaggedTensor):
        return indexing.gather(values, indices)
    splits, flat = raw_ops.RaggedGather(
        params_nested_splits=list(values.nested_row_splits),
        params_dense_values=values.flat_values,
        indices=indices,
        OUTPUT_RAGGED_RANK=values.ragged_rank,
    )
    return RaggedTensor.from_nested_row_splits(flat, splits, validate=False)


def constant(
    pylist: Any,
    dtype: DTypeLike = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: Name = None,
    row_splits_dtype: DTypeLike = dtypes.int64,
) -> Any:
    """A RaggedTensor from nested lists. All axes but the first are ragged, by default."""

    def depth(value: Any) -> int:
        is_list = isinstance(value, list | tuple) or np.ndim(value) > 0
        return 1 + max(map(depth, value), default=0) if is_list else 0

    if ragged_rank is None:
        ragged_rank = max(0, depth(pylist) - 1 - len(inner_shape or ()))
    values, nested = pylist, []
    for _ in range(ragged_rank):
        if not all(depth(row) for row in values):
            raise ValueError("all the scalars of pylist must be nested equally deeply")
        nested.append(
            convert_to_tensor(np.cumsum([0, *map(len, values)]).tolist(), row_splits_dtype)
        )
        values = [item for row in values for item in row]
    flat = convert_to_tensor(values, dtype)
    if inner_shape:
        flat = array.reshape(flat, [len(values), *inner_shape])
    return RaggedTensor.from_nested_row_splits(flat, nested, name, validate=False)


def range_(
    starts: TensorLike,
    limits: TensorLike = None,
    deltas: TensorLike = 1,
    dtype: DTypeLike = None,
    name: Name = None,
    row_splits_dtype: DTypeLike = dtypes.int64,
) -> RaggedTensor:
    """A row with the `range` of each start, limit and delta."""
    if limits is None:
        starts, limits = 0, starts
    bounds = [convert_to_tensor(bound) for bound in (starts, limits, deltas)]
    kinds = (bound.dtype for bound in bounds)
    dtype = dtype or max(kinds, key=lambda kind: (kind.is_floating, kind.size))
    starts, limits, deltas = (cast(bound, dtype) for bound in bounds)
    splits, values = raw_ops.RaggedRange(
        starts=starts, limits=limits, deltas=deltas, Tsplits=row_splits_dtype, name=name
    )
    return RaggedTensor(values, splits)


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Applies `op` to the `flat_values` of RaggedTensors that have the same rows."""
    found = [x for x in nest.flatten((args, kwargs)) if isinstance(x, RaggedTensor)]
    if any(x.ragged_rank != found[0].ragged_rank for x in found):
        raise ValueError("the ragged tensors must have the same number of ragged axes")
    checks = [
        debugging.assert_equal(ours, theirs, "the ragged tensors must have the same rows")
        for x in found[1:]
        for ours, theirs in zip(found[0].nested_row_splits, x.nested_row_splits)
        if ours is not theirs
    ]
    args, kwargs = nest.map_structure(
        lambda x: x.flat_values if isinstance(x, RaggedTensor) else x, (args, kwargs)
    )
    result = op(*args, **kwargs)
    return found[0].with_flat_values(debugging.after(checks, result)) if found else result


def row_splits_to_segment_ids(
    splits: TensorLike, name: Name = None, out_type: DTypeLike = None
) -> Tensor:
    """The row of each value, from where the rows start."""
    splits = _partition(splits, "splits")
    rows = creation.range(dim_of(splits, 0) - 1, dtype=out_type or splits.dtype)
    return array.repeat(rows, splits[1:] - splits[:-1], 0, name)


def segment_ids_to_row_splits(
    segment_ids: TensorLike,
    num_segments: TensorLike = None,
    out_type: DTypeLike = None,
    name: Name = None,
) -> Tensor:
    """Where the rows start, from the ascending row of each value."""
    rows = _partition(segment_ids, "segment_ids")
    dtype = out_type or rows.dtype
    return _splits_of(segments.bincount(rows, None, num_segments, num_segments, dtype, name))
