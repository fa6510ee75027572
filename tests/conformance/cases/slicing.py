"""Ops that slice, join, pad and reorder tensors."""

import numpy as np
from harness import (
    ALL,
    COMPLEXES,
    INDICES,
    NUMERIC,
    REALS,
    array,
    case,
    f32,
    float32,
    float64,
    graph,
    i32,
    i64,
    int16,
    iota,
    rand,
    string,
    uint8,
)

WIDTHS = [uint8, int16, float32, float64, COMPLEXES[1], string]


def block_case(op, x, block, margins):
    """TensorFlow imports these ops only where the rank of `block` is known, so ask it eagerly."""

    def reference(tf, *inputs):
        return (tf.space_to_batch if op == "SpaceToBatchND" else tf.batch_to_space)(*inputs)

    case(op, x, block, margins, reference=reference)


for t in ALL:
    case("ConcatV2", [rand((2, 3), t), rand((2, 0), t), rand((2, 1), t)], -1)
    case("Pack", [rand((2, 3), t), rand((2, 3), t)], axis=1)
    case("Unpack", rand((2, 3), t), num=3, axis=-1)
    case("Split", 1, rand((2, 4), t), num_split=2)
    case("SplitV", rand((2, 5), t), i64([1, -1, 0]), -1, num_split=3)
    case("Slice", rand((3, 4), t), [1, 1], [2, -1])
    case("StridedSlice", rand((3, 4), t), [2, 0], [0, 4], [-1, 2])
    case("StridedSliceGrad", [3, 4], [2, 0], [0, 4], [-1, 2], rand((2, 2), t))
    case("TensorStridedSliceUpdate", rand((3, 4), t), [2, 0], [0, 4], [-1, 2], rand((2, 2), t))
    case("Pad", rand((2, 3), t), [[1, 0], [2, 1]])
    case("PadV2", rand((2, 3), t), [[1, 2], [0, 1]], rand((), t))
    case("MirrorPad", rand((2, 3), t), [[1, 1], [2, 1]], mode="REFLECT")
    case("Transpose", rand((5, 6), t), [1, 0])
    case("ConjugateTranspose", rand((2, 3), t), [1, 0])
    case("ReverseV2", rand((2, 3), t), [-1])
    case("ReverseSequence", rand((2, 3), t), i64([2, 3]), seq_dim=1)
    case("Roll", rand((2, 3), t), [1, -1], [0, 1])
    case("SpaceToDepth", rand((1, 2, 4, 3), t), block_size=2)
    case("DepthToSpace", rand((1, 2, 1, 8), t), block_size=2)
for t in NUMERIC:
    case("MirrorPadGrad", rand((5, 6), t, 0, 2), [[1, 1], [2, 1]], mode="SYMMETRIC")
for t in REALS:
    block_case("SpaceToBatchND", rand((2, 3, 2), t), [2], [[1, 0]])
    block_case("BatchToSpaceND", rand((4, 3, 2), t), [2], [[1, 2]])

for shapes, axis in [
    ([(2,), (3,)], 0),
    ([(0, 2), (0, 2)], 0),
    ([(), ()], 0),
    ([(2, 3), (3, 3)], 1),
    ([(2, 3), (3,)], 0),
    ([(2,), (2,)], 1),
    ([(2,), (2,)], -2),
    ([(0, 5), (2, 3)], 0),
    ([(1, 2, 1, 2, 1, 2)] * 3, 3),
    ([(2,), (3,)], [0]),
]:
    case("ConcatV2", [rand(shape) for shape in shapes], i64(axis))
    case("Concat", i32(axis), [rand(shape) for shape in shapes])
for shapes, axis in [
    ([()] * 3, 0),
    ([(2,)], -1),
    ([(0, 2)] * 2, 1),
    ([(2,), (3,)], 0),
    ([(2,)] * 2, 2),
    ([(2,)] * 2, -3),
]:
    case("Pack", [rand(shape) for shape in shapes], axis=axis)
