import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon as tf

v1, tables = tf.compat.v1, tf.hash_table
SHARDS = [None, 3]


def table(shards=None, name="table", initializer=None, **options):
    partitioner = shards and tables.FixedSizeHashTablePartitioner(shards)
    initializer = initializer or tf.ones_initializer()
    return tf.get_hash_table(name, [2], initializer=initializer, partitioner=partitioner, **options)


def keys_of(t):
    return sorted(t.snapshot[0].numpy().tolist())


@pytest.mark.parametrize("shards", SHARDS)
def test_a_lookup_inserts(shards):
    t = table(shards, initializer=tf.random_normal_initializer())
    keys = np.array([[-(2**63), -1, 30000], [4096, 0, -1]])
    rows = t.lookup(keys).numpy()
    assert rows.shape == (2, 3, 2)
    assert len(np.unique(rows.reshape(6, 2), axis=0)) == int(t.size()) == 5
    assert_array_equal(tf.nn.embedding_lookup(t, keys), rows)
    assert_array_equal(t.lookup_by_id(t.gen_ids(keys)), rows)
    assert_array_equal(t.lookup_by_id([-1], default_value=7), [[7, 7]])
    all_keys, ids = t.snapshot
    assert_array_equal(t.lookup_by_id(ids), t.lookup(all_keys))
    assert int(t.remove([0, 5])) == 1
    assert_array_equal(t.lookup(keys), rows)


def test_shards_own_runs_of_buckets():
    assert tables.FixedSizeHashTablePartitioner(3)(65536) == [0, 21846, 43691]
    t = table(3)
    keys = [21845, 21846, -1, 65536]
    t.lookup(keys)
    assert [shard.name for shard in t.partitions] == [f"table/HashTable_{i}:0" for i in range(3)]
    assert [keys_of(shard) for shard in t.partitions] == [[21845, 65536], [21846], [-1]]
    shares = t.split_values_by_key(keys, [[1], [2], [3], [4]])
    assert [share.numpy().tolist() for share in shares] == [[[1], [4]], [[2]], [[3]]]


@pytest.mark.parametrize("shards", SHARDS)
def test_scatters_and_slots(shards):
    t = table(shards)
    counts = t.create_slot([1], tf.int64, "counts", tf.zeros_initializer())
    t.scatter_update([1, -1, 1], [[5.0, 5.0], [2.0, 2.0], [6.0, 6.0]])
    t.scatter_add([1, 1, 2], np.ones([3, 2], np.float32))
    t.scatter_sub([-1], 0.5)
    t.scatter_mul([2, 2], [[2.0, 3.0]] * 2)
    t.scatter_div([1], [[2.0, 4.0]])
    assert t.lookup([1, -1, 2]).numpy().tolist() == [[4, 2], [1.5, 1.5], [8, 18]]
    counts.scatter_add([2, 9], 3)
    assert t.get_or_create_slot([1], tf.int64, "counts", None).lookup([1, 2]).numpy().tolist() == [
        [0],
        [3],
    ]
    assert keys_of(t) == [-1, 1, 2, 9]
    assert t.get_slot("other") is None
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        counts.scatter_div([2], 0)


def test_simple_hash_table():
    t = tables.SimpleHashTable("ids")
    assert t.lookup([70, -3, 70]).numpy().tolist() == [0, 1, 0]
    assert t.lookup([5, -3], tables.ReadOnlyAdmitStrategy()).numpy().tolist() == [-1, 1]
    assert int(t.size()) == 2


@pytest.mark.parametrize("shards", SHARDS)
def test_admission_hooks(shards):
    t, optimizer = table(shards), tf.optimizers.SGD(1.0)
    read = lambda keys, **more: tables.embedding_lookup(t, keys, -2, **more)[0]  # noqa: E731
    with tables.BloomFilterLookupHook(3):
        optimizer.minimize(lambda: read([1, -2, -2, 3], counts=[1, 2, 1, 2]), t.partitions)
        assert keys_of(t) == [-2]
        assert read([1, -2, 3]).numpy()[:, 0].tolist() == [-2, -1, 1]
        with tables.ReadOnlyHook(), pytest.raises(RuntimeError):
            read([1])
    with tables.ReadOnlyHook():
        assert tf.nn.embedding_lookup(t, [1, 3]).numpy()[:, 0].tolist() == [0, 1]
    assert keys_of(t) == [-2, 3]


