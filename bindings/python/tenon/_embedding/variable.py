"""Embedding variables: tables that a lookup leaves alone, and an optimizer fills."""

import os
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import convert_to_tensor
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._core.trackable import Trackable
from tenon._embedding import placement
from tenon._embedding.options import CheckpointOption, EmbeddingVariableOption, count
from tenon._embedding.table import VALUE_DTYPES, Parted, Table, initial_rows, limit_norm
from tenon._ops.partitioned_variable import PartitionedVariable
from tenon._train import initializers
from tenon._train.variable_scope import VariableScope, get_variable_scope
from tenon._train.variable_store import VariableStore, accepts, default_store

GROUPS = 1000
TEXT_BUCKETS = 2**63 - 1  # The core numbers a string key as this many hash buckets do.


class EmbeddingVariable(Table):
    """A growing table of rows by key. `get_embedding_variable` makes one."""

    def sparse_read(
        self, indices: Any, name: str | None = None, ev_init_value: Any = None, counts: Any = None
    ) -> Tensor:
        """Returns the keys' rows, and changes nothing. The gradient is `IndexedSlices` by key.

        With `ev_init_value`, which has a row for each key, keys without a row get that one.
        """
        if self._remote is not None and ev_init_value is None:
            return self._remote.lookup(self, self._keys(indices))  # type: ignore[no-any-return]
        arguments: dict[str, Any] = {
            "resource": self._access(),
            "indices": self._keys(indices),
            "default_value": convert_to_tensor(
                1 if ev_init_value is None else ev_init_value, self._dtype
            ),
            "is_use_default_value_tensor": ev_init_value is not None,
            "name": name,
        }
        if counts is None:
            return raw_ops.KvResourceGather(**arguments)
        return raw_ops.KvResourceGatherV1(counts=counts, **arguments)

    def _embedding_lookup(self, ids: Any, max_norm: Any, name: str | None) -> Tensor:
        return limit_norm(self.sparse_read(ids, name), max_norm, self._shape.rank or 0)

    def get_dynamic_shape(self) -> Tensor:
        """Returns the number of keys that have a row, and the dimension."""
        return raw_ops.KvVariableShape(input=self._handle, out_type=dtypes.int64)

    total_count = get_dynamic_shape

    def export(self) -> tuple[Tensor, ...]:
        """Returns the keys, rows, versions and counts. The last two are empty unless kept."""
        return tuple(
            raw_ops.KvResourceExport(
                resource_handle=self._handle, Tkeys=self._key_dtype, Tvalues=self._dtype
            )
        )

    def get_frequency(self, ids: Any) -> Tensor:
        """Returns how often each key has been trained on, or 0 where that is not kept."""
        return raw_ops.EVGetFrequency(resource_handle=self._handle, ids=self._keys(ids))

    def get_version(self, ids: Any) -> Tensor:
        """Returns the step at which each key was last trained on, or -1 where that is not kept."""
        return raw_ops.EVGetVersion(resource_handle=self._handle, ids=self._keys(ids))

    def _all_keys(self) -> Tensor:
        return self.export()[0]

    def _constrain(self, keys: Tensor) -> Any:
        keys = raw_ops.Unique(x=keys).y
        if self._attrs.get("filter_freq"):
            admitted = self.get_frequency(keys) >= self._attrs["filter_freq"]
            keys = raw_ops.GatherNd(params=keys, indices=raw_ops.Where(condition=admitted))
        assert self.constraint is not None
        return self.scatter_update(keys, self.constraint(self.sparse_read(keys)))

    def _load(self, option: CheckpointOption, name: str) -> None:
        from tenon import train

        if (placed := placement.current()) is not None and placed.index is None:
            return
        path = os.fspath(option.ckpt_to_load_from)
        prefix = train.latest_checkpoint(path) if os.path.isdir(path) else path
        if prefix is None:
            raise ValueError(f"there is no checkpoint in {path!r}")
        self._initializer = self._restore_op(
            convert_to_tensor(prefix), option.tensor_name_in_ckpt or name
        )


