"""What a tape records: eager ops, in the library, or a stretch of a graph's operations."""

import threading
from collections.abc import Sequence
from typing import Any

from tenon import _native, dtypes, errors
from tenon._core import context, convert
from tenon._core.indexed_slices import IndexedSlices
from tenon._core.tensor import EagerTensor, Tensor

Gradient = Tensor | IndexedSlices | None


def carries_gradients(dtype: dtypes.DType) -> bool:
    """Returns whether tensors of that dtype can have a gradient."""
    return dtype.is_floating or dtype.is_complex or dtype in (dtypes.resource, dtypes.variant)


def to_native(gradient: Any, dtype: dtypes.DType | None = None) -> Any:
    """Returns an eager gradient in the form that the extension takes."""
    if not isinstance(gradient, IndexedSlices):
        return None if gradient is None else convert.convert_to_tensor(gradient, dtype_hint=dtype)
    if gradient.dense_shape is None:
        raise ValueError("IndexedSlices need a dense_shape to serve as a gradient")
    parts = gradient.values, gradient.indices, gradient.dense_shape
    return tuple(map(convert.convert_to_tensor, parts))


def from_native(gradient: Any) -> Gradient:
    """Undoes `to_native`."""
    return IndexedSlices(*gradient) if type(gradient) is tuple else gradient


class EagerRecord:
    """The eager ops that depend on watched tensors."""

    graph = None

    def __init__(self, persistent: bool) -> None:
        self._tape = _native.Tape(persistent)
        # The library's tape serves one thread at a time.
        self._lock = threading.RLock()
        self._recording_thread: int | None = None

    def _check_thread(self) -> None:
        if self._recording_thread not in (None, threading.get_ident()):
            raise RuntimeError("the tape is recording on another thread")

    def begin(self) -> None:
        """Starts or resumes recording."""
        with self._lock:
            self._tape.begin()
            self._recording_thread = threading.get_ident()

    def end(self) -> None:
        """Stops recording."""
        self._check_thread()
        self._tape.end()
        self._recording_thread = None

    def keep(self) -> None:
        """Lets it give gradients more than once."""
        with self._lock:
            self._check_thread()
            self._tape.keep()

    def watch(self, tensor: Tensor) -> None:
        """Has the ops that take it recorded from now on."""
        if not isinstance(tensor, EagerTensor):
            raise ValueError(
                f"a tape that began outside a graph cannot watch {tensor!r}; "
                "open the tape inside the traced function"
            )
        with self._lock:
            self._check_thread()
            self._tape.watch(tensor)

    def gradient(
        self, targets: Sequence[Tensor], seeds: Sequence[Any], sources: Sequence[Tensor]
    ) -> list[Gradient]:
        """Returns the gradient of each source, or None. A seed of None stands for ones."""
        if not context.executing_eagerly():
            raise RuntimeError("a tape that recorded eager ops cannot give gradients in a graph")
        native_seeds = tuple(to_native(seed, y.dtype) for seed, y in zip(seeds, targets))
        try:
            with self._lock:
                self._check_thread()
                results = self._tape.gradient(tuple(targets), native_seeds, tuple(sources))
        except errors.NotFoundError as error:
            if "gradient" not in error.message:
                raise
            raise LookupError(error.message) from None
        return [from_native(result) for result in results]


class GraphRecord:
    """The operations that joined a graph while the tape was recording."""

    def __init__(self, graph: context.Graph) -> None:
        self.graph = graph
        self._spans: list[slice] = []  # Of positions in the graph. The last may be open.
        self._watched: dict[int, tuple[Tensor, int]] = {}  # By id, with the position since when.

    def begin(self) -> None:
        """Starts or resumes recording."""
        self._spans.append(slice(self.graph.version, None))

    def end(self) -> None:
        """Stops recording."""
        self._spans[-1] = slice(self._spans[-1].start, self.graph.version)

    def keep(self) -> None:
        """Does nothing, since a graph keeps its operations anyway."""

    def watch(self, tensor: Tensor) -> None:
        """Has the operations that take it recorded from now on."""
        tensor = self.graph.capture(tensor)
        if carries_gradients(tensor.dtype):
            self._watched.setdefault(id(tensor), (tensor, self.graph.version))

    def _trace(self) -> tuple[set[int], list[Tensor]]:
        """Returns the ids of the recorded operations' outputs, and all of their inputs."""
        operations = list(enumerate(self.graph.get_operations()))
        computed: set[int] = set()
        inputs: list[Tensor] = []

        def is_followed(tensor: Tensor, position: int) -> bool:
            watched = self._watched.get(id(tensor))
            return id(tensor) in computed or (watched is not None and watched[1] <= position)

        for span in self._spans:
            for position, op in operations[span]:
                if any(is_followed(tensor, position) for tensor in op.inputs):
                    computed.update(id(y) for y in op.outputs if carries_gradients(y.dtype))
                    inputs += op.inputs
        return computed, inputs

    def gradient(
        self, targets: Sequence[Tensor], seeds: Sequence[Any], sources: Sequence[Tensor]
    ) -> list[Gradient]:
        """Returns the gradient of each source, or None. A seed of None stands for ones."""
        from tenon._graph.gradients import gradients

        computed, inputs = self._trace()
        known = computed | set(self._watched)
        targets = [self.graph.capture(y) for y in targets]
        sources = [self.graph.capture(x) for x in sources]
        pairs = [(y, seed) for y, seed in zip(targets, seeds) if id(y) in known]
        xs = {id(x): x for x in sources if id(x) in known}
        if not pairs or not xs:
            return [None] * len(sources)
        stops = {id(x): x for x in (*inputs, *targets) if id(x) not in computed}
        with context.graph_scope(self.graph):
            results = gradients(
                [y for y, _ in pairs],
                list(xs.values()),
                [seed for _, seed in pairs],
                name="gradient_tape",
                stop_gradients=list(stops.values()),
            )
        by_id = dict(zip(xs, results))
        return [by_id.get(id(x)) for x in sources]
