"""Writes the benchmark models as cases, with seeded weights and TensorFlow's outputs.

usage: make_models.py FOLDER NAME...     (run.py calls it for the models that are missing)
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from harness.model_cases import write_case
from keras import layers
from numpy.typing import NDArray

Built = tuple[Any, list[NDArray[Any]]]


def normal(*shape: int) -> NDArray[np.float32]:
    return np.random.standard_normal(shape).astype(np.float32)


def mlp() -> Built:
    stack = [layers.Dense(256, "relu"), layers.Dense(128, "relu"), layers.Dense(10, "softmax")]
    return keras.Sequential([keras.Input((64,)), *stack]), [normal(1, 64)]


def ranker() -> Built:
    """DLRM-shaped: 13 dense features, 26 tables of 20,000 x 16, pairwise dot products."""
    dense, ids = keras.Input((13,), name="dense"), keras.Input((26,), dtype="int64", name="ids")
    bottom = layers.Dense(64, "relu", name="first")(dense)
    bottom = layers.Dense(16, "relu", name="bottom")(bottom)
    fields = [layers.Embedding(20_000, 16)(ids[:, i]) for i in range(26)]
    stacked = keras.ops.stack([bottom, *fields], 1)
    pairs = layers.Flatten()(keras.ops.matmul(stacked, keras.ops.transpose(stacked, (0, 2, 1))))
    top = layers.Dense(256, "relu", name="wide")(layers.Concatenate()([bottom, pairs]))
    top = layers.Dense(64, "relu", name="narrow")(top)
    model = keras.Model([dense, ids], layers.Dense(1, "sigmoid", name="score")(top))
    return model, [normal(128, 13), np.random.randint(0, 20_000, (128, 26), np.int64)]


def lstm() -> Built:
    stack = [layers.LSTM(128, return_sequences=True), layers.LSTM(128), layers.Dense(10)]
    return keras.Sequential([keras.Input((64, 40)), *stack]), [normal(1, 64, 40)]


def bert_mini() -> Built:
    """4 encoder layers, width 256, 4 heads, 128 tokens."""
    ids = keras.Input((128,), dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(30_522, 256)(ids))
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
    return keras.Model(ids, x), [np.random.randint(0, 30_522, (1, 128), np.int32)]


def gru() -> Built:
    both_ways = layers.Bidirectional(layers.GRU(96, return_sequences=True))
    stack = [both_ways, layers.GRU(100), layers.Dense(7, "softmax")]
    return keras.Sequential([keras.Input((50, 33)), *stack]), [normal(1, 50, 33)]


def wavenet() -> Built:
    """Gated, dilated, causal 1-D convolutions."""
    audio = keras.Input((2000, 1))
    x = layers.Conv1D(44, 5, padding="causal")(audio)
    for rate in (1, 2, 4, 8, 16, 32):
        value, gate = (
            layers.Conv1D(44, 3, padding="causal", dilation_rate=rate, activation=activation)(x)
            for activation in ("tanh", "sigmoid")
        )
        x = x + layers.Conv1D(44, 1)(value * gate)
    return keras.Model(audio, layers.Conv1D(3, 1)(x)), [normal(1, 2000, 1)]


def unet() -> Built:
    """An encoder and a decoder, with channel counts that fill no vector."""
    image = keras.Input((128, 128, 3))
    x, skips = image, []
    for width in (18, 36, 75):
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
        skips.append(x)
        x = layers.MaxPooling2D()(x)
    for skip in reversed(skips):
        width = skip.shape[-1]
        x = layers.Concatenate()([layers.Conv2DTranspose(width, 3, 2, "same")(x), skip])
        x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
    return keras.Model(image, layers.Conv2D(2, 1)(x)), [normal(1, 128, 128, 3)]


def vision(application: Callable[..., Any]) -> Built:
    """Sets batch-norm statistics from one batch, so that activations keep a realistic scale."""
    model = application(weights=None, input_shape=(224, 224, 3), classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(0.1 * normal(*layer.beta.shape))
    model(normal(4, 224, 224, 3), training=True)
    return model, [normal(1, 224, 224, 3)]


MODELS: dict[str, Callable[[], Built]] = {
    "mlp": mlp,
    "ranker": ranker,
    "lstm": lstm,
    "bert_mini": bert_mini,
    "mobilenet_v2": lambda: vision(keras.applications.MobileNetV2),
    "resnet50": lambda: vision(keras.applications.ResNet50),
    "gru": gru,
    "wavenet": wavenet,
    "unet": unet,
    "efficientnet_b0": lambda: vision(keras.applications.EfficientNetB0),
    "densenet121": lambda: vision(keras.applications.DenseNet121),
}


def export(folder: Path, model: Any, inputs: list[NDArray[Any]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, f"in{i}") for i, x in enumerate(inputs)]
    model(inputs if len(inputs) > 1 else inputs[0])
    signature = [specs] if len(specs) > 1 else specs
    model.export(folder / "model", input_signature=signature, verbose=False)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder / "model"))
        serving = meta_graph.signature_def["serving_default"]
        feeds = {serving.inputs[f"in{i}"].name: x for i, x in enumerate(inputs)}
        outputs = session.run({info.name: info.name for info in serving.outputs.values()}, feeds)
    scale = max(float(np.abs(value).max()) for value in outputs.values())
    write_case(folder, [(feeds, outputs)], rtol=1e-3, atol=1e-3 * scale)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        keras.utils.set_random_seed(0)
        export(Path(sys.argv[1], name), *MODELS[name]())
