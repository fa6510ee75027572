"""Tracing how an object saves and restores its own state, since its Python code is not saved."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import convert
from tenon._core.specs import TensorSpec
from tenon._core.tensor import Tensor
from tenon._export import layout
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.function import Function
from tenon._train import object_graph, saveable as saveables


@dataclasses.dataclass(frozen=True)
class StateFunctions:
    """One saveable's functions, in the forms that TensorFlow's loader calls."""

    save: ConcreteFunction
    restore: ConcreteFunction
    entries: list[tuple[str, str]]  # The key and slice of each tensor.
    key: str | None  # What `save` takes, if anything. It then returns a key and a slice too.


def traced(name: str, action: Callable[..., Any], *specs: Any) -> ConcreteFunction:
    """Traces something that is called for its effect."""

    def run(*args: Any) -> int:
        action(*args)
        return 1  # TensorFlow expects a result.

    return Function(run, name).get_concrete_function(*specs)


def _of_own_tensors(trackable: Any, keys: Mapping[str, str]) -> StateFunctions:
    save = Function(lambda: trackable._serialize_to_tensors(), "save_fn").get_concrete_function()
    specs = {name: TensorSpec(None, spec.dtype) for name, spec in save._output_specs.items()}
    restore = traced("restore_fn", trackable._restore_from_tensors, specs)
    return StateFunctions(save, restore, [(keys[name], "") for name in sorted(specs)], None)


def _of_saveable(trackable: Any, attribute: str, key: str) -> StateFunctions:
    def make() -> saveables.SaveableObject:
        return object_graph.saveables_of(trackable, {attribute: key})[0]

    def save(checkpoint_key: Tensor) -> list[dict[str, Any]]:
        return [
            {
                "name": raw_ops.StringJoin(inputs=[checkpoint_key, spec.name.removeprefix(key)]),
                "slice_spec": spec.slice_spec,
                "tensor": convert.convert_to_tensor(spec.tensor),
            }
            for spec in make().specs
        ]

    saveable = make()

    def restore(*tensors: Tensor) -> None:
        saveable.restore(list(tensors), None)

    specs: Sequence[Any] = [TensorSpec(None, spec.dtype) for spec in saveable.specs]
    return StateFunctions(
        Function(save, "save_fn").get_concrete_function(TensorSpec([], dtypes.string)),
        traced("restore_fn", restore, *specs),
        [(spec.name, spec.slice_spec) for spec in saveable.specs],
        key,
    )


def state_functions(trackable: Any, keys: Mapping[str, str]) -> dict[str, StateFunctions]:
    """Takes the key of each of its attributes. It is neither a variable nor a growing table."""
    if saveables.is_table(trackable) or hasattr(trackable, "_gather_saveables_for_checkpoint"):
        return {name: _of_saveable(trackable, name, key) for name, key in keys.items()}
    return {layout.OWN_TENSORS: _of_own_tensors(trackable, keys)} if keys else {}
