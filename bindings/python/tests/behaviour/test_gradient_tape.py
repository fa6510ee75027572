import gc

import numpy as np
import pytest
from both import tf


@pytest.fixture(params=["eager", "traced"])
def run(request):
    """Calls a function on constants, at once or through a graph, and gives lists."""

    def call(function, *args):
        if request.param == "traced":
            function = tf.function(function, autograph=False)
        results = function(*map(tf.constant, args))
        return tf.nest.map_structure(lambda y: None if y is None else y.numpy().tolist(), results)

    return call


def test_gradients_mirror_their_sources(run):
    v, frozen, count = tf.Variable([1.0, 2]), tf.Variable(3.0, trainable=False), tf.Variable(2)

    def gradients(x, unwatched):
        with tf.GradientTape() as tape:
            tape.watch({"x": x})
            middle = v * x
            y = middle * middle * frozen * unwatched * tf.cast(count, tf.float32)
        return tape.gradient(y, {"v": v, "x": (x, middle), "none": [frozen, unwatched, count]})

    assert run(gradients, 2.0, 0.5) == {"v": [24, 48], "x": (60, [12, 24]), "none": [None] * 3}


def test_several_targets_and_their_weights(run):
    v = tf.Variable([1.0, 2])

    def gradients(x, other):
        with tf.GradientTape() as tape:
            tape.watch([x, other])
            targets = [x * x, x, v]
        weights = [tf.constant([1.0, 10]), tf.ones(2), tf.constant([3.0, 4])]
        return tape.gradient(targets, [x, v, other], weights, unconnected_gradients="zero")

    assert run(gradients, [1.0, 2], [[1.0]]) == [[3, 41], [3, 4], [[0]]]


def test_only_what_is_recorded_counts(run):
    def gradients(x):
        before = x * 2
        with tf.GradientTape(persistent=True) as tape:
            early = x * 3
            tape.watch(x)
            with tape.stop_recording():
                hidden = x * 5
            y = x * (before + early + hidden + tf.stop_gradient(x))
        return [tape.gradient(target, x) for target in (y, y * 2, hidden)]

    assert run(gradients, 1.0) == [11, None, None]


def test_nested_tapes(run):
    v = tf.Variable(2.0)

    def derivatives():
        with tf.GradientTape() as third:
            with tf.GradientTape() as second:
                with tf.GradientTape() as first:
                    y = v * v * v * v
                dy = first.gradient(y, v)
            ddy = second.gradient(dy, v)
        return dy, ddy, third.gradient(ddy, v)

    assert run(derivatives) == (32, 48, 48)


