"""What workers and shards send each other. Tables and variables go by their place in a Replica."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Rules(NamedTuple):
    """How a hash table is looked up."""

    strategy: Any = None
    default: Any = 0
    stamps: bool = False  # For a GlobalStepFilter.
    # A strategy that counts may refuse one occurrence of a key and admit the next. It then gets
    # them all, in order, and it is the shard that finds the distinct rows.
    sees_repeats: bool = False


class Lookup(NamedTuple):
    table: int
    rules: Rules | None
    keys: Array
    frequencies: Array | None


class Pull(NamedTuple):
    """What a worker needs for its next step."""

    lookups: list[Lookup]
    variables: list[int]


class Push(NamedTuple):
    """What a worker made of its last reply."""

    examples: int
    # For each lookup: each row's summed gradient, and how many occurrences that has.
    rows: list[tuple[Array, Array] | None]
    # Values, with their indices if the gradient is sparse.
    gradients: dict[int, tuple[Array, Array | None]]
    # For variables that the loss assigned to: what they were, and what they are.
    changes: dict[int, tuple[Array, Array]]


class Request(NamedTuple):
    push: Push | None
    pull: Pull | None


class Reply(NamedTuple):
    rows: list[Array]
    places: list[Array | None]  # Each key's row, where the keys had repeats.
    variables: dict[int, Array]


class Report(NamedTuple):
    """A worker's account of one call, for the driver."""

    loss: float
    examples: int
    payload_bytes: int


def payload_bytes(message: Any) -> int:
    """The size of the arrays in a message."""
    if isinstance(message, np.ndarray):
        return sum(map(len, message.flat)) if message.dtype == object else message.nbytes
    if isinstance(message, dict):
        return sum(map(payload_bytes, message.values()))
    return sum(map(payload_bytes, message)) if isinstance(message, list | tuple) else 0


def array_of(tensor: Any) -> Array:
    """A tensor's or variable's value, without a copy where that is possible."""
    return np.asarray(tensor.value() if hasattr(tensor, "assign") else tensor)


def joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
