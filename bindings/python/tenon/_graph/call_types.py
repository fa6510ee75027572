"""The types of a function's arguments, which decide whether a trace can be used again."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tenon import dtypes
from tenon._core import convert, nest
from tenon._core.composite import CompositeTensor
from tenon._core.operators import Operators
from tenon._core.shapes import TensorShape, as_shape
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable

# Compared by value, and kept alive by the traces that saw them. Other objects are held weakly.
_LITERALS = (int, float, complex, str, bytes, range, type(None), dtypes.DType, TensorShape)
_SPEC, _NAN = object(), object()

Path = tuple[Any, ...]


class VariableSpec(TypeSpec):
    """A variable that is passed to a function. Arguments with one `alias_id` are one variable."""

    def __init__(
        self,
        shape: Any,
        dtype: Any = dtypes.float32,
        trainable: bool = True,
        alias_id: int | None = None,
    ) -> None:
        self.shape = as_shape(shape)
        self.dtype = dtypes.as_dtype(dtype)
        self.trainable = trainable
        self.alias_id = alias_id

    @property
    def value_type(self) -> type:
        """The class `Variable`."""
        return Variable

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.trainable, self.alias_id

    def __repr__(self) -> str:
        return (
            f"VariableSpec(shape={self.shape}, dtype={self.dtype!r}, "
            f"trainable={self.trainable}, alias_id={self.alias_id})"
        )

    @property
    def _component_specs(self) -> Any:
        return [TensorSpec([], dtypes.resource)]

    def _to_components(self, value: Any) -> Any:
        return [value.handle]

    def _from_components(self, components: Any) -> Any:
        return Variable.from_handle(components[0], self.shape, self.dtype, trainable=self.trainable)


class UnknownArgument:
    """Stands in a signature for a Python object that the trace does not keep alive."""

    def __init__(self, value: Any = None) -> None:
        self._key = None if value is None else object_key(value)

    def matches(self, value: Any) -> bool:
        """Returns whether `value` is the traced object. A loaded function takes any."""
        return self._key is None or self._key == object_key(value)

    def __repr__(self) -> str:
        return "UnknownArgument()"


class _WeakKey:
    """Compares as its object does while that lives, and afterwards is equal only to itself."""

    def __init__(self, value: Any, by_identity: bool) -> None:
        self.reference = weakref.ref(value)
        self._by_identity = by_identity
        self._hash = id(value) if by_identity else hash(value)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _WeakKey):
            return False
        mine, theirs = self.reference(), other.reference()
        if mine is None or theirs is None:
            return self is other
        return mine is theirs or (not self._by_identity and bool(mine == theirs))


def object_key(value: Any) -> Any:
    """Returns what stands for a Python argument in the key of a trace."""
    if isinstance(value, dtypes.DType | TensorShape | range):
        return type(value), repr(value)  # They would equal a number, None or a long sequence.
    if isinstance(value, _LITERALS):
        return _NAN if value != value else value
    by_identity = isinstance(value, Operators)
    try:
        by_identity or hash(value)
    except TypeError:
        raise TypeError(
            f"a traced function cannot tell one {type(value).__name__} from another, since it is "
            "not hashable. Pass tensors, hashable objects, or lists, tuples and dicts of those."
        ) from None
    # Each mention of a method makes a new object, which a weak key would lose at once.
    if hasattr(value, "__func__") and hasattr(value, "__self__"):
        return object_key(value.__func__), object_key(value.__self__)
    return _WeakKey(value, by_identity) if type(value).__weakrefoffset__ else value


def _is_structure(value: Any) -> bool:
    return isinstance(value, tuple | list | Mapping) or hasattr(type(value), "__attrs_attrs__")


def _items(structure: Any) -> list[tuple[Any, Any]]:
    children = nest._children(structure, False) or ()
    return list(zip(nest._keys(structure, len(children)), children))


def map_leaves(function: Callable[[Path, Any], Any], structure: Any, path: Path = ()) -> Any:
    """Returns a copy of the structure with `function(path, leaf)` in place of each leaf."""
    if not _is_structure(structure):
        return function(path, structure)
    children = [map_leaves(function, child, (*path, key)) for key, child in _items(structure)]
    return nest._rebuild(structure, children)


def has_spec(value: Any) -> bool:
    """Returns whether it becomes an input of the function, and not a constant of the trace."""
    if isinstance(value, Variable):
        return not value._is_growing_table  # Each table gets a trace of its own.
    return isinstance(value, Tensor | CompositeTensor | TypeSpec) or (
        hasattr(type(value), "__array__") and not isinstance(value, Operators)
    )


def is_plain_object(value: Any) -> bool:
    """Returns whether traces know it by nothing but its identity."""
    cls: Any = type(value)
    return (
        cls.__eq__ is object.__eq__
        and cls.__weakrefoffset__ != 0
        and not (has_spec(value) or _is_structure(value))
    )


def leaves_of(structure: Any) -> list[tuple[Path, Any]]:
    """Returns each leaf after its path, in the order of a function's inputs."""
    leaves: list[tuple[Path, Any]] = []
    map_leaves(lambda path, leaf: leaves.append((path, leaf)), structure)
    return leaves


