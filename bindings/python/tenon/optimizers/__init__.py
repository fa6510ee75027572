"""Optimizers for tapes, with Keras's arguments and arithmetic."""

from tenon._train.optimizers import SGD, Adadelta, Adagrad, Adam, AdamW, Ftrl, Optimizer, RMSprop
from tenon.optimizers import schedules

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Ftrl",
    "Optimizer",
    "RMSprop",
    "schedules",
]
