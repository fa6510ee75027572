"""Tensor lists and optionals."""

from harness import differentiated, float64, i64, rand

ANY_SHAPE = -1


def stacked(tf, items, shape=ANY_SHAPE):
    stack = tf.raw_ops.TensorListStack
    return stack(input_handle=items, element_shape=shape, element_dtype=tf.float64)


def listed(tf, rows):
    return tf.raw_ops.TensorListFromTensor(tensor=rows, element_shape=ANY_SHAPE)


def feeds(run, *shapes):
    return [run.feed(rand(shape, float64)) for shape in shapes]


@differentiated(numeric=True)
def pushes_and_pops(tf, run):
    rows, item = xs = feeds(run, (3, 2), (2,))
    rest, last = tf.raw_ops.TensorListPopBack(
        input_handle=listed(tf, rows), element_shape=[2], element_dtype=tf.float64
    )
    longer = tf.raw_ops.TensorListPushBack(input_handle=rest, tensor=last * item)
    _, popped = tf.raw_ops.TensorListPopBack(
        input_handle=longer, element_shape=[2], element_dtype=tf.float64
    )
    return [tf.sin(stacked(tf, longer)), tf.square(popped)], xs


@differentiated(numeric=True)
def items(tf, run):
    rows, item = xs = feeds(run, (3, 2), (2,))
    changed = tf.raw_ops.TensorListSetItem(input_handle=listed(tf, rows), index=1, item=item)
    grown = tf.raw_ops.TensorListSetItem(
        input_handle=changed, index=4, item=item, resize_if_index_out_of_bounds=True
    )
    first, second = (
        tf.raw_ops.TensorListGetItem(
            input_handle=changed, index=i, element_shape=[2], element_dtype=tf.float64
        )
        for i in (1, 2)
    )
    return [first * second, tf.sin(stacked(tf, grown))], xs


@differentiated(numeric=True)
def resizes(tf, run):
    (rows,) = feeds(run, (3, 2))
    resized = [tf.raw_ops.TensorListResize(input_handle=listed(tf, rows), size=n) for n in (2, 5)]
    return [tf.sin(stacked(tf, each)) for each in resized], rows


@differentiated(numeric=True)
def gathers_and_scatters(tf, run):
    a, b = xs = feeds(run, (2, 3), (2, 3))
    made = tf.raw_ops.TensorListScatter(tensor=a, indices=[2, 0], element_shape=[3])
    sized = tf.raw_ops.TensorListScatterV2(
        tensor=b, indices=[1, 3], element_shape=[3], num_elements=5
    )
    changed = tf.raw_ops.TensorListScatterIntoExistingList(
        input_handle=made, tensor=b, indices=[0, 3]
    )
    picked = tf.raw_ops.TensorListGather(
        input_handle=changed, indices=[2, 0, 2, 3], element_shape=[3], element_dtype=tf.float64
    )
    return [tf.sin(picked), tf.sin(stacked(tf, sized))], xs


@differentiated(numeric=True)
def splits_and_concatenations(tf, run):
    (rows,) = feeds(run, (5, 2))
    pieces = tf.raw_ops.TensorListSplit(tensor=rows, element_shape=[-1, 2], lengths=i64([2, 0, 3]))
    last = tf.raw_ops.TensorListGetItem(
        input_handle=pieces, index=2, element_shape=[-1, 2], element_dtype=tf.float64
    )
    joined = tf.raw_ops.TensorListConcat(input_handle=pieces, element_dtype=tf.float64)[0]
    again = tf.raw_ops.TensorListConcatV2(
        input_handle=pieces, element_shape=[-1, 2], leading_dims=i64([]), element_dtype=tf.float64
    )[0]
    return [tf.sin(joined) * again, tf.square(last)], rows


@differentiated(numeric=True)
def optionals(tf, run):
    a, b = xs = feeds(run, (2,), ())
    optional = tf.experimental.Optional.from_value((a, tf.constant(3), b))
    first, _, second = optional.get_value()
    return [first * second, tf.sin(optional.get_value()[0])], xs