def to_signature_leaf(value: Any) -> Any:
    """Returns what stands for a Python argument in a structured signature."""
    return value if isinstance(value, _LITERALS) else UnknownArgument(value)


class CallType(NamedTuple):
    """What a trace depends on."""

    skeleton: Any  # The nesting and the Python values.
    specs: tuple[TypeSpec, ...]

    def is_subtype_of(self, other: "CallType") -> bool:
        return self.skeleton == other.skeleton and all(
            mine.is_subtype_of(theirs) for mine, theirs in zip(self.specs, other.specs)
        )

    def generalized(self, other: "CallType") -> "CallType":
        """Returns a type that covers both, or else this one."""
        if self.skeleton != other.skeleton:
            return self
        specs = [a.most_specific_common_supertype([b]) for a, b in zip(self.specs, other.specs)]
        common = tuple(spec for spec in specs if spec is not None)
        return CallType(self.skeleton, common) if len(common) == len(specs) else self

    def is_obsolete(self) -> bool:
        """Returns whether one of its Python objects is gone, so that no call can match it."""
        keys = nest.flatten(self.skeleton)
        return any(isinstance(key, _WeakKey) and key.reference() is None for key in keys)


class Arguments:
    """A structure of arguments, taken apart into its type and the values that are inputs."""

    def __init__(self, structure: Any) -> None:
        self.values: list[Any] = []
        self._specs: list[TypeSpec] = []
        self._aliases: dict[int, int] = {}
        self.type = CallType(self._visit(structure), tuple(self._specs))

    def _visit(self, value: Any) -> Any:
        if has_spec(value):
            self._add(value)
            return _SPEC
        if isinstance(value, Mapping):
            return (Mapping, *[(key, self._visit(child)) for key, child in _items(value)])
        if _is_structure(value):
            children = nest._children(value, False) or ()
            return (nest.plain_type(value), *map(self._visit, children))
        return object_key(value)

    def _add(self, value: Any) -> None:
        spec: TypeSpec
        if isinstance(value, Variable):
            alias = self._aliases.setdefault(id(value.handle), len(self._aliases))
            spec = VariableSpec(value.shape, value.dtype, value.trainable, alias)
        elif isinstance(value, TypeSpec):
            spec = value
        elif isinstance(value, CompositeTensor):
            spec = value._type_spec
        else:
            value = value if isinstance(value, Tensor) else convert.to_eager(value)
            spec = TensorSpec(value.shape, value.dtype.base_dtype)
        self.values.append(value)
        self._specs.append(spec)


