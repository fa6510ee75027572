"""A small example of each kind of file that Tenon stores, with how to write it and to open it.

Both give an account of the state: `write` from the objects that it saved, and `read` from the
files. Where it can, the account goes on for a training step, which shows slots and counts too.

When a format changes, run `python tests/stored_formats/stored_formats.py VERSION [FORMAT...]` and
commit the new folder. The folders of earlier versions never change.
"""

import contextlib
import json
import lzma
import runpy
import sys
from pathlib import Path

import numpy as np

import tenon as tf

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
v1 = tf.compat.v1

SEEN = [-(2**63), -7, 3, 3, 40_000, 2**40]
ASKED = [*SEEN, 11, 12, -99]
DTYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
complex64 complex128""".split()


def plain(value):
    """As JSON can hold it."""
    array = np.asarray(value)
    if array.dtype.kind in "Oc":
        return array.astype(str).tolist()
    return (array if array.dtype.kind in "biu" else array.astype(float)).tolist()


def start_rows(first):
    """Only the writer starts from 1, so a reader has those rows from the file or not at all."""
    return np.resize(np.float32([1, 2, 3]) * first, (4096, 1))


def embedding_variable(name, first, parts=None, key_dtype=tf.int64, **options):
    start = tf.InitializerOption(tf.constant_initializer(start_rows(first)[:3]), 3)
    return tf.get_embedding_variable(
        name,
        1,
        key_dtype=key_dtype,
        partitioner=parts and v1.fixed_size_partitioner(parts),
        ev_option=tf.EmbeddingVariableOption(init_option=start, **options),
    )


def hash_table(name, first, parts=None):
    partitioner = parts and tf.hash_table.FixedSizeHashTablePartitioner(parts)
    return tf.get_hash_table(name, 1, initializer=start_rows(first), partitioner=partitioner)


class Trained(tf.Module):
    """A subclass has `rows(ids)`. Its object checkpoint is the format."""

    def __init__(self, first=1):
        self.gain, self.optimizer = tf.Variable(0.5 * first), tf.optimizers.Adagrad(0.1)

    def loss(self, ids):
        return tf.reduce_mean((self.rows(ids) * self.gain) ** 2)

    def train(self, ids):
        self.optimizer.minimize(lambda: self.loss(np.int64(ids)), self.trainable_variables)

    def account(self):
        before = plain(self.rows(np.int64(ASKED)))
        self.train(ASKED)
        return {"rows": before, "next": plain(self.rows(np.int64(ASKED))), "gain": plain(self.gain)}

    @classmethod
    def write(cls):
        model = cls()
        model.train(SEEN)
        model.train([3, 11])
        tf.train.CheckpointManager(tf.train.Checkpoint(model), ".", 1).save()
        return model.account()

    @classmethod
    def read(cls):
        model = cls(first=-5)
        status = tf.train.Checkpoint(model).restore(tf.train.latest_checkpoint("."))
        account = model.account()
        status.assert_consumed()
        return account


class Objects(Trained):
    def __init__(self, first=1):
        super().__init__(first)
        self.weights = tf.Variable(start_rows(first)[:5])
        values = {name: tf.cast([first > 0, False], name) for name in DTYPES}
        values["string"] = ["", "long" * 10 if first > 0 else "short"]
        self.others = {name: tf.Variable(value, trainable=False) for name, value in values.items()}
        self.words = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        self.words.insert(["word"], tf.constant([first], tf.int64))

    def rows(self, ids):
        return tf.gather(self.weights, ids % 5)

    def account(self):
        others = {name: plain(value) for name, value in self.others.items()}
        return super().account() | others | {"word": plain(self.words.lookup(tf.constant("word")))}


class EmbeddingVariables(Trained):
    def __init__(self, first=1):
        super().__init__(first)
        self.counted = embedding_variable("counted", first, 2, filter_option=tf.CounterFilter(2))
        bloom = tf.CBFFilter(2, 50, 0.01, tf.uint8)
        self.words = embedding_variable("words", first, None, tf.string, filter_option=bloom)

    def rows(self, ids):
        words = tf.nn.embedding_lookup(self.words, tf.as_string(ids))
        return tf.concat([tf.nn.embedding_lookup(self.counted, ids), words], 1)


class HashTable(Trained):
    def __init__(self, first=1):
        super().__init__(first)
        self.table = hash_table("table", first, 2)

    def rows(self, ids):
        with tf.hash_table.BloomFilterLookupHook(2, 50):
            return tf.nn.embedding_lookup(self.table, ids)


class BothTables(Trained):
    def __init__(self, first=1):
        super().__init__(first)
        self.variable, self.hashed = (
            embedding_variable("variable", first),
            hash_table("hashed", first),
        )

    def rows(self, ids):
        return tf.concat([tf.nn.embedding_lookup(t, ids) for t in (self.variable, self.hashed)], 1)


class Increment(BothTables):
    @classmethod
    def write(cls):
        model = cls()
        model.train(SEEN)
        tf.train.Checkpoint(model).write("full")
        model.train([3, 11])
        for table in (model.variable, model.hashed):
            table.remove([-7])
        tf.train.Checkpoint(model).write("increment", incremental=True)
        return model.account()

    @classmethod
    def read(cls):
        model = cls(first=-5)
        model.train([1])  # So that the optimizer has its slots.
        for prefix in ("full", "increment"):
            tf.train.Checkpoint(model).read(prefix).assert_consumed()
        return model.account()


class Shards(BothTables):
    @classmethod
    def write(cls):
        batches, local = [np.int64(SEEN), np.int64([3, 11])], cls()
        with tf.distribute.Trainer(
            cls, cls.loss, shards=2, directory=".", max_to_keep=1
        ) as trainer:
            trainer.fit(batches, len(batches))
        tf.distribute.shutdown()
        for batch in batches:
            local.train(batch)
        return local.account()


class ObjectModel(BothTables):
    @classmethod
    def write(cls):
        model, words = cls(), Path("words.txt")
        model.train(SEEN)
        words.write_text("apple\npear\n")
        lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
        model.words = tf.lookup.StaticHashTable(lines, -1)

        def serve(ids):
            return {"rows": model.rows(ids) * model.gain, "pear": model.words[tf.constant("pear")]}

        model.serve = tf.function(serve, [tf.TensorSpec([None], tf.int64)])
        tf.saved_model.save(model, "model", model.serve)
        account = tf.nest.map_structure(plain, model.serve(ASKED))
        words.unlink()
        return {"function": account, "signature": account, "gain": plain(model.gain)}

    @staticmethod
    def read():
        model = tf.saved_model.load("model")
        account = {"signature": dict(model.signatures["serving_default"](ids=ASKED))}
        account |= {"function": model.serve(ASKED), "gain": model.gain}
        return tf.nest.map_structure(plain, account)


@contextlib.contextmanager
def trained_graph(make_table):
    with tf.Graph().as_default(), v1.Session() as session:
        ids = v1.placeholder(tf.int64, [None], "ids")
        parts = v1.fixed_size_partitioner(2)
        weights = v1.get_variable("weights", initializer=start_rows(1)[:5], partitioner=parts)
        rows = tf.nn.embedding_lookup(weights, ids % 5) + tf.nn.embedding_lookup(make_table(), ids)
        rows = tf.identity(rows, "rows")
        v1.train.AdagradOptimizer(0.1).minimize(rows**2, name="train")
        session.run(v1.global_variables_initializer())
        session.run("train", {ids: SEEN})
        yield session, ids, rows


def account_of_graph(session):
    runs = [session.run(name, {"ids:0": ASKED}) for name in ("rows:0", "train", "rows:0")]
    return {"rows": plain(runs[0]), "next": plain(runs[2])}


class Saver:
    @staticmethod
    def write():
        with trained_graph(lambda: embedding_variable("table", 1)) as (session, _, _):
            v1.train.Saver().save(session, "model", 1)
            return account_of_graph(session)

    @staticmethod
    def read():
        prefix = tf.train.latest_checkpoint(".")
        with tf.Graph().as_default(), v1.Session() as session:
            v1.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
            return account_of_graph(session)


class GraphModel:
    @staticmethod
    def write():
        with trained_graph(lambda: embedding_variable("table", 1)) as (session, ids, rows):
            v1.saved_model.simple_save(session, "model", {"ids": ids}, {"rows": rows})
            return account_of_graph(session)

    @staticmethod
    def read():
        with tf.Graph().as_default(), v1.Session() as session:
            v1.saved_model.load(session, ["serve"], "model")
            return account_of_graph(session)


class NativeTrainer:
    """What C and Go write: a trainer's checkpoint, and a loaded model with its new weights."""

    X, LABELS = np.float32([[1, 2]]), np.float32([[0]])

    @classmethod
    @contextlib.contextmanager
    def training(cls, folder):
        client = runpy.run_path(str(ROOT / "bindings/python/tests/behaviour/c_training.py"))
        with client["Model"](ROOT / "dist/lib/libtensorflow.so.2", Path(folder)) as model:
            model.start_training("adam", "mse", learning_rate=0.1)
            yield model, lambda: model.step(cls.LABELS, x=cls.X)

    @classmethod
    def write(cls):
        root = tf.Module()
        root.weights = tf.Variable([[1.0], [2.0]])
        serve = tf.function(lambda x: {"y": x @ root.weights}, [tf.TensorSpec([None, 2])])
        tf.saved_model.save(root, "untrained", serve)
        with cls.training("untrained") as (model, step):
            step(), step()
            model.checked("TN_TrainerCheckpoint", model.trainer, b"checkpoints", 1)
            model.save(Path("trained"))
            losses = [step(), step()]
        return {"resumed": losses, "saved": losses[0]}

    @classmethod
    def read(cls):
        with cls.training("untrained") as (model, step):
            model.checked("TN_TrainerRestore", model.trainer, b"checkpoints")
            losses = [step(), step()]
        with cls.training("trained") as (_, step):
            return {"resumed": losses, "saved": step()}


FORMATS = {
    "object_checkpoint": Objects,
    "saver_checkpoint": Saver,
    "embedding_variables": EmbeddingVariables,
    "hash_table": HashTable,
    "increment": Increment,
    "shards": Shards,
    "object_model": ObjectModel,
    "graph_model": GraphModel,
    "native_trainer": NativeTrainer,
}

if __name__ == "__main__":
    for name in sys.argv[2:] or FORMATS:
        folder = HERE / sys.argv[1] / name
        folder.mkdir(parents=True)
        with contextlib.chdir(folder):
            Path("account.json").write_text(json.dumps(FORMATS[name].write()) + "\n")
        # A table's offsets and counters are long, and nearly all alike.
        for path in [path for path in folder.rglob("*") if path.stat().st_size > 8000]:
            Path(f"{path}.xz").write_bytes(lzma.compress(path.read_bytes()))
            path.unlink()
