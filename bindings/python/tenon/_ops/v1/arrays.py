"""Arrays and arithmetic, with TensorFlow 1's argument names and order."""

from collections.abc import Callable
from typing import Any, Protocol

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import (
    arithmetic,
    array,
    casting,
    clipping,
    creation,
    indexing,
    linalg,
    random,
    reductions,
    segments,
    stateless_random,
)
from tenon._ops.base import (
    DTypeLike,
    Name,
    TensorLike,
    convert_together,
    described,
    either,
    known_rank,
)


class _Reduction(Protocol):
    def __call__(
        self,
        input_tensor: TensorLike,
        axis: TensorLike = None,
        keepdims: bool | None = None,
        name: Name = None,
        reduction_indices: TensorLike = None,
        keep_dims: bool | None = None,
    ) -> Tensor: ...


def _with_older_names(reduce: Callable[..., Tensor]) -> _Reduction:
    def function(
        input_tensor: TensorLike,
        axis: TensorLike = None,
        keepdims: bool | None = None,
        name: Name = None,
        reduction_indices: TensorLike = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either("axis", axis, "reduction_indices", reduction_indices)
        keepdims = either("keepdims", keepdims, "keep_dims", keep_dims)
        return reduce(input_tensor, axis, keepdims, name)

    doc = f"`tenon.{reduce.__name__}`, which also takes the older names of `axis` and `keepdims`."
    return described(function, reduce.__name__, doc)


reduce_sum = _with_older_names(reductions.reduce_sum)
reduce_mean = _with_older_names(reductions.reduce_mean)
reduce_prod = _with_older_names(reductions.reduce_prod)
reduce_max = _with_older_names(reductions.reduce_max)
reduce_min = _with_older_names(reductions.reduce_min)
reduce_all = _with_older_names(reductions.reduce_all)
reduce_any = _with_older_names(reductions.reduce_any)
reduce_logsumexp = _with_older_names(reductions.reduce_logsumexp)


def to_float(x: TensorLike, name: Name = "ToFloat") -> Tensor:
    """`x` cast to float32."""
    return casting.cast(x, dtypes.float32, name)


def to_double(x: TensorLike, name: Name = "ToDouble") -> Tensor:
    """`x` cast to float64."""
    return casting.cast(x, dtypes.float64, name)


def to_int32(x: TensorLike, name: Name = "ToInt32") -> Tensor:
    """`x` cast to int32."""
    return casting.cast(x, dtypes.int32, name)


def to_int64(x: TensorLike, name: Name = "ToInt64") -> Tensor:
    """`x` cast to int64."""
    return casting.cast(x, dtypes.int64, name)


def to_bfloat16(x: TensorLike, name: Name = "ToBFloat16") -> Tensor:
    """`x` cast to bfloat16."""
    return casting.cast(x, dtypes.bfloat16, name)


def to_complex64(x: TensorLike, name: Name = "ToComplex64") -> Tensor:
    """`x` cast to complex64."""
    return casting.cast(x, dtypes.complex64, name)


def to_complex128(x: TensorLike, name: Name = "ToComplex128") -> Tensor:
    """`x` cast to complex128."""
    return casting.cast(x, dtypes.complex128, name)


def argmax(
    input: TensorLike,
    axis: TensorLike = None,
    name: Name = None,
    dimension: TensorLike = None,
    output_type: DTypeLike = dtypes.int64,
) -> Tensor:
    """`tenon.argmax`, with the older arguments."""
    return reductions.argmax(input, either("axis", axis, "dimension", dimension), output_type, name)


def argmin(
    input: TensorLike,
    axis: TensorLike = None,
    name: Name = None,
    dimension: TensorLike = None,
    output_type: DTypeLike = dtypes.int64,
) -> Tensor:
    """`tenon.argmin`, with the older arguments."""
    return reductions.argmin(input, either("axis", axis, "dimension", dimension), output_type, name)


def arg_max(
    input: TensorLike,
    dimension: TensorLike,
    output_type: DTypeLike = dtypes.int64,
    name: Name = None,
) -> Tensor:
    """`tenon.argmax`, with the older arguments."""
    return reductions.argmax(input, dimension, output_type, name)


def arg_min(
    input: TensorLike,
    dimension: TensorLike,
    output_type: DTypeLike = dtypes.int64,
    name: Name = None,
) -> Tensor:
    """`tenon.argmin`, with the older arguments."""
    return reductions.argmin(input, dimension, output_type, name)


def count_nonzero(
    input_tensor: TensorLike = None,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    dtype: DTypeLike = dtypes.int64,
    name: Name = None,
    reduction_indices: TensorLike = None,
    keep_dims: bool | None = None,
    input: TensorLike = None,
) -> Tensor:
    """`tenon.math.count_nonzero`, with the older arguments."""
    axis = either("axis", axis, "reduction_indices", reduction_indices)
    keepdims = either("keepdims", keepdims, "keep_dims", keep_dims)
    return reductions.count_nonzero(
        either("input", input, "input_tensor", input_tensor), axis, keepdims, dtype, name
    )


def bincount(
    arr: TensorLike,
    weights: TensorLike = None,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    dtype: DTypeLike = dtypes.int32,
) -> Tensor:
    """`tenon.math.bincount`, with the older arguments."""
    return segments.bincount(arr, weights, minlength, maxlength, dtype)


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: TensorLike = None,
    dtype: DTypeLike = dtypes.int32,
    name: Name = None,
    weights: TensorLike = None,
) -> Tensor:
    """`tenon.math.confusion_matrix`, with the older arguments."""
    return segments.confusion_matrix(labels, predictions, num_classes, weights, dtype, name)


