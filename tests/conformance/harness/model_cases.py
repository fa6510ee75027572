"""Whole models with recorded runs: a folder that holds `model/`, `case.json` and tensors."""

import contextlib
import json

import numpy as np

from . import values as v
from .client import Graph, Session, StatusError
from .compare import mismatch


def read_tensor(path):
    """Numbers are in .npy; strings are in .json, as a shape and hexadecimal bytes."""
    if path.suffix == ".npy":
        return np.load(path)
    stored = json.loads(path.read_text())
    return v.strings([bytes.fromhex(item) for item in stored["hex"]]).reshape(stored["shape"])


def write_tensor(stem, value):
    """Returns the file's name."""
    if np.asarray(value).dtype.kind not in "OSU":
        np.save(stem.with_suffix(".npy"), value)
        return stem.name + ".npy"
    texts = v.strings(value)
    stored = {"shape": texts.shape, "hex": [item.hex() for item in texts.flat]}
    stem.with_suffix(".json").write_text(json.dumps(stored))
    return stem.name + ".json"


def write_case(folder, runs, rtol, atol, kind="saved_model"):
    """Each run is a pair of dicts by tensor name: the feeds, and the outputs."""

    def written(label, tensors):
        return {
            name: write_tensor(folder / f"{label}{i}", value)
            for i, (name, value) in enumerate(tensors.items())
        }

    listed = [
        {"feeds": written(f"r{i}_in", feeds), "fetches": written(f"r{i}_out", outputs)}
        for i, (feeds, outputs) in enumerate(runs)
    ]
    case = {"kind": kind, "tags": ["serve"], "runs": listed, "rtol": rtol, "atol": atol}
    (folder / "case.json").write_text(json.dumps(case, indent=1))


def read_case(folder):
    """The contents of case.json, with arrays in place of the names of their files."""
    case = json.loads((folder / "case.json").read_text())
    for run in case["runs"]:
        for part in ("feeds", "fetches"):
            run[part] = {
                name: read_tensor(folder / file) if file else None
                for name, file in run[part].items()
            }
    return case


@contextlib.contextmanager
def open_session(lib, folder, case, config=b""):
    if case["kind"] == "saved_model":
        with Graph(lib) as graph, Session(graph, config, folder / "model", case["tags"]) as session:
            yield session
    else:
        graph_def = (folder / "model/graph.pb").read_bytes()
        with Graph(lib, graph_def) as graph, Session(graph, config) as session:
            yield session


def run_difference(session, case, run):
    """Describes how a run's outcome differs from the recorded one, or returns None."""
    try:
        outputs = session.run(run["feeds"], list(run["fetches"]), run.get("targets", []))
    except StatusError as error:
        return None if error.code == run.get("error_code") else f"failed with {error}"
    if "error_code" in run:
        return f"succeeded, want status code {run['error_code']}"
    for got, (name, want) in zip(outputs, run["fetches"].items(), strict=True):
        if difference := mismatch(got, want, case["rtol"], case["atol"]):
            return f"{name}: {difference}"
    return None
