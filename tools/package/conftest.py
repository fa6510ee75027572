import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging_support import ROOT, output

# The compiler and Python themselves need these.
KEPT = {"binutils", "g++", "python3-dev", "python3-venv"}


@pytest.fixture(scope="session")
def packaged(tmp_path_factory):
    """A folder with the archive and the wheel, made from dist/."""
    folder = tmp_path_factory.mktemp("packaged")
    for what in ("archive", "wheel"):
        output(sys.executable, ROOT / "tools/package/distribute.py", what, folder)
    return folder


@pytest.fixture(scope="session")
def prefix(packaged, tmp_path_factory):
    """The archive, unpacked."""
    folder = tmp_path_factory.mktemp("moved")
    output("tar", "-xf", *packaged.glob("*.tar.gz"), "-C", folder, "--strip-components=1")
    return folder


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """A Git repository of the working tree, with any changes that are not yet committed."""
    folder = tmp_path_factory.mktemp("clone")
    listed = output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0")[:-1]:
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@invalid", "-c", "commit.gpgsign=0"]
    for command in (["init"], ["add", "--all"], [*identity, "commit", "--message=Copy"]):
        output("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """Runs a command where the checkout, the build's packages and their libraries are absent."""
    if not shutil.which("dpkg-query"):
        pytest.skip("only dpkg can say which files to hide")
    packages = set((ROOT / "tools/package/apt-packages.txt").read_text().split()) - KEPT
    listed = subprocess.run(["dpkg-query", "-L", *packages], capture_output=True, text=True).stdout
    files = {Path(line) for line in listed.splitlines() if line.startswith("/usr/")}
    files |= {path.resolve() for path in files if path.suffix == ".so"}
    files |= set(Path("/usr/lib").glob("*/libjpeg.so*"))  # Its package only points at another.
    folder = tmp_path_factory.mktemp("bare")
    (folder / "scratch").mkdir()
    (folder / "files").write_text("".join(f"{path}\0" for path in files if not path.is_dir()))
    enter = ["unshare", "--user", "--map-root-user", "--mount", ROOT / "tools/package/bare_root.sh"]
    enter += [folder / "scratch", folder / "files", ROOT]
    # Nothing may lead back to dist/ or to the development environment.
    enter += ["env", "-u", "PYTHONPATH", "-u", "LD_LIBRARY_PATH", "-u", "CGO_CPPFLAGS"]
    tried = subprocess.run([*enter, "true"], capture_output=True, text=True)
    if tried.returncode != 0:
        pytest.skip(f"this machine allows no private mounts: {tried.stderr}")

    def run(*command, cwd=folder, **environment):
        return output(*enter, *command, cwd=cwd, **{"PKG_CONFIG_PATH": ""} | environment)

    return run
