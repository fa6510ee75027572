"""The tests in behaviour/ describe TensorFlow too, so it must pass them."""

import os
import subprocess
import sys
from pathlib import Path


def test_tensorflow_passes_the_behaviour_tests():
    command = [sys.executable, Path(__file__).parent / "behaviour/both.py"]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": "-1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr[-2_000:]
