"""What TensorFlow keeps under this name."""

from tenon.experimental import dlpack

__all__ = ["dlpack"]
