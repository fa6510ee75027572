"""Writing an object as a SavedModel."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import tenon
from tenon import _messages, _native, dtypes, raw_ops
from tenon._core import context, convert, tape
from tenon._core.resources import Asset, is_resource
from tenon._core.tensor import EagerTensor, Tensor
from tenon._core.trackable import AutoTrackable, DictWrapper, ListWrapper, Trackable, TupleWrapper
from tenon._core.variable import Variable
from tenon._export import custom_gradients, layout, signatures, state_functions, structures
from tenon._export.constants import SERVING
from tenon._export.loaded_functions import BodyTensor
from tenon._export.options import SaveOptions
from tenon._export.serving_graph import ServingGraph
from tenon._export.view import FUNCTIONS, View, traces_of
from tenon._graph.concrete_function import ANY_SIGNATURE, ConcreteFunction
from tenon._graph.function import Function
from tenon._graph.operation import handle_data_of
from tenon._signature import SignatureMap
from tenon._train import saving
from tenon._train.object_graph import VARIABLE_VALUE, ObjectGraph
from tenon._train.reader import OBJECT_GRAPH_KEY

Node = dict[str, Any]  # The fields of a SavedObject.

_ANY_SHAPE = {"unknown_rank": True}
_RESOURCE_METHODS = ("_create_resource", "_initialize", "_destroy_resource")
_IDENTIFIERS = {
    ListWrapper: layout.LIST,
    TupleWrapper: layout.TUPLE,
    DictWrapper: layout.DICT,
    SignatureMap: layout.SIGNATURE_MAP,
}


def _variable_node(variable: Variable) -> Node:
    return {
        "variable": {
            "dtype": variable.dtype.as_datatype_enum,
            "shape": variable.shape.as_proto(),
            "trainable": variable.trainable,
            "synchronization": variable.synchronization.value,
            "aggregation": variable.aggregation.value,
            "name": variable._shared_name,
        }
    }


class Exporter:
    """Numbers the objects as their checkpoint does. Functions and constants follow them."""

    def __init__(self, root: Trackable, given_signatures: Any, options: SaveOptions) -> None:
        self._options = options
        self._view = View(root)
        children = self._view.children(root)
        self._signatures = signatures.signature_map(given_signatures, children)
        children["signatures"] = self._signatures
        self._frozen = None
        if options.freeze_tables:
            from tenon._export.freezing import FrozenTables

            self._frozen = FrozenTables()
            self._view.replace(self._frozen.stand_in)
        self._objects = ObjectGraph.of(root, self._view.trackable_children)
        self._checkpoint_graph = _messages.TrackableObjectGraph.FromString(self._objects.serialized)
        self.graph = ServingGraph(self._graph_captures)
        self.nodes: list[Node] = [{} for _ in self._objects.objects]
        self.items = saving.items_to_save(self._objects.saveables(), "export")
        self._ids = {id(each): node for node, each in enumerate(self._objects.objects)}
        # By the id of an eager tensor that functions may capture: what gives its node and its twin
        # in the graph. The tensor is kept, so that its id is not reused.
        self._capturable: dict[int, tuple[Tensor, Callable[[], tuple[int, Tensor]]]] = {}
        self._functions: dict[str, tuple[ConcreteFunction, list[Any], Node]] = {}
        self._initializers: list[ConcreteFunction] = []
        self._gradients: list[dict[str, str]] = []

    def add_node(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def offer(self, tensor: Tensor, make: Callable[[], tuple[int, Tensor]]) -> None:
        """Lets functions capture an eager tensor. `make` is called once, if it is needed."""
        if not isinstance(tensor, EagerTensor):
            raise ValueError(f"{tensor!r} is in a version 1 graph; save that with a Builder")
        self._capturable.setdefault(id(tensor), (tensor, functools.cache(make)))

    def offered(self, tensor: Tensor) -> tuple[int, Tensor]:
        graph = self.graph
        with graph.as_default(), graph.control_dependencies(None), graph.name_scope(None):
            return self._capturable[id(tensor)][1]()

    # Objects.

    def _add_objects(self) -> None:
        objects = list(enumerate(zip(self._objects.objects, self._objects.keys)))
        tensors = [self._describe(node, each, keys) for node, (each, keys) in objects]
        if self._frozen is not None:
            for table, stock in self._frozen.stock_tables():
                self.offer(table.handle, functools.partial(self._add_frozen, table, stock))
        for tensor in filter(lambda each: each is not None, tensors):
            self.offered(tensor)
        for node, (each, keys) in objects:
            children = self._view.children(each) | self._resource_functions(each)
            edges = [{"local_name": k, "node_id": self._node_of(v)} for k, v in children.items()]
            self.nodes[node]["children"] = edges + self._slot_edges(node)
            if not (isinstance(each, Variable) or hasattr(each, "_checkpoint_items")):
                self._add_state(node, each, keys)

    def _describe(self, node: int, trackable: Any, keys: dict[str, str]) -> Any:
        """Fills in the node, and returns the tensor by which functions know the object, if any."""
        tensor, make = None, None
        if hasattr(trackable, "_checkpoint_items"):
            from tenon._export.growing_tables import add_table

            add_table(self, node, trackable, *keys.values())
        elif isinstance(trackable, Variable):
            tensor = trackable.handle
            make = functools.partial(self.add_variable, node, trackable, keys[VARIABLE_VALUE])
        elif isinstance(trackable, Asset):
            tensor, make = trackable.asset_path, functools.partial(self._add_asset, node, trackable)
        elif is_resource(trackable):
            self.nodes[node]["resource"] = {}
            tensor = trackable.resource_handle
            make = functools.partial(self._add_resource, node, trackable)
        else:
            kinds = (name for cls, name in _IDENTIFIERS.items() if isinstance(trackable, cls))
            self.nodes[node] |= layout.user_object(next(kinds, layout.GENERIC))
        if tensor is not None and make is not None:
            if id(tensor) in self._capturable:  # Such as two assets made from one tensor.
                with self.graph.as_default():
                    make()
            self.offer(tensor, make)
        return tensor

    def add_variable(self, node: int, variable: Variable, key: str) -> tuple[int, Tensor]:
        self.nodes[node] |= _variable_node(variable)
        return node, self.graph.add_variable(variable, key)

    def _add_frozen(self, table: Any, stock: Any) -> tuple[int, Tensor]:
        """Until the functions are rewritten, their shapes follow from the growing table's."""
        node, handle = self.offered(stock.resource_handle)
        disguised: Any = raw_ops.Identity(input=handle)
        disguised._set_handle_data(handle_data_of(table.handle))
        return node, disguised

    def _add_asset(self, node: int, asset: Asset) -> tuple[int, Tensor]:
        index, path = self.graph.add_asset(asset)
        self.nodes[node]["asset"] = {"asset_file_def_index": index}
        return node, path

    def _add_resource(self, node: int, resource: Any) -> tuple[int, Tensor]:
        with context.graph_scope(None):
            functions = self._resource_functions(resource)
            create, initialize = (traces_of(functions[n])[0] for n in list(functions)[:2])
        self._initializers.append(initialize)
        return node, self.graph.call(create, [], "create_resource")[0]

    def _resource_functions(self, resource: Any) -> dict[str, Function]:
        if not is_resource(resource):
            return {}
        children = self._view.children(resource)
        for name in _RESOURCE_METHODS:
            if not isinstance(children.get(name), Function):
                children[name] = _function_of(resource, name)
        return {n: children[n] for n in _RESOURCE_METHODS}

    def _slot_edges(self, node: int) -> list[dict[str, Any]]:
        stored = self._checkpoint_graph.nodes[node]
        edges = [
            {
                "local_name": f"{layout.SLOT_PREFIX}{s.original_variable_node_id}:{s.slot_name}",
                "node_id": s.slot_variable_node_id,
            }
            for s in stored.slot_variables
        ]
        stored.children.extend(edges)
        return edges

    def _add_state(self, node: int, trackable: Any, keys: dict[str, str]) -> None:
        for name, functions in state_functions.state_functions(trackable, keys).items():
            self.nodes[node].setdefault("saveable_objects", {})[name] = {
                "save_function": self._node_of(functions.save),
                "restore_function": self._node_of(functions.restore),
            }
            with self.graph.as_default():
                self.graph.add_state(functions)

    # Functions.

    def _node_of(self, child: Any) -> int:
        if id(child) in self._ids:
            return self._ids[id(child)]
        if isinstance(child, Function):
            spec = structures.encode_function_spec(child._traces.signature, child.input_signature)
            names = [self._add_function(each) for each in traces_of(child)]
            node = {"function": {"concrete_functions": names, "function_spec": spec}}
        else:
            bare = {
                "concrete_function_name": self._add_function(child),
                "argument_keywords": child._arg_keywords,
                "allowed_positional_arguments": child._num_positional_args,
            }
            if child._signature is not ANY_SIGNATURE:
                bare["function_spec"] = structures.encode_function_spec(child._signature)
            node = {"bare_concrete_function": bare}
        self._view.children(child)  # Keeps it alive.
        return self._ids.setdefault(id(child), self.add_node(node))

    def _add_function(
        self, concrete: ConcreteFunction, captures: Sequence[Any] | None = None, holder: str = ""
    ) -> str:
        name = concrete._function.name
        if name not in self._functions:
            with context.graph_scope(None):
                captures = list(concrete.captured_inputs if captures is None else captures)
            if self._frozen is not None:
                self._frozen.check(concrete, captures)
            arguments = concrete._input_signature
            if arguments is None:
                arguments = tuple(signatures.flat_specs(concrete).values()), {}
            try:
                saved = {
                    "canonicalized_input_signature": structures.encode(arguments),
                    "output_signature": structures.encode(concrete._output_specs),
                }
            except structures.NotEncodableError as error:
                raise ValueError(f"{name} cannot be saved: {error}") from None
            self._functions[name] = concrete, captures, saved
            saved["bound_inputs"] = [self._bind(each, concrete, holder) for each in captures]  # type: ignore[assignment]
            concrete.add_to_graph(self.graph)
        return name

    def _bind(self, capture: Any, concrete: ConcreteFunction, holder: str) -> int:
        if isinstance(capture, BodyTensor):
            saved = {"name": capture.name, "concrete_function": holder}
            return self.add_node({"captured_tensor": saved})
        if id(capture) not in self._capturable:
            if capture.dtype is dtypes.resource:
                raise AssertionError(_untracked(capture, concrete))
            self.offer(capture, functools.partial(self._add_constant, capture))
        return self.offered(capture)[0]

    def _add_constant(self, value: Tensor) -> tuple[int, Tensor]:
        op = self.graph.create_op("Const", [], {"value": value, "dtype": value.dtype})
        return self.add_node({"constant": {"operation": op.name}}), op.outputs[0]

    def _graph_captures(self, concrete: ConcreteFunction) -> list[Tensor]:
        _, captures, _ = self._functions[self._add_function(concrete)]
        return [self.offered(each)[1] for each in captures]

    def _add_gradients(self) -> None:
        if self.graph._keep_alive:  # A call of Python has a gradient too, which would hide it.
            layout.refuse_python_calls(self.graph.as_graph_def())
        for each in custom_gradients.saved_gradients(self.graph, self.graph._keep_alive):
            name = self._add_function(each.function, each.captures, each.holder)
            self._gradients.append({"gradient_func": name, "registered_op_type": each.name})

    def _aliases(self) -> dict[str, str]:
        aliases: dict[str, str] = {}
        for alias, given in (self._options.function_aliases or {}).items():
            for function in given if isinstance(given, list) else [given]:
                if not isinstance(function, FUNCTIONS):
                    raise TypeError(f"the alias {alias!r} must name functions, not {function!r}")
                traces = traces_of(function) if isinstance(function, Function) else [function]
                aliases |= {each._function.name: alias for each in traces}
        return aliases

    # The whole.

    def meta_graph(self) -> bytes:
        """Returns the serialised MetaGraphDef. `items` is then complete."""
        graph = self.graph
        self._add_objects()
        if self._options.experimental_custom_gradients:
            self._add_gradients()
        object_graph = self._checkpoint_graph.SerializeToString()
        self.items.append((OBJECT_GRAPH_KEY, convert.to_eager(object_graph, dtypes.string), ""))
        with graph.as_default():
            defs = {key: graph.add_signature(key, each) for key, each in self._signatures.items()}
            init = {"name": graph.add_init_op(self._initializers), "tensor_shape": _ANY_SHAPE}
            saver = graph.add_saver(object_graph)
        graph_def = graph.as_graph_def(add_shapes=True)
        layout.refuse_python_calls(graph_def)
        if self._frozen is not None:
            self._frozen.rewrite_functions(graph_def, [f[:2] for f in self._functions.values()])
        meta_graph = _messages.MetaGraphDef(
            meta_info_def={
                "tags": list(dict.fromkeys([SERVING, *(self._options.extra_tags or ())])),
                "tensorflow_version": tenon.__version__,
            },
            graph_def=graph_def,
            saver_def=saver,
            collection_def={layout.MAIN_OP_KEY: {"node_list": {"value": [init["name"]]}}},
            signature_def=defs
            | {layout.INIT_SIGNATURE: {"outputs": {layout.INIT_SIGNATURE: init}}},
            asset_file_def=graph.asset_defs,
        )
        functions = {name: saved for name, (_, _, saved) in self._functions.items()}
        objects = _messages.MetaGraphObjects(
            object_graph_def={"nodes": self.nodes, "concrete_functions": functions}
        )
        objects.meta_info_def.function_aliases.update(self._aliases())
        for gradient in self._gradients:
            objects.graph_def.library.registered_gradients.append(gradient)
        meta_graph.MergeFromString(objects.SerializeToString())
        return bytes(meta_graph.SerializeToString())


