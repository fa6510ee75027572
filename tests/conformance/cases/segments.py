"""Reductions over segments, and counts over bins."""

import numpy as np
from harness import (
    FLOATS,
    HALVES,
    INDICES,
    NUMERIC,
    REALS,
    SPECIALS,
    array,
    case,
    f32,
    i32,
    i64,
    inf,
    int16,
    int32,
    nan,
    rand,
)

for name, dtypes in [
    ("Sum", NUMERIC),
    ("Prod", NUMERIC),
    ("Mean", NUMERIC),
    ("Min", REALS),
    ("Max", REALS),
]:
    for t in dtypes:
        case(f"Segment{name}", rand((5, 9), t), i32([1, 1, 3, 4, 4]))
    for shape, ids in [
        ((3,), [0, 0, 0]),
        ((0, 2), []),
        ((2, 0), [0, 2]),
        ((2,), [1, 0]),
        ((2,), [-1, 0]),
        ((2,), [0]),
        ((), [0]),
        ((2, 1, 2, 1, 2, 2), [0, 0]),
    ]:
        case(f"Segment{name}", rand(shape), i64(ids))
    case(f"Segment{name}", rand((4000, 20), int32, 1, 3), np.sort(rand((4000,), int32, 0, 1500)))
    if name == "Mean":
        continue
    op = f"UnsortedSegment{name}"
    for t in dtypes:
        case(op, rand((5, 9), t), i32([3, 0, -1, 3, 1]), 5)
    for shape, ids, count in [
        ((2, 2, 3), [[0, 1], [1, 1]], 2),
        ((3,), 1, 2),
        ((0, 2), [], 2),
        ((2,), [-1, -1], 0),
        ((2,), [0, 2], 2),
        ((2,), [0, 0], -1),
        ((2,), [0], 2),
        ((2,), [0, 0], [1]),
    ]:
        case(op, rand(shape), i64(ids), i64(count))
    case(op, rand((2000, 40), int32), rand((2000,), int32, -1, 90), 90)
case("UnsortedSegmentSum", rand((3,)), array([1, 0, 1], int16), 2)
for op in ["Sum", "Min", "Max"]:
    for x in [[1, nan, 2, inf, -inf, -inf], [nan, 1, 2, nan, inf, inf]]:
        case(f"Segment{op}", f32(x), [0, 0, 1, 1, 2, 2])
        case(f"UnsortedSegment{op}", f32(x), [0, 0, 1, 1, 2, 2], 3)

for name in ["Sum", "Mean", "SqrtN"]:
    op = f"SparseSegment{name}"
    for t in REALS if name == "Sum" else FLOATS + HALVES:
        case(op, rand((4, 3), t), i64([3, 0, 3, 1]), i32([1, 1, 1, 3]))
        case(f"{op}WithNumSegments", rand((4, 3), t), i32([3, 0, 3]), i64([0, 0, 2]), 5)
    for t in FLOATS + HALVES:
        case(f"{op}Grad", rand((4, 3), t), i64([3, 0, 3, 1]), i32([1, 1, 1, 3]), 5)
        case(f"{op}GradV2", rand((4, 3), t), i32([3, 0, 3, 1]), i64([1, 1, 1, 3]), 5)
    for indices, ids in [
        ([], []),
        ([4], [0]),
        ([-1], [0]),
        ([0, 1], [1, 0]),
        ([0], [-1]),
        ([0], [4]),
        ([0, 1], [0]),
    ]:
        case(op, rand((4, 2)), i32(indices), i32(ids))
        case(f"{op}WithNumSegments", rand((4, 2)), i32(indices), i32(ids), i64(3))
        # With no indices, TensorFlow leaves the gradient uninitialised.
        zeros = None if indices else lambda tf, gradient, *_: np.zeros_like(gradient)
        case(f"{op}Grad", rand((4, 2)), i32(indices), i32(ids), 4, reference=zeros)
    case(f"{op}WithNumSegments", rand((4,)), [0], [0], -1)
    for width in [1, 8, 43, 64]:
        ids = np.sort(rand((1500,), int32, 0, 70))
        case(op, rand((90, width), low=0), rand((1500,), int32, 0, 90), ids)

for t in FLOATS + INDICES:
    case("Bincount", i32([[1, 4], [1, 0]]), 3, rand((2, 2), t))
    case("Bincount", i32([1, 4, 1]), 6, array([], t))
    case("HistogramFixedWidth", rand((4, 9), t), array([-1, 4], t), 4)
    for index_type in INDICES:
        values = array([[1, 4, 1], [0, 2, 2]], index_type)
        case("DenseBincount", values, array(3, index_type), rand((2, 3), t))
        case("DenseBincount", values[0], array(5, index_type), array([], t), binary_output=True)
for values, size, weights in [
    ([], 2, []),
    (1, 2, []),
    ([1], 0, []),
    ([-1], 2, []),
    ([1], -1, []),
    ([1], [2], []),
    ([1, 0], 2, [1]),
    ([[[1]]], 2, []),
]:
    case("Bincount", i32(values), size, f32(weights))
    case("DenseBincount", i32(values), size, f32(weights))
for values, ends, bins in [
    (SPECIALS[:-1], [-1, 1], 4),
    ([nan], [0, 1], 2),
    ([], [0, 1], 2),
    ([0], [1, 1], 2),
    ([0], [0, 1], 0),
    ([0], [0, 1, 2], 2),
    (np.arange(11) / 10, [0, 1], 10),
]:
    case("HistogramFixedWidth", f32(values), f32(ends), bins, dtype="int64")
