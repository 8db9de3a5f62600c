"""Small functions at PyTorch's top level that libraries call, and that a script has no need of."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

from rushlight._core.device import Device
from rushlight._core.dtypes import DType
from rushlight._core.errors import DeviceError
from rushlight._core.tensor import Tensor


def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: DType) -> Tensor:
    """The gradient of a softmax's input."""
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)


def get_device_module(device: Device | str | None = None) -> ModuleType:
    """The module that answers for a kind of device, such as `cuda`. By default it is `cpu`."""
    kind = Device(device or "cpu").type
    if kind not in ("cpu", "cuda", "mps", "xpu"):
        raise DeviceError(f"no module answers for the device {kind!r}")
    return importlib.import_module(f"rushlight.{kind}")


def sym_max(a: float, b: float) -> float:
    """The larger of two sizes, as a float if either is one."""
    return float(max(a, b)) if isinstance(a + b, float) else max(a, b)


def sym_min(a: float, b: float) -> float:
    """The smaller of two sizes, as a float if either is one."""
    return float(min(a, b)) if isinstance(a + b, float) else min(a, b)


def typename(obj: Any, /) -> str:
    """A tensor's `type()`, or the dotted name of a class, of a function or of any other object's class."""
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")
