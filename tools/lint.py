"""Runs every formatter's check, linter and type checker. `./dev lint` calls it after a build."""

import functools
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybind11

ROOT = Path(__file__).resolve().parents[1]
# Holds an empty file for each state of a source that clang-tidy has found clean.
TIDY_CACHE = Path.home() / ".cache/tenon/clang-tidy"
TIDY_FLAGS = ["-std=c++20", "-Wall", "-Wno-sign-compare", "-I.", "-Ic_api/include"]
TIDY_FLAGS += ["-isystem", "bazel-bin"]
PYTHON_FLAGS = ["-isystem", sysconfig.get_path("include"), "-isystem", pybind11.get_include()]


def sources(*patterns: str) -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    listed = subprocess.check_output(command, text=True).splitlines()
    return [path for path in listed if Path(path).exists()]


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    names = re.findall(r'^\s*#\s*include "(.+)"', path.read_text(), re.MULTILINE)
    folders = [Path(), Path("c_api/include"), Path("bazel-bin"), path.parent]
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def fingerprint(source: str, settings: str) -> str:
    """Hashes the settings, the source and every project header that it includes."""
    files = [Path(source)]
    for path in files:
        files += [header for header in dict.fromkeys(direct_includes(path)) if header not in files]
    digest = hashlib.sha256(settings.encode())
    for path in files:
        digest.update(bytes(path) + b"\0" + path.read_bytes())
    return digest.hexdigest()


def tidy_one(source: str, settings: str) -> bool:
    stamp = TIDY_CACHE / fingerprint(source, settings)
    if stamp.exists():
        return True
    command = ["clang-tidy-19", "--quiet", source, "--", *TIDY_FLAGS, *PYTHON_FLAGS]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def clang_tidy() -> bool:
    TIDY_CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output(["clang-tidy-19", "--version"], text=True).splitlines()[0]
    settings = version + Path(".clang-tidy").read_text() + " ".join(TIDY_FLAGS)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(functools.partial(tidy_one, settings=settings), sources("*.cc")))
    return all(results)


def succeeds(*command: str, folder: Path = ROOT) -> bool:
    return subprocess.run(command, cwd=folder).returncode == 0


def gofmt() -> bool:
    result = subprocess.run(["gofmt", "-d", *sources("*.go")], stdout=subprocess.PIPE, text=True)
    print(result.stdout, end="")
    return result.returncode == 0 and not result.stdout


def go_vet() -> bool:
    modules = [Path(path).parent for path in sources("*/go.mod")]
    results = [succeeds("go", "vet", "./...", folder=module) for module in modules]
    return all(results)


def main() -> int:
    os.chdir(ROOT)
    native = sources("*.c", "*.cc", "*.h")
    checks = {
        "clang-format": lambda: succeeds("clang-format-19", "--dry-run", "--Werror", *native),
        "gofmt": gofmt,
        "go vet": go_vet,
        "ruff format": lambda: succeeds("ruff", "format", "--check", "--quiet"),
        "ruff check": lambda: succeeds("ruff", "check", "--quiet"),
        "mypy": lambda: succeeds("mypy", "--no-error-summary"),
        "clang-tidy": clang_tidy,
    }
    status = 0
    for name, check in checks.items():
        passed = check()
        print(f"{name}: {'ok' if passed else 'FAILED'}", flush=True)
        status |= not passed
    return status


if __name__ == "__main__":
    sys.exit(main())
