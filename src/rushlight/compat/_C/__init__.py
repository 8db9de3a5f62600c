"""Stands for `torch._C`, of which only what subclasses of Tensor and libraries use is here."""

from __future__ import annotations

from typing import ClassVar

from rushlight._core.call_hook import no_override as _disabled_torch_function_impl
from rushlight._core.device import CPU, Device
from rushlight._core.interpreters import Disabled, thread
from rushlight._core.tensor import Tensor

__all__ = ["DisableTorchFunction", "DisableTorchFunctionSubclass", "TensorBase", "_disabled_torch_function_impl"]

TensorBase = _TensorBase = Tensor


class _Disabling:
    _level: ClassVar[int]

    def __enter__(self) -> None:
        self._previous = thread.disabled
        thread.disabled = max(self._previous, self._level)

    def __exit__(self, *exception: object) -> None:
        thread.disabled = self._previous


class DisableTorchFunctionSubclass(_Disabling):
    """A context in which no argument's `__torch_function__` is called. Modes stay on."""

    _level = Disabled.SUBCLASSES


class DisableTorchFunction(_Disabling):
    """A context in which no `__torch_function__` is called, not even a mode's."""

    _level = Disabled.ALL


def _is_torch_function_enabled() -> bool:
    """Whether the `__torch_function__` of an argument would be called."""
    return thread.disabled == Disabled.NONE


def _is_torch_function_mode_enabled() -> bool:
    """Whether that of a mode would be."""
    return bool(thread.modes) and thread.disabled != Disabled.ALL


def _log_api_usage_once(event: str) -> None:
    """Tell a usage logger, if the build of PyTorch has one. Rushlight has none, as PyTorch's own releases do not."""


def _get_tracing_state() -> None:
    """That of TorchScript's tracer, which never runs. See `jit.is_tracing`."""


def _get_accelerator() -> Device:
    """The device that a model would be spread over, which without an accelerator is the CPU."""
    return CPU
