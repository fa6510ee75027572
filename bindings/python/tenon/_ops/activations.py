"""Activation functions, biases and dropout."""

import math
import numbers
from collections.abc import Callable

from tenon import dtypes, errors, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import random
from tenon._ops.array import shape, swap_with_last
from tenon._ops.base import Name, TensorLike, dim_of, op_scope, static_value, with_shape
from tenon._ops.casting import cast


def relu(features: TensorLike, name: Name = None) -> Tensor:
    """`max(features, 0)`."""
    return raw_ops.Relu(features=features, name=name)


def relu6(features: TensorLike, name: Name = None) -> Tensor:
    """`min(max(features, 0), 6)`."""
    return raw_ops.Relu6(features=features, name=name)


def elu(features: TensorLike, name: Name = None) -> Tensor:
    """`exp(features) - 1` below zero, and `features` above."""
    return raw_ops.Elu(features=features, name=name)


def selu(features: TensorLike, name: Name = None) -> Tensor:
    """`elu`, scaled so that it keeps a mean of 0 and a variance of 1."""
    return raw_ops.Selu(features=features, name=name)


def softplus(features: TensorLike, name: Name = None) -> Tensor:
    """`log(exp(features) + 1)`."""
    return raw_ops.Softplus(features=features, name=name)


def softsign(features: TensorLike, name: Name = None) -> Tensor:
    """`features / (abs(features) + 1)`."""
    return raw_ops.Softsign(features=features, name=name)


def leaky_relu(features: TensorLike, alpha: TensorLike = 0.2, name: Name = None) -> Tensor:
    """`alpha * features` below zero, and `features` above."""
    x = convert_to_tensor(features)
    if x.dtype.is_integer:
        x = cast(x, dtypes.float32)
    slope = alpha if isinstance(alpha, float) else static_value(alpha)
    if slope is None:
        return raw_ops.SelectV2(condition=x > 0, t=x, e=x * alpha, name=name or "LeakyRelu")
    return raw_ops.LeakyRelu(features=x, alpha=float(slope), name=name)


def crelu(features: TensorLike, axis: int = -1, name: Name = None) -> Tensor:
    """`relu(features)` and `relu(-features)`, joined along `axis`."""
    with op_scope(name, "CRelu") as name:
        x = convert_to_tensor(features)
        return relu(raw_ops.ConcatV2(values=[x, -x], axis=axis), name)


def gelu(features: TensorLike, approximate: bool = False, name: Name = None) -> Tensor:
    """`features` times the normal distribution function of it, or a tanh approximation."""
    with op_scope(name, "Gelu"):
        x = convert_to_tensor(features)
        if not x.dtype.is_floating:
            raise ValueError(f"gelu needs floats, not {x.dtype!r}")
        if approximate:
            inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
            return 0.5 * x * (1.0 + raw_ops.Tanh(x=inner))
        return 0.5 * x * raw_ops.Erfc(x=x * -math.sqrt(0.5))


def silu(features: TensorLike, beta: TensorLike = 1.0) -> Tensor:
    """`features * sigmoid(beta * features)`, also known as swish."""
    x = convert_to_tensor(features)
    plain = isinstance(beta, float) and beta == 1.0
    return x * raw_ops.Sigmoid(x=x if plain else x * cast(beta, x.dtype))


def _along_axis(
    op: Callable[..., Tensor], logits: TensorLike, axis: TensorLike, name: Name
) -> Tensor:
    if axis is None or (isinstance(axis, int) and axis == -1):
        return op(logits=logits, name=name)
    x = convert_to_tensor(logits)
    known, rank = static_value(axis), x.shape.rank
    if known is not None:
        axis = int(known)
        if rank is not None and not -rank <= axis < rank:
            message = f"axis is {axis}, but must be in [{-rank}, {rank})"
            raise errors.InvalidArgumentError(None, None, message)
        if rank is not None and axis == rank - 1:
            return _along_axis(op, x, None, name)
    result = with_shape(swap_with_last(op(logits=swap_with_last(x, axis)), axis), x.shape)
    return raw_ops.Identity(input=result, name=name) if name else result


def softmax(logits: TensorLike, axis: TensorLike = None, name: Name = None) -> Tensor:
    """`exp(logits)`, scaled to sum to 1 along `axis`, the last by default."""
    return _along_axis(raw_ops.Softmax, logits, axis, name)


def log_softmax(logits: TensorLike, axis: TensorLike = None, name: Name = None) -> Tensor:
    """`log(softmax(logits))`, without underflow."""
    return _along_axis(raw_ops.LogSoftmax, logits, axis, name)


def bias_add(
    value: TensorLike, bias: TensorLike, data_format: str | None = None, name: Name = None
) -> Tensor:
    """Adds a vector along the channels: the last axis, or the second for "NC..." formats."""
    if data_format is None:
        return raw_ops.BiasAdd(value=value, bias=bias, name=name)
    if not data_format.startswith("N") or "C" not in (data_format[1:2], data_format[-1]):
        raise ValueError(f"data_format must be like 'N...C' or 'NC...', not {data_format!r}")
    layout = "NCHW" if data_format.startswith("NC") else "NHWC"
    return raw_ops.BiasAdd(value=value, bias=bias, data_format=layout, name=name)


def _noise_shape(x: Tensor, noise_shape: TensorLike) -> TensorLike:
    if noise_shape is None:
        return shape(x)
    if isinstance(noise_shape, Tensor) or x.shape.rank != len(noise_shape):
        return noise_shape
    return [dim_of(x, axis) if size is None else size for axis, size in enumerate(noise_shape)]


def dropout(
    x: TensorLike,
    rate: TensorLike,
    noise_shape: TensorLike = None,
    seed: int | None = None,
    name: Name = None,
) -> Tensor:
    """Zeroes each element with probability `rate`, and scales the rest to keep the mean.

    Elements along an axis where `noise_shape` is 1 share one fate.
    """
    with op_scope(name, "dropout"):
        x = convert_to_tensor(x)
        if not x.dtype.is_floating:
            raise ValueError(f"dropout needs floats, not {x.dtype!r}")
        if isinstance(rate, numbers.Real):
            if not 0 <= float(rate) < 1:
                raise ValueError(f"rate is {rate}, but must be in [0, 1)")
            if rate == 0:
                random.get_seed(seed)  # Later ops get the seeds that they would at any other rate.
                return convert_to_tensor(x)
            scaled = x * convert_to_tensor(1 / (1 - float(rate)), x.dtype)
        elif getattr(rate, "dtype", None) != x.dtype or rate.shape.rank not in (0, None):
            raise ValueError(f"rate must be a number or a scalar {x.dtype!r} tensor, not {rate!r}")
        else:
            scaled = x / (1 - rate)
        noise = random.uniform(_noise_shape(x, noise_shape), dtype=x.dtype, seed=seed)
        return with_shape(raw_ops.SelectV2(condition=noise >= rate, t=scaled, e=0), x.shape)
