"""Looking keys up in hash tables, under hooks that admit, count and filter them."""

import itertools
import math
import threading
from typing import Any, Self

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import convert_to_tensor
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import Tensor
from tenon._embedding.hash_table import BUCKETS, AdmitStrategy, HashTable
from tenon._embedding.options import count
from tenon._ops.base import one_of
from tenon._ops.embedding import combine_rows
from tenon._train.global_step import get_or_create_global_step
from tenon._train.updates import after, as_scalar, grouped


class _Active(threading.local):
    def __init__(self) -> None:
        self.hooks: list[EmbeddingLookupHook] = []


_active = _Active()


class EmbeddingLookupHook:
    """A context manager that takes part in the lookup functions called inside it."""

    def __enter__(self) -> Self:
        _active.hooks.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _active.hooks.remove(self)

    def get_admit_strategy_factory(self, table: Any) -> Any:
        """A function from a shard to its admit strategy, or None."""
        return None

    def on_embedding_lookup(self, table: Any, keys: Tensor, result: Tensor) -> Any:
        """Called after each lookup, which returns what this does among its hook results."""
        return None


class ReadOnlyAdmitStrategy:
    """Refuses every new key."""

    def __call__(self, table: HashTable, keys: Tensor, frequencies: Any) -> bool:
        return False


class BloomFilterAdmitStrategy:
    """Admits a key once its lookups, counted by a Bloom filter, reach `minimum_frequency`."""

    def __init__(
        self,
        minimum_frequency: int,
        max_element_size: int | None = None,
        false_positive_probability: float | None = None,
    ) -> None:
        keys = count("max_element_size", max_element_size or 2**20, 1)
        probability = 0.01 if false_positive_probability is None else false_positive_probability
        if not 0 < probability < 1:
            raise ValueError(f"false_positive_probability is {probability}, not between 0 and 1")
        self._threshold = count("minimum_frequency", minimum_frequency, 1)
        self._hashes = min(math.ceil(-math.log2(probability)), 64)
        least = math.ceil(-math.log(probability) / math.log(2) ** 2 * math.ceil(keys / BUCKETS))
        self._width = next(filter(_is_prime, itertools.count(max(least, 2))))
        kinds = dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64
        self._dtype = next(dtype for dtype in kinds if self._threshold <= dtype.max)

    def __call__(self, table: HashTable, keys: Tensor, frequencies: Any) -> Tensor:
        return raw_ops.BloomFilterAdmit(
            counters=table._counters([BUCKETS, self._width], self._dtype)._access(),
            keys=keys,
            ids=table.gen_ids(keys, ReadOnlyAdmitStrategy()),
            frequencies=as_scalar(1 if frequencies is None else frequencies, dtypes.int64),
            minimum_frequency=self._threshold,
            num_hashes=self._hashes,
        )


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


class ReadOnlyHook(EmbeddingLookupHook):
    """Lookups inside it insert nothing."""

    def get_admit_strategy_factory(self, table: Any) -> Any:
        return lambda shard: ReadOnlyAdmitStrategy()


class BloomFilterLookupHook(EmbeddingLookupHook):
    """Lookups inside it insert a key once it has been looked up `minimum_frequency` times."""

    def __init__(
        self,
        minimum_frequency: int,
        max_element_size: int | None = None,
        false_positive_probability: float | None = None,
    ) -> None:
        self._strategy: AdmitStrategy = BloomFilterAdmitStrategy(
            minimum_frequency, max_element_size, false_positive_probability
        )

    def get_admit_strategy_factory(self, table: Any) -> Any:
        return lambda shard: self._strategy


_FILTERS = "hash_table_filters"


class HashFilter(EmbeddingLookupHook):
    """Notes the tables that are looked up inside it, in order to remove keys from them later."""

    def __init__(self) -> None:
        self._tables: dict[int, Any] = {}
        self._ops: list[Tensor] = []

    def on_embedding_lookup(self, table: Any, keys: Tensor, result: Tensor) -> Any:
        if id(table) not in self._tables:
            self._tables[id(table)] = table
            with context.init_scope():
                graph = context.current_graph()
                if graph is not None:
                    self._ops += [self._remove(shard) for shard in table.partitions]
                    if self not in graph.get_collection(_FILTERS):
                        graph.add_to_collection(_FILTERS, self)
        return None

    def _remove(self, shard: HashTable) -> Tensor:
        raise NotImplementedError

    def filter_once(self, sess: Any = None) -> Any:
        """Removes keys now, in `sess` if the tables are in a graph, and returns how many."""
        if sess is not None:
            return sum(sess.run(self._ops))
        shards = [shard for table in self._tables.values() for shard in table.partitions]
        return sum(self._remove(shard) for shard in shards)


