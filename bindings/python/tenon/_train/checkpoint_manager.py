"""Numbering and pruning object checkpoints."""

import os
from collections.abc import Callable
from typing import Any

from tenon._train import paths, state
from tenon._train.checkpoint import Checkpoint, CheckpointOptions


class CheckpointManager:
    """Keeps a directory's latest checkpoints. It carries on from the state file that is there.

    Args:
        max_to_keep: How many stay. With None, all do.
        keep_checkpoint_every_n_hours: One older checkpoint stays for each such span.
        checkpoint_name: What their prefixes start with.
        step_counter: A variable that `checkpoint_interval` goes by.
        checkpoint_interval: The fewest steps between two saves.
        init_fn: What `restore_or_initialize` calls if there is no checkpoint.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep must be positive or None, but is {max_to_keep}")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("checkpoint_interval needs a step_counter")
        self._checkpoint, self._directory = checkpoint, paths.text(directory)
        self._max_to_keep, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        self._prefix = os.path.join(self._directory, checkpoint_name)
        self._step_counter, self._interval = step_counter, checkpoint_interval
        self._init_fn = init_fn
        self._last_step: int | None = None
        self._history = state.resume(self._directory)

    @property
    def checkpoint(self) -> Checkpoint:
        """What it saves."""
        return self._checkpoint

    @property
    def directory(self) -> str:
        """Where it saves."""
        return self._directory

    @property
    def checkpoint_interval(self) -> int | None:
        """The fewest steps between two saves."""
        return self._interval

    @property
    def latest_checkpoint(self) -> str | None:
        """The prefix of the latest checkpoint, or None."""
        return self._history.latest or None

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes of those that may still be pruned, oldest first."""
        return list(self._history.prefixes)

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Saves, prunes the oldest, and returns the prefix; or None if it is too soon.

        Args:
            checkpoint_number: Ends the prefix. By default, the checkpoint's `save_counter`.
            check_interval: With False, it is too soon only if the step has not changed.
        """
        session, step = self._checkpoint._session(), None
        if self._interval is not None:
            step = paths.integer(self._step_counter)
            if self._last_step is not None and (
                step == self._last_step
                or (check_interval and step < self._last_step + self._interval)
            ):
                return None
        number = self._checkpoint._count_save(session)
        if checkpoint_number is not None:
            number = paths.integer(checkpoint_number)
        prefix = f"{self._prefix}-{number}"
        self._checkpoint._write(prefix, session, options, "full")
        self._history = self._history.record(prefix, self._max_to_keep, self._hours)
        self._last_step = step
        return prefix

    def restore_or_initialize(self) -> str | None:
        """Restores the latest checkpoint and returns its prefix, or else calls `init_fn`."""
        if (latest := self.latest_checkpoint) is None:
            if self._init_fn is not None:
                self._init_fn()
            return None
        self._checkpoint.restore(latest).run_restore_ops()
        if self._interval is not None:
            self._last_step = paths.integer(self._step_counter)
        return latest

    def sync(self) -> None:
        """Does nothing, since every save is on the disk when it returns."""
