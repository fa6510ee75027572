"""Branches, loops and TensorArrays: eagerly, in functions and in sessions."""

import functools

import numpy as np
import pytest
from both import tf

v1 = tf.compat.v1
function = functools.partial(tf.function, autograph=False)


def in_session(f):
    def run(*args):
        with tf.Graph().as_default(), v1.Session() as session:
            feeds = [v1.placeholder(tf.as_dtype(a.dtype), a.shape) for a in args]
            return session.run(f(*feeds), dict(zip(feeds, args)))

    return run


@pytest.fixture(params=["eager", "function", "session"])
def run(request):
    """Calls `f` on tensors, and returns its results as Python values."""

    def call(f, *args):
        tensors = [tf.constant(arg) for arg in args]
        if request.param == "session":
            result = in_session(f)(*[tensor.numpy() for tensor in tensors])
        else:
            result = (f if request.param == "eager" else function(f))(*tensors)
        return tf.nest.map_structure(lambda t: np.asarray(t).tolist(), result)

    return call


def gradient_of(f):
    def gradient(x, *others):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x, *others)
        return tape.gradient(y, x)

    return gradient


def trace(f):
    return function(f).get_concrete_function()


def test_cond(run):
    def f(x, y):
        return tf.cond(x < y, lambda: {"a": x + 1, "b": []}, lambda: {"a": y * 10, "b": []})

    assert [run(f, 1, 2), run(f, 3, 2)] == [{"a": 2, "b": []}, {"a": 20, "b": []}]


def test_nested_cond_and_its_gradients(run):
    def f(x):
        return tf.cond(x > 0, lambda: tf.cond(x > 5, lambda: x, lambda: x * x * x), lambda: -2 * x)

    assert [run(gradient_of(f), x) for x in (-1.0, 2.0, 6.0)] == [-2.0, 12.0, 1.0]
    assert run(gradient_of(gradient_of(f)), 2.0) == 12.0


def test_only_the_chosen_branch_runs():
    a, b = tf.Variable(0), tf.Variable(0)
    f = function(lambda p: tf.cond(p, lambda: a.assign_add(1) + 0, lambda: b.assign_add(1) + 0))
    for p in (True, True, False):
        f(tf.constant(p))
    assert (int(a), int(b)) == (2, 1)


def test_a_branch_may_return_an_operation():
    with tf.Graph().as_default(), v1.Session() as session:
        v, p = tf.Variable(0), v1.placeholder(tf.bool, [])
        step = tf.cond(p, lambda: tf.group(v.assign_add(1)), tf.no_op)
        session.run(v.initializer)
        for value in (True, False, True):
            session.run(step, {p: value})
        assert session.run(v) == 2


def test_cond_merges_shapes_and_refuses_unlike_branches():
    def traced(true_fn, false_fn):
        return trace(lambda: tf.cond(tf.constant(True), true_fn, false_fn))

    shapes = traced(lambda: tf.ones([2, 3]), lambda: tf.ones([4, 3])).output_shapes
    assert shapes.as_list() == [None, 3]
    with pytest.raises(TypeError):
        traced(lambda: 1, lambda: 1.0)
    with pytest.raises(TypeError):
        traced(lambda: [1, 1], lambda: (1, 1))
    with pytest.raises(ValueError):
        traced(lambda: 1, lambda: None)
    with pytest.raises(TypeError):
        traced(1, 2)


def test_case(run):
    def f(x, **options):
        return tf.case([(x > 5, lambda: x * 2), (x > 0, lambda: x * 3)], **options)

    with_default = functools.partial(f, default=lambda: tf.constant(-1))
    assert [run(with_default, x) for x in (6, 1, 0)] == [12, 3, -1]
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(functools.partial(with_default, exclusive=True), 6)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(f, 0)


def test_switch_case(run):
    def f(x, index):
        return tf.switch_case(index, {1: lambda: x * x, 0: lambda: x * 5}, default=lambda: -x)

    assert [run(f, 3.0, index) for index in (0, 1, 2, -1)] == [15.0, 9.0, -3.0, -3.0]
    assert run(gradient_of(f), 3.0, 1) == 6.0
    with pytest.raises(ValueError):
        tf.switch_case(tf.constant(0), {0: lambda: 1, 2: lambda: 1})


def power(x, n):
    return tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y * x), (0, 1.0))[1]


def test_while_loop_and_its_gradients(run):
    assert [run(power, 2.0, n) for n in (0, 5)] == [1.0, 32.0]
    assert run(gradient_of(power), 2.0, 4) == 32.0
    assert run(gradient_of(gradient_of(power)), 2.0, 4) == 48.0


def test_nested_loops_and_branches(run):
    def f(x):
        def body(i, state):
            term = tf.cond(tf.equal(i % 2, 0), lambda: power(x, i), lambda: x)
            return i + 1, {"sum": state["sum"] + term}

        return tf.while_loop(lambda i, _: i < 4, body, (0, {"sum": 0.0}))[1]["sum"]

    assert [run(f, 3.0), run(gradient_of(f), 3.0)] == [16.0, 8.0]


def test_maximum_iterations(run):
    def f(limit):
        return tf.while_loop(lambda i: i < 5, lambda i: [i + 1], [0], maximum_iterations=limit)

    assert [run(f, limit) for limit in (0, 3, 9)] == [[0], [3], [5]]


