"""Measures of images, and functions of the boxes found in them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor
from tenon._ops import array
from tenon._ops.base import Name, TensorLike, dim_of, dims_of, op_scope, replace_last_axes
from tenon._ops.casting import cast
from tenon._ops.convolution import depthwise_conv2d
from tenon._ops.image_color import convert_image_dtype
from tenon._ops.image_geometry import images_of_any_rank
from tenon._ops.pooling import avg_pool2d
from tenon._ops.reductions import reduce_mean, reduce_prod, reduce_sum

_PIXELS = [-3, -2, -1]


def _differences(x: Tensor) -> tuple[Tensor, Tensor]:
    return x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]


def total_variation(images: TensorLike, name: Name = None) -> Tensor:
    """The sum of the absolute differences between neighbouring pixels of each image."""
    with op_scope(name, "total_variation"):
        down, across = _differences(images_of_any_rank(images))
        return reduce_sum(abs(down), _PIXELS) + reduce_sum(abs(across), _PIXELS)


def image_gradients(image: TensorLike) -> tuple[Tensor, Tensor]:
    """The difference to the next pixel down, and to the next right, in a batch of images."""
    x = convert_to_tensor(image)
    x.shape.assert_has_rank(4)
    down, across = _differences(x)
    none, one = [0, 0], [0, 1]
    return array.pad(down, [none, one, none, none]), array.pad(across, [none, none, one, none])


def _filtered(x: Tensor, kernels: Any) -> Tensor:
    """Applies `kernels`, of shape [height, width, count], to each channel of a batch."""
    filters = convert_to_tensor(kernels[:, :, None, :].tolist(), x.dtype)
    return depthwise_conv2d(x, array.tile(filters, [1, 1, dim_of(x, -1), 1]), [1] * 4, "VALID")


def sobel_edges(image: TensorLike) -> Tensor:
    """Adds a last axis with the vertical and horizontal Sobel responses of a batch of images."""
    x = convert_to_tensor(image)
    vertical = np.outer([-1.0, 0, 1], [1, 2, 1])
    padded = array.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    edges = _filtered(padded, np.stack([vertical, vertical.T], -1))
    return replace_last_axes(x, 1, [dim_of(x, -1), 2], edges)


def _compared(a: TensorLike, b: TensorLike, max_val: TensorLike) -> list[Tensor]:
    a, b = convert_to_tensor(a), convert_to_tensor(b)
    a.shape.with_rank_at_least(3)[-3:].assert_is_compatible_with(b.shape.with_rank_at_least(3)[-3:])
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, cast(max_val, a.dtype))]


def psnr(a: TensorLike, b: TensorLike, max_val: TensorLike, name: Name = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    with op_scope(name, "PSNR"):
        a, b, peak = _compared(a, b, max_val)
        error = reduce_mean(raw_ops.SquaredDifference(x=a, y=b), _PIXELS)
        return (2 * raw_ops.Log(x=peak) - raw_ops.Log(x=error)) * (10 / math.log(10))


def _on_any_batch(x: Tensor, change: Any) -> Tensor:
    changed = change(array.reshape(x, [-1, *(dim_of(x, axis) for axis in _PIXELS)]))
    return replace_last_axes(x, 3, dims_of(changed)[1:], changed)


def _similarity(
    a: Tensor, b: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """How alike each Gaussian window is: in luminance, and in contrast and structure."""
    line = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    window = (np.outer(line, line) / line.sum() ** 2)[..., None]

    def mean(x: Tensor) -> Tensor:
        return _on_any_batch(x, lambda batch: _filtered(batch, window))

    c1, c2 = (k1 * peak) ** 2, (k2 * peak) ** 2
    mean_a, mean_b = mean(a), mean(b)
    product, squares = 2 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    structure = (2 * mean(a * b) - product + c2) / (mean(a * a + b * b) - squares + c2)
    return (product + c1) / (squares + c1), structure


def ssim(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity of each pair of images, or of each window in them."""
    with op_scope(None, "SSIM"):
        a, b, peak = _compared(img1, img2, max_val)
        luminance, structure = _similarity(a, b, peak, filter_size, filter_sigma, k1, k2)
        return reduce_mean(luminance * structure, -1 if return_index_map else _PIXELS)


def _halved(x: Tensor) -> Tensor:
    paddings = [[0, 0], [0, dim_of(x, 1) % 2], [0, dim_of(x, 2) % 2], [0, 0]]
    return avg_pool2d(array.pad(x, paddings, "SYMMETRIC"), 2, 2, "VALID")


def ssim_multiscale(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """`ssim` combined over one halving of the size for each of `power_factors`."""
    with op_scope(None, "MS-SSIM"):
        a, b, peak = _compared(img1, img2, max_val)
        terms = []
        for scale, power in enumerate(power_factors):
            if scale:
                a, b = _on_any_batch(a, _halved), _on_any_batch(b, _halved)
            luminance, term = _similarity(a, b, peak, filter_size, filter_sigma, k1, k2)
            if scale == len(power_factors) - 1:
                term *= luminance
            terms.append(raw_ops.Relu(features=reduce_mean(term, [-3, -2])) ** power)
        return reduce_mean(reduce_prod(terms, 0), -1)


def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, colors: TensorLike, name: Name = None
) -> Tensor:
    """Outlines each image's boxes [y1, x1, y2, x2], in fractions, cycling through `colors`."""
    if colors is None:
        return raw_ops.DrawBoundingBoxes(images=images, boxes=boxes, name=name)
    return raw_ops.DrawBoundingBoxesV2(images=images, boxes=boxes, colors=colors, name=name)


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    name: Name = None,
) -> Tensor:
    """The indices of the best boxes, leaving out those that overlap a better one too much."""
    return raw_ops.NonMaxSuppressionV3(**locals())


def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    soft_nms_sigma: TensorLike = 0.0,
    name: Name = None,
) -> tuple[Tensor, Tensor]:
    """`non_max_suppression` and the scores, which overlaps lower if `soft_nms_sigma` is not 0."""
    indices, kept, _ = raw_ops.NonMaxSuppressionV5(**locals())
    return indices, kept


def non_max_suppression_overlaps(
    overlaps: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    overlap_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    name: Name = None,
) -> Tensor:
    """`non_max_suppression`, given the overlap of every pair of boxes."""
    return raw_ops.NonMaxSuppressionWithOverlaps(**locals())


def non_max_suppression_padded(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    pad_to_max_output_size: bool = False,
    name: Name = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: int = 512,
) -> tuple[Tensor, Tensor]:
    """`non_max_suppression`, padded if asked, and the number kept. Batches must be padded."""
    boxes = convert_to_tensor(boxes)
    limits = max_output_size, iou_threshold, score_threshold
    if (boxes.shape.rank or 0) > 2:
        if not pad_to_max_output_size:
            raise ValueError("a batch of boxes needs pad_to_max_output_size")
        pairs = zip(array.unstack(boxes), array.unstack(scores))
        indices, counts = zip(*(non_max_suppression_padded(*pair, *limits, True) for pair in pairs))
        return array.stack(indices), array.stack(counts)
    kept, count = raw_ops.NonMaxSuppressionV4(
        boxes=boxes,
        scores=scores,
        max_output_size=max_output_size,
        iou_threshold=iou_threshold,
        score_threshold=score_threshold,
        pad_to_max_output_size=pad_to_max_output_size,
        name=name,
    )
    return kept, count


def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: TensorLike,
    max_total_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: Name = None,
) -> Any:
    """Suppresses within each class of each image. Gives boxes, scores, classes and counts."""
    return raw_ops.CombinedNonMaxSuppression(**locals())
