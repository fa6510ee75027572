"""Running Tenon inside other programs: a C host, Python and the command."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tenon

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
DIST = ROOT / "dist"
MODELS = ROOT / "tests/models"
SAMPLER = MODELS / "sampler"


@functools.cache
def _scratch():
    folder = Path(tempfile.mkdtemp(prefix="tenon-guests-"))
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def _compiled(source, *flags):
    program = _scratch() / Path(source).stem
    subprocess.run(["cc", "-std=c11", HERE / source, "-o", program, *flags], check=True)
    return program


def _run(command, environment=None, **options):
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | (environment or {})
    return subprocess.run(
        [*map(str, command)], env=settings, capture_output=True, text=True, timeout=300, **options
    )


def host(*script, **options):
    """Runs host.c, which does these in order:

    threads N, load PATH, run BATCH, save PATH, restore PREFIX, read PREFIX, close: as they say.
    reload N      Loads, runs and closes the last model N times.
    resident, live, cpu      Print kilobytes, malloc's and Tenon's bytes in use, and seconds.
    listen, pin, sleep MS    Register a log listener, keep to one core, and wait.
    keep          Allocates a block that is never freed.
    child, thread            Do the rest in a forked child, or on another thread.
    workers BATCH            Forks four that run the model, and print their private kilobytes.
    busy N        Forks N times while other threads use the model, and prints each fork's seconds.
    """
    library = DIST / "lib"
    flags = f"-I{DIST}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-ltensorflow", "-pthread"
    return _run([_compiled("host.c", *flags), *script], **options)


def python(program, *arguments, **options):
    return _run([sys.executable, "-c", program, *arguments], **options)


def command(*arguments, **options):
    return _run([DIST / "bin/tenon", *arguments], **options)


def output(result):
    """Success writes nothing to standard error."""
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout


def figures(result, label):
    """The numbers on the lines that start with `label`."""
    lines = [line.split() for line in output(result).splitlines()]
    return [float(words[1]) for words in lines if words[0] == label]


class MockMachine:
    """See mock_machine.c. `files` has the contents of its files, by absolute path."""

    def __init__(self, folder, cores, files=None):
        self.root = Path(tempfile.mkdtemp(dir=folder))
        for path, text in ({"/threads": "", "/cores": cores} | (files or {})).items():
            if text is not None:
                self.write(path, text)
        library = _compiled("mock_machine.c", "-shared", "-fPIC", "-ldl")
        self.environment = {"LD_PRELOAD": str(library), "MOCK_ROOT": str(self.root)}

    def write(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}")

    def threads_started(self, runner, *arguments, **settings):
        self.write("/threads", "")
        output(runner(*arguments, environment=self.environment | settings))
        return len((self.root / "threads").read_text())


def save_layers(path, layers, width, make=tenon.Variable):
    """Saves a chain of products with square matrices, which all differ. `make` holds each."""
    first = np.random.default_rng(0).random((width, width), np.float32) * np.float32(2 / width)
    model = tenon.Module()
    weights = [make(np.roll(first, i + 1)) for i in range(layers)]
    if make is tenon.Variable:
        model.weights = weights

    @tenon.function(input_signature=[tenon.TensorSpec([None, width])])
    def serve(x):
        return {"y": functools.reduce(tenon.matmul, weights, x)}

    tenon.saved_model.save(model, path, serve)
    return path
