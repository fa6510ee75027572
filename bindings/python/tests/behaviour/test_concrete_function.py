"""ConcreteFunction: members, calls, captures and gradients."""

import functools
import gc
import re
import weakref

import numpy as np
import pytest
from both import tf

function = functools.partial(tf.function, autograph=False)
Spec = tf.TensorSpec


def concrete(python_function, *args, **kwargs):
    return function(python_function).get_concrete_function(*args, **kwargs)


def test_members():
    v, c = tf.Variable(2.0), tf.constant([1.0, 2.0])

    def scaled(x, pair, n=3):
        return {"y": x * v + c, "rest": [None, pair["b"] * n]}

    f = concrete(scaled, Spec([2]), {"a": Spec([], tf.int32, "given"), "b": tf.constant(1)})
    assert re.fullmatch(rb"__inference_scaled_\d+", f.name)
    assert f.function_def.signature.name == f.name.decode()
    assert (f.graph.name, f.graph.building_function) == ("scaled", True)
    assert [t.name for t in f.inputs[:3]] == ["x:0", "given:0", "pair:0"]
    assert [t.dtype for t in f.inputs[3:]] == [tf.resource, tf.float32]
    assert len(f.function_def.signature.input_arg) == 5
    assert [id(t) for t in f.captured_inputs] == [id(v.handle), id(c)]
    assert [id(each) for each in (*f.variables, *f.trainable_variables)] == [id(v)] * 2
    pair = {"a": Spec([], tf.int32, "given"), "b": Spec([], tf.int32, "pair_b")}
    assert f.structured_input_signature == ((Spec([2], name="x"), pair, 3), {})
    assert [t.name for t in f.outputs] == ["Identity:0", "Identity_1:0"]
    assert f.structured_outputs["y"].name == "Identity_1:0"
    assert f.output_dtypes == {"y": tf.float32, "rest": [None, tf.int32]}
    assert f.output_shapes["y"].as_list() == [2]
    assert "TensorSpec(shape=(2,), dtype=" in str(f)


def test_structured_and_flat_calls():
    f = concrete(lambda x, pair, n: x * n + pair[0] - pair[1], Spec([]), [Spec([]), Spec([])], 3)
    one, two, ten = tf.constant(1.0), tf.constant(2.0), tf.constant(10.0)
    results = [
        f(one, [ten, two], 3),
        f(pair=[ten, two], x=one, n=3),
        f(1.0, [np.float32(10), 2], 3),
        f(one, ten, two),
        f(one, pair_1=two, pair=ten),
    ]
    assert [float(result) for result in results] == [11.0] * 5
    for args, kwargs in [
        ((one,), {}),
        ((one, [ten, two], 4), {}),
        ((one, [ten, two], 3), {"other": one}),
        ((one, [ten], 3), {}),
        ((one, 10.0, 2.0), {}),
        ((one, ten, two, two), {}),
    ]:
        with pytest.raises(TypeError):
            f(*args, **kwargs)


def test_a_python_argument_may_be_left_out():
    assert float(concrete(lambda x, n=2: x * n, Spec([]), 5)(tf.constant(1.0))) == 5.0


