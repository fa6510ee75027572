"""Tests that need a process with two test devices. test_gpu.py starts it."""

import importlib.util
import threading
from pathlib import Path

import numpy as np
import own_cases
import pytest

import tenon as tf

v1 = tf.compat.v1
statistics = tf.config.experimental.gpu_statistics
X = np.arange(64, dtype=np.float32).reshape(8, 8) / 64


class Spent:
    """What the statistics gained during a `with` block."""

    def __enter__(self):
        self.before = statistics()
        return self

    def __exit__(self, *exception):
        for name, before, after in zip(self.before._fields, self.before, statistics()):
            setattr(self, name, after - before)


def ends(name):
    return name.rpartition("device:")[2]


@pytest.fixture
def graph():
    with tf.Graph().as_default() as made:
        yield made


def test_device_lists(graph):
    assert [d.name for d in tf.config.list_logical_devices("GPU")] == [
        "/device:GPU:0",
        "/device:GPU:1",
    ]
    gpu = tf.config.list_physical_devices("GPU")[1]
    assert tf.config.experimental.get_device_details(gpu) == {"device_name": "Test device"}

    def listed(**fields):
        with v1.Session(config=v1.ConfigProto(**fields)) as session:
            return [(ends(d.name), d.device_type) for d in session.list_devices()]

    assert listed() == [("CPU:0", "CPU"), ("GPU:0", "GPU"), ("GPU:1", "GPU")]
    assert listed(device_count={"GPU": 0}) == [("CPU:0", "CPU")]
    assert listed(gpu_options=v1.GPUOptions(visible_device_list="1"))[1:] == [("GPU:0", "GPU")]
    for wrong in ("2", "0,0", "x"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="visible_device_list"):
            listed(gpu_options=v1.GPUOptions(visible_device_list=wrong))
    with pytest.raises(RuntimeError, match="cannot change"):
        tf.config.set_visible_devices([], "GPU")


def test_nodes_go_where_they_ask(graph, capfd):
    x = v1.placeholder(tf.float32)
    y = tf.matmul(x, x, name="free")
    with tf.device("/cpu:0"):
        y = tf.matmul(y, x, name="host")
    with tf.device("/gpu:1"):
        y = tf.math.cumsum(tf.matmul(y, x, name="second"), name="lacking")
    with v1.Session(config=v1.ConfigProto(log_device_placement=True)) as session:
        np.testing.assert_allclose(session.run(y, {x: X}), np.cumsum(X @ X @ X @ X, 0), 1e-5)
    log = {line.partition(":")[0]: ends(line) for line in capfd.readouterr().err.splitlines()}
    assert log == {"free": "GPU:0", "host": "CPU:0", "second": "GPU:1", "lacking": "CPU:0"}


def test_an_absent_gpu_needs_soft_placement(graph):
    x = v1.placeholder(tf.float32)
    with tf.device("/gpu:5"):
        y = x + 1
    with v1.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="GPU:5"):
        session.run(y, {x: X})
    with v1.Session(config=v1.ConfigProto(allow_soft_placement=True)) as session:
        np.testing.assert_array_equal(session.run(y, {x: X}), X + 1)


def test_shape_arithmetic_stays_on_the_host(graph):
    x = v1.placeholder(tf.float32, [None, None])
    y = x * 2
    half = tf.cast(tf.cast(tf.shape(y)[0], tf.float32) * 0.5, tf.int32)
    z = tf.reshape(y, [half, -1])
    with v1.Session() as session, Spent() as spent:
        assert session.run(z, {x: X}).shape == (4, 16)
    assert (spent.kernels, spent.fallbacks, spent.bytes_downloaded) == (1, 0, X.nbytes)


