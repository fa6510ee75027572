"""Arithmetic that takes more than one op, or whose op depends on the dtype."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast as typed

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.shapes import TensorShape
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops.base import DTypeLike, Name, TensorLike, convert_together, op_scope, with_shape
from tenon._ops.casting import cast
from tenon._ops.elementwise import RAGGED_TYPES


def _is_ragged(x: Any, y: Any) -> bool:
    return type(x) in RAGGED_TYPES or type(y) in RAGGED_TYPES


def _on_ragged(function: Any, x: Any, y: Any) -> Tensor:
    return typed(Tensor, (x if type(x) in RAGGED_TYPES else y)._combine(function, x, y))


def abs(x: TensorLike, name: Name = None) -> Tensor:
    """The magnitude of each element."""
    if type(x) is SparseTensor or type(x) in RAGGED_TYPES:
        return typed(Tensor, x.with_values(abs(x.values, name)))
    x = convert_to_tensor(x)
    if x.dtype.is_complex:
        return raw_ops.ComplexAbs(x=x, Tout=x.dtype.real_dtype, name=name)
    return raw_ops.Abs(x=x, name=name)


def round(x: TensorLike, name: Name = None) -> Tensor:
    """Rounds to the nearest integer, and halves to even."""
    tensor = convert_to_tensor(x)
    return tensor if tensor.dtype.is_integer else raw_ops.Round(x=tensor, name=name)


def add(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    """`x + y`. Strings are joined."""
    if not isinstance(x, Tensor) or not isinstance(y, Tensor):
        if _is_ragged(x, y):
            return _on_ragged(add, x, y)
        x, y = convert_together([x, y])
    if x.dtype is dtypes.string:
        return raw_ops.Add(x=x, y=y, name=name)
    return raw_ops.AddV2(x=x, y=y, name=name or "Add")


def add_n(inputs: Iterable[TensorLike], name: Name = None) -> Tensor:
    """The sum of tensors of one shape and dtype."""
    terms = [] if isinstance(inputs, Tensor) or not isinstance(inputs, Iterable) else list(inputs)
    if not terms:
        raise ValueError("inputs must be a list of at least one tensor")
    tensors = convert_together(terms)
    if len(tensors) == 1:
        return raw_ops.Identity(input=tensors[0], name=name) if name else tensors[0]
    return raw_ops.AddN(inputs=tensors, name=name)


def accumulate_n(
    inputs: Sequence[TensorLike],
    shape: Any = None,
    tensor_dtype: DTypeLike = None,
    name: Name = None,
) -> Tensor:
    """`add_n`, which also checks the sum's shape and dtype if they are given."""
    total = add_n(inputs, name)
    if tensor_dtype is not None and total.dtype != tensor_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype!r}, but the inputs are {total.dtype!r}")
    return with_shape(total, total.shape.merge_with(TensorShape(shape)))


def _same_dtype(x: TensorLike, y: TensorLike) -> list[Tensor]:
    x, y = convert_together([x, y])
    if x.dtype != y.dtype:
        raise TypeError(f"x and y must have one dtype, not {x.dtype!r} and {y.dtype!r}")
    return [x, y]


