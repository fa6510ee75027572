"""Tensor lists, tensor arrays, stacks, optionals and iterators."""

from harness import ALL, f32, graph, i32, i64, rand, string

FLOAT = {"element_dtype": "float32"}


def stack(tf, handle, shape=-1, dtype="float32", **attrs):
    return tf.raw_ops.TensorListStack(
        input_handle=handle, element_shape=i32(shape), element_dtype=dtype, **attrs
    )


def reserve(tf, shape, count):
    return tf.raw_ops.TensorListReserve(element_shape=i32(shape), num_elements=count, **FLOAT)


def hidden(tf, run, value):
    """A feed of unknown shape, so that only the kernels can object to it."""
    return run.feed(value, tf.TensorShape(None))


@graph
def lists_of_every_dtype(tf, run):
    ops = tf.raw_ops
    for dtype in ALL:
        rows = ops.TensorListFromTensor(
            tensor=run.feed(rand((3, 2), dtype)), element_shape=i64([2])
        )
        longer = ops.TensorListResize(input_handle=rows, size=5)
        changed = ops.TensorListSetItem(input_handle=longer, index=1, item=rand(2, dtype))
        item = ops.TensorListGetItem(
            input_handle=changed, index=4, element_shape=-1, element_dtype=dtype
        )
        run([item] + [stack(tf, handle, dtype=dtype) for handle in (rows, longer, changed)])


@graph
def list_push_and_pop(tf, run):
    ops = tf.raw_ops
    for shape in (-1, [-1], [2]):
        empty = ops.EmptyTensorList(element_shape=i32(shape), max_num_elements=2, **FLOAT)
        one = ops.TensorListPushBack(input_handle=empty, tensor=hidden(tf, run, rand(2)))
        two = ops.TensorListPushBack(input_handle=one, tensor=hidden(tf, run, rand(2)))
        uneven = ops.TensorListPushBack(input_handle=one, tensor=hidden(tf, run, rand(3)))
        too_many = ops.TensorListPushBack(input_handle=two, tensor=rand(2))
        for handle in (empty, one, two, uneven, too_many, reserve(tf, shape, 1)):
            rest, top = ops.TensorListPopBack(input_handle=handle, element_shape=-1, **FLOAT)
            run(
                [
                    top,
                    ops.TensorListLength(input_handle=rest),
                    ops.TensorListLength(input_handle=handle),
                ]
            )
            run(stack(tf, handle))
        run(
            [ops.TensorListElementShape(input_handle=two, shape_type=t) for t in ("int32", "int64")]
        )
        run(stack(tf, empty, [2]))
        run(stack(tf, two, num_elements=2))
        run(stack(tf, two, num_elements=3))


@graph
def list_items(tf, run):
    ops = tf.raw_ops
    index = tf.compat.v1.placeholder(tf.int32, [])
    unset = reserve(tf, [-1, 2], 3)
    for grow in (False, True):
        changed = ops.TensorListSetItem(
            input_handle=unset, index=index, item=rand((4, 2)), resize_if_index_out_of_bounds=grow
        )
        first = ops.TensorListGetItem(input_handle=changed, index=0, element_shape=-1, **FLOAT)
        for at in (0, 2, 3, 6):
            run([first, stack(tf, changed)], {index: at})
    for shape in (-1, [1, -1]):
        item = ops.TensorListGetItem(input_handle=unset, index=index, element_shape=shape, **FLOAT)
        for at in (0, -1, 3):
            run(item, {index: at})
    run(
        stack(tf, ops.TensorListSetItem(input_handle=unset, index=0, item=hidden(tf, run, rand(2))))
    )
    run(stack(tf, reserve(tf, [1], run.feed(i32(-1)))))
    run(stack(tf, ops.TensorListResize(input_handle=unset, size=run.feed(i32(-1)))))
    run(
        stack(tf, ops.TensorListFromTensor(tensor=hidden(tf, run, rand((2, 3))), element_shape=[2]))
    )
    run(stack(tf, ops.TensorListFromTensor(tensor=rand((2, 3)), element_shape=[-1])))
    run(stack(tf, ops.TensorListFromTensor(tensor=rand((0, 3)), element_shape=[3])))
    run(stack(tf, ops.TensorListFromTensor(tensor=hidden(tf, run, rand()), element_shape=-1)))


