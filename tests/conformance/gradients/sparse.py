"""Sparse and ragged tensors."""

from harness import case, complex128, differentiated, f64, float64, i64, rand

INDICES, SHAPE = i64([[0, 1], [0, 2], [2, 0], [2, 2]]), i64([3, 3])

other = i64([[0, 1], [1, 1], [2, 2]]), f64([-1, 5, 2]), SHAPE
case("SparseAdd", INDICES, f64([1, 2, 3, 4]), SHAPE, *other, f64(0.5), orders=1)
case("SparseAdd", INDICES, rand(4, float64), SHAPE, *other, f64(-1), numeric=True)
for op in ("Add", "Mul", "Div"):
    for shape in [(3, 3), (3, 1), (3,), ()]:
        dense = rand(shape, float64, 1, 2)
        case(f"SparseDenseCwise{op}", INDICES, rand(4, float64), SHAPE, dense, numeric=True)
for a in (False, True):
    for b in (False, True):
        inputs = INDICES, rand(4, complex128), SHAPE, rand((3, 3), complex128)
        case("SparseTensorDenseMatMul", *inputs, adjoint_a=a, adjoint_b=b, numeric=True)
case("SparseSoftmax", INDICES, rand(4, float64), SHAPE)
case("SparseSoftmax", INDICES, rand(4, float64), SHAPE, numeric=True)
case("SparseFillEmptyRows", INDICES, rand(4, float64), SHAPE, rand((), float64), numeric=True)
case("SparseToDense", INDICES, SHAPE, rand((), float64), rand((), float64), numeric=True)
case("SparseSlice", INDICES, rand(4, float64), SHAPE, i64([0, 1]), i64([3, 2]), numeric=True)
case(
    "RaggedFillEmptyRows", i64([0, 0, 3]), rand(3, float64), i64(5), rand((), float64), numeric=True
)
for kind in ("Sparse", "Ragged"):
    case(f"{kind}FillEmptyRowsGrad", i64([0, 1, 3]), rand(5, float64), numeric=True)


@differentiated
def ragged_rows(tf, run):
    values, default = run.feed(rand((5, 2))), run.feed(rand(()))
    rows = tf.RaggedTensor.from_row_splits(values, [0, 2, 2, 5], validate=False)
    return [tf.gather(rows, [2, 0, 2]).values, rows.to_tensor(default)], values


for batched in (False, True):

    @differentiated(name="ragged_variants", orders=1)
    def _(tf, run):
        values = run.feed(rand((5, 2)))
        encoded = tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=[i64([0, 1, 3]), i64([0, 2, 2, 5])],
            rt_dense_values=values,
            batched_input=batched,
        )
        decoded = tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=encoded,
            input_ragged_rank=2 - batched,
            output_ragged_rank=2,
            Tvalues=tf.float32,
        )
        return tf.sin(decoded.output_dense_values), values
