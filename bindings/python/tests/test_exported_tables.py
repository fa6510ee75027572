"""Growing tables in SavedModels."""

import numpy as np
import pytest

import tenon as tf
import tenon.compat.v1 as v1

START = tf.random_normal_initializer(seed=3)
SEEN, ASKED = [5, -3, 2**40], [[5, 6], [-3, -4], [2**40, 9000]]
COUNTED = tf.EmbeddingVariableOption(filter_option=tf.CounterFilter(2))
SHARDS = tf.hash_table.FixedSizeHashTablePartitioner(3)
TABLES = {
    "variable": lambda: tf.get_embedding_variable("t", 2, initializer=START),
    "strings": lambda: tf.get_embedding_variable("t", 2, key_dtype=tf.string, initializer=START),
    "filtered": lambda: tf.get_embedding_variable("t", 2, initializer=START, ev_option=COUNTED),
    "parted": lambda: tf.get_embedding_variable(
        "t", 2, initializer=START, partitioner=v1.fixed_size_partitioner(3)
    ),
    "hashed": lambda: tf.get_hash_table("t", [2, 1], initializer=START),
    "sharded": lambda: tf.get_hash_table("t", 2, initializer=START, partitioner=SHARDS),
}


class Model(tf.Module):
    def __init__(self, kind="variable"):
        self.table, self.gain = TABLES[kind](), tf.Variable(2.0)

    @tf.function(input_signature=[tf.TensorSpec(None, tf.int64)])
    def __call__(self, ids):
        keys = tf.as_string(ids) if self.table.key_dtype is tf.string else ids
        return tf.nn.embedding_lookup(self.table, keys) * self.gain


def train(model, ids):
    parts = [model.table] if isinstance(model.table, tf.Variable) else list(model.table)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(ids) ** 2)
    variables = [*parts, model.gain]
    v1.train.AdagradOptimizer(0.1).apply_gradients(zip(tape.gradient(loss, variables), variables))


def served(model, ids=ASKED):
    return model.signatures["serving_default"](ids=ids)["output_0"].numpy()


@pytest.mark.parametrize("kind", TABLES)
def test_tables_are_served_and_trained_further(kind, tmp_path):
    model = Model(kind)
    train(model, SEEN * 2)
    tf.saved_model.save(model, tmp_path / "first")
    loaded = tf.saved_model.load(tmp_path / "first")
    assert type(loaded.table) is type(model.table)
    assert int(loaded.table.size()) == len(SEEN)
    np.testing.assert_array_equal(served(loaded), model(ASKED))
    before = served(loaded, [77])
    train(loaded, [77, 77])
    assert (served(loaded, [77]) != before).all()
    tf.saved_model.save(loaded, tmp_path / "second")
    np.testing.assert_array_equal(served(tf.saved_model.load(tmp_path / "second")), served(loaded))


@pytest.mark.parametrize("kind", TABLES)
def test_frozen_tables_answer_alike(kind, tmp_path):
    model = Model(kind)
    train(model, SEEN * 2)
    tf.saved_model.save(model, tmp_path, options=tf.saved_model.SaveOptions(freeze_tables=True))
    graph = v1.MetaGraphDef.FromString(tf._native.read_meta_graph(bytes(tmp_path), 0)).graph_def
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    assert not [node.op for node in nodes if "Kv" in node.op]
    expected = model(ASKED).numpy()
    if kind in ("hashed", "sharded"):
        expected[:, 1] = 0  # No key is admitted any more.
    np.testing.assert_array_equal(served(tf.saved_model.load(tmp_path)), expected)


def test_a_bloom_filter_is_saved_and_can_be_frozen_away(tmp_path):
    model = tf.Module()
    model.table = tf.get_hash_table("t", 1, initializer=tf.ones_initializer())
    admit = tf.hash_table.BloomFilterAdmitStrategy(2, 100, 0.01)
    signature = [tf.TensorSpec([None], tf.int64)]
    model.f = tf.function(lambda ids: model.table.lookup(ids, admit), signature)
    model.f([1]), model.f([1]), model.f([2])
    tf.saved_model.save(model, tmp_path / "first")
    tf.saved_model.save(tf.saved_model.load(tmp_path / "first"), tmp_path / "second")
    assert served(tf.saved_model.load(tmp_path / "second"), [1, 2, 3]).tolist() == [[1], [1], [0]]
    tf.saved_model.save(model, tmp_path, options=tf.saved_model.SaveOptions(freeze_tables=True))
    assert served(tf.saved_model.load(tmp_path), [1, 2, 3]).tolist() == [[1], [0], [0]]


def test_only_lookups_can_be_frozen(tmp_path):
    model = Model()
    model.count = tf.function(model.table.size, input_signature=[])
    with pytest.raises(ValueError, match="KvVariableShape"):
        tf.saved_model.save(model, tmp_path, options=tf.saved_model.SaveOptions(freeze_tables=True))
    assert not tf.saved_model.contains_saved_model(tmp_path)


def test_a_saved_training_step_keeps_its_slots(tmp_path):
    model = Model()
    model.optimizer = v1.train.AdagradOptimizer(0.1)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])
    def step(ids):
        model.optimizer.minimize(lambda: model(ids) ** 2, var_list=[model.table, model.gain])

    model.step = step
    step(SEEN)
    tf.saved_model.save(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    step(SEEN), loaded.step(SEEN)
    np.testing.assert_array_equal(served(loaded), model(ASKED))


@pytest.mark.parametrize("kind", ["variable", "parted", "sharded"])
def test_a_server_applies_an_increment(kind, tmp_path):
    model = Model(kind)
    train(model, SEEN)
    tf.saved_model.save(model, tmp_path / "model")
    server = tf.saved_model.load(tmp_path / "model")
    train(model, [6, -3])
    server.apply_checkpoint(tf.train.Checkpoint(model).write(tmp_path / "update", incremental=True))
    np.testing.assert_array_equal(served(server), expected := model(ASKED))

    train(model, [6])
    tf.train.Checkpoint(model).write(tmp_path / "missed")
    train(model, [5])
    too_late = tf.train.Checkpoint(model).write(tmp_path / "too_late", incremental=True)
    with pytest.raises(tf.errors.FailedPreconditionError, match="later full checkpoint"):
        server.apply_checkpoint(too_late)
    np.testing.assert_array_equal(served(server), expected)


@pytest.mark.parametrize("kind", ["variable", "parted", "sharded"])
def test_the_tables_of_a_graph(kind, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        ids = v1.placeholder(tf.int64, [None])
        rows = tf.nn.embedding_lookup(TABLES[kind](), ids)
        step = v1.train.AdagradOptimizer(0.1).minimize(rows**2)
        session.run(v1.global_variables_initializer())
        session.run(step, {ids: SEEN})
        v1.saved_model.simple_save(session, tmp_path / "model", {"ids": ids}, {"output_0": rows})
        server = tf.saved_model.load(tmp_path / "model")
        session.run(step, {ids: [6]})
        update = v1.train.Saver().save(session, tmp_path / "update", incremental=True)
        expected = session.run(rows, {ids: [5, 6]})
    server.apply_checkpoint(update)
    np.testing.assert_array_equal(served(server, [5, 6]), expected)

    serve = server.signatures["serving_default"]
    optimizer = v1.train.GradientDescentOptimizer(1.0)
    optimizer.minimize(lambda: serve(ids=[5])["output_0"], var_list=serve.trainable_variables)
    np.testing.assert_allclose(served(server, [5]), expected[:1] - 1, rtol=1e-6)
