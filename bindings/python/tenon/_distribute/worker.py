"""Computing gradients on a share of each batch."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from tenon import raw_ops
from tenon._core import nest
from tenon._core.convert import convert_to_tensor
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.specs import type_spec_from_value
from tenon._distribute.messages import (
    Array,
    Lookup,
    Pull,
    Push,
    Reply,
    Report,
    Request,
    array_of,
    joined,
    payload_bytes,
)
from tenon._distribute.program import Group, Loss, Program
from tenon._distribute.replica import Build, Replica
from tenon._embedding.placement import Placement
from tenon._ops import sparse
from tenon._ops.elementwise import RAGGED_TYPES


def _length(leaf: Any) -> int:
    if isinstance(leaf, SparseTensor):
        return int(array_of(leaf.dense_shape)[0])
    if type(leaf) in RAGGED_TYPES:
        return int(leaf.nrows())
    if len(getattr(leaf, "shape", ())) == 0:
        raise ValueError(f"a batch is made of arrays with a row for each example, not {leaf!r:.80}")
    return int(leaf.shape[0])


def _rows_of(leaf: Any, first: int, end: int) -> Any:
    if isinstance(leaf, SparseTensor):
        rest = array_of(leaf.dense_shape)[1:].tolist()
        return sparse.slice(leaf, [first] + [0] * len(rest), [end - first, *rest])
    part = leaf[first:end]
    return part if type(leaf) in RAGGED_TYPES else convert_to_tensor(part)


@dataclasses.dataclass
class _Route:
    """Where a group's keys went."""

    sizes: list[int]  # Of each lookup.
    places: Array | None  # Each occurrence's position among the distinct keys, if those were sent.
    positions: list[Any]  # By shard, which of the keys it got.
    count: int

    def find(self, replies: list[tuple[Array, Array | None]]) -> tuple[Array, list[Array]]:
        """Returns the shards' rows end to end, and each lookup's places in them."""
        found, first = np.empty(self.count, np.int32), 0
        for positions, (rows, places) in zip(self.positions, replies):
            found[positions] = first + (np.arange(len(rows)) if places is None else places)
            first += len(rows)
        found = found if self.places is None else found[self.places]
        by_lookup = np.split(found, np.cumsum(self.sizes)[:-1]) if self.sizes[1:] else [found]
        return joined([rows for rows, _ in replies]), by_lookup


@dataclasses.dataclass
class _Pending:
    """A batch whose rows have been asked for."""

    program: Program
    tensors: list[Any]
    examples: int
    routes: list[_Route]


