"""One checkpoint from many writers: each shard writes a bundle, and one index names them all."""

import contextlib
import glob
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tenon import errors, raw_ops
from tenon._distribute.messages import array_of
from tenon._distribute.replica import Replica
from tenon._embedding.hash_table import HashTable
from tenon._train import optimizer_v1, saving
from tenon._train.reader import OBJECT_GRAPH_KEY
from tenon._train.saveable import ResourceSaveable

# By hash table: the rows of each child, and then those that are no child's.
Counts = dict[int, list[int]]
_CHILD_SHIFT = 52
_STAGING = ".unfinished-"


def make_optimizer_state(replica: Replica) -> None:
    """Makes all of it in every shard, so that they agree on a checkpoint's keys."""
    dense = [each for each in replica.variables if each.trainable and each.dtype.is_floating]
    if isinstance(replica.optimizer, optimizer_v1.RuledOptimizer):
        tables = [table for table in replica.tables if table.trainable]
        trained = getattr(replica.model, "trainable_variables", [*dense, *tables])
        if trained:
            replica.optimizer._make_extras(list(trained))
    replica.optimizer._make_slots(dense)
    _ = replica.checkpoint.save_counter


def count_rows(replica: Replica) -> Counts:
    counts = {}
    for index, table in enumerate(replica.tables):
        if isinstance(table, HashTable) and not table.children:
            counts[index] = [int(array_of(table.size()))]
        elif isinstance(table, HashTable):
            last = len(table.children)
            child = array_of(table.snapshot[0]) >> _CHILD_SHIFT
            child[(child < 0) | (child > last)] = last
            counts[index] = np.bincount(child, minlength=last + 1).tolist()
    return counts


def _writers(replica: Replica) -> dict[int, int]:
    """By id, the shard whose copy of a variable is the true one. The first writes the rest."""
    writers = {}
    # AdamAsync has powers for each variable.
    powers = getattr(replica.optimizer, "_powers", {})
    for variable, owner in zip(replica.variables, replica.owners):
        slots = replica.optimizer._slots.get(id(variable), (None, {}))[1].values()
        for each in (variable, *slots, *powers.get(id(variable), ())):
            writers[id(each)] = owner
    return writers


def _as_slices(
    replica: Replica, shard: int, counts: Sequence[Counts], items: list[saving.Item]
) -> list[saving.Item]:
    """A hash table is stored whole, so each shard writes a run of its rows and of its counters."""
    changed: dict[int, tuple[Any, str]] = {}
    for index in counts[shard]:
        table = replica.tables[index]
        sizes = np.array([each[index] for each in counts])
        runs = zip(sizes[:shard].sum(0), sizes.sum(0))
        spec = " ".join(["rows", *(f"{first} {total}" for first, total in runs)])
        for column in (table, *table._slot_tables.values()):
            changed[id(column.handle)] = column.handle, spec
        if (counters := table._bloom_counters) is not None:
            (first, end), (height, width) = table._attrs["hash_buckets"], counters.shape
            spec = f"{height} {width} {first},{end - first}:-"
            changed[id(counters.handle)] = counters[first:end], spec
    return [(key, *changed.get(id(value), (value, spec))) for key, value, spec in items]


def write_share(replica: Replica, shard: int, prefix: str, counts: Sequence[Counts]) -> None:
    if not os.path.isdir(folder := os.path.dirname(prefix)):
        message = f"shard {shard} cannot see {folder}: checkpoints need a shared file system"
        raise errors.FailedPreconditionError(None, None, message)
    replica.checkpoint.save_counter.assign_add(1)
    graph, writers = replica.graph(), _writers(replica)
    own = [
        each
        for each in graph.saveables()
        if isinstance(each, ResourceSaveable) or writers.get(id(each.op), 0) == shard
    ]
    items = _as_slices(replica, shard, counts, saving.items_to_save(own))
    if shard == 0:
        items.append((OBJECT_GRAPH_KEY, graph.serialized, ""))
    saving.write(prefix, items)


def restore(replica: Replica, prefix: str) -> None:
    """Each table takes the keys that are its own. Only the optimizer's state may be missing."""
    matched = replica.checkpoint.restore(prefix)._matched()
    optional = [replica.step, replica.checkpoint.save_counter]
    matched |= {id(each) for each in (*optional, *replica.optimizer._trackable_children().values())}
    graph = replica.graph(with_slots=False)
    for each, keys in zip(graph.objects, graph.keys):
        if keys and id(each) not in matched:
            message = f"the checkpoint '{prefix}' has nothing for {min(keys.values())}"
            raise errors.NotFoundError(None, None, message)


@contextlib.contextmanager
def committing(prefix: str, shards: int) -> Iterator[list[str]]:
    """Gives each shard a prefix to write. If the block ends well, their bundles become `prefix`."""
    staging = f"{prefix}{_STAGING}{uuid.uuid4().hex}"
    os.makedirs(staging)
    try:
        parts = [os.path.join(staging, f"shard-{index}") for index in range(shards)]
        yield parts
        raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=[*map(os.fsencode, parts)], destination_prefix=os.fsencode(prefix)
        )
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_unfinished(directory: str) -> None:
    """Removes what a driver left when it died in the middle of a save."""
    for staging in glob.glob(f"{glob.escape(directory)}/*{_STAGING}{'[0-9a-f]' * 32}"):
        shutil.rmtree(staging, ignore_errors=True)
