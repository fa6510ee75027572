"""Rebuilding the objects of a model that `saved_model.save` wrote."""

import contextlib
import functools
import inspect
from collections.abc import Collection
from typing import Any

from tenon import errors
from tenon._core import context, nest
from tenon._core.resources import Asset
from tenon._core.shapes import TensorShape
from tenon._core.specs import TypeSpec
from tenon._core.tensor import Tensor
from tenon._core.trackable import AutoTrackable, DictWrapper, ListWrapper, Trackable
from tenon._core.variable import Variable
from tenon._export import layout, loaded_objects, session_state, structures
from tenon._export.library import Library
from tenon._export.loaded_functions import (
    BodyTensor,
    LazyConcreteFunction,
    LoadedConcreteFunction,
    LoadedFunction,
    LoadedGradient,
)
from tenon._export.loaded_objects import LoadedObject, LoadedResource
from tenon._export.own_inputs import OwnInputs
from tenon._export.source import Source
from tenon._graph import call_types
from tenon._graph.concrete_function import ANY_SIGNATURE, ConcreteFunction
from tenon._signature import SignatureMap
from tenon._train import object_graph, saving


def _parameters(function_spec: Any) -> inspect.Signature:
    if not function_spec.HasField("fullargspec"):
        return ANY_SIGNATURE
    try:
        return structures.decode_parameters(function_spec)
    except (ValueError, NotImplementedError):  # A name or a default that Python cannot have here.
        return ANY_SIGNATURE


def _slots_of(node: Any) -> list[tuple[int, str, int]]:
    """Returns the variable, the name and the slot."""
    slots = [
        (each.original_variable_node_id, each.slot_name, each.slot_variable_node_id)
        for each in node.slot_variables
    ]
    for edge in node.children:
        if edge.local_name.startswith(layout.SLOT_PREFIX):
            variable, _, name = edge.local_name.removeprefix(layout.SLOT_PREFIX).partition(":")
            slots.append((int(variable), name, edge.node_id))
    return slots


def attach(parent: Any, name: str, child: Any) -> None:
    """Makes `child` the attribute or item that `name` stands for."""
    if isinstance(parent, ListWrapper):
        if name.isdecimal():  # A named tuple's items also go by their fields.
            parent.extend([None] * (int(name) + 1 - len(parent)))
            parent[int(name)] = child
    elif isinstance(parent, DictWrapper):
        parent[name] = child
    elif isinstance(parent, SignatureMap):
        parent._signatures[name] = child
    elif isinstance(parent, AutoTrackable):
        vars(parent)[name] = child
        if isinstance(child, Trackable):
            parent._track_trackable(child, name, overwrite=True)


