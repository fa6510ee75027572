"""Objects for a version 1 model, which has only a graph."""

import functools
import weakref
from collections.abc import Collection, Mapping
from typing import Any

from tenon import _messages, dtypes, errors, raw_ops
from tenon._core import context, op_defs
from tenon._core.resources import Asset, TrackableResource
from tenon._core.shapes import TensorShape
from tenon._core.specs import TensorSpec
from tenon._core.tensor import Tensor
from tenon._core.trackable import ListWrapper
from tenon._core.variable import Variable
from tenon._export import layout, references
from tenon._export.library import Library
from tenon._export.object_loader import attach
from tenon._export.source import Source
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.func_graph import FuncGraph
from tenon._graph.importer import import_nodes
from tenon._graph.operation import Operation
from tenon._graph.subgraphs import unique_function_name
from tenon._graph.wrapped_function import WrappedFunction
from tenon._ops.lookup import _destroy
from tenon._signature import tensor_names

_VARIABLES = ("VarHandleOp", "VariableV2", "Variable")


def _is_table(op: Operation) -> bool:
    return op_defs.find(op.type) is not None and op.type.startswith(("HashTable", "Mutable"))


def _declared_attrs(node: Any) -> dict[str, Any]:
    return {name: value for name, value in node.attr.items() if not name.startswith("_")}


class GraphTable(TrackableResource):
    """A lookup table of the graph. A static one is saved again with its entries as constants."""

    def __init__(self, op: Operation, handle: Tensor, inputs: list[Any], name: str = "") -> None:
        self._handle, self._op_type = handle, op.type
        self.key_dtype, self.value_dtype = op.get_attr("key_dtype"), op.get_attr("value_dtype")
        self._name = name or unique_function_name(op.name)
        attrs = _declared_attrs(op.node_def) | {"shared_name": self._name}
        vars(self)["_arguments"] = inputs, attrs
        if op.type.startswith("Mutable"):
            self._checkpoint_handle = lambda: handle

    def _create_resource(self) -> Tensor:
        graph: Any = context.current_graph()
        handle: Tensor = graph.create_op(self._op_type, *vars(self)["_arguments"]).outputs[0]
        return handle

    def _initialize(self) -> None:
        if not self._op_type.startswith("Mutable"):
            self._copy_entries(self.resource_handle)

    def _copy_entries(self, target: Tensor) -> None:
        try:
            with context.init_scope():
                keys, values = raw_ops.LookupTableExportV2(
                    table_handle=self._handle, Tkeys=self.key_dtype, Tvalues=self.value_dtype
                )
        except (errors.AbortedError, errors.FailedPreconditionError):
            return  # The model never fills it.
        raw_ops.LookupTableImportV2(table_handle=target, keys=keys, values=values)

    def copy_to_eager_context(self) -> None:
        """Fills the static table of its name there, for as long as this object lives."""
        copy = raw_ops.HashTableV2(
            key_dtype=self.key_dtype, value_dtype=self.value_dtype, shared_name=self._name
        )
        self._copy_entries(copy)
        weakref.finalize(self, _destroy, copy).atexit = False


