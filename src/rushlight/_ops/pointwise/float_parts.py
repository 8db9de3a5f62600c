"""Ops on the mantissas and exponents of floats."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core.declare import composite
from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_floating
from rushlight._ops.operands import dtype_of

# A power of two beyond this takes any float64 to zero or infinity, and a third of it is a float64 itself.
_WIDEST_SHIFT = 2200


def _shifted(x: Tensor, exponent: Tensor) -> Tensor:
    """x * 2 ** exponent in float64, for whole exponents, with no overflow on the way."""
    exponent = exponent.double().clamp(-_WIDEST_SHIFT, _WIDEST_SHIFT)
    third = (exponent / 3).trunc()
    factor = 2.0**third
    return x.double() * factor * factor * 2.0 ** (exponent - 2 * third)


def _exponent(x: Tensor) -> Tensor:
    """In float64. The logarithm may be rounded across a whole number, so its guess is corrected."""
    size = x.detach().double().abs()
    size = size.where((size > 0) & (size < math.inf), 0.5)
    guess = size.log2().floor() + 1
    mantissa = _shifted(size, -guess)
    return guess + (mantissa >= 1) - (mantissa < 0.5).double()


@composite("frexp(Tensor self) -> (Tensor mantissa, Tensor exponent)")
def frexp(x: Tensor) -> Any:
    """The mantissa, of a magnitude in [0.5, 1), and the int32 exponent for which x = mantissa * 2 ** exponent."""
    check_floating(x.dtype)
    exponent = _exponent(x)
    return _shifted(x, -exponent).to(x.dtype), exponent.int()


@composite("ldexp(Tensor self, Tensor other) -> Tensor", inplace="function")
def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """x * 2 ** other."""
    if x.dtype.is_floating_point and not exponent.dtype.is_floating_point:
        return _shifted(x, exponent).to(x.dtype)
    return x * 2.0**exponent


@composite("nextafter(Tensor self, Tensor other) -> Tensor", inplace=True)
def nextafter(x: Tensor, target: Tensor) -> Tensor:
    """The float next to each element in the direction of `other`."""
    dtype = dtype_of(x, target)
    check_floating(dtype)
    limits = finfo(dtype)
    x, target = x.to(dtype).double(), target.detach().to(dtype).double()
    size, direction = x.detach().abs(), (target - x.detach()).sign()
    is_inward = direction * x.sign().detach() < 0
    # Floats lie twice as densely just inside a power of two.
    exponent = _exponent(size.clamp_min(limits.tiny))
    is_denser = is_inward & (_shifted(size, -exponent) == 0.5) & (size > limits.tiny)
    moved = x + _shifted(direction * limits.eps, exponent - 1 - is_denser.double())
    moved = moved.where(size != math.inf, -direction * limits.max)
    moved = moved.where(moved != 0, x * 0)
    return moved.where((x != target) & (target == target), target).to(dtype)
