"""Autocast, which runs products in 16 bits on the CPU and turns itself off for an accelerator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

from rushlight._core import dtypes
from rushlight._core.call_hook import hook_users
from rushlight._core.device import Device
from rushlight._core.dtypes import DType
from rushlight._core.errors import DeviceError, ValueRangeError
from rushlight._core.interpreters import Autocast, thread, using
from rushlight._core.location import warn
from rushlight.amp._casting import Casting, cast

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

_ACCELERATORS = ("cuda", "hpu", "ipu", "maia", "mps", "mtia", "xla", "xpu")


class autocast:
    """A context or decorator in which products and convolutions run in 16 bits, and losses in float32.

    Tensors in float64, in-place ops and calls with `out=` are left alone. No tensor is on an accelerator, so for one
    it changes nothing.
    """

    def __init__(
        self, device_type: str, dtype: DType | None = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueRangeError(f"device_type must be a string such as 'cpu', got {device_type!r}")
        self.device = device_type
        self.fast_dtype = dtype or get_autocast_dtype(device_type)
        kind = _device_type(device_type)
        self._is_for_cpu = kind == "cpu"
        self._casting: Casting | None = None
        self._previous: list[Autocast | None] = []
        if enabled and kind == "cuda":
            warn("CUDA is not available. Disabling autocast.")
        elif enabled and kind == "cpu" and self.fast_dtype in dtypes.HALVES:
            self._casting = Casting(self.fast_dtype)
            hook_users.add("autocast")
        elif enabled and kind == "cpu":
            warn(f"CPU autocast does not support {self.fast_dtype}. Disabling autocast.")

    def __enter__(self) -> Self:
        if self._is_for_cpu:
            self._previous.append(thread.autocast)
            thread.autocast = self._casting
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_for_cpu:
            thread.autocast = self._previous.pop()

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def decorated(*args: Any, **kwargs: Any) -> Any:
            with _set_for(self.device, self._casting):  # not `self`, since several threads may be inside
                return func(*args, **kwargs)

        return decorated


def _device_type(name: str) -> str:
    kind = Device(name).type
    if kind != "cpu" and kind not in _ACCELERATORS:
        raise DeviceError(f"autocast expects a device type such as 'cpu' or 'cuda', got {name!r}")
    return kind


def _current(device_type: str) -> Autocast | None:
    return thread.autocast if _device_type(device_type) == "cpu" else None


def _set_for(device_type: str, casting: Autocast | None) -> AbstractContextManager[None]:
    return using(autocast=casting) if _device_type(device_type) == "cpu" else nullcontext()


def is_autocast_available(device_type: str) -> bool:
    """Whether autocast can be turned on for a device."""
    return Device(device_type).type == "cpu"


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on for a device."""
    return _current(device_type) is not None


def get_autocast_dtype(device_type: str) -> DType:
    """The dtype that autocast is using for a device, or else would use by default."""
    if (casting := _current(device_type)) is not None:
        return casting.dtype
    return dtypes.bfloat16 if _device_type(device_type) in ("cpu", "hpu", "maia", "xla") else dtypes.float16


def custom_fwd(fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None) -> Any:
    """Decorate a Function's `forward`. Under autocast, `cast_inputs` casts its arguments and turns autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        casting = _current(device_type)
        if casting is not None and cast_inputs is not None:
            args, kwargs, casting = cast(args, cast_inputs), cast(kwargs, cast_inputs), None
        ctx._autocast = casting
        with _set_for(device_type, casting):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorate a Function's `backward`, so that it runs under the same autocast as a `custom_fwd` did."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with _set_for(device_type, ctx._autocast):
            return bwd(ctx, *grads)

    return backward


def _cast(value: Any, device_type: str, dtype: DType) -> Any:
    """What autocast does to an op's arguments. Models written for PyTorch call it under this name."""
    return cast(value, dtype) if device_type == "cpu" else value
