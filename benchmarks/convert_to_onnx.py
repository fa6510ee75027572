"""Writes model.onnx in each case's folder, with inputs named in0, in1... and the output out0.

usage: convert_to_onnx.py FOLDER...     (run.py calls it, in the peers' environment)
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from typing import Any

import onnx
from onnx import helper


def without_erfc(node: Any) -> list[Any]:
    """tf2onnx leaves Keras's GELU as Erfc, which ONNX lacks."""
    if node.op_type != "Erfc":
        return [node]
    one, erf = node.name + "/one", node.name + "/erf"
    return [
        helper.make_node("Constant", [], [one], value_float=1.0),
        helper.make_node("Erf", node.input, [erf]),
        helper.make_node("Sub", [one, erf], node.output),
    ]


def convert(folder: Path) -> None:
    raw = folder / "raw.onnx"
    command = ["--saved-model", str(folder / "model"), "--signature_def", "serving_default"]
    command += ["--rename-outputs", "out0", "--opset", "18", "--output", str(raw)]
    subprocess.run([sys.executable, "-m", "tf2onnx.convert", *command], check=True)
    model = onnx.load(raw)
    nodes = [new for node in model.graph.node for new in without_erfc(node)]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, folder / "model.onnx")
    raw.unlink()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        convert(Path(name))
