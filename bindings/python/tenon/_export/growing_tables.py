"""Growing tables in an exported graph, and back out of a loaded one."""

import dataclasses
import functools
import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from tenon._core import op_defs
from tenon._core.shapes import TensorShape
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable
from tenon._embedding.hash_table import BLOOM_SUFFIX, DistributedHashTable, HashTable
from tenon._embedding.table import Item, Parted, Table, initial_rows
from tenon._embedding.variable import EmbeddingVariable, PartitionedEmbeddingVariable
from tenon._export import layout
from tenon._export.source import Source
from tenon._graph.operation import Operation
from tenon._train.saveable import ResourceSaveable
from tenon._train.updates import after

if TYPE_CHECKING:
    from tenon._export.exporter import Exporter

# By op, the input that is the table. Its primary follows it.
_CREATORS = {"InitializeKvVariableV2Op": 0, "InitializeKvVariableOp": 0, "KvResourceImportV2": 1}


def parts_of(table: Any) -> list[Table]:
    return list(table) if isinstance(table, Parted) else [table]


def require_local(table: Table) -> None:
    if table._remote is not None:
        raise ValueError(f"the rows of {table.name} are in other processes, so it cannot be saved")


@dataclasses.dataclass(frozen=True)
class _Twin:
    """A table's handle in the exported graph, as a saveable needs it."""

    table: Table
    handle: Tensor

    def _checkpoint_items(self, key: str, stored: Any, kind: str) -> list[Item]:
        return [(key, self.handle, "")]

    def _restore_op(self, prefix: Tensor, key: str) -> Any:
        with after(*(op for op in self.handle.consumers() if op.type in _CREATORS)):  # type: ignore[attr-defined]
            return self.table._import_op(self.handle, prefix, key)


def _node(description: dict[str, Any], identifier: str = layout.GROWING_TABLE) -> dict[str, Any]:
    return layout.user_object(identifier, json.dumps(description))


def _add_column(
    exporter: "Exporter", table: Table, name: str, primary: Any = None
) -> tuple[int, Tensor]:
    handle = table._new_handle(name, table.shape, table.dtype)
    # The checkpoint has the real initial rows.
    zeros = initial_rows(0, 1, table.shape, table.dtype)
    with after(
        *(op for op in primary.consumers() if op.type in _CREATORS) if primary is not None else ()
    ):
        table._initialize_op(handle, handle if primary is None else primary, zeros)
    description = {"node": name, "name": table._shared_name, "trainable": table.trainable}
    return exporter.add_node(_node(description)), handle


def _add_part(exporter: "Exporter", part: Table) -> tuple[int, Tensor]:
    return _add_column(exporter, part, exporter.graph.free_name(part._shared_name))


def _add_slot(exporter: "Exporter", part: Table, label: str, key: str) -> tuple[int, Tensor]:
    primary, slot, suffix = (
        exporter.offered(part.handle)[1],
        part._slot_tables[label],
        part._SLOT_INFIX + label,
    )
    name = exporter.graph.free_name(primary.op.name + suffix)
    node, handle = _add_column(exporter, slot, name, primary)
    exporter.graph.saveables.append(ResourceSaveable(_Twin(slot, handle), key + suffix))
    exporter.items.append((key + suffix, slot.handle, ""))
    return node, handle


def _add_counters(exporter: "Exporter", part: Any, key: str) -> tuple[int, Tensor]:
    counters = part._bloom_counters
    handle = exporter.graph.add_variable(counters, key + BLOOM_SUFFIX)
    exporter.items.append((key + BLOOM_SUFFIX, counters.handle, ""))
    owner = exporter.offered(part.handle)[1].op.name
    description = {"node": handle.op.name, "name": counters._shared_name, "counters_of": owner}
    return exporter.add_node(_node(description)), handle


