import collections
import copy
import pickle

import numpy as np
import pytest
from both import tf

v1 = tf.compat.v1


def test_a_variable_describes_itself():
    v = tf.Variable([1.0, 2], name="v")
    assert (v.name, v.shape, v.dtype, v.trainable) == ("v:0", [2], tf.float32, True)
    assert repr(v) == f"<tf.Variable 'v:0' shape=(2,) dtype=float32, numpy={v.numpy()!r}>"
    assert tf.is_tensor(v) and not isinstance(v, tf.Tensor)
    assert not tf.Variable(1, synchronization=tf.VariableSynchronization.ON_READ).trainable
    assert tf.Variable(lambda: 1, dtype=tf.float64, constraint=abs).constraint is abs
    assert [float(x) for x in v] == [1, 2]


def test_assignment_leaves_earlier_values_alone():
    source = tf.constant([1.0, 2])
    v, other = tf.Variable(source), tf.Variable(source)
    before = v.read_value()
    assert v.assign_add([1, 1]).assign_sub([0, 3]).numpy().tolist() == [2, 0]
    assert v.assign([5, 6], read_value=False) is None
    assert [x.numpy().tolist() for x in (v, before, source, other)] == [[5, 6]] + [[1, 2]] * 3


def test_a_partial_shape_lets_the_size_change():
    v = tf.Variable([1], shape=[None])
    v.assign([1, 2, 3])
    assert (v.shape, v.numpy().tolist()) == ([None], [1, 2, 3])


def test_misuse():
    v = tf.Variable([1.0, 2])

    def add_in_place(x):
        x += 1

    for bad, error in [
        (lambda: tf.Variable(), ValueError),
        (lambda: tf.Variable(1, constraint=2), ValueError),
        (lambda: tf.Variable(1, aggregation=9), ValueError),
        (lambda: tf.Variable([1], shape=[2]), ValueError),
        (lambda: v.assign([1.0]), ValueError),
        (lambda: v.assign(tf.constant([1, 2])), ValueError),
        (lambda: v.assign_add([1.0]), tf.errors.InvalidArgumentError),
        (lambda: v.scatter_add([1.0]), TypeError),
        (lambda: hash(v), TypeError),
        (lambda: add_in_place(v), RuntimeError),
    ]:
        with pytest.raises(error):
            bad()
    assert v.numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "expected"),
    dict(update=2, add=8, sub=4, mul=12, div=3, min=2, max=6).items(),
)
def test_scatter(name, expected):
    v = tf.Variable([[1.0], [6]])
    getattr(v, f"scatter_{name}")(tf.IndexedSlices([[2]], [1]))
    assert v.numpy().tolist() == [[1], [expected]]
    if name not in ("mul", "div"):
        v = tf.Variable([[1.0], [6]])
        assert getattr(v, f"scatter_nd_{name}")([[1, 0]], [2]).numpy().tolist() == [[1], [expected]]


def test_parts_of_a_variable():
    v = tf.Variable(np.arange(6).reshape(2, 3))
    assert v.sparse_read([1]).numpy().tolist() == [[3, 4, 5]]
    assert v.gather_nd([[0, 2]]).numpy().tolist() == [2]
    assert v[:, 1:].assign([[7, 7], [8, 8]]).numpy().tolist() == [[0, 7, 7], [3, 8, 8]]
    v.batch_scatter_update(tf.IndexedSlices(tf.constant([[1], [2]], tf.int64), [[2], [0]]))
    assert v.numpy().tolist() == [[0, 7, 1], [2, 8, 8]]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_separate(clone):
    v = tf.Variable([1.0], trainable=False, name="v")
    other = clone(v)
    v.assign([2])
    assert (other.numpy().tolist(), other.trainable, other.name) == ([1], False, "v:0")


@pytest.mark.parametrize("use_resource", [True, False])
def test_variables_in_a_graph(use_resource):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        v = v1.Variable([1.0, 2], name="v", use_resource=use_resource)
        local = v1.Variable(v.initial_value * 2, trainable=False, collections=["local"], name="v")
        assert (v.name, local.name, v.op.name) == ("v:0", "v_1:0", "v")
        assert (
            graph.get_collection("variables") == graph.get_collection("trainable_variables") == [v]
        )
        assert graph.get_collection("local") == [local]
        with pytest.raises(tf.errors.FailedPreconditionError):
            session.run(v + 1)
        session.run(local.initializer)
        assert not session.run(v1.is_variable_initialized(v))
        session.run(v.initializer)
        step = v.assign_add([1, 1])
        assert [session.run(step).tolist() for _ in range(2)] == [[2, 3], [3, 4]]
        session.run(v.scatter_sub(tf.IndexedSlices(tf.constant([1.0]), tf.constant([0]))))
        session.run(v[1].assign(9))
        assert (v.eval().tolist(), session.run({v: local})[v].tolist()) == ([2, 9], [2, 4])
        v.load([0, 0], session)
        assert session.run(v + 1).tolist() == [1, 1]


def test_variables_made_in_a_first_trace():
    made = []

    @tf.function
    def accumulate(x):
        if not made:
            made.extend([tf.Variable(1.0), tf.Variable(lambda: tf.fill([2], 3.0)), tf.Variable(x)])
        return made[0].assign_add(x) + made[1] + made[2]

    assert [accumulate(tf.constant(x)).numpy().tolist() for x in (10.0, 1.0)] == [
        [24] * 2,
        [25] * 2,
    ]


Pair = collections.namedtuple("Pair", ["first", "second"])


class DenseMLPBlock(tf.Module):
    @tf.Module.with_name_scope
    def build(self):
        self.w = tf.Variable(1.0, name="w")


def test_module_names():
    with tf.name_scope("outer"):
        block = DenseMLPBlock()
    block.build()
    assert (block.name, block.w.name) == ("dense_mlp_block", "outer/dense_mlp_block/w:0")
    with block.name_scope:
        assert tf.Variable(1).name == "outer/dense_mlp_block/Variable:0"
    with pytest.raises(ValueError):
        tf.Module("a/b")


def test_a_module_finds_its_variables():
    a, b, c, d = (tf.Variable(i, trainable=i != 1) for i in range(4))
    module, child, grandchild = tf.Module(), tf.Module(), tf.Module()
    module.a_child, child.child, grandchild.parent = child, grandchild, module
    child.v, grandchild.v = c, d
    module.nested = {"z": [], "k": Pair(a, 1)}
    module.nested["z"].append(b)
    module.same = a
    assert [int(v) for v in module.variables] == [0, 1, 2, 3]
    assert [int(v) for v in module.trainable_variables] == [0, 2, 3]
    assert [int(v) for v in module.non_trainable_variables] == [1]
    assert module.submodules == (child, grandchild)
    del child.child
    assert len(module.variables) == 3


def test_tracked_containers_act_as_plain_ones():
    module = tf.Module()
    module.items, module.pair = [1, {"a": 2}], Pair([3], 4)
    module.ordered = collections.OrderedDict(b=[1], a=2)
    assert module.items == [1, {"a": 2}] and isinstance(module.items[1], dict)
    assert module.pair.first == [3] and isinstance(module.pair, Pair)
    assert list(module.ordered) == ["b", "a"]
    assert tf.nest.map_structure(max, module.items, [5, {"a": 0}]) == [5, {"a": 2}]
    module.items += [tf.Variable(7)]
    clone = copy.deepcopy(module)
    module.items[2].assign(8)
    assert ([int(v) for v in clone.variables], clone.pair) == ([7], Pair([3], 4))
