"""Checkpoints whose keys are the paths to objects."""

import gc
import os
import time
import weakref

import pytest
from both import IS_TENON, tf

v1 = tf.compat.v1
Checkpoint, Manager = tf.train.Checkpoint, tf.train.CheckpointManager
VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"

only_tenon = pytest.mark.skipif(not IS_TENON, reason="TensorFlow is less careful here")


@pytest.fixture
def prefix(tmp_path):
    return str(tmp_path / "new/folders/ckpt")


def keys_of(path):
    return [key for key, _ in tf.train.list_variables(path) if not key.startswith("_")]


def make_model(start):
    model = tf.Module()
    model.layers = [tf.Variable([start, start + 1]), {"a/b.c": tf.Variable(str(start))}]
    model.again = model.layers[0]
    model.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    model.table.insert([str(start)], [start])
    return model


def test_keys_and_values(prefix):
    checkpoint = Checkpoint(model=make_model(1))
    assert [checkpoint.save(prefix), checkpoint.save(prefix)] == [prefix + "-1", prefix + "-2"]
    assert keys_of(os.path.dirname(prefix)) == [
        "model/again" + VALUE,
        "model/layers/1/a.Sb..c" + VALUE,
        "model/table/.ATTRIBUTES/table-keys",
        "model/table/.ATTRIBUTES/table-values",
        "save_counter" + VALUE,
    ]
    model = make_model(5)
    restored = Checkpoint(model=model)
    restored.restore(tf.train.latest_checkpoint(os.path.dirname(prefix))).assert_consumed()
    assert model.again.numpy().tolist() == [1, 2] and model.layers[1]["a/b.c"].numpy() == b"1"
    assert model.table.lookup(tf.constant(["1", "5"])).numpy().tolist() == [1, -1]
    assert restored.save(prefix) == prefix + "-3"


def test_the_reader(prefix):
    Checkpoint(a=tf.Variable([[1, 2]]), b=tf.Variable("text")).write(prefix)
    assert sorted(os.listdir(os.path.dirname(prefix))) == ["ckpt.data-00000-of-00001", "ckpt.index"]
    reader = tf.train.load_checkpoint(prefix)
    assert reader.get_variable_to_shape_map()["a" + VALUE] == [1, 2]
    assert reader.get_variable_to_dtype_map()["b" + VALUE] == tf.string
    assert reader.get_tensor("b" + VALUE) == b"text" and not reader.has_tensor("b")
    assert f"a{VALUE} (DT_INT32) [1,2]\n".encode() in reader.debug_string()
    with pytest.raises(tf.errors.NotFoundError):
        reader.get_tensor("b")
    with pytest.raises(tf.errors.NotFoundError):
        tf.train.load_checkpoint(prefix + "-absent")
    with pytest.raises(ValueError):
        tf.train.load_checkpoint(os.path.dirname(prefix))


def test_a_root_lends_its_children(prefix):
    path = Checkpoint(make_model(1), extra=tf.Variable(7)).save(prefix)
    assert {"again" + VALUE, "extra" + VALUE, "save_counter" + VALUE} < set(keys_of(path))
    model, extra = make_model(5), tf.Variable(0)
    Checkpoint(model, extra=extra).restore(path).assert_consumed()
    assert model.again[0] == 1 and extra.numpy() == 7
    with pytest.raises(ValueError):
        Checkpoint(model, again=extra)
    with pytest.raises(ValueError):
        Checkpoint(number=3)


def test_objects_that_come_later_get_their_values(prefix):
    path = Checkpoint(model=make_model(1)).save(prefix)
    root = Checkpoint()
    status = root.restore(path).assert_existing_objects_matched()
    root.model = tf.Module()
    root.model.layers = []
    root.model.layers.append(tf.Variable([0, 0]))
    assert root.model.layers[0].numpy().tolist() == [1, 2]
    with pytest.raises(AssertionError):
        status.assert_consumed()
    root.model.layers.append({})
    root.model.layers[1]["a/b.c"] = tf.Variable("")
    root.model.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    status.assert_consumed()
    assert root.model.table.lookup(tf.constant("1")) == 1
    root.model.layers[0] = tf.Variable([8, 8])
    assert root.model.layers[0].numpy().tolist() == [8, 8]


def test_a_resumed_run_equals_an_uninterrupted_one(prefix):
    def start():
        return Checkpoint(w=tf.Variable([1.0, -2.0]), adam=v1.train.AdamOptimizer(0.1))

    def train(run):
        for _ in range(3):
            run.adam.apply_gradients([(tf.sin(run.w), run.w)])
        return run.w.numpy().tolist()

    first, second = start(), start()
    train(first)
    status = second.restore(path := first.save(prefix))
    assert "w/.OPTIMIZER_SLOT/adam/m" + VALUE in keys_of(path)
    assert train(first) == train(second)
    status.assert_consumed()


def test_the_latest_restore_is_the_one_that_waits(prefix):
    root = Checkpoint()
    for value in (1, 2):
        root.read(Checkpoint(v=tf.Variable(value)).write(f"{prefix}{value}")).expect_partial()
    root.v = variable = tf.Variable(0)
    assert variable.numpy() == 2


@only_tenon
def test_a_status_keeps_no_replaced_object_and_no_old_file(prefix):
    path = Checkpoint(v=tf.Variable(1), later=tf.Variable(2)).write(prefix)
    root = Checkpoint(v=tf.Variable(0))
    status = root.read(path)
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        status = root.read(path)
    reference = weakref.ref(root.v)
    del root.v
    gc.collect()
    assert reference() is None and len(os.listdir("/proc/self/fd")) <= before
    status.expect_partial()


