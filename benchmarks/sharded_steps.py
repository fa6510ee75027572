"""Trains a DLRM-style model in one process and on a local Ray, and prints the figures as JSON."""

from __future__ import annotations

import itertools
import json
import statistics
import sys
import time
from typing import Any

import numpy as np

import tenon as tf
from tenon import distribute

FEATURES, DIM, EXAMPLES, IDS = 26, 16, 4096, 100_000
LAYOUTS = ((1, 1), (2, 2))  # Workers and shards.
BURST = 20
FILLED_ROWS = 2_000_000


def mlp(rng: np.random.Generator, *sizes: int) -> list[Any]:
    return [
        tf.Variable(rng.normal(0, scale, shape).astype(np.float32))
        for m, n in itertools.pairwise(sizes)
        for scale, shape in (((2 / m) ** 0.5, (m, n)), (0, n))
    ]


def through(x: Any, weights: list[Any]) -> Any:
    for i in range(0, len(weights), 2):
        x = tf.matmul(tf.nn.relu(x) if i else x, weights[i]) + weights[i + 1]
    return x


class Dlrm(tf.Module):
    """The model of embedding_steps.py."""

    def __init__(self) -> None:
        rng, first = np.random.default_rng(0), tf.constant_initializer(0.01)
        self.tables = [
            tf.get_embedding_variable(f"t{i}", DIM, initializer=first) for i in range(FEATURES)
        ]
        self.bottom = mlp(rng, 13, 64, DIM)
        self.top = mlp(rng, DIM + (FEATURES + 1) ** 2, 64, 32, 1)
        self.optimizer = tf.optimizers.Adagrad(0.01)

    def loss(self, batch: Any) -> Any:
        dense, ids, labels = batch
        rows = [tf.nn.embedding_lookup(table, keys) for table, keys in zip(self.tables, ids)]
        vector = through(dense, self.bottom)
        stacked = tf.stack([vector, *rows], axis=1)
        products = tf.matmul(stacked, stacked, transpose_b=True)
        features = tf.concat([vector, tf.reshape(products, [-1, (FEATURES + 1) ** 2])], 1)
        logits = through(features, self.top)
        return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))


def make_batch(rng: np.random.Generator) -> Any:
    dense = rng.random((EXAMPLES, 13), np.float32)
    ids = rng.zipf(1.1, (FEATURES, EXAMPLES)) % IDS
    return dense, list(ids), (dense[:, :1] > 0.5).astype(np.float32)


class Local:
    def __init__(self, batches: list[Any]) -> None:
        model = Dlrm()

        def step(batch: Any) -> Any:
            with tf.GradientTape() as tape:
                loss = model.loss(batch)
            variables = model.trainable_variables
            model.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
            return loss

        self.step, self.batches = tf.function(step), tf.nest.map_structure(tf.constant, batches)

    def burst(self) -> tuple[list[float], list[float]]:
        """Returns the losses, and the time at which each step ended."""
        pairs = [(float(self.step(batch)), time.perf_counter()) for batch in self.batches]
        return [loss for loss, _ in pairs], [end for _, end in pairs]


def burst(trainer: distribute.Trainer, batches: list[Any]) -> tuple[list[float], list[float]]:
    ends: list[float] = []
    losses = trainer.fit(
        lambda step: batches[step % BURST],
        trainer.step + BURST,
        on_step=lambda step, loss: ends.append(time.perf_counter()),
    )
    return losses, ends


def fill(model: Dlrm) -> None:
    for first in range(0, FILLED_ROWS, 50_000):
        keys = IDS + np.arange(first, first + 50_000)
        model.tables[0].scatter_update(keys, 0.0)


def shard_memory(trainer: distribute.Trainer) -> list[int]:
    return [each.memory_bytes for each in trainer.processes() if each.role == "shard"]


def measure(workers: int, shards: int, batches: list[Any], rounds: int) -> dict[str, float]:
    local = Local(batches)
    with distribute.Trainer(Dlrm, Dlrm.loss, workers=workers, shards=shards) as trainer:
        idle = max(shard_memory(trainer))
        # The first burst warms up.
        np.testing.assert_allclose(burst(trainer, batches)[0], local.burst()[0], atol=1e-4)
        times: list[list[float]] = [[], []]
        for _ in range(rounds):
            for samples, (_, ends) in zip(times, (local.burst(), burst(trainer, batches))):
                samples.append(1000 * (ends[-1] - ends[0]) / (BURST - 1))
        figures = {
            "local": statistics.median(times[0]),
            "step": statistics.median(times[1]),
            "wire": trainer.payload_bytes / trainer.step,
            "idle": idle,
            "trained": max(shard_memory(trainer)),
        }
        if shards == 1:
            trainer.on_shards(fill, changes=True)
            figures["row"] = (shard_memory(trainer)[0] - figures["trained"]) / FILLED_ROWS
    return figures


def main() -> None:
    rng = np.random.default_rng(0)
    batches = [make_batch(rng) for _ in range(BURST)]
    distribute.init(object_store_memory=500 << 20)
    results = [(*layout, measure(*layout, batches, int(sys.argv[1]))) for layout in LAYOUTS]
    distribute.shutdown()
    print(json.dumps(results))


if __name__ == "__main__":
    main()
