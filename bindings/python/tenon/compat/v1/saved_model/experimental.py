"""The parts of `saved_model` that TensorFlow calls experimental."""

from tenon.saved_model import save
from tenon.saved_model.experimental import TrackableResource, VariablePolicy

__all__ = ["TrackableResource", "VariablePolicy", "save"]
