import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
SAMPLER, LEGACY, FROZEN = (
    ROOT / "tests/models" / name for name in ("sampler", "legacy", "frozen.pb")
)


def tenon(*arguments, stdin=""):
    command = [ROOT / "dist/bin/tenon", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def output(*arguments, stdin=""):
    result = tenon(*arguments, stdin=stdin)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def failure(*arguments):
    result = tenon(*arguments)
    assert result.returncode == 1
    assert result.stderr.startswith("tenon: ")
    return result.stderr


def run(*arguments, stdin=""):
    return json.loads(output("run", *arguments, stdin=stdin))


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_usage():
    assert "bench" in output("--help")
    assert "NAME=FILE.npy" in output("run", "--help")
    assert output("--version").startswith("tenon ")
    for arguments in [(), ("frobnicate",), ("run",), ("bench", SAMPLER, "--runs", "0")]:
        assert tenon(*arguments).returncode == 2


def test_show_lists_a_checkpoint(tmp_path):
    prefix = SAMPLER / "variables/variables"
    (tmp_path / "checkpoint").write_text(f'model_checkpoint_path: "{prefix}"')
    for path in (prefix, f"{prefix}.index", f"{prefix}.data-00000-of-00001", tmp_path):
        shown = rows(output("show", path))
        assert shown[0] == ["checkpoint", str(prefix)]
        assert ["weights/.ATTRIBUTES/VARIABLE_VALUE", "float32[3,2]"] in shown
    assert "not a checkpoint" in failure("show", tmp_path / "checkpoint")


def test_show():
    shown = rows(output("show", LEGACY))
    assert ["tags:", "serve"] in shown
    assert ["tags:", "eval,cpu"] in shown
    assert ["input", "x", "float32[?]", "x:0"] in shown
    assert ["input", "s/indices", "int64[?,2]", "sparse/indices:0"] in shown
    assert rows(output("show", LEGACY, "-s", "scores"))[:2] == [
        ["tags:", "eval,cpu"],
        ["signature", "scores"],
    ]
    assert ["output", "y", "float32[?,2]", "y:0"] in rows(output("show", FROZEN))


def test_names_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "saved_model.pbtxt").write_text(
        r'meta_graphs { meta_info_def { tags: "\033[2J" } }'
    )
    assert output("show", tmp_path).startswith(r"tags: \x1b[2J")


def test_check():
    assert ["serving_default", "ok"] in rows(output("check", SAMPLER))
    assert ["serving_default", "ok"] in rows(output("check", FROZEN))
    assert ["scores", "ok"] in rows(output("check", LEGACY, "--tags", "cpu,eval"))
    result = tenon("check", LEGACY)
    assert result.returncode == 1
    assert ["callback", "unsupported", "ops:", "EagerPyFunc,", "PyFunc"] in rows(result.stdout)
    assert ["serving_default", "ok"] in rows(result.stdout)
    assert "no tensor gone:0" in result.stdout


def test_ways_to_give_inputs(tmp_path):
    expected = {"largest": [1], "y": [[9.5, 11.5]]}
    np.save(tmp_path / "a=b.npy", np.ones((1, 3)))
    (tmp_path / "x.json").write_text("[[1, 1, 1]]")
    (tmp_path / "all.json").write_bytes(b'\xef\xbb\xbf{\r\n"x": [[1, 1, 1]]\r\n}\r\n')
    for arguments in [
        ["x=[[1, 1, 1]]"],
        ["-i", "x=[[1, 1, 1]]"],
        ['{"x": [[1, 1, 1]]}'],
        [tmp_path / "a=b.npy"],
        [f"x={tmp_path}/a=b.npy"],
        [f"x={tmp_path}/x.json"],
        [tmp_path / "all.json"],
    ]:
        assert run(SAMPLER, *arguments) == expected
    assert run(SAMPLER, "-", stdin='{"x": [[1, 1, 1]]}') == expected
    assert run(SAMPLER, "-s", "subtract", "-i", "a=[5]", "-i", "b=[1]") == {"difference": [4]}
    assert run(SAMPLER, "--output", "y", "x=[]", "--no-optimize", "--threads", "1") == {"y": []}
    assert run(LEGACY, "--tags", "eval,cpu", "x=[1]") == {"y": [2]}


def test_frozen_graph():
    assert run(FROZEN, "x=[[1, 0]]") == {"y": [[3, 4]]}
    assert run(FROZEN, "x=[[1, 0]]", "--output", "product:0") == {"product": [[1, 2]]}


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", [[True], [False]]),
        ("int8", -128),
        ("int64", [-(2**63), 2**63 - 1]),
        ("uint64", [2**64 - 1]),
        ("float16", [0.5, -2.0]),
        ("bfloat16", [1.5]),
        ("float32", [0.1, 1e30, "NaN", "Infinity", "-Infinity"]),
        ("float64", [0.1234567890123456, 5e-324]),
        ("complex64", [[1.0, -2.0], [0.5, 0.0]]),
        ("string", ["", 'é"\n', "NaN", {"b64": "/w=="}, {"b64": "//4="}, {"b64": "//79"}]),
        ("int32", [[], []]),
    ],
)
def test_json_round_trip(dtype, value):
    assert run(SAMPLER, "-s", f"echo_{dtype}", f"x={json.dumps(value)}") == {"y": value}


def echo_npy(folder, dtype, array):
    np.save(folder / "x.npy", array)
    output("run", SAMPLER, "-s", f"echo_{dtype}", folder / "x.npy", "-o", folder / "out")
    return np.load(folder / "out/y.npy")


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int16", "int64", "float16", "float32", "complex128"]
)
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("axis_order", "CF")
def test_npy_round_trip(tmp_path, dtype, byte_order, axis_order):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    stored = array.astype(array.dtype.newbyteorder(byte_order), order=axis_order)
    np.testing.assert_array_equal(echo_npy(tmp_path, dtype, stored), array, strict=True)


