"""`tenon.strings`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.strings import *  # noqa: F403

# isort: split
from tenon._ops.v1 import data as _data
from tenon._ops.v1.data import (
    length as length,
    reduce_join as reduce_join,
    split as split,
    substr as substr,
)

to_number = _data.string_to_number
to_hash_bucket = _data.string_to_hash_bucket
