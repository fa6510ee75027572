"""The `checkpoint` file, which lists a directory's checkpoints."""

import dataclasses
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from tenon import _messages, _native, errors
from tenon._train import paths

DEFAULT_FILENAME = "checkpoint"
INCREMENTS_FILENAME = "incremental_checkpoint"


@dataclasses.dataclass(frozen=True)
class History:
    """The checkpoints that may still be pruned, oldest first, with the times of their saves."""

    latest: str = ""
    prefixes: tuple[str, ...] = ()
    times: tuple[float, ...] = ()
    last_preserved: float = 0

    @classmethod
    def of(cls, state: tuple[bytes, list[bytes], list[float], float]) -> Self:
        latest, prefixes, times, preserved = state
        return cls(os.fsdecode(latest), tuple(map(os.fsdecode, prefixes)), tuple(times), preserved)

    def encoded(self) -> tuple[bytes, list[bytes], list[float], float]:
        prefixes = [*map(paths.encoded, self.prefixes)]
        return paths.encoded(self.latest), prefixes, list(self.times), self.last_preserved

    def record(
        self,
        prefix: str,
        max_to_keep: int | None,
        keep_every_n_hours: float | None,
        filename: str = DEFAULT_FILENAME,
        meta_suffix: str = "",
        relative_paths: bool = True,
        is_saver: bool = False,
    ) -> Self:
        """Adds a checkpoint, writes the state file beside it, and then prunes older ones."""
        return self.of(
            _native.record_checkpoint(
                self.encoded(),
                paths.encoded(prefix),
                time.time(),
                max_to_keep or 0,
                keep_every_n_hours or 0,
                paths.encoded(filename),
                meta_suffix,
                relative_paths,
                is_saver,
            )
        )

    def message(self) -> Any:
        return _messages.CheckpointState(
            model_checkpoint_path=self.latest,
            all_model_checkpoint_paths=list(self.prefixes),
            all_model_checkpoint_timestamps=list(self.times),
            last_preserved_timestamp=self.last_preserved,
        )


def _as_value_error(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None


def _filename(latest_filename: Any) -> bytes:
    return paths.encoded(DEFAULT_FILENAME if latest_filename is None else latest_filename)


def resume(directory: str) -> History:
    """Returns where a CheckpointManager starts."""
    found = _as_value_error(_native.resume_checkpoint_state, paths.encoded(directory), time.time())
    return History.of(found)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: Any = None) -> Any:
    """Returns the directory's CheckpointState, or None if the file is missing or does not parse.

    Relative paths come back joined to the directory.
    """
    read = _native.read_checkpoint_state
    found = _as_value_error(read, paths.encoded(checkpoint_dir), _filename(latest_filename))
    return found and History.of(found).message()


def latest_checkpoint(checkpoint_dir: Any, latest_filename: Any = None) -> str | None:
    """Returns the prefix of the directory's latest checkpoint, or None if that is not there."""
    find = _native.latest_checkpoint
    found = _as_value_error(find, paths.encoded(checkpoint_dir), _filename(latest_filename))
    return None if found is None else os.fsdecode(found)


def _history(
    latest: Any, prefixes: Iterable[Any] | None, times: Sequence[float] | None, preserved: Any
) -> History:
    listed = [*map(paths.text, prefixes or ())]
    if listed[-1:] != [paths.text(latest)]:
        listed.append(paths.text(latest))
    if times and len(times) != len(listed):
        raise ValueError(f"there are {len(listed)} checkpoints, but {len(times)} timestamps")
    return History(listed[-1], tuple(listed), tuple(times or ()), preserved or 0)


def generate_checkpoint_state_proto(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Iterable[Any] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    """Returns the CheckpointState that `update_checkpoint_state` would write."""
    history = _history(
        model_checkpoint_path,
        all_model_checkpoint_paths,
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    if not os.path.isabs(directory := paths.text(save_dir)):
        listed = tuple(
            each if os.path.isabs(each) else os.path.relpath(each, directory or ".")
            for each in history.prefixes
        )
        history = dataclasses.replace(history, latest=listed[-1], prefixes=listed)
    return history.message()


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Iterable[Any] | None = None,
    latest_filename: Any = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Replaces the directory's state file."""
    history = _history(
        model_checkpoint_path,
        all_model_checkpoint_paths,
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    directory, filename = paths.encoded(save_dir), _filename(latest_filename)
    try:
        _native.write_checkpoint_state(directory, filename, history.encoded(), False)
    except errors.InvalidArgumentError as error:
        raise RuntimeError(error.message) from None


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    """Returns whether there is a checkpoint of either format at that prefix."""
    return _native.checkpoint_exists(paths.encoded(checkpoint_prefix))


def modified_time(prefix: str) -> float | None:
    """Returns when a checkpoint was saved, or None if there is none."""
    for path in (prefix + ".index", prefix, prefix.replace("-?????-of-", "-00000-of-")):
        if os.path.isfile(path):
            return os.path.getmtime(path)
    return None


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Any]) -> list[float]:
    """Returns when each of the checkpoints that exist was saved."""
    times = (modified_time(paths.text(prefix)) for prefix in checkpoint_prefixes)
    return [each for each in times if each is not None]


def remove_checkpoint(
    checkpoint_prefix: Any, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    """Removes a checkpoint's files, of either format, and its MetaGraph."""
    _native.remove_checkpoint(paths.encoded(checkpoint_prefix), meta_graph_suffix)


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Yields the directory's latest checkpoint whenever that changes.

    After `timeout` seconds without one it ends, unless `timeout_fn` returns False.
    """
    last, waiting_since = None, time.monotonic()
    while True:
        latest, now = latest_checkpoint(checkpoint_dir), time.monotonic()
        if latest is not None and latest != last:
            yield (last := latest)
            time.sleep(max(0, now + min_interval_secs - time.monotonic()))
        elif timeout is None or now - waiting_since < timeout:
            time.sleep(min(timeout or 1, 1))
            continue
        elif timeout_fn is None or timeout_fn():
            return
        waiting_since = time.monotonic()
