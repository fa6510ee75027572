"""Of Keras, Tenon has only the optimizers."""

from tenon import optimizers as optimizers
