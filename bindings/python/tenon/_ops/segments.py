"""Reductions over segments, and counting."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops import debugging
from tenon._ops.array import reshape, stack
from tenon._ops.base import DTypeLike, Name, TensorLike, join_shapes, op_scope, rank_of
from tenon._ops.casting import cast
from tenon._ops.creation import ones, ones_like
from tenon._ops.elementwise import RAGGED_TYPES
from tenon._ops.reductions import reduce_max


def segment_sum(data: TensorLike, segment_ids: TensorLike, name: Name = None) -> Tensor:
    """The sum of the rows that share each id. The ids must ascend."""
    return raw_ops.SegmentSum(data=data, segment_ids=segment_ids, name=name)


def unsorted_segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: Name = None
) -> Tensor:
    """The sum of the slices that share each id. Slices with negative ids are dropped."""
    return raw_ops.UnsortedSegmentSum(
        data=data, segment_ids=segment_ids, num_segments=num_segments, name=name
    )


def segment_mean(data: TensorLike, segment_ids: TensorLike, name: Name = None) -> Tensor:
    """The mean of the rows that share each id. The ids must ascend."""
    return raw_ops.SegmentMean(data=data, segment_ids=segment_ids, name=name)


def segment_prod(data: TensorLike, segment_ids: TensorLike, name: Name = None) -> Tensor:
    """The product of the rows that share each id. The ids must ascend."""
    return raw_ops.SegmentProd(data=data, segment_ids=segment_ids, name=name)


def unsorted_segment_prod(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: Name = None
) -> Tensor:
    """The product of the slices that share each id. Slices with negative ids are dropped."""
    return raw_ops.UnsortedSegmentProd(
        data=data, segment_ids=segment_ids, num_segments=num_segments, name=name
    )


def segment_max(data: TensorLike, segment_ids: TensorLike, name: Name = None) -> Tensor:
    """The maximum of the rows that share each id. The ids must ascend."""
    return raw_ops.SegmentMax(data=data, segment_ids=segment_ids, name=name)


def unsorted_segment_max(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: Name = None
) -> Tensor:
    """The maximum of the slices that share each id. Slices with negative ids are dropped."""
    return raw_ops.UnsortedSegmentMax(
        data=data, segment_ids=segment_ids, num_segments=num_segments, name=name
    )


def segment_min(data: TensorLike, segment_ids: TensorLike, name: Name = None) -> Tensor:
    """The minimum of the rows that share each id. The ids must ascend."""
    return raw_ops.SegmentMin(data=data, segment_ids=segment_ids, name=name)


def unsorted_segment_min(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: Name = None
) -> Tensor:
    """The minimum of the slices that share each id. Slices with negative ids are dropped."""
    return raw_ops.UnsortedSegmentMin(
        data=data, segment_ids=segment_ids, num_segments=num_segments, name=name
    )


def _sums_and_counts(data: TensorLike, ids: TensorLike, count: TensorLike) -> tuple[Tensor, Tensor]:
    sums = unsorted_segment_sum(data, ids, count)
    counts = unsorted_segment_sum(ones_like(ids, sums.dtype), ids, count)
    column = join_shapes([-1], ones([rank_of(sums) - 1], dtypes.int32))
    return sums, reshape(raw_ops.Maximum(x=counts, y=1), column)


def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: Name = None
) -> Tensor:
    """The mean of the slices that share each id, or 0 where there are none."""
    with op_scope(name, "UnsortedSegmentMean"):
        sums, counts = _sums_and_counts(data, segment_ids, num_segments)
        return sums / counts


def unsorted_segment_sqrt_n(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: Name = None
) -> Tensor:
    """The sum of the slices that share each id, over the square root of their number."""
    with op_scope(name, "UnsortedSegmentSqrtN"):
        sums, counts = _sums_and_counts(data, segment_ids, num_segments)
        return sums / raw_ops.Sqrt(x=counts)


def _sparse_segment(op_type: str, num_segments: TensorLike, **arguments: Any) -> Tensor:
    if num_segments is not None:
        op_type += "WithNumSegments"
        arguments["num_segments"] = num_segments
    result: Tensor = getattr(raw_ops, op_type)(**arguments)
    return result


def sparse_segment_sum(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike = None,
    name: Name = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """`segment_sum` of the rows of `data` at `indices`."""
    rows = {"data": data, "indices": indices, "segment_ids": segment_ids}
    return _sparse_segment(
        "SparseSegmentSum", num_segments, sparse_gradient=sparse_gradient, name=name, **rows
    )


def sparse_segment_mean(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike = None,
    name: Name = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """`segment_mean` of the rows of `data` at `indices`."""
    rows = {"data": data, "indices": indices, "segment_ids": segment_ids}
    return _sparse_segment(
        "SparseSegmentMean", num_segments, sparse_gradient=sparse_gradient, name=name, **rows
    )


def sparse_segment_sqrt_n(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike = None,
    name: Name = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """Each segment's sum over the root of its size, for the rows of `data` at `indices`."""
    rows = {"data": data, "indices": indices, "segment_ids": segment_ids}
    return _sparse_segment(
        "SparseSegmentSqrtN", num_segments, sparse_gradient=sparse_gradient, name=name, **rows
    )


