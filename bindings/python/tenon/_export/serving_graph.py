"""The graph of an exported model: what a session runs to restore, initialise and serve it."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from tenon import _messages, dtypes, raw_ops
from tenon._core import convert
from tenon._core.resources import Asset
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable
from tenon._export import layout, signature_defs
from tenon._export.constants import PREDICT_METHOD_NAME
from tenon._export.signatures import flat_specs
from tenon._export.state_functions import StateFunctions
from tenon._graph import call_types
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.graph import Graph
from tenon._graph.grouping import group
from tenon._graph.tracing import _node_name
from tenon._train import saving
from tenon._train.reader import OBJECT_GRAPH_KEY
from tenon._train.saveable import SaveableObject, SaveSpec, VariableSaveable

_CALL = re.compile("(Stateful)?PartitionedCall(_\\d+)?")


class _CalledSaveable(SaveableObject):
    def __init__(self, graph: "ServingGraph", functions: StateFunctions) -> None:
        self._graph, self._restore = graph, functions.restore
        if functions.key is None:
            tensors = graph.call(functions.save, [], "save/state")
        else:
            tensors = graph.call(functions.save, [saving.string(functions.key)], "save/state")[2::3]
        specs = [SaveSpec(x, part, key) for x, (key, part) in zip(tensors, functions.entries)]
        super().__init__(self, specs, specs[0].name if specs else "")

    def restore(self, restored_tensors: Sequence[Any], restored_shapes: Any) -> Any:
        return self._graph.call(self._restore, restored_tensors, "restore_state")


class ServingGraph(Graph):
    """Its methods need it to be the default graph."""

    def __init__(self, captures: Callable[[ConcreteFunction], list[Tensor]]) -> None:
        """`captures` gives this graph's tensors for those that a function captures."""
        super().__init__()
        self._captures_of = captures
        self.saveables: list[SaveableObject] = []
        self.assets = layout.AssetNames()
        self.asset_defs: list[dict[str, Any]] = []
        self._asset_assignments: list[Any] = []

    def free_name(self, wanted: str) -> str:
        """Returns a name for a node. Clients expect certain ones for signatures."""
        name = _node_name(wanted)
        return self.unique_name(f"{name}_" if _CALL.fullmatch(name) else name)

    def add_variable(self, variable: Variable, key: str | None) -> Tensor:
        name = self.free_name(variable._shared_name)
        handle = raw_ops.VarHandleOp(
            dtype=variable.dtype, shape=variable.shape, shared_name=name, name=f"{name}/"
        )
        if key is not None:
            twin = Variable.from_handle(handle, variable.shape, variable.dtype, name)
            self.saveables.append(VariableSaveable(twin, "", key))
        return handle

    def add_asset(self, asset: Asset) -> tuple[int, Tensor]:
        """Returns its index, and its path. Only loading feeds that, so a variable remembers it."""
        filename = self.assets.add(os.fsdecode(asset.asset_path.numpy()))
        fed = raw_ops.Placeholder(dtype=dtypes.string, shape=[], name="asset_path_initializer")
        name = self.free_name("asset_path")
        handle = raw_ops.VarHandleOp(
            dtype=dtypes.string, shape=[], shared_name=name, name=f"{name}/"
        )
        self._asset_assignments.append(raw_ops.AssignVariableOp(resource=handle, value=fed))
        self.asset_defs.append({"tensor_info": {"name": fed.name}, "filename": filename})
        return len(self.asset_defs) - 1, raw_ops.ReadVariableOp(
            resource=handle, dtype=dtypes.string
        )

    def add_state(self, functions: StateFunctions) -> None:
        self.saveables.append(_CalledSaveable(self, functions))

    def call(
        self,
        concrete: ConcreteFunction,
        arguments: Sequence[Tensor],
        name: str | None = None,
        adapt: Callable[[Tensor], Tensor] = lambda tensor: tensor,
    ) -> list[Any]:
        captures = self._captures_of(concrete)
        inputs, function = [*arguments, *map(adapt, captures)], concrete._function
        attrs = {
            "Tin": [tensor.dtype for tensor in inputs],
            "Tout": [dtypes.as_dtype(number) for number in function.output_types()],
            "f": function,
        }
        op_type = "StatefulPartitionedCall" if function.is_stateful() else "PartitionedCall"
        op = self.create_op(op_type, [inputs], attrs, name)
        return op.outputs or [op]

    def add_signature(self, key: str, wrapper: ConcreteFunction) -> Any:
        """Returns its SignatureDef."""
        inputs = {}
        for name, spec in flat_specs(wrapper).items():
            options: Any = {"shape": spec.shape, "name": _node_name(f"{key}_{name}")}
            default = getattr(wrapper._signature.parameters.get(name), "default", None)
            if isinstance(default, Tensor):
                value = convert.constant(default.numpy(), spec.dtype)
                inputs[name] = raw_ops.PlaceholderWithDefault(input=value, **options)
            else:
                inputs[name] = raw_ops.Placeholder(dtype=spec.dtype, **options)
        tensors = self.call(wrapper, list(inputs.values()))
        for tensor, spec in zip(tensors, call_types.components_of(wrapper._output_specs)):
            tensor.set_shape(spec.shape)
        outputs = {
            name: signature_defs.composite_info(value)
            for name, value in wrapper._pack(tensors).items()
        }
        infos = {name: signature_defs.build_tensor_info(x) for name, x in inputs.items()}
        return signature_defs.build_signature_def(infos, outputs, PREDICT_METHOD_NAME)

    def add_init_op(self, initializers: Sequence[ConcreteFunction]) -> str:
        """Returns its name."""

        def after_assets(tensor: Any) -> Any:
            if tensor.op.type != "ReadVariableOp":
                return tensor
            return raw_ops.ReadVariableOp(resource=tensor.op.inputs[0], dtype=tensor.dtype)

        done = self._asset_assignments
        for initializer in initializers:
            with self.control_dependencies(done):
                done = self.call(initializer, [], "initialize", after_assets)[:1]
        return str(group(done, name="NoOp").name)

    def add_saver(self, object_graph: bytes) -> dict[str, Any]:
        """Returns the fields of its SaverDef."""
        prefix = raw_ops.Placeholder(dtype=dtypes.string, shape=[], name="saver_filename")
        with self.name_scope("save"):
            items = saving.items_to_save(self.saveables, "export", stock=True)
            saved = saving.save_op(
                prefix, [*items, (OBJECT_GRAPH_KEY, saving.string(object_graph), "")]
            )
            with self.control_dependencies([saved]):
                after_saving = raw_ops.Identity(input=prefix)
            restore = group(saving.restore_ops(prefix, self.saveables)[0], name="restore_all")
        return {
            "filename_tensor_name": prefix.name,
            "save_tensor_name": after_saving.name,
            "restore_op_name": restore.name,
            "version": _messages.SaverDef.V2,
        }
