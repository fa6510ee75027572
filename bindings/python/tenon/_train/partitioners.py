"""Partitioners: functions from a variable's shape and dtype to the number of parts per axis."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from tenon import dtypes
from tenon._core.shapes import TensorShape

Partitioner: TypeAlias = Callable[..., list[int]]


def _along(axis: int, string_bytes: int, count: Callable[[int, int], int]) -> Partitioner:
    """`count` gives the number of parts from the size of the axis and the bytes in one row."""

    def partitioner(shape: Any, dtype: Any = dtypes.float32) -> list[int]:
        sizes: list[Any] = TensorShape(shape).as_list()
        if None in sizes or not -len(sizes) <= axis < len(sizes):
            raise ValueError(f"axis {axis} of the shape {shape} cannot be partitioned")
        dtype = dtypes.as_dtype(dtype)
        element = string_bytes if dtype is dtypes.string else dtype.size
        parts = [1] * len(sizes)
        length = sizes.pop(axis)
        parts[axis] = count(length, element * math.prod(sizes))
        return parts

    return partitioner


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    """Makes `num_shards` parts, or one per row if there are fewer rows."""
    return _along(axis, 0, lambda length, _: min(num_shards, length))


def min_max_variable_partitioner(
    max_partitions: int = 1,
    axis: int = 0,
    min_slice_size: int = 256 << 10,
    bytes_per_string_element: int = 16,
) -> Partitioner:
    """Makes one part for every `min_slice_size` bytes, up to `max_partitions`."""

    def count(length: int, row_bytes: int) -> int:
        return max(1, min(length, max_partitions, math.ceil(length * row_bytes / min_slice_size)))

    return _along(axis, bytes_per_string_element, count)


def variable_axis_size_partitioner(
    max_shard_bytes: int,
    axis: int = 0,
    bytes_per_string_element: int = 16,
    max_shards: int | None = None,
) -> Partitioner:
    """Makes as few parts as keeps each within `max_shard_bytes`, up to `max_shards`."""
    if max_shard_bytes < 1:
        raise ValueError(f"max_shard_bytes is {max_shard_bytes}, but must be positive")
    if max_shards is not None and max_shards < 0:
        raise ValueError(f"max_shards is {max_shards}, but must be positive")

    def count(length: int, row_bytes: int) -> int:
        parts = math.ceil(length / max(1, max_shard_bytes // max(1, row_bytes)))
        return min(parts, max_shards) if max_shards else parts

    return _along(axis, bytes_per_string_element, count)
