"""Where a SavedModel keeps things: in its directory, and in its MetaGraph."""

import filecmp
import itertools
import os
from collections.abc import Iterable
from typing import Any, TypeAlias

from tenon import errors

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

INIT_SIGNATURE = "__saved_model_init_op"
MAIN_OP_KEY = "saved_model_main_op"
LEGACY_INIT_OP_KEY = "legacy_init_op"

# What a SavedObjectGraph calls the kinds of its objects.
GENERIC = "_generic_user_object"
LIST = "trackable_list_wrapper"
TUPLE = "trackable_tuple_wrapper"
DICT = "trackable_dict_wrapper"
SIGNATURE_MAP = "signature_map"
GROWING_TABLE = "tenon_growing_table"
PARTED_TABLE = "tenon_parted_table"
# The one saveable of an object that has `_serialize_to_tensors`.
OWN_TENSORS = ".TENSORS"
# TensorFlow can load slots as such only with Keras 2 installed. So ours are an optimizer's
# children, named with this, the node of the slot's variable, a colon and the slot's name.
SLOT_PREFIX = "_slot_of_"


def user_object(identifier: str, metadata: str = "") -> dict[str, Any]:
    """Returns the fields of a SavedObject."""
    version = {"producer": 1, "min_consumer": 1}
    return {"user_object": {"identifier": identifier, "version": version, "metadata": metadata}}


def contains_saved_model(export_dir: str | os.PathLike[str]) -> bool:
    """Returns whether the directory has a SavedModel's graph file, which is not read."""
    names = "saved_model.pb", "saved_model.pbtxt"
    return any(os.path.exists(os.path.join(os.fsdecode(export_dir), name)) for name in names)


def encoded_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} holds a zero byte")
    return encoded


def encoded_paths(paths: Paths) -> list[bytes]:
    """Takes one path too, since its letters would otherwise each be taken for one."""
    if isinstance(paths, str | bytes | os.PathLike):
        return [encoded_path(paths)]
    return [encoded_path(each) for each in paths]


def checkpoint_prefix(directory: str) -> str:
    return os.path.join(directory, "variables", "variables")


def asset_paths(meta_graph: Any, directory: str) -> list[tuple[str, str]]:
    """Returns the name of each asset's tensor, and the path of its file."""
    from tenon._messages import AssetFileDef

    assets = list(meta_graph.asset_file_def)
    if not assets and (old := meta_graph.collection_def.get("saved_model_assets")) is not None:
        assets = [AssetFileDef.FromString(each.value) for each in old.any_list.value]
    # As in the core, an absolute name is appended too.
    folder = os.path.join(directory, "assets")
    return [(a.tensor_info.name, os.path.join(folder, a.filename.lstrip("/"))) for a in assets]


def init_op_name(meta_graph: Any) -> str | None:
    if (signature := meta_graph.signature_def.get(INIT_SIGNATURE)) is not None:
        return str(signature.outputs[INIT_SIGNATURE].name)
    for key in (MAIN_OP_KEY, LEGACY_INIT_OP_KEY):
        if (collection := meta_graph.collection_def.get(key)) is not None:
            return next(iter(collection.node_list.value), None)
    return None


def refuse_python_calls(graph_def: Any) -> None:
    """Raises ValueError if the graph or one of its functions has a `py_function`."""
    mark = b"\x12\x09_Callback"  # A NodeDef's op, as it is encoded.
    if mark not in graph_def.SerializeToString():
        return
    for node in itertools.chain(graph_def.node, *(f.node_def for f in graph_def.library.function)):
        if node.op == "_Callback":
            raise ValueError(f"'{node.name}' calls a Python function, which cannot be saved")


class AssetNames:
    """Names the files of assets/. Files with the same name and contents are stored once."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}

    def add(self, path: str) -> str:
        """Returns the name that the file gets."""
        if not os.path.isfile(path):
            raise errors.NotFoundError(None, None, f"the asset '{path}' is not a file")
        base = os.path.basename(path)
        for name in itertools.chain([base], (f"{base}_{i}" for i in itertools.count(1))):
            if filecmp.cmp(self.sources.setdefault(name, path), path, shallow=False):
                break
        return name
