import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon as tf
from tenon._ops.partitioned_variable import PartitionedVariable

v1 = tf.compat.v1
EXTREME = [-(2**63), -1001, -1, 0, 7, 2**63 - 1]


def numbered(shape, dtype=None):
    """Every element of row i is i."""
    return np.repeat(np.arange(shape[0], dtype=np.float32)[:, None], shape[1], axis=1)


def table(name="emb", parts=None, key_dtype=tf.int64, initializer=None, **option):
    return tf.get_embedding_variable(
        name,
        2,
        key_dtype,
        initializer=initializer or tf.ones_initializer(),
        partitioner=parts and v1.fixed_size_partitioner(parts),
        ev_option=tf.EmbeddingVariableOption(**option),
    )


def train(emb, keys, optimizer=None):
    optimizer = optimizer or tf.optimizers.SGD(1.0)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.nn.embedding_lookup(emb, keys))
    variables = tape.watched_variables()
    optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))


def column(emb, keys):
    return tf.nn.embedding_lookup(emb, keys).numpy()[..., 0].tolist()


@pytest.mark.parametrize("parts", [None, 1, 3])
def test_a_lookup_changes_nothing_and_an_optimizer_inserts(parts):
    emb = table(parts=parts, init_option=tf.InitializerOption(numbered, default_value_dim=10))
    assert column(emb, EXTREME) == [key % 10 for key in EXTREME]
    assert tf.nn.embedding_lookup(emb, [[1, 2, 3]]).shape == [1, 3, 2]
    assert column(emb, 13) == 3
    assert tf.nn.embedding_lookup(emb, np.zeros([0], np.int64)).shape == [0, 2]
    assert emb.total_count().numpy().tolist() == [0, 2]

    train(emb, [*EXTREME, 7])
    assert column(emb, EXTREME) == [key % 10 - 1 - (key == 7) for key in EXTREME]
    keys, values, versions, counts = emb.export()
    assert sorted(keys.numpy()) == EXTREME
    assert_array_equal(values, tf.nn.embedding_lookup(emb, keys))
    assert versions.shape == counts.shape == [0]
    assert int(emb.size()) == len(EXTREME)


def test_keys_go_to_parts_by_floor_modulo():
    emb = table(parts=3)
    train(emb, [-1, 1000, 1001, 1999])
    assert isinstance(emb, PartitionedVariable)
    assert [part.name for part in emb] == [f"emb/part_{i}:0" for i in range(3)]
    assert [sorted(part.export()[0].numpy()) for part in emb] == [[-1, 1000, 1999], [1001], []]


@pytest.mark.parametrize("parts", [None, 3])
@pytest.mark.parametrize(
    ("dtype", "keys"), [(tf.int32, [-1, 2**31 - 1, 5]), (tf.string, ["", "é" * 40, "a"])]
)
def test_other_key_types(dtype, keys, parts):
    emb = table(key_dtype=dtype, parts=parts)
    with tf.GradientTape() as tape:
        loss = sum(
            tf.reduce_sum(tf.nn.embedding_lookup(emb, each)) for each in (keys[:2], keys[:1])
        )
    variables = tape.watched_variables()
    tf.optimizers.SGD(1.0).apply_gradients(zip(tape.gradient(loss, variables), variables))
    assert column(emb, keys) == [-1, 0, 1]
    assert emb.export()[0].dtype == dtype


@pytest.mark.parametrize("option", [tf.CounterFilter(3), tf.CBFFilter(3, 1000, 0.001)])
def test_admission(option):
    emb = table(filter_option=option, init_option=tf.InitializerOption(None, 4096, -5.0))
    train(emb, [1, 1, 2, 3, 3, 3])
    assert column(emb, [1, 2, 3, 4]) == [-5, -5, -2, -5]
    train(emb, [1, 2])
    assert column(emb, [1, 2, 3]) == [0, -5, -2]
    assert emb.get_frequency([1, 2, 3, 4]).numpy().tolist() == [3, 2, 3, 0]
    assert int(emb.size()) == 2


def test_sparse_lookups_count_every_occurrence():
    emb = table(initializer=numbered, record_freq=True)
    ids = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], tf.constant([3, 5, 3], tf.int64), [2, 2])
    weights = ids.with_values(tf.constant([3.0, 4.0, 2.0]))
    for combiner, plain, weighted in [
        ("sum", [8, 3], [29, 6]),
        ("mean", [4, 3], [29 / 7, 3]),
        ("sqrtn", [8 / 2**0.5, 3], [29 / 5, 3]),
    ]:
        assert_allclose(tf.nn.embedding_lookup_sparse(emb, ids, None, combiner)[:, 0], plain, 1e-6)
        got = tf.nn.embedding_lookup_sparse(emb, ids, weights, combiner)
        assert_allclose(got[:, 0], weighted, 1e-6)
    tf.optimizers.SGD(1.0).minimize(
        lambda: tf.nn.embedding_lookup_sparse(emb, ids, weights, "sum"), [emb]
    )
    assert column(emb, [3, 5]) == [-2, 1]
    assert emb.get_frequency([3, 5]).numpy().tolist() == [2, 1]
    assert_allclose(tf.nn.embedding_lookup(emb, [9], max_norm=1.0), [[0.5**0.5] * 2], 1e-6)


