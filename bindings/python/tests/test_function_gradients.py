"""Gradients of traced functions equal those of the same code run op by op."""

import numpy as np
import pytest

import tenon as tf

X = np.array([0.3, -0.7])


def branch(x, w):
    return tf.cond(tf.reduce_sum(x) < 0, lambda: tf.sin(x * w) * x, lambda: tf.exp(x))


def loop(x, w):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.sin(y * w) + x), [0, x])[1]


def call(x, w):
    return tf.function(lambda y: tf.tanh(y * w))(x * x) * x


def nest(x, w):
    def body(i, y):
        return i + 1, tf.cond(tf.equal(i, 1), lambda: loop(y, w), lambda: branch(y, w))

    return tf.while_loop(lambda i, _: i < 2, body, [0, x])[1]


def second_by_nested_tapes(function, x, w):
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = function(x, w)
        first = inner.gradient(y, x)
    return [first, *outer.gradient(first, [x, w])]


def second_by_one_tape(function, x, w):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        first = tape.gradient(function(x, w), x)
    return [first, *tape.gradient(first, [x, w])]


@pytest.mark.parametrize("function", [branch, loop, call, nest])
def test_second_order(function):
    x, w = tf.constant(X), tf.Variable(np.array([1.5, 0.5]))
    want = second_by_nested_tapes(function, x, w)
    traced = tf.function(function)
    for second in (second_by_nested_tapes, second_by_one_tape):
        np.testing.assert_allclose(second(traced, x, w), want, rtol=1e-9)
    inside = tf.function(lambda x: second_by_nested_tapes(traced, x, w))
    np.testing.assert_allclose(inside(x), want, rtol=1e-9)


def test_the_gradient_sees_the_values_of_the_forward_pass():
    w = tf.Variable(2.0)

    @tf.function
    def noisy(x):
        y = x * w * tf.random.uniform([], 1, 2)
        w.assign_add(1.0)
        return y

    x = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = noisy(x)
    assert tape.gradient(y, x).numpy() == pytest.approx(y.numpy())
    assert w.numpy() == 3


def test_gathers_in_a_loop_sum_to_a_dense_gradient():
    table = tf.Variable(np.ones((8, 2), np.float32))

    @tf.function
    def total(count):
        def body(i, sum_so_far):
            return i + 1, sum_so_far + tf.reduce_sum(tf.gather(table, [i, 7]))

        return tf.while_loop(lambda i, _: i < count, body, [0, 0.0])[1]

    with tf.GradientTape() as tape:
        y = total(tf.constant(2))
    assert tape.gradient(y, table).numpy()[:, 0].tolist() == [1, 1, 0, 0, 0, 0, 0, 2]


def test_an_input_of_only_an_unused_result_gets_zeros():
    both = tf.function(lambda a, b, c: (a * 2, b * 3))

    def gradients():
        xs = [tf.constant(1.0), tf.constant(2.0), tf.constant(3.0)]
        with tf.GradientTape() as tape:
            tape.watch(xs)
            y = both(*xs)[0]
        return tape.gradient(y, xs)

    for a, b, c in (gradients(), tf.function(gradients)()):
        assert (a.numpy(), b.numpy(), c) == (2, 0, None)


def test_raw_control_flow_under_a_tape():
    spec = tf.TensorSpec([])
    small = tf.function(lambda x: x < 10).get_concrete_function(spec)
    square = tf.function(lambda x: x * x).get_concrete_function(spec)
    x = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        (y,) = tf.raw_ops.While(input=[x], cond=small, body=square)
        (y,) = tf.raw_ops.If(
            cond=True, input=[y], Tout=[tf.float32], then_branch=square, else_branch=square
        )
    assert tape.gradient(y, x).numpy() == 8 * 2**7


@pytest.mark.parametrize("keys", [[-5, 2**40], [b"a", b"b"]])
def test_the_gradient_of_a_growing_table_stays_sparse_through_control_flow(keys):
    ids = tf.constant(keys)
    table = tf.raw_ops.KvVarHandleOp(
        dtype=tf.float32, shape=[2], Tkeys=ids.dtype, shared_name=f"looped_{ids.dtype.name}"
    )
    row = tf.ones([1, 2])
    tf.raw_ops.InitializeKvVariableV2Op(
        resource_self=table, resource_primary=table, value=row, empty_key=ids[0] + ids[0], shape=[2]
    )

    def lookup(i):
        rows = tf.raw_ops.KvResourceGather(resource=table, indices=ids[i:], default_value=row)
        return tf.reduce_sum(rows)

    def inner(i):
        return tf.while_loop(lambda j, _: j < 2, lambda j, y: (j + 1, y + lookup(j)), [i, 0.0])[1]

    def body(i, y):
        return i + 1, y + tf.cond(i < 2, lambda: tf.function(inner)(i), lambda: 0.0)

    with tf.GradientTape() as tape:
        tape.watch(table)
        total = tf.function(lambda: tf.while_loop(lambda i, _: i < 3, body, [0, 0.0])[1])()
    gradient = tape.gradient(total, table)
    assert sorted(gradient.indices.numpy()) == [keys[0], keys[1], keys[1], keys[1]]
    assert gradient.values.numpy().tolist() == [[1, 1]] * 4
