"""What a checkpoint stores: the one protocol behind Saver, Checkpoint and SavedModels."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

from tenon import dtypes, raw_ops
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable

SaveKind = Literal["full", "export", "incremental"]
# A key, a resource handle, and a slice.
HandleItem = tuple[str, Tensor, str]


class SaveSpec:
    """One tensor that a checkpoint stores.

    Args:
        tensor: The value, or a function that gives it for each save. A function needs `dtype` and
            `device` too.
        slice_spec: Which part of the whole it is, such as "10 2 0,4:-". Empty for the whole.
        name: Its key.
    """

    def __init__(
        self,
        tensor: Any,
        slice_spec: str,
        name: str,
        dtype: Any = None,
        device: str | None = None,
    ) -> None:
        self._tensor, self.slice_spec, self.name = tensor, slice_spec, name
        if callable(tensor):
            if dtype is None or device is None:
                raise AssertionError("a SaveSpec whose tensor is a function needs dtype and device")
            self.dtype, self.device = dtypes.as_dtype(dtype), device
        else:
            self.dtype = dtypes.as_dtype(tensor.dtype)
            self.device = getattr(tensor, "device", "") if device is None else device

    @property
    def tensor(self) -> Any:
        """The value to save."""
        return self._tensor() if callable(self._tensor) else self._tensor


class SaveableObject:
    """State that a Saver stores as some tensors. A subclass implements `restore`.

    Args:
        op: What produces the state, which tells one saveable from another.
        specs: The tensors.
        name: The name of the whole.
    """

    def __init__(self, op: Any, specs: Sequence[SaveSpec], name: str) -> None:
        self.op, self.specs, self.name = op, specs, name

    @property
    def device(self) -> str:
        """The device of its tensors."""
        return self.specs[0].device if self.specs else ""

    def restore(self, restored_tensors: Sequence[Any], restored_shapes: Any) -> Any:
        """Takes back the tensors, in the order of `specs`. In a graph, returns the op that does."""
        raise ValueError(f"{type(self).__name__} does not implement restore()")


def handle_items(
    saveable: SaveableObject, stored_names: Collection[str] | None, kind: SaveKind = "full"
) -> list[HandleItem] | None:
    """Returns the resources by which the core saves and restores it, if it has any.

    That needs no copy, and a restore is then all or nothing. `stored_names` is None when saving.
    """
    if isinstance(saveable, VariableSaveable):
        handle = saveable.variable.handle
        if handle.dtype is dtypes.resource:
            return [(saveable.name, handle, saveable.specs[0].slice_spec)]
    elif isinstance(saveable, TableSaveable):
        return [(saveable.name, saveable.handle, "")]
    elif isinstance(saveable, ResourceSaveable):
        return list(saveable.op._checkpoint_items(saveable.name, stored_names, kind))
    return None


class VariableSaveable(SaveableObject):
    """A variable, or with `slice_spec` one part of a partitioned variable."""

    def __init__(self, variable: Variable, slice_spec: str, name: str) -> None:
        self.variable = variable
        dtype = variable.dtype.base_dtype
        spec = SaveSpec(self._read, slice_spec, name, dtype, variable.device or "")
        super().__init__(variable, [spec], name)

    def _read(self) -> Tensor:
        handle = self.variable.handle
        if handle.dtype is not dtypes.resource:
            return handle
        return raw_ops.ReadVariableOp(resource=handle, dtype=self.variable.dtype)

    def restore(self, restored_tensors: Sequence[Any], restored_shapes: Any) -> Any:
        handle, value = self.variable.handle, restored_tensors[0]
        shape: TensorShape = self.variable.shape
        if restored_shapes is not None:
            value = raw_ops.Reshape(tensor=value, shape=restored_shapes[0])
        if handle.dtype is not dtypes.resource:
            return raw_ops.Assign(ref=handle, value=value, validate_shape=shape.is_fully_defined())
        if not self.specs[0].slice_spec:
            value = raw_ops.EnsureShape(input=value, shape=shape)
        return raw_ops.AssignVariableOp(resource=handle, value=value)


class TableSaveable(SaveableObject):
    """A mutable hash table, as `<name>-keys` and `<name>-values`."""

    def __init__(self, table: Any, name: str) -> None:
        self.handle: Tensor = table.resource_handle
        self._dtypes = table.key_dtype, table.value_dtype
        self._exported: Any = None
        parts = zip(("-keys", "-values"), (self._keys, self._values), self._dtypes)
        device = self.handle.device or ""
        specs = [SaveSpec(read, "", name + end, dtype, device) for end, read, dtype in parts]
        super().__init__(table, specs, name)

    # Both come from one export, so that they agree.
    def _keys(self) -> Any:
        self._exported = raw_ops.LookupTableExportV2(
            table_handle=self.handle, Tkeys=self._dtypes[0], Tvalues=self._dtypes[1]
        )
        return self._exported[0]

    def _values(self) -> Any:
        if self._exported is None:
            self._keys()
        exported, self._exported = self._exported, None
        return exported[1]

    def restore(self, restored_tensors: Sequence[Any], restored_shapes: Any) -> Any:
        keys, values = restored_tensors
        return raw_ops.LookupTableImportV2(table_handle=self.handle, keys=keys, values=values)


class ResourceSaveable(SaveableObject):
    """An object whose resources write and read their own entries, as embedding tables do.

    Its `_checkpoint_items(key, stored_names, kind)` lists them, and its `_restore_op(prefix, key)`
    restores them within a graph.
    """

    def __init__(self, resource: Any, name: str) -> None:
        super().__init__(resource, [], name)


class TrackableSaveable(SaveableObject):
    """What a trackable's `_serialize_to_tensors` gives. `keys` has a key for each name."""

    def __init__(self, trackable: Any, keys: Mapping[str, str], name: str) -> None:
        tensors = trackable._serialize_to_tensors()
        self._names = list(keys)
        super().__init__(
            trackable, [SaveSpec(tensors[n], "", key) for n, key in keys.items()], name
        )

    def restore(self, restored_tensors: Sequence[Any], restored_shapes: Any) -> Any:
        return self.op._restore_from_tensors(dict(zip(self._names, restored_tensors)))


def is_table(item: Any) -> bool:
    """Returns whether it is a mutable hash table."""
    return hasattr(item, "_checkpoint_handle")


def from_factory(factory: Callable[..., Any] | Any, name: str) -> SaveableObject:
    """Takes a value of a trackable's `_gather_saveables_for_checkpoint`."""
    made = factory(name=name) if callable(factory) else factory
    return VariableSaveable(made, "", name) if isinstance(made, Variable) else made
