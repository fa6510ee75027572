"""Learns movie ratings in a growing table, beside a fixed hashed table of the same memory.

usage: python recommend.py [FOLDER]

With a folder, it exports the model there, learns a newcomer's tastes, and writes the increment.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from movielens import load_ratings

import tenon as tf

DIM = 16  # A bias, and 15 factors.
BATCH = 256
EPOCHS = 10
PENALTY = 0.08
# A row and its Adagrad slot. A growing table also spends about 29 bytes on each key.
ROW_BYTES = 2 * 4 * DIM
KEY_BYTES = 29
NEWCOMER = 1_000_000
NEWCOMER_RATINGS = {1: 5.0, 296: 0.5}  # Toy Story, and Pulp Fiction.


def first_rows(shape: list[int], dtype: Any = None) -> Any:
    return tf.random.stateless_normal(shape, seed=[0, 0], stddev=0.01)


class Recommender(tf.Module):
    """Matrix factorisation. Users and movies share a table, under even and odd keys."""

    def __init__(self, mean: float, buckets: int | None = None) -> None:
        self.mean, self.buckets = mean, buckets
        if buckets is None:
            self.table = tf.get_embedding_variable("ids", DIM, initializer=first_rows)
        else:
            self.table = tf.Variable(first_rows([buckets, DIM]))

    def rows(self, keys: Any) -> Any:
        if self.buckets is not None:
            keys = tf.strings.to_hash_bucket_fast(tf.as_string(keys), self.buckets)
        return tf.nn.embedding_lookup(self.table, keys)

    def predict(self, users: Any, movies: Any) -> tuple[Any, Any]:
        """The stars, and the squared size of the rows that gave them."""
        user, movie = self.rows(2 * users), self.rows(2 * movies + 1)
        stars = self.mean + user[:, 0] + movie[:, 0] + tf.reduce_sum(user[:, 1:] * movie[:, 1:], 1)
        return stars, tf.reduce_sum(user * user + movie * movie, 1)


def trainer(model: Recommender) -> Callable[..., None]:
    optimizer = tf.optimizers.Adagrad(0.1)

    def step(users: Any, movies: Any, stars: Any) -> None:
        with tf.GradientTape() as tape:
            predicted, size = model.predict(users, movies)
            loss = tf.reduce_sum((predicted - stars) ** 2 + PENALTY * size)
        optimizer.apply_gradients([(tape.gradient(loss, model.table), model.table)])

    traced: Callable[..., None] = tf.function(step)
    return traced


def main(folder: Path | None) -> None:
    columns = load_ratings()
    order = np.random.default_rng(0).permutation(len(columns[0]))
    held_out, seen = np.split(order, [len(order) // 10])
    users, movies, stars = (column[held_out] for column in columns)
    mean = float(columns[2][seen].mean())

    def report(name: str, predicted: Any) -> None:
        print(f"{name:42} RMSE {np.sqrt(np.mean((np.asarray(predicted) - stars) ** 2)):.3f}")

    def fit(model: Recommender) -> Callable[..., None]:
        step = trainer(model)
        for _ in range(EPOCHS):
            for first in range(0, len(seen), BATCH):
                step(*(column[seen[first : first + BATCH]] for column in columns))
        return step

    report("the mean rating", mean)
    model = Recommender(mean)
    step = fit(model)
    keys = int(model.table.size())
    report(f"a growing table of {keys:,} keys", model.predict(users, movies)[0])
    fixed = Recommender(mean, buckets=keys * (ROW_BYTES + KEY_BYTES) // ROW_BYTES)
    fit(fixed)
    report(f"a hashed table of {fixed.buckets:,} rows", fixed.predict(users, movies)[0])
    if folder is None:
        return

    ids = tf.TensorSpec([None], tf.int64)
    serve = tf.function(
        lambda users, movies: {"stars": model.predict(users, movies)[0]}, input_signature=[ids, ids]
    )
    tf.saved_model.save(model, folder / "model", signatures=serve)
    for _ in range(10):
        rated = np.array([*NEWCOMER_RATINGS], np.int64)
        step(
            np.full_like(rated, NEWCOMER), rated, np.array([*NEWCOMER_RATINGS.values()], np.float32)
        )
    tf.train.Checkpoint(root=model).write(folder / "increment", incremental=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
