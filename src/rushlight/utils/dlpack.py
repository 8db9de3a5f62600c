"""Sharing a tensor's memory with other libraries."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.construction import from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(data: Tensor) -> Any:
    """A DLPack capsule of the tensor's memory, which one consumer may take."""
    return data.detach().__dlpack__()
