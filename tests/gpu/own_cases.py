"""Cases for what only a GPU's lowering distinguishes. None may fall back."""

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


def all_cases():
    builders = (long_reductions, long_rows, masks, chain_too_large_for_one_command)
    for build in (*builders, unaligned_list_items, float_condition):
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
