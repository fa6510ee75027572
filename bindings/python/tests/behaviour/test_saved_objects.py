"""`saved_model.save` and `saved_model.load`."""

import collections
import shutil

import numpy as np
import pytest
from both import tf

VECTOR = tf.TensorSpec([None], tf.float32)
Pair = collections.namedtuple("Pair", "low high")


@pytest.fixture
def cycle(tmp_path):
    kept = []  # TensorFlow's signatures do not keep their variables alive.

    def save_and_load(obj, **arguments):
        path = str(tmp_path / str(len(list(tmp_path.iterdir()))))
        tf.saved_model.save(obj, path, **arguments)
        assert tf.saved_model.contains_saved_model(path)
        kept.append(tf.saved_model.load(path))
        return kept[-1]

    return save_and_load


def values(structure):
    return tf.nest.map_structure(lambda tensor: np.asarray(tensor.numpy()).tolist(), structure)


class Affine(tf.Module):
    def __init__(self, scale=2.0):
        self.scale = tf.Variable(scale, name="scale")
        self.shift = tf.constant([1.0])

    @tf.function(input_signature=[VECTOR])
    def __call__(self, x):
        return x * self.scale + self.shift


def test_the_tree_of_objects(cycle):
    root = tf.Module()
    shared = tf.Variable([1, 2], trainable=False, name="shared")
    root.items = [shared, "not saved", {"deep": Affine()}]
    root.pair = Pair(tf.Variable("text"), shared)
    root.doublers = {"twice": tf.function(lambda x: 2 * x, input_signature=[VECTOR])}
    root.itself = root
    loaded = cycle(root)
    assert loaded.items[0] is loaded.pair[1]
    assert (loaded.items[0].name, loaded.items[0].trainable) == ("shared:0", False)
    assert loaded.items[1] is None
    assert loaded.pair[0].numpy() == b"text"
    assert values(loaded.items[2]["deep"]([3.0])) == [7]
    assert values(loaded.doublers["twice"]([3.0])) == [6]
    assert loaded.itself is loaded
    assert not hasattr(loaded, "absent")


def test_a_function_keeps_its_traces_and_parameters(cycle):
    root = tf.Module()
    root.f = tf.function(
        lambda x, negate=False, *, extra=None: {
            "pair": Pair(-x if negate else x, None),
            "extra": [extra["a"]] if extra else [],
        }
    )
    root.f.get_concrete_function(VECTOR)
    root.f.get_concrete_function(tf.TensorSpec([], tf.int32), True, extra={"a": VECTOR})
    f = cycle(root).f
    assert f(tf.constant([1.0, 2.0]))["pair"].low.numpy().tolist() == [1, 2]
    result = f(tf.constant(3), negate=True, extra={"a": tf.constant([5.0])})
    assert (result["pair"].low.numpy(), result["pair"].high) == (-3, None)
    assert values(result["extra"]) == [[5]]
    assert len(f.concrete_functions) == 2
    with pytest.raises(ValueError):
        f(tf.constant([1.0]), negate=True)


def test_composites_and_variables_as_arguments(cycle):
    root = tf.Module()
    specs = [tf.SparseTensorSpec([None]), tf.RaggedTensorSpec([None, None], tf.int32)]
    root.swap = tf.function(lambda s, r: (r, s), input_signature=specs)
    root.bump = tf.function(lambda v: v.assign_add(1.0))
    root.bump(tf.Variable(0.0))
    loaded = cycle(root)
    ragged, sparse = loaded.swap(tf.SparseTensor([[1]], [4.0], [3]), tf.ragged.constant([[1], []]))
    assert (ragged.to_list(), values(tf.sparse.to_dense(sparse))) == ([[1], []], [0, 4, 0])
    loaded.bump(variable := tf.Variable(5.0))
    assert variable.numpy() == 6


