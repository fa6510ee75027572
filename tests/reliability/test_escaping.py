"""Names from a model cannot steer a terminal, or break out of a trace."""

import json

import pytest
from handmade import (
    FLOAT,
    command,
    const,
    function,
    node,
    output,
    quoted,
    refusal,
    signature,
    text,
    write_model,
)

import tenon as tf

# An escape sequence, a line break, a delete, a wide control, a direction mark and a bare control.
HOSTILE = b'\x1b[2J"\n\x7f\xc2\x9b\xe2\x80\xae\x9b'
ESCAPED = r'\x1b[2J"\x0a\x7f\xc2\x9b\xe2\x80\xae\x9b'
ONE = const("y", "DT_FLOAT", "float_val: 1")


def is_plain(printed):
    return all(line.isprintable() for line in printed.split("\n"))


@pytest.fixture
def named(tmp_path):
    ports = signature({}, {HOSTILE: "y:0"}, key=HOSTILE)
    return write_model(tmp_path / "named", ONE, ports, tag=HOSTILE)


@pytest.mark.parametrize("subcommand", [["show"], ["check"], ["bench", "--runs", "1"]])
def test_listings(named, subcommand):
    printed = output(*subcommand, named)
    assert ESCAPED in printed
    assert is_plain(printed)


def test_results(named, tmp_path):
    printed = output("run", named)
    assert printed.isascii()
    assert is_plain(printed)
    assert list(json.loads(printed).values()) == [1]
    assert is_plain(output("run", named, "-o", tmp_path / "out"))
    assert [path.parent.name for path in tmp_path.rglob("*.npy")] == ["out"]


def test_strings_among_the_results(tmp_path):
    value = HOSTILE[:-1]  # With that byte it would be printed in base 64.
    printed = output("run", write_model(tmp_path, text("y", value)))
    assert is_plain(printed)
    assert json.loads(printed)["y"].encode() == value
    assert "größe_値_🙂" in output("run", write_model(tmp_path, text("y", "größe_値_🙂")))


def test_other_alphabets_stay_readable(tmp_path):
    model = write_model(tmp_path, ONE, signature({}, {"größe_値_🙂": "y:0"}))
    assert "größe_値_🙂" in output("show", model)


def test_errors(named, tmp_path):
    bad_name = write_model(tmp_path / "name", node(HOSTILE, "NoOp"))
    bad_op = write_model(tmp_path / "op", node("y", HOSTILE))
    for arguments in [("run", named, "-s", "none"), ("show", bad_name), ("run", bad_op)]:
        message = refusal(*arguments)
        assert ESCAPED in message
        assert message[:-1].isprintable()
    assert ESCAPED in command("check", bad_op).stdout
    for load in (bad_name, bad_op):
        with pytest.raises(tf.errors.OpError) as raised:
            tf.saved_model.load(load).signatures["serving_default"]()
        assert ESCAPED in raised.value.message


def test_python_descriptions(tmp_path):
    model = write_model(tmp_path, ONE, signature({}, {HOSTILE: "y:0"}, key=HOSTILE))
    assert repr(tf.saved_model.load(model).signatures).isprintable()


def test_traces_and_tables_of_nodes(tmp_path):
    # Only in a function can a node have any name.
    odd = HOSTILE.replace(b"\x9b", b"").replace(b"\xc2", b"")
    body = node(odd, "Neg", "x", field="node_def", T=FLOAT)
    library = function("f", body, quoted(odd + b":y:0")[1:-1])
    nodes = const("one", "DT_FLOAT", "float_val: 1") + node("y", "f", "one")
    model, trace = write_model(tmp_path, nodes, functions=library), tmp_path / "trace.json"
    printed = output("bench", model, "--runs", "1", "--no-optimize", "--trace", trace)
    assert r"\x1b[2J" in printed
    assert is_plain(printed)
    assert is_plain(trace.read_text())
    (event,) = json.loads(trace.read_text())["traceEvents"]
    assert event["args"]["node"] == "y/" + odd.decode()
