"""What embedding variables and hash tables share: one column of one of the core's tables."""

import inspect
import itertools
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import convert_to_tensor, is_tensor
from tenon._core.shapes import TensorShape
from tenon._core.tensor import EagerTensor, Tensor
from tenon._core.variable import ANONYMOUS_NAME, Variable
from tenon._embedding import placement
from tenon._ops.clipping import clip_by_norm
from tenon._train.updates import after, grouped

Item = tuple[str, Tensor, str]  # A checkpoint's key, the handle, and its spec.
Stored = Mapping[str, Any]  # By key, each stored tensor's dtype and shape.

VALUE_DTYPES = (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64)
INITIAL_VALUES = "-initial_values"
_EMPTY_KEYS = {dtypes.int64: 2**63 - 1, dtypes.int32: -1, dtypes.string: ""}


def initial_rows(initializer: Any, rows: int, shape: TensorShape, dtype: dtypes.DType) -> Tensor:
    """Runs the initializer. A constant gives one row, or as many as it has."""
    if inspect.isclass(initializer):
        initializer = initializer()
    if callable(initializer):
        initializer = initializer([rows, *shape], dtype=dtype)
    value = convert_to_tensor(initializer, dtype)
    if value.shape.rank == 0:
        return raw_ops.Fill(dims=[1, *shape], value=value)
    if not any(each.is_compatible_with(shape) for each in (value.shape, value.shape[1:])):
        raise ValueError(f"rows have shape {shape}, but the initial value has {value.shape}")
    return value


def as_keys(keys: Any, dtype: dtypes.DType, name: str) -> Tensor:
    """Integers may be widened, but never narrowed: that would make keys collide."""
    is_typed = is_tensor(keys) or hasattr(keys, "dtype")
    try:
        tensor = convert_to_tensor(keys, None if is_typed else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"the table {name} has {dtype.name} keys: {error}") from None
    found = tensor.dtype.base_dtype
    if found is dtype:
        if dtype is dtypes.int32 and not is_typed:
            _check_narrow(keys, name)
        return tensor
    if found.is_integer and dtype.is_integer and dtype.min <= found.min and found.max <= dtype.max:
        return raw_ops.Cast(x=tensor, DstT=dtype)
    raise TypeError(f"the table {name} has {dtype.name} keys, but got {found.name}")


def _check_narrow(keys: Any, name: str) -> None:
    if isinstance(keys, list | tuple):
        for key in keys:
            _check_narrow(key, name)
    elif isinstance(keys, int) and not -(2**31) <= keys < 2**31:
        raise ValueError(f"the table {name} has int32 keys, which cannot hold {keys}")


def limit_norm(rows: Tensor, max_norm: Any, row_rank: int) -> Tensor:
    return rows if max_norm is None else clip_by_norm(rows, max_norm, list(range(-row_rank, 0)))


def _no_dense_value(self: "Table", *args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        f"{self.name} is a growing table, which has no dense value: look its rows up by key"
    )


