"""The CPU's answers to what scripts ask of any device."""

from rushlight._core import storage as _storage


def is_available() -> bool:
    """Whether tensors can live on the CPU."""
    return True


def device_count() -> int:
    """All the processors count as one device."""
    return 1


def current_device() -> str:
    """The name of that device."""
    return "cpu"


def set_device(device: object) -> None:
    """There is only one to choose."""


def synchronize(device: object = None) -> None:
    """Run the ops that deferred mode has left pending."""
    _storage.flush_all()
