"""Loading and saving SavedModels."""

import math
import os
from collections.abc import Iterable
from typing import Any

from tenon import _native, errors
from tenon._core.resources import Asset as Asset
from tenon._export import layout as _layout
from tenon._export.constants import *  # noqa: F403
from tenon._export.constants import SERVING
from tenon._export.layout import contains_saved_model as contains_saved_model
from tenon._export.model import LoadedModel as LoadedModel
from tenon._export.options import LoadOptions as LoadOptions, SaveOptions as SaveOptions
from tenon._train import paths as _paths
from tenon.config import threading
from tenon.saved_model import experimental as experimental


def tag_sets(export_dir: str | os.PathLike[str]) -> list[list[str]]:
    """Returns the tags of each MetaGraph in a SavedModel."""
    return _native.tag_sets(_layout.encoded_path(export_dir))


def load(
    export_dir: str | os.PathLike[str],
    tags: str | Iterable[str] | None = None,
    options: LoadOptions | None = None,
    *,
    threads: int | None = None,
    optimize: bool = True,
    allow_paths: _layout.Paths = (),
    trust_model: bool = False,
    memory_limit_mb: float | None = None,
) -> Any:
    """Loads a SavedModel, and returns a `LoadedModel`, or the root if that is no plain object.

    Args:
        export_dir: The folder that holds saved_model.pb, or that file.
        tags: The MetaGraph to load. The default is the one tagged "serve", or else the only one.
        options: Accepted, as in TensorFlow.
        threads: The most threads that a plain call of a signature uses; 0 means every core. The
            default comes from `tenon.config.threading`, which the model's other functions follow.
        optimize: False runs the graph as written, with no folding, fusion or planned memory.
        allow_paths: Files, and folders, that the model may read and write. Otherwise it reads only
            its own folder, and touches only paths that you pass to it.
        trust_model: True lets the model touch any file.
        memory_limit_mb: The most memory that the model may hold and its calls use. The default
            comes from TENON_MEMORY_LIMIT_MB.
    """
    if options is not None and options.experimental_skip_checkpoint:
        raise errors.UnimplementedError(None, None, "a model cannot load without its checkpoint")
    if threads is None:
        threads = threading.get_intra_op_parallelism_threads()
    if memory_limit_mb is not None and not 0 < memory_limit_mb < 1 << 40:
        raise ValueError(f"memory_limit_mb must be a positive size, not {memory_limit_mb!r}")
    allowed, limit = _layout.encoded_paths(allow_paths), math.ceil((memory_limit_mb or 0) * 2**20)
    native = _open(
        _layout.encoded_path(export_dir), tags, threads, optimize, allowed, trust_model, limit
    )
    directory = _paths.model_directory(os.fsdecode(export_dir))
    model = LoadedModel(native, os.path.abspath(directory))
    if model.signatures:
        return model
    # Without signatures, the objects are all that there is to use.
    root = getattr(model._source.loader(), "root", model)
    if root is not model:
        vars(root)["signatures"] = model.signatures
    return root


def _open(path: bytes, tags: str | Iterable[str] | None, *settings: Any) -> _native.Model:
    if tags is not None:
        return _native.Model(path, [tags] if isinstance(tags, str) else list(tags), *settings)
    # Trying the usual tag first saves parsing the file twice.
    try:
        return _native.Model(path, [SERVING], *settings)
    except errors.NotFoundError as error:
        try:
            found = _native.tag_sets(path)
        except errors.OpError:
            raise error from None
        if len(found) != 1 or found == [[SERVING]]:
            raise
    return _native.Model(path, found[0], *settings)


def save(
    obj: Any,
    export_dir: str | os.PathLike[str],
    signatures: Any = None,
    options: SaveOptions | None = None,
) -> None:
    """Writes an object, with all that can be reached from it, as a SavedModel.

    A model that is there already is replaced, atomically.

    Args:
        obj: A module or another trackable object, such as a loaded model.
        export_dir: The folder, which is created if need be.
        signatures: What servers can call: a concrete function or one with an input signature, or a
            dict of those. The default is a loaded model's own, or else `obj`'s only such function.
        options: A `SaveOptions`.
    """
    from tenon._export.exporter import export

    export(obj, _layout.encoded_path(export_dir), signatures, options or SaveOptions())
