"""Holding one share of every table and of the dense variables, and running the optimizer on it."""

import collections
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tenon import raw_ops
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.variable import Variable
from tenon._distribute import checkpoints
from tenon._distribute.messages import Array, Lookup, Pull, Push, Reply, Request, array_of, joined
from tenon._distribute.replica import Build, Replica
from tenon._embedding.hash_table import HashTable
from tenon._embedding.lookups import GlobalStepFilter, HashFilter, ReadOnlyAdmitStrategy
from tenon._embedding.options import StorageType
from tenon._embedding.placement import Placement
from tenon._train import optimizer_v1, updates

Name = tuple[str, int]  # "tables" or "variables", and a place in that list of the replica.


class FirstValues(NamedTuple):
    """What the initializers made in the first shard. The others start from it too."""

    rows: list[Array]
    variables: list[Array]


class _Served(NamedTuple):
    """The rows that a worker got, and will send gradients for."""

    table: int
    keys: Array
    exists: Array | None = None


def _counts_keys(table: Any) -> bool:
    attrs = table._attrs
    is_tiered = attrs.get("storage_type", 0) > StorageType.DRAM
    return bool(attrs.get("filter_freq") or attrs.get("record_freq") or is_tiered)


def _scaled(values: Array, factor: float) -> Array:
    return values if factor == 1 else values * values.dtype.type(factor)


def _slices(table: Any, pieces: list[tuple[Array, Array, Array]]) -> IndexedSlices:
    keys, sums, counts = (joined(list(column)) for column in zip(*pieces))
    indices = convert_to_tensor(keys, table.key_dtype)
    if isinstance(table, HashTable):
        # Since the lookup, another worker may have pushed a key out, and another taken its id.
        indices = table.gen_ids(indices, ReadOnlyAdmitStrategy())
    elif _counts_keys(table):
        # Every optimizer counts the occurrences that it is given, and these change no sum.
        repeats = np.repeat(keys, counts - 1)
        indices = convert_to_tensor(np.concatenate([keys, repeats]), table.key_dtype)
        sums = np.concatenate([sums, np.zeros((len(repeats), *sums.shape[1:]), sums.dtype)])
    return IndexedSlices(convert_to_tensor(sums), indices)


