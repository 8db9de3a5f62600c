"""Contractions and products other than the matrix product."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import Shape, broadcast_strides, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.linalg.matmul import _SCALES, _added, bmm, dot, matmul, outer
from rushlight._ops.pointwise.operands import dtype_of
from rushlight._ops.shape.joining import stack
from rushlight._ops.shape.views import distinct_dims, permuted, row_major, shaped


@composite(f"addbmm(Tensor self, Tensor batch1, Tensor batch2, {_SCALES}) -> Tensor", inplace=True)
def addbmm(x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * bmm(batch1, batch2).sum(0)."""
    return _added(x, lambda a, b: bmm.function(a, b).sum(0, dtype=a.dtype), a, b, beta, alpha)


@composite(f"addr(Tensor self, Tensor vec1, Tensor vec2, {_SCALES}) -> Tensor", inplace=True)
def addr(x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * outer(vec1, vec2)."""
    dtype = dtype_of(x, a, b)
    if dtype is dtypes.bool:
        product = outer.function(a, b)
        broadcast_strides(x._layout, product._layout.shape)
        return x & bool(beta) | product & bool(alpha)
    return _added(x.to(dtype), outer.function, a.to(dtype), b.to(dtype), beta, alpha)


@composite("vdot(Tensor self, Tensor other) -> Tensor")
def vdot(a: Tensor, b: Tensor) -> Tensor:
    """The inner product of two vectors, of which the first is conjugated."""
    return dot.function(a.conj() if a.dtype.is_complex else a, b)


def _contracted(a: Tensor, b: Tensor, left: Shape, right: Shape) -> Tensor:
    if len(left) != len(right) or (left and not (a.ndim and b.ndim)):
        raise ShapeError(f"cannot pair dimensions {left} of {a._layout} with {right} of {b._layout}")
    left, right = distinct_dims(left, a.ndim), distinct_dims(right, b.ndim)
    for mine, theirs in zip(left, right, strict=True):
        sizes = a.shape[mine], b.shape[theirs]
        if sizes[0] != sizes[1]:
            if 1 not in sizes:
                raise ShapeError(f"paired dimensions must match or be 1, got {sizes[0]} and {sizes[1]}")
            a, b = a.sum(mine, True, dtype=a.dtype), b.sum(theirs, True, dtype=b.dtype)
    rows, columns = ([dim for dim in range(x.ndim) if dim not in dims] for x, dims in ((a, left), (b, right)))
    down, across = [a.shape[dim] for dim in rows], [b.shape[dim] for dim in columns]
    inner = math.prod(a.shape[dim] for dim in left)
    a, b = permuted(a, (*rows, *left)), permuted(b, (*right, *columns))
    product = matmul(a.reshape(math.prod(down), inner), b.reshape(inner, math.prod(across)))
    return shaped(product, (*down, *across))


@composite("tensordot(Tensor a, Tensor b, Any dims=2) -> Tensor")
def tensordot(a: Tensor, b: Tensor, dims: Any) -> Tensor:
    """Sum products over the last `dims` dimensions of a and the first of b, or over a list of dimensions of each."""
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int) and 0 <= dims <= min(a.ndim, b.ndim):
        dims = range(-dims, 0), range(dims)
    if not isinstance(dims, (tuple, list)) or len(dims) != 2:
        raise DomainError(f"dims must be two lists, or a count up to {min(a.ndim, b.ndim)}, got {dims!r}")
    left, right = ((each,) if isinstance(each, int) else tuple(each) for each in dims)
    return _contracted(a, b, left, right)


@composite("inner(Tensor self, Tensor other) -> Tensor")
def inner(a: Tensor, b: Tensor) -> Tensor:
    """Sum products over the last dimension of each. A tensor with no dimensions just multiplies the other."""
    if not a.ndim or not b.ndim:
        return a * b
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"the last sizes must match, got {a._layout.shape} and {b._layout.shape}")
    return _contracted(a, b, (-1,), (-1,))


@composite("kron(Tensor self, Tensor other) -> Tensor")
def kron(a: Tensor, b: Tensor) -> Tensor:
    """The Kronecker product: a block for each element of the first tensor, which is that times the second."""
    ndim = max(a.ndim, b.ndim)
    blocks, sizes = ((1,) * (ndim - each.ndim) + each._layout.shape for each in (a, b))
    a = a.view([each for count in blocks for each in (count, 1)])
    b = b.view([each for size in sizes for each in (1, size)])
    return shaped(row_major(a * b), tuple(count * size for count, size in zip(blocks, sizes, strict=True)))


@composite("vander(Tensor x, int? N=None, bool increasing=False) -> Tensor")
def vander(x: Tensor, count: int | None, increasing: bool) -> Tensor:
    """A row of the powers from N - 1 down to 0 for each element of a vector. By default the matrix is square."""
    if x.ndim != 1 or (count or 0) < 0:
        raise ShapeError(f"expected a vector and an N that is not negative, got shape {x._layout.shape} and {count}")
    powers = iota(len(x) if count is None else count)
    return x.unsqueeze(1) ** (powers if increasing else powers.flip(0))


@composite("trace(Tensor self) -> Tensor")
def trace(x: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if x.ndim != 2:
        raise ShapeError(f"expected a matrix, got shape {x._layout.shape}")
    return x.diagonal().sum()


@composite("cross(Tensor self, Tensor other, int? dim=None) -> Tensor")
def cross(a: Tensor, b: Tensor, dim: int | None) -> Tensor:
    """The cross product of vectors that lie along a dimension, by default the first of size 3."""
    dim = next((axis for axis, size in enumerate(a.shape) if size == 3), 0) if dim is None else wrap_dim(dim, a.ndim)
    if a.ndim != b.ndim or not a.ndim or a.shape[dim] != 3 or b.shape[dim] != 3:
        raise ShapeError(f"expected equal ranks and size 3 in dimension {dim}, got {a._layout} and {b._layout}")
    if a.dtype is not b.dtype:
        raise DTypeError(f"both operands must have the same dtype, got {a.dtype} and {b.dtype}")
    u, v = a.unbind(dim), b.unbind(dim)
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], dim)