class PartitionedEmbeddingVariable(Parted, PartitionedVariable, Trackable):
    """Embedding variables that together are one. A key is in part `key mod 1000 mod len(parts)`."""

    def __init__(self, name: str, parts: list[EmbeddingVariable]) -> None:
        PartitionedVariable.__init__(
            self, name, parts[0].shape, parts[0].dtype, parts, [len(parts)]
        )
        self.key_dtype = parts[0].key_dtype

    def _owners(self, keys: Tensor) -> Tensor:
        if keys.dtype is dtypes.string:
            keys = raw_ops.StringToHashBucketFast(input=keys, num_buckets=TEXT_BUCKETS)
        return raw_ops.Cast(x=keys % GROUPS % len(self), DstT=dtypes.int32)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """Returns the keys' rows, and changes nothing."""
        with context.name_scope(name or "embedding_lookup"):
            return self._gathered("sparse_read", indices)

    def _embedding_lookup(self, ids: Any, max_norm: Any, name: str | None) -> Tensor:
        return limit_norm(self.sparse_read(ids, name), max_norm, self.shape.rank or 0)

    def get_dynamic_shape(self) -> Tensor:
        """Returns the number of keys that have a row, and the dimension."""
        return convert_to_tensor([self.size(), *self.shape], dtypes.int64)

    total_count = get_dynamic_shape

    def export(self) -> tuple[Tensor, ...]:
        """Returns the keys, rows, versions and counts of all parts."""
        columns = zip(*(part.export() for part in self))
        return tuple(concatenated(list(column)) for column in columns)

    def get_frequency(self, ids: Any) -> Tensor:
        """Returns how often each key has been trained on, or 0 where that is not kept."""
        return self._gathered("get_frequency", ids)

    def get_version(self, ids: Any) -> Tensor:
        """Returns the step at which each key was last trained on, or -1 where that is not kept."""
        return self._gathered("get_version", ids)

    def as_tensor(self) -> Tensor:
        """Raises NotImplementedError: a growing table has no dense value."""
        return self._variable_list[0].value()  # type: ignore[no-any-return]

    def _update(self, *args: Any) -> Any:
        return self.as_tensor()


