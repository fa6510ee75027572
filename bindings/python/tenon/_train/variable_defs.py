"""Variables as a MetaGraph's collections hold them."""

from collections.abc import Callable
from typing import Any

from tenon import _messages, dtypes
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable
from tenon._core.variable_v1 import RefVariable, VariableV1
from tenon._ops.partitioned_variable import SaveSliceInfo


def variable_of(handle: Tensor, **options: Any) -> Variable:
    """Returns a variable for the output of a node that makes one."""
    op = handle.op
    if handle.dtype is dtypes.resource:
        shape = TensorShape(op.get_attr("shape"))
        return VariableV1.from_handle(handle, shape, op.get_attr("dtype"), op.name, **options)
    variable = RefVariable.from_handle(handle, handle.shape, handle.dtype, op.name, **options)
    variable._snapshot = variable._graph_element = handle
    return variable


def to_proto(variable: Variable, rename: Callable[[str], str]) -> Any:
    """Returns its VariableDef."""
    is_resource = variable.handle.dtype is dtypes.resource
    message = _messages.VariableDef(
        variable_name=rename(variable.handle.name),
        is_resource=is_resource,
        trainable=variable.trainable,
        synchronization=variable.synchronization.value,
        aggregation=variable.aggregation.value,
    )
    for field, element in {
        "initializer_name": variable.initializer,
        "initial_value_name": variable.initial_value,
        "snapshot_name": variable._graph_element if is_resource else variable.value(),
    }.items():
        if element is not None:
            setattr(message, field, rename(element.name))
    if info := variable._save_slice_info:
        stored = message.save_slice_info_def
        stored.full_name = rename(info.full_name)
        for field in ("full_shape", "var_offset", "var_shape"):
            getattr(stored, field).extend(map(int, getattr(info, field)))
    return message


def from_proto(message: Any, graph: Any, rename: Callable[[str], str], trainable: bool) -> Variable:
    """Returns the variable that a VariableDef describes, whose nodes `graph` has."""

    def find(name: str) -> Any:
        return graph.as_graph_element(rename(name)) if name else None

    variable = variable_of(
        find(message.variable_name),
        trainable=trainable or message.trainable,
        synchronization=message.synchronization,
        aggregation=message.aggregation,
    )
    variable._initializer = find(message.initializer_name)
    variable._initial_value = find(message.initial_value_name)
    if (snapshot := find(message.snapshot_name)) is not None:
        setattr(
            variable,
            "_snapshot" if isinstance(variable, RefVariable) else "_graph_element",
            snapshot,
        )
    if message.HasField("save_slice_info_def"):
        info = message.save_slice_info_def
        variable._save_slice_info = SaveSliceInfo(
            rename(info.full_name), [*info.full_shape], [*info.var_offset], [*info.var_shape]
        )
    return variable
