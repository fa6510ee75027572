"""Sessions, which run version 1 graphs and hold their variables."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tenon import _messages, _native, errors
from tenon._core import context
from tenon._graph import handles
from tenon._graph.fetches import Endpoint, Fetches, feed_tensors, flat_feeds
from tenon._graph.graph import Graph
from tenon._graph.handles import TensorHandle
from tenon._graph.operation import SymbolicTensor
from tenon.config.threading import get_intra_op_parallelism_threads

_NODE_IN_MESSAGE = re.compile(r"(?:node|placeholder) '([^']+)'")


class _DefaultSessions(threading.local):
    def __init__(self) -> None:
        self.stack: list[Session] = []


_defaults = _DefaultSessions()


def get_default_session() -> "Session | None":
    """Returns the innermost session of this thread's `with` blocks, if there is one."""
    return _defaults.stack[-1] if _defaults.stack else None


class DeviceAttributes(NamedTuple):
    """A device of a session."""

    name: str
    device_type: str
    memory_limit_bytes: int
    incarnation: int


class _PartialRunHandle(str):
    """Dropping it frees what an unfinished run holds."""

    run: object


def _config_bytes(config: Any) -> bytes:
    if config is not None and type(config).__name__ != "ConfigProto":
        raise TypeError(f"config must be a ConfigProto, not {type(config).__name__}")
    if config is None:
        config = _messages.ConfigProto(
            intra_op_parallelism_threads=get_intra_op_parallelism_threads()
        )
    return _messages.serialized(config)


def _text(value: str | bytes | None) -> str:
    return value.decode() if isinstance(value, bytes) else value or ""


