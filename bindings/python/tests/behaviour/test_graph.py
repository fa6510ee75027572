"""Building graphs: names, scopes, collections, import and gradients."""

import numpy as np
import pytest
from both import tf

v1 = tf.compat.v1


@pytest.fixture
def graph():
    with tf.Graph().as_default() as default:
        yield default


def test_names_are_made_unique(graph):
    names = [tf.constant(1, name=name).op.name for name in ("A", "a", "a_1", "a", "a")]
    assert names == ["A", "a_1", "a_1_1", "a_2", "a_3"]
    assert graph.unique_name("a", mark_as_used=False) == graph.unique_name("a") == "a_4"
    for name in ("_a", "a b"):
        with pytest.raises(ValueError):
            tf.constant(1, name=name)


def test_name_scopes(graph):
    with tf.name_scope("outer") as outer, tf.name_scope("inner") as inner:
        assert (inner, graph.get_name_scope()) == ("outer/inner/", "outer/inner")
        with tf.name_scope(outer):
            assert tf.constant(1).name == "outer/Const:0"
        with graph.name_scope(None):
            assert tf.constant(1).name == "Const:0"
    with v1.name_scope(None, "outer") as again:
        assert tf.constant(1, name=again).name == "outer_1:0"


def test_eager_name_scopes_are_not_made_unique():
    for _ in range(2):
        with tf.name_scope("a"), tf.name_scope("b") as scope:
            assert (scope, tf.Variable(1, name="v").name) == ("a/b/", "a/b/v:0")


def test_operations_and_tensors(graph):
    x = v1.placeholder(tf.float32, [None, 2], name="x")
    y = tf.raw_ops.MatMul(a=x, b=x, transpose_a=True, name="y")
    op = y.op
    assert (op.type, op.graph, op.inputs, op.outputs, x.consumers()[0]) == (
        "MatMul", graph, (x, x), [y], op,
    )  # fmt: skip
    assert (op.get_attr("T"), op.get_attr("transpose_a")) == (tf.float32, True)
    assert (op.node_def.input, op.op_def.name) == (["x", "x"], "MatMul")
    assert [dim.size for dim in x.op.get_attr("shape").dim] == [-1, 2]
    assert repr(y) == "<tf.Tensor 'y:0' shape=(2, 2) dtype=float32>"
    assert str(x) == 'Tensor("x:0", shape=(None, 2), dtype=float32)'
    assert repr(op) == "<tf.Operation 'y' type=MatMul>"
    assert graph.get_operations() == [x.op, op]
    with pytest.raises(ValueError):
        op.get_attr("missing")


def test_finding_by_name(graph):
    x = tf.constant(1, name="x")
    assert graph.get_tensor_by_name("x:0") is x
    assert graph.get_operation_by_name("x") is x.op
    for name, error in [("y:0", KeyError), ("x:1", KeyError), ("x", ValueError), (1, TypeError)]:
        with pytest.raises(error):
            graph.get_tensor_by_name(name)
    with pytest.raises(ValueError):
        graph.get_operation_by_name("x:0")


def test_static_shapes_and_values(graph):
    x = v1.placeholder(tf.float32)
    x.set_shape([None, 3])
    assert (x + 1).shape.as_list() == [None, 3]
    with pytest.raises(ValueError):
        x.set_shape([None, 4])
    with pytest.raises(ValueError):
        x + tf.ones([4])
    assert tf.get_static_value(x) is None
    assert tf.get_static_value(tf.shape(tf.ones([2, 5]))).tolist() == [2, 5]


def test_tensors_stay_in_their_graph(graph):
    x = tf.constant(1)
    with tf.Graph().as_default():
        assert (x + x).graph is graph
        with pytest.raises(ValueError):
            x + tf.constant(1)


