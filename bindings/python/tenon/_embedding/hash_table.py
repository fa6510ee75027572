"""Hash tables: growing tables in which a lookup gives each new key an id and a row."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import convert_to_tensor
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._core.trackable import Trackable
from tenon._core.variable import Variable, VariableSynchronization
from tenon._embedding import placement
from tenon._embedding.options import CacheStrategy, cap_attrs, count
from tenon._embedding.table import Item, Parted, Stored, Table, initial_rows, limit_norm
from tenon._embedding.variable import announce, concatenated, row_shape, value_dtype_of
from tenon._train.variable_scope import VariableScope, get_variable_scope
from tenon._train.variable_store import VariableStore, default_store

BUCKETS = 65536
_INITIAL_ROWS = 4096
_MAX_CHILDREN = 2048
BLOOM_SUFFIX = "_BloomFilter"

# Given a table, keys and their frequencies, it says which keys may get a row: a bool for each, or
# one for all.
AdmitStrategy = Callable[["HashTable", Tensor, Any], Any]


class _Restoring(threading.local):
    merges = False


_restoring = _Restoring()


@contextlib.contextmanager
def restore_without_clear_scope() -> Iterator[None]:
    """Makes restores in the block, and Savers built in it, add to hash tables.

    Of a table with children, those that the checkpoint has are still replaced.
    """
    outer, _restoring.merges = _restoring.merges, True
    try:
        yield
    finally:
        _restoring.merges = outer


def _attrs(first: int, end: int, children: Sequence[str] | None) -> dict[str, Any]:
    names = list(children or ())
    if len(set(names)) < len(names) or len(names) > _MAX_CHILDREN or isinstance(children, str):
        raise ValueError(f"children must be at most {_MAX_CHILDREN} different names")
    # Under a cap, the rows that a lookup has just given ids to must be the last to go.
    return {"hash_buckets": [first, end], "children": names, "cache_strategy": CacheStrategy.LRU}


class HashTable(Table):
    """Rows by int64 key. `get_hash_table` makes one in a variable scope."""

    _SLOT_INFIX = "/slots/"
    _bloom_counters: Variable | None = None

    def __init__(
        self,
        shape: Any,
        dtype: Any = dtypes.float32,
        distributed_name: str | None = None,
        initializer: Any = None,
        collections: Any = None,
        trainable: bool = True,
        children: Sequence[str] | None = None,
        name: str | None = None,
    ) -> None:
        if initializer is None:
            raise ValueError("a hash table needs an initializer")
        name = name or distributed_name or "HashTable"
        rows = row_shape(name, shape)
        with context.init_scope():
            initial = initial_rows(initializer, _INITIAL_ROWS, rows, value_dtype_of(dtype))
        attrs = _attrs(0, BUCKETS, children)
        Table.__init__(self, name, initial, rows, dtypes.int64, attrs, trainable, collections)

    @classmethod
    def _made(cls, *args: Any, **kwargs: Any) -> Self:
        self = object.__new__(cls)
        Table.__init__(self, *args, **kwargs)
        return self

    @property
    def children(self) -> list[str]:
        """The names of the logical tables that are packed into this one."""
        return list(self._attrs["children"])

    def gen_ids(
        self,
        keys: Any,
        admit_strategy: AdmitStrategy | None = None,
        frequencies: Any = None,
        name: str | None = None,
    ) -> Tensor:
        """Returns the keys' ids. A new key gets one, or -1 if `admit_strategy` refuses it."""
        keys = self._keys(keys)
        admitted = True if admit_strategy is None else admit_strategy(self, keys, frequencies)
        return raw_ops.KvResourceGenerateIds(
            resource=self._handle, keys=keys, admitted=admitted, name=name
        )

    def lookup_by_id(self, ids: Any, default_value: Any = 0, name: str | None = None) -> Tensor:
        """Returns rows, or `default_value` for -1. The gradient is `IndexedSlices` by id."""
        return raw_ops.KvResourceGatherById(
            resource=self._access(),
            ids=self._keys(ids),
            default_value=convert_to_tensor(default_value, self._dtype),
            name=name,
        )

    def lookup(
        self,
        keys: Any,
        admit_strategy: AdmitStrategy | None = None,
        frequencies: Any = None,
        default_value: Any = 0,
        name: str | None = None,
    ) -> Tensor:
        """Returns the keys' rows. A new key gets one, or reads `default_value` if it is refused."""
        if self._remote is not None:
            rows: Tensor = self._remote.lookup(
                self, self._keys(keys), admit_strategy, frequencies, default_value
            )
            return rows
        return self.lookup_by_id(
            self.gen_ids(keys, admit_strategy, frequencies), default_value, name
        )

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """`lookup`, with every key admitted."""
        return self.lookup(indices, name=name)

    def _embedding_lookup(self, ids: Any, max_norm: Any, name: str | None) -> Tensor:
        from tenon._embedding.lookups import embedding_lookup

        return limit_norm(
            embedding_lookup(self, ids, name=name)[0], max_norm, self._shape.rank or 0
        )

    @property
    def snapshot(self) -> tuple[Tensor, Tensor]:
        """All the keys, and their ids."""
        keys, ids = raw_ops.KvResourceSnapshot(resource=self._handle)
        return keys, ids

    def _all_keys(self) -> Tensor:
        return self.snapshot[0]

    @property
    def partitions(self) -> list["HashTable"]:
        """A list of this table alone."""
        return [self]

    def _new_slot(self, label: str, initial: Tensor, shape: TensorShape) -> Self:
        name = f"{self._shared_name}{self._SLOT_INFIX}{label}"
        slot = self._made(name, initial, shape, dtypes.int64, self._attrs, False, primary=self)
        self._slot_tables[label] = slot
        return slot

    def get_slot(self, name: str) -> Self | None:
        """The slot of that name, or None."""
        return self._slot_tables.get(name)

    def create_slot(self, shape: Any, dtype: Any, name: str, initializer: Any) -> Self:
        """Adds rows of another shape and dtype for the same keys and ids, and returns them."""
        if name in self._slot_tables:
            raise ValueError(f"{self.name} already has a slot {name!r}")
        rows = row_shape(name, shape)
        with context.init_scope():
            initial = initial_rows(initializer, _INITIAL_ROWS, rows, value_dtype_of(dtype))
        return self._new_slot(name, initial, rows)

    def get_or_create_slot(self, shape: Any, dtype: Any, name: str, initializer: Any) -> Self:
        """`get_slot`, or else `create_slot`."""
        return self.get_slot(name) or self.create_slot(shape, dtype, name, initializer)

    def _counters(self, dims: Sequence[int], dtype: dtypes.DType) -> Variable:
        """The counters of its Bloom filter, which its fellow shards share."""
        owner: Any = getattr(self, "_first_shard", self)
        if owner._bloom_counters is None:
            name = getattr(self, "_whole_name", self._shared_name) + BLOOM_SUFFIX
            zeros = lambda: raw_ops.Fill(dims=dims, value=convert_to_tensor(0, dtype))  # noqa: E731
            with context.init_scope(), context.name_scope(""):
                owner._bloom_counters = Variable(zeros, trainable=False, name=name)
        counters: Variable = owner._bloom_counters
        if counters.shape != dims or counters.dtype is not dtype:
            raise ValueError(f"{self.name} already has a Bloom filter with other settings")
        return counters

    def _checkpoint_spec(self) -> str:
        return "merge" if _restoring.merges else ""

    def _checkpoint_items(self, key: str, stored: Stored | None, kind: str = "full") -> list[Item]:
        items = super()._checkpoint_items(key, stored, kind)
        if "/.ATTRIBUTES/" not in key or hasattr(self, "_first_shard") or kind == "export":
            return items
        name = key + BLOOM_SUFFIX
        if stored is not None and name in stored and context.executing_eagerly():
            self._counters(list(stored[name][1]), dtypes.as_dtype(stored[name][0]))
        if self._bloom_counters is not None and (stored is None or name in stored):
            items.append((name, self._bloom_counters.handle, ""))
        return items

    def _without_refused(self, gradient: IndexedSlices) -> IndexedSlices:
        """What refused keys got reaches no row, so it must not count towards a norm."""
        kept = raw_ops.Where(condition=gradient.indices >= 0)
        values, ids = (
            raw_ops.GatherNd(params=x, indices=kept) for x in (gradient.values, gradient.indices)
        )
        return IndexedSlices(values, ids, gradient.dense_shape)

    def _constrain(self, ids: Tensor) -> Any:
        raise NotImplementedError("a hash table takes no constraint")


