"""Contractions and products other than the matrix product."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_same_dtype
from rushlight._ops.linalg.matmul import matmul
from rushlight._ops.shape.cat_split import stack
from rushlight._ops.shape.views import distinct_dims, permuted, row_major, shaped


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


@composite("tensordot(Tensor a, Tensor b, Any dims=2) -> Tensor", autocast="inner_ops")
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


@composite("inner(Tensor self, Tensor other) -> Tensor", autocast="inner_ops")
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


@composite("cross(Tensor self, Tensor other, int? dim=None) -> Tensor")
def cross(a: Tensor, b: Tensor, dim: int | None) -> Tensor:
    """The cross product of vectors that lie along a dimension, by default the first of size 3."""
    dim = next((axis for axis, size in enumerate(a.shape) if size == 3), 0) if dim is None else wrap_dim(dim, a.ndim)
    if a.ndim != b.ndim or not a.ndim or a.shape[dim] != 3 or b.shape[dim] != 3:
        raise ShapeError(f"expected equal ranks and size 3 in dimension {dim}, got {a._layout} and {b._layout}")
    check_same_dtype("both operands", a, b)
    u, v = a.unbind(dim), b.unbind(dim)
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], dim)


@composite("cross.linalg(Tensor self, Tensor other, *, int dim=-1) -> Tensor", module="linalg")
def linalg_cross(x: Tensor, y: Tensor, dim: int) -> Tensor:
    """The cross products of the vectors of three elements along a dimension. The others broadcast."""
    return cross.function(x, y, dim)


@composite("vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor", module="linalg", autocast="lower_precision")
def vecdot(x: Tensor, y: Tensor, dim: int) -> Tensor:
    """The dot products of the vectors along a dimension. The operands broadcast."""
    if x.dtype is not y.dtype or not x.dtype._is_inexact:
        raise DTypeError(f"expected operands of one floating-point dtype, got {x.dtype} and {y.dtype}")
    return (x.conj() * y).sum(dim)