def div(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    """`x / y` for floats, and `x // y` for integers."""
    x, y = convert_together([x, y])
    divide = arithmetic.floordiv if x.dtype.is_integer else arithmetic.truediv
    return divide(x, y, name or "div")


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: TensorLike = None,
    keepdims: bool | None = None,
    name: Name = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """`tenon.norm`, with the older arguments."""
    return linalg.norm(
        tensor, ord, axis, either("keepdims", keepdims, "keep_dims", keep_dims), name
    )


def batch_gather(params: Any, indices: TensorLike, name: Name = None) -> Tensor:
    """`gather` along the last axis of `indices`, whose other axes are a batch."""
    batch = known_rank(convert_to_tensor(indices), "batch_gather") - 1
    return indexing.gather(params, indices, batch_dims=batch, name=name)


def gather(
    params: Any,
    indices: TensorLike,
    validate_indices: bool | None = None,
    name: Name = None,
    axis: TensorLike = None,
    batch_dims: int = 0,
) -> Tensor:
    """`tenon.gather`, with the older arguments."""
    return indexing.gather(params, indices, None, axis, batch_dims, name)


def gather_nd(
    params: Any,
    indices: TensorLike,
    name: Name = None,
    batch_dims: int = 0,
    bad_indices_policy: str = "",
) -> Tensor:
    """`tenon.gather_nd`, with the older arguments."""
    return indexing.gather_nd(params, indices, batch_dims, name, bad_indices_policy)


def boolean_mask(
    tensor: TensorLike, mask: TensorLike, name: Name = "boolean_mask", axis: TensorLike = None
) -> Tensor:
    """`tenon.boolean_mask`, with the older arguments."""
    return indexing.boolean_mask(tensor, mask, axis, name)


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: Name = None
) -> Tensor:
    """`tenon.where` without broadcasting, in which a vector `condition` chooses whole rows."""
    if x is None or y is None:
        return indexing.where(condition, x, y, name)
    return raw_ops.Select(condition=condition, x=x, y=y, name=name)


def setdiff1d(
    x: TensorLike, y: TensorLike, index_dtype: DTypeLike = dtypes.int32, name: Name = None
) -> Any:
    """The elements `out` of `x` that are not in `y`, and their places `idx`."""
    return raw_ops.ListDiff(x=x, y=y, out_idx=index_dtype, name=name)


def expand_dims(
    input: TensorLike, axis: TensorLike = None, name: Name = None, dim: TensorLike = None
) -> Tensor:
    """`tenon.expand_dims`, with the older arguments."""
    if axis is None and dim is None:
        raise ValueError("axis must be given")
    return array.expand_dims(input, either("axis", axis, "dim", dim), name)


def squeeze(
    input: TensorLike, axis: TensorLike = None, name: Name = None, squeeze_dims: TensorLike = None
) -> Tensor:
    """`tenon.squeeze`, with the older arguments."""
    return array.squeeze(input, either("axis", axis, "squeeze_dims", squeeze_dims), name)


