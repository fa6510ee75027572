"""Tables that map keys to values."""

import contextlib
import os
import uuid
import weakref
from typing import Any

from tenon import dtypes, errors, raw_ops
from tenon._core import context, nest
from tenon._core.convert import convert_to_tensor
from tenon._core.resources import Asset
from tenon._core.sparse_tensor import SparseTensor
from tenon._core.tensor import EagerTensor, Tensor
from tenon._core.trackable import Trackable
from tenon._ops.base import DTypeLike, Name, TensorLike, op_scope, with_shape
from tenon._ops.casting import cast
from tenon._ops.elementwise import RAGGED_TYPES

_INITIALIZERS = "table_initializer"


def tables_initializer(name: Name = "init_all_tables") -> Any:
    """An op that fills all of the graph's static tables."""
    graph = context.current_graph()
    if graph is None:
        return None
    with graph.control_dependencies(graph.get_collection(_INITIALIZERS)):
        return raw_ops.NoOp(name=name)


class _Lifetime:
    """Frees an eager table when it is dropped."""

    def __init__(self, handle: Tensor) -> None:
        weakref.finalize(self, _destroy, raw_ops.Identity(input=handle)).atexit = False


def _destroy(handle: Tensor) -> None:
    with context.graph_scope(None), contextlib.suppress(errors.OpError):
        raw_ops.DestroyResourceOp(resource=handle, ignore_lookup_error=True)


class TableInitializer(Trackable):
    """Fills a static table. Subclasses define `initialize(table)`."""

    def __init__(self, key_dtype: DTypeLike, value_dtype: DTypeLike) -> None:
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)

    def initialize(self, table: "Table") -> Any:
        """Fills `table`. In a graph, returns the op that does."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize")

    def _check(self, table: "Table") -> None:
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(f"{table!r} does not map {self.key_dtype!r} to {self.value_dtype!r}")


class KeyValueTensorInitializer(TableInitializer):
    """Fills a table from a vector of keys and one of values."""

    def __init__(
        self,
        keys: TensorLike,
        values: TensorLike,
        key_dtype: DTypeLike = None,
        value_dtype: DTypeLike = None,
        name: Name = None,
    ) -> None:
        # Tensors of a traced function have values only when it runs, so it then fills the table.
        self._is_traced = context.inside_function() and any(
            getattr(getattr(each, "graph", None), "building_function", False)
            for each in nest.flatten([keys, values])
        )
        with contextlib.nullcontext() if self._is_traced else context.init_scope():
            self._keys = convert_to_tensor(keys, key_dtype, name="keys")
            self._values = convert_to_tensor(values, value_dtype, name="values")
        self._name = name or "key_value_init"
        super().__init__(self._keys.dtype, self._values.dtype)

    def initialize(self, table: "Table") -> Any:
        """Fills `table`. In a graph, returns the op that does."""
        self._check(table)
        with op_scope(self._name, ""):
            return raw_ops.LookupTableImportV2(
                table_handle=table.resource_handle, keys=self._keys, values=self._values
            )


class TextFileIndex:
    """The parts of a line that are not columns."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TextFileInitializer(TableInitializer):
    """Fills a table with an entry per line. Each index is a column or a `TextFileIndex`."""

    def __init__(
        self,
        filename: Any,
        key_dtype: DTypeLike,
        key_index: int,
        value_dtype: DTypeLike,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: Name = None,
        value_index_offset: int = 0,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        if isinstance(filename, str | bytes | None) and not filename:
            raise ValueError("a filename is required")
        for what, index, dtype in (
            ("key", key_index, self.key_dtype),
            ("value", value_index, self.value_dtype),
        ):
            if index < TextFileIndex.WHOLE_LINE:
                raise ValueError(f"{what}_index is {index}, which is no column or TextFileIndex")
            if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
                raise ValueError(f"line numbers are int64, but the {what}s are {dtype!r}")
            if index == TextFileIndex.WHOLE_LINE and not (
                dtype.is_integer or dtype is dtypes.string
            ):
                raise ValueError(f"whole lines are strings or integers, not {dtype!r}")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size is {vocab_size}, but must be positive")
        self._filename = os.fspath(filename) if isinstance(filename, os.PathLike) else filename
        is_plain = isinstance(self._filename, str | bytes | EagerTensor)
        if is_plain and context.executing_eagerly_outside_functions():
            self._filename = Asset(self._filename)
        if isinstance(self._filename, Trackable):
            self._track_trackable(self._filename, "_filename")
        self._name = name or "text_file_init"
        self._attrs: dict[str, Any] = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": -1 if vocab_size is None else vocab_size,
            "delimiter": delimiter,
            "offset": value_index_offset,
        }

    def initialize(self, table: "Table") -> Any:
        """Fills `table`. In a graph, returns the op that does."""
        self._check(table)
        with op_scope(self._name, ""):
            filename = convert_to_tensor(self._filename, dtypes.string, name="asset_filepath")
            graph = context.current_graph()
            if graph is not None and not graph.building_function:
                graph.add_to_collection("asset_filepaths", filename)
            return raw_ops.InitializeTableFromTextFileV2(
                table_handle=table.resource_handle, filename=filename, **self._attrs
            )


