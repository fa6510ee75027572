"""As a script, this trains in TensorFlow and runs the model that Go saved."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
STEPS = 100


def output(*command):
    result = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_it_tracks_tensorflow_which_opens_the_result(tmp_path):
    program = tmp_path / "finetune"
    output("go", "build", "-buildvcs=false", "-o", program)
    printed = "".join(output(program, "-out", tmp_path, "-steps", str(n)) for n in (40, STEPS))
    losses = [float(line.split()[-1]) for line in printed.splitlines() if line.startswith("step")]

    oracle = json.loads(output(sys.executable, __file__, tmp_path / "model"))
    assert losses[-1] < losses[0] / 10
    np.testing.assert_allclose(losses, oracle["losses"], rtol=0, atol=1e-4)
    np.testing.assert_allclose(oracle["saved"], oracle["trained"], rtol=0, atol=1e-4)


def train_in_tensorflow(saved):
    import keras
    import tensorflow as tf

    samples = json.loads((HERE.parent / "digits/samples.json").read_text())
    pixels = np.float32([sample["pixels"] for sample in samples])
    pixels = np.pad(pixels, [(0, 0), (0, 0), (1, 0)])[..., :8]
    labels = np.int64([sample["label"] for sample in samples])

    def predict(model):
        return model.signatures["serving_default"](pixels=tf.constant(pixels))["probabilities"]

    model = tf.saved_model.load(str(HERE.parent / "digits/model"))
    read = model.signatures["serving_default"].variables
    variables = [variable for variable in read if "dense/" in variable.name]
    optimizer = keras.optimizers.Adam(0.002)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = keras.losses.SparseCategoricalCrossentropy()(labels, predict(model))
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
        return loss

    return {
        "losses": [float(step()) for _ in range(STEPS)],
        "trained": predict(model).numpy().tolist(),
        "saved": predict(tf.saved_model.load(saved)).numpy().tolist(),
    }


if __name__ == "__main__":
    print(json.dumps(train_in_tensorflow(sys.argv[1])))
