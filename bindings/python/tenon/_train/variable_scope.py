"""Variable scopes: prefixes and defaults for `get_variable`."""

import collections
import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tenon import dtypes
from tenon._core import context
from tenon._core.convert import convert_to_tensor
from tenon._core.variable import Variable, VariableAggregation, VariableSynchronization
from tenon._train.variable_store import (
    VariableStore,
    accepts,
    default_store,
    graph_state,
    resolve_trainable,
    using_store,
)


class VariableScope:
    """A prefix for variables' names, whether they are reused, and defaults for making them."""

    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Any = None,
    ) -> None:
        self.reuse = reuse
        self.name = name
        self.initializer = initializer
        self.regularizer = regularizer
        self.caching_device = caching_device
        self.partitioner = partitioner
        self.custom_getter = custom_getter
        self.original_name_scope = name_scope
        self.dtype = dtype
        self.use_resource = use_resource
        self.constraint = constraint

    def __repr__(self) -> str:
        return f"<tenon.VariableScope {self.name!r} reuse={self.reuse}>"

    def reuse_variables(self) -> None:
        """Makes `get_variable` return existing variables from here on."""
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        """Sets the default initializer."""
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        """Sets the default regularizer."""
        self.regularizer = regularizer

    def set_caching_device(self, caching_device: Any) -> None:
        """Sets the default caching device."""
        self.caching_device = caching_device

    def set_partitioner(self, partitioner: Any) -> None:
        """Sets the default partitioner."""
        self.partitioner = partitioner

    def set_custom_getter(self, custom_getter: Any) -> None:
        """Sets the default custom getter."""
        self.custom_getter = custom_getter

    def set_dtype(self, dtype: Any) -> None:
        """Sets the default dtype."""
        self.dtype = dtype

    def set_use_resource(self, use_resource: Any) -> None:
        """Sets the default choice of resource variables."""
        self.use_resource = use_resource

    def get_collection(self, name: str) -> list[Any]:
        """The members of a collection that lie in this scope."""
        prefix = self.name + "/" if self.name else None
        return list(context.get_default_graph().get_collection(name, prefix))

    def global_variables(self) -> list[Any]:
        """This scope's global variables."""
        return self.get_collection("variables")

    def local_variables(self) -> list[Any]:
        """This scope's local variables."""
        return self.get_collection("local_variables")

    def trainable_variables(self) -> list[Any]:
        """This scope's trainable variables."""
        return self.get_collection("trainable_variables")

    def full_name(self, name: str) -> str:
        """The name under which the store keeps this scope's `name`."""
        return f"{self.name}/{name}" if self.name else name

    def check_initializer(self, name: str, dtype: Any, initializer: Any) -> None:
        """Raises ValueError if a constant initializer is not of the dtype that was asked for."""
        if dtype is not None and initializer is not None and not callable(initializer):
            found = _dtype_of(initializer)
            if found != dtypes.as_dtype(dtype).base_dtype:
                full_name = self.full_name(name)
                raise ValueError(f"the initializer of {full_name} is {found!r}, not {dtype!r}")

    def get_embedding_variable(self, *args: Any, **kwargs: Any) -> Any:
        """As `tenon.get_embedding_variable`, after an optional store and with `reuse`.

        `embedding_dim` and `value_dtype` may also be called `shape` and `dtype`.
        """
        from tenon._embedding.variable import get_in_scope

        return self._get_table(get_in_scope, args, kwargs)

    def get_hash_table(self, *args: Any, **kwargs: Any) -> Any:
        """As `tenon.get_hash_table`, after an optional store and with `reuse`.

        `embedding_dim` may also be called `shape`.
        """
        from tenon._embedding.hash_table import get_in_scope

        return self._get_table(get_in_scope, args, kwargs)

    def _get_table(self, get: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not args or isinstance(args[0], str):
            args = kwargs.pop("var_store", None) or default_store(), *args
        spellings = {"embedding_dim": "shape", "value_dtype": "dtype"}
        return get(self, *args, **{spellings.get(key, key): each for key, each in kwargs.items()})

    def get_variable(
        self,
        var_store: VariableStore,
        name: str,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        reuse: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        validate_shape: bool = True,
        use_resource: bool | None = None,
        custom_getter: Any = None,
        constraint: Any = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
    ) -> Any:
        """Gets or makes a variable in `var_store`. What is None comes from this scope."""
        full_name = self.full_name(name)
        self.check_initializer(name, dtype, initializer)
        inherited = {
            "dtype": dtype,
            "initializer": initializer,
            "regularizer": regularizer,
            "reuse": reuse,
            "caching_device": caching_device,
            "partitioner": partitioner,
            "use_resource": use_resource,
            "constraint": constraint,
        }
        arguments = {
            **{
                key: getattr(self, key) if each is None else each for key, each in inherited.items()
            },
            "name": full_name,
            "shape": shape,
            "trainable": resolve_trainable(trainable, synchronization, aggregation),
            "collections": collections,
            "validate_shape": validate_shape,
            "synchronization": synchronization,
            "aggregation": aggregation,
        }
        custom_getter = self.custom_getter if custom_getter is None else custom_getter
        with context.name_scope(""):
            if custom_getter is None:
                return var_store.get_variable(**arguments)
            if not callable(custom_getter):
                raise ValueError(
                    f"a custom getter must be callable, which {custom_getter!r} is not"
                )
            if not accepts(custom_getter, "constraint"):
                del arguments["constraint"]
            return custom_getter(getter=var_store.get_variable, **arguments)


def _dtype_of(value: Any) -> dtypes.DType:
    if hasattr(value, "dtype"):
        return dtypes.as_dtype(value.dtype).base_dtype
    return convert_to_tensor(value).dtype


class _Scopes(threading.local):
    """A graph's present scope, and how often each scope was entered, in each thread."""

    def __init__(self) -> None:
        self.current = VariableScope(False)
        self.entries: collections.Counter[str] = collections.Counter()

    def unused_name(self, prefix: str) -> str:
        name, suffix = prefix, 0
        while self.entries[self.current.full_name(name)]:
            suffix += 1
            name = f"{prefix}_{suffix}"
        return name


def _scopes() -> _Scopes:
    return graph_state("_variable_scopes", _Scopes)


def get_variable_scope() -> VariableScope:
    """The present variable scope."""
    return _scopes().current


def _chained(inner: Any, outer: Any) -> Any:
    """A custom getter whose `getter` is the enclosing scope's custom getter."""
    if inner is None or outer is None:
        return inner

    def chained(getter: Any, *args: Any, **kwargs: Any) -> Any:
        return inner(functools.partial(outer, getter), *args, **kwargs)

    return chained


@contextlib.contextmanager
def _entered(target: str | VariableScope, settings: dict[str, Any]) -> Iterator[VariableScope]:
    scopes = _scopes()
    outer = scopes.current
    if isinstance(target, VariableScope):
        scope = copy.copy(target)
    else:
        scope = copy.copy(outer)
        scope.name = outer.full_name(target)
        scope.original_name_scope = context.current_name_scope()
    settings = {
        **settings,
        "custom_getter": _chained(settings["custom_getter"], scope.custom_getter),
    }
    vars(scope).update({key: value for key, value in settings.items() if value is not None})
    scopes.entries[scope.name] += 1
    entries_before = scopes.entries.copy() if isinstance(target, VariableScope) else None
    scopes.current = scope
    try:
        yield scope
    finally:
        scopes.current = outer
        # Default names inside start afresh, so that entering again finds the same variables.
        if entries_before is not None:
            scopes.entries = entries_before
        else:
            for name in [name for name in scopes.entries if name.startswith(scope.name + "/")]:
                del scopes.entries[name]


class variable_scope:
    """A context that prefixes the names of variables, and of ops, and sets variables' defaults.

    A string is added to the present scope's name, and a VariableScope replaces the present scope.
    With None, `default_name` is used and made unique. `reuse` may be True or AUTO_REUSE, and inner
    scopes inherit it.
    """

    def __init__(
        self,
        name_or_scope: str | VariableScope | None,
        default_name: str | None = None,
        values: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        reuse: Any = None,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Any = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        if name_or_scope is None and default_name is None:
            raise TypeError("give name_or_scope or default_name")
        if not isinstance(auxiliary_name_scope, bool):
            raise TypeError(f"auxiliary_name_scope must be a bool, not {auxiliary_name_scope!r}")
        self._target, self._default_name, self._values = name_or_scope, default_name, values or []
        self._opens_name_scope = auxiliary_name_scope
        self._settings = {
            "initializer": initializer,
            "regularizer": regularizer,
            "caching_device": caching_device,
            "partitioner": partitioner,
            "custom_getter": custom_getter,
            "reuse": reuse or None,
            "dtype": dtype,
            "use_resource": use_resource,
            "constraint": constraint,
        }
        self._open: list[contextlib.ExitStack] = []

    def __enter__(self) -> VariableScope:
        target = self._target
        if not isinstance(target, str | VariableScope | None):
            raise TypeError(f"name_or_scope must be a string or a VariableScope, not {target!r}")
        if target is None and self._settings["reuse"]:
            raise ValueError("reuse needs a name_or_scope, since a default name is always new")
        with contextlib.ExitStack() as stack:
            graph = context.current_graph()
            if graph is not None and not graph.building_function:
                graphs = (getattr(value, "graph", None) for value in self._values)
                stack.enter_context(context.graph_scope(next(filter(None, graphs), graph)))
            label = target.name.rpartition("/")[2] if isinstance(target, VariableScope) else target
            label = self._default_name if label is None else label
            if label and self._opens_name_scope:
                stack.enter_context(context.name_scope(label))
            if target is None:
                target = _scopes().unused_name(self._default_name or "")
            scope = stack.enter_context(_entered(target, self._settings))
            self._open.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: Any) -> None:
        self._open.pop().__exit__(*exception)


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
) -> Any:
    """Makes a variable in the present scope or, if the scope reuses, returns the existing one.

    `initializer` is a constant, or a callable of a shape and a dtype. Floats default to Glorot
    uniform, and other dtypes to zeros. With a `partitioner` the result is a PartitionedVariable.
    """
    return get_variable_scope().get_variable(default_store(), **locals())


