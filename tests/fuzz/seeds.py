"""Writes valid inputs for every fuzz target into the given folder, with TensorFlow's help.

The ops start from the conformance cases, with one folder for each family of them.
"""

import hashlib
import io
import struct
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import tensorflow as tf

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/conformance"))

from harness import answers, op_graphs  # noqa: E402
from harness.cases import families, load_family  # noqa: E402

MAX_GRAPH_BYTES = 12_000
SEEDS_PER_CASE_NAME = 6


def with_constant_feeds(answer):
    graph = tf.compat.v1.GraphDef.FromString(answer.variants[0].graph_def)
    feeds = {name.split(":")[0]: x for run in answer.runs for name, x in run.feeds.items()}
    for node in graph.node:
        if node.op == "Placeholder" and isinstance(value := feeds.get(node.name), np.ndarray):
            node.op = "Const"
            node.attr.pop("shape", None)
            op_graphs.write_tensor(node.attr["value"].tensor, value)
    return graph.SerializeToString(deterministic=True)


def graphs():
    by_family = {family: load_family(family) for family in families() if family != "files"}
    answers.ask_oracle(by_family)
    for family, cases in by_family.items():
        taken = Counter()
        # Neighbouring cases differ the least.
        for case in sorted(cases, key=lambda case: case.key):
            if taken[case.name] == SEEDS_PER_CASE_NAME:
                continue
            answer = answers.load(case.key)
            if isinstance(answer, str) or answer.is_rejected:
                continue
            if len(graph := with_constant_feeds(answer)) <= MAX_GRAPH_BYTES:
                taken[case.name] += 1
                yield f"ops/{family}", graph
                if case.build is not None and taken[case.name] == 1:
                    yield "graph_def", graph


def read_varint(stream):
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift


def first_block(table):
    """With its compression byte. The block of metadata lies after it and its checksum."""
    return table[: read_varint(io.BytesIO(table[-48:])) - 4]


def bundles(folder):
    rows = np.arange(12, dtype=np.float32).reshape(4, 3)
    names = ["bool", "sliced", "sliced", "strings"]
    slices = ["", "4 3 0,2:-", "4 3 2,2:-", ""]
    tensors = [[True, False], rows[:2], rows[2:], ["a", "", "long" * 9]]
    tf.raw_ops.SaveV2(
        prefix=f"{folder}/new", tensor_names=names, shape_and_slices=slices, tensors=tensors
    )
    tf.raw_ops.SaveSlices(
        filename=f"{folder}/old", tensor_names=names, shapes_and_slices=slices, data=tensors
    )
    data = Path(folder, "new.data-00000-of-00001").read_bytes()
    index, old = Path(folder, "new.index").read_bytes(), Path(folder, "old").read_bytes()
    # RunBundle describes the layout.
    for flags, table in enumerate([index, first_block(index), old, first_block(old)]):
        yield "bundle", struct.pack("<BH", flags, len(data)) + data + table


def examples():
    sequence = tf.train.SequenceExample()
    features = sequence.context.feature
    features["f"].float_list.value.extend([1, 2])
    features["i"].int64_list.value.extend([-1, 0, 300])
    features["s"].bytes_list.value.append(b"text")
    yield "example", sequence.SerializeToString(deterministic=True)
    for key, feature in features.items():
        sequence.feature_lists.feature_list[key].feature.extend([feature, feature])
    yield "example", sequence.SerializeToString(deterministic=True)


def media():
    pixels = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    yield "wav", tf.audio.encode_wav(pixels[0] / np.float32(60), 8000).numpy()
    yield "image", tf.io.encode_png(pixels).numpy()
    yield "image", tf.io.encode_png(pixels[..., :2].astype(np.uint16)).numpy()
    yield "image", tf.io.encode_jpeg(pixels).numpy()
    yield "image", tf.io.encode_jpeg(pixels[..., :1], progressive=True).numpy()
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 70, 54, 40, 2, 2, 1, 24)
    yield "image", header + bytes(range(16))
    frame = b"!\xf9\4\1\0\0\0\0," + struct.pack("<4HB", 0, 0, 1, 1, 0) + b"\2\2D\1\0"
    yield "image", b"GIF89a" + struct.pack("<2H3B", 2, 2, 0x80, 0, 0) + b"abcdef" + frame * 2 + b";"


def command_inputs():
    numbers = np.arange(6).reshape(2, 3)
    for dtype in ("<f4", ">i8", "?", "<c8", "<f2", "S3", "<U2"):
        for order in "CF":
            np.save(stream := io.BytesIO(), numbers.astype(dtype, order=order))
            yield "npy", stream.getvalue()
    texts = ['[[1.5, "NaN"], [-2e3, 0]]', '["é", {"b64": "/w=="}]', '{"x": [[], []]}', "[true]"]
    texts += ["[1e4]", "[[255, 0]]", "[[1, 2], [3, 4]]", "18446744073709551615"]
    for choice, text in enumerate(texts):
        yield "json", bytes([choice]) + text.encode()


def models():
    yield "graph_def", (ROOT / "tests/models/frozen.pb").read_bytes()
    for path in sorted(ROOT.glob("tests/models/*/saved_model.pb")):
        yield "saved_model", path.read_bytes()


def main(output):
    with tempfile.TemporaryDirectory() as scratch:
        for source in (bundles(scratch), examples(), media(), command_inputs(), models(), graphs()):
            for folder, seed in source:
                (output / folder).mkdir(parents=True, exist_ok=True)
                (output / folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
