"""Tests other CPUs under qemu-user. `./dev emulate` calls it after a build.

The one x86-64 build must work on old CPUs, and the vector kernels must pass on arm64.
"""

import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OBJECTS = ROOT / "dist/arm64"
ARM_COMPILER = shlex.split(os.environ.get("ARM64_CXX", "aarch64-linux-gnu-g++"))
# The kernels need no library but the C++ runtime, so no arm64 packages have to be installed.
ARM_SOURCES = {"core/cpu": "-O2", "core/base": "-O2", "tests/cpu": "-O1"}
ARM_LINK_FLAGS = ["-pthread", "-Wl,--wrap=_Znwm,--wrap=_Znam"]  # As in core/base/BUILD.bazel.


def compile_for_arm(source: Path) -> Path | None:
    flags = re.findall(
        r"--c(?:xx)?opt=(\S+)",
        "".join(line for line in (ROOT / ".bazelrc").open() if line.startswith("build ")),
    )
    flags.append("-DTOOLCHAIN_MISS_SYS_AUXV_H")  # As in third_party/BUILD.bazel.
    level = ARM_SOURCES.get(str(source.parent), "-O0")
    target = OBJECTS / source.with_suffix(".o")
    target.parent.mkdir(parents=True, exist_ok=True)
    command = [
        *ARM_COMPILER,
        *flags,
        level,
        "-DNDEBUG",
        "-I.",
        "-c",
        str(source),
        "-o",
        str(target),
    ]
    return target if subprocess.run(command).returncode == 0 else None


def arm64() -> bool:
    sources = [path for folder in ARM_SOURCES for path in sorted(Path(folder).glob("*.cc"))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(compile_for_arm, [*sources, Path("tests/catch_main.cc")]))
    objects = [str(path) for path in results if path is not None]
    program = str(OBJECTS / "cpu_test")
    return (
        len(objects) == len(results)
        and subprocess.run([*ARM_COMPILER, *ARM_LINK_FLAGS, *objects, "-o", program]).returncode
        == 0
        and subprocess.run(
            ["qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu", program]
        ).returncode
        == 0
    )


def old_x86() -> bool:
    return subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/old_cpus"]).returncode == 0


def main(names: list[str]) -> int:
    os.chdir(ROOT)
    checks = {"x86": old_x86, "arm64": arm64}
    if unknown := set(names) - set(checks):
        sys.exit(f"There is no check {unknown.pop()!r}; the checks are {', '.join(checks)}.")
    results = {name: checks[name]() for name in names or checks}
    for name, passed in results.items():
        print(f"{name}: {'ok' if passed else 'FAILED'}")
    return not all(results.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
