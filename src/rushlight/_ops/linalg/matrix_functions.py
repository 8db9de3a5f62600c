"""Powers, exponentials, traces and diagonals of matrices, and Vandermonde matrices."""

from __future__ import annotations

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import ShapeError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.linalg.matrices import check_matrices, identity, in_double_precision, jvp_of, matrix_primitive
from rushlight._ops.linalg.solve import inverse_of
from rushlight._ops.operands import in_dtype, same_shape
from rushlight._ops.pointwise.selection import select
from rushlight._ops.shape.cat_split import cat

_TAYLOR_DEGREE = 18  # enough for float64 where the norm is at most 1


@composite("matrix_power(Tensor self, int n) -> Tensor", autocast="inner_ops", also="linalg")
def matrix_power(a: Tensor, exponent: int) -> Tensor:
    """The product of `n` copies of each matrix, or of its inverse if `n` is negative."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ShapeError(f"expected square matrices, got shape {tuple(a.shape)}")
    if exponent == 0:  # selected, so that `a` gets a gradient of zeros
        return select(a.new_ones((), dtype=dtypes.bool), identity(a, a.shape[-1]), a)
    base = inverse_of(a) if exponent < 0 else a
    power = base.clone() if exponent == 1 else base
    for bit in f"{abs(exponent):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power


@matrix_primitive("_matrix_exp(Tensor self) -> Tensor", infer=same_shape, takes_complex=True)
def _matrix_exp(a: Array) -> Array:
    """The Taylor series of a matrix that is halved until it is small, squared as often."""
    a, ones = in_double_precision(a), np.eye(a.shape[-1])
    norms = np.abs(a).sum(-1, keepdims=True).max(-2, keepdims=True, initial=0)
    halvings = np.maximum(np.frexp(norms)[1], 0)
    small, excess = a * 0.5**halvings, np.zeros_like(a)
    for degree in range(_TAYLOR_DEGREE, 0, -1):
        excess = (small + small @ excess) / degree
    power = ones + excess
    for done in range(halvings.max(initial=0)):
        power = np.where(done < halvings, power @ power, power)
    return power


@jvp_of(_matrix_exp)
def _matrix_exp_slope(direction: Tensor, out: Tensor | None, a: Tensor) -> Tensor:
    """The derivative is a corner of the exponential of [[a, direction], [0, a]], scaled to add no halvings."""
    if not a.numel():
        return direction
    size, scale = a.shape[-1], direction.detach().abs().amax((-2, -1), keepdim=True).clamp(min=1)
    blocks = cat([cat([a, direction / scale], -1), cat([a.new_zeros(a.shape), a], -1)], -2)
    return _matrix_exp(blocks)[..., :size, size:] * scale


@_matrix_exp.vjp("self")
def _matrix_exp_vjp(grad: Tensor, self: Tensor) -> Tensor:
    return _matrix_exp_slope(grad, None, self.mT)


@composite("matrix_exp(Tensor self) -> Tensor", also="linalg")
def matrix_exp(a: Tensor) -> Tensor:
    """The sum of A^k / k! over all k, for each matrix."""
    wide = in_dtype(a, dtypes.computed_in(a.dtype))
    check_matrices(wide, square=True)
    return in_dtype(_matrix_exp.apply((wide,)), a.dtype)


@composite("vander.linalg(Tensor x, *, SymInt? N=None) -> Tensor", module="linalg")
def linalg_vander(x: Tensor, count: int | None) -> Tensor:
    """The powers of each element from 0 to N - 1, in a new last dimension. By default the matrices are square."""
    column = (x if x.ndim else x.unsqueeze(0)).unsqueeze(-1)
    count = column.shape[-2] if count is None else count
    if count <= 1:
        raise ShapeError(f"N must be more than 1, got {count}")
    column = column if x.dtype._is_inexact else column.long()
    return column ** in_dtype(iota(count), column.dtype)


@composite("diagonal.linalg(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)", module="linalg")
def diagonal(a: Tensor, offset: int, first: int, second: int) -> Tensor:
    """A view of the diagonals, by default those of the last two dimensions."""
    return a.diagonal(offset, first, second)


@composite("vander(Tensor x, int? N=None, bool increasing=False) -> Tensor")
def vander(x: Tensor, count: int | None, increasing: bool) -> Tensor:
    """A row of the powers from N - 1 down to 0 for each element of a vector. By default the matrix is square."""
    if x.ndim != 1 or (count or 0) < 0:
        raise ShapeError(f"expected a vector and an N that is not negative, got shape {x._layout.shape} and {count}")
    powers = iota(len(x) if count is None else count)
    return x.unsqueeze(1) ** (powers if increasing else powers.flip(0))


@composite("trace(Tensor self) -> Tensor", autocast="fp32")
def trace(x: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if x.ndim != 2:
        raise ShapeError(f"expected a matrix, got shape {x._layout.shape}")
    return x.diagonal().sum()
