"""Objects whose named children form the graph that checkpoints and SavedModels store."""

import collections
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex, TypeVar

from tenon._core import nest

AttachHook = Callable[["Trackable"], None]
_Class = TypeVar("_Class", bound=type)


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


class _View(_Container):
    """Stands for a list or dict, so that a change to either is a change to both.

    It also holds a copy of the items, since code written in C reads those without asking.
    """

    _original: Any

    def _refresh(self) -> None:
        """Wraps what is new in the original, and brings the copy up to date."""
        raise NotImplementedError


def _forwarding(direct: str, readers: str, writers: str) -> Callable[[_Class], _Class]:
    """Gives a `_View` the original's methods. The `direct` ones must take constant time."""

    def forward(name: str) -> Callable[..., Any]:
        before, after = name in readers.split(), name in writers.split()

        def method(self: _View, /, *args: Any, **kwargs: Any) -> Any:
            if before:
                self._refresh()
            result = getattr(self._original, name)(*args, **kwargs)
            if after:
                self._refresh()
            return self if after and result is self._original else result

        return method

    def decorate(cls: _Class) -> _Class:
        for name in f"{direct} {readers} {writers}".split():
            setattr(cls, name, forward(name))
        return cls

    return decorate


def _are_same(first: Iterable[Any], second: Iterable[Any]) -> bool:
    return all(map(operator.is_, first, second))


@_forwarding(
    direct="__len__ __getitem__ __contains__ __repr__ index count",
    readers="__iter__ __reversed__ __eq__ __ne__ __add__ __mul__ __rmul__ copy",
    writers="__delitem__ __iadd__ __imul__ clear extend insert pop remove reverse sort",
)
class ListWrapper(_View, list[Any]):
    """A list whose children are named by their indices."""

    _plain_type = list

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._original = values if isinstance(values, list) else list(values)
        self._refresh()

    def _is_as_long(self) -> bool:
        return list.__len__(self) == len(self._original)

    def _refresh(self) -> None:
        if not (self._is_as_long() and _are_same(list.__iter__(self), self._original)):
            self._original[:] = map(wrap, self._original)
            list.__setitem__(self, slice(None), self._original)
            self._changed()

    def _named_items(self) -> Iterable[tuple[Any, Any]]:
        return ((str(index), item) for index, item in enumerate(self))

    def append(self, value: Any) -> None:
        if not self._is_as_long():
            self._refresh()
        self._original.append(value := wrap(value))
        list.append(self, value)
        if isinstance(value, Trackable):
            self._attached(str(len(self) - 1), value)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, slice) or not self._is_as_long():
            self._original[key] = value
            self._refresh()
        else:
            self._original[key] = value = wrap(value)
            list.__setitem__(self, key, value)
            self._changed()

    def __radd__(self, other: Any) -> Any:
        return other + self._original

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return type(self), (), None, iter(self)


@_forwarding(
    direct="__len__ __getitem__ __contains__ __repr__ get",
    readers="__iter__ __reversed__ __eq__ __ne__ __or__ __ror__ copy items keys values",
    writers="__delitem__ __ior__ clear pop popitem update",
)
class DictWrapper(_View, dict[Any, Any]):
    """A dict whose children are named by their keys."""

    _plain_type: Any = dict

    def __init__(self, values: Any = (), /, **kwargs: Any) -> None:
        is_plain = type(values) is self._plain_type and not kwargs
        self._original = values if is_plain else self._plain_type(values, **kwargs)
        self._refresh()

    def _refresh(self) -> None:
        original, plain = self._original, self._plain_type
        if not (
            dict.__len__(self) == len(original)
            and _are_same(dict.keys(self), original)
            and _are_same(dict.values(self), original.values())
        ):
            plain.clear(self)
            for key, value in list(original.items()):
                original[key] = value = wrap(value)
                plain.__setitem__(self, key, value)
            self._changed()

    def _named_items(self) -> Iterable[tuple[Any, Any]]:
        return self.items()

    def __setitem__(self, key: Any, value: Any) -> None:
        self._original[key] = value = wrap(value)
        self._plain_type.__setitem__(self, key, value)
        if isinstance(value, Trackable):
            self._attached(key, value)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return type(self), (), None, None, iter(self.items())


@_forwarding(direct="", readers="", writers="move_to_end")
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
    """Returns a tracking view of a list, a dict, or a tuple that could hold a trackable.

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
