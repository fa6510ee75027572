"""Tenon beside real libtensorflow. Each library runs in a process of its own."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from tour import SCENARIOS

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
OURS = ROOT / "dist"
MODEL = ROOT / "examples/digits/model"
exports = runpy.run_path(str(ROOT / "tools/exports.py"))
provision = runpy.run_path(str(ROOT / "tools/real_libtensorflow.py"))

# The libraries differ in these by design, so the native tests cover them.
NOT_COMPARED = """TF_LoadLibrary TF_GetOpList TF_RegisterFilesystemPlugin TF_NewServer
    TF_ServerStart TF_ServerStop TF_ServerJoin TF_ServerTarget TFE_ContextSetServerDef
    TF_LoadPluggableDeviceLibrary TF_DeletePluggableDeviceLibraryHandle
    TF_GraphImportGraphDefWithResultsNoSerialization""".split()


def run(*command, library=None):
    settings = {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
    if library:
        settings["LD_LIBRARY_PATH"] = str(library / "lib")
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def symbols(library):
    names = run("nm", "-D", "--defined-only", "-j", library).stdout.split()
    return set(names) - {"VERS_1.0"}


def tour(prefix, folder):
    record = folder / "record.json"
    run(sys.executable, HERE / "tour.py", prefix / "lib/libtensorflow.so.2", record, library=prefix)
    report = json.loads(record.read_text())
    assert report["is_tenon"] == (prefix == OURS)
    return report


@pytest.fixture(scope="module")
def real():
    try:
        return provision["prefix"]()
    except provision["Unavailable"] as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def our_tour(tmp_path_factory):
    return tour(OURS, tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def real_tour(real, tmp_path_factory):
    return tour(real, tmp_path_factory.mktemp("real"))


@pytest.fixture(scope="module")
def promised():
    path = ROOT.parent / "shared/specs/c-api-symbols.txt"
    if not path.exists():
        pytest.skip(f"{path} is not there")
    return {line for line in path.read_text().splitlines() if line.startswith("TF")}


def test_the_library_exports_exactly_the_checked_in_list():
    listed = {f"{name}@@VERS_1.0" for name in exports["listed"]()}
    exported = symbols(OURS / "lib/libtensorflow.so.2")
    vanished, unlisted = sorted(listed - exported), sorted(exported - listed)
    assert not vanished
    assert not unlisted, "if they are meant to be public, run tools/exports.py"


def test_the_list_has_all_that_clients_of_libtensorflow_use(promised):
    assert len(promised) == 299
    assert not promised - exports["listed"]()


def test_the_tour_calls_all_that_clients_use(promised, our_tour):
    assert promised - set(our_tour["called"]) == set(NOT_COMPARED)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_both_libraries_give_the_same_answers(scenario, our_tour, real_tour):
    ours, theirs = our_tour["records"][scenario], real_tour["records"][scenario]
    assert theirs[-1][0] != "exception", theirs[-1][1]
    assert ours == theirs


def test_tensorflow_runs_what_tenon_exports(real, tmp_path):
    def exchange(prefix, action):
        library = prefix / "lib/libtensorflow.so.2"
        command = (sys.executable, HERE / "exchange.py", library, action, tmp_path)
        return json.loads(run(*command, library=prefix).stdout)

    ours = exchange(OURS, "write")
    assert len(ours) >= 10
    assert exchange(real, "read") == ours
    assert exchange(OURS, "read") == ours


@pytest.mark.parametrize("libraries", [["tensorflow"], ["tensorflow", "tensorflow_framework"]])
def test_a_program_linked_against_libtensorflow_needs_only_a_new_path(real, tmp_path, libraries):
    program = tmp_path / "client"
    flags = [f"-I{real}/include", f"-L{real}/lib", f"-Wl,-rpath-link,{real}/lib"]
    flags += ["-Wl,--no-as-needed", *(f"-l{name}" for name in libraries), "-ldl"]
    run("cc", "-std=c11", HERE / "client.c", "-o", program, *flags)
    answers = [
        "factorial/Exit_1: is_list 0, type 4",
        "6! = 720",
        "digit 1",
        "MORE THAN THE 22 BYTES THAT FIT IN A CELL!",
    ]
    assert run(program, MODEL, library=real).stdout.splitlines() == ["TensorFlow", *answers]
    swapped = run(program, MODEL, library=OURS)
    assert swapped.stdout.splitlines() == ["Tenon", *answers]
    assert swapped.stderr == ""
