"""Fourier and cosine transforms."""

import math
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import array, creation
from tenon._ops.base import (
    Dim,
    Name,
    TensorLike,
    dim_of,
    known_rank,
    one_of,
    op_scope,
    rank_of,
    static_ints,
    with_shape,
)
from tenon._ops.casting import cast, real


def padded_to(x: Tensor, lengths: list[Dim]) -> Tensor:
    """`x` with zeros added until its last axes are at least `lengths` long."""
    missing = [length - dim_of(x, axis) for axis, length in enumerate(lengths, -len(lengths))]
    if all(isinstance(each, int) and each <= 0 for each in missing):
        return x
    ends = [
        max(each, 0) if isinstance(each, int) else raw_ops.Maximum(x=each, y=0) for each in missing
    ]
    after = array.concat([creation.zeros([rank_of(x) - len(ends)], dtypes.int32), ends], 0)
    padded = array.pad(x, array.stack([raw_ops.ZerosLike(x=after), after], 1))
    sizes = [
        dim_of(x, axis) + end if isinstance(end, int) else None
        for axis, end in enumerate(ends, -len(ends))
    ]
    return with_shape(padded, x.shape[: -len(ends)].concatenate(sizes))


def _lengths(fft_length: TensorLike, count: int) -> list[Dim]:
    known = static_ints(fft_length) or [None] * count
    return [
        cast(fft_length[at], dtypes.int32) if each is None else each
        for at, each in enumerate(known)
    ]


def _forward(op: Any, count: int, x: TensorLike, fft_length: TensorLike, name: Name) -> Tensor:
    x = convert_to_tensor(x, dtype_hint=dtypes.float32)
    if x.dtype not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"a real FFT needs float32 or float64, not {x.dtype!r}")
    x.shape.with_rank_at_least(count)
    own = [dim_of(x, axis) for axis in range(-count, 0)] if fft_length is None else None
    lengths = own or _lengths(fft_length, count)
    wide = dtypes.complex64 if x.dtype is dtypes.float32 else dtypes.complex128
    result: Tensor = op(input=padded_to(x, lengths), fft_length=lengths, Tcomplex=wide, name=name)
    return result


