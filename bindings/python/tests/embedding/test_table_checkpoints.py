import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon as tf

v1, hash_table = tf.compat.v1, tf.hash_table
KEYS = np.array([-(2**63), -1000, -1, *range(0, 200000, 997), 2**63 - 1])
UNSEEN = np.array([123456789, -5])


def make(kind, parts, name="emb", dim=3, **option):
    initializer = tf.random_normal_initializer()
    if kind == "hash table":
        partitioner = parts and hash_table.FixedSizeHashTablePartitioner(parts)
        return tf.get_hash_table(name, dim, initializer=initializer, partitioner=partitioner)
    return tf.get_embedding_variable(
        name,
        dim,
        initializer=initializer,
        partitioner=parts and v1.fixed_size_partitioner(parts),
        ev_option=tf.EmbeddingVariableOption(**option),
    )


def loss_of(table, keys):
    return tf.reduce_sum(tf.nn.embedding_lookup(table, keys) ** 2)


def train(table, optimizer, keys=KEYS):
    optimizer.minimize(lambda: loss_of(table, keys), [table])


def rows(table, keys=KEYS):
    return tf.nn.embedding_lookup(table, keys).numpy()


KINDS = pytest.mark.parametrize("kind", ["variable", "hash table"])
PARTS = pytest.mark.parametrize(("before", "after"), [(None, None), (None, 3), (2, None), (3, 2)])


@KINDS
@PARTS
def test_a_saver_resumes_exactly_in_any_partitioning(kind, before, after, tmp_path):
    def run(parts, start):
        with tf.Graph().as_default(), v1.Session() as session:
            table = make(kind, parts)
            step = v1.train.AdamOptimizer(0.1).minimize(loss_of(table, KEYS))
            saver = v1.train.Saver()
            start(session, saver, step)
            session.run(step)
            return session.run(tf.nn.embedding_lookup(table, [*KEYS, *UNSEEN]))

    def train_and_save(session, saver, step):
        session.run(v1.global_variables_initializer())
        session.run(step)
        saver.save(session, tmp_path / "model")

    want = run(before, train_and_save)
    got = run(after, lambda session, saver, _: saver.restore(session, tmp_path / "model"))
    assert_array_equal(got, want)
    names = dict(tf.train.list_variables(tmp_path / "model"))
    if kind == "hash table":
        assert names["emb"] == names["emb/slots/Adam_1"] == [len(KEYS), 3]
        assert names["emb/ids"] == [len(KEYS)]
    else:
        stem = "emb/part_1" if before else "emb"
        assert names[f"{stem}-values"] == names[f"{stem}/Adam_1-values"]


@KINDS
@PARTS
def test_an_object_checkpoint_resumes_exactly_in_any_partitioning(kind, before, after, tmp_path):
    first, second = (
        tf.train.Checkpoint(table=make(kind, parts), optimizer=tf.optimizers.Adam(0.1))
        for parts in (before, after)
    )
    train(first.table, first.optimizer)
    second.table.scatter_update([77], 1.0)
    second.restore(first.save(tmp_path / "model")).assert_consumed()
    assert int(second.table.size()) == len(KEYS)
    for each in (first, second):
        train(each.table, each.optimizer)
    assert_array_equal(rows(second.table, [*KEYS, *UNSEEN]), rows(first.table, [*KEYS, *UNSEEN]))


def test_a_table_that_is_attached_later_gets_its_rows(tmp_path):
    saved = tf.train.Checkpoint(table=make("variable", 2))
    train(saved.table, tf.optimizers.SGD())
    later = tf.train.Checkpoint()
    later.restore(saved.save(tmp_path / "model"))
    later.table = make("variable", None)
    assert_array_equal(rows(later.table), rows(saved.table))


