"""MetaGraphs: a graph with its collections and its saver."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tenon import _messages, _native
from tenon._core import context, op_defs
from tenon._core.variable import Variable
from tenon._graph.importer import import_nodes
from tenon._messages.text_parser import from_text
from tenon._train import paths, variable_defs
from tenon._train.saveable import TableSaveable

_VARIABLE_COLLECTIONS = frozenset(
    "variables trainable_variables local_variables model_variables moving_average_variables "
    "metric_variables global_step".split()
)
_SAVERS = "savers"
# Marks an input that lay outside the exported scope.
_UNBOUND = "$unbound_inputs_"


def scoped(name: str, scope: str | None) -> str:
    """Puts a scope before a name."""
    return f"{scope.removesuffix('/')}/{name}" if scope else name


def unscoped(name: str, scope: str | None) -> str:
    """Takes a scope off a name that has it."""
    return name.removeprefix(scoped("", scope))


def _copy(message: Any, kind: Any) -> Any:
    return kind.FromString(_messages.serialized(message))


def renamed_saver_def(saver_def: Any, rename: Callable[[str], str]) -> Any:
    """Returns a copy in which the ops have other names."""
    copy = _copy(saver_def, _messages.SaverDef)
    for field in ("filename_tensor_name", "save_tensor_name", "restore_op_name"):
        setattr(copy, field, rename(getattr(copy, field)))
    return copy


def exported_saver_def(saver_def: Any, scope: str | None) -> Any:
    """Returns a copy without the scope, or None if it has no ops within the scope."""
    restore = saver_def.restore_op_name
    if not restore or not restore.startswith(scoped("", scope)):
        return None
    return renamed_saver_def(saver_def, lambda name: unscoped(name, scope))


def _within(graph_def: Any, scope: str) -> list[str]:
    """Keeps only the scope's nodes, without the scope. Returns the inputs that they then lack."""
    prefix, unbound = scoped("", scope), []
    nodes = [node for node in graph_def.node if node.name.startswith(prefix)]
    for node in nodes:
        node.name = unscoped(node.name, scope)
        for index, name in enumerate(node.input):
            mark, bare = ("^", name[1:]) if name.startswith("^") else ("", name)
            node.input[index] = mark + (
                unscoped(bare, scope) if bare.startswith(prefix) else _UNBOUND + bare
            )
            if not bare.startswith(prefix):
                unbound.append(node.input[index])
        if "_class" in node.attr:
            groups, start = node.attr["_class"].list.s, b"loc:@" + prefix.encode()
            groups[:] = [b"loc:@" + each[len(start) :] for each in groups if each.startswith(start)]
    graph_def.node[:] = nodes
    return unbound


def _strip_defaults(nodes: Iterable[Any], graph: Any) -> None:
    definitions: dict[str, Any] = {}
    for node in nodes:
        if node.op not in definitions:
            known = op_defs.find(node.op) is not None
            definitions[node.op] = graph.op_def_for_type(node.op).attr if known else ()
        for attr in definitions[node.op]:
            if attr.HasField("default_value") and node.attr.get(attr.name) == attr.default_value:
                del node.attr[attr.name]


def _collection_def(key: str, items: list[Any], graph: Any, scope: str | None) -> Any:
    """Returns None if nothing of it can be stored."""
    message = _messages.CollectionDef()
    prefix = scoped("", scope)
    if key in _VARIABLE_COLLECTIONS:
        message.bytes_list.value.extend(
            variable_defs.to_proto(each, lambda name: unscoped(name, scope)).SerializeToString()
            for each in items
            if isinstance(each, Variable) and each.name.startswith(prefix)
        )
    elif key == _SAVERS:
        saver_defs = (each.to_proto(scope) for each in items)
        message.bytes_list.value.extend(d.SerializeToString() for d in saver_defs if d is not None)
    elif all(isinstance(each, str | bytes) for each in items):
        message.bytes_list.value.extend(e.encode() if isinstance(e, str) else e for e in items)
    elif all(isinstance(each, int) for each in items):
        message.int64_list.value.extend(map(int, items))
    elif all(isinstance(each, int | float) for each in items):
        message.float_list.value.extend(items)
    elif all(type(each).__name__ == "Any" for each in items):
        for each in items:
            message.any_list.value.add(type_url=each.type_url, value=each.value)
    else:
        for each in items:
            name = (
                each.handle.op.name
                if isinstance(each, TableSaveable)
                else getattr(each, "name", None)
            )
            try:
                name = graph.as_graph_element(name).name
            except (KeyError, TypeError, ValueError):
                # Private collections, and custom saveables, are Python's alone.
                if key != "saveable_objects" and not key.startswith("_"):
                    warnings.warn(
                        f"the collection {key!r} cannot be stored in a MetaGraph", stacklevel=3
                    )
                continue
            if name.startswith(prefix):
                message.node_list.value.append(unscoped(name, scope))
    kind = message.WhichOneof("kind")
    return message if kind and getattr(message, kind).value else None


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Iterable[str] | None = None,
    as_text: bool = False,
    graph: Any = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
    **kwargs: Any,
) -> Any:
    """Returns a graph's MetaGraphDef, and writes it if `filename` is given.

    Args:
        collection_list: The keys of the collections to store. By default, all.
        export_scope: Keeps only the nodes within it, and takes it off their names.
        clear_extraneous_savers: Leaves the other savers out of the collection "savers".
        strip_default_attrs: Leaves out the attributes that have their default values.
    """
    if context.executing_eagerly() and (graph is None or graph_def is None):
        raise RuntimeError("in eager mode there is no graph to export")
    graph = graph or context.get_default_graph()
    message = _messages.MetaGraphDef()
    if meta_info_def is not None:
        message.meta_info_def.MergeFromString(_messages.serialized(meta_info_def))
    source = graph.as_graph_def(add_shapes=True) if graph_def is None else graph_def
    message.graph_def.MergeFromString(_messages.serialized(source))
    if export_scope:
        unbound = _within(message.graph_def, export_scope)
        if unbound:
            message.collection_def["unbound_inputs"].bytes_list.value.extend(
                map(str.encode, unbound)
            )
    for node in message.graph_def.node if clear_devices else ():
        node.device = ""
    if strip_default_attrs:
        message.meta_info_def.stripped_default_attrs = True
        _strip_defaults(message.graph_def.node, graph)
        for function in message.graph_def.library.function:
            _strip_defaults(function.node_def, graph)
    if (
        saver_def is not None
        and (stored := exported_saver_def(saver_def, export_scope)) is not None
    ):
        message.saver_def.CopyFrom(stored)
    for key in graph.get_all_collection_keys() if collection_list is None else collection_list:
        items = graph.get_collection(key)
        if key == _SAVERS and clear_extraneous_savers:
            items = [each for each in items if each.saver_def == saver_def]
        if (collection := _collection_def(key, items, graph, export_scope)) is not None:
            message.collection_def[key].CopyFrom(collection)
    if filename is not None:
        path = paths.text(filename)
        if directory := os.path.dirname(path):
            os.makedirs(directory, exist_ok=True)
        data = str(message).encode() if as_text else message.SerializeToString()
        _native.replace_file(paths.encoded(path), data)
    return message


