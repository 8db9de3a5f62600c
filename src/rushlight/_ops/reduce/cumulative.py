"""Cumulative sums, products, extrema and logsumexp. Where they are written in ops, each step doubles their reach."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import DType
from rushlight._core.layout import layout, wrap_dim
from rushlight._core.op import Op
from rushlight._core.sizes import generic, minimum
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.backward_ops import gradient
from rushlight._ops.index.along import coordinate, taken_along
from rushlight._ops.operands import same_shape, widened
from rushlight._ops.reduce.reductions import accumulated
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.shape.padding import constant_pad
from rushlight._ops.shape.views import at_least_vector, replaced, shaped, with_shape


def _running(ufunc: np.ufunc, x: Array, dim: int) -> Array:
    """A float32 running total would drift, so it is kept in float64."""
    return ufunc.accumulate(x, dim, np.float64 if x.dtype.kind == "f" else x.dtype)


@primitive(
    "_cumsum(Tensor self, int dim) -> Tensor",
    infer=same_shape,
    vjp=lambda grad, dim: grad.flip(dim).cumsum(dim).flip(dim),
    takes_complex=True,
    work=4,
)
def _cumsum(x: Array, dim: int) -> Array:
    return _running(np.add, x, dim)


@primitive("_cumprod(Tensor self, int dim) -> Tensor", infer=same_shape, takes_complex=True, work=4)
def _cumprod(x: Array, dim: int) -> Array:
    return _running(np.multiply, x, dim)


def _shifted(x: Tensor, dim: int, by: int, fill: float) -> Tensor:
    return constant_pad(x, (0, 0) * (x.ndim - 1 - dim) + (by, -by), fill)


def _reaches(size: int) -> Iterator[int]:
    """Powers of two. If the size varies they go up to its bound, and a shift by the whole size changes nothing."""
    powers = itertools.takewhile(lambda reach: reach < generic(size), (1 << step for step in itertools.count()))
    return (minimum(reach, size) for reach in powers)


@composite(
    "_cumprod_backward(Tensor grad, Tensor self, Tensor out, int dim) -> Tensor",
    infer=same_shape,
    vjp=None,
    takes_complex=True,
)
def _cumprod_backward(grad: Tensor, self: Tensor, out: Tensor, dim: int) -> Tensor:
    """out[i - 1] * tail[i], where tail[i] = grad[i] + self[i + 1] * tail[i + 1].

    Each step doubles how far the tails reach. Nothing is divided, so this and its derivatives are exact at zeros.
    """
    if generic(self.shape[dim]) < 2:
        return grad.clone()
    tails, factors = widened(grad), _shifted(widened(self), dim, -1, 0)
    for reach in _reaches(self.shape[dim]):
        tails = tails + factors * _shifted(tails, dim, -reach, 0)
        factors = factors * _shifted(factors, dim, -reach, 0)
    return _shifted(out, dim, 1, 1) * tails


_cumprod.vjp("self")(lambda grad, self, out, dim: gradient(_cumprod_backward, grad, self, out, dim))


def _scan(op: Op, x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    shape = x._layout.shape
    return shaped(op.apply((with_shape(accumulated(x, dtype), shape or (1,)), wrap_dim(dim, len(shape)))), shape)


@composite("cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", inplace=True)
def cumsum(x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    """The running sum along a dimension. Integers and bools add up in int64."""
    return _scan(_cumsum, x, dim, dtype)


@composite("cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", inplace=True)
def cumprod(x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    """The running product along a dimension. Integers and bools multiply in int64."""
    return _scan(_cumprod, x, dim, dtype)


def _earlier(x: Tensor, dim: int, reach: int) -> Tensor:
    """The element `reach` before each, or itself where there is none."""
    return cat.function((x.narrow(dim, 0, reach), x.narrow(dim, 0, x.shape[dim] - reach)), dim)


@primitive(
    "_record_holders(Tensor self, int dim, bool largest) -> Tensor", infer=lambda x, *_: layout(x.shape, dtypes.int64)
)
def _record_holders(x: Array, dim: int, largest: bool) -> Array:
    """The index of the extreme so far. A NaN beats any number, and the last of a tie wins."""
    holds = (x == (np.maximum if largest else np.minimum).accumulate(x, dim)) | (x != x)
    places = np.arange(x.shape[dim]).reshape(replaced((1,) * x.ndim, dim, x.shape[dim]))
    return np.maximum.accumulate(places * holds, dim)


@_record_holders.decomposes
def _record_holders_by_doubling(x: Tensor, dim: int, largest: bool) -> Tensor:
    holders = coordinate(x._layout.shape, dim).expand(x.shape)
    for reach in _reaches(x.shape[dim]):
        earlier = _earlier(x, dim, reach)
        holds = (x >= earlier if largest else x <= earlier) | (x != x)
        x, holders = x.where(holds, earlier), holders.where(holds, _earlier(holders, dim, reach))
    return holders


def _records(x: Tensor, dim: int, largest: bool) -> list[Tensor]:
    rows, dim = at_least_vector(x), wrap_dim(dim, x.ndim)
    holders = _record_holders.apply((rows, dim, largest))
    return [shaped(each, x._layout.shape) for each in (taken_along(rows, dim, holders), holders)]


@composite("cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)")
def cummax(x: Tensor, dim: int) -> Any:
    """The largest element so far along a dimension, and its last index so far."""
    return _records(x, dim, largest=True)


@composite("cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)")
def cummin(x: Tensor, dim: int) -> Any:
    """The smallest element so far along a dimension, and its last index so far."""
    return _records(x, dim, largest=False)


@primitive("_logcumsumexp(Tensor self, int dim) -> Tensor", infer=same_shape)
def _logcumsumexp(x: Array, dim: int) -> Array:
    return _running(np.logaddexp, x, dim)


@_logcumsumexp.decomposes
def _logcumsumexp_by_doubling(x: Tensor, dim: int) -> Tensor:
    totals = widened(x)
    for reach in _reaches(x.shape[dim]):
        totals = totals.logaddexp(_shifted(totals, dim, reach, -math.inf))
    return totals.to(x.dtype)


@_logcumsumexp.vjp("self")
def _logcumsumexp_vjp(grad: Tensor, self: Tensor, out: Tensor, dim: int) -> Tensor:
    """exp(self[i] - out[i]) * tail[i], where tail[i] = grad[i] + exp(out[i] - out[i + 1]) * tail[i + 1]."""
    tails, totals = widened(grad), widened(out)
    for reach in _reaches(self.shape[dim]):
        tails = tails + (totals - _shifted(totals, dim, -reach, math.inf)).exp() * _shifted(tails, dim, -reach, 0)
    return (self - totals).exp() * tails


@composite("logcumsumexp(Tensor self, int dim) -> Tensor")
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """log(cumsum(exp(x))) along a dimension, without overflow."""
    totals = _logcumsumexp.apply((at_least_vector(widened(x)), wrap_dim(dim, x.ndim)))
    return shaped(totals.to(x.dtype), x._layout.shape)
