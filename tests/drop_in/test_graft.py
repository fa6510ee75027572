"""The test suite of graft, a packaging of TensorFlow's Go binding, on our library and headers."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

DIST = Path(__file__).parents[2] / "dist"
GRAFT = "github.com/wamuir/graft"
# For where the newest version cannot be asked for.
NEWEST_KNOWN = "v0.10.0"
# One Protobuf for all versions, so that it is compiled once.
GO_MOD = "module client\n\ngo 1.19\n\nrequire google.golang.org/protobuf v1.34.2\n"
# Nearly all the time goes to compiling generated code.
QUICKLY = [
    f"-gcflags={host}/...=-N -l -dwarf=false" for host in ("github.com", "google.golang.org")
]
QUICKLY += ["-ldflags=-s -w"]


def go(folder, *arguments):
    search_paths = {
        "C_INCLUDE_PATH": str(DIST / "include"),
        "LIBRARY_PATH": str(DIST / "lib"),
        "LD_LIBRARY_PATH": str(DIST / "lib"),
    }
    environment = os.environ | search_paths | {"GOFLAGS": "-mod=mod", "CGO_ENABLED": "1"}
    return subprocess.run(
        ["go", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )


def fetch(folder, *versions):
    """Makes `folder` a module that requires the first version that can be had."""
    (folder / "go.mod").write_text(GO_MOD)
    for version in versions:
        fetched = go(folder, "get", f"{GRAFT}@{version}")
        if fetched.returncode == 0:
            fetched = go(folder, "mod", "download", GRAFT, "google.golang.org/protobuf")
        if fetched.returncode == 0:
            return
    pytest.skip(f"graft {versions[0]} cannot be fetched: {fetched.stderr.strip()[-200:]}")


@pytest.mark.parametrize("versions", [["v0.7.0"], ["latest", NEWEST_KNOWN]], ids=lambda v: v[0])
def test_its_suite_passes(tmp_path, versions):
    fetch(tmp_path, *versions)
    has_tests = "{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}"
    packages = go(tmp_path, "list", "-e", "-f", has_tests, f"{GRAFT}/...").stdout.split()
    result = go(tmp_path, "test", "-json", "-count=1", "-vet=off", *QUICKLY, *packages)
    events = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    printed = "".join(event.get("Output", "") for event in events)
    assert result.returncode == 0, result.stderr + printed
    outcomes = Counter(event["Action"] for event in events if "/" not in event.get("Test", "/"))
    assert outcomes["pass"] >= 66
    assert outcomes["skip"] == 0


def test_an_old_version_compiles(tmp_path):
    fetch(tmp_path, "v0.1.2")
    result = go(tmp_path, "build", *QUICKLY, f"{GRAFT}/tensorflow")
    assert result.returncode == 0, result.stderr