def test_an_imported_meta_graph_restores_its_tables(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        table = make("variable", 2)
        out = tf.identity(tf.nn.embedding_lookup(table, KEYS), "out")
        step = v1.train.AdagradOptimizer(0.1).minimize(loss_of(table, KEYS))
        session.run(v1.global_variables_initializer())
        session.run(step)
        want, prefix = session.run(out), v1.train.Saver().save(session, tmp_path / "model")
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(prefix + ".meta").restore(session, prefix)
        assert_array_equal(session.run("out:0"), want)


def test_a_full_save_evicts(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        table, keys = (
            make("variable", None, evict_option=tf.GlobalStepEvict(2)),
            v1.placeholder(tf.int64),
        )
        step = v1.train.GradientDescentOptimizer(0.1).minimize(
            loss_of(table, keys), v1.train.get_or_create_global_step()
        )
        session.run(v1.global_variables_initializer())
        for key in range(5):
            session.run(step, {keys: [key]})
        prefix = v1.train.Saver().save(session, tmp_path / "model")
        assert session.run(table.size()) == 2
    assert tf.train.load_variable(prefix, "emb-keys").tolist() == [3, 4]
    assert tf.train.load_variable(prefix, "emb-versions").tolist() == [3, 4]


@KINDS
def test_a_missing_or_unlike_table_is_an_error(kind, tmp_path):
    dense, table = tf.Variable(1.0, name="dense"), make(kind, None)
    train(table, tf.optimizers.SGD())
    prefix = v1.train.Saver([dense, table]).save(None, tmp_path / "model")
    dense.assign(2.0)
    other, wider = make(kind, None, "other"), make(kind, None, dim=4)
    with pytest.raises(tf.errors.NotFoundError, match="other"):
        v1.train.Saver([dense, other]).restore(None, prefix)
    with pytest.raises(tf.errors.InvalidArgumentError, match="emb"):
        v1.train.Saver([dense, wider]).restore(None, prefix)
    assert (float(dense), int(wider.size())) == (2, 0)
    v1.train.Saver([dense, other]).restore(None, prefix, allow_missing_tables=True)
    assert float(dense) == 1


@KINDS
def test_increments_hold_what_changed(kind, tmp_path):
    trainer, server = (
        tf.train.Checkpoint(table=make(kind, parts), bias=tf.Variable(0.0)) for parts in (2, 3)
    )
    optimizer = tf.optimizers.Adagrad(0.1)
    train(trainer.table, optimizer)
    server.read(trainer.write(tmp_path / "full"))
    train(trainer.table, optimizer, [-1, 5])
    trainer.table.remove([0, 5000])
    trainer.bias.assign(3.0)
    prefix = trainer.write(tmp_path / "more", incremental=True)
    stored = tf.train.list_variables(prefix)
    assert sum(shape[0] for name, shape in stored if name.endswith("incr_keys")) == 2 * 2
    server.read(prefix)
    assert (float(server.bias), int(server.table.size())) == (3, len(KEYS))
    assert_array_equal(rows(server.table, [*KEYS, 5]), rows(trainer.table, [*KEYS, 5]))


def test_a_checkpoint_option_gives_a_table_its_first_rows(tmp_path):
    old = make("variable", 2, "old")
    train(old, tf.optimizers.SGD())
    v1.train.Saver([old]).save(None, tmp_path / "model")
    new = make("variable", 3, ckpt=tf.CheckpointOption(tmp_path, "old"))
    assert_array_equal(rows(new), rows(old))


def test_children_restore_apart(tmp_path):
    def packed(*children):
        return tf.get_hash_table("all", 1, initializer=tf.zeros_initializer(), children=children)

    second = 1 << 52
    saved = packed("users", "items")
    saved.scatter_update([1, second + 2], [[10.0], [20.0]])
    prefix = v1.train.Saver([saved]).save(None, tmp_path / "model")
    table = packed("items", "shops")
    table.scatter_update([7, second + 8], [[70.0], [80.0]])
    with pytest.raises(tf.errors.NotFoundError, match="shops"):
        v1.train.Saver([table]).restore(None, prefix)
    with hash_table.restore_without_clear_scope():
        v1.train.Saver([table]).restore(None, prefix)
    keys, ids = table.snapshot
    found = dict(zip(keys.numpy().tolist(), table.lookup_by_id(ids).numpy()[:, 0]))
    assert found == {2: 20, second + 8: 80}


def test_a_bloom_filter_resumes_counting(tmp_path):
    first, second = (tf.train.Checkpoint(table=make("hash table", parts)) for parts in (2, 3))
    with hash_table.BloomFilterLookupHook(2, 1000):
        rows(first.table, [1])
        second.read(first.write(tmp_path / "model"))
        rows(second.table, [1, 2])
    assert second.table.snapshot[0].numpy().tolist() == [1]


def test_the_ops_of_deeprecs_older_exports(tmp_path):
    ops, empty, first = tf.raw_ops, tf.constant(2**63 - 1, tf.int64), tf.zeros([1, 3])
    table = make("variable", None)
    train(table, tf.optimizers.SGD())
    full = v1.train.Saver([table]).save(None, tmp_path / "full")
    train(table, tf.optimizers.SGD(), [KEYS[3]])
    more = v1.train.Saver([table]).save(None, tmp_path / "more", incremental=True)

    a, b, c = (ops.KvVarHandleOp(dtype=tf.float32, shape=[3], shared_name=n) for n in "abc")
    common = dict(value=first, empty_key=empty)
    ops.KvResourceImportV2(
        prefix=full, resource_self=a, resource_primary=a, tensor_names="emb", shape=[3], **common
    )
    ops.KvResourceIncrImport(prefix=more, resource_handle=a, tensor_names="emb", **common)
    versions = np.zeros([0], np.int64)
    ops.KvResourceImport(
        resource_handle=b, keys=KEYS, values=rows(table), versions=versions, shape=[3], **common
    )
    for handle in (a, b):
        ops.KvResourceInitCacheStrategyOp(resource=handle, cache_strategy=0)
        got = ops.KvResourceGather(resource=handle, indices=KEYS, default_value=1.0)
        assert_array_equal(got, rows(table))
    ops.InitializeKvVariableOp(resource_self=c, resource_primary=c, shape=[3], **common)
    assert ops.KvVariableShape(input=c).numpy().tolist() == [0, 3]
    assert_array_equal(ops.KvResourceInitialValues(resource=c, dtype=tf.float32), first)


def test_increments_have_their_own_state_file(tmp_path):
    table = make("variable", None)
    saver = v1.train.Saver([table], max_to_keep=1)
    full = saver.save(None, tmp_path / "model", 0)
    for step in (1, 2):
        train(table, tf.optimizers.SGD(), [step])
        more = saver.save(None, tmp_path / "model", step, incremental=True)
    assert tf.train.latest_checkpoint(tmp_path) == full
    assert tf.train.latest_checkpoint(tmp_path, "incremental_checkpoint") == more
    assert sorted(path.name for path in tmp_path.glob("*.index")) == [
        "model-0.index",
        "model-2.index",
    ]