def test_devices(graph):
    with tf.device("/cpu:0"):
        x = tf.constant(1)
        with tf.device("/job:worker"):
            assert tf.constant(1).device == "/job:worker/device:CPU:0"
        with tf.device(None):
            assert tf.constant(1).device == ""
    with v1.device(lambda op: "/cpu:1" if op.type == "Const" else ""):
        assert tf.constant(1).device.upper().endswith("CPU:1")
    with v1.colocate_with(x):
        y = tf.constant(1)
    assert (y.device, y.op.colocation_groups()) == ("/device:CPU:0", [b"loc:@Const"])


def test_control_dependencies(graph):
    a, b = tf.constant(1), tf.no_op()
    with tf.control_dependencies([a]), tf.control_dependencies([b]):
        assert set(tf.no_op().control_inputs) == {a.op, b}
        with tf.control_dependencies(None):
            assert tf.no_op().control_inputs == []
    assert set(tf.group([a], {"b": b}).control_inputs) == {a.op, b}
    with pytest.raises(TypeError), tf.control_dependencies([1]):
        pass


def test_collections(graph):
    a, b = tf.constant(1, name="left/a"), tf.constant(1, name="right/b")
    v1.add_to_collection("things", a)
    v1.add_to_collections(["things", "others", "things"], b)
    v1.get_collection("things").clear()
    assert v1.get_collection("things") == [a, b]
    assert v1.get_collection("things", scope="right") == [b]
    v1.get_collection_ref("things").clear()
    assert graph.get_collection("things") == []
    trained, frozen = tf.Variable(1.0), tf.Variable(1.0, trainable=False)
    local = v1.Variable(0, trainable=False, collections=[v1.GraphKeys.LOCAL_VARIABLES])
    assert v1.global_variables() == [trained, frozen]
    assert (v1.trainable_variables(), v1.local_variables()) == ([trained], [local])


def test_finalize(graph):
    graph.finalize()
    assert graph.finalized
    with pytest.raises(RuntimeError):
        tf.constant(1)
    with pytest.raises(RuntimeError):
        graph.add_to_collection("things", 1)


def test_default_graph():
    before = v1.get_default_graph()
    with tf.Graph().as_default() as graph:
        assert (v1.get_default_graph(), tf.executing_eagerly()) == (graph, False)
        with pytest.raises(AssertionError):
            v1.reset_default_graph()
    v1.reset_default_graph()
    assert v1.get_default_graph() not in (before, graph)


def test_what_needs_a_graph():
    with pytest.raises(RuntimeError):
        v1.placeholder(tf.float32)
    with pytest.raises(RuntimeError):
        tf.gradients(tf.constant(1.0), tf.constant(1.0))
    assert tf.group(tf.constant(1)) is v1.global_variables_initializer() is None


def exported():
    with tf.Graph().as_default() as source:
        x = v1.placeholder(tf.float32, [None], name="x")
        tf.identity(tf.function(lambda x: x * 2, autograph=False)(x), name="y")
    return v1.GraphDef.FromString(source.as_graph_def().SerializeToString())


def test_import_graph_def(graph):
    graph_def = exported()
    given = tf.constant([1.0, 2.0])
    y, x_op = tf.import_graph_def(graph_def, {"x:0": given}, ["y:0", "x"])
    assert (y.name, x_op.name) == ("import/y:0", "import/x")
    (twice,) = tf.import_graph_def(graph_def, {"x": y}, ["y:0"])
    assert twice.name == "import_1/y:0"
    assert tf.import_graph_def(graph_def, name="") is None
    assert tf.constant(1, name="x").name == "x_1:0"
    with v1.Session() as session:
        assert session.run(twice).tolist() == [4.0, 8.0]
        assert session.run("y:0", {"x:0": [5]}).tolist() == [10.0]
    with pytest.raises(ValueError):
        tf.import_graph_def(graph_def, {"missing:0": given})
    with pytest.raises(ValueError):
        tf.import_graph_def(graph_def, return_elements=["missing:0"])
    with pytest.raises(TypeError):
        tf.import_graph_def(b"")


