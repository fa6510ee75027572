"""Dtypes through ops whose other cases cannot be retyped, so that test_dtypes.py misses them."""

from harness import ALL, COMPLEXES, HALVES, array, graph, i64, rand, string, uint16, uint32, uint64

# TensorFlow aborts on a scalar condition of the other dtypes.
for t in [t for t in ALL if t not in [*HALVES, *COMPLEXES, uint16, uint32, uint64]]:

    @graph
    def condition(tf, run):
        yes, no = (tf.function(lambda n=n: tf.constant(n)).get_concrete_function() for n in (1, 0))
        branches = {"input": [], "Tout": [tf.int32], "then_branch": yes, "else_branch": no}
        for truth in (array(1, t), array(b"" if t == string else 0, t), array([0], t)):
            cond = run.feed(truth)
            run([op(cond=cond, **branches) for op in (tf.raw_ops.If, tf.raw_ops.StatelessIf)])


for t in ALL:

    @graph(v1=True)
    def switches_and_loops(tf, run):
        x, y = run.feed(rand((2, 3), t), (2, 3)), run.feed(rand((2, 3), t), (2, 3))
        swap = lambda i, a, b: (i + 1, b, a)  # noqa: E731
        run(tf.compat.v1.while_loop(lambda i, *_: i < 3, swap, (0, x, y)))

    @graph(repeat=1)
    def stack(tf, run):
        x = run.feed(rand((2, 3), t))
        handle = tf.raw_ops.StackV2(max_size=2, elem_type=x.dtype)
        with tf.control_dependencies([tf.raw_ops.StackPushV2(handle=handle, elem=x)]):
            run(tf.raw_ops.StackPopV2(handle=handle, elem_type=x.dtype))

    @graph
    def batches_of_lists(tf, run):
        ops, x = tf.raw_ops, run.feed(rand((2, 3), t))
        typed = {"element_dtype": x.dtype}
        rows = ops.TensorListSplit(tensor=x, element_shape=[1, 3], lengths=i64([1, 1]))
        both = ops.TensorListPushBackBatch(input_handles=tf.stack([rows, rows]), tensor=x[:, None])
        twice = ops.TensorListConcatLists(input_a=both, input_b=both, **typed)
        run(ops.TensorListStack(input_handle=tf.unstack(twice, 2)[1], element_shape=-1, **typed))
