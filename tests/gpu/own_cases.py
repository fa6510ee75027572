"""Cases for what only a GPU's lowering distinguishes. None may fall back."""

import numpy as np

import tenon as tf

v1 = tf.compat.v1


def wave(seed, *shape):
    """Made on the device from a fed scalar, so that a large array costs the kit nothing."""
    total = seed
    for axis, length in enumerate(shape):
        steps = tf.cast(tf.range(length), tf.float32) * (0.37 + 0.21 * axis)
        total = total + tf.reshape(steps, [-1] + [1] * (len(shape) - 1 - axis))
    return tf.sin(total)


def long_reductions(seed):
    rows, columns = 1.5 + wave(seed, 3, 20_001), 1.5 + wave(seed, 5_003, 5)
    reductions = (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min)
    return [f(x, axis) for f in reductions for x, axis in ((rows, 1), (rows, None), (columns, 0))]


def long_rows(seed):
    x = wave(seed, 3, 2_500)
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    normal = tf.nn.batch_normalization(x, mean, variance, x[0], x[1], 1e-3)
    return [tf.nn.log_softmax(x), normal, tf.argmax(tf.round(3 * x), 1)]


def masks(seed):
    x = wave(seed, 4, 9)
    either = tf.logical_or(x > 0.5, tf.logical_not(x > -0.5))
    return [tf.where(tf.logical_and(either, x < 0.9), x, tf.ones_like(x)), either]


def chain_too_large_for_one_command(seed):
    terms = tf.unstack(wave(seed, 40, 6))
    total = terms[0]
    for term in terms[1:]:
        total = tf.tanh(total) * term + 0.5
    return [total, tf.add_n(terms)]


def unaligned_list_items(seed):
    """Rows of a list start wherever they lie, which cuBLAS and cuDNN must be told or spared."""
    kernel, matrix = wave(seed, 3, 3, 3, 3), wave(seed, 3, 5)

    def step(image):
        y = tf.nn.max_pool2d(tf.nn.conv2d(image, kernel, 1, "SAME"), 2, 1, "VALID")
        return tf.reshape(y, [-1, 3]) @ matrix + tf.reshape(image, [-1, 3])[:16] @ matrix

    return [tf.map_fn(step, wave(seed, 3, 1, 5, 5, 3))]


def float_condition(seed):
    x = tf.abs(wave(seed, 5, 5)) + 1
    [y] = tf.while_loop(lambda y: tf.reduce_sum(y) < 500, lambda y: [y * 1.5], [x])
    return [tf.cond(y[0, 0] > y[1, 1], lambda: y, lambda: -y)]


def maps_in_fours(seed):
    """Large enough for four elements to a thread."""
    x = wave(seed, 2, 65, 516)
    shifted = x[:, :, 1:513] * x[:, :1, 4:] + x[:, ::-1, :1]
    turned = tf.transpose(x, [2, 0, 1])[:, :, 1:]
    halves = tf.cast(
        tf.cast(tf.range(516) % 9, tf.float16) + tf.cast(x > -2, tf.float16), tf.float32
    )
    padded = tf.pad(x, [[0, 0], [1, 0], [3, 1]])
    return [shifted, turned, halves, padded]


def rows_of_each_length(seed):
    results = []
    for length in (33, 128, 200, 1024):
        x = 3 * wave(seed, 5, length)
        total = x + x[::-1]
        mean, variance = tf.nn.moments(total, [-1], keepdims=True)
        scale, offset = noise(length), noise(1, length)[0]
        normal = tf.nn.batch_normalization(total, mean, variance, offset, scale, 1e-3)
        results += [tf.nn.softmax(x), tf.nn.log_softmax(x), normal]
    return results


def noise(*shape):
    return tf.constant(np.random.default_rng(shape).standard_normal(shape, np.float32))


def tanh_gelu(x):
    return tf.nn.gelu(x, approximate=True)


def products_with_tails(seed):
    """Sizes that are not whole tiles, and that can and cannot be moved in fours."""
    results = []
    for m, n, k, activation in [
        (131, 132, 36, tf.nn.relu),
        (3, 20, 1100, tanh_gelu),
        (37, 35, 301, tf.nn.gelu),
        (1, 1, 7, tf.sigmoid),
        (18, 8, 520, tf.nn.relu6),
    ]:
        x = wave(seed, m, k) / k**0.5
        results.append(activation(x @ noise(k, n) + noise(n) + wave(seed, m, n)))
        results.append(tf.matmul(x, noise(n, k), transpose_b=True) + noise(n))
    heads = wave(seed, 1, 19, 3, 8)
    return [*results, tf.einsum("bqhd,bkhd->bhqk", heads, heads[:, 2:])]


