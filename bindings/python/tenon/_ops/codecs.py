"""Files, and the encodings of images, sound, text and tensors."""

import os
from collections.abc import Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops.base import DTypeLike, Name, TensorLike, op_scope
from tenon._ops.image_color import convert_image_dtype


def _path(filename: Any) -> Any:
    return os.fspath(filename) if isinstance(filename, os.PathLike) else filename


def read_file(filename: TensorLike, name: Name = None) -> Tensor:
    """A file's contents, as a string scalar."""
    return raw_ops.ReadFile(filename=_path(filename), name=name)


def write_file(filename: TensorLike, contents: TensorLike, name: Name = None) -> Any:
    """Writes a string scalar to a file, making its folder if need be."""
    return raw_ops.WriteFile(filename=_path(filename), contents=contents, name=name)


def serialize_tensor(tensor: TensorLike, name: Name = None) -> Tensor:
    """A string scalar with the tensor as a TensorProto."""
    return raw_ops.SerializeTensor(tensor=tensor, name=name)


def parse_tensor(serialized: TensorLike, out_type: DTypeLike, name: Name = None) -> Tensor:
    """Undoes `serialize_tensor`."""
    return raw_ops.ParseTensor(serialized=serialized, out_type=out_type, name=name)


def encode_base64(input: TensorLike, pad: bool = False, name: Name = None) -> Tensor:
    """Each string in web-safe Base64."""
    return raw_ops.EncodeBase64(input=input, pad=pad, name=name)


def decode_base64(input: TensorLike, name: Name = None) -> Tensor:
    """Undoes `encode_base64`."""
    return raw_ops.DecodeBase64(input=input, name=name)


def decode_raw(
    input_bytes: TensorLike,
    out_type: DTypeLike,
    little_endian: bool = True,
    fixed_length: TensorLike = None,
    name: Name = None,
) -> Tensor:
    """Reads each string as a vector of numbers, after cutting or padding it to `fixed_length`."""
    attrs: dict[str, Any] = {"out_type": out_type, "little_endian": little_endian, "name": name}
    if fixed_length is None:
        return raw_ops.DecodeRaw(bytes=input_bytes, **attrs)
    return raw_ops.DecodePaddedRaw(input_bytes=input_bytes, fixed_length=fixed_length, **attrs)


def decode_csv(
    records: TensorLike,
    record_defaults: Sequence[TensorLike],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: Name = None,
) -> list[Tensor]:
    """A tensor for each column, with the dtype of its default. An empty default means required."""
    if select_cols is not None:
        if list(select_cols) != sorted(set(select_cols)) or min(select_cols) < 0:
            raise ValueError(f"select_cols must ascend from 0 or more, not {select_cols}")
        if len(select_cols) != len(record_defaults):
            raise ValueError("select_cols and record_defaults must be equally long")
    return list(raw_ops.DecodeCSV(**locals()))


def decode_wav(
    contents: TensorLike, desired_channels: int = -1, desired_samples: int = -1, name: Name = None
) -> Any:
    """A 16-bit WAV file's `audio`, as [samples, channels] in [-1, 1], and `sample_rate`."""
    return raw_ops.DecodeWav(**locals())


def decode_jpeg(
    contents: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: Name = None,
) -> Tensor:
    """The uint8 pixels of a JPEG, made `ratio` times smaller. 0 channels means the file's own."""
    return raw_ops.DecodeJpeg(**locals())


def decode_and_crop_jpeg(
    contents: TensorLike,
    crop_window: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: Name = None,
) -> Tensor:
    """`decode_jpeg` of just the window [y, x, height, width]."""
    return raw_ops.DecodeAndCropJpeg(**locals())


def decode_png(
    contents: TensorLike, channels: int = 0, dtype: DTypeLike = dtypes.uint8, name: Name = None
) -> Tensor:
    """The uint8 or uint16 pixels of a PNG. 0 channels means the file's own."""
    return raw_ops.DecodePng(**locals())


def decode_bmp(contents: TensorLike, channels: int = 0, name: Name = None) -> Tensor:
    """The uint8 pixels of a BMP."""
    return raw_ops.DecodeBmp(**locals())


def decode_gif(contents: TensorLike, name: Name = None) -> Tensor:
    """The frames of a GIF, as [frames, height, width, 3]."""
    return raw_ops.DecodeGif(**locals())


def decode_image(
    contents: TensorLike,
    channels: int | None = None,
    dtype: DTypeLike = dtypes.uint8,
    name: Name = None,
    expand_animations: bool = True,
) -> Tensor:
    """The pixels of a BMP, GIF, JPEG or PNG. A GIF has an axis of frames, if that is asked for."""
    with op_scope(name, "decode_image"):
        is_native = dtypes.as_dtype(dtype) in (dtypes.uint8, dtypes.uint16, dtypes.float32)
        pixels = raw_ops.DecodeImage(
            contents=contents,
            channels=channels,
            dtype=dtype if is_native else dtypes.uint16,
            expand_animations=expand_animations,
        )
        return convert_image_dtype(pixels, dtype)


def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: Name = None,
) -> Tensor:
    """A JPEG of uint8 pixels with one or three channels."""
    return raw_ops.EncodeJpeg(**locals())


def encode_png(image: TensorLike, compression: int = -1, name: Name = None) -> Tensor:
    """A PNG of uint8 or uint16 pixels with one to four channels."""
    return raw_ops.EncodePng(**locals())


def extract_jpeg_shape(
    contents: TensorLike, output_type: DTypeLike = dtypes.int32, name: Name = None
) -> Tensor:
    """The height, width and channels of a JPEG, from its header alone."""
    return raw_ops.ExtractJpegShape(**locals())


def is_jpeg(contents: TensorLike, name: Name = None) -> Tensor:
    """Whether the string starts as a JPEG does."""
    start = raw_ops.Substr(input=convert_to_tensor(contents, dtypes.string), pos=0, len=3)
    return raw_ops.Equal(x=start, y=b"\xff\xd8\xff", name=name)
