"""Nested lists, tuples, mappings and attrs objects, whose leaves are anything else."""

import collections
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any

from tenon._core.composite import CompositeTensor
from tenon._core.specs import TensorSpec, TypeSpec

_LEAF, _SEQUENCE, _MAPPING, _ATTRS, _COMPOSITE, _SPEC = range(6)
_MAX_CACHED_TYPES = 1024


class _Kinds(dict[type, int]):
    """Remembers each class's kind, since checks against abstract classes are slow."""

    def __missing__(self, cls: type) -> int:
        if issubclass(cls, CompositeTensor):
            kind = _COMPOSITE
        elif issubclass(cls, TypeSpec):
            kind = _LEAF if issubclass(cls, TensorSpec) else _SPEC
        elif issubclass(cls, Mapping):
            kind = _MAPPING
        elif hasattr(cls, "__attrs_attrs__"):
            kind = _ATTRS
        elif issubclass(cls, str | bytes | bytearray):
            kind = _LEAF
        else:
            kind = _SEQUENCE if issubclass(cls, Sequence | MappingView) else _LEAF
        if len(self) >= _MAX_CACHED_TYPES:
            self.clear()
        self[cls] = kind
        return kind


_KINDS = _Kinds()


def plain_type(structure: Any) -> Any:
    """Returns its class, or for a container that a Module tracks, the class that it stands for."""
    cls = type(structure)
    return getattr(cls, "_plain_type", cls)


def is_namedtuple(value: Any) -> bool:
    """Returns whether it is a named tuple."""
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        raise TypeError(f"the keys of a nested mapping must be sortable: {list(mapping)}") from None


def _children(structure: Any, expand_composites: bool) -> Sequence[Any] | None:
    """Returns them in flattening order, or None for a leaf."""
    kind = _KINDS[type(structure)]
    if kind == _LEAF:
        return None
    if kind == _SEQUENCE:
        return structure if isinstance(structure, list | tuple) else list(structure)
    if kind == _MAPPING:
        return [structure[key] for key in _sorted_keys(structure)]
    if kind == _ATTRS:
        return [getattr(structure, field.name) for field in structure.__attrs_attrs__]
    if not expand_composites:
        return None
    if kind == _SPEC:
        return [structure._component_specs]
    return [structure._type_spec._to_components(structure)]


def _keys(structure: Any, count: int) -> Sequence[Any]:
    kind = _KINDS[type(structure)]
    if kind == _MAPPING:
        return _sorted_keys(structure)
    if kind == _ATTRS:
        return [field.name for field in structure.__attrs_attrs__]
    if kind in (_COMPOSITE, _SPEC):
        return [_spec_of(structure).value_type.__name__]
    return structure._fields if is_namedtuple(structure) else range(count)


def _spec_of(value: Any) -> Any:
    return value if isinstance(value, TypeSpec) else value._type_spec


def _rebuild(structure: Any, children: list[Any]) -> Any:
    cls = plain_type(structure)
    if cls is list:
        return children
    kind = _KINDS[cls]
    if kind == _MAPPING:
        by_key = dict(zip(_sorted_keys(structure), children))
        items = {key: by_key[key] for key in structure}
        if isinstance(structure, collections.defaultdict):
            return cls(structure.default_factory, items)
        return items if cls is dict else cls(items)
    if kind in (_COMPOSITE, _SPEC):
        return _spec_of(structure)._from_components(children[0])
    if kind == _ATTRS or is_namedtuple(structure):
        return cls(*children)
    return children if isinstance(structure, range | MappingView) else cls(children)


def is_nested(seq: Any) -> bool:
    """Returns whether it is a structure, not a leaf. Strings, arrays and tensors are leaves."""
    return _KINDS[type(seq)] in (_SEQUENCE, _MAPPING, _ATTRS)


def _add_leaves(children: Sequence[Any], expand_composites: bool, leaves: list[Any]) -> None:
    for child in children:
        if _KINDS[type(child)] == _LEAF or (inner := _children(child, expand_composites)) is None:
            leaves.append(child)
        else:
            _add_leaves(inner, expand_composites, leaves)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """Returns the leaves, depth first. A mapping's values come in the order of their sorted keys.

    With `expand_composites`, a sparse tensor or the like gives the tensors that it is made of.
    """
    leaves: list[Any] = []
    _add_leaves((structure,), expand_composites, leaves)
    return leaves


