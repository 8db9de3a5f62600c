"""Autocast, which is never on: for an accelerator it turns itself off, and for the CPU it is refused."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, Self

from rushlight._core import dtypes
from rushlight._core.device import Device
from rushlight._core.dtypes import DType
from rushlight._core.errors import DeviceError, UnsupportedError, ValueRangeError
from rushlight._core.location import warn

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

_ACCELERATORS = ("cuda", "hpu", "ipu", "maia", "mps", "mtia", "xla", "xpu")


class autocast(contextlib.ContextDecorator):
    """A context or decorator in which ops on a device's tensors would run in 16 bits.

    No tensor is on an accelerator, so for one it changes nothing. For the CPU it must be disabled.
    """

    def __init__(
        self, device_type: str, dtype: DType | None = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueRangeError(f"device_type must be a string such as 'cpu', got {device_type!r}")
        self.device = device_type
        self.fast_dtype = dtype or get_autocast_dtype(device_type)
        kind = _device_type(device_type)
        self._would_change_results = enabled and kind == "cpu" and self.fast_dtype in dtypes.HALVES
        if enabled and kind == "cuda":
            warn("CUDA is not available. Disabling autocast.")
        elif enabled and kind == "cpu" and not self._would_change_results:
            warn(f"CPU autocast does not support {self.fast_dtype}. Disabling autocast.")

    def __enter__(self) -> Self:
        if self._would_change_results:
            raise UnsupportedError(
                f"Rushlight lacks CPU autocast to {self.fast_dtype}; pass enabled=False to compute in full precision"
            )
        return self

    def __exit__(self, *exception: object) -> None:
        """Nothing was changed."""


def _device_type(name: str) -> str:
    kind = Device(name).type
    if kind != "cpu" and kind not in _ACCELERATORS:
        raise DeviceError(f"autocast expects a device type such as 'cpu' or 'cuda', got {name!r}")
    return kind


def is_autocast_available(device_type: str) -> bool:
    """Whether autocast can be turned on for a device."""
    return False


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on for a device."""
    return False


def get_autocast_dtype(device_type: str) -> DType:
    """The dtype that autocast uses for a device by default."""
    return dtypes.bfloat16 if _device_type(device_type) in ("cpu", "hpu", "maia", "xla") else dtypes.float16


def custom_fwd(fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None) -> Any:
    """Decorate a Function's `forward` for use under autocast. Outside autocast that changes nothing."""
    return fwd or (lambda function: function)


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorate a Function's `backward` for use under autocast. Outside autocast that changes nothing."""
    return bwd or (lambda function: function)
