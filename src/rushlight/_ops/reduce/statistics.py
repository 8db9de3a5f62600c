"""Variances, norms and logsumexp."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, delicate, primitive
from rushlight._core.dtypes import DType
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Shape
from rushlight._core.promotion import promote_types
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.pointwise.complex_numbers import view_as_complex, view_as_real
from rushlight._ops.reduce.moments import array_moments, tensor_moments
from rushlight._ops.reduce.reductions import OVER, _amax, _amin, _sum, in_dtype, reduced, reduction, widened
from rushlight._ops.shape.views import shaped

_LEAST_SAFE_VARIANCE = 1e-30  # below it, the squares that underflow in float32 could matter


@primitive(
    "_spread(Tensor self, int[] dims, float freedom, bool root) -> Tensor", infer=lambda x, dims, *_: reduced(x, dims)
)
def _spread(x: Array, dims: Shape, freedom: float, root: bool) -> Array:
    """The variance, or its square root."""
    terms = math.prod([x.shape[dim] for dim in dims])
    variance = array_moments(x, dims).variance
    if x.dtype == np.float32 and (is_tiny := variance < _LEAST_SAFE_VARIANCE).any():
        variance = np.where(is_tiny, array_moments(x.astype(np.float64), dims).variance, variance)
    variance = variance * terms / freedom
    return np.sqrt(variance) if root else variance


@_spread.decomposes
def _spread_in_ops(x: Tensor, dims: Shape, freedom: float, root: bool) -> Tensor:
    variance = tensor_moments(x, dims).variance * math.prod([x.shape[dim] for dim in dims]) / freedom
    return in_dtype(variance.sqrt() if root else variance, x.dtype)


@_spread.vjp("self")
def _spread_vjp(grad: Tensor, self: Tensor, out: Tensor, dims: Shape, freedom: float, root: bool) -> Tensor:
    deviations = tensor_moments(self, dims).deviations
    return (_ratio(deviations, out) if root else deviations * 2) * (grad / freedom)


@_spread.vjp_kernel("self")
def _spread_kernel(grad: Array, self: Array, out: Array, dims: Shape, freedom: float, root: bool) -> Array:
    slope = array_moments(self, dims).deviations
    slope /= np.where(out == 0, math.inf, out) if root else 0.5
    slope *= grad / freedom
    return slope


def _ratio(grad: Tensor, length: Tensor) -> Tensor:
    """grad / length. Where a length is 0 it has a corner, at which the gradient is taken to be 0."""
    return grad / length.masked_fill(length == 0, math.inf)


def _spread_of(x: Tensor, dims: Shape, freedom: float, root: bool) -> Tensor:
    """The variance of complex numbers is the sum of those of their parts."""
    if not x._layout.dtype.is_complex:
        return _spread.apply((x, dims, freedom, root))
    parts = _spread(view_as_real(x), dims, freedom, root)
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
        freedom = max(terms - (1 if correction is None else correction), 0)
        spread = in_dtype(shaped(_spread_of(widened(x), dims, float(freedom), root), shape), x.dtype.to_real())
        if not freedom:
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


@delicate("_norm(Tensor self, int[] dims, float order) -> Tensor", infer=lambda x, dims, _: reduced(x, dims))
def _norm(x: Tensor, dims: Shape, order: float) -> Tensor:
    """The norm of a finite order other than 1."""
    if order == 0:
        return _sum(in_dtype(x != 0, x.dtype), dims)
    if order == 2:
        return _sum.apply((x * x, dims)).sqrt()
    return _sum(x.abs() ** order, dims) ** (1 / order)


@_norm.vjp("self")
def _norm_vjp(grad: Tensor, self: Tensor, out: Tensor, order: float) -> Tensor:
    if order == 0:
        return self.new_zeros(self.shape)
    if order == 2:
        return _ratio(grad, out) * self
    flat = (self == 0) | (out == 0)
    shares = self.abs().masked_fill(flat, 1) / out.masked_fill(out == 0, 1)
    return (grad * self.sign() * shares ** (order - 1)).masked_fill(flat, 0)


_NORM_OPTIONS = f"{OVER}, *, ScalarType? dtype=None) -> Tensor"


@composite(f"vector_norm(Tensor x, Scalar ord=2, {_NORM_OPTIONS}", module="linalg")
def vector_norm(x: Tensor, order: float, dim: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """sum(abs(x) ** ord) ** (1 / ord) over some dimensions, by default all.

    An `ord` of 0 counts what is not zero, and one of inf or -inf gives the largest or smallest magnitude.
    """
    dims, shape, terms = reduction(x._layout.shape, dim, keepdim)
    if x.dtype.is_complex or (dtype is not None and dtype.is_complex):
        if dtype is not None and dtype.is_complex != x.dtype.is_complex:
            raise DTypeError(f"dtype must be complex exactly if the tensor is, got {dtype} for {x.dtype}")
        return vector_norm.function(x.abs(), order, dim, keepdim, dtype and dtype.to_real())
    dtype, wide = dtype or x.dtype, widened(x)
    if promote_types(dtype, x.dtype) is not dtype:
        raise DTypeError(f"dtype must be able to hold {x.dtype}, got {dtype}")
    if not terms and (order < 0 or order == math.inf):
        raise ShapeError(f"there is no norm of order {order} over no elements, got shape {x._layout.shape}")
    wide = in_dtype(wide, dtypes.computed_in(dtype))
    if order in (1, math.inf, -math.inf):
        norm = (_sum if order == 1 else _amax if order > 0 else _amin).apply((wide.abs(), dims))
    else:
        norm = _norm.apply((wide, dims, float(order)))
    return in_dtype(shaped(norm, shape), dtype)


@composite(f"norm(Tensor self, Scalar? p=None, {OVER}, ScalarType? dtype=None) -> Tensor")
def norm(x: Tensor, order: float | None, dim: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """The vector norm of order `p`, by default 2, over some dimensions, by default all."""
    return vector_norm.function(x, 2 if order is None else order, dim, keepdim, dtype)


@delicate(
    "_logsumexp(Tensor self, int[] dims) -> Tensor",
    infer=reduced,
    vjp=lambda grad, self, out: grad * (self - out).exp(),
)
def _logsumexp(x: Tensor, dims: Shape) -> Tensor:
    if not x.numel():
        return _sum(x, dims).log()
    peak = _amax(x, dims)
    peak = peak.masked_fill(peak.abs() == math.inf, 0)
    return _sum((x - peak).exp(), dims).log() + peak


@composite("logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor")
def logsumexp(x: Tensor, dim: Shape, keepdim: bool) -> Tensor:
    """log(sum(exp(x))) over some dimensions, without overflow."""
    dims, shape, _ = reduction(x._layout.shape, dim, keepdim)
    if not x.dtype._is_inexact:
        x = x.to(dtypes.get_default_dtype())
    return shaped(_logsumexp.apply((x, dims)), shape)