def test_graph_def_with_shapes(graph):
    v1.placeholder(tf.float32, [None, 2])
    (node,) = graph.as_graph_def(add_shapes=True).node
    assert [dim.size for dim in node.attr["_output_shapes"].list.shape[0].dim] == [-1, 2]


def test_messages_encode_and_print_as_protobuf_does():
    config = v1.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True)
    config.gpu_options.allow_growth = True
    assert config.SerializeToString() == b"\n\x07\n\x03CPU\x10\x022\x02 \x018\x01"
    node = v1.NodeDef(name="n", input=["a"], attr={"i": v1.AttrValue(i=-1)})
    assert str(node) == 'name: "n"\ninput: "a"\nattr {\n  key: "i"\n  value {\n    i: -1\n  }\n}\n'


@pytest.mark.parametrize(
    "value",
    [np.float32(2), np.arange(6).reshape(2, 3), np.float16([1.5]), np.array([b"a", b""], object)],
)
def test_tensor_protos(value):
    array = tf.make_ndarray(tf.make_tensor_proto(value))
    assert (array.dtype, array.tolist()) == (value.dtype, value.tolist())


def test_a_tensor_proto_repeats_its_last_value():
    proto = tf.make_tensor_proto([1, 2], shape=[4])
    assert (proto.int_val, tf.make_ndarray(proto).tolist()) == ([1, 2], [1, 2, 2, 2])


def test_gradients(graph):
    x, other, v = tf.constant([1.0, 2.0]), tf.constant([0.0]), tf.Variable([3.0, 4.0])
    doubled = x * 2
    y = doubled * x * v
    dx, dv, unconnected = tf.gradients(y, [x, v, other])
    assert unconnected is None
    assert dx.name.startswith("gradients/")
    results = [
        dx,
        dv,
        *tf.gradients(y, x, grad_ys=tf.constant([1.0, 0.0])),
        *tf.gradients(y, [x, doubled], stop_gradients=[doubled]),
        *tf.gradients([y, x], other, unconnected_gradients="zero"),
    ]
    with v1.Session() as session:
        session.run(v.initializer)
        values = [value.tolist() for value in session.run(results)]
    assert values == [[12.0, 32.0], [2.0, 8.0], [12.0, 0.0], [6.0, 16.0], [3.0, 8.0], [0.0]]


def test_sparse_gradients(graph):
    table = tf.constant(np.ones((4, 2), np.float32))
    (gradient,) = tf.gradients(tf.gather(table, [3, 1]), table)
    with v1.Session() as session:
        value = session.run(gradient)
    assert (value.indices.tolist(), value.dense_shape.tolist()) == ([3, 1], [4, 2])


def test_a_missing_rule_names_the_op(graph):
    x = tf.constant(np.ones((2, 2, 3), np.float32))
    with pytest.raises(LookupError, match="AdjustHue"):
        tf.gradients(tf.raw_ops.AdjustHue(images=x, delta=0.1), x)


def test_hessians(graph):
    x = tf.constant([1.0, 2.0])
    (hessian,) = tf.hessians(x[0] * x[0] * x[1] + tf.reduce_sum(x * x * x), x)
    with v1.Session() as session:
        assert session.run(hessian).tolist() == [[10.0, 2.0], [2.0, 12.0]]


def test_a_graph_def_as_a_function():
    graph_def = exported()
    wrapped = v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    double = wrapped.prune(wrapped.graph.get_tensor_by_name("x:0"), {"y": "y:0"})
    assert double(tf.constant([1.0, 2.0]))["y"].numpy().tolist() == [2.0, 4.0]


def test_a_wrapped_function_keeps_its_variables():
    def scaled(x, factor):
        return tf.multiply(x, tf.Variable(3.0), name="product") * factor

    wrapped = v1.wrap_function(scaled, [tf.TensorSpec([]), 2.0])
    pruned = wrapped.prune(wrapped.inputs[0], "product:0")
    wrapped.variables[0].assign(4.0)
    assert [float(f(tf.constant(5.0))) for f in (wrapped, pruned)] == [40.0, 20.0]
