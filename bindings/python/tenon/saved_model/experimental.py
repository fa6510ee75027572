"""The parts of `saved_model` that TensorFlow calls experimental."""

from tenon._core.resources import TrackableResource
from tenon._export.options import VariablePolicy

__all__ = ["TrackableResource", "VariablePolicy"]
