"""Builds with Bazel and lays out the result. As a script, it writes dist/."""

import compileall
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path
from typing import Any

import elf
import notices
import pybind11

ROOT = Path(__file__).resolve().parents[2]
PROJECT: dict[str, Any] = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

NATIVE_FOLDERS = ("bin", "include", "lib", "share")

_TENSORFLOW_VERSION = "2.19.1"
_SONAME = "libtensorflow.so.2"
_STUB_SONAME = "libtensorflow_framework.so.2"
# The loader must not mistake the Python package's copy for a libtensorflow, or the reverse.
_PYTHON_SONAME = "libtenon-python.so"

# Paths in bazel-bin.
_LIBRARY = Path("c_api", _SONAME)
_STUB = Path("c_api", _STUB_SONAME)
_ARCHIVE = Path("c_api/libtenon.a")
_COMMAND = Path("bindings/cli/tenon")
_EXTENSION = Path("bindings/python/_native.so")
_PRODUCTS = (_LIBRARY, _STUB, _ARCHIVE, _COMMAND, _EXTENSION)
LABELS = [f"//{path.parent}:{path.name}" for path in _PRODUCTS]

_PKG_CONFIG = """\
prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/include

Name: {name}
Description: {description}
Version: {version}
Cflags: -I${{includedir}}
Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} -l{name}
Libs.private: -lstdc++ -lm -lpthread
"""


def build(output_base: Path | None = None) -> Path:
    """Builds the products and returns bazel-bin.

    With an `output_base`, it leaves no server running and nothing in the source tree.
    """
    environment = os.environ | {
        "TENON_PYTHON_INCLUDE": sysconfig.get_path("include"),
        "TENON_PYBIND11_INCLUDE": pybind11.get_include(),
    }
    command = ["bazel", "build"]
    links = ROOT
    if output_base is not None:
        links = output_base.parent
        command = ["bazel", "--batch", f"--output_base={output_base}", "build"]
        command += [
            f"--symlink_prefix={links}/bazel-",
            "--experimental_no_product_name_out_symlink",
        ]
    command += ["--show_result=0", "--show_progress_rate_limit=2", *LABELS]
    if subprocess.run(command, cwd=ROOT, env=environment).returncode != 0:
        sys.exit("The build failed; the first error above says why.")
    return links / "bazel-bin"


def _private_names(built: Path) -> elf.Renaming:
    # Two copies that share a Protobuf must define the same messages; see proto/runtime.h.
    messages = b"".join(path.read_bytes() for path in sorted(ROOT.glob("proto/*.proto")))
    return elf.private_names(built / _LIBRARY, messages)


def write_native_tree(built: Path, prefix: Path) -> None:
    """Writes the NATIVE_FOLDERS."""
    lib = prefix / "lib"
    elf.install_with_dependencies(built / _LIBRARY, lib / _SONAME, _private_names(built))
    elf.install(built / _STUB, lib / _STUB_SONAME)
    (lib / "libtensorflow.so").symlink_to(_SONAME)
    (lib / "libtenon.so").symlink_to(_SONAME)
    (lib / "libtensorflow_framework.so").symlink_to(_STUB_SONAME)
    shutil.copyfile(built / _ARCHIVE, lib / _ARCHIVE.name)
    (lib / "libtensorflow.a").symlink_to(_ARCHIVE.name)

    (lib / "pkgconfig").mkdir()
    for name, version in (("tenon", PROJECT["version"]), ("tensorflow", _TENSORFLOW_VERSION)):
        text = _PKG_CONFIG.format(name=name, description=PROJECT["description"], version=version)
        (lib / "pkgconfig" / f"{name}.pc").write_text(text)

    (lib / "cmake/tenon").mkdir(parents=True)
    for template in (ROOT / "tools/package/cmake").iterdir():
        text = template.read_text().replace("@VERSION@", PROJECT["version"])
        (lib / "cmake/tenon" / template.name).write_text(text)

    (prefix / "share/doc/tenon").mkdir(parents=True)
    text = notices.text(elf.dependencies(built / _LIBRARY), with_python=False)
    (prefix / "share/doc/tenon" / notices.FILE_NAME).write_text(text)

    shutil.copytree(ROOT / "c_api/include", prefix / "include")
    elf.install(built / _COMMAND, prefix / "bin/tenon", search_path="$ORIGIN/../lib")


def write_python_package(built: Path, package: Path) -> None:
    """Writes the self-contained package `tenon`, with the library and the command inside it."""
    sources = ROOT / "bindings/python/tenon"
    shutil.copytree(sources, package, ignore=shutil.ignore_patterns("__pycache__"))
    # The Python messages are defined by the same files as the library's.
    not_protos = shutil.ignore_patterns("*.bazel", "*.bzl")
    shutil.copytree(ROOT / "proto", package / "_messages/proto", ignore=not_protos)
    renaming = _private_names(built)
    renaming.libraries[_SONAME] = _PYTHON_SONAME
    # Or a libtensorflow that was loaded globally would get the extension's calls.
    renaming.symbols |= {name: f"TN_python_{name}" for name in elf.exports([built / _LIBRARY])}
    elf.install_with_dependencies(built / _LIBRARY, package / "lib" / _PYTHON_SONAME, renaming)
    extension = package / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    elf.install(built / _EXTENSION, extension, search_path="$ORIGIN/lib", renaming=renaming)
    command = package / "bin/tenon"
    elf.install(built / _COMMAND, command, search_path="$ORIGIN/../lib", renaming=renaming)
    text = notices.text(elf.dependencies(built / _LIBRARY), with_python=True)
    (package / notices.FILE_NAME).write_text(text)


def write_dist(built: Path, dist: Path) -> None:
    for folder in (*NATIVE_FOLDERS, "python"):
        shutil.rmtree(dist / folder, ignore_errors=True)
    write_native_tree(built, dist)
    write_python_package(built, dist / "python/tenon")
    # As pip does for a wheel. Where Python may not write bytecode, every import would compile.
    compileall.compile_dir(dist / "python", quiet=1)


if __name__ == "__main__":
    write_dist(build(), ROOT / "dist")
