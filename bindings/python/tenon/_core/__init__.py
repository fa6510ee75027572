"""Tensors, variables and eager execution, on which the rest of the package is built."""
