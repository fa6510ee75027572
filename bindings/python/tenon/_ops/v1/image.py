"""Image functions of TensorFlow 1, whose resizing aligns the pixels' corners, not their centres."""

import functools
from typing import Any

from tenon import raw_ops
from tenon._core.tensor import Tensor
from tenon._ops import image_analysis, image_geometry
from tenon._ops.base import Name, TensorLike, either, one_of, op_scope, static_ints


class ResizeMethod:
    """The ways in which `resize` can interpolate."""

    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


def resize(
    images: TensorLike,
    size: TensorLike,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: Name = None,
) -> Tensor:
    """Interpolates to `size`. Images that already have it come back as they are."""
    names = ["bilinear", "nearest", "bicubic", "area"]
    one_of("method", method, [*range(4), *names])
    functions: Any = (resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area)
    function = functions[names.index(method) if method in names else method]

    def op(x: Tensor, target: Tensor) -> Tensor:
        is_same = x.shape[1:3].is_fully_defined() and x.shape[1:3].as_list() == static_ints(target)
        return x if is_same else function(x, target, align_corners)

    with op_scope(name, "resize"):
        return image_geometry.resize_using(op, images, size, preserve_aspect_ratio)


def resize_bilinear(
    images: TensorLike,
    size: TensorLike,
    align_corners: bool = False,
    name: Name = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resizes a batch with linear interpolation."""
    return raw_ops.ResizeBilinear(**locals())


def resize_bicubic(
    images: TensorLike,
    size: TensorLike,
    align_corners: bool = False,
    name: Name = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resizes a batch with cubic interpolation."""
    return raw_ops.ResizeBicubic(**locals())


def resize_nearest_neighbor(
    images: TensorLike,
    size: TensorLike,
    align_corners: bool = False,
    name: Name = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resizes a batch by taking the nearest pixel."""
    return raw_ops.ResizeNearestNeighbor(**locals())


def resize_area(
    images: TensorLike, size: TensorLike, align_corners: bool = False, name: Name = None
) -> Tensor:
    """Resizes a batch by averaging the pixels that each new one covers."""
    return raw_ops.ResizeArea(**locals())


def resize_image_with_pad(
    image: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    """`tenon.image.resize_with_pad`, with the older arguments."""
    resizer = functools.partial(resize, method=method, align_corners=align_corners)
    return image_geometry.pad_after(resizer, image, target_height, target_width)


def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_ind: TensorLike = None,
    crop_size: TensorLike = None,
    method: Any = "bilinear",
    extrapolation_value: TensorLike = 0,
    name: Name = None,
    box_indices: TensorLike = None,
) -> Tensor:
    """`tenon.image.crop_and_resize`, with the older arguments."""
    indices = either("box_indices", box_indices, "box_ind", box_ind)
    return image_geometry.crop_and_resize(
        image, boxes, indices, crop_size, method, extrapolation_value, name
    )


def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, name: Name = None, colors: TensorLike = None
) -> Tensor:
    """`tenon.image.draw_bounding_boxes`, with the older arguments."""
    return image_analysis.draw_bounding_boxes(images, boxes, colors, name)


def extract_glimpse(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    name: Name = None,
) -> Tensor:
    """`tenon.image.extract_glimpse`, with the older arguments."""
    return raw_ops.ExtractGlimpse(**locals())


def extract_image_patches(
    images: TensorLike,
    ksizes: TensorLike = None,
    strides: Any = None,
    rates: TensorLike = None,
    padding: Any = None,
    name: Name = None,
    sizes: TensorLike = None,
) -> Tensor:
    """`tenon.image.extract_patches`, with the older arguments."""
    return image_geometry.extract_patches(
        images, either("sizes", sizes, "ksizes", ksizes), strides, rates, padding, name
    )
