"""Resizing, cropping, colors and boxes."""

import numpy as np
from harness import (
    FLOATS,
    HALVES,
    INVALID_ARGUMENT,
    REALS,
    SPECIALS,
    case,
    f32,
    float16,
    float32,
    float64,
    i32,
    inf,
    int32,
    int64,
    nan,
    rand,
    uint8,
)

ALIGNMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
RESIZES = ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"]

rng = np.random.default_rng(2)
for channels in [1, 2, 3, 4, 5, 19] * 2:
    old, new = rng.integers(1, 24, (2, 2)).tolist()
    x, grads = rand((2, *old, channels)), rand((2, *new, channels))
    for attrs in ALIGNMENTS:
        for op in RESIZES:
            case(op, x, new, **attrs)
        case("ResizeBilinearGrad", grads, x, **attrs)
        case("ResizeBicubicGrad", grads, x, **attrs)
        case("ResizeNearestNeighborGrad", grads, old, **attrs)
    for attrs in ALIGNMENTS[:2]:
        case("ResizeArea", x, new, **attrs)
for t in REALS:
    x = rand((1, 4, 5, 3), t)
    for op in [*RESIZES, "ResizeArea"]:
        case(op, x, [7, 3])
    case("ResizeBilinear", x, [4, 5])
    case("ResizeNearestNeighborGrad", x, [2, 3])
    case("ScaleAndTranslate", x, [3, 6], [0.8, 1.2], [0.0, 0.5])
    # Weights are float32 whatever the dtype.
    tolerance = {"rtol": 2e-5, "atol": 1e-5} if t == float64 else {}
    case("ResizeBilinearGrad", rand((1, 7, 3, 3)), x, **tolerance)
    case("ResizeBicubicGrad", rand((1, 7, 3, 3)), x, **tolerance)
x = rand((1, 4, 5, 3))
for op in [*RESIZES, "ResizeArea"]:
    case(op, rand((2, 90, 70, 3)), [131, 157])
    case(op, x[:0], [2, 2])
    case(op, x[:, :0], [2, 2])
    case(op, x[..., :0], [2, 2])
    case(op, x[0], [2, 2])
    for size in ([0, 2], [-2, 2], [2, 2, 2]):
        case(op, x, size)
for op in RESIZES:
    case(op, x, [2, 2], align_corners=True, half_pixel_centers=True)
for op in RESIZES[:2]:
    for size in ([1, 7], [2, 14]):
        case(op, f32(SPECIALS).reshape(1, 1, 7, 1), size)
case("ResizeArea", rand((1, 1, 3, 1)), [2, 2], align_corners=True)
case("ResizeBilinearGrad", rand((2, 3, 3, 3)), x, error=INVALID_ARGUMENT)

x = rand((2, 13, 9, 3))
for kernel in (
    "lanczos1",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "box",
    "triangle",
    "keyscubic",
    "mitchellcubic",
):
    for antialias in (False, True):
        attrs = {"kernel_type": kernel, "antialias": antialias}
        case("ScaleAndTranslate", x, [6, 20], [0.5, 2.1], [0.3, -2.0], **attrs)
        case("ScaleAndTranslateGrad", rand((2, 6, 20, 3)), x, [0.5, 2.1], [0.3, -2.0], **attrs)
case("ScaleAndTranslate", x, [6, 6], [1.0, 1.0], [100.0, 0.0])
case("ScaleAndTranslate", x, [6, 6], [0.0, 1.0], [0.0, 0.0])
case("ScaleAndTranslate", x, [6, 6], [1.0, 1.0], [0.0, 0.0], kernel_type="sinc")

boxes = f32(
    [[0, 0, 1, 1], [0.1, 0.2, 0.7, 0.6], [0.9, 0.8, 0.2, 0.1], [-0.3, -0.4, 1.2, 1.5], [2, 2, 3, 3]]
)
owners = i32([0, 1, 1, 0, 1])
for method in ("bilinear", "nearest"):
    for size in ([1, 1], [4, 7], [40, 31]):
        case("CropAndResize", x, boxes, owners, size, method=method, extrapolation_value=-3.0)
        for t in (float32, float64):
            case(
                "CropAndResizeGradImage",
                rand((5, *size, 3)),
                boxes,
                owners,
                x.shape,
                method=method,
                T=t,
            )
