"""Tensors that a session keeps between runs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tenon import dtypes, raw_ops
from tenon._core import context
from tenon._core.tensor import Tensor
from tenon._graph.devices import DeviceSpec
from tenon._graph.graph import Graph
from tenon._graph.operation import Operation, SymbolicTensor
from tenon._graph.placeholders import placeholder


def _text(handle: Any) -> str:
    if isinstance(handle, np.ndarray):
        handle = handle.item()
    return handle.decode(errors="replace") if isinstance(handle, bytes) else str(handle)


def _device_of(handle: Any) -> str:
    return DeviceSpec.from_string(_text(handle).rpartition(";")[2]).to_string()


def _reader_key(handle: str) -> str:
    return f"{handle.partition(';')[0]};{handle.rpartition(';')[2]}"


class TensorHandle:
    """A tensor that a session keeps. It can be fed in place of a value, at no cost.

    The session frees the tensor some time after this object is dropped.
    """

    def __init__(self, handle: Any, dtype: dtypes.DType, session: Any) -> None:
        self._handle = _text(handle)
        self._dtype = dtype
        self._session = session
        self._auto_gc_enabled = True

    def __del__(self) -> None:
        if self._auto_gc_enabled:
            self._session._register_dead_handle(self._handle)

    def __str__(self) -> str:
        return self._handle

    def __repr__(self) -> str:
        return f"<TensorHandle {self._handle!r} dtype={self._dtype.name}>"

    @property
    def handle(self) -> str:
        """The string that the session knows the tensor by."""
        return self._handle

    def _check_owned(self) -> None:
        if not self._auto_gc_enabled:
            raise TypeError(f"{self._handle!r} has been deleted, or given away by get_raw_handle")

    def eval(self) -> Any:
        """Returns the tensor's value."""
        self._check_owned()
        holder, value = reader(self._session.graph, self._handle, self._dtype)
        return self._session.run(value, {holder: self._handle})

    def delete(self) -> None:
        """Frees the tensor now."""
        self._check_owned()
        self._auto_gc_enabled = False
        holder, op = deleter(self._session.graph, 0, self._handle)
        self._session.run(op, {holder: self._handle})

    def get_raw_handle(self) -> str:
        """Returns the string. From then on it is for the caller to delete the tensor."""
        self._auto_gc_enabled = False
        return self._handle


def get_session_handle(data: Tensor, name: str | None = None) -> Tensor:
    """Returns a tensor that, when fetched, keeps `data` in the session and gives a TensorHandle."""
    if not isinstance(data, Tensor):
        raise TypeError(f"data must be a tensor, not {type(data).__name__}")
    if not isinstance(data, SymbolicTensor):
        return raw_ops.GetSessionHandle(value=data, name=name)
    with data.graph.colocate_with(data):
        return raw_ops.GetSessionHandle(value=data, name=name)


def get_session_tensor(handle: Any, dtype: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Returns a string placeholder for a handle, and the tensor that the fed handle stands for.

    `handle` itself only chooses the device.
    """
    graph = context.get_default_graph()
    with graph.device(_device_of(handle)):
        holder = placeholder(dtypes.string)
        graph._handle_feeders[holder.op.name] = dtypes.as_dtype(dtype)
        return holder, raw_ops.GetSessionTensor(handle=holder, dtype=dtype, name=name)


def delete_session_tensor(handle: Any, name: str | None = None) -> tuple[Tensor, Operation]:
    """Returns a string placeholder for a handle, and an operation that frees the fed one's tensor.

    `handle` itself only chooses the device.
    """
    with context.get_default_graph().device(_device_of(handle)):
        holder = placeholder(dtypes.string)
        return holder, raw_ops.DeleteSessionTensor(handle=holder, name=name)


@contextlib.contextmanager
def _auxiliary(graph: Graph) -> Iterator[None]:
    """These subgraphs are added at any moment, so they must ignore the user's scopes."""
    cleared = graph._scope(name="", control_inputs=(), devices=(), colocated=())
    with graph._lock, graph.as_default(), cleared:
        yield


def reader(graph: Graph, handle: str, dtype: dtypes.DType) -> Any:
    """Returns the graph's placeholder and tensor for reading handles like this one."""
    key = _reader_key(handle)
    if key not in graph._handle_readers:
        with _auxiliary(graph):
            graph._handle_readers[key] = get_session_tensor(handle, dtype)
    return graph._handle_readers[key]


def deleter(graph: Graph, key: int, handle: str) -> Any:
    """Returns one of the graph's placeholders and operations for deleting handles."""
    if key not in graph._handle_deleters:
        with _auxiliary(graph):
            graph._handle_deleters[key] = delete_session_tensor(handle)
    return graph._handle_deleters[key]


def mover(graph: Graph, feeder: SymbolicTensor, value: Any) -> Any:
    """If `value` is on another device, returns a placeholder for it and a handle to a copy."""
    dtype = graph._handle_feeders.get(feeder.op.name)
    if dtype is None or not isinstance(value, np.ndarray) or value.size != 1:
        return None
    handle = _text(value)
    try:
        if ";" not in handle or _device_of(handle) == feeder.device:
            return None
    except ValueError:
        return None  # It is no handle, as the run will say.
    key = f"{feeder.op.name};{_reader_key(handle)}"
    if key not in graph._handle_movers:
        holder, tensor = reader(graph, handle, dtype)
        with _auxiliary(graph), graph.device(feeder.device):
            graph._handle_movers[key] = holder, raw_ops.GetSessionHandle(value=tensor)
    return graph._handle_movers[key]
