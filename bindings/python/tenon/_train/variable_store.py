"""The map from full names to variables, and the rules for creating and reusing them."""

import contextlib
import enum
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.convert import convert_to_tensor
from tenon._core.shapes import TensorShape
from tenon._core.variable import Variable, VariableAggregation, VariableSynchronization
from tenon._core.variable_v1 import VariableV1
from tenon._ops.partitioned_variable import PartitionedVariable, SaveSliceInfo, slices_of
from tenon._train import initializers

T = TypeVar("T")


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return {}


def accepts(function: Any, keyword: str) -> bool:
    parameters = _parameters(function)
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _needs_arguments(function: Any) -> bool:
    return any(
        p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        for p in _parameters(function).values()
    )


def resolve_trainable(trainable: bool | None, synchronization: Any, aggregation: Any) -> bool:
    """Checks the two enumerations, and gives `trainable` its default."""
    if aggregation is not None:
        VariableAggregation(getattr(aggregation, "value", aggregation))
    mode = None if synchronization is None else VariableSynchronization(synchronization)
    return mode is not VariableSynchronization.ON_READ if trainable is None else trainable


def _default_initializer(name: str, dtype: dtypes.DType) -> initializers.Initializer:
    if dtype.is_floating:
        return initializers.GlorotUniform()
    if dtype.is_integer or dtype in (dtypes.bool, dtypes.string):
        return initializers.Zeros()
    raise ValueError(f"the variable {name} needs an initializer, since it is {dtype!r}")


def _initial_value(
    name: str, shape: TensorShape, dtype: dtypes.DType, initializer: Any, part: SaveSliceInfo | None
) -> tuple[Any, dtypes.DType | None]:
    """What a Variable is made from, and its dtype unless that value decides it."""
    if initializer is None:
        initializer = _default_initializer(name, dtype)
    if inspect.isclass(initializer):
        initializer = initializer()
    if not callable(initializer):
        return initializer, None
    if not shape.is_fully_defined():
        if _needs_arguments(initializer):
            raise ValueError(f"the new variable {name} needs a fully known shape, not {shape}")
        return initializer, None
    keywords: dict[str, Any] = {"dtype": dtype}
    if "partition_info" in _parameters(initializer):
        keywords["partition_info"] = part and initializers.PartitionInfo(
            part.full_shape, part.var_offset
        )
    return functools.partial(initializer, shape.as_list(), **keywords), dtype


def _check_like(name: str, found: Any, shape: TensorShape, dtype: dtypes.DType) -> None:
    if not shape.is_compatible_with(found.shape):
        raise ValueError(f"{name} cannot be reused with shape {shape}: it has {found.shape}")
    if dtype != found.dtype.base_dtype:
        raise ValueError(f"{name} cannot be reused with dtype {dtype!r}: it has {found.dtype!r}")


