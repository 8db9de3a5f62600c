"""Variance, standard deviation, covariance and correlation.

They stay accurate for data that is constant, huge, or far from zero beside its spread. The mean of such data, once
rounded, is off by a good part of the spread. So it is taken in two parts: a pivot near the data, whose subtraction is
exact, and the mean of what is left. Variances are float64, which holds the square of any float32.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import Kind, float64
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Shape
from rushlight._core.promotion import promote_types
from rushlight._core.sizes import generic, maximum
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.backward_ops import gradient
from rushlight._ops.checks import check, check_not_bool
from rushlight._ops.operands import float_dtype_of, in_dtype, widened
from rushlight._ops.pointwise.complex_numbers import view_as_complex, view_as_real
from rushlight._ops.reduce.norms import _norm, _ratio
from rushlight._ops.reduce.reductions import (
    _sum,
    count_along,
    is_one_row,
    mean_along,
    reduced,
    reduction,
    sum_of_products,
    sum_of_row,
)
from rushlight._ops.shape.copies import free_to_change
from rushlight._ops.shape.views import shaped

_LEAST_SAFE_VARIANCE = 1e-30  # below it, the squares that underflow in float32 could matter
_MOST_OFFSET = 16.0  # the square of a mean, in variances, up to which its rounding does no harm

_T = TypeVar("_T", Tensor, Array)


class Moments(NamedTuple, Generic[_T]):
    """The mean and the biased variance keep every dimension. The deviations from the mean are in fresh memory."""

    mean: _T
    deviations: _T
    variance: _T


def _first(x: _T, dims: Shape) -> _T:
    return x[(*(slice(1 if dim in dims else None) for dim in range(x.ndim)), ...)]


def average(x: Tensor, dims: Shape) -> Tensor:
    """The plain mean, which keeps every dimension."""
    return _sum(x, dims) / count_along(x._layout.shape, dims)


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
    """Extra passes are made only if some slice needs them, and change no bit of the others.

    The mean and the variance of a lone row may be scalars.
    """
    terms = np.float64(count := count_along(x.shape, dims))
    if is_one_row(x, count):
        mean = sum_of_row(row := x.ravel()) / count
        row = row - mean
        variance = row.dot(row) / terms
        if mean * mean <= variance * _MOST_OFFSET < math.inf:
            return Moments(mean, row.reshape(x.shape), variance)
    mean = mean_along(x, dims)
    deviations = np.asarray(x - mean)
    variance = sum_of_products(deviations, deviations, dims) / terms
    is_settled = (mean * mean <= variance * _MOST_OFFSET) & (variance < math.inf)
    if np.count_nonzero(is_settled) == is_settled.size or not x.size:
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


def _freedom(terms: int, correction: float) -> Any:
    """A whole correction keeps a size that varies from being fixed."""
    return maximum(terms - int(correction), 0) if correction.is_integer() else max(terms - correction, 0)


@primitive(
    "_spread(Tensor self, int[] dims, float correction, bool root) -> Tensor",
    infer=lambda x, dims, *_: reduced(x, dims),
    work=2,
)
def _spread(x: Array, dims: Shape, correction: float, root: bool) -> Array:
    """The variance, or its square root."""
    terms = count_along(x.shape, dims)
    variance = array_moments(x, dims).variance
    if x.dtype == np.float32 and np.count_nonzero(is_tiny := variance < _LEAST_SAFE_VARIANCE):
        variance = np.where(is_tiny, array_moments(x.astype(np.float64), dims).variance, variance)
    variance = variance * terms / _freedom(terms, correction)
    return np.array(np.sqrt(variance) if root else variance, x.dtype, ndmin=x.ndim)


@_spread.decomposes
def _spread_in_ops(x: Tensor, dims: Shape, correction: float, root: bool) -> Tensor:
    terms = count_along(x.shape, dims)
    variance = tensor_moments(x, dims).variance * terms / _freedom(terms, correction)
    return in_dtype(variance.sqrt() if root else variance, x.dtype)


@_spread.vjp("self")
def _spread_vjp(grad: Tensor, self: Tensor, out: Tensor, dims: Shape, correction: float, root: bool) -> Tensor:
    return gradient(_spread_backward, grad, self, out, dims, correction, root)


@primitive(
    "_spread_backward(Tensor grad, Tensor self, Tensor out, int[] dims, float correction, bool root) -> Tensor",
    infer=lambda grad, x, *_: x.packed(),
)
def _spread_backward(grad: Array, x: Array, out: Array, dims: Shape, correction: float, root: bool) -> Array:
    slope = array_moments(x, dims).deviations
    slope /= np.where(out == 0, math.inf, out) if root else 0.5
    slope *= grad / _freedom(count_along(x.shape, dims), correction)
    return slope


@_spread_backward.decomposes
def _spread_backward_in_ops(grad: Tensor, x: Tensor, out: Tensor, dims: Shape, correction: float, root: bool) -> Tensor:
    deviations, freedom = tensor_moments(x, dims).deviations, _freedom(count_along(x.shape, dims), correction)
    return (_ratio(deviations, out) if root else deviations * 2) * (grad / freedom)


def _spread_of(x: Tensor, dims: Shape, correction: float, root: bool) -> Tensor:
    """The variance of complex numbers is the sum of those of their parts."""
    if not x._layout.dtype.is_complex:
        spread = _spread.apply((x, dims, correction, root))
        return spread if root else free_to_change(spread)
    parts = _spread(view_as_real(x), dims, correction, root)
    return _norm(parts, (x.ndim,), 2) if root else parts.sum(-1)


def _exact_mean(x: Tensor, dims: Shape) -> Tensor:
    """Unlike a sum divided by its terms, it is exact for equal numbers and does not overflow."""
    if x._layout.dtype.is_complex:
        return view_as_complex(_exact_mean(view_as_real(x), dims))
    return tensor_moments(x, dims).mean


def _declare_spread(name: str, root: bool, with_mean: bool, doc: str) -> None:
    """PyTorch has three ways to say how many degrees of freedom are lost."""

    def corrected(x: Tensor, dim: Shape | None, correction: float | None, keepdim: bool) -> Any:
        dims, shape, terms = reduction(x._layout.shape, dim, keepdim)
        correction = 1.0 if correction is None else float(correction)
        spread = in_dtype(shaped(_spread_of(widened(x), dims, correction, root), shape), x.dtype.to_real())
        if generic(terms) <= correction:
            warnings.warn(f"{name}: {terms} elements leave no degrees of freedom", stacklevel=4)
        return (spread, in_dtype(shaped(_exact_mean(widened(x), dims), shape), x.dtype)) if with_mean else spread

    def along(x: Tensor, dim: Shape | None, unbiased: bool, keepdim: bool) -> Any:
        """`unbiased` is a correction of 1 or 0."""
        return corrected(x, dim, int(unbiased), keepdim)

    def overall(x: Tensor, unbiased: bool) -> Any:
        return corrected(x, None, int(unbiased), False)

    corrected.__doc__ = f"{doc} The squared deviations are divided by their count less `correction`, by default 1."
    overloads: dict[str, Callable[..., Any]] = {
        ".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)": corrected,
        ".dim(Tensor self, int[1]? dim=None, bool unbiased=True, bool keepdim=False)": along,
        "(Tensor self, bool unbiased)": overall,
    }
    returns, variants = ("(Tensor, Tensor)", "function") if with_mean else ("Tensor", "function, method")
    for signature, function in overloads.items():
        composite(f"{name}{signature} -> {returns}", variants=variants)(function)


_declare_spread("var", root=False, with_mean=False, doc="The variance.")
_declare_spread("std", root=True, with_mean=False, doc="The standard deviation.")
_declare_spread("var_mean", root=False, with_mean=True, doc="The variance and the mean.")
_declare_spread("std_mean", root=True, with_mean=True, doc="The standard deviation and the mean.")


def _check_weights(name: str, weights: Tensor, kind: Kind, count: int) -> None:
    if weights.ndim > 1 or weights.numel() != count:
        raise ShapeError(f"{name} must be a vector of {count}, got shape {weights._layout.shape}")
    if weights.dtype._kind is not kind:
        raise DTypeError(f"{name} must be of {kind.name.lower()} dtype, got {weights.dtype}")
    check(weights >= 0, weights, f"{name} must not be negative, got {{}}", False)


@composite("cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> Tensor")
def cov(x: Tensor, correction: int, frequencies: Tensor | None, reliabilities: Tensor | None) -> Tensor:
    """The covariance of each two rows, whose columns are observations.

    `fweights` says how often each was made, and `aweights` how much it counts for.
    """
    if x.ndim > 2:
        raise ShapeError(f"expected at most 2 dimensions, got shape {x._layout.shape}")
    check_not_bool(x.dtype)
    dtype = float_dtype_of(x)
    # With reliabilities, the degrees of freedom and their gradient are differences of terms that nearly cancel.
    working = dtype if reliabilities is None else promote_types(dtype, float64)
    rows = (x if x.ndim == 2 else x.reshape(1, x.numel())).to(working)
    count = rows.shape[1]
    weights = rows.new_ones(count)
    for name, given, kind in (("fweights", frequencies, Kind.INTEGER), ("aweights", reliabilities, Kind.FLOAT)):
        if given is not None:
            _check_weights(name, given, kind, count)
            weights = weights * given.to(rows.dtype)
    total = weights.sum()
    if frequencies is None and reliabilities is None:
        if count <= correction:
            warnings.warn(f"cov: {count} observations leave no degrees of freedom", stacklevel=4)
    elif count:
        check(total != 0, total, "the weights must not add up to zero", False)
    lost = correction if reliabilities is None else correction * (weights * reliabilities.to(rows.dtype)).sum() / total
    deviations = rows
    for _ in range(2):  # the second time takes away the rounding error of the first mean
        deviations = deviations - (deviations * weights).sum(1, keepdim=True) / total
    weighted = deviations * weights
    products = deviations @ (weighted.conj() if x.dtype.is_complex else weighted).t()
    return shaped(
        (products / (total - lost).real.clamp_min(0)).to(dtype), () if len(rows) == 1 else (len(rows), len(rows))
    )


@composite("corrcoef(Tensor self) -> Tensor")
def corrcoef(x: Tensor) -> Tensor:
    """Pearson's correlation of each two rows, whose columns are observations."""
    covariances = cov.function(x, 1, None, None)
    if not covariances.ndim:
        return covariances / covariances
    deviations = covariances.diagonal().sqrt()
    correlations = covariances / deviations.unsqueeze(1) / deviations
    return correlations if x.dtype.is_complex else correlations.clamp(-1, 1)
