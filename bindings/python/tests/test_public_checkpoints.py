"""Checkpoints that other people published, against a digest of every tensor."""

import hashlib
import json
import struct
from pathlib import Path

import numpy as np
import pytest

import tenon as tf

CHECKPOINTS = Path(__file__).parents[4] / "shared/checkpoints"

pytestmark = pytest.mark.skipif(not CHECKPOINTS.is_dir(), reason=f"{CHECKPOINTS} is not there")


def prefix_of(name):
    return (
        CHECKPOINTS / name / json.loads((CHECKPOINTS / name / "source.json").read_text())["prefix"]
    )


def digest(value, dtype):
    if dtype == tf.string:
        parts = (struct.pack("<Q", len(each)) + each for each in np.array(value, object).flat)
        return hashlib.sha256(b"".join(parts)).hexdigest()
    return hashlib.sha256(value.tobytes()).hexdigest()


@pytest.mark.parametrize(
    "name", [path.name for path in sorted(CHECKPOINTS.glob("*"))] or ["absent"]
)
def test_every_tensor_is_read(name):
    reader = tf.train.load_checkpoint(prefix_of(name))
    dtypes = reader.get_variable_to_dtype_map()
    found = {
        key: dict(
            dtype=dtypes[key].name, shape=shape, sha256=digest(reader.get_tensor(key), dtypes[key])
        )
        for key, shape in tf.train.list_variables(prefix_of(name))
    }
    assert found == json.loads((CHECKPOINTS / name / "expected.json").read_text())


@pytest.mark.parametrize("name", ["fsrcnn_saver", "tfx_taxi_sharded"])
def test_a_meta_graph_restores_its_variables(name):
    prefix = prefix_of(name)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        tf.compat.v1.train.import_meta_graph(f"{prefix}.meta", True).restore(session, prefix)
        variables = tf.compat.v1.global_variables()
        assert len(variables) > 10
        for variable, value in zip(variables, session.run(variables)):
            stored = tf.train.load_variable(prefix, variable.op.name.replace("/part_0", ""))
            np.testing.assert_array_equal(value, stored)


def test_a_saver_restores_the_format_before_bundles():
    variables = {name: tf.Variable(0.0) for name in "ab"}
    tf.compat.v1.train.Saver(variables).restore(None, prefix_of("serving_half_plus_two_v1"))
    assert [each.numpy() for each in variables.values()] == [0.5, 2]
