"""Checkpoints whose keys are names, their state file, and MetaGraphs."""

import os
import shutil
import time

import numpy as np
import pytest
from both import IS_TENON, tf

v1 = tf.compat.v1
if IS_TENON:
    SaveableObject, SaveSpec = tf.train.SaveableObject, tf.train.SaveSpec
else:
    from tensorflow.python.training.saving.saveable_object import SaveableObject, SaveSpec

only_tenon = pytest.mark.skipif(not IS_TENON, reason="TensorFlow is less careful here")
both_kinds = pytest.mark.parametrize("use_resource", [True, False])
WHOLE = np.arange(20, dtype=np.float32).reshape(10, 2)


@pytest.fixture
def prefix(tmp_path):
    return str(tmp_path / "model")


def new_session(**options):
    return v1.Session(graph=tf.Graph(), **options)


def save_values(prefix, **values):
    with new_session() as session:
        variables = [v1.Variable(value, name=name) for name, value in values.items()]
        session.run(v1.variables_initializer(variables))
        return v1.train.Saver().save(session, prefix, write_meta_graph=False)


class CheckpointedOp:
    """A table from strings to floats that joins checkpoints by itself."""

    def __init__(self, name, table_ref=None):
        if table_ref is None:
            shared_name = f"{name}{id(self)}" if tf.executing_eagerly() else ""
            table_ref = tf.raw_ops.MutableHashTableV2(
                key_dtype=tf.string, value_dtype=tf.float32, shared_name=shared_name, name=name
            )
        self.table_ref, self.name = table_ref, name
        if not tf.executing_eagerly():
            self._saveable = self.Saveable(self, name)
            v1.add_to_collection(v1.GraphKeys.SAVEABLE_OBJECTS, self._saveable)

    @property
    def saveable(self):
        return self.Saveable(self, self.name) if tf.executing_eagerly() else self._saveable

    def insert(self, keys, values):
        return tf.raw_ops.LookupTableInsertV2(table_handle=self.table_ref, keys=keys, values=values)

    def lookup(self, keys, default):
        return tf.raw_ops.LookupTableFindV2(
            table_handle=self.table_ref, keys=keys, default_value=default
        )

    def export(self):
        return tf.raw_ops.LookupTableExportV2(
            table_handle=self.table_ref, Tkeys=tf.string, Tvalues=tf.float32
        )

    class Saveable(SaveableObject):
        def __init__(self, table, name):
            keys, values = table.export()
            specs = [SaveSpec(keys, "", name + "-keys"), SaveSpec(values, "", name + "-values")]
            super().__init__(table, specs, name)

        def restore(self, restored_tensors, restored_shapes):
            keys, values = restored_tensors
            return tf.raw_ops.LookupTableImportV2(
                table_handle=self.op.table_ref, keys=keys, values=values
            )


@both_kinds
@pytest.mark.parametrize("sharded", [False, True])
def test_save_and_restore_in_a_graph(prefix, use_resource, sharded):
    def build(first, key):
        number = v1.Variable(first, name="number", use_resource=use_resource)
        text = v1.Variable(["x", key], name="text", use_resource=use_resource)
        table = CheckpointedOp("table")
        return number, text, table, v1.train.Saver(sharded=sharded)

    with new_session() as session:
        _, _, table, saver = build(10.0, "saved")
        with pytest.raises(tf.errors.FailedPreconditionError):
            saver.save(session, prefix)
        session.run([v1.global_variables_initializer(), table.insert("saved", 30.0)])
        assert saver.save(session, prefix, global_step=tf.constant(7)) == prefix + "-7"
    files = ["checkpoint", "model-7.data-00000-of-00001", "model-7.index", "model-7.meta"]
    assert sorted(os.listdir(os.path.dirname(prefix))) == files
    keys = [("number", []), ("table-keys", [1]), ("table-values", [1]), ("text", [2])]
    assert tf.train.list_variables(os.path.dirname(prefix)) == keys

    with new_session() as session:
        number, text, table, saver = build(-1.0, "other")
        session.run(table.insert("other", 1.0))
        found = table.lookup(["saved", "other"], -1.0)
        session.graph.finalize()
        saver.restore(session, prefix + "-7")
        assert session.run(number) == 10
        assert session.run(text).tolist() == [b"x", b"saved"]
        assert session.run(found).tolist() == [30, -1]


