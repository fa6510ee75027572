"""The threads that Tenon starts, what they cost when idle, and what it prints."""

import os

import pytest
from guests import SAMPLER, MockMachine, command, figures, host, output, python, save_layers

import tenon

BATCH = 512

EVERYTHING_IN_PYTHON = """
import sys
import numpy as np
import tenon

threads, path, scratch = int(sys.argv[1]), sys.argv[2], sys.argv[3]
tenon.config.threading.set_intra_op_parallelism_threads(threads)
x = np.ones((512, 1536), np.float32)
model = tenon.saved_model.load(path)
model.signatures["serving_default"](x=x)
with tenon.GradientTape() as tape:
    loss = tenon.reduce_sum(tenon.function(tenon.matmul)(x, model.weights[0]))
tape.gradient(loss, model.weights[0])
tenon.saved_model.save(model, f"{scratch}/copy")
checkpoint = tenon.train.Checkpoint(weights=model.weights)
prefix = checkpoint.save(f"{scratch}/ckpt")
checkpoint.restore(prefix)
for name, _ in tenon.train.list_variables(prefix):
    tenon.train.load_variable(prefix, name)
v1 = tenon.compat.v1
with tenon.Graph().as_default(), v1.Session() as session:
    v1.saved_model.load(session, ["serve"], path)
    fed = v1.placeholder("float32")
    session.run(tenon.matmul(fed, fed, transpose_b=True), {fed: x})
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_layers(tmp_path_factory.mktemp("threads") / "model", 1, 1536)


def test_a_count_of_one_starts_no_thread_in_c(model, tmp_path):
    machine, prefix = MockMachine(tmp_path, 4), model / "variables/variables"
    script = "read", prefix, "load", model, "run", BATCH, "save", tmp_path / "copy"
    script += "restore", prefix, "read", prefix, "run", BATCH, "close"
    assert machine.threads_started(host, "threads", 1, *script) == 0
    assert machine.threads_started(host, *script, TF_NUM_INTRAOP_THREADS="1") == 0
    assert machine.threads_started(host, "threads", 2, *script) == 1
    assert machine.threads_started(host, *script) == 3


@pytest.mark.parametrize("threads", [1, 2])
def test_a_count_of_one_starts_no_thread_in_python(model, tmp_path, threads):
    arguments = EVERYTHING_IN_PYTHON, threads, model, tmp_path
    assert MockMachine(tmp_path, 4).threads_started(python, *arguments) == threads - 1


@pytest.mark.parametrize("threads", [1, 2])
def test_a_count_of_one_starts_no_thread_in_the_command(model, tmp_path, threads):
    arguments = "bench", model, "--threads", threads, "--runs", 1, "--batch", 64
    assert MockMachine(tmp_path, 4).threads_started(command, *arguments) == threads - 1


def test_a_small_model_runs_on_the_calling_thread(tmp_path):
    assert MockMachine(tmp_path, 8).threads_started(host, "load", SAMPLER, "run", 4) == 0


def v2(group, quotas, root="/"):
    return {
        "/proc/self/cgroup": f"0::{group}\n",
        "/proc/self/mountinfo": f"9 1 0:3 {root} /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
    } | {f"/sys/fs/cgroup{path}/cpu.max": f"{quota} 100000\n" for path, quota in quotas.items()}


def v1(group, quotas, root="/"):
    mount = "/sys/fs/cgroup/cpu,cpuacct"
    files = {
        "/proc/self/cgroup": f"5:cpuset:/other\n4:cpu,cpuacct:{group}\n0::/\n",
        "/proc/self/mountinfo": "8 1 0:2 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        f"9 1 0:3 {root} {mount} rw - cgroup cgroup rw,cpu,cpuacct\n",
    }
    for path, quota in quotas.items():
        files[f"{mount}{path}/cpu.cfs_quota_us"] = f"{quota}\n"
        files[f"{mount}{path}/cpu.cfs_period_us"] = "100000\n"
    return files


MACHINES = {  # The cores in the mask, the control groups, and the cores that may be used.
    "mask": (3, {}, 3),
    "one core": (1, {}, 1),
    "mask below quota": (2, v2("/", {"": 400000}), 2),
    "v2 unlimited": (5, v2("/a", {"/a": "max"}), 5),
    "v2 container": (64, v2("/", {"": 250000}), 3),
    "v2 fraction": (64, v2("/", {"": 50000}), 1),
    "v2 parent": (64, v2("/a/b", {"/a": 200000, "/a/b": 400000}), 2),
    "v2 without mountinfo": (64, {"/sys/fs/cgroup/cpu.max": "200000 100000\n"}, 2),
    "v1 unlimited": (5, v1("/a", {"": -1, "/a": -1}), 5),
    "v1 container": (64, v1("/docker/c", {"": 300000}, root="/docker/c"), 3),
    "v1 service": (64, v1("/slice/unit", {"": -1, "/slice": -1, "/slice/unit": 200000}), 2),
    "v1 within a container": (64, v1("/c/job", {"": 400000, "/job": 200000}, root="/c"), 2),
}


@pytest.mark.parametrize("name", MACHINES)
def test_the_pool_follows_the_mask_and_the_quota(model, tmp_path, name):
    cores, files, usable = MACHINES[name]
    machine = MockMachine(tmp_path, cores, files)
    assert machine.threads_started(host, "load", model, "run", BATCH) == usable - 1


def test_the_pool_follows_a_quota_that_shrinks(model, tmp_path):
    program = """
