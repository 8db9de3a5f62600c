"""The LU factorisation. Pivots are as in LAPACK: the row, counted from 1, that each row in turn is swapped with."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, DTypeError, LinAlgError, ShapeError, UnsupportedError
from rushlight._core.layout import layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.linalg.matrices import (
    check_matrices,
    identity,
    in_batch,
    jvp_of,
    matrix_primitive,
    padded,
    per_matrix,
)
from rushlight._ops.linalg.triangular_cholesky import substituted
from rushlight._ops.operands import in_dtype


def _swap(rows: Array, at: int, partners: Array) -> None:
    """In each of a flat batch, swap one row with its partner."""
    each = np.arange(len(rows))
    rows[each, at], rows[each, partners] = rows[each, partners], rows[each, at]


@matrix_primitive(
    "_lu(Tensor self) -> (Tensor, Tensor, Tensor)",
    infer=lambda a: (
        layout(a.shape, a.dtype),
        per_matrix(a, min(a.shape[-2:]), dtype=dtypes.int32),
        per_matrix(a, dtype=dtypes.int32),
    ),
)
def factored(a: Array) -> tuple[Array, Array, Array]:
    """Both triangles in one matrix, the pivots, and the place from 1 of the first zero on U's diagonal, or else 0."""
    batch, steps = a.shape[:-2], min(a.shape[-2:])
    work = a.astype(np.float64, order="C").reshape(math.prod(batch), *a.shape[-2:])
    pivots, failures = np.empty((len(work), steps), np.int32), np.zeros(len(work), np.int32)
    for at in range(steps):  # Crout's order, in which the work is in products with a vector
        work[:, at:, at, None] -= work[:, at:, :at] @ work[:, :at, at, None]
        pivots[:, at] = at + np.abs(work[:, at:, at]).argmax(1)
        _swap(work, at, pivots[:, at])
        work[:, None, at, at + 1 :] -= work[:, None, at, :at] @ work[:, :at, at + 1 :]
        pivot = work[:, at, at]
        failures[(pivot == 0) & (failures == 0)] = at + 1
        work[:, at + 1 :, at] /= np.where(pivot == 0, 1, pivot)[:, None]
    return work.reshape(a.shape), (pivots + 1).reshape(*batch, steps), failures.reshape(batch)


@matrix_primitive(
    "_row_order(Tensor pivots, int rows) -> Tensor",
    infer=lambda pivots, rows: layout((*pivots.shape[:-1], rows), dtypes.int64),
    can_fail=True,
)
def _row_order(pivots: Array, rows: int) -> Array:
    """Where each row is from, after the swaps."""
    if not ((pivots >= 1) & (pivots <= rows)).all():
        raise DomainError(f"pivots must be from 1 to {rows}")
    order = np.tile(np.arange(rows), (math.prod(pivots.shape[:-1]), 1))
    for at in range(pivots.shape[-1]):
        _swap(order, at, pivots[..., at].ravel() - 1)
    return order.reshape(*pivots.shape[:-1], rows)


def _permutation(packed: Tensor, pivots: Tensor) -> Tensor:
    rows, expected = packed.shape[-2], (*packed.shape[:-2], min(packed.shape[-2:]))
    if pivots.dtype is not dtypes.int32:
        raise DTypeError(f"pivots must be in torch.int32, got {pivots.dtype}")
    if pivots.shape != expected:
        raise ShapeError(f"expected pivots of shape {expected}, got {tuple(pivots.shape)}")
    return in_dtype(iota(rows).unsqueeze(1) == _row_order.apply((pivots, rows)).unsqueeze(-2), packed.dtype)


def _square_factors(packed: Tensor) -> tuple[Tensor, Tensor]:
    """L and U, each made square by more of the identity."""
    rows, columns = packed.shape[-2:]
    lower = padded(packed.tril(-1), rows, rows) + identity(packed, rows)
    return lower, padded(packed.triu(), columns, columns) + identity(packed, columns) * (iota(columns) >= rows)


