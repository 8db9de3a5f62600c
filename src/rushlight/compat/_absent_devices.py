"""What the modules for accelerators share. They answer as those of a PyTorch that was built for the CPU alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from rushlight._core.errors import DeviceError


class NoAcceleratorError(DeviceError, AssertionError):
    """PyTorch raises an AssertionError for some such calls, and a RuntimeError for others."""


def needing_a_device(name: str) -> Callable[..., NoReturn]:
    """The function of that dotted name, which can only fail."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        """Raise an error, since there is no such device."""
        raise NoAcceleratorError(f"{name} needs an accelerator, and Rushlight runs only on the CPU")

    refuse.__name__ = refuse.__qualname__ = name.rpartition(".")[2]
    return refuse


def is_available() -> bool:
    """Whether there is such a device or library to use, which there is not."""
    return False


def is_built() -> bool:
    """Whether support for it is built in, which it is not."""
    return False


def is_initialized() -> bool:
    """Whether such a device has been used."""
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether such a device computes in bfloat16."""
    return False


def device_count() -> int:
    """The number of such devices."""
    return 0


def manual_seed(seed: int) -> None:
    """Seed the generators of such devices, of which there are none."""


def seed() -> None:
    """Seed the generators of such devices unpredictably, of which there are none."""


def empty_cache() -> None:
    """Release the memory that is cached on such devices, of which there is none."""


def memory_allocated(device: object = None) -> int:
    """The bytes in use on such a device."""
    return 0