case("CropAndResizeGradImage", rand((5, 2, 2, 3)), boxes, owners, x.shape, T=float16)
for size in ([1, 1], [4, 7]):
    case("CropAndResizeGradBoxes", rand((5, *size, 3)), x, boxes, owners, atol=1e-4)
for t in REALS:
    case("CropAndResize", rand((2, 5, 6, 9), t), boxes, owners, [3, 4])
case("CropAndResize", x, boxes[:0], owners[:0], [2, 2])
case("CropAndResize", x, boxes, owners + 1, [2, 2])
case("CropAndResize", x, boxes, owners[1:], [2, 2])
case("CropAndResize", x, boxes, owners, [0, 2])
case("CropAndResize", x, f32([[0, nan, 1, inf]]), [0], [2, 2])
case("CropAndResizeGradImage", rand((5, 2, 2, 3)), boxes, owners - 1, x.shape, T=float32)

for op in ("ExtractGlimpse", "ExtractGlimpseV2"):
    for centered in (False, True):
        for normalized in (False, True):
            attrs = {
                "centered": centered,
                "normalized": normalized,
                "uniform_noise": False,
                "noise": "zero",
            }
            for offsets in ([[0.3, 0.5], [-0.9, 0.95]], [[4.0, 3.0], [-2.0, 40.0]]):
                case(op, x, [4, 5], offsets, **attrs)
            case(op, x, [20, 11], [[0.0, 0.0], [0.5, 0.5]], **attrs)
    case(op, x, [3, 3], [[0.0, 0.0], [0.1, 0.1]])
    case(op, x, [0, 3], [[0.0, 0.0], [0.1, 0.1]])
    case(op, x, [3, 3], [[0.0, 0.0]])
    case(op, x, [3, 3], [[0.0, 0.0], [0.1, 0.1]], noise="zero")
    for noise in ("uniform", "gaussian"):
        case(
            op,
            x,
            [9, 9],
            [[5.0, 5.0], [-5.0, 5.0]],
            uniform_noise=False,
            noise=noise,
            post=lambda y: (np.abs(y).max() <= 2, 0.8 < y.std() < 1.4),
        )

transforms = f32(
    [[0.9, 0.4, -3.2, -0.3, 1.1, 2.1, 0.01, 0.02], [3, 0, -20.3, 0, -4, 9.4, -0.25, 0]]
)
for interpolation in ("NEAREST", "BILINEAR"):
    for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
        attrs = {"interpolation": interpolation, "fill_mode": mode}
        case("ImageProjectiveTransformV3", x, transforms, [15, 12], 0.5, **attrs)
        case("ImageProjectiveTransformV2", x[:, :1], transforms[:1], [3, 12], **attrs)
    for t in [*FLOATS, *HALVES, uint8, int32, int64]:
        case(
            "ImageProjectiveTransformV3",
            rand((2, 5, 6, 2), t),
            transforms,
            [5, 6],
            3.0,
            interpolation=interpolation,
            fill_mode="REFLECT",
        )
case("ImageProjectiveTransformV3", x, transforms[:, :7], [2, 2], 0.0, interpolation="NEAREST")
case("ImageProjectiveTransformV3", x, transforms, [0, 2], 0.0, interpolation="NEAREST")

corners = f32(list(np.ndindex(3, 3, 3))).reshape(3, 9, 3) / 2
for colors in (
    rand((2, 5, 7, 3), low=0, high=1),
    corners,
    corners * 255,
    rand((0, 2, 3)),
    rand((2, 2, 4)),
    rand((4, 3), low=0, high=1),
):
    scale = {"atol": 1e-5 * float(colors.max(initial=1))}
    case("RGBToHSV", colors)
    case("HSVToRGB", colors / colors.max(initial=1))
    for amount in (0.0, 0.3, -0.8, 2.5):
        case("AdjustHue", colors, amount, **scale)
        case("AdjustSaturation", colors, amount, **scale)
        case("AdjustContrastv2", colors, amount, **scale)
