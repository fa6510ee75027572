"""Frames, windows and spectrograms."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import array, creation, fourier, indexing, reductions, segments
from tenon._ops.base import (
    Dim,
    DTypeLike,
    Name,
    TensorLike,
    dim_of,
    one_of,
    op_scope,
    replace_last_axes,
    static_value,
    with_shape,
)
from tenon._ops.casting import cast
from tenon._ops.products import tensordot

Window: TypeAlias = Callable[..., Tensor] | None


def _size(value: TensorLike) -> Dim:
    known = static_value(value)
    if known is not None and known.ndim:
        raise ValueError(f"expected a scalar length, but got shape {known.shape}")
    return cast(value, dtypes.int32) if known is None else int(known)


def _at_least(value: Dim, least: int) -> Dim:
    return max(value, least) if isinstance(value, int) else raw_ops.Maximum(x=value, y=least)


def _positions(count: Dim, length: Dim, step: Dim) -> Tensor:
    """The place in the signal of each sample of each frame."""
    places = creation.range(count)[:, None] * step + creation.range(length)
    return with_shape(places, [each if isinstance(each, int) else None for each in (count, length)])


def frame(
    signal: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    pad_end: bool = False,
    pad_value: TensorLike = 0,
    axis: int = -1,
    name: Name = None,
) -> Tensor:
    """Replaces `axis` by two: the frames that start every `frame_step`, and their samples."""
    with op_scope(name, "frame"):
        x, length, step = convert_to_tensor(signal), _size(frame_length), _size(frame_step)
        x.shape.with_rank_at_least(1)
        axis = int(static_value(axis))
        size = dim_of(x, axis)
        count = -(-size // step) if pad_end else _at_least(1 + (size - length) // step, 0)
        places = _positions(count, length, step)
        if pad_end:
            beyond = indexing.gather(creation.ones_like(x), [0], axis=axis) * pad_value
            x, places = array.concat([x, beyond], axis), raw_ops.Minimum(x=places, y=size)
        return indexing.gather(x, places, axis=axis)


def overlap_and_add(signal: TensorLike, frame_step: TensorLike, name: Name = None) -> Tensor:
    """Adds up the frames in the last two axes, each placed `frame_step` after the one before."""
    with op_scope(name, "overlap_and_add"):
        x, step = convert_to_tensor(signal), _size(frame_step)
        x.shape.with_rank_at_least(2)
        count, length = dim_of(x, -2), dim_of(x, -1)
        total = (count - 1) * step + length
        samples = array.transpose(array.reshape(x, [-1, count * length]))
        places = array.reshape(_positions(count, length, step), [-1])
        sums = segments.unsorted_segment_sum(samples, places, total)
        return replace_last_axes(x, 2, [total], array.transpose(sums))


def _window(
    length: TensorLike, dtype: DTypeLike, shape: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """Evaluates `shape` at each place and the length. A window of one sample is 1."""
    if not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"a window needs a float dtype, not {dtype!r}")
    size = _size(length)
    values = shape(cast(creation.range(size), dtype), cast(size, dtype))
    return with_shape(
        indexing.where(size > 1, values, 1), [size if isinstance(size, int) else None]
    )


def _raised_cosine(
    length: TensorLike, periodic: TensorLike, dtype: DTypeLike, level: float
) -> Tensor:
    def shape(places: Tensor, size: Tensor) -> Tensor:
        # As in TensorFlow, a window of odd length is symmetric even if it is called periodic.
        period = size - 1 + cast(periodic, dtype) * (1 - size % 2)
        return level - (1 - level) * raw_ops.Cos(x=math.tau * places / period)

    return _window(length, dtype, shape)


def hann_window(
    window_length: TensorLike,
    periodic: bool = True,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
) -> Tensor:
    """A raised cosine that falls to 0."""
    with op_scope(name, "hann_window"):
        return _raised_cosine(window_length, periodic, dtype, 0.5)


def hamming_window(
    window_length: TensorLike,
    periodic: bool = True,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
) -> Tensor:
    """A raised cosine that falls to 0.08."""
    with op_scope(name, "hamming_window"):
        return _raised_cosine(window_length, periodic, dtype, 0.54)


def kaiser_window(
    window_length: TensorLike,
    beta: TensorLike = 12.0,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
) -> Tensor:
    """A Kaiser window, which is narrower for a larger `beta`."""

    def shape(places: Tensor, size: Tensor) -> Tensor:
        peak = cast(beta, dtype)
        x = peak * raw_ops.Sqrt(x=raw_ops.Relu(features=1 - (2 * places / (size - 1) - 1) ** 2))
        return raw_ops.Exp(x=x - peak) * raw_ops.BesselI0e(x=x) / raw_ops.BesselI0e(x=peak)

    with op_scope(name, "kaiser_window"):
        return _window(window_length, dtype, shape)


def kaiser_bessel_derived_window(
    window_length: TensorLike,
    beta: TensorLike = 12.0,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
) -> Tensor:
    """A window for overlapping transforms, made from the running sum of a Kaiser window."""
    with op_scope(name, "kaiser_bessel_derived_window"):
        sums = reductions.cumsum(kaiser_window(_size(window_length) // 2 + 1, beta, dtype))
        half = raw_ops.Sqrt(x=sums[:-1] / sums[-1])
        return array.concat([half, half[::-1]], 0)


def vorbis_window(
    window_length: TensorLike, dtype: DTypeLike = dtypes.float32, name: Name = None
) -> Tensor:
    """The power-complementary window of the Vorbis codec."""

    def shape(places: Tensor, size: Tensor) -> Tensor:
        return raw_ops.Sin(x=math.pi / 2 * raw_ops.Sin(x=math.pi * (places + 0.5) / size) ** 2)

    with op_scope(name, "vorbis_window"):
        return _window(window_length, dtype, shape)


def _fft_length(given: TensorLike, frame_length: Dim) -> Dim:
    if given is not None:
        return _size(given)
    if isinstance(frame_length, int):
        return 1 << (frame_length - 1).bit_length()
    powers = convert_to_tensor([1 << bit for bit in range(31)])
    return powers[reductions.argmax(cast(powers >= frame_length, dtypes.int32))]


def stft(
    signals: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike = None,
    window_fn: Window = hann_window,
    pad_end: bool = False,
    name: Name = None,
) -> Tensor:
    """`rfft` of each windowed frame. The default `fft_length` is the next power of two."""
    with op_scope(name, "stft"):
        length = _size(frame_length)
        frames = frame(signals, length, frame_step, pad_end)
        if window_fn is not None:
            frames *= window_fn(length, dtype=frames.dtype)
        return fourier.rfft(frames, [_fft_length(fft_length, length)])


def inverse_stft(
    stfts: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike = None,
    window_fn: Window = hann_window,
    name: Name = None,
) -> Tensor:
    """A signal from its `stft`. With `inverse_stft_window_fn`, it is the original one."""
    with op_scope(name, "inverse_stft"):
        length = _size(frame_length)
        frames = fourier.irfft(stfts, [_fft_length(fft_length, length)])
        frames = fourier.padded_to(frames, [length])[..., :length]
        if window_fn is not None:
            frames *= window_fn(length, dtype=frames.dtype)
        return overlap_and_add(frames, frame_step)


def inverse_stft_window_fn(
    frame_step: TensorLike,
    forward_window_fn: Callable[..., Tensor] = hann_window,
    name: Name = None,
) -> Callable[..., Tensor]:
    """The `window_fn` with which `inverse_stft` undoes the forward window and the overlap."""

    def window_fn(frame_length: TensorLike, dtype: DTypeLike) -> Tensor:
        with op_scope(name, "inverse_stft_window_fn"):
            window, step = forward_window_fn(frame_length, dtype=dtype), _size(frame_step)
            phases = creation.range(_size(frame_length)) % step
            energy = segments.unsorted_segment_sum(window * window, phases, step)
            return window / indexing.gather(energy, phases)

    return window_fn


def linear_to_mel_weight_matrix(
    num_mel_bins: TensorLike = 20,
    num_spectrogram_bins: TensorLike = 129,
    sample_rate: TensorLike = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: DTypeLike = dtypes.float32,
    name: Name = None,
) -> Tensor:
    """The matrix of triangular filters that takes a spectrogram's bins to mel bands."""
    rate = static_value(sample_rate)
    if isinstance(num_mel_bins, int) and num_mel_bins <= 0:
        raise ValueError(f"num_mel_bins is {num_mel_bins}, but must be positive")
    if not 0 <= lower_edge_hertz < upper_edge_hertz <= (math.inf if rate is None else rate / 2):
        raise ValueError("the edges must ascend, between 0 and half of the sample rate")

    def mel(hertz: TensorLike) -> Tensor:
        return 1127.0 * raw_ops.Log(x=1.0 + convert_to_tensor(hertz, dtype) / 700.0)

    with op_scope(name, "linear_to_mel_weight_matrix") as name:
        nyquist = cast(sample_rate, dtype) / 2
        bins = mel(creation.linspace(0.0, nyquist, num_spectrogram_bins))[1:, None]
        edges = creation.linspace(mel(lower_edge_hertz), mel(upper_edge_hertz), num_mel_bins + 2)
        lower, center, upper = edges[:-2], edges[1:-1], edges[2:]
        slopes = raw_ops.Minimum(
            x=(bins - lower) / (center - lower), y=(upper - bins) / (upper - center)
        )
        return array.pad(raw_ops.Relu(features=slopes), [[1, 0], [0, 0]], name=name)


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: TensorLike, name: Name = None) -> Tensor:
    """The mel-frequency cepstral coefficients, from the bands along the last axis."""
    with op_scope(name, "mfccs_from_log_mel_spectrograms"):
        x = convert_to_tensor(log_mel_spectrograms)
        return fourier.dct(x) * raw_ops.Rsqrt(x=2 * cast(dim_of(x, -1), x.dtype))