def convolutions_with_tails(seed):
    results = []
    for ins, outs, size, stride, dilation, activation in [
        (3, 8, 5, 2, 1, tf.nn.relu6),
        (36, 10, 3, 1, 2, tf.nn.swish),
        (8, 36, 1, 2, 1, tf.nn.relu),
        (8, None, 3, 2, 1, tf.nn.relu6),
        (8, None, 5, 1, 2, tf.nn.leaky_relu),
        (6, None, 2, 1, 1, tf.tanh),
    ]:
        convolve = tf.nn.conv2d if outs else tf.nn.depthwise_conv2d
        kernel = noise(size, size, ins, outs or 1) / size
        strides, dilations = [1, stride, stride, 1], [dilation, dilation]
        y = convolve(wave(seed, 2, 10, 7, ins), kernel, strides, "SAME", dilations=dilations)
        results.append(activation(y + noise(outs or ins) + wave(seed, *y.shape)))
    return results


def products_keep_nan(seed):
    x = tf.concat([wave(seed, 63, 64), tf.fill([1, 64], seed * np.nan)], 0)
    return [tf.nn.relu(x @ noise(64, 64) + noise(64)), tf.nn.relu(x @ noise(64, 32))]


def indices_in_many_batches(seed):
    """The loop fills several batches of commands, each of which has indices of its own."""
    table = wave(seed, 50, 4)
    first = tf.argmax(table[:6, 0], output_type=tf.int32)

    def step(i, total):
        return i + 1, 0.9 * total + tf.gather(table, (first + i * tf.range(3)) % 50)

    return [tf.while_loop(lambda i, _: i < 70, step, (0, tf.zeros([3, 4])))[1]]


def recur(cell, x, states, keeps_all=True, first=0):
    """The loop of a Keras layer, over the first axis."""
    steps = x.shape[0]
    inputs = tf.TensorArray(tf.float32, steps).unstack(x)

    def step(t, outputs, *states):
        states = cell(inputs.read(t), *states)
        return t + 1, outputs.write(t if keeps_all else 0, states[0]), *states

    start = (first, tf.TensorArray(tf.float32, steps if keeps_all else 1), *states)
    t, outputs, *last = tf.while_loop(lambda t, *_: t < steps, step, start, maximum_iterations=99)
    return [t, outputs.stack(), *last]