def test_a_persistent_tape_differentiates_its_own_gradients(run):
    def derivative(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            dy = tape.gradient(x * x * x, x)
        return tape.gradient(dy, x)

    assert run(derivative, 2.0) == 12


def test_reset_and_watched_variables(run):
    a, b = tf.Variable(1.0), tf.Variable(2.0)

    def gradients():
        with tf.GradientTape() as tape:
            y = b * a
            assert [v.ref() for v in tape.watched_variables()] == [a.ref(), b.ref()]
            tape.reset()
            y = y * b
        with tf.GradientTape(watch_accessed_variables=False) as choosy:
            choosy.watch(b)
            z = a * b
        return tape.gradient(y, [a, b]), choosy.gradient(z, [a, b])

    assert run(gradients) == ([None, 2], [None, 1])


def test_the_gradient_of_a_gather_stays_sparse(run):
    table = tf.Variable(np.ones((4, 1), np.float32))

    def gradient(ids):
        with tf.GradientTape() as tape:
            y = table.sparse_read(ids) * [[1.0], [2]]
        slices = tape.gradient(y, table)
        return slices.values, slices.indices, slices.dense_shape

    assert run(gradient, [3, 3]) == ([[1], [2]], [3, 3], [4, 1])


def test_a_gradient_uses_the_value_that_was_read():
    v = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        y = v * v
        v.assign_add(1)
    assert float(tape.gradient(y, v)) == 6


def test_misuse():
    x = tf.constant(1.0)
    with tf.GradientTape() as tape:
        with pytest.raises(ValueError):
            tape.__enter__()
        with pytest.raises(ValueError):
            tape.watch(1.0)
        tape.watch(x)
        y = x * x
    with pytest.raises(TypeError):
        tape.gradient(None, x)
    with pytest.raises(ValueError):
        tape.gradient(y, x, unconnected_gradients="ones")
    assert float(tape.gradient(y, x)) == 2
    with pytest.raises(RuntimeError):
        tape.gradient(y, x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.raw_ops.PreventGradient(input=x)
    with pytest.raises(LookupError):
        tape.gradient(y, x)


def test_jacobians(run):
    w, unused = tf.Variable([[1.0, 2], [3, 4]]), tf.Variable([1.0])

    def jacobians(x):
        with tf.GradientTape() as tape, tf.GradientTape() as batch_tape:
            batch_tape.watch(x)
            y = x @ w
            z = y * y
        return tape.jacobian(y, [w, unused]), batch_tape.batch_jacobian(z, x)

    x = np.array([[1, 0], [2, 1], [0, 3]], np.float32)
    (of_w, of_unused), batch = run(jacobians, x)
    assert (of_w, of_unused) == (np.einsum("bi,oj->boij", x, np.eye(2)).tolist(), None)
    assert batch == np.einsum("bo,io->boi", 2 * x @ w.numpy(), w.numpy()).tolist()


def test_a_hessian(run):
    def hessian(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = x[0] * x[0] * x[1]
            gradient = inner.gradient(y, x)
        return outer.jacobian(gradient, x)

    assert run(hessian, [2.0, 3]) == [[6, 4], [4, 0]]


def test_a_jacobian_of_unknown_size():
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def jacobian(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
        return tape.jacobian(y, x)

    for x in ([1.0, 2, 3], [4.0]):
        assert jacobian(x).numpy().tolist() == (2 * np.diag(x)).tolist()


@tf.custom_gradient
def scaled(x, y):
    product = x * y
    return (product, x), lambda first, second: (first * product * 10 + second, None)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["direct", "called"])
def test_custom_gradient(run, wrap):
    def gradients(x, y):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as tape:
                tape.watch([x, y])
                result = wrap(scaled)(x, y)[0]
            dx = tape.gradient(result, x)
        return result, dx, outer.gradient(dx, x)

    assert run(gradients, 2.0, 3.0) == (6, 60, 30)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["direct", "called"])
def test_custom_gradient_with_variables(run, wrap):
    outside = tf.constant(100.0)

    class Layer:
        w = tf.Variable(3.0)

        @tf.custom_gradient
        def apply(self, x):
            def gradient(dy, variables):
                return dy * outside, [dy * x * variables[0]]

            return x * self.w, gradient

    def gradients(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = wrap(Layer().apply)(x)
        return tape.gradient(y, [x, Layer.w])

    assert run(gradients, 2.0) == [100, 6]


def test_custom_gradients_in_branches_and_loops(run):
    @tf.custom_gradient
    def double(x):
        y = x * 2
        return y, lambda dy: dy * y

    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.cond(x > 0, lambda: double(x), lambda: x)
            _, y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, double(y)), (0, y))
        return y, tape.gradient(y, x)

    assert run(gradient, 1.0) == (8, 2 * 4 * 8)


def test_a_custom_gradient_outlives_the_trace_that_made_it():
    inner = [tf.function(lambda x: scaled(x, x)[0])]
    outer = tf.function(lambda x: inner.pop()(x) + 1).get_concrete_function(tf.constant(0.0))
    gc.collect()
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = outer(x)
    assert float(tape.gradient(y, x)) == 90


def test_faults_in_custom_gradients(run):
    w = tf.Variable(1.0)

    def differentiate(f):
        def gradient(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf.custom_gradient(f)(x)
            return tape.gradient(y, x)

        return run(gradient, 1.0)

    with pytest.raises(TypeError):
        differentiate(lambda x: (x * w, lambda dy: dy))
    with pytest.raises((ValueError, tf.errors.InternalError)):
        differentiate(lambda x: (x, lambda dy: (dy, dy)))
    with pytest.raises(ZeroDivisionError):
        differentiate(lambda x: (x, lambda dy: 1 / 0))
