"""Composite activations, layer normalisation and elementwise chains, and their near misses."""

import math

import numpy as np
from harness import SPECIALS, f32, float32, float64, graph, rand

X = rand((3, 37), float32, -5, 5)
ROOT_2_OVER_PI = math.sqrt(2 / math.pi)


def tanh_gelu(tf, x, cubic=0.044715):
    return x * (0.5 * (1 + tf.tanh(ROOT_2_OVER_PI * (x + cubic * tf.pow(x, 3)))))


ACTIVATIONS = {
    "gelu": lambda tf, x: tf.nn.gelu(x),
    "gelu_erf": lambda tf, x: 0.5 * x * (1 + tf.math.erf(x / 1.4142135623730951)),
    "gelu_bert": lambda tf, x: x * (0.5 * (1 + tf.math.erf(x / tf.sqrt(2.0)))),
    "gelu_tanh": lambda tf, x: tf.nn.gelu(x, approximate=True),
    "gelu_gpt": tanh_gelu,
    "gelu_fast": lambda tf, x: 0.5 * x * (1 + tf.tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))),
    "swish": lambda tf, x: tf.nn.silu(x),
    "quick_gelu": lambda tf, x: tf.sigmoid(1.702 * x) * x,
    "hard_sigmoid_keras3": lambda tf, x: tf.nn.relu6(x + 3) / 6,
    "hard_sigmoid_keras2": lambda tf, x: tf.clip_by_value(x * 0.2 + 0.5, 0, 1),
    "hard_swish": lambda tf, x: x * (tf.nn.relu6(x + 3) * (1 / 6)),
    "hard_swish_late": lambda tf, x: x * tf.nn.relu6(3 + x) * 0.16666667,
    "capped_relu": lambda tf, x: tf.clip_by_value(tf.nn.relu(x), 0, 2.5),
    "clip": lambda tf, x: tf.raw_ops.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=2.0),
}
for name, activation in ACTIVATIONS.items():

    @graph(name=name, steps={"_Activation": 1, "_FusedElementwise": 0, "Mul": 0})
    def fused_activation(tf, run):
        x = tf.compat.v1.placeholder(tf.float32)
        y = activation(tf, x)
        run(y, {x: f32([*SPECIALS, 1e4, -1e4])})
        run(y, {x: X})


NEAR_MISSES = {
    "other_cubic": lambda tf, x: tanh_gelu(tf, x, cubic=0.05),
    "other_slope": lambda tf, x: 0.5 * x * (1 + tf.math.erf(x * 0.7)),
    "other_sign": lambda tf, x: 0.5 * x * tf.math.erfc(x / math.sqrt(2)),
    "other_gate": lambda tf, x: x * tf.sigmoid(tf.reverse(x, [0])),
    "shifted_gate": lambda tf, x: x * tf.sigmoid(x + 1),
    "other_divisor": lambda tf, x: x * tf.nn.relu6(x + 3) / 5,
    "higher_rank": lambda tf, x: x * tf.sigmoid(x * tf.fill([1, 1, 1], 2.0)),
    "per_channel": lambda tf, x: x * tf.sigmoid(x * tf.range(37.0)),
    "gate_is_fetched": lambda tf, x: [x * tf.sigmoid(x), tf.sigmoid(x)],
    "double": lambda tf, x: tf.nn.gelu(tf.cast(x, tf.float64)),
}
for name, activation in NEAR_MISSES.items():
    # A chain runs these. The comparison of values shows that it is of the functions as written.
    @graph(name=name, steps={"_Activation": 0})
    def near_activation(tf, run):
        return activation(tf, run.feed(X, X.shape))


ROWS = rand((2, 3, 37), float32, 3, 9)
OTHER = rand((2, 3, 37))
GAMMA, BETA = rand((37,)), rand((37,))


def moments_form(tf, x, axes=(-1,), gamma=GAMMA, beta=BETA):
    mean, variance = tf.nn.moments(x, list(axes), keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3)


def keras3_form(tf, x):
    mean, variance = tf.nn.moments(x, [2], keepdims=True)
    return (x - mean) * (tf.math.rsqrt(variance + 1e-3) * GAMMA) + BETA


