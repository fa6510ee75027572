"""Ops that gather, scatter, search and partition by index."""

import numpy as np
from harness import (
    ALL,
    FLOATS,
    HALVES,
    INDICES,
    NUMERIC,
    REALS,
    SPECIALS,
    array,
    bool_,
    case,
    f32,
    float16,
    float32,
    float64,
    graph,
    i32,
    i64,
    inf,
    int8,
    int16,
    int32,
    int64,
    iota,
    nan,
    rand,
    string,
    uint8,
)

for t in ALL:
    case("Gather", rand((4, 3), t), i64([[3, 0], [1, 1]]))
    case("GatherV2", rand((2, 4), t), i32([3, 0, 3]), -1)
    case("GatherNd", rand((2, 4), t), i32([[1, 3], [0, 0]]))
    case("ScatterNd", i32([[1], [3], [1]]), rand((3, 2), t), [4, 2])
    case("TensorScatterUpdate", rand((4, 2), t), i64([[1], [3]]), rand((2, 2), t))
    case("DynamicPartition", rand((4, 2), t), [2, 0, 2, 0], num_partitions=3)
    case(
        "DynamicStitch",
        [i32([2, 0]), i32(1), i32([0])],
        [rand((2, 2), t), rand((2,), t), rand((1, 2), t)],
    )
for t in NUMERIC:
    for op in ["TensorScatterAdd", "TensorScatterSub"]:
        case(op, rand((4, 11), t), i32([[1], [3], [1]]), rand((3, 11), t))
    # TensorFlow refuses float16 here.
    case(
        "Where",
        array([[0, 2, 0], [1, 0, 3]], t),
        reference=(lambda tf, x: np.argwhere(x)) if t == float16 else None,
    )
for t in REALS:
    for op in ["TensorScatterMin", "TensorScatterMax"]:
        case(op, rand((4, 11), t), i32([[1], [3], [1]]), rand((3, 11), t))
    case("TopKV2", rand((3, 40), t), 4)
    for op in ["LowerBound", "UpperBound"]:
        case(op, array([[1, 3, 3, 3, 8], [0, 0, 2, 5, 5]], t), array([[0, 3, 9], [0, 4, 5]], t))
for t in [*REALS, string]:
    case("ListDiff", array([5, 1, 2, 5, 3, 1], t), array([3, 1, 7], t))
for t in [*REALS, string, bool_]:
    case("Unique", array([5, 1, 0, 5, 3, 1], t))
    case("UniqueV2", array([[1, 0, 1], [2, 2, 2]], t), [1])

for indices, axis, batch_dims in [
    (1, 0, 0),
    ([], 1, 0),
    ([[0, 2], [1, 1]], 1, 1),
    ([[0, 3], [1, 1]], 2, 1),
    ([[0, 3], [1, 1]], -1, -1),
    ([[0, 1, 2], [3, 2, 1]], 2, 2),
    ([3], 1, 0),
    ([-1], 0, 0),
    ([0], 3, 0),
    ([0], -4, 0),
    ([[0], [0]], 0, 1),
    ([[0]] * 3, 1, 1),
    ([0, 0], 2, 2),
    ([0], [0], 0),
]:
    case("GatherV2", iota((2, 3, 4)), i64(indices), i64(axis), batch_dims=batch_dims)
case("GatherV2", iota((5,)), array([4, 0], int16), 0)
case("GatherV2", iota((0, 2)), [0], 0)
case("GatherV2", iota((2, 0)), [1], 0)
case("Gather", iota(()), 0)
for width in [1, 5, 16, 70]:
    case("GatherV2", iota((50, width)), rand((3000,), int32, 0, 50), 0)
case("GatherV2", iota((3, 7, 50, 2)), rand((3, 400), int32, 0, 50), 2, batch_dims=1)
for indices in [
    [1],
    [1, 2, 3],
    [[[1, 2]], [[0, 0]]],
    np.zeros((2, 0)),
    np.zeros((0, 2)),
    [[2, 0]],
    [[0, -1]],
    [[0, 0, 0, 0]],
    0,
]:
    case("GatherNd", iota((2, 3, 4)), i64(indices))
for policy in ["IGNORE", "ERROR", "DEFAULT", "other"]:
    bad = i32([[2], [0], [-1], [5], [1], [9]])
    case("GatherNd", iota((2, 3)), bad, bad_indices_policy=policy)
    case("ScatterNd", bad, iota((6, 3)), [2, 3], bad_indices_policy=policy)
    case("TensorScatterAdd", iota((2, 3)), bad, iota((6, 3)), bad_indices_policy=policy)
case("GatherNd", iota((2, 3)), array([[1, 2]], int16))
case("GatherNd", iota((0, 3)), [[0]])