class Table(Variable):
    """A variable whose rows go by key. Its `shape` is that of one row."""

    _SLOT_INFIX = "/"
    _is_growing_table = True
    _creation: Any
    _remote: Any = None  # Answers lookups, if the rows are in other processes.

    def __init__(
        self,
        name: str,
        initial: Tensor,
        shape: TensorShape,
        key_dtype: dtypes.DType,
        attrs: dict[str, Any],
        trainable: bool = True,
        collections: Any = None,
        constraint: Any = None,
        primary: "Table | None" = None,
    ) -> None:
        """Use `get_embedding_variable` or `get_hash_table` instead."""
        if (placed := placement.current()) is not None:
            initial = placed.initial(initial)
            attrs = placed.place(self, attrs) if primary is None else attrs
        dtype = initial.dtype.base_dtype
        self._set_options(trainable, constraint, None, None)
        self._describe(key_dtype, attrs)
        self._initial_value = initial
        with context.init_scope(), context.name_scope(""), context.name_scope(name) as scope:
            graph = context.current_graph()
            self._adopt(self._new_handle(scope[:-1], shape, dtype), shape, dtype, scope[:-1])
            with after(primary and primary._creation):
                own = self._handle
                self._creation = self._initialize_op(own, (primary or self)._handle, initial)
            self._initializer = self._creation
            if graph is not None:
                names = ["variables"] if collections is None else list(collections)
                graph.add_to_collections(names + ["trainable_variables"] * self._trainable, self)

    def _describe(self, key_dtype: dtypes.DType, attrs: dict[str, Any]) -> None:
        """Also completes a table that `from_handle` made."""
        self._key_dtype, self._attrs = key_dtype, attrs
        self._slot_tables: dict[str, Self] = {}
        self._claims: dict[str, weakref.ref[Any]] = {}
        self._creation: Any = None

    def _adopt(self, handle: Tensor, shape: TensorShape, dtype: dtypes.DType, name: str) -> None:
        super()._adopt(handle, shape, dtype, name)
        if isinstance(handle, EagerTensor):
            handle._handle_data = TensorShape([0]).concatenate(shape), dtype

    def _new_handle(self, name: str, shape: TensorShape, dtype: dtypes.DType) -> Tensor:
        is_eager = context.executing_eagerly()
        return raw_ops.KvVarHandleOp(
            dtype=dtype,
            shape=shape,
            Tkeys=self._key_dtype,
            shared_name=ANONYMOUS_NAME if is_eager else name,
            debug_name=name if is_eager else "",
            name=name + "/",
        )

    def _initialize_op(self, handle: Tensor, primary: Tensor, initial: Tensor) -> Any:
        return raw_ops.InitializeKvVariableV2Op(
            resource_self=handle,
            resource_primary=primary,
            value=initial,
            empty_key=self._empty_key(),
            shape=self._shape,
            **self._attrs,
        )

    def _empty_key(self) -> Tensor:
        return convert_to_tensor(_EMPTY_KEYS[self._key_dtype], self._key_dtype)

    @property
    def key_dtype(self) -> dtypes.DType:
        """The type of the keys."""
        return self._key_dtype

    def _keys(self, keys: Any) -> Tensor:
        return as_keys(keys, self._key_dtype, self.name)

    def is_initialized(self, name: str | None = None) -> Tensor:
        """Returns whether its initializer has run."""
        return raw_ops.KvVarIsInitializedOp(resource=self._handle, name=name)

    def size(self, name: str | None = None) -> Tensor:
        """Returns the number of keys that have a row."""
        return raw_ops.KvVariableShape(input=self._handle, out_type=dtypes.int64, name=name)[0]

    def remove(self, keys: Any, name: str | None = None) -> Tensor:
        """Removes keys, with their slots, and returns how many had a row."""
        return raw_ops.KvResourceRemove(resource=self._handle, indices=self._keys(keys), name=name)

    def evict(
        self,
        global_step: Any = None,
        steps_to_live: int | None = None,
        l2_weight_threshold: float | None = None,
        name: str | None = None,
    ) -> Tensor:
        """Evicts now, by the rule given or else the table's own, and returns how many rows went.

        The default step is the one after the last at which the table was trained.
        """
        step = convert_to_tensor(-1 if global_step is None else global_step)
        return raw_ops.KvResourceEvict(
            resource=self._handle,
            global_step=raw_ops.Cast(x=step, DstT=dtypes.int64),
            steps_to_live=steps_to_live or 0,
            l2_weight_threshold=-1.0 if l2_weight_threshold is None else l2_weight_threshold,
            name=name,
        )

    def _scatter(self, how: str, keys: Any, values: Any, name: str | None) -> Any:
        if values is None:
            keys, values = keys.indices, keys.values
        scatter = getattr(raw_ops, f"KvResourceScatter{how}")
        updates = convert_to_tensor(values, self._dtype)
        return scatter(resource=self._handle, indices=self._keys(keys), updates=updates, name=name)

    def scatter_update(self, keys: Any, values: Any = None, name: Any = None) -> Any:
        """Sets the rows of `keys`, or of some `IndexedSlices`. New keys get rows, unfiltered."""
        return self._scatter("Update", keys, values, name)

    def scatter_add(self, keys: Any, values: Any = None, name: Any = None) -> Any:
        """As `scatter_update`, but adds."""
        return self._scatter("Add", keys, values, name)

    def scatter_sub(self, keys: Any, values: Any = None, name: Any = None) -> Any:
        """As `scatter_update`, but subtracts."""
        return self._scatter("Sub", keys, values, name)

    def scatter_mul(self, keys: Any, values: Any = None, name: Any = None) -> Any:
        """As `scatter_update`, but multiplies."""
        return self._scatter("Mul", keys, values, name)

    def scatter_div(self, keys: Any, values: Any = None, name: Any = None) -> Any:
        """As `scatter_update`, but divides."""
        return self._scatter("Div", keys, values, name)

    value = read_value = read_value_no_copy = initialized_value = numpy = _no_dense_value
    assign = assign_add = assign_sub = load = gather_nd = eval = _update = _no_dense_value
    __getitem__ = __iter__ = __array__ = __reduce__ = _no_dense_value

    def __bool__(self) -> bool:
        return True

    def _compares_elements(self) -> bool:
        return False

    def __repr__(self) -> str:
        rows = f"{self._key_dtype.name} -> {self._dtype.name}{self._shape.as_list()}"
        return f"<tenon.{type(self).__name__} {self.name!r} {rows}>"

    # Slots.

    def _new_slot(self, label: str, initial: Tensor, shape: TensorShape) -> Self:
        name = f"{self._shared_name}{self._SLOT_INFIX}{label}"
        slot = type(self)(name, initial, shape, self._key_dtype, self._attrs, False, primary=self)
        self._slot_tables[label] = slot
        return slot

    def _claim_slot(self, optimizer: weakref.ref[Any], label: str, first: float) -> Self:
        """An optimizer's slot: one that a restore has brought, unless another optimizer has it."""
        for name in itertools.chain([label], (f"{label}_{i}" for i in itertools.count(1))):
            if name not in self._claims or self._claims[name]() is None:
                break
        was_used = name in self._claims
        self._claims[name] = optimizer
        with context.init_scope():
            if name not in self._slot_tables:
                return self._new_slot(
                    name, initial_rows(first, 1, self._shape, self._dtype), self._shape
                )
            slot = self._slot_tables[name]
            if was_used and context.executing_eagerly():
                slot.scatter_update(slot._all_keys(), first)
        return slot

    def _all_keys(self) -> Tensor:
        raise NotImplementedError

    # Checkpoints.

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {}

    def _checkpoint_items(self, key: str, stored: Stored | None, kind: str = "full") -> list[Item]:
        """By name a slot is a variable like any other. By object, it goes with its table."""
        items = [(key, self._handle, self._checkpoint_spec())]
        if "/.ATTRIBUTES/" not in key or kind == "export":
            return items
        prefix = key + self._SLOT_INFIX
        if stored is not None and isinstance(self._handle, EagerTensor):
            self._add_stored_slots(prefix, stored)
        for label, slot in self._slot_tables.items():
            if stored is None or any(_is_entry_of(prefix + label, name) for name in stored):
                items.append((prefix + label, slot._handle, self._checkpoint_spec()))
        return items

    def _checkpoint_spec(self) -> str:
        return ""

    def _add_stored_slots(self, prefix: str, stored: Stored) -> None:
        for name, (dtype, dims) in stored.items():
            if not (name.startswith(prefix) and name.endswith(INITIAL_VALUES)):
                continue
            label = name[len(prefix) : -len(INITIAL_VALUES)].removesuffix("/part_0")
            if label not in self._slot_tables and "part_" not in label.rpartition("/")[2]:
                with context.init_scope():
                    shape = TensorShape(dims[1:])
                    self._new_slot(label, initial_rows(0, 1, shape, dtypes.as_dtype(dtype)), shape)

    def _creation_ops(self) -> list[Any]:
        """What a session must run before a restore. They leave a table that exists as it is."""
        return [self._creation, *(slot._creation for slot in self._slot_tables.values())]

    def _restore_op(self, prefix: Tensor, key: str) -> Any:
        with after(self._creation):
            return self._import_op(self._handle, prefix, key)

    def _import_op(self, handle: Tensor, prefix: Tensor, key: str) -> Any:
        return raw_ops.KvResourceImportV3(
            prefix=prefix,
            resource_self=handle,
            tensor_names=key,
            empty_key=self._empty_key(),
            dtype=self._dtype,
            shape=self._shape,
            **{name: value for name, value in self._attrs.items() if name.startswith("partition_")},
        )


