"""Sparse and ragged tensors, sets and feature crosses."""

import numpy as np
from harness import (
    ALL,
    COMPLEXES,
    FLOATS,
    HALVES,
    INDICES,
    INVALID_ARGUMENT,
    NUMERIC,
    REALS,
    SIGNED,
    array,
    case,
    f32,
    graph,
    i32,
    i64,
    inf,
    iota,
    rand,
    string,
    strings,
)


def sparse(shape, dtype="float32", density=0.4, shuffled=False):
    """Indices, values and shape."""
    indices = np.argwhere(rand(shape, low=0, high=1) < density)
    if shuffled:
        indices = indices[np.argsort(rand((len(indices),)))]
    return i64(indices), rand((len(indices),), dtype), i64(shape)


def entries(indices, shape):
    return i64(indices), iota((len(indices),)) + 1, i64(shape)


NOTHING = (i64([]).reshape(0, 2), f32([]), i64([3, 4]))
OUTSIDE = entries([[0, 0], [3, 1]], [3, 4])
UNORDERED = entries([[2, 1], [0, 3], [2, 0]], [3, 4])
REPEATED = entries([[1, 1], [1, 1]], [3, 4])
MISMATCHED = (i64([[0, 0]]), f32([1, 2]), i64([3, 4]))
RANK_6 = sparse((2, 3, 1, 2, 2, 3))

# Filling.
for t in ALL:
    indices, values, shape = sparse((5, 3), t, density=0.3)
    case("SparseToDense", indices, shape, values, rand((), t))
    case("SparseFillEmptyRows", indices, values, shape, rand((), t))
for indices, values, shape in (NOTHING, OUTSIDE, UNORDERED, REPEATED, MISMATCHED, RANK_6):
    case("SparseToDense", indices, shape, values, 9.0)
    case("SparseToDense", i32(indices), i32(shape), values, 9.0, validate_indices=False)
    case("SparseFillEmptyRows", indices, values, shape, 9.0)
case("SparseToDense", 2, [4], 1.0, 0.0)
case("SparseToDense", [0, 2], [4], 1.0, 0.0)
case("SparseToDense", [-1], [4], 1.0, 0.0)
case("SparseToDense", [0], [0], 1.0, 0.0)
case("SparseToDense", [0], [-1], 1.0, 0.0)
case("SparseToDense", [0], [4], 1.0, [0.0])
case("SparseFillEmptyRows", *sparse((3, 4), density=1), 0.0)
case("SparseFillEmptyRows", *sparse((3, 4), density=1, shuffled=True), 0.0)
case("SparseFillEmptyRows", *NOTHING[:2], i64([0, 4]), 0.0)
case("SparseFillEmptyRows", *REPEATED[:2], i64([0, 4]), 0.0)
for rows in ([0, 0, 3], [3, 0, 3], [0, 1, 5]):
    case("RaggedFillEmptyRows", i64(rows), ["a", "b", "c"], i64(5), "none")
for op in ("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad"):
    for t in NUMERIC:
        case(op, i64([3, 0]), rand((5,), t))
    case(op, i64([]), rand((2,)))
    case(op, i64([2]), rand((2,)))

# Layout.
for new_shape in (
    [24],
    [4, 6],
    [2, 3, 4],
    [-1, 2, 1, 3],
    [5, -1],
    [-1, -1],
    [25],
    [-2, 12],
    [0, -1],
):
    indices, _, shape = sparse((2, 3, 4))
    case("SparseReshape", indices, shape, i64(new_shape))
case("SparseReshape", NOTHING[0], i64([0, 4]), i64([-1, 2]))
case("SparseReshape", i64([[0, 0]]), i64([0, 4]), i64([0]))
case("SparseReshape", i64([[0, 0]]), i64([1, 1]), i64([]))
case("SparseReshape", i64([[2**20, 5]]), i64([2**21, 2**21]), i64([2, -1]))
case("SparseReshape", i64([[0, 0]]), i64([2**40, 2**40]), i64([-1]))
for t in ("float32", "int64", "int8", "complex128", string):
    case("SparseReorder", *sparse((4, 3, 2), t, shuffled=True))
    case("SparseSlice", *sparse((5, 6), t), i64([1, 2]), i64([3, 9]))
    case("SparseSplit", i64(1), *sparse((3, 8), t), num_split=3)
    parts = sparse((3, 2), t), sparse((3, 4), t), sparse((3, 1), t, density=0)
    case("SparseConcat", *map(list, zip(*parts, strict=True)), concat_dim=-1)