class Table(Trackable):
    """A resource that maps keys of `key_dtype` to values of `value_dtype`.

    `_create_resource` and `_initialize` make it anew wherever they are called, which is how a
    SavedModel records it.
    """

    def __init__(self, key_dtype: DTypeLike, value_dtype: DTypeLike, name: Name) -> None:
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)
        self._name = name

    def _open(self) -> None:
        with context.init_scope():
            eager = context.executing_eagerly()
            # In a graph the node's name identifies the table.
            self._shared_name = f"{self._name}_{uuid.uuid4().hex}" if eager else ""
            self._resource_handle = self._create_resource()
            if eager:
                # On the handle, since a function that captured it may outlive this object.
                vars(self._resource_handle)["_lifetime"] = _Lifetime(self._resource_handle)

    def _identity(self) -> dict[str, Any]:
        return {
            "shared_name": self._shared_name,
            "use_node_name_sharing": not self._shared_name,
            "value_dtype": self.value_dtype,
            "name": self._name,
        }

    def _create_resource(self) -> Tensor:
        raise NotImplementedError

    def _initialize(self) -> Any:
        return None

    def __repr__(self) -> str:
        return f"<tenon.{type(self).__name__} {self.key_dtype.name} -> {self.value_dtype.name}>"

    @property
    def resource_handle(self) -> Tensor:
        """The tensor by which ops refer to the table."""
        return self._resource_handle

    @property
    def name(self) -> str | None:
        """The last part of the table's name in its graph. An eager table has none."""
        if self._shared_name:
            return None
        return str(self._resource_handle.op.name).rpartition("/")[2]

    def size(self, name: Name = None) -> Tensor:
        """The number of entries, as an int64 scalar."""
        return raw_ops.LookupTableSizeV2(table_handle=self.resource_handle, name=name)

    def export(self, name: Name = None) -> tuple[Tensor, Tensor]:
        """All the keys, and their values."""
        keys, values = raw_ops.LookupTableExportV2(
            table_handle=self.resource_handle,
            Tkeys=self.key_dtype,
            Tvalues=self.value_dtype,
            name=name,
        )
        return keys, values

    def _keys(self, keys: TensorLike) -> Tensor:
        if isinstance(keys, Tensor) and keys.dtype != self.key_dtype:
            raise TypeError(f"the keys must be {self.key_dtype!r}, not {keys.dtype!r}")
        return convert_to_tensor(keys, self.key_dtype)

    def _find(self, keys: Any, default: Tensor, name: Name) -> Any:
        if isinstance(keys, SparseTensor) or type(keys) in RAGGED_TYPES:
            return keys.with_values(self._find(keys.values, default, name))
        return raw_ops.LookupTableFindV2(
            table_handle=self.resource_handle,
            keys=self._keys(keys),
            default_value=default,
            name=name,
        )

    def lookup(self, keys: Any, *, name: Name = None) -> Any:
        """The value of each key."""
        raise NotImplementedError

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)


