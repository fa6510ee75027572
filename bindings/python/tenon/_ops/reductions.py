"""Reductions and scans along axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops.base import DTypeLike, Name, TensorLike, op_scope, with_shape
from tenon._ops.casting import cast, conj, real
from tenon._ops.elementwise import RAGGED_TYPES


def all_axes(x: Tensor) -> TensorLike:
    rank = x.shape.rank
    if rank is None:
        return raw_ops.Range(start=0, limit=raw_ops.Rank(input=x), delta=1)
    return np.arange(rank, dtype=np.int32)


def _reduce(op_type: str, x: TensorLike, axis: TensorLike, keepdims: Any, name: Name) -> Tensor:
    if type(x) in RAGGED_TYPES:
        rows: Tensor = x._reduce(op_type, axis, bool(keepdims))
        return rows
    op: Callable[..., Tensor] = getattr(raw_ops, op_type)
    if axis is not None:
        return op(input=x, axis=axis, keep_dims=bool(keepdims), name=name)
    x = convert_to_tensor(x)
    result = op(input=x, axis=all_axes(x), keep_dims=bool(keepdims), name=name)
    return result if keepdims else with_shape(result, ())


def reduce_sum(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """The sum along one axis, a list of axes, or all of them."""
    return _reduce("Sum", input_tensor, axis, keepdims, name)


def reduce_mean(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """The mean along one axis, a list of axes, or all of them."""
    return _reduce("Mean", input_tensor, axis, keepdims, name)


def reduce_prod(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """The product along one axis, a list of axes, or all of them."""
    return _reduce("Prod", input_tensor, axis, keepdims, name)


def reduce_max(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """The largest element along one axis, a list of axes, or all of them."""
    return _reduce("Max", input_tensor, axis, keepdims, name)


def reduce_min(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """The smallest element along one axis, a list of axes, or all of them."""
    return _reduce("Min", input_tensor, axis, keepdims, name)


def reduce_all(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """Whether every element is true along one axis, a list of axes, or all of them."""
    return _reduce("All", input_tensor, axis, keepdims, name)


def reduce_any(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """Whether some element is true along one axis, a list of axes, or all of them."""
    return _reduce("Any", input_tensor, axis, keepdims, name)


def reduce_euclidean_norm(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """The root of the sum of squares along one axis, a list of axes, or all of them."""
    return _reduce("EuclideanNorm", input_tensor, axis, keepdims, name)


def reduce_variance(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """The mean squared distance from the mean, along one axis, a list of axes, or all of them."""
    with op_scope(name, "reduce_variance"):
        x = convert_to_tensor(input_tensor)
        if x.dtype.is_integer:
            raise TypeError(f"the input must be real or complex, not {x.dtype!r}")
        distance = x - reduce_mean(x, axis, True)
        if x.dtype.is_complex:
            return reduce_mean(real(conj(distance) * distance), axis, keepdims)
        return reduce_mean(raw_ops.Square(x=distance), axis, keepdims)


def reduce_std(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """The square root of `reduce_variance`."""
    with op_scope(name, "reduce_std"):
        return raw_ops.Sqrt(x=reduce_variance(input_tensor, axis, keepdims))


def reduce_logsumexp(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    """`log(reduce_sum(exp(x)))`, without overflow."""
    with op_scope(name, "ReduceLogSumExp") as name:
        x = convert_to_tensor(input_tensor)
        peak = reduce_max(x, axis, True)
        peak = raw_ops.SelectV2(condition=raw_ops.IsFinite(x=peak), t=peak, e=0)
        peak = raw_ops.StopGradient(input=peak)
        total = raw_ops.Log(x=reduce_sum(raw_ops.Exp(x=x - peak), axis, keepdims))
        if not keepdims:
            peak = reduce_max(peak, axis)
        return raw_ops.AddV2(x=total, y=peak, name=name)


def count_nonzero(
    input: TensorLike,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    dtype: DTypeLike = dtypes.int64,
    name: Name = None,
) -> Tensor:
    """How many elements are not zero, False or the empty string."""
    with op_scope(name, "count_nonzero"):
        x = convert_to_tensor(input)
        if x.dtype is not dtypes.bool:
            x = raw_ops.NotEqual(x=x, y=b"" if x.dtype is dtypes.string else 0)
        return cast(reduce_sum(cast(x, dtypes.int64), axis, bool(keepdims)), dtype)


def zero_fraction(value: TensorLike, name: Name = None) -> Tensor:
    """The share of the elements that are zero, as a float32. It is NaN if there are none."""
    with op_scope(name, "zero_fraction"):
        x = convert_to_tensor(value)
        size = raw_ops.Size(input=x, out_type=dtypes.int64)
        return cast(size - count_nonzero(x), dtypes.float32) / cast(size, dtypes.float32)


def argmax(
    input: TensorLike,
    axis: TensorLike = None,
    output_type: DTypeLike = dtypes.int64,
    name: Name = None,
) -> Tensor:
    """The first position of the largest element along `axis`, which is 0 by default."""
    axis = 0 if axis is None else axis
    return raw_ops.ArgMax(input=input, dimension=axis, output_type=output_type, name=name)


def argmin(
    input: TensorLike,
    axis: TensorLike = None,
    output_type: DTypeLike = dtypes.int64,
    name: Name = None,
) -> Tensor:
    """The first position of the smallest element along `axis`, which is 0 by default."""
    axis = 0 if axis is None else axis
    return raw_ops.ArgMin(input=input, dimension=axis, output_type=output_type, name=name)


def cumsum(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: Name = None,
) -> Tensor:
    """The running sums along `axis`. `exclusive` omits the element itself."""
    return raw_ops.Cumsum(x=x, axis=axis, exclusive=exclusive, reverse=reverse, name=name)


def cumprod(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: Name = None,
) -> Tensor:
    """The running products along `axis`. `exclusive` omits the element itself."""
    return raw_ops.Cumprod(x=x, axis=axis, exclusive=exclusive, reverse=reverse, name=name)


def cumulative_logsumexp(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: Name = None,
) -> Tensor:
    """The running `reduce_logsumexp`s along `axis`. `exclusive` omits the element itself."""
    return raw_ops.CumulativeLogsumexp(
        x=x, axis=axis, exclusive=exclusive, reverse=reverse, name=name
    )