for tensor in (NOTHING, UNORDERED, MISMATCHED):
    case("SparseReorder", *tensor)
    case("SparseSlice", *tensor, i64([2, 0]), i64([1, 2]))
    case("SparseSplit", i64(-2), *tensor, num_split=2)
    for axis in (0, 1, 2):
        case("SparseConcat", *([part, part] for part in tensor), concat_dim=axis)
case("SparseConcat", *map(list, zip(UNORDERED, sparse((2, 2)), strict=True)), concat_dim=0)
case("SparseSlice", *UNORDERED, i64([5, 0]), i64([1, 2]))
case("SparseSlice", *UNORDERED, i64([0]), i64([1]))
case("SparseSlice", *RANK_6, i64([0, 1, 0, 0, 1, 1]), i64([2] * 6))
case("SparseSplit", i64(0), *UNORDERED, num_split=4)
case("SparseSplit", i64(2), *UNORDERED, num_split=1)
case("SparseSplit", i64(0), *OUTSIDE, num_split=2, error=INVALID_ARGUMENT)

# Arithmetic.
for t in FLOATS + SIGNED + COMPLEXES:
    threshold = np.abs(array(1, t))
    case("SparseAdd", *sparse((4, 5), t, 0.7), *sparse((4, 5), t, 0.7), np.asarray(threshold))
case("SparseAdd", *NOTHING, *sparse((3, 4)), 0.0)
case("SparseAdd", *NOTHING, *sparse((4, 3)), 0.0)
case("SparseAdd", *MISMATCHED, *NOTHING, 0.0)
for t in NUMERIC:
    case("SparseTensorDenseAdd", *sparse((3, 4), t), rand((3, 4), t))
    case("SparseReduceSum", *sparse((3, 4), t), [1])
    case("SparseReduceSumSparse", *sparse((3, 4), t), [0])
for t in REALS:
    case("SparseReduceMax", *sparse((5, 3), t), [1])
    case("SparseReduceMaxSparse", *sparse((3, 4), t), [0])
    for op in ("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv"):
        case(op, *sparse((2, 3, 4), t), rand((3, 1), t, low=1, high=4))
case("SparseTensorDenseAdd", *OUTSIDE, rand((3, 4)))
case("SparseTensorDenseAdd", *NOTHING, rand((4, 4)))
for shape in ((), (4,), (3, 4), (2, 3, 4), (2,)):
    case("SparseDenseCwiseMul", *UNORDERED, rand(shape))
case("SparseDenseCwiseMul", *OUTSIDE, rand((3, 4)))
for op in ("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse"):
    for axes in ([], 0, [-1, 0], [0, 1, 2], [1, 1], [3]):
        case(op, *sparse((3, 2, 4), shuffled=True), i32(axes))
    case(op, *RANK_6, [1, 4], keep_dims=True)
    case(op, *NOTHING, [1])
for t in (*FLOATS, "float16"):
    case("SparseSoftmax", *sparse((2, 3, 5), t))
for tensor in (
    NOTHING,
    UNORDERED,
    sparse((5,)),
    (*UNORDERED[:1], f32([-inf, 1e30, 3]), UNORDERED[2]),
):
    case("SparseSoftmax", *tensor)
for t in (*FLOATS, *HALVES, *COMPLEXES, "int32"):
    for adjoint_a in (False, True):
        for adjoint_b in (False, True):
            a = sparse((4, 3) if adjoint_a else (3, 4), t)
            b = rand((21, 4) if adjoint_b else (4, 21), t)
            case("SparseTensorDenseMatMul", *a, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)
case("SparseTensorDenseMatMul", *sparse((300, 50)), rand((50, 67)))
case("SparseTensorDenseMatMul", i32(UNORDERED[0]), *UNORDERED[1:], rand((2, 4)), adjoint_b=True)
for tensor in (NOTHING, OUTSIDE, REPEATED, MISMATCHED, sparse((3, 5))):
    case("SparseTensorDenseMatMul", *tensor, rand((4, 2)))

# Counting.
for t in FLOATS + INDICES:
    for is_binary in (False, True):
        for weights in (rand((0,), t), rand((4,), t)):
            indices = i64([[0, 0], [0, 1], [2, 0], [2, 1]])
            case(
                "SparseBincount",
                indices,
                [1, 1, 9, 0],
                i64([3, 2]),
                3,
                weights,
                binary_output=is_binary,
            )
            case(
                "RaggedBincount",
                i64([0, 2, 2, 4]),
                i64([1, 1, 9, 0]),
                i64(3),
                weights,
                binary_output=is_binary,
            )
case("SparseBincount", i64([[0], [2]]), [1, 1], i64([3]), 2, f32([]))
case("RaggedBincount", i64([0, 2]), [1, -1], 3, f32([]))
case("RaggedBincount", i64([0, 3]), [1, 1], 3, f32([]))
case("RaggedBincount", i64([0, 2]), [1, 1], -1, f32([]))