class SimpleHashTable(Trackable):
    """Gives each int64 key a small id."""

    def __init__(self, name: str | None = None, concurrent_read: bool = True) -> None:
        self._table = HashTable(1, dtypes.int32, initializer=0, trainable=False, name=name)
        self._track_trackable(self._table, "table")

    @property
    def name(self) -> str:
        """The name of its handle."""
        return self._table.name

    @property
    def handle(self) -> Tensor:
        """The resource tensor that ops know it by."""
        return self._table.handle

    @property
    def initializer(self) -> Any:
        """The operation that creates it, in a graph."""
        return self._table.initializer

    def lookup(
        self,
        keys: Any,
        admit_strategy: AdmitStrategy | None = None,
        frequencies: Any = None,
        name: str | None = None,
    ) -> Tensor:
        """Returns the keys' ids. A new key gets one, or -1 if `admit_strategy` refuses it."""
        return self._table.gen_ids(keys, admit_strategy, frequencies, name)

    def size(self, name: str | None = None) -> Tensor:
        """Returns the number of keys."""
        return self._table.size(name)


class FixedSizeHashTablePartitioner:
    """Splits the buckets into `part_num` runs of nearly equal length."""

    def __init__(self, part_num: int) -> None:
        self._parts = count("part_num", part_num, 1)

    def __call__(self, size: int) -> list[int]:
        """Returns the first bucket of each shard."""
        length, extra = divmod(size, self._parts)
        return [i * length + min(i, extra) for i in range(self._parts)]