def _inverse(op: Any, count: int, x: TensorLike, fft_length: TensorLike, name: Name) -> Tensor:
    x = convert_to_tensor(x, dtype_hint=dtypes.complex64)
    if not x.dtype.is_complex:
        raise ValueError(f"an inverse real FFT needs complex numbers, not {x.dtype!r}")
    x.shape.with_rank_at_least(count)
    if fft_length is None:
        lengths = [*(dim_of(x, axis) for axis in range(-count, -1)), 2 * (dim_of(x, -1) - 1)]
    else:
        lengths = _lengths(fft_length, count)
    x = padded_to(x, [*lengths[:-1], lengths[-1] // 2 + 1])
    result: Tensor = op(input=x, fft_length=lengths, Treal=x.dtype.real_dtype, name=name)
    return result


def fft(input: TensorLike, name: Name = None) -> Tensor:
    """The discrete Fourier transform of complex numbers over the last axis."""
    return raw_ops.FFT(input=input, name=name)


def ifft(input: TensorLike, name: Name = None) -> Tensor:
    """Undoes `fft`."""
    return raw_ops.IFFT(input=input, name=name)


def rfft(input_tensor: TensorLike, fft_length: TensorLike = None, name: Name = None) -> Tensor:
    """The non-redundant half of `fft` of reals, which are cut or padded to `fft_length`."""
    return _forward(raw_ops.RFFT, 1, input_tensor, fft_length, name)


def irfft(input_tensor: TensorLike, fft_length: TensorLike = None, name: Name = None) -> Tensor:
    """Undoes `rfft`. An odd length must be given."""
    return _inverse(raw_ops.IRFFT, 1, input_tensor, fft_length, name)


def fft2d(input: TensorLike, name: Name = None) -> Tensor:
    """The discrete Fourier transform of complex numbers over the last two axes."""
    return raw_ops.FFT2D(input=input, name=name)


def ifft2d(input: TensorLike, name: Name = None) -> Tensor:
    """Undoes `fft2d`."""
    return raw_ops.IFFT2D(input=input, name=name)


def rfft2d(input_tensor: TensorLike, fft_length: TensorLike = None, name: Name = None) -> Tensor:
    """The non-redundant half of `fft2d` of reals, which are cut or padded to `fft_length`."""
    return _forward(raw_ops.RFFT2D, 2, input_tensor, fft_length, name)


def irfft2d(input_tensor: TensorLike, fft_length: TensorLike = None, name: Name = None) -> Tensor:
    """Undoes `rfft2d`. An odd length must be given."""
    return _inverse(raw_ops.IRFFT2D, 2, input_tensor, fft_length, name)


def fft3d(input: TensorLike, name: Name = None) -> Tensor:
    """The discrete Fourier transform of complex numbers over the last three axes."""
    return raw_ops.FFT3D(input=input, name=name)


def ifft3d(input: TensorLike, name: Name = None) -> Tensor:
    """Undoes `fft3d`."""
    return raw_ops.IFFT3D(input=input, name=name)


def rfft3d(input_tensor: TensorLike, fft_length: TensorLike = None, name: Name = None) -> Tensor:
    """The non-redundant half of `fft3d` of reals, which are cut or padded to `fft_length`."""
    return _forward(raw_ops.RFFT3D, 3, input_tensor, fft_length, name)


def irfft3d(input_tensor: TensorLike, fft_length: TensorLike = None, name: Name = None) -> Tensor:
    """Undoes `rfft3d`. An odd length must be given."""
    return _inverse(raw_ops.IRFFT3D, 3, input_tensor, fft_length, name)


def _shift(x: TensorLike, axes: Any, direction: int, name: Name) -> Tensor:
    x = convert_to_tensor(x)
    axes = range(known_rank(x, "shifting every axis")) if axes is None else np.ravel(axes).tolist()
    return array.roll(x, [direction * (dim_of(x, axis) // 2) for axis in axes], list(axes), name)


def fftshift(x: TensorLike, axes: Any = None, name: Name = None) -> Tensor:
    """Moves the zero frequency to the middle of the given axes, or of all."""
    return _shift(x, axes, 1, name)


def ifftshift(x: TensorLike, axes: Any = None, name: Name = None) -> Tensor:
    """Undoes `fftshift`."""
    return _shift(x, axes, -1, name)


def _turned(x: Tensor, angles: Tensor) -> Tensor:
    """`x * exp(1j * angles)`."""
    wide = dtypes.complex64 if angles.dtype is dtypes.float32 else dtypes.complex128
    turns = raw_ops.Complex(real=raw_ops.Cos(x=angles), imag=raw_ops.Sin(x=angles), Tout=wide)
    return cast(x, wide) * turns


def dct(
    input: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: Name = None,
) -> Tensor:
    """The discrete cosine transform of type 1 to 4 along the last axis, cut or padded to `n`."""
    if axis != -1:
        raise NotImplementedError(f"axis must be -1, not {axis}")
    one_of("type", type, (1, 2, 3, 4))
    one_of("norm", norm, (None,) if type == 1 else (None, "ortho"))
    if n is not None and n < 1:
        raise ValueError(f"n is {n}, but must be positive")
    with op_scope(name, "dct"):
        x = convert_to_tensor(input)
        if n is not None:
            x = padded_to(x, [n])[..., :n]
        size = dim_of(x, -1) if n is None else n
        if type == 1:
            if isinstance(size, int) and size < 2:
                raise ValueError("a transform of type 1 needs at least two elements")
            return real(rfft(array.concat([x, x[..., -2:0:-1]], -1)))
        length = cast(size, x.dtype)
        if type == 4:
            result = dct(padded_to(x, [2 * size]))
            return result[..., 1::2] * (raw_ops.Rsqrt(x=2 * length) if norm else 1)
        steps = cast(creation.range(size), x.dtype)
        angles = steps * (math.pi / 2) / length
        # The first coefficient is the one whose basis vector is longer.
        ortho = raw_ops.Rsqrt(x=raw_ops.SelectV2(condition=steps > 0, t=2 * length, e=4 * length))
        if type == 2:
            result = 2 * real(_turned(rfft(x, [2 * size])[..., :size], -angles))
            return result * ortho if norm else result
        if norm:
            x = x * raw_ops.SelectV2(condition=steps > 0, t=ortho, e=2 * ortho)
        return irfft(_turned(x * 2 * length, angles), [2 * size])[..., :size]


def idct(
    input: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: Name = None,
) -> Tensor:
    """The transpose of `dct`. With `norm="ortho"` it is the inverse."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)
