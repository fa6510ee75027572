"""The parts of `saved_model` that TensorFlow calls experimental."""

from tenon._export.options import VariablePolicy
from tenon._export.resources import TrackableResource

__all__ = ["TrackableResource", "VariablePolicy"]