class GraphLoader:
    """Makes an object for each variable, table and asset, and functions that capture them."""

    def __init__(self, source: Source, known: Mapping[str, Any] | None = None) -> None:
        """`known` has the objects that there are already, by the names of their nodes."""
        self._source = source
        self._signatures: dict[tuple[str, ...], ConcreteFunction] = {}
        self._state: dict[str, Any] = dict(known or {})
        self._assets = {
            name: Asset(path)
            for name, path in layout.asset_paths(source.meta_graph, source.directory)
        }
        self._trainable = self._read_trainable()
        ops = [op for op in source.graph.get_operations() if op.name not in self._state]
        self._adopt([op for op in ops if op.type in _VARIABLES or _is_table(op)])
        self._library = Library(source.native)
        self._copied_tables = self._copy_named_tables()
        if any(op.type == "KvVarHandleOp" for op in ops):
            from tenon._export.growing_tables import SessionTables

            self._state = SessionTables(source, self._trainable).by_node | self._state

    def _read_trainable(self) -> set[str] | None:
        """Returns None if the file does not say."""
        collections = self._source.meta_graph.collection_def
        if "variables" not in collections and "trainable_variables" not in collections:
            return None
        stored = collections.get("trainable_variables")
        definitions = map(
            _messages.VariableDef.FromString, stored.bytes_list.value if stored else ()
        )
        return {each.variable_name.partition(":")[0] for each in definitions}

    def _with_handle(self, op: Operation) -> Operation:
        """For a node that gives a reference, adds one that gives the same resource's handle."""
        if op.outputs[0].dtype is dtypes.resource:
            return op
        op_type = "VarHandleOp" if op.type in _VARIABLES else f"{op.type}V2"
        attrs = _declared_attrs(op.node_def)
        attrs["shared_name"] = op.get_attr("shared_name") or op.name
        return op.graph.create_op(op_type, op.inputs, attrs, f"{op.name}/_shared")

    def _adopt(self, ops: list[Operation]) -> None:
        makers = [self._with_handle(op) for op in ops]
        handles = self._source.fetch([op.outputs[0] for op in makers])
        shared: dict[tuple[Any, ...], Any] = {}  # Nodes can share a resource.
        for op, maker, handle in zip(ops, makers, handles):
            name = maker.get_attr("shared_name").decode() or op.name
            key = maker.type, maker.get_attr("container"), name
            if key not in shared and op.type in _VARIABLES:
                shared[key] = self._variable(op, handle)
            elif key not in shared:
                shared[key] = GraphTable(maker, handle, self._source.fetch(op.inputs))
            self._state[op.name] = shared[key]

    def _copy_named_tables(self) -> list[GraphTable]:
        """A function that finds a table by name looks outside the session, so it gets a copy."""
        source, tables = self._source, []
        for function in source.meta_graph.graph_def.library.function:
            if b"HashTableV2" in function.SerializeToString():
                self._library.function(function.signature.name)
        for name, node in self._library.named_tables.items():
            attrs = _declared_attrs(node)
            op = source.graph.create_op(node.op, [], attrs | {"shared_name": name}, "named_table")
            table = GraphTable(op, source.fetch(op.outputs)[0], [], attrs["shared_name"].s.decode())
            table.copy_to_eager_context()
            tables.append(table)
        return tables

    def _variable(self, op: Operation, handle: Tensor) -> Variable:
        dtype, shape = op.get_attr("dtype"), TensorShape(op.get_attr("shape"))
        if op.type == "Variable" and shape.rank == 0:
            shape = None  # type: ignore[assignment]  # The oldest op writes "unknown" like this.
        trainable = dtype.is_floating if self._trainable is None else op.name in self._trainable
        return Variable.from_handle(handle, shape, dtype, op.name, trainable)

    def fill(self, root: Any) -> None:
        """Gives `root`, which may be None, its attributes."""
        if root is None:
            return
        state = list({id(each): each for each in self._state.values()}.values())
        variables = [each for each in state if isinstance(each, Variable) and each.is_initialized()]
        tables = [each for each in state if not isinstance(each, Variable)]
        attach(root, "variables", ListWrapper(variables))
        attach(root, "tables", ListWrapper(tables + self._copied_tables))
        attach(root, "asset_paths", ListWrapper(self._assets.values()))
        attach(root, "prune", self.prune)

    def release(self) -> None:
        """Lets go of the weights."""
        self._state, self._signatures = {}, {}
        vars(self).pop("_wrapped", None)

    @property
    def graph(self) -> FuncGraph:
        """The model's graph, with resources in place of references."""
        return self._wrapped.graph

    @functools.cached_property
    def _wrapped(self) -> WrappedFunction:
        source, state = self._source, self._state
        source.check_open()
        with context.graph_scope(None):
            graph = FuncGraph("loaded")
        graph._keeps_program_order = False
        library = self._library
        variables = {name for name, each in state.items() if isinstance(each, Variable)}
        rewriter = references.Rewriter(variables, state.keys() - variables)
        stored = source.meta_graph.graph_def
        graph_def = _messages.GraphDef(versions=stored.versions)
        for node in stored.node:
            node = _messages.NodeDef.FromString(node.SerializeToString())
            # Shapes were recorded for the author's inputs, and colocation names the old nodes.
            for key in ("_output_shapes", "_class"):
                node.attr.pop(key, None)
            for name in library.rename_in(node):
                graph._native.add_function(library.function(name))
            graph_def.node.extend(
                rewriter.rewrite(source.graph.get_operation_by_name(node.name), node)
            )
        inputs = {name: asset.asset_path for name, asset in self._assets.items()}
        for name, each in state.items():
            handle = each.handle if name in variables else each.resource_handle
            inputs[references.handle_name(name)] = handle
        with graph.as_default():
            captured = {name: graph.capture(x, "loaded_state") for name, x in inputs.items()}
            import_nodes(graph_def, captured, None, "", source.native.confinement())
        wrapped = WrappedFunction.from_func_graph(graph)
        wrapped._held_variables = list(
            {id(state[n]): state[n] for n in state if n in variables}.values()
        )
        return wrapped

    def prune(
        self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None
    ) -> ConcreteFunction:
        """Returns a function that computes `fetches` from `feeds`, as `Session.run` would.

        Both are nested tensors of `graph`, or their names.
        """
        with self._source.lock:
            pruned = self._wrapped.prune(feeds, fetches, name, input_signature)
        vars(pruned)["_held_tables"] = self._copied_tables
        return pruned

    def signature(self, key: str, given: Collection[str]) -> ConcreteFunction:
        """Returns a function that takes the `given` inputs, by their names."""
        if (cached := self._signatures.get(cache_key := (key, *sorted(given)))) is not None:
            return cached
        definition = self._source.meta_graph.signature_def[key]
        # Two names may stand for one tensor.
        names: dict[Any, str] = {}
        with self._source.lock:
            for name, tensor in sorted(tensor_names(definition.inputs).items()):
                if name in given:
                    names.setdefault(self._tensor(tensor).ref(), name)
            feeds = {name: reference.deref() for reference, name in names.items()}
            specs = {name: TensorSpec(x.shape, x.dtype, name) for name, x in feeds.items()}
            fetches = {n: self._tensor(x) for n, x in tensor_names(definition.outputs).items()}
            concrete = self.prune(feeds, fetches, "signature", ((), specs))
        concrete._arg_keywords = list(feeds)
        return self._signatures.setdefault(cache_key, concrete)

    def _tensor(self, name: str) -> Any:
        return self.graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
