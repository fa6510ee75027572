"""Seeded random graphs, in which the passes, the memory plan and control flow meet each other."""

import random

import numpy as np
from harness import graph

WIDTH = 6


class Builder:
    """Grows a list of float32 tensors of shape [batch, WIDTH], each from earlier ones."""

    def __init__(self, tf, seed, predicate, count):
        self.tf, self.predicate, self.count = tf, predicate, count
        self.random, self.values = random.Random(seed), np.random.default_rng(seed)
        self.variables = [tf.Variable(self.numbers(WIDTH, WIDTH)) for _ in range(2)]

    def numbers(self, *shape):
        return self.values.uniform(-0.7, 0.7, shape).astype(np.float32)

    def grow(self, tensors, steps, depth):
        tensors = list(tensors)
        for _ in range(steps):
            kinds = [self.unary, self.binary, self.binary, self.dense, self.rearrange]
            kind = self.random.choice(kinds + ([self.branch, self.loop] if depth < 2 else []))
            a, b = self.random.choice(tensors[-2:]), self.random.choice(tensors)
            tensors.append(self.tf.ensure_shape(kind(a, b, depth), (None, WIDTH)))
            if self.random.random() < 0.8:
                tensors[-1] = tensors[-1].op.inputs[0]
        return tensors

    def unary(self, a, b, depth):
        nn, tf = self.tf.nn, self.tf
        choices = (nn.relu, nn.gelu, nn.silu, nn.softmax, tf.tanh, tf.sigmoid, tf.identity, tf.abs)
        return self.random.choice(choices)(a)

    def binary(self, a, b, depth):
        tf = self.tf
        column = tf.reduce_mean(b, -1, keepdims=True)
        row = tf.reduce_max(b, 0)
        b = self.random.choice((b, b, column, row, self.numbers(WIDTH), self.numbers(), 1.0))
        op = self.random.choice((tf.add, tf.add, tf.subtract, tf.multiply, tf.maximum))
        return op(a, b) if self.random.random() < 0.5 else op(b, a)

    def dense(self, a, b, depth):
        product = a @ self.random.choice((*self.variables, self.numbers(WIDTH, WIDTH)))
        return product + self.numbers(WIDTH) if self.random.random() < 0.5 else product

    def rearrange(self, a, b, depth):
        tf = self.tf
        choice = self.random.randrange(5)
        if choice == 0:
            left, right = tf.split(a, 2, 1)
            return tf.concat([tf.tanh(right) * left, b[:, 1:4] + left], 1)
        if choice == 1:
            return tf.reshape(tf.reshape(a, (-1, 2, 3)) * self.numbers(2, 3), tf.shape(b))
        if choice == 2:
            return tf.transpose(tf.sigmoid(tf.transpose(a)))
        if choice == 3:
            return a + tf.fill(tf.shape(b), 0.25)
        mean, variance = tf.nn.moments(a, [-1], keepdims=True)
        return tf.nn.batch_normalization(a, mean, variance, b[0], self.numbers(WIDTH), 0.1)

    def branch(self, a, b, depth):
        predicate = self.random.choice((self.predicate, self.count > 1, self.tf.constant(True)))
        return self.tf.cond(
            predicate,
            lambda: self.grow([a, b], self.random.randrange(4), depth + 1)[-1],
            lambda: self.grow([b, a], self.random.randrange(4), depth + 1)[-1],
        )

    def loop(self, a, b, depth):
        def body(i, x, y):
            return i + 1, y, self.tf.tanh(self.grow([b, y, x], 3, depth + 1)[-1])

        shapes = [self.tf.TensorShape(shape) for shape in ((), (None, WIDTH), (None, WIDTH))]
        state = self.tf.while_loop(lambda i, x, y: i < self.count, body, [0, a, b], shapes)
        return self.random.choice(state[1:])


for seed in range(60):

    @graph(v1=seed % 2 == 1, rtol=1e-4, atol=1e-4)
    def random_graph(tf, run):
        placeholder = tf.compat.v1.placeholder
        x, y = (placeholder(tf.float32, (None, WIDTH)) for _ in range(2))
        builder = Builder(tf, seed, placeholder(tf.bool, ()), placeholder(tf.int32, ()))
        tensors = builder.grow([x, y], 12, 0)
        fetches = [tensors[-1], *builder.random.sample(tensors[2:], 2)]
        run([variable.initializer for variable in builder.variables])
        for rows, predicate, count in ((2, True, 2), (2, False, 0), (40, True, 3), (1, False, 1)):
            feeds = {x: builder.numbers(rows, WIDTH), y: builder.numbers(rows, WIDTH)}
            run(fetches, feeds | {builder.predicate: predicate, builder.count: count})
            if rows == 40:
                run(builder.variables[0].assign(builder.numbers(WIDTH, WIDTH)).op)
