"""Which arguments of a saved function come from the model, and not from whoever calls it.

A confined function may use the strings that its caller passes as paths. A model must not gain a
path by having the loader pass it.
"""

import functools
import inspect
from typing import Any

from tenon import dtypes
from tenon._core import nest
from tenon._export import structures


def _has_default_string_tensor(function_spec: Any, trace: Any) -> bool:
    """Returns whether a string that the caller leaves out can reach the trace as a tensor."""
    if not function_spec.HasField("fullargspec"):
        return False
    try:
        signature = structures.decode_parameters(function_spec)
    except (ValueError, NotImplementedError):
        return False  # The function is then loaded without its defaults.
    defaulted = [
        name
        for name, each in signature.parameters.items()
        if each.default is not inspect.Parameter.empty
        and any(map(_may_name_a_file, nest.flatten(each.default)))
    ]
    if not defaulted:
        return False
    try:
        args, kwargs = structures.decode(trace.canonicalized_input_signature)
        traced = signature.bind_partial(*args, **kwargs).arguments
        specs = nest.flatten([traced[name] for name in defaulted])
    except (KeyError, TypeError, ValueError, NotImplementedError):
        return True
    return any(getattr(spec, "dtype", None) is dtypes.string for spec in specs)


def _may_name_a_file(default: Any) -> bool:
    if isinstance(default, str | bytes):
        return bool(default)
    return not isinstance(default, bool | int | float | None)


class OwnInputs:
    """Answers for the functions of one SavedObjectGraph."""

    def __init__(self, saved: Any) -> None:
        self._saved = saved

    @functools.cached_property
    def _uses(self) -> dict[str, list[Any]]:
        """By trace, the FunctionSpec of each object that has it. None stands for the loader."""
        nodes = self._saved.nodes
        # The loader calls these, with tensors from the model's checkpoint.
        called_by_loader = {
            index
            for node in nodes
            for each in node.saveable_objects.values()
            for index in (each.save_function, each.restore_function)
        }
        uses: dict[str, list[Any]] = {}
        for index, node in enumerate(nodes):
            if (kind := node.WhichOneof("kind")) == "function":
                saved, names = node.function, node.function.concrete_functions
            elif kind == "bare_concrete_function":
                saved = node.bare_concrete_function
                names = [saved.concrete_function_name]
            else:
                continue
            for name in names:
                spec = None if index in called_by_loader else saved.function_spec
                uses.setdefault(name, []).append(spec)
        return uses

    def count(self, name: str, num_arguments: int) -> int:
        """Returns how many of the function's last arguments may come from the model."""
        trace, specs = self._saved.concrete_functions.get(name), self._uses.get(name)
        if trace is None or not specs:
            return num_arguments
        if any(spec is None or _has_default_string_tensor(spec, trace) for spec in specs):
            return num_arguments
        return len(trace.bound_inputs)
