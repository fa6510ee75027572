"""The device that eager ops and function calls ask for."""

import contextlib
import threading
from collections.abc import Iterator

from tenon import _native, errors
from tenon._graph.devices import DeviceSpec
from tenon.config import _devices

_thread = threading.local()


def _require_present(spec: DeviceSpec) -> None:
    count = len(_native.visible_gpus())
    if spec.device_type == "GPU" and (spec.device_index or 0) >= count:
        reason = _native.gpu_problem() or f"{count} GPUs are visible"
        message = f"there is no {spec.to_string()}, and soft placement is off: {reason}"
        raise errors.InvalidArgumentError(None, None, message)


def _enter(spec: DeviceSpec) -> None:
    # Only the type and the index mean anything in one process.
    local = DeviceSpec(device_type=spec.device_type, device_index=spec.device_index)
    _native.set_thread_device(local.to_string())
    _thread.spec = spec


@contextlib.contextmanager
def eager_device(wanted: DeviceSpec | None) -> Iterator[None]:
    """An outer scope supplies the parts that `wanted` lacks. None forgets the outer scopes."""
    outer = getattr(_thread, "spec", DeviceSpec())
    spec = DeviceSpec() if wanted is None else outer.make_merged_spec(wanted)
    if not _devices.get_soft_device_placement():
        _require_present(spec)
    _enter(spec)
    try:
        yield
    finally:
        _enter(outer)
