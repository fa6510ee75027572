"""Whether ops run at once or join a graph, and which graph."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, TypeAlias

from tenon import _native

# A `tenon._graph.graph.Graph`. That module builds on this one.
Graph: TypeAlias = Any

DEVICE_NAME = "/job:localhost/replica:0/task:0/device:CPU:0"


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Graph | None] = []  # Innermost last. None is a scope that is eager.
        self.name_scope = ""  # In eager execution. Empty, or ends with a slash.
        self.tapes: list[Any] = []  # Those that are recording, innermost last.
        self.variable_creators: tuple[Any, ...] = ()  # Innermost last.


class _ProcessState:
    eager = True
    default_graph: Graph | None = None
    seed: int | None = None
    functions_run_eagerly = False


state = _ThreadState()
_process = _ProcessState()
_default_graph_lock = threading.Lock()


def graph_stack() -> list[Graph | None]:
    """Returns this thread's default graphs, innermost last. None stands for eager execution."""
    return state.graphs


def current_graph() -> Graph | None:
    """Returns the graph that new ops join, or None if they run at once."""
    if graphs := state.graphs:
        return graphs[-1]
    return None if _process.eager else _global_graph()


def executing_eagerly() -> bool:
    """Returns whether ops run at once, as they do outside graphs and traced functions."""
    graphs = state.graphs
    return graphs[-1] is None if graphs else _process.eager


def _global_graph() -> Graph:
    if _process.default_graph is None:
        from tenon._graph.graph import Graph

        graph = Graph()
        with _default_graph_lock:
            if _process.default_graph is None:
                _process.default_graph = graph
    return _process.default_graph


def get_default_graph() -> Graph:
    """Returns the innermost default graph, or else the process's own."""
    graphs = state.graphs
    return graphs[-1] if graphs and graphs[-1] is not None else _global_graph()


def reset_default_graph() -> None:
    """Replaces the process's own graph with an empty one."""
    if any(graph is not None for graph in state.graphs):
        raise AssertionError("the default graph cannot be reset inside `Graph.as_default()`")
    _process.default_graph = None


def _publish_mode() -> None:
    graphs = state.graphs
    _native.set_thread_eager(graphs[-1] is None if graphs else None)


@contextlib.contextmanager
def graph_scope(graph: Graph | None) -> Iterator[Any]:
    """Makes `graph` this thread's default. With None, ops run at once."""
    state.graphs.append(graph)
    _publish_mode()
    try:
        yield graph
    finally:
        state.graphs.pop()
        _publish_mode()


def graph_outside_functions() -> Graph | None:
    """Returns what `current_graph` would if no function were being traced."""
    for graph in reversed(state.graphs):
        if graph is None or not graph.building_function:
            return graph
    return None if _process.eager else _global_graph()


def executing_eagerly_outside_functions() -> bool:
    """Returns whether ops would run at once if no function were being traced."""
    return graph_outside_functions() is None


def inside_function() -> bool:
    """Returns whether a function is being traced."""
    graph = current_graph()
    return graph is not None and graph.building_function


def current_name_scope() -> str:
    """Returns the prefix of new names, which is empty or ends with a slash."""
    if (graph := current_graph()) is None:
        return state.name_scope
    scope: str = graph.get_name_scope()
    return scope and scope + "/"


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[str]:
    """Adds `name` to that prefix, and yields it. A name that is such a prefix replaces it."""
    if (graph := current_graph()) is not None:
        with graph.name_scope(name) as scope:
            yield scope
        return
    outer = state.name_scope
    state.name_scope = f"{outer}{name}/" if name and not name.endswith("/") else name
    try:
        yield state.name_scope
    finally:
        state.name_scope = outer


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """Lifts ops out of the functions that are being traced, to run once, unseen by any tape.

    The name scope is kept, and control dependencies are not.
    """
    from tenon._core import tape

    scope, graph = current_name_scope(), graph_outside_functions()
    with (
        graph_scope(graph),
        tape.stop_recording(),
        name_scope(scope),
        contextlib.nullcontext() if graph is None else graph.control_dependencies(None),
    ):
        yield


def disable_eager_execution() -> None:
    """Makes ops join the default graph, in every thread, as in TensorFlow 1."""
    _process.eager = False
    _native.set_process_eager(False)


def enable_eager_execution(
    config: Any = None, device_policy: Any = None, execution_mode: Any = None
) -> None:
    """Makes ops run at once again. The arguments concern devices that Tenon does not have."""
    _process.eager = True
    _native.set_process_eager(True)


def global_seed() -> int | None:
    """Returns the seed of eager random ops."""
    return _process.seed


def set_global_seed(seed: int | None) -> None:
    """Sets that seed, and restarts the streams of seeded ops."""
    _process.seed = seed
    _native.clear_caches()


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Makes every `function` call its Python body instead of a graph, which helps in debugging."""
    _process.functions_run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """Returns that setting."""
    return _process.functions_run_eagerly