# Sets.
def members(shape, dtype):
    return array(rand(shape, "int32", low=0, high=5), dtype)


def sparse_sets(shape, dtype):
    indices, values, shape = sparse(shape)
    return indices, members(values.shape, dtype), shape


for operation in ("a-b", "b-a", "intersection", "Union", "xor"):
    for t in ("int64", string):
        a, b = members((2, 3, 4), t), sparse_sets((2, 3, 5), t)
        case("DenseToDenseSetOperation", a, members((2, 3, 2), t), set_operation=operation)
        case("DenseToSparseSetOperation", a, *b, set_operation=operation)
        case("SparseToSparseSetOperation", *sparse_sets((2, 3, 3), t), *b, set_operation=operation)
for t in (*SIGNED, "uint8", "uint16"):
    case("DenseToDenseSetOperation", rand((2, 4), t), rand((2, 3), t), set_operation="union")
    case("SetSize", *sparse_sets((2, 3, 6), t))
for a, b in (((2, 0), (2, 3)), ((0, 2), (0, 3)), ((2, 3), (3, 3)), ((3,), (3,))):
    case(
        "DenseToDenseSetOperation", members(a, "int32"), members(b, "int32"), set_operation="union"
    )
for indices, values, shape in (NOTHING, OUTSIDE, UNORDERED):
    case("SetSize", indices, i32(values), shape)
    case(
        "DenseToSparseSetOperation",
        members((3, 2), "int32"),
        indices,
        i32(values),
        shape,
        set_operation="union",
    )


# Crosses.
def columns(*tensors):
    return [[tensor[part] for tensor in tensors] for part in range(3)]


WORDS, NUMBERS = sparse((5, 4), string, 0.6), sparse((5, 3), "int64", 0.7)
DENSE = [rand((5, 2), string), rand((5, 2), "int64")]
for inputs in (
    (*columns(WORDS, NUMBERS), DENSE),
    (*columns(NUMBERS), []),
    (*columns(), DENSE),
    (*columns(WORDS), [rand((5, 0), string)]),
    (*columns(WORDS), [rand((4, 1), string)]),
    (*columns(WORDS), [rand((5,), string)]),
):
    for buckets in (0, 1000):
        hashing = {"hashed_output": True, "num_buckets": buckets, "hash_key": 0xDECAFCAFFE}
        case("SparseCross", *inputs, out_type="int64", internal_type="int64", **hashing)
        case("SparseCrossHashed", *inputs, i64(buckets), False, i64([1, 2]))
    plain = {"hashed_output": False, "num_buckets": 0, "hash_key": 0}
    case("SparseCross", *inputs, out_type="string", internal_type="string", **plain)
    case("SparseCross", *inputs, out_type="string", internal_type="int64", **plain)
    case("SparseCrossV2", *inputs, "--")
for salt in ([137, -173], [1]):
    case("SparseCrossHashed", *columns(WORDS, NUMBERS), DENSE[:1], i64(0), True, i64(salt))
for order in ("RSDRD", "DDRRS", "RSD", "RSDRX"):
    for t, buckets, splits_type in (
        (string, 0, "int32"),
        ("int64", 0, "int64"),
        ("int64", 99, "int32"),
    ):
        case(
            "RaggedCross",
            [rand((7,), string), rand((6,), "int64")],
            [array([0, 2, 3, 3, 5, 7], splits_type), array([0, 1, 3, 4, 5, 6], splits_type)],
            *columns(NUMBERS),
            DENSE,
            input_order=order,
            hashed_output=t != string,
            num_buckets=buckets,
            hash_key=-5,
            out_values_type=t,
            out_row_splits_type=splits_type,
        )

# Ragged tensors.
for t in FLOATS + INDICES:
    case("RaggedRange", array([0, 5, 9, 2], t), array([3, 5, 0, 0], t), array([1, 1, -2, 1], t))
    case("RaggedRange", array(1, t), array([8, 3], t), array(3, t), Tsplits="int32")
case("RaggedRange", 0.0, 1.0, 0.1)
case("RaggedRange", i32([]), 3, 1)
case("RaggedRange", -(2**31), 2**31 - 1, 2**30)
case("RaggedRange", 0, 3, 0)
case("RaggedRange", [0, 1], [1, 2, 3], 1)
case("RaggedRange", [[0]], 3, 1)

