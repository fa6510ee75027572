"""The archive, the wheel, `./dev install` and pip, used from outside the checkout."""

import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from packaging_support import ROOT, output

MODEL = ROOT / "examples/digits/model"
DISTRIBUTE = ROOT / "tools/package/distribute.py"


@pytest.fixture
def examples(clone):
    return clone / "examples"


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


def test_the_library_with_all_that_it_needs_is_under_15_mb(prefix):
    loaded = re.findall(r"=> (\S+)", output("ldd", prefix / "bin/tenon"))
    ours = [Path(path) for path in loaded if path.startswith(str(prefix))]
    assert len(ours) > 5
    assert sum(path.stat().st_size for path in ours) < 15_000_000


def test_the_notices_cover_every_library(prefix, packaged):
    with zipfile.ZipFile(*packaged.glob("*.whl")) as wheel:
        name = next(name for name in wheel.namelist() if ".dist-info/licenses/" in name)
        for_wheel = wheel.read(name).decode()
    assert "pybind11 (BSD" in for_wheel
    for text in (for_wheel, (prefix / "share/doc/tenon/THIRD_PARTY_NOTICES.txt").read_text()):
        assert "licence unknown" not in text and "The build machine lacks" not in text
        assert "Mozilla Public License Version 2.0" in text
        glue = (ROOT / "third_party/BUILD.bazel").read_text()
        for name in set(re.findall(r'^    (?:name = )?"(\w+)"', glue, re.MULTILINE)) - {
            "arm64",
            "catch2",
        }:
            assert re.search(rf"^=+\n.*{name}.*\n=+$", text, re.MULTILINE | re.IGNORECASE), name


def test_the_bare_root_lacks_the_development_packages(bare):
    script = "ls /usr/include/google/protobuf/*.h /usr/lib/*/libprotobuf.so.*.* $0/dev || true"
    assert bare("sh", "-c", script, ROOT) == ""


@pytest.mark.parametrize(
    ("package", "extra"), [("tenon", ""), ("tensorflow", "-ltensorflow_framework")]
)
def test_c_builds_through_pkg_config(bare, prefix, examples, tmp_path, package, extra):
    script = f"""cc -std=c99 $0/c/predict.c -o predict $(pkg-config --cflags --libs {package}) \
        {extra} && ./predict $0/digits/model"""
    search = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    assert bare("sh", "-c", script, examples, cwd=tmp_path, **search) == "1\n"


def test_c_builds_statically(bare, prefix, examples, tmp_path):
    script = """cc -static -s $0/c/predict.c -o predict \
        $(pkg-config --static --cflags --libs tenon) && ./predict $0/digits/model"""
    search = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    assert bare("sh", "-c", script, examples, cwd=tmp_path, **search) == "1\n"


def test_c_builds_through_cmake(bare, prefix, examples, tmp_path):
    script = """cmake -S $0/c -B . -DCMAKE_PREFIX_PATH=$1 >&2 && cmake --build . >&2 &&
        ./predict $0/digits/model"""
    assert bare("sh", "-c", script, examples, prefix, cwd=tmp_path) == "1\n"


def test_a_new_go_module_uses_a_clone(bare, prefix, clone, examples, tmp_path):
    shutil.copytree(examples / "digits", tmp_path, dirs_exist_ok=True)
    (tmp_path / "go.mod").unlink()
    script = """go mod init app && go mod edit -replace tenon=$0/bindings/go && go mod tidy &&
        go run -buildvcs=false ."""
    settings = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"), "GOPROXY": "off"}
    assert "predicted" in bare("sh", "-c", script, clone, cwd=tmp_path, **settings)


def test_the_wheel_is_self_contained(bare, packaged, examples, tmp_path):
    python = tmp_path / "bin/python"
    output(Path(sys.executable).resolve(), "-m", "venv", "--without-pip", tmp_path)
    install = ["install", "--no-index", "--no-deps", "--no-compile", *packaged.glob("*.whl")]
    output(sys.executable, "-m", "pip", "--python", python, *install, PYTHONPATH="")
    (site,) = tmp_path.glob("lib/python*/site-packages")
    for name in ("numpy", "numpy.libs", "ml_dtypes"):
        shutil.copytree(Path(sysconfig.get_path("platlib"), name), site / name)
    assert "predicted" in bare(python, examples / "digits/predict.py")
    command = ["tenon", "show", examples / "digits/model"]
    assert "pixels" in bare(*command, PATH=f"{tmp_path}/bin:/usr/sbin:/usr/bin:/sbin:/bin")
    assert not list(site.rglob("libtensorflow*"))


def test_installing_again_leaves_nothing_stale(tmp_path):
    prefix = tmp_path / "my prefix"
    output(sys.executable, DISTRIBUTE, "install", prefix)
    stale, other = prefix / "lib/tenon/libprotobuf-tenon-000000.so.32", prefix / "lib/libother.so"
    stale.touch()
    other.touch()
    output(sys.executable, DISTRIBUTE, "install", prefix)
    assert other.exists() and not stale.exists()
    assert (prefix / "lib/libtenon.so").is_symlink()
    assert "pixels" in output(prefix / "bin/tenon", "show", MODEL)
    search = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(output("pkg-config", "--cflags", "--libs", "tenon", **search))
    output("cc", ROOT / "examples/c/predict.c", "-o", tmp_path / "predict", *flags)
    assert str(prefix) in output("ldd", tmp_path / "predict")
    assert output(tmp_path / "predict", MODEL) == "1\n"


def test_installing_spares_another_libtensorflow(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libtensorflow.so.2").write_text("theirs")
    command = [sys.executable, DISTRIBUTE, "install", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "libtensorflow.so.2 is not Tenon's" in result.stderr
    assert [path.read_text() for path in tmp_path.glob("*/*")] == ["theirs"]


def pip_install(source, target):
    options = ["--no-build-isolation", "--no-deps", "--no-index", "--target", target]
    return [sys.executable, "-m", "pip", "install", *options, source]


def test_pip_builds_from_a_git_address(clone, tmp_path):
    # Bazel's disk cache holds all that this compiles.
    output(*pip_install(f"git+file://{clone}", tmp_path))
    path = {"PYTHONPATH": str(tmp_path)}
    where = """import tenon, importlib.metadata
print(tenon.__file__, tenon.__version__, importlib.metadata.version("tenon-runtime"))"""
    file, library_version, package_version = output(sys.executable, "-c", where, **path).split()
    assert Path(file).is_relative_to(tmp_path)
    assert library_version == package_version
    assert "predicted" in output(sys.executable, MODEL.parent / "predict.py", **path)
    assert "pixels" in output(tmp_path / "bin/tenon", "show", MODEL, **path)


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="there is no dpkg")
def test_pip_gives_the_command_that_installs_what_is_missing(clone, tmp_path, monkeypatch):
    entries = Path("/var/lib/dpkg/status").read_text().split("\n\n")
    kept = [entry for entry in entries if not re.match(r"Package: lib(gif|re2)-dev\n", entry)]
    (tmp_path / "status").write_text("\n\n".join(kept))
    monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path))
    result = subprocess.run(pip_install(clone, tmp_path / "site"), capture_output=True, text=True)
    assert result.returncode != 0
    assert "apt-get install libgif-dev libre2-dev\n" in result.stderr
    assert "Traceback" not in result.stderr
