"""Files, serialised tensors and checkpoints."""

import tempfile
from pathlib import Path

from harness import (
    ALL,
    bfloat16,
    case,
    float32,
    graph,
    int64,
    iota,
    rand,
    strings,
    uint32,
    uint64,
)

for t in ALL:
    case("SerializeTensor", rand((2, 3), t))
    case("SerializeTensor", rand((), t))
    case("SerializeTensor", rand((0, 2), t))

    @graph
    def parse_tensor(tf, run):
        for shape in [(), (0,), (2, 1, 1, 2, 1, 3)]:
            x = run.feed(rand(shape, t))
            run(tf.io.parse_tensor(tf.io.serialize_tensor(x), x.dtype))


FLOAT_PAIR = b"\x08\x01\x12\x04\x12\x02\x08\x02"
case(
    "ParseTensor", FLOAT_PAIR + b"\x2a\x04\x00\x00\x80\x3f", out_type="float32"
)  # One value repeats.
case("ParseTensor", FLOAT_PAIR, out_type="float32")
case("ParseTensor", FLOAT_PAIR, out_type="int32")
case("ParseTensor", FLOAT_PAIR + b"\x22\x03abc", out_type="float32")
case("ParseTensor", b"\xff\xff", out_type="float32")
case("ParseTensor", b"", out_type="float32")
case("ParseTensor", [FLOAT_PAIR, FLOAT_PAIR], out_type="float32")

case("ShardedFilename", "model", 3, 12)
case("ShardedFilename", "", 123456, -1)
case("ShardedFilename", ["a", "b"], 0, 1)
case("ShardedFilename", "a", [0, 1], 1)
case("ShardedFilespec", "model", 12)
case("ShardedFilespec", "model", [1, 2])
case("ReadFile", "/no/such/file")
case("ReadFile", ["a", "b"])
case("WriteFile", ["a", "b"], "x")
case("WriteFile", "/no/such/file", ["x", "y"])


@graph
def read_and_write(tf, run):
    given, made = run.path("given", b"some\0bytes" * 999), run.path("new/folders/made")
    run(tf.io.read_file(given))
    run(tf.io.read_file(made))
    for contents in ["longer than the next", "short", ""]:
        run(tf.io.write_file(made, contents))
        run(tf.io.read_file(made))
    run(tf.io.read_file(run.path("new")))
    run(tf.io.write_file(run.path("new"), "x"))


def save(tf, prefix, names, slices, tensors):
    return tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=tensors
    )


def restore(tf, prefix, names, slices, dtypes):
    return tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=names, shape_and_slices=slices, dtypes=dtypes
    )


@graph
def bundle_bytes(tf, run):
    """The files are TensorFlow's, byte for byte."""
    prefix = run.path("folder/bundle")
    tensors = [run.feed(rand(shape, t)) for t in ALL for shape in [(), (0,), (3, 70)]]
    names = [f"layer/{i * 37 % 101}" for i in range(len(tensors))]
    run(save(tf, prefix, names, [""] * len(names), tensors))
    run([tf.io.read_file(prefix + suffix) for suffix in (".index", ".data-00000-of-00001")])
    run(restore(tf, prefix, names, [""] * len(names), [x.dtype for x in tensors]))


@graph
def bundle_faults(tf, run):
    prefix, x = run.path("bundle"), run.feed(iota((4, 2)))
    run(restore(tf, run.path("absent"), ["x"], [""], [tf.float32]))
    run(save(tf, prefix, ["x"], [""], [x]))
    run(restore(tf, prefix, ["y"], [""], [tf.float32]))
    run(restore(tf, prefix, ["x"], [""], [tf.int32]))
    for spec in ["5 2 0,2:-", "4 2 3,2:-", "4 2 0,2", "4 x 0,2:-", "4 2 -1,2:-", "4 2 0,0:-", "4"]:
        run(restore(tf, prefix, ["x"], run.feed(strings([spec])), [tf.float32]))
        run(save(tf, run.path("other"), ["x"], run.feed(strings([spec])), [x]))
    run(restore(tf, prefix, run.feed(strings(["x", "x"])), run.feed(strings([""])), [tf.float32]))
    run(save(tf, run.path("twice"), ["x", "x"], ["", ""], [x, x]))
    run(save(tf, run.path("two/levels/bundle"), ["x"], [""], [x]))
    run(restore(tf, run.path("bad.index", b"x" * 100) + "", ["x"], [""], [tf.float32]))
    run(restore(tf, run.path("bad"), ["x"], [""], [tf.float32]))


