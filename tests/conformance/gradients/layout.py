"""Reshaping, joining, cutting and padding."""

from harness import case, complex128, differentiated, f32, float64, i64, rand

for axis in (0, -1):
    case("ConcatV2", [rand((2, 2)), rand((2, 2)), rand((2, 2))], axis)
    case("Split", axis, rand((4, 2)), num_split=2)
    case("SplitV", rand((3, 3)), [1, -1, 0], axis, num_split=3)
    case("Pack", [rand((2, 3)), rand((2, 3))], axis=axis)
    case("Unpack", rand((2, 3, 2)), num=2, axis=axis)
case("ConcatV2", [rand((0, 2)), rand((3, 2))], i64(0))
case("Tile", rand((2, 3)), [2, 3])
case("Tile", rand((2, 3)), i64([0, 1]))
case("ConjugateTranspose", rand((2, 3, 4), complex128), [2, 0, 1])
case("Slice", rand((3, 4)), [1, 1], [-1, 2])
masks = {"ellipsis_mask": 1, "new_axis_mask": 2, "shrink_axis_mask": 4, "end_mask": 8}
case("StridedSlice", rand((2, 3, 4)), [0, 0, -1, 3], [0, 0, 0, 0], [1, 1, 1, -2], **masks)
case("TensorStridedSliceUpdate", rand((3, 4)), [0, 1], [3, 3], [2, 1], rand((2, 2)))
for shape in [(), (1, 4), (1, 2, 4)]:
    update = rand((3, 4), float64), [0], [2], [1], rand(shape, float64)
    case("TensorStridedSliceUpdate", *update, numeric=True)
case("PadV2", rand((2, 3)), [[1, 0], [2, 1]], f32(5))
case("SpaceToBatchND", rand((1, 3, 4, 2)), [2, 2], [[1, 0], [0, 0]])
case("BatchToSpaceND", rand((4, 2, 2, 1)), [2, 2], [[1, 0], [0, 1]])
case("TopK", rand((2, 5)), k=2, reference=lambda tf, x: tf.math.top_k(x, 2))
case("TopKV2", f32([[1, 3, 3, 0], [2, 2, 2, 2]]), 2)


@differentiated(numeric=True)
def bands(tf, run):
    matrix, band = run.feed(rand((4, 3), float64)), run.feed(rand((6, 3), float64))
    return [
        tf.raw_ops.MatrixDiagV2(diagonal=band, k=[-3, 2], num_rows=4, num_cols=3, padding_value=9),
        tf.raw_ops.MatrixDiagPartV2(input=matrix, k=[-2, 1], padding_value=9),
        tf.raw_ops.MatrixSetDiagV2(input=matrix, diagonal=band, k=[-3, 2]),
    ], [matrix, band]
