"""Recording ops in order to differentiate them."""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any, Self

from tenon import raw_ops
from tenon._core import context, convert, jacobians, nest
from tenon._core.composite import CompositeTensor
from tenon._core.recording import EagerRecord, GraphRecord, carries_gradients
from tenon._core.tensor import EagerTensor, Tensor
from tenon._core.variable import Variable


class UnconnectedGradients(enum.Enum):
    """What stands for the gradient of a source that no target depends on."""

    NONE = "none"
    ZERO = "zero"


def variable_accessed(variable: Variable) -> None:
    """Tells the tapes, and the function that is being traced, that an op will read `variable`."""
    variable._access()


@contextlib.contextmanager
def stop_recording() -> Iterator[None]:
    """Hides a block from the tapes that are recording."""
    tapes = list(context.state.tapes)
    for tape in reversed(tapes):
        tape._pop()
    try:
        yield
    finally:
        for tape in tapes:
            tape._push()


class VariableWatcher:
    """Collects the trainable variables that a `with` block uses."""

    def __init__(self) -> None:
        self._graph = context.current_graph()
        self.variables: dict[int, Variable] = {}  # By the id of the handle.

    def _note_variable(self, variable: Variable, graph: context.Graph | None) -> None:
        if graph is self._graph:
            self.variables.setdefault(id(variable.handle), variable)

    def _push(self) -> None:
        context.state.tapes.append(self)

    def _pop(self) -> None:
        context.state.tapes.remove(self)

    def __enter__(self) -> Self:
        self._push()
        return self

    def __exit__(self, *exception: object) -> None:
        self._pop()


def _differentiable_part(value: Any) -> Any:
    """A sparse or ragged tensor's gradient is that of its values."""
    while isinstance(value, CompositeTensor) and hasattr(value, "with_values"):
        value = value.values  # type: ignore[attr-defined]
    return value


def _like(source: Any, gradient: Any) -> Any:
    if gradient is None or not hasattr(source, "with_values"):
        return gradient
    return source.with_values(_like(source.values, gradient))


def source_tensor(source: Any) -> Tensor:
    """Returns the tensor whose gradient is that of `source`."""
    if isinstance(source, Variable):
        return source.handle
    source = _differentiable_part(source)
    if not isinstance(source, Tensor):
        raise TypeError(f"a source must be a tensor or a variable, not {type(source).__name__}")
    return source


