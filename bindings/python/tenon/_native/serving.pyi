from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray

_T = TypeVar("_T")
# A name, a TF_DataType, and dimensions (-1 if unknown) or None.
_TensorInfo: TypeAlias = tuple[str, int, list[int] | None]

version: str

def tag_sets(path: bytes, /) -> list[list[str]]: ...

class Signature:
    @property
    def key(self) -> str: ...
    @property
    def inputs(self) -> list[_TensorInfo]: ...
    @property
    def outputs(self) -> list[_TensorInfo]: ...
    def unsupported_ops(self) -> list[str]: ...
    # Runs nothing and returns None unless each item names an input and is a C-ordered array of its
    # dtype. The dict keeps the arrays alive during the run, so no other thread may have it.
    def run(
        self, arrays: dict[str, Any], wrap: Callable[[NDArray[Any]], _T], /
    ) -> dict[str, _T] | None: ...

class Model:
    def __init__(self, path: bytes, tags: list[str], threads: int, optimize: bool, /) -> None: ...
    def signatures(self) -> list[Signature]: ...
    def close(self) -> None: ...
