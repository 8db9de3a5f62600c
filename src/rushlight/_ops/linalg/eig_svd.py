"""Eigenvalues and singular values."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, LinAlgError, UnsupportedError
from rushlight._core.layout import Layout, layout
from rushlight._core.op import Function
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.linalg.matrices import (
    check_matrices,
    diagonal_of,
    in_batch,
    jvp_of,
    matrix_primitive,
    padded,
    per_matrix,
    symmetric_part,
)
from rushlight._ops.pointwise.selection import select


def converged(routine: Function, a: Array, **options: Any) -> Any:
    """Run one of NumPy's iterative routines, which may never end on an infinity."""
    finite = np.asarray(np.isfinite(a).all((-2, -1)))
    if not finite.all():
        raise LinAlgError(f"the matrix{in_batch(~finite)} has values that are not finite")
    try:
        results = routine(a, **options)
    except np.linalg.LinAlgError:
        raise LinAlgError("the algorithm failed to converge, because the matrix is ill-conditioned") from None
    return tuple(results) if isinstance(results, tuple) else results


def _quotient(x: Tensor, divisor: Tensor) -> Tensor:
    """x / divisor with 0 for 0 / 0, since a vector that is not unique does no harm unless it is used."""
    return x / select((x == 0) & (divisor == 0), math.inf, divisor)


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """x[i, j] / (values[j] - values[i]) off the diagonal, and zeros on it."""
    places = iota(values.shape[-1])
    return _quotient(x, select(places.unsqueeze(1) == places, math.inf, values.unsqueeze(-2) - values.unsqueeze(-1)))


@matrix_primitive(
    "_eigh(Tensor self, bool upper) -> (Tensor, Tensor)",
    infer=lambda a, _: (per_matrix(a, a.shape[-1]), layout(a.shape, a.dtype)),
    can_fail=True,
)
def _eigh(a: Array, upper: bool) -> tuple[Array, Array]:
    return converged(np.linalg.eigh, np.triu(a) if upper else np.tril(a), UPLO="U" if upper else "L")


@_eigh.vjp("self")
def _eigh_vjp(grads: Any, out: Any) -> Tensor:
    (values, vectors), (for_values, for_vectors) = out, grads
    along = vectors.mT @ for_vectors
    return vectors @ (for_values.diag_embed() + _over_gaps((along - along.mT) * 0.5, values)) @ vectors.mT


@jvp_of(_eigh)
def _eigh_jvp(tangent: Tensor, out: Any, *_: Any) -> Any:
    values, vectors = out
    inner = vectors.mT @ symmetric_part(tangent) @ vectors
    return diagonal_of(inner), vectors @ _over_gaps(inner, values)


@composite(
    'eigh(Tensor self, str UPLO="L") -> (Tensor eigenvalues, Tensor eigenvectors)', module="linalg", autocast="fp32"
)
def eigh(a: Tensor, triangle: str) -> Any:
    """The ascending eigenvalues of symmetric matrices, and their eigenvectors as columns. One triangle is read."""
    check_matrices(a, square=True)
    if triangle.upper() not in ("L", "U"):
        raise DomainError(f'UPLO must be "L" or "U", got {triangle!r}')
    return _eigh.apply((a, triangle.upper() == "U"))


@composite('eigvalsh(Tensor self, str UPLO="L") -> Tensor', module="linalg", autocast="fp32")
def eigvalsh(a: Tensor, triangle: str) -> Tensor:
    """The ascending eigenvalues of symmetric matrices. One triangle is read."""
    return eigh.function(a, triangle).eigenvalues


def _infer_eig(a: Layout) -> tuple[Layout, Layout]:
    return per_matrix(a, a.shape[-1], dtype=a.dtype.to_complex()), layout(a.shape, a.dtype.to_complex())


@matrix_primitive("_eig(Tensor self) -> (Tensor, Tensor)", infer=_infer_eig, can_fail=True)
def _eig(a: Array) -> tuple[Array, Array]:
    return converged(np.linalg.eig, a)


@matrix_primitive(
    "_eig_gradient(Tensor for_values, Tensor for_vectors, Tensor values, Tensor vectors) -> Tensor",
    infer=lambda *operands: layout(operands[-1].shape, operands[-1].dtype.to_real()),
    takes_complex=True,
)
def _eig_gradient(for_values: Array, for_vectors: Array, values: Array, vectors: Array) -> Array:
    """The tape conjugates the gradients first. What would stretch an eigenvector beyond length 1 is dropped."""
    along = vectors.mT @ (for_vectors - vectors.conj() * (vectors * for_vectors).sum(-2, keepdims=True).real)
    rotation = np.where(along == 0, 0, along / (values[..., None, :] - values[..., None]))
    inner = np.where(np.eye(values.shape[-1], dtype=bool), for_values[..., None], rotation)
    return np.linalg.solve(vectors.mT, inner @ vectors.mT).real


_eig.vjp("self")(lambda grads, out: _eig_gradient(*grads, *out))


@_eig_gradient.vjp("for_values", "for_vectors", "values", "vectors")
def _eig_gradient_vjp(grad: Tensor) -> NoReturn:
    raise UnsupportedError("linalg.eig has no second derivative")