def truediv(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    """`x / y`. Integers of up to 16 bits give float32, and wider ones float64."""
    if _is_ragged(x, y):
        return _on_ragged(truediv, x, y)
    x, y = _same_dtype(x, y)
    if x.dtype.is_integer:
        dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
        x, y = cast(x, dtype), cast(y, dtype)
    return raw_ops.RealDiv(x=x, y=y, name=name or "truediv")


def divide(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    """`x / y`, as Python divides."""
    return truediv(x, y, name)


def floordiv(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    """`x // y`."""
    if _is_ragged(x, y):
        return _on_ragged(floordiv, x, y)
    return raw_ops.FloorDiv(x=x, y=y, name=name or "floordiv")


def pow(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    """`x ** y`."""
    return _on_ragged(pow, x, y) if _is_ragged(x, y) else raw_ops.Pow(x=x, y=y, name=name)


def divide_no_nan(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    """`x / y`, or 0 where `y` is 0."""
    x, y = _same_dtype(x, y)
    if x.dtype.is_integer:
        dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
        x, y = cast(x, dtype), cast(y, dtype)
    return raw_ops.DivNoNan(x=x, y=y, name=name or "div_no_nan")


def multiply_no_nan(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    """`x * y`, or 0 where `y` is 0, whatever `x` is."""
    x, y = convert_together([x, y])
    if x.dtype != y.dtype:
        raise ValueError(f"x and y must have one dtype, not {x.dtype!r} and {y.dtype!r}")
    return raw_ops.MulNoNan(x=x, y=y, name=name or "multiply_no_nan")


def reciprocal_no_nan(x: TensorLike, name: Name = None) -> Tensor:
    """`1 / x`, or 0 where `x` is 0."""
    return raw_ops.DivNoNan(x=1, y=convert_to_tensor(x), name=name or "reciprocal_no_nan")


def scalar_mul(scalar: TensorLike, x: TensorLike, name: Name = None) -> Tensor:
    """`scalar * x`. IndexedSlices stay sparse."""
    if not isinstance(x, IndexedSlices):
        x = convert_to_tensor(x)
    scalar = convert_to_tensor(scalar, x.dtype)
    if scalar.shape.rank != 0:
        raise ValueError(f"scalar must be a scalar, but has shape {scalar.shape}")
    if isinstance(x, IndexedSlices):
        values = raw_ops.Mul(x=scalar, y=x.values, name=name)
        return typed(Tensor, IndexedSlices(values, x.indices, x.dense_shape))
    return raw_ops.Mul(x=scalar, y=x, name=name)


def logical_xor(x: TensorLike, y: TensorLike, name: Name = "LogicalXor") -> Tensor:
    """Where just one of `x` and `y` is true."""
    x, y = convert_to_tensor(x, dtypes.bool), convert_to_tensor(y, dtypes.bool)
    return raw_ops.NotEqual(x=x, y=y, name=name)


def erfcinv(x: TensorLike, name: Name = None) -> Tensor:
    """The inverse of `erfc`."""
    with op_scope(name, "erfcinv"):
        return raw_ops.Ndtri(x=convert_to_tensor(x) * 0.5) * -math.sqrt(0.5)


def log_sigmoid(x: TensorLike, name: Name = None) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    with op_scope(name, "LogSigmoid") as name:
        return raw_ops.Neg(x=raw_ops.Softplus(features=raw_ops.Neg(x=x)), name=name)


def lbeta(x: TensorLike, name: Name = None) -> Tensor:
    """The logarithm of the beta function of the vectors along the last axis."""
    with op_scope(name, "lbeta"):
        x = convert_to_tensor(x)
        numerator = raw_ops.Sum(input=raw_ops.Lgamma(x=x), axis=-1)
        return numerator - raw_ops.Lgamma(x=raw_ops.Sum(input=x, axis=-1))


def polyval(coeffs: list[TensorLike], x: TensorLike, name: Name = None) -> Tensor:
    """The polynomial with `coeffs`, highest power first, at `x`."""
    if not isinstance(coeffs, list):
        raise ValueError(f"coeffs must be a list, not {type(coeffs).__name__}")
    with op_scope(name, "polyval"):
        x, *terms = convert_together([x, *coeffs])
        value = terms[0] if terms else raw_ops.ZerosLike(x=x)
        for term in terms[1:]:
            value = value * x + term
        return value


def _ordered(x: TensorLike, compare: Any, name: Name) -> Tensor:
    flat = raw_ops.Reshape(tensor=x, shape=[-1])
    pairs = compare(x=flat[:-1], y=flat[1:])
    return raw_ops.All(input=pairs, axis=0, name=name)


def is_non_decreasing(x: TensorLike, name: Name = None) -> Tensor:
    """Whether no element is less than the one before it, in row-major order."""
    return _ordered(x, raw_ops.LessEqual, name)


def is_strictly_increasing(x: TensorLike, name: Name = None) -> Tensor:
    """Whether every element is greater than the one before it, in row-major order."""
    return _ordered(x, raw_ops.Less, name)
