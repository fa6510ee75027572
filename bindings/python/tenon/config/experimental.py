"""Settings that TensorFlow keeps under this name."""

from tenon.config._devices import (
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_visible_devices,
)

__all__ = [
    "enable_op_determinism",
    "get_visible_devices",
    "list_logical_devices",
    "list_physical_devices",
    "set_visible_devices",
]


def enable_op_determinism() -> None:
    """Does nothing: results never depend on timing or on the number of threads."""
