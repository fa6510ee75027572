"""The objects that can be reached from a root, and the keys that a checkpoint gives their state."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tenon import _native
from tenon._core.trackable import Trackable
from tenon._core.variable import Variable
from tenon._train import saveable as saveables
from tenon._train.saveable import SaveableObject

Children = Callable[[Trackable], Mapping[str, Trackable]]

VARIABLE_VALUE = "VARIABLE_VALUE"
TABLE = "table"


def checkpoint_children(trackable: Trackable) -> Mapping[str, Trackable]:
    """Returns those that a checkpoint follows."""
    return trackable._trackable_children()


def attributes_of(trackable: Any) -> list[str]:
    """Returns the names of the state that the object itself holds."""
    if hasattr(trackable, "_checkpoint_items") or saveables.is_table(trackable):
        return [TABLE]
    if isinstance(trackable, Variable):
        return [VARIABLE_VALUE]
    if hasattr(trackable, "_gather_saveables_for_checkpoint"):
        return list(trackable._gather_saveables_for_checkpoint())
    return list(trackable._serialize_to_tensors())


def saveables_of(trackable: Any, keys: Mapping[str, str]) -> list[SaveableObject]:
    """Takes the key of each of its attributes."""
    if not keys:
        return []
    if hasattr(trackable, "_checkpoint_items"):
        return [saveables.ResourceSaveable(trackable, keys[TABLE])]
    if saveables.is_table(trackable):
        return [saveables.TableSaveable(trackable, keys[TABLE])]
    if isinstance(trackable, Variable):
        return [saveables.VariableSaveable(trackable, "", keys[VARIABLE_VALUE])]
    if hasattr(trackable, "_gather_saveables_for_checkpoint"):
        factories = trackable._gather_saveables_for_checkpoint()
        return [saveables.from_factory(factories[name], key) for name, key in keys.items()]
    return [saveables.TrackableSaveable(trackable, keys, min(keys.values()))]


def slots_of(trackable: Any) -> Iterable[tuple[Any, str, Any]]:
    """For an optimizer, returns each slot with its variable and its name before it."""
    return trackable._slot_variables() if hasattr(trackable, "_slot_variables") else ()


@dataclasses.dataclass(frozen=True)
class ObjectGraph:
    """Objects in the order of their nodes, with the keys of their attributes."""

    objects: list[Trackable]
    keys: list[dict[str, str]]
    serialized: bytes  # A TrackableObjectGraph.

    @classmethod
    def of(
        cls, root: Trackable, children_of: Children = checkpoint_children, with_slots: bool = True
    ) -> "ObjectGraph":
        """Walks from `root`. The core numbers the objects and names the keys."""
        found, numbers = [root], {id(root): 0}

        def number(trackable: Trackable) -> int:
            if numbers.setdefault(id(trackable), len(found)) == len(found):
                found.append(trackable)
            return numbers[id(trackable)]

        edges = [
            (parent, name, number(child))
            for parent, trackable in enumerate(found)
            for name, child in children_of(trackable).items()
        ]
        reachable = dict(numbers)
        slots = [
            (optimizer, reachable[id(variable)], name, number(slot))
            for optimizer, trackable in enumerate(list(found))
            for variable, name, slot in slots_of(trackable)
            if with_slots and id(variable) in reachable
        ]
        values = [
            (index, name, trackable._shared_name if isinstance(trackable, Variable) else "")
            for index, trackable in enumerate(found)
            for name in attributes_of(trackable)
        ]
        ids, keys, serialized = _native.lay_out_objects(len(found), edges, slots, values)
        graph = cls(list(found), [{} for _ in found], serialized)
        for node, trackable in zip(ids, found):
            graph.objects[node] = trackable
        for (index, name, _), key in zip(values, keys):
            graph.keys[ids[index]][name] = key
        return graph

    def saveables(self) -> list[SaveableObject]:
        """Returns all the state."""
        return [each for pair in zip(self.objects, self.keys) for each in saveables_of(*pair)]