def concatenated(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else raw_ops.ConcatV2(values=tensors, axis=0)


def row_shape(name: str, dim: Any) -> TensorShape:
    dims = list(dim) if isinstance(dim, list | tuple | TensorShape) else [dim]
    return TensorShape([count(f"the dimension of {name}", each, 1) for each in dims])


def value_dtype_of(dtype: Any) -> dtypes.DType:
    dtype = dtypes.as_dtype(dtype).base_dtype
    if dtype not in VALUE_DTYPES:
        raise ValueError(f"a table's rows are float32, float64, int32 or int64, not {dtype.name}")
    return dtype  # type: ignore[no-any-return]


def _count_parts(partitioner: Any, shape: TensorShape, dtype: dtypes.DType) -> int:
    if not callable(partitioner):
        raise ValueError(f"a partitioner must be callable, which {partitioner!r} is not")
    # The keys, of which any number may come, are what is split.
    counts = list(partitioner(shape=TensorShape([2**31 - 1, *shape]), dtype=dtype))
    if not 1 <= counts[0] <= GROUPS or any(each != 1 for each in counts[1:]):
        raise ValueError(f"a table is split by key into 1 to {GROUPS} parts, not into {counts}")
    return 1 if placement.current() else int(counts[0])


def _get(
    store: VariableStore,
    name: str,
    shape: TensorShape,
    dtype: dtypes.DType,
    key_dtype: dtypes.DType,
    initializer: Any,
    regularizer: Any,
    reuse: Any,
    partitioner: Any,
    steps_to_live: int | None,
    ev_option: EmbeddingVariableOption,
    **options: Any,
) -> Any:
    parts = None if partitioner is None else _count_parts(partitioner, shape, dtype)
    is_reused_whole = reuse is True and isinstance(store.objects.get(name), Parted)
    kind: Any = PartitionedEmbeddingVariable if parts or is_reused_whole else EmbeddingVariable

    def create() -> Any:
        attrs = ev_option._attrs(steps_to_live, parts or 1)
        with (
            context.init_scope(),
            context.name_scope(""),
            context.name_scope(f"{name}/Initializer/"),
        ):
            # All parts start from the same rows, so a key reads the same in any partitioning.
            initial = initial_rows(initializer, attrs["default_value_dim"], shape, dtype)
        tables = []
        for index in range(parts or 1):
            own = {**attrs, "partition_id": index, "partition_num": parts or 1}
            own_name = f"{name}/part_{index}" if parts else name
            table = EmbeddingVariable(own_name, initial, shape, key_dtype, own, **options)
            with context.init_scope():
                if ev_option.ckpt is not None and ev_option.ckpt.ckpt_to_load_from:
                    table._load(ev_option.ckpt, name)
                if (graph := context.current_graph()) is not None:
                    graph.add_to_collection("embedding_variables", table)
            tables.append(table)
        announce(tables)
        return PartitionedEmbeddingVariable(name, tables) if parts else tables[0]

    if regularizer is not None:
        raise NotImplementedError(f"{name} has no dense value to regularize; use FTRL or AdamW")
    found = store.get_or_create(name, reuse, kind, create)
    has = found.shape, found.dtype, found.key_dtype, len(found) if parts else None
    if has != (shape, dtype, key_dtype, parts):
        raise ValueError(f"{name} cannot be reused with other rows, keys or parts: it is {found!r}")
    return found


def announce(tables: list[Any]) -> None:
    """A traced function may make variables only on its first call."""
    if context.inside_function():
        graph: Any = context.current_graph()
        for table in tables:
            graph.on_variable_created(table, None)


def get_in_scope(
    scope: VariableScope,
    store: VariableStore,
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    key_dtype: Any = dtypes.int64,
    steps_to_live: int | None = None,
    ev_option: EmbeddingVariableOption | None = None,
) -> Any:
    """`VariableScope.get_embedding_variable`."""
    option = EmbeddingVariableOption() if ev_option is None else ev_option
    if not isinstance(option, EmbeddingVariableOption):
        raise TypeError(f"ev_option must be an EmbeddingVariableOption, not {option!r}")
    if option.ckpt and (option.ckpt.always_load_from_specific_ckpt or option.ckpt.init_data_source):
        raise NotImplementedError("a CheckpointOption can only give a table its first rows")
    key_dtype = dtypes.as_dtype(dtypes.int64 if key_dtype is None else key_dtype)
    if key_dtype not in (dtypes.int64, dtypes.int32, dtypes.string):
        raise ValueError(f"key_dtype must be int64, int32 or string, not {key_dtype.name}")
    choices = option.init_option.initializer, initializer, initializers.TruncatedNormal()
    initializer = next(each for each in choices if each is not None)
    scope.check_initializer(name, dtype, initializer)
    arguments = {
        "name": scope.full_name(name),
        "shape": row_shape(name, shape),
        "dtype": value_dtype_of(scope.dtype if dtype is None else dtype),
        "initializer": initializer,
        "regularizer": regularizer,
        "reuse": scope.reuse if reuse is None else reuse,
        "trainable": trainable,
        "collections": collections,
        "partitioner": scope.partitioner if partitioner is None else partitioner,
        "constraint": scope.constraint if constraint is None else constraint,
    }

    def getter(name: str, **changed: Any) -> Any:
        given = {key: changed.get(key, value) for key, value in arguments.items()}
        given.update(name=name, shape=row_shape(name, given["shape"]))
        return _get(
            store, key_dtype=key_dtype, steps_to_live=steps_to_live, ev_option=option, **given
        )

    custom_getter = custom_getter or scope.custom_getter
    if custom_getter is None:
        return getter(**arguments)
    passed = {k: v for k, v in arguments.items() if k == "name" or accepts(custom_getter, k)}
    return custom_getter(getter, **passed)


def get_embedding_variable(
    name: str,
    embedding_dim: Any,
    key_dtype: Any = dtypes.int64,
    value_dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    custom_getter: Any = None,
    constraint: Any = None,
    steps_to_live: int | None = None,
    init_data_source: Any = None,
    ev_option: EmbeddingVariableOption | None = None,
) -> Any:
    """Makes a table that grows with the keys it is trained on, or returns the scope's existing one.

    Read it with `nn.embedding_lookup`. A key that has no row reads as its initial one, by default
    from a truncated normal distribution. With a `partitioner`, the result is a
    `PartitionedVariable` of such tables.
    """
    if init_data_source is not None:
        raise NotImplementedError("init_data_source is not supported; use scatter_update")
    return get_in_scope(
        get_variable_scope(),
        default_store(),
        name,
        embedding_dim,
        value_dtype,
        initializer,
        regularizer,
        trainable=trainable,
        collections=collections,
        partitioner=partitioner,
        custom_getter=custom_getter,
        constraint=constraint,
        key_dtype=key_dtype,
        steps_to_live=steps_to_live,
        ev_option=ev_option,
    )