def test_variables_stay_on_the_device(graph, tmp_path):
    v = tf.Variable(X)
    step = v.assign_add(v * 0.5).op
    saver = v1.train.Saver()
    with v1.Session() as session:
        session.run(v.initializer)
        session.run(step)
        with Spent() as spent:
            for _ in range(3):
                session.run(step)
        assert spent.kernels > 0 and spent.bytes_uploaded == spent.bytes_downloaded == 0
        prefix = saver.save(session, str(tmp_path / "model"))
        session.run(step)
        saver.restore(session, prefix)
        np.testing.assert_allclose(session.run(v), X * 1.5**4, 1e-6)


def test_a_read_is_a_snapshot():
    v = tf.Variable(X)
    v.assign_add(X)
    before = v.read_value()
    v.assign_add(X)
    v.scatter_add(tf.IndexedSlices(X[:2], tf.constant([3, 3])))
    assert ends(before.device) == ends(v.device) == "GPU:0"
    np.testing.assert_array_equal(before, 2 * X)
    np.testing.assert_allclose(v[3], 3 * X[3] + X[0] + X[1])
    with tf.device("/cpu:0"):
        v.assign_sub(X)
    assert ends(v.device) == "CPU:0"


def test_concurrent_updates_are_neither_lost_nor_seen_in_part(graph):
    v = tf.Variable(np.zeros(500, np.float32))
    one = v1.placeholder(tf.float32, [500])
    with tf.control_dependencies([v.assign_add(one)]):
        seen = v.read_value() * 1
    torn = []

    def work():
        for _ in range(100):
            torn.append(np.ptp(session.run(seen, {one: np.ones(500)})) != 0)

    with v1.Session() as session:
        session.run(v.initializer)
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert set(session.run(v)) == {400} and len(torn) == 400 and not any(torn)


def test_handles_stay_on_the_device_and_move_between_devices(graph):
    x = v1.placeholder(tf.float32)
    doubled = x * 2
    with v1.Session() as session:
        with Spent() as spent:
            handle = session.run(v1.get_session_handle(doubled), {x: X})
            again = session.run(v1.get_session_handle(doubled), {x: handle})
        assert ends(again.handle) == "GPU:0"
        assert (spent.bytes_uploaded, spent.bytes_downloaded) == (X.nbytes, 0)
        np.testing.assert_array_equal(again.eval(), 4 * X)
        for device in ("GPU:1", "CPU:0"):
            name = f"/job:localhost/replica:0/task:0/device:{device}"
            holder, value = v1.get_session_tensor(f"any;0;{name}", tf.float32)
            with tf.device(name):
                result = value + 1
            np.testing.assert_array_equal(session.run(result, {holder: handle.handle}), 2 * X + 1)
        assert len(graph._handle_movers) == 2
        partial = session.partial_run_setup([doubled], [x])
        np.testing.assert_array_equal(session.partial_run(partial, doubled, {x: handle}), 4 * X)


def test_eager_tensors_and_tf_device():
    x = tf.constant(X)
    with Spent() as spent:
        y = tf.nn.relu(x @ x)
        assert (y.shape, ends(y.device)) == ((8, 8), "GPU:0")
    assert spent.bytes_downloaded == 0
    twice = tf.function(lambda t: t + t)
    for name in ("GPU:1", "CPU:0"):
        with tf.device(f"/{name}"):
            results = [y + y, twice(y), tf.identity(y + y)]
        assert {ends(result.device) for result in results} == {name}
        np.testing.assert_allclose(results, [2 * X @ X] * 3, 1e-6)
    assert ends(y.cpu().device) == "CPU:0"
    np.testing.assert_array_equal(np.from_dlpack(y), y.numpy())
    with Spent() as spent:
        np.testing.assert_allclose(tf.math.cumsum(y), np.cumsum(X @ X, 0), 1e-6)
    assert spent.fallbacks == 1


def test_a_repeated_program_is_replayed_with_each_calls_values(graph):
    x = v1.placeholder(tf.float32, [8, 8])
    y = tf.tanh(x @ X + 1)
    with v1.Session() as session, Spent() as spent:
        for i in range(8):
            np.testing.assert_allclose(session.run(y, {x: X * i}), np.tanh(X * i @ X + 1), 1e-5)
    assert spent.replays >= 4