def test_save_and_restore_eagerly(prefix):
    number, custom = tf.Variable(1.0, name="number"), CheckpointedOp("custom")
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, "?", name="table")
    custom.insert("a", 2.0)
    table.insert(tf.constant([5], tf.int64), ["five"])
    saver = v1.train.Saver({"renamed": number, "ignored": custom.saveable})
    assert saver.save(None, prefix, global_step=tf.Variable(3)) == prefix + "-3"
    assert [key for key, _ in tf.train.list_variables(prefix + "-3")] == [
        "custom-keys",
        "custom-values",
        "renamed",
    ]
    number.assign(0.0)
    custom.insert("b", 4.0)
    saver.restore(None, prefix + "-3")
    assert number.numpy() == 1
    assert custom.lookup(["a", "b"], -1.0).numpy().tolist() == [2, -1]
    with pytest.raises(RuntimeError):
        v1.train.Saver()


@only_tenon
def test_an_eager_table_is_saved_as_it_is_at_each_save(prefix):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1, name="words")
    saver = v1.train.Saver([table])
    table.insert(["late"], [1])
    saver.save(None, prefix)
    assert tf.train.list_variables(prefix) == [("words-keys", [1]), ("words-values", [1])]
    table.insert(["later"], [2])
    saver.restore(None, prefix)
    assert table.lookup(tf.constant(["late", "later"])).numpy().tolist() == [1, -1]


def test_tables_join_the_default_saver(prefix):
    def build():
        tables = tf.lookup.experimental
        plain = tables.MutableHashTable(tf.int64, tf.float32, [0.0, 0.0], name="plain")
        dense = tables.DenseHashTable(tf.int64, tf.float32, [0.0, 0.0], -1, -2, 8, name="dense")
        return [plain, dense], tf.constant([1, 2], tf.int64), v1.train.Saver()

    with new_session() as session:
        tables, keys, saver = build()
        session.run([table.insert(keys[:1], [[3.0, 4.0]]) for table in tables])
        saver.save(session, prefix)
    names = ["dense-keys", "dense-values", "plain-keys", "plain-values"]
    assert [key for key, _ in tf.train.list_variables(prefix)] == names
    with new_session() as session:
        tables, keys, saver = build()
        session.run([table.insert(keys[1:], [[9.0, 9.0]]) for table in tables])
        saver.restore(session, prefix)
        for table in tables:
            assert session.run(table.lookup(keys)).tolist() == [[3, 4], [0, 0]]


@both_kinds
@pytest.mark.parametrize(("before", "after"), [(3, 4), (None, 3), (4, None)])
def test_the_number_of_partitions_may_change(prefix, before, after, use_resource):
    def build(parts, initializer):
        partitioner = parts and v1.fixed_size_partitioner(parts)
        return v1.get_variable(
            "p",
            initializer=tf.constant(initializer),
            partitioner=partitioner,
            use_resource=use_resource,
        )

    with new_session() as session:
        build(before, WHOLE)
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, prefix, write_meta_graph=False)
    assert tf.train.list_variables(prefix) == [("p", [10, 2])]
    with new_session() as session:
        variable = build(after, WHOLE * 0)
        v1.train.Saver({"p": variable}).restore(session, prefix)
        np.testing.assert_array_equal(session.run(tf.convert_to_tensor(variable)), WHOLE)


def test_restore_errors(prefix):
    save_values(prefix, a=[1.0, 2.0])
    with new_session() as session:
        for variable, error in [
            (v1.Variable([0.0, 0.0], name="b"), tf.errors.NotFoundError),
            (v1.Variable([0, 0], name="int"), tf.errors.InvalidArgumentError),
            (v1.Variable([0.0], name="ref", use_resource=False), tf.errors.InvalidArgumentError),
        ]:
            saver = v1.train.Saver({"b" if variable.op.name == "b" else "a": variable})
            with pytest.raises(error):
                saver.restore(session, prefix)
        for path in (None, prefix + "-absent"):
            with pytest.raises(ValueError):
                saver.restore(session, path)
        column = v1.Variable([[0.0], [0.0]], use_resource=False)
        v1.train.Saver({"a": column}, reshape=True).restore(session, prefix)
        assert session.run(column).tolist() == [[1], [2]]


@only_tenon
@both_kinds
@pytest.mark.parametrize("fault", ["missing", "shape", "checksum", "imported"])
def test_a_failed_restore_changes_nothing(prefix, use_resource, fault):
    last = {"missing": {}, "checksum": {"z": [5.0]}}.get(fault, {"z": [5.0, 6.0]})
    save_values(prefix, a=1.0, **last)
    if fault == "checksum":
        with open(prefix + ".data-00000-of-00001", "r+b") as data:
            data.seek(-1, os.SEEK_END)
            data.write(b"\xff")
    errors = {"missing": tf.errors.NotFoundError, "checksum": tf.errors.DataLossError}
    with new_session() as session:
        a = v1.Variable(0.0, name="a", use_resource=use_resource)
        z = v1.Variable([0.0], name="z", use_resource=not use_resource)
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver()
        if fault == "imported":
            saver = v1.train.Saver(saver_def=saver.as_saver_def())
        with pytest.raises(errors.get(fault, tf.errors.InvalidArgumentError), match="'z'"):
            saver.restore(session, prefix)
        assert session.run(a) == 0 and session.run(z) == [0]


