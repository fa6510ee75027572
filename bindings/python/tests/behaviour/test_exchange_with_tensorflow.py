"""Tenon and TensorFlow side by side: each reads what the other writes, and they train alike."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from both import IS_TENON, tf
from c_training import Model

import tenon

# These need both libraries, so they run only in TensorFlow's process.
__test__ = not IS_TENON

TENON = tenon._native.__file__
TENSORFLOW = Path(tf.__file__).parent / "libtensorflow_cc.so.2"
WHOLE = np.arange(20, dtype=np.float32).reshape(10, 2)
RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(0, 9, (4, 8, 3)).astype(np.int32)  # Rows repeat, and some never occur.
TABLE = RANDOM.normal(size=(12, 4)).astype(np.float32)
KERNEL = RANDOM.normal(size=(4, 3)).astype(np.float32)
CLASSES = RANDOM.integers(0, 3, (4, 8))
ONE_HOT = np.eye(3, dtype=np.float32)[CLASSES]

directions = pytest.mark.parametrize(
    "writer, reader", [(tenon, tf), (tf, tenon)], ids=["to", "from"]
)


def objects(lib, seed):
    dtypes = "bool int8 uint16 int64 float16 bfloat16 float64 complex64".split()
    model = lib.Module()
    model.numbers = {name: lib.Variable(lib.cast([seed, 0], name)) for name in dtypes}
    model.words = [lib.Variable([["", "w" * 300 * seed]]), lib.Variable(lib.zeros([0, 2]))]
    model.table = lib.lookup.experimental.MutableHashTable(lib.string, lib.float32, [0.0, 0.0])
    model.table.insert([f"key{seed}"], [[1.0, 2.0]])
    return model


@directions
def test_object_checkpoints(tmp_path, writer, reader):
    manager = writer.train.CheckpointManager(
        writer.train.Checkpoint(m=objects(writer, 1)), tmp_path, 1
    )
    manager.save(checkpoint_number=1)
    manager.save(checkpoint_number=1)
    model = objects(reader, 0)
    manager = reader.train.CheckpointManager(reader.train.Checkpoint(m=model), str(tmp_path), 1)
    manager.checkpoint.restore(manager.latest_checkpoint).assert_consumed()
    assert all(each.numpy().tolist() == [1, 0] for each in model.numbers.values())
    assert model.words[0].numpy().tolist() == [[b"", b"w" * 300]]
    assert model.table.export()[0].numpy().tolist() == [b"key1"]
    assert manager.save() == f"{tmp_path}/ckpt-3" and not list(tmp_path.glob("ckpt-1*"))


@directions
def test_training_carries_on_with_the_stored_slots(tmp_path, writer, reader):
    def train(lib, checkpoint):
        with lib.GradientTape() as tape:
            loss = lib.reduce_sum(lib.gather(checkpoint.w, [0, 2, 2]) ** 2)
        checkpoint.optimizer.apply_gradients([(tape.gradient(loss, checkpoint.w), checkpoint.w)])
        return checkpoint.w.numpy()

    def adam(lib):
        return lib.compat.v1.train.AdamOptimizer(0.1)

    first = writer.train.Checkpoint(w=writer.Variable(WHOLE), optimizer=adam(writer))
    for _ in range(3):
        train(writer, first)
    path = first.save(str(tmp_path / "c"))
    second = reader.train.Checkpoint(optimizer=adam(reader))
    status = second.restore(path)
    second.w = reader.Variable(WHOLE * 0)
    np.testing.assert_allclose(train(reader, second), train(writer, first), rtol=1e-6)
    status.assert_consumed()


def test_the_object_graphs_are_the_same(tmp_path):
    def stored(lib):
        path = lib.train.Checkpoint(m=objects(lib, 1), e=lib.Module()).save(
            str(tmp_path / lib.__name__)
        )
        graph = tf.train.load_variable(path, "_CHECKPOINTABLE_OBJECT_GRAPH")
        return str(tenon._messages.TrackableObjectGraph.FromString(graph))

    assert stored(tenon) == stored(tf)


@directions
@pytest.mark.parametrize("sharded", [False, True])
def test_savers_and_meta_graphs(tmp_path, writer, reader, sharded):
    v1, prefix = writer.compat.v1, str(tmp_path / "m")
    with v1.Session(graph=writer.Graph()) as session:
        thirds = v1.fixed_size_partitioner(3)
        parts = v1.get_variable("p", initializer=writer.constant(WHOLE), partitioner=thirds)
        reference = v1.Variable(2.0, name="r", use_resource=False)
        table = writer.lookup.experimental.MutableHashTable(
            writer.string, writer.float32, 0.0, name="t"
        )
        y = writer.convert_to_tensor(parts) * reference + table.lookup(writer.constant("k"))
        v1.add_to_collection("y", y)
        session.run([v1.global_variables_initializer(), table.insert(["k"], [0.5])])
        saver = v1.train.Saver(sharded=sharded)
        saver.save(session, prefix)
        saver.export_meta_graph(prefix + ".meta", as_text=sharded)

    v1 = reader.compat.v1
    with v1.Session(graph=reader.Graph()) as session:
        saver = v1.train.import_meta_graph(prefix + ".meta")
        saver.restore(session, reader.train.latest_checkpoint(str(tmp_path)))
        np.testing.assert_array_equal(session.run(v1.get_collection("y")[0]), WHOLE * 2 + 0.5)
        assert [each.name for each in v1.trainable_variables()][2:] == ["p/part_2:0", "r:0"]
        session.run(v1.trainable_variables()[-1].assign(3.0))
        saver.save(session, prefix, write_meta_graph=False)
    assert writer.train.load_variable(prefix, "r") == 3
    np.testing.assert_array_equal(writer.train.load_variable(prefix, "p"), WHOLE)


def test_tensorflow_opens_a_bundle_that_a_kill_left_between_two_names(tmp_path):
    """The first step of a replacement, with a shard count that is one too high, is whole."""
    prefix = str(tmp_path / "b")
    checkpoint = tenon.train.Checkpoint(v=tenon.Variable(1))
    checkpoint.write(prefix)
    # A directory in the way of the second step stops the save there.
    (data := tmp_path / "b.data-00000-of-00001").unlink()
    (data / "obstacle").mkdir(parents=True)
    checkpoint.v.assign(2)
    with pytest.raises(tenon.errors.OpError):
        checkpoint.write(prefix)
    assert (tmp_path / "b.data-00000-of-00002").exists()
    assert tf.train.load_variable(prefix, "v/.ATTRIBUTES/VARIABLE_VALUE") == 2


def logits_of(ids, table, kernel, frozen):
    return tf.tanh(tf.reduce_mean(tf.gather(table, ids), 1)) @ kernel + frozen


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Folders with the same model: one from TensorFlow 2, and one with reference variables."""
    folder = tmp_path_factory.mktemp("models")
    (folder / "words").write_text("a\nb\n")
    root = tf.Module()
    # Their names are alike, so only the object graph tells which is trainable.
    root.weights = [tf.Variable(0.25, False), tf.Variable(TABLE), tf.Variable(KERNEL)]
    root.words = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(folder / "words"), tf.string, -2, tf.int64, -1), -1
    )

    root.find = tf.function(root.words.lookup, input_signature=[tf.TensorSpec([], tf.string)])

    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.int32)])
    def serve(ids):
        logits = logits_of(ids, *root.weights[1:], root.weights[0])
        return {"logits": logits, "p": tf.nn.softmax(logits)}

    tf.saved_model.save(root, str(folder / "tf2"), serve)

    v1, builder = tf.compat.v1, tf.compat.v1.saved_model.Builder(str(folder / "tf1"))
    with v1.Session(graph=tf.Graph()) as session:
        ids = v1.placeholder(tf.int32, [None, 3], name="ids")
        weights = [v1.Variable(w, use_resource=False) for w in (TABLE, KERNEL)]
        frozen = v1.Variable(0.25, trainable=False, use_resource=False)
        logits = tf.identity(logits_of(ids, *weights, frozen), "logits")
        signature = v1.saved_model.predict_signature_def({"ids": ids}, {"logits": logits})
        serving_saver = v1.train.Saver()
        v1.Variable(7, name="only_in_training")
        session.run(v1.global_variables_initializer())
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(["serve"], {"serving_default": signature}, saver=serving_saver)
    builder.save()
    return folder


