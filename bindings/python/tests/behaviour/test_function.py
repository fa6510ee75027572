"""tf.function: tracing, variables and program order."""

import collections
import functools
import gc
import threading
import weakref

import numpy as np
import pytest
from both import tf

# AutoGraph would only slow TensorFlow down here.
function = functools.partial(tf.function, autograph=False)
Spec = tf.TensorSpec


def traces_for(*arguments, **options):
    f = function(lambda x: 0, **options)
    for argument in arguments:
        f(argument)
    return f.experimental_get_tracing_count()


def test_tensors_and_arrays_match_by_dtype_and_shape():
    assert traces_for(tf.constant([1.0]), tf.constant([2.0]), np.ones(1, np.float32)) == 1
    assert traces_for(tf.constant([1.0]), tf.constant([1.0, 2.0]), tf.constant([1])) == 3
    assert traces_for(np.float32(1), np.float32(2), np.float64(1)) == 2


def test_python_values_match_by_equality():
    assert traces_for(1, 1.0, True) == 1
    assert traces_for(float("nan"), float("nan")) == 1
    assert traces_for(1, 2, "a", None, tf.float32, "a") == 5


def test_structures():
    x = tf.constant(1)
    assert traces_for([x], (x,), [x]) == 2
    assert traces_for({"a": x, "b": 1}, {"b": 1, "a": x}) == 1
    assert traces_for({"a": x}, {"b": x}) == 2
    Pair = collections.namedtuple("Pair", "left right")
    f = function(lambda p, d: {"sum": p.left + d["z"][0], "rest": [Pair(p.right, d["a"]), None, 3]})
    result = f(Pair(x, x + 1), {"z": [x + 2], "a": x + 3})
    pair, none, three = result["rest"]
    assert [int(t) for t in (result["sum"], pair.left, pair.right, three)] == [4, 2, 4, 3]
    assert none is None


def test_objects_match_by_identity_and_are_not_kept():
    class Thing:
        pass

    a, b = Thing(), Thing()
    f = function(lambda x: 0)
    for thing in (a, b, a):
        f(thing)
    assert f.experimental_get_tracing_count() == 2
    reference = weakref.ref(b)
    del b
    gc.collect()
    assert reference() is None
    with pytest.raises(TypeError):
        f({1})


def test_keywords_and_defaults_share_a_trace():
    f = function(lambda x, y=2.0, *rest, scale=1.0, **more: (x * y + sum(rest)) * scale)
    x = tf.constant(3.0)
    assert [float(r) for r in (f(x), f(x, 2.0), f(y=2.0, x=x))] == [6.0] * 3
    assert f.experimental_get_tracing_count() == 1
    assert float(f(x, 1.0, x, x, scale=x, other=x)) == 27.0
    with pytest.raises(TypeError):
        f()


def test_a_tensor_default_is_an_input():
    f = function(lambda x, y=tf.constant(5): x + y)  # noqa: B008
    assert [int(f(tf.constant(1))), int(f(tf.constant(2))), int(f(tf.constant(2), 1))] == [6, 7, 3]


def test_variables_as_arguments():
    a, b = tf.Variable(1.0), tf.Variable(10.0)

    @function
    def add_to(target, source):
        target.assign_add(source)
        return target + 0

    assert [float(add_to(a, b)), float(add_to(b, a))] == [11.0, 21.0]
    assert add_to.experimental_get_tracing_count() == 1
    assert float(add_to(a, a)) == 22.0
    with tf.GradientTape() as tape:
        y = function(lambda v: v * v)(b)
    assert float(tape.gradient(y, b)) == 42.0


def test_composites():
    sparse = tf.SparseTensor([[0, 1]], [2.0], [2, 3])
    double = function(lambda s: tf.SparseTensor(s.indices, s.values * 2, s.dense_shape))
    result = double(sparse)
    assert (result.values.numpy().tolist(), result.dense_shape.numpy().tolist()) == ([4.0], [2, 3])
    double(tf.SparseTensor([[0, 1], [1, 1]], [2.0, 1.0], [2, 3]))
    assert double.experimental_get_tracing_count() == 1
    slices = function(lambda s: s)(tf.IndexedSlices(tf.constant([[1.0]]), tf.constant([4])))
    assert (int(slices.indices[0]), slices.dense_shape) == (4, None)