class Shard:
    """Every shard applies every step, so that their optimizers' counters and schedules agree."""

    def __init__(
        self, build: Build, index: int, shards: int, averages: bool, first: FirstValues | None
    ) -> None:
        self._placement = Placement(index, shards, list(first.rows) if first else [])
        self._replica = replica = Replica(build, self._placement)
        self._index, self._averages = index, averages
        self._served: dict[int, list[_Served]] = {}
        self._is_torn = False
        self._idle = Variable(0.0)  # For a step in which it has nothing else to train.
        for variable, value in zip(replica.variables, first.variables if first else ()):
            variable.assign(value)
        self._drop_others_keys([0] * len(replica.tables))
        checkpoints.make_optimizer_state(replica)

    def first_values(self) -> FirstValues:
        return FirstValues(self._placement.initial_rows, [*map(array_of, self._replica.variables)])

    def steps(self) -> int | None:
        """The number of updates so far, or None if one has failed halfway."""
        return None if self._is_torn else int(self._replica.step)

    def needs_norms(self) -> bool:
        return self._clipping() is not None

    def _drop_others_keys(self, sizes_before: list[int]) -> None:
        for table, before in zip(self._replica.tables, sizes_before):
            if int(table.size()) > before:
                keys = array_of(table._all_keys())
                table.remove(keys[self._replica.owners_of(table, keys) != self._index])

    def call(self, function: Callable[[Any], Any]) -> Any:
        sizes = [int(table.size()) for table in self._replica.tables]
        result = function(self._replica.model)
        self._drop_others_keys(sizes)
        return result

    def run_filter(self, hook: HashFilter) -> int:
        tables = [table for table in self._replica.tables if isinstance(table, HashTable)]
        if isinstance(hook, GlobalStepFilter):
            hook = GlobalStepFilter(hook._interval, self._replica.step)
            tables = [table for table in tables if table.get_slot("update_step") is not None]
        return sum(int(array_of(hook._remove(table))) for table in tables)

    def count_rows(self) -> checkpoints.Counts:
        return checkpoints.count_rows(self._replica)

    def write(self, prefix: str, *counts: checkpoints.Counts) -> None:
        checkpoints.write_share(self._replica, self._index, prefix, counts)

    def restore(self, prefix: str) -> None:
        checkpoints.restore(self._replica, prefix)

    def step(self, workers: Sequence[int], *messages: Any) -> Any:
        """Makes one update from these workers' requests, and then answers each.

        The requests are followed by every shard's `norms`, if the optimizer clips by them.
        """
        requests, norms = messages[: len(workers)], messages[len(workers) :]
        if requests[0].push is not None:
            was_torn, self._is_torn = self._is_torn, True
            self._update(workers, [request.push for request in requests], norms)
            self._is_torn = was_torn
        pulls = [request.pull or Pull([], []) for request in requests]
        replies = self._answer(workers, pulls)
        return replies[0] if len(replies) == 1 else tuple(replies)

    # Lookups.

    def _answer(self, workers: Sequence[int], pulls: list[Pull]) -> list[Reply]:
        variables = self._replica.variables
        replies = [Reply([], [], {i: array_of(variables[i]) for i in p.variables}) for p in pulls]
        self._served.update({worker: [] for worker in workers})
        for place in range(max(len(pull.lookups) for pull in pulls)):
            asking = [i for i, pull in enumerate(pulls) if place < len(pull.lookups)]
            lookups = [pulls[i].lookups[place] for i in asking]
            if len({lookup.table for lookup in lookups}) > 1:
                raise ValueError("the workers' losses look tables up in different orders")
            is_hashed = lookups[0].rules is not None
            answers = self._look_up_ids(lookups) if is_hashed else map(self._look_up, lookups)
            for i, (rows, places, served) in zip(asking, answers):
                replies[i].rows.append(array_of(rows))
                replies[i].places.append(places)
                self._served[workers[i]].append(served)
        return replies

    def _look_up(self, lookup: Lookup) -> tuple[Any, Any, _Served]:
        table = self._replica.tables[lookup.table]
        rows = table.sparse_read(convert_to_tensor(lookup.keys, table.key_dtype))
        return rows, None, _Served(lookup.table, lookup.keys.copy())

    def _look_up_ids(self, lookups: list[Lookup]) -> list[tuple[Any, Any, _Served]]:
        """A hash table changes as it is read, so it gets the whole batch's keys at once."""
        table, rules = self._replica.tables[lookups[0].table], lookups[0].rules
        assert rules is not None
        keys = convert_to_tensor(joined([lookup.keys for lookup in lookups]))
        given = [lookup.frequencies for lookup in lookups if lookup.frequencies is not None]
        frequencies = convert_to_tensor(joined(given)) if given else None
        all_ids = array_of(table.gen_ids(keys, rules.strategy, frequencies))
        if rules.stamps:
            GlobalStepFilter(0, self._replica.step).on_embedding_lookup(table, keys, keys)
        ends = np.cumsum([len(lookup.keys) for lookup in lookups])
        answers = []
        for lookup, ids in zip(lookups, np.split(all_ids, ends[:-1])):
            own, places = lookup.keys.copy(), None
            if rules.sees_repeats:
                ids, places = map(array_of, raw_ops.Unique(x=ids))
                own = np.empty_like(ids)
                own[places] = lookup.keys
            rows = table.lookup_by_id(ids, rules.default)
            answers.append((rows, places, _Served(lookup.table, own, ids >= 0)))
        return answers

    # Updates.

    def _gradients(self, workers: Sequence[int], pushes: list[Push]) -> dict[Name, Any]:
        total = sum(push.examples for push in pushes)
        rows, dense = collections.defaultdict(list), collections.defaultdict(list)
        for worker, push in zip(workers, pushes):
            weight = push.examples / total if self._averages else 1
            for served, found in zip(self._served[worker], push.rows):
                if found is not None:
                    sums, counts = found
                    used = counts > 0 if served.exists is None else (counts > 0) & served.exists
                    own = slice(None) if used.all() else used
                    piece = served.keys[own], _scaled(sums[own], weight), counts[own]
                    rows[served.table].append(piece)
            for index, (values, indices) in push.gradients.items():
                dense[index].append((_scaled(values, weight), indices))
        gradients: dict[Name, Any] = {
            ("tables", index): _slices(self._replica.tables[index], pieces)
            for index, pieces in rows.items()
        }
        for index, parts in dense.items():
            all_values, all_indices = map(list, zip(*parts))
            if all_indices[0] is None:
                gradient: Any = convert_to_tensor(sum(all_values[1:], all_values[0]))
            else:
                stacked, at = (
                    convert_to_tensor(joined(each)) for each in (all_values, all_indices)
                )
                shape = raw_ops.Shape(input=self._replica.variables[index])
                gradient = IndexedSlices(stacked, at, shape)
            gradients["variables", index] = gradient
        return gradients

    def _clipping(self) -> tuple[float, bool] | None:
        """The optimizer's limit on norms, and whether that is of all gradients together."""
        for name in ("clipnorm", "global_clipnorm"):
            if (limit := getattr(self._replica.optimizer, name, None)) is not None:
                return (limit, name != "clipnorm") if self._replica.shards > 1 else None
        return None

    def norms(self, workers: Sequence[int], *requests: Request) -> dict[Name, float]:
        """The squared norm of its share of each gradient."""
        pushes = [request.push for request in requests if request.push is not None]
        squares = {}
        for name, gradient in (self._gradients(workers, pushes) if pushes else {}).items():
            values = updates.summed(gradient).values if hasattr(gradient, "indices") else gradient
            squares[name] = float(np.square(array_of(values), dtype=np.float64).sum())
        return squares

    def _clip(self, gradients: dict[Name, Any], norms: Sequence[dict[Name, float]]) -> None:
        """Leaves nothing for the optimizer to clip, which sees only this shard's share."""
        if (clipping := self._clipping()) is None:
            return
        limit, is_global = clipping
        for name, gradient in gradients.items():
            square = sum(sum(each.values()) if is_global else each.get(name, 0) for each in norms)
            factor = limit / max(square**0.5, limit)
            if isinstance(gradient, IndexedSlices):
                values = gradient.values * factor
                gradients[name] = IndexedSlices(values, gradient.indices, gradient.dense_shape)
            else:
                gradients[name] = gradient * factor

    def _apply_changes(self, pushes: list[Push]) -> None:
        """Moves a float by the mean of what the workers did to it, and others as the first did."""
        total = sum(push.examples for push in pushes)
        for index in {index for push in pushes for index in push.changes}:
            variable = self._replica.variables[index]
            made = [(p.examples / total, *p.changes[index]) for p in pushes if index in p.changes]
            _, before, after = made[0]
            if variable.dtype.is_floating and before.shape == after.shape:
                variable.assign_add(sum(_scaled(new - old, weight) for weight, old, new in made))
            elif variable.dtype.is_integer and before.shape == after.shape:
                variable.assign_add(after - before)
            else:
                variable.assign(after)

    def _update(self, workers: Sequence[int], pushes: list[Push], norms: Sequence[Any]) -> None:
        replica = self._replica
        self._apply_changes(pushes)
        gradients = self._gradients(workers, pushes)
        self._clip(gradients, norms)
        pairs = [(g, getattr(replica, kind)[index]) for (kind, index), g in gradients.items()]
        if isinstance(replica.optimizer, optimizer_v1.Optimizer):
            replica.optimizer.apply_gradients(pairs or [(0.0, self._idle)], replica.step)
        else:
            replica.optimizer.apply_gradients(pairs or [(0.0, self._idle)])
