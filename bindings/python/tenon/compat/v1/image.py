"""`tenon.image`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.image import *  # noqa: F403

# isort: split
from tenon._ops.v1.image import ResizeMethod as ResizeMethod
from tenon._ops.v1.image import crop_and_resize as crop_and_resize
from tenon._ops.v1.image import draw_bounding_boxes as draw_bounding_boxes
from tenon._ops.v1.image import extract_glimpse as extract_glimpse
from tenon._ops.v1.image import extract_image_patches as extract_image_patches
from tenon._ops.v1.image import resize as resize
from tenon._ops.v1.image import resize_area as resize_area
from tenon._ops.v1.image import resize_bicubic as resize_bicubic
from tenon._ops.v1.image import resize_bilinear as resize_bilinear
from tenon._ops.v1.image import resize_image_with_pad as resize_image_with_pad
from tenon._ops.v1.image import resize_nearest_neighbor as resize_nearest_neighbor
from tenon._ops import image_geometry as _image_geometry
from tenon._ops.v1 import image as _image

resize_images = _image.resize
resize_image_with_crop_or_pad = _image_geometry.resize_with_crop_or_pad
transpose_image = _image_geometry.transpose