def test_input_signature():
    f = function(lambda x, y=2: x * y, input_signature=[Spec([None])])
    for x in (tf.constant([1.0]), [1, 2], np.ones(3), tf.Variable([1.0])):
        np.testing.assert_array_equal(f(x)[:1], np.float32([2]))
    assert f.experimental_get_tracing_count() == 1
    assert f.get_concrete_function() is f.get_concrete_function(Spec([3]))
    assert f.input_signature == (Spec([None]),)
    for args in ((tf.constant([1]),), (tf.constant(1.0),), ("a",), (), ([1.0], 3)):
        with pytest.raises(TypeError):
            f(*args)
    with pytest.raises(TypeError):
        f.get_concrete_function(Spec([3, 3]))


@pytest.mark.parametrize("signature", [[1], Spec([]), [], [Spec([])] * 2])
def test_bad_input_signature(signature):
    with pytest.raises(TypeError):
        function(lambda x: x, input_signature=signature)(1.0)


def test_a_general_trace_serves_specific_calls():
    f = function(lambda x: x.shape.as_list().count(None))
    f.get_concrete_function(Spec([None, 1]))
    f.get_concrete_function(Spec([None, None]))
    assert [int(f(tf.zeros([2, 1]))), int(f(tf.zeros([2, 2])))] == [1, 2]
    assert f.experimental_get_tracing_count() == 2


def test_reduce_retracing():
    assert traces_for(*(tf.zeros([n, 2]) for n in range(1, 6)), reduce_retracing=True) == 2


def test_each_object_has_its_own_traces_and_can_be_freed():
    class Counter:
        def __init__(self):
            self.total = None

        @function(input_signature=[Spec([])])
        def add(self, x):
            if self.total is None:
                self.total = tf.Variable(0.0)
            return self.total.assign_add(x)

    a, b = Counter(), Counter()
    assert [float(a.add(1.0)), float(a.add(2.0)), float(b.add(5.0))] == [1.0, 3.0, 5.0]
    assert a.add is a.add
    assert a.add.get_concrete_function().variables[0] is a.total
    reference = weakref.ref(a)
    del a
    gc.collect()
    assert reference() is None


def test_the_first_call_traces_twice_only_if_it_creates_variables():
    made, calls = [], []

    @function
    def f(x):
        calls.append(1)
        if not made:
            made.append(tf.Variable(tf.ones([2]) * 3))
            made.append(tf.Variable(made[0] + 1))
        return made[0].assign_add(x) + made[1]

    assert f(tf.ones([2])).numpy().tolist() == [8.0, 8.0]
    assert f(tf.ones([2])).numpy().tolist() == [9.0, 9.0]
    assert len(calls) == 2


def test_creating_variables_later_is_an_error():
    with pytest.raises(ValueError):
        function(lambda: tf.Variable(1.0) + 0)()
    made = []
    f = function(lambda create: made.append(tf.Variable(1.0)) if create else None)
    f(False)
    with pytest.raises(ValueError):
        f(True)


@pytest.mark.parametrize("nested", [False, True])
def test_an_initial_value_may_depend_on_an_argument(nested):
    made = []

    @function
    def f(x):
        if not made:
            made.append(tf.Variable(x * 2))
        return made[0].assign_add(x)

    call = function(lambda x: f(x)) if nested else f
    assert [float(call(tf.constant(1.0))), float(call(tf.constant(5.0)))] == [3.0, 8.0]


def test_stateful_ops_keep_program_order_and_run_unused():
    v = tf.Variable(1.0)
    inner = function(lambda: v.assign(v * 10, read_value=False) and None)

    @function
    def f():
        before = v.read_value()
        v.assign_add(1.0)
        inner()
        between = v.read_value()
        tf.cond(between > 0, lambda: v.assign_add(3.0) * 0, lambda: 0.0)
        v.assign(v * 2)
        return before, between

    assert [float(t) for t in f()] == [1.0, 20.0]
    assert float(v) == 46.0