def recurrent_weights(units, gates):
    """Repeating a prime number of values keeps the kit small, and no two rows or columns alike."""
    count = units * gates * units
    repeated = tf.tile(noise(4001) / units**0.5, [count // 4001 + 1])
    return tf.reshape(repeated[:count], [units, gates * units])


def lstm_cell(inputs, units, gating=tf.sigmoid, activation=tf.tanh):
    kernel, recurrent = noise(inputs, 4 * units), recurrent_weights(units, 4)
    bias = noise(4 * units)

    def cell(x, h, c):
        i, f, g, o = tf.split(x @ kernel + h @ recurrent + bias, 4, axis=1)
        c = gating(f) * c + gating(i) * activation(g)
        return gating(o) * activation(c), c

    return cell


def gru_cell(inputs, units, activation=tf.tanh):
    kernel, recurrent = noise(inputs, 3 * units), recurrent_weights(units, 3)
    bias = noise(3 * units)

    def cell(x, h):
        z, r, new = tf.split(x @ kernel, 3, axis=-1)
        inner_z, inner_r, inner = tf.split(h @ recurrent + bias, [units, units, -1], axis=-1)
        z, r = tf.sigmoid(z + inner_z), tf.sigmoid(r + inner_r)
        return [z * h + (1 - z) * activation(new + r * inner)]

    return cell


def simple_cell(inputs, units, activation=tf.tanh):
    kernel, recurrent, bias = noise(inputs, units), recurrent_weights(units, 1), noise(units)
    return lambda x, h: [activation(x @ kernel + bias + h @ recurrent)]


def recurrent_layers(seed):
    """Each is one command. Their units are shared out evenly, unevenly or not at all."""
    results = []
    for batch, units in [(1, 131), (3, 5), (70, 40), (2, 1)]:
        x, h = wave(seed, 6, batch, 3), wave(seed, batch, units)
        results += recur(lstm_cell(3, units), x, [h, -h], first=batch % 2)
        results += recur(gru_cell(3, units), x, [h], keeps_all=False)
    h, weights = wave(seed, 2, 300), wave(seed, 300, 300) / 100

    def with_two_states(x, h, older):
        return tf.tanh(x + h @ weights) + 0.5 * older, h

    return results + recur(with_two_states, wave(seed, 5, 2, 1), [h, 2 * h])


def layers_of_sizes(seed, cell, states, sizes):
    results = []
    for batch, units in sizes:
        x, h = wave(seed, 7, batch, 3), wave(seed, batch, units)
        results += recur(cell(3, units), x, [h, -h][:states])
    return results


def recurrent_layers_of_many_rows(seed):
    """Clusters take several rows, and the last takes fewer. Some must wait for others to end."""
    results = layers_of_sizes(seed, lstm_cell, 2, [(67, 128), (37, 203), (2001, 9)])
    results += layers_of_sizes(seed, gru_cell, 1, [(301, 97), (23, 250)])
    return results + layers_of_sizes(seed, simple_cell, 1, [(1, 2), (1103, 33), (41, 301)])


def recurrent_layers_of_many_units(seed):
    """Registers hold only some of their weights."""
    results = layers_of_sizes(seed, lstm_cell, 2, [(1, 320), (19, 277)])
    results += layers_of_sizes(seed, gru_cell, 1, [(2, 367)])
    return results + layers_of_sizes(seed, simple_cell, 1, [(1, 630), (35, 601)])


def recurrent_cells_of_other_forms(seed):
    x, h = wave(seed, 5, 3, 4 * 70), wave(seed, 3, 70)
    weights, wider, bias = recurrent_weights(70, 4), recurrent_weights(70, 2), noise(70)

    def reordered(x, h, c):
        o, g, i, f = tf.split(h @ weights + x, 4, axis=1)
        c = tf.tanh(g + bias + noise(3, 1)) * tf.sigmoid(i) + c * tf.sigmoid(f + 1)
        return tf.tanh(c) * tf.sigmoid(o), c

    def with_peephole(x, h, c):
        i, f, g, o = tf.split(h @ weights + x, 4, axis=1)
        c = tf.sigmoid(f + bias * c) * c + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(c), c

    def with_carry_of_h(x, h, c):
        i, f, g, o = tf.split(h @ weights + x, 4, axis=1)
        c = tf.sigmoid(f) * h + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(c), c

    def with_unused_gate(x, h):
        return [tf.tanh(tf.split(h @ wider, 2, axis=1)[1] + x)]

    narrow = x[:, :, :3]
    results = recur(with_unused_gate, x[:, :, :1], [h])
    for cell in (reordered, with_peephole, with_carry_of_h):
        results += recur(cell, x, [h, -h])
    for gating, activation in [(tf.sigmoid, tf.nn.relu), (tf.tanh, tf.identity)]:
        results += recur(lstm_cell(3, 70, gating, activation), narrow, [h, -h])
    results += recur(gru_cell(3, 70, tf.nn.relu), narrow, [h])
    results += recur(simple_cell(3, 70, tf.nn.relu), narrow, [h])
    # Gates saturate, and a NaN stays in its row.
    extreme = x * tf.reshape([1e4, np.nan, 1], [3, 1])
    return results + recur(reordered, extreme, [h, -h])


def loops_that_are_nearly_recurrent_layers(seed):
    x, h, wide, square = wave(seed, 4, 2, 6), wave(seed, 2, 6), noise(6, 12), noise(6, 6)
    cells = [
        lambda x, h: [tf.tanh(x + tf.tanh(h @ square) @ square)],
        lambda x, h: [tf.tanh(x + tf.split(h @ wide, [1, 6, 5], 1)[1])],
        lambda x, h: [tf.tanh(x + tf.split(h @ wide, [6, 1, 5], 1)[1])],
        lambda x, h: [tf.nn.softmax(x + h @ square)],
    ]
    once = recur(lambda x, h: [x + h @ square], x, [h], first=3)
    return once + [result for cell in cells for result in recur(cell, x, [h])]


BUILDERS = (
    recurrent_layers,
    recurrent_layers_of_many_rows,
    recurrent_layers_of_many_units,
    recurrent_cells_of_other_forms,
    loops_that_are_nearly_recurrent_layers,
    long_reductions,
    long_rows,
    masks,
    chain_too_large_for_one_command,
    unaligned_list_items,
    float_condition,
    maps_in_fours,
    rows_of_each_length,
    products_with_tails,
    convolutions_with_tails,
    products_keep_nan,
    indices_in_many_batches,
)


def all_cases():
    for build in BUILDERS:
        with tf.Graph().as_default() as graph:
            seed = v1.placeholder(tf.float32, [])
            fetches = [output.name for output in build(seed)]
        # Enough runs for a replay, each with another value.
        seeds = [tf.constant(0.3 * run).numpy().tobytes() for run in range(5)]
        runs = [({seed.name: (1, (), data)}, fetches, []) for data in seeds]
        yield {
            "name": f"own_cases.py: {build.__name__}",
            "variants": [("graph", graph.as_graph_def().SerializeToString(), runs)],
            "rtol": 1e-4,
            "atol": 1e-4,
            "must_not_fall_back": True,
        }
