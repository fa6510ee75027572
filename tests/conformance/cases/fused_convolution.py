"""Convolutions and products with constant weights, which are packed, transformed and fused."""

import numpy as np
from harness import graph

# Winograd's method rounds differently, by a few millionths of the outputs' usual size.
LOOSE = {"rtol": 1e-4, "atol": 1e-4}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def weights(*shape):
    return normal(*shape) / np.float32(np.sqrt(np.prod(shape[:-1])))


def conv(tf, x, taps, channels, strides=1, padding="SAME", **options):
    y = tf.nn.conv2d(x, weights(*taps, x.shape[-1], channels), strides, padding, **options)
    return y * (1 + normal(channels) / 8) + normal(1, channels)[0] / 4


def depthwise(tf, x, taps, stride=1, multiplier=1):
    w = normal(taps, taps, x.shape[-1], multiplier) / np.float32(taps)
    y = tf.nn.depthwise_conv2d(x, w, [1, stride, stride, 1], "SAME")
    return tf.nn.bias_add(y, normal(y.shape[-1]))


for taps, strides, dilations in [
    ((3, 3), 1, 1),
    ((3, 3), 1, 2),
    ((5, 5), 1, 1),
    ((5, 5), 2, 1),
    ((4, 4), 2, 1),
    ((7, 7), 1, 1),
    ((1, 7), 1, 1),
    ((7, 1), 1, 1),
]:

    @graph(**LOOSE)
    def winograd(tf, run):
        x = run.feed(normal(2, 27, 30, 35), (None, 27, 30, 35))
        run(tf.nn.elu(conv(tf, x, taps, 45, strides, dilations=dilations)))


for size, stride in [(3, 1), (3, 2), (4, 2), (2, 2), (2, 3)]:

    @graph(**LOOSE)
    def transposed(tf, run):
        x = run.feed(normal(1, 25, 30, 70))
        shape = (1, 25 * stride, 30 * stride, 52)
        y = tf.nn.conv2d_transpose(x, weights(size, size, 52, 70), shape, stride, "SAME")
        run(tf.nn.relu(tf.nn.bias_add(y, normal(52)) + run.feed(normal(*shape))))


for size, stride, side in [(3, 1, 37), (3, 2, 40), (5, 2, 33), (4, 1, 9), (3, 1, 1)]:

    @graph(**LOOSE)
    def inverted_residuals(tf, run):
        image = run.feed(normal(2, 2 * side, 2 * side, 3), (None, None, None, 3))
        x = tf.nn.relu6(conv(tf, image, (3, 3), 20, 2))
        x = conv(tf, tf.nn.relu6(depthwise(tf, x, size)), (1, 1), 12)
        y = tf.nn.relu6(conv(tf, x, (1, 1), 70))
        y = conv(tf, tf.tanh(depthwise(tf, y, size, stride)), (1, 1), 12)
        run(x + y if stride == 1 else y)


@graph(**LOOSE)
def chains_with_unusual_shapes(tf, run):
    x = tf.compat.v1.placeholder(tf.float32, (None, None, None, 5))
    other = tf.compat.v1.placeholder(tf.float32, (None, None, None, 6))
    y = depthwise(tf, tf.nn.relu(conv(tf, x, (1, 1), 16)), 3, multiplier=2)
    y = tf.nn.relu(conv(tf, y, (1, 1), 6) + other)
    run(y, {x: normal(2, 6, 7, 5), other: normal(2, 6, 7, 6)})
    run(y, {x: normal(2, 6, 7, 5), other: normal(1, 6, 1, 6)})
    run(y, {x: normal(1, 1, 7, 5), other: normal(3, 6, 7, 6)})
    run(y, {x: normal(0, 6, 7, 5), other: normal(1, 6, 7, 6)})
    run(y, {x: normal(2, 6, 7, 5), other: normal(3, 6, 7, 6)})


for side, padding, taps in [(12, "SAME", 3), (13, "SAME", 4), (13, "VALID", 3), (14, "VALID", 2)]:

    @graph(**LOOSE)
    def block_before_downsampling(tf, run):
        x = run.feed(normal(2, side, side + 3, 9), (None, side, side + 3, 9))
        y = tf.nn.relu(conv(tf, x, (taps, taps), 7, padding=padding))
        y = tf.nn.relu(conv(tf, y, (1, 1), 9) + x[:, : y.shape[1], : y.shape[2]])
        run([conv(tf, y, (1, 1), 5, 2, "VALID"), conv(tf, y, (1, 1), 6, 2)])
        run([conv(tf, y, (1, 1), 5, 2), conv(tf, y, (1, 1), 6, 3)])
        run([conv(tf, y, (1, 1), 5, 2), y])


for equation, left, right, bias in [
    ("abc,cde->abde", (2, 5, 6), (6, 3, 8), (3, 8)),
    ("abc,cde->abde", (2, 5, 6), (6, 3, 8), (8,)),
    ("abc,cde->adbe", (2, 5, 6), (6, 3, 8), (5, 8)),
    ("abcd,dce->abe", (2, 5, 3, 4), (4, 3, 10), (10,)),
    ("abc,bcd->abd", (4, 3, 6), (3, 6, 9), (3, 9)),
    ("abc,bcd->adb", (4, 3, 6), (3, 6, 9), (3,)),
    ("ab,bc->ca", (4, 6), (6, 9), (4,)),
    ("ab,bc->ac", (4, 40), (40, 1), (1,)),
]:

    @graph
    def einsum_dense(tf, run):
        y = tf.einsum(equation, run.feed(normal(*left), left), weights(*right)) + normal(*bias)
        run(tf.nn.relu(y + run.feed(normal(*y.shape), y.shape)))


for rows in [1, 2]:

    @graph(**LOOSE)
    def dense_too_large_to_pack(tf, run):
        seed = tf.constant([1, 2])
        w = tf.random.stateless_uniform((1200, 1403), seed, -0.03, 0.03)
        run(tf.nn.relu(run.feed(normal(rows, 1200)) @ w + normal(1403)))
