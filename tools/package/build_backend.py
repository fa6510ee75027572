"""The PEP 517 backend behind `pip install`."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

import install_tree
import notices
from install_tree import PROJECT, ROOT

_NAME = f"{PROJECT['name'].replace('-', '_')}-{PROJECT['version']}"
_PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"
_TAG = f"{_PYTHON}-{_PYTHON}{sys.abiflags}-{sysconfig.get_platform().replace('-', '_')}"
_PROGRAMS = {
    "bazel-bootstrap": "bazel",
    "binutils": "strip",
    "g++": "g++",
    "protobuf-compiler": "protoc",
}


def _missing_packages() -> list[str]:
    packages = (ROOT / "tools/package/apt-packages.txt").read_text().split()
    # Where there is no dpkg, only programs and Python's headers can be checked.
    installed = set(packages)
    if shutil.which("dpkg-query"):
        query = ["dpkg-query", "-W", "-f", "${Package} ${db:Status-Status}\n", *packages]
        listing = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
        installed = {package for package in packages if f"{package} installed" in listing}
    # These may come from elsewhere, and pip needs no virtual environment of ours.
    found = {package: shutil.which(program) is not None for package, program in _PROGRAMS.items()}
    found["python3-dev"] = Path(sysconfig.get_path("include"), "Python.h").exists()
    found["python3-venv"] = True
    return [package for package in packages if not found.get(package, package in installed)]


def _require_build_tools() -> None:
    if packages := _missing_packages():
        sudo = "sudo " if os.geteuid() != 0 else ""
        sys.exit(
            "Building Tenon needs packages that are not installed. On Debian 12, run:\n"
            f"  {sudo}apt-get update && {sudo}apt-get install {' '.join(packages)}"
        )


def _metadata() -> str:
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {PROJECT['name']}",
        f"Version: {PROJECT['version']}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in PROJECT["dependencies"]),
    ]
    for extra, requirements in PROJECT["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {each}; extra == "{extra}"' for each in requirements]
    return "\n".join(lines) + "\n"


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    info = Path(metadata_directory, f"{_NAME}.dist-info")
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(_metadata())
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: tenon\nRoot-Is-Purelib: false\nTag: {_TAG}\n"
    )
    scripts = "".join(f"{name} = {entry}\n" for name, entry in PROJECT["scripts"].items())
    (info / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")
    return info.name


def write_wheel(package: Path, directory: Path) -> str:
    """Returns the wheel's name."""
    directory.mkdir(parents=True, exist_ok=True)
    name = f"{_NAME}-{_TAG}.whl"
    with tempfile.TemporaryDirectory() as tree:
        # The GPU library finds CUDA where it was built, so it is no use on another machine.
        left_out = shutil.ignore_patterns("__pycache__", "libtenon_cuda.so")
        shutil.copytree(package, Path(tree, "tenon"), ignore=left_out)
        info = prepare_metadata_for_build_wheel(tree)
        Path(tree, info, "licenses").mkdir()
        Path(tree, "tenon", notices.FILE_NAME).rename(
            Path(tree, info, "licenses", notices.FILE_NAME)
        )
        record_name = f"{info}/RECORD"
        record = []
        with zipfile.ZipFile(
            directory / name, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
        ) as wheel:
            for path in sorted(path for path in Path(tree).rglob("*") if path.is_file()):
                data = path.read_bytes()
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                wheel.write(path, path.relative_to(tree))
                record.append(f"{path.relative_to(tree)},sha256={digest.decode()},{len(data)}\n")
            wheel.writestr(record_name, "".join(record) + f"{record_name},,\n")
    return name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    _require_build_tools()
    # pip may delete the source tree afterwards. Bazel's disk cache keeps the work all the same.
    with tempfile.TemporaryDirectory() as scratch:
        built = install_tree.build(Path(scratch, "output"))
        install_tree.write_python_package(built, Path(scratch, "tenon"))
        return write_wheel(Path(scratch, "tenon"), Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    listing = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True)
    name = f"{_NAME}.tar.gz"
    with (
        tarfile.open(Path(sdist_directory, name), "w:gz") as archive,
        tempfile.TemporaryDirectory() as scratch,
    ):
        for path in listing.stdout.decode().split("\0")[:-1]:
            archive.add(ROOT / path, f"{_NAME}/{path}")
        Path(scratch, "PKG-INFO").write_text(_metadata())
        archive.add(Path(scratch, "PKG-INFO"), f"{_NAME}/PKG-INFO")
    return name
