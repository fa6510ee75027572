"""Decoding and encoding JPEG, PNG, GIF and BMP."""

import struct
import zlib

import numpy as np
from harness import INVALID_ARGUMENT, case, graph, rand, uint8, uint16

rng = np.random.default_rng(3)


def photo(height, width, channels):
    y, x, c = np.indices((height, width, channels))
    return (120 + 90 * np.sin(y / 5 + c) * np.cos(x / 7) + rng.integers(0, 40, y.shape)).astype(
        uint8
    )


def png(width, height, bits, color_type, *chunks, interlaced=False, claimed=None):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    pixel_bits = bits * {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[color_type]
    adam7 = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    rows = b"".join(
        b"\0" + rng.bytes(-(-len(range(x, width, dx)) * pixel_bits // 8))
        for x, y, dx, dy in (adam7 if interlaced else [(0, 0, 1, 1)])
        for _ in range(y, height, dy)
    )
    header = struct.pack(
        ">IIBBBBB", *(claimed or (width, height)), bits, color_type, 0, 0, interlaced
    )
    parts = [(b"IHDR", header), *chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts)


def gif_frame(left, top, width, height, transparent=None, interlaced=False, own_palette=False):
    """With 128 colors and frequent clear codes, each code is one byte."""
    control = b"" if transparent is None else b"\x21\xf9\x04\x01\0\0" + bytes([transparent, 0])
    flags = 0x40 * interlaced | 0x86 * own_palette
    rows = [b"\x80" + rng.integers(0, 4, width, uint8).tobytes() for _ in range(height)] + [b"\x81"]
    head = struct.pack("<cHHHHB", b",", left, top, width, height, flags) + rng.bytes(
        384 * own_palette
    )
    return control + head + b"\x07" + b"".join(bytes([len(row)]) + row for row in rows) + b"\0"


def gif(*frames):
    return (
        b"GIF89a"
        + struct.pack("<HHBBB", 9, 12, 0x86, 0, 0)
        + rng.bytes(384)
        + b"".join(frames)
        + b";"
    )


def bmp(width, height, bits):
    pixels = rng.bytes((width * bits + 31) // 32 * 4 * abs(height))
    return (
        struct.pack("<2sIIIIiiHH24x", b"BM", 54 + len(pixels), 0, 54, 40, width, height, 1, bits)
        + pixels
    )


for channels in (1, 3):
    for options in ({}, {"progressive": True}, {"chroma_downsampling": False, "quality": 40}):
        image = photo(37, 50, channels)
        case("EncodeJpeg", image, **options)

        @graph(name="DecodeJpeg")
        def decode_jpeg(tf, run):
            ops = tf.raw_ops
            file = ops.EncodeJpeg(image=run.feed(image), **options)
            run([ops.DecodeJpeg(contents=file, channels=n) for n in (0, 1, 3)])
            run([ops.DecodeJpeg(contents=file, ratio=ratio) for ratio in (2, 4, 8)])
            run(ops.DecodeJpeg(contents=file, fancy_upscaling=False))
            run(
                [
                    ops.DecodeJpeg(contents=file, dct_method=f"INTEGER_{m}")
                    for m in ("FAST", "ACCURATE")
                ]
            )
            run(
                [ops.DecodeImage(contents=file, dtype=t) for t in (tf.uint8, tf.uint16, tf.float32)]
            )
            run([ops.DecodePng(contents=file), ops.DecodeGif(contents=file)])
            run([ops.ExtractJpegShape(contents=file, output_type=t) for t in (tf.int32, tf.int64)])
            run(ops.DecodeAndCropJpeg(contents=file, crop_window=[3, 18, 20, 25]))
            run(ops.DecodeAndCropJpeg(contents=file, crop_window=[2, 16, 9, 8]))
            run(ops.DecodeAndCropJpeg(contents=file, crop_window=[17, 1, 3, 5]))
            run(ops.DecodeAndCropJpeg(contents=file, crop_window=[30, 0, 20, 5]))
            run(ops.DecodeJpeg(contents=file, channels=4))
            run(ops.DecodeBmp(contents=file))
            length = tf.strings.length(file)
            for kept in (3, 100, length * 4 // 5, length - 2):
                cut = tf.strings.substr(file, 0, kept)
                run(ops.DecodeJpeg(contents=cut))
                run(ops.DecodeJpeg(contents=cut, acceptable_fraction=0.1))
                run(ops.ExtractJpegShape(contents=cut))
            cut = tf.strings.substr(file, 0, length * 4 // 5)
            if "progressive" not in options:  # The rows past the cut are not defined.
                run(
                    ops.DecodeJpeg(
                        contents=cut, try_recover_truncated=True, acceptable_fraction=0.1
                    )[:8]
                )


image = photo(9, 11, 3)
case(
    "EncodeJpeg",
    image,
    format="rgb",
    optimize_size=True,
    density_unit="cm",
    x_density=5,
    y_density=7,
    xmp_metadata="<x/>",
)
case("EncodeJpeg", image, format="grayscale")
case("EncodeJpeg", image, quality=101)
case("EncodeJpeg", image[..., :2])
case("EncodeJpeg", image[:0])
case("EncodeJpeg", image[0])
for quality in (0, 77, 101):
    case("EncodeJpegVariableQuality", image, quality)
for channels in range(1, 6):
    for t in (uint8, uint16):
        case("EncodePng", rand((5, 6, channels), t, 0, np.iinfo(t).max))
for compression in (0, 9, 10):
    case("EncodePng", image, compression=compression)
case("EncodePng", rand((2, 3, 4, 4, 3), uint8))
case("EncodePng", image[:0])
case("EncodePng", image[0])

palette = (b"PLTE", rng.bytes(48))
pngs = [
    *(png(9, 10, bits, 0) for bits in (1, 4, 8, 16)),
    *(png(9, 10, bits, color_type) for bits in (8, 16) for color_type in (2, 4, 6)),
    png(9, 10, 4, 3, palette),
    png(9, 10, 4, 3, palette, (b"tRNS", rng.bytes(9))),
    png(9, 10, 2, 0, (b"tRNS", b"\0\1")),
    png(9, 10, 8, 2, (b"gAMA", struct.pack(">I", 45455))),
    png(9, 10, 8, 2, interlaced=True),
]
for file in pngs:
    for channels in (0, 1, 3, 4):
        for t in (uint8, uint16):
            case("DecodePng", file, channels=channels, dtype=t)
    case("DecodeImage", file, dtype="float32")

still = gif(gif_frame(0, 0, 9, 12))
gifs = [
    still,
    still[:-1],
    gif(gif_frame(0, 0, 9, 12, transparent=1, interlaced=True)),
    gif(gif_frame(1, 2, 5, 6)),
    gif(
        gif_frame(0, 0, 9, 12),
        gif_frame(2, 3, 4, 5, transparent=2, own_palette=True),
        gif_frame(6, 9, 5, 5),
    ),
    gif(),
]
for file in gifs:
    case("DecodeGif", file)
    case("DecodePng", file)
    for expand in (False, True):
        case("DecodeImage", file, expand_animations=expand, dtype="float32" if expand else "uint16")
case("DecodeImage", still, channels=1)

for bits in (8, 16, 24, 32):
    for channels in (0, 1, 3, 4):
        case("DecodeBmp", bmp(5, 3, bits), channels=channels)
    case("DecodeImage", bmp(3, -2, bits))
# TensorFlow aborts when it converts a BMP itself.
case(
    "DecodeImage",
    bmp(3, 2, 24),
    dtype="float32",
    reference=lambda tf, file: tf.cast(tf.io.decode_bmp(file), tf.float32) / 255,
)
case("DecodeBmp", bmp(4, 4, 24) + b"\0\0")
case("DecodeBmp", bmp(0, 4, 24))

for op in ("DecodeJpeg", "DecodePng", "DecodeGif", "DecodeBmp", "DecodeImage", "ExtractJpegShape"):
    for file in (
        b"",
        b"not an image",
        b"\xff\xd8\xff\xe0",
        b"GIF89a",
        b"BM",
        pngs[4],
        pngs[4][:-30],
        pngs[4][:40],
        bmp(2, 2, 24),
        bmp(2, 2, 24)[:-1],
    ):
        case(op, file)
    case(op, [still])
case("DecodeAndCropJpeg", pngs[4], [0, 0, 1, 1])
case("DecodePng", pngs[4], channels=2)
case("DecodePng", png(2, 2, 8, 6, claimed=(900_000, 900_000)))
case("DecodeJpeg", pngs[4], ratio=3)
case("DecodeJpeg", pngs[4], dct_method="FLOAT")
# TensorFlow allocates what the header claims, and returns pixels that it never wrote.
case("DecodeGif", still[:-40], error=INVALID_ARGUMENT)
case(
    "DecodeGif",
    gif(struct.pack("<cHHHHB", b",", 0, 0, 20_000, 20_000, 0) + b"\x07\x01\x81\0"),
    error=INVALID_ARGUMENT,
)