def flatten_with_tuple_paths(
    structure: Any, expand_composites: bool = False
) -> list[tuple[tuple[Any, ...], Any]]:
    """Returns each leaf after the indices, keys and field names that lead to it."""
    children = _children(structure, expand_composites)
    if children is None:
        return [((), structure)]
    return [
        ((key, *path), leaf)
        for key, child in zip(_keys(structure, len(children)), children)
        for path, leaf in flatten_with_tuple_paths(child, expand_composites)
    ]


def _pack(structure: Any, leaves: Iterator[Any], expand_composites: bool) -> Any:
    children = _children(structure, expand_composites)
    if children is None:
        return next(leaves)
    return _rebuild(structure, [_pack(child, leaves, expand_composites) for child in children])


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """Undoes `flatten`: returns a structure like `structure` with these leaves."""
    if not is_nested(flat_sequence):
        raise TypeError(f"the leaves must be a sequence, not {type(flat_sequence).__name__}")
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ValueError(
            f"the structure {_outline(structure)} has {count} leaves, not {len(flat_sequence)}"
        )
    return _pack(structure, iter(flat_sequence), expand_composites)


def _outline(structure: Any) -> str:
    children = _children(structure, False)
    if children is None:
        return "."
    parts = [_outline(child) for child in children]
    if isinstance(structure, Mapping):
        return "{" + ", ".join(f"{k!r}: {p}" for k, p in zip(_sorted_keys(structure), parts)) + "}"
    return ("[{}]" if isinstance(structure, list) else "({})").format(", ".join(parts))


def _have_like_types(a: Any, b: Any) -> bool:
    if is_namedtuple(a) and is_namedtuple(b):
        return (plain_type(a).__name__, a._fields) == (plain_type(b).__name__, b._fields)
    # A named tuple may stand for a plain one, and any mapping for another.
    return plain_type(a) is plain_type(b) or any(
        isinstance(a, cls) and isinstance(b, cls) for cls in (list, Mapping)
    )


def _compare(a: Any, b: Any, check_types: bool, expand_composites: bool) -> None:
    first, second = _children(a, expand_composites), _children(b, expand_composites)
    if first is None and second is None:
        return
    if first is None or second is None:
        raise ValueError("one has a leaf where the other has a structure")
    if not (is_nested(a) and is_nested(b)):
        if is_nested(a) or is_nested(b):
            raise TypeError("one has a composite tensor where the other has a structure")
        if _spec_of(a).most_specific_common_supertype([_spec_of(b)]) is None:
            raise ValueError(f"{_spec_of(a)!r} is unlike {_spec_of(b)!r}")
    elif check_types:
        if not _have_like_types(a, b):
            raise TypeError(f"{plain_type(a).__name__} is unlike {plain_type(b).__name__}")
        if isinstance(a, Mapping) and set(a) != set(b):
            raise ValueError("their keys differ")
    if len(first) != len(second):
        raise ValueError("their lengths differ")
    for x, y in zip(first, second):
        _compare(x, y, check_types, expand_composites)


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises ValueError if they nest differently, and TypeError if their containers' types do."""
    try:
        _compare(nest1, nest2, check_types, expand_composites)
    except (TypeError, ValueError) as error:
        message = f"the structures {_outline(nest1)} and {_outline(nest2)} differ: {error}"
        raise type(error)(message) from None


def map_structure(func: Callable[..., Any], *structure: Any, **kwargs: bool) -> Any:
    """Calls `func` with the matching leaves of like structures, and nests the results as they are.

    The keywords are `check_types` and `expand_composites`, as for `assert_same_structure`.
    """
    if not callable(func):
        raise TypeError(f"{func!r} is not callable")
    if not structure:
        raise ValueError("there must be at least one structure")
    check_types = kwargs.pop("check_types", True)
    expand = kwargs.pop("expand_composites", False)
    if kwargs:
        raise ValueError(f"the keywords are check_types and expand_composites, not {list(kwargs)}")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand)
    results = [func(*leaves) for leaves in zip(*(flatten(item, expand) for item in structure))]
    return _pack(structure[0], iter(results), expand)
