"""Models that Tenon and TensorFlow each write, and what either makes of them when it loads them.

As a script, it is TensorFlow's whole side of test_model_exchange.py.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

KERAS_MODEL = Path(__file__).parents[4] / "shared/models/cppflow_multi_io/model"
X = np.float32([[1, 2], [3, -4]])


def objects(tf, path):
    class Doubled(tf.Module):
        def _serialize_to_tensors(self):
            return {"double": self.v * 2}

        def _restore_from_tensors(self, tensors):
            return self.v.assign(tensors["double"] // 2)

    @tf.custom_gradient
    def damped(x):
        y = tf.tanh(x)
        return y, lambda dy: dy * y

    def serve(x):
        h = tf.cond(x[0, 0] > 0, lambda: x * offset, lambda: x)
        h = tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, h @ w * 0.5), (0, h))[1]
        found = words.lookup(tf.constant("b")) + root.notes.lookup(tf.constant("k"))
        return {"y": damped(h @ w * 0.1) + tf.cast(found, tf.float32)}

    root, offset = tf.Module(), tf.constant([0.5, 2.0])
    root.layers = [{"w": (w := tf.Variable(X, name="w"))}]
    (vocabulary := path.with_suffix(".txt")).write_text("a\nb\n")
    lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
    root.words = words = tf.lookup.StaticHashTable(lines, -1)
    root.notes = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    root.notes.insert("k", 10)
    root.serve = tf.function(serve, input_signature=[tf.TensorSpec([None, 2])])
    root.ragged = tf.function(lambda r, twice=False: r * 2 if twice else r)
    root.ragged(tf.ragged.constant([[1], [2, 3]]), twice=True)
    root.own = Doubled() if tf.__name__ == "tenon" else tf.Module()  # TensorFlow only loads it.
    root.own.v = tf.Variable(3)
    root.optimizer = tf.compat.v1.train.AdamOptimizer(0.1)
    root.optimizer.apply_gradients([(tf.ones([2, 2]), w)])
    tf.saved_model.save(root, str(path), root.serve)
    vocabulary.unlink()


def graph(tf, path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], name="serving_default_x")
        w = v1.Variable(X, name="w", use_resource=False)
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [3.0]), 0)
        y = tf.add(x @ w, table.lookup(tf.constant("a")), name="StatefulPartitionedCall")
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(path), {"x": x}, {"y": y}, v1.tables_initializer())


def observe(tf, path):
    model = tf.saved_model.load(str(path))
    serve, x = model.signatures["serving_default"], tf.constant(X)
    seen = {"y": serve(x=x)["y"]}
    if hasattr(model, "serve"):
        with tf.GradientTape() as tape:
            seen["called"] = model.serve(x)["y"]
        seen["gradient"] = tape.gradient(seen["called"], model.layers[0]["w"])
        seen["own"] = model.own.v
        seen["ragged"] = model.ragged(tf.ragged.constant([[4], [5, 6]]), True).to_tensor()
    return {name: value.numpy() for name, value in seen.items()}


def fine_tune(tf, path):
    """Returns the losses of some steps of gradient descent, the trained model and its inputs."""
    model = tf.saved_model.load(str(path))
    serve, random = model.signatures["serving_default"], np.random.default_rng(0)
    inputs = {
        name: tf.constant(random.normal(size=[8, *spec.shape[1:]]), spec.dtype)
        for name, spec in sorted(serve.structured_input_signature[1].items())
    }
    losses = []
    for _ in range(10):
        with tf.GradientTape() as tape:
            loss = sum(tf.reduce_mean((y - 1) ** 2) for y in serve(**inputs).values())
        for variable, gradient in zip(
            model.trainable_variables, tape.gradient(loss, model.trainable_variables)
        ):
            variable.assign_sub(0.1 * gradient)
        losses.append(float(loss))
    return losses, model, inputs


WRITERS = {"objects": objects, "graph": graph}

if __name__ == "__main__":
    import tensorflow

    folder = Path(sys.argv[1])
    for name, write in WRITERS.items():
        write(tensorflow, folder / f"theirs_{name}")
    results = {each.name: observe(tensorflow, each) for each in sorted(folder.glob("ours_*"))}
    if KERAS_MODEL.exists():
        results["losses"], model, inputs = fine_tune(tensorflow, KERAS_MODEL)
        tuned = tensorflow.saved_model.load(str(folder / "tuned"))
        results["tuned"] = [
            {name: y.numpy() for name, y in each.signatures["serving_default"](**inputs).items()}
            for each in (tuned, model)
        ]
    (folder / "results").write_bytes(pickle.dumps(results))
