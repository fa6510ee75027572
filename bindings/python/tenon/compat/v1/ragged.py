"""`tenon.ragged`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.ragged import *  # noqa: F403

# isort: split
from tenon._ops.ragged import RaggedTensorValue as RaggedTensorValue
