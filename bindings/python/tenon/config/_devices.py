"""The devices: the CPU, and with the environment variable TENON_GPU=1 any GPUs."""

from typing import Any, NamedTuple

from tenon import _native, errors


class PhysicalDevice(NamedTuple):
    """A device of this machine."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that ops can be placed on."""

    name: str
    device_type: str


class GpuStatistics(NamedTuple):
    """Totals for all GPUs since the process began, and the bytes that tensors take now."""

    kernels: int
    fallbacks: int
    replays: int
    bytes_uploaded: int
    bytes_downloaded: int
    bytes_in_use: int


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")
_settings = {"soft_placement": True}


def _gpus() -> list[PhysicalDevice]:
    count = len(_native.gpu_names())
    return [PhysicalDevice(f"/physical_device:GPU:{i}", "GPU") for i in range(count)]


def _gpu_number(device: Any) -> int:
    if device not in _gpus():
        raise ValueError(f"there is no GPU {device!r}")
    return _gpus().index(device)


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """Returns the machine's devices, or those of one type, such as "CPU"."""
    return [device for device in (_CPU, *_gpus()) if device_type in (None, device.device_type)]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """Returns the devices that ops can be placed on, or those of one type."""
    counts = {"CPU": 1, "GPU": len(_native.visible_gpus())}
    return [
        LogicalDevice(f"/device:{kind}:{i}", kind)
        for kind, count in counts.items()
        if device_type in (None, kind)
        for i in range(count)
    ]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """Returns the devices that may be used, or those of one type."""
    visible = [_CPU, *(_gpus()[i] for i in _native.visible_gpus())]
    return [device for device in visible if device_type in (None, device.device_type)]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Chooses the GPUs that may be used, before anything has run. The CPU always may."""
    chosen = devices if isinstance(devices, list) else [devices]
    numbers = [_gpu_number(device) for device in chosen if device != _CPU]
    if device_type in (None, "GPU"):
        try:
            _native.set_visible_gpus(numbers)
        except errors.FailedPreconditionError as error:
            raise RuntimeError(error.message) from None


def get_soft_device_placement() -> bool:
    """Returns what `set_soft_device_placement` set."""
    return _settings["soft_placement"]


def set_soft_device_placement(enabled: bool) -> None:
    """If False, eager code cannot enter the `tf.device` of a GPU that is absent."""
    _settings["soft_placement"] = enabled


def get_device_details(device: PhysicalDevice) -> dict[str, Any]:
    """Returns a GPU's model as "device_name", and nothing for the CPU."""
    return {} if device == _CPU else {"device_name": _native.gpu_names()[_gpu_number(device)]}


def get_memory_growth(device: PhysicalDevice) -> bool:
    """Returns True: a GPU's memory is always taken as it is needed."""
    _gpu_number(device)
    return True


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Changes nothing: a GPU's memory is always taken as it is needed."""
    _gpu_number(device)


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Lets GPUs round the inputs of float32 products and convolutions to 10 bits of mantissa."""
    _native.set_tensor_float_32(bool(enabled))


def tensor_float_32_execution_enabled() -> bool:
    """Returns that setting. Unlike TensorFlow's, it starts off."""
    return _native.tensor_float_32()


def gpu_statistics() -> GpuStatistics:
    """Returns what the GPUs have done. TensorFlow has no such function."""
    return GpuStatistics(*_native.gpu_statistics())