@graph
def list_scatter_and_gather(tf, run):
    ops = tf.raw_ops
    rows, indices = run.feed(rand((2, 3))), tf.compat.v1.placeholder(tf.int32, [None])
    source = ops.TensorListFromTensor(tensor=rand((4, 3)), element_shape=-1)
    fetches = [
        stack(tf, ops.TensorListScatter(tensor=rows, indices=indices, element_shape=[3])),
        stack(
            tf,
            ops.TensorListScatterV2(
                tensor=rows, indices=indices, element_shape=-1, num_elements=-1
            ),
        ),
        stack(
            tf,
            ops.TensorListScatterV2(
                tensor=rows, indices=indices, element_shape=[-1], num_elements=4
            ),
        ),
        stack(
            tf,
            ops.TensorListScatterIntoExistingList(
                input_handle=source, tensor=rows, indices=indices
            ),
        ),
        ops.TensorListGather(input_handle=source, indices=indices, element_shape=[3], **FLOAT),
    ]
    for fetch in fetches:
        for given in ([2, 0], [1, 1], [0, 4], [1], []):
            run(fetch, {indices: given})
    run(fetches[1], {indices: [0, -1]})
    run(fetches[1], {indices: [0, 7]})


@graph
def list_split_and_concat(tf, run):
    ops = tf.raw_ops
    lengths, leading = (tf.compat.v1.placeholder(tf.int64, [None]) for _ in range(2))
    pieces = ops.TensorListSplit(
        tensor=run.feed(rand((4, 2))), element_shape=[-1, 2], lengths=lengths
    )
    padded = ops.TensorListResize(input_handle=pieces, size=3)
    for handle in (
        pieces,
        padded,
        reserve(tf, [2, 2], 2),
        reserve(tf, -1, 0),
        reserve(tf, [-1, 2], 3),
    ):
        old = ops.TensorListConcat(input_handle=handle, element_shape=[None, 2], **FLOAT)
        new = ops.TensorListConcatV2(
            input_handle=handle, element_shape=-1, leading_dims=leading, **FLOAT
        )
        for given in ([1, 3], [2, 2], [4, 0, 0], [1, 2], [3, 3]):
            run(list(old), {lengths: given})
            run(list(new), {lengths: given, leading: [1, 0, 5]})


@graph
def batches_of_lists(tf, run):
    ops = tf.raw_ops
    lists = tf.stack([reserve(tf, [2], 1), reserve(tf, [2], 2)])
    pushed = ops.TensorListPushBackBatch(input_handles=lists, tensor=run.feed(rand((2, 2))))
    joined = ops.TensorListConcatLists(input_a=pushed, input_b=lists, **FLOAT)
    run([stack(tf, handle) for batch in (lists, pushed, joined) for handle in tf.unstack(batch)])
    wrong = ops.TensorListPushBackBatch(input_handles=lists, tensor=hidden(tf, run, rand((3, 2))))
    run(stack(tf, tf.unstack(wrong, 2)[0]))


@graph
def variant_arithmetic(tf, run):
    ops = tf.raw_ops
    full = ops.TensorListFromTensor(tensor=run.feed(rand((3, 2))), element_shape=[2])
    sparse = ops.TensorListSetItem(input_handle=reserve(tf, [2], 3), index=1, item=rand(2))
    run([stack(tf, ops.AddN(inputs=[full, sparse, full])), stack(tf, ops.ZerosLike(x=sparse))])
    run(stack(tf, ops.AddN(inputs=[full, reserve(tf, [2], 2)])))
    optional = ops.OptionalFromValue(components=[run.feed(rand(2)), i32(3)])
    for value in (ops.AddN(inputs=[optional, optional]), ops.ZerosLike(x=optional)):
        run(
            ops.OptionalGetValue(
                optional=value, output_types=["float32", "int32"], output_shapes=[[2], []]
            )
        )


def scan_and_gradient(tf, run):
    rows = run.feed(rand((6, 3)), [None, 3])
    states = tf.scan(lambda state, row: tf.tanh(state * row + 1), rows, tf.ones(3))
    return states, tf.gradients(tf.reduce_sum(states * states), rows)


@graph(static=False)  # Tenon knows the gradient's row length, which TensorFlow loses.
def loop_over_lists(tf, run):
    return scan_and_gradient(tf, run)


@graph(v1=True)
def loop_over_arrays(tf, run):
    return scan_and_gradient(tf, run)


@graph(v1=True)
def arrays_of_every_dtype(tf, run):
    for dtype in ALL:
        array = tf.TensorArray(dtype, 4, clear_after_read=False, element_shape=[2])
        array = array.scatter([2, 0], run.feed(rand((2, 2), dtype))).write(3, rand(2, dtype))
        array = array.write(1, rand(2, dtype)) if dtype == string else array  # It has no zeros.
        run([array.read(0), array.read(1), array.gather([3, 3, 0]), array.concat(), array.size()])


