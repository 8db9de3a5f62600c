"""The gamma function, its derivatives and its incomplete integrals, and the zeta function."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import FLOAT_ONLY, TO_FLOAT
from rushlight._core.errors import DomainError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import check_not_bool, check_not_negative
from rushlight._ops.operands import Operand, float_dtype_of, in_dtype
from rushlight._ops.pointwise.approximation import by_decomposition, polynomial
from rushlight._ops.pointwise.error_functions import erfc
from rushlight._ops.pointwise.selection import keep, select

# From this argument on, the terms with the Bernoulli numbers B2 to B14 give digamma and trigamma to 16 digits.
_ASYMPTOTIC_FROM = 12
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_DIGAMMA_SERIES = [each / (2 * k + 2) for k, each in enumerate(_BERNOULLI)]
_STIRLING_SERIES = [each / (2 * k + 1) for k, each in enumerate(_DIGAMMA_SERIES[:5])]
_ROOT_TAU = math.sqrt(math.tau)
_FEW_GAMMAS = 256  # Python finds as many in the time that NumPy's calls take to start
_LATER_STEPS = np.arange(1.0, _ASYMPTOTIC_FROM)[:, None]
_BLOCK = 4096  # elements, whose temporaries stay in the cache


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # at a pole, or beyond the largest float
        return math.inf


def _log_gammas(x: Array) -> Array:
    return np.fromiter(map(_log_gamma, x.tolist()), np.float64, x.size)


def _rough_log_gammas(x: Array) -> Array:
    """By Stirling's series at x + 6. Its error of up to 1e-11 shows in float32 only near the zeros, at 1 and 2."""
    far, ends = x + 6, x * (x + 5)
    rising = ends * (ends + 4) * (ends + 6)  # x (x + 1) ... (x + 5)
    total = (far - 0.5) * np.log(far) + far * (_series(_STIRLING_SERIES, far) - 1) - np.log(rising / _ROOT_TAU)
    unsure = np.flatnonzero(~((x > 0) & (x < 1e20) & (np.abs(total) > 1e-3)))
    total[unsure] = _log_gammas(x[unsure])
    return total


def _series(coefficients: Sequence[float], x: Array) -> Any:
    """The sum of coefficients[k] / x^(2k + 2)."""
    inverse_square, total = 1 / (x * x), 0.0
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * inverse_square
    return total


def _in_blocks(function: Callable[[Array], Array], x: Array) -> Array:
    """Apply a function of float64 vectors."""
    flat, result = x.reshape(-1), np.empty(x.size, x.dtype)
    for start in range(0, x.size, _BLOCK):
        result[start : start + _BLOCK] = function(flat[start : start + _BLOCK].astype(np.float64))
    return result.reshape(x.shape)


@pointwise(
    "lgamma(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * self.digamma(),
    inplace=True,
    also="special.gammaln",
)
def lgamma(x: Array) -> Array:
    """The logarithm of the magnitude of the gamma function."""
    if x.dtype == np.float32 and x.size > _FEW_GAMMAS:
        return _in_blocks(_rough_log_gammas, x)
    return _log_gammas(x.ravel()).reshape(x.shape)