def add_table(exporter: "Exporter", node: int, table: Any, key: str) -> None:
    """Slots and Bloom counters are exported only if a function uses them."""
    descriptions = []
    for part in parts_of(table):
        require_local(part)
        exporter.offer(part.handle, functools.partial(_add_part, exporter, part))
        own_node, handle = exporter.offered(part.handle)
        descriptions.append(json.loads(exporter.nodes[own_node]["user_object"]["metadata"]))
        exporter.graph.saveables.append(ResourceSaveable(_Twin(part, handle), key))
        for label, slot in part._slot_tables.items():
            exporter.offer(slot.handle, functools.partial(_add_slot, exporter, part, label, key))
        if (counters := getattr(part, "_bloom_counters", None)) is not None:
            exporter.offer(counters.handle, functools.partial(_add_counters, exporter, part, key))
    if isinstance(table, Parted):
        description = {"name": table.name, "parts": descriptions}  # type: ignore[attr-defined]
        exporter.nodes[node] |= _node(description, layout.PARTED_TABLE)
    else:
        exporter.nodes[node] |= _node(descriptions[0])


def _attrs_of(creation: Operation) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(each) for each in value]
        return value.decode() if isinstance(value, bytes) else value

    definition = op_defs.find("InitializeKvVariableV2Op")
    assert definition is not None
    names = (definition.attrs.keys() & creation.node_def.attr.keys()) - {"Tkeys", "dtype", "shape"}
    return {name: plain(creation.get_attr(name)) for name in sorted(names)}


class SessionTables:
    """An object for each growing table of a loaded graph, by the name of its node."""

    def __init__(self, source: Source, trainable: Collection[str] | None = None) -> None:
        self._source = source
        self.by_node: dict[str, Any] = {}
        creations = {
            op.inputs[_CREATORS[op.type]].op: op
            for op in reversed(source.graph.get_operations())
            if op.type in _CREATORS
        }
        ops = [op for op in source.graph.get_operations() if op.type == "KvVarHandleOp"]
        ops = [op for op in ops if op in creations]
        primaries = {op: creations[op].inputs[_CREATORS[creations[op].type] + 1].op for op in ops}
        for op, handle in zip(ops, source.fetch([op.outputs[0] for op in ops])):
            attrs = _attrs_of(creations[op])
            cls = HashTable if attrs.get("hash_buckets") else EmbeddingVariable
            trains = primaries[op] is op if trainable is None else op.name in trainable
            shape = TensorShape(op.get_attr("shape"))
            table = cls.from_handle(handle, shape, op.get_attr("dtype"), op.name, trains)
            table._describe(op.get_attr("Tkeys"), attrs)
            self.by_node[op.name] = table
        for op, primary in primaries.items():
            if primary is not op and (owner := self.by_node.get(primary.name)) is not None:
                label = op.name.removeprefix(primary.name + owner._SLOT_INFIX)
                owner._slot_tables[label] = self.by_node[op.name]

    def described_by(self, metadata: str) -> Any:
        """Returns the object of a node of the SavedObjectGraph."""
        description = json.loads(metadata)
        if "parts" not in description:
            return self._part(description)
        name, parts = description["name"], [self._part(each) for each in description["parts"]]
        if isinstance(parts[0], EmbeddingVariable):
            return PartitionedEmbeddingVariable(name, parts)
        for shard in parts:
            shard._whole_name = name
            if shard is not parts[0]:
                shard._first_shard = parts[0]
        whole = object.__new__(DistributedHashTable)
        whole._adopt(name, parts, [shard._attrs["hash_buckets"][0] for shard in parts])
        return whole

    def _part(self, description: dict[str, Any]) -> Any:
        if "counters_of" in description:
            op = self._source.graph.get_operation_by_name(description["node"])
            shape, (handle,) = TensorShape(op.get_attr("shape")), self._source.fetch(op.outputs)
            counters = Variable.from_handle(
                handle, shape, op.get_attr("dtype"), description["name"], False
            )
            self.by_node[description["counters_of"]]._bloom_counters = counters
            return counters
        table = self.by_node[description["node"]]
        table._shared_name, table._trainable = description["name"], description["trainable"]
        return table