class GlobalStepFilter(HashFilter):
    """Removes the keys that no lookup inside it has seen for `filter_interval_steps` steps."""

    def __init__(self, filter_interval_steps: int, global_step: Any = None) -> None:
        super().__init__()
        self._interval = count("filter_interval_steps", filter_interval_steps)
        self._global_step = global_step

    def _step(self) -> Tensor:
        if self._global_step is None:
            with context.init_scope():
                self._global_step = get_or_create_global_step()
        return as_scalar(self._global_step, dtypes.int64)

    def on_embedding_lookup(self, table: Any, keys: Tensor, result: Tensor) -> Any:
        if (remote := table.partitions[0]._remote) is not None:
            return remote.stamp_last_lookup()
        steps = table.get_or_create_slot(1, dtypes.int64, "update_step", 0)
        super().on_embedding_lookup(table, keys, result)
        keys = raw_ops.Reshape(tensor=keys, shape=[-1])
        with after(result):
            refuse = ReadOnlyAdmitStrategy()
            ids = table.gen_ids(keys, refuse if isinstance(table, HashTable) else lambda _: refuse)
        present = raw_ops.GatherNd(params=keys, indices=raw_ops.Where(condition=ids >= 0))
        return steps.scatter_update(present, self._step())

    def _remove(self, shard: HashTable) -> Tensor:
        keys, ids = shard.snapshot
        steps: Any = shard.get_slot("update_step")
        is_stale = self._step() - 1 - steps.lookup_by_id(ids)[:, 0] >= self._interval
        return shard.remove(
            raw_ops.GatherNd(params=keys, indices=raw_ops.Where(condition=is_stale))
        )


class L2WeightFilter(HashFilter):
    """Removes the keys whose rows have `0.5 * sum(x ** 2) < threshold`."""

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self._threshold = threshold

    def _remove(self, shard: HashTable) -> Tensor:
        return shard.evict(l2_weight_threshold=self._threshold)


class HashFilterHook:
    """Runs the filters of the default graph, or the given ones, from a training loop.

    Call `after_run` after each step, and `end` at the end. Only a chief removes keys.
    """

    def __init__(
        self,
        is_chief: bool,
        interval: int | None = None,
        run_at_session_close: bool | None = None,
        filters: list[HashFilter] | None = None,
    ) -> None:
        self._is_chief, self._runs_at_end, self._filters = is_chief, run_at_session_close, filters
        self._interval = None if interval is None else count("interval", interval, 1)
        self._steps = 0

    def begin(self) -> None:
        """Does nothing: lookups keep their own books."""

    def after_run(self, run_context: Any = None, run_values: Any = None) -> None:
        """Counts a step. The argument is the session, or an object that has one as `session`."""
        self._steps += 1
        if self._is_chief and self._interval and self._steps % self._interval == 0:
            self.filter_once(getattr(run_context, "session", run_context))

    def end(self, session: Any = None) -> None:
        """Filters once more, if `run_at_session_close` asked for that."""
        if self._is_chief and self._runs_at_end:
            self.filter_once(session)

    def filter_once(self, sess: Any = None) -> Any:
        """Removes keys now, and returns how many."""
        if self._filters is None and sess is None:
            raise ValueError("without a session, a HashFilterHook needs its `filters`")
        filters = sess.graph.get_collection(_FILTERS) if self._filters is None else self._filters
        return sum(each.filter_once(sess) for each in filters)


def embedding_lookup(
    table: Any, keys: Any, default_value: Any = 0, counts: Any = None, name: str | None = None
) -> tuple[Tensor, list[Any]]:
    """Returns the keys' rows, and what each active hook made of the lookup."""
    hooks = list(_active.hooks)
    factories = [found for hook in hooks if (found := hook.get_admit_strategy_factory(table))]
    if len(factories) > 1:
        raise RuntimeError("two active hooks both say which keys are admitted")
    strategy = factories[0] if factories else None
    if strategy is not None and isinstance(table, HashTable):
        strategy = strategy(table)
    keys = table.partitions[0]._keys(keys)
    rows = table.lookup(keys, strategy, counts, default_value, name)
    results = [hook.on_embedding_lookup(table, keys, rows) for hook in hooks]
    if waited := [each for each in results if hasattr(each, "graph")]:
        with after(grouped(waited)):
            rows = raw_ops.Identity(input=rows)
    return rows, results


def embedding_lookup_sparse(
    table: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    default_value: Any = 0,
    name: str | None = None,
    combiner: str | None = None,
    sp_uniq_ids: Any = None,
) -> tuple[Tensor, list[Any]]:
    """As `embedding_lookup`, with each row of ids combined: "mean", "sum", "sqrtn" or "tile".

    "tile" puts a row's embeddings side by side, by column. With `sp_uniq_ids`, the values of
    `sp_ids` are positions in that vector of keys.
    """
    combiner = "mean" if combiner is None else combiner
    one_of("combiner", combiner, ("mean", "sqrtn", "sum", "tile"))
    if not isinstance(sp_ids, SparseTensor):
        raise TypeError(f"sp_ids must be a SparseTensor, not {type(sp_ids).__name__}")
    with context.name_scope(name or "embedding_lookup_sparse"):
        keys = sp_ids.values
        if sp_uniq_ids is not None:
            keys = raw_ops.GatherV2(params=sp_uniq_ids, indices=keys, axis=0)
        rows, results = embedding_lookup(table, keys, default_value)
        if combiner != "tile":
            return combine_rows(rows, sp_ids, sp_weights, combiner, None), results
        flat = raw_ops.Reshape(tensor=rows, shape=[-1, table.shape.num_elements()])
        if sp_weights is not None:
            flat *= raw_ops.Cast(x=sp_weights.values, DstT=flat.dtype)[:, None]
        size = convert_to_tensor([table.shape.num_elements()], dtypes.int64)
        shape = raw_ops.ConcatV2(values=[sp_ids.dense_shape, size], axis=0)
        tiled = raw_ops.ScatterNd(indices=sp_ids.indices, updates=flat, shape=shape)
        width = raw_ops.Prod(input=shape[1:], axis=0)
        return raw_ops.Reshape(tensor=tiled, shape=[shape[0], width]), results
