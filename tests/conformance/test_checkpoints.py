"""Checkpoints that other people published, against a digest of every tensor."""

import hashlib
import json
import struct

import pytest
from harness import check
from harness.client import REPOSITORY, Graph, Session
from harness.isolation import isolated
from harness.values import strings

CHECKPOINTS = REPOSITORY.parent / "shared/checkpoints"
TYPE_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}


def restoring_model(dtypes):
    placeholders = "".join(
        f"node {{ name: '{name}' op: 'Placeholder' "
        "attr { key: 'dtype' value { type: DT_STRING } } }"
        for name in ("prefix", "names", "slices")
    )
    types = ", ".join("DT_" + TYPE_NAMES.get(dtype, dtype.upper()) for dtype in dtypes)
    return f"""meta_graphs {{ meta_info_def {{ tags: 'serve' }} graph_def {{ {placeholders}
        node {{ name: 'read' op: 'RestoreV2' input: ['prefix', 'names', 'slices']
                attr {{ key: 'dtypes' value {{ list {{ type: [{types}] }} }} }} }} }} }}"""


def described(array):
    if array.dtype == object:
        dtype, data = "string", b"".join(struct.pack("<Q", len(x)) + x for x in array.flat)
    else:
        dtype, data = array.dtype.name, array.tobytes()
    return {"dtype": dtype, "shape": list(array.shape), "sha256": hashlib.sha256(data).hexdigest()}


@pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in CHECKPOINTS.glob("*/expected.json")) or ["absent"]
)
def test_public_checkpoint(name, shared, tmp_path):
    folder = shared / "checkpoints" / name
    expected = json.loads((folder / "expected.json").read_text())
    prefix = folder / json.loads((folder / "source.json").read_text())["prefix"]
    model = restoring_model(each["dtype"] for each in expected.values())
    (tmp_path / "saved_model.pbtxt").write_text(model)

    def restore(keys):
        feeds = dict(prefix=strings(prefix), names=strings(keys), slices=strings([""] * len(keys)))
        with Graph(check.tenon()) as graph, Session(graph, saved_model=tmp_path) as session:
            arrays = session.run(feeds, [f"read:{i}" for i in range(len(keys))])
        return dict(zip(keys, map(described, arrays)))

    assert list(isolated(restore, [list(expected)])) == [expected]
