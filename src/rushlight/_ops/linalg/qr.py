"""The QR factorisation, and products of Householder reflections."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from rushlight._core.declare import composite
from rushlight._core.errors import AutogradError, DomainError, ShapeError, UnsupportedError
from rushlight._core.layout import Layout, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.linalg.matrices import check_matrices, identity, jvp_of, matrix_primitive, padded, per_matrix
from rushlight._ops.linalg.triangular_cholesky import substituted


def _infer_qr(a: Layout, complete: bool) -> tuple[Layout, Layout]:
    rows, columns = a.shape[-2:]
    inner = rows if complete else min(rows, columns)
    return per_matrix(a, rows, inner), per_matrix(a, inner, columns)


@matrix_primitive("_qr(Tensor self, bool complete) -> (Tensor, Tensor)", infer=_infer_qr)
def _qr(a: Array, complete: bool) -> tuple[Array, ...]:
    return tuple(np.linalg.qr(a, "complete" if complete else "reduced"))


def _leading_square(r: Tensor) -> Tensor:
    if r.shape[-2] > r.shape[-1]:
        raise AutogradError('the complete QR factorisation of a tall matrix has no derivative; use mode="reduced"')
    return r[..., : r.shape[-2]]


@_qr.vjp("self")
def _qr_vjp(grads: Any, out: Any) -> Tensor:
    (q, r), (for_q, for_r), square = out, grads, _leading_square(out[1])
    along = q.mT @ for_q
    rotation = along - for_r @ r.mT
    leading = substituted(square.mT, for_q + q @ ((rotation - rotation.mT).tril(-1) - along), upper=False, left=False)
    return q @ for_r + padded(leading, q.shape[-2], r.shape[-1])


@jvp_of(_qr)
def _qr_jvp(tangent: Tensor, out: Any, *_: Any) -> Any:
    q, r = out
    moved = substituted(_leading_square(r), tangent[..., : r.shape[-2]], upper=True, left=False)
    along = q.mT @ moved
    rotation = along.tril(-1) - along.tril(-1).mT
    return moved + q @ (rotation - along), (q.mT @ tangent - rotation @ r).triu()


@composite('qr.linalg(Tensor A, str mode="reduced") -> (Tensor Q, Tensor R)', module="linalg", autocast="fp32")
def qr(a: Tensor, mode: str) -> Any:
    """Orthonormal columns and an upper triangle whose product is A. Q is square if "complete", and empty if "r"."""
    check_matrices(a)
    if mode not in ("reduced", "complete", "r"):
        raise DomainError(f'mode must be "reduced", "complete" or "r", got {mode!r}')
    q, r = _qr.apply((a, mode == "complete"))
    return a.new_empty(0) if mode == "r" else q, r


@composite("qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)", autocast="fp32")
def qr_of(a: Tensor, some: bool) -> Any:
    """The older form of `linalg.qr`, which is complete unless `some`."""
    return qr.function(a, "reduced" if some else "complete")


@matrix_primitive(
    "_reflectors(Tensor self) -> (Tensor, Tensor)",
    infer=lambda a: (layout(a.shape, a.dtype), per_matrix(a, min(a.shape[-2:]))),
)
def _reflectors(a: Array) -> tuple[Array, Array]:
    transposed, scales = np.linalg.qr(a, "raw")
    return transposed.mT, scales


@_reflectors.vjp("self")
def _reflectors_vjp(grads: Any) -> NoReturn:
    raise UnsupportedError("geqrf has no derivative; use linalg.qr")


@composite("geqrf(Tensor self) -> (Tensor a, Tensor tau)", autocast="fp32")
def geqrf(a: Tensor) -> Any:
    """The QR factorisation as LAPACK keeps it: R with the reflections' vectors below it, and their scales."""
    check_matrices(a)
    return _reflectors.apply((a,))


def _reflected(vectors: Tensor, scales: Tensor, x: Tensor, transpose: bool) -> Tensor:
    """The product of the reflections, or its adjoint, times x."""
    check_matrices(vectors, scales.unsqueeze(-1), x)
    rows, count = vectors.shape[-2], scales.shape[-1]
    if scales.shape[:-1] != vectors.shape[:-2] or count > min(vectors.shape[-2:]) or x.shape[-2] != rows:
        shapes = ", ".join(str(tuple(each.shape)) for each in (vectors, scales, x))
        raise ShapeError(f"the reflections, their scales and what they reflect do not fit, got shapes {shapes}")
    # The product is I - V @ inv(I + S @ triu(V.mH @ V, 1)) @ S @ V.mH, where S has the scales on its diagonal.
    vectors = vectors[..., :count].tril(-1) + identity(x, rows)[:, :count]
    scaled = scales.unsqueeze(-1) * vectors.mH
    mixed = substituted(scaled @ vectors, scaled, upper=True, unit=True)
    return x - (mixed.mH @ (vectors.mH @ x) if transpose else vectors @ (mixed @ x))


@composite("householder_product(Tensor self, Tensor tau) -> Tensor", module="linalg", autocast="fp32")
def householder_product(vectors: Tensor, scales: Tensor) -> Tensor:
    """The leading columns of the Q that the results of `geqrf` stand for."""
    check_matrices(vectors)
    rows, columns = vectors.shape[-2:]
    if rows < columns:
        raise ShapeError(f"expected no more columns than rows, got shape {tuple(vectors.shape)}")
    return _reflected(vectors, scales, identity(vectors, rows)[:, :columns], False)


composite("orgqr(Tensor self, Tensor input2) -> Tensor", autocast="fp32")(householder_product.function)


@composite(
    "ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False) -> Tensor", autocast="fp32"
)
def ormqr(vectors: Tensor, scales: Tensor, x: Tensor, left: bool, transpose: bool) -> Tensor:
    """Q @ x, or x @ Q unless `left`, for the Q that the results of `geqrf` stand for, or for its adjoint."""
    return _reflected(vectors, scales, x, transpose) if left else _reflected(vectors, scales, x.mH, not transpose).mH