@pytest.mark.parametrize("parts", [None, 2])
def test_eviction_by_step(parts):
    emb, optimizer = table(parts=parts, evict_option=tf.GlobalStepEvict(2)), tf.optimizers.SGD(1.0)
    for step in range(5):
        train(emb, [step, 100, 101], optimizer)
    emb.scatter_update([50], [[9.0, 9.0]])
    assert emb.get_version([0, 4, 50, 60]).numpy().tolist() == [0, 4, -1, -1]
    assert int(emb.evict()) == 3
    assert emb.get_version([3, 50]).numpy().tolist() == [3, 5]
    assert int(emb.evict(global_step=7)) == 4
    assert column(emb, [0, 100, 50]) == [1, 1, 9]


def test_eviction_by_norm():
    emb = table(evict_option=tf.L2WeightEvict(1.0))
    emb.scatter_update([1, 2, 3], [[0.9, 1.0], [1.0, 1.0], [3.0, 0.0]])
    assert int(emb.evict()) == 1
    assert int(emb.evict(l2_weight_threshold=2.0)) == 1
    with pytest.raises(tf.errors.FailedPreconditionError, match="no versions"):
        emb.evict(5, steps_to_live=1)
    assert int(emb.remove([3, 4])) == 1


def test_a_cap_holds_on_endless_keys():
    emb, optimizer = table(parts=2, max_rows=100), tf.optimizers.Adam()
    for step in range(30):
        train(emb, [0, 1, *range(20 * step + 2, 20 * step + 22)], optimizer)
    assert int(emb.size()) == 100
    assert_allclose(column(emb, [0, 1]), 1 - 30 * 0.001, 1e-4)


@pytest.mark.parametrize("strategy", tf.CacheStrategy)
def test_a_disk_tier_changes_no_result(strategy, tmp_path):
    storage = tf.StorageOption(tf.StorageType.DRAM_SSDHASH, tmp_path, [20000], strategy)
    tables = table("a", storage_option=storage), table("b", record_freq=True)
    optimizers, random = [tf.optimizers.Adam(0.1) for _ in tables], np.random.default_rng(0)
    for _ in range(20):
        keys = random.zipf(1.1, 500) % 5000
        for emb, optimizer in zip(tables, optimizers):
            train(emb, keys, optimizer)
    for got, want in zip(tables[0].export(), tables[1].export()):
        assert_array_equal(got, want)
    assert int(tables[0].size()) * 3 * 8 > 3 * 20000


def test_defaults_for_each_key_insert():
    emb = table()
    rows = emb.sparse_read([1, 2, 1], ev_init_value=[[5.0] * 2, [6.0] * 2, [7.0] * 2])
    assert rows.numpy()[:, 0].tolist() == [5, 6, 5]
    emb.sparse_read([2, 3], ev_init_value=np.zeros([2, 2], np.float32), counts=[1, 2])
    assert column(emb, [1, 2, 3]) == [5, 6, 0]


def test_in_functions_and_modules():
    class Model(tf.Module):
        def __init__(self):
            self.users, self.items = table("users", parts=2), table("items")

    model, optimizer = Model(), tf.optimizers.Adagrad(1.0, 0.0, 0.0)
    assert len(model.trainable_variables) == 3

    @tf.function
    def read(emb, keys):
        return tf.cond(keys[0] > 0, lambda: emb.sparse_read(keys), lambda: tf.zeros([2, 2]))

    def step(keys):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(read(model.users, keys) + read(model.items, keys))
        gradients = tape.gradient(loss, model.trainable_variables)
        assert all(isinstance(each, tf.IndexedSlices) for each in gradients)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables))
        return tf.nn.embedding_lookup(model.items, keys)

    keys = tf.constant([1, -2], tf.int64)
    assert_allclose(step(keys), 0)
    assert_allclose(tf.function(step)(keys), -(0.5**0.5), 1e-6)
    assert_allclose(column(model.users, [1, -2, 3]), [-(0.5**0.5)] * 2 + [1], 1e-6)


