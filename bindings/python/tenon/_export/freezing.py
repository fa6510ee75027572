"""Replacing growing tables with stock ones, which TensorFlow can serve.

Each part becomes a MutableHashTableOfTensorsV2 of its rows, and each lookup a call of a function
that finds keys in it, with the rows that absent keys would have read as the defaults.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from tenon import _messages, dtypes, raw_ops
from tenon._core import context, convert
from tenon._core.specs import TensorSpec
from tenon._core.tensor import Tensor
from tenon._core.trackable import AutoTrackable
from tenon._embedding.hash_table import HashTable
from tenon._embedding.table import Parted, Table
from tenon._embedding.variable import TEXT_BUCKETS
from tenon._export.growing_tables import require_local
from tenon._export.library import function_attrs
from tenon._graph.concrete_function import ConcreteFunction
from tenon._graph.function import Function
from tenon._ops.lookup import MutableHashTable

_TABLE_OPS = ("Kv", "InitializeKv", "EVGet", "BloomFilterAdmit")
_GATHERS = ("KvResourceGather", "KvResourceGatherV1", "KvResourceGatherById")
# A frozen table admits nothing, so these go, with all that only served them.
_ADMISSIONS = ("KvResourceGenerateIds", "BloomFilterAdmit")
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")


def is_table_op(op_type: str) -> bool:
    return op_type.startswith(_TABLE_OPS)


def node_of(reference: str) -> str:
    """Takes an input of a NodeDef."""
    return reference.removeprefix("^").partition(":")[0]


class FrozenTable:
    """One table or part, as it is now. `handle` is eager."""

    def __init__(self, table: Table, handle: Tensor) -> None:
        require_local(table)
        self._table, self._handle = table, handle
        self._width = table.shape.num_elements() or 0
        self.lookup = functools.cache(self._trace_lookup)
        key_dtype = dtypes.string if table.key_dtype is dtypes.string else dtypes.int64
        zeros = np.zeros([self._width], table.dtype.as_numpy_dtype)
        with context.graph_scope(None):
            keys, rows = self._entries()
            self.stock = MutableHashTable(key_dtype, table.dtype, zeros, name="frozen_table")
            self.stock.insert(_widened(keys), raw_ops.Reshape(tensor=rows, shape=[-1, self._width]))

    def _entries(self) -> Sequence[Tensor]:
        table, handle = self._table, self._handle
        if isinstance(table, HashTable):
            keys, ids = raw_ops.KvResourceSnapshot(resource=handle)
            zero = convert.convert_to_tensor(0, table.dtype)
            return keys, raw_ops.KvResourceGatherById(resource=handle, ids=ids, default_value=zero)
        return raw_ops.KvResourceExport(
            resource_handle=handle, Tkeys=table.key_dtype, Tvalues=table.dtype
        )[:2]

    def _rows_of_absent(self, keys: Tensor) -> Tensor:
        table, attrs = self._table, self._table._attrs
        if attrs.get("filter_freq"):
            refused = np.full([self._width], attrs.get("default_value_no_permission", 0))
            return convert.constant(refused.astype(table.dtype.as_numpy_dtype))
        with context.graph_scope(None):
            initial = raw_ops.KvResourceInitialValues(resource=self._handle, dtype=table.dtype)
        rows = initial.numpy().reshape(-1, self._width)
        if keys.dtype is dtypes.string:
            keys = raw_ops.StringToHashBucketFast(input=keys, num_buckets=TEXT_BUCKETS)
        return raw_ops.GatherV2(params=convert.constant(rows), indices=keys % len(rows), axis=0)

    def _trace_lookup(self, op_type: str, uses_default: bool) -> ConcreteFunction:
        """The function takes what the op does."""
        row_dims = self._table.shape.as_list()

        def lookup(handle: Tensor, keys: Tensor, default: Tensor) -> Tensor:
            dims = [raw_ops.Shape(input=keys), convert.constant(row_dims, dtypes.int32)]
            shape = raw_ops.ConcatV2(values=dims, axis=0)
            flat = _widened(raw_ops.Reshape(tensor=keys, shape=[-1]))
            if op_type == "KvResourceGatherById":
                default = raw_ops.BroadcastTo(input=default, shape=row_dims)
                default = raw_ops.Reshape(tensor=default, shape=[self._width])
            elif uses_default:
                default = raw_ops.Reshape(tensor=default, shape=[-1, self._width])
            else:
                default = self._rows_of_absent(flat)
            rows = raw_ops.LookupTableFindV2(table_handle=handle, keys=flat, default_value=default)
            return raw_ops.Reshape(tensor=rows, shape=shape)

        types = self._table.key_dtype, self._table.dtype
        specs = [TensorSpec([], dtypes.resource), *(TensorSpec(None, each) for each in types)]
        with context.graph_scope(None):
            return Function(lookup, "frozen_lookup").get_concrete_function(*specs)


def _widened(keys: Tensor) -> Tensor:
    return raw_ops.Cast(x=keys, DstT=dtypes.int64) if keys.dtype is dtypes.int32 else keys


def _refuse(
    node: Any, where: str, reason: str = "a frozen table can only be looked up"
) -> NoReturn:
    raise ValueError(f"cannot freeze the tables: {where} has a {node.op} ('{node.name}'): {reason}")


class Rewriter:
    """Follows tables' handles through the calls of a GraphDef, and rewrites their lookups."""

    def __init__(self, graph_def: Any) -> None:
        self._library = graph_def.library
        self._functions = {each.signature.name: each for each in self._library.function}
        self._visited: dict[str, Mapping[int, FrozenTable]] = {}

    def rewrite_function(self, name: str, tables: Mapping[int, FrozenTable]) -> None:
        """Takes the tables among its arguments, by position."""
        if name in self._visited:
            if self._visited[name] != tables:
                raise ValueError(f"cannot freeze the tables: {name} is called with different ones")
            return
        self._visited[name], function = tables, self._functions[name]
        arguments = {function.signature.input_arg[i].name: table for i, table in tables.items()}
        self.rewrite(function.node_def, arguments, function.ret.values(), name)

    def rewrite(
        self,
        nodes: Sequence[Any],
        tables: Mapping[str, FrozenTable],
        results: Iterable[str],
        where: str,
    ) -> None:
        """Takes the tables by the names of their arguments or nodes."""
        by_name = {node.name: node for node in nodes}

        def table_of(reference: str) -> FrozenTable | None:
            node = by_name.get(node_of(reference))
            if node is not None and node.op in ("Identity", "Enter", "Switch"):
                return table_of(node.input[0])
            if node is not None and node.op in ("While", "StatelessWhile"):
                index = reference.rpartition(":")[2]
                return table_of(node.input[int(index) if index.isdecimal() else 0])
            return tables.get(node_of(reference))

        for node in nodes:
            inputs = [each for each in node.input if not each.startswith("^")]
            callees = [function.name for function in function_attrs(node)]
            for callee in [node.op] if node.op in self._functions else callees:
                passed = enumerate(map(table_of, inputs[node.op in _BRANCHES :]))
                self.rewrite_function(callee, {i: each for i, each in passed if each is not None})
            if node.op in _GATHERS and (table := table_of(inputs[0])) is not None:
                if node.op == "KvResourceGatherById":
                    ids = by_name.get(node_of(inputs[1]))
                    if (
                        ids is None
                        or ids.op != _ADMISSIONS[0]
                        or table_of(ids.input[0]) is not table
                    ):
                        _refuse(
                            node, where, "a frozen table has no ids, so look its rows up by key"
                        )
                    inputs[1] = ids.input[1]
                self._call_lookup(node, table, inputs[:3])
        _drop_admissions(nodes, {node_of(each) for each in results}, where)
        for node in nodes:
            if is_table_op(node.op):
                _refuse(node, where)

    def _call_lookup(self, node: Any, table: FrozenTable, inputs: list[str]) -> None:
        given = node.attr.get("is_use_default_value_tensor")
        lookup = table.lookup(node.op, given is not None and given.b)
        name = lookup._function.name
        if name not in self._functions:
            self._library.function.append(lookup.function_def)
            self._functions[name], self._visited[name] = self._library.function[-1], {0: table}
        attrs = {
            "Tin": {"list": {"type": lookup._function.input_types()}},
            "Tout": {"list": {"type": lookup._function.output_types()}},
            "f": {"func": {"name": name}},
        }
        if "_output_shapes" in node.attr:
            attrs["_output_shapes"] = node.attr["_output_shapes"]
        _replace(node, "StatefulPartitionedCall", inputs, attrs)


