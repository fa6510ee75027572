"""Checks the models on the GPU against the CPU, and times them beside PyTorch."""

import importlib.util
import statistics
import time

import numpy as np
from architectures import IMAGE_SIZE, MODELS
from client import CPU_ONLY, Session, Value
from suite import mismatch

BATCHES = (1, 64)
# A batch of commands is recorded on its third run, and the first also uploads the weights.
WARM_UP_RUNS = 6


def make_weights(model):
    rng = np.random.default_rng(0)
    return {
        name: Value.of(mean + deviation * rng.standard_normal(shape, np.float32))
        for name, shape, mean, deviation in model["weights"]
    }


def make_inputs(inputs, batch, image_size):
    rng = np.random.default_rng(batch)
    shapes = [(batch, *(dim or image_size for dim in shape)) for shape, _ in inputs]
    return [
        rng.integers(0, limit, shape) if limit else rng.standard_normal(shape, np.float32)
        for shape, (_, limit) in zip(shapes, inputs)
    ]


def median_seconds(run, seconds):
    for _ in range(WARM_UP_RUNS):
        run()
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def find_peer():
    if importlib.util.find_spec("torch") is None:
        return None
    import torch_peer

    return torch_peer if torch_peer.is_usable() else None


def request(model, arrays):
    return dict(zip(model["inputs"], map(Value.of, arrays))), [model["output"]]


def check(library, gpu, model, weights, arrays, tf32):
    """Returns what is wrong, or None."""
    with Session(library, model["graph_def"], CPU_ONLY) as cpu:
        cpu.run(weights, [], [model["initializer"]])
        [want] = cpu.run(*request(model, arrays))
    tolerance = 2e-2 if tf32 else 1e-3
    scale = float(np.abs(want.floats()).max())
    if not 0 < scale < np.inf:
        return f"the CPU's largest output is {scale}"
    before = library.statistics()
    for _ in range(WARM_UP_RUNS):
        [got] = gpu.run(*request(model, arrays))
        if problem := mismatch(got, want, tolerance, tolerance * scale):
            return problem
        if library.statistics().replays > before.replays:
            break
    else:
        return "it was never replayed as a graph"
    return "an op fell back" if library.statistics().fallbacks != before.fallbacks else None


def run(library, data, names, seconds, tf32, is_quick):
    """Prints a table, and returns the number of models that failed their check."""
    library.c.TN_SetTensorFloat32(tf32)
    peer = find_peer()
    image_size = 32 if is_quick else IMAGE_SIZE
    print(f"TF32 is {'on' if tf32 else 'off'}; PyTorch with CUDA is {'here' if peer else 'absent'}")
    print(f"{'model':14}{'batch':>6}{'Tenon, ms':>12}{'PyTorch, ms':>13}{'speed-up':>10}")
    failures = 0
    for name in names or MODELS:
        (architecture, inputs), model = MODELS[name], data[name]
        weights = make_weights(model)
        with Session(library, model["graph_def"]) as gpu:
            gpu.run(weights, [], [model["initializer"]])
            arrays = make_inputs(inputs, 1 if is_quick else 2, image_size)
            if problem := check(library, gpu, model, weights, arrays, tf32):
                failures += 1
                print(f"FAILED {name}: {problem}", flush=True)
                continue
            for batch in BATCHES if seconds > 0 else ():
                arrays = make_inputs(inputs, batch, image_size)
                call = gpu.prepare(*request(model, arrays))
                ours = median_seconds(lambda: library.c.TF_DeleteTensor(call()[0]), seconds)
                row = f"{name:14}{batch:6}{1e3 * ours:12.3f}"
                if peer:
                    theirs = median_seconds(peer.prepare(architecture, arrays, tf32), seconds)
                    row += f"{1e3 * theirs:13.3f}{theirs / ours:10.2f}"
                print(row, flush=True)
    print(f"models: {len(names or MODELS)} checked against the CPU, {failures} failed", flush=True)
    return failures
