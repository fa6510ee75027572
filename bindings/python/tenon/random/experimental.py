"""Random generators and seeds, under their older names."""

from tenon._ops.stateless_random import (
    Algorithm,
    Generator,
    create_rng_state,
    fold_in as stateless_fold_in,
    get_global_generator,
    set_global_generator,
    split as stateless_split,
    stateless_shuffle,
)

__all__ = [
    "Algorithm",
    "Generator",
    "create_rng_state",
    "get_global_generator",
    "set_global_generator",
    "stateless_fold_in",
    "stateless_shuffle",
    "stateless_split",
]
