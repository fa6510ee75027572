"""A loaded model's functions, under names that nothing else in the process has.

Two models, or a model and the program that loads it, often use one name for different functions,
gradients or resources. They could then not meet in one graph.
"""

import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tenon import _messages, _native, dtypes
from tenon._core import op_defs
from tenon._core.variable import ANONYMOUS_NAME
from tenon._graph.subgraphs import unique_function_name
from tenon._messages import wire

GRADIENT_ATTR = "_gradient_op_type"
_MAY_NEED_RENAMING = re.compile(b"_gradient_op_type|shared_name|unused_resource")
_OP_FIELD = 2


def _op_of(node: bytes) -> str:
    """Decoding a whole node costs many times as much, and most need no change."""
    fields = wire.records(memoryview(node))
    return next((str(payload, "utf-8") for n, _, payload, _ in fields if n == _OP_FIELD), "")


def function_attrs(node: Any) -> Iterator[Any]:
    """Yields the NameAttrList of each function that a node, or such a list, refers to."""
    for value in node.attr.values():
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function
            yield from function_attrs(function)


def _may_call(op_type: str) -> bool:
    definition = op_defs.find(op_type)
    return definition is None or any("func" in attr.kind for attr in definition.attrs.values())


def _fill_unused_resource(node: Any, function: Any) -> None:
    """TensorFlow gave this handle, which nothing feeds, to a version 1 model's initialiser."""
    node.op = "VarHandleOp"
    node.attr["dtype"].type = dtypes.float32.as_datatype_enum
    node.attr["shared_name"].s = ANONYMOUS_NAME.encode()
    old, new = f"{node.name}:output:0", f"{node.name}:resource:0"
    for each in function.node_def:
        each.input[:] = [new if name == old else name for name in each.input]
    function.ret.update({key: new for key, name in function.ret.items() if name == old})


class Library:
    """Copies each function when it is first asked for. The copies are confined as the model is.

    `own_inputs` takes a function's stored name and its number of arguments, and returns how many of
    the last ones get their values from the model.
    """

    def __init__(
        self, model: _native.Model, own_inputs: Callable[[str, int], int] = lambda *_: 0
    ) -> None:
        self._source = source = model.graph
        self._confinement, self._own_inputs = model.confinement(), own_inputs
        self._names = {
            name: unique_function_name(re.sub(r"(_\d+)+$", "", name))
            for name in source.function_names()
        }
        self._suffix = unique_function_name("_load")
        self._copies = _native.Graph()
        self._callees: dict[str, set[str]] = {}  # Of those that have been copied.
        self._name_resources: set[str] = set()
        # The static tables that copied functions find by name, by their stored names.
        self.named_tables: dict[bytes, Any] = {}
        self._lock = threading.RLock()

    def gradient_name(self, stored: str) -> str:
        return re.sub(r"_load_\d+$", "", stored) + self._suffix

    def function(self, name: str) -> _native.Function:
        """Takes the stored name."""
        with self._lock:
            self._reach(name)
            return self._copies.find_function(self._names[name])

    def names_resources(self, name: str) -> bool:
        """Returns whether the function finds a resource by its name, and not as a capture."""
        with self._lock:
            return not self._name_resources.isdisjoint(self._reach(name))

    def _reach(self, name: str) -> set[str]:
        reached, pending = set(), [name]
        while pending:
            if (name := pending.pop()) not in reached:
                reached.add(name)
                if name not in self._callees:
                    self._callees[name] = self._copy(name)
                pending += self._callees[name]
        return reached

    def _copy(self, name: str) -> set[str]:
        stored = self._source.find_function(name).function_def()
        definition = _messages.FunctionDef.FromString(stored)
        definition.signature.name = self._names[name]
        callees: set[str] = set()
        for node in definition.node_def:
            data = node.SerializeToString()
            if _may_call(_op_of(data)) or _MAY_NEED_RENAMING.search(data):
                callees |= self.rename_in(node)
                if (node.op, node.name) == ("Placeholder", "unused_resource"):
                    _fill_unused_resource(node, definition)
                if "shared_name" in node.attr and self._rename_resource(node):
                    self._name_resources.add(name)
        # They name gradient functions that TensorFlow once made, and which need not be there.
        for key in ("forward_function_name", "backward_function_name"):
            definition.attr.pop(key, None)
        arguments = definition.signature.input_arg
        takes_strings = any(each.type in (0, dtypes.string.as_datatype_enum) for each in arguments)
        own = self._own_inputs(name, len(arguments)) if takes_strings else 0
        self._copies.add_function(
            self._confinement.import_function(definition.SerializeToString(), own)
        )
        return callees

    def rename_in(self, node: Any) -> set[str]:
        """Gives a NodeDef the new names, and returns the stored names of its functions."""
        callees = set()
        if node.op in self._names:
            callees.add(node.op)
            node.op = self._names[node.op]
        for function in function_attrs(node):
            if function.name in self._names:
                callees.add(function.name)
                function.name = self._names[function.name]
        if GRADIENT_ATTR in node.attr:
            gradient = node.attr[GRADIENT_ATTR].s.decode()
            if op_defs.find(gradient) is None:
                node.attr[GRADIENT_ATTR].s = self.gradient_name(gradient).encode()
        return callees

    def _rename_resource(self, node: Any) -> bool:
        name = node.attr["shared_name"].s
        by_node = node.attr.get("use_node_name_sharing")
        if not name and by_node is not None and by_node.b:
            name, by_node.b = node.name.encode(), False
        if not name or name == ANONYMOUS_NAME.encode():
            return False
        node.attr["shared_name"].s = name + self._suffix.encode()
        if node.op == "HashTableV2":
            self.named_tables[name] = node
        return True