for seed in range(40):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 6, rng.integers(1, 6))
    x = iota(shape, [uint8, int16, float32, float64, string][seed % 5])
    axis = int(rng.integers(x.ndim))
    batch_dims = int(rng.integers(axis + 1))
    picks = rng.integers(1, 5, rng.integers(3))
    case(
        "GatherV2",
        x,
        rng.integers(0, shape[axis], [*shape[:batch_dims], *picks]),
        axis,
        batch_dims=batch_dims,
    )
    indices = rng.integers(0, shape[: axis + 1], [3, *picks, axis + 1])
    case("GatherNd", x, indices)
    case("ScatterNd", indices, iota([3, *picks, *shape[axis + 1 :]], int32), shape)

for indices, shape in [
    ([[0, 1]], (1,)),
    (np.zeros((0, 1)), (0, 3)),
    (np.zeros((2, 0)), (2, 2, 3)),
    ([1], (3,)),
    ([1], (1, 3)),
    ([0, 1], ()),
    ([[2]], (1, 3)),
    ([[0]], (1, 2)),
    ([[0]], (2, 3)),
    ([[0, 0, 0]], (1,)),
    (0, (3,)),
]:
    case("ScatterNd", i32(indices), rand(shape), [2, 3])
    case("TensorScatterUpdate", iota((2, 3)), i32(indices), rand(shape))
case("ScatterNd", [[0]], [1.0], [0])
case("ScatterNd", [[0]], [1.0], [-1])
case("ScatterNd", rand((900, 1), int32, 0, 70), rand((900, 80), int32), [70, 80])

for op in ["TensorScatterMin", "TensorScatterMax"]:
    case(op, f32([nan, 2]), [[0], [1]], f32([1, nan]))

for partitions in [1, [0, 1], [[0, 1, 1], [1, 0, 0]], [0, 2], [-1, 0], [0]]:
    case("DynamicPartition", iota((2, 3)), i32(partitions), num_partitions=2)
case("DynamicPartition", iota((0, 3)), i32([]), num_partitions=2)
case("DynamicPartition", iota((2, 0)), i32([1, 1]), num_partitions=2)
for op in ["DynamicStitch", "ParallelDynamicStitch"]:
    case(op, [i32([[3, 0]]), i32([1, 2])], [rand((1, 2, 3)), rand((2, 3))])
    case(op, [i32([])], [rand((0, 3))])
    case(op, [i32([0, -1])], [rand((2,))])
    case(op, [i32([0, 1])], [rand((3,))])
    case(op, [i32([0]), i32([1])], [rand((1, 2)), rand((1, 3))])

for shape in [(), (0,), (9,), (3, 0), (40, 1), (2, 3, 1, 4, 2)]:
    case("Where", rand(shape, bool_))
case("Where", f32(SPECIALS))
case("Where", np.asarray(True))

for t in INDICES:
    case("Unique", rand((3000,), int64, 0, 900) << 40, out_idx=t)
    case("UniqueWithCounts", rand((50,), int32), out_idx=t)
    case("ListDiff", rand((50,), int32), rand((9,), int32), out_idx=t)
for x in [[], SPECIALS * 2, 1.0, [[1.0]]]:
    case("Unique", f32(x))
    case("UniqueWithCounts", f32(x))
    case("ListDiff", f32(x), f32([0, inf]))
for t in HALVES:
    case("Unique", array(SPECIALS * 2, t))
    case("ListDiff", array(SPECIALS, t), array([0, inf], t))
for axis in [[0], [1], [-1], [], [3], [0, 1]]:
    case("UniqueV2", rand((6, 5, 2), int32, 0, 2) * i32([0, 1]), i64(axis))
    case("UniqueWithCountsV2", np.tile(iota((2, 1, 2)), (2, 3, 2)), i32(axis))
case("UniqueV2", [1, 1, 2], i32([]))
case("UniqueV2", iota((3, 0)), [0])

for k in [0, 1, 5, 6, -1, [1]]:
    case("TopKV2", f32([[1, 3, 3, -inf, inf], [0, -0.0, 0, -1, 0]]), k)
for t in [int16, int32, int64]:
    case("TopKV2", rand((2, 9)), array(3, t), index_type=t)
for k in [1, 10, 700, 3000]:
    case("TopKV2", rand((5, 3000)), k)
