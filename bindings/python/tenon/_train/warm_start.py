"""Giving variables their first values from a checkpoint."""

from collections.abc import Mapping
from typing import Any

from tenon._core import context
from tenon._core.tensor import EagerTensor
from tenon._core.variable import Variable
from tenon._train import saving
from tenon._train.named_saveables import named_saveables
from tenon._train.reader import load_checkpoint
from tenon._train.saveable import SaveableObject, VariableSaveable


def _by_name() -> dict[str, list[Variable]]:
    variables: dict[str, list[Variable]] = {}
    for each in context.get_default_graph().get_collection("variables"):
        if isinstance(each, Variable):
            info = each._save_slice_info
            variables.setdefault(info.full_name if info else each._shared_name, []).append(each)
    return variables


def _saveables(key: str, target: Any) -> list[SaveableObject]:
    if not isinstance(target, str):
        return named_saveables({key: target})
    variables = _by_name()
    if target in variables:
        parts = variables[target]
        return named_saveables({key: parts if parts[0]._save_slice_info else parts[0]})
    if not key.endswith("/"):
        raise ValueError(f"there is no variable {target!r}, and {key!r} is not a scope")
    scope = target[: target.rfind("/") + 1].lstrip("/")
    inside = [name for name in variables if name.startswith(scope)]
    return [s for name in inside for s in _saveables(key.lstrip("/") + name[len(scope) :], name)]


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Any) -> None:
    """Replaces variables' initializers with reads of a checkpoint. Eager ones are assigned now.

    Args:
        ckpt_dir_or_file: A prefix, or a directory for its latest checkpoint.
        assignment_map: From keys to variables or their names, or from "scope/" to "scope/".
    """
    reader = load_checkpoint(ckpt_dir_or_file)
    pairs = assignment_map.items() if isinstance(assignment_map, Mapping) else assignment_map
    chosen = [each for key, target in pairs for each in _saveables(key, target)]
    variables = [each for each in chosen if isinstance(each, VariableSaveable)]
    if len(variables) < len(chosen):
        raise TypeError("only variables can be initialised from a checkpoint")
    for each in variables:
        if not reader.has_tensor(each.name):
            raise ValueError(f"the checkpoint {reader.prefix!r} has no key {each.name!r}")
        if problem := saving.misfit(
            reader, each.name, each.specs[0].slice_spec, each.variable.shape
        ):
            raise ValueError(problem)
    saving.restore(reader, [e for e in variables if isinstance(e.variable.handle, EagerTensor)])
    for each in variables:
        if not isinstance(each.variable.handle, EagerTensor):
            with each.variable.graph.as_default(), context.name_scope("checkpoint_initializer"):
                ops = saving.restore_ops(reader.prefix, [each])[1][each]
                each.variable._initializer = getattr(ops.ops[0], "op", ops.ops[0])
                each.variable._initial_value = ops.inputs[0]