def shape(input: TensorLike, name: Name = None, out_type: DTypeLike = None) -> Tensor:
    """`tenon.shape`, with the older arguments."""
    return array.shape(input, out_type, name)


def size(input: TensorLike, name: Name = None, out_type: DTypeLike = None) -> Tensor:
    """`tenon.size`, with the older arguments."""
    return array.size(input, out_type, name)


def transpose(
    a: TensorLike, perm: TensorLike = None, name: Name = "transpose", conjugate: bool = False
) -> Tensor:
    """`tenon.transpose`, with the older arguments."""
    return array.transpose(a, perm, conjugate, name)


def pad(
    tensor: TensorLike,
    paddings: TensorLike,
    mode: str = "CONSTANT",
    name: Name = None,
    constant_values: TensorLike = 0,
) -> Tensor:
    """`tenon.pad`, with the older arguments."""
    return array.pad(tensor, paddings, mode, constant_values, name)


def zeros_like(
    tensor: TensorLike, dtype: DTypeLike = None, name: Name = None, optimize: bool = True
) -> Tensor:
    """`tenon.zeros_like`, with the older arguments."""
    return creation.zeros_like(tensor, dtype, name)


def ones_like(
    tensor: TensorLike, dtype: DTypeLike = None, name: Name = None, optimize: bool = True
) -> Tensor:
    """`tenon.ones_like`, with the older arguments."""
    return creation.ones_like(tensor, dtype, name)


def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: TensorLike = None,
    batch_axis: TensorLike = None,
    name: Name = None,
    seq_dim: TensorLike = None,
    batch_dim: TensorLike = None,
) -> Tensor:
    """`tenon.reverse_sequence`, with the older arguments."""
    axes = (
        either("seq_axis", seq_axis, "seq_dim", seq_dim),
        either("batch_axis", batch_axis, "batch_dim", batch_dim),
    )
    return array.reverse_sequence(input, seq_lengths, *axes, name)


def space_to_batch(
    input: TensorLike,
    paddings: TensorLike,
    block_size: int | None = None,
    name: Name = None,
    block_shape: TensorLike = None,
) -> Tensor:
    """`tenon.space_to_batch` of images, with square blocks."""
    size = either("block_shape", block_shape, "block_size", block_size)
    return array.space_to_batch(input, [size, size], paddings, name)


def batch_to_space(
    input: TensorLike,
    crops: TensorLike,
    block_size: int,
    name: Name = None,
    block_shape: TensorLike = None,
) -> Tensor:
    """Undoes `space_to_batch`."""
    return array.batch_to_space(
        input, either("block_shape", block_shape, "block_size", block_size), crops, name
    )


def space_to_depth(
    input: TensorLike, block_size: int, name: Name = None, data_format: str = "NHWC"
) -> Tensor:
    """`tenon.nn.space_to_depth`, with the older arguments."""
    return array.space_to_depth(input, block_size, data_format, name)


def depth_to_space(
    input: TensorLike, block_size: int, name: Name = None, data_format: str = "NHWC"
) -> Tensor:
    """`tenon.nn.depth_to_space`, with the older arguments."""
    return array.depth_to_space(input, block_size, data_format, name)


def multinomial(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike = None,
    name: Name = None,
    output_dtype: DTypeLike = None,
) -> Tensor:
    """`tenon.random.categorical`, with the older arguments."""
    return random.categorical(logits, num_samples, output_dtype, seed, name or "multinomial")


def stateless_multinomial(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike,
    output_dtype: DTypeLike = dtypes.int64,
    name: Name = None,
) -> Tensor:
    """`tenon.random.stateless_categorical`, with the older arguments."""
    return stateless_random.stateless_categorical(logits, num_samples, seed, output_dtype, name)


def clip_by_average_norm(t: TensorLike, clip_norm: TensorLike, name: Name = None) -> Tensor:
    """Scales `t` down until its L2 norm over its number of elements is at most `clip_norm`."""
    x = convert_to_tensor(t)
    return clipping.clip_by_norm(x, casting.cast(array.size(x), x.dtype) * clip_norm, name=name)


def sparse_matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: Name = None,
) -> Tensor:
    """The float32 product of dense matrices that may be mostly zeros."""
    return raw_ops.SparseMatMul(**locals())
