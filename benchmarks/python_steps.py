"""The work that python_api.py times. Its argument is the package to import as `tf`.

For each line "CASE SECONDS" on its input it prints, as JSON, what the case's first calls gave and
how many milliseconds later ones took.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

tf: Any = importlib.import_module(sys.argv[1])

BATCH = 64
CHECKED_CALLS = 5
SAMPLE_SECONDS = 0.002  # Quick calls are timed in groups, so that the clock does not show.

Step = Callable[[], Any]


def weights(rng: np.random.Generator, *shapes: tuple[int, ...]) -> list[Any]:
    """A kernel and a bias for each shape."""
    variables = []
    for shape in shapes:
        kernel = rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape).astype(np.float32)
        variables += [tf.Variable(kernel), tf.Variable(np.zeros(shape[-1], np.float32))]
    return variables


def mlp(x: Any, w1: Any, b1: Any, w2: Any, b2: Any, w3: Any, b3: Any) -> Any:
    x = tf.nn.relu(tf.matmul(x, w1) + b1)
    x = tf.nn.relu(tf.matmul(x, w2) + b2)
    return tf.matmul(x, w3) + b3


def convnet(x: Any, w1: Any, b1: Any, w2: Any, b2: Any, w3: Any, b3: Any) -> Any:
    for kernel, bias in ((w1, b1), (w2, b2)):
        x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME") + bias), 2, 2, "VALID")
    return tf.matmul(tf.reshape(x, [BATCH, -1]), w3) + b3


def training(
    model: Callable[..., Any], example: tuple[int, ...], *kernels: tuple[int, ...], traced: bool
) -> Step:
    rng = np.random.default_rng(0)
    variables = weights(rng, *kernels)
    images = tf.constant(rng.random((BATCH, *example), np.float32))
    labels = tf.constant(rng.integers(0, 10, BATCH))

    def step(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x, *variables))
            loss = tf.reduce_mean(losses)
        for variable, gradient in zip(variables, tape.gradient(loss, variables)):
            variable.assign_sub(0.001 * gradient)
        return loss

    run = tf.function(step) if traced else step
    return lambda: run(images, labels)


def small_op() -> Step:
    x, y = tf.constant([1.0, 2, 3, 4]), tf.constant([5.0, 6, 7, 8])
    return lambda: x + y


MLP_SHAPES = (784,), (784, 128), (128, 64), (64, 10)
CONVNET_SHAPES = (28, 28, 1), (3, 3, 1, 16), (3, 3, 16, 32), (7 * 7 * 32, 10)
CASES: dict[str, Callable[[], Step]] = {
    "small_op": small_op,
    "eager_mlp": lambda: training(mlp, *MLP_SHAPES, traced=False),
    "traced_mlp": lambda: training(mlp, *MLP_SHAPES, traced=True),
    "traced_convnet": lambda: training(convnet, *CONVNET_SHAPES, traced=True),
}


def milliseconds_per_call(step: Step, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        step()
    return (time.perf_counter() - start) * 1000 / calls


def main() -> None:
    started: dict[str, tuple[Step, list[Any]]] = {}
    for line in sys.stdin:
        name, seconds = line.split()
        if name not in started:
            step = CASES[name]()
            started[name] = step, [step().numpy().tolist() for _ in range(CHECKED_CALLS)]
        step, results = started[name]
        calls = max(1, int(SAMPLE_SECONDS * 1000 / milliseconds_per_call(step, 3)))
        samples: list[float] = []
        end = time.perf_counter() + float(seconds)
        while not samples or time.perf_counter() < end:
            samples.append(milliseconds_per_call(step, calls))
        print(json.dumps({"results": results, "samples": samples}), flush=True)


if __name__ == "__main__":
    main()
