"""`variable_scope`, `get_variable`, partitioned variables and the global step."""

import threading

import numpy as np
import pytest
from both import IS_TENON, tf

v1 = tf.compat.v1

if IS_TENON:
    EagerVariableStore = v1.EagerVariableStore
else:
    from tensorflow.python.ops.variable_scope import EagerVariableStore


@pytest.fixture
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def evaluate(fetches):
    with v1.Session() as session:
        session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
        return session.run(fetches)


def names(variables):
    return [variable.name for variable in variables]


def test_names(graph):
    with v1.variable_scope("a") as outer, tf.name_scope("ops"), v1.variable_scope("b") as inner:
        assert v1.get_variable("v", []).name == "a/b/v:0"
        assert tf.constant(1).name == "a/ops/b/Const:0"
        assert v1.get_variable_scope() is inner and isinstance(inner, v1.VariableScope)
    assert (outer.name, inner.name, inner.original_name_scope) == ("a", "a/b", "a/ops/b/")
    with v1.variable_scope("a"):
        assert (v1.get_variable("w", []).name, tf.constant(1).name) == ("a/w:0", "a_1/Const:0")
    with v1.variable_scope("c"), v1.variable_scope(inner):
        assert (v1.get_variable("x", []).name, tf.constant(1).name) == ("a/b/x:0", "c/b/Const:0")
    with v1.variable_scope("quiet", auxiliary_name_scope=False):
        assert (v1.get_variable("y", []).name, tf.constant(1).name) == ("quiet/y:0", "Const:0")
    assert names(outer.global_variables()) == ["a/b/v:0", "a/w:0", "a/b/x:0"]
    assert v1.get_variable_scope().name == ""


def test_default_names_are_unique_and_restart(graph):
    def layer():
        with v1.variable_scope(None, "d"):
            return v1.get_variable("v", [])

    assert names([layer(), layer()]) == ["d/v:0", "d_1/v:0"]
    with v1.variable_scope("net"):
        made = [layer(), layer()]
    with v1.variable_scope("net", reuse=True):
        assert layer() is made[0] and layer() is made[1]
    with pytest.raises(TypeError):
        v1.variable_scope(None)
    with pytest.raises(ValueError), v1.variable_scope(None, "d", reuse=True):
        pass


def test_reuse(graph):
    with v1.variable_scope("s"), v1.variable_scope("t"):
        variable = v1.get_variable("v", [2])
        with pytest.raises(ValueError):
            v1.get_variable("v", [2])
    for reuse in (True, v1.AUTO_REUSE):
        with v1.variable_scope("s", reuse=reuse), v1.variable_scope("t", reuse=False) as scope:
            assert scope.reuse is reuse
            assert v1.get_variable("v") is v1.get_variable("v", [None]) is variable
            for unlike in (dict(shape=[3]), dict(dtype=tf.int32)):
                with pytest.raises(ValueError):
                    v1.get_variable("v", **unlike)
    with v1.variable_scope("s") as scope:
        scope.reuse_variables()
        with pytest.raises(ValueError):
            v1.get_variable("new", [])
    with v1.variable_scope("s", reuse=v1.AUTO_REUSE):
        counter = v1.get_variable("new", [], tf.int32)
        assert v1.get_variable("new", dtype=tf.int32) is counter
        with pytest.raises(ValueError):
            v1.get_variable("new")


def test_each_graph_has_a_store_and_each_thread_a_scope(graph):
    v1.get_variable("v", [])
    with tf.Graph().as_default():
        assert v1.get_variable("v", []).name == "v:0"
    seen = []

    def look():
        with graph.as_default():
            seen.append(v1.get_variable_scope().name)

    with v1.variable_scope("mine"):
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
    assert seen == [""]


def test_arguments_come_from_the_scope(graph):
    defaults = dict(initializer=v1.constant_initializer(3), dtype=tf.int64)
    with v1.variable_scope("s", **defaults), v1.variable_scope("t") as scope:
        inherited = v1.get_variable("a", [2])
        own = v1.get_variable("b", [], tf.float64, tf.ones_initializer)
        scope.set_initializer(v1.constant_initializer(4))
        changed = v1.get_variable("c", [], use_resource=False)
    assert (inherited.dtype, own.dtype) == (tf.int64, tf.float64)
    assert changed.op.type == "VariableV2"
    assert [each.tolist() for each in evaluate([inherited, own, changed])] == [[3, 3], 1, 4]


