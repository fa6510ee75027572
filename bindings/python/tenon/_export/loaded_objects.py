"""What stands for a saved object, whose class is not saved."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from tenon._core import context, convert
from tenon._core.resources import TrackableResource
from tenon._core.trackable import AutoTrackable
from tenon._core.variable import Variable
from tenon._graph import call_types
from tenon._graph.concrete_function import ConcreteFunction
from tenon._train.saveable import SaveableObject, SaveSpec


class LoadedObject(AutoTrackable):
    """It has the saved object's variables, functions and other children as attributes."""


class CallableObject(LoadedObject):
    """One whose `__call__` was saved."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class LoadedOptimizer(LoadedObject):
    """An optimizer's state, without its rule."""

    def __init__(self) -> None:
        vars(self)["_self_slots"] = {}

    def _slot_variables(self) -> Iterator[tuple[Variable, str, Variable]]:
        yield from vars(self)["_self_slots"].values()

    def _add_slot(self, variable: Variable, name: str, slot: Variable) -> None:
        vars(self)["_self_slots"][id(variable), name] = variable, name, slot

    def _slot_to_restore(self, variable: Variable, name: str) -> Variable | None:
        found = vars(self)["_self_slots"].get((id(variable), name))
        return None if found is None else found[2]

    def get_slot(self, var: Variable, slot_name: str) -> Variable:
        """Returns the slot of that name that goes with `var`. Raises KeyError if there is none."""
        if (slot := self._slot_to_restore(var, slot_name)) is None:
            raise KeyError(f"{var.name} has no slot {slot_name!r}")
        return slot

    def get_slot_names(self) -> list[str]:
        """Returns the names of the slots."""
        return sorted({name for _, name, _ in self._slot_variables()})


class LoadedResource(TrackableResource):
    """A table or another resource. The saved functions that made it are its attributes."""


def call_flat(function: Any, *tensors: Any) -> Any:
    """Calls a loaded function's only trace."""
    if not isinstance(function, ConcreteFunction):
        function = function.concrete_functions[0]
    inputs = call_types.Inputs()
    inputs.tensors = [convert.convert_to_tensor(tensor) for tensor in tensors]
    return function._call_with(inputs)


class _FunctionSaveable(SaveableObject):
    """State that two saved functions give and take, under keys that start with `name`."""

    def __init__(self, save: Any, restore: Any, name: str) -> None:
        self._restore = restore
        saved, is_eager = call_flat(save, name), context.executing_eagerly()
        # In a function the keys have no values, and a checkpoint needs them now.
        with context.init_scope():
            named = saved if is_eager else call_flat(save, name)
        specs = [
            SaveSpec(each["tensor"], *(key[f].numpy().decode() for f in ("slice_spec", "name")))
            for each, key in zip(saved, named)
        ]
        super().__init__(self, specs, name)

    def restore(self, restored_tensors: Any, restored_shapes: Any) -> Any:
        return call_flat(self._restore, *restored_tensors)


def add_saveables(trackable: Any, functions: Mapping[str, tuple[Any, Any]]) -> None:
    """Lets checkpoints reach the object's own state through its save and restore functions."""
    factories = {
        name: functools.partial(_FunctionSaveable, *pair) for name, pair in functions.items()
    }
    vars(trackable)["_gather_saveables_for_checkpoint"] = lambda: factories


def add_own_tensors(trackable: Any, save: Any, restore: Any) -> None:
    """The same, for an object that had `_serialize_to_tensors`."""
    vars(trackable).update(
        _serialize_to_tensors=lambda: call_flat(save),
        _restore_from_tensors=lambda tensors: call_flat(
            restore, *map(tensors.get, sorted(tensors))
        ),
    )