def test_in_a_graph_with_scopes():
    with tf.Graph().as_default(), v1.Session() as session:
        with v1.variable_scope("outer", partitioner=v1.fixed_size_partitioner(2)) as scope:
            emb = table(evict_option=tf.GlobalStepEvict(5))
            with pytest.raises(ValueError, match="already exists"):
                table()
            scope.reuse_variables()
            assert scope.get_embedding_variable("emb", 2) is emb
            with pytest.raises(ValueError, match="other rows"):
                tf.get_embedding_variable("emb", 3)
            with pytest.raises(ValueError, match="does not exist"):
                table("other")
        keys = v1.placeholder(tf.int64, [None])
        rows = tf.nn.embedding_lookup(emb, keys)
        assert rows.shape.as_list() == [None, 2]
        step = v1.train.get_or_create_global_step()
        optimizer = v1.train.AdagradOptimizer(1.0, 3.0)
        update = optimizer.minimize(tf.reduce_sum(rows), step)
        assert v1.get_collection(v1.GraphKeys.EMBEDDING_VARIABLES) == list(emb)
        assert [each.name for each in optimizer.variables()] == [
            f"outer/emb/part_{i}/Adagrad:0" for i in range(2)
        ]

        with pytest.raises(tf.errors.FailedPreconditionError, match="outer/emb/part_"):
            session.run(rows, {keys: [1]})
        assert len(session.run(v1.report_uninitialized_variables())) == 5
        session.run(v1.global_variables_initializer())
        session.run(update, {keys: [1]})
        session.run(update, {keys: [2]})
        session.run(v1.variables_initializer(optimizer.variables()))
        assert_allclose(session.run(rows, {keys: [1, 2, 3]})[:, 0], [0.5, 0.5, 1])
        assert session.run(emb.get_version([1, 2])).tolist() == [0, 1]


def test_a_dropped_table_frees_its_memory():
    gc.collect()
    before = tf._native.bytes_in_use()
    emb = table()
    train(emb, np.arange(200000), tf.optimizers.Adam())
    assert tf._native.bytes_in_use() > before + 5e6
    del emb
    gc.collect()
    assert tf._native.bytes_in_use() < before + 4e6


def test_wrong_input_changes_nothing():
    emb, narrow = table(), table("narrow", key_dtype=tf.int32)
    optimizer = tf.optimizers.SGD(1.0)
    slices = lambda *shape: tf.IndexedSlices(tf.ones(shape), tf.constant([1], tf.int64))  # noqa: E731
    for error, words, action in [
        (TypeError, "int64 keys", lambda: emb.sparse_read([1.5])),
        (TypeError, "int64 keys", lambda: emb.sparse_read(["a"])),
        (TypeError, "int32 keys", lambda: narrow.sparse_read(np.array([1], np.int64))),
        ((TypeError, ValueError), "int32 keys", lambda: narrow.sparse_read([2**40])),
        (tf.errors.InvalidArgumentError, "shape", lambda: emb.scatter_add([1], [[1.0] * 3])),
        (ValueError, "shape", lambda: optimizer.apply_gradients([(slices(1, 3), emb)])),
        (tf.errors.InvalidArgumentError, "rows", lambda: optimizer.apply([slices(2, 2)], [emb])),
        (ValueError, "IndexedSlices", lambda: optimizer.apply_gradients([(tf.ones([2]), emb)])),
        (NotImplementedError, "no dense value", lambda: emb + 1),
        (NotImplementedError, "no dense value", lambda: emb.assign([1.0, 1.0])),
    ]:
        with pytest.raises(error, match=words):
            action()
    assert int(emb.size()) == int(narrow.size()) == 0


@pytest.mark.parametrize(
    ("error", "words", "action"),
    [
        (ValueError, "key_dtype", lambda: table(key_dtype=tf.float32)),
        (ValueError, "dimension", lambda: tf.get_embedding_variable("e", 0)),
        (ValueError, "shape", lambda: table(initializer=lambda *_, **__: tf.ones([4, 3]))),
        (ValueError, "neither", lambda: tf.CBFFilter(3, max_element_size=10)),
        (ValueError, "cannot count", lambda: tf.CBFFilter(300, 10, 0.1, tf.uint8)),
        (ValueError, "filter_freq", lambda: tf.CounterFilter(-1)),
        (TypeError, "filter_option", lambda: table(filter_option=tf.GlobalStepEvict(1))),
        (ValueError, "needs a storage_type", lambda: tf.StorageOption(storage_path="rows")),
        (ValueError, "needs a storage_path", lambda: tf.StorageOption(tf.StorageType.LEVELDB)),
        (ValueError, "list", lambda: tf.StorageOption(storage_size=1)),
        (ValueError, "max_rows", lambda: table(max_rows=0)),
        (tf.errors.InvalidArgumentError, "no room", lambda: table(max_bytes=10)),
        (
            tf.errors.UnimplementedError,
            "storage_type",
            lambda: table(storage_option=tf.StorageOption(tf.StorageType.HBM)),
        ),
        (
            ValueError,
            "combined",
            lambda: tf.get_embedding_variable(
                "e",
                2,
                steps_to_live=5,
                ev_option=tf.EmbeddingVariableOption(evict_option=tf.L2WeightEvict(1.0)),
            ),
        ),
    ],
)
def test_wrong_options(error, words, action):
    with pytest.raises(error, match=words):
        action()