import os, sys, time
import numpy as np
import tenon
tenon.add(1, 2)
with open(os.environ["MOCK_ROOT"] + "/sys/fs/cgroup/cpu.max", "w") as quota:
    quota.write("200000 100000")
time.sleep(1.1)
tenon.saved_model.load(sys.argv[1]).signatures["serving_default"](x=np.ones((512, 1536), "f4"))
"""
    machine = MockMachine(tmp_path, 8, v2("/", {"": "max"}))
    assert machine.threads_started(python, program, model) == 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
def test_a_child_that_pins_itself_starts_no_thread(model, tmp_path):
    machine = MockMachine(tmp_path, None)
    parent = "load", model, "run", BATCH
    in_parent = machine.threads_started(host, *parent)
    assert machine.threads_started(host, *parent, "child", "run", BATCH) == 2 * in_parent > 0
    assert machine.threads_started(host, *parent, "child", "pin", "run", BATCH) == in_parent


def test_an_idle_pool_burns_nothing(model, tmp_path):
    script = "load", model, "run", BATCH, "sleep", 200, "cpu", "sleep", 500, "cpu"
    before, after = figures(host(*script, environment=MockMachine(tmp_path, 4).environment), "cpu")
    assert after - before < 0.005


def test_success_prints_nothing(tmp_path):
    script = "load", SAMPLER, "save", tmp_path / "a", "restore", tmp_path / "a", "close"
    assert output(host(*script)) == ""
    program = "import sys, tenon; tenon.saved_model.load(sys.argv[1]).signatures['count'](limit=3)"
    assert output(python(program, SAMPLER)) == ""


def test_a_listener_gets_what_a_model_prints(tmp_path):
    @tenon.function(input_signature=[tenon.TensorSpec([None])])
    def serve(x):
        tenon.print("new", x)
        return {"y": tenon.raw_ops.Print(input=x, data=[x], message="old ")}

    tenon.saved_model.save(tenon.Module(), tmp_path, serve)
    script = "load", tmp_path, "run", 1
    assert sorted(host(*script).stderr.splitlines()) == ["new [1]", "old [1]"]
    heard = output(host("listen", *script)).splitlines()[:-1]
    assert sorted(heard) == ["heard new [1]", "heard old [1]"]
