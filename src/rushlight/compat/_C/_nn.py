"""Stands for `torch._C._nn`, with which modules that override `to` read its arguments."""

from __future__ import annotations

from typing import Any

from rushlight._core.device import Device, MemoryFormat
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, UnsupportedError
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.construction import tensor

Target = tuple[Device | None, DType | None, bool, MemoryFormat | None]


def _parse_to(*args: Any, **kwargs: Any) -> Target:
    """The device, dtype, `non_blocking` and memory format that `to` is given. The device need not be available."""
    first = args[0] if args else kwargs.pop("tensor", None)
    if isinstance(first, Tensor):
        args = (first.device, first.dtype, *args[1:])
    elif isinstance(first, (DType, type)):
        args = (None, *args)
    return _parsed(*args, **kwargs)


def _parsed(
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool | None = None,
    *,
    memory_format: MemoryFormat | None = None,
) -> Target:
    if copy is not None:
        raise UnsupportedError("a module's to() does not accept the argument copy")
    if not isinstance(dtype, DType | type | None):
        raise ArgumentError(f"to() expects a dtype, got {type(dtype).__name__}")
    if isinstance(dtype, type):
        dtype = tensor(0, dtype=dtype, device="cpu").dtype  # type: ignore[arg-type]
    return None if device is None else Device(device), dtype, non_blocking, memory_format
