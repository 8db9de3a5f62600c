"""Window functions, which taper a stretch of signal toward its ends."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from rushlight._core import dtypes
from rushlight._core.declare import factory
from rushlight._core.dtypes import DType
from rushlight._core.errors import ShapeError
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.checks import check_floating
from rushlight._ops.operands import in_dtype
from rushlight._ops.pointwise.bessel import i0e

Profile = Callable[[Tensor, int], Tensor]
"""Maps the distances of the points from the middle, and the distance between the ends, to the window's heights."""

BLACKMAN = (0.42, 0.5, 0.08)


def sampled(profile: Profile, length: int, symmetric: bool, dtype: DType | None) -> Tensor:
    """A window that is not symmetric is periodic: the start of a symmetric one that has one more point."""
    dtype = dtype or dtypes.get_default_dtype()
    check_floating(dtype)
    if length < 0:
        raise ShapeError(f"a window's length must not be negative, got {length}")
    if length <= 1:
        return full((length,), 1, dtype)
    span = length - 1 if symmetric else length
    return in_dtype(profile(in_dtype(iota(length), dtypes.float64) - span / 2, span), dtype)


def cosine_sum(coefficients: Sequence[float]) -> Profile:
    def profile(offsets: Tensor, span: int) -> Tensor:
        terms = (weight * (offsets * (2 * math.pi * order / span)).cos() for order, weight in enumerate(coefficients))
        return sum(terms, offsets.new_zeros(offsets.shape))

    return profile


def triangle(offsets: Tensor, span: int) -> Tensor:
    return 1 - offsets.abs() / (span / 2)


def bessel_bump(beta: float) -> Profile:
    def profile(offsets: Tensor, span: int) -> Tensor:
        peak = offsets.new_full((), abs(beta))
        heights = peak * (1 - (offsets / (span / 2)) ** 2).sqrt()
        return i0e(heights) / i0e(peak) * (heights - peak).exp()

    return profile


_LENGTH = "int window_length, bool periodic=True"


@factory(f"hann_window({_LENGTH}) -> Tensor")
def hann_window(length: int, periodic: bool, dtype: DType | None) -> Tensor:
    """One period of a raised cosine."""
    return sampled(cosine_sum((0.5, 0.5)), length, not periodic, dtype)


@factory(f"hamming_window({_LENGTH}, float alpha=0.54, float beta=0.46) -> Tensor")
def hamming_window(length: int, periodic: bool, alpha: float, beta: float, dtype: DType | None) -> Tensor:
    """One period of alpha - beta * cos(t)."""
    return sampled(cosine_sum((alpha, beta)), length, not periodic, dtype)


@factory(f"blackman_window({_LENGTH}) -> Tensor")
def blackman_window(length: int, periodic: bool, dtype: DType | None) -> Tensor:
    """One period of 0.42 - 0.5 * cos(t) + 0.08 * cos(2t)."""
    return sampled(cosine_sum(BLACKMAN), length, not periodic, dtype)


@factory(f"bartlett_window({_LENGTH}) -> Tensor")
def bartlett_window(length: int, periodic: bool, dtype: DType | None) -> Tensor:
    """A triangle."""
    return sampled(triangle, length, not periodic, dtype)


@factory(f"kaiser_window({_LENGTH}, float beta=12.0) -> Tensor")
def kaiser_window(length: int, periodic: bool, beta: float, dtype: DType | None) -> Tensor:
    """i0(beta * sqrt(1 - t^2)) / i0(beta) for t from -1 to 1."""
    return sampled(bessel_bump(beta), length, not periodic, dtype)