def _reflected(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """In float64: where x is negative, 1 - x there and x elsewhere, and pi times the fraction of the negative ones."""
    x = in_dtype(x, dtypes.float64)
    negative = x < 0
    return negative, select(negative, 1 - x, x), math.pi * select(negative, x - x.round(), 0.25)


@pointwise(
    "digamma(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * _trigamma(self),
    inplace=True,
    also="special special.psi",
)
def digamma(x: Array) -> Array:
    """The derivative of `lgamma`."""
    return _in_blocks(_digamma_of_block, x)


def _digamma_of_block(x: Array) -> Array:
    negative = x < 0
    positive = np.where(negative, 1 - x, x)
    far = positive + _ASYMPTOTIC_FROM
    total = (
        np.log(far) - 0.5 / far - _series(_DIGAMMA_SERIES, far) - 1 / positive - (1 / (positive + _LATER_STEPS)).sum(0)
    )
    if negative.any():
        angle = np.pi * (x[negative] - x[negative].round())
        total[negative] -= np.where(angle == 0, np.nan, np.pi / np.tan(angle))
    return total


@digamma.decomposes
def _digamma(x: Tensor) -> Tensor:
    negative, positive, angle = _reflected(x)
    far = positive + _ASYMPTOTIC_FROM
    total = far.log() - 0.5 / far - polynomial(1 / (far * far), [0, *_DIGAMMA_SERIES])
    total = total - 1 / positive
    for step in range(1, _ASYMPTOTIC_FROM):
        total = total - 1 / (positive + step)
    return in_dtype(select(angle == 0, math.nan, total - keep(negative, math.pi / angle.tan())), x.dtype)


def _trigamma(x: Tensor) -> Tensor:
    negative, positive, angle = _reflected(x)
    far = positive + _ASYMPTOTIC_FROM
    total = (1 + 0.5 / far + polynomial(1 / (far * far), [0, *_BERNOULLI])) / far
    for step in range(_ASYMPTOTIC_FROM):
        total = total + (positive + step) ** -2
    return in_dtype(select(negative, (math.pi / angle.sin()) ** 2 - total, total), x.dtype)


_PRECISION = 1e-15
# For a larger shape the series would take thousands of terms, and a normal distribution is as close as rounding allows.
_NORMAL_FROM = 1e7


def _positive_zeta(power: Tensor, start: Tensor) -> Tensor:
    """The first terms one by one, and the rest by the Euler-Maclaurin formula."""
    far = start + _ASYMPTOTIC_FROM
    rest, factor = far / (power - 1) + 0.5, power / far
    for k, bernoulli in enumerate(_BERNOULLI, start=1):
        rest = rest + factor * (bernoulli / math.factorial(2 * k))
        factor = factor * (power + (2 * k - 1)) * (power + 2 * k) / (far * far)
    first = far**-power
    total = keep(first != 0, first * rest)
    for step in reversed(range(_ASYMPTOTIC_FROM)):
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


@composite("polygamma(int n, Tensor self) -> Tensor", variants="function", also="special")
def polygamma(order: int, x: Tensor) -> Tensor:
    """The n-th derivative of `digamma`."""
    check_not_negative("the order", order)
    if order == 0:
        return digamma(x)
    x = in_dtype(x, float_dtype_of(x))
    if order == 1:
        return _trigamma(x)
    factorial = lgamma(in_dtype(order + 1, dtypes.float64)).exp()
    return in_dtype((-1) ** (order + 1) * factorial * zeta(order + 1, in_dtype(x, dtypes.float64)), x.dtype)


@composite("polygamma.method(Tensor self, int n) -> Tensor", variants="method", inplace=True)
def polygamma_of_self(x: Tensor, order: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    return polygamma.function(order, x)


@composite("mvlgamma(Tensor self, int p) -> Tensor", inplace=True, also="special.multigammaln")
def mvlgamma(x: Tensor, dimensions: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension p, for x above (p - 1) / 2."""
    if dimensions < 1:
        raise DomainError(f"p must be at least 1, got {dimensions}")
    check_not_bool(x.dtype)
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
    also="special.gammainc",
)
def igamma(shape: Array, x: Array) -> Array:
    """The integral of t^(a - 1) exp(-t) / gamma(a) from 0 to x, where a is `self`. Only x can have a gradient."""
    return _incomplete_gamma(shape, x, upper=False)


@pointwise(
    "igammac(Tensor self, Tensor other) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={"other": lambda grad, self, other: -grad * _density(self, other, grad)},
    inplace=True,
    also="special.gammaincc",
)
def igammac(shape: Array, x: Array) -> Array:
    """1 - igamma(a, x), accurate for large x."""
    return _incomplete_gamma(shape, x, upper=True)
