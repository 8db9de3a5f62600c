"""The wrapper that tensors once needed to have gradients."""

from __future__ import annotations

from typing import Any

from rushlight._core.errors import ArgumentError
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor


class _AnyTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """Gives an ordinary tensor: an alias of `data` with no history. Every tensor is an instance."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if data is not None and not isinstance(data, Tensor):
            raise ArgumentError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        if volatile:
            warn("volatile was removed and now has no effect; use no_grad()")
        return (Tensor() if data is None else data.detach()).requires_grad_(bool(requires_grad))