def test_ways_to_give_signatures(cycle):
    root = Affine()
    assert values(cycle(root).signatures["serving_default"](x=tf.ones([1]))) == {"output_0": [3]}
    root.two = tf.function(lambda a, b: (a + b, a - b))
    two = root.two.get_concrete_function(VECTOR, tf.TensorSpec([], name="other"))
    serve = cycle(root, signatures=two).signatures["serving_default"]
    assert values(serve(a=tf.ones([1]), other=tf.ones([]))) == {"output_0": [2], "output_1": [0]}
    root.named = tf.function(lambda x: {"y": root(x)}, input_signature=[VECTOR])
    assert not cycle(root).signatures
    signatures = cycle(root, signatures={"a": root.named, "b": two}).signatures
    assert sorted(signatures) == ["a", "b"]
    assert isinstance(signatures["a"], tf.types.experimental.ConcreteFunction)
    assert signatures["a"].structured_input_signature == (
        (),
        {"x": tf.TensorSpec([None], name="x")},
    )
    assert [each.name for each in signatures["a"].trainable_variables] == ["scale:0"]
    assert signatures["a"].inputs[0].shape.as_list() == [None]


def test_what_cannot_be_saved(cycle):
    root, stray = tf.Module(), tf.Variable(1.0)
    for function in [
        tf.function(lambda x: x),
        lambda x: x,
        tf.function(lambda x: {"nested": [x, x]}, input_signature=[VECTOR]),
    ]:
        with pytest.raises(ValueError):
            cycle(root, signatures=function)
    with pytest.raises(ValueError):
        cycle(object())
    root.f = tf.function(lambda: stray + 1, input_signature=[])
    with pytest.raises(AssertionError, match="untracked"):
        cycle(root)


def test_signatures_and_objects_share_their_variables(cycle):
    loaded = cycle(Affine())
    serve, x = loaded.signatures["serving_default"], tf.constant([1.0, 2.0])
    for scale in (2, 5):
        loaded.scale.assign(scale)
        assert [values(serve(x=x)["output_0"]) for _ in range(5)] == [
            [scale + 1, 2 * scale + 1]
        ] * 5

    def gradients():
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = serve(x=x)["output_0"]
        return tape.gradient(y, [loaded.scale, x])

    assert values(gradients()) == values(tf.function(gradients)()) == [3, [5, 5]]


def test_tables_and_assets(cycle, tmp_path):
    root = tf.Module()
    for folder, text in [("x", "a\nb\n"), ("y", "b\na\n")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "words.txt").write_text(text)
    words = tf.lookup.TextFileInitializer(
        str(tmp_path / "x/words.txt"), tf.string, -2, tf.int64, -1
    )
    root.file = tf.saved_model.Asset(str(tmp_path / "y/words.txt"))
    root.tables = [
        tf.lookup.StaticVocabularyTable(words, 1),
        tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), -1),
        mutable := tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1),
    ]
    mutable.insert("a", 9)
    key = [tf.TensorSpec([None], tf.string)]
    root.find = tf.function(lambda k: [t.lookup(k) for t in root.tables], input_signature=key)
    root.note = tf.function(lambda k: (mutable.insert(k, tf.ones_like(k, tf.int64)), k)[1], key)
    root.read = tf.function(lambda: tf.io.read_file(root.file), input_signature=[])
    loaded = cycle(root, signatures={"find": root.find, "read": root.read})
    shutil.rmtree(tmp_path / "x"), shutil.rmtree(tmp_path / "y")
    loaded.note(["c"])
    for model in (loaded, cycle(loaded, signatures=loaded.signatures)):
        expected = [[0, 1, 2], [7, -1, -1], [9, -1, 1]]
        assert values(model.find(["a", "b", "c"])) == expected
        found = values(model.signatures["find"](k=tf.constant(["a", "b", "c"])))
        assert [found[name] for name in sorted(found)] == expected
        assert values(model.signatures["read"]()) == {"output_0": b"b\na\n"}
        assert tf.io.read_file(model.file.asset_path).numpy() == b"b\na\n"


def test_custom_gradients(cycle):
    root = Affine(3.0)

    @tf.custom_gradient
    def odd(x):
        square = x * x
        return square * root.scale, lambda dy, variables: (dy * square, [tf.reduce_sum(dy) * 10])

    root.f = tf.function(odd, input_signature=[VECTOR])
    loaded, x = cycle(root), tf.constant([2.0, 3.0])
    for model in (loaded, cycle(loaded)):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model.f(x)
        assert values(tape.gradient(y, [x, model.scale])) == [[4, 9], 20]


