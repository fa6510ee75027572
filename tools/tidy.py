"""Runs clang-tidy on the sources that have changed since it last found them clean.

Most of its time goes on headers, so neighbouring sources are checked as one. That only ever clears
them: a batch that fails is split, down to single files, and only those are reported.
"""

import functools
import hashlib
import os
import re
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybind11

# Holds an empty file for each state of a source that is clean.
CACHE = Path.home() / ".cache/tenon/clang-tidy"
FLAGS = ["-std=c++20", "-Wall", "-Wno-sign-compare", "-I.", "-Ic_api/include"]
BATCH_FILES = 16
# Every file of ops or of gradient rules has one.
RENAMED = ("kOps", "kRules")

_INCLUDE = re.compile(r'^\s*#\s*include "(.+)"', re.MULTILINE)
_PRIVATE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
_DECLARED = re.compile(
    r"^(?:(?:class|struct|using|enum(?: class)?|#define) (\w+)|\S[^(=\n]*?(\w+)(?:\(|\[\]| =))",
    re.MULTILINE,
)


@functools.cache
def generated() -> Path:
    # Resolved once, since a build that runs meanwhile makes the link anew.
    return Path("bazel-bin").resolve()


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    folders = [Path(), Path("c_api/include"), generated(), path.parent]
    names = _INCLUDE.findall(path.read_text())
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


@functools.cache
def stamp(source: str) -> Path:
    """Hashes the settings, the source and every project header that it includes."""
    files = [Path(source)]
    for path in files:
        files += [header for header in dict.fromkeys(direct_includes(path)) if header not in files]
    digest = hashlib.sha256(settings().encode())
    for path in files:
        digest.update(path.name.encode() + b"\0" + path.read_bytes())
    return CACHE / digest.hexdigest()


@functools.cache
def settings() -> str:
    version = subprocess.check_output(["clang-tidy-19", "--version"], text=True).splitlines()[0]
    return version + Path(".clang-tidy").read_text() + " ".join(FLAGS)


def batches(sources: list[str]) -> list[list[str]]:
    """Sources of one folder go together, unless their private names clash."""
    groups: list[tuple[Path | None, list[str], set[str]]] = []
    for source in sources:
        text = Path(source).read_text()
        private = "".join(_PRIVATE.findall(text))
        names = {a or b for a, b in _DECLARED.findall(private)} - set(RENAMED)
        # These include themselves once for each instruction set, or define `main`.
        is_alone = re.search("foreach_target|HWY_TARGET_INCLUDE|CATCH_CONFIG|^int main", text, re.M)
        folder = None if is_alone else Path(source).parent
        for place, members, taken in groups:
            if folder and place == folder and len(members) < BATCH_FILES and not names & taken:
                members.append(source)
                taken |= names
                break
        else:
            groups.append((folder, [source], names))
    return [members for _, members, _ in groups]


def run_on(path: str) -> subprocess.CompletedProcess[str]:
    systems = (generated(), sysconfig.get_path("include"), pybind11.get_include())
    command = ["clang-tidy-19", "--quiet", "--config-file=.clang-tidy", path, "--", *FLAGS]
    command += [f"-isystem{folder}" for folder in systems]
    return subprocess.run(command, capture_output=True, text=True)


def is_clean(sources: list[str]) -> bool:
    if len(sources) == 1:
        result = run_on(sources[0])
    else:
        with tempfile.NamedTemporaryFile("w", suffix=".cc") as batch:
            for i, source in enumerate(sources):
                batch.writelines(f"#undef {name}\n#define {name} {name}{i}\n" for name in RENAMED)
                batch.write(f'#include "{source}"\n')
            batch.flush()
            result = run_on(batch.name)
    if result.returncode == 0:
        for source in sources:
            stamp(source).touch()
        return True
    if len(sources) == 1:
        print(result.stdout or result.stderr, flush=True)
        return False
    # Each of the files that were named is checked alone, and the others stay together.
    named = [each for each in sources if re.search(rf"{each}:\d+:\d+: error", result.stdout)]
    rest = [each for each in sources if each not in named]
    half = len(sources) // 2
    parts = [rest, *([each] for each in named)] if named else [sources[:half], sources[half:]]
    return all([is_clean(part) for part in parts if part])  # noqa: C419 (all are to be reported)


def check(sources: list[str]) -> bool:
    CACHE.mkdir(parents=True, exist_ok=True)
    changed = [source for source in sources if not stamp(source).exists()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(is_clean, sorted(batches(changed), key=len, reverse=True))))
