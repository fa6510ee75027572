"""One process's copy of the model, and which shard has each key and each dense variable."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core.trackable import Trackable
from tenon._core.variable import Variable
from tenon._distribute.messages import Array
from tenon._embedding import placement
from tenon._embedding.hash_table import BUCKETS, FixedSizeHashTablePartitioner, HashTable
from tenon._embedding.table import Parted, Table
from tenon._embedding.variable import GROUPS, TEXT_BUCKETS
from tenon._train import optimizer_v1, optimizers
from tenon._train.checkpoint import Checkpoint
from tenon._train.global_step import get_global_step
from tenon._train.object_graph import ObjectGraph

Build = Callable[[], Any]


class Replica:
    """Every process builds the same objects, so their places in these lists name them."""

    def __init__(self, build: Build, placed: placement.Placement) -> None:
        with placement.using(placed):
            self.model: Any = build()
        self.shards = placed.count
        self.tables: list[Any] = placed.tables
        self.optimizer: Any = getattr(self.model, "optimizer", None)
        if not isinstance(self.model, Trackable) or not isinstance(
            self.optimizer, optimizers.Optimizer | optimizer_v1.Optimizer
        ):
            raise TypeError(
                "build must return a tf.Module or a tf.train.Checkpoint that has an optimizer as "
                f"its attribute `optimizer`, but returned {self.model!r:.200}"
            )
        root = self.model
        self.checkpoint = root if isinstance(root, Checkpoint) else Checkpoint(root)
        self.step = self._step_counter()
        objects = self.graph(with_slots=False).objects
        self._check_tables(objects)
        self.variables: list[Any] = [
            each for each in objects if isinstance(each, Variable) and not isinstance(each, Table)
        ]
        self.owners = self._spread()
        self._first_buckets = np.array(FixedSizeHashTablePartitioner(self.shards)(BUCKETS))

    def graph(self, with_slots: bool = True) -> ObjectGraph:
        return ObjectGraph.of(self.checkpoint._root, self.checkpoint._children_of, with_slots)

    def _step_counter(self) -> Any:
        if isinstance(self.optimizer, optimizers.Optimizer):
            return self.optimizer.iterations
        step = getattr(self.model, "global_step", None)
        if step is None:
            step = get_global_step()
            if step is None:
                step = Variable(0, dtype=dtypes.int64, trainable=False, name="global_step")
            self.checkpoint.global_step = step
        return step

    def _check_tables(self, objects: list[Any]) -> None:
        parts = [
            part for each in objects for part in (each if isinstance(each, Parted) else [each])
        ]
        reachable, made = {id(each) for each in parts}, {id(each) for each in self.tables}
        for table in self.tables:
            if id(table) not in reachable:
                raise ValueError(f"the table {table.name} is not part of what build returned")
            made |= {id(slot) for slot in table._slot_tables.values()}
        for each in parts:
            if isinstance(each, Table) and id(each) not in made:
                raise ValueError(f"the table {each.name} must be made by build")

    def _spread(self) -> list[int]:
        """Gives each variable, from the largest down, to the shard that has the least so far."""
        sizes = [each.shape.num_elements() or 0 for each in self.variables]
        loads, owners = [0] * self.shards, [0] * len(sizes)
        for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
            owners[index] = loads.index(min(loads))
            loads[owners[index]] += sizes[index]
        return owners

    def owners_of(self, table: Table, keys: Array) -> Array:
        """The shard that has each key."""
        if isinstance(table, HashTable):
            return np.searchsorted(self._first_buckets, keys % BUCKETS, side="right") - 1
        if table.key_dtype is dtypes.string:
            keys = np.asarray(raw_ops.StringToHashBucketFast(input=keys, num_buckets=TEXT_BUCKETS))
        return keys % GROUPS % self.shards
