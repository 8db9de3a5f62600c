"""Assertions that PyTorch's compiler can reason about. Here they are plain ones."""

from __future__ import annotations

from collections.abc import Callable

from rushlight._core import dtypes
from rushlight._core.errors import ArgumentError
from rushlight._core.tensor import Tensor
from rushlight.overrides import handle_torch_function, has_torch_function

Message = Callable[[], object] | None


def _assert(condition: object, message: str) -> None:
    """An `assert` that `python -O` keeps, and that symbolic tracing records."""
    if not isinstance(condition, bool | Tensor) and has_torch_function((condition,)):
        handle_torch_function(_assert, (condition,), condition, message)
    elif not condition:
        raise AssertionError(message)


def _assert_async(input: Tensor, assert_msg: str = "a tensor that must be nonzero is zero") -> None:
    """Raise if the tensor's one element is zero. It is checked at once, as PyTorch does on the CPU."""
    _check(bool(input), lambda: assert_msg)


def _check_with(error_type: type[Exception], cond: bool, message: Message = None) -> None:
    """Unless the condition holds, raise that error with what `message()` gives."""
    if not isinstance(cond, bool):
        raise ArgumentError(f"the condition must be a bool, got {type(cond).__name__}")
    if not cond:
        raise error_type("a condition that must hold is false" if message is None else str(message()))


def _check_tensor_all_with(error_type: type[Exception], cond: Tensor, message: Message = None) -> None:
    """`_check_with` for each element."""
    if not isinstance(cond, Tensor) or cond.dtype is not dtypes.bool:
        raise ArgumentError(f"the condition must be a bool tensor, got {getattr(cond, 'dtype', type(cond).__name__)}")
    _check_with(error_type, bool(cond.all()), message)


def _check(cond: bool, message: Message = None) -> None:
    """`_check_with` for a RuntimeError."""
    _check_with(RuntimeError, cond, message)


def _check_tensor_all(cond: Tensor, message: Message = None) -> None:
    """`_check_tensor_all_with` for a RuntimeError."""
    _check_tensor_all_with(RuntimeError, cond, message)