for shape, num, axis in [((3,), 3, 0), ((2, 0), 2, 0), ((3,), 2, 0), ((), 1, 0), ((2, 3), 3, 2)]:
    case("Unpack", rand(shape), num=num, axis=axis)
for axis, parts in [(0, 1), (-1, 3), (1, 4), (2, 1), (-3, 1), ([0], 2)]:
    case("Split", axis, rand((2, 6)), num_split=parts)
case("Split", 1, rand((0, 6)), num_split=2)
for sizes in [[6], [-1], [2, 4], [-1, 6], [2, 3], [-1, 7], [-1, -1], [-2, 8]]:
    case("SplitV", rand((2, 6)), i32(sizes), 1, num_split=len(sizes))
# TensorFlow aborts on a negative perm, though its shape function takes one.
case("Transpose", iota((2, 3, 4)), [-1, 0, 1], reference=lambda tf, x, _: np.moveaxis(x, -1, 0))
case("SplitV", rand((2, 6)), i32([2, 4]), 1, num_split=3)
case("SplitV", rand(()), i32([1]), 0, num_split=1)
# Large enough to be cut into blocks, both across rows and within one.
for t in [float32, string]:
    for rows, widths in [(1, [9000, 5, 7001]), (3, [7000, 1, 300]), (2500, [1, 3, 20])]:
        case("ConcatV2", [iota((rows, width), t) for width in widths], 1)
        case("SplitV", iota((rows, sum(widths)), t), i64(widths), 1, num_split=3)

for begin, size in [
    ([0, 0], [-1, -1]),
    ([3, 4], [0, -1]),
    ([1, 2], [3, 1]),
    ([-1, 0], [1, 1]),
    ([4, 0], [-1, 1]),
    ([0, 0], [-2, 1]),
    ([0], [1]),
    ([0, 0], [1]),
]:
    case("Slice", iota((3, 4)), i64(begin), i64(size))
case("Slice", iota(()), i32([]), i32([]))
case("Slice", iota((0, 2)), [0, 1], [0, 1])

for begin, end, strides, masks in [
    ([], [], [], {}),
    ([0], [1], [0], {}),
    ([3], [4], [1], {"shrink_axis_mask": 1}),
    ([-1], [0], [1], {"shrink_axis_mask": 1}),
    ([1], [0], [-1], {"shrink_axis_mask": 1}),
    ([1], [2], [1], {"shrink_axis_mask": 1, "begin_mask": 1}),
    ([0, 0], [1, 1], [1, 1], {"ellipsis_mask": 3}),
    ([0, 0], [1, 1], [1, 1], {"ellipsis_mask": 1, "new_axis_mask": 3}),
    ([0, 0], [1, 1], [1, 1], {"new_axis_mask": 1, "shrink_axis_mask": 3}),
    ([0, 0, 0], [1, 1, 1], [1, 1, 1], {}),
    ([0, 0], [1], [1], {}),
    ([-(2**62)], [2**62], [2**62], {}),
    ([2**62], [-(2**62)], [-(2**62)], {}),
]:
    case("StridedSlice", iota((3, 4)), i64(begin), i64(end), i64(strides), **masks)
case("StridedSlice", iota(()), [0], [0], [1], new_axis_mask=1)
case("StridedSlice", iota(()), [0], [1], [1])
case("StridedSliceGrad", [3, 4], [0], [2], [1], rand((3, 4)))
for shape in [(), (4,), (2, 1), (1, 2, 4), (3,), (2, 2, 4)]:
    case("TensorStridedSliceUpdate", iota((3, 4)), [0], [2], [1], rand(shape))

for paddings in [
    [[0, 0], [0, 0]],
    [[2, 2], [3, 3]],
    [[1, 1], [2, 2]],
    [[3, 0], [0, 0]],
    [[-1, 0], [0, 0]],
    [[1, 1]],
    [[1, 1, 1], [1, 1, 1]],
    [1, 1],
]:
    case("Pad", iota((2, 3)), i64(paddings))
    for mode in ["REFLECT", "SYMMETRIC"]:
        case("MirrorPad", iota((2, 3)), i64(paddings), mode=mode)
        case("MirrorPadGrad", iota((6, 9)), i64(paddings), mode=mode)
