"""Times growing tables beside TensorFlow's hash tables and its fixed, hashed ones.

Each contender has its own process, and they take turns. Of TensorFlow's, the better counts.
"""

from __future__ import annotations

import collections
import contextlib
import json
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np
import provision
from python_api import PAUSE_SECONDS, start
from report import Figure, Table, rounded

KEYS = 4_000_000
MANY_KEYS = 40_000_000
MEMORY_BUDGET = 32_000_000
# The package, its table, and whether TensorFlow uses oneDNN.
CONTENDERS = (
    ("tenon", "EmbeddingVariable", "0"),
    ("tensorflow", "DenseHashTable", "0"),
    ("tensorflow", "MutableHashTable", "1"),
)


def ask(process: subprocess.Popen[str], *words: Any) -> Any:
    assert process.stdin and process.stdout
    time.sleep(PAUSE_SECONDS)
    print(*words, file=process.stdin, flush=True)
    if not (reply := process.stdout.readline()):
        sys.exit(f"{process.args!r} failed on {words}")
    return json.loads(reply)


def listed(title: str, figures: dict[str, float]) -> str:
    return f"### {title}\n\n" + "".join(f"- {k}: {rounded(v)}\n" for k, v in figures.items())


def measure(rounds: int) -> str:
    """Returns Markdown."""
    rates = Table(f"Tables of {KEYS:,} keys: median, M keys/s", higher_is_better=True)
    memory = Table(f"Tables of {KEYS:,} keys: bytes per key")
    steps = Table("A DLRM-style training step: median, ms")
    script = str(provision.HERE / "embedding_steps.py")
    samples: dict[tuple[int, str, str, str], list[float]] = collections.defaultdict(list)
    tables = rates, memory, steps
    with contextlib.ExitStack() as stack:
        processes = {
            (package, kind): stack.enter_context(start(package, onednn, script, package))
            for package, kind, onednn in CONTENDERS
        }
        print("Timing embedding tables...", file=sys.stderr)
        for turn in range(max(1, rounds // 2)):
            for contender, process in processes.items():
                rate, size = ask(process, "insert", contender[1], KEYS)
                samples[0, "insert", *contender].append(rate / 1e6)
                # Later tables could reuse what the allocator kept of earlier ones.
                samples[1, "memory", *contender] += [size] if turn == 0 else []
        for distribution in ("uniform", "zipf"):
            for turn in range(rounds + 1):
                losses = []
                for contender, process in processes.items():
                    found = ask(process, "lookup", distribution)
                    loss, *milliseconds = ask(process, "train", distribution)
                    losses.append(loss)
                    if turn > 0:  # The first warms up.
                        samples[0, f"{distribution} lookup", *contender] += [x / 1e6 for x in found]
                        samples[2, distribution, *contender] += milliseconds
                # Hashed rows collide, so the models are alike rather than the same.
                np.testing.assert_allclose(losses, losses[0], rtol=0.05)
        ours = processes[CONTENDERS[0][:2]]
        alone = [
            listed(f"Tenon at {MANY_KEYS:,} keys", ask(ours, "grow", MANY_KEYS)),
            listed(
                f"Tenon with rows of five times its {MEMORY_BUDGET // 10**6} MB of memory",
                ask(ours, "spill", MEMORY_BUDGET),
            ),
        ]
    for (table, row, package, _), each in samples.items():
        tables[table].add(row, package, Figure(statistics.median(each)))
    return "\n".join([*(table.markdown([]) for table in tables), *alone])