def test_the_order_is_in_the_function_def():
    v = tf.Variable(1.0)

    @function
    def f():
        tf.raw_ops.ReadVariableOp(resource=v.handle, dtype=v.dtype, name="first")
        v.assign(2.0, name="write", read_value=False)
        return tf.raw_ops.ReadVariableOp(resource=v.handle, dtype=v.dtype, name="second")

    definition = f.get_concrete_function().function_def
    inputs = {node.name: node.input for node in definition.node_def}
    assert "^first" in inputs["write"]
    assert "^write" in inputs["second"]
    assert "write" in definition.control_ret.values()


def test_an_unused_assertion_runs():
    f = function(lambda x: tf.raw_ops.Assert(condition=x > 0, data=[x]) and None)
    assert f(tf.constant(1)) is None
    with pytest.raises(tf.errors.InvalidArgumentError):
        f(tf.constant(-1))


def test_init_scope_runs_once_and_eagerly():
    v, seen = tf.Variable(0), []

    @function
    def f():
        seen.append((tf.executing_eagerly(), tf.inside_function()))
        with tf.init_scope():
            seen.append(tf.executing_eagerly())
            v.assign_add(1)

    f(), f()
    assert (int(v), seen) == (1, [(False, True), True])


def test_a_symbolic_tensor_is_not_a_bool():
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        function(lambda x: 1 if x > 0 else 2)(tf.constant(1))


def test_a_leaked_tensor_cannot_be_used():
    leaked = []
    function(lambda x: leaked.append(x + 1))(tf.constant(1))
    with pytest.raises(TypeError):
        leaked[0] + 1
    with pytest.raises(TypeError):
        function(lambda: leaked[0] + 1)()


def test_bad_results_and_changed_arguments():
    with pytest.raises(TypeError):
        function(lambda: object())()
    with pytest.raises(ValueError):
        function(lambda items: items.append(1))([tf.constant(1)])


def test_a_failed_trace_can_be_repeated():
    failures = [KeyError()]

    @function
    def f():
        if failures:
            raise failures.pop()
        return 1

    with pytest.raises(KeyError):
        f()
    assert tf.executing_eagerly()
    assert int(f()) == 1


def test_run_functions_eagerly():
    f = function(lambda x: x.numpy())
    tf.config.run_functions_eagerly(True)
    try:
        assert f(tf.constant(3)) == 3
    finally:
        tf.config.run_functions_eagerly(False)


def test_threads_share_a_trace():
    f, results = function(lambda x: x * 2), {}

    def work(n):
        results[n] = [int(f(tf.constant(n))) for _ in range(20)]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: [2 * n] * 20 for n in range(4)}
    assert f.experimental_get_tracing_count() == 1


def test_in_a_version_1_graph():
    f = function(lambda x: x + 1)
    made = []

    @function
    def count():
        if not made:
            made.append(tf.Variable(tf.ones([]) * 4))
        return made[0].assign_add(1.0)

    assert int(f(tf.constant(1))) == 2
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        assert session.run(f(tf.constant(2))) == 3
        step = count()
        session.run(made[0].initializer)
        assert [session.run(step), session.run(step)] == [5.0, 6.0]


def test_python_functions_as_eager_ops():
    x = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        y = tf.py_function(lambda t: t * t, [x], tf.float32)
    assert float(tape.gradient(y, x)) == 6.0
    root = tf.numpy_function(np.sqrt, [y], [tf.float32])
    assert float(root) == 3.0


def test_repeated_calls_keep_their_arguments_apart():
    class Model:
        def __init__(self, scale):
            self.scale = scale

    f = function(lambda model, a, b, d: tf.stack([a, b, d["x"], d["y"]]) * model.scale)
    first, second, one = Model(1), Model(10), tf.constant(1)
    f(first, b=one, d={"y": one, "x": one}, a=one)
    for model in (first, second, first):
        a, b, x, y = tf.constant(1), np.array(2, np.int32), tf.constant(3), tf.constant(4)
        result = f(model, b=b, d={"y": y, "x": x}, a=a)
        assert result.numpy().tolist() == [n * model.scale for n in (1, 2, 3, 4)]
    assert f.experimental_get_tracing_count() == 2


def test_repeated_calls_convert_to_the_input_signature():
    f = function(lambda x: x, input_signature=[Spec([None])])
    for _ in range(2):
        for x in (np.float64([2]), np.float32([2]), [2], [tf.constant(2.0)]):
            assert (f(x).dtype, f(x).numpy().tolist()) == (tf.float32, [2.0])
