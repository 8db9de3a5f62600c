"""How autocast casts operands. Each op declares its own policy."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._core import dtypes
from rushlight._core.call_hook import Function, Keywords, operands
from rushlight._core.dtypes import DType
from rushlight._core.interpreters import Arguments, AutocastPolicy, Precision, thread
from rushlight._core.tensor import Tensor

_SCALES = ("alpha", "beta")  # numbers, even if they are given as tensors


class Casting(NamedTuple):
    """Casts the operands of the ops that a program calls, but not of those that they call in turn."""

    dtype: DType

    def __str__(self) -> str:
        return str(self.dtype)

    def call(self, policy: AutocastPolicy, body: Function, args: Arguments, kwargs: Keywords) -> Any:
        is_cast = kwargs.get("out") is None
        if is_cast and policy == "inner_ops":
            return body(*args, **kwargs)
        thread.autocast = None  # `using` would cost more than a small op
        try:
            precision = "unchanged" if not is_cast else policy(*args, **kwargs) if callable(policy) else policy
            if callable(precision):
                return precision(self.dtype)
            if (dtype := self._dtype_for(precision, args, kwargs)) is not None:
                args = cast(args, dtype)
                kwargs = {name: each if name in _SCALES else cast(each, dtype) for name, each in kwargs.items()}
            return body(*args, **kwargs)
        finally:
            thread.autocast = self

    def _dtype_for(self, precision: Precision, args: Arguments, kwargs: Keywords) -> DType | None:
        if precision == "lower_precision":
            return self.dtype
        if precision == "fp32":
            return dtypes.float32
        if precision == "promote":
            found = {each.dtype for each in operands(args, kwargs) if isinstance(each, Tensor)}
            return dtypes.float32 if sum(dtype.is_floating_point for dtype in found) > 1 else None
        return None


def cast(value: Any, dtype: DType) -> Any:
    """The value with its floating-point tensors in that dtype, except for those in float64."""
    if isinstance(value, Tensor):
        return value.to(dtype) if value.dtype.is_floating_point and value.dtype is not dtypes.float64 else value
    if type(value) is dict:
        return {key: cast(item, dtype) for key, item in value.items()}
    return type(value)(cast(item, dtype) for item in value) if type(value) in (tuple, list) else value