def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = False,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
) -> Any:
    """`get_variable` for one that is in `local_variables`, and is neither trained nor saved."""
    trainable, collections = False, [*(collections or []), "local_variables"]
    return get_variable(**locals())


def no_regularizer(_: Any) -> None:
    """A regularizer that adds no loss, for overriding a scope's."""


class Template:
    """A function that makes its variables on the first call, and reuses them on later ones."""

    def __init__(
        self, name: str, func: Callable[..., Any], unique_name: str | None, custom_getter: Any
    ) -> None:
        self.name, self.func = name, func
        self.variable_scope: VariableScope | None = None
        self._opening = variable_scope(unique_name, name, custom_getter=custom_getter)
        self._was_called = False
        eager = context.executing_eagerly()
        self._store = VariableStore(keeps_eager_variables=True) if eager else default_store()

    def _create_scope(self) -> None:
        with self._opening as scope:
            self.variable_scope = scope

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the function in the template's own variable scope."""
        opening = self._opening
        if self.variable_scope is not None:
            opening = variable_scope(self.variable_scope, reuse=self._was_called)
        with using_store(self._store), opening as scope:
            self.variable_scope = self.variable_scope or scope
            result = self.func(*args, **kwargs)
        self._was_called = True
        return result

    @property
    def variables(self) -> list[Any]:
        """The variables that the function has made."""
        prefix = self.variable_scope.name + "/" if self.variable_scope else "\0"
        named = self._store.objects.items()
        return [
            each for name, each in named if name.startswith(prefix) and isinstance(each, Variable)
        ]

    @property
    def trainable_variables(self) -> list[Any]:
        """Those of them that are trainable."""
        return [variable for variable in self.variables if variable.trainable]


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """Wraps `func_` so that all its calls share one set of variables, in a scope named `name_`."""
    if name_ is None:
        raise ValueError("a template needs a name")
    func = functools.partial(func_, **kwargs) if kwargs else func_
    template = Template(name_, func, unique_name_, custom_getter_)
    if create_scope_now_:
        template._create_scope()
    return template
