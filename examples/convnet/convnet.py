"""Trains a convolutional network on handwritten digits. README.md credits the data.

With `import tensorflow as tf` in place of the import below, it runs under TensorFlow.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenon as tf

EPOCHS = 20
BATCH = 64
HELD_OUT = 360
LEARNING_RATE, MOMENTUM = 0.05, 0.9


class ConvNet(tf.Module):
    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__()
        shapes = [(3, 3, 1, 16), (3, 3, 16, 32), (2 * 2 * 32, 10)]
        self.kernels = [
            tf.Variable(rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape), dtype=tf.float32)
            for shape in shapes
        ]
        self.biases = [tf.Variable(tf.zeros(shape[-1])) for shape in shapes]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        for kernel, bias in zip(self.kernels[:-1], self.biases):
            x = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME") + bias)
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        return tf.reshape(x, [-1, 2 * 2 * 32]) @ self.kernels[-1] + self.biases[-1]


def load_digits(rng: np.random.Generator) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    rows = rng.permutation(np.loadtxt(Path(__file__).with_name("digits.csv.gz"), delimiter=","))
    images = (rows[:, :-1] / 16).astype(np.float32).reshape(-1, 8, 8, 1)
    return images, rows[:, -1].astype(np.int64)


def show_progress(fraction: float, note: str) -> None:
    """Redraws one line. Where that is not possible, only the finished bar is shown."""
    bar = f"[{'#' * round(30 * fraction):.<30}] {fraction:4.0%}  {note}"
    if sys.stderr.isatty():
        print(f"\r{bar}", end="\n" if fraction == 1 else "", file=sys.stderr, flush=True)
    elif fraction == 1:
        print(bar, file=sys.stderr)


def main() -> None:
    rng = np.random.default_rng(0)
    images, labels = load_digits(rng)
    model = ConvNet(rng)
    variables = model.trainable_variables
    velocities = [tf.Variable(tf.zeros_like(variable)) for variable in variables]

    @tf.function
    def train_step(x: tf.Tensor, y: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x)))
        gradients = tape.gradient(loss, variables)
        for variable, velocity, gradient in zip(variables, velocities, gradients):
            velocity.assign(MOMENTUM * velocity + gradient)
            variable.assign_sub(LEARNING_RATE * velocity)
        return loss

    steps = (len(images) - HELD_OUT) // BATCH
    for epoch in range(EPOCHS):
        order = rng.permutation(np.arange(HELD_OUT, len(images)))
        for step, batch in enumerate(order[: steps * BATCH].reshape(steps, BATCH), 1):
            loss = train_step(images[batch], labels[batch])
            note = f"epoch {epoch + 1:2}/{EPOCHS}  loss {loss:.4f}"
            show_progress((epoch * steps + step) / (EPOCHS * steps), note)

    guesses = tf.argmax(model(tf.constant(images[:HELD_OUT])), axis=1).numpy()
    print(f"{np.sum(guesses == labels[:HELD_OUT])} of {HELD_OUT} held-out digits are right")


if __name__ == "__main__":
    main()
