"""Local files, with failures raised as the matching `errors` class."""

import contextlib
import errno
import glob as globbing
import os
import shutil
import stat as modes
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, Self

from tenon import errors

_ERRORS = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.EISDIR: errors.FailedPreconditionError,
    errno.ENOTDIR: errors.FailedPreconditionError,
    errno.ENOTEMPTY: errors.FailedPreconditionError,
    errno.ENOSPC: errors.ResourceExhaustedError,
}


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _ERRORS.get(error.errno or 0, errors.UnknownError)(None, None, str(error)) from None


def _local(path: Any) -> str:
    text = os.fsdecode(path).removeprefix("file://")
    if "://" in text:
        raise errors.UnimplementedError(None, None, f"{text} is not a local file")
    return text


def exists(path: Any) -> bool:
    """Whether there is a file or a folder at `path`."""
    return os.path.exists(_local(path))


def isdir(path: Any) -> bool:
    """Whether there is a folder at `path`."""
    return os.path.isdir(_local(path))


def join(path: Any, *paths: Any) -> str:
    """Joins the parts of a path."""
    return os.path.join(os.fsdecode(path), *map(os.fsdecode, paths))


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or any in a list of them."""
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    return [
        path
        for each in patterns
        for path in sorted(globbing.glob(_local(each), include_hidden=True))
    ]


@_translated()
def listdir(path: Any) -> list[str]:
    """The names in a folder."""
    return os.listdir(_local(path))


@_translated()
def makedirs(path: Any) -> None:
    """Makes a folder and its parents, unless it exists."""
    os.makedirs(_local(path), exist_ok=True)


@_translated()
def mkdir(path: Any) -> None:
    """Makes a folder in an existing one, unless it exists."""
    if not isdir(path):
        os.mkdir(_local(path))


@_translated()
def remove(path: Any) -> None:
    """Deletes a file."""
    os.remove(_local(path))


@_translated()
def rmtree(path: Any) -> None:
    """Deletes a folder and all that is in it."""
    (shutil.rmtree if isdir(path) else os.remove)(_local(path))


def _destination(path: Any, overwrite: bool) -> str:
    if not overwrite and exists(path):
        raise errors.AlreadyExistsError(None, None, f"{_local(path)} already exists")
    return _local(path)


@_translated()
def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copies a file."""
    shutil.copyfile(_local(src), _destination(dst, overwrite))


@_translated()
def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Moves a file or a folder."""
    os.replace(_local(src), _destination(dst, overwrite))


class _Statistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


@_translated()
def stat(path: Any) -> _Statistics:
    """The `length`, `mtime_nsec` and `is_directory` of a path."""
    found = os.stat(_local(path))
    return _Statistics(found.st_size, found.st_mtime_ns, modes.S_ISDIR(found.st_mode))


def walk(
    top: Any, topdown: bool = True, onerror: Any = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each folder under `top`, with the names of its folders and of its files."""
    return os.walk(_local(top), topdown, onerror, followlinks=True)


class GFile:
    """A file that opens when it is first used. Text is UTF-8, and writing takes text or bytes."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(None, None, f"{mode!r} is not a file mode")
        self.name, self.mode = name, mode
        self._file: IO[bytes] | None = None

    def _opened(self, needs: str = "rwa") -> IO[bytes]:
        if "+" not in self.mode and self.mode[0] not in needs:
            message = f"{self.name} is open in mode {self.mode!r}, which does not allow that"
            raise errors.PermissionDeniedError(None, None, message)
        if self._file is None:
            with _translated():
                self._file = open(_local(self.name), self.mode.replace("b", "") + "b")  # noqa: SIM115
        return self._file

    def _decoded(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    @_translated()
    def read(self, n: int = -1) -> Any:
        """The next `n` bytes, or all that remain."""
        return self._decoded(self._opened("r").read(n))

    @_translated()
    def readline(self) -> Any:
        """The next line with its end, or nothing at the end of the file."""
        return self._decoded(self._opened("r").readline())

    def readlines(self) -> list[Any]:
        """The lines that remain."""
        return list(self)

    @_translated()
    def write(self, file_content: str | bytes) -> None:
        """Writes text or bytes."""
        data = file_content.encode() if isinstance(file_content, str) else file_content
        self._opened("wa").write(data)

    @_translated()
    def seek(self, offset: int, whence: int = 0) -> None:
        """Moves to a byte, counted from the start (0), the present place (1) or the end (2)."""
        self._opened().seek(offset, whence)

    def seekable(self) -> bool:
        """True."""
        return True

    def tell(self) -> int:
        """The present place, in bytes."""
        return self._opened().tell()

    def size(self) -> int:
        """The file's length in bytes."""
        self.flush()
        return stat(self.name).length

    @_translated()
    def flush(self) -> None:
        """Hands what was written to the operating system."""
        if self._file is not None:
            self._file.flush()

    @_translated()
    def close(self) -> None:
        """Closes the file."""
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration
