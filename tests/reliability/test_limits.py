"""Past a limit comes a quick refusal. The command runs under a cap on memory and CPU time."""

import json
import struct
import zlib

import numpy as np
import pytest
from handmade import (
    FLOAT,
    STRING,
    const,
    field,
    function,
    node,
    output,
    refusal,
    signature,
    text,
    write_binary_model,
    write_model,
)

import tenon as tf

ONE = const("one", "DT_FLOAT", "float_val: 1")


def run(model, *options, **environment):
    return json.loads(output("run", model, *options, **environment))["y"]


def inner(name, op, *inputs, **attrs):
    return node(name, op, *inputs, field="node_def", **attrs)


def calling(folder, functions):
    return write_model(folder, ONE + node("y", "f0", "one"), functions="".join(functions))


@pytest.mark.parametrize("depth", [40, 20_000])
def test_nesting_of_binary_messages(tmp_path, depth):
    value = b""
    for _ in range(depth):  # An attribute that names a function with such an attribute.
        value = field(10, field(2, field(1, b"a") + field(2, value)))
    nested = field(1, b"n") + field(2, b"NoOp") + field(5, field(1, b"_a") + field(2, value))
    assert "more than 100 deep" in refusal("show", write_binary_model(tmp_path, field(1, nested)))
    (tmp_path / "frozen.pb").write_bytes(field(1, nested))
    assert "more than 100 deep" in refusal("show", tmp_path / "frozen.pb")


@pytest.mark.parametrize("opening", ["unknown {", "unknown: [", "["])
def test_nesting_of_text(tmp_path, opening):
    model = write_model(tmp_path, "unknown: " * (opening == "[") + opening * 200_000)
    assert "saved_model.pbtxt" in refusal("show", model)


@pytest.mark.parametrize("place", ["graph", "function", "frozen"])
def test_too_many_nodes_are_not_even_parsed(tmp_path, place):
    count = 20_000_000  # Parsed, they would take several times the cap.
    if place == "function":
        graph = field(2, field(1, field(3, b"") * count))
    else:
        graph = field(1, b"") * count
    if place == "frozen":
        (model := tmp_path / "frozen.pb").write_bytes(graph)
    else:
        model = write_binary_model(tmp_path, graph)
    assert "limit of 2000000 nodes" in refusal("show", model)


def test_too_many_outputs(tmp_path):
    unpack = dict(T=FLOAT, num="i: 1000000")
    nodes = ONE + "".join(node(f"n{i}", "Unpack", "one", **unpack) for i in range(1000))
    assert "8000000 inputs and outputs" in refusal("show", write_model(tmp_path, nodes))


def test_too_many_attributes(tmp_path):
    many = node("y", "NoOp", **{f"_{i}": "i: 1" for i in range(1001)})
    assert "1000 attributes" in refusal("show", write_model(tmp_path, many))


def nested_calls(depth):
    calls = [function(f"f{i}", inner("c", f"f{i + 1}", "x"), "c:y:0") for i in range(depth - 1)]
    return [*calls, function(f"f{depth - 1}", inner("n", "Neg", "x", T=FLOAT), "n:y:0")]


def test_depth_of_functions(tmp_path):
    assert run(calling(tmp_path, nested_calls(100))) == -1
    assert "more than 100 deep" in refusal("run", calling(tmp_path, nested_calls(5000)))


def test_endless_recursion(tmp_path):
    model = calling(tmp_path, [function("f0", inner("c", "f0", "x"), "c:y:0")])
    assert "more than 1000 deep" in refusal("run", model)


@pytest.mark.parametrize("options", [(), ("--no-optimize",)])
def test_calls_that_double_at_each_level(tmp_path, options):
    def doubling(levels):
        calls = [
            function(
                f"f{i}", inner("a", f"f{i + 1}", "x") + inner("b", f"f{i + 1}", "a:y:0"), "b:y:0"
            )
            for i in range(levels)
        ]
        last = function(f"f{levels}", inner("n", "Neg", "x", T=FLOAT), "n:y:0")
        return calling(tmp_path, [*calls, last])

    assert run(doubling(14), *options) == 1
    assert "inlined, has more than the limit of 2000000" in refusal("run", doubling(60), *options)


