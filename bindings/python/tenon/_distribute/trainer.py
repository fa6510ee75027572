"""The driver of sharded training: it starts the processes, saves, and recovers."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

import ray

from tenon import errors
from tenon._core.trackable import Trackable
from tenon._distribute import checkpoints, cluster
from tenon._distribute.messages import Report
from tenon._distribute.processes import Pool, Process
from tenon._distribute.program import Loss
from tenon._distribute.replica import Build
from tenon._distribute.rounds import Rounds
from tenon._distribute.shard import Shard
from tenon._distribute.worker import Worker
from tenon._embedding.lookups import HashFilter
from tenon._embedding.options import count
from tenon._embedding.variable import GROUPS
from tenon._ops.base import one_of
from tenon._train import paths, reader, state

T = TypeVar("T")
_log = logging.getLogger("tenon.distribute")


@dataclasses.dataclass(frozen=True)
class Recovery:
    """What was lost, and the checkpoint and step from which training went on."""

    lost: tuple[str, ...]
    checkpoint: str
    step: int


def _batch_of(batches: Any, per_worker: bool, step: int, worker: int) -> Any:
    if not callable(batches):
        return batches[step]
    return batches(step, worker) if per_worker else batches(step)


class Trainer:
    """Trains a model whose tables are spread over shards, with data-parallel workers.

    It uses the Ray that this process has joined, or starts a local one. It is for one thread.

    Args:
        build: Makes the model, once in every process. It returns a `tf.Module` or a
            `tf.train.Checkpoint` that holds all variables and tables, and an `optimizer`.
        loss: Takes that and a batch, and returns a scalar. It is traced, as by `tf.function`.
        synchronous: Whether a step is one update from all workers, or one worker's own.
        reduction: Whether the loss is a "mean" or a "sum" over the batch.
        directory: Where checkpoints go. Every node must see it. If it has one, training resumes.
        checkpoint_every: The steps between checkpoints. `fit` also ends with one.
        max_to_keep: How many checkpoints stay. With None, all do.
        initial_checkpoint: Where to start if `directory` has none: a prefix or a directory.
        worker_resources: What Ray reserves for each worker. The default is `{"CPU": 1}` on a
            cluster, and nothing on a local Ray.
        shard_resources: Likewise for each shard.
        timeout: The seconds to wait for the workers to start, and for the shards.
        max_recoveries: How many faults in a row it survives without reaching a new checkpoint.
    """

    def __init__(
        self,
        build: Build,
        loss: Loss,
        *,
        workers: int = 1,
        shards: int = 1,
        synchronous: bool = True,
        reduction: Literal["mean", "sum"] = "mean",
        directory: str | os.PathLike[str] | None = None,
        checkpoint_every: int = 1000,
        max_to_keep: int | None = 3,
        initial_checkpoint: str | os.PathLike[str] | None = None,
        worker_resources: Mapping[str, float] | None = None,
        shard_resources: Mapping[str, float] | None = None,
        timeout: float = 60,
        max_recoveries: int = 3,
    ) -> None:
        if not callable(build) or isinstance(build, Trackable) or not callable(loss):
            raise TypeError("build must be a function that makes the model, and loss a function")
        workers, shards = count("workers", workers, 1), count("shards", shards, 1)
        if shards > GROUPS:
            raise ValueError(f"there can be at most {GROUPS} shards, not {shards}")
        one_of("reduction", reduction, ("mean", "sum"))
        self._build, self._loss = build, loss
        self._synchronous, self._averages = synchronous, reduction == "mean"
        self._interval = count("checkpoint_every", checkpoint_every, 1)
        self._max_to_keep = None if max_to_keep is None else count("max_to_keep", max_to_keep, 1)
        self._max_recoveries = count("max_recoveries", max_recoveries)
        self._directory = None if directory is None else os.path.abspath(directory)
        self._checkpoint = self._first_checkpoint(initial_checkpoint)
        self._step = self._faults = 0
        self._lost: list[str] = []
        self._is_sound = self._has_started = self._is_closed = False
        self.recoveries: list[Recovery] = []
        """The faults that it has survived."""
        self.payload_bytes = 0
        """The size of all arrays that have gone between workers and shards."""

        if not ray.is_initialized():
            cluster.init()
        usual = {} if cluster.is_local() else {"CPU": 1.0}
        threads = max(len(os.sched_getaffinity(0)) // workers, 1)
        self._pools: list[Pool] = []
        try:
            for role, number, resources, width in (
                ("shard", shards, shard_resources, 1),
                ("worker", workers, worker_resources, threads),
            ):
                wanted = usual if resources is None else resources
                self._pools.append(Pool(role, number, wanted, width, timeout))
            self._shards, self._workers = self._pools
            self._surviving(self._save_if_kept if self._checkpoint is None else lambda: None)
        except BaseException:
            self.close()
            raise
        self._has_started = True

    def _first_checkpoint(self, initial: Any) -> str | None:
        if self._directory is not None:
            os.makedirs(self._directory, exist_ok=True)
            checkpoints.remove_unfinished(self._directory)
            self._history = state.resume(self._directory)
            if self._history.latest:
                _log.warning("Resuming from %s", self._history.latest)
                initial = self._history.latest
        if initial is None:
            return None
        return reader.CheckpointReader(os.path.abspath(reader.resolve(initial))).prefix

    @property
    def step(self) -> int:
        """The number of updates so far, those in the checkpoint that it started from included."""
        return self._step

    @property
    def latest_checkpoint(self) -> str | None:
        """The prefix of the checkpoint that it would resume from."""
        return self._checkpoint

    def fit(
        self,
        batches: Callable[..., Any] | Sequence[Any],
        steps: int | None = None,
        *,
        per_worker: bool = False,
        on_step: Callable[[int, float], Any] | None = None,
    ) -> list[float]:
        """Trains until `step` is `steps`, and returns the loss of each step that this call made.

        Args:
            batches: A sequence of batches, or a function from a step to its batch, which the
                workers call. A batch is a nest of arrays or tensors with a row for each example.
                Synchronous workers share it out. After a fault, earlier steps are asked for again.
            steps: By default, the length of the sequence.
            per_worker: Calls `batches(step, worker)` for each worker's share instead.
            on_step: Called here with each step and its loss, again if the step is repeated.
        """
        if not callable(batches):
            if per_worker or not isinstance(batches, Sequence):
                raise TypeError(
                    "batches must be a function of the step, or without per_worker a sequence, so "
                    f"that they can be read again after a fault; got {type(batches).__name__}"
                )
            steps = len(batches) if steps is None else steps
            if steps > len(batches):
                raise ValueError(f"{steps} steps need more than {len(batches)} batches")
        end = count("steps", steps)
        losses: dict[int, float] = {}

        def listen(step: int, reports: list[Report]) -> None:
            self.payload_bytes += sum(report.payload_bytes for report in reports)
            if step < 0:
                return
            total = sum(report.examples for report in reports)
            weights = [report.examples / total if self._averages else 1 for report in reports]
            losses[step] = sum(weight * report.loss for weight, report in zip(weights, reports))
            if on_step is not None:
                on_step(step, losses[step])

        def train() -> None:
            source = ray.put(functools.partial(_batch_of, batches, per_worker))
            ray.get(self._workers.call_all("feed", source, self._synchronous and not per_worker))
            run = self._rounds.run_together if self._synchronous else self._rounds.run_apart
            while self._step < end:
                stop = min(end, (self._step // self._interval + 1) * self._interval)
                self._is_sound = False
                run(self._step, stop, listen)
                self._step = stop
                self._save_if_kept()
                self._is_sound = True

        self._surviving(train)
        self._forget_outdated_checkpoint(bool(losses))
        return [losses[step] for step in sorted(losses)]

    def on_shards(self, function: Callable[[Any], T], *, changes: bool = False) -> list[T]:
        """Calls `function(model)` in each shard, where tables have only that shard's keys.

        Say `changes=True` if it changes the model. A checkpoint then follows, so that a later fault
        cannot undo it. Do to a dense variable in every shard what you want done to it.
        """
        return self._on_shards("call", function, changes)

    def run_filter(self, hook: HashFilter) -> int:
        """Runs a step or weight filter on the hash tables, and returns how many rows went."""
        if not isinstance(hook, HashFilter):
            raise TypeError(f"expected a GlobalStepFilter or an L2WeightFilter, not {hook!r}")
        return sum(self._on_shards("run_filter", hook, changes=True))

    def save(self, prefix: str | os.PathLike[str]) -> str:
        """Writes a further checkpoint at that very prefix, and returns it."""
        path = os.path.abspath(paths.text(prefix))
        self._surviving(lambda: self._write(path))
        if self._directory is None:
            self._checkpoint = path
        return path

    def processes(self) -> list[Process]:
        """Describes the shards, and then the workers."""
        return self._surviving(
            lambda: list(ray.get([call for pool in self._pools for call in pool.describe()]))
        )

    def close(self) -> None:
        """Ends the workers and shards. Only checkpoints remain."""
        if not self._is_closed and ray.is_initialized():
            for pool in self._pools:
                pool.close()
        self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _on_shards(self, method: str, argument: Any, changes: bool) -> list[Any]:
        def call() -> list[Any]:
            self._is_sound = not changes
            results = list(ray.get(self._shards.call_all(method, argument)))
            if changes:
                self._save_if_kept()
            self._is_sound = True
            return results

        results = self._surviving(call)
        self._forget_outdated_checkpoint(changes)
        return results

    def _write(self, prefix: str) -> None:
        with checkpoints.committing(prefix, len(self._shards)) as parts:
            counts = self._shards.call_all("count_rows")
            writes = [self._shards.call(i, "write", at, *counts)[0] for i, at in enumerate(parts)]
            ray.wait(writes, num_returns=len(writes))
            ray.get(writes)

    def _save_if_kept(self) -> None:
        if self._directory is not None:
            prefix = os.path.join(self._directory, f"ckpt-{self._step}")
            self._write(prefix)
            self._history = self._history.record(prefix, self._max_to_keep, None)
            self._checkpoint, self._faults = prefix, 0

    def _forget_outdated_checkpoint(self, has_changed: bool) -> None:
        """Going back to it would silently drop work that has been reported as done."""
        if has_changed and self._directory is None:
            self._checkpoint = None

    def _reset(self) -> None:
        """Gives every process a new model, in the state of the last checkpoint."""
        shards, workers = self._shards, self._workers
        for pool in self._pools:
            pool.start_missing()
        for pool in self._pools:
            pool.await_start()
        sizes = len(workers), len(shards)
        calls = [
            workers.host(i, Worker, self._build, self._loss, i, *sizes) for i in range(sizes[0])
        ]
        first = None
        for index in range(len(shards)):
            calls.append(
                shards.host(index, Shard, self._build, index, len(shards), self._averages, first)
            )
            if index == 0:
                ray.get(calls[-1])
                (first,) = shards.call(0, "first_values")
        ray.get(calls)
        if self._checkpoint is not None:
            ray.get(shards.call_all("restore", self._checkpoint))
        self._step, needs_norms = ray.get(shards.call(0, "steps") + shards.call(0, "needs_norms"))
        self._rounds = Rounds(workers, shards, needs_norms)

    def _surviving(self, action: Callable[[], T]) -> T:
        """Runs `action`, and after a fault runs it again from the last checkpoint.

        No call is ever repeated on the state that it may have changed: all shards go back together.
        """
        if self._is_closed or not ray.is_initialized():
            raise errors.FailedPreconditionError(None, None, "the trainer or its Ray is closed")
        while True:
            try:
                if not self._is_sound:
                    self._go_back()
                return action()
            except ray.exceptions.RayError as error:
                dead = [name for pool in self._pools for name in pool.forget_dead()]
                cause = getattr(error, "cause", None) or error
                if not dead and not isinstance(cause, ray.exceptions.RayError):
                    raise cause from error
                self._lost += dead or [f"a message ({type(cause).__name__})"]
                self._is_sound, self._faults = False, self._faults + 1
                if self._faults > self._max_recoveries:
                    message = f"training {self._trouble()}: that is {self._faults} faults in a row"
                    raise errors.UnavailableError(None, None, message) from error

    def _trouble(self) -> str:
        return f"lost {' and '.join(self._lost)}" if self._lost else "was interrupted by an error"

    def _go_back(self) -> None:
        if not self._has_started:
            self._reset()
        elif self._checkpoint is not None:
            self._reset()
            self.recoveries.append(Recovery(tuple(self._lost), self._checkpoint, self._step))
            message = "Training %s; resuming at step %d from %s"
            _log.warning(message, self._trouble(), self._step, self._checkpoint)
        else:
            # After an error in a worker, such as a bad batch, the shards are whole and in step.
            steps = {None} if self._lost else set(ray.get(self._shards.call_all("steps")))
            if len(steps) > 1 or (step := steps.pop()) is None:
                message = f"training {self._trouble()}, and has no checkpoint to resume from"
                raise errors.UnavailableError(None, None, f"{message}: give it a directory")
            self._step = step
        self._lost, self._is_sound = [], True