@graph(v1=True)
def array_rules(tf, run):
    def new(size=2, **options):
        return tf.TensorArray(tf.float32, size, infer_shape=False, **options)

    row, index = hidden(tf, run, rand(2)), run.feed(i32(2))
    run(new().write(index, row).flow)
    run(new().write(-index, row).flow)
    run(new().read(index))
    run(new().read(0))
    run(new(-index).flow)
    run(new().write(0, row).write(0, row).flow)
    run(new(element_shape=[3]).write(0, row).flow)
    run(new().write(0, row).write(1, rand(3)).stack())
    run(new().write(0, row).write(1, rand(3)).concat())
    run(new().write(0, 1.0).write(1, 2.0).concat())
    run(new(dynamic_size=True).write(index, row).size())
    run(new(dynamic_size=True).unstack(rand((3, 2))).stack())
    run(new().unstack(rand((3, 2))).stack())
    for options in ({}, {"element_shape": [3, 2]}):
        run(new(0, **options).stack())
        run(new(0, **options).concat())
    for lengths in ([1, 3], [4, 0], [1, 2], [1, 1, 2]):
        run(new().split(rand((4, 2)), run.feed(i64(lengths))).read(1))
    array = new().write(0, row)
    with tf.control_dependencies([array.read(0)]):
        run(array.read(0))
    with tf.control_dependencies([array.flow]):
        closed = array.close()
    run(closed)
    with tf.control_dependencies([closed]):
        run(array.size())


@graph(v1=True)
def array_gradients(tf, run):
    rows = run.feed(rand((4, 2)))
    array = tf.TensorArray(tf.float32, 4, clear_after_read=False).unstack(rows)
    run(tf.gradients(array.read(1) * array.read(1) + array.gather([3, 1]), rows))
    pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(rows, [1, 3])
    run(tf.gradients(tf.square(pieces.read(1)), rows))
    run(tf.gradients(tf.square(pieces.concat()), rows))
    handle, flow = tf.raw_ops.TensorArrayGradWithShape(
        handle=array.handle, flow_in=array.flow, shape_to_prepend=[3], source="s"
    )
    run(tf.raw_ops.TensorArrayReadV3(handle=handle, index=0, flow_in=flow, dtype=tf.float32))


@graph
def stacks(tf, run):
    ops = tf.raw_ops

    def play(actions, max_size):
        handle, results = ops.StackV2(max_size=max_size, elem_type=tf.float32), []
        for action in actions:
            value = run.feed(rand(len(results)))
            with tf.control_dependencies(results):
                if action == "+":
                    results.append(ops.StackPushV2(handle=handle, elem=value))
                elif action == "-":
                    results.append(ops.StackPopV2(handle=handle, elem_type=tf.float32))
                else:
                    results.append(ops.StackCloseV2(handle=handle))
        run(results)

    for actions, max_size in (("++-+--.", -1), ("+--", -1), ("++", 1), ("+.-", 2)):
        play(actions, max_size)


@graph
def optionals(tf, run):
    ops = tf.raw_ops
    some = ops.OptionalFromValue(components=[run.feed(rand((2, 3))), "text"])
    for optional in (some, ops.OptionalNone()):
        run(ops.OptionalHasValue(optional=optional))
        for dtypes, shapes in (
            (["float32", "string"], [[None, 3], []]),
            (["float32", "string"], [[4, 3], []]),
            (["int32", "string"], [None, None]),
            (["float32"], [None]),
        ):
            run(ops.OptionalGetValue(optional=optional, output_types=dtypes, output_shapes=shapes))


@graph
def iterators(tf, run):
    ops = tf.raw_ops
    structure = {"output_types": ["float32", "string"], "output_shapes": [[2], []]}
    words = run.feed(rand(3, "string"))
    sliced = ops.TensorSliceDataset(
        components=[run.feed(rand((3, 2))), words], output_shapes=[[2], []]
    )
    uneven = ops.TensorSliceDataset(components=[rand((2, 2)), words], output_shapes=[[2], []])
    single = ops.TensorDataset(components=[f32([1, 2]), "one"], output_shapes=[[2], []])
    for make, get in (
        (ops.Iterator, ops.IteratorGetNext),
        (ops.IteratorV2, ops.IteratorGetNextSync),
    ):
        iterator = make(shared_name="", container="", **structure)
        element = get(iterator=iterator, **structure)
        run(element)
        for dataset in (sliced, uneven, single):
            run(ops.MakeIterator(dataset=dataset, iterator=iterator))
            for _ in range(4):
                run(element)
    iterator = ops.AnonymousIteratorV3(**structure)
    with tf.control_dependencies([ops.MakeIterator(dataset=sliced, iterator=iterator)]):
        return ops.IteratorGetNext(iterator=iterator, **structure)
