"""Files and resources that a SavedModel carries."""

import os
from typing import Any

from tenon import dtypes
from tenon._core import context, convert
from tenon._core.tensor import Tensor
from tenon._core.trackable import AutoTrackable, Trackable


class Asset(Trackable):
    """A file that `save` copies into the model. Once that is loaded, it names the copy.

    Ops take it wherever they take a string tensor.
    """

    def __init__(self, path: Any) -> None:
        path = os.fspath(path) if isinstance(path, os.PathLike) else path
        with context.init_scope():
            self._path = convert.convert_to_tensor(path, dtypes.string, name="asset_path")

    @property
    def asset_path(self) -> Tensor:
        """The file's present path, as a string scalar."""
        return self._path

    def __tf_tensor__(self, dtype: dtypes.DType | None = None, name: str | None = None) -> Tensor:
        return convert.convert_to_tensor(self._path, dtype)

    def __repr__(self) -> str:
        return f"<tenon.saved_model.Asset {convert.constant_value(self._path)!r}>"


class TrackableResource(AutoTrackable):
    """A resource that a SavedModel makes anew. A subclass defines `_create_resource`."""

    _handle: Tensor | None = None

    def __init__(self, device: str = "") -> None:
        pass

    def _create_resource(self) -> Tensor:
        """Returns the handle of a new resource."""
        raise NotImplementedError(f"{type(self).__name__} must define _create_resource")

    def _initialize(self) -> Any:
        """Fills `resource_handle`. A loaded model calls it once."""

    def _destroy_resource(self) -> Any:
        """Frees what `resource_handle` holds."""

    @property
    def _resource_handle(self) -> Tensor | None:
        return self._handle

    @_resource_handle.setter
    def _resource_handle(self, handle: Tensor | None) -> None:
        self._handle = handle

    @property
    def resource_handle(self) -> Tensor:
        """The tensor by which ops refer to the resource, which is created on first use."""
        if self._handle is None:
            with context.init_scope():
                self._handle = self._create_resource()
        return self._handle


def is_resource(trackable: Any) -> bool:
    """Lookup tables follow the same protocol as a `TrackableResource`."""
    return hasattr(type(trackable), "_create_resource")
