"""Loading SavedModels."""

import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Self

from tenon import _native, errors
from tenon._signature import Signature, SignatureMap
from tenon.config import threading

SERVING = "serve"
DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"


class LoadedModel:
    """A model with its variables restored. A signature keeps its model alive."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        signatures = SignatureMap((s.key, Signature(s)) for s in native.signatures())
        self.signatures: Mapping[str, Signature] = MappingProxyType(signatures)

    def close(self) -> None:
        """Waits for running calls, and frees the weights now. Later calls raise an error."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<LoadedModel with signatures {list(self.signatures)}>"


def _encode(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} holds a zero byte")
    return encoded


def tag_sets(export_dir: str | os.PathLike[str]) -> list[list[str]]:
    """Returns the tags of each MetaGraph in a SavedModel."""
    return _native.tag_sets(_encode(export_dir))


def load(
    export_dir: str | os.PathLike[str],
    tags: str | Iterable[str] | None = None,
    *,
    threads: int | None = None,
    optimize: bool = True,
) -> LoadedModel:
    """Loads a SavedModel.

    Args:
        export_dir: The folder that holds saved_model.pb.
        tags: The MetaGraph to load. The default is the one tagged "serve", or else the only one.
        threads: The most threads that one call uses; 0 means every core. The default comes from
            `tenon.config.threading`.
        optimize: False runs the graph as written, with no folding, fusion or planned memory.
    """
    if threads is None:
        threads = threading.get_intra_op_parallelism_threads()

    def load_tagged(tags: list[str]) -> LoadedModel:
        return LoadedModel(_native.Model(_encode(export_dir), tags, threads, optimize))

    if tags is not None:
        return load_tagged([tags] if isinstance(tags, str) else list(tags))
    # Trying the usual tag first saves parsing the file twice.
    try:
        return load_tagged([SERVING])
    except errors.NotFoundError as error:
        try:
            found = tag_sets(export_dir)
        except errors.OpError:
            raise error from None
        if len(found) != 1 or found == [[SERVING]]:
            raise
    return load_tagged(found[0])
