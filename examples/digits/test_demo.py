import json
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "command",
    [["go", "run", "-buildvcs=false", "."], [sys.executable, "predict.py"]],
    ids=["go", "python"],
)
def test_the_demo_predicts_every_label(command):
    result = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    rows = [line.split() for line in result.stdout.splitlines()[2:]]
    labels = [str(sample["label"]) for sample in json.loads((HERE / "samples.json").read_text())]
    assert [row[:2] for row in rows] == [[label, label] for label in labels]
