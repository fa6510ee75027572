"""Changes of dtype, and the parts of complex numbers."""

from typing import Any, cast as typed

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._ops.base import DTypeLike, Name, TensorLike, convert_together, op_scope
from tenon._ops.elementwise import RAGGED_TYPES


def cast(x: TensorLike, dtype: DTypeLike, name: Name = None) -> Tensor:
    """`x` in another dtype. Sparse and ragged tensors keep their structure."""
    dtype = dtypes.as_dtype(dtype).base_dtype
    if not isinstance(x, Tensor):
        if isinstance(x, SparseTensor) or type(x) in RAGGED_TYPES:
            return typed(Tensor, x.with_values(cast(x.values, dtype, name)))
        if isinstance(x, IndexedSlices):
            values = cast(x.values, dtype, name)
            return typed(Tensor, IndexedSlices(values, x.indices, x.dense_shape))
        x = convert_to_tensor(x)
    tensor: Tensor = x
    return tensor if tensor.dtype is dtype else raw_ops.Cast(x=tensor, DstT=dtype, name=name)


def _largest_within(source: dtypes.DType, limit: Any) -> Any:
    """The value of dtype `source` nearest to `limit` that is no further from zero."""
    kind = source.as_numpy_dtype
    value = np.array(limit).astype(kind)
    if source.is_floating and abs(int(value)) > abs(int(limit)):
        value = np.nextafter(value, kind(0)).astype(kind)
    return value


def saturate_cast(value: TensorLike, dtype: DTypeLike, name: Name = None) -> Tensor:
    """Like `cast`, but what does not fit becomes the nearest value that does."""
    with op_scope(name, "saturate_cast") as name:
        value = convert_to_tensor(value)
        dtype = dtypes.as_dtype(dtype)
        if value.dtype.is_complex:
            if dtype.is_complex:
                parts = (saturate_cast(part(value), dtype.real_dtype) for part in (real, imag))
                return raw_ops.Complex(real=next(parts), imag=next(parts), Tout=dtype, name=name)
            value = real(value)
        source, target = value.dtype, dtype.real_dtype
        if int(source.min) < int(target.min):
            value = raw_ops.Maximum(x=value, y=_largest_within(source, target.min))
        if int(source.max) > int(target.max):
            value = raw_ops.Minimum(x=value, y=_largest_within(source, target.max))
        return cast(value, dtype, name)


def bitcast(input: TensorLike, type: DTypeLike, name: Name = None) -> Tensor:
    """Reads the same bytes as another dtype, adding or dropping a last axis if sizes differ."""
    return raw_ops.Bitcast(input=input, type=type, name=name)


def complex(real: TensorLike, imag: TensorLike, name: Name = None) -> Tensor:
    """`real + 1j * imag`."""
    real, imag = convert_together([real, imag])
    if real.dtype != imag.dtype or real.dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(
            f"real and imag must both be float32 or float64, not {real.dtype!r} and {imag.dtype!r}"
        )
    result = dtypes.complex64 if real.dtype == dtypes.float32 else dtypes.complex128
    return raw_ops.Complex(real=real, imag=imag, Tout=result, name=name)


def real(input: TensorLike, name: Name = None) -> Tensor:
    """The real part of each element."""
    x = convert_to_tensor(input)
    return raw_ops.Real(input=x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else x


def imag(input: TensorLike, name: Name = None) -> Tensor:
    """The imaginary part of each element."""
    x = convert_to_tensor(input)
    if x.dtype.is_complex:
        return raw_ops.Imag(input=x, Tout=x.dtype.real_dtype, name=name)
    return raw_ops.ZerosLike(x=x, name=name)


def angle(input: TensorLike, name: Name = None) -> Tensor:
    """The argument of each element, in radians."""
    x = convert_to_tensor(input)
    if x.dtype.is_complex:
        return raw_ops.Angle(input=x, Tout=x.dtype.real_dtype, name=name)
    return raw_ops.Mul(x=cast(x < 0, x.dtype), y=np.pi, name=name)


def conj(x: TensorLike, name: Name = None) -> Tensor:
    """The complex conjugate of each element."""
    tensor = convert_to_tensor(x)
    if tensor.dtype.is_complex:
        return raw_ops.Conj(input=tensor, name=name)
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer):
        raise TypeError(f"conj needs numbers, not {tensor.dtype!r}")
    return tensor
