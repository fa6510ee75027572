"""The keys that a Saver gives to the things in its `var_list`."""

import types
from collections.abc import Iterator, Mapping
from typing import Any

from tenon._core.tensor import Tensor
from tenon._core.trackable import Trackable
from tenon._core.variable import Variable
from tenon._graph.operation import Operation
from tenon._ops.partitioned_variable import PartitionedVariable
from tenon._train import saveable as saveables
from tenon._train.saveable import SaveableObject, VariableSaveable
from tenon._train.variable_defs import variable_of


def _adapt(item: Any) -> Any:
    """Turns a variable's tensor, or the op of an imported table, into what it stands for."""
    op = item.op if isinstance(item, Tensor) and hasattr(item, "op") else item
    if isinstance(op, Operation) and op.type in ("VarHandleOp", "VariableV2", "Variable"):
        return variable_of(op.outputs[0])
    if isinstance(op, Operation) and op.type.startswith("Mutable") and op.type.endswith("V2"):
        dtypes = {name: op.get_attr(name) for name in ("key_dtype", "value_dtype")}
        table = types.SimpleNamespace(resource_handle=op.outputs[0], **dtypes)
        return saveables.TableSaveable(table, op.name)
    return item


def _default_key(item: Any) -> str:
    if not hasattr(item, "_checkpoint_items"):
        if slice_info := getattr(item, "_save_slice_info", None):
            return str(slice_info.full_name)
        if saveables.is_table(item):
            item = item.saveable
    if not isinstance(name := getattr(item, "name", None), str):
        raise TypeError(f"{item!r:.200} is not a variable, a table or a SaveableObject")
    return name.removesuffix(":0") if not isinstance(item, SaveableObject) else name


def _saveables(key: str, item: Any) -> Iterator[SaveableObject]:
    if isinstance(item := _adapt(item), SaveableObject):
        yield item
    elif hasattr(item, "_checkpoint_items"):
        yield saveables.ResourceSaveable(item, key)
    elif isinstance(item, Variable):
        yield VariableSaveable(item, info.spec if (info := item._save_slice_info) else "", key)
    elif isinstance(item, PartitionedVariable | list | tuple):
        yield from _parts(key, list(item))
    elif saveables.is_table(item):
        yield saveables.TableSaveable(item, key)
    elif hasattr(item, "_gather_saveables_for_checkpoint"):
        for attribute, factory in item._gather_saveables_for_checkpoint().items():
            name = key if attribute == "VARIABLE_VALUE" else f"{key}_{attribute}"
            yield saveables.from_factory(factory, name)
    elif isinstance(item, Trackable) and (names := item._serialize_to_tensors()):
        yield saveables.TrackableSaveable(item, {name: key + name for name in names}, key)
    else:
        raise TypeError(f"{item!r:.200} is not a variable, a table or a SaveableObject")


def _parts(key: str, parts: list[Any]) -> Iterator[SaveableObject]:
    wholes = set()
    for index, part in enumerate(parts):
        if hasattr(part, "_checkpoint_items"):
            yield saveables.ResourceSaveable(part, f"{key}/part_{index}")
        elif isinstance(part, SaveableObject):
            yield part
        elif isinstance(part, Variable) and part._save_slice_info:
            wholes.add(part._save_slice_info.full_name)
            yield from _saveables(key, part)
        else:
            raise ValueError(f"the list under {key!r} must hold slices, but has {part!r:.200}")
    if len(wholes) > 1:
        raise ValueError(f"the slices under {key!r} are of several variables: {sorted(wholes)}")


def named_saveables(var_list: Any) -> list[SaveableObject]:
    """Takes a list, or a dict from keys. The result is in order of key."""
    if isinstance(var_list, Mapping):
        if wrong := [key for key in var_list if not isinstance(key, str)]:
            raise TypeError(f"the keys of var_list must be strings, which {wrong[0]!r} is not")
        pairs = list(var_list.items())
    elif isinstance(var_list, list | tuple | set):
        pairs = [(_default_key(item := _adapt(each)), item) for each in _flatten(var_list)]
    else:
        raise TypeError(f"var_list must be a list or a dict, not {type(var_list).__name__}")

    result: list[SaveableObject] = []
    owners: set[int] = set()
    keys: set[tuple[str, str]] = set()
    for key, item in sorted(pairs, key=lambda pair: pair[0]):
        for saveable in _saveables(key, item):
            owner = id(saveable.op if isinstance(saveable, VariableSaveable) else saveable)
            own_keys = {(spec.name, spec.slice_spec) for spec in saveable.specs}
            if shared := own_keys & keys:
                raise ValueError(f"two things to save have the name {min(shared)[0]!r}")
            if owner in owners:
                raise ValueError(f"{saveable.name!r} would be saved under two names")
            owners.add(owner)
            keys |= own_keys
            result.append(saveable)
    return result


def _flatten(items: Any) -> Iterator[Any]:
    for item in items:
        if isinstance(item, list | tuple):
            yield from _flatten(item)
        else:
            yield item
