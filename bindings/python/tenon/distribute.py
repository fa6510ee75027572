"""Sharded training and batch inference on Ray. This is not TensorFlow's `tf.distribute`."""

import importlib.util

if importlib.util.find_spec("ray") is None:
    raise ModuleNotFoundError(
        'tenon.distribute needs Ray: run pip install "tenon-runtime[ray]", or in a clone, '
        'pip install ".[ray]"',
        name="ray",
    )

from tenon._distribute.cluster import init, shutdown
from tenon._distribute.predictor import Predictor
from tenon._distribute.processes import Process
from tenon._distribute.trainer import Recovery, Trainer

__all__ = ["Predictor", "Process", "Recovery", "Trainer", "init", "shutdown"]