def _function_of(resource: Any, name: str) -> Function:
    method = getattr(resource, name, lambda: None)

    def run() -> Any:
        result = method()
        return result if name == "_create_resource" else 1

    return Function(run, name, input_signature=[])


def _untracked(handle: Tensor, concrete: ConcreteFunction) -> str:
    variables = (reference() for reference in concrete._variables)
    name = next((v.name for v in variables if v is not None and v.handle is handle), None)
    return (
        f"{concrete._function.name} uses {f'the variable {name!r}' if name else 'a resource'} that "
        "is untracked: it cannot be reached from the saved object. Make it an attribute of that "
        "object, or of one of its children."
    )


def export(root: Any, directory: bytes, given_signatures: Any, options: SaveOptions) -> None:
    if context.inside_function():
        raise AssertionError("a model cannot be saved while a tf.function is being traced")
    if isinstance(root, FUNCTIONS):
        function, root = root, AutoTrackable()
        root.__call__ = function
    if not isinstance(root, Trackable):
        raise ValueError(f"only a trackable object, such as a Module, can be saved, not {root!r}")
    with context.graph_scope(None), tape.stop_recording(), context.name_scope(""):
        exporter = Exporter(root, given_signatures, options)
        meta_graph = exporter.meta_graph()
    assets = [
        (os.fsencode(path), os.fsencode(n)) for n, path in exporter.graph.assets.sources.items()
    ]
    _native.write_saved_model(directory, meta_graph, exporter.items, assets)
