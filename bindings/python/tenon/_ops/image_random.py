"""Random changes to images, each with a stateless twin that takes a seed of two integers."""

from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import array, debugging, image_color as color, indexing
from tenon._ops.base import Name, TensorLike, op_scope, rank_of, static_ints, with_shape
from tenon._ops.image_geometry import images_of_any_rank
from tenon._ops.random import uniform
from tenon._ops.stateless_random import stateless_uniform


def _flip(draw: Any, seed: Any, image: TensorLike, axis: int) -> Tensor:
    x = images_of_any_rank(image)
    numbers = draw(array.shape(x)[:-3], minval=0, maxval=1.0, seed=seed)[..., None, None, None]
    # TensorFlow flips one image for a low number, and the members of a batch for high ones.
    flips = raw_ops.Equal(x=numbers > 0.5, y=rank_of(x) > 3)
    return with_shape(indexing.where(flips, array.reverse(x, [axis]), x), x.shape)


def _delta(draw: Any, seed: Any, largest: float, limit: float = float("inf")) -> Any:
    if not 0 <= largest <= limit:
        raise ValueError(f"max_delta is {largest}, but must be in [0, {limit}]")
    return draw([], minval=-largest, maxval=largest, seed=seed)


def _factor(draw: Any, seed: Any, lower: float, upper: float) -> Any:
    if not 0 <= lower < upper:
        raise ValueError(f"the bounds {lower} and {upper} must ascend, and not be negative")
    return draw([], minval=lower, maxval=upper, seed=seed)


def _quality(draw: Any, seed: Any, lower: int, upper: int) -> Any:
    if not 0 <= lower < upper <= 100:
        raise ValueError(f"the qualities {lower} and {upper} must ascend within [0, 100]")
    return draw([], minval=lower, maxval=upper, dtype=dtypes.int32, seed=seed)


def _crop(draw: Any, seed: Any, value: TensorLike, size: TensorLike, name: Name) -> Tensor:
    with op_scope(name, "random_crop") as name:
        x, sizes = convert_to_tensor(value), convert_to_tensor(size, dtypes.int32)
        room = array.shape(x) - sizes
        check = debugging.assert_non_negative(room, "the crop must fit within the value")
        room = debugging.after([check], room)
        numbers = draw(array.shape(room), maxval=dtypes.int32.max, dtype=dtypes.int32, seed=seed)
        cropped = raw_ops.Slice(input=x, begin=numbers % (room + 1), size=sizes, name=name)
        return with_shape(cropped, static_ints(size))


def random_flip_left_right(image: TensorLike, seed: int | None = None) -> Tensor:
    """Mirrors each image along the width, half of the time."""
    return _flip(uniform, seed, image, -2)


def stateless_random_flip_left_right(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_left_right`, decided by `seed` alone."""
    return _flip(stateless_uniform, seed, image, -2)


def random_flip_up_down(image: TensorLike, seed: int | None = None) -> Tensor:
    """Mirrors each image along the height, half of the time."""
    return _flip(uniform, seed, image, -3)


def stateless_random_flip_up_down(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_up_down`, decided by `seed` alone."""
    return _flip(stateless_uniform, seed, image, -3)


def random_brightness(image: TensorLike, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_brightness` by up to `max_delta` either way."""
    return color.adjust_brightness(image, _delta(uniform, seed, max_delta))


def stateless_random_brightness(image: TensorLike, max_delta: float, seed: TensorLike) -> Tensor:
    """`random_brightness`, decided by `seed` alone."""
    return color.adjust_brightness(image, _delta(stateless_uniform, seed, max_delta))


def random_hue(image: TensorLike, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_hue` by up to `max_delta`, at most 0.5, either way."""
    return color.adjust_hue(image, _delta(uniform, seed, max_delta, 0.5))


def stateless_random_hue(image: TensorLike, max_delta: float, seed: TensorLike) -> Tensor:
    """`random_hue`, decided by `seed` alone."""
    return color.adjust_hue(image, _delta(stateless_uniform, seed, max_delta, 0.5))


def random_contrast(
    image: TensorLike, lower: float, upper: float, seed: int | None = None
) -> Tensor:
    """`adjust_contrast` by a factor in [lower, upper)."""
    return color.adjust_contrast(image, _factor(uniform, seed, lower, upper))


def stateless_random_contrast(
    image: TensorLike, lower: float, upper: float, seed: TensorLike
) -> Tensor:
    """`random_contrast`, decided by `seed` alone."""
    return color.adjust_contrast(image, _factor(stateless_uniform, seed, lower, upper))


def random_saturation(
    image: TensorLike, lower: float, upper: float, seed: int | None = None
) -> Tensor:
    """`adjust_saturation` by a factor in [lower, upper)."""
    return color.adjust_saturation(image, _factor(uniform, seed, lower, upper))


def stateless_random_saturation(
    image: TensorLike, lower: float, upper: float, seed: TensorLike = None
) -> Tensor:
    """`random_saturation`, decided by `seed` alone."""
    return color.adjust_saturation(image, _factor(stateless_uniform, seed, lower, upper))


def random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """`adjust_jpeg_quality` to a quality between the two."""
    return color.adjust_jpeg_quality(
        image, _quality(uniform, seed, min_jpeg_quality, max_jpeg_quality)
    )


def stateless_random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: TensorLike
) -> Tensor:
    """`random_jpeg_quality`, decided by `seed` alone."""
    return color.adjust_jpeg_quality(
        image, _quality(stateless_uniform, seed, min_jpeg_quality, max_jpeg_quality)
    )


def random_crop(
    value: TensorLike, size: TensorLike, seed: int | None = None, name: Name = None
) -> Tensor:
    """A block of `size` from a random place in a tensor of any rank."""
    return _crop(uniform, seed, value, size, name)


def stateless_random_crop(
    value: TensorLike, size: TensorLike, seed: TensorLike, name: Name = None
) -> Tensor:
    """`random_crop`, decided by `seed` alone."""
    return _crop(stateless_uniform, seed, value, size, name)
