"""Saving a version 1 graph as a SavedModel, and loading one into a session."""

import glob
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tenon
from tenon import _messages, _native, dtypes, errors
from tenon._core import context
from tenon._core.tensor import Tensor
from tenon._export import constants, layout, signature_defs
from tenon._graph.grouping import group
from tenon._graph.operation import Operation
from tenon._ops.lookup import tables_initializer
from tenon._train import meta_graph as meta_graphs, paths, saving
from tenon._train.saver import Saver, import_meta_graph

_ASSET_TYPE = "type.googleapis.com/tensorflow.AssetFileDef"


def _check(signatures: Mapping[str, Any]) -> None:
    for key, signature in signatures.items():
        if key in (layout.INIT_SIGNATURE, "__saved_model_train_op"):
            raise KeyError(f"{key!r} is reserved, so it cannot be a signature's key")
        for name, info in (*signature.inputs.items(), *signature.outputs.items()):
            encoding = info.WhichOneof("encoding")
            if encoding is None or (encoding != "composite_tensor" and not info.dtype):
                raise AssertionError(f"{name!r} of the signature {key!r} lacks a name or a dtype")


class SavedModelBuilder:
    """Writes MetaGraphs that share one checkpoint. The directory holds no model until `save`.

    Args:
        export_dir: It must be empty or missing.
        freeze_tables: Writes growing tables as read-only stock tables, which TensorFlow can serve.
            The model then has one MetaGraph, with only what its signatures need.
    """

    def __init__(self, export_dir: Any, *, freeze_tables: bool = False) -> None:
        self._directory, self._freezes = paths.text(export_dir), freeze_tables
        if os.path.isdir(self._directory) and os.listdir(self._directory):
            raise AssertionError(f"the export directory {self._directory!r} is not empty")
        os.makedirs(self._directory, exist_ok=True)
        self._model = _messages.SavedModel(saved_model_schema_version=1)
        self._assets = layout.AssetNames()

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Sequence[Tensor] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the first MetaGraph, and writes the session's variables and tables now.

        Args:
            assets_collection: Constants that hold the paths of files to copy into the model.
            main_op: What loading runs after it has restored the variables.
            legacy_init_op: An older name of `main_op`.
        """
        if self._model.meta_graphs:
            raise AssertionError("the variables are saved already; call add_meta_graph instead")
        with sess.graph.as_default():
            saver = saver or Saver(allow_empty=True)
            message = saver.export_meta_graph(
                clear_devices=clear_devices, strip_default_attrs=strip_default_attrs
            )
            init_op = legacy_init_op if main_op is None else main_op
            self._complete(message, tags, signature_def_map or {}, assets_collection, init_op)
            prefix = layout.checkpoint_prefix(self._directory)
            os.makedirs(os.path.dirname(prefix), exist_ok=True)
            if self._freezes:
                from tenon._export.frozen_graph import freeze

                saving.write(prefix, freeze(message, sess))
            elif saver._saveables is None:
                saver.save(sess, prefix, write_meta_graph=False, write_state=False)
            elif saver._saveables:
                saver._write(sess, prefix, None, "export")
        self._model.meta_graphs.append(message)

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Sequence[Tensor] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the default graph as a further MetaGraph, which restores the same checkpoint."""
        if not self._model.meta_graphs:
            raise AssertionError("call add_meta_graph_and_variables first, to save the variables")
        if self._freezes:
            raise ValueError("a model with frozen tables has only one MetaGraph")
        message = (saver or Saver(allow_empty=True)).export_meta_graph(
            clear_devices=clear_devices, strip_default_attrs=strip_default_attrs
        )
        init_op = legacy_init_op if main_op is None else main_op
        self._complete(message, tags, signature_def_map or {}, assets_collection, init_op)
        self._model.meta_graphs.append(message)

    def _complete(
        self,
        message: Any,
        tags: Iterable[str],
        signatures: Mapping[str, Any],
        assets: Sequence[Tensor] | None,
        init_op: Any,
    ) -> None:
        _check(signatures)
        message.meta_info_def.tags.extend(tags)
        message.meta_info_def.tensorflow_version = tenon.__version__
        message.signature_def.MergeFrom(signatures)
        if init_op is not None:
            if not isinstance(init_op, Operation):
                raise TypeError(f"the main op must be an operation, not {init_op!r}")
            message.collection_def[layout.MAIN_OP_KEY].node_list.value[:] = [init_op.name]
        # Those of a model that the graph was loaded from.
        message.collection_def.pop(constants.ASSETS_KEY, None)
        for tensor in assets or ():
            is_constant = isinstance(tensor, Tensor) and tensor.op.type == "Const"
            if not is_constant or tensor.dtype is not dtypes.string or tensor.shape.rank != 0:
                raise TypeError(f"an asset must be a constant string scalar, not {tensor!r}")
            name = self._assets.add(os.fsdecode(tensor.op.get_attr("value").string_val[0]))
            asset = _messages.AssetFileDef(tensor_info={"name": tensor.name}, filename=name)
            message.collection_def[constants.ASSETS_KEY].any_list.value.add(
                type_url=_ASSET_TYPE, value=asset.SerializeToString()
            )
            self._copy_asset(name)

    def _copy_asset(self, name: str) -> None:
        path = os.path.join(self._directory, constants.ASSETS_DIRECTORY, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(self._assets.sources[name], "rb") as source, open(path, "wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())

    def save(
        self,
        as_text: bool = False,
        experimental_image_format: bool = False,
        experimental_image_writer_options: Any = None,
    ) -> bytes:
        """Writes saved_model.pb, or saved_model.pbtxt, and returns its path."""
        if experimental_image_format:
            raise ValueError("the chunked format for graphs over 2 GB cannot be written")
        path = os.path.join(self._directory, "saved_model.pbtxt" if as_text else "saved_model.pb")
        data = str(self._model).encode() if as_text else self._model.SerializeToString()
        _native.replace_file(paths.encoded(path), data)
        return os.fsencode(path)


def simple_save(
    session: Any,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Any = None,
    *,
    freeze_tables: bool = False,
) -> None:
    """Saves the session's graph for serving, with one signature, and the assets of its tables."""
    with session.graph.as_default():
        signature = signature_defs.predict_signature_def(inputs, outputs)
    builder = SavedModelBuilder(export_dir, freeze_tables=freeze_tables)
    builder.add_meta_graph_and_variables(
        session,
        [constants.SERVING],
        {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature},
        session.graph.get_collection("asset_filepaths"),
        main_op=legacy_init_op,
        clear_devices=True,
    )
    builder.save()


def _read_meta_graph(directory: str, tags: Iterable[str]) -> Any:
    try:
        wanted, found = set(tags), _native.tag_sets(paths.encoded(directory))
    except errors.NotFoundError as error:
        raise OSError(f"there is no SavedModel in {directory!r}: {error.message}") from None
    if wanted not in map(set, found):
        raise RuntimeError(f"no MetaGraph has the tags {sorted(wanted)}; the model has {found}")
    stored = _native.read_meta_graph(paths.encoded(directory), [*map(set, found)].index(wanted))
    return _messages.MetaGraphDef.FromString(stored)


def load(
    sess: Any,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    *,
    allow_paths: layout.Paths = (),
    trust_model: bool = False,
    **saver_kwargs: Any,
) -> Any:
    """Imports a MetaGraph into the session's graph, restores and initialises it, and returns it.

    Its nodes are confined: `allow_paths` and `trust_model` are as for `tenon.saved_model.load`.
    """
    message = _read_meta_graph(paths.text(export_dir), tags)
    directory = paths.model_directory(paths.text(export_dir))
    confinement = _native.Confinement(
        paths.encoded(directory), layout.encoded_paths(allow_paths), trust_model
    )
    with sess.graph.as_default():
        scope = sess.graph.unique_name(import_scope or "", mark_as_used=False)
        saver = import_meta_graph(
            message, import_scope=import_scope, confinement=confinement, **saver_kwargs
        )
        prefix = layout.checkpoint_prefix(directory)
        # A model with no variables may have a saver, but then it has no data files either.
        has_data = glob.glob(f"{glob.escape(prefix)}.data-*")
        if saver is not None and (has_data or _native.checkpoint_exists(paths.encoded(prefix))):
            saver.restore(sess, prefix)
        if (init_op := layout.init_op_name(message)) is not None:
            assets = {
                meta_graphs.scoped(name, scope): os.fsencode(path)
                for name, path in layout.asset_paths(message, directory)
            }
            sess.run(meta_graphs.scoped(init_op, scope), assets)
    confinement.finish_loading()
    return message


def main_op() -> Any:
    """Returns an op that initialises all variables and tables."""
    graph = context.get_default_graph()
    variables = graph.get_collection("variables") + graph.get_collection("local_variables")
    return group([each.initializer for each in variables], tables_initializer())


def main_op_with_restore(restore_op_name: str) -> Any:
    """Returns an op that runs after `main_op()` and the op of that name."""
    graph = context.get_default_graph()
    return group(main_op(), graph.as_graph_element(restore_op_name))