def bincount(
    arr: TensorLike,
    weights: TensorLike = None,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    dtype: DTypeLike = dtypes.int32,
    name: Name = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each integer occurs, or the sum of its weights. `axis=-1` counts by row."""
    if weights is not None and binary_output:
        raise ValueError("give weights or binary_output, not both")
    if axis not in (None, 0, -1):
        raise ValueError(f"axis is {axis}, but must be 0 or -1")
    with op_scope(name, "bincount"):
        structure = arr if isinstance(arr, SparseTensor) or type(arr) in RAGGED_TYPES else None
        values = convert_to_tensor(arr if structure is None else arr.values, None, dtypes.int32)
        if values.dtype not in (dtypes.int32, dtypes.int64):
            values = cast(values, dtypes.int32)
        values = debugging.after([debugging.assert_non_negative(values, "arr is negative")], values)
        size = raw_ops.Maximum(x=reduce_max(values), y=-1) + 1
        if minlength is not None:
            size = raw_ops.Maximum(x=size, y=cast(minlength, size.dtype))
        if maxlength is not None:
            size = raw_ops.Minimum(x=size, y=cast(maxlength, size.dtype))
        if weights is None:
            weights = convert_to_tensor([], dtype)
        elif structure is not None:
            weights = weights.values
        shared: dict[str, Any] = {"size": size, "binary_output": binary_output}
        if axis != -1:
            values, weights = reshape(values, [-1]), reshape(weights, [-1])
        elif isinstance(structure, SparseTensor):
            shared |= {"indices": structure.indices, "dense_shape": structure.dense_shape}
            return raw_ops.SparseBincount(values=values, weights=weights, **shared)
        elif structure is not None:
            splits = cast(structure.row_splits, dtypes.int64)
            return raw_ops.RaggedBincount(splits=splits, values=values, weights=weights, **shared)
        return raw_ops.DenseBincount(input=values, weights=weights, **shared)


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: TensorLike = None,
    weights: TensorLike = None,
    dtype: DTypeLike = dtypes.int32,
    name: Name = None,
) -> Tensor:
    """Entry (i, j) counts the examples of class i that were predicted to be of class j."""
    with op_scope(name, "confusion_matrix"):
        pairs = stack([reshape(cast(x, dtypes.int64), [-1]) for x in (labels, predictions)], 1)
        size = reduce_max(pairs) + 1 if num_classes is None else cast(num_classes, dtypes.int64)
        checks = [
            debugging.assert_non_negative(pairs, "labels and predictions must not be negative"),
            debugging.assert_less(pairs, size, "labels and predictions must be below num_classes"),
        ]
        pairs = debugging.after(checks, pairs)
        if weights is None:
            weights = ones_like(pairs[:, 0], dtype)
        weights = reshape(cast(weights, dtype), [-1])
        return raw_ops.ScatterNd(indices=pairs, updates=weights, shape=stack([size, size]))


def histogram_fixed_width(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: DTypeLike = dtypes.int32,
    name: Name = None,
) -> Tensor:
    """Counts values in `nbins` equal bins. Those outside the range go to the outer bins."""
    return raw_ops.HistogramFixedWidth(
        values=values, value_range=value_range, nbins=nbins, dtype=dtype, name=name
    )


def histogram_fixed_width_bins(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: DTypeLike = dtypes.int32,
    name: Name = None,
) -> Tensor:
    """The bin in which `histogram_fixed_width` counts each value."""
    with op_scope(name, "histogram_fixed_width_bins"):
        values = convert_to_tensor(values)
        bounds = convert_to_tensor(value_range, values.dtype)
        if isinstance(nbins, int) and nbins <= 0:
            raise ValueError(f"nbins is {nbins}, but must be positive")
        share = (values - bounds[0]) / (bounds[1] - bounds[0])
        count = cast(nbins, share.dtype)
        bins = raw_ops.Minimum(x=raw_ops.Floor(x=share * count), y=count - 1)
        return cast(raw_ops.Maximum(x=bins, y=0), dtypes.int32)
