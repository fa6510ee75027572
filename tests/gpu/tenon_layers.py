"""Builds the architectures in kit/ as graphs, whose variables start from fed values."""

import math

from kit.architectures import MODELS

import tenon as tf

ACTIVATIONS = {
    None: lambda x: x,
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "sigmoid": tf.sigmoid,
    "gelu": tf.nn.gelu,
}


class Layers:
    def __init__(self):
        self.weights = []

    def weight(self, shape, deviation, mean=0.0):
        initial = tf.compat.v1.placeholder(tf.float32, shape)
        self.weights.append((initial.name, shape, mean, deviation))
        return tf.Variable(initial)

    def dense(self, x, units, activation=None):
        kernel = self.weight((x.shape[-1], units), x.shape[-1] ** -0.5)
        return ACTIVATIONS[activation](tf.matmul(x, kernel) + self.weight((units,), 0.1))

    def conv(self, x, channels, size, stride, activation=None, residual=None):
        """With batch norm. Without `channels` it is depthwise."""
        width, strides = x.shape[-1], [1, stride, stride, 1]
        if channels:
            kernel = self.weight((size, size, width, channels), (size * size * width) ** -0.5)
            y = tf.nn.conv2d(x, kernel, strides, "SAME")
        else:
            kernel = self.weight((size, size, width, 1), 1 / size)
            y = tf.nn.depthwise_conv2d(x, kernel, strides, "SAME")
        scale, offset, mean, variance = (
            self.weight((channels or width,), 0.05, centre) for centre in (1.0, 0.0, 0.0, 1.0)
        )
        y = tf.raw_ops.FusedBatchNormV3(
            x=y, scale=scale, offset=offset, mean=mean, variance=variance, is_training=False
        ).y
        return ACTIVATIONS[activation](y if residual is None else y + residual)

    def embed(self, ids, rows, width):
        return tf.gather(self.weight((rows, width), 0.3), ids)

    def layer_norm(self, x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        scale, offset = (self.weight((x.shape[-1],), 0.1, centre) for centre in (1.0, 0.0))
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-3)

    def lstm(self, x, units):
        steps = x.shape[1]
        projected = tf.transpose(self.dense(x, 4 * units), [1, 0, 2])
        inputs = tf.TensorArray(tf.float32, steps).unstack(projected)
        recurrent = tf.convert_to_tensor(self.weight((units, 4 * units), units**-0.5))

        def step(t, h, c, outputs):
            i, f, g, o = tf.split(inputs.read(t) + h @ recurrent, 4, axis=1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
            return t + 1, h, c, outputs.write(t, h)

        zeros = tf.zeros([tf.shape(x)[0], units])
        start = (0, zeros, zeros, tf.TensorArray(tf.float32, steps))
        outputs = tf.while_loop(lambda t, *_: t < steps, step, start)[-1].stack()
        return tf.ensure_shape(tf.transpose(outputs, [1, 0, 2]), [None, steps, units])

    def attention(self, query, key, value, heads):
        _, length, width = query.shape
        q, k, v = (tf.reshape(x, [-1, length, heads, width // heads]) for x in (query, key, value))
        scores = tf.einsum("bqhd,bkhd->bhqk", q / math.sqrt(width // heads), k)
        mixed = tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(scores), v)
        return tf.reshape(mixed, [-1, length, width])

    def image(self, x):
        return x

    def max_pool(self, x):
        return tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [1, 1], [0, 0]])

    def average(self, x):
        return tf.reduce_mean(x, [1, 2])

    def softmax(self, x):
        return tf.nn.softmax(x)

    def stack(self, parts):
        return tf.stack(parts, 1)

    def concat(self, parts):
        return tf.concat(parts, 1)

    def pairwise_products(self, x):
        return tf.reshape(tf.matmul(x, x, transpose_b=True), [-1, x.shape[1] ** 2])


def build(name):
    architecture, inputs = MODELS[name]
    with tf.Graph().as_default() as graph:
        placeholders = [
            tf.compat.v1.placeholder(tf.int64 if limit else tf.float32, (None, *shape))
            for shape, limit in inputs
        ]
        output = architecture(layers := Layers(), *placeholders)
        initializer = tf.compat.v1.global_variables_initializer()
    return {
        "graph_def": graph.as_graph_def().SerializeToString(),
        "weights": layers.weights,
        "initializer": initializer.name,
        "inputs": [placeholder.name for placeholder in placeholders],
        "output": output.name,
    }
