"""Settings that TensorFlow keeps under this name."""

from tenon.config._devices import (
    enable_tensor_float_32_execution,
    get_device_details,
    get_memory_growth,
    get_visible_devices,
    gpu_statistics,
    list_logical_devices,
    list_physical_devices,
    set_memory_growth,
    set_visible_devices,
    tensor_float_32_execution_enabled,
)

__all__ = [
    "enable_op_determinism",
    "enable_tensor_float_32_execution",
    "get_device_details",
    "get_memory_growth",
    "get_visible_devices",
    "gpu_statistics",
    "list_logical_devices",
    "list_physical_devices",
    "set_memory_growth",
    "set_visible_devices",
    "tensor_float_32_execution_enabled",
]


def enable_op_determinism() -> None:
    """Does nothing: results never depend on timing or on the number of threads."""
