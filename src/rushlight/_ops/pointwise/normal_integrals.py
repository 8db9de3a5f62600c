"""The integrals of the normal distribution, accurate far into its tails."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.tensor import Tensor
from rushlight._ops.pointwise.operands import float_dtype_of, in_dtype
from rushlight._ops.pointwise.selection import select
from rushlight._ops.pointwise.special import by_decomposition, erfc, erfinv, polynomial

_ROOT_TWO, _ROOT_PI, _ROOT_TWO_PI = math.sqrt(2), math.sqrt(math.pi), math.sqrt(2 * math.pi)

# Beyond this erfc is about to underflow, and the series in -1 / (2x^2), of the odd double factorials, has 16 digits.
_ASYMPTOTIC_FROM = 25
_DOUBLE_FACTORIALS = (1, 1, 3, 15, 105, 945, 10395, 135135)
# Below this, 2p - 1 has lost too many of p's digits.
_TAIL = 1e-3


@by_decomposition(
    "erfcx(Tensor self) -> Tensor", vjp=lambda grad, self, out: grad * 2 * (self * out - 1 / _ROOT_PI), module="special"
)
def erfcx(x: Tensor) -> Tensor:
    """exp(x^2) * erfc(x), without overflow for large x."""
    wide = in_dtype(x, dtypes.float64)
    far = polynomial(-0.5 / (wide * wide), _DOUBLE_FACTORIALS) / (wide * _ROOT_PI)
    return in_dtype(select(wide > _ASYMPTOTIC_FROM, far, (wide * wide).exp() * erfc(wide)), x.dtype)


@composite("ndtr(Tensor self) -> Tensor", module="special")
def ndtr(x: Tensor) -> Tensor:
    """The probability that a standard normal variable is below x."""
    return erfc(in_dtype(x, float_dtype_of(x)) / -_ROOT_TWO) / 2


@by_decomposition("log_ndtr(Tensor self) -> Tensor", vjp=lambda grad, self: grad * _hazard(self), module="special")
def log_ndtr(x: Tensor) -> Tensor:
    """log(ndtr(x)), without underflow."""
    scaled = in_dtype(x, dtypes.float64) / _ROOT_TWO
    lower = (erfcx(-scaled) / 2).log() - scaled * scaled
    return in_dtype(select(scaled < 0, lower, (erfc(scaled) / -2).log1p()), x.dtype)


def _hazard(x: Tensor) -> Tensor:
    """The density over `ndtr`. Each side gets only arguments at which it, and so its gradient, is finite."""
    below, above = select(x < 0, x, 0), select(x < 0, 0, x)
    return select(x < 0, 2 / erfcx(below / -_ROOT_TWO), (above * above / -2).exp() / ndtr(above)) / _ROOT_TWO_PI


@by_decomposition(
    "ndtri(Tensor self) -> Tensor", vjp=lambda grad, out: grad * _ROOT_TWO_PI * (out * out / 2).exp(), module="special"
)
def ndtri(probability: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    wide = in_dtype(probability, dtypes.float64)
    tail = wide.minimum(1 - wide)
    target = tail.log()
    # The leading term of the tail's expansion gives two digits, and each step of Newton's method doubles them.
    x = -(-2 * target - (-4 * math.pi * target).log()).sqrt()
    for _ in range(3):
        x = x - (log_ndtr(x) - target) / _hazard(x)
    in_tail = (tail > 0) & (tail < _TAIL)
    return in_dtype(select(in_tail, x.copysign(wide - 0.5), _ROOT_TWO * erfinv(2 * wide - 1)), probability.dtype)
