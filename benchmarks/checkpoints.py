"""Times saving and restoring 1 GB of variables, and measures the memory that saving adds.

TensorFlow does not flush what it writes, so its saves are followed by an fsync of those files.
Each save replaces the one before. Restores read from the page cache.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import python_api
from report import Figure, Table

PACKAGES = ("tenon", "tensorflow")
KINDS = ("Checkpoint", "Saver")
NUM_VARIABLES, SHAPE = 16, (15_625, 1_000)
TOTAL_BYTES = NUM_VARIABLES * SHAPE[0] * SHAPE[1] * 4
# On the checkout's disk, since the temporary folder may be in memory.
SCRATCH = Path(__file__).resolve().parents[1] / "dist"


def memory(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) * 1024


def flush(folder: Path) -> None:
    for path in (*folder.iterdir(), folder):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def seconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def build(tf: Any, kind: str, prefix: str) -> tuple[Callable[[], Any], ...]:
    """Returns functions that save, spoil, restore and sample the variables."""
    if kind == "Saver":
        tf.compat.v1.disable_eager_execution()
    variables = [tf.Variable(tf.random.uniform(SHAPE, seed=i)) for i in range(NUM_VARIABLES)]

    def spoil() -> Any:
        return [each.scatter_nd_update([[0, 0]], [-1.0]) for each in variables]

    def sample() -> Any:
        return tf.stack([each.sparse_read(0) for each in variables])

    if kind == "Checkpoint":
        checkpoint = tf.train.Checkpoint(variables=variables)
        return lambda: checkpoint.write(prefix), spoil, lambda: checkpoint.read(prefix), sample
    session, saver = tf.compat.v1.Session(), tf.compat.v1.train.Saver()
    session.run(tf.compat.v1.global_variables_initializer())
    spoiled, sampled = tf.group(spoil()), sample()
    return (
        lambda: saver.save(session, prefix, write_meta_graph=False),
        lambda: session.run(spoiled),
        lambda: saver.restore(session, prefix),
        lambda: session.run(sampled),
    )


def work(package: str, kind: str, rounds: int) -> dict[str, float]:
    figures: dict[str, list[float]] = {"save": [], "restore": [], "memory": []}
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        save, spoil, restore, sample = build(importlib.import_module(package), kind, f"{folder}/c")
        expected = np.array(sample())
        for _ in range(rounds):
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            before = memory("VmRSS")
            took = seconds(save)
            figures["memory"].append(100 * max(memory("VmHWM") - before, 0) / TOTAL_BYTES)
            figures["save"].append(
                took + (package != "tenon") * seconds(lambda: flush(Path(folder)))
            )
            spoil()
            figures["restore"].append(seconds(restore))
            np.testing.assert_array_equal(sample(), expected)
    return {
        name: (max if name == "memory" else statistics.median)(values)
        for name, values in figures.items()
    }


def measure(rounds: int) -> str:
    """Returns the figures as Markdown."""
    times = Table("Checkpoints of 1 GB, s")
    extra = []
    for kind in KINDS:
        for package in PACKAGES:
            with python_api.start(package, "0", __file__, package, kind, str(rounds)) as process:
                figures = json.loads(process.communicate()[0])
            for step in ("save", "restore"):
                times.rows.setdefault(f"{kind}: {step}", {})[package] = Figure(figures[step])
            extra.append(f"- {kind} in {package}: saving adds {figures['memory']:.1f}% to memory")
    return "\n".join([times.markdown([]), *extra])


if __name__ == "__main__":
    print(json.dumps(work(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
