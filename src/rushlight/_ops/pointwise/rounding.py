"""Rounding, and the divisions that round."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import FLOAT_ONLY, NUMERIC, PointwiseOp
from rushlight._core.errors import DomainError, DTypeError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import Operand, in_dtype, zero_gradient
from rushlight._ops.pointwise.arithmetic import div


def _rounding(name: str, ufunc: np.ufunc, how: str, **forms: Any) -> PointwiseOp:
    schema, doc = f"{name}(Tensor self) -> Tensor", f"Each element rounded {how}."
    declare = pointwise(schema, doc=doc, promote=NUMERIC, vjp=zero_gradient, inplace="function", **forms)
    return declare(lambda x: ufunc(x) if x.dtype.kind == "f" else x.copy())


floor = _rounding("floor", np.floor, "down")
ceil = _rounding("ceil", np.ceil, "up")
trunc = _rounding("trunc", np.trunc, "towards zero", aliases=["fix"])
round_to_even = _rounding("round", np.rint, "to the nearest integer, and to the even one in a tie", also="special")


@composite("round.decimals(Tensor self, *, int decimals) -> Tensor", inplace=True)
def round_to_decimals(x: Tensor, decimals: int) -> Tensor:
    """Each element rounded to this many digits after the point, or before it if negative."""
    if decimals == 0:
        return round_to_even(x)
    if not x.dtype.is_floating_point:
        raise DTypeError(f"decimals needs a floating-point tensor, got {x.dtype}")
    wide, scale = in_dtype(x, dtypes.computed_in(x.dtype)), 10.0 ** abs(decimals)
    rounded = round_to_even(wide * scale) / scale if decimals > 0 else round_to_even(wide / scale) * scale
    return in_dtype(rounded, x.dtype)


@pointwise(
    "frac(Tensor self) -> Tensor",
    promote=FLOAT_ONLY,
    vjp=lambda grad: grad,
    decomposition=lambda x: x - trunc(x),
    inplace="function",
)
def frac(x: Array) -> Array:
    """x - trunc(x)."""
    return x - np.trunc(x)


def _check_divisor(y: Array) -> None:
    if y.dtype.kind != "f" and not y.all():
        raise DomainError("ZeroDivisionError: integer division by zero")


_division = functools.partial(pointwise, promote=NUMERIC, can_fail="zero_divisor")


@_division(
    "floor_divide(Tensor self, Tensor other) -> Tensor",
    vjp={"self": zero_gradient, "other": zero_gradient},
    inplace=True,
    operator="floordiv",
)
def floor_divide(x: Array, y: Array) -> Array:
    """x // y: the quotient rounded down."""
    _check_divisor(y)
    return np.floor_divide(x, y)


@_division("_trunc_divide(Tensor self, Tensor other) -> Tensor", vjp={"self": zero_gradient, "other": zero_gradient})
def trunc_divide(x: Array, y: Array) -> Array:
    _check_divisor(y)
    return np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


@composite(
    "div.mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor",
    inplace=True,
    aliases=["divide"],
    elementwise=True,
    numbers=True,
)
def div_rounded(x: Operand, y: Operand, rounding_mode: str | None) -> Tensor:
    """x / y, rounded down for "floor" and towards zero for "trunc"."""
    divisions = {None: div, "floor": floor_divide, "trunc": trunc_divide}
    if rounding_mode not in divisions:
        raise DomainError(f"rounding_mode must be None, 'trunc' or 'floor', got {rounding_mode!r}")
    return divisions[rounding_mode](x, y)


@_division(
    "remainder.Tensor(Tensor self, Tensor other) -> Tensor",
    vjp={"self": lambda grad: grad, "other": lambda grad, self, other: -grad * floor_divide(self, other)},
    inplace=True,
    operator="mod",
)
def remainder(x: Array, y: Array) -> Array:
    """x % y, which has the sign of y."""
    _check_divisor(y)
    return np.remainder(x, y)


@_division(
    "fmod.Tensor(Tensor self, Tensor other) -> Tensor",
    vjp={"self": lambda grad: grad, "other": lambda grad, self, other: -grad * trunc_divide(self, other)},
    inplace=True,
)
def fmod(x: Array, y: Array) -> Array:
    """The remainder of x / y that has the sign of x."""
    _check_divisor(y)
    return np.fmod(x, y)
