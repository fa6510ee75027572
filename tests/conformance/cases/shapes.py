"""Ops that report or change shapes, and ops that make tensors."""

import numpy as np
from harness import (
    ALL,
    COMPLEXES,
    FLOATS,
    HALVES,
    INDICES,
    NUMERIC,
    array,
    bool_,
    case,
    f32,
    f64,
    graph,
    i32,
    i64,
    inf,
    int8,
    iota,
    nan,
    rand,
    uint8,
    uint16,
)

SHAPES = [(), (0,), (3,), (2, 0, 3), (2, 1, 3, 1, 2, 2)]

for shape in SHAPES:
    for t in INDICES:
        case("Shape", rand(shape), out_type=t)
        case("Size", rand(shape), out_type=t)
        case("ShapeN", [rand(shape), rand((4, 1))], out_type=t)
    case("Rank", rand(shape))
    case("Squeeze", rand(shape))
    case("ZerosLike", rand(shape))
    case("OnesLike", rand(shape))
    case("Fill", i64(shape), 1.5)
    case("Empty", i32(shape), dtype="float32", init=True)
case("Shape", np.zeros((0, 2**31), np.float32))
case("Shape", np.zeros((0, 2**31), np.float32), out_type="int64")

for t in ALL:
    case("Reshape", rand((2, 3), t), [3, -1])
    case("ZerosLike", rand((2, 3), t))
    case("Fill", [3, 23], rand((), t))
    case("OneHot", i32([[0, 2], [-1, 3]]), 3, rand((), t), rand((), t))
    case("BroadcastTo", rand((2, 1), t), [3, 2, 19])
    # TensorFlow refuses uint16 here.
    case(
        "Tile",
        rand((2, 3), t),
        [2, 3],
        reference=(lambda tf, *a: np.tile(*a)) if t == uint16 else None,
    )
for t in [*NUMERIC, bool_]:
    case("OnesLike", rand((2, 3), t))

for target in [[6], [-1], [1, -1, 2], [4], [-1, 4], [-1, -1], [-2, 3], [0, -1], [], [[6]], 6, -1]:
    case("Reshape", rand((2, 3)), i32(target))
for target in [[0], [-1], [-1, 3], [0, -1], [0, -1, 4], [5, 0], [6]]:
    case("Reshape", rand((2, 0, 3)), i64(target))
case("Reshape", rand((1, 1)), i32([]))
case("Reshape", rand((2,)), i64([2**40, 2**40]))

for axes in [[0], [-2], [0, 2], [0, 0], [1], [4], [-5]]:
    case("Squeeze", rand((1, 2, 1, 3)), squeeze_dims=axes)
for axis in [0, 2, -1, -3, 3, -4, [1], [0, 1]]:
    case("ExpandDims", rand((2, 3)), i32(axis))
case("ExpandDims", rand(()), i64(-1))
for shape in [None, [2, None], [2, 3], [3, None], [None]]:
    case("EnsureShape", rand((2, 3)), shape=shape)

for source, target in [
    ("float32", "int32"),
    ("int64", "uint8"),
    ("uint8", "int32"),
    ("int16", "int64"),
    ("complex64", "float32"),
    ("int32", "int64"),
]:
    case("Bitcast", rand((3, 4), source), type=target)
case("Bitcast", rand((), "uint8"), type="int32")
case("Bitcast", rand((0, 4), "uint8"), type="int32")

for a, b in [
    ([], []),
    ([2, 1], [2, 1]),
    ([], [2, 3]),
    ([2, 1, 3], [4, 1]),
    ([1, 1], [1]),
    ([1, 3], [1, 1, 1]),
    ([0, 1], [1, 5]),
    ([2], [3]),
    ([[1]], [1]),
]:
    for t in INDICES:
        case("BroadcastArgs", array(a, t), array(b, t))
        case("BroadcastGradientArgs", array(a, t), array(b, t))
for axis in [1, -2, 0, 3]:
    case("ConcatOffset", axis, [i32([2, 3, 5]), i32([2, 0, 5]), i32([2, 7, 5])])