@composite("eig(Tensor self) -> (Tensor eigenvalues, Tensor eigenvectors)", module="linalg", autocast="fp32")
def eig(a: Tensor) -> Any:
    """The complex eigenvalues of each matrix, in no set order, and its eigenvectors as columns of length 1."""
    check_matrices(a, square=True)
    return _eig.apply((a,))


@composite("eigvals(Tensor self) -> Tensor", module="linalg", autocast="fp32")
def eigvals(a: Tensor) -> Tensor:
    """The complex eigenvalues of each matrix, in no set order."""
    return eig.function(a).eigenvalues


def _infer_svd(a: Layout, complete: bool) -> tuple[Layout, ...]:
    (rows, columns), count = a.shape[-2:], min(a.shape[-2:])
    left, right = (rows, columns) if complete else (count, count)
    return per_matrix(a, rows, left), per_matrix(a, count), per_matrix(a, right, columns)


@matrix_primitive("_svd(Tensor self, bool complete) -> (Tensor, Tensor, Tensor)", infer=_infer_svd, can_fail=True)
def _svd(a: Array, complete: bool) -> tuple[Array, Array, Array]:
    return converged(np.linalg.svd, a, full_matrices=complete)


def _thin(factors: Any) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V without the columns that complete a basis, which are arbitrary and have no derivative."""
    u, values, vh = factors
    return u[..., : values.shape[-1]], values, vh.mT[..., : values.shape[-1]]


def _across(x: Tensor, basis: Tensor, values: Tensor) -> Any:
    """The part of x that is orthogonal to the basis, with each column divided by its singular value."""
    return 0 if basis.shape[-2] == basis.shape[-1] else _quotient(x - basis @ (basis.mT @ x), values.unsqueeze(-2))


@_svd.vjp("self")
def _svd_vjp(grads: Any, out: Any) -> Tensor:
    u, values, v = _thin(out)

    def one_side(grad: Tensor, basis: Tensor, other: Tensor) -> Tensor:
        grad = grad[..., : values.shape[-1]]
        along = basis.mT @ grad
        rotation = _over_gaps(along - along.mT, values * values) * values.unsqueeze(-2)
        return (basis @ rotation + _across(grad, basis, values)) @ other.mT

    return (u * grads[1].unsqueeze(-2)) @ v.mT + one_side(grads[0], u, v) + one_side(grads[2].mT, v, u).mT


@jvp_of(_svd)
def _svd_jvp(tangent: Tensor, out: Any, *_: Any) -> Any:
    u, values, v = _thin(out)

    def one_side(moved: Tensor, basis: Tensor) -> Tensor:
        along = (basis.mT @ moved) * values.unsqueeze(-2)
        return basis @ _over_gaps(along + along.mT, values * values) + _across(moved, basis, values)

    for_u, for_vh = one_side(tangent @ v, u), one_side(tangent.mT @ u, v).mT
    return padded(for_u, *out[0].shape[-2:]), (u * (tangent @ v)).sum(-2), padded(for_vh, *out[2].shape[-2:])


@matrix_primitive(
    "_svdvals(Tensor self) -> Tensor",
    infer=lambda a: per_matrix(a, min(a.shape[-2:])),
    can_fail=True,
    pins_operand=lambda *_: True,
)
def _svdvals(a: Array) -> Array:
    return converged(np.linalg.svd, a, compute_uv=False)


@_svdvals.vjp("self")
def _svdvals_vjp(grad: Tensor, self: Tensor) -> Tensor:
    u, _, vh = _svd(self, False)
    return (u * grad.unsqueeze(-2)) @ vh


@jvp_of(_svdvals)
def _svdvals_jvp(tangent: Tensor, out: Tensor, a: Tensor) -> Tensor:
    u, _, vh = _svd(a, False)
    return (u * (tangent @ vh.mT)).sum(-2)


def _refuse_driver(driver: str | None) -> None:
    if driver is not None:
        raise UnsupportedError(f"choosing a driver needs a GPU, got {driver!r}")


@composite(
    "svd.linalg(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)",
    module="linalg",
    autocast="fp32",
)
def svd(a: Tensor, complete: bool, driver: str | None) -> Any:
    """The factors of A = U @ diag(S) @ Vh, with S descending. U and Vh are square if `full_matrices`."""
    check_matrices(a)
    _refuse_driver(driver)
    return _svd.apply((a, complete))


@composite("svdvals(Tensor A, *, str? driver=None) -> Tensor", module="linalg", autocast="fp32")
def svdvals(a: Tensor, driver: str | None) -> Tensor:
    """The singular values, in descending order."""
    check_matrices(a)
    _refuse_driver(driver)
    return _svdvals.apply((a,))


@composite("svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)", autocast="fp32")
def svd_of(a: Tensor, some: bool, with_vectors: bool) -> Any:
    """The older form of `linalg.svd`, which gives V for Vh. Without `compute_uv`, U and V are squares of zeros."""
    if with_vectors:
        u, values, vh = svd.function(a, not some, None)
        return u, values, vh.mT
    values = svdvals.function(a, None)
    u, v = (a.new_zeros((*a.shape[:-2], size, size)) for size in a.shape[-2:])
    return u, values, v
