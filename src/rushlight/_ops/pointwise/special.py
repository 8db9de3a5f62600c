"""The error function and the gamma function."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Unpack

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import Derivatives, pointwise
from rushlight._core.elementwise import TO_FLOAT, PointwiseOp
from rushlight._core.op import Function
from rushlight._core.registry import Forms
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.pointwise import erf_kernel
from rushlight._ops.pointwise.operands import in_dtype
from rushlight._ops.pointwise.selection import keep, select

_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)

# From this argument on, the terms with the Bernoulli numbers B2 to B14 give digamma and trigamma to 16 digits.
ASYMPTOTIC_FROM = 12
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_DIGAMMA_SERIES = [each / (2 * k + 2) for k, each in enumerate(BERNOULLI)]
_LATER_STEPS = np.arange(1.0, ASYMPTOTIC_FROM)[:, None]
_BLOCK = 4096  # elements, whose temporaries stay in the cache


@pointwise(
    "erf(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * (_SLOPE_AT_ZERO * (-(self * self)).exp()),
    inplace=True,
)
def erf(x: Array) -> Array:
    """The error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""
    return erf_kernel.erf(x)


@pointwise(
    "erfc(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * (-_SLOPE_AT_ZERO * (-(self * self)).exp()),
    inplace=True,
)
def erfc(x: Array) -> Array:
    """1 - erf(x), accurate for large x."""
    return erf_kernel.erfc(x)


def by_decomposition(
    schema: str, *, vjp: Derivatives = None, **forms: Unpack[Forms]
) -> Callable[[Function], PointwiseOp]:
    """Declare a pointwise function that NumPy lacks."""

    def declare(decomposition: Function) -> PointwiseOp:
        def kernel(*operands: Array) -> Array:
            return op._run_decomposition(*map(np.asarray, operands))

        kernel.__doc__ = decomposition.__doc__
        op = pointwise(schema, promote=TO_FLOAT, vjp=vjp, decomposition=decomposition, **forms)(kernel)
        return op

    return declare


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The sum of coefficients[k] * x^k, of degree 1 or more."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = x * (total + coefficient)
    return total + coefficients[0]


@by_decomposition(
    "erfinv(Tensor self) -> Tensor", vjp=lambda grad, out: grad * ((out * out).exp() / _SLOPE_AT_ZERO), inplace=True
)
def erfinv(y: Tensor) -> Tensor:
    """The inverse of the error function."""
    # Winitzki's closed form is good to a few digits, and each step of Halley's method triples them.
    target = in_dtype(y, dtypes.float64).abs()
    logarithm = (-(target * target)).log1p()
    centre = 2 / (math.pi * 0.147) + logarithm / 2
    x = ((centre * centre - logarithm / 0.147).sqrt() - centre).sqrt()
    for _ in range(3):
        excess = select(target < 0.5, erf(x) - target, (1 - target) - erfc(x))
        x = x - excess / (_SLOPE_AT_ZERO * (-(x * x)).exp() + x * excess)
    return in_dtype(select(target == 1, math.inf, x), y.dtype).copysign(y)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # at a pole, or beyond the largest float
        return math.inf


@pointwise(
    "lgamma(Tensor self) -> Tensor", promote=TO_FLOAT, vjp=lambda grad, self: grad * self.digamma(), inplace=True
)
def lgamma(x: Array) -> Array:
    """The logarithm of the magnitude of the gamma function."""
    return np.fromiter(map(_log_gamma, x.ravel().tolist()), np.float64, x.size).reshape(x.shape).astype(x.dtype)


def _even_series(x: Tensor, coefficients: list[float]) -> Tensor:
    """The sum of coefficients[k] / x^(2k + 2)."""
    return polynomial(1 / (x * x), [0, *coefficients])


def _reflected(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """In float64: where x is negative, 1 - x there and x elsewhere, and pi times the fraction of the negative ones."""
    x = in_dtype(x, dtypes.float64)
    negative = x < 0
    return negative, select(negative, 1 - x, x), math.pi * select(negative, x - x.round(), 0.25)


@pointwise(
    "digamma(Tensor self) -> Tensor", promote=TO_FLOAT, vjp=lambda grad, self: grad * trigamma(self), inplace=True
)
def digamma(x: Array) -> Array:
    """The derivative of `lgamma`."""
    flat, result = x.reshape(-1), np.empty(x.size)
    for start in range(0, x.size, _BLOCK):
        result[start : start + _BLOCK] = _digamma_of_block(flat[start : start + _BLOCK].astype(np.float64))
    return result.reshape(x.shape)


def _digamma_of_block(x: Array) -> Array:
    negative = x < 0
    positive = np.where(negative, 1 - x, x)
    far = positive + ASYMPTOTIC_FROM
    inverse_square, series = 1 / (far * far), 0.0
    for coefficient in reversed(_DIGAMMA_SERIES):
        series = (series + coefficient) * inverse_square
    total = np.log(far) - 0.5 / far - series - 1 / positive - (1 / (positive + _LATER_STEPS)).sum(0)
    if negative.any():
        angle = np.pi * (x[negative] - x[negative].round())
        total[negative] -= np.where(angle == 0, np.nan, np.pi / np.tan(angle))
    return total


@digamma.decomposes
def _digamma(x: Tensor) -> Tensor:
    negative, positive, angle = _reflected(x)
    far = positive + ASYMPTOTIC_FROM
    total = far.log() - 0.5 / far - _even_series(far, _DIGAMMA_SERIES)
    total = total - 1 / positive
    for step in range(1, ASYMPTOTIC_FROM):
        total = total - 1 / (positive + step)
    return in_dtype(select(angle == 0, math.nan, total - keep(negative, math.pi / angle.tan())), x.dtype)


def trigamma(x: Tensor) -> Tensor:
    negative, positive, angle = _reflected(x)
    far = positive + ASYMPTOTIC_FROM
    total = (1 + 0.5 / far + _even_series(far, list(BERNOULLI))) / far
    for step in range(ASYMPTOTIC_FROM):
        total = total + (positive + step) ** -2
    return in_dtype(select(negative, (math.pi / angle.sin()) ** 2 - total, total), x.dtype)
