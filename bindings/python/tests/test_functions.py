"""What functions and sessions do in Tenon alone: memory, interruption and loading."""

import copy
import gc
import inspect
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import tenon as tf
from tenon import _native
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.func_graph import FuncGraph
from tenon._graph.function import from_concrete_functions

v1 = tf.compat.v1
Spec = tf.TensorSpec
MEGABYTE = 2**20


@pytest.fixture
def megabytes_held():
    """Python's collector is off, so only what needs no collection is freed."""
    gc.collect()
    gc.disable()
    start = _native.bytes_in_use()
    yield lambda: round((_native.bytes_in_use() - start) / MEGABYTE)
    gc.enable()


def four_megabytes():
    return tf.raw_ops.Fill(dims=[1024, 1024], value=0.001)


def test_dropping_a_function_frees_its_captures_programs_and_gradients(megabytes_held):
    def make():
        weights = four_megabytes()
        inner = tf.function(lambda x: tf.cond(x[0, 0] > 0, lambda: x @ weights, lambda: x))
        return tf.function(lambda x: tf.tanh(inner(x)) @ four_megabytes())

    f, x = make(), tf.ones([2, 1024])
    f(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = f(x)
    assert tape.gradient(y, x).shape == [2, 1024]
    assert megabytes_held() >= 8
    del f, tape
    assert megabytes_held() == 0


def test_dropping_an_object_frees_its_methods_variables(megabytes_held):
    class Model:
        weights = None

        @tf.function
        def __call__(self, x):
            if self.weights is None:
                self.weights = tf.Variable(four_megabytes())
            return x @ self.weights

    model = Model()
    model(tf.ones([1, 1024]))
    assert megabytes_held() >= 4
    del model
    gc.collect()
    assert megabytes_held() == 0
    assert Model()(tf.ones([1, 1024])).shape == [1, 1024]


@pytest.mark.parametrize("released", [False, True])
def test_a_function_may_own_its_graph(released):
    graph = FuncGraph("f")
    graph.set_outputs(graph.add_argument(tf.float32, tf.TensorShape([]), "x"))
    f = ConcreteFunction.from_func_graph(graph, shared_func_graph=False)
    result = f(tf.constant(2.0))
    if released:
        f._garbage_collector.release()
    del f
    assert (float(result), graph.finalized, len(graph.inputs)) == (2.0, not released, released)


def test_keeping_a_tensor_costs_no_copy_and_closing_frees_it(megabytes_held):
    with tf.Graph().as_default(), v1.Session() as session:
        size, kept = v1.placeholder(tf.int32, [1]), v1.placeholder(tf.float32)
        handle = session.run(v1.get_session_handle(tf.fill(size, 1.0)), {size: [MEGABYTE]})
        again = [session.run(v1.get_session_handle(kept), {kept: handle}) for _ in range(3)]
        assert megabytes_held() == 4
        assert again[2].eval().sum() == MEGABYTE
    assert megabytes_held() == 0


def spin(_):
    return tf.while_loop(lambda i: i >= 0, lambda i: [(i + 1) % 7], [0])


@pytest.mark.parametrize("in_session", [False, True])
def test_ctrl_c_stops_a_run_while_other_threads_go_on(in_session):
    if in_session:
        with tf.Graph().as_default() as graph:
            run = v1.Session(graph=graph).make_callable(spin(None))
    else:
        run = tf.function(spin).get_concrete_function(None)
    # The timer's thread can act only if the run has released the GIL.
    main = threading.main_thread().ident
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.pthread_kill, (main, signal.SIGINT)).start()
            run()
    finally:
        signal.signal(signal.SIGINT, previous)


def test_errors_say_what_to_do():
    with pytest.raises(TypeError, match=r"tf\.cond.*tf\.while_loop"):
        tf.function(lambda x: 1 if x else 2)(tf.constant(True))
    with pytest.raises(tf.errors.UnknownError, match="ZeroDivisionError"):
        tf.function(lambda: tf.py_function(lambda: 1 / 0, [], tf.int32))()
    f = tf.function(lambda x: x).get_concrete_function(Spec([2]))
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        tf.function(lambda: f(tf.ones([3])))()


def test_a_branch_may_defer_a_capture():
    value = [1.0]

    def read():
        return v1.get_default_graph().capture_call_time_value(lambda: value[0], Spec([]))

    f = tf.function(lambda p: tf.cond(p, read, lambda: 0.0))
    assert [float(f(tf.constant(True))) for value[0] in (2.0, 3.0)] == [2.0, 3.0]


def reloaded(traced, captures):
    return ConcreteFunction(
        _native.Function(traced.function_def.SerializeToString()),
        [variable.handle for variable in captures],
        structured_input_signature=traced.structured_input_signature,
        structured_outputs=tf.nest.map_structure(Spec, traced.output_shapes, traced.output_dtypes),
        signature=inspect.signature(lambda x, negate=False: None),
        arg_keywords=["x"],
        variables=captures,
    )


def test_functions_from_their_definitions():
    old, new = tf.Variable(1.0), tf.Variable(3.0)
    source = tf.function(lambda x, negate=False: {"y": -x * old if negate else x * old})
    plain, negated = (
        reloaded(source.get_concrete_function(Spec([None]), negate), [new])
        for negate in (False, True)
    )
    assert [t.dtype for t in plain.inputs] == [tf.float32, tf.resource]
    assert "Mul" in [op.type for op in plain.graph.get_operations()]

    f = from_concrete_functions([plain, negated], "f", plain._signature)
    with tf.GradientTape() as tape:
        y = f(np.float32([2]), negate=True)["y"]
    assert (y.numpy().tolist(), float(tape.gradient(y, new))) == ([-6.0], -2.0)
    assert f([1.0])["y"].numpy().tolist() == [3.0]
    with pytest.raises(ValueError, match="not saved for"):
        f(tf.constant(1.0))


def test_graphs_and_messages_load_only_when_used():
    code = "import sys, tenon; print([m for m in sys.modules if '_graph' in m or '_messages' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_copied_object_calls_its_own_variables():
    class Model(tf.Module):
        def __init__(self):
            self.weight = tf.Variable(1.0)
            self.read = tf.function(self._read)

        def _read(self):
            return self.weight + 0

    model = Model()
    model.read()
    other = copy.deepcopy(model)
    other.weight.assign(2.0)
    assert (float(model.read()), float(other.read())) == (1.0, 2.0)


def test_an_imported_graph_cannot_call_python():
    v1, seen = tf.compat.v1, []
    with tf.Graph().as_default() as graph:
        v1.py_func(lambda: seen.append(1), [], [], name="call")
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph.as_graph_def(), name="")
        with pytest.raises(tf.errors.OpError, match="_Callback"):
            session.run("call")
    assert not seen
    with v1.Session(graph=graph) as session:
        session.run("call")
    assert seen == [1]
