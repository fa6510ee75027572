"""The devices, of which there is one: the CPU."""

from typing import Any, NamedTuple


class PhysicalDevice(NamedTuple):
    """A device of this machine."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that ops can be placed on."""

    name: str
    device_type: str


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")
_settings = {"soft_placement": True}


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """Returns the machine's devices, or those of one type, such as "CPU"."""
    return [_CPU] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """Returns the devices that ops can be placed on, or those of one type."""
    return [LogicalDevice("/device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """Returns the devices that may be used, or those of one type."""
    return list_physical_devices(device_type)


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Chooses the devices that may be used. The CPU always may."""
    for device in devices if isinstance(devices, list) else [devices]:
        if device != _CPU:
            raise ValueError(f"there is no device {device!r}")


def get_soft_device_placement() -> bool:
    """Returns what `set_soft_device_placement` set."""
    return _settings["soft_placement"]


def set_soft_device_placement(enabled: bool) -> None:
    """Is only remembered: an op that asks for an absent device runs on the CPU."""
    _settings["soft_placement"] = enabled
