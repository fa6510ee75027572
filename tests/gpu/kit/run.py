"""Runs Tenon's GPU suite and benchmark. It needs the NVIDIA driver, cuBLAS, cuDNN and NumPy."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import benchmark
import suite
from architectures import MODELS
from client import Library, load_data

HERE = Path(__file__).resolve().parent
# The libraries' algorithms are counted from the start of a list, and our tiles from its end.
WAYS = range(-7, 8)
WITH_WAYS = ("MatMul", "Einsum", "Conv", "conv", "product")


def find_packaged_libraries():
    """Starts again with NVIDIA's Python packages, if there are any, on the loader's path."""
    known = [path for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if path]
    found = [Path(root, "nvidia", part, "lib") for root in sys.path for part in ("cu13", "cudnn")]
    if new := [str(path) for path in found if path.is_dir() and str(path) not in known]:
        os.environ["LD_LIBRARY_PATH"] = ":".join(known + new)
        os.execv(sys.executable, [sys.executable, *sys.argv])


def check_every_way():
    """Timing picks one way to run each product, so the suite alone leaves the others unchecked."""
    command = [sys.executable, __file__, "--only=suite", *(f"--case={part}" for part in WITH_WAYS)]

    def fails(way):
        settings = os.environ | {"TENON_GPU_WAY": str(way)}
        done = subprocess.run(command, env=settings, stdout=subprocess.PIPE, text=True)
        print(f"way {way}, exit status {done.returncode}: {done.stdout.strip()}", flush=True)
        return done.returncode != 0

    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(fails, WAYS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["suite", "models"])
    parser.add_argument("--case", action="append", default=[], help="a part of a case's name")
    parser.add_argument("--model", action="append", choices=list(MODELS))
    parser.add_argument("--seconds", type=float, default=2, help="per timing; 0 only checks")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 for the models")
    parser.add_argument("--quick", action="store_true", help="use 32x32 images")
    parser.add_argument("--every-way", action="store_true", help="check each algorithm and tiling")
    options = parser.parse_args()

    find_packaged_libraries()
    os.environ |= {"TENON_GPU": "require", "TENON_GPU_TF32": "0"}
    library = Library(HERE / "lib/libtensorflow.so.2")
    if problem := library.checked(library.c.TN_GpuProblem):
        sys.exit(f"There is no GPU to run on: {problem.decode()}")
    print("On", library.c.TN_StringsAt(library.checked(library.c.TN_GpuNames), 0).decode())
    failures = check_every_way() if options.every_way else 0
    if options.only != "models":
        failures += suite.run(library, load_data(HERE / "cases.pickle.gz"), options.case)
    if options.only != "suite":
        models = load_data(HERE / "models.pickle.gz")
        failures += benchmark.run(
            library, models, options.model, options.seconds, options.tf32, options.quick
        )
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
