from collections.abc import Sequence
from typing import Any, TypeAlias

from tenon._core.tensor import EagerTensor, Tensor

# A key, an eager tensor or handle, and a slice.
_Item: TypeAlias = tuple[str, Tensor, str]
# A key, a handle, a slice, whether a shape is given, its dimensions, and whether to reshape.
_Target: TypeAlias = tuple[str, Tensor, str, bool, list[int] | None, bool]
# The latest path, all paths, their times, and when one was last preserved.
_State: TypeAlias = tuple[bytes, list[bytes], list[float], float]

class Restore:
    def commit(self) -> None: ...

class Checkpoint:
    def __init__(self, prefix: bytes, /) -> None: ...
    def tensors(self) -> list[tuple[str, int, list[int]]]: ...
    def read(self, name: str, slice_spec: str, /) -> EagerTensor: ...
    def prepare(self, targets: Sequence[_Target], allow_missing_tables: bool, /) -> Restore: ...

def save_checkpoint(prefix: bytes, items: Sequence[_Item], kind: int, step: int, /) -> None: ...
def write_saved_model(
    directory: bytes,
    meta_graph_def: bytes,
    items: Sequence[_Item],
    sources_and_asset_names: Sequence[tuple[bytes, bytes]],
    /,
) -> None: ...
def lay_out_objects(
    count: int,
    edges: Sequence[tuple[int, str, int]],
    slots: Sequence[tuple[int, int, str, int]],
    values: Sequence[tuple[int, str, str]],
    /,
) -> tuple[list[int], list[str], bytes]: ...
def update_plan(
    kind: int, config: dict[str, Any], target: int, sparse: bool, /
) -> tuple[
    list[tuple[str, float]], list[tuple[str, list[str], list[str], str | None, str | None]]
]: ...
def record_checkpoint(
    before: _State,
    prefix: bytes,
    now: float,
    max_to_keep: int,
    keep_every_n_hours: float,
    filename: bytes,
    meta_suffix: str,
    relative_paths: bool,
    is_saver: bool,
    /,
) -> _State: ...
def read_checkpoint_state(directory: bytes, filename: bytes, /) -> _State | None: ...
def resume_checkpoint_state(directory: bytes, now: float, /) -> _State: ...
def write_checkpoint_state(
    directory: bytes, filename: bytes, state: _State, relative_paths: bool, /
) -> None: ...
def latest_checkpoint(directory: bytes, filename: bytes, /) -> bytes | None: ...
def checkpoint_exists(prefix: bytes, /) -> bool: ...
def remove_checkpoint(prefix: bytes, meta_suffix: str | None, /) -> None: ...
def replace_file(path: bytes, data: bytes, /) -> None: ...