def _first_buckets(partitioner: Any) -> list[int]:
    if not callable(partitioner):
        raise ValueError(f"a partitioner must be callable, which {partitioner!r} is not")
    try:
        firsts = [int(each) for each in partitioner(BUCKETS)]
    except (TypeError, ValueError) as error:
        raise ValueError(f"a hash table needs a FixedSizeHashTablePartitioner: {error}") from None
    if firsts[:1] != [0] or any(a >= b for a, b in zip(firsts, [*firsts[1:], BUCKETS])):
        raise ValueError(f"shards must start at ascending buckets from 0, not at {firsts}")
    return [0] if placement.current() else firsts


class DistributedHashTable(Parted, Trackable):
    """Hash tables that together are one. Each has a run of the buckets `key mod 65536`."""

    def __init__(
        self,
        shape: Any,
        dtype: Any = dtypes.float32,
        partitioner: Any = None,
        initializer: Any = None,
        collections: Any = None,
        trainable: bool = True,
        children: Sequence[str] | None = None,
        name: str | None = None,
        max_rows: int | None = None,
        max_bytes: int | None = None,
    ) -> None:
        if initializer is None:
            raise ValueError("a hash table needs an initializer")
        name = name or "DistributedHashTable"
        firsts = [0] if partitioner is None else _first_buckets(partitioner)
        rows, caps = row_shape(name, shape), cap_attrs(max_rows, max_bytes, len(firsts))
        with (
            context.init_scope(),
            context.name_scope(""),
            context.name_scope(f"{name}/Initializer/"),
        ):
            initial = initial_rows(initializer, _INITIAL_ROWS, rows, value_dtype_of(dtype))
        shards: list[Any] = []
        for i, (first, end) in enumerate(zip(firsts, [*firsts[1:], BUCKETS])):
            attrs = {**_attrs(first, end, children), **caps}
            own_name = f"{name}/HashTable_{i}"
            shard: Any = HashTable._made(
                own_name, initial, rows, dtypes.int64, attrs, trainable, collections
            )
            shard._whole_name = name
            if shards:
                shard._first_shard = shards[0]
            shards.append(shard)
        self._adopt(name, shards, firsts)

    def _adopt(self, name: str, shards: list[HashTable], firsts: list[int]) -> None:
        self.name, self._variable_list, self._firsts = name, shards, firsts
        self.shape, self.dtype, self.key_dtype = shards[0].shape, shards[0].dtype, dtypes.int64

    def __repr__(self) -> str:
        rows = f"{self.dtype.name}{self.shape.as_list()}"
        return f"<tenon.DistributedHashTable {self.name!r} {rows} shards={len(self)}>"

    @property
    def partitions(self) -> list[HashTable]:
        """The shards."""
        return list(self._variable_list)

    def _owners(self, keys: Tensor) -> Tensor:
        firsts = convert_to_tensor([self._firsts], dtypes.int64)
        return raw_ops.UpperBound(sorted_inputs=firsts, values=(keys % BUCKETS)[None])[0] - 1

    def split_values_by_key(self, keys: Any, values: Any) -> list[Tensor]:
        """Shares out among the shards what has an entry for each key."""
        keys, owners, _ = self._split(keys)
        return self._share_per_key(values, keys, owners)

    def _ids(self, keys: Any, factory: Any, frequencies: Any) -> tuple[Any, Any, list[Tensor]]:
        keys, owners, shares = self._split(keys)
        ids: list[Tensor] = []
        for shard, own, counts in zip(self, shares, self._share_per_key(frequencies, keys, owners)):
            ids.append(shard.gen_ids(own, factory and factory(shard), counts))
        return keys, owners, ids

    def gen_ids(
        self,
        keys: Any,
        admit_strategy_factory: Callable[[HashTable], AdmitStrategy | None] | None = None,
        frequencies: Any = None,
    ) -> Tensor:
        """Returns the keys' ids, which say which shard each is in too. A refused key gets -1."""
        keys, owners, ids = self._ids(keys, admit_strategy_factory, frequencies)
        marked = [own * len(self) + i for i, own in enumerate(ids)]
        refused = [raw_ops.SelectV2(condition=a < 0, t=a, e=b) for a, b in zip(ids, marked)]
        return self._joined(keys, owners, refused)

    def lookup_by_id(self, ids: Any, default_value: Any = 0) -> Tensor:
        """Returns rows, or `default_value` for -1."""
        ids = self._variable_list[0]._keys(ids)
        flat = raw_ops.Reshape(tensor=ids, shape=[-1])
        owners = raw_ops.Cast(x=flat % len(self), DstT=dtypes.int32)
        shares = self._share(flat // len(self), owners)
        return self._rows(ids, owners, shares, default_value)

    def _rows(self, like: Tensor, owners: Tensor, ids: list[Tensor], default_value: Any) -> Tensor:
        rows = [shard.lookup_by_id(own, default_value) for shard, own in zip(self, ids)]
        return self._joined(like, owners, rows)

    def lookup(
        self,
        keys: Any,
        admit_strategy_factory: Callable[[HashTable], AdmitStrategy | None] | None = None,
        frequencies: Any = None,
        default_value: Any = 0,
        name: str | None = None,
    ) -> Tensor:
        """Returns the keys' rows. A new key gets one, unless its shard's strategy refuses it."""
        first: HashTable = self._variable_list[0]
        if first._remote is not None:
            strategy = admit_strategy_factory(first) if admit_strategy_factory else None
            return first.lookup(keys, strategy, frequencies, default_value)
        with context.name_scope(name or "lookup"):
            return self._rows(*self._ids(keys, admit_strategy_factory, frequencies), default_value)

    def _embedding_lookup(self, ids: Any, max_norm: Any, name: str | None) -> Tensor:
        from tenon._embedding.lookups import embedding_lookup

        return limit_norm(embedding_lookup(self, ids, name=name)[0], max_norm, self.shape.rank or 0)

    @property
    def snapshot(self) -> tuple[Tensor, Tensor]:
        """All the keys, and their ids."""
        keys, ids = zip(*(shard.snapshot for shard in self))
        marked = [own * len(self) + i for i, own in enumerate(ids)]
        return concatenated(list(keys)), concatenated(marked)

    def _of_slots(self, label: str, slots: list[Any]) -> Self:
        whole = object.__new__(type(self))
        whole._adopt(f"{self.name}/slots/{label}", slots, self._firsts)
        return whole

    def get_slot(self, name: str) -> Self | None:
        """The slot of that name, or None."""
        slots = [shard.get_slot(name) for shard in self]
        return None if any(slot is None for slot in slots) else self._of_slots(name, slots)

    def create_slot(self, shape: Any, dtype: Any, name: str, initializer: Any) -> Self:
        """Adds rows of another shape and dtype for the same keys and ids, and returns them."""
        with context.init_scope():
            rows = row_shape(name, shape)
            initial = initial_rows(initializer, _INITIAL_ROWS, rows, value_dtype_of(dtype))
        return self._of_slots(name, [s.create_slot(shape, dtype, name, initial) for s in self])

    def get_or_create_slot(self, shape: Any, dtype: Any, name: str, initializer: Any) -> Self:
        """`get_slot`, or else `create_slot`."""
        return self.get_slot(name) or self.create_slot(shape, dtype, name, initializer)


def get_in_scope(
    scope: VariableScope,
    store: VariableStore,
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    reuse: Any = None,
    trainable: bool = True,
    collections: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    partitioner: Any = None,
    children: Sequence[str] | None = None,
    max_rows: int | None = None,
    max_bytes: int | None = None,
) -> Any:
    """`VariableScope.get_hash_table`."""
    scope.check_initializer(name, dtype, initializer)
    initializer = scope.initializer if initializer is None else initializer
    partitioner = scope.partitioner if partitioner is None else partitioner
    full_name, rows = scope.full_name(name), row_shape(name, shape)
    value_dtype = value_dtype_of(scope.dtype if dtype is None else dtype)
    firsts = None if partitioner is None else _first_buckets(partitioner)

    def create() -> Any:
        if initializer is None:
            raise ValueError(f"the hash table {full_name} needs an initializer")
        if firsts is not None:
            options = collections, trainable, children, full_name, max_rows, max_bytes
            table: Any = DistributedHashTable(rows, value_dtype, partitioner, initializer, *options)
        else:
            attrs = {**_attrs(0, BUCKETS, children), **cap_attrs(max_rows, max_bytes, 1)}
            with (
                context.init_scope(),
                context.name_scope(""),
                context.name_scope(f"{full_name}/Initializer/"),
            ):
                initial = initial_rows(initializer, _INITIAL_ROWS, rows, value_dtype)
            table = HashTable._made(
                full_name, initial, rows, dtypes.int64, attrs, trainable, collections
            )
        announce(table.partitions)
        return table

    kind: Any = HashTable if firsts is None else DistributedHashTable
    found = store.get_or_create(full_name, scope.reuse if reuse is None else reuse, kind, create)
    if (found.shape, found.dtype, getattr(found, "_firsts", None)) != (rows, value_dtype, firsts):
        raise ValueError(f"{full_name} cannot be reused with other rows or shards: it is {found!r}")
    return found


def get_hash_table(
    name: str,
    embedding_dim: Any,
    dtype: Any = None,
    initializer: Any = None,
    collections: Any = None,
    trainable: bool = True,
    synchronization: Any = VariableSynchronization.AUTO,
    partitioner: Any = None,
    children: Sequence[str] | None = None,
    max_rows: int | None = None,
    max_bytes: int | None = None,
) -> Any:
    """Makes a `HashTable`, or with a `partitioner` a `DistributedHashTable`, or reuses the scope's.

    Args:
        embedding_dim: The shape of one row.
        children: The names of logical tables in this one. Child `i` has the keys whose bits from
            52 up are `i`, and checkpoints store each child under its own name.
        max_rows: A hard cap, beyond which the rows that were used longest ago are dropped.
        max_bytes: Likewise on its memory, slots and index included.
    """
    arguments = dict(locals())
    shape = arguments.pop("embedding_dim")
    return get_in_scope(get_variable_scope(), default_store(), shape=shape, **arguments)
