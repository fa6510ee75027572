"""Writes the small models that the tests of the C API, the bindings and the command share.

Run it with TensorFlow installed: `.venv/bin/python tests/models/make_models.py`.
"""

import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

HERE = Path(__file__).parent
v1 = tf.compat.v1

ECHOED_DTYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32
float64 complex64 complex128 string""".split()


class Sampler(tf.Module):
    """A TensorFlow 2 model with a signature for each thing that a binding must handle."""

    def __init__(self):
        self.weights = tf.Variable([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
        self.total = tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def serving_default(self, x):
        y = tf.matmul(x, self.weights) + [0.5, -0.5]
        return {"y": y, "largest": tf.argmax(y, axis=1)}

    @tf.function(input_signature=[tf.TensorSpec([None]), tf.TensorSpec([None])])
    def subtract(self, a, b):
        return {"difference": a - b}

    @tf.function(input_signature=[tf.TensorSpec([])])
    def accumulate(self, amount):
        return {"total": self.total.assign_add(amount)}

    @tf.function(input_signature=[tf.TensorSpec([], tf.int64)])
    def count(self, limit):
        start = [tf.constant(0, tf.int64)]
        return {"reached": tf.while_loop(lambda i: i < limit, lambda i: [i + 1], start)[0]}

    def signatures(self):
        echo = tf.function(lambda x: {"y": tf.identity(x)})
        echoes = {
            f"echo_{name}": echo.get_concrete_function(tf.TensorSpec(None, name, name="x"))
            for name in ECHOED_DTYPES
        }
        names = ["serving_default", "subtract", "accumulate", "count"]
        return {name: getattr(self, name) for name in names} | echoes


def write_sampler(path):
    model = Sampler()
    tf.saved_model.save(model, path, model.signatures())


def write_vocabulary(path):
    """A model with a variable, and an asset that both loading and a run read."""
    with tempfile.TemporaryDirectory() as folder:
        words = Path(folder) / "words.txt"
        words.write_text("apple\npear\n")
        model = tf.Module()
        model.words = tf.saved_model.Asset(str(words))
        model.table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(model.words, tf.string, -2, tf.int64, -1), 2
        )
        model.prices = tf.Variable([10.0, 20.0, 0.0])
        price = tf.function(lambda word: {"price": model.prices[model.table.lookup(word)]})
        read = tf.function(lambda: {"words": tf.io.read_file(model.words)})
        signatures = {
            "serving_default": price.get_concrete_function(tf.TensorSpec([], tf.string, "word")),
            "words": read.get_concrete_function(),
        }
        tf.saved_model.save(model, path, signatures)


def write_legacy(path):
    """A TensorFlow 1 model with two MetaGraphs, and signatures that are odd or wrong."""
    info = v1.saved_model.build_tensor_info
    define = v1.saved_model.build_signature_def
    builder = v1.saved_model.Builder(str(path))
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None], name="x")
        scale = v1.placeholder_with_default(2.0, [], name="scale")
        y = tf.multiply(x, scale, name="y")
        sparse = v1.sparse_placeholder(tf.float32, [None, 4], name="sparse")
        ragged = v1.ragged.placeholder(tf.float32, 1, [], name="ragged")
        # Two ops that call back into the process that built the graph, so no library has them.
        called = tf.raw_ops.PyFunc(input=[x], token="f", Tout=[tf.float32])[0]
        called = tf.raw_ops.EagerPyFunc(input=[called], token="g", Tout=[tf.float32])[0]
        image = v1.placeholder(tf.float32, None, name="image")
        pooled = tf.nn.max_pool2d(image, 2, 2, "VALID")
        wrong = info(y)
        wrong.name = "gone:0"
        signatures = {
            "serving_default": define(
                {"x": info(x), "scale": info(scale)}, {"y": info(y)}, "scale"
            ),
            "sparse": define({"s": info(sparse)}, {"negated": info(tf.negative(sparse))}, "m"),
            "ragged": define({"r": info(ragged)}, {"values": info(-ragged.values)}, "m"),
            "callback": define({"x": info(x)}, {"called": info(called), "y": info(y)}, "m"),
            "aliased": define({"a": info(x), "b": info(x)}, {"y": info(y)}, "m"),
            "unranked": define({"image": info(image)}, {"pooled": info(pooled)}, "m"),
            "wrong": define({"x": info(x)}, {"y": wrong}, "m"),
        }
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.add_meta_graph(["eval", "cpu"], {"scores": signatures["serving_default"]})
    builder.save()


def write_frozen(path):
    """A GraphDef with an attribute of every kind on its node `y`."""
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        with tf.device("/device:CPU:0"):
            product = tf.matmul(x, tf.constant([[1.0, 2.0], [3.0, 4.0]], name="w"), name="product")
        with tf.control_dependencies([tf.no_op(name="first")]):
            tf.add_n([product, product, x], name="y")
    graph_def = graph.as_graph_def()
    attrs = graph_def.node[-1].attr
    attrs["_string"].s = b"a\0b"
    attrs["_float"].f = 0.25
    attrs["_strings"].list.s.extend([b"one", b"", b"three"])
    attrs["_ints"].list.i.extend([1, -2, 1 << 40])
    attrs["_floats"].list.f.extend([0.5, 1.5])
    attrs["_bools"].list.b.extend([True, False])
    attrs["_types"].list.type.extend([tf.int32.as_datatype_enum, tf.string.as_datatype_enum])
    attrs["_shapes"].list.shape.extend(tf.TensorShape(s).as_proto() for s in ([2, None], None, []))
    attrs["_tensors"].list.tensor.extend(tf.make_tensor_proto(t) for t in ([1, 2], "text"))
    path.write_bytes(graph_def.SerializeToString(deterministic=True))


def write_v1_checkpoint(path):
    """A checkpoint in the format before bundles."""
    tf.raw_ops.Save(filename=str(path), tensor_names=["v"], data=[[1.0, 2.0]])


if __name__ == "__main__":
    writers = {"sampler": write_sampler, "legacy": write_legacy, "vocabulary": write_vocabulary}
    for name, write in writers.items():
        shutil.rmtree(HERE / name, ignore_errors=True)
        write(HERE / name)
    write_frozen(HERE / "frozen.pb")
    write_v1_checkpoint(HERE / "v1.ckpt")