def divided_form(tf, x, axis=-1, variance_axis=-1):
    centered = x - tf.reduce_mean(x, axis, keepdims=True)
    variance = tf.reduce_mean(tf.square(centered), variance_axis, keepdims=True)
    return GAMMA * (centered / tf.sqrt(variance + 1e-5)) + BETA


def two_moments_form(tf, x):
    x = x - 6  # Far from zero, this form loses digits that the fused op keeps.
    mean = tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.maximum(0.0, tf.reduce_mean(tf.square(x), -1, keepdims=True) - tf.square(mean))
    inverse = tf.math.rsqrt(variance + 1e-3) * GAMMA
    return x * inverse + (-mean * inverse + BETA)


def rms_form(tf, x):
    return x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + 1e-6) * GAMMA


def keras2_form(tf, x):
    import tf_keras

    layer = tf_keras.layers.LayerNormalization()
    layer.build(x.shape)
    layer.gamma, layer.beta = tf.constant(GAMMA), tf.constant(BETA)
    return layer(x)


NORMS = {
    "moments": moments_form,
    "keras2": keras2_form,
    "keras3": keras3_form,
    "divided": divided_form,
    "two_moments": two_moments_form,
    "rms": rms_form,
    "two_axes": lambda tf, x: moments_form(tf, x, (1, 2)),
    "no_weights": lambda tf, x: moments_form(tf, x, gamma=None, beta=None),
    "residual": lambda tf, x: keras3_form(tf, x + tf.reverse(x, [0])),
}
ALONE = {"_LayerNorm": 1, "_FusedElementwise": 0, "Mean": 0, "AddV2": 0, "FusedBatchNormV3": 0}
for name, norm in NORMS.items():
    for shape in [ROWS.shape, (None, None, 37)]:

        @graph(name=name + "_norm", steps=ALONE, atol=2e-5)
        def fused_norm(tf, run):
            return norm(tf, run.feed(ROWS, shape))


# A table that keeps being written is no longer frozen, and then its shape is unknown.
for reassigns in [False, True]:

    @graph(steps=None if reassigns else {"_LayerNorm": 1}, atol=2e-5, repeat=1)
    def norm_of_embedding(tf, run):
        table = tf.Variable(ROWS[0], shape=(None, 37))
        normal = keras2_form(tf, tf.gather(table, run.feed(np.int32([[2, 0]]), (None, 2))))
        run(table.initializer)
        run(normal)
        if reassigns:
            run(table.assign(OTHER.reshape(6, 37)))
            run(normal)


@graph(steps={"_LayerNorm": 1})
def norm_of_broadcast_operands(tf, run):
    x, y = (tf.compat.v1.placeholder(tf.float32, [None] * 3) for _ in range(2))
    normal = divided_form(tf, x + y)
    run(normal, {x: ROWS, y: OTHER[:1]})
    run(normal, {x: ROWS[..., :1], y: OTHER[..., :1]})
    run(normal, {x: ROWS[:0], y: OTHER[:0]})
    run(normal, {x: ROWS[..., :5], y: OTHER[..., :5]})
    run(normal, {x: ROWS, y: OTHER})


def epsilon_outside_root(tf, x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) / (tf.sqrt(variance) + 0.1)


def scaled_without_centering(tf, x):
    return x * tf.math.rsqrt(tf.nn.moments(x, [-1], keepdims=True)[1] + 1e-3)


NOT_NORMS = {
    "middle_axis": lambda tf, x: moments_form(tf, x, (1,)),
    "mixed_axes": lambda tf, x: divided_form(tf, x, variance_axis=1),
    "scale_per_row": lambda tf, x: moments_form(tf, x, gamma=OTHER),
    "double_norm": lambda tf, x: moments_form(tf, tf.cast(x, float64), gamma=None, beta=None),
    "epsilon_outside_root": epsilon_outside_root,
    "scaled_without_centering": scaled_without_centering,
}
for name, norm in NOT_NORMS.items():

    @graph(name=name, steps={"_LayerNorm": 0}, atol=2e-5)
    def near_norm(tf, run):
        return norm(tf, run.feed(ROWS, ROWS.shape))


