"""`tenon.image`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.image import *  # noqa: F403

# isort: split
from tenon._ops import image_geometry as _image_geometry
from tenon._ops.v1 import image as _image
from tenon._ops.v1.image import (
    ResizeMethod as ResizeMethod,
    crop_and_resize as crop_and_resize,
    draw_bounding_boxes as draw_bounding_boxes,
    extract_glimpse as extract_glimpse,
    extract_image_patches as extract_image_patches,
    resize as resize,
    resize_area as resize_area,
    resize_bicubic as resize_bicubic,
    resize_bilinear as resize_bilinear,
    resize_image_with_pad as resize_image_with_pad,
    resize_nearest_neighbor as resize_nearest_neighbor,
)

resize_images = _image.resize
resize_image_with_crop_or_pad = _image_geometry.resize_with_crop_or_pad
transpose_image = _image_geometry.transpose
