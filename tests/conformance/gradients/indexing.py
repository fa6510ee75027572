"""Gathers, scatters, segments, variables and tensor arrays, and gradients that stay sparse."""

from harness import case, complex128, differentiated, f64, float64, i32, i64, rand

for axis in (0, 1, -1, -3):
    case("GatherV2", rand((3, 3, 3)), i32([[2, 0], [2, 1]]), axis)
case("GatherV2", rand((3, 2)), i64(1), 0)
case("GatherV2", rand((3, 2)), i32([]), 0)
for axis, batch_dims in [(1, 1), (2, 1), (2, -1)]:
    case("GatherV2", rand((2, 3, 3, 2)), i32([[2, 2], [0, 1]]), axis, batch_dims=batch_dims)
for indices in ([[1], [1], [0]], [[1, 2], [1, 2]], [[[0]], [[1]]]):
    case("GatherNd", rand((2, 3, 2)), i32(indices))
case("GatherNd", rand((2, 3, 2), float64), [1, 2], numeric=True, orders=1)

TIES = f64([[1, 0], [1, 2], [3, 0], [0, 0], [3, 4]])
for how in ("Sum", "Mean", "Max", "Min", "Prod"):
    case(f"Segment{how}", TIES, [0, 0, 2, 2, 2])
    if how != "Mean":
        case(f"UnsortedSegment{how}", TIES, [2, 2, 0, -1, 0], 4)
        case(f"UnsortedSegment{how}", TIES, i32([[0, 1], [0, -2], [1, 1], [0, 2], [1, 0]]), 3)
case("SegmentProd", rand((4, 2), complex128), [0, 0, 0, 2], numeric=True)
case("UnsortedSegmentProd", rand((4, 2), complex128), [1, 1, -1, 1], 2, numeric=True)
for op in ("TensorScatterMax", "TensorScatterMin"):
    case(op, f64([1, 2, 3]), [[0], [0], [2]], f64([1, 1, 5]))
for how in ("Sum", "Mean", "SqrtN"):
    picked = [3, 1, 1, 0], [0, 0, 2, 2]
    for sparse in (False, True):
        case(f"SparseSegment{how}", rand((5, 2)), *picked, sparse_gradient=sparse)
        case(f"SparseSegment{how}WithNumSegments", rand((5, 2)), *picked, 4, sparse_gradient=sparse)
        case(f"SparseSegment{how}", rand((5, 2)), *picked, sparse_gradient=sparse, numeric=True)
    for version in ("", "V2"):
        case(f"SparseSegment{how}Grad{version}", rand((3, 2), float64), *picked, 5, numeric=True)

for equation, *shapes in [
    ("ii->i", (3, 3)),
    ("iij->", (2, 2, 3)),
    ("a...b->b...", (2, 3, 2, 4)),
    ("i->ii", (3,)),
    ("...b,bc->...c", (2, 3, 4), (4, 2)),
    ("...ab,...bc->...ac", (2, 1, 2, 3), (4, 3, 2)),
    ("a...b,b...c->c...a", (2, 1, 3), (3, 4, 2, 2)),
    ("a...bx,yb->a...", (2, 4, 3, 2), (2, 3)),
    ("aab,bcd->ad", (2, 2, 3), (3, 2, 4)),
]:
    case("Einsum", [rand(shape, complex128) for shape in shapes], equation=equation)


@differentiated
def embedding(tf, run):
    table = tf.Variable(rand((5, 2)))
    run(table.initializer)
    rows = tf.gather(table, run.feed(i64([[4, 1], [1, 1]])))
    return [rows * rows, tf.gather(tf.identity(table), [0, 1]), table.gather_nd([[3], [3]])], table


@differentiated
def variable_read_whole_and_by_rows(tf, run):
    table = tf.Variable(rand((3, 2)))
    run(table.initializer)
    return [tf.gather(table, [2, 2]), tf.sin(table), table.gather_nd([[1, 0]])], table


@differentiated
def variable_gathered_in_batches(tf, run):
    table = tf.Variable(rand((2, 3)))
    run(table.initializer)
    return tf.gather(table, [[2, 2], [0, 1]], batch_dims=1), table


@differentiated(v1=True)
def reference_variable(tf, run):
    table = tf.compat.v1.Variable(rand((4, 2)))
    run(table.initializer)
    return [tf.gather(table, [3, 0]), tf.gather(tf.raw_ops.RefIdentity(input=table), [3])], table


for axis in (0, 1, -1):

    @differentiated(name=f"sparse_through_concat_{axis}")
    def _(tf, run):
        a, b, c = (run.feed(rand((3, 3))) for _ in range(3))
        joined = tf.concat([tf.add_n([a, b]), tf.identity(c)], axis)
        return tf.gather(tf.cast(joined, tf.float64), [2, 0, 2, 5 if axis == 0 else 1]), [a, b, c]


@differentiated(v1=True, orders=1)
def tensor_array_elements(tf, run):
    a, b = run.feed(rand((2,))), run.feed(rand((3, 2)))
    written = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False)
    written = written.write(0, a).scatter([3, 1, 2], b)
    return [written.read(0) * written.read(0), written.gather([3, 0]), written.read(1)], [a, b]


@differentiated(v1=True, orders=1)
def tensor_array_pieces(tf, run):
    x = run.feed(rand((5, 2)))
    pieces = tf.TensorArray(tf.float32, 2, clear_after_read=False, infer_shape=False)
    pieces = pieces.split(x, [2, 3])
    return [tf.sin(pieces.concat()), pieces.read(1)], x
