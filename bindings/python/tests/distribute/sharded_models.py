"""Models and batches for the tests of tenon.distribute, and single-process training on them."""

import dataclasses
from collections.abc import Callable

import numpy as np

import tenon as tf

v1 = tf.compat.v1


def values(*shape, seed):
    return np.random.default_rng(seed).normal(scale=0.5, size=shape).astype(np.float32)


def batch(step, size=16):
    random = np.random.default_rng(step)
    return {
        # The keys drift, so that old ones can be evicted.
        "user": (random.integers(0, 12, size) + step) * 7919 - 40_000,
        "items": random.integers(0, 30, (size, 3)) * 9973,
        "word": np.array([f"w{i}" for i in random.integers(0, 9, size)], object),
        "slot": random.integers(0, 40, size),
        "label": random.normal(size=size).astype(np.float32),
    }


@dataclasses.dataclass
class Setup:
    """Called, it builds the model."""

    optimizer: Callable = lambda _: tf.optimizers.Adam(0.01, epsilon=1e-3)
    option: Callable = lambda: tf.EmbeddingVariableOption(
        filter_option=tf.CounterFilter(3), evict_option=tf.GlobalStepEvict(3)
    )
    parts: int | None = None

    def __call__(self):
        return Model(self)


class Model(tf.Module):
    def __init__(self, setup):
        parts = setup.parts
        self.users = tf.get_embedding_variable(
            "users",
            4,
            initializer=values(4096, 4, seed=1),
            ev_option=setup.option(),
            partitioner=parts and v1.fixed_size_partitioner(parts),
        )
        self.words = tf.get_embedding_variable(
            "words", 4, key_dtype=tf.string, initializer=values(4096, 4, seed=2)
        )
        self.items = tf.get_hash_table(
            "items",
            4,
            initializer=values(4096, 4, seed=3),
            partitioner=parts and tf.hash_table.FixedSizeHashTablePartitioner(parts),
        )
        self.slots = tf.Variable(values(40, 4, seed=4))
        self.kernel = tf.Variable(values(16, 1, seed=5))
        self.bias = tf.Variable(0.0)
        self.mean = tf.Variable(0.0, trainable=False)
        step = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.optimizer = setup.optimizer(step)
        if isinstance(self.optimizer, v1.train.Optimizer):
            self.global_step = step

    @tf.function
    def predict(self, batch):
        users = tf.nn.embedding_lookup(self.users, batch["user"])
        users += 0.5 * tf.nn.embedding_lookup(self.users, batch["user"] + 7919)
        with tf.hash_table.BloomFilterLookupHook(2, 1000):
            items = tf.reduce_sum(tf.nn.embedding_lookup(self.items, batch["items"]), 1)
        words = tf.nn.embedding_lookup(self.words, batch["word"])
        features = tf.concat([users, items, words, tf.gather(self.slots, batch["slot"])], 1)
        return (tf.tanh(features) @ self.kernel)[:, 0] + self.bias

    def loss(self, batch):
        self.mean.assign(0.9 * self.mean + 0.1 * tf.reduce_mean(batch["label"]))
        return tf.reduce_mean((self.predict(batch) - batch["label"]) ** 2)


def train_locally(model, batches, loss=Model.loss):
    losses = []
    for each in batches:
        with tf.GradientTape() as tape:
            value = loss(model, each)
        variables = model.trainable_variables
        pairs = zip(tape.gradient(value, variables), variables)
        step = [model.global_step] if hasattr(model, "global_step") else []
        model.optimizer.apply_gradients(pairs, *step)
        losses.append(float(value))
    return losses


def restored(build, prefix):
    model = build()
    tf.train.Checkpoint(model).restore(prefix).assert_existing_objects_matched()
    return model


def rows_of(table):
    """The keys in order, and then each column that the table keeps."""
    if hasattr(table, "snapshot"):
        keys, ids = table.snapshot
        columns = [keys, table.lookup_by_id(ids)]
    else:
        columns = table.export()
    order = np.argsort(columns[0].numpy())
    return [column.numpy()[order] for column in columns if len(column.numpy()) == len(order)]


def assert_same_state(ours, theirs, tolerance=1e-5):
    for name, expected in vars(theirs).items():
        if hasattr(expected, "key_dtype"):
            (keys, *columns), (wanted, *others) = rows_of(getattr(ours, name)), rows_of(expected)
            assert len(keys) > 0
            np.testing.assert_array_equal(keys, wanted, err_msg=name)
            for column, other in zip(columns, others, strict=True):
                np.testing.assert_allclose(column, other, rtol=0, atol=tolerance, err_msg=name)
        elif isinstance(expected, tf.Variable):
            found = getattr(ours, name).numpy()
            np.testing.assert_allclose(found, expected.numpy(), 0, tolerance, err_msg=name)
