"""Times one Python script under `import tenon as tf` and under `import tensorflow as tf`.

Each has its own process. They take turns in short bursts, and their results must agree. TensorFlow
runs with oneDNN on and off, and the better figure counts.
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
from report import Figure, Table

CASES = ("small_op", "eager_mlp", "traced_mlp", "traced_convnet")
# The package, and whether TensorFlow uses oneDNN.
CONTENDERS = (("tenon", "0"), ("tensorflow", "0"), ("tensorflow", "1"))
BURST_SECONDS = 0.3
PAUSE_SECONDS = 0.06  # Lets the last process's threads stop spinning.
IMPORT = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def start(package: str, onednn: str, *arguments: str) -> subprocess.Popen[str]:
    settings = {"PYTHONPATH": str(provision.HERE.parent / "dist/python")}
    return subprocess.Popen(
        [sys.executable, *arguments],
        env=provision.ENVIRONMENT | settings | {"TF_ENABLE_ONEDNN_OPTS": onednn},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if package == "tenon" else subprocess.DEVNULL,
        text=True,
    )


def burst(process: subprocess.Popen[str], case: str) -> Any:
    assert process.stdin and process.stdout
    time.sleep(PAUSE_SECONDS)
    print(case, BURST_SECONDS, file=process.stdin, flush=True)
    if not (reply := process.stdout.readline()):
        sys.exit(f"{process.args!r} failed on {case}")
    return json.loads(reply)


def time_steps(table: Table, rounds: int) -> None:
    script = str(provision.HERE / "python_steps.py")
    with contextlib.ExitStack() as stack:
        processes = {
            (package, onednn): stack.enter_context(start(package, onednn, script, package))
            for package, onednn in CONTENDERS
        }
        for case in CASES:
            print(f"Timing {case}...", file=sys.stderr)
            # The first burst warms up.
            ours, *theirs = (burst(process, case)["results"] for process in processes.values())
            np.testing.assert_allclose([ours] * len(theirs), theirs, rtol=1e-4, err_msg=case)
            samples: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
            for _ in range(rounds):
                for contender, process in processes.items():
                    samples[contender] += burst(process, case)["samples"]
            for (package, _), each in samples.items():
                table.add(case, package, Figure(statistics.median(each)))


def time_imports(table: Table, rounds: int) -> None:
    samples = collections.defaultdict(list)
    for _ in range(rounds):
        for package in ("tenon", "tensorflow"):
            output, _ = start(package, "0", "-c", IMPORT.format(package)).communicate()
            samples[package].append(float(output) * 1000)
    for package, each in samples.items():
        table.add("import", package, Figure(statistics.median(each)))


def measure(rounds: int) -> str:
    """Returns a Markdown table."""
    table = Table("One Python script under both imports: median, ms")
    time_steps(table, rounds)
    time_imports(table, max(1, rounds // 2))
    return table.markdown(CASES)