class Inputs:
    """The flat inputs of a call, and the variables among its arguments."""

    def __init__(self, mixes_sequences: bool = True) -> None:
        self._mixes_sequences = mixes_sequences  # Whether a list may stand for a tuple, and so on.
        self.tensors: list[Any] = []
        self.variables: list[Variable] = []
        self._aliases: dict[int | None, Any] = {}

    def add(self, spec: TypeSpec, value: Any) -> None:
        """Adds a value that is of the kind that `spec` describes."""
        if isinstance(value, TypeSpec):
            raise ValueError(f"{value!r} has no value: pass it to get_concrete_function instead")
        if isinstance(spec, VariableSpec):
            handle = value.handle if isinstance(value, Variable) else value
            if spec.alias_id is None or spec.alias_id not in self._aliases:
                self._aliases[spec.alias_id] = handle
                self.tensors.append(handle)
                self.variables += [value] if isinstance(value, Variable) else []
            elif self._aliases[spec.alias_id] is not handle:
                raise TypeError("it was traced with one variable for several arguments")
        elif isinstance(spec, TensorSpec):
            self.tensors.append(value)
        else:
            self.tensors += nest.flatten(spec._to_components(value), expand_composites=True)

    def add_all(self, expected: Any, actual: Any, where: str, strict: bool) -> None:
        """Adds a structure that must be like `expected`, whose leaves are specs or Python values.

        Raises TypeError if it is not. Tensors' dtypes and shapes count only if `strict`.
        """
        if isinstance(expected, TypeSpec):
            self.add(expected, _conform(expected, actual, where, strict))
        elif _is_structure(expected):
            wanted, given = _items(expected), _items(actual) if _is_structure(actual) else None
            if given is None or len(given) != len(wanted) or not _same_keys(expected, actual):
                raise TypeError(f"{where} must be like {expected!r:.200}, but is {actual!r:.200}")
            if not self._mixes_sequences and isinstance(expected, list) != isinstance(actual, list):
                raise TypeError(f"{where} must be like {expected!r:.200}: lists and tuples differ")
            for (key, inner), (_, value) in zip(wanted, given):
                self.add_all(inner, value, f"{where}[{key!r}]", strict)
        elif not _is_same_value(expected, actual):
            raise TypeError(f"{where} was traced as {expected!r:.200}, but is {actual!r:.200}")


def _same_keys(a: Any, b: Any) -> bool:
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys()
    return not isinstance(a, Mapping) and not isinstance(b, Mapping)


def _is_same_value(expected: Any, actual: Any) -> bool:
    if isinstance(expected, UnknownArgument):
        return expected.matches(actual)
    if isinstance(actual, Tensor) and actual.shape.rank == 0:
        return (value := convert.constant_value(actual)) is not None and bool(value == expected)
    if isinstance(actual, Operators) or _is_structure(actual) or getattr(actual, "ndim", 0) > 0:
        return False
    return bool(expected == actual or (expected != expected and actual != actual))


def _conform(spec: TypeSpec, value: Any, where: str, strict: bool) -> Any:
    if isinstance(spec, TensorSpec):
        if isinstance(value, Variable) and spec.dtype is dtypes.resource:
            value = value.handle
        elif not isinstance(value, Tensor):
            try:
                dtype = None if convert.is_tensor(value) else spec.dtype
                value = convert.convert_to_tensor(value, dtype)
            except (TypeError, ValueError) as error:
                raise TypeError(f"{where} must be a tensor like {spec!r}: {error}") from None
        fits = not strict or spec.is_compatible_with(value)
    elif isinstance(spec, VariableSpec):
        fits = isinstance(value, Tensor) and (not strict or value.dtype is dtypes.resource)
        if isinstance(value, Variable):
            fits = value.dtype is spec.dtype and spec.shape.is_compatible_with(value.shape)
    else:
        fits = isinstance(value, CompositeTensor) and spec.is_compatible_with(value)
    if not fits:
        actual = getattr(value, "_type_spec", value)
        if isinstance(value, Tensor):
            actual = TensorSpec(value.shape, value.dtype)
        raise TypeError(f"{where} must be like {spec!r}, but is {actual!r:.200}")
    return value


def specs_of(structure: Any) -> Any:
    """Returns a like structure with a spec for each tensor or composite. None stays None."""

    def spec_of(value: Any) -> Any:
        if isinstance(value, Tensor):
            return TensorSpec(value.shape, value.dtype.base_dtype)
        return value._type_spec if isinstance(value, CompositeTensor) else value

    return nest.map_structure(spec_of, structure)


def components_of(structure: Any) -> list[Any]:
    """Returns the tensors, or TensorSpecs, that a structure is made of."""
    return [each for each in nest.flatten(structure, expand_composites=True) if each is not None]


def packer(specs: Any) -> Callable[[Sequence[Any]], Any]:
    """Returns a function that nests flat tensors as `specs` are. The usual cases cost little."""
    if specs is None:
        return lambda tensors: None
    if isinstance(specs, TensorSpec):
        return lambda tensors: tensors[0]
    if type(specs) in (list, tuple) and all(isinstance(spec, TensorSpec) for spec in specs):
        return type(specs)
    absent = [leaf is None for leaf in nest.flatten(specs, expand_composites=True)]

    def pack(tensors: Sequence[Any]) -> Any:
        present = iter(tensors)
        return nest._pack(specs, (None if gap else next(present) for gap in absent), True)

    return pack
