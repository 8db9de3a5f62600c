"""What scripts ask to find any accelerator. There is none."""

from rushlight.compat._absent_devices import device_count, is_available, needing_a_device

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "is_available",
    "set_device_index",
    "synchronize",
]

current_device_index = needing_a_device("accelerator.current_device_index")
set_device_index = needing_a_device("accelerator.set_device_index")
synchronize = needing_a_device("accelerator.synchronize")


def current_accelerator(check_available: bool = False) -> None:
    """The accelerator's device, or None if there is none."""
