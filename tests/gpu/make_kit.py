"""Writes the folder that checks and times a GPU on a machine without Tenon's tools.

usage: make_kit.py FOLDER     (`./dev gpu-kit` calls it)
"""

import gzip
import pickle
import re
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "conformance"))

import numpy as np  # noqa: E402
import own_cases  # noqa: E402
import tenon_layers  # noqa: E402
from harness import answers, values  # noqa: E402
from harness.cases import families, load_family  # noqa: E402
from harness.client import DTYPE_NUMBERS, REPOSITORY  # noqa: E402

DEVICE_FLOATS = {values.float32, values.float16, values.bfloat16}
BOOL = {np.dtype(bool)}
INDICES = {np.dtype(np.int32), np.dtype(np.int64)}
# It keeps the kit small. own_cases.py has large arrays that need no feeds.
MAX_CASE_BYTES = 400_000
HOST_ONLY = {values.string, values.float64, values.complex64, values.complex128}


def gpu_ops():
    reference = (REPOSITORY / "docs/ops.md").read_text()
    return set(re.findall(r"^\| (\w+) \|.* yes \|$", reference, re.MULTILINE))


def is_portable(run):
    arrays = [*run.feeds.values(), *(run.outcome if isinstance(run.outcome, list) else ())]
    return all(isinstance(x, np.ndarray) and x.dtype not in HOST_ONLY for x in arrays)


def may_fall_back(case, run):
    """The limits that docs/gpu.md lists."""
    inputs = {x.dtype for x in run.feeds.values()}
    outputs = {x.dtype for x in run.outcome} if isinstance(run.outcome, list) else None
    if outputs is None or inputs - DEVICE_FLOATS - BOOL - INDICES - {np.dtype(np.uint8)}:
        return True
    return bool(
        outputs - (INDICES if case.name.startswith("Arg") else DEVICE_FLOATS | BOOL)
        or case.attrs.get("Truncate")
        or case.attrs.get("incompatible_shape_error") is False
        or (case.name == "GatherNd" and case.attrs.get("bad_indices_policy") == "IGNORE")
        or (
            case.name == "MaxPool"
            and "data_format" not in case.attrs
            and case.attrs["ksize"][3] > 1
        )
    )


def device_case(case, on_gpu):
    """The case as plain data, or None if it is not one for a GPU."""
    answer = answers.load(case.key)
    # With `post` the answer is not unique.
    if isinstance(answer, str) or not answer.ops & on_gpu or case.post:
        return None
    runs = [run for run in answer.runs if is_portable(run)]
    arrays = [x for run in runs for x in run.feeds.values()]
    arrays += [x for run in runs if isinstance(run.outcome, list) for x in run.outcome]
    shared = {}  # Equal feeds are pickled once.

    def feeds(run, constants):
        given = {name: x for name, x in run.feeds.items() if name not in constants}
        values = {n: (DTYPE_NUMBERS[x.dtype], x.shape, x.tobytes()) for n, x in given.items()}
        return {name: shared.setdefault(value, value) for name, value in values.items()}

    variants = [
        (
            each.label,
            each.graph_def,
            [(feeds(r, each.constants), r.fetches, r.targets) for r in runs],
        )
        for each in answer.variants
        if each.is_run and each.label != "constants"
    ]
    size = sum(len(data) for *_, data in shared) + sum(len(variant[1]) for variant in variants)
    if size > MAX_CASE_BYTES or not any(x.dtype in DEVICE_FLOATS for x in arrays):
        return None
    return {
        "name": str(case),
        "variants": variants,
        "rtol": case.rtol,
        "atol": case.atol,
        "must_not_fall_back": case.build is None and not may_fall_back(case, runs[0]),
    }


def device_cases():
    by_family = {family: load_family(family) for family in families()}
    answers.ask_oracle(by_family)
    on_gpu = gpu_ops()
    cases = (device_case(case, on_gpu) for family in by_family.values() for case in family)
    return {"gpu_ops": on_gpu, "cases": [*filter(None, cases), *own_cases.all_cases()]}


def write_kit(folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(HERE / "kit", folder, ignore=shutil.ignore_patterns("__pycache__"))
    for_linking = shutil.ignore_patterns(
        "pkgconfig", "libtensorflow.so", "libtenon.*", "*_framework*"
    )
    shutil.copytree(REPOSITORY / "dist/lib", folder / "lib", ignore=for_linking)
    models = {name: tenon_layers.build(name) for name in tenon_layers.MODELS}
    for name, data in (("cases", device_cases()), ("models", models)):
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(data, 4), 1))


if __name__ == "__main__":
    write_kit(Path(sys.argv[1]))
    print(f"Copy {sys.argv[1]} to a machine with a GPU, and there run: python3 run.py")
