"""Norms of matrices, and condition numbers."""

from __future__ import annotations

import math

from rushlight._core.declare import composite
from rushlight._core.dtypes import DType
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.promotion import promote_types
from rushlight._core.tensor import Tensor
from rushlight._ops.linalg.eig_svd import svdvals
from rushlight._ops.linalg.matrices import check_matrices
from rushlight._ops.linalg.solve import inverse_of
from rushlight._ops.operands import in_dtype
from rushlight._ops.reduce.norms import vector_norm
from rushlight._ops.reduce.reductions import OVER

_OPTIONS = "*, ScalarType? dtype=None) -> Tensor"
_OVER_MATRICES = f"int[] dim=[-2, -1], bool keepdim=False, {_OPTIONS}"


def _spectral_norm(x: Tensor, order: float | str, dims: Shape, dtype: DType) -> Tensor:
    if promote_types(dtype, x.dtype) is not dtype:
        raise DTypeError(f"dtype must be able to hold {x.dtype}, got {dtype}")
    values = svdvals(in_dtype(x, dtype).movedim(dims, (-2, -1)))
    if order == "nuc" or (order == 2 and not values.shape[-1]):
        return values.sum(-1)
    return values.amax(-1) if order == 2 else values.amin(-1)


@composite(f"matrix_norm(Tensor self, Scalar ord, {_OVER_MATRICES}", module="linalg")
def matrix_norm(x: Tensor, order: float | str, dims: Shape, keepdim: bool, dtype: DType | None) -> Tensor:
    """A norm of matrices: "fro", "nuc" (the sum of singular values), or 1, 2 or inf and their negatives.

    Those give the largest, or smallest, sum of a column's magnitudes, singular value, and sum of a row's magnitudes.
    """
    if order not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise DomainError(f"there is no matrix norm of order {order!r}")
    if x.ndim < 2 or len(dims) != 2 or wrap_dim(dims[0], x.ndim) == wrap_dim(dims[1], x.ndim):
        raise ShapeError(f"a matrix norm needs two different dimensions, got {dims} of shape {tuple(x.shape)}")
    if order == "fro":
        return vector_norm.function(x, 2, dims, keepdim, dtype)
    if isinstance(order, str) or abs(order) == 2:
        norms, (first, second) = _spectral_norm(x, order, dims, dtype or x.dtype), sorted(dim % x.ndim for dim in dims)
        return norms.unsqueeze(first).unsqueeze(second) if keepdim else norms
    sums = vector_norm.function(x, 1, (dims[0 if abs(order) == 1 else 1],), True, dtype)
    if order > 0 and not x.numel():
        return sums.sum(dims, keepdim)
    return sums.amax(dims, keepdim) if order > 0 else sums.amin(dims, keepdim)


composite(f'matrix_norm.named(Tensor self, str ord="fro", {_OVER_MATRICES}', module="linalg")(matrix_norm.function)


@composite(f"norm.linalg(Tensor self, Scalar? ord=None, {OVER}, {_OPTIONS}", module="linalg")
def linalg_norm(x: Tensor, order: float | str | None, dim: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two. With no `ord`, the root of the sum of squares."""
    if order is None and (dim is None or len(dim) <= 2):
        return vector_norm.function(x, 2, dim, keepdim, dtype)
    dims = tuple(range(x.ndim)) if dim is None else dim
    if len(dims) == 2 and order is not None:
        return matrix_norm.function(x, order, dims, keepdim, dtype)
    if len(dims) != 1 or isinstance(order, str):
        raise ShapeError(f"there is no norm of order {order!r} over {len(dims)} dimensions")
    return vector_norm.function(x, order, dims, keepdim, dtype)


composite(f"norm.linalg_named(Tensor self, str ord, {OVER}, {_OPTIONS}", module="linalg")(linalg_norm.function)


@composite(f"norm.named(Tensor self, str p, {OVER}, ScalarType? dtype=None) -> Tensor")
def norm_named(x: Tensor, order: str, dim: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """The root of the sum of squares if `p` is "fro", and the sum of singular values if it is "nuc"."""
    if order == "fro":
        return vector_norm.function(x, 2, dim, keepdim, dtype)
    return matrix_norm.function(x, order, dim or tuple(range(x.ndim)), keepdim, dtype)


@composite("cond(Tensor self, Scalar? p=None) -> Tensor", module="linalg", autocast="fp32")
def cond(a: Tensor, order: float | str | None) -> Tensor:
    """The norm of each matrix times that of its inverse. By default, the largest singular value over the smallest."""
    is_ratio = order is None or order in (2, -2)
    check_matrices(a, square=not is_ratio)
    if not a.numel():
        return a.new_zeros(a.shape[:-2])
    if is_ratio:
        values = svdvals(a)
        return values[..., -1] / values[..., 0] if order == -2 else values[..., 0] / values[..., -1]
    if order == "nuc":
        values = svdvals(a)
        return values.sum(-1) * values.reciprocal().sum(-1)
    norm, inverse_norm = (
        matrix_norm.function(each, order, (-2, -1), False, None) for each in (a, inverse_of(a, False))
    )
    return (norm * inverse_norm).nan_to_num(math.inf, math.inf)


composite("cond.named(Tensor self, str p) -> Tensor", module="linalg", autocast="fp32")(cond.function)
