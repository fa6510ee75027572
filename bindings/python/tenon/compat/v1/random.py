"""`tenon.random`, with the spellings of TensorFlow 1."""

# mypy: disable-error-code="assignment"
from tenon.random import *  # noqa: F403

# isort: split
from tenon._ops import random as _random
from tenon._ops.random import get_seed as get_seed
from tenon._ops.v1.arrays import (
    multinomial as multinomial,
    stateless_multinomial as stateless_multinomial,
)

set_random_seed = _random.set_seed
