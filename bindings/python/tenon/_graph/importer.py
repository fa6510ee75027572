"""Adding a GraphDef's nodes to the default graph."""

from collections.abc import Iterable, Mapping
from typing import Any

from tenon import _messages, _native, errors
from tenon._core import context, convert
from tenon._graph.operation import Operation


def _text(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(f"expected the name of a node or a tensor, but got {name!r}")
    return name if isinstance(name, str) else name.decode()


def _split(name: str) -> tuple[str, int]:
    """Returns the node's name and the output's index, which is -1 if there is none."""
    node, colon, index = name.partition(":")
    if colon and not index.isdecimal():
        raise ValueError(f"{name!r} is not the name of a tensor")
    return node, int(index) if colon else -1


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Adds the nodes and functions of a GraphDef, ours or TensorFlow's, to the default graph.

    Args:
        graph_def: What to import.
        input_map: For names in `graph_def`, the tensors that the imported nodes read instead.
        return_elements: Names in `graph_def`, of the tensors and operations to return.
        name: The prefix of the new names, by default "import". It may be "".
        op_dict: Ignored, as in TensorFlow.
        producer_op_list: Ignored, since attributes that an op does not know are accepted.
    """
    return import_nodes(graph_def, input_map, return_elements, name, None)


def import_nodes(
    graph_def: Any,
    input_map: Mapping[str, Any] | None,
    return_elements: Iterable[str] | None,
    name: str | None,
    confinement: _native.Confinement | None,
) -> list[Any] | None:
    """The same. `confinement` is that of the model that the nodes come from, if any."""
    if type(graph_def).__name__ != "GraphDef":
        raise TypeError(f"expected a GraphDef, but got {type(graph_def).__name__}")
    if not isinstance(input_map, Mapping | None):
        raise TypeError(f"input_map must be a dict, not {type(input_map).__name__}")
    returned = [_split(_text(each)) for each in return_elements or ()]
    graph = context.get_default_graph()
    graph._check_not_finalized()
    with graph.as_default(), graph.name_scope("import" if name is None else name) as scope:
        replacements = []
        with graph.name_scope("_inputs" if scope else None):
            for key, value in (input_map or {}).items():
                node, index = _split(_text(key))
                if node.startswith("^"):
                    op = value if isinstance(value, Operation) else value.op
                    replacements.append((node[1:], -1, (graph._own(op)._index, 0)))
                else:
                    tensor = graph.capture(convert.convert_to_tensor(value))
                    replacements.append((node, max(index, 0), tensor._endpoint))
    scopes = graph._scopes.current
    with graph._lock:
        first = graph.version
        try:
            found, missing = graph._native.import_graph_def(
                _messages.serialized(graph_def),
                scope.removesuffix("/"),
                replacements,
                [op._index for op in scopes.control_inputs],
                returned,
                confinement,
            )
        except errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None
        added = graph.get_operations()[first:]
    if missing:
        raise ValueError(f"input_map names what the GraphDef does not have: {missing}")
    for op in added if scopes.devices else ():
        graph._device_in_scope(op)
    if return_elements is None:
        return None
    return [
        graph._operation(op) if index < 0 else graph._tensor((op, index)) for op, index in found
    ]
