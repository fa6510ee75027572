"""Ops for a model to run when it is loaded."""

from tenon._export.builder import main_op, main_op_with_restore

__all__ = ["main_op", "main_op_with_restore"]
