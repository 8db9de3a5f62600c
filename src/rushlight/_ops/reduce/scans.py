"""Running sums and products."""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import DType
from rushlight._core.layout import Layout, layout, wrap_dim
from rushlight._core.op import Op
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.reduce.reductions import accumulated, widened
from rushlight._ops.shape.shapes import constant_pad
from rushlight._ops.shape.views import shaped, with_shape


def _same_shape(x: Layout, dim: int) -> Layout:
    return layout(x.shape, x.dtype)


def _running(ufunc: np.ufunc, x: Array, dim: int) -> Array:
    """A float32 running total would drift, so it is kept in float64."""
    return ufunc.accumulate(x, dim, np.float64 if x.dtype.kind == "f" else x.dtype)


@primitive(
    "_cumsum(Tensor self, int dim) -> Tensor",
    infer=_same_shape,
    vjp=lambda grad, dim: grad.flip(dim).cumsum(dim).flip(dim),
)
def _cumsum(x: Array, dim: int) -> Array:
    return _running(np.add, x, dim)


@primitive("_cumprod(Tensor self, int dim) -> Tensor", infer=_same_shape)
def _cumprod(x: Array, dim: int) -> Array:
    return _running(np.multiply, x, dim)


def _shifted(x: Tensor, dim: int, by: int, fill: float) -> Tensor:
    return constant_pad(x, (0, 0) * (x.ndim - 1 - dim) + (by, -by), fill)


@_cumprod.vjp("self")
def _cumprod_vjp(grad: Tensor, self: Tensor, out: Tensor, dim: int) -> Tensor:
    """out[i - 1] * tail[i], where tail[i] = grad[i] + self[i + 1] * tail[i + 1].

    Each turn doubles how far the tails reach. Nothing is divided, so this and its derivatives are exact at zeros.
    """
    if self.shape[dim] < 2:
        return grad
    tails, factors, reach = widened(grad), _shifted(widened(self), dim, -1, 0), 1
    while reach < self.shape[dim]:
        tails = tails + factors * _shifted(tails, dim, -reach, 0)
        factors = factors * _shifted(factors, dim, -reach, 0)
        reach *= 2
    return _shifted(out, dim, 1, 1) * tails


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
