"""Resizing, cropping and turning one image of rank 3, or a batch of rank 4."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core.context import graph_scope
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import array, debugging
from tenon._ops.base import (
    Dim,
    Name,
    TensorLike,
    choose,
    dim_of,
    one_of,
    op_scope,
    rank_of,
    static_ints,
    static_value,
    with_shape,
)
from tenon._ops.casting import cast


class ResizeMethod:
    """The ways in which `resize` can interpolate."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


def images_of_any_rank(image: TensorLike) -> Tensor:
    x = convert_to_tensor(image)
    if x.shape.rank not in (3, 4, None):
        raise ValueError(f"an image has rank 3 and a batch rank 4, but the shape is {x.shape}")
    return x


def checked_image(image: TensorLike) -> Tensor:
    """The tensor, which must be one image if its rank is not known."""
    x = images_of_any_rank(image)
    return array.ensure_shape(x, [None] * 3) if x.shape.rank is None else x


def on_batch(image: TensorLike, change: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a function of batches to a batch or to one image."""
    x = checked_image(image)
    return change(x) if x.shape.rank == 4 else array.squeeze(change(array.expand_dims(x, 0)), [0])


def _number(value: TensorLike) -> Dim:
    known = static_value(value)
    return cast(value, dtypes.int32) if known is None else int(known)


def _sizes(x: Tensor) -> tuple[Dim, Dim]:
    return dim_of(x, -3), dim_of(x, -2)


def _requiring(x: Tensor, values: Sequence[Dim], message: str) -> Tensor:
    """`x`, provided that none of `values` is negative."""
    if any(isinstance(value, int) and value < 0 for value in values):
        raise ValueError(message)
    unknown = [value for value in values if not isinstance(value, int)]
    return debugging.after([debugging.assert_non_negative(unknown, message)], x) if unknown else x


def _sized(x: Tensor, like: Tensor, height: Dim, width: Dim) -> Tensor:
    sizes = [size if isinstance(size, int) else None for size in (height, width)]
    return with_shape(x, [*like.shape[:-3], *sizes, like.shape[-1]])


def flip_left_right(image: TensorLike) -> Tensor:
    """Mirrors along the width."""
    return array.reverse(images_of_any_rank(image), [-2])


def flip_up_down(image: TensorLike) -> Tensor:
    """Mirrors along the height."""
    return array.reverse(images_of_any_rank(image), [-3])


def transpose(image: TensorLike, name: Name = None) -> Tensor:
    """Exchanges height and width."""
    x = images_of_any_rank(image)
    order = choose(
        rank_of(x) > 3,
        lambda: convert_to_tensor([0, 2, 1, 3]),
        lambda: convert_to_tensor([1, 0, 2]),
    )
    return array.transpose(x, order, name=name)


def rot90(image: TensorLike, k: TensorLike = 1, name: Name = None) -> Tensor:
    """Turns anticlockwise by `k` quarter turns."""
    with op_scope(name, "rot90"):
        x, turns = images_of_any_rank(image), _number(k) % 4
        x = choose(turns >= 2, lambda: array.reverse(x, [-3, -2]), lambda: x)
        turned: Tensor = choose(turns % 2 > 0, lambda: transpose(flip_left_right(x)), lambda: x)
        return turned


def crop_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
) -> Tensor:
    """The rectangle of the target size whose top left corner is at the offsets."""
    with op_scope(None, "crop_to_bounding_box"):
        x = checked_image(image)
        top, left, rows, columns = map(
            _number, (offset_height, offset_width, target_height, target_width)
        )
        height, width = _sizes(x)
        margins = [top, left, rows - 1, columns - 1, height - top - rows, width - left - columns]
        x = _requiring(x, margins, "the box must lie within the image, and not be empty")
        return _sized(x[..., top : top + rows, left : left + columns, :], x, rows, columns)


def pad_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
) -> Tensor:
    """Places the image at the offsets within zeros of the target size."""
    with op_scope(None, "pad_to_bounding_box"):
        x = checked_image(image)
        top, left, rows, columns = map(
            _number, (offset_height, offset_width, target_height, target_width)
        )
        height, width = _sizes(x)
        bottom, right = rows - top - height, columns - left - width
        x = _requiring(x, [top, left, bottom, right], "the image must lie within the target")
        paddings = [[0, 0], [top, bottom], [left, right], [0, 0]][-len(x.shape) :]
        return _sized(array.pad(x, paddings), x, rows, columns)


def central_crop(image: TensorLike, central_fraction: TensorLike) -> Tensor:
    """The middle `central_fraction` of the height and of the width."""
    known = static_value(central_fraction)
    if known is not None and not 0 < known <= 1:
        raise ValueError(f"central_fraction is {known}, but must be in (0, 1]")

    def margin(size: Dim) -> Dim:
        if known is not None and isinstance(size, int):
            return int((size - size * float(known)) / 2)
        length = cast(size, dtypes.float64)
        share = cast(central_fraction, length.dtype) if known is None else float(known)
        return cast((length - length * share) / 2, dtypes.int32)

    x = checked_image(image)
    height, width = _sizes(x)
    top, left = margin(height), margin(width)
    return crop_to_bounding_box(x, top, left, height - 2 * top, width - 2 * left)


def _at_least_zero(value: Dim) -> Dim:
    return max(value, 0) if isinstance(value, int) else raw_ops.Maximum(x=value, y=0)


def resize_with_crop_or_pad(
    image: TensorLike, target_height: TensorLike, target_width: TensorLike
) -> Tensor:
    """Crops or pads evenly on both sides, to the target size."""
    x = checked_image(image)
    targets = [_number(target_height), _number(target_width)]
    growth = [target - size for target, size in zip(targets, _sizes(x))]
    kept = [target - _at_least_zero(more) for target, more in zip(targets, growth)]
    top, left = (_at_least_zero(-more // 2) for more in growth)
    x = crop_to_bounding_box(x, top, left, *kept)
    top, left = (_at_least_zero(more // 2) for more in growth)
    return pad_to_bounding_box(x, top, left, *targets)


def resize_using(
    op: Callable[[Tensor, Tensor], Tensor], images: TensorLike, size: TensorLike, keep_aspect: bool
) -> Tensor:
    """Checks the arguments of a resize, and runs `op` on a batch and the final size."""
    if convert_to_tensor(images).shape.rank is None:
        raise ValueError("resizing needs images whose rank is known")
    try:
        target = convert_to_tensor(size, dtypes.int32)
    except (TypeError, ValueError):
        raise ValueError(f"size must be two int32 values, not {size!r}") from None
    if not target.shape.is_compatible_with([2]):
        raise ValueError(f"size must be a height and a width, but has shape {target.shape}")
    static = static_ints(size) or [None, None]

    def on_images(x: Tensor) -> Tensor:
        if not keep_aspect:
            return _sized(op(x, target), x, *static)
        with computed_now([*_sizes(x), *static]):
            sizes = cast(list(_sizes(x)), dtypes.float32)
            wanted = cast(target if None in static else static, dtypes.float32)
            factor = raw_ops.Min(input=wanted / sizes, axis=0)
            fitted = cast(raw_ops.Round(x=factor * sizes), dtypes.int32)
        return op(x, fitted)

    return on_batch(images, on_images)


def computed_now(values: Sequence[Any]) -> AbstractContextManager[Any]:
    """Runs ops at once if `values` are all known, so that a graph knows the results too."""
    return graph_scope(None) if all(isinstance(each, int) for each in values) else nullcontext()


def resize(
    images: TensorLike,
    size: TensorLike,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: Name = None,
) -> Tensor:
    """Interpolates to `size`, or to the largest that fits in it. All but "nearest" give float32."""
    one_of("method", method, [value for key, value in vars(ResizeMethod).items() if key.isupper()])

    def op(x: Tensor, target: Tensor) -> Tensor:
        if method == "nearest":
            return raw_ops.ResizeNearestNeighbor(images=x, size=target, half_pixel_centers=True)
        if method == "area":
            return raw_ops.ResizeArea(images=x, size=target)
        if method in ("bilinear", "bicubic") and not antialias:
            plain = raw_ops.ResizeBilinear if method == "bilinear" else raw_ops.ResizeBicubic
            return plain(images=x, size=target, half_pixel_centers=True)
        return raw_ops.ScaleAndTranslate(
            images=x,
            size=target,
            scale=cast(target, dtypes.float32) / cast(list(_sizes(x)), dtypes.float32),
            translation=[0.0, 0.0],
            kernel_type={"bilinear": "triangle", "bicubic": "keyscubic"}.get(method, method),
            antialias=antialias,
        )

    with op_scope(name, "resize"):
        return resize_using(op, images, size, preserve_aspect_ratio)


def pad_after(resizer: Callable[..., Tensor], image: TensorLike, rows: Any, columns: Any) -> Tensor:
    """Resizes with `resizer` until the image just fits the target, and pads the rest."""
    x, targets = checked_image(image), [_number(rows), _number(columns)]
    x = _requiring(x, [target - 1 for target in targets], "the target size must be positive")
    sizes, wanted = cast(list(_sizes(x)), dtypes.float32), cast(targets, dtypes.float32)
    fitted = sizes / raw_ops.Max(input=sizes / wanted, axis=0)
    margins = _at_least_zero(cast(raw_ops.Floor(x=(wanted - fitted) / 2), dtypes.int32))
    x = resizer(x, cast(raw_ops.Floor(x=fitted), dtypes.int32))
    return pad_to_bounding_box(x, margins[0], margins[1], *targets)


def resize_with_pad(
    image: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resizes without distortion until the image just fits the target, and pads the rest."""
    resizer = functools.partial(resize, method=method, antialias=antialias)
    return pad_after(resizer, image, target_height, target_width)


def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: TensorLike,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: Name = None,
) -> Tensor:
    """Samples each box [y1, x1, y2, x2], in fractions of its image, at `crop_size`."""
    return raw_ops.CropAndResize(
        image=image,
        boxes=boxes,
        box_ind=box_indices,
        crop_size=crop_size,
        method=method,
        extrapolation_value=extrapolation_value,
        name=name,
    )


def extract_glimpse(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: Name = None,
) -> Tensor:
    """A window of `size` from each image, filled with `noise` where it lies outside."""
    return raw_ops.ExtractGlimpseV2(
        input=input,
        size=size,
        offsets=offsets,
        centered=centered,
        normalized=normalized,
        uniform_noise=False,
        noise=noise,
        name=name,
    )


def extract_patches(
    images: TensorLike,
    sizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    name: Name = None,
) -> Tensor:
    """Gathers each sliding window into the channels."""
    return raw_ops.ExtractImagePatches(
        images=images, ksizes=sizes, strides=strides, rates=rates, padding=padding, name=name
    )
