"""Moments and normalisation."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops.array import squeeze
from tenon._ops.base import Name, TensorLike, either, op_scope, rank_of, shape_of, static_value
from tenon._ops.casting import cast, conj, real
from tenon._ops.reductions import reduce_mean, reduce_prod, reduce_sum


def l2_normalize(
    x: TensorLike,
    axis: TensorLike = None,
    epsilon: float = 1e-12,
    name: Name = None,
    dim: TensorLike = None,
) -> Tensor:
    """Scales the vectors along `axis` to length 1. `epsilon` is the least squared length."""
    with op_scope(name, "l2_normalize") as name:
        x = convert_to_tensor(x)
        squares = real(x * conj(x)) if x.dtype.is_complex else raw_ops.Square(x=x)
        total = reduce_sum(squares, either("axis", axis, "dim", dim), keepdims=True)
        scale = raw_ops.Rsqrt(x=raw_ops.Maximum(x=total, y=epsilon))
        return raw_ops.Mul(x=x, y=cast(scale, x.dtype), name=name)


def _widened(x: Tensor) -> Tensor:
    return cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x


def _finished(values: list[Tensor], axes: Any, keepdims: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    if not keepdims:
        known = static_value(axes)
        if known is not None and known.size:
            values = [squeeze(value, known.ravel().tolist()) for value in values]
        else:
            values = [reduce_sum(value, axes) for value in values]
    return cast(values[0], dtype), cast(values[1], dtype)


def moments(
    x: TensorLike, axes: TensorLike, shift: Any = None, keepdims: bool = False, name: Name = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along `axes`. `shift` is not used."""
    with op_scope(name, "moments"):
        x = convert_to_tensor(x)
        wide = _widened(x)
        mean = reduce_mean(wide, axes, True, "mean")
        squares = raw_ops.SquaredDifference(x=wide, y=raw_ops.StopGradient(input=mean))
        return _finished(
            [mean, reduce_mean(squares, axes, True, "variance")], axes, keepdims, x.dtype
        )


def weighted_moments(
    x: TensorLike,
    axes: TensorLike,
    frequency_weights: TensorLike,
    keepdims: bool = False,
    name: Name = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along `axes`, with each element counted as often as its weight."""
    with op_scope(name, "weighted_moments"):
        x = convert_to_tensor(x)
        wide = _widened(x)
        weights = cast(frequency_weights, wide.dtype)
        total = reduce_sum(weights + raw_ops.ZerosLike(x=wide), axes, True)
        mean = raw_ops.DivNoNan(x=reduce_sum(weights * wide, axes, True), y=total)
        squares = weights * raw_ops.SquaredDifference(x=wide, y=mean)
        variance = raw_ops.DivNoNan(x=reduce_sum(squares, axes, True), y=total)
        return _finished([mean, variance], axes, keepdims, x.dtype)


def sufficient_statistics(
    x: TensorLike,
    axes: TensorLike,
    shift: TensorLike = None,
    keepdims: bool = False,
    name: Name = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of `x - shift` along `axes`, and `shift`."""
    with op_scope(name, "sufficient_statistics"):
        x = convert_to_tensor(x)
        axes = convert_to_tensor(sorted(set(axes)), dtypes.int32) % rank_of(x)
        count = reduce_prod(raw_ops.GatherV2(params=shape_of(x), indices=axes, axis=0))
        if shift is not None:
            shift = convert_to_tensor(shift, x.dtype)
            x = x - shift
        sums = reduce_sum(x, axes, keepdims), reduce_sum(raw_ops.Square(x=x), axes, keepdims)
        return cast(count, x.dtype), *sums, shift


def normalize_moments(
    counts: TensorLike,
    mean_ss: TensorLike,
    variance_ss: TensorLike,
    shift: TensorLike,
    name: Name = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, from the results of `sufficient_statistics`."""
    with op_scope(name, "normalize"):
        share = raw_ops.Reciprocal(x=counts)
        mean = share * mean_ss
        return mean if shift is None else mean + shift, share * variance_ss - mean * mean


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: Name = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + variance_epsilon)`, then any `scale` and any `offset`."""
    with op_scope(name, "batchnorm"):
        values = convert_to_tensor(x)
        factor: Tensor = raw_ops.Rsqrt(x=convert_to_tensor(variance) + variance_epsilon)
        if scale is not None:
            factor = raw_ops.Mul(x=factor, y=scale)
        shift = -raw_ops.Mul(x=factor, y=mean)
        return values * cast(factor, values.dtype) + cast(
            shift if offset is None else shift + offset, values.dtype
        )


def batch_norm_with_global_normalization(
    input: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    beta: TensorLike,
    gamma: TensorLike,
    variance_epsilon: float,
    scale_after_normalization: bool,
    name: Name = None,
) -> Tensor:
    """`batch_normalization`, with a flag for whether `gamma` scales."""
    scale = gamma if scale_after_normalization else None
    return batch_normalization(input, mean, variance, beta, scale, variance_epsilon, name)


def local_response_normalization(
    input: TensorLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: Name = None,
) -> Tensor:
    """Divides by `(bias + alpha * s) ** beta`, where s sums the squares of nearby channels."""
    return raw_ops.LRN(
        input=input, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, name=name
    )