class StaticHashTable(Table):
    """A table that an initializer fills once. In a graph, run `tables_initializer()` first."""

    def __init__(
        self,
        initializer: TableInitializer,
        default_value: TensorLike,
        name: Name = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype, name or "hash_table")
        self._initializer = initializer
        if isinstance(initializer, Trackable):
            self._track_trackable(initializer, "_initializer")
        with context.init_scope():
            self.default_value = convert_to_tensor(default_value, self.value_dtype)
            self.default_value.shape.assert_has_rank(0)
            self._open()
        is_traced = getattr(initializer, "_is_traced", False)
        with contextlib.nullcontext() if is_traced else context.init_scope():
            self._init_op = self._initialize()
            if not is_traced and (graph := context.current_graph()) is not None:
                graph.add_to_collection(_INITIALIZERS, self._init_op)

    def _create_resource(self) -> Tensor:
        return raw_ops.HashTableV2(key_dtype=self.key_dtype, **self._identity())

    def _initialize(self) -> Any:
        return self._initializer.initialize(self)

    @property
    def initializer(self) -> Any:
        """The op that fills the table, in a graph."""
        return self._init_op

    def lookup(self, keys: Any, name: Name = None) -> Any:
        """The value of each key, or the default. Sparse and ragged keys keep their structure."""
        values = self._find(keys, self.default_value, name)
        return with_shape(values, keys.shape) if isinstance(keys, Tensor) else values


class StaticVocabularyTable(Trackable):
    """Gives known keys their ids, and hashes the others into `num_oov_buckets` further ids."""

    def __init__(
        self,
        initializer: TableInitializer | None,
        num_oov_buckets: int,
        lookup_key_dtype: DTypeLike = None,
        name: Name = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets is {num_oov_buckets}, but must be positive")
        stored = dtypes.string if initializer is None else initializer.key_dtype
        self.key_dtype = dtypes.as_dtype(lookup_key_dtype or stored)
        self.value_dtype = dtypes.int64
        if stored not in (dtypes.string, dtypes.int64):
            raise TypeError(f"the keys must be strings or int64, not {stored!r}")
        if not (self.key_dtype.is_integer or self.key_dtype is dtypes.string):
            raise TypeError(
                f"lookup_key_dtype must be an integer or string, not {self.key_dtype!r}"
            )
        self._num_oov_buckets = num_oov_buckets
        self._table: StaticHashTable | None = None
        if initializer is not None:
            if initializer.value_dtype is not dtypes.int64:
                raise TypeError(f"the ids must be int64, not {initializer.value_dtype!r}")
            if stored.is_integer != self.key_dtype.is_integer:
                raise TypeError(f"{self.key_dtype!r} keys cannot be looked up among {stored!r}")
            self._table = self._track_trackable(StaticHashTable(initializer, -1), "_table")
        self.name = name or ("hash_table" if self._table else "hash_bucket")

    @property
    def resource_handle(self) -> Tensor | None:
        """The tensor by which ops refer to the known keys' table."""
        return None if self._table is None else self._table.resource_handle

    @property
    def initializer(self) -> Any:
        """The op that fills the table, in a graph."""
        return raw_ops.NoOp() if self._table is None else self._table.initializer

    def size(self, name: Name = None) -> Tensor:
        """The number of ids: the known keys and the buckets."""
        known = convert_to_tensor(0, dtypes.int64) if self._table is None else self._table.size()
        return raw_ops.AddV2(x=known, y=self._num_oov_buckets, name=name)

    def lookup(self, keys: Any, name: Name = None) -> Any:
        """The id of each key. Sparse and ragged keys keep their structure."""
        if isinstance(keys, SparseTensor) or type(keys) in RAGGED_TYPES:
            return keys.with_values(self.lookup(keys.values, name))
        with op_scope(name, f"{self.name}_Lookup") as name:
            keys = convert_to_tensor(keys, dtype_hint=self.key_dtype)
            if keys.dtype != self.key_dtype:
                raise TypeError(f"the keys must be {self.key_dtype!r}, not {keys.dtype!r}")
            text = keys
            if keys.dtype.is_integer:
                keys = cast(keys, dtypes.int64)
                text = raw_ops.AsString(input=keys)
            buckets = raw_ops.StringToHashBucketFast(input=text, num_buckets=self._num_oov_buckets)
            if self._table is None:
                return buckets
            ids, others = self._table.lookup(keys), buckets + self._table.size()
            return raw_ops.SelectV2(
                condition=raw_ops.Equal(x=ids, y=-1), t=others, e=ids, name=name
            )

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)


