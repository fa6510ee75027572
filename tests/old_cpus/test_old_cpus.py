"""The one x86-64 build, on CPUs that qemu-user emulates."""

import json
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
COMMAND = ROOT / "dist/bin/tenon"
MODEL = ROOT / "examples/digits/model"
CPUS = {
    "SSE2 only": "qemu64,-pni,-cx16,-lahf-lm,-popcnt,-abm,-sse4a",
    "AVX2 without FMA": "Haswell-v4,-fma",
    "AVX2 without BMI2": "Haswell-v4,-bmi2",
    "AVX2 with FMA": "Haswell-v4",
}

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="it needs an x86-64 build and qemu-user",
)


def predict(pixels, *emulator):
    command = [*emulator, COMMAND, "run", MODEL, "--input", f"pixels={json.dumps(pixels)}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["probabilities"]


@pytest.mark.parametrize("cpu", CPUS)
def test_a_model_gives_the_same_answers(cpu):
    pixels = np.random.default_rng(0).integers(0, 17, (5, 8, 8)).tolist()
    emulated = predict(pixels, "qemu-x86_64", "-cpu", CPUS[cpu])
    np.testing.assert_allclose(emulated, predict(pixels), rtol=1e-4, atol=1e-6)
