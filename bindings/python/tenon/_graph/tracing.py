"""Running a Python function on symbolic arguments, to record its graph."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from tenon import dtypes
from tenon._core import nest
from tenon._core.shapes import TensorShape
from tenon._core.specs import TensorSpec, TypeSpec
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable
from tenon._graph import call_types
from tenon._graph.call_types import Path, VariableSpec
from tenon._graph.concrete_function import name_arguments
from tenon._graph.func_graph import FuncGraph
from tenon._graph.operation import handle_data_of

Call = tuple[tuple[Any, ...], dict[str, Any]]


def _node_name(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_./>-]", "_", name).rstrip("/")
    return name if re.match("[A-Za-z0-9.]", name) else f"arg{name}"


class _Placeholders:
    """Gives a graph an argument for each tensor of a call, and notes the call's signature."""

    def __init__(self, graph: FuncGraph, names: list[str], specs: Iterator[TypeSpec]) -> None:
        self._graph = graph
        self._names = names  # Of the positional arguments.
        self._specs = specs
        self._variables: dict[int | None, Variable] = {}
        self.signature: dict[Path, Any] = {}

    def __call__(self, path: Path, value: Any) -> Any:
        if not call_types.has_spec(value):
            self.signature[path] = call_types.to_signature_leaf(value)
            return value
        is_keyword, key, *inner = path
        name = key if is_keyword else self._names[key]
        self.signature[path] = spec = next(self._specs)
        if isinstance(spec, VariableSpec):
            return self._variable(spec, value, name)
        if isinstance(spec, TensorSpec):
            whole = (
                re.sub(r"\W", "_", "_".join(map(str, [name, *inner]))).lower() if inner else name
            )
            self.signature[path] = TensorSpec(spec.shape, spec.dtype, spec.name or whole)
            return self._tensor(spec, value, spec.name or name)
        parts = call_types.components_of(spec)
        values = parts if isinstance(value, TypeSpec) else call_types.components_of(value)
        return call_types.packer(spec)([self._tensor(*each, name) for each in zip(parts, values)])

    def _tensor(self, spec: TensorSpec, value: Any, name: str) -> Tensor:
        behind = handle_data_of(value) if isinstance(value, Tensor) else None
        return self._graph.add_argument(spec.dtype, spec.shape, _node_name(name), behind)

    def _variable(self, spec: VariableSpec, value: Any, name: str) -> Variable:
        if spec.alias_id is None or spec.alias_id not in self._variables:
            handle = self._graph.add_argument(
                dtypes.resource, TensorShape([]), _node_name(name), [(spec.shape, spec.dtype)]
            )
            name = getattr(value, "name", name).removesuffix(":0")
            self._variables[spec.alias_id] = variable = Variable.from_handle(
                handle, spec.shape, spec.dtype, name=name, trainable=spec.trainable
            )
            self._graph._argument_variables.append(variable)
        return self._variables[spec.alias_id]


def trace(
    graph: FuncGraph,
    function: Callable[..., Any],
    signature: inspect.Signature,
    call: Call,
    specs: tuple[TypeSpec, ...],
) -> None:
    """Fills the graph. `specs` has one for each leaf of `call` that is an input."""
    placeholders = _Placeholders(graph, list(name_arguments(signature, call[0], {})), iter(specs))
    with graph.as_default():
        args, kwargs = call_types.map_leaves(placeholders, call)
        graph.structured_input_signature = call_types.map_leaves(
            lambda path, _: placeholders.signature[path], call
        )
        before = _snapshot((args, kwargs))
        results = function(*args, **kwargs)
        if _snapshot((args, kwargs)) != before:
            raise ValueError(
                f"{graph.name} changes a list or dict that it was given, which its caller would "
                "never see. Change a copy instead."
            )
    graph.set_outputs(results)


def _snapshot(structure: Any) -> list[tuple[Path, int]]:
    return [(path, id(leaf)) for path, leaf in call_types.leaves_of(structure)]


def check_specs(input_signature: Any) -> tuple[Any, ...]:
    """Returns an input signature as a tuple. Raises TypeError if it is not one."""
    if not isinstance(input_signature, list | tuple):
        raise TypeError(f"input_signature must be a list or a tuple, not {input_signature!r}")
    if wrong := [leaf for leaf in nest.flatten(input_signature) if not isinstance(leaf, TypeSpec)]:
        raise TypeError(f"input_signature must hold TensorSpecs or other specs, not {wrong}")
    return tuple(input_signature)