def test_npy_scalars_empties_and_strings(tmp_path):
    assert echo_npy(tmp_path, "int32", np.float64(3)).tolist() == 3
    assert echo_npy(tmp_path, "float32", np.zeros((0, 2), "f4")).shape == (0, 2)
    assert echo_npy(tmp_path, "bfloat16", np.float32([1.5])).tolist() == [1.5]
    texts = ["", "aé", "€😀"]
    encoded = [text.encode() for text in texts]
    for array in (np.array(texts), np.array(texts, ">U2"), np.array(encoded)):
        assert echo_npy(tmp_path, "string", array).tolist() == encoded


def test_output_names_become_plain_file_names(tmp_path):
    inputs = ["s/indices=[[0, 3]]", "s/values=[2]", "s/dense_shape=[1, 4]"]
    output("run", LEGACY, "-s", "sparse", *inputs, "-o", tmp_path)
    assert np.load(tmp_path / "negated_values.npy").tolist() == [-2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "absent"], ["absent"]),
        (["show", "absent.pb"], ["absent.pb", "No such file"]),
        (["run", LEGACY, "-t", "train"], ["train", "serve", "eval"]),
        (["run", SAMPLER, "-s", "typo"], ["typo", "serving_default"]),
        (["show", SAMPLER, "-s", "typo"], ["typo", "serving_default"]),
        (["run", SAMPLER], ["'x' is missing"]),
        (["run", SAMPLER, "z=1"], ["no input 'z'", "'x'"]),
        (["run", SAMPLER, "x=[[1, 2, 3]]", "--output", "z"], ["no output 'z'", "'y'"]),
        (["run", SAMPLER, "x=[[1, 2]]"], ["[?,3]", "[1,2]"]),
        (["run", SAMPLER, "x=[[1, 2, 3], [4]]"], ["'x'", "ragged"]),
        (["run", SAMPLER, "x=[[1, 2"], ["'x'", "not valid JSON"]),
        (["run", SAMPLER, "x=[[1, 2, NaN]]"], ["'x'", "NaN and Infinity need quotes"]),
        (["run", SAMPLER, "x=" + "[" * 300 + "]" * 300], ["nest"]),
        (["run", SAMPLER, 'x=[["a"]]'], ["float32", "a string"]),
        (["run", SAMPLER, "x=1", "x=2"], ["twice"]),
        (["run", SAMPLER, "x=absent.npy"], ["absent.npy", "No such file"]),
        (["run", SAMPLER, "-s", "echo_int8", "x=[1, 128]"], ["int8", "element 1 is 128"]),
        (["run", SAMPLER, "-s", "echo_int64", "x=1.5"], ["int64", "1.5"]),
        (["run", SAMPLER, "-s", "subtract", "a.npy"], ["NAME=a.npy"]),
        (["bench", SAMPLER, "--shape", "x=1,three"], ["'three'"]),
        (["bench", SAMPLER, "--shape", "x=1,2"], ["made up"]),
    ],
)
def test_mistakes_name_their_cause(arguments, words):
    message = failure(*arguments)
    assert all(word in message for word in words), message


def test_bad_files_name_their_cause(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.array([None]), allow_pickle=True)
    assert "pickled" in failure("run", SAMPLER, path)
    np.save(path, np.ones((1, 3), "f4"))
    whole = path.read_bytes()
    for length in [*range(12), 64, len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert str(path) in failure("run", SAMPLER, path)
    path.write_bytes(whole.replace(b"(1, 3), }" + b" " * 20, b"(9999999999, 9999999999), }  "))
    assert "too many" in failure("run", SAMPLER, path)
    (tmp_path / "x.json").write_text('{"x": [[1, 1, 1]]}', "utf-16")
    assert "UTF-16" in failure("run", SAMPLER, tmp_path / "x.json")


def test_bench(tmp_path):
    trace = tmp_path / "trace.json"
    text = output("bench", SAMPLER, "--batch", "7", "--runs", "8", "--trace", trace)
    assert ["input", "x", "float32[7,3]"] in rows(text)
    assert "(8 runs)" in text
    by_op = rows(text.split("\n\n")[1])[1:]
    assert sum(float(row[2].rstrip("%")) for row in by_op) == pytest.approx(100, abs=1)
    events = json.loads(trace.read_text())["traceEvents"]
    assert {event["name"] for event in events} == {row[4] for row in by_op} >= {"ArgMax"}
    assert all(event["ph"] == "X" and event["ts"] >= 0 and event["dur"] >= 0 for event in events)


def test_bench_names_the_outputs_that_cannot_run():
    message = failure("bench", LEGACY, "-s", "callback")
    assert "Other inputs would not help. Only the outputs 'called' fail" in message
    assert message.endswith("--output y\n")
    assert "median" in output("bench", LEGACY, "-s", "callback", "--output", "y", "--runs", "1")


def test_bench_counts_a_loops_time_once():
    text = output("bench", SAMPLER, "-s", "count", "limit=50", "--runs", "4")
    by_op = rows(text.split("\n\n")[1])[1:]
    assert ["51", "Less"] in [row[3:] for row in by_op]
    assert all(float(row[0]) >= 0 for row in by_op)


@pytest.mark.parametrize(
    "arguments",
    [
        [FROZEN],
        [SAMPLER, "-s", "echo_string"],
        *([LEGACY, "-s", key] for key in ("sparse", "ragged", "aliased", "unranked")),
    ],
)
def test_bench_makes_up_valid_inputs(arguments):
    assert "median" in output("bench", *arguments, "--batch", "3", "--seconds", "0")
