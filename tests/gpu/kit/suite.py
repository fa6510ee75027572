"""The conformance suite: each case runs on a GPU and on the CPU, and the two must agree."""

import re

import numpy as np
from client import (
    BFLOAT16,
    CPU_ONLY,
    FLOAT16,
    FLOAT32,
    LISTENER,
    LOGS_PLACEMENT,
    Session,
    StatusError,
)

# Relative and absolute.
TOLERANCES = {FLOAT32: (2e-5, 1e-5), FLOAT16: (4e-3, 4e-3), BFLOAT16: (3e-2, 3e-2)}

placed_ops = set()


@LISTENER
def note_placement(line):
    if found := re.search(rb": \((\w+)\): \S+GPU:\d+$", line):
        placed_ops.add(found[1].decode())


def mismatch(got, want, rtol=None, atol=None):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got dtype {got.dtype} {got.shape}, want dtype {want.dtype} {want.shape}"
    if got.data == want.data:
        return None
    if want.dtype not in TOLERANCES:
        return "the elements differ"
    rtol, atol = (mine or usual for mine, usual in zip((rtol, atol), TOLERANCES[want.dtype]))
    with np.errstate(all="ignore"):
        x, y = got.floats().astype(np.float64), want.floats().astype(np.float64)
        wrong = np.flatnonzero(~np.isclose(x, y, rtol, atol, equal_nan=True))
    if wrong.size == 0:
        return None
    at = wrong[0]
    return f"{wrong.size} of {y.size} differ; element {at} is {x[at]:.9g}, want {y[at]:.9g}"


def outcomes(library, graph_def, runs, config):
    found = []
    try:
        with Session(library, graph_def, config) as session:
            for run in runs:
                try:
                    found.append(session.run(*run))
                except StatusError as error:
                    found.append(error)
    except StatusError as error:
        found.append(error)
    return found


def difference(got, want, case):
    if isinstance(got, StatusError) or isinstance(want, StatusError):
        codes = [getattr(outcome, "code", 0) for outcome in (got, want)]
        shown = [outcome if code else "success" for outcome, code in zip((got, want), codes)]
        return None if codes[0] == codes[1] else "got {}, want {}".format(*shown)
    for i, pair in enumerate(zip(got, want)):
        if problem := mismatch(*pair, case["rtol"], case["atol"]):
            return f"output {i}: {problem}"
    return None


def check(library, case):
    """Returns what is wrong, or None; and whether anything ran on the GPU."""
    before = library.statistics()
    for label, graph_def, runs in case["variants"]:
        on_gpu = outcomes(library, graph_def, runs, LOGS_PLACEMENT)
        for got, want in zip(on_gpu, outcomes(library, graph_def, runs, CPU_ONLY)):
            if problem := difference(got, want, case):
                return f"[{label}] {problem}", False
    after = library.statistics()
    if after.in_use != before.in_use:
        return f"{after.in_use - before.in_use} bytes of GPU memory were not freed", False
    if case["must_not_fall_back"] and after.fallbacks != before.fallbacks:
        return "it fell back to the CPU", False
    return None, after.uploaded + after.kernels > before.uploaded + before.kernels


def run(library, data, patterns=()):
    """Prints the failures and a total, and returns the number of failures."""
    library.c.TF_RegisterLogListener(note_placement)
    cases = [c for c in data["cases"] if not patterns or any(p in c["name"] for p in patterns)]
    failures, used, covered = 0, 0, set()
    for case in cases:
        placed_ops.clear()
        problem, uses_gpu = check(library, case)
        used += uses_gpu
        covered |= placed_ops if uses_gpu else set()
        if problem:
            failures += 1
            print(f"FAILED {case['name']}\n    {problem}", flush=True)
    # Otherwise falling back could pass for success.
    if not patterns and (missing := sorted(data["gpu_ops"] - covered)):
        failures += 1
        print(f"FAILED: no case ran these on the GPU: {', '.join(missing)}")
    print(f"suite: {len(cases)} cases, of which {used} used the GPU; {failures} failed", flush=True)
    return failures
