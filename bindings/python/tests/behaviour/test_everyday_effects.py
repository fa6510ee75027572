"""What the everyday functions do beyond giving values: files, output, names, seeds and tables."""

import gc
import sys

import numpy as np
import pytest
from both import IS_TENON, tf

v1 = tf.compat.v1


def test_print(tmp_path):
    path = tmp_path / "printed"

    def show(x):
        stream = f"file://{path}"
        tf.print("x is", x, {"twice": 2 * x[0], "n": 1}, [1, "a"], output_stream=stream)
        tf.print(
            tf.range(9), tf.constant("s"), None, summarize=2, sep="|", end="!", output_stream=stream
        )

    show(tf.constant([1.5, 2]))
    tf.function(show)(tf.constant([1.5, 2]))
    assert (
        path.read_text()
        == "x is [1.5 2] {'n': 1, 'twice': 3} [1, 'a']\n[0 1 ... 7 8]|\"s\"|None!" * 2
    )
    tf.print(tf.constant("bare"), output_stream=f"file://{path}")
    assert path.read_text().endswith("!bare\n")
    tf.print(tf.sparse.from_dense([0, 7]), output_stream=f"file://{path}")
    assert path.read_text().endswith("'SparseTensor(indices=[[1]], values=[7], shape=[2])'\n")
    with pytest.raises(ValueError):
        tf.print(1, output_stream=sys.stdin)


def test_files(tmp_path):
    folder = tf.io.gfile.join(str(tmp_path), "a", "b")
    tf.io.gfile.makedirs(folder)
    tf.io.gfile.mkdir(folder + "/c")
    tf.io.write_file(folder + "/x.txt", "one\ntwö")
    tf.io.gfile.copy(folder + "/x.txt", folder + "/y.txt")
    with pytest.raises(tf.errors.AlreadyExistsError):
        tf.io.gfile.rename(folder + "/x.txt", folder + "/y.txt")
    with tf.io.gfile.GFile(folder + "/y.txt", "a") as file:
        file.write(b"!")
    with tf.io.gfile.GFile(folder + "/y.txt") as file:
        assert list(file) == ["one\n", "twö!"]
    assert tf.io.read_file(folder + "/x.txt").numpy() == "one\ntwö".encode()
    assert tf.io.gfile.stat(folder + "/y.txt").length == 9
    tf.io.gfile.remove(folder + "/x.txt")
    assert sorted(tf.io.gfile.listdir(folder)) == ["c", "y.txt"]
    assert tf.io.gfile.glob(folder + "/*.txt") == [folder + "/y.txt"]
    assert next(iter(tf.io.gfile.walk(folder))) == (folder, ["c"], ["y.txt"])
    assert tf.io.gfile.isdir(folder)
    tf.io.gfile.rmtree(folder)
    assert not tf.io.gfile.exists(folder)
    for fail in (tf.io.gfile.remove, tf.io.read_file, lambda path: tf.io.gfile.GFile(path).read()):
        with pytest.raises(tf.errors.NotFoundError):
            fail(folder)


def test_names_in_graphs():
    with tf.Graph().as_default():
        x, labels = v1.placeholder(tf.float32, [None, 3]), v1.placeholder(tf.int32, [None])
        defaults = {
            "Add": tf.add(x, x),
            "MatMul": tf.matmul(x, x, transpose_b=True),
            "Sum": tf.reduce_sum(x),
            "Relu": tf.nn.relu(x),
            "Softmax": tf.nn.softmax(x),
            "ArgMax": tf.argmax(x),
            "Cast": tf.cast(x, tf.int32),
            "concat": tf.concat([x, x], 0),
            "stack": tf.stack([x, x]),
            "parallel_stack": tf.parallel_stack([[1], [2]]),
            "zeros": tf.zeros([2]),
            "one_hot": tf.one_hot(labels, 3),
            "truediv": tf.divide(x, x),
            "random_normal": tf.random.normal([2]),
            "clip_by_value": tf.clip_by_value(x, 0, 1),
            "logistic_loss": tf.nn.sigmoid_cross_entropy_with_logits(x, x),
        }
        assert defaults.pop("parallel_stack").shape == [2, 1]
        assert [tensor.op.name for tensor in defaults.values()] == list(defaults)
        with tf.name_scope("outer"):
            named = [
                tf.reduce_mean(x, name="a"),
                tf.nn.softmax(x, name="b"),
                tf.zeros_like(x, name="c"),
                tf.range(3, name="d"),
                tf.nn.l2_normalize(x, name="e"),
                v1.nn.xw_plus_b(x, tf.ones([3, 1]), [0.0], name="f"),
                tf.random.uniform([2], 1, 2, name="g"),
                tf.divide(x, 2, name="h"),
                tf.nn.leaky_relu(x, name="i"),
                tf.cast(x, tf.float64, name="j"),
            ]
        assert [tensor.name for tensor in named] == [f"outer/{name}:0" for name in "abcdefghij"]


def test_random_streams_in_graphs():
    with tf.Graph().as_default():
        tf.random.set_seed(11)
        first, second = tf.random.uniform([], 0, 1000, tf.int32), tf.random.normal([])
        own = tf.random.uniform([], 0, 1000, tf.int32, seed=5)
        for _ in range(2):
            with v1.Session() as session:
                drawn = [session.run([first, second, own]) for _ in range(2)]
            np.testing.assert_allclose(
                drawn, [[742, 0.9574792, 723], [420, 0.6716499, 614]], rtol=1e-5
            )


