"""`tenon.io`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.io import *  # noqa: F403

# isort: split
from tenon._ops.v1.data import (
    decode_csv as decode_csv,
    decode_raw as decode_raw,
    parse_example as parse_example,
    parse_single_example as parse_single_example,
)