def _mdct_basis(length: int, window_fn: Window, dtype: DTypeLike) -> Tensor:
    """The windowed cosines, with a row for each sample of a frame and a column for each band."""
    half = length // 2
    phases = np.outer(np.arange(length) + 0.5 + half / 2, np.arange(half) + 0.5)
    cosines = convert_to_tensor(np.cos(math.pi / half * phases), dtype)
    return cosines * (
        math.sqrt(0.5) if window_fn is None else window_fn(length, dtype=dtype)[:, None]
    )


def mdct(
    signals: TensorLike,
    frame_length: TensorLike,
    window_fn: Window = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: Name = None,
) -> Tensor:
    """The modified cosine transform of frames of a constant length that overlap by half."""
    length = _size(frame_length)
    if not isinstance(length, int) or length % 4:
        raise ValueError(f"frame_length must be a constant multiple of 4, not {frame_length}")
    one_of("norm", norm, (None, "ortho"))
    with op_scope(name, "mdct"):
        frames = frame(signals, length, length // 2, pad_end)
        scale = math.sqrt(4 / length) if norm else 2.0
        return tensordot(frames, _mdct_basis(length, window_fn, frames.dtype) * scale, 1)


def inverse_mdct(
    mdcts: TensorLike, window_fn: Window = vorbis_window, norm: str | None = None, name: Name = None
) -> Tensor:
    """Undoes `mdct`, except for the first and last half frames."""
    one_of("norm", norm, (None, "ortho"))
    with op_scope(name, "inverse_mdct"):
        x = convert_to_tensor(mdcts)
        half = dim_of(x, -1)
        if not isinstance(half, int):
            raise ValueError(f"the number of bands must be known, but the shape is {x.shape}")
        basis = _mdct_basis(2 * half, window_fn, x.dtype) * (
            math.sqrt(2 / half) if norm else 1 / half
        )
        return overlap_and_add(tensordot(x, basis, [[-1], [1]]), half)
