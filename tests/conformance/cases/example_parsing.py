"""tf.Example and tf.SequenceExample."""

import struct

from harness import INVALID_ARGUMENT, array, case, f32, i64, rand, string, strings


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number * 8 + 2) + varint(len(payload)) + payload


def floats(*values):
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def ints(*values):
    return field(3, field(1, b"".join(map(varint, values))) if values else b"")


def texts(*values):
    return field(1, b"".join(field(1, value) for value in values))


def entries(features):
    return b"".join(field(1, field(1, k.encode()) + field(2, v)) for k, v in features.items())


def example(**features):
    return field(1, entries(features))


def lists(**steps):
    return field(2, entries({k: b"".join(field(1, s) for s in v) for k, v in steps.items()}))


BATCH = strings(
    [
        example(f=floats(1, 2), i=ints(-1, 2**40, 3, 4), s=texts(b"a", b"b" * 30), other=ints(1)),
        example(),
        b"",
        example(f=b"", i=b"", s=b""),
        example(s=texts(b"", b"c"), i=ints(5, 6), f=floats(3, 4)),
        # Joined messages merge, and the later value of a key counts.
        example(f=floats(9, 9), i=ints(7, 8)) + example(f=floats(5, 6)) + b"\x28\x01",
        # Numbers that are not packed.
        example(
            f=field(2, 2 * (b"\x0d" + struct.pack("<f", 7))), i=field(3, b"\x08\x01\x08\x81\x01")
        ),
    ]
)
TYPES = {"f": "float32", "i": "int64", "s": "string"}
NONE = strings([])


def parse(serialized, sparse="", ragged="", dense=None, names=NONE, splits="int64", **options):
    """Keys are letters of TYPES. `dense` maps each to its shape and default."""
    dense = dense or {}
    defaults = [default for _, default in dense.values()]
    attrs = options | {
        "sparse_types": [TYPES[key] for key in sparse],
        "dense_shapes": [shape for shape, _ in dense.values()],
    }
    keys = [strings(list(group)) for group in (sparse, dense, ragged)]
    case(
        "ParseExampleV2",
        *(serialized, names, *keys, defaults),
        num_sparse=len(sparse),
        ragged_value_types=[TYPES[key] for key in ragged],
        ragged_split_types=[splits] * len(ragged),
        **attrs,
    )
    if ragged:
        return
    if serialized.ndim > 0:
        scalars = [[strings(key) for key in group] for group in (sparse, dense)]
        case("ParseExample", serialized, names, *scalars, defaults, **attrs)
    else:
        attrs |= {"sparse_keys": list(sparse), "dense_keys": list(dense), "num_sparse": len(sparse)}
        case("ParseSingleExample", serialized, defaults, **attrs)


PADDED = {"f": ([None], f32(-1)), "i": ([None, 2], i64([9])), "s": ([None, 1], strings("pad"))}
for serialized in (BATCH, BATCH[:1], NONE, *map(strings, BATCH[:4])):
    parse(serialized, sparse="fis")
    parse(serialized, ragged="sif", splits="int32")
    parse(serialized, dense=PADDED)
    parse(serialized, "i", "s", {"f": ([2, 1], f32([[-1], [-2]]))})
    parse(serialized, dense={"s": ([2], strings(["x", "y" * 30]))})
    parse(serialized, dense={"f": ([2], f32([]))})

LARGE = strings(
    [
        example(f=floats(*rand((n % 7,))), i=ints(*range(n % 300)), s=texts(*rand((2,), string)))
        for n in range(600)
    ]
)
parse(LARGE, "f", "i", {"s": ([2], NONE)})
parse(strings([*LARGE, example()]), dense={"s": ([2], NONE)})

parse(BATCH, dense={"f": ([3], f32([1, 2, 3]))})
parse(BATCH, dense={"f": ([None, 3], f32(0))})
parse(BATCH, dense={"f": ([None], f32([]))})
parse(BATCH, dense={"f": ([2], f32([1]))})
parse(BATCH, dense={"f": ([2, None], f32([1]))})
parse(BATCH, dense={"i": ([2], f32([1, 2]))})
parse(BATCH, sparse="f", names=strings(["only one"]))
parse(BATCH, sparse="f", names=strings(list("abcdefg")))
# Given one key twice, TensorFlow silently finds no features.
parse(BATCH, sparse="f", dense={"f": ([None], f32(0))}, error=INVALID_ARGUMENT)
parse(BATCH.reshape(7, 1), sparse="f")
parse(strings([example(f=ints(1))]), sparse="f")
parse(strings([example(f=floats())]), dense={"f": ([], f32(1))})
parse(strings([example(f=floats())]), dense={"f": ([None], f32(1))})
for damaged in (
    BATCH[0][:-1],
    BATCH[0][:9],
    b"\x0a\xff",
    b"text",
    example(i=field(3, b"\x0a\x01\x80")),
):
    parse(strings([damaged]), sparse="fis")

SEQUENCES = strings(
    [
        example(f=floats(1, 2)) + lists(i=[ints(1, 2), ints(3, 4)], s=[texts(b"a"), b"", texts()]),
        example(i=ints(5)) + lists(f=[floats(1), floats(2, 3)], i=[ints(5, 6)]),
        lists(i=[]),
        b"",
    ]
)


def without_splits(*outputs):
    """TensorFlow leaves a single example's outer splits uninitialised. Only splits are int32."""
    return [output for output in outputs if output.dtype != "int32"]


def parse_sequences(serialized, context, steps, may_be_missing=True):
    """`context` and `steps` each hold sparse keys, dense keys with shapes, and ragged keys."""
    attrs = {"Nfeature_list_dense": len(steps[1])}
    for prefix, (sparse, dense, ragged) in (("context", context), ("feature_list", steps)):
        attrs |= {
            f"N{prefix}_sparse": len(sparse),
            f"{prefix}_sparse_types": [TYPES[key] for key in sparse],
            f"{prefix}_dense_shapes": list(dense.values()),
            f"{prefix}_ragged_value_types": [TYPES[key] for key in ragged],
            f"{prefix}_ragged_split_types": ["int32"] * len(ragged),
        }
    case(
        "ParseSequenceExampleV2",
        *(serialized, NONE, *(strings(list(keys)) for keys in (*context, *steps))),
        array([may_be_missing] * len(steps[1]), bool),
        [rand(shape, TYPES[key]) for key, shape in context[1].items()],
        feature_list_dense_types=[TYPES[key] for key in steps[1]],
        post=None if serialized.ndim else without_splits,
        **attrs,
    )


for serialized in (SEQUENCES, NONE, strings(SEQUENCES[0]), strings(b"")):
    parse_sequences(serialized, ("i", {"f": [2]}, "s"), ("s", {"i": [2]}, "f"))
    parse_sequences(serialized, ("f", {}, "i"), ("fi", {}, "s"))
    parse_sequences(serialized, ("", {}, ""), ("", {"i": [1, 2]}, ""), may_be_missing=False)
parse_sequences(SEQUENCES, ("", {"f": [3]}, ""), ("", {}, ""))
parse_sequences(SEQUENCES, ("", {}, ""), ("", {"f": [1]}, ""))
parse_sequences(strings([lists(f=[ints(1)])]), ("", {}, ""), ("f", {}, ""))
parse_sequences(strings([SEQUENCES[0][:-1]]), ("", {}, ""), ("i", {}, ""))
