"""Changes to the values of pixels. The last three axes are height, width and channels."""

from collections.abc import Callable
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import array, debugging
from tenon._ops.base import DTypeLike, Name, TensorLike, op_scope, shape_of, with_shape
from tenon._ops.casting import cast, saturate_cast
from tenon._ops.products import tensordot
from tenon._ops.reductions import reduce_mean, reduce_prod, reduce_std

# Each row is what one input channel adds to the three outputs.
_TO_YIQ = [
    [0.299, 0.59590059, 0.2115],
    [0.587, -0.27455667, -0.52273617],
    [0.114, -0.32134392, 0.31119955],
]
_TO_YUV = [
    [0.299, -0.14714119, 0.61497538],
    [0.587, -0.28886916, -0.51496512],
    [0.114, 0.43601035, -0.10001026],
]
_FROM_YIQ = [
    [1, 1, 1],
    [0.95598634, -0.27201283, -1.10674021],
    [0.6208248, -0.64720424, 1.70423049],
]
_FROM_YUV = [[1, 1, 1], [0, -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0]]
_LUMINANCE = [0.2989, 0.5870, 0.1140]


def convert_image_dtype(
    image: TensorLike, dtype: DTypeLike, saturate: bool = False, name: Name = None
) -> Tensor:
    """Casts and rescales: floats span [0, 1], and integers from 0 to their largest value."""
    x, dtype = convert_to_tensor(image), dtypes.as_dtype(dtype)
    if not (dtype.is_floating or dtype.is_integer):
        raise AttributeError(f"dtype must be a float or an integer, not {dtype!r}")
    if x.dtype == dtype:
        return x
    narrow = saturate_cast if saturate else cast
    with op_scope(name, "convert_image") as name:
        if x.dtype.is_integer and dtype.is_integer:
            levels, new_levels = int(x.dtype.max) + 1, int(dtype.max) + 1
            if levels > new_levels:
                return narrow(x // (levels // new_levels), dtype, name)
            return raw_ops.Mul(x=narrow(x, dtype), y=new_levels // levels, name=name)
        if x.dtype.is_integer:
            return raw_ops.Mul(x=cast(x, dtype), y=1.0 / x.dtype.max, name=name)
        if dtype.is_integer:
            return narrow(x * (dtype.max + 0.5), dtype, name)
        return cast(x, dtype, name)


def _as_floats(
    image: TensorLike, change: Callable[[Tensor], Tensor], saturate: bool = True
) -> Tensor:
    x = convert_to_tensor(image)
    floats = x if x.dtype is dtypes.float16 else convert_image_dtype(x, dtypes.float32)
    return convert_image_dtype(change(floats), x.dtype, saturate)


def adjust_brightness(image: TensorLike, delta: TensorLike) -> Tensor:
    """Adds `delta`, on the scale where white is 1."""
    return _as_floats(image, lambda x: x + cast(delta, x.dtype))


def adjust_contrast(images: TensorLike, contrast_factor: TensorLike) -> Tensor:
    """Multiplies each pixel's distance from its channel's mean."""
    return _as_floats(
        images, lambda x: raw_ops.AdjustContrastv2(images=x, contrast_factor=contrast_factor)
    )


def adjust_gamma(image: TensorLike, gamma: TensorLike = 1, gain: TensorLike = 1) -> Tensor:
    """`gain * image ** gamma`, on the scale where white is 1."""
    if isinstance(gamma, Tensor):
        gamma = debugging.after([debugging.assert_non_negative(gamma)], gamma)
    elif gamma < 0:
        raise ValueError(f"gamma is {gamma}, but must not be negative")
    return _as_floats(image, lambda x: x**gamma * gain)


def adjust_hue(image: TensorLike, delta: TensorLike, name: Name = None) -> Tensor:
    """Rotates the hue of RGB pixels by `delta` turns, which must be in [-1, 1]."""
    if isinstance(delta, int | float) and not -1 <= delta <= 1:
        raise ValueError(f"delta is {delta}, but must be in [-1, 1]")
    with op_scope(name, "adjust_hue"):
        return _as_floats(image, lambda x: raw_ops.AdjustHue(images=x, delta=delta), False)


def adjust_saturation(
    image: TensorLike, saturation_factor: TensorLike, name: Name = None
) -> Tensor:
    """Multiplies the saturation of RGB pixels."""
    with op_scope(name, "adjust_saturation"):
        return _as_floats(
            image, lambda x: raw_ops.AdjustSaturation(images=x, scale=saturation_factor), False
        )


def adjust_jpeg_quality(
    image: TensorLike, jpeg_quality: TensorLike, dct_method: str = "", name: Name = None
) -> Tensor:
    """What is left of one image after it is stored as a JPEG of a quality from 0 to 100."""
    with op_scope(name, "adjust_jpeg_quality"):
        x = convert_to_tensor(image)
        pixels = convert_image_dtype(x, dtypes.uint8, saturate=True)
        jpeg = raw_ops.EncodeJpegVariableQuality(images=pixels, quality=jpeg_quality)
        pixels = raw_ops.DecodeJpeg(contents=jpeg, channels=x.shape[-1], dct_method=dct_method)
        return convert_image_dtype(pixels, x.dtype, saturate=True)


def per_image_standardization(image: TensorLike) -> Tensor:
    """Gives each image a mean of 0 and a variance of 1, as float32."""
    with op_scope(None, "per_image_standardization") as name:
        x = cast(image, dtypes.float32)
        x.shape.with_rank_at_least(3)
        axes = [-1, -2, -3]
        least = raw_ops.Rsqrt(x=cast(reduce_prod(shape_of(x)[-3:]), x.dtype))
        spread = raw_ops.Maximum(x=reduce_std(x, axes, True), y=least)
        return raw_ops.RealDiv(x=x - reduce_mean(x, axes, True), y=spread, name=name)


def _mixed(images: TensorLike, matrix: Any) -> Tensor:
    x = convert_to_tensor(images)
    return tensordot(x, convert_to_tensor(matrix, x.dtype), [[-1], [0]])


def rgb_to_grayscale(images: TensorLike, name: Name = None) -> Tensor:
    """The luminance of RGB pixels, as one channel."""
    with op_scope(name, "rgb_to_grayscale"):
        return _as_floats(images, lambda x: _mixed(x, _LUMINANCE)[..., None], False)


def grayscale_to_rgb(images: TensorLike, name: Name = None) -> Tensor:
    """Repeats the one channel three times."""
    x = convert_to_tensor(images)
    if x.shape.with_rank_at_least(2)[-1] not in (1, None):
        raise ValueError(f"a grayscale image has one channel, not the shape {x.shape}")
    rgb = array.concat([x, x, x], -1, name or "grayscale_to_rgb")
    return with_shape(rgb, x.shape[:-1].concatenate([3]))


def rgb_to_hsv(images: TensorLike, name: Name = None) -> Tensor:
    """Hue, saturation and value, each in [0, 1], from float RGB pixels."""
    return raw_ops.RGBToHSV(images=images, name=name)


def hsv_to_rgb(images: TensorLike, name: Name = None) -> Tensor:
    """Undoes `rgb_to_hsv`."""
    return raw_ops.HSVToRGB(images=images, name=name)


def rgb_to_yiq(images: TensorLike) -> Tensor:
    """YIQ from float RGB pixels."""
    return _mixed(images, _TO_YIQ)


def yiq_to_rgb(images: TensorLike) -> Tensor:
    """Undoes `rgb_to_yiq`."""
    return _mixed(images, _FROM_YIQ)


def rgb_to_yuv(images: TensorLike) -> Tensor:
    """YUV from float RGB pixels."""
    return _mixed(images, _TO_YUV)


def yuv_to_rgb(images: TensorLike) -> Tensor:
    """Undoes `rgb_to_yuv`."""
    return _mixed(images, _FROM_YUV)
