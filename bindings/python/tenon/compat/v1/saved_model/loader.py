"""Loading a SavedModel into a session."""

from tenon._export.builder import load
from tenon._export.layout import contains_saved_model

maybe_saved_model_directory = contains_saved_model

__all__ = ["contains_saved_model", "load", "maybe_saved_model_directory"]
