"""What stays resident after a model is closed, on glibc's malloc."""

import shutil

import numpy as np
import pytest
from guests import MODELS, SAMPLER, figures, host, output, python, save_layers

import tenon

MEGABYTE = 1024  # Figures are in kilobytes.


def save_small_tensors(path):
    """Each is too small to be mapped on its own."""
    save_layers(path, 3400, 88)


def save_vocabulary(path, count, length):
    words = [f"{i:0{length}}" for i in range(count)]
    model = tenon.Module()
    model.table = tenon.lookup.experimental.MutableHashTable(tenon.string, tenon.float32, -1.0)
    model.table.insert(words, np.ones(len(words), np.float32))

    @tenon.function(input_signature=[tenon.TensorSpec([None])])
    def serve(x):
        return {"y": model.table.lookup(tenon.strings.as_string(x))}

    tenon.saved_model.save(model, path, serve)


KINDS = {  # Each is of about 100 MB.
    "variables": lambda path: save_layers(path, 25, 1024),
    "constants": lambda path: save_layers(path, 25, 1024, make=tenon.constant),
    "small tensors": save_small_tensors,
    "strings": lambda path: save_vocabulary(path, 400_000, 200),
    "long strings": lambda path: save_vocabulary(path, 1000, 100_000),
}


@pytest.fixture(scope="module", params=KINDS)
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("memory") / request.param
    KINDS[request.param](path)
    yield path
    shutil.rmtree(path)


def test_closing_returns_the_memory(model):
    """On the first thread, on another, and on one that did not load the model, as in Go."""
    load, close = ("load", model, "run", 64, "run", 64, "keep", "resident"), ("close", "resident")
    script = *load, *close, "thread", *(load + close) * 3, *load, "thread", *close
    resident = figures(host(*script), "resident")
    assert len(resident) == 10
    assert min(resident[0::2]) > 90 * MEGABYTE
    assert max(resident[1::2]) < 20 * MEGABYTE


def test_closing_returns_the_memory_in_python(model):
    program = """
import sys
import numpy as np
import tenon

def report():
    print("resident", open("/proc/self/smaps_rollup").read().split("Rss:")[1].split()[0])

report()
model = tenon.saved_model.load(sys.argv[1])
serve = model.signatures["serving_default"]
x = np.ones([size or 64 for size in serve.structured_input_signature[1]["x"].shape], np.float32)
serve(x=x), serve(x=x)
report()
model.close()
report()
"""
    before, loaded, closed = figures(python(program, model), "resident")
    assert loaded - before > 90 * MEGABYTE
    assert closed - before < 20 * MEGABYTE


def test_large_activations_are_returned_too(tmp_path):
    model = save_layers(tmp_path / "model", 4, 64)
    runs = [word for batch in (30_000, 40_000, 50_000, 50_000) for word in ("run", batch)]
    script = "load", model, *runs, "keep", "resident", "close", "resident"
    running, closed = figures(host(*script), "resident")
    assert running > 50 * MEGABYTE
    assert closed < 20 * MEGABYTE


def test_a_thousand_reloads_leave_memory_flat():
    script = "load", SAMPLER, "close", "reload", 20, "live", "resident"
    result = host(*script, "reload", 1000, "live", "resident")
    assert figures(result, "counted") == [0, 0]
    before, after = figures(result, "live")
    assert after - before < 16_000  # The least block is of 32 bytes, so one a cycle would show.
    before, after = figures(result, "resident")
    assert after - before < MEGABYTE


def test_reloads_in_python_leave_memory_flat():
    program = """
import os, sys, tenon
for cycles in (20, 300):
    for _ in range(cycles):
        tenon.saved_model.load(sys.argv[1]).signatures["serving_default"](word="pear")
    print("resident", open("/proc/self/smaps_rollup").read().split("Rss:")[1].split()[0])
    print("files", len(os.listdir("/proc/self/fd")))
"""
    result = python(program, MODELS / "vocabulary", environment={"PYTHONMALLOC": "malloc"})
    before, after = figures(result, "resident")
    assert after - before < MEGABYTE
    assert len(set(figures(result, "files"))) == 1


def test_a_disk_tier_outlives_running_out_of_addresses(tmp_path):
    program = """
import resource, sys
import numpy as np
import tenon

storage = tenon.StorageOption(tenon.StorageType.DRAM_SSDHASH, sys.argv[1], [1 << 20])
option = tenon.EmbeddingVariableOption(storage_option=storage)
zeros = tenon.zeros_initializer()
table = tenon.get_embedding_variable("rows", 256, initializer=zeros, ev_option=option)
optimizer = tenon.optimizers.SGD(1.0)
rows = lambda batch: tenon.nn.embedding_lookup(table, np.arange(500) + 500 * batch)
add = lambda batch: optimizer.minimize(lambda: -tenon.reduce_sum(rows(batch)), [table])

for batch in range(10):
    add(batch)
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
limits = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (mapped + (40 << 20), limits[1]))
try:
    for batch in range(10, 400):
        add(batch)
except tenon.errors.ResourceExhaustedError as error:
    print(error.message.count("cannot map the embedding rows"))
resource.setrlimit(resource.RLIMIT_AS, limits)
for later in range(400, 420):
    add(later)
print(*np.unique([rows(each) for each in [*range(batch), *range(400, 420)]]))
"""
    assert output(python(program, tmp_path)) == "1\n1.0\n"
