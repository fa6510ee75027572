"""Each of Tenon and TensorFlow opens the SavedModels that the other writes."""

import json
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import exchanged_models as models
import numpy as np
import pytest

import tenon as tf

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
OURS = ["objects", "graph", "objects_again", "graph_again", "frozen_objects", "frozen_graph"]


def run(*command):
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": "-1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def lookups(x):
    """Makes two tables in the present scope, and returns them with a function that reads both."""
    start = tf.random_normal_initializer(seed=1)
    parts = tf.compat.v1.fixed_size_partitioner(2)
    variable = tf.get_embedding_variable("variable", 2, initializer=start, partitioner=parts)
    hashed = tf.get_hash_table("hashed", 2, initializer=start)
    keys = tf.constant([1, -4], tf.int64)
    fills = [variable.scatter_update(keys, x), hashed.scatter_update(keys, x)]

    def serve(x):
        keys = tf.cast(x, tf.int64)
        return tf.nn.embedding_lookup(variable, keys) + hashed.lookup(keys, default_value=7)

    return [variable, hashed], fills, serve


def write_frozen(folder):
    root = tf.Module()
    root.tables, _, serve = lookups(models.X)
    signature = tf.function(lambda x: {"y": serve(x)}, [tf.TensorSpec([None, 2])])
    options = tf.saved_model.SaveOptions(freeze_tables=True)
    tf.saved_model.save(root, folder / "ours_frozen_objects", signature, options)
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], name="serving_default_x")
        _, fills, serve = lookups(models.X)
        y = tf.multiply(
            serve(x), v1.get_variable("gain", initializer=1.0), "StatefulPartitionedCall"
        )
        v1.train.AdagradOptimizer(0.1).minimize(y)
        session.run(v1.global_variables_initializer())
        session.run(fills)
        path = folder / "ours_frozen_graph"
        v1.saved_model.simple_save(session, path, {"x": x}, {"y": y}, freeze_tables=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, write in models.WRITERS.items():
        write(tf, folder / f"ours_{name}")
        loaded = tf.saved_model.load(folder / f"ours_{name}")
        loaded.signatures["serving_default"].variables[0].assign(models.X.T)
        tf.saved_model.save(loaded, folder / f"ours_{name}_again")
    write_frozen(folder)
    return folder


@pytest.fixture(scope="module")
def losses(folder):
    if not models.KERAS_MODEL.exists():
        return None
    losses, model, _ = models.fine_tune(tf, models.KERAS_MODEL)
    tf.saved_model.save(model, folder / "tuned")
    return losses


@pytest.fixture(scope="module")
def theirs(folder, losses):
    run(sys.executable, HERE / "exchanged_models.py", folder)
    return pickle.loads((folder / "results").read_bytes())


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", OURS)
def test_tensorflow_loads_ours(folder, theirs, name):
    assert_close(theirs[f"ours_{name}"], models.observe(tf, folder / f"ours_{name}"))


@pytest.mark.parametrize("name", models.WRITERS)
def test_we_load_tensorflows(folder, theirs, name):
    assert_close(models.observe(tf, folder / f"theirs_{name}"), theirs[f"ours_{name}"])


def test_saving_again_keeps_the_new_weights(folder):
    assert_close(models.observe(tf, folder / "ours_graph_again"), {"y": models.X @ models.X.T + 3})


def test_slots_come_back(folder, theirs):
    for name in ("ours_objects", "ours_objects_again", "theirs_objects"):
        model = tf.saved_model.load(folder / name)
        slot = model.optimizer.get_slot(model.layers[0]["w"], "m")
        np.testing.assert_allclose(slot, np.full([2, 2], 0.1), rtol=1e-5)


def test_fine_tuning_a_keras_model_tracks_tensorflow(losses, theirs):
    if losses is None:
        pytest.skip(f"{models.KERAS_MODEL} is missing")
    assert losses[-1] < losses[0]
    np.testing.assert_allclose(losses, theirs["losses"], rtol=1e-4)
    assert_close(*theirs["tuned"])


@pytest.mark.parametrize("name", ["objects", "graph"])
def test_the_command_serves_ours(folder, name):
    path = folder / f"ours_{name}"
    answer = json.loads(run(ROOT / "dist/bin/tenon", "run", path, f"x={models.X.tolist()}"))
    np.testing.assert_allclose(answer["y"], models.observe(tf, path)["y"], rtol=1e-5)


@pytest.mark.parametrize("library", ["tenon", "tensorflow"])
def test_c_apis_serve_ours(folder, library):
    prefix = ROOT / "dist"
    if library == "tensorflow":
        real = runpy.run_path(str(ROOT / "tools/real_libtensorflow.py"))
        try:
            prefix = real["prefix"]()
        except real["Unavailable"] as error:
            pytest.skip(str(error))
    paths = [folder / f"ours_{name}" for name in OURS]
    answers = run(
        sys.executable, HERE / "serve_through_c.py", prefix / "lib/libtensorflow.so", *paths
    )
    for path, answer in zip(paths, json.loads(answers), strict=True):
        np.testing.assert_allclose(answer, models.observe(tf, path)["y"].ravel(), 1e-4, 1e-5)
