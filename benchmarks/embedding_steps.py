"""The work that embeddings.py times. Its argument is the package to import as `tf`.

For each line "METHOD ARGUMENT..." on its input, it prints that method's result as JSON.
"""

import ctypes
import gc
import importlib
import itertools
import json
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

tf: Any = importlib.import_module(sys.argv[1])

DIM = 16
BATCH = 65536
FEATURES, BUCKETS, EXAMPLES = 26, 100_000, 4096


def status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def settled_bytes() -> int:
    """The memory that no file backs, once the allocator has given back what it can."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return status_bytes("RssAnon")


def keys_at(positions: Any) -> Any:
    """Distinct keys that are spread over all of int64: the mix is a bijection."""
    bits = (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return ((bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)).view(np.int64)


def draw(rng: np.random.Generator, distribution: str, count: int, size: Any) -> Any:
    if distribution == "uniform":
        return rng.integers(0, count, size)
    # Scattered, so that the frequent keys are not those that were inserted together.
    return rng.zipf(1.1, size) % count * 7919 % count


def make_table(kind: str, **options: Any) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
    """Returns it, and its insert and lookup."""
    if kind == "EmbeddingVariable":
        table = tf.get_embedding_variable("t", DIM, ev_option=tf.EmbeddingVariableOption(**options))
        return table, table.scatter_update, table.sparse_read
    reserved = {"empty_key": 0, "deleted_key": -1} if kind == "DenseHashTable" else {}
    table = getattr(tf.lookup.experimental, kind)(tf.int64, tf.float32, tf.zeros([DIM]), **reserved)
    return table, table.insert, table.lookup


def fill(insert: Callable[..., Any], count: int) -> float:
    """Returns the seconds spent inserting. A row's first element is its position in its batch."""
    rows, seconds = (
        tf.constant(np.arange(BATCH * DIM, dtype=np.float32).reshape(-1, DIM) / DIM),
        0.0,
    )
    for first in range(0, count, BATCH):
        keys = tf.constant(keys_at(np.arange(first, min(first + BATCH, count))))
        values = rows if first + BATCH <= count else rows[: count - first]
        start = time.perf_counter()
        insert(keys, values)
        seconds += time.perf_counter() - start
    return seconds


def timed(work: Callable[[Any], Any], batches: list[Any]) -> list[float]:
    seconds = []
    for batch in batches:
        start = time.perf_counter()
        work(batch)
        seconds.append(time.perf_counter() - start)
    return seconds


