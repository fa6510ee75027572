"""The files that each release wrote still open, whole."""

import json
import lzma
import shutil
from pathlib import Path

import pytest
from stored_formats import FORMATS, HERE

import tenon as tf

FIXTURES = sorted(str(path.parent.relative_to(HERE)) for path in HERE.glob("*/*/account.json"))


def assert_same(found, expected):
    tf.nest.assert_same_structure(found, expected)
    for value, wanted in zip(tf.nest.flatten(found), tf.nest.flatten(expected)):
        # Training steps round differently from one CPU to another.
        assert value == (pytest.approx(wanted, 1e-5) if isinstance(wanted, float) else wanted)


@pytest.mark.parametrize("fixture", FIXTURES)
def test_it_opens_whole(fixture, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / fixture, tmp_path / "moved"))
    for packed in list(Path().rglob("*.xz")):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()
    indices = list(Path().rglob("*.index"))
    assert indices
    for index in indices:
        reader = tf.train.load_checkpoint(str(index).removesuffix(".index"))
        for key, shape in reader.get_variable_to_shape_map().items():
            assert tf.constant(reader.get_tensor(key)).shape == shape
    assert_same(FORMATS[Path(fixture).name].read(), json.loads(Path("account.json").read_text()))


def test_every_format_has_a_fixture():
    assert {Path(fixture).name for fixture in FIXTURES} == set(FORMATS)