def _read(path: str) -> Any:
    with open(path, "rb") as file:
        data = file.read()
    with contextlib.suppress(_messages.DecodeError):
        if (message := _messages.MetaGraphDef.FromString(data)).HasField("graph_def"):
            return message
    try:
        return from_text(data, _messages.MetaGraphDef())
    except _messages.DecodeError as error:
        raise OSError(f"{path!r} is not a MetaGraph, in binary or as text: {error}") from None


def _items(
    key: str,
    collection: Any,
    graph: Any,
    rename: Callable[[str], str],
    make: Callable[[bytes], Any],
) -> list[Any]:
    if (kind := collection.WhichOneof("kind")) is None:
        return []
    values = list(getattr(collection, kind).value)
    if kind == "node_list":
        return [graph.as_graph_element(rename(name)) for name in values]
    if kind == "bytes_list" and key in _VARIABLE_COLLECTIONS:
        return [make(each) for each in values]
    if kind == "bytes_list" and key == _SAVERS:
        from tenon._train.saver import Saver

        return [Saver.from_proto(_messages.SaverDef.FromString(v), rename("")) for v in values]
    if kind == "bytes_list" and rename(""):
        # TensorFlow takes them for names.
        return [rename(each.decode(errors="surrogateescape")) for each in values]
    return values


def import_into_graph(
    source: Any,
    clear_devices: bool,
    import_scope: str | None,
    input_map: Mapping[str, Any] | None = None,
    confinement: _native.Confinement | None = None,
) -> tuple[Any, str, list[Variable]]:
    """Returns the MetaGraphDef, the scope that it went under, and its global variables."""
    if context.executing_eagerly():
        raise RuntimeError("in eager mode there is no graph to import into")
    is_message = type(source).__name__ == "MetaGraphDef"
    message = _copy(source, _messages.MetaGraphDef) if is_message else _read(paths.text(source))
    collections = dict(message.collection_def.items())
    unbound = collections.pop("unbound_inputs", _messages.CollectionDef()).bytes_list.value
    if missing := {name.decode() for name in unbound} - set(input_map or ()):
        raise ValueError(f"input_map must give the inputs {sorted(missing)}")
    for node in message.graph_def.node if clear_devices else ():
        node.device = ""

    graph = context.get_default_graph()
    scope = graph.unique_name(import_scope.rstrip("/")) if import_scope else graph.get_name_scope()
    import_nodes(message.graph_def, input_map, None, scoped("", scope) or "", confinement)

    def rename(name: str) -> str:
        return scoped(name, scope)

    trainable = collections.get("trainable_variables")
    trainable_defs = set(trainable.bytes_list.value if trainable is not None else ())
    variables: dict[str, Variable] = {}

    def make(data: bytes) -> Variable:
        stored = _messages.VariableDef.FromString(data)
        if stored.variable_name not in variables:
            variable = variable_defs.from_proto(stored, graph, rename, data in trainable_defs)
            variables[stored.variable_name] = variable
        return variables[stored.variable_name]

    imported = {
        key: _items(key, collections[key], graph, rename, make) for key in sorted(collections)
    }
    for key, items in imported.items():
        graph.get_collection_ref(key).extend(items)
    return message, scope, imported.get("variables", [])
