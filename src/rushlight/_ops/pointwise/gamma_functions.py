"""The relatives of the gamma function: its logarithmic derivatives, and its incomplete and multivariate forms."""

from __future__ import annotations

import itertools
import math

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import FLOAT_ONLY
from rushlight._core.errors import DomainError, DTypeError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.pointwise.operands import Operand, float_dtype_of, in_dtype
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.pointwise.special import (
    ASYMPTOTIC_FROM,
    BERNOULLI,
    by_decomposition,
    digamma,
    erfc,
    lgamma,
    trigamma,
)

_PRECISION = 1e-15
# For a larger shape the series would take thousands of terms, and a normal distribution is as close as rounding allows.
_NORMAL_FROM = 1e7


def _positive_zeta(power: Tensor, start: Tensor) -> Tensor:
    """The first terms one by one, and the rest by the Euler-Maclaurin formula."""
    far = start + ASYMPTOTIC_FROM
    rest, factor = far / (power - 1) + 0.5, power / far
    for k, bernoulli in enumerate(BERNOULLI, start=1):
        rest = rest + factor * (bernoulli / math.factorial(2 * k))
        factor = factor * (power + (2 * k - 1)) * (power + 2 * k) / (far * far)
    first = far**-power
    total = keep(first != 0, first * rest)
    for step in reversed(range(ASYMPTOTIC_FROM)):
        total = total + (start + step) ** -power
    return total


def _zeta_slope(grad: Tensor, self: Operand, other: Tensor) -> Tensor:
    power = in_dtype(self, grad.dtype)
    return grad * -power * zeta(power + 1, other)


@by_decomposition("zeta(Tensor self, Tensor other) -> Tensor", vjp={"other": _zeta_slope}, module="special")
def zeta(x: Tensor, q: Tensor) -> Tensor:
    """The Hurwitz zeta function: the sum of (k + q)^-x for k from 0. Only q can have a gradient."""
    power, start = in_dtype(x, dtypes.float64), in_dtype(q, dtypes.float64)
    negative, fraction = start <= 0, start - start.floor()
    # The terms with a negative base mirror the first few of the series from 1 - fraction.
    mirrored = (1 - 2 * (power % 2)) * (_positive_zeta(power, 1 - fraction) - _positive_zeta(power, 1 - start))
    total = _positive_zeta(power, select(negative, fraction, start))
    total = select(negative, select(power == power.floor(), total + mirrored, math.nan), total)
    at_pole = (power == 1) | (negative & (fraction == 0))
    return in_dtype(select(power < 1, math.nan, select(at_pole, math.inf, total)), x.dtype)


@composite("polygamma(int n, Tensor self) -> Tensor", variants="function")
def polygamma(order: int, x: Tensor) -> Tensor:
    """The n-th derivative of `digamma`."""
    if order < 0:
        raise DomainError(f"the order must not be negative, got {order}")
    if order == 0:
        return digamma(x)
    x = in_dtype(x, float_dtype_of(x))
    if order == 1:
        return trigamma(x)
    factorial = lgamma(in_dtype(order + 1, dtypes.float64)).exp()
    return in_dtype((-1) ** (order + 1) * factorial * zeta(order + 1, in_dtype(x, dtypes.float64)), x.dtype)


@composite("polygamma.method(Tensor self, int n) -> Tensor", variants="method", inplace=True)
def polygamma_of_self(x: Tensor, order: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    return polygamma.function(order, x)


@composite("mvlgamma(Tensor self, int p) -> Tensor", inplace=True)
def mvlgamma(x: Tensor, dimensions: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension p, for x above (p - 1) / 2."""
    if dimensions < 1:
        raise DomainError(f"p must be at least 1, got {dimensions}")
    if x.dtype is dtypes.bool:
        raise DTypeError(f"expected integer or float operands, got {x.dtype}")
    x = in_dtype(x, float_dtype_of(x))
    halves = in_dtype(iota(dimensions), x.dtype) / 2
    return lgamma(x.unsqueeze(-1) - halves).sum(-1) + dimensions * (dimensions - 1) / 4 * math.log(math.pi)


def _lower_series(shape: Array, x: Array) -> Array:
    """The sum of x^k / (a (a + 1) ... (a + k)), which converges quickly for x < a + 1."""
    term = total = 1 / shape
    for k in itertools.count(1):
        term = term * x / (shape + k)
        total = total + term
        if not (term > _PRECISION * total).any():
            break
    return total


def _upper_fraction(shape: Array, x: Array) -> Array:
    """Legendre's continued fraction, which converges quickly for x >= a + 1, by the ratios of its convergents."""
    total = below = 1 / (x + 1 - shape)
    above, pending = np.full_like(x, np.inf), np.ones(x.shape, bool)
    for k in itertools.count(1):
        numerator, denominator = k * (shape - k), x + (2 * k + 1) - shape
        below, above = 1 / (denominator + numerator * below), denominator + numerator / above
        total = np.where(pending, total * below * above, total)
        pending &= abs(below * above - 1) > _PRECISION
        if not pending.any():
            break
    return total


def _incomplete_gamma(shape: Array, x: Array, upper: bool) -> Array:
    """Whichever of the two parts is the smaller is computed directly."""
    shape, x = np.broadcast_arrays(np.asarray(shape, np.float64), np.asarray(x, np.float64))
    is_lower = (x < shape + 1) & (shape != 0)
    part = np.where((shape >= 0) & (x >= 0) & ((shape != x) | (x > 0) & (x < np.inf)), 0.0, np.nan)
    ordinary = (shape > 0) & (x > 0) & np.isfinite(shape) & np.isfinite(x)
    for chosen, expansion in ((is_lower, _lower_series), (~is_lower, _upper_fraction)):
        chosen = chosen & ordinary & (shape < _NORMAL_FROM)
        a, at = shape[chosen], x[chosen]
        part[chosen] = expansion(a, at) * np.exp(a * np.log(at) - at - lgamma.kernel(a))
    chosen = ordinary & (shape >= _NORMAL_FROM)  # where the cube root of a gamma variable is all but normal
    a, at = shape[chosen], x[chosen]
    deviation = (np.cbrt(at / a) - 1 + 1 / (9 * a)) * np.sqrt(4.5 * a)
    part[chosen] = erfc.kernel(np.where(is_lower[chosen], -deviation, deviation)) / 2
    return np.where(is_lower == upper, 1 - part, part)


def _density(shape: Operand, x: Operand, like: Tensor) -> Tensor:
    shape, x = in_dtype(shape, like.dtype), in_dtype(x, like.dtype)
    return ((shape - 1) * x.log() - x - lgamma(shape)).exp()


@pointwise(
    "igamma(Tensor self, Tensor other) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={"other": lambda grad, self, other: grad * _density(self, other, grad)},
    inplace=True,
)
def igamma(shape: Array, x: Array) -> Array:
    """The integral of t^(a - 1) exp(-t) / gamma(a) from 0 to x, where a is `self`. Only x can have a gradient."""
    return _incomplete_gamma(shape, x, upper=False)


@pointwise(
    "igammac(Tensor self, Tensor other) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={"other": lambda grad, self, other: -grad * _density(self, other, grad)},
    inplace=True,
)
def igammac(shape: Array, x: Array) -> Array:
    """1 - igamma(a, x), accurate for large x."""
    return _incomplete_gamma(shape, x, upper=True)
