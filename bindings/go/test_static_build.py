import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "examples/digits"


def output(*command, env=None):
    result = subprocess.run(command, cwd=DEMO, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_static_program_needs_no_library(tmp_path):
    program = tmp_path / "digits"
    output("go", "build", "-buildvcs=false", "-tags=tenon_static", "-ldflags=-s", "-o", program)
    segments = output("readelf", "--program-headers", program).split()
    assert "LOAD" in segments and not {"INTERP", "DYNAMIC"} & set(segments)
    rows = [line.split() for line in output(program, env={}).splitlines()[2:]]
    assert len(rows) == 10 and all(label == predicted for label, predicted, _ in rows)


def test_the_archive_defines_only_the_c_api():
    defined = output("nm", "-g", "--defined-only", "-j", ROOT / "dist/lib/libtenon.a").split()
    listed = (ROOT / "c_api/exports.txt").read_text().splitlines()
    assert set(defined) - {"tenon.o:"} == {name for name in listed if not name.startswith("#")}