@factored.vjp("self")
def _lu_vjp(grads: Any, out: Any) -> Tensor:
    lower, upper = _square_factors(out[0])
    inner = (lower.mT @ grads[0]).tril(-1) + (grads[0] @ upper.mT).triu()
    inner = substituted(upper.mT, substituted(lower.mT, inner, upper=True), upper=False, left=False)
    return _permutation(*out[:2]) @ inner


@jvp_of(factored)
def _lu_jvp(tangent: Tensor, out: Any, a: Tensor) -> Any:
    lower, upper = _square_factors(out[0])
    inner = substituted(lower, _permutation(*out[:2]).mT @ tangent, upper=False)
    inner = substituted(upper, inner, upper=True, left=False)
    return lower @ inner.tril(-1) + inner.triu() @ upper, None, None


@matrix_primitive("_require_regular(Tensor failures) -> ()", infer=lambda _: (), can_fail=True)
def require_regular(failures: Array) -> tuple[()]:
    """Raise if the factorisation has found a singular matrix."""
    if failures.any():
        place = failures[failures > 0][0]
        raise LinAlgError(f"the matrix{in_batch(failures)} is singular: diagonal element {place} of its U is zero")
    return ()


@composite(
    "lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (Tensor LU, Tensor pivots, Tensor info)",
    module="linalg",
)
def lu_factor_ex(a: Tensor, pivot: bool, checked: bool) -> Any:
    """`lu_factor`, and the place from 1 of the first zero on the diagonal of U, or else 0."""
    check_matrices(a)
    if not pivot:
        raise UnsupportedError("pivot=False needs a GPU")
    results = factored.apply((a,))
    if checked:
        require_regular(results[2])
    return results


@composite("lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)", module="linalg")
def lu_factor(a: Tensor, pivot: bool) -> Any:
    """The LU factorisation with both triangles in one matrix, and its pivots, for `lu_solve`."""
    return lu_factor_ex.function(a, pivot, True)[:2]


@composite(
    "lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True)"
    " -> (Tensor P, Tensor L, Tensor U)"
)
def lu_unpack(packed: Tensor, pivots: Tensor, with_factors: bool, with_permutation: bool) -> Any:
    """The matrices that the results of `linalg.lu_factor` stand for. Those not asked for are empty."""
    check_matrices(packed)
    permutation = _permutation(packed, pivots) if with_permutation else packed.new_empty(0)
    if not with_factors:
        return permutation, packed.new_empty(0), packed.new_empty(0)
    steps = min(packed.shape[-2:])
    lower = packed[..., :steps].tril(-1) + identity(packed, packed.shape[-2])[:, :steps]
    return permutation, lower, packed[..., :steps, :].triu()


@composite("lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)", module="linalg", autocast="fp32")
def lu(a: Tensor, pivot: bool) -> Any:
    """A permutation, a lower triangle with ones on its diagonal, and an upper triangle, whose product is A."""
    return lu_unpack.function(*lu_factor_ex.function(a, pivot, False)[:2], True, True)


@composite(
    "lu_solve.linalg(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) -> Tensor",
    module="linalg",
    autocast="fp32",
)
def lu_solve(packed: Tensor, pivots: Tensor, b: Tensor, left: bool, adjoint: bool) -> Tensor:
    """`solve` for the A that `lu_factor` was given, or for its transpose if `adjoint`."""
    check_matrices(packed, b, square=True)
    if not left:
        return lu_solve.function(packed, pivots, b.mT, True, not adjoint).mT
    permutation = _permutation(packed, pivots)
    if adjoint:
        return permutation @ substituted(packed.mT, substituted(packed.mT, b, upper=False), upper=True, unit=True)
    return substituted(packed, substituted(packed, permutation.mT @ b, upper=False, unit=True), upper=True)


@composite("lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor", autocast="fp32")
def lu_solve_for(b: Tensor, packed: Tensor, pivots: Tensor) -> Tensor:
    """The older form of `linalg.lu_solve`, with the right-hand side first."""
    return lu_solve.function(packed, pivots, b, True, False)
