"""Writing a SavedModel of one or more graphs."""

from tenon._export.builder import SavedModelBuilder

__all__ = ["SavedModelBuilder"]
