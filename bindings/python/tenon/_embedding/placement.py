"""Making only one process's share of each table, for training on several machines."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from typing import Any

from tenon._core.convert import convert_to_tensor
from tenon._core.tensor import Tensor

_CAPS = ("max_rows", "max_bytes")
_NOT_FOR_STAND_INS = ("storage_", "max_", "filter_freq", "false_positive_probability")


@dataclasses.dataclass
class Placement:
    """Which of `count` shares to make. Without an index, tables are empty stand-ins."""

    index: int | None
    count: int
    # In order of creation. Those that are given replace what the initializers make.
    initial_rows: list[Any] = dataclasses.field(default_factory=list)
    tables: list[Any] = dataclasses.field(default_factory=list)
    _made: int = 0

    def initial(self, made: Tensor) -> Tensor:
        """The rows from which the next table or slot starts its keys."""
        if self._made == len(self.initial_rows):
            self.initial_rows.append(made.numpy())
        self._made += 1
        return convert_to_tensor(self.initial_rows[self._made - 1], made.dtype)

    def place(self, table: Any, attrs: dict[str, Any]) -> dict[str, Any]:
        """Notes a new table, and returns the attributes of its share."""
        from tenon._embedding.hash_table import BUCKETS, FixedSizeHashTablePartitioner

        self.tables.append(table)
        if self.index is None:
            return {k: v for k, v in attrs.items() if not k.startswith(_NOT_FOR_STAND_INS)}
        caps = {name: max(attrs[name] // self.count, 1) for name in _CAPS if name in attrs}
        if "hash_buckets" not in attrs:
            return {**attrs, **caps, "partition_id": self.index, "partition_num": self.count}
        bounds = [*FixedSizeHashTablePartitioner(self.count)(BUCKETS), BUCKETS]
        return {**attrs, **caps, "hash_buckets": bounds[self.index : self.index + 2]}


class _Current(threading.local):
    placement: Placement | None = None


_current = _Current()


def current() -> Placement | None:
    """What governs the tables that this thread makes. It overrides their partitioners."""
    return _current.placement


@contextlib.contextmanager
def using(placement: Placement) -> Iterator[None]:
    outer, _current.placement = _current.placement, placement
    try:
        yield
    finally:
        _current.placement = outer