case("Pad", iota(()), np.zeros((0, 2), np.int32))
case("PadV2", iota((0, 2)), [[1, 1], [0, 1]], 7.0)
case("PadV2", iota((2,)), [[1, 1]], [7.0])
case("Pad", iota((2, 60, 50, 3)), [[0, 0], [3, 2], [1, 4], [0, 0]])

for perm in [[0, 1, 2], [0, 0, 1], [0, 1, 3], [0, 1], [[0, 1, 2]]]:
    case("Transpose", iota((2, 3, 4)), i64(perm))
case("Transpose", iota(()), i32([]))
case("Transpose", iota((3,)), [0])
case("Transpose", iota((0, 3)), [1, 0])
for shape in ((2, 3, 4), (2, 3, 5), (2, 3, 700), (2, 9, 3), (2, 700, 3)):
    case("Transpose", rand(shape), [0, 2, 1])
    case("Transpose", rand(shape), [2, 1, 0])
for t in WIDTHS:
    for shape in [(67, 130), (3, 2100), (2100, 3), (5, 1500)]:
        case("Transpose", iota(shape, t), [1, 0])
for x in [[], [0], [3, 0, 2, 1], [0, 0], [0, 2], [-1, 0], [[0]]]:
    for t in INDICES:
        case("InvertPermutation", array(x, t))

for axes in [[], [0, 2], [1, -2], [3], 0]:
    case("ReverseV2", iota((2, 3, 4)), i64(axes))
case("ReverseV2", iota(()), i32([]))
case("ReverseV2", iota((0, 2)), [1])
case("ReverseV2", iota((90, 80, 3), uint8), [1])
for flags in [[True, False], [True, True], [True]]:
    case("Reverse", iota((2, 3)), flags)
for lengths, time, batch in [
    ([0, 4], 2, 0),
    ([1, 2, 0, 2], 0, 2),
    ([5, 0], 2, 0),
    ([-1, 0], 2, 0),
    ([1], 2, 0),
    ([1, 1], 0, 0),
    ([1, 1], 3, 0),
    ([1, 1], -1, 0),
]:
    case("ReverseSequence", iota((2, 3, 4)), i32(lengths), seq_dim=time, batch_dim=batch)
for shift, axis in [
    (1, 0),
    (-7, -1),
    ([1, 1, 5], [2, 2, 1]),
    ([1, 2, 3], [0, 1, 2]),
    ([], []),
    (1, 3),
    ([1, 2], [0]),
]:
    case("Roll", iota((2, 3, 4)), i64(shift), i32(axis))
case("Roll", iota((0, 3)), 1, 0)
case("Roll", iota(()), 1, 0)

for block, margins in [
    ([2, 3], [[0, 0], [0, 0]]),
    ([2, 2], [[1, 1], [3, 1]]),
    ([6], [[7, 1]]),
    ([1, 1], [[0, 1], [0, 0]]),
    ([2], [[0, 4]]),
]:
    block_case("SpaceToBatchND", iota((2, 4, 6, 2)), i64(block), i32(margins))
    block_case("BatchToSpaceND", iota((12, 2, 3, 2)), i32(block), i64(margins))
for block, margins in [
    ([5], [[0, 0]]),
    ([0], [[0, 0]]),
    ([2], [[-1, 1]]),
    ([2], [[0, 0], [0, 0]]),
    ([2], [[9, 8]]),
    ([1] * 4, [[0, 0]] * 4),
]:
    case("SpaceToBatchND", iota((2, 4, 6, 2)), i64(block), i32(margins))
    case("BatchToSpaceND", iota((12, 2, 3, 2)), i32(block), i64(margins))