class GradientTape:
    """Records the ops of a `with` block, in order to differentiate their results.

        with tf.GradientTape() as tape:
            loss = model(x)
        gradients = tape.gradient(loss, model.trainable_variables)

    Tapes nest, which gives higher orders, and work inside traced functions too.

    Args:
        persistent: Whether it may give gradients more than once.
        watch_accessed_variables: Whether it watches the trainable variables that are read.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watch_accessed_variables = watch_accessed_variables
        self._record: EagerRecord | GraphRecord | None = None
        self._graph: context.Graph | None = None
        self._recording = False
        self._variables: dict[int, Variable] = {}  # By the id of the handle.

    def _push(self) -> None:
        if self._recording:
            raise ValueError("the tape is already recording")
        if self._record is None:
            graph = self._graph = context.current_graph()
            self._record = EagerRecord(self._persistent) if graph is None else GraphRecord(graph)
            self._variables = {}
        self._record.begin()
        self._recording = True
        context.state.tapes.append(self)

    def _pop(self) -> None:
        if self._record is None or not self._recording:
            raise ValueError("the tape is not recording")
        self._record.end()
        self._recording = False
        context.state.tapes.remove(self)

    def __enter__(self) -> Self:
        self._push()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._recording:
            self._pop()

    @contextlib.contextmanager
    def _resumed(self) -> Iterator[None]:
        with contextlib.nullcontext() if self._recording else self:
            yield

    def _note_variable(self, variable: Variable, graph: context.Graph | None) -> None:
        if self._watch_accessed_variables and graph is self._graph:
            self._watch_variable(variable)

    def _watch_variable(self, variable: Variable) -> None:
        handle = variable._handle
        if id(handle) not in self._variables and self._record is not None:
            self._variables[id(handle)] = variable
            if carries_gradients(variable._dtype):
                self._record.watch(handle)

    def watch(self, tensor: Any) -> None:
        """Records the ops that take a tensor or variable, or any in a structure, from now on."""
        if self._record is None:
            raise RuntimeError("a tape watches tensors only inside its `with` block")
        for leaf in nest.flatten(tensor, expand_composites=True):
            if isinstance(leaf, Variable):
                self._watch_variable(leaf)
            elif isinstance(leaf, Tensor):
                self._record.watch(leaf)
            else:
                raise ValueError(f"a tape watches tensors and variables, not {type(leaf).__name__}")

    def watched_variables(self) -> tuple[Variable, ...]:
        """Returns the variables that it watches, in the order in which they were created."""
        return tuple(sorted(self._variables.values(), key=lambda variable: variable._serial))

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Hides a block from this tape."""
        if self._record is None:
            raise RuntimeError("the tape is not recording")
        self._pop()
        try:
            yield
        finally:
            self._push()

    def reset(self) -> None:
        """Forgets all that it has recorded and watched, and goes on recording."""
        self._pop()
        self._record = None
        self._push()

    def _finish(self) -> EagerRecord | GraphRecord:
        """Returns the record, which a tape that is not persistent then no longer has."""
        if (record := self._record) is None:
            raise RuntimeError(
                "the tape has recorded nothing, or has given its gradients already; "
                "`GradientTape(persistent=True)` gives them more than once"
            )
        if not self._persistent:
            if self._recording:
                self._pop()
            self._record = None
        return record

    def _target(self, target: Any) -> Tensor:
        target = _differentiable_part(target)
        if isinstance(target, Tensor):
            return target
        if not convert.is_tensor(target):
            raise TypeError(f"a target must be a tensor or a variable, not {type(target).__name__}")
        with contextlib.nullcontext() if self._record is None else self._resumed():
            return convert.convert_to_tensor(target)

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """Returns the gradients of the sum of `target`, nested as `sources` are.

        Args:
            target: A tensor, or a structure of them.
            sources: The tensors and variables to differentiate with respect to.
            output_gradients: A weight for each element of each target. The default is ones.
            unconnected_gradients: Whether a source that is unwatched, is an integer, or does not
                affect the target gives None ("none") or zeros ("zero").
        """
        gives_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        targets = [self._target(leaf) for leaf in nest.flatten(target)]
        seeds: list[Any] = [None] * len(targets)
        if output_gradients is not None:
            seeds = [_differentiable_part(leaf) for leaf in nest.flatten(output_gradients)]
            if len(seeds) != len(targets):
                raise ValueError(f"{len(seeds)} output gradients do not fit {len(targets)} targets")
        leaves = nest.flatten(sources)
        tensors = [source_tensor(leaf) for leaf in leaves]
        results = self._finish().gradient(targets, seeds, tensors)
        for i, leaf in enumerate(leaves):
            if results[i] is None and gives_zeros:
                results[i] = raw_ops.ZerosLike(x=_differentiable_part(leaf))
            if isinstance(leaf, CompositeTensor):
                results[i] = _like(leaf, results[i])
        return nest.pack_sequence_as(sources, results)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """Returns each element's gradients, with the shape `target.shape + source.shape`.

        It costs one backward pass for each element of `target`.
        """
        leaves = nest.flatten(sources)
        results = self._rows(target, leaves, unconnected_gradients, 0, experimental_use_pfor)
        return nest.pack_sequence_as(sources, results)

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor | None:
        """Returns the Jacobian of each `target[i]` with respect to `source[i]`, stacked.

        No `target[i]` may depend on another example's source.
        """
        batch = target.shape.with_rank_at_least(2)[:1]
        if not batch.is_compatible_with(source.shape.with_rank_at_least(2)[:1]):
            raise ValueError(f"the batch sizes of {target.shape} and {source.shape} differ")
        # As in TensorFlow, an unconnected source gives zeros either way.
        UnconnectedGradients(unconnected_gradients)
        return self._rows(target, [source], UnconnectedGradients.ZERO, 1, experimental_use_pfor)[0]

    def _rows(
        self, target: Any, sources: list[Any], unconnected: Any, batch_dims: int, use_pfor: bool
    ) -> list[Tensor | None]:
        gives_zeros = UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO
        target = self._target(target)
        if not use_pfor and not self._persistent and isinstance(target, EagerTensor):
            raise RuntimeError("experimental_use_pfor=False needs a persistent tape")
        tensors = [source_tensor(source) for source in sources]
        record = self._finish()
        record.keep()
        return jacobians.compute(
            lambda seed: record.gradient([target], [seed], tensors),
            target,
            sources,
            batch_dims,
            gives_zeros,
        )


def stop_gradient(input: Any, name: str | None = None) -> Any:
    """Returns the same value, through which no gradient flows."""
    if isinstance(input, CompositeTensor):
        return nest.map_structure(stop_gradient, input, expand_composites=True)
    if isinstance(input, Variable):
        with stop_recording():
            input = input.value()
    tensor = convert.convert_to_tensor(input)
    if isinstance(tensor, EagerTensor):
        return tensor._detach()
    return raw_ops.StopGradient(input=tensor, name=name)
