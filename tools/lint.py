"""Runs every formatter's check, linter and type checker. `./dev lint` calls it after a build."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parents[1]


def sources(*patterns: str) -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    listed = subprocess.check_output(command, text=True).splitlines()
    return [path for path in listed if Path(path).exists()]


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
    native = sources("*.c", "*.cc", "*.cu", "*.h")
    checks: dict[str, Callable[[], bool]] = {
        "clang-format": lambda: succeeds("clang-format-19", "--dry-run", "--Werror", *native),
        "gofmt": gofmt,
        "go vet": go_vet,
        "ruff format": lambda: succeeds("ruff", "format", "--check", "--quiet"),
        "ruff check": lambda: succeeds("ruff", "check", "--quiet"),
        "mypy": lambda: succeeds("mypy", "--no-error-summary"),
        "clang-tidy": lambda: tidy.check(sources("*.cc")),
    }
    status = 0
    for name, check in checks.items():
        passed = check()
        print(f"{name}: {'ok' if passed else 'FAILED'}", flush=True)
        status |= not passed
    return status


if __name__ == "__main__":
    sys.exit(main())
