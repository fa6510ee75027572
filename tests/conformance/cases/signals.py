"""Fourier transforms and audio."""

import struct

import numpy as np
from harness import COMPLEXES, FLOATS, case, complex64, f32, i32, rand, strings

for real, complex_ in zip(FLOATS, COMPLEXES, strict=True):
    for n in (1, 2, 3, 4, 6, 8, 15, 29, 58, 64, 100, 127, 134, 400):
        # Values shrink with the length, so that one absolute tolerance suits all the sums.
        bound = n**-0.5
        case("FFT", rand((2, n), complex_, -bound, bound))
        case("IFFT", rand((2, n), complex_))
        case("RFFT", rand((2, n), real, -bound, bound), [n], Tcomplex=complex_)
        case("IRFFT", rand((2, n // 2 + 1), complex_), [n], Treal=real)
    for axes, shape, lengths in (("2D", (2, 5, 6), [4, 5]), ("3D", (2, 3, 4, 5), [2, 3, 4])):
        case("FFT" + axes, rand(shape, complex_, -0.2, 0.2))
        case("IFFT" + axes, rand(shape, complex_))
        case("RFFT" + axes, rand(shape, real, -0.2, 0.2), lengths, Tcomplex=complex_)
        case("IRFFT" + axes, rand(shape, complex_), lengths, Treal=real)

case("FFT", rand(100003, complex64, -0.003, 0.003))
case("RFFT", rand((300, 256), low=-0.1, high=0.1), [256])
case("IRFFT2D", rand((3, 70, 40), complex64), [67, 64])
for shape in ((17, 33), (40, 2), (3, 9000)):
    case("IFFT2D", rand(shape, complex64))
case("FFT2D", rand((1, 2, 1, 2, 1, 3), complex64))
for shape in ((), (0,), (0, 4), (4,)):
    case("FFT", rand(shape, complex64))
    case("IFFT2D", rand(shape, complex64))
for shape, lengths in (((8,), [9]), ((8,), [-1]), ((8,), [4, 4]), ((0, 8), [8]), ((), [1])):
    case("RFFT", rand(shape), i32(lengths))
case("IRFFT", rand(4, complex64), [8])
case("IRFFT", rand(4, complex64), [0], reference=lambda tf, *_: f32([]))  # TensorFlow aborts.
case("RFFT2D", rand((3, 4)), [4, 4])
case("RFFT", rand(4), [4], Tcomplex="complex128")

for shape, window, stride in (
    ((100, 2), 16, 5), ((100, 1), 30, 40), ((7, 3), 2, 1), ((2000, 1), 480, 160), ((10, 1), 16, 4),
    ((0, 1), 4, 1), ((8, 0), 4, 1), ((8, 1), 1, 1), ((8, 1), 4, 0), ((8,), 4, 1),
):  # fmt: skip
    case("AudioSpectrogram", rand(shape), window_size=window, stride=stride)
case("AudioSpectrogram", rand((64, 2)), window_size=10, stride=3, magnitude_squared=True)

for attrs in (
    {},
    {"lower_frequency_limit": 0.0, "upper_frequency_limit": 8000.0},
    {"filterbank_channel_count": 200, "dct_coefficient_count": 40},
    {"filterbank_channel_count": 1, "dct_coefficient_count": 1},
    {"upper_frequency_limit": 9000.0},
    {"upper_frequency_limit": 10.0},
    {"lower_frequency_limit": -1.0},
    {"dct_coefficient_count": 41},
):
    case("Mfcc", rand((2, 3, 257), low=0, high=50), 16000, **attrs)
case("Mfcc", f32(np.zeros((1, 2, 65))), 8000)
for shape, rate in (((1, 0, 9), 8000), ((1, 2, 1), 8000), ((1, 2, 9), 0), ((2, 9), 8000)):
    case("Mfcc", rand(shape, low=0), rate)


def chunk(tag, body):
    return tag + struct.pack("<I", len(body)) + body


def wav(
    channels=2, encoding=1, bits=16, frame=4, extension=b"", before=b"", between=b"", after=b""
):
    header = struct.pack("<HHIIHH", encoding, channels, 8000, 8000 * frame, frame, bits)
    data = chunk(b"data", struct.pack("<6h", 0, 1, -1, 32767, -32768, 1234))
    return chunk(
        b"RIFF", b"WAVE" + before + chunk(b"fmt ", header + extension) + between + data + after
    )


for channels, samples in ((-1, -1), (1, 2), (3, 5), (0, -1), (-1, 0), (-2, -1), (-1, -2)):
    case("DecodeWav", strings(wav()), desired_channels=channels, desired_samples=samples)
for contents in (
    wav(channels=1, frame=2),
    wav(extension=b"\0\0"),
    wav(extension=b"\0" * 4),
    wav(before=chunk(b"JUNK", b"1234")),
    wav(between=chunk(b"LIST", b"1234"), after=chunk(b"id3 ", b"12")),
    wav(after=chunk(b"id3 ", b"1234")[:-2]),
    wav(after=chunk(b"data", b"1234")),
    wav(encoding=3),
    wav(bits=8),
    wav(channels=0),
    wav(frame=6),
    b"RIFX" + wav()[4:],
    *(wav()[:size] for size in (0, 10, 30, 36, 42, 50)),
):
    case("DecodeWav", strings(contents))
case("DecodeWav", strings([wav(), wav()]))