block_case("SpaceToBatchND", iota((0, 4)), [2], [[0, 0]])
block_case("SpaceToBatchND", iota((2, 0)), [2], [[1, 1]])
case("SpaceToBatch", iota((2, 3, 4, 2)), [[1, 0], [0, 2]], block_size=2)
case("BatchToSpace", iota((8, 3, 4, 2)), [[1, 0], [0, 2]], block_size=2)
for op in ["SpaceToDepth", "DepthToSpace"]:
    for shape in [(2, 6, 3, 18), (0, 3, 3, 9), (1, 4, 3, 8), (3, 3, 9)]:
        case(op, iota(shape), block_size=3)

    def channels_first(tf, x, op=op):
        moved = getattr(tf.raw_ops, op)(input=tf.transpose(x, [0, 2, 3, 1]), block_size=2)
        return tf.transpose(moved, [0, 3, 1, 2])

    case(op, iota((2, 8, 4, 6)), block_size=2, data_format="NCHW", reference=channels_first)


def random_subscripts(rng, shape):
    """Arguments of StridedSlice for a random Python subscript."""
    masks = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    items = [("range" if rng.random() < 0.7 or not dim else "shrink_axis", dim) for dim in shape]
    first, last = sorted(rng.integers(0, len(shape) + 1, 2))
    if rng.random() < 0.5:
        items[first:last] = [("ellipsis", 0)]
    for _ in range(rng.integers(0, 3)):
        items.insert(rng.integers(0, len(items) + 1), ("new_axis", 0))
    vectors = []
    for i, (kind, dim) in enumerate(items):
        if kind == "range":
            masks["begin"] |= int(rng.random() < 0.6) << i
            masks["end"] |= int(rng.random() < 0.6) << i
            vectors.append([*rng.integers(-dim - 1, dim + 2, 2), rng.choice([1, 1, 2, -1, -3])])
        else:
            masks[kind] |= 1 << i
            vectors.append([rng.integers(-dim, dim) if dim else 0, 0, 1])
    return i32(vectors).T, {f"{name}_mask": mask for name, mask in masks.items()}


for seed in range(60):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 6, rng.integers(1, 7))
    shape[rng.integers(len(shape))] = rng.integers(1, 40)
    x = iota(shape, WIDTHS[seed % len(WIDTHS)])
    axis = int(rng.integers(x.ndim))
    vectors, masks = random_subscripts(rng, shape)
    case("StridedSlice", x, *vectors, **masks)
    begin = rng.integers(0, shape)
    case("Slice", x, begin, rng.integers(1, shape - begin + 1))
    case("Transpose", x, rng.permutation(x.ndim))
    case("ReverseV2", x, np.flatnonzero(rng.random(x.ndim) < 0.5))
    case("ConcatV2", [x, np.take(x, range(begin[axis]), axis), x], axis)
    if x.ndim < 6:
        margins = rng.integers(0, np.minimum(shape, 3), (2, x.ndim)).T
        case("PadV2", x, margins, array(7, x.dtype))
        case("MirrorPad", x, margins, mode=["REFLECT", "SYMMETRIC"][seed // 6 % 2])
        case("Tile", x, rng.integers(1, 3, x.ndim))


def assign_to_slices(tf, run):
    x = tf.compat.v1.get_variable("x", initializer=iota((3, 4)))
    value = tf.compat.v1.placeholder(tf.float32)
    assign = x[::-2, 1:3].assign(value)
    run(assign, {value: iota((2, 2))})
    run(x.initializer)
    for fed in [-iota((2, 2)), f32(9), f32([7, 8]), iota((3,))]:
        run(assign, {value: fed})
    run(x[1, ..., None].assign(iota((4, 1))))


@graph
def assign_to_slices_of_a_resource(tf, run):
    assign_to_slices(tf, run)


@graph(v1=True)
def assign_to_slices_of_a_reference(tf, run):
    assign_to_slices(tf, run)


@graph
def dilated_blocks(tf, run):
    x = run.feed(iota((2, 5, 4, 3)), shape=[None, 5, None, 3])
    blocks = tf.space_to_batch(x, [3, 2], [[1, 0], [0, 2]])
    return blocks, tf.batch_to_space(blocks, [3, 2], [[0, 1], [1, 1]])