def test_large_tensors_travel_in_pieces():
    large = np.arange(5 << 20, dtype=np.float32)
    with tf.device("/gpu:0"), Spent() as spent:
        np.testing.assert_array_equal(tf.identity(large), large)
    assert spent.bytes_uploaded == spent.bytes_downloaded == large.nbytes


def test_each_calls_indices_are_used_and_checked(graph):
    indices = v1.placeholder(tf.int32, [None])
    # Together they overflow the room for small uploads, and the last are too many for it.
    picks = [tf.gather(X[:, :1] + i, indices) for i in range(6)]
    rng = np.random.default_rng(0)
    with v1.Session() as session:
        for count in (3, 3, 3, 3, 3, 60_000, 70_000):
            rows = rng.integers(0, 8, count)
            want = [X[rows, :1] + i for i in range(6)]
            np.testing.assert_array_equal(session.run(picks, {indices: rows}), want)
        session.run(picks, {indices: [1, 2, 3]})
        with pytest.raises(tf.errors.InvalidArgumentError, match="8"):
            session.run(picks, {indices: [1, 8, 3]})


@pytest.mark.parametrize(("cell", "states"), [(own_cases.lstm_cell, 2), (own_cases.gru_cell, 1)])
def test_a_recurrent_layers_kernels_do_not_grow_with_its_steps(graph, cell, states):
    x, first = v1.placeholder(tf.float32, [40, 8, 8]), v1.placeholder(tf.int32, [])
    results = own_cases.recur(cell(8, 8), x * 2, [tf.constant(X)] * states, first=first)
    with v1.Session() as session:
        with Spent() as spent:
            assert session.run(results, {x: [X] * 40, first: 0})[0] == 40
        assert spent.kernels < 10
        with pytest.raises(tf.errors.InvalidArgumentError, match="index -1"):
            session.run(results, {x: [X] * 40, first: -1})


def test_running_out_of_memory_leaves_the_session_working(graph, monkeypatch):
    size = v1.placeholder(tf.int32, [])
    v = tf.Variable(X)
    with tf.control_dependencies([v.assign_add(X)]):
        total = tf.reduce_max(tf.fill([size], v[0, 1]))
    with v1.Session() as session:
        session.run(v.initializer)
        monkeypatch.setenv("TENON_TEST_DEVICE_BYTES", str(32 << 20))
        with pytest.raises(tf.errors.ResourceExhaustedError, match="GPU 0 is out of memory"):
            session.run(total, {size: 10 << 20})
        assert session.run(total, {size: 5}) == 3 * X[0, 1]
    # Each fits only once the cached memory of the one before has been given back.
    with tf.Graph().as_default(), v1.Session() as session:
        size = v1.placeholder(tf.int32, [])
        for megabytes in (16, 18):
            assert session.run(tf.fill([size], 2.0)[-1], {size: megabytes << 18}) == 2


def test_the_convnet_trains_without_falling_back():
    path = Path(__file__).parents[2] / "examples/convnet/convnet.py"
    spec = importlib.util.spec_from_file_location("convnet", path)
    spec.loader.exec_module(convnet := importlib.util.module_from_spec(spec))
    convnet.EPOCHS, convnet.BATCH, convnet.HELD_OUT = 1, 16, 1600
    losses = {}
    for device in ("/gpu:0", "/cpu:0"):
        notes = losses[device] = []
        convnet.show_progress = lambda _, note: notes.append(float(note.split()[-1]))
        with tf.device(device), Spent() as spent:
            convnet.main()
        assert spent.fallbacks == 0 and (spent.replays > 0) == (device == "/gpu:0")
    np.testing.assert_allclose(*losses.values(), atol=2e-3)