def test_sparse_lookups():
    t = table(2)
    t.scatter_update([1, -1], [[1.0, 2.0], [3.0, 4.0]])
    ids = tf.SparseTensor([[0, 0], [0, 1], [1, 1]], tf.constant([1, -1, -1], tf.int64), [2, 2])
    weights = ids.with_values(tf.constant([1.0, 3.0, 2.0]))
    lookup = lambda *args, **kwargs: tables.embedding_lookup_sparse(t, *args, **kwargs)[0]  # noqa: E731
    assert_allclose(lookup(ids, None), [[2, 3], [3, 4]])
    assert_allclose(lookup(ids, weights, combiner="sum"), [[10, 14], [6, 8]])
    assert_allclose(lookup(ids, None, combiner="tile"), [[1, 2, 3, 4], [0, 0, 3, 4]])
    places = ids.with_values(tf.constant([1, 0, 0]))
    assert_allclose(lookup(places, None, sp_uniq_ids=np.array([-1, 1])), [[2, 3], [3, 4]])
    with pytest.raises(ValueError, match="combiner"):
        lookup(ids, None, combiner="max")


@pytest.mark.parametrize("shards", SHARDS)
def test_filters_in_a_graph(shards):
    with tf.Graph().as_default(), v1.Session() as session:
        t, keys = table(shards), v1.placeholder(tf.int64, [None])
        with tables.GlobalStepFilter(2), tables.L2WeightFilter(0.1):
            rows = tf.nn.embedding_lookup(t, keys)
        step = v1.train.get_or_create_global_step()
        train = v1.train.GradientDescentOptimizer(0.25).minimize(tf.reduce_sum(rows), step)
        hook, snapshot = tables.HashFilterHook(True, interval=4), t.snapshot[0]
        session.run(v1.global_variables_initializer())
        for i in range(4):
            assert len(session.run(snapshot)) == i + (i > 0)
            session.run(train, {keys: [i * 30000, -1]})
            hook.after_run(session)
        assert sorted(session.run(snapshot)) == [60000, 90000]


def test_filters_eagerly_and_in_functions():
    t, step = table(), tf.Variable(0, dtype=tf.int64)
    stale = tables.GlobalStepFilter(1, step)

    @tf.function
    def visit(keys):
        with stale:
            tf.nn.embedding_lookup(t, keys)
        step.assign_add(1)

    for key in (1, 2):
        visit(tf.constant([key], tf.int64))
    assert int(stale.filter_once()) == 1
    assert keys_of(t) == [2]


def test_a_cap_refuses_what_one_lookup_has_no_room_for():
    t = table(max_rows=4)
    t.lookup([1, 2, 3])
    t.lookup([1, 4, 5])
    assert keys_of(t) == [1, 3, 4, 5]
    assert (t.gen_ids(list(range(10))).numpy() >= 0).sum() == 4


def test_scopes():
    with tf.Graph().as_default():
        partitioner = tables.FixedSizeHashTablePartitioner(2)
        with v1.variable_scope("a", initializer=tf.zeros_initializer(), dtype=tf.float64) as scope:
            with tf.name_scope("ignored"):
                plain = tf.get_hash_table("plain", 3, collections=["mine"], trainable=False)
            parted = scope.get_hash_table("parted", shape=[3], partitioner=partitioner)
            v1.get_variable("dense", [1])
        assert (plain.name, plain.dtype, plain.shape) == ("a/plain:0", tf.float64, [3])
        assert v1.get_collection("mine") == [plain]
        assert v1.trainable_variables()[:2] == v1.global_variables()[:2] == parted.partitions
        with v1.variable_scope(scope, reuse=True):
            assert tf.get_hash_table("plain", [3]) is plain
            assert tf.get_hash_table("parted", 3, partitioner=partitioner) is parted
            for name, options in [
                ("dense", {}),
                ("parted", {}),
                ("missing", {}),
                ("plain", {"partitioner": partitioner}),
                ("plain", {"dtype": tf.float32}),
                ("parted", {"partitioner": tables.FixedSizeHashTablePartitioner(3)}),
            ]:
                with pytest.raises(ValueError, match=name):
                    tf.get_hash_table(name, 3, **options)
        for words, options in [
            ("needs an initializer", {}),
            ("initializer of", {"initializer": tf.constant([1]), "dtype": tf.float32}),
            ("callable", {"initializer": tf.zeros_initializer(), "partitioner": 2}),
        ]:
            with pytest.raises(ValueError, match=words):
                tf.get_hash_table("new", 1, **options)
