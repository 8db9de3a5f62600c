"""The error function, the normal integral and their inverses."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import TO_FLOAT
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import float_dtype_of, in_dtype
from rushlight._ops.pointwise import erf_kernel
from rushlight._ops.pointwise.approximation import by_decomposition, polynomial
from rushlight._ops.pointwise.erf_coefficients import ERFINV, ERFINV_TAIL
from rushlight._ops.pointwise.selection import select

_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)


@pointwise(
    "erf(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * (_SLOPE_AT_ZERO * (-(self * self)).exp()),
    inplace="function",
    also="special",
    work=8,
)
def erf(x: Array) -> Array:
    """The error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""
    return erf_kernel.erf(x)


@pointwise(
    "erfc(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * (-_SLOPE_AT_ZERO * (-(self * self)).exp()),
    inplace="function",
    also="special",
)
def erfc(x: Array) -> Array:
    """1 - erf(x), accurate for large x."""
    return erf_kernel.erfc(x)


@by_decomposition(
    "erfinv(Tensor self) -> Tensor",
    vjp=lambda grad, out: grad * ((out * out).exp() / _SLOPE_AT_ZERO),
    inplace=True,
    also="special",
)
def erfinv(y: Tensor) -> Tensor:
    """The inverse of the error function."""
    if y.dtype is not dtypes.float64:
        narrow = y.float()
        depth = -((1 - narrow) * (1 + narrow)).log()
        ratio = select(depth < 4, polynomial(depth - 2, ERFINV[32]), polynomial(depth.sqrt() - 3, ERFINV_TAIL[32]))
        return in_dtype(narrow * ratio, y.dtype)
    # Winitzki's closed form is good to a few digits, and each step of Halley's method triples them.
    target = y.abs()
    logarithm = (-(target * target)).log1p()
    centre = 2 / (math.pi * 0.147) + logarithm / 2
    x = ((centre * centre - logarithm / 0.147).sqrt() - centre).sqrt()
    for _ in range(3):
        excess = select(target < 0.5, erf(x) - target, (1 - target) - erfc(x))
        x = x - excess / (_SLOPE_AT_ZERO * (-(x * x)).exp() + x * excess)
    return select(target == 1, math.inf, x).copysign(y)


_ROOT_TWO, _ROOT_PI, _ROOT_TWO_PI = math.sqrt(2), math.sqrt(math.pi), math.sqrt(2 * math.pi)

# Beyond this erfc is about to underflow, and the series in -1 / (2x^2), of the odd double factorials, has 16 digits.
_ERFCX_ASYMPTOTIC_FROM = 25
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
    return in_dtype(select(wide > _ERFCX_ASYMPTOTIC_FROM, far, (wide * wide).exp() * erfc(wide)), x.dtype)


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
