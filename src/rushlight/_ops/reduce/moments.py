"""Means and variances that stay accurate for data that is constant, huge, or far from zero beside its spread.

The mean of such data, once rounded, is off by a good part of the spread. So it is taken in two parts: a pivot near
the data, whose subtraction is exact, and the mean of what is left. Variances are float64, which holds the square of
any float32.
"""

from __future__ import annotations

import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.layout import Shape
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.reduce.reductions import _sum, in_dtype, mean_along, reduced, reduction, sum_of_products

_T = TypeVar("_T", Tensor, Array)


class Moments(NamedTuple, Generic[_T]):
    """The mean and the biased variance keep every dimension. The deviations from the mean are in fresh memory."""

    mean: _T
    deviations: _T
    variance: _T


def _terms(shape: Shape, dims: Shape) -> int:
    return reduction(shape, dims, True).terms if dims else 1


def _first(x: _T, dims: Shape) -> _T:
    return x[(*(slice(1 if dim in dims else None) for dim in range(x.ndim)), ...)]


def average(x: Tensor, dims: Shape) -> Tensor:
    """The plain mean, which keeps every dimension."""
    return _sum(x, dims) / _terms(x._layout.shape, dims)


def _finite_part(x: Tensor) -> Tensor:
    return x.detach().where(x.abs() < math.inf, 0)


def tensor_moments(x: Tensor, dims: Shape) -> Moments[Tensor]:
    """In ops. A graph computes them once for all callers, and drops those that nothing uses."""
    pivot = _finite_part(_sum(_first(x, dims), dims)).double()
    shifted = x.double() - pivot
    rest = average(shifted, dims)
    if x.dtype is dtypes.float64:
        pivot = _finite_part(pivot + rest)
        rest = average(x - pivot, dims)
        deviations = x - pivot - rest
        return Moments(pivot + rest, deviations, average(deviations * deviations, dims))
    # One pass is enough: no element is over sqrt(n) deviations from the mean, so at most log2(n) bits cancel.
    variance = average(shifted * shifted, dims) - rest * rest
    mean = in_dtype(pivot + rest, x.dtype)
    rounding = in_dtype(rest - (mean.detach().double() - pivot), x.dtype)
    return Moments(mean, x - mean.detach() - rounding, variance)


def array_moments(x: Array, dims: Shape) -> Moments[Array]:
    """Extra passes are made only if some slice needs them, and change no bit of the others."""
    mean, terms = mean_along(x, dims), np.float64(_terms(x.shape, dims))
    deviations = np.asarray(x - mean)
    variance = sum_of_products(deviations, deviations, dims) / terms
    is_settled = (mean * mean <= variance * 16) & (variance < math.inf)
    if is_settled.all() or not x.size:
        return Moments(mean, deviations, variance)
    if not np.isfinite(mean).all():
        mean = np.where(np.isfinite(mean), mean, np.nan_to_num(_first(x, dims), posinf=0, neginf=0))
        np.subtract(x, mean, out=deviations)
    rest = np.where(is_settled, 0, mean_along(deviations, dims))
    deviations -= rest
    found = Moments(mean + rest, deviations, sum_of_products(deviations, deviations, dims) / terms)
    fits = np.isfinite(found.variance)
    if x.dtype == np.float64 or fits.all():
        return found
    pairs = zip(found, array_moments(x.astype(np.float64), dims), strict=True)
    return Moments(*(np.where(fits, each, wide).astype(each.dtype) for each, wide in pairs))


@primitive("_moments(Tensor self, int[] dims) -> (Tensor, Tensor)", infer=lambda x, dims: (reduced(x, dims),) * 2)
def mean_and_variance(x: Array, dims: Shape) -> tuple[Array, Array]:
    """For a normalization layer's running statistics. They have no gradient."""
    mean, _, variance = array_moments(x, dims)
    return mean, variance


@mean_and_variance.decomposes
def _mean_and_variance(x: Tensor, dims: Shape) -> tuple[Tensor, Tensor]:
    mean, _, variance = tensor_moments(x, dims)
    return mean, in_dtype(variance, x.dtype)