def _replace(node: Any, op_type: str, inputs: list[str], attrs: Mapping[str, Any]) -> None:
    controls = [each for each in node.input if each.startswith("^")]
    node.CopyFrom(
        _messages.NodeDef(name=node.name, op=op_type, input=inputs + controls, attr=attrs)
    )


def _drop_admissions(nodes: Sequence[Any], results: set[str], where: str) -> None:
    readers: dict[str, list[Any]] = {}
    for node in nodes:
        for reference in node.input:
            if not reference.startswith("^"):
                readers.setdefault(node_of(reference), []).append(node)
    dropped = {node.name: (node, node) for node in nodes if node.op in _ADMISSIONS}
    pending = list(dropped.values())
    for node, origin in pending:
        has_effect = "Call" in node.op or node.op.startswith("Assign")
        if (
            node.name in results
            or has_effect
            or (is_table_op(node.op) and node.op not in _ADMISSIONS)
        ):
            _refuse(origin, where, f"a frozen table has no ids to give '{node.name}'")
        for reader in readers.get(node.name, ()):
            if reader.name not in dropped:
                dropped[reader.name] = reader, origin
                pending.append(dropped[reader.name])
    for node, _ in pending:
        _replace(node, "NoOp", [], {})


class FrozenTables:
    """For the export of an object."""

    def __init__(self) -> None:
        self._parts: dict[int, FrozenTable] = {}  # By the id of the handle.
        self._wholes: dict[int, AutoTrackable] = {}

    def stand_in(self, child: Any) -> Any:
        """Returns what is saved in place of an object."""
        if isinstance(child, Table):
            if id(child.handle) not in self._parts:
                frozen = self._parts[id(child.handle)] = FrozenTable(child, child.handle)
                # Functions still capture them.
                if (counters := getattr(child, "_bloom_counters", None)) is not None:
                    frozen.stock._track_trackable(counters, "_bloom_counters")
            return self._parts[id(child.handle)].stock
        if isinstance(child, Parted):
            whole = self._wholes.setdefault(id(child), AutoTrackable())
            for index, part in enumerate(child):
                setattr(whole, f"part_{index}", self.stand_in(part))
            return whole
        return child

    def stock_tables(self) -> Iterator[tuple[Table, MutableHashTable]]:
        return ((each._table, each.stock) for each in self._parts.values())

    def check(self, concrete: ConcreteFunction, captures: Sequence[Any]) -> None:
        """Raises ValueError for a function that uses a table's slots, which are not kept."""
        slots = {id(s.handle) for p in self._parts.values() for s in p._table._slot_tables.values()}
        if any(id(each) in slots for each in captures):
            name = concrete._function.name
            raise ValueError(f"cannot freeze the tables: {name} trains one, or reads its slots")

    def rewrite_functions(
        self, graph_def: Any, functions: Iterable[tuple[ConcreteFunction, Sequence[Any]]]
    ) -> None:
        """Takes each function with its captures."""
        rewriter = Rewriter(graph_def)
        for concrete, captures in functions:
            first = len(concrete._function.input_types()) - len(captures)
            tables = {i: self._parts.get(id(each)) for i, each in enumerate(captures, first)}
            rewriter.rewrite_function(
                concrete._function.name, {i: each for i, each in tables.items() if each is not None}
            )