def test_assertions(prefix):
    path = Checkpoint(a=tf.Variable(1.0), empty=tf.Module()).write(prefix)
    Checkpoint(a=tf.Variable(0.0), other=tf.Module()).read(path).assert_consumed()
    for status, assertion in [
        (Checkpoint(a=tf.Variable(0.0), b=tf.Variable(0.0)).read(path), "existing_objects_matched"),
        (Checkpoint(a=tf.Variable(0.0)).restore(path), "existing_objects_matched"),
        (Checkpoint().read(path), "consumed"),
        (Checkpoint(z=tf.Variable(0.0)).read(path), "nontrivial_match"),
        (Checkpoint().restore(None), "consumed"),
    ]:
        with pytest.raises(AssertionError):
            getattr(status.expect_partial(), "assert_" + assertion)()


@pytest.mark.parametrize(
    ("value", "suffix", "error"),
    [
        ([0.0, 0.0], "", ValueError),
        (0, "", tf.errors.InvalidArgumentError),
        (0.0, "-absent", tf.errors.NotFoundError),
    ],
)
def test_restore_errors(prefix, value, suffix, error):
    path = Checkpoint(a=tf.Variable(1.0), z=tf.Variable(2.0)).write(prefix)
    a = tf.Variable(0.0)
    with pytest.raises(error):
        Checkpoint(a=a, z=tf.Variable(value)).read(path + suffix)
    assert a.numpy() == 0 or not IS_TENON


def test_writing_within_a_function(tmp_path):
    prefix = str(tmp_path / "ckpt")
    variable = tf.Variable(1.0)
    checkpoint = Checkpoint(v=variable)

    @tf.function
    def add_and_write():
        variable.assign_add(1.0)
        return checkpoint.write(prefix)

    add_and_write()
    assert add_and_write().numpy() == prefix.encode()
    assert tf.train.load_variable(prefix, "v" + VALUE) == 3


@only_tenon
def test_reading_within_a_function(prefix):
    checkpoint = Checkpoint(v=tf.Variable(1.0))
    checkpoint.write(prefix)

    @tf.function
    def read_and_add():
        checkpoint.read(prefix)
        return checkpoint.v.assign_add(1.0)

    assert [read_and_add().numpy(), read_and_add().numpy()] == [2, 2]


def test_in_a_graph(prefix):
    with v1.Session(graph=tf.Graph()) as session:
        kept = [v1.Variable(1.0), v1.Variable(2.0, use_resource=False)]
        checkpoint = v1.train.Checkpoint(kept=kept)
        checkpoint.restore(None).initialize_or_restore(session)
        assert [checkpoint.save(prefix, session), checkpoint.save(prefix)][1] == prefix + "-2"
    with v1.Session(graph=tf.Graph()) as session:
        checkpoint = v1.train.Checkpoint(new=v1.Variable(3.0))
        status = checkpoint.restore(prefix + "-2")
        checkpoint.kept = [v1.Variable(0.0), v1.Variable(0.0, use_resource=False)]
        status.initialize_or_restore()
        assert session.run([*checkpoint.kept, checkpoint.new, checkpoint.save_counter]) == [
            1,
            2,
            3,
            2,
        ]


def test_a_checkpoint_of_names(prefix):
    os.makedirs(os.path.dirname(prefix))
    v1.train.Saver([tf.Variable(4.0, name="w")]).save(None, prefix)
    w = tf.Variable(0.0, name="w")
    Checkpoint(anything=w).restore(prefix).assert_existing_objects_matched()
    assert w.numpy() == 4


def test_a_manager_prunes_and_carries_on(tmp_path):
    variable = tf.Variable(0)
    manager = Manager(Checkpoint(v=variable), str(tmp_path), max_to_keep=2)
    assert manager.latest_checkpoint is None
    paths = []
    for _ in range(3):
        variable.assign_add(1)
        paths.append(manager.save())
    assert paths == [f"{tmp_path}/ckpt-{n}" for n in (1, 2, 3)] and manager.checkpoints == paths[1:]
    assert len(tf.train.get_checkpoint_state(str(tmp_path)).all_model_checkpoint_timestamps) == 2

    variable = tf.Variable(0)
    manager = Manager(Checkpoint(v=variable), str(tmp_path), max_to_keep=2)
    assert manager.restore_or_initialize() == paths[2] and variable.numpy() == 3
    assert manager.save(checkpoint_number=tf.constant(50)) == f"{tmp_path}/ckpt-50"
    assert manager.save() == f"{tmp_path}/ckpt-5"
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["ckpt-5", "ckpt-50"]


def test_a_manager_spares_one_checkpoint_an_hour(tmp_path, monkeypatch):
    clock = [1e9]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    manager = Manager(Checkpoint(), str(tmp_path), 1, keep_checkpoint_every_n_hours=1)
    for minutes in (10, 60, 10, 60, 10):
        clock[0] += 60 * minutes
        manager.save()
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["ckpt-2", "ckpt-4", "ckpt-5"]


def test_a_manager_keeps_its_interval(tmp_path):
    step, calls = tf.Variable(0), []
    options = dict(step_counter=step, checkpoint_interval=10, init_fn=lambda: calls.append(1))
    manager = Manager(Checkpoint(step=step), str(tmp_path), None, **options)
    assert manager.restore_or_initialize() is None and calls == [1]
    saved = []
    for number, check in [(0, True), (0, False), (9, True), (9, False), (19, True)]:
        step.assign(number)
        saved.append(manager.save(check_interval=check) is not None)
    assert saved == [True, False, False, True, True]
    for wrong in (dict(max_to_keep=0), dict(max_to_keep=1, checkpoint_interval=1)):
        with pytest.raises(ValueError):
            Manager(Checkpoint(), str(tmp_path), **wrong)
