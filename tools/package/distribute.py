"""Makes the archive or the wheel from dist/, or installs it. `./dev` calls it after a build."""

import argparse
import os
import platform
import shutil
import sys
import tarfile
from pathlib import Path

from build_backend import write_wheel
from install_tree import NATIVE_FOLDERS, PROJECT, ROOT

DIST = ROOT / "dist"


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member


def write_archive(directory: Path) -> Path:
    name = f"tenon-{PROJECT['version']}-linux-{platform.machine()}"
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{name}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for folder in NATIVE_FOLDERS:
            archive.add(DIST / folder, f"{name}/{folder}", filter=_without_owner)
    return path


def _replace(source: Path, target: Path) -> None:
    """A running program keeps the old file, and a starting one finds the old or the new, whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name}.new")
    temporary.unlink(missing_ok=True)
    shutil.copy(source, temporary, follow_symlinks=False)
    temporary.replace(target)


def install(prefix: Path) -> None:
    lib = prefix / "lib"
    others = sorted(lib.glob("libtensorflow*"))
    if others and not (lib / "tenon").is_dir():
        sys.exit(
            f"{others[0]} is not Tenon's, and installing here would overwrite that libtensorflow. "
            "Remove it first, or give another prefix: ./dev install PREFIX"
        )
    files = [
        path.relative_to(DIST)
        for folder in NATIVE_FOLDERS
        for path in (DIST / folder).rglob("*")
        if not path.is_dir()
    ]
    os.umask(0o022)
    # What the library needs goes in before it, and what the old one needed goes out after it.
    for path in sorted(files, key=lambda path: not path.is_relative_to("lib/tenon")):
        _replace(DIST / path, prefix / path)
    for path in (lib / "tenon").iterdir():
        if path.is_file() and path.relative_to(prefix) not in files:
            path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["archive", "wheel", "install"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    try:
        if arguments.what == "archive":
            print(write_archive(folder))
        elif arguments.what == "wheel":
            print(folder / write_wheel(DIST / "python/tenon", folder))
        else:
            install(folder)
            print(f"Installed Tenon {PROJECT['version']} in {folder}")
    except OSError as error:
        sys.exit(f"Cannot write to {folder}: {error}")


if __name__ == "__main__":
    main()
