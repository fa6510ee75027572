"""Reading a checkpoint's tensors by key."""

import os
import threading
from collections.abc import Sequence
from typing import Any

from tenon import _native, dtypes, errors
from tenon._core.tensor import EagerTensor
from tenon._messages import DataType
from tenon._train import paths, state

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


class CheckpointReader:
    """An open checkpoint, of either format. A later save to its prefix does not disturb it."""

    def __init__(self, filepattern: Any) -> None:
        self.prefix = paths.text(filepattern)
        self._native = _native.Checkpoint(os.fsencode(self.prefix))
        self._lock = threading.RLock()
        self._stored = {name: (dtype, dims) for name, dtype, dims in self._native.tensors()}

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        """Returns whether it has that key."""
        return os.fsdecode(tensor_str) in self._stored

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        """Returns a stored value as an array. Raises NotFoundError if there is none."""
        return self._read(os.fsdecode(tensor_str)).numpy()

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """Returns each key's shape. A tensor that was saved in slices has its full shape."""
        return {name: list(dims) for name, (_, dims) in self._stored.items()}

    def get_variable_to_dtype_map(self) -> dict[str, dtypes.DType]:
        """Returns each key's dtype."""
        return {name: dtypes.as_dtype(dtype) for name, (dtype, _) in self._stored.items()}

    def debug_string(self) -> bytes:
        """Returns a line for each key."""
        return "".join(
            f"{name} ({DataType.Name(dtype)}) [{','.join(map(str, dims))}]\n"
            for name, (dtype, dims) in self._stored.items()
        ).encode()

    def _describe(self, name: str) -> tuple[dtypes.DType, list[int]]:
        if name not in self._stored:
            message = f"the checkpoint '{self.prefix}' has no key '{name}'"
            raise errors.NotFoundError(None, None, message)
        dtype, dims = self._stored[name]
        return dtypes.as_dtype(dtype), dims

    def _read(self, name: str, slice_spec: str = "") -> EagerTensor:
        with self._lock:
            return self._native.read(name, slice_spec)

    def _prepare(self, targets: Sequence[Any], allow_missing_tables: bool) -> _native.Restore:
        with self._lock:
            return self._native.prepare(targets, allow_missing_tables)

    def __deepcopy__(self, memo: Any) -> "CheckpointReader":
        return self


def resolve(ckpt_dir_or_file: Any) -> str:
    """Returns a prefix as it is, and for a directory its latest checkpoint."""
    path = paths.text(ckpt_dir_or_file)
    if not os.path.isdir(path):
        return path
    if (latest := state.latest_checkpoint(path)) is None:
        raise ValueError(f"the directory {path!r} has no checkpoint")
    return latest


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """Opens a checkpoint by its prefix, or a directory's latest one."""
    return CheckpointReader(resolve(ckpt_dir_or_file))


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """Returns the value that a checkpoint has under a key, which may end in ":0"."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """Returns a checkpoint's keys in order, each with its shape."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())