def test_dtypes_are_always_checked_and_shapes_only_in_graphs():
    f = concrete(lambda x: x * 2, Spec([2]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        f(tf.constant([1, 2]))
    assert f(tf.ones([3])).numpy().tolist() == [2.0] * 3
    with pytest.raises(TypeError), tf.Graph().as_default():
        f(tf.ones([3]))


def test_the_call_in_a_graph():
    v = tf.Variable(1.0)
    pure, stateful = concrete(lambda x: x + 1, Spec([])), concrete(lambda x: x + v, Spec([]))
    outer = concrete(lambda x: stateful(pure(x)), Spec([]))
    first, second = [op for op in outer.graph.get_operations() if "Call" in op.type]
    assert (first.type, second.type) == ("PartitionedCall", "StatefulPartitionedCall")
    assert first.get_attr("f").name == pure.name.decode()
    assert second.get_attr("Tin") == [tf.float32, tf.resource]
    assert second.get_attr("Tout") == [tf.float32]
    assert {"config", "config_proto", "executor_type"} <= set(second.node_def.attr)
    assert outer.variables[0] is v
    assert float(outer(tf.constant(1.0))) == 3.0


def test_add_to_graph_brings_the_functions_that_it_calls():
    inner = concrete(lambda x: x + 1, Spec([]))
    outer = concrete(lambda x: inner(x), Spec([]))
    graph = tf.Graph()
    outer.add_to_graph(graph)
    outer.add_to_graph(graph)
    names = {each.signature.name.encode() for each in graph.as_graph_def().library.function}
    assert names == {inner.name, outer.name}


def test_tensors_are_captured_by_value_and_variables_by_handle():
    outside = {"c": tf.constant(2.0), "v": tf.Variable(3.0)}
    c = outside["c"]
    f = concrete(lambda: outside["c"] * outside["v"])
    outside["c"] = tf.constant(100.0)
    outside["v"].assign(5.0)
    with tf.GradientTape() as tape:
        tape.watch(c)
        y = f()
    assert [float(t) for t in (y, *tape.gradient(y, [c, outside["v"]]))] == [10.0, 5.0, 2.0]


def test_a_small_capture_informs_shapes():
    shape = tf.constant([3, 2])
    assert concrete(lambda x: tf.reshape(x, shape), Spec([None])).output_shapes == [3, 2]


def test_deferred_capture():
    value = [1.0]

    @function
    def f():
        graph = tf.compat.v1.get_default_graph()
        return graph.capture_call_time_value(lambda: value[0], Spec([])) + 1

    outer = function(lambda: f() * 10)
    for value[0] in (1.0, tf.constant(4.0)):
        expected = float(value[0]) + 1
        assert [float(f()), float(outer())] == [expected, expected * 10]
    assert f.experimental_get_tracing_count() == outer.experimental_get_tracing_count() == 1
    for value[0] in (tf.constant(1), tf.ones([2]), "a"):
        with pytest.raises(TypeError):
            f()


def test_replacing_captures():
    a, b = tf.constant(1.0), tf.constant(10.0)
    f = concrete(lambda x: x + a - b, Spec([]))
    zero = tf.constant(0.0)
    f.set_external_captures([tf.constant(7.0), b])
    assert float(f(zero)) == -3.0
    value = [tf.constant(2.0)]
    f.replace_capture_with_deferred_capture(b, lambda: value[0], Spec([]))
    assert float(f(zero)) == 5.0
    value[0] = tf.constant(3.0)
    assert float(f(zero)) == 4.0
    assert [float(t) for t in f.captured_inputs] == [7.0, 3.0]
    with pytest.raises(ValueError):
        f.replace_capture_with_deferred_capture(zero, lambda: zero, Spec([]))


def test_variables_are_held_weakly():
    box = [tf.Variable(2.0)]
    f = concrete(lambda: box[0] * 2)
    reference = weakref.ref(box.pop())
    gc.collect()
    assert reference() is None
    assert float(f()) == 4.0
    with pytest.raises(AssertionError):
        _ = f.variables
    with pytest.raises(AssertionError), tf.GradientTape():
        f()


def test_a_graph_dies_with_its_function_unless_it_was_asked_for():
    graphs = []

    def note(x):
        graphs.append(weakref.ref(tf.compat.v1.get_default_graph()))
        return x + 1

    f = function(note)
    result = f(tf.constant(1))
    del f
    gc.collect()
    assert graphs[0]() is None
    assert int(result) == 2

    graph = concrete(note, Spec([])).graph
    gc.collect()
    assert "AddV2" in [op.type for op in graph.get_operations()]


def test_first_order_gradient():
    w = tf.Variable([[1.0, 2.0], [3.0, 4.0]])
    f = function(lambda x, n: (tf.reduce_sum(tf.tanh(x @ w)), n + 1, x))
    x = tf.constant([[0.1, -0.2]])
    for _ in range(2):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y, n, _ = f(x, tf.constant(1))
        dx, dw = tape.gradient(y, [x, w])
        slope = 1 - np.tanh(x.numpy() @ w.numpy()) ** 2
        np.testing.assert_allclose(dx, slope @ w.numpy().T, rtol=1e-5)
        np.testing.assert_allclose(dw, x.numpy().T @ slope, rtol=1e-5)
        assert int(n) == 2


def test_higher_order_gradients():
    cube = function(lambda x: x * x * x)
    f = function(lambda x: cube(x) * x)
    x = tf.Variable(2.0)
    with tf.GradientTape() as third:
        with tf.GradientTape() as second:
            with tf.GradientTape() as first:
                y = f(x)
            d1 = first.gradient(y, x)
        d2 = second.gradient(d1, x)
    assert [float(d) for d in (d1, d2, third.gradient(d2, x))] == [32.0, 48.0, 48.0]
    with tf.GradientTape(persistent=True) as tape:
        d1 = tape.gradient(f(x), x)
    assert float(tape.gradient(d1, x)) == 48.0


def test_delayed_rewrite():
    def wave(x):
        return tf.sin(x * x)

    f = function(wave)
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        x = tf.constant(0.5)
        y = f(x)
        call = y.op
        assert call.get_attr("f").name.startswith("__inference_wave_")
        assert len(call.outputs) == 1
        (dx,) = tf.gradients(y, x)
        forward = call.get_attr("f").name
        assert re.fullmatch(r"__forward_wave_\d+", forward)
        assert len(call.outputs) > 1
        library = {each.signature.name: each for each in graph.as_graph_def().library.function}
        backward = library[forward].attr["backward_function_name"].s.decode()
        assert re.fullmatch(r"__inference___backward_wave_\d+_\d+", backward)
        assert library[backward].attr["forward_function_name"].s.decode() == forward
        (ddx,) = tf.gradients(dx, x)
        expected = [np.sin(0.25), np.cos(0.25), 2 * np.cos(0.25) - np.sin(0.25)]
        np.testing.assert_allclose(session.run([y, dx, ddx]), expected, rtol=1e-5)


def test_a_tape_within_a_function():
    v, frozen = tf.Variable(3.0), tf.Variable(2.0, trainable=False)
    inner = function(lambda x: v * v * x * frozen)

    @function
    def step(x):
        with tf.GradientTape() as tape:
            y = inner(x)
        dv, dfrozen = tape.gradient(y, [v, frozen])
        assert dfrozen is None
        v.assign_sub(dv * 0.25)
        return y

    assert [float(step(tf.constant(0.5))), float(v)] == [9.0, 1.5]
    assert [float(step(tf.constant(0.5))), float(v)] == [2.25, 0.75]


@pytest.mark.parametrize("wrap", [lambda f: f, function], ids=["eager", "traced"])
def test_a_sparse_gradient_stays_sparse(wrap):
    table = tf.Variable(np.ones((5, 2), np.float32))
    rows = function(lambda ids: tf.gather(table, ids) * 3)

    def gradient():
        with tf.GradientTape() as tape:
            y = rows(tf.constant([4, 1]))
        return tape.gradient(y, table)

    result = wrap(gradient)()
    assert isinstance(result, tf.IndexedSlices)
    assert result.indices.numpy().tolist() == [4, 1]
    assert result.values.numpy().tolist() == [[3.0, 3.0]] * 2
