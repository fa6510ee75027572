"""Reductions, scans, softmax and cross-entropy."""

import itertools

import numpy as np
from harness import (
    FLOATS,
    HALVES,
    NUMERIC,
    REALS,
    array,
    bool_,
    case,
    f32,
    f64,
    float32,
    float64,
    i32,
    i64,
    inf,
    int8,
    int32,
    nan,
    rand,
)

REAL_FLOATS = FLOATS + HALVES
REDUCTIONS = {
    "Sum Mean Prod EuclideanNorm": NUMERIC,
    "Max Min": REALS,
    "All Any": [bool_],
}
for names, dtypes in REDUCTIONS.items():
    for op in names.split():
        for t in dtypes:
            case(op, rand((3, 4), t, 0, 4), 1)
            case(op, rand((3, 2, 2), t, 0, 4), i64([0, -1]), keep_dims=True)
            case(op, rand((0, 2), t), 0)
        t = dtypes[0]
        case(op, rand((2, 3), t), i32([]))
        case(op, rand((2, 1), t), 1)
        case(op, rand((), t), i32([]))
        case(op, rand((2, 0), t), 0)
        case(op, rand((2, 3), t), 2)
        case(op, rand((2, 3), t), [1, -1])
for op, axis in itertools.product(["Sum", "Mean", "Prod", "Max", "Min"], [0, 1]):
    specials = f32([[1, nan, 2], [inf, 3, -inf], [nan, 0, 1], [-inf, -inf, -inf]])
    case(op, specials, axis)
    case(op, f64(specials), axis)
case("Sum", rand(()), 0)
case("Sum", rand((2, 3)), [[0, 1]])
case("Mean", i32([2**31 - 1, 2**31 - 1, -4]), 0)
case("Mean", i32([-7, 0]), 0)
case("Mean", array([100, 100, 100], int8), 0)
for t in REAL_FLOATS:
    case("L2Loss", rand((3, 4), t))
case("L2Loss", rand((0,)))
case("L2Loss", rand(()))


def in_double(tf, x, axes):
    return tf.cast(tf.reduce_sum(tf.cast(x, tf.float64), axes), tf.float32)


# TensorFlow's own float32 sums drift further than ours do.
for shape, axis in [((1_000_003,), 0), ((300_001, 3), 0), ((2, 1100, 1030), 1), ((3, 70_001), 1)]:
    case("Sum", rand(shape, float32, 0, 1), axis, reference=in_double, rtol=1e-6)

shapes = np.random.default_rng(0)
for trial in range(120):
    shape = [int(dim) for dim in shapes.choice([1, 2, 3, 7, 16, 33, 600], shapes.integers(1, 7))]
    while np.prod(shape) > 40_000:
        shape[np.argmax(shape)] = 2
    axes = [axis - len(shape) * (trial % 2) for axis in range(len(shape)) if shapes.random() < 0.5]
    op = ["Sum", "Max", "Mean", "Min", "EuclideanNorm"][trial % 5]
    t = [float32, float32, float64, int32][trial % 4]
    case(op, rand(shape, t, 0, 9), i32(axes), keep_dims=trial % 3 == 0)

for op in ["ArgMax", "ArgMin"]:
    for t in [*REALS, bool_]:
        case(op, rand((3, 5, 2), t), 1)
    for shape, axis in [((37,), 0), ((300, 19), -1), ((3, 4, 150), 1), ((2, 0), 0), ((2, 0), 1)]:
        case(op, rand(shape), i64(axis), output_type="int32")
    case(op, f32(rand((9, 40), int32)), 1)  # Ties.
    case(op, f32([[nan, 1, 2], [1, nan, 0], [nan, nan, nan], [-inf, inf, inf]]), 1)
    case(op, f32([nan] * 9 + [2, 1, 2] + [nan] * 9), 0)
    case(op, rand((2,) * 6), 3)
    case(op, rand(()), 0)
    case(op, rand((2, 3)), 2)
    case(op, rand((2, 3)), [0])
for output_type in ["int16", "uint16"]:
    case("ArgMax", rand((3, 5)), 1, output_type=output_type)

for op, dtypes in {
    "Cumsum": NUMERIC,
    "Cumprod": NUMERIC,
    "CumulativeLogsumexp": REAL_FLOATS,
}.items():
    for t in dtypes:
        case(op, rand((2, 3, 2), t), 1)
    for axis, exclusive, reverse in itertools.product([0, 1, -1], [False, True], [False, True]):
        case(op, rand((3, 4, 19)), i64(axis), exclusive=exclusive, reverse=reverse)
    case(op, rand((3, 1100)), 0)
    case(op, rand((0, 3)), 0)
    case(op, f32([-inf, -inf, 1, inf, inf, nan, 2]), 0)
    case(op, rand(()), 0)
    case(op, rand((2,)), [0])

for op in ["Softmax", "LogSoftmax"]:
    for t in REAL_FLOATS:
        case(op, rand((2, 5), t))
    for shape in [(1,), (3, 8), (2, 2, 37), (1, 2, 1, 2, 1, 3), (40, 2100), (0, 3), (3, 0), ()]:
        case(op, rand(shape, float32, -20, 20))
    case(op, f32([[1000, 999], [-inf, 1], [-inf, -inf], [inf, 1], [nan, 1], [-1e9, 0]]))

for t in REAL_FLOATS:
    case("SoftmaxCrossEntropyWithLogits", rand((3, 5), t), rand((3, 5), t, 0, 0.4))
    case("SparseSoftmaxCrossEntropyWithLogits", rand((3, 5), t), i32([4, 0, 2]))
for features, labels in [
    ((90, 300), (90, 300)),
    ((2, 3), (3,)),
    ((1, 3), (2, 1)),
    ((2, 3), (2, 2)),
    ((3,), (3,)),
    ((2, 0), (2, 0)),
    ((0, 2), (0, 2)),
]:
    case("SoftmaxCrossEntropyWithLogits", rand(features), rand(labels, float32, 0, 0.1))
case("SoftmaxCrossEntropyWithLogits", f32([[-inf, 1], [1000, 0]]), f32([[0, 1], [0, 1]]))
for features, labels in [
    ((2, 37), [36, 0]),
    ((1, 3), [3]),
    ((1, 3), [-1]),
    ((2, 3), [0]),
    ((0, 3), []),
    ((0, 0), []),
    ((3,), [0]),
]:
    case("SparseSoftmaxCrossEntropyWithLogits", rand(features), i64(labels))
