"""The usual tags of MetaGraphs."""

from tenon._export.constants import GPU, SERVING, TPU, TRAINING

__all__ = ["GPU", "SERVING", "TPU", "TRAINING"]
