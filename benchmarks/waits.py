"""Times what a server waits for besides its steady runs: loading, a first run, and cancelling.

Each load and each first run is in a fresh process, with the files in the page cache.
"""

from __future__ import annotations

import importlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import provision
import python_api
from report import rounded

ROOT = provision.HERE.parent
SMALL_MODELS = ("tests/models/sampler", "examples/digits/model")
NUM_LAYERS, WIDTH = 8, 2_500
MILLISECONDS = {"us": 1e-3, "ms": 1.0}


def write_model(tf: Any, folder: Path) -> None:
    model, random = tf.Module(), np.random.default_rng(0)
    shape = (WIDTH, WIDTH)
    model.layers = [tf.Variable(random.random(shape, np.float32)) for _ in range(NUM_LAYERS)]

    def serve(x: Any) -> Any:
        for layer in model.layers:
            x = tf.tanh(x @ layer)
        return x

    tf.saved_model.save(model, folder, tf.function(serve, [tf.TensorSpec([None, WIDTH])]))


def work(action: str, folder: Path) -> float:
    tf = importlib.import_module("tenon")
    load = tf.saved_model.load
    actions: dict[str, Callable[[], Any]] = {
        "write": lambda: write_model(tf, folder),
        "read": lambda: [path.read_bytes() for path in folder.rglob("*") if path.is_file()],
        "load": lambda: load(folder),
    }
    start = time.perf_counter()
    _kept = actions[action]()  # Freeing it is not timed.
    return 1e3 * (time.perf_counter() - start)


def in_new_process(action: str, folder: str) -> float:
    with python_api.start("tenon", "0", __file__, action, folder) as process:
        return float(process.communicate()[0])


def first_run(model: str) -> float:
    command = [str(ROOT / "dist/bin/tenon"), "bench", model, "--runs", "1"]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    [(number, unit)] = re.findall(r"first run\s+(\S+) (\w+)", printed)
    return float(number) * MILLISECONDS[unit]


def cancelling() -> float:
    command = ["go", "test", "-run=^$", "-bench=Cancel", "-benchtime=200x"]
    printed = subprocess.check_output(command, cwd=ROOT / "bindings/go", text=True)
    [number] = re.findall(r"(\S+) ns/op", printed)
    return float(number) / 1e6


def measure(rounds: int) -> str:
    """Returns Markdown."""
    size = f"{NUM_LAYERS * WIDTH**2 * 4 // 10**6} MB"
    with tempfile.TemporaryDirectory() as folder:
        in_new_process("write", folder)
        pairs = [[in_new_process(each, folder) for each in ("load", "read")] for _ in range(rounds)]
    samples = {
        f"Loading a model of {size}": [load for load, _ in pairs],
        "Only reading its files into memory": [read for _, read in pairs],
        **{
            f"The first run of `{model}`": [first_run(model) for _ in range(5 * rounds)]
            for model in SMALL_MODELS
        },
        "From cancelling a Go context to the end of its loop's run (mean)": [cancelling()],
    }
    rows = [f"| {name} | {rounded(statistics.median(each))} |" for name, each in samples.items()]
    return "\n".join(["### Waits: median, ms", "", "|  | Tenon |", "| --- | ---: |", *rows, ""])


if __name__ == "__main__":
    print(work(sys.argv[1], Path(sys.argv[2])))