def test_wrong_arguments(prefix):
    with new_session() as session:
        with pytest.raises(ValueError):
            v1.train.Saver()
        assert v1.train.Saver(allow_empty=True).save(session, prefix) is None
        deferred = v1.train.Saver(defer_build=True)
        variable = v1.Variable(1.0)
        session.run(variable.initializer)
        with pytest.raises(RuntimeError):
            deferred.save(session, prefix)
        deferred.build()
        for var_list in ({"a": variable, "b": variable}, [variable, variable]):
            with pytest.raises(ValueError):
                v1.train.Saver(var_list)
        with pytest.raises(TypeError):
            v1.train.Saver([tf.constant(1.0)])
        with pytest.raises(TypeError):
            deferred.save(None, prefix)
        folder = os.path.dirname(prefix)
        for path, filename in [
            (prefix, "a/b"),
            (f"{folder}/checkpoint", None),
            (f"{folder}/a/b/c", None),
        ]:
            with pytest.raises(ValueError):
                deferred.save(session, path, latest_filename=filename)
        with pytest.raises(AssertionError):
            SaveSpec(lambda: variable, "", "name")


def test_old_checkpoints_are_pruned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with new_session() as session:
        session.run(v1.Variable(1.0).initializer)
        saver = v1.train.Saver(max_to_keep=2, pad_step_number=True)
        saved = [saver.save(session, "run/m", global_step=step) for step in (1, 2, 1, 3)]
        assert saver.last_checkpoints == saved[2:] == ["run/m-00000001", "run/m-00000003"]
        assert not any("00000002" in name for name in os.listdir("run"))
        assert (tmp_path / "run/checkpoint").read_text() == (
            'model_checkpoint_path: "m-00000003"\n'
            'all_model_checkpoint_paths: "m-00000001"\n'
            'all_model_checkpoint_paths: "m-00000003"\n'
        )

        restarted = v1.train.Saver(max_to_keep=2)
        restarted.recover_last_checkpoints(
            tf.train.get_checkpoint_state("run").all_model_checkpoint_paths
        )
        restarted.save(session, "run/m", global_step=4)
        assert [v1.train.checkpoint_exists(each) for each in saved[2:]] == [False, True]

        keeps_all = v1.train.Saver(max_to_keep=None, save_relative_paths=True)
        paths = [keeps_all.save(session, str(tmp_path / "all/m"), step) for step in range(2)]
        assert all(map(v1.train.checkpoint_exists, paths)) and keeps_all.last_checkpoints == []
    shutil.move("all", "moved")
    assert tf.train.latest_checkpoint("moved") == "moved/m-1"
    v1.train.remove_checkpoint("moved/m-1")
    assert tf.train.latest_checkpoint("moved") is None


def test_the_state_file(tmp_path):
    folder = str(tmp_path)
    assert tf.train.get_checkpoint_state(folder) is tf.train.latest_checkpoint(folder) is None
    v1.train.update_checkpoint_state(folder, f"{folder}/b", ["a"], None, [1.5, 2.5], 0.5)
    state = tf.train.get_checkpoint_state(folder)
    assert list(state.all_model_checkpoint_paths) == [f"{folder}/a", f"{folder}/b"]
    assert [*state.all_model_checkpoint_timestamps, state.last_preserved_timestamp] == [
        1.5,
        2.5,
        0.5,
    ]
    made = v1.train.generate_checkpoint_state_proto("run", "run/b", ["/a"])
    assert list(made.all_model_checkpoint_paths) == ["/a", "b"]
    (tmp_path / "checkpoint").write_text("nonsense")
    assert tf.train.latest_checkpoint(folder) is None
    (tmp_path / "checkpoint").write_text("")
    with pytest.raises(ValueError):
        tf.train.latest_checkpoint(folder)


@only_tenon
def test_paths_are_not_patterns(tmp_path):
    folder = tmp_path / "run[1]*"
    save_values(str(folder / "a?"), v=1.0)
    assert tf.train.latest_checkpoint(folder) == str(folder / "a?")
    assert not v1.train.checkpoint_exists(folder / "a*")