class VariableStore:
    """Holds what `get_variable` has made. A graph has one."""

    def __init__(self, keeps_eager_variables: bool = False) -> None:
        self.objects: dict[str, Any] = {}
        self._keeps_eager_variables = keeps_eager_variables

    def get_or_create(self, name: str, reuse: Any, kind: type[T], create: Callable[[], T]) -> T:
        """The `kind` of object that has the full `name`, or a new one, as `reuse` allows.

        Eagerly `reuse` means nothing: an EagerVariableStore always reuses, and others never do.
        """
        if context.executing_eagerly():
            if not self._keeps_eager_variables:
                return create()
            reuse = AUTO_REUSE
        if name not in self.objects:
            if reuse and reuse is not AUTO_REUSE:
                raise ValueError(
                    f"{name} does not exist, or was not made by a variable scope. "
                    "To create it here, set reuse=AUTO_REUSE."
                )
            created = self.objects[name] = create()
            return created
        found = self.objects[name]
        if not isinstance(found, kind):
            raise ValueError(
                f"{name} already exists as a {type(found).__name__}, not as a {kind.__name__}"
            )
        if not reuse:
            raise ValueError(f"{name} already exists. To share it, set reuse=True or AUTO_REUSE.")
        return found

    def get_variable(
        self,
        name: str,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        initializer: Any = None,
        regularizer: Any = None,
        reuse: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        validate_shape: bool = True,
        use_resource: bool | None = None,
        constraint: Any = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
    ) -> Any:
        """The variable with a full name. This is the `getter` that a custom getter receives."""
        options = {
            "trainable": resolve_trainable(trainable, synchronization, aggregation),
            "collections": collections,
            "caching_device": caching_device,
            "validate_shape": validate_shape,
            "use_resource": use_resource,
            "constraint": constraint,
            "synchronization": synchronization,
            "aggregation": aggregation,
            "regularizer": regularizer,
        }
        dtype = dtypes.as_dtype(dtype).base_dtype
        is_constant = initializer is not None and not callable(initializer)
        wanted = TensorShape([shape] if isinstance(shape, int) else shape)
        if partitioner is not None and not callable(partitioner):
            raise ValueError(f"a partitioner must be callable, which {partitioner!r} is not")
        if is_constant and partitioner is not None:
            initializer = convert_to_tensor(initializer)
            wanted = wanted.merge_with(initializer.shape)
            shape = None
        is_partitioned = isinstance(self.objects.get(name), PartitionedVariable)
        if (partitioner is not None and wanted.rank != 0) or (reuse is True and is_partitioned):
            return self._partitioned(name, wanted, dtype, initializer, reuse, partitioner, options)
        if is_constant and shape is not None:
            raise ValueError(f"{name} takes its shape from a constant initializer, so give none")
        return self._single(name, wanted, dtype, initializer, reuse, options)

    def _single(
        self,
        name: str,
        shape: TensorShape,
        dtype: dtypes.DType,
        initializer: Any,
        reuse: Any,
        options: dict[str, Any],
        part: SaveSliceInfo | None = None,
    ) -> Any:
        is_new = False

        def create() -> Any:
            nonlocal is_new
            is_new = True
            value, value_dtype = _initial_value(name, shape, dtype, initializer, part)
            keywords = {key: each for key, each in options.items() if key != "regularizer"}
            # A callable needs nothing of a traced function, so it runs once, outside.
            lifted = context.init_scope() if callable(value) else contextlib.nullcontext()
            with lifted, context.name_scope(""):
                variable: Any = VariableV1(value, name=name, dtype=value_dtype, **keywords)
            if part is not None:
                variable._save_slice_info = part
            self._collect(name, variable, options)
            return variable

        variable = self.get_or_create(name, reuse, Variable, create)
        if not is_new:
            _check_like(name, variable, shape, dtype)
        return variable

    def _collect(self, name: str, variable: Any, options: dict[str, Any]) -> None:
        regularizer = options["regularizer"]
        if context.executing_eagerly_outside_functions():
            if self._keeps_eager_variables:
                keys = {*(options["collections"] or ["variables"])}
                for key in keys | ({"trainable_variables"} if variable.trainable else set()):
                    _outer_graph().add_to_collection(key, variable)
        elif regularizer is not None:
            with context.init_scope(), context.name_scope(f"{name}/Regularizer/"):
                if (loss := regularizer(variable)) is not None:
                    _outer_graph().add_to_collection("regularization_losses", loss)

    def _partitioned(
        self,
        name: str,
        shape: TensorShape,
        dtype: dtypes.DType,
        initializer: Any,
        reuse: Any,
        partitioner: Any,
        options: dict[str, Any],
    ) -> PartitionedVariable:
        is_new = False

        def create() -> PartitionedVariable:
            nonlocal is_new
            is_new = True
            if not shape.is_fully_defined():
                raise ValueError(f"the new variable {name} needs a fully known shape, not {shape}")
            partitions = partitioner(shape=shape, dtype=dtype)
            parts = []
            sizes: list[Any] = shape.as_list()
            for index, part in enumerate(slices_of(name, sizes, partitions)):
                piece = initializer
                if initializer is not None and not callable(initializer):
                    piece = raw_ops.Slice(input=piece, begin=part.var_offset, size=part.var_shape)
                part_name, part_shape = f"{name}/part_{index}", TensorShape(part.var_shape)
                parts.append(
                    self._single(part_name, part_shape, dtype, piece, reuse, options, part)
                )
            return PartitionedVariable(name, shape, parts[0].dtype.base_dtype, parts, partitions)

        variable = self.get_or_create(name, reuse, PartitionedVariable, create)
        if not is_new:
            _check_like(name, variable, shape, dtype)
            has = variable._get_partitions()
            if (
                partitioner
                and (asked := list(partitioner(shape=variable.shape, dtype=dtype))) != has
            ):
                raise ValueError(f"{name} cannot be reused in {asked} parts: it has {has}")
        return variable


class _Overrides(threading.local):
    store: VariableStore | None = None


_overrides = _Overrides()


def _outer_graph() -> Any:
    with context.graph_scope(context.graph_outside_functions()):
        return context.get_default_graph()


def graph_state(attribute: str, make: Callable[[], T]) -> T:
    """An object that belongs to the default graph, and is shared by functions traced in it."""
    owned = vars(_outer_graph())
    state: T = owned[attribute] if attribute in owned else owned.setdefault(attribute, make())
    return state


def default_store() -> VariableStore:
    """The store that `get_variable` uses now."""
    return _overrides.store or graph_state("_variable_store", VariableStore)


@contextlib.contextmanager
def using_store(store: VariableStore) -> Iterator[None]:
    """Makes `store` this thread's default."""
    outer, _overrides.store = _overrides.store, store
    try:
        yield
    finally:
        _overrides.store = outer


class EagerVariableStore:
    """Keeps the variables of `get_variable` in eager execution, which then acts as AUTO_REUSE."""

    def __init__(self, store: VariableStore | None = None) -> None:
        self._store = store or VariableStore(keeps_eager_variables=True)

    def as_default(self) -> contextlib.AbstractContextManager[None]:
        """A context in which `get_variable` uses this store."""
        return using_store(self._store)

    def variables(self) -> list[Any]:
        """The variables, sorted by name."""
        found = (each for each in self._store.objects.values() if isinstance(each, Variable))
        return sorted(found, key=lambda variable: variable.name)

    def trainable_variables(self) -> list[Any]:
        """The variables that are trainable."""
        return [variable for variable in self.variables() if variable.trainable]

    def non_trainable_variables(self) -> list[Any]:
        """The variables that are not trainable."""
        return [variable for variable in self.variables() if not variable.trainable]

    def copy(self) -> "EagerVariableStore":
        """A store with new variables of the same names and values."""
        other = EagerVariableStore()
        with context.name_scope(""):
            for name, each in self._store.objects.items():
                if isinstance(each, Variable):
                    copied = VariableV1(each.read_value(), name=name, trainable=each.trainable)
                    other._store.objects[name] = copied
        return other