def test_set_seed_restarts_functions():
    draw = tf.function(lambda: tf.random.uniform([], 0, 10**6, tf.int32))
    runs = []
    for _ in range(2):
        tf.random.set_seed(3)
        runs.append([int(draw()) for _ in range(3)])
    tf.random.set_seed(None)
    assert runs[0] == runs[1] and len(set(runs[0])) == 3


def test_assertions_in_graphs():
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32)
        for check in (v1.assert_positive(x), v1.assert_rank(x, 1), tf.Assert(tf.size(x) > 1, [x])):
            session.run(check, {x: [1, 2]})
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(check, {x: -1})
        with pytest.raises(tf.errors.InvalidArgumentError):
            v1.assert_equal(1, 2)


def test_updates_in_graphs():
    with tf.Graph().as_default(), v1.Session() as session:
        for use_resource in (True, False):
            variable = v1.Variable([1.0, 2.0], use_resource=use_resource)
            session.run(v1.assign(variable, [3.0, 4.0]))
            session.run(v1.scatter_add(variable, [1], [1.0]))
            session.run(v1.scatter_nd_update(variable, [[0]], [7.0]))
            assert session.run(v1.assign_add(variable, [1.0, 1.0])).tolist() == [8, 6]


def vocabulary(tmp_path):
    (tmp_path / "words").write_text("ant\t5\nbee\t7\n")
    line_number = tf.lookup.TextFileIndex.LINE_NUMBER
    return tf.lookup.TextFileInitializer(
        str(tmp_path / "words"), tf.string, 0, tf.int64, line_number
    )


def test_tables_in_graphs(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        table = v1.lookup.StaticHashTable(vocabulary(tmp_path), -1)
        other = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], ["one"]), "?")
        ids = table.lookup(tf.strings.split(["bee cat", "ant"]))
        with pytest.raises(tf.errors.FailedPreconditionError):
            session.run(ids)
        session.run(v1.tables_initializer())
        value = session.run(ids)
        assert isinstance(value, v1.ragged.RaggedTensorValue)
        assert value.to_list() == [[1, -1], [0]]
        assert session.run(other[tf.constant([2, 1])]).tolist() == [b"?", b"one"]


def test_tables_in_functions(tmp_path):
    words = tf.lookup.StaticVocabularyTable(vocabulary(tmp_path), 1)
    counts = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int32, 0)

    @tf.function
    def count(word):
        key = words.lookup(word)
        counts.insert(key, counts.lookup(key) + 1)
        return counts.lookup(key)

    assert [int(count(tf.constant(word))) for word in ("ant", "x", "ant", "y")] == [1, 1, 2, 2]
    assert int(tf.lookup.experimental.MutableHashTable(tf.int64, tf.int32, 0).size()) == 0


@pytest.mark.parametrize("convert", [list, tf.constant])
def test_a_table_made_in_a_function_lives_as_long_as_it(convert):
    @tf.function
    def translate(word):
        entries = tf.lookup.KeyValueTensorInitializer(convert(["a", "b"]), [1, 2])
        return tf.lookup.StaticHashTable(entries, -1).lookup(word)

    for _ in range(2):
        assert int(translate(tf.constant("b"))) == 2
        gc.collect(1)


def test_ragged_tensors_pass_through_functions():
    lengths = tf.function(lambda rows: (rows * 2, rows.row_lengths()))
    doubled, sizes = lengths(tf.ragged.constant([[1], [2, 3]]))
    assert (doubled.to_list(), sizes.numpy().tolist()) == ([[2], [4, 6]], [1, 2])


def test_embedding_gradients_stay_sparse():
    parts = [tf.Variable(tf.ones([3, 2])), tf.Variable(tf.ones([2, 2]))]
    ids = tf.sparse.from_dense(tf.constant([[1, 4], [1, 0]], tf.int64))
    with tf.GradientTape() as tape:
        loss = tf.nn.embedding_lookup_sparse(parts, ids, None, "sum")
    gradients = tape.gradient(loss, parts)
    assert all(isinstance(gradient, tf.IndexedSlices) for gradient in gradients)
    assert [g.values.numpy().tolist() for g in gradients] == [[[2, 2]], [[1, 1]]]


@pytest.mark.skipif(not IS_TENON, reason="growing tables are Tenon's own")
def test_embedding_lookups_ask_a_table_for_its_rows():
    class Table:
        def _embedding_lookup(self, ids, max_norm, name):
            return tf.cast(ids, tf.float32)[..., None] * [1, max_norm or 0]

    ids = tf.sparse.from_dense(tf.constant([[1, 4], [0, 0]], tf.int64))
    assert tf.nn.embedding_lookup(Table(), [3], 2).numpy().tolist() == [[3, 6]]
    assert tf.nn.embedding_lookup([Table(), Table()], [3, 4]).numpy().tolist() == [[3, 0], [4, 0]]
    assert tf.nn.safe_embedding_lookup_sparse(Table(), ids).numpy().tolist() == [[2.5, 0], [0, 0]]