def test_shape_invariants(run):
    def grow(x, invariants):
        def body(x):
            return [tf.concat([x, x], 0)]

        return tf.while_loop(lambda x: tf.size(x) < 4, body, [x], invariants)

    assert run(lambda x: grow(x, [tf.TensorShape([None])]), [7]) == [[7] * 4]
    with pytest.raises(ValueError):
        trace(lambda: grow(tf.ones([1]), None))
    with pytest.raises(ValueError):
        trace(lambda: grow(tf.ones([1]), [tf.TensorShape([2])]))


def test_a_body_must_return_what_it_takes():
    with pytest.raises(TypeError):
        trace(lambda: tf.while_loop(lambda i: i < 3, lambda i: [1.0], [0]))
    with pytest.raises(ValueError):
        trace(lambda: tf.while_loop(lambda i: i < 3, lambda i: [i, i], [0]))


def test_a_loop_reads_and_changes_variables():
    w, calls = tf.Variable(2.0), tf.Variable(0)

    @function
    def f():
        def body(i, y):
            calls.assign_add(1)
            return i + 1, y * w

        return tf.while_loop(lambda i, _: i < 3, body, (0, 1.0))[1]

    with tf.GradientTape() as tape:
        y = f()
    assert (float(y), float(tape.gradient(y, w)), int(calls)) == (8.0, 12.0, 3)


def test_version_1_spellings():
    assert v1.cond(tf.constant(True), fn1=lambda: [1], fn2=lambda: [2]) == 1
    with tf.Graph().as_default(), v1.Session() as session:
        assert session.run(v1.while_loop(lambda i: i < 3, lambda i: i + 1, [0])) == 3


def test_tensor_array(run):
    def f(x):
        array = tf.TensorArray(tf.float32, 3, clear_after_read=False).write(0, x).write(2, x * 2)
        return array.read(2), array.stack(), array.gather([2, 0]), array.size()

    assert run(f, [1.0]) == ([2.0], [[1.0], [0.0], [2.0]], [[2.0], [1.0]], 3)


def test_tensor_array_in_bulk(run):
    def f(x):
        def new():
            return tf.TensorArray(tf.int32, 2, infer_shape=False)

        pieces = new().split(tf.concat([x, x], 0), [1, 3])
        return new().unstack(x).read(1), new().scatter([1, 0], x).stack(), pieces.concat()

    assert run(f, [5, 6]) == (6, [6, 5], [5, 6, 5, 6])


def test_tensor_array_grows_in_a_loop(run):
    def f(x, n):
        start = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        _, array = tf.while_loop(
            lambda i, _: i < n, lambda i, a: (i + 1, a.write(i, power(x, i))), (0, start)
        )
        return array.stack()

    assert run(f, 2.0, 4) == [1.0, 2.0, 4.0, 8.0]
    assert run(gradient_of(f), 2.0, 4) == 17.0


def test_tensor_array_static_shape():
    def f():
        array = tf.TensorArray(tf.float32, 3)
        body = lambda i, a: (i + 1, a.write(i, tf.ones([2])))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 3, body, (0, array))[1].stack()

    assert trace(f).output_shapes.as_list() == [3, 2]


def test_eager_tensor_array_errors():
    array = tf.TensorArray(tf.float32, 2).write(0, 1.0)
    with pytest.raises(tf.errors.OutOfRangeError):
        array.write(2, 1.0)
    with pytest.raises(ValueError):
        array.write(1, [1.0])
    with pytest.raises(tf.errors.InvalidArgumentError):
        array.write(1, tf.constant(1))
    array.read(0)
    with pytest.raises(tf.errors.InvalidArgumentError):
        array.read(0)


def test_map_fn(run):
    rows = [[1.0, 2.0], [3.0, 4.0]]
    squares = functools.partial(tf.map_fn, lambda row: row * row)
    assert run(squares, rows) == [[1.0, 4.0], [9.0, 16.0]]
    assert run(gradient_of(squares), rows) == [[2.0, 4.0], [6.0, 8.0]]

    def mixed(x, n):
        signature = {"big": tf.bool, "n": tf.TensorSpec([], tf.int32)}
        return tf.map_fn(
            lambda e: {"big": e[0][0] > 2, "n": -e[1]}, (x, n), fn_output_signature=signature
        )

    assert run(mixed, rows, [5, 6]) == {"big": [False, True], "n": [-5, -6]}
    with pytest.raises(ValueError):
        run(squares, 1.0)


def test_map_fn_over_an_unknown_number_of_rows():
    f = function(
        lambda x: tf.map_fn(lambda r: r + 1, x), input_signature=[tf.TensorSpec([None, 2])]
    )
    assert f.get_concrete_function().output_shapes.as_list() == [None, 2]
    assert [f(tf.zeros([n, 2])).shape for n in (0, 3)] == [[0, 2], [3, 2]]


def test_scan_and_folds(run):
    def digits(total, digit):
        return total * 10 + digit

    def f(x):
        return [
            tf.scan(digits, x),
            tf.scan(digits, x, 9.0, reverse=True),
            tf.foldl(digits, x),
            tf.foldr(digits, x, tf.constant(9.0)),
        ]

    x = [1.0, 2.0, 3.0]
    assert run(f, x) == [[1.0, 12.0, 123.0], [9321.0, 932.0, 93.0], 123.0, 9321.0]
    assert run(gradient_of(lambda x: tf.scan(digits, x)), x) == [111.0, 11.0, 1.0]


def test_in_a_session_a_branch_runs_only_what_its_result_needs():
    with tf.Graph().as_default(), v1.Session() as session:
        v = tf.Variable(3.0)
        result = tf.cond(tf.constant(True), lambda: (v.assign(5.0), 1.0)[1], lambda: 2.0)
        session.run(v.initializer)
        assert (session.run(result), session.run(v)) == (1.0, 3.0)
