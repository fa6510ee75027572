"""Sessions, and the tensors that they keep."""

import collections
import threading

import numpy as np
import pytest
from both import tf

v1 = tf.compat.v1
CPU = "/job:localhost/replica:0/task:0/device:CPU:"


@pytest.fixture
def session():
    with tf.Graph().as_default(), v1.Session() as default:
        yield default


def test_fetch_structures(session):
    a, b = tf.constant(1, name="a"), tf.constant([b"x"])
    Pair = collections.namedtuple("Pair", "left right")
    result = session.run(collections.OrderedDict(z=Pair(a, [b, a.op]), y=("a:0", "a"), x=[]))
    assert list(result) == ["z", "y", "x"]
    assert type(result["z"].left) is np.int32
    assert (result["z"].right[0].tolist(), result["z"].right[1]) == ([b"x"], None)
    assert (result["y"], result["x"]) == ((1, None), [])
    assert session.run(b[0]) == b"x"


def test_bad_fetches(session):
    tf.constant(1)
    with tf.Graph().as_default():
        foreign = tf.constant(1)
    for fetch, error in [(None, TypeError), (1, TypeError), ("no:0", ValueError)]:
        with pytest.raises(error):
            session.run(fetch)
    with pytest.raises(ValueError):
        session.run(foreign)


def test_feeds(session):
    x, text = v1.placeholder(tf.float32, [None], name="x"), v1.placeholder(tf.string)
    doubled = x * 2
    scale = v1.placeholder_with_default(10.0, [])
    y = doubled * scale
    assert session.run(y, {x: [1, 2]}).tolist() == [20.0, 40.0]
    assert session.run(y, {"x:0": np.arange(4.0)[::2], scale: 1}).tolist() == [0.0, 4.0]
    assert session.run(y, {doubled: [1]}).tolist() == [10.0]
    assert session.run(x, {x: [1]}).dtype == np.float32
    assert session.run(tf.identity(text), {text: ["é", "b"]}).tolist() == ["é".encode(), b"b"]


def test_bad_feeds(session):
    x, n = v1.placeholder(tf.float32, [None], name="x"), v1.placeholder(tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="'x'") as raised:
        session.run(x + 1)
    assert raised.value.op is x.op
    for feed, error in [
        ({x: 1.0}, ValueError),
        ({x: ["a"]}, ValueError),
        ({x: x}, TypeError),
        ({"no:0": 1}, TypeError),
        ({x.op: 1}, TypeError),
        ({n: 2**40}, TypeError),
    ]:
        with pytest.raises(error):
            session.run(x, feed)


def test_sparse_feeds_and_fetches(session):
    sparse = v1.sparse_placeholder(tf.float32)
    doubled = tf.SparseTensor(sparse.indices, sparse.values * 2, sparse.dense_shape)
    parts = ([[0, 1]], [3.0], [2, 2])
    for value in (v1.SparseTensorValue(*parts), parts):
        result = session.run(doubled, {sparse: value})
        assert isinstance(result, v1.SparseTensorValue)
        assert [part.tolist() for part in result] == [[[0, 1]], [6.0], [2, 2]]
    slices = session.run(tf.IndexedSlices(tf.constant([1.0]), tf.constant([4])))
    assert (slices.indices.tolist(), slices.dense_shape) == ([4], None)


def test_variables(session):
    v = tf.Variable([1.0], name="v")
    missing = v1.report_uninitialized_variables()
    assert session.run(missing).tolist() == [b"v"]
    with pytest.raises(tf.errors.FailedPreconditionError):
        session.run(v)
    v1.global_variables_initializer().run()
    assert session.run(missing).size == 0
    first = session.run(v)
    assert session.run(v.assign_add([2.0])).tolist() == v.eval().tolist() == [3.0]
    assert first.tolist() == [1.0]
    with v1.Session() as other, pytest.raises(tf.errors.FailedPreconditionError):
        other.run(v)


def test_default_sessions():
    with tf.Graph().as_default():
        x = tf.constant(3)
        with pytest.raises(ValueError):
            x.eval()
        session = v1.InteractiveSession()
        assert (v1.get_default_session(), x.eval()) == (session, 3)
        session.close()
        assert v1.get_default_session() is None
        with pytest.raises(RuntimeError):
            session.run(x)
    with pytest.raises(ValueError):
        x.eval(session=v1.Session(graph=tf.Graph()))
    with pytest.raises(RuntimeError):
        v1.Session(graph=tf.Graph()).run([])


def test_make_callable(session):
    x = v1.placeholder(tf.int32)
    call = session.make_callable({"y": x + 1}, [x])
    assert [call(1), call(2)] == [{"y": 2}, {"y": 3}]


def test_partial_run(session):
    a, b = v1.placeholder(tf.float32), v1.placeholder(tf.float32)
    first = a + 1
    second = first * b
    handle = session.partial_run_setup([first, second], [a, b])
    assert session.partial_run(handle, first, {a: 2}) == 3
    assert session.partial_run(handle, second, {b: 10}) == 30


def endless():
    return tf.while_loop(lambda i: i >= 0, lambda i: [(i + 1) % 7], [0])


