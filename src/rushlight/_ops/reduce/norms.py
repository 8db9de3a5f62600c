"""Vector norms. Matrix norms are in `linalg/norms.py`."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import DType
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.promotion import promote_types
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_min_ndim
from rushlight._ops.operands import in_dtype, widened
from rushlight._ops.reduce.reductions import OVER, _amax, _amin, _sum, reduced, reduction, sum_of_products
from rushlight._ops.shape.views import shaped


def _ratio(grad: Tensor, length: Tensor) -> Tensor:
    """grad / length. Where a length is 0 it has a corner, at which the gradient is taken to be 0."""
    return grad / length.masked_fill(length == 0, math.inf)


def _norm_vjp(grad: Tensor, self: Tensor, out: Tensor, order: float) -> Tensor:
    if order == 0:
        return self.new_zeros(self.shape)
    if order == 2:
        return _ratio(grad, out) * self
    flat = (self == 0) | (out == 0)
    shares = self.abs().masked_fill(flat, 1) / out.masked_fill(out == 0, 1)
    return (grad * self.sign() * shares ** (order - 1)).masked_fill(flat, 0)


@primitive(
    "_norm(Tensor self, int[] dims, float order) -> Tensor",
    infer=lambda x, dims, _: reduced(x, dims),
    vjp=_norm_vjp,
    work=1,
)
def _norm(x: Array, dims: Shape, order: float) -> Array:
    """The norm of a finite order other than 1."""
    return np.sqrt(sum_of_products(x, x, dims)) if order == 2 else _norm._run_decomposition(x, dims, order)


@_norm.decomposes
def _norm_in_ops(x: Tensor, dims: Shape, order: float) -> Tensor:
    if order == 0:
        return _sum(in_dtype(x != 0, x.dtype), dims)
    if order == 2:
        return _sum.apply((x * x, dims)).sqrt()
    return _sum(x.abs() ** order, dims) ** (1 / order)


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
    if (order < 0 or order == math.inf) and not terms:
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


@composite("renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", inplace=True)
def renorm(x: Tensor, order: float, dim: int, limit: float) -> Tensor:
    """Scale down each slice along a dimension whose norm of order `p` is above `maxnorm`, to that norm."""
    check_min_ndim(x, 2)
    if order <= 0 or limit < 0:
        raise DomainError(f"p must be positive and maxnorm not negative, got {order} and {limit}")
    norms = widened(x).norm(order, [axis for axis in range(x.ndim) if axis != wrap_dim(dim, x.ndim)], True)
    too_long = norms > limit
    return (x * (limit / (norms.where(too_long, 1) + 1e-7)).where(too_long, 1)).to(x.dtype).contiguous()