def dlrm_step() -> Callable[[Any], Any]:
    """Dense features through an MLP, their products with 26 embeddings, and another MLP."""
    rng = np.random.default_rng(0)

    def mlp(*sizes: int) -> list[Any]:
        return [
            tf.Variable(rng.normal(0, scale, shape).astype(np.float32))
            for m, n in itertools.pairwise(sizes)
            for scale, shape in (((2 / m) ** 0.5, (m, n)), (0, n))
        ]

    def through(x: Any, weights: list[Any]) -> Any:
        for i in range(0, len(weights), 2):
            x = tf.matmul(tf.nn.relu(x) if i else x, weights[i]) + weights[i + 1]
        return x

    first = tf.constant_initializer(0.01)
    if tf.__name__ == "tenon":
        tables = [
            tf.get_embedding_variable(f"t{i}", DIM, initializer=first) for i in range(FEATURES)
        ]
    else:
        tables = [tf.Variable(first([BUCKETS, DIM])) for _ in range(FEATURES)]
    bottom, top = mlp(13, 64, DIM), mlp(DIM + (FEATURES + 1) ** 2, 64, 32, 1)
    optimizer = tf.compat.v1.train.AdagradOptimizer(0.01)

    def step(dense: Any, ids: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            columns = tf.unstack(ids if tf.__name__ == "tenon" else ids % BUCKETS)
            rows = [tf.nn.embedding_lookup(t, column) for t, column in zip(tables, columns)]
            vector = through(dense, bottom)
            stacked = tf.stack([vector, *rows], axis=1)
            products = tf.reshape(tf.matmul(stacked, stacked, transpose_b=True), [EXAMPLES, -1])
            logits = through(tf.concat([vector, products], 1), top)
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
        variables = [*tables, *bottom, *top]
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
        return loss

    traced = tf.function(step)
    return lambda batch: float(traced(*batch))


class Work:
    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.step: Callable[[Any], Any] | None = None

    def insert(self, kind: str, count: int) -> list[float]:
        """Fills a new table. Returns keys per second and bytes per key."""
        self.table: Any = None
        self.find: Any = None
        fill(make_table(kind)[1], 10)
        before, self.count = settled_bytes(), count
        self.table, insert, self.find = make_table(kind)
        seconds = fill(insert, count)
        return [count / seconds, (settled_bytes() - before) / count]

    def lookup(self, distribution: str) -> list[float]:
        """Keys per second, for each of some batches."""
        positions = draw(self.rng, distribution, self.count, (10, BATCH))
        batches = [tf.constant(each) for each in keys_at(positions)]
        rates = [BATCH / seconds for seconds in timed(self.find, batches)]
        np.testing.assert_array_equal(self.find(batches[0])[:, 0], positions[0] % BATCH)
        return rates

    def train(self, distribution: str) -> list[float]:
        """The loss before the first of some steps, and then each one's milliseconds."""
        self.step = self.step or dlrm_step()
        batches = []
        for _ in range(8):
            dense = self.rng.random((EXAMPLES, 13), np.float32)
            ids = keys_at(draw(self.rng, distribution, BUCKETS, (FEATURES, EXAMPLES)))
            labels = (dense[:, :1] > 0.5).astype(np.float32)
            batches.append([tf.constant(each) for each in (dense, ids, labels)])
        return [self.step(batches[0]), *(1000 * each for each in timed(self.step, batches[1:]))]

    def grow(self, count: int) -> dict[str, float]:
        """Fills a table beside a reader, and saves it."""
        self.table = self.find = None
        before, longest, is_done = settled_bytes(), 0.0, False
        table, insert, find = make_table("EmbeddingVariable")

        def read() -> None:
            nonlocal longest
            keys = tf.constant(keys_at(np.arange(4096)))
            while not is_done:
                longest = max(longest, *timed(find, [keys]))
                time.sleep(0.001)

        reader = threading.Thread(target=read)
        reader.start()
        fill(insert, count)
        is_done = True
        reader.join()
        size = settled_bytes() - before
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        resident = status_bytes("VmRSS")
        with tempfile.TemporaryDirectory() as folder:
            tf.train.Checkpoint(table=table).write(f"{folder}/table")
        return {
            "bytes per key": size / count,
            "longest lookup of 4,096 keys while it grew, ms": 1000 * longest,
            "extra memory during a save, %": 100 * (status_bytes("VmHWM") - resident) / size,
        }

    def spill(self, budget: int) -> dict[str, float]:
        """Fills and reads a table whose rows are five times its memory."""
        self.table = self.find = None
        before, self.count = settled_bytes(), 5 * budget // (4 * DIM)
        with tempfile.TemporaryDirectory() as folder:
            storage = tf.StorageOption(tf.StorageType.DRAM_SSDHASH, folder, [budget])
            self.table, insert, self.find = make_table("EmbeddingVariable", storage_option=storage)
            figures = {"inserts, M keys/s": self.count / fill(insert, self.count) / 1e6}
            for distribution in ("uniform", "zipf"):
                rates = self.lookup(distribution)
                figures[f"{distribution} lookups, M keys/s"] = float(np.median(rates)) / 1e6
        return {**figures, "memory, MB": (settled_bytes() - before) / 1e6}


if __name__ == "__main__":
    work = Work()
    for line in sys.stdin:
        method, *arguments = line.split()
        values = [int(each) if each.isdigit() else each for each in arguments]
        print(json.dumps(getattr(work, method)(*values)), flush=True)