case("TopKV2", iota((500,)), 7)
case("TopKV2", rand((2, 300), int8), 20)
case("TopKV2", rand((0, 3)), 2)
case("TopKV2", rand(()), 0)
case("TopKV2", rand((2, 9)), 4, sorted=False, post=lambda *outputs: [np.sort(x) for x in outputs])
case("TopK", rand((2, 9)), k=4, reference=lambda tf, x: list(tf.math.top_k(x, 4)))
scores = f32([[1, 2, 3], [2, 2, 1], [nan, 0, 1], [0, inf, 1], [1, 2, 3], [1, 2, 3]])
for k in [0, 1, 2]:
    case("InTopKV2", scores, i64([1, 1, 2, 1, 3, -1]), i64(k))
    case("InTopK", scores, [2, 2, 0, 0, 0, 1], k=k)
case("InTopKV2", scores, [1], 1)

for op in ["LowerBound", "UpperBound"]:
    case(op, f32([[-inf, 0, 1, inf]]), f32([SPECIALS]), out_type="int64")
    case(op, np.sort(rand((3, 70))), rand((3, 900)))
    for sorted_shape, shape in [((2, 0), (2, 3)), ((2, 3), (2, 0)), ((2, 3), (1, 3)), ((3,), (3,))]:
        case(op, iota(sorted_shape), rand(shape))
for t in FLOATS + INDICES:
    case("Bucketize", array([[-5, 0, 1], [2, 10, 11]], t), boundaries=[0.0, 1.5, 10.0])
case("Bucketize", f32(SPECIALS), boundaries=[0.0, 0.0, 1.0])
case("Bucketize", i64([16777215, 16777217, 16777219]), boundaries=[16777216.0, 16777220.0])
case("Bucketize", 1.0, boundaries=[])
case("Bucketize", [1.0], boundaries=[2.0, 1.0])
for indices, dims in [
    (7, [3, 4]),
    ([0, 11, 5], [3, 2, 2]),
    ([12], [3, 4]),
    ([1], [0, 2]),
    ([1], [-1, 2]),
    ([], [2]),
    ([[1]], [2]),
    ([-1], [3, 4]),
]:
    for t in INDICES:
        case("UnravelIndex", array(indices, t), array(dims, t))


def scatter_into_variables(tf, run, prefix, target):
    """Runs each scatter on a variable, with good and bad indices and updates."""
    for t in [float32, int32, float16, int64]:
        start = array(np.arange(1, 13).reshape(4, 3), t)
        x = tf.compat.v1.get_variable(t.name, initializer=start)
        indices = tf.compat.v1.placeholder(tf.int64)
        updates = tf.compat.v1.placeholder(t)
        handle = x.handle if prefix else x
        for name in [
            "Update",
            "Add",
            "Sub",
            "Mul",
            "Div",
            "Min",
            "Max",
            "NdUpdate",
            "NdAdd",
            "NdSub",
            "NdMin",
            "NdMax",
        ]:
            by_slice = name.startswith("Nd")
            scatter = getattr(tf.raw_ops, f"{prefix}Scatter{name}")(
                **{"ref" if by_slice else target: handle}, indices=indices, updates=updates
            )
            run(x.initializer)
            rows = [[3], [1]] if by_slice else [3, 1]
            run(scatter, {indices: rows, updates: array([[2, -3, 40], [1, 5, -1]], t)})
            run(scatter, {indices: [[0, 2]], updates: array([2] if by_slice else 2, t)})
            run(scatter, {indices: [2], updates: array([[2, 3, 4]], t)})
            run(tf.identity(x))
            if t == float32:
                run(scatter, {indices: [[4]] if by_slice else [4], updates: f32([[1, 2, 3]])})
                run(scatter, {indices: rows, updates: f32([[1, 2, 3]])})
                run(scatter, {indices: rows, updates: np.zeros((2, 3))})


@graph
def scatter_into_resources(tf, run):
    scatter_into_variables(tf, run, "Resource", "resource")


@graph(v1=True)
def scatter_into_references(tf, run):
    scatter_into_variables(tf, run, "", "ref")


@graph
def gather_from_resources(tf, run):
    for t in [float32, string]:
        x = tf.Variable(iota((2, 3, 2), t))
        indices = tf.compat.v1.placeholder(tf.int32)
        inputs = {"resource": x.handle, "indices": indices, "dtype": x.dtype}
        gathers = [
            tf.raw_ops.ResourceGather(**inputs),
            tf.raw_ops.ResourceGather(**inputs, batch_dims=1),
            tf.raw_ops.ResourceGatherNd(**inputs),
        ]
        run(gathers[0], {indices: [0]})
        run(x.initializer)
        for gather in gathers:
            for fed in [[1, 0], [[1, 1], [0, 1]], np.zeros((2, 0)), [[0], [7]]]:
                run(gather, {indices: fed})
        run([x.sparse_read(1), x.gather_nd([[1, 2]])])
        run(x.scatter_update(tf.IndexedSlices(iota((1, 3, 2), t), [1])))