case("ConcatOffset", 0, [i64([2, 3]), i64([4, 3])])
case("ConcatOffset", 0, [i32([2, 3]), i32([4])])

case("Fill", [2, -1], 1.0)
case("Fill", [[2]], 1.0)
case("Fill", [2], [1.0])
case("Fill", [2], [1.0, 2.0])
case("Fill", 3, 1.0)
case("Fill", [700, 301], 2.0)

for t in FLOATS + HALVES + INDICES:
    for ends in [(0, 5, 1), (3, 18, 4), (5, -4, -2), (2, 2, 1), (0, 5, 0), (5, 0, 1), (0, 5, -1)]:
        case("Range", *(array(end, t) for end in ends))
for ends in [
    (0, 1, 0.1),
    (0.1, 0.4, 0.1),
    (1, 1.3, 0.1),
    (0.3, 0.9, 0.3),
    (-1, 200, 0.013),
    (0, nan, 1),
    (0.7, 2.8, 0.7),
]:
    case("Range", *map(f32, ends))
    case("Range", *map(f64, ends))
case("Range", i32(-(2**31)), i32(2**31 - 1), i32(2**30))
case("Range", i64(2**62), i64(2**62 + 5), i64(2))
case("Range", [0], [3], [1])
case("Range", [0, 1], 3, 1)
for t in FLOATS:
    for count in [1, 2, 7, 0, -1]:
        case("LinSpace", array(-1, t), array(2.5, t), count)
case("LinSpace", 0.0, inf, i64(3))

for t in [uint8, int8, *INDICES]:
    for axis in [-1, 0, 1]:
        case("OneHot", array([[0, 2, 9], [1, 3, 0]], t), 4, 1.0, -1.0, axis=axis)
for indices, depth, axis in [
    (1, 3, -1),
    ([], 3, 0),
    ([1], 0, -1),
    ([1], -1, -1),
    ([1], 2, 2),
    ([1], 2, -2),
    ([1], [2], -1),
]:
    case("OneHot", i64(indices), depth, 1.0, 0.0, axis=axis)
case("OneHot", i64([1]), 2, [1.0], 0.0)

for shape, target in [
    ((), []),
    ((), [2, 3]),
    ((3,), [3]),
    ((1, 3), [0, 3]),
    ((0,), [2, 0]),
    ((2, 1, 3, 1, 1), [2, 2, 4, 3, 1, 5]),
    ((3,), [2]),
    ((2, 3), [3]),
    ((1,), [-1]),
    ((300, 1), [300, 200]),
]:
    case("BroadcastTo", rand(shape), i64(target))
for shape, multiples in [
    ((), []),
    ((3,), [0]),
    ((0, 2), [3, 2]),
    ((2, 1, 2, 1, 2, 3), [1, 2, 2, 3, 1, 2]),
    ((2,), [-1]),
    ((2,), [1, 1]),
    ((2,), 2),
    ((40, 30), [7, 9]),
    ((5, 1), [1, 3]),
]:
    case("Tile", iota(shape), i64(multiples))
for t in COMPLEXES:
    case("Tile", rand((2, 1), t), [1, 9])


@graph
def shapes_computed_from_a_partly_known_shape(tf, run):
    x = run.feed(rand((4, 2, 3)), shape=[None, 2, 3])
    batch = tf.shape(x)[0]
    return [
        tf.reshape(x, [batch, 6]),
        tf.fill([batch, 5], 1.0),
        tf.tile(x, [batch, 1, 2]),
        tf.broadcast_to(1.0, tf.concat([tf.shape(x), [2]], 0)),
        tf.slice(x, [0, 0, 0], [batch, 1, 2]),
    ]


@graph
def zeros_like_a_tensor_list(tf, run):
    items = tf.raw_ops.TensorListFromTensor(tensor=run.feed(rand((3, 2))), element_shape=[2])
    zeros = tf.raw_ops.ZerosLike(x=items)
    return tf.raw_ops.TensorListStack(
        input_handle=zeros, element_shape=[2], element_dtype=tf.float32
    )