def test_loaded_models_within_a_new_one(cycle):
    root = tf.Module()
    root.parts = [cycle(Affine(2.0)), cycle(Affine(3.0))]
    root.parts[1].scale.assign(10)
    serve = root.parts[1].signatures["serving_default"]
    root.f = tf.function(lambda x: serve(x=root.parts[0](x)), input_signature=[VECTOR])
    loaded = cycle(root)
    assert values(loaded.signatures["serving_default"](x=tf.ones([1]))) == {"output_0": [31]}
    assert values(loaded.parts[0]([2.0])) == [5]


def test_checkpoints_reach_a_loaded_model(cycle, tmp_path):
    path = tf.train.Checkpoint(Affine(7.0)).write(str(tmp_path / "checkpoint"))
    loaded = cycle(Affine())
    tf.train.Checkpoint(loaded).read(path).assert_existing_objects_matched()
    assert values(loaded.signatures["serving_default"](x=tf.ones([1]))) == {"output_0": [8]}


def test_variables_made_by_the_first_trace(cycle):
    class Late(tf.Module):
        @tf.function(input_signature=[VECTOR])
        def f(self, x):
            if not hasattr(self, "w"):
                self.w = tf.Variable(4.0)
            return x * self.w

    assert values(cycle(Late()).f([2.0])) == [8]
    assert cycle(tf.Variable(3)).numpy() == 3


def test_a_resource_of_ones_own(cycle):
    class Squares(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.HashTableV2(
                key_dtype=tf.int64, value_dtype=tf.int64, shared_name="own_squares"
            )

        def _initialize(self):
            keys = tf.constant([2, 3], tf.int64)
            tf.raw_ops.LookupTableImportV2(
                table_handle=self.resource_handle, keys=keys, values=keys * keys
            )

    root = tf.Module()
    root.table = Squares()
    handle = root.table.resource_handle
    root.f = tf.function(
        lambda k: tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=k, default_value=k * 0),
        input_signature=[tf.TensorSpec([], tf.int64)],
    )
    assert cycle(root).f(3).numpy() == 9


def test_a_version_1_graph(tmp_path):
    v1, path = tf.compat.v1, str(tmp_path / "model")
    (tmp_path / "words.txt").write_text("a\nb\n")
    with tf.Graph().as_default(), v1.Session() as session:
        words = tf.lookup.TextFileInitializer(
            str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1
        )
        word = v1.placeholder(tf.string, [None], name="word")
        rows = v1.get_variable("rows", initializer=[2.0, 3.0])
        y = tf.identity(tf.gather(rows, v1.lookup.StaticHashTable(words, 0).lookup(word)), name="y")
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, path, {"word": word}, {"y": y}, v1.tables_initializer())
        with pytest.raises(AssertionError):
            v1.saved_model.Builder(path)
    (tmp_path / "words.txt").unlink()

    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.loader.load(session, ["serve"], path).signature_def[
            "serving_default"
        ]
        assert v1.saved_model.is_valid_signature(signature)
        y = v1.saved_model.get_tensor_from_tensor_info(signature.outputs["y"])
        assert session.run(y, {signature.inputs["word"].name: ["b"]}).tolist() == [3]
        with pytest.raises(RuntimeError):
            v1.saved_model.load(session, ["train"], path)

    loaded, word = tf.saved_model.load(path), tf.constant(["b", "b"])
    (rows,) = loaded.variables
    rows.assign([5, 6])
    assert values(loaded.prune("word:0", "y:0")(word)) == [6, 6]
    with tf.GradientTape() as tape:
        y = loaded.signatures["serving_default"](word=word)["y"]
    assert values(tf.convert_to_tensor(tape.gradient(y, rows))) == [0, 2]


@pytest.mark.parametrize("as_text", [False, True])
def test_a_builder_writes_several_graphs(tmp_path, as_text):
    v1, path = tf.compat.v1, str(tmp_path / "model")
    builder = v1.saved_model.builder.SavedModelBuilder(path)
    for tag, factor in [("train", 1), ("serve", 10)]:
        with tf.Graph().as_default(), v1.Session() as session:
            tf.multiply(
                v1.Variable(float(factor + 1), name="v", use_resource=False), factor, name="y"
            )
            session.run(v1.global_variables_initializer())
            if tag == "train":
                builder.add_meta_graph_and_variables(session, [tag])
            else:
                builder.add_meta_graph([tag])
    builder.save(as_text)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, [v1.saved_model.tag_constants.SERVING], path, "scope")
        np.testing.assert_equal(session.run("scope/y:0"), 20)
