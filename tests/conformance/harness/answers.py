"""What the oracle records, and the cache that keeps it."""

import dataclasses
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from . import values
from .client import StatusError

CACHE = Path.home() / ".cache/tenon/oracle"


@dataclasses.dataclass
class TempPath:
    """A feed that stands for a path in a session's own folder."""

    name: str
    contents: bytes | None


@dataclasses.dataclass
class Run:
    feeds: dict
    fetches: list
    targets: list
    outcome: list | StatusError | None = None


@dataclasses.dataclass
class Variant:
    """One way to write a case as a graph."""

    label: str
    graph_def: bytes
    constants: list = dataclasses.field(default_factory=list)  # Feeds that it does not take.
    # By tensor name; or the error, if TensorFlow does not import the graph.
    shapes: dict | StatusError | None = None
    is_run: bool = True


@dataclasses.dataclass
class Answer:
    variants: list
    runs: list
    ops: set

    @property
    def errors(self):
        return [run.outcome for run in self.runs if isinstance(run.outcome, StatusError)]

    @property
    def is_rejected(self):
        return len(self.errors) == len(self.runs)

    @property
    def has_no_kernel(self):
        return self.is_rejected and "No OpKernel was registered" in self.errors[0].message


def play(session, runs, constants=()):
    """Yields each run's outputs, or its error."""
    uses_files = any(isinstance(x, TempPath) for run in runs for x in run.feeds.values())
    folder = tempfile.TemporaryDirectory() if uses_files else None

    def realize(value):
        if not isinstance(value, TempPath):
            return value
        path = Path(folder.name, value.name)
        if value.contents is not None and not path.exists():
            path.write_bytes(value.contents)
        return values.strings(str(path))

    try:
        for run in runs:
            feeds = {name: realize(x) for name, x in run.feeds.items() if name not in constants}
            try:
                yield session.run(feeds, run.fetches, run.targets)
            except StatusError as error:
                yield error
    finally:
        if folder:
            folder.cleanup()


def path_of(key):
    return CACHE / key[:2] / key


def store(key, answer):
    path = path_of(key)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(pickle.dumps(answer))
    partial.replace(path)


def load(key):
    """An Answer, or the text of what is wrong with the case."""
    return pickle.loads(path_of(key).read_bytes())


def run_with_tensorflow(module, *arguments, stdin=""):
    """Runs a module of this package in a process of its own, and returns what it prints."""
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-m", f"harness.{module}", *map(str, arguments)],
        cwd=Path(__file__).resolve().parents[1],
        env=os.environ | quiet,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    assert done.returncode == 0, f"the oracle failed:\n{done.stderr[-4000:]}"
    return done.stdout


def ask_oracle(cases_by_family):
    """Fills the cache with whatever it lacks, in one process."""
    missing = {
        family: keys
        for family, cases in cases_by_family.items()
        if (keys := [case.key for case in cases if not path_of(case.key).exists()])
    }
    if missing:
        keys = [key for family_keys in missing.values() for key in family_keys]
        run_with_tensorflow("oracle", *missing, stdin=" ".join(keys))