def _is_entry_of(table: str, name: str) -> bool:
    return name.startswith((f"{table}-", f"{table}/part_0-"))


class Parted:
    """A table in several parts, each of which has some of the keys."""

    _variable_list: list[Any]

    def _owners(self, keys: Tensor) -> Tensor:
        """The part that has each key, as int32."""
        raise NotImplementedError

    def _split(self, keys: Any) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The keys as a tensor, the owner of each in order, and each part's keys."""
        keys = self._variable_list[0]._keys(keys)
        flat = raw_ops.Reshape(tensor=keys, shape=[-1])
        owners = self._owners(flat)
        return keys, owners, self._share(flat, owners)

    def _share(self, values: Tensor, owners: Tensor) -> list[Tensor]:
        count = len(self._variable_list)
        return list(raw_ops.DynamicPartition(data=values, partitions=owners, num_partitions=count))

    def _share_per_key(self, values: Any, keys: Tensor, owners: Tensor) -> list[Any]:
        """Shares out what has an entry for each key. Every part gets a scalar or None."""
        if values is None or (values := convert_to_tensor(values)).shape.rank == 0:
            return [values] * len(self._variable_list)
        rest = raw_ops.Shape(input=values)[raw_ops.Rank(input=keys) :]
        flat = raw_ops.ConcatV2(values=[raw_ops.Shape(input=owners), rest], axis=0)
        return self._share(raw_ops.Reshape(tensor=values, shape=flat), owners)

    def _joined(self, keys: Tensor, owners: Tensor, found: list[Tensor]) -> Tensor:
        """Puts what the parts found back in the order and shape of the keys."""
        places = self._share(
            raw_ops.Range(start=0, limit=raw_ops.Size(input=keys), delta=1), owners
        )
        rows = raw_ops.ParallelDynamicStitch(indices=places, data=found)
        row_shape = found[0].shape[1:]
        dims = [raw_ops.Shape(input=keys), convert_to_tensor(row_shape.as_list(), dtypes.int32)]
        result = raw_ops.Reshape(tensor=rows, shape=raw_ops.ConcatV2(values=dims, axis=0))
        result.set_shape(keys.shape.concatenate(row_shape))
        return result

    def _gathered(self, method: str, keys: Any) -> Tensor:
        keys, owners, shares = self._split(keys)
        found = [getattr(part, method)(own) for part, own in zip(self._variable_list, shares)]
        return self._joined(keys, owners, found)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._variable_list)

    def __len__(self) -> int:
        return len(self._variable_list)

    @property
    def trainable_variables(self) -> list[Any]:
        """The parts, if they are trainable."""
        return [part for part in self if part.trainable]

    @property
    def initializer(self) -> Any:
        """The operation that initialises every part, in a graph."""
        return grouped([part.initializer for part in self])

    def size(self, name: str | None = None) -> Tensor:
        """Returns the number of keys that have a row."""
        return raw_ops.AddN(inputs=[part.size() for part in self], name=name)

    def remove(self, keys: Any, name: str | None = None) -> Tensor:
        """Removes keys, with their slots, and returns how many had a row."""
        removed = [part.remove(own) for part, own in zip(self, self._split(keys)[2])]
        return raw_ops.AddN(inputs=removed, name=name)

    def evict(self, *args: Any, name: str | None = None, **kwargs: Any) -> Tensor:
        """Evicts from every part, and returns how many rows went."""
        return raw_ops.AddN(inputs=[part.evict(*args, **kwargs) for part in self], name=name)

    def _scatter(self, how: str, keys: Any, values: Any, name: str | None) -> Any:
        if values is None:
            keys, values = keys.indices, keys.values
        first = self._variable_list[0]
        keys, owners, shares = self._split(keys)
        values = convert_to_tensor(values, first.dtype)
        if values.shape.rank != 0:
            values.shape.assert_is_compatible_with(keys.shape.concatenate(first.shape))
        rows = self._share_per_key(values, keys, owners)
        return grouped(
            [part._scatter(how, k, v, None) for part, k, v in zip(self, shares, rows)], name
        )

    scatter_update, scatter_add = Table.scatter_update, Table.scatter_add
    scatter_sub, scatter_mul, scatter_div = Table.scatter_sub, Table.scatter_mul, Table.scatter_div

    def _checkpoint_items(self, key: str, stored: Stored | None, kind: str = "full") -> list[Item]:
        return [item for part in self for item in part._checkpoint_items(key, stored, kind)]

    def _creation_ops(self) -> list[Any]:
        return [op for part in self for op in part._creation_ops()]

    def _restore_op(self, prefix: Tensor, key: str) -> Any:
        return grouped([part._restore_op(prefix, key) for part in self])