class ObjectLoader:
    """Makes all the objects at once, and reads each function when it is first used."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._saved = source.objects.object_graph_def
        self._nodes = list(self._saved.nodes)
        self._library = Library(source.native, OwnInputs(self._saved).count)
        self._objects: list[Any] = []
        self._assets = layout.asset_paths(source.meta_graph, source.directory)
        self._gradients = [
            LoadedGradient(
                self._library.gradient_name(each.registered_op_type),
                functools.partial(self._gradient, each.gradient_func),
            )
            for each in source.objects.graph_def.library.registered_gradients
        ]
        self._keys = session_state.checkpoint_keys(source)
        self._tensors = session_state.resource_tensors(source, self._keys)
        self._handles = dict(zip(self._tensors, source.fetch(list(self._tensors.values()))))

    @property
    def root(self) -> Any:
        return self._objects[0]

    def fill(self, root: Any) -> None:
        """Gives `root` the saved root's children. It may be None."""
        names = {e.node_id: e.local_name for node in self._nodes[::-1] for e in node.children}
        try:
            self._objects = [self._make(i, names.get(i, "root")) for i in range(len(self._nodes))]
            if root is not None and isinstance(self.root, LoadedObject):
                self._objects[0] = root
            for index in reversed(range(len(self._nodes))):
                self._connect(self._objects[index], self._nodes[index])
        except IndexError:
            message = f"the objects of '{self._source.directory}' refer to one that is not there"
            raise errors.DataLossError(None, None, message) from None
        self._set_up_resources()
        if root is not None and root is not self.root:
            self._connect(root, self._nodes[0])
            if callable(self.root):
                attach(root, "__call__", self.root)

    def release(self) -> None:
        """Lets go of the weights."""
        self._objects, self._handles = [], {}
        for name in ("_signatures", "_graph_loader", "_growing_tables"):
            vars(self).pop(name, None)

    def _make(self, index: int, name: str) -> Any:
        node = self._nodes[index]
        kind = node.WhichOneof("kind")
        saved = kind and getattr(node, kind)
        match kind:
            case "variable":
                return self._variable(index, saved)
            case "asset":
                return Asset(self._assets[saved.asset_file_def_index][1])
            case "constant":
                graph = self._source.graph
                output = graph.get_operation_by_name(saved.operation).outputs[0]
                value = graph._native.constant_value(output._endpoint)
                return self._source.fetch([output])[0] if value is None else value
            case "resource":
                resource = LoadedResource()
                resource._handle = self._handles.get(index)
                return resource
            case "function":
                return self._function(saved, name)
            case "bare_concrete_function":
                return LazyConcreteFunction(functools.partial(self._bare_function, saved))
            case "captured_tensor":
                return BodyTensor(saved.name)
        return self._user_object(node)

    def _user_object(self, node: Any) -> Any:
        match node.user_object.identifier:
            case layout.LIST | layout.TUPLE:
                return ListWrapper()
            case layout.DICT:
                return DictWrapper()
            case layout.SIGNATURE_MAP:
                return SignatureMap({})
            case layout.GROWING_TABLE | layout.PARTED_TABLE:
                return self._growing_tables.described_by(node.user_object.metadata)
        if _slots_of(node):
            return loaded_objects.LoadedOptimizer()
        if any(edge.local_name == "__call__" for edge in node.children):
            return loaded_objects.CallableObject()
        return LoadedObject()

    @functools.cached_property
    def _growing_tables(self) -> Any:
        from tenon._export.growing_tables import SessionTables

        return SessionTables(self._source)

    def _variable(self, index: int, saved: Any) -> Variable:
        options = {
            "shape": TensorShape(saved.shape),
            "dtype": saved.dtype,
            "name": saved.name or None,
            "trainable": saved.trainable,
            "synchronization": saved.synchronization,
            "aggregation": saved.aggregation,
        }
        if index in self._handles:
            return Variable.from_handle(self._handles[index], **options)
        key = self._keys.get(index, {}).get(object_graph.VARIABLE_VALUE)
        if key is None:
            raise errors.NotFoundError(None, None, f"no value is saved for {saved.name!r}")
        return Variable(session_state.open_checkpoint(self._source)._read(key), **options)

    def _connect(self, parent: Any, node: Any) -> None:
        objects = self._objects
        for edge in node.children:
            name, child = edge.local_name, objects[edge.node_id]
            # The root has signatures of its own, which run in the session.
            is_own = name == "signatures" and name in vars(parent)
            if not (is_own or name.startswith(layout.SLOT_PREFIX)):
                attach(parent, name, child)
        for variable, name, slot in _slots_of(node) if hasattr(type(parent), "_add_slot") else ():
            parent._add_slot(objects[variable], name, objects[slot])
        functions = {
            name: (objects[each.save_function], objects[each.restore_function])
            for name, each in node.saveable_objects.items()
        }
        if layout.OWN_TENSORS in functions:
            loaded_objects.add_own_tensors(parent, *functions[layout.OWN_TENSORS])
        elif functions and not isinstance(parent, Variable):
            loaded_objects.add_saveables(parent, functions)

    def _set_up_resources(self) -> None:
        """The session has done so, except for those that its graph lacks or gives no handle to."""
        for index, resource in enumerate(self._objects):
            if not isinstance(resource, LoadedResource):
                continue
            children = {e.local_name: self._nodes[e.node_id] for e in self._nodes[index].children}
            if index not in self._handles and (keys := self._keys.get(index)):
                reader = session_state.open_checkpoint(self._source)
                saving.restore(reader, object_graph.saveables_of(resource, keys))
            for name in children["_initialize"].function.concrete_functions[:1]:
                if index not in self._handles or self._library.names_resources(name):
                    loaded_objects.call_flat(resource._initialize)

    # Functions.

    def _function(self, saved: Any, name: str) -> LoadedFunction:
        parameters = _parameters(saved.function_spec)

        def load() -> list[ConcreteFunction]:
            traces, lacking = [], []
            for each in saved.concrete_functions:
                try:
                    traces.append(self._concrete(each, parameters))
                except NotImplementedError as error:
                    lacking.append(error)
            if lacking and not traces:
                raise lacking[0]
            return traces

        with contextlib.suppress(NotImplementedError, TypeError):
            specs = structures.decode(saved.function_spec.input_signature)
            return LoadedFunction(load, name, parameters, specs)
        return LoadedFunction(load, name, parameters, None)

    def _bare_function(self, saved: Any) -> ConcreteFunction:
        concrete = self._concrete(saved.concrete_function_name, _parameters(saved.function_spec))
        concrete._arg_keywords = list(saved.argument_keywords)
        concrete._num_positional_args = saved.allowed_positional_arguments
        return concrete

    def _bound(self, name: str) -> list[Any]:
        self._source.check_open()
        return [self._objects[node] for node in self._saved.concrete_functions[name].bound_inputs]

    def _concrete(
        self, name: str, parameters: inspect.Signature, binds: bool = True
    ) -> ConcreteFunction:
        saved, bound = self._saved.concrete_functions[name], self._bound(name)
        arguments = structures.decode(saved.canonicalized_input_signature)
        leaves = nest.flatten(arguments)
        specs = call_types.components_of([leaf for leaf in leaves if isinstance(leaf, TypeSpec)])
        variables = list({id(v): v for v in bound if isinstance(v, Variable)}.values())
        concrete = LoadedConcreteFunction(
            self._library.function(name),
            [_tensor_of(each) for each in bound if binds],
            structured_input_signature=arguments,
            structured_outputs=structures.decode(saved.output_signature),
            signature=parameters,
            arg_keywords=[spec.name or f"args_{i}" for i, spec in enumerate(specs)],
            variables=variables,
        )
        concrete._held_variables, concrete._gradients = variables, self._gradients
        return concrete

    def _gradient(self, name: str) -> tuple[ConcreteFunction, list[Any]]:
        captures = [_tensor_of(each) for each in self._bound(name)]
        return self._concrete(name, ANY_SIGNATURE, binds=False), captures

    def signature(self, key: str, given: Collection[str]) -> ConcreteFunction:
        """Returns a function that takes at least the `given` inputs, by their names."""
        saved = self._signatures
        if key in saved and set(given) <= set(saved[key]._arg_keywords):
            return saved[key]  # type: ignore[no-any-return]
        # A tool may have added or changed it in the MetaGraph alone.
        return self._graph_loader.signature(key, given)  # type: ignore[no-any-return]

    @functools.cached_property
    def _signatures(self) -> Any:
        nodes = [e.node_id for e in self._nodes[0].children if e.local_name == "signatures"]
        return self._objects[nodes[0]] if nodes else {}

    @functools.cached_property
    def _graph_loader(self) -> Any:
        from tenon._export.graph_loader import GraphLoader

        known = {tensor.op.name: self._objects[node] for node, tensor in self._tensors.items()}
        with context.graph_scope(None):
            return GraphLoader(self._source, known)


def _tensor_of(captured: Any) -> Any:
    if isinstance(captured, Variable):
        return captured.handle
    if isinstance(captured, Asset):
        return captured.asset_path
    if isinstance(captured, Tensor | BodyTensor):
        return captured
    return captured.resource_handle
