"""`tenon.linalg`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.linalg import *  # noqa: F403

# isort: split
from tenon._ops import linalg as _linalg
from tenon._ops.v1.arrays import norm as norm

transpose = _linalg.matrix_transpose
