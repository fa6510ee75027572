"""Which of the session's resources belongs to each saved object.

The file does not say. But a call's last inputs are the objects that its function captures, and the
restore op gives each key of the checkpoint to a resource.
"""

import collections
from collections.abc import Callable, Iterator
from typing import Any

from tenon import _messages, dtypes
from tenon._core import convert
from tenon._export import layout
from tenon._export.source import Source
from tenon._graph.graph import Graph
from tenon._graph.operation import Operation, SymbolicTensor
from tenon._train.reader import OBJECT_GRAPH_KEY, CheckpointReader

_Outside = Callable[[SymbolicTensor], SymbolicTensor]


def _is_call(op: Operation) -> bool:
    return op.type in ("PartitionedCall", "StatefulPartitionedCall")


def _captured(source: Source) -> dict[int, SymbolicTensor]:
    functions = source.objects.object_graph_def.concrete_functions
    found: dict[int, SymbolicTensor] = {}
    for op in filter(_is_call, source.graph.get_operations()):
        if (saved := functions.get(op.get_attr("f").name)) is not None:
            for node, tensor in zip(reversed(saved.bound_inputs), reversed(op.inputs)):
                if tensor.dtype is dtypes.resource:
                    found.setdefault(node, tensor)
    return found


def _find_ops(source: Source, name: str, op_type: str) -> tuple[list[Operation], _Outside]:
    """Returns the ops of that type in a call's body, or else in the graph.

    With them comes a function that gives, for an argument of the body, the call's input.
    """
    graph, arguments = source.graph, {}
    if name and _is_call(call := graph.get_operation_by_name(name.partition(":")[0])):
        function, graph = graph._native.find_function(call.get_attr("f").name), Graph()
        arguments = dict(zip(graph._native.copy_body(function)[0], call.inputs))
    ops = [op for op in graph.get_operations() if op.type == op_type]
    return ops, lambda tensor: arguments.get(tensor._endpoint, tensor)


def _keys(op: Operation) -> list[str]:
    names = convert.constant_value(op.inputs[1])
    return [] if names is None else [name.decode() for name in names]


def _restored(source: Source) -> Iterator[tuple[str, SymbolicTensor]]:
    ops, outside = _find_ops(source, source.meta_graph.saver_def.restore_op_name, "RestoreV2")
    pending = [pair for op in ops for pair in zip(_keys(op), op.outputs)]
    for key, tensor in pending:
        for op in tensor.consumers():
            handles = [outside(each) for each in op.inputs if each.dtype is dtypes.resource]
            if op.type in ("Identity", "EnsureShape"):
                pending.append((key, op.outputs[0]))
            elif len(handles) == 1 and handles[0].graph is source.graph:
                yield key, handles[0]


def _checkpoint_graph(source: Source) -> Any:
    """The save op has a copy, which outlasts the model's directory."""
    ops, outside = _find_ops(source, source.meta_graph.saver_def.save_tensor_name, "SaveV2")
    values = [dict(zip(_keys(op), op.inputs[3:])).get(OBJECT_GRAPH_KEY) for op in ops]
    stored = next((convert.constant_value(outside(v)) for v in values if v is not None), None)
    if stored is None:
        stored = open_checkpoint(source).get_tensor(OBJECT_GRAPH_KEY)
    return _messages.TrackableObjectGraph.FromString(bytes(stored))


def open_checkpoint(source: Source) -> CheckpointReader:
    return CheckpointReader(layout.checkpoint_prefix(source.directory))


def checkpoint_keys(source: Source) -> dict[int, dict[str, str]]:
    """Returns the keys of each object's attributes. The checkpoint numbers objects on its own."""
    saved, stored = source.objects.object_graph_def.nodes, _checkpoint_graph(source).nodes
    twins, queue = {0: 0}, collections.deque([0])
    while queue:
        node = queue.popleft()
        children = {edge.local_name: edge.node_id for edge in stored[twins[node]].children}
        for edge in saved[node].children:
            if edge.node_id not in twins and edge.local_name in children:
                twins[edge.node_id] = children[edge.local_name]
                queue.append(edge.node_id)
    for node, twin in list(twins.items()):
        slots = {
            (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
            for slot in stored[twin].slot_variables
        }
        for slot in saved[node].slot_variables:
            if (key := (twins.get(slot.original_variable_node_id), slot.slot_name)) in slots:
                twins[slot.slot_variable_node_id] = slots[key]
    return {
        node: {each.name: each.checkpoint_key for each in stored[twin].attributes}
        for node, twin in twins.items()
    }


def resource_tensors(source: Source, keys: dict[int, dict[str, str]]) -> dict[int, SymbolicTensor]:
    """Returns the tensor of each variable and resource that the session's graph has."""
    restored, nodes = dict(_restored(source)), source.objects.object_graph_def.nodes
    found = {
        node: restored[name]
        for node, attributes in keys.items()
        if nodes[node].WhichOneof("kind") in ("variable", "resource")
        for key in attributes.values()
        for name in (key, f"{key}-keys")
        if name in restored
    }
    return found | _captured(source)
