"""Rewriting a version 1 graph so that it uses resources, which a function can capture.

Each node that gave a reference gets a twin that gives the handle, and itself gives the value.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tenon import _messages, dtypes, errors
from tenon._core import op_defs
from tenon._graph.operation import Operation

_RESOURCE = {"type": dtypes.resource.as_datatype_enum}
_VARIABLE_OPS = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
    "IsVariableInitialized": "VarIsInitializedOp",
}
_PASSERS = ("RefSwitch", "RefEnter", "RefIdentity")


def handle_name(tensor: str) -> str:
    """Takes the name of a node or of its output."""
    node, colon, index = tensor.partition(":")
    return f"{node}/_handle{colon}{index}"


def _node(name: str, op: str, inputs: Iterable[str], attrs: Mapping[str, Any]) -> Any:
    return _messages.NodeDef(name=name, op=op, input=inputs, attr=attrs)


def _attrs_for(op_type: str, node: Any) -> dict[str, Any]:
    definition = op_defs.find(op_type)
    assert definition is not None
    given = {"dtype": node.attr["T"]} if "T" in node.attr else {}
    given |= {name: value for name, value in node.attr.items() if name != "validate_shape"}
    return {name: value for name, value in given.items() if name in definition.attrs}


class Rewriter:
    """Takes the names of the nodes whose resources are captured, each through its twin."""

    def __init__(self, variables: Collection[str], others: Collection[str]) -> None:
        self._variables = variables
        self._captured = {*variables, *others}

    def rewrite(self, op: Operation, node: Any) -> list[Any]:
        """Returns what replaces the NodeDef of `op`."""
        if op.name in self._captured:
            handle = _node(handle_name(op.name), "Placeholder", [], {"dtype": _RESOURCE})
            if op.name in self._variables and op.outputs[0].dtype is not dtypes.resource:
                return [handle, self._read(op.name, op.outputs[0], [])]
            return [handle, _node(op.name, "Identity", [handle.name], {"T": _RESOURCE})]
        references = [i for i, each in enumerate(op.inputs) if self._has_twin(each)]
        if not references:
            return [node]
        definition = op_defs.find(op.type)
        if definition is not None and definition.inputs[0].is_ref:
            return self._user(op, node, [i for i in references if self._takes_ref(definition, i)])
        # A reference is read when its reader runs, so after the reader's control inputs.
        controls = [name for name in node.input if name.startswith("^")]
        reads = []
        for index in references if controls else ():
            reads.append(self._read(f"{op.name}/_read_{index}", op.inputs[index], controls))
            node.input[index] = reads[-1].name
        return [*reads, node]

    @staticmethod
    def _takes_ref(definition: Any, index: int) -> bool:
        return index < len(definition.inputs) and bool(definition.inputs[index].is_ref)

    def _has_twin(self, tensor: Any) -> bool:
        if tensor.dtype.base_dtype is tensor.dtype:
            return False
        op = tensor.op
        while op.name not in self._captured and op.inputs and op.type != "RefMerge":
            op = op.inputs[0].op
        return op.name in self._captured

    def _read(self, name: str, reference: Any, controls: list[str]) -> Any:
        dtype = {"type": reference.dtype.base_dtype.as_datatype_enum}
        inputs = [handle_name(reference.name), *controls]
        return _node(name, "ReadVariableOp", inputs, {"dtype": dtype})

    def _user(self, op: Operation, node: Any, references: list[int]) -> list[Any]:
        inputs = [handle_name(x) if i in references else x for i, x in enumerate(node.input)]
        if op.type in _PASSERS:
            plain = op.type.removeprefix("Ref")
            attrs = _attrs_for(plain, node)
            twin = _node(handle_name(op.name), plain, inputs, attrs | {"T": _RESOURCE})
            return [twin, _node(op.name, plain, node.input, attrs)]
        choices = [_VARIABLE_OPS.get(op.type), f"Resource{op.type}", f"{op.type}V2"]
        op_type = next((each for each in choices if each and op_defs.find(each)), None)
        if op_type is None:
            message = f"{op.type} ('{op.name}') cannot use a variable that is shared with objects"
            raise errors.UnimplementedError(None, None, message)
        attrs = _attrs_for(op_type, node)
        if not op.outputs or op.outputs[0].dtype.base_dtype is op.outputs[0].dtype:
            return [_node(op.name, op_type, inputs, attrs)]
        update = _node(f"{op.name}/_update", op_type, inputs, attrs)
        after = [inputs[0], f"^{update.name}"]
        twin = _node(handle_name(op.name), "Identity", after, {"T": _RESOURCE})
        return [update, twin, self._read(op.name, op.outputs[0], [])]
