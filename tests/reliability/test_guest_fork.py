"""A model that was loaded before a fork."""

import pytest
from guests import SAMPLER, MockMachine, figures, host, output, python, save_layers

# A fork that finds a thread stuck in a call gives up on it after five seconds.
STUCK_SECONDS = 4.5

WHILE_A_THREAD = """
import os, signal, sys, threading, time
import numpy as np
import tenon

tenon.config.threading.set_intra_op_parallelism_threads(1)
model = tenon.saved_model.load(sys.argv[1])
began, ended = threading.Event(), threading.Event()

def multiplies():
    x = tenon.ones([6000, 6000])
    began.set()
    tenon.matmul(x, x)

def multiplies_in_a_function():
    x, square = tenon.ones([6000, 6000]), tenon.function(lambda x: tenon.matmul(x, x))
    square = square.get_concrete_function(x)
    began.set()
    square(x)

def loops():
    began.set()
    model.signatures["count"](limit=2**62)

def is_called_back():
    tenon.function(lambda: tenon.py_function(lambda: began.set() or time.sleep(600), [], []))()

def runs_small_ops():
    total = tenon.Variable(0.0)
    began.set()
    while True:
        total.assign_add(tenon.reduce_sum(model.signatures["serving_default"](x=[[1, 1, 1]])["y"]))

threading.Thread(target=lambda: (globals()[sys.argv[2]](), ended.set()), daemon=True).start()
began.wait()
time.sleep(0.2)
start = time.monotonic()
if (child := os.fork()) == 0:
    signal.alarm(60)
    y = model.signatures["serving_default"](x=[[1, 1, 1]])["y"]
    assert tenon.reduce_sum(y).numpy() == 21
    model.close()
    os._exit(0)
print("fork", time.monotonic() - start)
time.sleep(0.05)
print("ended", int(ended.is_set()), flush=True)
os._exit(os.waitpid(child, 0)[1] != 0)
"""


def test_four_workers_share_the_weights(tmp_path):
    model, machine = save_layers(tmp_path / "model", 12, 1024), MockMachine(tmp_path, 3)
    script = "load", model, "run", 16, "run", 16, "workers", 16
    private = figures(host(*script, environment=machine.environment), "private")
    assert len(private) == 4
    assert max(private) < 0.1 * 48 * 1024
    assert (machine.root / "threads").read_text() == ".." * 5  # Each has a pool of its own.


@pytest.mark.parametrize("environment", [{}, {"TENON_MEMORY_LIMIT_MB": "500"}])
def test_other_threads_leave_no_lock_held(environment):
    seconds = figures(host("load", SAMPLER, "busy", 25, environment=environment), "fork")
    assert len(seconds) == 25
    assert max(seconds) < STUCK_SECONDS


@pytest.mark.parametrize(
    "activity",
    ["multiplies", "multiplies_in_a_function", "loops", "is_called_back", "runs_small_ops"],
)
def test_a_fork_does_not_wait_for_a_long_call(activity):
    quiet = {"PYTHONWARNINGS": "ignore::DeprecationWarning"}  # About forking beside threads.
    result = python(WHILE_A_THREAD, SAMPLER, activity, environment=quiet)
    assert figures(result, "ended") == [0]
    assert figures(result, "fork")[0] < STUCK_SECONDS


def test_a_pool_of_processes():
    program = """
import multiprocessing, sys, tenon
serve = tenon.saved_model.load(sys.argv[1]).signatures["serving_default"]
def answer(x):
    return serve(x=[[x, 0, 0]])["y"].numpy().tolist()[0][0]
answer(0)
with multiprocessing.get_context("fork").Pool(4) as pool:
    print(pool.map(answer, range(4)))
"""
    assert output(python(program, SAMPLER)) == "[0.5, 1.5, 2.5, 3.5]\n"


WITH_A_DISK_TIER = """
import os, sys
import numpy as np
import tenon

storage = tenon.StorageOption(tenon.StorageType.DRAM_SSDHASH, sys.argv[1], [1 << 20])
table = tenon.get_embedding_variable(
    "rows",
    16,
    initializer=tenon.zeros_initializer(),
    ev_option=tenon.EmbeddingVariableOption(storage_option=storage),
)
keys = np.arange(40_000)  # Most of them are on the disk.
optimizer = tenon.optimizers.SGD(1.0)

def add(amount):
    for part in np.split(keys, 10):
        loss = lambda: -amount * tenon.reduce_sum(tenon.nn.embedding_lookup(table, part))
        optimizer.minimize(loss, [table])

def report():
    rows = tenon.nn.embedding_lookup(table, keys).numpy()
    print("rows", *np.unique(rows), flush=True)

def files():
    paths = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
    return {os.readlink(path) for path in paths if sys.argv[1] in os.path.realpath(path)}

def in_child(*actions):
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.read(reader, 1)
        for action in actions:
            action()
        os._exit(0)
    return lambda: (os.write(writer, b"."), os.waitpid(child, 0))

add(1.0)
"""


def with_a_disk_tier(folder, program, **options):
    quiet = {"PYTHONWARNINGS": "ignore::DeprecationWarning"}
    result = python(WITH_A_DISK_TIER + program, folder, environment=quiet, **options)
    return output(result).splitlines()


def test_each_process_keeps_its_own_rows_on_disk(tmp_path):
    program = """
early, late, last = (in_child(report, lambda n=n: add(n), report) for n in (10.0, 20.0, 30.0))
early()
report()
add(100.0)
late()
last()
report()
"""
    expected = [f"rows {value}.0" for value in (1, 11, 1, 1, 21, 1, 31, 101)]
    assert with_a_disk_tier(tmp_path, program) == expected
    assert not any(tmp_path.iterdir())


def test_a_disk_tier_is_copied_only_while_it_is_shared(tmp_path):
    program = """
first = files()
in_child(report)()
add(1.0)
print(len(first), files() == first)
waiting = in_child(report)
add(1.0)
print(len(files()), files() == first)
waiting()
second = files()
in_child(report, report, lambda: print(files() == second, flush=True))()
"""
    printed = with_a_disk_tier(tmp_path, program)
    assert printed[:4] == ["rows 1.0", "1 True", "1 False", "rows 2.0"]
    assert printed[4:] == ["rows 3.0", "rows 3.0", "True"]  # Lookups alone copy nothing.


def test_a_disk_tier_stays_in_its_folder(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    program = 'in_child(lambda: os.chdir("elsewhere"), lambda: add(1.0), report)()'
    assert with_a_disk_tier("rows", program, cwd=tmp_path) == ["rows 2.0"]
    assert not any((tmp_path / "elsewhere").iterdir())
