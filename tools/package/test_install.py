"""What `./dev build` and pip produce, used from outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "examples/digits/model"


def output(*command, **environment):
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    moved = tmp_path_factory.mktemp("moved")
    for folder in ("bin", "include", "lib"):
        shutil.copytree(ROOT / "dist" / folder, moved / folder, symlinks=True)
    return moved


def test_the_library_exports_exactly_what_the_headers_declare(prefix):
    headers = "".join(path.read_text() for path in (prefix / "include").rglob("*.h"))
    declared = re.findall(r"^TF_CAPI_EXPORT [^(]*?(\w+)\(", headers, re.MULTILINE)
    exported = output("nm", "-D", "--defined-only", "-j", prefix / "lib/libtensorflow.so").split()
    assert set(exported) - {"VERS_1.0"} == {f"{name}@@VERS_1.0" for name in declared}
    assert "[libtensorflow.so.2]" in output("readelf", "-d", prefix / "lib/libtenon.so")


def test_it_needs_only_the_c_and_cpp_runtimes(prefix):
    found = re.findall(r"(\S+) => (\S+)", output("ldd", "-r", prefix / "bin/tenon"))
    outside = {name.split(".")[0] for name, path in found if not path.startswith(str(prefix))}
    assert outside <= {"libc", "libm", "libpthread", "libgcc_s", "libstdc++"}
    assert "pixels" in output(prefix / "bin/tenon", "show", MODEL)


def test_each_c_header_is_c99_and_stands_alone(prefix):
    include = prefix / "include"
    skipped = ("owned.h", "c_api_macros.h")  # One is C++, and the other declares nothing.
    headers = [path for path in include.rglob("*.h") if path.name not in skipped]
    assert len(headers) >= 10
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc"]
    output("cc", *flags, "-I", include, *headers)


@pytest.mark.parametrize(
    ("package", "extra"), [("tenon", []), ("tensorflow", ["-ltensorflow_framework"])]
)
def test_a_c_program_builds_through_pkg_config(prefix, tmp_path, package, extra):
    search_path = str(prefix / "lib/pkgconfig")
    flags = output("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=search_path).split()
    program = tmp_path / "predict"
    output("cc", "-std=c99", ROOT / "examples/c/predict.c", "-o", program, *flags, *extra)
    assert output(program, MODEL) == "1\n"


def test_pip_installs_the_package_and_the_command(tmp_path):
    options = ["--no-build-isolation", "--no-deps", "--no-index", "--target", tmp_path]
    output(sys.executable, "-m", "pip", "install", *options, ROOT)
    path = {"PYTHONPATH": str(tmp_path)}
    where = """import tenon, importlib.metadata
print(tenon.__file__, tenon.__version__, importlib.metadata.version("tenon-runtime"))"""
    file, library_version, package_version = output(sys.executable, "-c", where, **path).split()
    assert Path(file).is_relative_to(tmp_path)
    assert library_version == package_version
    assert "predicted" in output(sys.executable, MODEL.parent / "predict.py", **path)
    assert "pixels" in output(tmp_path / "bin/tenon", "show", MODEL, **path)
    assert not list(tmp_path.rglob("libtensorflow*"))


def test_the_library_and_the_python_package_share_a_process():
    script = f"import ctypes, tenon; ctypes.CDLL({str(ROOT / 'dist/lib/libtensorflow.so.2')!r})"
    assert output(sys.executable, "-c", script) == ""