def test_timeouts(session):
    loop = endless()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(loop, options=v1.RunOptions(timeout_in_ms=20))
    with v1.Session(config=v1.ConfigProto(operation_timeout_in_ms=20)) as limited:  # noqa: SIM117
        with pytest.raises(tf.errors.DeadlineExceededError):
            limited.run(loop)


def test_a_trace_names_the_nodes(session):
    x = v1.placeholder(tf.float32)
    y = tf.sqrt(x, name="root")
    metadata = v1.RunMetadata()
    options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
    session.run(y, {x: 4.0}, options, metadata)
    stats = [node for device in metadata.step_stats.dev_stats for node in device.node_stats]
    assert any("root" in node.node_name for node in stats)


def test_threads(session):
    v = tf.Variable(0)
    session.run(v.initializer)
    step = v.assign_add(1, read_value=False)
    threads = [
        threading.Thread(target=lambda: [session.run(step) for _ in range(25)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert session.run(v) == 100


# Tensor handles.


def test_a_handle_keeps_a_tensor(session):
    keep = v1.get_session_handle(tf.constant([1.0, 2.0]))
    first, second = session.run(keep), session.run(keep)
    assert (first.handle, str(second)) == (
        f"GetSessionHandle;0;{CPU}0",
        f"GetSessionHandle;1;{CPU}0",
    )
    holder, value = v1.get_session_tensor(first.handle, tf.float32)
    assert (holder.dtype, value.shape.rank) == (tf.string, None)
    for _ in range(2):
        assert session.run(value * 2, {holder: second.handle}).tolist() == [2.0, 4.0]
        assert first.eval().tolist() == [1.0, 2.0]
    with pytest.raises(TypeError):
        v1.get_session_handle([1.0])


def test_only_a_fetch_of_the_op_itself_stores(session):
    keep = v1.get_session_handle(tf.constant(1))
    through = session.run(tf.identity(keep))
    session.run(keep.op)
    assert session.run(keep).handle == f"GetSessionHandle;2;{CPU}0"
    holder, value = v1.get_session_tensor(through.decode(), tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(value, {holder: through})


def test_bad_handles(session):
    handle = session.run(v1.get_session_handle(tf.constant(1)))
    holder, value = v1.get_session_tensor(handle.handle, tf.int32)
    wrong_holder, wrong_value = v1.get_session_tensor(handle.handle, tf.float32)
    delete_holder, delete = v1.delete_session_tensor(handle.handle)
    with pytest.raises(tf.errors.InternalError):
        session.run(wrong_value, {wrong_holder: handle.handle})
    with v1.Session() as other, pytest.raises(tf.errors.InvalidArgumentError):
        other.run(value, {holder: handle.handle})
    raw = handle.get_raw_handle()
    session.run(delete, {delete_holder: raw})
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(value, {holder: raw})
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(delete, {delete_holder: raw})


def test_delete_and_get_raw_handle_end_the_object(session):
    keep = v1.get_session_handle(tf.constant(1))
    deleted, raw = session.run(keep), session.run(keep)
    deleted.delete()
    holder, value = v1.get_session_tensor(raw.get_raw_handle(), tf.int32)
    for method in (deleted.eval, deleted.delete, raw.eval, raw.delete):
        with pytest.raises(TypeError):
            method()
    assert session.run(value, {holder: raw.handle}) == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(value, {holder: deleted.handle})


def test_direct_feed(session):
    a = tf.constant(2.0)
    b = a * 3
    handle = session.run(v1.get_session_handle(b))
    assert session.run(b + 1, {a: handle}) == 19.0
    assert session.run(a, {a: handle}) == 6.0
    number = v1.placeholder(tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(number + 1, {number: handle})


def test_auxiliary_subgraphs_are_cached(session):
    keep, graph = v1.get_session_handle(tf.constant(1)), session.graph
    sizes = []
    for _ in range(2):
        handle = session.run(keep)
        handle.eval()
        handle.delete()
        sizes.append(len(graph.get_operations()))
    assert sizes == [6, 6]
    assert list(graph._handle_readers) == [f"GetSessionHandle;{CPU}0"]
    assert list(graph._handle_deleters) == [0]


def test_dropped_handles_are_deleted_ten_at_a_time(session):
    keep = v1.get_session_handle(tf.constant(1))
    handles = [session.run(keep) for _ in range(10)]
    first = handles[0].handle
    holder, value = v1.get_session_tensor(first, tf.int32)
    del handles[:9]
    assert session.run(value, {holder: first}) == 1
    handles.clear()
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(value, {holder: first})
    assert sorted(session.graph._handle_deleters) == list(range(10))


def test_a_handle_moves_to_the_placeholders_device():
    config = v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default() as graph, v1.Session(config=config) as session:
        assert [device.name for device in session.list_devices()] == [f"{CPU}0", f"{CPU}1"]
        with tf.device("/cpu:1"):
            there = session.run(v1.get_session_handle(tf.constant(5)))
        assert there.handle == f"GetSessionHandle;0;{CPU}1"
        holder, value = v1.get_session_tensor(f";;{CPU}0", tf.int32)
        for _ in range(2):
            assert session.run(value, {holder: there.handle}) == 5
        assert list(graph._handle_movers) == [f"{holder.op.name};GetSessionHandle;{CPU}1"]
        assert there.eval() == 5
        assert len(session._dead_handles) == 2
