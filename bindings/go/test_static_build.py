import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "examples/digits"
BUILD = ["go", "build", "-buildvcs=false", "-tags=tenon_static", "-ldflags=-s", "-o"]


def output(*command, env=None, cwd=DEMO):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_static_program_needs_no_library(tmp_path):
    program = tmp_path / "digits"
    output(*BUILD, program)
    segments = output("readelf", "--program-headers", program).split()
    assert "LOAD" in segments and not {"INTERP", "DYNAMIC"} & set(segments)
    rows = [line.split() for line in output(program, env={}).splitlines()[2:]]
    assert len(rows) == 10 and all(label == predicted for label, predicted, _ in rows)


def test_the_archive_defines_only_the_c_api():
    defined = output("nm", "-g", "--defined-only", "-j", ROOT / "dist/lib/libtenon.a").split()
    listed = (ROOT / "c_api/exports.txt").read_text().splitlines()
    assert set(defined) - {"tenon.o:"} == {name for name in listed if not name.startswith("#")}


EMBEDDING_PROGRAM = """package main

import (
	"embed"
	"fmt"

	tf "tenon"
)

//go:embed model
var files embed.FS

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	model := must(tf.LoadSavedModelFS(files, "model", []string{"serve"}, nil))
	inputs := map[string]*tf.Tensor{"word": must(tf.Scalar("pear"))}
	fmt.Println(must(model.Run("serving_default", inputs))["price"].Value())
}
"""


def test_it_serves_an_embedded_model_alone_in_a_read_only_root(tmp_path):
    (root := tmp_path / "root").mkdir()
    enter = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    read_only = "mount --bind $0 $0 && mount -o remount,bind,ro $0"
    if subprocess.run([*enter, read_only, root], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no private mounts")
    shutil.copytree(ROOT / "tests/models/vocabulary", tmp_path / "model")
    (tmp_path / "main.go").write_text(EMBEDDING_PROGRAM)
    requirement = f"require tenon v0.0.0\nreplace tenon => {ROOT}/bindings/go\n"
    (tmp_path / "go.mod").write_text(f"module embedded\ngo 1.19\n{requirement}")
    output(*BUILD, root / "serve", cwd=tmp_path)
    assert output(*enter, f"{read_only} && unshare --root=$0 /serve", root) == "20\n"
