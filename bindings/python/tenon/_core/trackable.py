"""Objects whose named children form the graph that checkpoints and SavedModels store."""

import collections
import functools
from collections.abc import Callable, Iterable
from typing import Any, Self, SupportsIndex

from tenon._core import nest

AttachHook = Callable[["Trackable"], None]


class Trackable:
    """A node of the object graph. It needs no `__init__`, so subclasses need call none."""

    def _own(self, name: str) -> dict[str, Any]:
        table: dict[str, Any] = vars(self).setdefault(name, {})
        return table

    def _trackable_children(
        self, save_type: str = "checkpoint", **kwargs: Any
    ) -> dict[str, "Trackable"]:
        """Returns the children by name, in the order in which they were first attached."""
        return dict(vars(self).get("_self_children", ()))

    def _lookup_dependency(self, name: str) -> "Trackable | None":
        """Returns the child of that name, if there is one."""
        return self._trackable_children().get(name)

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        """Attaches a child, and returns it."""
        if not isinstance(trackable, Trackable):
            raise TypeError(f"{type(trackable).__name__} is not trackable")
        children = self._own("_self_children")
        if not overwrite and children.get(name, trackable) is not trackable:
            raise ValueError(f"another object is already tracked as {name!r}")
        children[name] = trackable
        self._attached(name, trackable)
        return trackable

    def _when_attached(self, name: str, hook: AttachHook) -> None:
        """Calls `hook(child)` once, when a child of that name is next attached.

        That is how a restored value waits for an object that does not exist yet.
        """
        self._own("_self_hooks").setdefault(name, []).append(hook)

    def _attached(self, name: str, child: "Trackable") -> None:
        if hooks := vars(self).get("_self_hooks"):
            for hook in hooks.pop(name, ()):
                hook(child)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        """Returns the state that this object itself holds, by attribute name."""
        return {}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        """Takes back what `_serialize_to_tensors` gave. In a graph, returns the op that does."""
        return None


class AutoTrackable(Trackable):
    """Its children are its attributes: trackables, and lists, tuples and dicts, which it wraps."""

    def __setattr__(self, name: str, value: Any) -> None:
        value = wrap(value)
        if isinstance(value, Trackable):
            self._track_trackable(value, name, overwrite=True)
        else:
            vars(self).get("_self_children", {}).pop(name, None)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        vars(self).get("_self_children", {}).pop(name, None)


class NoDependency:
    """Assigning `NoDependency(value)` to an attribute stores a container without wrapping it."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Container(Trackable):
    _plain_type: type

    def _named_items(self) -> Iterable[tuple[Any, Any]]:
        raise NotImplementedError

    def _trackable_children(
        self, save_type: str = "checkpoint", **kwargs: Any
    ) -> dict[str, Trackable]:
        children = {name: item for name, item in self._named_items() if isinstance(item, Trackable)}
        for name in children:
            if not isinstance(name, str):
                raise ValueError(f"a tracked dict's keys must be strings, which {name!r} is not")
        return children

    def _changed(self) -> None:
        if vars(self).get("_self_hooks"):
            for name, item in list(self._named_items()):
                if isinstance(item, Trackable):
                    self._attached(name, item)


class ListWrapper(_Container, list[Any]):
    """A list whose children are named by their indices."""

    _plain_type = list

    def __init__(self, values: Iterable[Any] = ()) -> None:
        super().__init__(map(wrap, values))

    def _named_items(self) -> Iterable[tuple[Any, Any]]:
        return ((str(index), item) for index, item in enumerate(self))

    def append(self, value: Any) -> None:
        super().append(value := wrap(value))
        if isinstance(value, Trackable):
            self._attached(str(len(self) - 1), value)

    def extend(self, values: Iterable[Any]) -> None:
        for value in list(values):
            self.append(value)

    def insert(self, index: SupportsIndex, value: Any) -> None:
        super().insert(index, wrap(value))
        self._changed()

    def __iadd__(self, values: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.extend(values)
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, map(wrap, value) if isinstance(key, slice) else wrap(value))
        self._changed()


class DictWrapper(_Container, dict[Any, Any]):
    """A dict whose children are named by their keys."""

    _plain_type: type = dict

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.update(*args, **kwargs)

    def _named_items(self) -> Iterable[tuple[Any, Any]]:
        return self.items()

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value := wrap(value))
        if isinstance(value, Trackable):
            self._attached(key, value)

    def update(self, /, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self


class OrderedDictWrapper(DictWrapper, collections.OrderedDict[Any, Any]):
    """An OrderedDict whose children are named by their keys."""

    _plain_type = collections.OrderedDict


class TupleWrapper(_Container, tuple[Any, ...]):
    """A tuple whose children are named by their indices, and by their fields if it has any."""

    _plain_type = tuple

    def _named_items(self) -> Iterable[tuple[Any, Any]]:
        yield from zip(getattr(self, "_fields", ()), self)
        yield from ((str(index), item) for index, item in enumerate(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return _wrap_tuple, (self._plain_type, tuple(self))


@functools.cache
def _tuple_wrapper_type(cls: type) -> Any:
    return (
        TupleWrapper
        if cls is tuple
        else type(cls.__name__, (cls, TupleWrapper), {"_plain_type": cls})
    )


def _wrap_tuple(cls: type, items: Iterable[Any]) -> Any:
    return tuple.__new__(_tuple_wrapper_type(cls), items)


def wrap(value: Any) -> Any:
    """Returns a tracking copy of a list, a dict, or a tuple that could hold a trackable.

    Anything else comes back as it is.
    """
    if isinstance(value, Trackable):
        return value
    if isinstance(value, NoDependency):
        return value.value
    if isinstance(value, list):
        return ListWrapper(value)
    if type(value) is dict:
        return DictWrapper(value)
    if type(value) is collections.OrderedDict:
        return OrderedDictWrapper(value)
    if type(value) is tuple or nest.is_namedtuple(value):
        items = [wrap(item) for item in value]
        if any(isinstance(item, Trackable) for item in items):
            return _wrap_tuple(type(value), items)
    return value
