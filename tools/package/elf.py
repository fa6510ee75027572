"""Copies shared libraries and programs so that they work wherever their folder is moved."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

# Every machine has these, and a process must have only one of each.
_RUNTIME = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")


@dataclass
class Renaming:
    """New names, by old name."""

    libraries: dict[str, str] = field(default_factory=dict)
    symbols: dict[str, str] = field(default_factory=dict)


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _loaded_with(library: Path) -> dict[str, Path]:
    found = re.findall(r"^\s*(\S+) => (/.*) \(0x", _output("ldd", library), re.MULTILINE)
    return {name: Path(path) for name, path in sorted(found)}


def dependencies(library: Path) -> dict[str, Path]:
    """All that it loads beyond the C and C++ runtimes, by SONAME."""
    return {name: path for name, path in _loaded_with(library).items() if not _RUNTIME.match(name)}


def exports(libraries: Iterable[Path]) -> set[str]:
    """The names of the functions and variables that they define, without versions."""
    listing = _output("nm", "--dynamic", "--defined-only", *libraries)
    return set(re.findall(r"^[0-9a-f]+ [^A] ([^@\s]+)", listing, re.MULTILINE))


def private_names(library: Path, identity: bytes) -> Renaming:
    """Names for the dependencies of `library`, and their symbols, that no other library has.

    The host program's own Protobuf or libjpeg then never stands in for ours, nor ours for its. Two
    bundles get the same names, and so share one copy, only if their dependencies and their
    `identity` are the same.
    """
    bundled = dependencies(library)
    digest = hashlib.sha256(identity)
    for path in bundled.values():
        digest.update(path.read_bytes())
    tag = digest.hexdigest()[:6]
    runtimes = [path for name, path in _loaded_with(library).items() if name not in bundled]
    symbols = sorted(exports(bundled.values()) - exports(runtimes))
    return Renaming(
        {name: name.replace(".so", f"-tenon-{tag}.so", 1) for name in bundled},
        # patchelf keeps the old names too, so adding a prefix to them would cost half a megabyte.
        {name: f"TN_{tag}_{number}" for number, name in enumerate(symbols)},
    )


def install(
    source: Path,
    target: Path,
    *,
    search_path: str | None = None,
    soname: str | None = None,
    renaming: Renaming | None = None,
) -> None:
    """Writes a stripped copy that finds its libraries in `search_path`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # A running process may have the old file mapped, so it must not be written in place.
    target.unlink(missing_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755)
    _output("strip", "--strip-unneeded", target)
    renaming = renaming or Renaming()
    edits = []
    for old, new in renaming.libraries.items():
        edits += ["--replace-needed", old, new]
    if soname is not None:
        edits += ["--set-soname", soname]
    if search_path is not None:
        # Unlike RUNPATH, RPATH wins over LD_LIBRARY_PATH, where a real libtensorflow may be.
        edits += ["--force-rpath", "--set-rpath", search_path]
    if edits:
        _output("patchelf", *edits, target)
    if renaming.symbols:
        with tempfile.NamedTemporaryFile("w") as names:
            names.writelines(f"{old} {new}\n" for old, new in renaming.symbols.items())
            names.flush()
            _output("patchelf", "--rename-dynamic-symbols", names.name, target)


def install_with_dependencies(source: Path, target: Path, renaming: Renaming) -> None:
    """Installs a library under the SONAME `target.name`, with what it needs in tenon/ beside it."""
    for name, path in dependencies(source).items():
        # They find one another through the RPATH of the library that loads them. One of their own
        # would cost another copy of each one's string table.
        private = renaming.libraries[name]
        install(path, target.parent / "tenon" / private, soname=private, renaming=renaming)
    install(source, target, search_path="$ORIGIN/tenon", soname=target.name, renaming=renaming)
    # Unlike the loader, the linker uses a library's RPATH only for what that library names.
    named = _output("patchelf", "--print-needed", target).split()
    for name in dependencies(source):
        if renaming.libraries[name] not in named:
            _output("patchelf", "--add-needed", renaming.libraries[name], target)