OUTER, INNER = [0, 2, 2, 5], [0, 1, 4, 4, 6, 7]
for t in INDICES:
    nested = [array(OUTER, t), array(INNER, t)]
    for picks in (2, [2, 0, 1, 2], [[0, 1], [2, 2]], [], [3], [-1]):
        picks = array(picks, t)
        case("RaggedGather", nested, rand((7, 2)), picks, OUTPUT_RAGGED_RANK=picks.ndim + 1)
        case("RaggedGather", nested[:1], rand((5,), string), picks, OUTPUT_RAGGED_RANK=picks.ndim)
    for item in ((), (2, 3), (0,)):
        case("RaggedTensorToSparse", nested, rand((7, *item)))
        case("RaggedTensorToSparse", nested[:1], rand((5, *item), string))
for splits in ([0, 3, 2], [0, 9], [], [0]):
    case("RaggedGather", [i64(splits)], rand((2,)), [0], OUTPUT_RAGGED_RANK=1)
for splits in ([1, 2], [0, 9], []):
    case("RaggedTensorToSparse", [i64(splits)], rand((2,)))
case("RaggedTensorToSparse", [i64([0])], f32([]))
case("RaggedTensorToSparse", [i64([0, 0, 1, 3]), i64(OUTER), i64(INNER)], rand((7, 2)))


def to_tensor(shape, values, default, *partitions, **options):
    kinds = {"rows": "FIRST_DIM_SIZE", "splits": "ROW_SPLITS", "ids": "VALUE_ROWIDS"}
    tensors = [i64(tensor) for _, tensor in partitions]
    types = [kinds[kind] for kind, _ in partitions]
    case(
        "RaggedTensorToTensor",
        i64(shape),
        values,
        default,
        tensors,
        row_partition_types=types,
        **options,
    )


for t in ALL:
    to_tensor(-1, rand((5,), t), rand((), t), ("splits", OUTER))
for shape in (
    -1,
    [-1, -1, -1, -1],
    [2, 2, 2, 2],
    [4, -1, 5, 2],
    [3, 0, 1, 2],
    [3, 3, 3, 3],
    [3, 3],
):
    to_tensor(shape, rand((7, 2)), f32([8, 9]), ("splits", OUTER), ("splits", INNER))
    ids = ("ids", [0, 0, 2, 2, 2]), ("ids", [0, 1, 1, 1, 3, 3, 4])
    to_tensor(shape, rand((7, 2), string), strings("none"), ("rows", 4), *ids)
to_tensor(-1, rand((5, 2, 3)), rand((2, 1)), ("splits", OUTER))
to_tensor(-1, rand((5, 2)), rand((3,)), ("splits", OUTER))
to_tensor(-1, rand((5,)), rand((1,)), ("splits", OUTER))
to_tensor(-1, f32([]), 0.0, ("splits", [0, 0]))
to_tensor([2, 2], f32([]), 1.0, ("rows", 0), ("ids", []))
to_tensor(-1, rand((2,)), 0.0, ("ids", [0, 0]))
to_tensor(-1, rand((2,)), 0.0, ("splits", OUTER), error=INVALID_ARGUMENT)
to_tensor(-1, rand((2,)), 0.0, ("rows", 2), ("ids", [0, -3]), error=INVALID_ARGUMENT)


@graph
def ragged_variants(tf, run):
    def encode(splits, values, batched):
        splits = [run.feed(i64(level)) for level in splits]
        return tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=splits, rt_dense_values=run.feed(values), batched_input=batched
        )

    def decode(encoded, inner, total, dtype=tf.float32):
        return tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=encoded, input_ragged_rank=inner, output_ragged_rank=total, Tvalues=dtype
        )

    rows = encode([OUTER, INNER], iota((7, 2)), batched=True)
    run(decode(encode([OUTER, INNER], iota((7, 2)), batched=False), 2, 2))
    run(decode(rows, -1, 2))
    run(decode(rows[2], 1, 1))
    run(decode(rows[:0], 1, 2))
    run(decode(tf.gather(rows, [[2, 0], [1, 2]]), 1, 3))
    run(decode(encode([OUTER], iota((5,), string), batched=True), 0, 1, tf.string))
    run(decode(tf.stack([encode([], iota((2,)), batched=False)] * 3), -1, 0))
    run(decode(rows, -1, 1))
    run(decode(rows, 1, 2, tf.int32))


@graph
def map_over_ragged_rows(tf, run):
    ragged = tf.RaggedTensor.from_row_splits(run.feed(iota((5,))), run.feed(i64(OUTER)))
    spec = tf.RaggedTensorSpec([None], tf.float32, ragged_rank=0)
    doubled = tf.map_fn(lambda row: tf.concat([row, 2 * row], 0), ragged, fn_output_signature=spec)
    return doubled.to_tensor()
