"""Powers and exponentials of matrices, and products of vectors and of chains of matrices."""

from __future__ import annotations

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.linalg.matrices import batched, check_matrices, identity, in_double_precision, jvp_of
from rushlight._ops.linalg.solving import inverse_of
from rushlight._ops.linalg.tensor_products import cross
from rushlight._ops.pointwise.operands import in_dtype
from rushlight._ops.pointwise.selection import select
from rushlight._ops.shape.joining import cat

_TAYLOR_DEGREE = 18  # enough for float64 where the norm is at most 1


@composite("matrix_power(Tensor self, int n) -> Tensor")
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


@batched
@primitive("_matrix_exp(Tensor self) -> Tensor", infer=lambda a: layout(a.shape, a.dtype))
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


@composite("matrix_exp(Tensor self) -> Tensor")
def matrix_exp(a: Tensor) -> Tensor:
    """The sum of A^k / k! over all k, for each matrix."""
    wide = in_dtype(a, dtypes.computed_in(a.dtype))
    check_matrices(wide, square=True)
    return in_dtype(_matrix_exp.apply((wide,)), a.dtype)


@composite("multi_dot(Tensor[] tensors) -> Tensor", module="linalg")
def multi_dot(factors: tuple[Tensor, ...]) -> Tensor:
    """The product of two or more matrices, in the cheapest order. The first and the last may be vectors."""
    ranks = [each.ndim for each in factors]
    if len(ranks) < 2 or not {ranks[0], ranks[-1]} <= {1, 2} or not set(ranks[1:-1]) <= {2}:
        shapes = [tuple(each.shape) for each in factors]
        raise ShapeError(f"expected two or more matrices, with vectors only at the ends, got shapes {shapes}")
    sizes = [factors[0].shape[:-1].numel(), *(each.shape[0] for each in factors[1:]), factors[-1].shape[1:].numel()]
    cheapest = {(start, start + 1): (0, start) for start in range(len(factors))}  # a cost, and where to split
    for length in range(2, len(factors) + 1):
        for start, stop in enumerate(range(length, len(factors) + 1)):
            cheapest[start, stop] = min(
                (cheapest[start, at][0] + cheapest[at, stop][0] + sizes[start] * sizes[at] * sizes[stop], at)
                for at in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> Tensor:
        split = cheapest[start, stop][1]
        return factors[start] if split == start else product(start, split) @ product(split, stop)

    return product(0, len(factors))


@composite("vander.linalg(Tensor x, *, SymInt? N=None) -> Tensor", module="linalg")
def vander(x: Tensor, count: int | None) -> Tensor:
    """The powers of each element from 0 to N - 1, in a new last dimension. By default the matrices are square."""
    column = (x if x.ndim else x.unsqueeze(0)).unsqueeze(-1)
    count = column.shape[-2] if count is None else count
    if count <= 1:
        raise ShapeError(f"N must be more than 1, got {count}")
    column = column if x.dtype._is_inexact else column.long()
    return column ** in_dtype(iota(count), column.dtype)


@composite("cross.linalg(Tensor self, Tensor other, *, int dim=-1) -> Tensor", module="linalg")
def linalg_cross(x: Tensor, y: Tensor, dim: int) -> Tensor:
    """The cross products of the vectors of three elements along a dimension. The others broadcast."""
    return cross.function(x, y, dim)


@composite("vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor", module="linalg")
def vecdot(x: Tensor, y: Tensor, dim: int) -> Tensor:
    """The dot products of the vectors along a dimension. The operands broadcast."""
    if x.dtype is not y.dtype or not x.dtype._is_inexact:
        raise DTypeError(f"expected operands of one floating-point dtype, got {x.dtype} and {y.dtype}")
    return (x.conj() * y).sum(dim)


@composite("diagonal.linalg(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)", module="linalg")
def diagonal(a: Tensor, offset: int, first: int, second: int) -> Tensor:
    """A view of the diagonals, by default those of the last two dimensions."""
    return a.diagonal(offset, first, second)