def lstm_gates(tf, z, c):
    i, f, g, o = tf.split(z, 4, axis=1)
    c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
    return c, tf.sigmoid(o) * tf.tanh(c)


for batch, units in [(1, 128), (5, 1), (70, 33), (3, 1100), (0, 4)]:
    Z, STATE = rand((batch, 4 * units)), rand((batch, units))

    @graph(steps={"_FusedElementwise": 1, "Split": 0, "Mul": 0} if batch else None)
    def lstm_cell(tf, run):
        return lstm_gates(tf, run.feed(Z, (None, 4 * units)), run.feed(STATE))


Z, STATE = rand((6, 60)), rand((6, 20))


@graph(steps={"_FusedElementwise": 1, "SplitV": 0, "StridedSlice": 0})
def gru_cell(tf, run):
    x, inner, h = run.feed(Z, (None, 60)), run.feed(Z[::-1].copy(), (None, 60)), run.feed(STATE)
    xz, xr, xh = tf.split(x, [20, 20, -1], axis=-1)
    z, r = tf.sigmoid(xz + inner[:, :20]), tf.sigmoid(xr + inner[..., 20:-20])
    return z * h + (1 - z) * tf.tanh(xh + r * inner[:, 40:])


@graph(steps={"StridedSlice": 3})
def slices_that_are_not_pieces(tf, run):
    x = run.feed(Z, Z.shape)
    return [tf.exp(x[:, ::2]) + 1, tf.exp(x[1:3, 2:9]) + 1, tf.exp(x[:, 3]) + 1]


for v1 in [False, True]:

    @graph(v1=v1, steps={"Sigmoid": 0, "Tanh": 0})
    def chain_in_loop(tf, run):
        def step(i, c, h):
            z = tf.reshape(tf.tile(h, [1, 4]), [6, 80])
            return i + 1, *lstm_gates(tf, z, c)

        state = run.feed(STATE, STATE.shape)
        return tf.while_loop(lambda i, c, h: i < 3, step, (0, state, state))


@graph(v1=True)
def chain_with_a_dead_part(tf, run):
    taken, x = tf.compat.v1.placeholder(tf.bool), run.feed(X)
    shared = tf.exp(x) + 1
    off, on = tf.raw_ops.Switch(data=x, pred=taken)
    merged = tf.raw_ops.Merge(inputs=[shared * on, off])[0]
    for value in [False, True]:
        run([shared, merged], {taken: value})


@graph(steps={"_FusedElementwise": 1})
def chain_that_stops_broadcasting(tf, run):
    x, y = (tf.compat.v1.placeholder(tf.float32) for _ in range(2))
    z = tf.nn.leaky_relu(tf.exp(x) - y, 0.3)
    run(z, {x: X, y: STATE})
    run(z, {x: X, y: GAMMA})


@graph
def chain_longer_than_one_op_holds(tf, run):
    total = x = run.feed(X)
    for i in range(70):
        total = tf.sin(total) + (x if i % 2 else GAMMA * i / 70)
    return total


# Seeded chains whose values have several shapes, some of them fetched or read by other ops.
choices = np.random.default_rng(0)
FUNCTIONS = ["add", "subtract", "multiply", "maximum", "tanh", "sigmoid", "abs", "negative"]
for _ in range(25):
    full = choices.choice([1, 3, 20, 150], 3)
    full[choices.integers(3)] = 2
    inputs = [
        rand(np.where(choices.random(3) < 0.6, full, 1)[choices.integers(2) :]) for _ in range(4)
    ]
    recipe = [
        (
            int(choices.integers(len(FUNCTIONS))),
            *map(int, choices.integers(max(0, i - 2), i + 4, 2)),
        )
        for i in range(choices.integers(2, 30))
    ]
    fetched = [int(i) for i in choices.integers(4, 4 + len(recipe), 3)]

    @graph(rtol=1e-4)
    def random_chain(tf, run):
        values = [run.feed(x) for x in inputs]
        for function, a, b in recipe:
            arguments = (values[a], values[b]) if function < 4 else (values[a],)
            values.append(getattr(tf, FUNCTIONS[function])(*arguments))
        return [
            values[-1],
            values[fetched[0]],
            values[fetched[1]],
            tf.reduce_max(values[fetched[2]]),
        ]