def test_rank(tmp_path):
    def of_rank(rank):
        ones = const("x", "DT_FLOAT", "float_val: 1", [1] * rank)
        return write_model(tmp_path, ones + node("y", "Rank", "x", T=FLOAT))

    assert run(of_rank(254)) == 254
    assert "the limit is 254" in refusal("run", of_rank(255))
    dims = const("dims", "DT_INT32", "int_val: 1", [100_000])
    reshaped = ONE + dims + node("y", "Reshape", "one", "dims", T=FLOAT)
    assert "the limit is 254" in refusal("run", write_model(tmp_path, reshaped))


def png(side):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(bytes(64))) + chunk(b"IEND")
    )


def jpeg(side):
    small = tf.io.encode_jpeg(np.zeros((8, 8, 3), np.uint8)).numpy()
    size = small.index(b"\xff\xc0") + 5
    return small[:size] + struct.pack(">HH", side, side) + small[size + 4 :]


def gif(side):
    screen = b"GIF89a" + struct.pack("<HH", side, side) + b"\x80\0\0" + bytes(6)
    return screen + b"," + struct.pack("<HHHH", 0, 0, side, side) + b"\0\x02\x02\x44\x01\0;"


def bmp(side):
    return b"BM" + struct.pack("<IIIIiiHH", 54, 0, 54, 40, side, side, 1, 24) + bytes(64)


@pytest.mark.parametrize("image", [png, jpeg, gif, bmp])
def test_size_of_decoded_images(tmp_path, image):
    nodes = text("file", image(60_000)) + node("y", "DecodeImage", "file")
    message = refusal("run", write_model(tmp_path, nodes))
    assert ("too short for its size" if image is png else "cannot be decoded") in message


def filled(count):
    dims = const("dims", "DT_INT64", f"int64_val: {count}", [1])
    return ONE + dims + node("big", "Fill", "dims", "one", T=FLOAT, index_type="type: DT_INT64")


SUM = const("axis", "DT_INT32", "int_val: 0") + node("y", "Sum", "big", "axis", T=FLOAT)
LENGTH = node("y", "StringLength", "big")
LIST_LENGTH = node("y", "TensorListLength", "big")
INT32 = "type: DT_INT32"


def integer(name, value):
    return const(name, "DT_INT32", f"int_val: {value}")


def reserved(name):
    return node(name, "TensorListReserve", "any", "count", element_dtype=FLOAT, shape_type=INT32)


def progressive_jpeg(side):
    """Its one scan is cut short, but a decoder sets aside room for all of the coefficients."""

    def segment(marker, payload):
        return bytes([0xFF, marker]) + struct.pack(">H", len(payload) + 2) + payload

    frame = segment(0xC2, struct.pack(">BHHB", 8, side, side, 1) + b"\x01\x11\x00")
    tables = segment(0xDB, b"\0" + b"\1" * 64) + segment(0xC4, b"\0\1" + bytes(16))
    return b"\xff\xd8" + tables + frame + segment(0xDA, b"\1\1\0\0\0\0") + b"\0\xff\xd9"


