"""Text as editors save it. Conformance cases cover vocabularies, and the command's tests .npy."""

import json

import pytest
from guests import SAMPLER, command, figures, host, output

import tenon
from tenon import errors

v1 = tenon.compat.v1

SAME = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "both": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: f"\n\n{text}\n \n".encode(),
}
WIDE = {
    "little-endian": lambda text: f"\ufeff{text}".encode("utf-16-le"),
    "big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "unmarked": lambda text: text.encode("utf-16-le"),
}
variants = pytest.mark.parametrize("variant", SAME | WIDE)


def rewrite(path, variant):
    path.write_bytes((SAME | WIDE)[variant](path.read_text()))


@variants
def test_json_input(tmp_path, variant):
    whole, part = tmp_path / "all.json", tmp_path / "x.json"
    whole.write_text(json.dumps({"x": ["é", "b"]}, indent=2, ensure_ascii=False) + "\n")
    part.write_text('[\n"é",\n"b"\n]\n')
    rewrite(whole, variant)
    rewrite(part, variant)
    for argument in (whole, f"x={part}", "-"):
        with open(whole) as stdin:
            result = command("run", SAMPLER, "-s", "echo_string", argument, stdin=stdin)
        if variant in SAME:
            assert json.loads(output(result)) == {"y": ["é", "b"]}
        else:
            assert "UTF-16" in result.stderr


@variants
def test_graph_as_text(tmp_path, variant):
    folder, meta = tmp_path / "model", tmp_path / "graph.meta"
    with tenon.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder("float32", [None])
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x * v1.Variable(3.0)})
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(folder)
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature})
        builder.save(as_text=True)
        v1.train.export_meta_graph(meta, as_text=True)
    graph = folder / "saved_model.pbtxt"
    rewrite(graph, variant)
    rewrite(meta, variant)
    for path in (folder, graph):
        result = host("load", path, "run", 2, "save", tmp_path / "copy", "load", tmp_path / "copy")
        if variant in SAME:
            assert figures(result, "sum") == [6]
        else:
            assert result.stdout.startswith(f"error {errors.DATA_LOSS} '{graph}'")
            assert "UTF-16" in result.stdout
    with tenon.Graph().as_default() as imported:
        if variant in SAME:
            v1.train.import_meta_graph(meta)
            assert imported.get_tensor_by_name(x.name).shape.as_list() == [None]
        else:
            with pytest.raises(OSError, match="UTF-16"):
                v1.train.import_meta_graph(meta)


@variants
def test_checkpoint_file(tmp_path, variant):
    checkpoint = tenon.train.Checkpoint(v=tenon.Variable(1))
    manager = tenon.train.CheckpointManager(checkpoint, tmp_path, 3)
    prefixes = [manager.save(), manager.save()]
    rewrite(tmp_path / "checkpoint", variant)
    if variant in SAME:
        assert tenon.train.latest_checkpoint(tmp_path) == prefixes[-1]
        assert tenon.train.CheckpointManager(checkpoint, tmp_path, 3).checkpoints == prefixes
        assert prefixes[-1] in output(command("show", tmp_path))
    else:
        with pytest.raises(ValueError, match=r"checkpoint'.*UTF-16"):
            tenon.train.latest_checkpoint(tmp_path)
        assert "UTF-16" in command("show", tmp_path).stderr