def train_in_tensorflow(optimizer, loss_of, labels, steps):
    weights, losses = [tf.Variable(TABLE), tf.Variable(KERNEL)], []
    for step in range(steps):
        with tf.GradientTape() as tape:
            losses.append(loss_of(labels[step % 4], logits_of(IDS[step % 4], *weights, 0.25)))
        gradients = tape.gradient(losses[-1], weights)
        if isinstance(optimizer, tf.keras.optimizers.Optimizer):
            # Keras 3 squares repeated rows one by one. Tenon sums them first, as TensorFlow does.
            gradients = map(tf.convert_to_tensor, gradients)
        optimizer.apply_gradients(zip(gradients, weights))
    return np.array(losses), logits_of(IDS[0], *weights, 0.25).numpy().ravel()


def sparse_loss(labels, logits):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


REGULARIZERS = dict(l1=0.01, l2=0.02, l2_shrinkage=0.03, beta=0.1)
TF_REGULARIZERS = dict(
    l1_regularization_strength=0.01,
    l2_regularization_strength=0.02,
    l2_shrinkage_regularization_strength=0.03,
    beta=0.1,
)


@pytest.mark.parametrize(
    "name, fields, class_name, arguments",
    [
        ("sgd", {}, "SGD", {}),
        ("momentum", dict(nesterov=True), "SGD", dict(momentum=0.9, nesterov=True)),
        ("adagrad", dict(epsilon=0.1), "Adagrad", dict(epsilon=0.1)),
        (
            "rmsprop",
            dict(centered=True, momentum=0.5),
            "RMSprop",
            dict(centered=True, momentum=0.5),
        ),
        ("ftrl", REGULARIZERS, "Ftrl", TF_REGULARIZERS),
        ("adam", dict(amsgrad=True), "Adam", dict(amsgrad=True)),
        ("adamw", dict(weight_decay=0.1), "AdamW", dict(weight_decay=0.1)),
        ("sgd", {}, "GradientDescentOptimizer", {}),
        ("momentum", {}, "MomentumOptimizer", dict(momentum=0.9)),
        ("adagrad", {}, "AdagradOptimizer", {}),
        ("rmsprop", dict(epsilon=1e-10, centered=True), "RMSPropOptimizer", dict(centered=True)),
        ("ftrl", REGULARIZERS, "FtrlOptimizer", TF_REGULARIZERS),
        ("adam", dict(epsilon=1e-8), "AdamOptimizer", {}),
    ],
)
def test_optimizers_track_tensorflows(models, name, fields, class_name, arguments):
    is_v1 = class_name.endswith("Optimizer")
    optimizer = getattr(tf.compat.v1.train if is_v1 else tf.keras.optimizers, class_name)
    expected, _ = train_in_tensorflow(optimizer(0.05, **arguments), sparse_loss, CLASSES, 12)
    for kind in ["tf2"] if "amsgrad" in fields else ["tf2", "tf1"]:
        with Model(TENON, models / kind) as model:
            options = dict(fields, v1=is_v1, learning_rate=0.05)
            assert len(model.start_training(name, "sparse", "logits", True, **options)) == 2
            losses = [model.step(CLASSES[step % 4], ids=IDS[step % 4]) for step in range(12)]
        np.testing.assert_allclose(losses, expected, atol=2e-5, err_msg=kind)


