"""Exports the zoo's models that the cache lacks, with TensorFlow's outputs."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.saved_model import loader_impl

from . import values as v
from .isolation import Crash, isolated
from .model_cases import write_case
from .zoo import KERAS_2, KERAS_3, PLAIN_SAVE, zoo_models

# The batch size, and the length of every other unknown dimension. A repeat gets planned memory.
RUN_SIZES = [(1, 9), (3, 12), (3, 12), (3, 12), (1, 10)]


class Inputs:
    """The `new` that a model's function is given. Inputs are normal floats, or from `choices`."""

    def __init__(self, package):
        self.package, self.tensors, self.choices = package, [], []

    def __call__(self, *shape, choices=None):
        kind = float if choices is None else type(choices[0])
        dtype = {float: "float32", int: "int64", str: "string"}[kind]
        self.tensors.append(self.package.Input(shape, dtype=dtype, name=f"in{len(self.tensors)}"))
        self.choices.append(None if choices is None else v.array(list(choices), dtype))
        return self.tensors[-1]

    def specs(self):
        return [tf.TensorSpec(x.shape, x.dtype, f"in{i}") for i, x in enumerate(self.tensors)]

    def sample(self, batch, length):
        shapes = [(batch, *(dim or length for dim in x.shape[1:])) for x in self.tensors]
        return [
            v.f32(np.random.standard_normal(shape))
            if each is None
            else np.random.choice(each, shape)
            for shape, each in zip(shapes, self.choices, strict=True)
        ]


def save(model, way, specs, path):
    if way == KERAS_3:
        model.export(path, input_signature=[specs if len(specs) > 1 else specs[0]], verbose=False)
    elif way == KERAS_2:
        model.save(path)
    elif way == PLAIN_SAVE:
        tf.saved_model.save(model, path)
    else:
        module = tf.Module()
        module.model = model
        module.serve = tf.function(lambda *x: model(list(x) if len(x) > 1 else x[0]), specs)
        tf.saved_model.save(module, path, signatures=module.serve)


def export(entry):
    package = tf_keras if entry.way == KERAS_2 else keras
    package.utils.set_random_seed(0)
    inputs = Inputs(package)
    outputs = entry.build(package, package.layers, inputs)
    model = package.Model(inputs.tensors if len(inputs.tensors) > 1 else inputs.tensors[0], outputs)
    for weight in model.weights:  # So that no bias is 0 and no scale is 1.
        if getattr(weight, "dtype", None) == "float32" and None not in weight.shape:
            weight.assign(weight + v.f32(np.random.uniform(0, 0.1, weight.shape)))
    path = str(entry.folder / "model")
    entry.folder.mkdir(parents=True, exist_ok=True)
    save(model, entry.way, inputs.specs(), path)

    signature = loader_impl.parse_saved_model(path).meta_graphs[0].signature_def["serving_default"]
    feed_names = [info.name for _, info in sorted(signature.inputs.items())]
    fetches = {info.name: info.name for _, info in sorted(signature.outputs.items())}
    feeds = [dict(zip(feed_names, inputs.sample(*sizes), strict=True)) for sizes in RUN_SIZES]
    if entry.way in (KERAS_3, KERAS_2):
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            tf.compat.v1.saved_model.load(session, ["serve"], path)
            results = [session.run(fetches, each) for each in feeds]
    else:
        calls = [tf.nest.pack_sequence_as(model.input, list(each.values())) for each in feeds]
        results = [dict.fromkeys(fetches, model(arguments).numpy()) for arguments in calls]
    write_case(entry.folder, list(zip(feeds, results, strict=True)), rtol=1e-4, atol=2e-5)


if __name__ == "__main__":
    missing = [entry for entry in zoo_models() if not entry.is_exported]
    for entry, result in zip(missing, isolated(export, missing), strict=True):
        if isinstance(result, Crash):
            print(f"{entry}: {result.cause[-400:]}")
