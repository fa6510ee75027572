"""Workers and shards in this process, where many models can be tried quickly."""

import pickle

import numpy as np
import pytest
from sharded_models import (
    Model,
    Setup,
    assert_same_state,
    batch,
    restored,
    rows_of,
    train_locally,
    values,
)

import tenon as tf
from tenon._distribute import checkpoints
from tenon._distribute.shard import Shard
from tenon._distribute.worker import Worker

v1 = tf.compat.v1


class Sharded:
    def __init__(self, build, loss=Model.loss, workers=2, shards=3, start=None, averages=True):
        self.workers = [Worker(build, loss, i, workers, shards) for i in range(workers)]
        self.shards = [Shard(build, 0, shards, averages, None)]
        first = self.shards[0].first_values()
        self.shards += [Shard(build, i, shards, averages, first) for i in range(1, shards)]
        for shard in self.shards if start else ():
            shard.restore(start)
        self.requests = []

    def train(self, batches):
        everyone, replies = range(len(self.workers)), [()] * len(self.workers)
        for worker in self.workers:
            worker.feed(lambda step, _: batches[step], True)
        for step in [*range(len(batches)), None]:
            results = [each.step(step, *own)[1:] for each, own in zip(self.workers, replies)]
            self.requests.append(results := pickle.loads(pickle.dumps(results)))
            pairs = list(zip(self.shards, zip(*results)))
            norms = [shard.norms(everyone, *own) for shard, own in pairs if shard.needs_norms()]
            replies = list(zip(*(shard.step(everyone, *own, *norms) for shard, own in pairs)))
        return self

    def save(self, folder):
        counts = [shard.count_rows() for shard in self.shards]
        with checkpoints.committing(prefix := str(folder / "sharded"), len(counts)) as parts:
            for shard, part in zip(self.shards, parts):
                shard.write(part, *counts)
        return prefix


def assert_trains_as_locally(folder, build, loss=Model.loss, batches=None, **options):
    """Halfway, both are saved, which evicts, and the number of shards changes."""
    batches = batches or [batch(step) for step in range(8)]
    local = build()
    for part in (batches[:5], batches[5:]):
        train_locally(local, part, loss)
        tf.train.Checkpoint(local).write(folder / "local")
    halfway = Sharded(build, loss, **options).train(batches[:5]).save(folder)
    end = Sharded(build, loss, 3, 2, halfway, **options).train(batches[5:]).save(folder)
    assert_same_state(restored(build, end), local)


OPTIMIZERS = {
    "sgd": lambda _: tf.optimizers.SGD(tf.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5), 0.9),
    "adagrad": lambda _: tf.optimizers.Adagrad(0.1, clipvalue=0.05),
    "adamw": lambda _: tf.optimizers.AdamW(0.01, 0.1, epsilon=1e-3),
    "ftrl": lambda _: tf.optimizers.Ftrl(0.1, l1_regularization_strength=0.001),
    "clipnorm": lambda _: tf.optimizers.SGD(0.5, clipnorm=0.05),
    "global_clipnorm": lambda _: tf.optimizers.SGD(0.5, global_clipnorm=0.3),
    "v1_adam": lambda _: v1.train.AdamOptimizer(0.01, epsilon=1e-3),
    "adam_async": lambda _: v1.train.AdamAsyncOptimizer(0.01, epsilon=1e-3),
    "adagrad_decay": lambda step: v1.train.AdagradDecayOptimizer(
        0.1, step, accumulator_decay_step=2
    ),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_admission_and_eviction_are_those_of_one_process(tmp_path, name):
    assert_trains_as_locally(tmp_path, Setup(OPTIMIZERS[name]))


def test_partitioners_give_way_to_the_shards(tmp_path):
    assert_trains_as_locally(tmp_path, Setup(OPTIMIZERS["sgd"], parts=5))


def test_a_disk_tier_and_eviction_by_norm(tmp_path):
    storage = tf.StorageOption(tf.StorageType.DRAM_SSDHASH, tmp_path, [1 << 20])
    option = tf.EmbeddingVariableOption(storage_option=storage, evict_option=tf.L2WeightEvict(0.3))
    assert_trains_as_locally(tmp_path, Setup(OPTIMIZERS["sgd"], lambda: option))


def test_batches_of_any_size_count_each_example_alike(tmp_path):
    batches = [batch(step, size) for step, size in enumerate([7, 1, 16, 3, 9, 2, 1, 11])]
    assert_trains_as_locally(tmp_path, Setup(OPTIMIZERS["sgd"]), batches=batches)


