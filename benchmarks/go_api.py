"""Times one request to the model mlp from Go: our package, beside graft on libtensorflow.

They take turns, and their answers must agree. Each runs with one thread and with the default, and
libtensorflow with oneDNN on and off; the best figure counts.
"""

from __future__ import annotations

import collections
import itertools
import math
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import provision
from report import Figure, Table

ROOT = provision.HERE.parent
MODULE = provision.HERE / "go"
# The engine, and whether TensorFlow uses oneDNN.
ENGINES = (("tenon", "0"), ("libtensorflow", "0"), ("libtensorflow", "1"))


def output(*command: str | Path, **settings: str) -> str:
    environment = provision.ENVIRONMENT | settings
    done = subprocess.run(command, cwd=MODULE, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(folder: Path, real: Path) -> None:
    compile_test = ("go", "test", "-c", "-o")
    output(*compile_test, folder / "tenon", PKG_CONFIG_PATH=str(ROOT / "dist/lib/pkgconfig"))
    # Its own C++ runtime may be newer than the linker's.
    link = f"-L{real}/lib -Wl,-rpath,{real}/lib -Wl,--allow-shlib-undefined"
    flags = {"CGO_CFLAGS": f"-O2 -I{real}/include", "CGO_LDFLAGS": link}
    output(*compile_test, folder / "libtensorflow", "-tags=graft", **flags)


def measure(rounds: int) -> str:
    """Returns Markdown."""
    peer = runpy.run_path(str(ROOT / "tools/real_libtensorflow.py"))
    try:
        real = peer["prefix"]()
    except peer["Unavailable"] as error:
        return f"- Go was skipped: {error}\n"
    model = provision.model("mlp", with_onnx=False) / "model"
    samples = collections.defaultdict(list)
    answers = []
    print("Timing Go...", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), real)
        for _, (engine, onednn), one in itertools.product(range(rounds), ENGINES, (0, 1)):
            flags = (
                "-test.bench=.",
                "-test.benchtime=0.3s",
                f"-model={model}",
                f"-one_thread={one}",
            )
            printed = output(Path(folder, engine), *flags, TF_ENABLE_ONEDNN_OPTS=onednn)
            [(nanoseconds, answer)] = re.findall(r"(\S+) ns/op\s+(\S+) permille", printed)
            samples[engine, onednn, one].append(float(nanoseconds) / 1000)
            answers.append(float(answer))
    if not math.isclose(min(answers), max(answers), rel_tol=2e-3):
        sys.exit(f"the answers from Go differ: {answers}")
    table = Table("One request from Go, beside graft: median, microseconds")
    for (engine, _, _), each in samples.items():
        table.add("mlp", engine, Figure(statistics.median(each)))
    return table.markdown([])
