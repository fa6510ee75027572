"""The GPU path, on the test device. It says nothing of cuBLAS, cuDNN, races or speed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CUDA_LIBRARY = ROOT / "dist/lib/libtenon_cuda.so"
SUM = "import tenon as tf; x = tf.ones([9, 9]); y = x @ x; print(y.device[-5:], int(y[0, 0]))"


def run(*command, **settings):
    environment = {name: value for name, value in os.environ.items() if "TENON_GPU" not in name}
    result = subprocess.run(
        command, env=environment | settings, capture_output=True, text=True, cwd=ROOT
    )
    return result.returncode, result.stdout + result.stderr


def python(*arguments, **settings):
    return run(sys.executable, *arguments, **settings)


@pytest.fixture(scope="module")
def test_device(tmp_path_factory):
    library = tmp_path_factory.mktemp("device") / "libtenon_test_device.so"
    flags = ["-std=c++20", "-O2", "-fPIC", "-shared", "-fvisibility=hidden", "-I."]
    assert run("g++", *flags, HERE / "test_device.cc", "-o", library) == (0, "")
    return {"TENON_GPU": "1", "TENON_GPU_LIBRARY": str(library)}


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu") / "kit"
    status, output = python(HERE / "make_kit.py", folder)
    assert status == 0, output
    return folder


def test_the_kit_is_small(kit):
    assert sum(path.stat().st_size for path in kit.rglob("*")) < 60e6


def test_every_op_and_model_agrees_with_the_cpu(kit, test_device):
    status, output = python(kit / "run.py", "--quick", "--seconds=0", **test_device)
    assert status == 0, output
    assert "used the GPU; 0 failed" in output and "6 checked against the CPU, 0 failed" in output


def test_the_kit_times_both_batches(kit, test_device):
    arguments = ["--only=models", "--model=mlp", "--seconds=0.01"]
    status, output = python(kit / "run.py", *arguments, **test_device)
    assert status == 0, output
    assert [line.split()[1] for line in output.splitlines() if line[:4] == "mlp "] == ["1", "64"]


def test_scenarios(test_device):
    arguments = ["-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "scenarios.py"]
    status, output = python(*arguments, TENON_TEST_DEVICES="2", **test_device)
    assert status == 0, output


def test_gpus_are_off_until_they_are_turned_on(test_device):
    assert python("-c", SUM, **test_device) == (0, "GPU:0 9\n")
    assert python("-c", SUM, **test_device | {"TENON_GPU": ""}) == (0, "CPU:0 9\n")
    hidden = f"import tenon as tf; tf.config.set_visible_devices([], 'GPU'); {SUM}"
    assert python("-c", hidden, **test_device) == (0, "CPU:0 9\n")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"TENON_GPU_LIBRARY": "/absent/libtenon_cuda.so"}, "/absent/libtenon_cuda.so"),
        ({"TENON_TEST_DEVICES": "0"}, "no test device"),
    ],
)
def test_a_missing_gpu_is_an_error_only_if_it_is_demanded(test_device, setting, cause):
    assert python("-c", SUM, **test_device | setting) == (0, "CPU:0 9\n")
    status, output = python("-c", SUM, **test_device | setting | {"TENON_GPU": "require"})
    assert status == 1 and "FailedPreconditionError" in output and cause in output


@pytest.mark.skipif(not CUDA_LIBRARY.exists(), reason="`./dev build --cuda` has not been run")
def test_the_cuda_library_loads_and_finds_all_its_symbols():
    status, output = python("-c", SUM, TENON_GPU="require", CUDA_VISIBLE_DEVICES="")
    problem = output.splitlines()[-1].partition("demands a GPU, but ")[2]
    assert status == 1
    assert problem.startswith(("there is no NVIDIA driver", "CUDA found no device")), output
    assert ";" not in problem


def test_check_lists_what_would_fall_back(tmp_path):
    import tenon as tf

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4])
        tf.nn.softmax(tf.math.cumsum(tf.reshape(x, [tf.shape(x)[0] * 2, -1])))
    (model := tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    status, output = run(ROOT / "dist/bin/tenon", "check", "--device", "gpu", model)
    assert status == 0 and output.endswith("ok; falls back to the CPU: Cumsum\n")
