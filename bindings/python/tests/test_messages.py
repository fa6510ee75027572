"""The message layer by itself. behaviour/test_graph.py compares it with Protobuf's."""

import copy
import pickle

import pytest

from tenon import _messages as m


def node():
    result = m.NodeDef(name="n", op="Op", input=["a", "^b"])
    result.attr["i"].i = -3
    result.attr["s"].s = b"\xff"
    result.attr["l"].list.f.extend([0.5, -1.0])
    result.attr["shape"].shape.dim.add(size=-1)
    return result


def test_round_trip():
    parsed = m.NodeDef.FromString(node().SerializeToString())
    assert parsed == node() == copy.deepcopy(parsed) == pickle.loads(pickle.dumps(parsed))
    assert (parsed.name, parsed.input) == ("n", ["a", "^b"])
    assert (parsed.attr["i"].i, parsed.attr["s"].s) == (-3, b"\xff")
    assert parsed.attr["l"].list.f == [0.5, -1.0]
    assert parsed.attr["shape"].shape.dim[0].size == -1
    parsed.attr["shape"].shape.dim[0].size = 2
    assert m.NodeDef.FromString(parsed.SerializeToString()).attr["shape"].shape.dim[0].size == 2
    assert parsed != node()


def test_reading_a_nested_message_does_not_set_it():
    config = m.ConfigProto()
    options = config.graph_options.optimizer_options
    assert not config.HasField("graph_options")
    assert config.SerializeToString() == b""
    options.opt_level = m.OptimizerOptions.L0
    assert m.ConfigProto.FromString(config.SerializeToString()).HasField("graph_options")


def test_oneof_holds_its_last_member_even_at_the_default():
    value = m.AttrValue(s=b"x")
    value.i = 0
    assert value.WhichOneof("value") == "i"
    assert value.SerializeToString() == b"\x18\x00"
    value.list.SetInParent()
    assert (value.HasField("list"), value.HasField("i")) == (True, False)
    value.ClearField("value")
    assert value.WhichOneof("value") is None


def test_unknown_fields_survive_an_edit():
    parsed = m.NodeDef.FromString(b"\xf8\x07\x05\x0a\x01a")
    parsed.name = "b"
    assert parsed.SerializeToString() == b"\x0a\x01b\xf8\x07\x05"


def test_messages_are_copied_in():
    graph, original = m.GraphDef(), node()
    graph.node.append(original)
    original.name = "changed"
    graph.MergeFrom(graph)
    assert [each.name for each in graph.node] == ["n", "n"]


def test_text():
    config = m.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True)
    assert (
        str(config) == 'device_count {\n  key: "GPU"\n  value: 0\n}\nallow_soft_placement: true\n'
    )
    assert str(m.AttrValue(type=1)) == "type: DT_FLOAT\n"
    assert str(m.AttrValue(s=b'"\xff')) == 's: "\\"\\377"\n'


def test_bad_values():
    for data in (b"\x0a\x05a", b"\x80", b"\x0f", b"\x00\x00"):
        with pytest.raises(m.DecodeError):
            m.NodeDef.FromString(data)
    with pytest.raises(TypeError):
        m.NodeDef(name=1)
    with pytest.raises(ValueError, match="range"):
        m.ConfigProto(intra_op_parallelism_threads=2**31)
    with pytest.raises(ValueError, match="nme"):
        m.NodeDef(nme="a")
    with pytest.raises(AttributeError):
        m.ConfigProto().gpu_options = m.GPUOptions()
    with pytest.raises(TypeError):
        m.NodeDef().CopyFrom(m.GraphDef())