class _MutableTable(Table):
    """A table that can be changed, and whose entries checkpoints keep."""

    def __init__(
        self,
        key_dtype: DTypeLike,
        value_dtype: DTypeLike,
        default_value: TensorLike,
        name: Name,
        checkpoint: bool,
    ) -> None:
        super().__init__(key_dtype, value_dtype, name)
        self._checkpoint = checkpoint
        with context.init_scope():
            self._default_value = convert_to_tensor(default_value, self.value_dtype)
            self._open()
            if checkpoint and (graph := context.current_graph()) is not None:
                graph.add_to_collection("saveable_objects", self.saveable)

    @property
    def saveable(self) -> Any:
        """What a Saver stores as `<name>-keys` and `<name>-values`."""
        from tenon._train.saveable import TableSaveable

        return TableSaveable(self, self.name or self._name or "table")

    def _checkpoint_handle(self) -> Tensor:
        return self.resource_handle

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return dict(zip(("-keys", "-values"), self.export()))

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        keys, values = restored_tensors["-keys"], restored_tensors["-values"]
        return raw_ops.LookupTableImportV2(
            table_handle=self.resource_handle, keys=keys, values=values
        )

    def insert(self, keys: TensorLike, values: TensorLike, name: Name = None) -> Any:
        """Sets the value of each key."""
        return raw_ops.LookupTableInsertV2(
            table_handle=self.resource_handle,
            keys=convert_to_tensor(keys, self.key_dtype),
            values=convert_to_tensor(values, self.value_dtype),
            name=name,
        )

    def remove(self, keys: TensorLike, name: Name = None) -> Any:
        """Removes those of the keys that are present."""
        return raw_ops.LookupTableRemoveV2(
            table_handle=self.resource_handle, keys=self._keys(keys), name=name
        )


class MutableHashTable(_MutableTable):
    """A table that can be changed. Its values have the shape of `default_value`."""

    def __init__(
        self,
        key_dtype: DTypeLike,
        value_dtype: DTypeLike,
        default_value: TensorLike,
        name: Name = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(key_dtype, value_dtype, default_value, name, checkpoint)

    def _create_resource(self) -> Tensor:
        shape, attrs = self._default_value.shape, self._identity()
        if shape.rank == 0:
            return raw_ops.MutableHashTableV2(key_dtype=self.key_dtype, **attrs)
        return raw_ops.MutableHashTableOfTensorsV2(
            key_dtype=self.key_dtype, value_shape=shape, **attrs
        )

    def lookup(
        self, keys: Any, dynamic_default_values: TensorLike = None, name: Name = None
    ) -> Any:
        """The value of each key, or else the table's default or the ones given here."""
        default = self._default_value if dynamic_default_values is None else dynamic_default_values
        keys = convert_to_tensor(keys, self.key_dtype)
        values = self._find(keys, convert_to_tensor(default, self.value_dtype), name)
        return with_shape(values, keys.shape.concatenate(self._default_value.shape))


class DenseHashTable(_MutableTable):
    """A table that can be changed, in which `empty_key` and `deleted_key` mark unused buckets."""

    def __init__(
        self,
        key_dtype: DTypeLike,
        value_dtype: DTypeLike,
        default_value: TensorLike,
        empty_key: TensorLike,
        deleted_key: TensorLike,
        initial_num_buckets: int | None = None,
        name: Name = "MutableDenseHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self._empty_key, self._deleted_key = empty_key, deleted_key
        self._initial_num_buckets = initial_num_buckets
        super().__init__(key_dtype, value_dtype, default_value, name, checkpoint)

    def _create_resource(self) -> Tensor:
        return raw_ops.MutableDenseHashTableV2(
            empty_key=convert_to_tensor(self._empty_key, self.key_dtype),
            deleted_key=convert_to_tensor(self._deleted_key, self.key_dtype),
            value_shape=self._default_value.shape,
            initial_num_buckets=self._initial_num_buckets,
            **self._identity(),
        )

    def lookup(self, keys: Any, name: Name = None) -> Any:
        """The value of each key, or the default."""
        return self._find(convert_to_tensor(keys, self.key_dtype), self._default_value, name)

    def insert_or_assign(self, keys: TensorLike, values: TensorLike, name: Name = None) -> Any:
        """Sets the value of each key."""
        return self.insert(keys, values, name)

    def erase(self, keys: TensorLike, name: Name = None) -> Any:
        """Removes those of the keys that are present."""
        return self.remove(keys, name)