for t in [float32, int64]:

    @graph
    def bundle_slices(tf, run):
        whole, parts, merged = (
            iota((200, 3), t),
            [run.path(f"tmp/{i}") for i in "ab"],
            run.path("m"),
        )
        dtype = run.feed(whole).dtype
        specs = ["200 3 0,70:-", "200 3 70,130:0,1", "200 3 70,130:1,2"]
        run(
            save(
                tf,
                parts[0],
                ["p", "p", "w"],
                [*specs[:2], "200 3 -:-"],
                [whole[:70], whole[70:, :1], whole],
            )
        )
        run(save(tf, parts[1], ["p"], specs[2:], [whole[70:, 1:]]))
        run(tf.io.read_file(parts[0] + ".index"))
        run(restore(tf, parts[0], ["p"], [""], [dtype]))  # The slices do not cover it.
        run(
            tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=tf.stack(parts), destination_prefix=merged
            )
        )
        run(tf.io.read_file(parts[0] + ".index"))
        for spec in ["", "200 3 -:-", "200 3 60,20:-", "200 3 -:1,1", *specs]:
            run(restore(tf, merged, ["p", "w"], [spec, spec], [dtype, dtype]))


@graph(repeat=1)
def merge_faults(tf, run):
    a, b, absent, merged = (run.path(name) for name in ("a", "b", "absent", "merged"))

    def merge(prefixes, **attrs):
        prefixes = tf.stack(prefixes)
        return tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=prefixes, destination_prefix=merged, **attrs
        )

    run([save(tf, prefix, ["x"], [""], [1.0]) for prefix in (a, b)])
    run(merge([a, b]))
    run(merge([a, absent]))
    run(merge([absent], allow_missing_files=True))
    run(merge([a, absent], allow_missing_files=True, delete_old_dirs=False))
    run(restore(tf, merged, ["x"], [""], [tf.float32]))


@graph
def v1_checkpoints(tf, run):
    def written(names, slices, tensors):
        with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default():
            path = f"{folder}/shard"
            inputs = dict(tensor_names=names, shapes_and_slices=slices, data=tensors)
            tf.compat.v1.Session().run(tf.raw_ops.SaveSlices(filename=path, **inputs))
            return Path(path).read_bytes()

    dtypes = [t for t in ALL if t not in (bfloat16, uint32, uint64)]
    whole, names = iota((10, 3)), [t.name for t in dtypes]
    tensors = [rand((2, 3), t) for t in dtypes]
    first = written(["p", *names], ["10 3 0,4:-"] + [""] * len(names), [whole[:4], *tensors])
    shard = run.path("model-0", first)
    run.path("model-1", written(["p"], ["10 3 4,6:-"], [whole[4:]]))
    pattern = run.path("model-?")
    for name, tensor in zip(names, tensors):
        run(tf.raw_ops.Restore(file_pattern=shard, tensor_name=name, dt=run.feed(tensor).dtype))
    for spec in ["", "10 3 3,2:1,2", "10 3 -:-", "11 3 0,1:-"]:
        inputs = dict(file_pattern=pattern, tensor_name="p", shape_and_slice=spec)
        run(tf.raw_ops.RestoreSlice(**inputs, dt=tf.float32))
        run(restore(tf, pattern, ["p"], [spec], [tf.float32]))
    for path, name, dtype in [
        (pattern, "absent", tf.float32),
        (pattern, "p", tf.int32),
        (run.path("absent"), "p", tf.float32),
        (run.path("damaged", first[:-1]), "p", tf.float32),
    ]:
        run(tf.raw_ops.Restore(file_pattern=path, tensor_name=name, dt=dtype))