class Session:
    """Runs parts of a graph, and holds the values of its variables and tables.

    Any number of threads may run it at once. `with` makes it and its graph the defaults, and closes
    it at the end.

    Args:
        target: Must be "", since sessions run in this process.
        graph: By default, the default graph.
        config: A ConfigProto. Its thread counts, timeout and device settings are used.
    """

    _DEAD_HANDLES_THRESHOLD = 10

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if not isinstance(graph, Graph | None):
            raise TypeError(f"graph must be a Graph, not {type(graph).__name__}")
        if not isinstance(target, str | bytes | None):
            raise TypeError(f"target must be a string, not {type(target).__name__}")
        self._graph: Graph = graph or context.get_default_graph()
        self._target = _text(target)
        self._native = _native.Session(self._graph._native, self._target, _config_bytes(config))
        self._closed = False
        self._blocks: contextlib.ExitStack | None = None
        self._dead_handles: list[str] = []
        # Reentrant, since Python's collector may drop a handle on the thread that holds it.
        self._dead_handles_lock = threading.RLock()

    @property
    def graph(self) -> Graph:
        """The graph that it runs."""
        return self._graph

    @property
    def graph_def(self) -> Any:
        """That graph as a GraphDef."""
        return self._graph.as_graph_def()

    @property
    def sess_str(self) -> bytes:
        """The target."""
        return self._target.encode()

    def list_devices(self) -> list[DeviceAttributes]:
        """Returns its devices."""
        return [DeviceAttributes(*device) for device in self._native.devices()]

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Self]:
        """Makes `Tensor.eval` and `Operation.run` use it, on this thread. It stays open."""
        stack = _defaults.stack
        stack.append(self)
        try:
            yield self
        finally:
            del stack[max(index for index, each in enumerate(stack) if each is self)]

    def __enter__(self) -> Self:
        if self._blocks is not None:
            raise RuntimeError("a session's `with` cannot be nested; use `sess.as_default()`")
        self._blocks = contextlib.ExitStack()
        self._blocks.enter_context(self._graph.as_default())
        self._blocks.enter_context(self.as_default())
        return self

    def __exit__(self, *exception: Any) -> None:
        self._leave_blocks()
        self.close()

    def _leave_blocks(self) -> None:
        if self._blocks is not None:
            self._blocks.close()
            self._blocks = None

    def close(self) -> None:
        """Waits for its runs, and frees its variables, tables and kept tensors."""
        self._closed = True
        self._native.close()

    @staticmethod
    def reset(target: str, containers: Sequence[str] | None = None, config: Any = None) -> None:
        """Frees the resources in these containers, and closes all sessions."""
        names = [_text(container) for container in containers or ()]
        _native.reset_sessions(_text(target), _config_bytes(config), names)

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: Any = None,
        run_metadata: Any = None,
    ) -> Any:
        """Computes `fetches`, and returns their values, nested as they are.

        Args:
            fetches: Tensors, operations, variables, sparse tensors or names, in any nesting of
                lists, tuples and dicts. An operation's value is None.
            feed_dict: For some tensors, the values to use: arrays, Python values or TensorHandles.
            options: A RunOptions, for a timeout or a trace.
            run_metadata: A RunMetadata, which receives the trace in `step_stats`.
        """
        self._check_usable()
        return self._run(Fetches(self._graph, fetches), feed_dict, options, run_metadata)

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """Returns a function that runs `fetches`, with an argument for each of `feed_list`."""
        if not isinstance(feed_list, list | tuple | None):
            raise TypeError(f"feed_list must be a list or a tuple, not {type(feed_list).__name__}")
        keys, wanted = list(feed_list or ()), Fetches(self._graph, fetches)

        def run(*values: Any, **options: Any) -> Any:
            if len(values) != len(keys) or (options and not accept_options):
                raise TypeError(f"it takes {len(keys)} values, but got {len(values)} and {options}")
            self._check_usable()
            return self._run(wanted, dict(zip(keys, values)), **options)

        return run

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> str:
        """Starts a run that `partial_run` continues, given all that it will fetch and feed."""
        self._check_usable()
        wanted = Fetches(self._graph, fetches)
        keys = tuple(feeds) if isinstance(feeds, list) else () if feeds is None else feeds
        fed = [tensor._endpoint for tensor in feed_tensors(self._graph, keys)]
        text, run = self._native.set_up_partial_run(fed, list(wanted.tensors), list(wanted.targets))
        handle = _PartialRunHandle(text)
        handle.run = run
        return handle

    def partial_run(
        self, handle: str, fetches: Any, feed_dict: Mapping[Any, Any] | None = None
    ) -> Any:
        """Continues a partial run. Each tensor is fed once and fetched once."""
        self._check_usable()
        return self._run(Fetches(self._graph, fetches), feed_dict, partial_run=handle)

    def _check_usable(self) -> None:
        if self._closed:
            raise RuntimeError("the session is closed")
        if self._graph.version == 0:
            raise RuntimeError("the session's graph is empty: add operations before running it")

    def _run(
        self,
        fetches: Fetches,
        feed_dict: Mapping[Any, Any] | None,
        options: Any = None,
        run_metadata: Any = None,
        partial_run: str | None = None,
    ) -> Any:
        feeds: dict[Endpoint, Any] = {}
        copies = []  # They must outlive the run.
        for key, given in (feed_dict or {}).items():
            for tensor, value in flat_feeds(self._graph, key, given):
                if mover := handles.mover(self._graph, tensor, value):
                    copies.append(self.run(mover[1], {mover[0]: value}))
                    value = np.array(copies[-1].handle.encode(), dtype=object)
                feeds[tensor._endpoint] = value

        computed = [each for each in fetches.tensors if each not in feeds]
        values = {
            endpoint: value.eval() if isinstance(value, TensorHandle) else value
            for endpoint, value in feeds.items()
            if endpoint in fetches.tensors
        }
        if computed or fetches.targets or (partial_run is not None and feeds):
            fed = tuple(v.handle if isinstance(v, TensorHandle) else v for v in feeds.values())
            request = list(feeds), fed, computed, list(fetches.targets)
            try:
                if partial_run is None:
                    results = self._run_whole(request, options, run_metadata)
                else:
                    results = self._native.run_partly(partial_run, *request)
            except errors.OpError as error:
                self._name_operation(error)
                raise
            for endpoint, result in zip(computed, results):
                values[endpoint] = self._fetched_value(fetches.tensors[endpoint], result)
        return fetches.build(values)

    def _run_whole(
        self, request: tuple[Any, Any, Any, Any], options: Any, run_metadata: Any
    ) -> list[Any]:
        if options is None:
            return self._native.run(*request, 0, None)
        events: list[tuple[str, str, int, int]] = []
        is_traced = options.trace_level and run_metadata is not None
        results = self._native.run(*request, options.timeout_in_ms, events if is_traced else None)
        if is_traced:
            run_metadata.ParseFromString(_trace(events))
        return results

    def _fetched_value(self, tensor: SymbolicTensor, result: Any) -> Any:
        if not isinstance(result, np.ndarray) or result.ndim:
            return result
        if result.dtype == object and tensor.op.type == "GetSessionHandle":
            return TensorHandle(result, tensor.op.inputs[0].dtype.base_dtype, self)
        return result[()]

    def _name_operation(self, error: errors.OpError) -> None:
        for name in _NODE_IN_MESSAGE.findall(error.message):
            if (op := self._graph._by_name.get(name)) is not None:
                error.op, error.node_def = op, op.node_def
                return

    def _register_dead_handle(self, handle: str) -> None:
        """Notes a dropped handle. They are deleted in batches, since each batch costs a run."""
        with self._dead_handles_lock:
            self._dead_handles.append(handle)
            if len(self._dead_handles) < self._DEAD_HANDLES_THRESHOLD:
                return
            dead, self._dead_handles = self._dead_handles, []
        if self._closed:
            return
        deleters = [handles.deleter(self._graph, key, each) for key, each in enumerate(dead)]
        try:
            self.run(
                [op for _, op in deleters], {holder: h for (holder, _), h in zip(deleters, dead)}
            )
        except errors.InvalidArgumentError:
            # One was deleted by its string, which must not keep the others.
            for (holder, op), each in zip(deleters, dead):
                with contextlib.suppress(errors.InvalidArgumentError):
                    self.run(op, {holder: each})


def _trace(events: list[tuple[str, str, int, int]]) -> bytes:
    """Returns a serialised RunMetadata."""
    to_wall_clock = time.time_ns() - time.monotonic_ns()
    metadata = _messages.RunMetadata()
    device = metadata.step_stats.dev_stats.add(device=context.DEVICE_NAME)
    for node, op, start, duration in events:
        device.node_stats.add(
            node_name=node,
            all_start_micros=(start + to_wall_clock) // 1000,
            op_end_rel_micros=duration // 1000,
            all_end_rel_micros=duration // 1000,
            timeline_label=f"{node} = {op}()",
        )
    return _messages.serialized(metadata)


class InteractiveSession(Session):
    """A session that is the default from its creation until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._blocks = contextlib.ExitStack()
        if graph is not None:
            self._blocks.enter_context(graph.as_default())
        self._blocks.enter_context(self.as_default())

    def close(self) -> None:
        """Closes it, and makes it no longer the default."""
        self._leave_blocks()
        super().close()