for t in FLOATS + HALVES:
    case("RGBToHSV", corners.astype(t))
    case("HSVToRGB", rand(3, t, 0, 1))
case("AdjustContrastv2", rand((2, 1, 2, 3, 4, 9)), 1.5)
case("AdjustContrastv2", corners, [1.0, 2.0])

drawn = np.concatenate(
    [boxes, f32([[-0.01, 0.5, 0.5, 0.5], [-2, -2, -1, -1]]), np.sort(rand((5, 4), low=0, high=1))]
)
for channels in (1, 2, 3, 4):
    canvas = rand((2, 11, 14, channels))
    case("DrawBoundingBoxes", canvas, np.stack([drawn, drawn[::-1]]))
    case("DrawBoundingBoxesV2", canvas, np.stack([drawn, drawn[::-1]]), rand((3, 4)))
case("DrawBoundingBoxes", rand((1, 6, 6, 3), float16), drawn[None])
for channels in (1, 3):
    case("DrawBoundingBoxesV2", rand((1, 6, 6, channels)), drawn[None], rand((0, 4)))
case("DrawBoundingBoxesV2", rand((1, 6, 6, 3)), drawn[None], rand((2, 2)))
case("DrawBoundingBoxes", rand((1, 6, 6, 3)), drawn[None, :, :3])

for count in (0, 1, 60, 400):
    boxes, scores = rand((count, 4), low=-0.1, high=1.1), rand(count, low=0, high=1).round(2)
    for limit, overlap in [(10, 0.3), (500, 0.5), (0, 0.5), (30, 0.0), (30, 1.0)]:
        case("NonMaxSuppression", boxes, scores, limit, iou_threshold=overlap)
        case("NonMaxSuppressionV2", boxes, scores, limit, overlap)
        case("NonMaxSuppressionV3", boxes, scores, limit, overlap, 0.4)
        for padded in (False, True):
            case(
                "NonMaxSuppressionV4",
                boxes,
                scores,
                limit,
                overlap,
                0.4,
                pad_to_max_output_size=padded,
            )
            case(
                "NonMaxSuppressionV5",
                boxes,
                scores,
                limit,
                overlap,
                0.2,
                0.5 * padded,
                pad_to_max_output_size=padded,
            )
    case("NonMaxSuppressionWithOverlaps", rand((count, count), low=0, high=1), scores, 20, 0.8, 0.1)
boxes, scores = (
    f32([[0, 0, 1, 1], [0, 0, 1, 2], [0, 0, 0, 5], [4, 4, 5, 5]]),
    f32([0.5, 0.75, 1, -1]),
)
case(
    "NonMaxSuppressionV3",
    boxes.astype(float16),
    scores.astype(float16),
    4,
    f32(0.25).astype(float16),
    f32(0).astype(float16),
)
case("NonMaxSuppressionV2", boxes, scores, 4, 0.5)
case("NonMaxSuppressionV3", boxes, f32([nan, inf, -inf, 0]), 4, 0.4, -inf)
case("NonMaxSuppressionV3", boxes, scores, 4, 1.5, 0.0)
case("NonMaxSuppressionV3", boxes, scores, -1, 0.5, 0.0)
case("NonMaxSuppressionV3", boxes, scores[1:], 4, 0.5, 0.0)
case("NonMaxSuppressionV3", boxes[:, 1:], scores, 4, 0.5, 0.0)
case("NonMaxSuppressionV5", boxes, scores, 4, 0.5, 0.0, -1.0)
for sets in (1, 3, 2):
    boxes, scores = rand((2, 30, sets, 4), low=-0.2, high=1.2), rand((2, 30, 3), low=0, high=1)
    for per_class, total in [(4, 20), (50, 10), (0, 5), (5, 0)]:
        for flag in (False, True):
            case(
                "CombinedNonMaxSuppression",
                boxes,
                scores,
                per_class,
                total,
                0.3,
                0.2,
                pad_per_class=flag,
                clip_boxes=flag,
            )
case("CombinedNonMaxSuppression", rand((2, 0, 1, 4)), rand((2, 0, 3)), 2, 4, 0.5, 0.0)
