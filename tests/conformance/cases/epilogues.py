"""What the passes merge into products and convolutions, and near misses that they must not."""

from harness import graph, rand

ACTIVATIONS = ("relu", "relu6", "leaky_relu", "elu", "sigmoid", "tanh", "softplus")


def batch_norm(tf, x, channels, **options):
    scale, offset, mean = (rand((channels,)) for _ in range(3))
    variance = rand((channels,), low=0.5, high=2)
    options.setdefault("is_training", False)
    return tf.raw_ops.FusedBatchNormV3(
        x=x, scale=scale, offset=offset, mean=mean, variance=variance, **options
    )


@graph
def matrix_products(tf, run):
    x, w, b = run.feed(rand((5, 7)), (None, 7)), rand((7, 9)), rand((9,))
    for name in ACTIVATIONS:
        run(getattr(tf.nn, name)(tf.nn.bias_add(x @ w, b)))
    run((x @ w - b) * rand((1, 9)) + 2)
    run(b - x @ w)
    run(tf.nn.relu(x @ w) * b + b)
    run(x @ w + rand((5, 1)))
    run(x @ w + rand((1, 1, 9)))
    run(tf.matmul(x, rand((9, 7)), transpose_b=True) + b)
    run(tf.nn.relu(x @ run.feed(w) + b))
    shared = x @ w + b
    run([shared, tf.nn.relu(shared), shared + shared])
    deep = run.feed(rand((2, 3, 7)), (None, None, 7))
    run(tf.nn.relu(tf.tensordot(deep, w, 1) + b))
    run(tf.nn.relu(tf.matmul(deep, w) + b))
    run(tf.reshape(x @ rand((7, 6)), (-1, 3)) + rand((3,)))
    for shape in ((2, 3), (3,), (2, 1), (1, 2, 3)):
        run(tf.nn.relu(tf.reshape(x @ rand((7, 6)), (-1, 2, 3)) + rand(shape)))
    run(tf.einsum("abc,cde->abde", deep, rand((7, 2, 4))) + rand((2, 4)))
    run(tf.einsum("abc,cde->abde", deep, rand((7, 4, 4))) + rand((4,)))
    run(tf.einsum("abc,cde->abde", deep, rand((7, 4, 4))) + rand((4, 1)))
    run((tf.einsum("abc,cde->abde", deep, rand((7, 2, 4))) + rand((2, 4))) * 0.125)


@graph
def zeros_after_a_relu(tf, run):
    x = tf.nn.relu(run.feed(rand((1, 90))))
    for columns in (16, 75, 256):
        run(tf.tanh(x @ rand((90, columns)) + rand((columns,))))
    w = rand((90, 64))
    w[range(64), range(64)] = float("inf")  # Zero times this is NaN, so nothing may be skipped.
    run(x @ w)


@graph
def residuals(tf, run):
    x, other = (tf.compat.v1.placeholder(tf.float32, (None, 6)) for _ in range(2))
    w, u, b = rand((6, 6)), rand((6, 6)), rand((6,))
    sums = [
        tf.nn.relu(x @ w + b + other),
        tf.tanh(x @ u + other @ w + b),
        (x @ rand((6, 6)) + other) * b,
        x @ rand((6, 6)) + other + x,
    ]
    for rows, other_rows in ((4, 4), (4, 1), (1, 4), (0, 1), (2, 3), (4, 4)):
        run(sums, {x: rand((rows, 6)), other: rand((other_rows, 6))})


@graph
def convolutions(tf, run):
    x = run.feed(rand((2, 7, 6, 5)), (None, 7, 6, 5))

    def conv():
        return tf.nn.conv2d(x, rand((3, 3, 5, 5)), 1, "SAME")

    run(tf.nn.relu(batch_norm(tf, tf.nn.bias_add(conv(), rand((5,))), 5).y + x))
    run(batch_norm(tf, conv(), 5, is_training=True).y)
    run(batch_norm(tf, conv(), 5)[:3])
    run(tf.nn.relu(batch_norm(tf, conv(), 5).y + batch_norm(tf, conv(), 5).y))
    run(tf.nn.relu6(tf.nn.depthwise_conv2d(x, rand((3, 3, 5, 2)), [1] * 4, "SAME") * rand((10,))))
    up = tf.nn.conv2d_transpose(x, rand((3, 3, 4, 5)), (2, 14, 12, 4), 2)
    run(tf.nn.relu(up + rand((4,))))
    line = run.feed(rand((2, 9, 4)), (None, 9, 4))
    run(tf.nn.relu(tf.nn.conv1d(line, rand((3, 4, 4)), 1, "SAME") + rand((1, 1, 4)) + line))


@graph
def padding_and_dilation(tf, run):
    x = run.feed(rand((2, 9, 8, 3)), (None, 9, 8, 3))
    uneven = [[0, 0], [1, 2], [0, 3], [0, 0]]
    run(tf.nn.conv2d(tf.pad(x, uneven), rand((3, 2, 3, 4)), 2, "VALID"))
    run(tf.nn.conv2d(tf.pad(x, uneven), rand((3, 2, 3, 4)), 1, "SAME"))
    run(tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [1, 0]]), rand((1, 1, 4, 2)), 1, "VALID"))
    run(tf.nn.depthwise_conv2d(tf.pad(x, uneven), rand((3, 3, 3, 1)), [1, 2, 2, 1], "VALID"))
    for source in (x, tf.nn.relu(x)):
        for window in (2, 4):
            run(tf.nn.max_pool2d(tf.pad(source, uneven), window, 2, "VALID"))
    line = run.feed(rand((2, 11, 3)), (None, 11, 3))
    run(tf.nn.conv1d(tf.pad(line, [[0, 0], [2, 0], [0, 0]]), rand((3, 3, 4)), 1, "VALID"))
    for padding in ("SAME", "VALID"):
        run(tf.nn.atrous_conv2d(x, rand((3, 2, 3, 4)), 2, padding) + rand((4,)))
        run(tf.nn.convolution(x, rand((2, 2, 3, 4)), padding=padding, dilations=(3, 2)))
        run(tf.nn.convolution(line, rand((3, 3, 4)), padding=padding, dilations=4))
        run(tf.nn.depthwise_conv2d(x, rand((3, 3, 3, 2)), [1] * 4, padding, dilations=(2, 2)))


@graph
def simplifications(tf, run):
    x = run.feed(rand((2, 3, 4)), (None, 3, 4))
    run(tf.transpose(tf.transpose(x, (1, 2, 0)), (2, 0, 1)) * 1.0)
    run(tf.transpose(tf.transpose(x, (1, 2, 0)), (1, 2, 0)) / 1.0)
    run(x * tf.ones((1, 1, 1, 1)))
    run(tf.reshape(x, (-1, 3, 4)) + tf.reshape(tf.reshape(x, (-1, 4, 3)), (2, 3, 4)))