def test_initializers(graph):
    made = [
        v1.get_variable("list", initializer=[1, 2]),
        v1.get_variable("tensor", initializer=tf.constant([1.5]), dtype=tf.float32),
        v1.get_variable("thunk", initializer=lambda: tf.constant(7)),
        v1.get_variable("function", [1], initializer=lambda shape, dtype: tf.ones(shape, dtype)),
        *(v1.get_variable(dtype.name, [1], dtype) for dtype in (tf.int32, tf.bool, tf.string)),
    ]
    values = [np.asarray(each).tolist() for each in evaluate(made)]
    assert values == [[1, 2], [1.5], 7, [1], [0], [False], [b""]]
    glorot = evaluate(v1.get_variable("glorot", [100, 50]))
    assert 0.19 < abs(glorot).max() <= 0.2
    for wrong in (
        dict(),
        dict(shape=[None]),
        dict(shape=[2], initializer=[1.0, 2.0]),
        dict(dtype=tf.float32, initializer=tf.constant(1)),
        dict(dtype=tf.float32, initializer=np.zeros(2)),
        dict(shape=[2], dtype=tf.complex64),
    ):
        with pytest.raises(ValueError):
            v1.get_variable("wrong", **wrong)
    assert v1.get_variable("wrong", 2).shape == [2]


def test_collections_and_regularizers(graph):
    ones = v1.ones_initializer()
    with v1.variable_scope("s", regularizer=tf.reduce_sum, initializer=ones, reuse=v1.AUTO_REUSE):
        v1.get_variable("a", [3])
        v1.get_variable("a", [3])
        v1.get_variable("b", [], trainable=False, regularizer=v1.no_regularizer)
    v1.get_variable("c", [], collections=["mine"])
    v1.get_local_variable("d", [], trainable=True)
    assert names(v1.global_variables()) == ["s/a:0", "s/b:0"]
    assert names(v1.trainable_variables()) == ["s/a:0", "c:0"]
    assert names(graph.get_collection("mine") + v1.local_variables()) == ["c:0", "d:0"]
    assert evaluate(tf.add_n(graph.get_collection("regularization_losses"))) == 3


def test_synchronization(graph):
    on_read = tf.VariableSynchronization.ON_READ
    assert not v1.get_variable("a", [], synchronization=on_read).trainable
    assert v1.get_variable("b", [], synchronization=on_read, trainable=True).trainable
    variable = v1.get_variable("c", [], synchronization=2, aggregation=2)
    assert variable.trainable and variable.aggregation == tf.VariableAggregation.MEAN
    for wrong in (dict(synchronization=7), dict(aggregation="sum")):
        with pytest.raises(ValueError):
            v1.get_variable("d", [], **wrong)


def test_custom_getters_nest(graph):
    calls = []

    def getter_that(label):
        def custom(getter, name, *args, **kwargs):
            calls.append((label, name, kwargs["trainable"]))
            return [label, getter(f"{name}_{label}", *args, **kwargs)]

        return custom

    with (
        v1.variable_scope("a", custom_getter=getter_that("outer")),
        v1.variable_scope("b", custom_getter=getter_that("inner")),
        v1.variable_scope("c"),
    ):
        inner, (outer, variable) = v1.get_variable("v", [])
    assert (inner, outer, variable.name) == ("inner", "outer", "a/b/c/v_inner_outer:0")
    assert calls == [("inner", "a/b/c/v", True), ("outer", "a/b/c/v_inner", True)]
    with pytest.raises(ValueError):
        v1.get_variable("v", [], custom_getter=3)


def test_eager_execution_keeps_nothing():
    with v1.variable_scope("eager", reuse=True):
        first, second = v1.get_variable("v", [2]), v1.get_variable("v", [3])
    assert first is not second and first.name == second.name == "eager/v:0"
    assert not v1.get_collection("variables", "eager")


def test_eager_store_reuses():
    store = EagerVariableStore()
    for _ in range(2):
        with store.as_default(), v1.variable_scope("stored"):
            v1.get_variable("v", initializer=0.0).assign_add(1)
            v1.get_variable("frozen", [], trainable=False)
    assert names(store.variables()) == ["stored/frozen:0", "stored/v:0"]
    assert [variable.numpy() for variable in store.trainable_variables()] == [2]
    v1.reset_default_graph()