class Worker:
    """Holds a copy of the dense variables, which each reply refreshes, and no rows."""

    def __init__(self, build: Build, loss: Loss, index: int, workers: int, shards: int) -> None:
        self._replica = Replica(build, Placement(None, shards))
        self._loss, self._index, self._workers = loss, index, workers
        self._program: Program | None = None
        self._pending: _Pending | None = None
        self._prepared: dict[int, tuple[_Pending | None, list[Pull]]] = {}

    def feed(self, batches: Callable[[int, int], Any], splits: bool) -> None:
        """`batches` takes a step and a worker. With `splits`, each worker uses only its share."""
        self._batches, self._splits, self._prepared = batches, splits, {}

    def prepare(self, upcoming: int) -> None:
        """Reads a batch and finds its keys, while the shards are busy with the last request."""
        # `step` then tries for itself, and raises the error where the driver sees it.
        with contextlib.suppress(Exception):
            self._prepared = {upcoming: self._start(upcoming)}

    def step(self, upcoming: int | None, *replies: Reply) -> tuple[Any, ...]:
        """Finishes the batch that `replies` are for, and starts the batch `upcoming`.

        Returns a report, and then one request for each shard.
        """
        shards = self._replica.shards
        loss, examples = 0.0, 0
        pushes: list[Any] = [Push(0, [], {}, {}) if replies else None] * shards
        if replies and self._pending is not None:
            examples = self._pending.examples
            loss, pushes = self._finish(self._pending, replies)
        self._pending = None
        pulls: list[Any] = [None] * shards
        if upcoming is not None:
            prepared, self._prepared = self._prepared.get(upcoming), {}
            self._pending, pulls = prepared or self._start(upcoming)
        requests = [Request(*pair) for pair in zip(pushes, pulls)]
        return Report(loss, examples, payload_bytes((replies, requests))), *requests

    def _share(self, batch: Any) -> tuple[list[Any], int]:
        leaves = nest.flatten(batch)
        lengths = {_length(leaf) for leaf in leaves}
        if len(lengths) != 1 or lengths == {0}:
            message = "a batch's arrays need one positive number of examples, but have"
            raise ValueError(f"{message} {sorted(lengths)}")
        first, end = 0, lengths.pop()
        if self._splits:
            first, end = (end * i // self._workers for i in (self._index, self._index + 1))
        return [_rows_of(leaf, first, end) for leaf in leaves], end - first

    def _program_for(self, batch: Any, leaves: list[Any]) -> Program:
        """Traces again when a batch does not fit, leaving open the dimensions that varied."""
        specs = [type_spec_from_value(leaf) for leaf in leaves]
        known = self._program
        if known is not None and known.structure == nest.map_structure(lambda _: None, batch):
            if all(new == old or new.is_subtype_of(old) for new, old in zip(specs, known.specs)):
                return known
            specs = [
                new.most_specific_common_supertype([old]) or new
                for new, old in zip(specs, known.specs)
            ]
        self._program = Program(self._replica, self._loss, batch, specs)
        return self._program

    def _start(self, step: int) -> tuple[_Pending | None, list[Pull]]:
        batch = self._batches(step, self._index)
        leaves, examples = self._share(batch)
        pulls = [Pull([], []) for _ in range(self._replica.shards)]
        if examples == 0:
            return None, pulls
        program = self._program_for(batch, leaves)
        tensors = nest.flatten(leaves, expand_composites=True)
        found = program.find_keys(tensors)
        routes = [self._ask(group, each, pulls) for group, each in zip(program.groups, found)]
        for index in program.variables:
            pulls[self._replica.owners[index]].variables.append(index)
        return _Pending(program, tensors, examples, routes), pulls

    def _ask(self, group: Group, found: Any, pulls: list[Pull]) -> _Route:
        lookups, frequencies = found
        keys = lookups[0] if len(lookups) == 1 else raw_ops.ConcatV2(values=lookups, axis=0)
        places = None
        if group.rules is None or not group.rules.sees_repeats:
            keys, places = map(array_of, raw_ops.Unique(x=keys))
        keys = array_of(keys)
        positions: list[Any] = [slice(None)]
        if len(pulls) > 1:
            owners = self._replica.owners_of(self._replica.tables[group.table], keys)
            order = np.argsort(owners.astype(np.int16), kind="stable")
            positions = np.split(order, np.cumsum(np.bincount(owners, minlength=len(pulls)))[:-1])
        for pull, own in zip(pulls, positions):
            counts = None if frequencies is None else array_of(frequencies)[own]
            pull.lookups.append(Lookup(group.table, group.rules, keys[own], counts))
        return _Route([each.shape[0] for each in lookups], places, positions, len(keys))

    def _finish(self, pending: _Pending, replies: tuple[Reply, ...]) -> tuple[float, list[Push]]:
        variables, owners = self._replica.variables, self._replica.owners
        received = {index: value for reply in replies for index, value in reply.variables.items()}
        for index, value in received.items():
            variables[index].assign(value, read_value=False)
        fetched: list[Array] = []
        for i, route in enumerate(pending.routes):
            rows, places = route.find([(reply.rows[i], reply.places[i]) for reply in replies])
            fetched += [rows, *places]
        loss, by_group, dense = pending.program.compute(pending.tensors, fetched)

        pushes = [Push(pending.examples, [], {}, {}) for _ in replies]
        for i, found in enumerate(by_group):
            sums, counts = (None, None) if found is None else map(array_of, found)
            end = 0
            for push, reply in zip(pushes, replies):
                own = slice(end, end := end + len(reply.rows[i]))
                push.rows.append(
                    None if sums is None or counts is None else (sums[own], counts[own])
                )
        for index, (values, indices) in dense.items():
            gradient = array_of(values), None if indices is None else array_of(indices)
            pushes[owners[index]].gradients[index] = gradient
        for index, before in received.items():
            if not np.array_equal(after := array_of(variables[index]), before):
                pushes[owners[index]].changes[index] = before, after
        return float(loss), pushes
