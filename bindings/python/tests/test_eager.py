"""What Tenon's eager execution promises beyond TensorFlow's behaviour."""

import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenon as tf
from tenon import _native
from tenon._core import op_docs

ROOT = Path(__file__).parents[3]


def test_the_type_information_of_raw_ops_is_current():
    shipped = (ROOT / "bindings/python/tenon/raw_ops.pyi").read_text()
    assert shipped == op_docs.stub(), "Regenerate it, as its first line says."


def test_importing_loads_little():
    script = "import sys, tenon; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"ml_dtypes", "tenon._graph", "tenon._ops", "tenon._messages"} & set(loaded)


def test_every_public_name_resolves():
    assert {"constant", "function", "matmul", "nn", "raw_ops"} <= set(dir(tf))
    assert all(hasattr(tf, name) for name in dir(tf))
    assert not hasattr(tf, "no_such_name")


@pytest.mark.parametrize("use", [bool, lambda x: x and 1, lambda x: list(x), tf.Variable.__bool__])
def test_python_control_flow_on_a_symbolic_tensor_says_what_to_do(use):
    variable = tf.Variable(True)
    function = tf.function(lambda x: use(variable if use is tf.Variable.__bool__ else x))
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match=r"tf\.while_loop"):
        function.get_concrete_function(tf.TensorSpec([None]))


def test_a_symbolic_tensor_has_no_value_outside_its_function():
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.constant(1))
    with pytest.raises(TypeError, match="traced function"):
        leaked[0] * 2


def test_dlpack_shares_memory_with_numpy():
    array = np.arange(6.0).reshape(2, 3)
    tensor = tf.experimental.dlpack.from_dlpack(array)
    assert np.shares_memory(np.from_dlpack(tensor), array)
    assert (tensor + 1).numpy().tolist() == (array + 1).tolist()
    variable = tf.Variable(tensor)
    del tensor
    variable.assign_add(np.ones((2, 3)))
    assert array[0, 0] == 0
    with pytest.raises(BufferError):
        np.from_dlpack(tf.constant("a"))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.experimental.dlpack.from_dlpack(array.T)


def test_an_array_keeps_its_tensor_alive():
    array = np.asarray(tf.constant([1.0, 2]) * 2)
    _ = [tf.constant([9.0, 9]) * 2 for _ in range(100)]
    assert array.tolist() == [2, 4]


def test_lists_that_contain_themselves():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nested"):
        tf.constant(endless)


def test_dropped_tensors_variables_and_tapes_are_freed():
    @tf.custom_gradient
    def square(x):
        return x * x, lambda dy: 2 * x * dy

    def work():
        variable = tf.Variable(np.ones(1 << 18, np.float32))
        with tf.GradientTape(persistent=True) as tape:
            y = square(variable * 2)
        assert tape.gradient(y, variable)[0] == 8

    work()
    gc.collect()
    before = _native.bytes_in_use()
    for _ in range(10):
        work()
    assert _native.bytes_in_use() - before < 1 << 20


def test_many_distinct_attributes():
    for alpha in range(600):
        assert tf.raw_ops.LeakyRelu(features=-1.0, alpha=float(alpha)) == -alpha


def test_threads_have_their_own_tapes_and_graphs():
    weight = tf.Variable(np.full(5000, 2, np.float32))

    def differentiate(scale):
        if scale % 3 == 0:
            with tf.Graph().as_default():
                assert (tf.constant(1) + 1).op.type == "AddV2"
        with tf.GradientTape() as tape:
            y = weight * weight * float(scale)
        return float(tape.gradient(y, weight)[0])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(differentiate, range(200))) == [4 * scale for scale in range(200)]


def test_a_tape_serves_one_thread_at_a_time():
    weight = tf.Variable(np.ones(5000, np.float32))
    with ThreadPoolExecutor(4) as pool:
        with tf.GradientTape(persistent=True) as tape:
            y = weight * weight
            with pytest.raises(RuntimeError, match="another thread"):
                pool.submit(tape.gradient, y, weight).result()
        assert set(pool.map(lambda _: float(tape.gradient(y, weight)[0]), range(100))) == {2}


def test_a_large_op_releases_the_gil():
    # With switching off, this thread gets its turn only if the other gives up the GIL.
    turns = []
    matrix = tf.constant(np.ones((100, 100), np.float32))

    def multiply_until_the_turn_is_taken():
        for _ in range(100_000):
            tf.raw_ops.MatMul(a=matrix, b=matrix)
            if turns:
                turns.append("seen")
                return

    tf.raw_ops.MatMul(a=matrix, b=matrix)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=multiply_until_the_turn_is_taken)
        thread.start()
        turns.append("taken")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert turns == ["taken", "seen"]


@pytest.mark.parametrize("kind", ["function", "signature"])
def test_ctrl_c_interrupts_a_long_run(kind):
    if kind == "function":
        count = tf.function(
            lambda limit: tf.while_loop(lambda i: i < limit, lambda i: [i + 1], [0 * limit])
        )
    else:
        count = tf.saved_model.load(ROOT / "tests/models/sampler").signatures["count"]

    def run(limit):
        return int(tf.nest.flatten(count(limit=tf.constant(limit, tf.int64)))[0])

    assert run(3) == 3
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            run(2**62)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert run(3) == 3


def test_python_exits_cleanly_while_a_daemon_thread_computes():
    script = """
import threading, time, numpy as np, tenon as tf
def work(x=tf.constant(np.ones((99, 99)))):
    while True:
        x @ x
threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_waiting_value_reaches_a_child_when_it_is_attached():
    module, seen = tf.Module(), []
    module.items, module.table = [], {}
    for parent, name in [(module, "v"), (module.items, "1"), (module.table, "k")]:
        parent._when_attached(name, lambda child: seen.append(int(child)))
    module.items += [tf.Variable(0), tf.Variable(1)]
    module.table.update(k=tf.Variable(2))
    module.v = tf.Variable(3)
    module.v = tf.Variable(4)
    assert seen == [1, 2, 3]
    assert list(module._trackable_children()) == ["items", "table", "v"]