@pytest.mark.parametrize(
    "name, class_name, from_logits",
    [
        ("mse", "MeanSquaredError", None),
        ("mae", "MeanAbsoluteError", None),
        ("huber", "Huber", None),
        ("binary", "BinaryCrossentropy", True),
        ("binary", "BinaryCrossentropy", False),
        ("categorical", "CategoricalCrossentropy", True),
        ("categorical", "CategoricalCrossentropy", False),
        ("sparse", "SparseCategoricalCrossentropy", False),
    ],
)
def test_losses_are_those_of_keras(models, name, class_name, from_logits):
    loss = getattr(tf.keras.losses, class_name)(
        **{} if from_logits is None else {"from_logits": from_logits}
    )
    output = "p" if from_logits is False else "logits"
    labels = CLASSES if name == "sparse" else ONE_HOT

    def loss_of(labels, logits):
        # Adding 0 hides from Keras that it could use the logits.
        return loss(labels, tf.nn.softmax(logits) + 0 if output == "p" else logits)

    optimizer = tf.compat.v1.train.GradientDescentOptimizer(0.5)
    expected, _ = train_in_tensorflow(optimizer, loss_of, labels, 4)
    with Model(TENON, models / "tf2") as model:
        model.start_training("sgd", name, output, bool(from_logits), learning_rate=0.5)
        losses = [model.step(labels[step], ids=IDS[step]) for step in range(4)]
    np.testing.assert_allclose(losses, expected, atol=1e-5)


@pytest.mark.parametrize(
    "kind, feed, fetch",
    [("tf2", "serving_default_ids:0", "StatefulPartitionedCall:0"), ("tf1", "ids:0", "logits:0")],
)
def test_tensorflow_serves_a_model_that_tenon_trained(models, tmp_path, kind, feed, fetch):
    optimizer = tf.compat.v1.train.GradientDescentOptimizer(0.5)
    _, expected = train_in_tensorflow(optimizer, sparse_loss, CLASSES, 4)
    with Model(TENON, shutil.copytree(models / kind, tmp_path / "original")) as model:
        shutil.rmtree(tmp_path / "original")
        model.start_training("sgd", "sparse", "logits", True, learning_rate=0.5)
        for step in range(4):
            model.save(tmp_path / "trained")
            model.step(CLASSES[step], ids=IDS[step])
        model.save(tmp_path / "trained")

    with Model(TENSORFLOW, tmp_path / "trained") as model:
        np.testing.assert_allclose(model.run(feed, IDS[0], fetch), expected, atol=1e-5)
    loaded = tf.saved_model.load(str(tmp_path / "trained"), tags="serve")
    logits = loaded.signatures["serving_default"](ids=tf.constant(IDS[0]))["logits"]
    np.testing.assert_allclose(logits.numpy().ravel(), expected, atol=1e-5)
    if kind == "tf2":
        assert loaded.find(tf.constant("b")) == 1
    else:
        assert (
            tf.train.load_variable(f"{tmp_path}/trained/variables/variables", "only_in_training")
            == 7
        )
