"""Copies shared libraries and programs so that they work wherever their folder is moved."""

import re
import shutil
import subprocess
from pathlib import Path

# Every machine has these, and a process must have only one of each.
_RUNTIME = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(
    source: Path,
    target: Path,
    *,
    search_path: str | None = None,
    soname: str | None = None,
    renamed: dict[str, str] | None = None,
) -> None:
    """Writes a stripped copy that finds its libraries, some `renamed`, in `search_path`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # A running process may have the old file mapped, so it must not be written in place.
    target.unlink(missing_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755)
    _output("strip", "--strip-unneeded", target)
    edits = []
    for old, new in (renamed or {}).items():
        edits += ["--replace-needed", old, new]
    if soname is not None:
        edits += ["--set-soname", soname]
    if search_path is not None:
        # Unlike RUNPATH, RPATH wins over LD_LIBRARY_PATH, where a real libtensorflow may be.
        edits += ["--force-rpath", "--set-rpath", search_path]
    if edits:
        _output("patchelf", *edits, target)


def install_with_dependencies(source: Path, target: Path, suffix: str) -> None:
    """Installs a library under the SONAME `target.name`, with what it needs in tenon/ beside it.

    Their SONAMEs get `suffix`, so that they never stand in for the host program's own copies. Two
    bundles that may meet in a process need different ones: a shared Protobuf aborts when the same
    messages are registered twice.
    """
    found = dict(re.findall(r"^\s*(\S+) => (/.*) \(0x", _output("ldd", source), re.MULTILINE))
    private = {
        name: name.replace(".so", f"-{suffix}.so", 1) for name in found if not _RUNTIME.match(name)
    }
    for name, private_name in private.items():
        install(
            Path(found[name]),
            target.parent / "tenon" / private_name,
            search_path="$ORIGIN",
            soname=private_name,
            renamed=private,
        )
    install(source, target, search_path="$ORIGIN/tenon", soname=target.name, renamed=private)
