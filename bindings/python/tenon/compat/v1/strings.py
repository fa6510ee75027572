"""`tenon.strings`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.strings import *  # noqa: F403

# isort: split
from tenon._ops.v1.data import length as length
from tenon._ops.v1.data import reduce_join as reduce_join
from tenon._ops.v1.data import split as split
from tenon._ops.v1.data import substr as substr
from tenon._ops.v1 import data as _data

to_number = _data.string_to_number
to_hash_bucket = _data.string_to_hash_bucket
