"""Ops that choose one of their operands for each element."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import PointwiseOp, Promotion
from rushlight._core.errors import DomainError
from rushlight._core.limits import finfo
from rushlight._core.op import Function
from rushlight._core.registry import FUNCTIONS
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_fits, check_same_dtype
from rushlight._ops.operands import Operand, dtype_of, fill_value

CONDITIONAL = Promotion(conditions=1)
_MANY_CHOICES = 1 << 11  # from here on, three passes over the bits cost less than the branches of `np.where`


@pointwise(
    "_where(Tensor condition, Tensor self, Tensor other) -> Tensor",
    promote=CONDITIONAL,
    takes_complex=True,
    is_exact=True,
)
def select(condition: Array, x: Array, y: Array) -> Array:
    if condition.size < _MANY_CHOICES or x.itemsize > 4:
        return np.where(condition, x, y)
    x_bits, y_bits = x.view(f"i{x.itemsize}"), y.view(f"i{x.itemsize}")
    chosen = condition * (x_bits ^ y_bits)
    chosen ^= y_bits
    return chosen.view(x.dtype)


@pointwise(
    "_keep(Tensor condition, Tensor self) -> Tensor",
    promote=CONDITIONAL,
    decomposition=lambda condition, x: select(condition, x, False),
    takes_complex=True,
    is_exact=True,
)
def keep(condition: Array, x: Array) -> Array:
    """x where the condition holds, and zero elsewhere."""
    if x.itemsize > 8:  # wider than any integer
        return np.where(condition, x, 0)
    # Multiplying the bits clears infinities and NaNs too, and unlike `np.where` takes no branches.
    return np.multiply(x.view(f"i{x.itemsize}"), condition).view(x.dtype)


keep.vjp("self")(lambda grad, condition: keep(condition, grad))
select.vjp("self")(lambda grad, condition: keep(condition, grad))
select.vjp("other")(lambda grad, condition: keep(~condition, grad))


@composite(
    "where.self(Tensor condition, Tensor self, Tensor other) -> Tensor", numbers=["self", "other"], variants="function"
)
def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """`self` where the condition holds, and `other` elsewhere."""
    if condition.dtype is dtypes.uint8:
        condition = condition != 0
    return select.apply((condition, x, y))


@composite("where.method(Tensor self, Tensor condition, Tensor other) -> Tensor", numbers=["other"], variants="method")
def where_self(x: Tensor, condition: Tensor, y: Operand) -> Tensor:
    """This tensor where the condition holds, and `other` elsewhere."""
    return where.function(condition, x, y)


@composite("masked_fill(Tensor self, Tensor mask, Tensor value) -> Tensor", numbers=["value"], inplace=True)
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """The tensor with `value`, a number or a tensor with no dimensions, wherever `mask` is true."""
    return select.apply((mask, fill_value(value, x._layout.dtype), x))


def _share(grad: Tensor, loses: Tensor, tied: Tensor) -> Tensor:
    """The gradient of one operand of a maximum or a minimum. A tie splits it evenly."""
    return keep(~loses, select(tied, grad * 0.5, grad))


def _declare_extreme(ufunc: np.ufunc, loses: Function, doc: str) -> PointwiseOp:
    vjp = {
        "self": lambda grad, self, other: _share(grad, loses(self, other), self == other),
        "other": lambda grad, self, other: _share(grad, loses(other, self), self == other),
    }
    return pointwise(f"{ufunc.__name__}(Tensor self, Tensor other) -> Tensor", vjp=vjp, doc=doc, is_exact=True)(ufunc)


maximum = _declare_extreme(np.maximum, operator.lt, "The larger of x and y, or NaN if either is.")
minimum = _declare_extreme(np.minimum, operator.gt, "The smaller of x and y, or NaN if either is.")


@composite("fmax(Tensor self, Tensor other) -> Tensor")
def fmax(x: Tensor, y: Tensor) -> Tensor:
    """The larger of x and y, where NaN loses to any number."""
    return select((x >= y) | (y != y), x, y)


@composite("fmin(Tensor self, Tensor other) -> Tensor")
def fmin(x: Tensor, y: Tensor) -> Tensor:
    """The smaller of x and y, where NaN loses to any number."""
    return select((x <= y) | (y != y), x, y)


@pointwise(
    "_clamp_min(Tensor self, Tensor low) -> Tensor",
    vjp={
        "self": lambda grad, self, low: keep(self >= low, grad),
        "low": lambda grad, self, low: keep(self < low, grad),
    },
    decomposition=maximum,
    is_exact=True,
)
def _clamp_min(x: Array, low: Array) -> Array:
    return np.maximum(x, low)


@pointwise(
    "_clamp_max(Tensor self, Tensor high) -> Tensor",
    vjp={
        "self": lambda grad, self, high: keep(self <= high, grad),
        "high": lambda grad, self, high: keep(self > high, grad),
    },
    decomposition=minimum,
    is_exact=True,
)
def _clamp_max(x: Array, high: Array) -> Array:
    return np.minimum(x, high)


@pointwise(
    "_clamp(Tensor self, Tensor low, Tensor high) -> Tensor",
    vjp={
        "self": lambda grad, self, low, high: keep((self >= low) & (self <= high), grad),
        "low": lambda grad, self, low, high: keep((self < low) & (low < high), grad),
        "high": lambda grad, self, low, high: keep((self > high) | (high < low), grad),
    },
    decomposition=lambda x, low, high: minimum(maximum(x, low), high),
    is_exact=True,
    work=2,
)
def _clamp(x: Array, low: Array, high: Array) -> Array:
    return np.minimum(np.maximum(x, low), high)


@composite(
    "clamp(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor",
    numbers=["min", "max"],
    inplace="function",
    aliases=["clip"],
)
def clamp(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    """Each element raised to `min` if it is lower, and then lowered to `max` if it is higher."""
    if low is None and high is None:
        raise DomainError("at least one of min and max must be given")
    op = _clamp_max if low is None else _clamp_min if high is None else _clamp
    bounds: tuple[Operand, ...] = (high,) if low is None else (low,) if high is None else (low, high)
    if not x._layout.dtype.is_floating_point:
        for bound in bounds:
            if not isinstance(bound, Tensor):
                check_fits(bound, dtype_of(x, *bounds))
    return op.apply((x, *bounds))


@composite("clamp_min(Tensor self, Tensor min) -> Tensor", numbers=["min"], inplace="function")
def clamp_min(x: Tensor, low: Operand) -> Tensor:
    """Each element raised to `min` if it is lower."""
    return clamp.function(x, low, None)


@composite("clamp_max(Tensor self, Tensor max) -> Tensor", numbers=["max"], inplace="function")
def clamp_max(x: Tensor, high: Operand) -> Tensor:
    """Each element lowered to `max` if it is higher."""
    return clamp.function(x, None, high)


def _replacing(choose: Function, x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    """For arrays or tensors."""
    return choose(x != x, nan, choose(x == math.inf, posinf, choose(x == -math.inf, neginf, x)))


@pointwise(
    "_nan_to_num(Tensor self, Scalar nan, Scalar posinf, Scalar neginf) -> Tensor",
    vjp=lambda grad, self: keep(self.isfinite(), grad),
    decomposition=lambda *operands: _replacing(select, *operands),
    is_exact=True,
    work=6,
)
def _nan_to_num(x: Array, nan: Array, posinf: Array, neginf: Array) -> Array:
    return _replacing(select.kernel, x, nan, posinf, neginf)


@composite(
    "nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor", inplace="function"
)
def nan_to_num(x: Tensor, nan: float | None, posinf: float | None, neginf: float | None) -> Tensor:
    """Replace NaN, by default with 0, and the infinities, by default with the dtype's extremes."""
    if x.dtype.is_complex:
        return FUNCTIONS[None]["complex"](*[nan_to_num(part, nan, posinf, neginf) for part in (x.real, x.imag)])
    if not x.dtype.is_floating_point:
        return x.clone()
    limits = finfo(x.dtype)
    highest, lowest = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    return _nan_to_num(x, 0.0 if nan is None else nan, highest, lowest)


@composite("heaviside(Tensor self, Tensor values) -> Tensor", inplace=True)
def heaviside(x: Tensor, values: Tensor) -> Tensor:
    """1 where x is positive, `values` where it is zero, and otherwise 0."""
    check_same_dtype("the operands", x, values)
    return select(x == 0, values, x > 0)
