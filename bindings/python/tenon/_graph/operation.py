"""The nodes of a graph, and their outputs."""

from typing import TYPE_CHECKING, Any

from tenon import _messages, dtypes, errors
from tenon._core.printable import printable
from tenon._core.shapes import TensorShape, as_shape
from tenon._core.tensor import Tensor
from tenon._graph import attrs

if TYPE_CHECKING:
    from tenon._graph.graph import Graph

# The shape and dtype of each thing behind a resource or a variant.
HandleData = list[tuple[TensorShape, dtypes.DType]]


def _dims(shape: TensorShape) -> list[int] | None:
    return None if shape.rank is None else [-1 if dim is None else dim for dim in shape]


def _shape(dims: list[int] | None) -> TensorShape:
    return TensorShape(None if dims is None else [None if dim < 0 else dim for dim in dims])


def _session_for(graph: "Graph", session: Any) -> Any:
    from tenon._graph.session import get_default_session

    if session is None and (session := get_default_session()) is None:
        raise ValueError("there is no default session: pass one, or use `with sess.as_default()`")
    if session.graph is not graph:
        raise ValueError("the session runs another graph")
    return session


class Operation:
    """A node of a graph. The library holds its details, since gradients may change them."""

    def __init__(self, graph: "Graph", index: int) -> None:
        self._graph = graph
        self._index = index
        self._name = graph._native.name(index)
        self._outputs: list[SymbolicTensor] = []

    @property
    def graph(self) -> "Graph":
        """The graph that it belongs to."""
        return self._graph

    @property
    def name(self) -> str:
        """Its name, which is unique in the graph."""
        return self._name

    @property
    def type(self) -> str:
        """The op that it applies, such as "MatMul"."""
        return self._graph._native.type(self._index)

    @property
    def device(self) -> str:
        """The device that it asks for, or ""."""
        return self._graph._native.device(self._index)

    @property
    def outputs(self) -> list["SymbolicTensor"]:
        """The tensors that it computes."""
        return list(self._current_outputs())

    def _current_outputs(self) -> list["SymbolicTensor"]:
        types = self._graph._native.output_types(self._index)
        for index in range(len(self._outputs), len(types)):
            self._outputs.append(SymbolicTensor(self, index, dtypes._BY_NUMBER[types[index]]))
        return self._outputs

    def _output(self, index: int) -> "SymbolicTensor":
        return (self._outputs if index < len(self._outputs) else self._current_outputs())[index]

    def values(self) -> tuple["SymbolicTensor", ...]:
        """Returns `outputs` as a tuple."""
        return tuple(self.outputs)

    @property
    def inputs(self) -> tuple["SymbolicTensor", ...]:
        """The tensors that it reads."""
        return tuple(map(self._graph._tensor, self._graph._native.inputs(self._index)))

    @property
    def control_inputs(self) -> list["Operation"]:
        """The operations that run before it, although it reads nothing of theirs."""
        return list(map(self._graph._operation, self._graph._native.control_inputs(self._index)))

    @property
    def node_def(self) -> Any:
        """A NodeDef that describes it."""
        return _messages.NodeDef.FromString(self._graph._native.node_def(self._index))

    @property
    def op_def(self) -> Any:
        """The OpDef of its type."""
        return self._graph.op_def_for_type(self.type)

    @property
    def _is_stateful(self) -> bool:
        return self._graph._native.is_stateful(self._index)

    def get_attr(self, name: str) -> Any:
        """Returns an attribute's value. Raises ValueError if there is none."""
        try:
            return attrs.decode(self._graph._native.attr(self._index, name))
        except errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None

    def colocation_groups(self) -> list[bytes]:
        """Returns b"loc:@name" for each operation that it must share a device with."""
        try:
            return list(self.get_attr("_class"))
        except ValueError:
            return [f"loc:@{self.name}".encode()]

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Runs it in a session, by default the default one."""
        _session_for(self._graph, session).run(self, feed_dict)

    def _set_attr(self, name: str, value: Any) -> None:
        self._graph._native.set_attr(self._index, name, attrs.encode(value))

    def _set_device(self, device: str) -> None:
        self._graph._native.set_device(self._index, device)

    def _add_control_input(self, op: "Operation") -> None:
        self._graph._native.add_control_input(self._index, self._graph._own(op)._index)

    def _update_input(self, index: int, tensor: "SymbolicTensor") -> None:
        self._graph._native.update_edge(self._graph._own(tensor)._endpoint, (self._index, index))

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        raise TypeError(f"{self!r} is an operation, not a tensor")

    def __str__(self) -> str:
        return str(self.node_def)

    def __repr__(self) -> str:
        return printable(f"<tf.Operation '{self.name}' type={self.type}>")


class SymbolicTensor(Tensor):
    """An output of an operation. It has a value only while its graph runs."""

    def __init__(self, op: Operation, value_index: int, dtype: dtypes.DType) -> None:
        self._op = op
        self._endpoint = (op._index, value_index)
        self._dtype = dtype
        self._shape: TensorShape | None = None

    @property
    def op(self) -> Operation:
        """The operation that computes it."""
        return self._op

    @property
    def graph(self) -> "Graph":
        """The graph that it belongs to."""
        return self._op._graph

    @property
    def value_index(self) -> int:
        """Its position among the operation's outputs."""
        return self._endpoint[1]

    @property
    def name(self) -> str:
        """Such as "add:0"."""
        return f"{self._op.name}:{self.value_index}"

    @property
    def device(self) -> str:
        """The device that its operation asks for, or ""."""
        return self._op.device

    @property
    def dtype(self) -> dtypes.DType:
        """The type of its elements."""
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        """What is known of its shape without running the graph."""
        if self._shape is None:
            try:
                self._shape = _shape(self.graph._native.shape(self._endpoint))
            except errors.InvalidArgumentError as error:
                raise ValueError(error.message) from None
        return self._shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. Raises ValueError if that contradicts it."""
        merged = self.shape.merge_with(as_shape(shape))
        if merged != self._shape:
            self.graph._native.set_shape(self._endpoint, _dims(merged))
            self._shape = merged

    def consumers(self) -> list[Operation]:
        """Returns the operations that read it."""
        return list(map(self.graph._operation, self.graph._native.consumers(self._endpoint)))

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Computes it in a session, by default the default one."""
        return _session_for(self.graph, session).run(self, feed_dict)

    def _constant_value(self) -> Any:
        if not self._dtype.is_numpy_compatible:
            return None
        value = self.graph._native.constant_value(self._endpoint)
        if value is None:
            return None
        # What was built on this value would not notice another.
        self.graph.prevent_feeding(self)
        return value.numpy()

    def _value_as_shape(self) -> TensorShape:
        """Returns what is known of the elements of this integer vector."""
        return _shape(self.graph._native.value_as_shape(self._endpoint))

    def _get_handle_data(self) -> HandleData:
        if self._dtype not in (dtypes.resource, dtypes.variant):
            return []
        items = self.graph._native.handle_data(self._endpoint)
        return [(_shape(dims), dtypes._BY_NUMBER[number]) for dims, number in items]

    def _set_handle_data(self, data: HandleData) -> None:
        if data:
            items = [(_dims(shape), dtype.as_datatype_enum) for shape, dtype in data]
            self.graph._native.set_handle_data(self._endpoint, items)

    def __str__(self) -> str:
        shape = "" if self.shape.rank is None else f", shape={self.shape}"
        device = f", device={self.device}" if self.device else ""
        return printable(f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})')

    def __repr__(self) -> str:
        return printable(f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>")


def is_symbolic_tensor(tensor: Any) -> bool:
    """Returns whether it is a tensor of a graph."""
    return isinstance(tensor, SymbolicTensor)


def handle_data_of(tensor: Any) -> HandleData:
    """Returns what is known to be behind an eager or symbolic handle."""
    if isinstance(tensor, SymbolicTensor):
        return tensor._get_handle_data()
    return [tensor._handle_data] if tensor._handle_data else []
