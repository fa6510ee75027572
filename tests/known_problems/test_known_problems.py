"""The rows of docs/known-problems.md that no other suite covers, and that its tests exist."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tenon as tf

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def test_each_problem_has_a_limit_or_names_tests_that_exist():
    page = ROOT / "docs/known-problems.md"
    rows = re.findall(r"^\| (\d+) \|[^|]+\|(.*)\|$", page.read_text(), re.MULTILINE)
    assert [int(number) for number, _ in rows] == list(range(1, 36))
    for number, answer in rows:
        tests = re.findall(r"\[`([^`]+)`\]\(([^)]+)\)", answer)
        assert tests or "**Limit:**" in answer, number
        for name, path in tests:
            name = re.escape(name)
            definition = rf'def {name}\(|func {name}\(|TEST_CASE\w*\((\w+,\s+)?"{name}"'
            assert re.search(definition, (page.parent / path).read_text()), (number, name)


def test_long_strings_are_freed_once_in_any_order(tmp_path):
    program, library = tmp_path / "long_strings", ROOT / "dist/lib"
    build = ["cc", "-g", "-fsanitize=address", HERE / "long_strings.c", f"-I{ROOT}/dist/include"]
    build += [f"-L{library}", f"-Wl,-rpath,{library}", "-ltensorflow", "-o", program]
    subprocess.run(build, check=True)
    command = [program, ROOT / "tests/models/sampler"]
    result = subprocess.run(command, capture_output=True, text=True)
    if "does not work under ptrace" in result.stderr:
        pytest.skip("LeakSanitizer cannot stop threads on this machine")
    assert (result.returncode, result.stderr) == (0, "")
    leaky = subprocess.run([*command, "leak"], capture_output=True, text=True)
    assert "detected memory leaks" in leaky.stderr


def test_an_unknown_op_in_a_function_blocks_only_its_callers(tmp_path):
    def function(name, op):
        return f"""function {{
          signature {{ name: "{name}"
            input_arg {{ name: "x" type: DT_FLOAT }} output_arg {{ name: "y" type: DT_FLOAT }} }}
          node_def {{ name: "n" op: "{op}" input: "x"
            attr {{ key: "T" value {{ type: DT_FLOAT }} }} }}
          ret {{ key: "y" value: "n:y:0" }} }}"""

    def signature(name):
        return f"""signature_def {{ key: "{name}" value {{
          inputs {{ key: "x" value {{ name: "x:0" dtype: DT_FLOAT }} }}
          outputs {{ key: "y" value {{ name: "call_{name}:0" dtype: DT_FLOAT }} }} }} }}"""

    (tmp_path / "saved_model.pbtxt").write_text(f"""meta_graphs {{
      meta_info_def {{ tags: "serve" }}
      graph_def {{
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} }}
        node {{ name: "call_known" op: "known" input: "x" }}
        node {{ name: "call_newer" op: "newer" input: "x" }}
        library {{
          {function("known", "Neg")} {function("newer", "Future")}
          {function("unused", "Never")} }} }}
      {signature("known")} {signature("newer")} }}""")
    signatures = tf.saved_model.load(tmp_path).signatures
    with pytest.raises(tf.errors.UnimplementedError, match="Future"):
        signatures["newer"](x=2.0)
    assert signatures["known"](x=2.0)["y"].numpy() == -2
    assert [signatures[key].unsupported_ops() for key in ("known", "newer")] == [[], ["Future"]]


MEASURING = """
import re, sys
import numpy as np
import tenon as tf

def memory(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

def peak_gain(action):
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # Resets the peak.
    before = memory("VmRSS")
    action()
    return memory("VmHWM") - before
"""


def measured(script, *arguments):
    """In a process of its own, whose allocator has no freed memory to hand out."""
    command = [sys.executable, "-c", MEASURING + script, *arguments]
    return float(subprocess.check_output(command))


def test_loading_holds_the_weights_once(tmp_path):
    model, random = tf.Module(), np.random.default_rng(0)
    model.layers = [tf.Variable(random.random((rows, 2000), np.float32)) for rows in (6000, 2000)]
    serve = tf.function(lambda x: x @ model.layers[0] @ model.layers[1], [tf.TensorSpec([1, 6000])])
    tf.saved_model.save(model, tmp_path, serve)
    gain = measured(
        "load = tf.saved_model.load\nprint(peak_gain(lambda: load(sys.argv[1])))", tmp_path
    )
    assert 0.9 < gain / (8000 * 2000 * 4) < 1.2


@pytest.mark.parametrize("make", ["get_embedding_variable", "get_hash_table"])
def test_saving_a_table_adds_under_a_tenth_to_memory(make, tmp_path):
    script = """
table = getattr(tf, sys.argv[1])("table", 16, initializer=tf.zeros_initializer())
empty = memory("VmRSS")
checkpoint = tf.train.Checkpoint(table=table)
checkpoint.write(sys.argv[2])
for first in range(0, 1_500_000, 10_000):
    table.scatter_update(np.arange(first, first + 10_000) * 7919, 1.0)
size = memory("VmRSS") - empty
print(peak_gain(lambda: checkpoint.write(sys.argv[2])) / size)"""
    assert measured(script, make, tmp_path / "table") < 0.1
    (data,) = tmp_path.glob("*.data-*")
    assert data.stat().st_size > 1_500_000 * 16 * 4
    data.unlink()
