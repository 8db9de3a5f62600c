"""Square systems, inverses and determinants."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from rushlight._core.declare import composite
from rushlight._core.errors import LinAlgError, ShapeError
from rushlight._core.layout import Shape, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.linalg.lu import factored
from rushlight._ops.linalg.matrices import (
    check_matrices,
    diagonal_of,
    identity,
    in_batch,
    in_double_precision,
    jvp_of,
    matrix_primitive,
    per_matrix,
)
from rushlight._ops.linalg.triangular_cholesky import solved
from rushlight._ops.operands import same_shape
from rushlight._ops.pointwise.selection import select


@matrix_primitive(
    "_solve(Tensor a, Tensor b, bool checked) -> Tensor",
    infer=lambda a, b, _: layout(b.shape, b.dtype),
    can_fail=True,
    takes_complex=True,
)
def _solve(a: Array, b: Array, checked: bool) -> Array:
    """inv(a) @ b. A singular matrix is an error if `checked`, and otherwise gives NaN."""
    with contextlib.suppress(np.linalg.LinAlgError):
        return np.linalg.solve(a, b)
    solution, singular = np.full(b.shape, np.nan, b.dtype), np.zeros(a.shape[:-2], bool)
    for each in np.ndindex(singular.shape):
        try:
            solution[each] = np.linalg.solve(a[each], b[each])
        except np.linalg.LinAlgError:
            singular[each] = True
    if checked:
        raise LinAlgError(f"the matrix{in_batch(singular)} is singular")
    return solution


@_solve.vjp("a", "b")
def _solve_vjp(grad: Tensor, a: Tensor, out: Tensor, needs: Any) -> Any:
    for_b = _solve.apply((a.mT, grad, False))
    return -(for_b @ out.mT) if needs[0] else None, for_b


@jvp_of(_solve)
def _solve_jvp(tangents: Any, out: Tensor, a: Tensor, *_: Any) -> Tensor:
    return _solve.apply((a, tangents[1] - tangents[0] @ out, False))


def is_vector_side(a: Tensor, b: Tensor) -> bool:
    """Whether a right-hand side is a vector, or one for each matrix."""
    return b.ndim == 1 or b.shape == a.shape[:-1]


def solution_of(a: Tensor, b: Tensor, left: bool = True, checked: bool = True) -> Tensor:
    if is_vector_side(a, b):
        if not left:
            raise ShapeError(f"with left=False, B must be matrices, got shape {tuple(b.shape)}")
        return solution_of(a, b.unsqueeze(-1), left, checked).squeeze(-1)
    check_matrices(a, b, square=True)
    return solved(_solve, a, b, checked) if left else solved(_solve, a.mT, b.mT, checked).mT


def inverse_of(a: Tensor, checked: bool = True) -> Tensor:
    check_matrices(a, square=True)
    return _solve.apply((a, identity(a, a.shape[-1]).expand(a.shape), checked))


@composite("solve(Tensor A, Tensor B, *, bool left=True) -> Tensor", module="linalg", autocast="fp32")
def solve(a: Tensor, b: Tensor, left: bool) -> Tensor:
    """The X for which A @ X = B, or X @ A = B unless `left`. B may be a vector, or one for each matrix."""
    return solution_of(a, b, left)


@composite(
    "solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor info)",
    module="linalg",
)
def solve_ex(a: Tensor, b: Tensor, left: bool, checked: bool) -> Any:
    """`solve`, and the `info` of `lu_factor_ex`, which is not 0 for a singular matrix."""
    return solution_of(a, b, left, checked), factored(a.detach())[2]


@composite("inv(Tensor A) -> Tensor", module="linalg", autocast="fp32")
def inv(a: Tensor) -> Tensor:
    """The inverse of each matrix."""
    return inverse_of(a)


@composite(
    "inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)", module="linalg", autocast="fp32"
)
def inv_ex(a: Tensor, checked: bool) -> Any:
    """`inv`, and the `info` of `lu_factor_ex`, which is not 0 for a singular matrix."""
    return inverse_of(a, checked), factored(a.detach())[2]


@composite("tensorinv(Tensor self, int ind=2) -> Tensor", module="linalg", autocast="fp32")
def tensorinv(a: Tensor, split: int) -> Tensor:
    """The inverse of a tensor whose first `ind` dimensions count as rows, and the others as columns."""
    rows, columns = a.shape[:split], a.shape[split:]
    if split <= 0 or rows.numel() != columns.numel():
        raise ShapeError(
            f"ind must be positive and split the shape into equal products, got {split} for {tuple(a.shape)}"
        )
    return inverse_of(a.reshape(rows.numel(), rows.numel())).view(columns + rows)


@composite("tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor", module="linalg", autocast="fp32")
def tensorsolve(a: Tensor, b: Tensor, dims: Shape | None) -> Tensor:
    """The X for which tensordot(A, X, X.ndim) = B. The `dims` of A are first moved to its end."""
    if dims:
        a = a.movedim(dims, tuple(range(-len(dims), 0)))
    shape, size = a.shape[b.ndim :], b.numel()
    if shape.numel() != size or a.numel() != size * size:
        raise ShapeError(f"the system is not square, got shapes {tuple(a.shape)} and {tuple(b.shape)}")
    return solution_of(a.reshape(size, size), b.reshape(size)).view(shape)


@matrix_primitive("_cofactors(Tensor self) -> Tensor", infer=same_shape, takes_complex=True)
def _cofactors(a: Array) -> Array:
    """The gradient of the determinant, which a singular matrix has too."""
    a = in_double_precision(a)
    determinants = np.asarray(np.linalg.det(a))
    cofactors = determinants[..., None, None] * _solve.kernel(
        a.mT, np.broadcast_to(np.eye(a.shape[-1]), a.shape), False
    )
    if (singular := (determinants == 0) & np.isfinite(a).all((-2, -1))).any():
        left, values, right = np.linalg.svd(a[singular])
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[:, None]).prod(-1)
        cofactors[singular] = np.linalg.det(left @ right)[:, None, None] * ((left * others[:, None]) @ right).conj()
    return cofactors


def _cofactors_slope(direction: Tensor, out: Tensor, self: Tensor) -> Tensor:
    """This applies the Hessian of the determinant, which is symmetric, and so serves both modes."""
    inverse = inverse_of(self, checked=False).mT
    return (inverse * direction).sum((-2, -1), keepdim=True) * out - out @ direction.mT @ inverse


_cofactors.vjp("self")(_cofactors_slope)
jvp_of(_cofactors)(_cofactors_slope)


@matrix_primitive(
    "_det(Tensor self) -> Tensor",
    infer=per_matrix,
    vjp=lambda grad, self: grad[..., None, None] * _cofactors(self),
    takes_complex=True,
    pins_operand=lambda *_: True,
)
def _det(a: Array) -> Array:
    return np.asarray(np.linalg.det(a))


@jvp_of(_det)
def _det_jvp(tangent: Tensor, out: Tensor, a: Tensor) -> Tensor:
    return (tangent * _cofactors(a)).sum((-2, -1))


@matrix_primitive("_slogdet(Tensor self) -> (Tensor, Tensor)", infer=lambda a: (per_matrix(a), per_matrix(a)))
def _slogdet(a: Array) -> tuple[Array, ...]:
    return tuple(map(np.asarray, np.linalg.slogdet(a)))


@_slogdet.vjp("self")
def _slogdet_vjp(grads: Any, self: Tensor) -> Tensor:
    return grads[1][..., None, None] * inverse_of(self, checked=False).mT


@jvp_of(_slogdet)
def _slogdet_jvp(tangent: Tensor, out: Any, a: Tensor) -> Any:
    return None, diagonal_of(_solve(a, tangent, False)).sum(-1)


@composite("det.linalg(Tensor A) -> Tensor", module="linalg")
def det(a: Tensor) -> Tensor:
    """The determinant of each matrix."""
    check_matrices(a, square=True)
    return _det.apply((a,))


@composite("slogdet.linalg(Tensor A) -> (Tensor sign, Tensor logabsdet)", module="linalg")
def slogdet(a: Tensor) -> Any:
    """The sign of each determinant, and the logarithm of its magnitude."""
    check_matrices(a, square=True)
    return _slogdet.apply((a,))


@composite("logdet(Tensor self) -> Tensor")
def logdet(a: Tensor) -> Tensor:
    """The logarithm of each determinant, which is NaN for a negative one."""
    sign, logarithm = slogdet.function(a)
    return select(sign == -1, math.nan, logarithm)


composite("inverse(Tensor self) -> Tensor", autocast="fp32")(inv.function)
composite("det(Tensor self) -> Tensor")(det.function)
composite("slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)")(slogdet.function)