def test_partitioned_variables(graph):
    values = np.arange(20, dtype=np.float32).reshape(10, 2)
    with v1.variable_scope("s", partitioner=v1.fixed_size_partitioner(3)):
        whole = v1.get_variable("p", initializer=tf.constant(values))
        assert v1.get_variable("scalar", []).name == "s/scalar:0"
    assert (whole.name, whole.shape, whole.dtype, len(whole)) == ("s/p", [10, 2], tf.float32, 3)
    assert names(whole) == [f"s/p/part_{index}:0" for index in range(3)]
    specs = [part._save_slice_info.spec for part in whole]
    assert specs == ["10 2 0,4:0,2", "10 2 4,3:0,2", "10 2 7,3:0,2"]
    np.testing.assert_array_equal(evaluate(tf.convert_to_tensor(whole)), values)
    np.testing.assert_array_equal(evaluate(tf.nn.embedding_lookup(whole, [9, 4])), values[[9, 4]])
    np.testing.assert_array_equal(evaluate(v1.nn.embedding_lookup(whole, [1])), values[[4]])
    np.testing.assert_array_equal(np.vstack(evaluate(whole.assign_add(values))), 2 * values)
    with v1.variable_scope("s", reuse=True):
        assert v1.get_variable("p") is whole
        assert v1.get_variable("p", [10, 2], partitioner=v1.fixed_size_partitioner(3)) is whole
        with pytest.raises(ValueError):
            v1.get_variable("p", [10, 2], partitioner=v1.fixed_size_partitioner(2))


def test_partitions_on_another_axis_use_the_whole_fan(graph):
    whole = v1.get_variable("p", [100, 50], partitioner=v1.fixed_size_partitioner(4, axis=1))
    assert [part.shape[1] for part in whole] == [13, 13, 12, 12]
    assert 0.19 < abs(evaluate(whole.as_tensor())).max() <= 0.2


def test_partitioning_mistakes(graph):
    halves = v1.fixed_size_partitioner(2)
    v1.get_variable("plain", [4])
    v1.get_variable("parts", [4], partitioner=halves)
    with v1.variable_scope("", reuse=v1.AUTO_REUSE):
        for name, shape, partitioner in (
            ("plain", [4], halves),
            ("parts", [4], None),
            ("new", [4, 4], lambda shape, dtype: [2, 2]),
            ("new", [4, 4], lambda shape, dtype: [2]),
            ("new", None, halves),
            ("new", [4], "halves"),
        ):
            with pytest.raises(ValueError):
                v1.get_variable(name, shape, partitioner=partitioner)


def test_global_step(graph):
    assert v1.train.get_global_step() is None
    with tf.name_scope("ignored"):
        step = v1.train.get_or_create_global_step()
    assert (step.name, step.dtype, step.trainable) == ("global_step:0", tf.int64, False)
    assert v1.train.get_or_create_global_step() is step is v1.global_variables()[0]
    with pytest.raises(ValueError):
        v1.train.create_global_step()
    with pytest.raises(TypeError):
        v1.train.assert_global_step(tf.constant(1.0))
    with v1.Session() as session:
        session.run(step.assign(5))
        assert v1.train.global_step(session, step) == 5


def scaled(x):
    return x * v1.get_variable("scale", initializer=2.0)


def test_templates_in_graphs(graph):
    first, second = v1.make_template("f", scaled), v1.make_template("f", scaled)
    assert evaluate([first(1.0), first(2.0), second(3.0)]) == [2, 4, 6]
    assert names(v1.global_variables()) == ["f/scale:0", "f_1/scale:0"]


def test_eager_templates():
    template = v1.make_template("template", scaled)
    template(1.0)
    template.trainable_variables[0].assign(5)
    assert template(2.0).numpy() == 10


def test_functions_share_the_store_of_their_graph(graph):
    @tf.function
    def body():
        with v1.variable_scope("s", reuse=v1.AUTO_REUSE):
            return scaled(3.0)

    result = body()
    assert names(v1.global_variables()) == ["s/scale:0"] and evaluate(result) == 6


def test_variables_made_inside_control_flow(graph):
    def body(count, total):
        return count + 1, total + v1.get_variable("step", [], initializer=v1.ones_initializer())

    total = tf.while_loop(lambda count, _: count < 3, body, [0, 0.0])[1]
    chosen = tf.cond(total > 0, lambda: scaled(total), lambda: total)
    assert names(v1.trainable_variables()) == ["step:0", "scale:0"]
    assert evaluate([chosen, *tf.gradients(chosen, v1.trainable_variables())]) == [6, 6, 3]


def test_total_loss(graph):
    with v1.variable_scope("s", regularizer=tf.square):
        v1.losses.mean_squared_error(5.0, scaled(1.0))
    v1.losses.add_loss(tf.constant(0.5))
    assert (len(v1.losses.get_losses()), len(v1.losses.get_regularization_losses("s"))) == (2, 1)
    assert evaluate([v1.losses.get_regularization_loss(), v1.losses.get_total_loss()]) == [4, 13.5]
