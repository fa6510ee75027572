"""Seeded random streams, which must be TensorFlow's."""

import numpy as np
from harness import (
    ALL,
    FLOATS,
    HALVES,
    INDICES,
    INVALID_ARGUMENT,
    array,
    case,
    f32,
    graph,
    i32,
    i64,
    inf,
    iota,
    nan,
    rand,
    uint32,
    uint64,
)

SEEDS = {"seed": 87654321, "seed2": -7}
KEY = array([0x123456789ABCDEF], uint64)
COUNTER = array([2**64 - 3, 5], uint64)  # Its low half overflows at once.
PHILOX = (KEY, COUNTER, 1)
EXACT = {"rtol": 0, "atol": 0}

for stateful, stateless, options in [
    ("RandomUniform", "StatelessRandomUniform", EXACT),
    ("RandomStandardNormal", "StatelessRandomNormal", {}),
    ("TruncatedNormal", "StatelessTruncatedNormal", {}),
]:
    for t in FLOATS + HALVES:
        case(stateful, i32([7, 9]), dtype=t, **SEEDS, **options)
        case(stateless, i64([7, 9]), i64([1 << 40, -2]), dtype=t, **options)
        case(stateless + "V2", i32([7, 9]), *PHILOX, dtype=t, **options)
    for shape in ([], [0, 3], [1, 2, 1, 2, 1, 3], [30001], [-1], [2, -3], [[2]], 3):
        case(stateful, i64(shape), dtype="float32", seed2=5, **options)
        case(stateless, i32(shape), i32([-1, 2]), **options)

case("StatelessRandomUniform", [2], i32([1, 2, 3]))
for algorithm in (0, 2, 3):
    case("StatelessRandomUniformV2", [5], KEY, COUNTER, algorithm)
case("StatelessRandomUniformV2", [5], COUNTER, COUNTER, 1)
case("StatelessRandomUniformV2", [5], KEY, KEY, 1, error=INVALID_ARGUMENT)  # Counter too short.

for t in INDICES:
    limits = np.iinfo(t)
    for low, high in ((-3, 10), (limits.min, limits.max), (4, 4), ([0], [5])):
        bounds = array(low, t), array(high, t)
        case("RandomUniformInt", [3, 5], *bounds, **SEEDS)
        case("StatelessRandomUniformInt", [3, 5], i64([1, 2]), *bounds)
        case("StatelessRandomUniformIntV2", [3, 5], *PHILOX, *bounds)
    case("StatelessRandomGetKeyCounter", array([-5, 9], t))
    case("StatelessRandomGetKeyCounterAlg", array([5, -9], t))
case("RandomUniformInt", [0], 1, 0, **SEEDS)
case("StatelessRandomGetKeyCounter", i32([1]))
case("StatelessRandomGetAlg")

for t in [*INDICES, uint32, uint64]:
    case("StatelessRandomUniformFullInt", [7], i32([3, 4]), dtype=t)
    case("StatelessRandomUniformFullIntV2", [7], *PHILOX, dtype=t)

for t in FLOATS + HALVES:
    case("Multinomial", rand((3, 5), t), 7, **SEEDS)
    case("StatelessMultinomial", rand((3, 5), t), 6, i64([1, 2]), output_dtype="int32")
case("Multinomial", f32([[-inf, 0, nan, 1, inf], [-inf] * 5, [1e30, 1e30, 0, 0, 0]]), 9, **SEEDS)
for shape, samples in (((0, 3), 2), ((2, 3), 0), ((2, 0), 2), ((2, 3), -1), ((3,), 2)):
    case("Multinomial", rand(shape), samples, **SEEDS)

for t in ALL:
    case("RandomShuffle", rand((9, 2), t), **SEEDS)
for shape in ((), (1,), (0, 2), (3, 0), (1, 4), (1000,)):
    case("RandomShuffle", iota(shape), **SEEDS)
    case("StatelessShuffle", iota(shape), *PHILOX)


@graph
def streams_survive_new_shapes(tf, run):
    size = tf.compat.v1.placeholder(tf.int32, [])
    draws = [
        tf.raw_ops.RandomUniform(shape=[size], dtype=tf.float32, seed=1, seed2=2),
        tf.raw_ops.RandomShuffle(value=tf.range(size), seed=1, seed2=2),
        tf.raw_ops.Multinomial(logits=tf.zeros([2, 4], tf.float64), num_samples=size, seed=1),
    ]
    for value in (3, 10, 0, 1, 3):
        run(draws, {size: value})


@graph
def unseeded_streams_differ(tf, run):
    first, second = (tf.raw_ops.RandomUniform(shape=[64], dtype=tf.float32) for _ in range(2))
    return tf.reduce_all(tf.equal(first, second))


@graph
def generator_state(tf, run):
    state, short = tf.Variable(i64([-100, 7, 9])), tf.Variable(i64([1, 2]))
    delta = array(3, uint64)
    run([state.initializer, short.initializer])
    for variable, algorithm in ((state, 1), (state, 3), (state, 2), (short, 1)):
        run(tf.raw_ops.RngReadAndSkip(resource=variable.handle, alg=algorithm, delta=delta))
    run(tf.raw_ops.RngSkip(resource=state.handle, algorithm=1, delta=5))
    run(state.read_value())