@both_kinds
@pytest.mark.parametrize("scope", [None, "copy"])
def test_meta_graphs(prefix, use_resource, scope):
    with new_session() as session:
        x = v1.placeholder(tf.float32, [], name="x")
        w = v1.Variable(3.0, name="w", use_resource=use_resource)
        v1.get_variable(
            "p", initializer=tf.constant(WHOLE), partitioner=v1.fixed_size_partitioner(2)
        )
        v1.train.get_or_create_global_step()
        collections = dict(y=w * x, ints=4, floats=0.5, words="hello")
        for key, value in collections.items():
            v1.add_to_collection(key, value)
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver()
        saver.save(session, prefix, strip_default_attrs=True)
        names = saver.as_saver_def()
        assert (names.filename_tensor_name, names.save_tensor_name, names.restore_op_name) == (
            "save/Const:0",
            "save/control_dependency:0",
            "save/restore_all",
        )

    start = f"{scope}/" if scope else ""
    with new_session() as session:
        saver = v1.train.import_meta_graph(prefix + ".meta", import_scope=scope)
        saver.restore(session, prefix)
        assert session.run(v1.get_collection("y")[0], {start + "x:0": 2}) == 6
        assert [v1.get_collection(key) for key in ("ints", "floats", "words")] == [
            [4],
            [0.5],
            ["copy/hello" if scope else b"hello"],
        ]
        w, *parts = v1.trainable_variables()
        assert [each.name for each in (w, *parts)] == [
            start + n for n in ("w:0", "p/part_0:0", "p/part_1:0")
        ]
        assert w is v1.global_variables()[0] and session.run(v1.train.get_global_step()) == 0
        session.run(w.assign_add(1.0))
        v1.train.Saver().save(session, prefix, write_meta_graph=False)
    assert tf.train.load_variable(prefix, start + "w:0") == 4
    np.testing.assert_array_equal(tf.train.load_variable(prefix, start + "p"), WHOLE)


def test_a_scope_is_exported_and_joined_to_other_inputs(tmp_path):
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [], name="x")
        with v1.variable_scope("layer"):
            tf.multiply(v1.get_variable("w", initializer=3.0), x, name="y")
        v1.train.export_meta_graph(str(tmp_path / "m"), export_scope="layer", as_text=True)
    with new_session() as session:
        with pytest.raises(ValueError):
            v1.train.import_meta_graph(str(tmp_path / "m"))
        inputs = {"$unbound_inputs_x": tf.constant(5.0)}
        v1.train.import_meta_graph(str(tmp_path / "m"), import_scope="new", input_map=inputs)
        session.run(v1.global_variables_initializer())
        assert session.run("new/y:0") == 15


@both_kinds
def test_one_meta_graph_is_imported_twice(prefix, use_resource):
    with new_session() as session:
        session.run(v1.Variable(2.0, name="v", use_resource=use_resource).initializer)
        v1.train.Saver().save(session, prefix)
    with new_session() as session:
        for _ in range(2):
            v1.train.import_meta_graph(prefix + ".meta", import_scope="a").restore(session, prefix)
        first, second = v1.global_variables()
        assert (first.name, second.name) == ("a/v:0", "a_1/v:0")
        again = v1.Variable(
            variable_def=first.to_proto("a"), import_scope="a_1", use_resource=use_resource
        )
        session.run(again.assign(5.0))
        # Importing leaves a resource's shared name as it is.
        assert session.run([first, second]) == [5 if use_resource else 2, 5]


def test_a_saver_spares_one_checkpoint_an_hour(tmp_path, monkeypatch):
    clock = [1e9]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    with new_session() as session:
        session.run(v1.Variable(1.0).initializer)
        saver = v1.train.Saver(max_to_keep=1, keep_checkpoint_every_n_hours=1)
        for step in range(8):
            clock[0] += 1500
            saver.save(session, str(tmp_path / "m"), step, write_meta_graph=False)
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["m-2", "m-4", "m-7"]


def test_a_saver_reads_an_object_checkpoint(prefix):
    tf.train.Checkpoint(anything=tf.Variable(2.0, name="w")).write(prefix)
    with new_session() as session:
        w = v1.Variable(0.0, name="w")
        v1.train.Saver().restore(session, prefix)
        assert session.run(w) == 2


def test_init_from_checkpoint(prefix):
    save_values(prefix, **{"old/p": WHOLE, "other": 4.0})
    with new_session() as session:
        halves = v1.fixed_size_partitioner(2)
        parts = v1.get_variable("new/p", [10, 2], partitioner=halves)
        single = v1.get_variable("single", [])
        v1.train.init_from_checkpoint(prefix, {"old/": "new/", "other": single})
        session.run(v1.global_variables_initializer())
        np.testing.assert_array_equal(session.run(tf.convert_to_tensor(parts)), WHOLE)
        assert session.run(single) == 4
        with pytest.raises(ValueError):
            v1.train.init_from_checkpoint(prefix, {"old/p": single})
