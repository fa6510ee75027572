"""A version 1 graph with its growing tables frozen."""

from collections.abc import Iterable
from typing import Any

from tenon import _messages
from tenon._core import context
from tenon._embedding.table import Table
from tenon._export import freezing, layout
from tenon._export.freezing import FrozenTable, node_of
from tenon._export.library import function_attrs
from tenon._graph.graph import Graph
from tenon._signature import tensor_names
from tenon._train import meta_graph as meta_graphs, saving
from tenon._train.named_saveables import named_saveables
from tenon._train.saveable import SaveableObject, TableSaveable
from tenon._train.saver import Saver

_VARIABLE_KEYS = ("variables", "trainable_variables", "local_variables")
_VARIABLE_FIELDS = ("variable_name", "initializer_name", "snapshot_name", "initial_value_name")


def _needed(nodes: dict[str, Any], roots: Iterable[str]) -> set[str]:
    needed, pending = set(), [node_of(each) for each in roots if each]
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += map(node_of, nodes[name].input)
    return needed


def _keep_called_functions(graph_def: Any) -> None:
    functions = {each.signature.name: each for each in graph_def.library.function}
    called, pending = {}, list(graph_def.node)
    for node in pending:
        for name in [node.op, *(each.name for each in function_attrs(node))]:
            if name in functions and name not in called:
                called[name] = functions[name]
                pending += called[name].node_def
    graph_def.library.function[:] = called.values()


def _prune(message: Any, results: list[str]) -> None:
    """Keeps what serving needs. Training ops on tables could not be loaded, even unused."""
    nodes = {node.name: node for node in message.graph_def.node}
    roots = [*results, layout.init_op_name(message) or ""]
    roots += [name for name, _ in layout.asset_paths(message, "")]
    for signature in message.signature_def.values():
        roots += tensor_names(signature.inputs).values()
    needed = _needed(nodes, roots)
    for key in list(message.collection_def):
        if key in _VARIABLE_KEYS:
            stored = message.collection_def[key].bytes_list.value
            definitions = [_messages.VariableDef.FromString(each) for each in stored]
            used = {node_of(each.variable_name): each for each in definitions}
            kept = [v for n, v in used.items() if n in needed and nodes[n].op != "KvVarHandleOp"]
            stored[:] = [each.SerializeToString() for each in kept]
            roots += [getattr(each, field) for each in kept for field in _VARIABLE_FIELDS]
        elif key not in ("saved_model_assets", layout.MAIN_OP_KEY, layout.LEGACY_INIT_OP_KEY):
            del message.collection_def[key]
    needed = _needed(nodes, roots)
    message.graph_def.node[:] = [node for name, node in nodes.items() if name in needed]
    for node in message.graph_def.node:
        node.attr.pop("_class", None)
    _keep_called_functions(message.graph_def)
    message.ClearField("saver_def")


def _stock_node(name: str, frozen: FrozenTable) -> Any:
    stock = frozen.stock
    attrs = {
        "key_dtype": {"type": stock.key_dtype.as_datatype_enum},
        "value_dtype": {"type": stock.value_dtype.as_datatype_enum},
        "value_shape": {"shape": stock._default_value.shape.as_proto()},
        "shared_name": {"s": name.encode()},
    }
    return _messages.NodeDef(name=name, op="MutableHashTableOfTensorsV2", attr=attrs)


def freeze(message: Any, session: Any) -> list[saving.Item]:
    """Rewrites a MetaGraphDef of the session's graph, and returns its checkpoint's contents."""
    source = session.graph
    results = [x for s in message.signature_def.values() for x in tensor_names(s.outputs).values()]
    _prune(message, results)
    nodes = {node.name: node for node in message.graph_def.node}
    everything = [each for key in source.collections for each in source.get_collection(key)]
    tables = {each.op.name: each for each in everything if isinstance(each, Table)}
    frozen = {n: FrozenTable(t, session.run(t.handle)) for n, t in tables.items() if n in nodes}
    for name, table in frozen.items():
        nodes[name].CopyFrom(_stock_node(name, table))
    freezing.Rewriter(message.graph_def).rewrite(
        message.graph_def.node, frozen, results, "the graph"
    )

    with Graph().as_default() as graph:
        meta_graphs.import_into_graph(message, False, None)
        mutable = [op for op in graph.get_operations() if op.type.startswith("Mutable")]
        saver = Saver(graph.get_collection("variables") + mutable, allow_empty=True)
    message.graph_def.CopyFrom(graph.as_graph_def(add_shapes=True))
    if saver._saveables:
        message.saver_def.CopyFrom(saver.saver_def)

    with source.as_default():
        state: list[Any] = [v for v in source.get_collection("variables") if v.op.name in nodes]
        state += [source.get_operation_by_name(op.name) for op in mutable]
        stock = [each for each in state if getattr(each, "op", each).name not in frozen]
        items = saving._evaluate(saving.items_to_save(named_saveables(stock)), session)
    with context.graph_scope(None):
        own: list[SaveableObject] = [TableSaveable(t.stock, name) for name, t in frozen.items()]
        return items + saving.items_to_save(own, stock=True)