BOMBS = {
    "long list": integer("any", -1) + integer("count", 10**8) + reserved("big") + LIST_LENGTH,
    "many lists": integer("any", -1)
    + integer("count", 100_000)
    + reserved("one")
    + "".join(
        integer(f"i{i}", 100_001 + i) + node(f"l{i}", "TensorListResize", "one", f"i{i}")
        for i in range(200)
    )
    + node("all", "Pack", *(f"l{i}" for i in range(200)), T="type: DT_VARIANT", N="i: 200")
    + node("y", "ZerosLike", "all", T="type: DT_VARIANT"),
    "tensor array": integer("count", 10**8)
    + node("big", "TensorArrayV3", "count", dtype=FLOAT)
    + node("y", "TensorArraySizeV3", "big", "big:1"),
    "a kernel's own vector": integer("any", -1)
    + const("rows", "DT_FLOAT", "", [10**8, 0])
    + node("big", "TensorListFromTensor", "rows", "any", element_dtype=FLOAT, shape_type=INT32)
    + LIST_LENGTH,
    "padding": ONE + node("big", "AsString", "one", T=FLOAT, width="i: 1500000000") + LENGTH,
    "replacements": text("long", "x" * 40_000)
    + text("each", "x")
    + node("big", "RegexReplace", "long", "each", "long")
    + LENGTH,
    "a JPEG's coefficients": text("file", progressive_jpeg(12_000))
    + node("y", "DecodeJpeg", "file", ratio="i: 8"),
    "tensor": filled(200_000_000) + SUM,
    "constant": const("big", "DT_FLOAT", "float_val: 1", [200_000_000]) + SUM,
    "attribute": node(
        "y",
        "NoOp",
        _a="list { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 200000000 } } } }",
    ),
    "long string": text("s0", "x")
    + "".join(node(f"s{i + 1}", "Add", f"s{i}", f"s{i}", T=STRING) for i in range(40))
    + node("big", "Identity", "s40", T=STRING)
    + LENGTH,
    "many short strings": text("big", "x" * 1000, [1_000_000]) + LENGTH,
    "many tensors": const("x", "DT_FLOAT", "float_val: 1", [1_000_000])
    + "".join(node(f"r{i}", "LeakyRelu", "x", T=FLOAT, alpha=f"f: {i}") for i in range(500))
    + node("big", "AddN", *(f"r{i}" for i in range(500)), T=FLOAT, N="i: 500")
    + SUM,
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_memory_per_session(tmp_path, bomb):
    model = write_model(tmp_path, BOMBS[bomb])
    for message in (
        refusal("run", model, "--memory-limit-mb", "50"),
        refusal("run", model, TENON_MEMORY_LIMIT_MB="50"),
    ):
        assert "limit of 50 MB" in message
        assert "TENON_MEMORY_LIMIT_MB" in message


def test_an_endless_file_meets_the_memory_limit(tmp_path):
    model = write_model(tmp_path, text("path", "/dev/zero") + node("y", "ReadFile", "path"))
    assert "limit of 50 MB" in refusal("run", model, "--trust-model", "--memory-limit-mb", "50")


def test_memory_within_the_limit(tmp_path):
    model = write_model(tmp_path, filled(1 << 22) + SUM)
    assert run(model, "--memory-limit-mb", "20", TENON_MEMORY_LIMIT_MB="1") == 1 << 22
    assert "whole number" in refusal("run", model, TENON_MEMORY_LIMIT_MB="lots")


def test_without_a_limit_the_machine_is_one(tmp_path):
    assert "the machine has" in refusal("run", write_model(tmp_path, filled(1 << 42) + SUM))


class Sized(tf.Module):
    def __init__(self):
        self.kept = tf.Variable([0.0], shape=[None])

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def ones(self, n):
        return tf.ones([n])

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def keep(self, n):
        return tf.size(self.kept.assign(tf.ones([n])))

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def grow(self, n):
        pieces = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        step = lambda i, each: (i + 1, each.write(i, tf.fill([250], tf.cast(i, tf.float32))))  # noqa: E731
        return tf.while_loop(lambda i, _: i < n, step, (0, pieces))[1].size()


MB = 1 << 18  # In floats.


@pytest.mark.parametrize("through", ["signatures", "functions"])
def test_a_session_is_charged_for_what_it_keeps(tmp_path, through):
    saved, names = Sized(), ("ones", "keep", "grow")
    tf.saved_model.save(saved, tmp_path, {name: getattr(saved, name) for name in names})
    model, other = (tf.saved_model.load(tmp_path, memory_limit_mb=10) for _ in range(2))
    ones, keep, grow = (
        model.signatures[name] if through == "signatures" else getattr(model, name)
        for name in names
    )

    def refuses(call, n):
        with pytest.raises(tf.errors.ResourceExhaustedError, match="limit of 10 MB"):
            call(n=n)

    results = [ones(n=6 * MB) for _ in range(5)]  # They are the caller's.
    refuses(ones, 11 * MB)
    refuses(grow, 20_000)
    for _ in range(5):
        grow(n=4000)
    keep(n=4 * MB)
    refuses(ones, 7 * MB)
    results.append(other.signatures["ones"](n=7 * MB))
    model.kept.assign([0.0])
    results.append(ones(n=7 * MB))


def test_a_long_chain_needs_no_deep_stack(tmp_path):
    def neg(i):
        float_type = field(5, field(1, b"T") + field(2, b"\x30\x01"))
        return field(
            1, field(1, b"n%d" % (i + 1)) + field(2, b"Neg") + field(3, b"n%d" % i) + float_type
        )

    first = (
        field(1, b"n0")
        + field(2, b"Placeholder")
        + field(5, field(1, b"dtype") + field(2, b"\x30\x01"))
    )
    # Last first, so that no node's input is known when it is met.
    (tmp_path / "chain.pb").write_bytes(
        b"".join(map(neg, reversed(range(50_001)))) + field(1, first)
    )
    assert list(json.loads(output("run", tmp_path / "chain.pb", "n0=[2]")).values()) == [[-2]]


def test_a_long_chain_of_control_edges_in_a_branch(tmp_path):
    last = 5000
    nodes = ONE + node("p", "Placeholder", dtype="type: DT_BOOL")
    nodes += node("switch", "Switch", "one", "p", T=FLOAT) + node("n0", "Neg", "switch:1", T=FLOAT)
    for i in range(last):
        nodes += node(f"n{i + 1}", "Neg", f"n{i}", f"^n{i}", T=FLOAT)
    nodes += const("taken", "DT_FLOAT", "float_val: 5").replace("op:", f'input: "^n{last}" op:')
    nodes += node("y", "Merge", "taken", "switch:0", T=FLOAT, N="i: 2")
    model = write_model(tmp_path, nodes, signature({"p": "p:0"}, {"y": "y:0"}))
    for options in [(), ("--no-optimize",)]:
        assert [run(model, f"p={p}", *options) for p in ("true", "false")] == [5, 1]


def test_lists_within_lists(tmp_path):
    def empty():
        return tf.raw_ops.EmptyTensorList(
            element_shape=-1, max_num_elements=-1, element_dtype=tf.variant
        )

    def wrap(i, inner):
        return i + 1, tf.raw_ops.TensorListPushBack(input_handle=empty(), tensor=inner)

    def length_after(change):
        def body():
            nested = tf.while_loop(lambda i, _: i < 200_000, wrap, (0, empty()))[1]
            return {"y": tf.raw_ops.TensorListLength(input_handle=change(nested))}

        module = tf.Module()
        module.f = tf.function(body, input_signature=[])
        tf.saved_model.save(module, tmp_path, module.f)
        return tmp_path

    assert run(length_after(lambda x: x)) == 1
    for change in (lambda x: tf.raw_ops.ZerosLike(x=x), lambda x: tf.raw_ops.AddN(inputs=[x, x])):
        assert "nested more than 100 deep" in refusal("run", length_after(change))


def test_assets_that_link_to_themselves(tmp_path):
    model = write_model(tmp_path, ONE + node("y", "Identity", "one", T=FLOAT))
    (model / "assets").mkdir()
    for i in range(30):
        (model / "assets" / str(i)).symlink_to(".")
    assert run(model) == 1
