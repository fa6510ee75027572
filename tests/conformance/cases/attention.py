"""Attention in the forms that Keras and hand-written models give it, which are fused."""

import numpy as np
from harness import graph


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def operands(run, *shapes):
    return [run.feed(normal(*shape, seed=i), (None, *shape[1:])) for i, shape in enumerate(shapes)]


for mask in [None, (2, 1, 1, 70), (1, 3, 101, 70), (101, 1), (), (2, 3, 101, 70)]:

    @graph
    def heads_inside(tf, run):
        query, key, value = operands(run, (2, 101, 3, 12), (2, 70, 3, 12), (2, 70, 3, 20))
        scores = tf.einsum("aecd,abcd->acbe", key, query) * 0.3
        if mask is not None:
            scores += run.feed(np.where(normal(*mask) > 1, np.float32(-1e9), np.float32(0.5)))
        run(tf.einsum("acbe,aecd->abcd", tf.nn.softmax(scores), value))


for shapes in [
    ((1, 3, 90, 8), (1, 3, 33, 8), (1, 3, 33, 5)),
    ((2, 4, 5, 8), (2, 1, 3, 8), (2, 1, 3, 1)),
    ((2, 5, 1), (2, 6, 1), (2, 6, 9)),
    ((2, 5, 4), (2, 1, 4), (2, 1, 9)),
    ((1, 5, 4), (1, 6, 4), (3, 6, 9)),
    ((2, 5, 0), (2, 6, 0), (2, 6, 3)),
    ((2, 5, 4), (2, 0, 4), (2, 0, 3)),
]:

    @graph
    def heads_outside(tf, run):
        query, key, value = operands(run, *shapes)
        run(tf.matmul(tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 3), value))


@graph
def mask_that_widens_the_scores(tf, run):
    query, key, value, mask = operands(run, (1, 5, 4), (1, 4, 6), (1, 6, 9), (3, 1, 6))
    run(tf.matmul(tf.nn.softmax(mask + tf.matmul(query, key)), value))


@graph
def unusual_equations(tf, run):
    query, key, value = operands(run, (2, 4, 5), (2, 4, 6), (2, 6, 3))
    for mix in ["bqk,bkd->bqd", "bqk,bkd->bdq", "bqk,bkd->bd", "bqk,bkd->bkd"]:
        run(tf.einsum(mix, tf.nn.softmax(tf.einsum("bdq,bdk->bqk", query, key)), value))


@graph
def weights_that_are_also_fetched(tf, run):
    query, key, value = operands(run, (2, 5, 4), (2, 4, 6), (2, 6, 3))
    weights = tf.nn.softmax(tf.matmul(query, key))
    run([weights, tf.matmul(weights, value)])
