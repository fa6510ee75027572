"""Writes graphs of one op as cases, with TensorFlow's outputs: the ops that carry real load.

usage: make_ops.py FOLDER     (run.py calls it)
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from harness.model_cases import write_case

v1, ops = tf.compat.v1, tf.raw_ops
rng = np.random.default_rng(0)
feeds: dict[str, Any] = {}
ONES, WINDOW, HALVING = [1, 1, 1, 1], [1, 3, 3, 1], [1, 2, 2, 1]


def fed(array: Any) -> Any:
    placeholder = v1.placeholder(tf.as_dtype(array.dtype), array.shape)
    feeds[placeholder.name] = array
    return placeholder


def x(*shape: int) -> Any:
    return fed(rng.standard_normal(shape, np.float32))


def ids(limit: int, *shape: int) -> Any:
    return fed(rng.integers(0, limit, shape, np.int32))


def sorted_ids(limit: int, count: int) -> Any:
    return fed(np.sort(rng.integers(0, limit, count, np.int32)))


def positive_definite(size: int) -> Any:
    root = rng.standard_normal((size, size), np.float32)
    return fed(root @ root.T / size + np.eye(size, dtype=np.float32))


def texts(count: int, make: Callable[[], str | bytes]) -> Any:
    return fed(np.array([tf.compat.as_bytes(make()) for _ in range(count)], object))


def numbers(count: int, separator: str) -> str:
    return separator.join(map(str, rng.integers(0, 10**6, count)))


def example() -> bytes:
    message = tf.train.Example()
    for i in range(10):
        message.features.feature[f"dense{i}"].float_list.value.extend(rng.random(4))
        message.features.feature[f"ids{i}"].int64_list.value.extend(rng.integers(0, 10**6, i))
    return bytes(message.SerializeToString())


def parse_examples() -> Any:
    features = {f"dense{i}": tf.io.FixedLenFeature([4], tf.float32) for i in range(10)}
    features |= {f"ids{i}": tf.io.VarLenFeature(tf.int64) for i in range(10)}
    return tf.io.parse_example(texts(256, example), features)


def pool_gradient(op: Any) -> Any:
    image = x(1, 112, 112, 64)
    return tf.gradients(op(image, 3, 2, "SAME"), image, x(1, 56, 56, 64))


def depthwise_gradient(of_filter: bool) -> Any:
    arguments = [x(4, 56, 56, 96), x(3, 3, 96, 1)]
    output = v1.nn.depthwise_conv2d_native(*arguments, ONES, "SAME")
    return tf.gradients(output, arguments[of_filter], x(4, 56, 56, 96))


OPS: dict[str, Callable[[], Any]] = {
    "one_node": lambda: -x(1),
    "ResizeBilinear": lambda: v1.image.resize_bilinear(x(1, 480, 640, 3), (224, 224)),
    "ResizeBilinear_features": lambda: v1.image.resize_bilinear(x(1, 32, 32, 128), (64, 64)),
    "ResizeNearestNeighbor": lambda: v1.image.resize_nearest_neighbor(x(1, 64, 64, 32), (128, 128)),
    "ResizeBicubic": lambda: v1.image.resize_bicubic(x(1, 480, 640, 3), (224, 224)),
    "ResizeArea": lambda: v1.image.resize_area(x(1, 480, 640, 3), (224, 224)),
    "MaxPool": lambda: tf.nn.max_pool2d(x(1, 112, 112, 64), WINDOW, HALVING, "SAME"),
    "AvgPool": lambda: tf.nn.avg_pool2d(x(1, 56, 56, 128), WINDOW, ONES, "SAME"),
    "MaxPool3D": lambda: tf.nn.max_pool3d(x(1, 16, 32, 32, 32), 2, 2, "VALID"),
    "MaxPoolGrad": lambda: pool_gradient(tf.nn.max_pool2d),
    "AvgPoolGrad": lambda: pool_gradient(tf.nn.avg_pool2d),
    "Transpose_matrix": lambda: tf.transpose(x(1024, 1024)),
    "Transpose_heads": lambda: tf.transpose(x(8, 128, 12, 64), (0, 2, 1, 3)),
    "Transpose_channels": lambda: tf.transpose(x(4, 224, 224, 3), (0, 3, 1, 2)),
    "GatherV2_rows": lambda: tf.gather(x(100_000, 32), ids(100_000, 16_384)),
    "GatherV2_columns": lambda: tf.gather(x(512, 1024), ids(1024, 512), axis=1),
    "GatherNd": lambda: tf.gather_nd(x(256, 256, 16), ids(256, 16_384, 2)),
    "ScatterNd": lambda: tf.scatter_nd(ids(4096, 8192, 1), x(8192, 32), (4096, 32)),
    "SegmentSum": lambda: tf.math.segment_sum(x(16_384, 64), sorted_ids(1024, 16_384)),
    "UnsortedSegmentSum": lambda: tf.math.unsorted_segment_sum(
        x(16_384, 64), ids(1024, 16_384), 1024
    ),
    "SparseSegmentMean": lambda: tf.sparse.segment_mean(
        x(100_000, 32), ids(100_000, 16_384), sorted_ids(1024, 16_384)
    ),
    "Unique": lambda: tf.unique(ids(20_000, 65_536)),
    "ParseExampleV2": parse_examples,
    "DecodeCSV": lambda: tf.io.decode_csv(texts(1024, lambda: numbers(10, ",")), [[0.0]] * 10),
    "StringSplitV2": lambda: ops.StringSplitV2(
        input=texts(1024, lambda: numbers(20, " ")), sep=" "
    ),
    "StringToHashBucketFast": lambda: tf.strings.to_hash_bucket_fast(
        texts(16_384, lambda: numbers(2, "_")), 1000
    ),
    "Conv2DBackpropInput": lambda: v1.nn.conv2d_backprop_input(
        (4, 28, 28, 64), x(3, 3, 64, 64), x(4, 28, 28, 64), ONES, "SAME"
    ),
    "Conv2DBackpropFilter": lambda: v1.nn.conv2d_backprop_filter(
        x(4, 28, 28, 64), (3, 3, 64, 64), x(4, 28, 28, 64), ONES, "SAME"
    ),
    "DepthwiseBackpropInput": lambda: depthwise_gradient(of_filter=False),
    "DepthwiseBackpropFilter": lambda: depthwise_gradient(of_filter=True),
    "Conv3D": lambda: tf.nn.conv3d(x(1, 16, 16, 16, 16), x(3, 3, 3, 16, 32), [1] * 5, "SAME"),
    "ConcatV2": lambda: tf.concat([x(56, 56, 64), x(56, 56, 32), x(56, 56, 32)], -1),
    "Pad": lambda: tf.pad(x(1, 112, 112, 64), [(0, 0), (1, 1), (1, 1), (0, 0)]),
    "StridedSlice": lambda: x(1, 224, 224, 32)[:, ::2, ::2],
    "Sum_rows": lambda: tf.reduce_sum(x(1024, 1024), 1),
    "Sum_columns": lambda: tf.reduce_sum(x(1024, 1024), 0),
    "Softmax": lambda: tf.nn.softmax(x(1024, 1000)),
    "TopKV2": lambda: tf.math.top_k(x(64, 10_000), 10),
    "RFFT": lambda: tf.signal.rfft(x(256, 1024)),
    "RFFT_frames": lambda: tf.signal.rfft(x(300, 400)),
    "IRFFT": lambda: tf.signal.irfft(tf.complex(x(256, 513), x(256, 513))),
    "FFT_long": lambda: tf.math.real(tf.signal.fft(tf.complex(x(65_536), x(65_536)))),
    "FFT2D": lambda: tf.math.real(tf.signal.fft2d(tf.complex(x(256, 256), x(256, 256)))),
    "CropAndResize": lambda: tf.image.crop_and_resize(
        x(1, 64, 64, 64), fed(rng.random((64, 4), np.float32)), ids(1, 64), (14, 14)
    ),
    "StatelessRandomNormal": lambda: tf.random.stateless_normal((256, 256), ids(100, 2)),
    "Cholesky": lambda: tf.linalg.cholesky(positive_definite(256)),
    "MatrixInverse": lambda: tf.linalg.inv(positive_definite(256)),
    "MatrixSolve": lambda: tf.linalg.solve(positive_definite(256), x(256, 16)),
    "MatrixTriangularSolve": lambda: tf.linalg.triangular_solve(
        positive_definite(256), x(256, 256)
    ),
    "ComplexAbs": lambda: tf.abs(tf.complex(x(256, 513), x(256, 513))),
}


def write_op(folder: Path, build: Callable[[], Any]) -> None:
    (folder / "model").mkdir(parents=True, exist_ok=True)
    feeds.clear()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        tensors = tf.nest.flatten(build(), expand_composites=True)
        outputs = session.run({tensor.name: tensor for tensor in tensors}, feeds)
    (folder / "model/graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    write_case(folder, [(feeds, outputs)], rtol=1e-3, atol=1e-3, kind="graph_def")


if __name__ == "__main__":
    for name, builder in OPS.items():
        write_op(Path(sys.argv[1], name), builder)
