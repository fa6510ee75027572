"""Finds or makes what the benchmarks need, under ~/.cache/tenon."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path.home() / ".cache/tenon"
PUBLIC_MODELS = HERE.parents[1] / "shared/models"
# The benchmarks call the C API through the conformance tests' client.
ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(HERE.parent / "tests/conformance"),
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "CUDA_VISIBLE_DEVICES": "",
    "OPENBLAS_NUM_THREADS": "1",
}


def execute(purpose: str, *command: str | Path) -> None:
    print(f"{purpose}...", file=sys.stderr)
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"that failed:\n{done.stderr[-3000:]}")


def digest(source: str) -> str:
    return hashlib.sha256((HERE / source).read_bytes()).hexdigest()[:12]


def call_loop() -> Path:
    library = CACHE / f"call_loop-{digest('call_loop.c')}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        flags = ("-O2", "-shared", "-fPIC", "-o", library)
        execute("Compiling the timing loop", "cc", *flags, HERE / "call_loop.c")
    return library


def peers_python() -> Path:
    """ONNX Runtime, OpenVINO and the converter have an environment of their own."""
    python, stamp = CACHE / "peers/bin/python", CACHE / "peers" / digest("peers.txt")
    if not stamp.exists():
        execute("Creating the peers' environment", sys.executable, "-m", "venv", stamp.parent)
        execute("Installing the peers", python, "-m", "pip", "install", "-r", HERE / "peers.txt")
        stamp.touch()
    return python


def library_of(engine: str) -> Path:
    if engine == "tenon":
        default = HERE.parent / "dist/lib/libtensorflow.so.2"
        return Path(os.environ.get("TENON_LIBRARY", default))
    if engine == "libtensorflow":
        package = importlib.util.find_spec("tensorflow")
        if package is None or package.origin is None:
            sys.exit("TensorFlow is not installed here: use ./dev bench")
        return Path(package.origin).parent / "libtensorflow_cc.so.2"
    name = {"onnxruntime": "capi/libonnxruntime.so*", "openvino": "libs/libopenvino_c.so*"}[engine]
    return next(peers_python().parents[1].glob(f"lib/*/site-packages/{engine}/{name}"))


def model(name: str, with_onnx: bool) -> Path:
    folder = CACHE / "models" / name
    if not (folder / "case.json").exists():
        execute(f"Making {name}", sys.executable, HERE / "make_models.py", folder.parent, name)
    if with_onnx and not (folder / "model.onnx").exists():
        execute(f"Converting {name}", peers_python(), HERE / "convert_to_onnx.py", folder)
    return folder


def op_cases() -> dict[str, Path]:
    folder = CACHE / "ops" / digest("make_ops.py")
    if not (stamp := folder / "complete").exists():
        execute("Making the graphs of single ops", sys.executable, HERE / "make_ops.py", folder)
        stamp.touch()
    return {path.parent.name: path.parent for path in sorted(folder.glob("*/case.json"))}