def test_a_loss_that_is_a_sum(tmp_path):
    def loss(model, batch):
        return 0.1 * tf.reduce_sum((model.predict(batch) - batch["label"]) ** 2)

    assert_trains_as_locally(tmp_path, Setup(OPTIMIZERS["sgd"]), loss, averages=False)


def small(make_table):
    def build():
        model = tf.Module()
        model.table, model.optimizer = make_table(), tf.optimizers.Adagrad(0.3)
        return model

    return build


def variable(**options):
    option = tf.EmbeddingVariableOption(**options)
    return small(
        lambda: tf.get_embedding_variable(
            "t", 2, initializer=values(9, 2, seed=0), ev_option=option
        )
    )


def hashed(**options):
    return small(lambda: tf.get_hash_table("t", 2, initializer=values(9, 2, seed=0), **options))


def squares(model, keys):
    return tf.reduce_mean(tf.nn.embedding_lookup(model.table, keys) ** 2)


def test_sparse_and_ragged_features_and_lookups_without_a_gradient(tmp_path):
    def loss(model, batch):
        rows = tf.nn.safe_embedding_lookup_sparse(model.table, batch[0])
        rows += tf.nn.embedding_lookup_sparse(model.table, batch[1], None, combiner="sum")
        fixed = tf.stop_gradient(tf.nn.embedding_lookup(model.table, batch[2]))
        return tf.reduce_mean((rows - fixed + 1) ** 2)

    def features(step):
        random = np.random.default_rng(step)
        ragged = tf.ragged.constant([random.integers(0, 9, 1 + i % 3).tolist() for i in range(7)])
        ids = tf.sparse.from_dense(random.integers(0, 9, (7, 2 + step % 2)) // 3 * 5)
        return ids, ragged, random.integers(0, 30, 7)

    build = variable(filter_option=tf.CounterFilter(4))
    assert_trains_as_locally(tmp_path, build, loss, [features(step) for step in range(8)])


def test_a_hash_table_with_children_is_stored_as_one_process_stores_it(tmp_path):
    build = hashed(children=["a", "b", "unused"])
    # All of the second child's keys are in one shard.
    keys = np.array([5, 30_000, 60_000, 2**52 + 1, 2**52 + 2, -7, 2**60 + 40_000])
    assert_trains_as_locally(tmp_path, build, squares, [keys] * 8)
    ours, theirs = (dict(tf.train.list_variables(tmp_path / each)) for each in ("sharded", "local"))
    del ours["save_counter/.ATTRIBUTES/VARIABLE_VALUE"]
    assert ours == theirs
    name = "table/.ATTRIBUTES/table/a/ids"
    assert sorted(tf.train.load_variable(tmp_path / "sharded", name)) == [5, 30_000, 60_000]


def test_a_checkpoint_of_one_process_goes_into_shards(tmp_path):
    build, batches = Setup(OPTIMIZERS["adam_async"]), [batch(step) for step in range(6)]
    train_locally(local := build(), batches[:3])
    start = tf.train.Checkpoint(local).write(tmp_path / "local")
    train_locally(local, batches[3:])
    tf.train.Checkpoint(local).write(tmp_path / "end")
    end = Sharded(build, start=start).train(batches[3:]).save(tmp_path)
    assert_same_state(restored(build, end), local)
    with pytest.raises(tf.errors.NotFoundError, match="nothing for table/"):
        Sharded(variable(), start=start)


def test_a_step_filter_removes_what_it_does_in_one_process(tmp_path):
    build, batches = hashed(), [np.arange(4) * 20_000 + step // 2 for step in range(8)]
    local = build()
    hook = tf.hash_table.GlobalStepFilter(3, local.optimizer.iterations)

    def loss(model, keys):
        with hook:
            return squares(model, keys)

    train_locally(local, batches, loss)
    sharded = Sharded(build, loss).train(batches)
    assert sum(shard.run_filter(hook) for shard in sharded.shards) == hook.filter_once() == 8
    assert_same_state(restored(build, sharded.save(tmp_path)), local)


def test_a_key_is_sent_once_and_its_occurrences_are_counted(tmp_path):
    build, keys = variable(record_freq=True), np.array([3, 3, 3, 4, 3, 4, 4, 6])
    sharded = Sharded(build, squares).train([keys])
    sent = [[r.pull.lookups[0].keys.tolist() for r in own] for own in sharded.requests[0]]
    assert sent == [[[3], [4], []], [[3, 6], [4], []]]
    table = restored(build, sharded.save(tmp_path)).table
    assert table.get_frequency([3, 4, 6]).numpy().tolist() == [4, 3, 1]


def test_shards_share_a_cap():
    sharded = Sharded(variable(max_rows=30), squares).train(
        [np.arange(9) + 9 * i for i in range(9)]
    )
    assert all(0 < shard.call(lambda m: int(m.table.size())) <= 10 for shard in sharded.shards)


def test_unseeded_initializers_agree_and_given_rows_are_kept_once():
    def build():
        model = small(lambda: tf.get_embedding_variable("t", 2))()
        model.table.scatter_update([0, 1, 2, 3], np.ones((4, 2), np.float32))
        model.weight = tf.Variable(np.random.default_rng().normal())
        return model

    def state(model):
        return float(model.weight), *model.table.sparse_read([77]).numpy().flat

    shards = Sharded(build).shards
    assert len({shard.call(state) for shard in shards}) == 1
    keys = [shard.call(lambda model: rows_of(model.table)[0].tolist()) for shard in shards]
    assert keys == [[0, 3], [1], [2]]


OUTSIDE = tf.Variable(1.0, name="outside")
REFUSED = {
    "another lookup": lambda m, k: squares(m, tf.cast(m.table.sparse_read(k), tf.int64)),
    "RandomUniformInt": lambda m, k: squares(m, tf.random.uniform([2], 0, 9, tf.int64)),
    "branch or a loop": lambda m, k: tf.cond(k[0] > 0, lambda: squares(m, k), lambda: 0.0),
    "only be looked up": lambda m, k: squares(m, k) * tf.cast(m.table.size(), tf.float32),
    "outside:0 must be part": lambda m, k: squares(m, k) * OUTSIDE,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_loss_that_cannot_be_sharded_is_refused(reason):
    with pytest.raises(NotImplementedError, match=reason):
        Sharded(variable(), REFUSED[reason]).train([np.arange(4)])


def test_bad_models_and_batches_are_named():
    with pytest.raises(TypeError, match="attribute `optimizer`"):
        Sharded(tf.Module)
    with pytest.raises(ValueError, match="lost:0 is not part of"):
        Sharded(lambda: (tf.get_embedding_variable("lost", 2), variable()())[1])
    with pytest.raises(ValueError, match=r"number of examples, but have \[2, 3\]"):
        Sharded(variable(), squares).train([(np.arange(2), np.arange(3))])
    with pytest.raises(TypeError, match="must be a scalar"):
        Sharded(variable(), lambda model, keys: model.table.sparse_read(keys)).train([np.arange(4)])


def test_a_save_that_fails_leaves_the_last_checkpoint(tmp_path):
    sharded = Sharded(variable(), squares).train([np.arange(6)])
    prefix = sharded.save(tmp_path)
    files = sorted(tmp_path.iterdir())
    sharded.train([np.arange(20)]).shards[2].write = lambda *arguments: None
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"shard-2\.index' is missing"):
        sharded.save(tmp_path)
    assert sorted(tmp_path.iterdir()) == files
    assert restored(variable(), prefix).table.size() == 6


@pytest.mark.parametrize("parts", [None, 2])
def test_a_served_model_takes_the_shards_checkpoint(tmp_path, parts):
    build, keys = Setup(parts=parts), {name: batch(3)[name] for name in ("user", "items")}

    def serve(model, user, items):
        with tf.hash_table.ReadOnlyHook():
            rows = tf.reduce_sum(tf.nn.embedding_lookup(model.items, items), 1)
        return {"rows": rows + tf.nn.embedding_lookup(model.users, user) + model.bias}

    new = build()
    specs = {name: tf.TensorSpec.from_tensor(tf.constant(x), name) for name, x in keys.items()}
    signature = tf.function(lambda user, items: serve(new, user, items))
    tf.saved_model.save(new, tmp_path / "model", signature.get_concrete_function(**specs))
    server = tf.saved_model.load(tmp_path / "model")

    batches = [batch(step) for step in range(4)]
    server.apply_checkpoint(Sharded(build).train(batches).save(tmp_path))
    train_locally(local := build(), batches)
    tf.train.Checkpoint(local).write(tmp_path / "local")
    found = server.signatures["serving_default"](**keys)["rows"]
    np.testing.assert_allclose(found, serve(local, **keys)["rows"], rtol=0, atol=1e-5)
