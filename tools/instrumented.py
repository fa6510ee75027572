"""Builds with clang's sanitizers, in a Bazel output base apart from the ordinary one."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path.home() / ".cache/tenon"


def _bazel(config: str) -> tuple[list[str], Path]:
    checkout = hashlib.sha256(bytes(ROOT)).hexdigest()[:12]
    base = CACHE / f"{config}-{checkout}"
    return ["bazel", "--batch", f"--output_base={base}/output"], base


def query(config: str, expression: str) -> list[str]:
    command = [*_bazel(config)[0], "query", "--noshow_progress", expression]
    return subprocess.check_output(command, cwd=ROOT, text=True).split()


def build(config: str, labels: list[str]) -> list[Path]:
    """Takes a --config of .bazelrc, and returns the programs."""
    bazel, base = _bazel(config)
    command = [*bazel, "build", f"--config={config}", f"--symlink_prefix={base}/bazel-"]
    command += ["--experimental_no_product_name_out_symlink", "--show_result=0"]
    if subprocess.run([*command, "--show_progress_rate_limit=5", *labels], cwd=ROOT).returncode:
        sys.exit("The build failed; the first error above says why.")
    return [base / "bazel-bin" / label[2:].replace(":", "/") for label in labels]


def environment(*, fuzzing: bool) -> dict[str, str]:
    # Tenon answers a failed allocation with a status. A fuzzer asks for huge tensors all the time.
    limit = 32 if fuzzing else 4096
    return os.environ | {
        "ASAN_OPTIONS": f"allocator_may_return_null=1:max_allocation_size_mb={limit}",
        "ASAN_SYMBOLIZER_PATH": "/usr/lib/llvm-19/bin/llvm-symbolizer",
        "TSAN_OPTIONS": "allocator_may_return_null=1:die_after_fork=0:halt_on_error=1",
        "UBSAN_OPTIONS": f"print_stacktrace=1:halt_on_error={int(not fuzzing)}",
    }
