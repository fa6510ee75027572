"""The `with` blocks that apply to the default graph, or to eager execution."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from tenon._core import context
from tenon._graph.device_scope import eager_device
from tenon._graph.devices import DeviceSpec
from tenon._graph.operation import Operation, SymbolicTensor


def graph_of(values: Iterable[Any]) -> Any:
    """Returns the graph that an op with these inputs would join, or None if it would just run."""
    graph = context.current_graph()
    if graph is None or not graph.building_function:
        for value in values:
            if isinstance(value, Operation | SymbolicTensor) and not value.graph.building_function:
                return value.graph
    return graph


@contextlib.contextmanager
def _enter_name_scope(name: str | None, graph: Any) -> Iterator[str]:
    if graph is context.current_graph():
        with context.name_scope(name or "") as scope:
            yield scope
    else:
        with graph.as_default(), graph.name_scope(name) as scope:
            yield scope


class name_scope:
    """Puts `name` before the names of the ops and variables that its block makes.

    `with` gives the whole prefix, such as "outer/name/". In a graph the name is made unique.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"a scope's name is a string, not {type(name).__name__}")
        self.name: str | None = name
        self._values: Iterable[Any] = ()
        self._entered: list[contextlib.AbstractContextManager[str]] = []

    def __enter__(self) -> str:
        block = _enter_name_scope(self.name, graph_of(self._values))
        scope = block.__enter__()
        self._entered.append(block)
        return scope

    def __exit__(self, *exception: Any) -> None:
        self._entered.pop().__exit__(None, None, None)


class name_scope_v1(name_scope):
    """As `tf.name_scope`, under `default_name` if `name` is None, and in the graph of `values`."""

    def __init__(
        self, name: str | None, default_name: str | None = None, values: Any = None
    ) -> None:
        if not isinstance(default_name, str | None):
            raise TypeError(f"default_name is a string, not {type(default_name).__name__}")
        super().__init__("")
        self.name = default_name if name is None else name
        self._values = () if values is None else values


def get_current_name_scope() -> str:
    """Returns the prefix of new names, without its last slash."""
    return context.current_name_scope().removesuffix("/")


def device_v1(device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
    """As `tf.device`. In a graph it also takes a function from an operation to a device's name."""
    wanted = device_name_or_function
    if (graph := context.current_graph()) is not None:
        return graph.device(wanted)  # type: ignore[no-any-return]
    if callable(wanted):
        raise RuntimeError("a device can be a function only while a graph is being built")
    if not isinstance(wanted, DeviceSpec | str | None):
        raise ValueError(f"expected a device's name, but got {wanted!r}")
    return eager_device(DeviceSpec.from_string(wanted) if isinstance(wanted, str) else wanted)


def device(device_name: Any) -> contextlib.AbstractContextManager[None]:
    """Asks for a device, such as "/cpu:0". What has no GPU kernel runs on the CPU anyway."""
    if callable(device_name):
        raise RuntimeError("tf.device takes a name; tf.compat.v1.device also takes a function")
    return device_v1(device_name)


def control_dependencies(
    control_inputs: Iterable[Any] | None,
) -> contextlib.AbstractContextManager[None]:
    """Makes the ops of its block run after these operations or tensors. None clears the list.

    Eager ops and traced functions keep program order without it.
    """
    if (graph := context.current_graph()) is not None:
        return graph.control_dependencies(control_inputs)  # type: ignore[no-any-return]
    for each in control_inputs or ():
        if callable(each):
            each()
    return contextlib.nullcontext()


def colocate_with(
    op: Any, ignore_existing: bool = False
) -> contextlib.AbstractContextManager[None]:
    """Gives the ops of its block the device of an operation, a tensor or a variable."""
    if (graph := context.current_graph()) is None:
        return contextlib.nullcontext()
    return graph.colocate_with(op, ignore_existing)  # type: ignore[no-any-return]


def container(container_name: str) -> contextlib.AbstractContextManager[str]:
    """Puts the variables and tables of its block in a container."""
    return context.get_default_graph().container(container_name)  # type: ignore[no-any-return]
