"""Graphs."""

import contextlib
import dataclasses
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from tenon import _messages, _native, errors
from tenon._core import context, op_defs
from tenon._core.tensor import EagerTensor, Tensor
from tenon._graph import attrs as attr_values, devices, registered_gradients
from tenon._graph.operation import Operation, SymbolicTensor

_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")
_INNER_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*")

_Element = TypeVar("_Element", Operation, SymbolicTensor)


@dataclasses.dataclass(frozen=True)
class _Scopes:
    """What the enclosing `with` blocks ask of new operations."""

    name: str = ""  # With no slash at its end.
    control_inputs: tuple[Operation, ...] = ()
    devices: tuple[str | Callable[[Operation], Any], ...] = ()  # Innermost first.
    colocated: tuple[Operation, ...] = ()
    container: str = ""
    gradient_overrides: Mapping[str, str] = dataclasses.field(default_factory=dict)


class _ThreadScopes(threading.local):
    current = _Scopes()


class Graph:
    """A computation, as operations and the tensors that join them.

    Within `with graph.as_default():`, ops are added to it in place of running. Several threads may
    add to one graph, and each has its own scopes.
    """

    def __init__(self) -> None:
        self._native = _native.Graph()
        self._operations: list[Operation] = []  # In the library's order.
        self._by_name: dict[str, Operation] = {}
        self._name_counts: dict[str, int] = {}  # By lower-case name.
        self._collections: dict[Any, list[Any]] = {}
        self._unfeedable: set[tuple[int, int]] = set()
        self._unfetchable: set[int] = set()
        self._finalized = False
        self._scopes = _ThreadScopes()
        self._lock = threading.RLock()
        self.seed: int | None = None
        self._keep_alive: list[Any] = []  # The Python callbacks that its operations refer to.
        # For tensor handles: subgraphs made on demand, and the dtype of each reader's placeholder.
        self._handle_readers: dict[str, Any] = {}
        self._handle_deleters: dict[int, Any] = {}
        self._handle_movers: dict[str, Any] = {}
        self._handle_feeders: dict[str, Any] = {}

    @property
    def building_function(self) -> bool:
        """Whether it is the body of a function."""
        return False

    def as_default(self) -> contextlib.AbstractContextManager[Self]:
        """Makes new ops join this graph, on this thread."""
        return context.graph_scope(self)

    @property
    def finalized(self) -> bool:
        """Whether `finalize` has been called."""
        return self._finalized

    def finalize(self) -> None:
        """Makes the graph read-only, which catches ops that are added by mistake in a loop."""
        self._finalized = True

    def _unsafe_unfinalize(self) -> None:
        self._finalized = False

    def _check_not_finalized(self) -> None:
        if self._finalized:
            raise RuntimeError("the graph is finalized, and cannot be changed")

    # Adding operations.

    def capture(self, tensor: Tensor, name: str | None = None) -> SymbolicTensor:
        """Returns the tensor of this graph that stands for `tensor`."""
        if not isinstance(tensor, SymbolicTensor):
            raise RuntimeError(
                "an eager tensor or variable can be used in a tf.function, but not in a Graph; "
                "make it within the graph"
            )
        return self._own(tensor)

    def _own(self, element: _Element) -> _Element:
        if element.graph is not self:
            raise ValueError(f"{element!r} belongs to another graph")
        return element

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Any],
        attrs: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> Operation:
        """Adds an operation. Raises ValueError if its inputs or attributes do not suit the op.

        Args:
            op_type: Such as "MatMul".
            inputs: A tensor, or a list of them, for each of the op's arguments.
            attrs: Python values or AttrValue messages.
            name: It is made unique within the name scope, unless it ends with a slash.
        """
        self._check_not_finalized()
        endpoints = [
            [self.capture(each)._endpoint for each in item]
            if isinstance(item, list | tuple)
            else self.capture(item)._endpoint
            for item in inputs
        ]
        scopes = self._scopes.current
        encoded = {
            key: value if isinstance(value, EagerTensor) else attr_values.encode(value)
            for key, value in self._complete_attrs(op_type, attrs or {}).items()
        }
        name = op_type if name is None else name
        name = name[:-1] if name.endswith("/") else self.unique_name(name)
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a valid name for an operation")
        controls = [op._index for op in scopes.control_inputs]
        by_function = any(map(callable, scopes.devices))
        device = "" if by_function else self._device_in_scope(None)
        with self._lock:
            try:
                index = self._native.add_operation(
                    op_type, name, endpoints, controls, device, encoded
                )
            except errors.InvalidArgumentError as error:
                raise ValueError(error.message) from None
            op = self._operation(index)
        if by_function:
            self._device_in_scope(op)
        registered_gradients.attach(op, op_type, scopes.gradient_overrides.get(op_type, op_type))
        return op

    def _complete_attrs(self, op_type: str, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """Adds what the scopes ask for, and replaces functions by their names."""
        scopes, result = self._scopes.current, dict(attrs)
        definition = op_defs.find(op_type)
        for attr in definition.attrs.values() if definition else ():
            if attr.name == "container" and scopes.container and not attrs.get("container"):
                result["container"] = scopes.container
            elif attr.kind in ("func", "list(func)") and attr.name in attrs:
                value = attrs[attr.name]
                many = isinstance(value, list | tuple)
                result[attr.name] = [*map(self._refer_to, value)] if many else self._refer_to(value)
        if scopes.colocated:
            groups = {group for op in scopes.colocated for group in op.colocation_groups()}
            result["_class"] = sorted(groups)
        if op_type in scopes.gradient_overrides:
            result["_gradient_op_type"] = scopes.gradient_overrides[op_type]
        return result

    def _refer_to(self, function: Any) -> Any:
        if hasattr(function, "add_to_graph"):
            function.add_to_graph(self)
            function = function.name
        elif isinstance(function, _native.Function):
            self._native.add_function(function)
            function = function.name
        if isinstance(function, bytes):
            function = function.decode()
        return attr_values.FunctionName(function) if isinstance(function, str) else function

    def _device_in_scope(self, op: Operation | None) -> str:
        """Returns the device for a new operation. Given the operation, it also sets it."""
        scopes = self._scopes.current
        device = op.device if op else ""
        for scope in scopes.devices:
            if isinstance(scope, str):
                device = devices.merge(scope, device)
            elif op is not None:
                chosen = scope(op) or ""
                device = chosen if isinstance(chosen, str) else chosen.to_string()
            if op is not None:
                op._set_device(device)
        return next((other.device for other in scopes.colocated if other.device), device)

    def _adopt_operations(self) -> None:
        """Notices the operations that the library has added."""
        with self._lock:
            while (index := len(self._operations)) < self._native.num_operations():
                op = Operation(self, index)
                # Python's collector may have come here meanwhile, by dropping a TensorHandle.
                if index == len(self._operations):
                    self._operations.append(op)
                    self._by_name[op.name] = op
                    self._name_counts.setdefault(op.name.lower(), 1)

    def _operation(self, index: int) -> Operation:
        if index >= len(self._operations):
            self._adopt_operations()
        return self._operations[index]

    def _tensor(self, endpoint: tuple[int, int]) -> SymbolicTensor:
        return self._operation(endpoint[0])._output(endpoint[1])

    # Scopes.

    @contextlib.contextmanager
    def _scope(self, **changes: Any) -> Iterator[None]:
        outer = self._scopes.current
        self._scopes.current = dataclasses.replace(outer, **changes)
        try:
            yield
        finally:
            self._scopes.current = outer

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """Returns `name` within the name scope, with a suffix such as "_1" if that is taken."""
        if scope := self._scopes.current.name:
            name = f"{scope}/{name}"
        key = name.lower()
        with self._lock:
            count = self._name_counts.get(key, 0)
            if mark_as_used:
                self._name_counts[key] = count + 1
            if count == 0:
                return name
            while f"{key}_{count}" in self._name_counts:
                count += 1
            if mark_as_used:
                self._name_counts[f"{key}_{count}"] = 1
        return f"{name}_{count}"

    def get_name_scope(self) -> str:
        """Returns the prefix of new names, without its last slash."""
        return self._scopes.current.name

    @contextlib.contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Puts a unique form of `name` before new names, and yields the whole prefix.

        A name that ends with a slash is itself the whole prefix. None or "" clears it.
        """
        if name and not (_INNER_NAME if self.get_name_scope() else _NAME).fullmatch(name):
            raise ValueError(f"{name!r} is not a valid name for a scope")
        scope = "" if not name else name[:-1] if name.endswith("/") else self.unique_name(name)
        with self._scope(name=scope):
            yield scope and scope + "/"

    def device(self, device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
        """Gives new operations a device: a name, or a function of the operation. None clears it."""
        device = device_name_or_function
        if device is None:
            return self._scope(devices=())
        if not callable(device):
            device = device.to_string() if isinstance(device, devices.DeviceSpec) else device
            devices.DeviceSpec.from_string(device)
        return self._scope(devices=(device, *self._scopes.current.devices))

    def colocate_with(
        self, op: Any, ignore_existing: bool = False
    ) -> contextlib.AbstractContextManager[None]:
        """Gives new operations the device of an operation, a tensor or a variable."""
        if op is None and not ignore_existing:
            raise ValueError("colocating with None needs ignore_existing=True")
        colocated = () if ignore_existing else self._scopes.current.colocated
        if op is not None:
            colocated += tuple(self._operations_of([getattr(op, "handle", op)]))
        return self._scope(colocated=colocated, devices=())

    def control_dependencies(
        self, control_inputs: Iterable[Any] | None
    ) -> contextlib.AbstractContextManager[None]:
        """Makes new operations run after these operations or tensors. None clears the list."""
        if control_inputs is None:
            return self._scope(control_inputs=())
        ops = (*self._scopes.current.control_inputs, *self._operations_of(control_inputs))
        return self._scope(control_inputs=tuple(dict.fromkeys(ops)))

    def _operations_of(self, values: Iterable[Any]) -> Iterator[Operation]:
        for value in values:
            # Variables and sparse gradients stand for the operation that made or changed them.
            element = self.as_graph_element(getattr(value, "op", value))
            yield element.op if isinstance(element, SymbolicTensor) else element

    @contextlib.contextmanager
    def container(self, container_name: str) -> Iterator[str]:
        """Puts new variables and tables in a container, which `Session.reset` can empty."""
        with self._scope(container=container_name):
            yield container_name

    def gradient_override_map(
        self, op_type_map: Mapping[str, str]
    ) -> contextlib.AbstractContextManager[None]:
        """Makes new operations of each type use the gradient that goes by another name."""
        if not isinstance(op_type_map, dict) or not all(
            isinstance(each, str) for item in op_type_map.items() for each in item
        ):
            raise TypeError("op_type_map must be a dict from strings to strings")
        return self._scope(
            gradient_overrides={**self._scopes.current.gradient_overrides, **op_type_map}
        )

    # Finding operations and tensors.

    def get_operations(self) -> list[Operation]:
        """Returns the operations in order of creation."""
        self._adopt_operations()
        return list(self._operations)

    @property
    def version(self) -> int:
        """A number that grows with each new operation."""
        return self._native.num_operations()

    def get_operation_by_name(self, name: str) -> Operation:
        """Returns that operation. Raises KeyError if there is none."""
        if not isinstance(name, str):
            raise TypeError(f"an operation's name is a string, not {type(name).__name__}")
        return self.as_graph_element(name, allow_tensor=False)  # type: ignore[no-any-return]

    def get_tensor_by_name(self, name: str) -> SymbolicTensor:
        """Returns the tensor with a name such as "add:0". Raises KeyError if there is none."""
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name is a string, not {type(name).__name__}")
        return self.as_graph_element(name, allow_operation=False)  # type: ignore[no-any-return]

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """Returns the tensor or operation of this graph that an object or a name stands for."""
        if hasattr(obj, "_as_graph_element"):
            obj = obj._as_graph_element()
        if isinstance(obj, str | bytes):
            name = obj if isinstance(obj, str) else obj.decode()
            return self._find(name, allow_tensor, allow_operation)
        if isinstance(obj, SymbolicTensor) and allow_tensor:
            return self._own(obj)
        if isinstance(obj, Operation) and allow_operation:
            return self._own(obj)
        kinds = ["a tensor"] * allow_tensor + ["an operation"] * allow_operation
        raise TypeError(f"{obj!r:.80} is not {' or '.join(kinds)} of a graph")

    def _find(self, name: str, allow_tensor: bool, allow_operation: bool) -> Any:
        op_name, colon, index = name.partition(":")
        if colon and not (allow_tensor and index.isdecimal()):
            raise ValueError(
                f"{name!r} cannot name {'a tensor' if allow_tensor else 'an operation'}"
            )
        if not colon and not allow_operation:
            raise ValueError(f"a tensor's name is like '{name}:0', but {name!r} has no index")
        self._adopt_operations()
        if (op := self._by_name.get(op_name)) is None:
            raise KeyError(f"the graph has no operation named {op_name!r}")
        if colon and int(index) >= len(op.outputs):
            raise KeyError(f"{op!r} has {len(op.outputs)} outputs, so there is no {name!r}")
        return op.outputs[int(index)] if colon else op

    def prevent_feeding(self, tensor: SymbolicTensor) -> None:
        """Makes sessions refuse a value for `tensor`."""
        self._unfeedable.add(tensor._endpoint)

    def is_feedable(self, tensor: SymbolicTensor) -> bool:
        """Returns whether a session may be given a value for `tensor`."""
        return tensor._endpoint not in self._unfeedable

    def prevent_fetching(self, op: Operation) -> None:
        """Makes sessions refuse to fetch `op` or its outputs."""
        self._unfetchable.add(op._index)

    def is_fetchable(self, tensor_or_op: Any) -> bool:
        """Returns whether a session may fetch it."""
        return getattr(tensor_or_op, "op", tensor_or_op)._index not in self._unfetchable

    # Collections.

    @property
    def collections(self) -> list[Any]:
        """The keys of the collections."""
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        """Returns those keys that are strings."""
        return [key for key in self._collections if isinstance(key, str)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        """Appends `value` to the list that goes by `name`."""
        self._check_not_finalized()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        """Appends `value` once to each of the named lists."""
        for name in (names,) if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        """Returns the list itself, which starts empty."""
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """Returns a copy of the list, or its items whose `name` starts with the pattern `scope`."""
        items = list(self._collections.get(name, ()))
        if scope is None:
            return items
        return [item for item in items if hasattr(item, "name") and re.match(scope, item.name)]

    def clear_collection(self, name: Any) -> None:
        """Forgets the list."""
        self._check_not_finalized()
        self._collections.pop(name, None)

    # Messages.

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        """Returns a GraphDef. With `add_shapes`, each node has its shapes in "_output_shapes"."""
        return _messages.GraphDef.FromString(self._native.graph_def(add_shapes))

    @property
    def graph_def_versions(self) -> Any:
        """The VersionDef that `as_graph_def` writes."""
        return _messages.VersionDef.FromString(self._native.versions())

    def op_def_for_type(self, type: str) -> Any:
        """Returns the OpDef of an op."""
        return _messages.OpDef.FromString(self._native.op_def(type))
