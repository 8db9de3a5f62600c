"""Ranks, pseudoinverses and least squares, in which singular values below a tolerance count as zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.layout import broadcast_shape
from rushlight._core.limits import finfo
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.linalg.eig_svd import converged, svdvals
from rushlight._ops.linalg.matrices import check_matrices, jvp_of, matrix_primitive, per_matrix
from rushlight._ops.linalg.solve import is_vector_side
from rushlight._ops.operands import Operand, in_dtype
from rushlight._ops.pointwise.selection import select

_TOLERANCES = "*, Tensor? atol=None, Tensor? rtol=None, bool hermitian=False"


def _tolerances(a: Tensor, absolute: Operand, relative: Operand) -> tuple[Tensor, ...]:
    """Both tolerances, in float64. The relative one has a default unless the absolute is positive."""
    check_matrices(a)
    if relative is None:
        relative = in_dtype(finfo(a.dtype).eps * max(a.shape[-2:]), dtypes.float64)
        if absolute is not None:
            relative = select(in_dtype(absolute, dtypes.float64) > 0, 0, relative)
    given = (0 if absolute is None else absolute, relative)
    return tuple(in_dtype(each, dtypes.float64).detach() for each in given)


def _symmetric(a: Tensor) -> Tensor:
    """The symmetric matrices that have these lower triangles."""
    check_matrices(a, square=True)
    return a.tril() + a.tril(-1).mT


def _rank(values: Tensor, absolute: Tensor, relative: Tensor) -> Tensor:
    return (values > absolute.unsqueeze(-1).maximum(relative.unsqueeze(-1) * values[..., :1])).sum(-1)


@composite(
    f"matrix_rank(Tensor self, {_TOLERANCES}) -> Tensor", numbers=("atol", "rtol"), module="linalg", autocast="fp32"
)
def matrix_rank(a: Tensor, absolute: Operand, relative: Operand, hermitian: bool) -> Tensor:
    """How many singular values are above `atol`, and above `rtol` times the largest."""
    tolerances = _tolerances(a, absolute, relative)
    return _rank(svdvals(_symmetric(a.detach()) if hermitian else a.detach()), *tolerances)


@composite(
    "matrix_rank.tol(Tensor self, Tensor tol, bool hermitian=False) -> Tensor",
    numbers=("tol",),
    module="linalg",
    autocast="fp32",
)
def matrix_rank_above(a: Tensor, absolute: Operand, hermitian: bool) -> Tensor:
    """How many singular values are above `tol`."""
    return matrix_rank.function(a, absolute, 0, hermitian)


@matrix_primitive(
    "_pinv(Tensor self, Tensor atol, Tensor rtol, bool hermitian) -> Tensor",
    infer=lambda a, *_: per_matrix(a, a.shape[-1], a.shape[-2]),
    can_fail=True,
)
def _pinv(a: Array, absolute: Array, relative: Array, hermitian: bool) -> Array:
    if hermitian:
        a = np.tril(a) + np.tril(a, -1).mT
    u, values, vh = converged(np.linalg.svd, a.astype(np.float64), full_matrices=False)
    kept = values > np.maximum(absolute[..., None], relative[..., None] * values[..., :1])
    return (vh.mT * np.where(kept, 1 / values, 0)[..., None, :]) @ u.mT


@jvp_of(_pinv)
def _pinv_slope(direction: Tensor, inverse: Tensor, a: Tensor, *_: Any) -> Tensor:
    """Golub and Pereyra's derivative at a constant rank, with no product larger than the matrix."""
    if a.shape[-2] < a.shape[-1]:
        return _pinv_slope(direction.mT, inverse.mT, a.mT).mT
    from_left = inverse @ inverse.mT @ direction.mT
    from_right = direction.mT @ inverse.mT @ inverse
    projected = from_left @ inverse.mT @ a.mT + a.mT @ inverse.mT @ from_right
    return from_left + from_right - projected - inverse @ direction @ inverse


@_pinv.vjp("self")
def _pinv_vjp(grad: Tensor, self: Tensor, out: Tensor) -> Tensor:
    return _pinv_slope(grad, out.mT, self.mT)


def _pseudoinverse(a: Tensor, tolerances: tuple[Tensor, ...], hermitian: bool) -> Tensor:
    batch = broadcast_shape(a.shape[:-2], *(each.shape for each in tolerances))
    return _pinv.apply((a.expand(*batch, -1, -1), *(each.expand(batch) for each in tolerances), hermitian))


@composite(f"pinv(Tensor self, {_TOLERANCES}) -> Tensor", numbers=("atol", "rtol"), module="linalg")
def pinv(a: Tensor, absolute: Operand, relative: Operand, hermitian: bool) -> Tensor:
    """The Moore-Penrose pseudoinverse, from the singular values that `matrix_rank` counts."""
    check_matrices(a, square=hermitian)
    return _pseudoinverse(a, _tolerances(a, absolute, relative), hermitian)


@composite("pinv.rcond(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor", numbers=("rcond",), module="linalg")
def pinv_above(a: Tensor, relative: Operand, hermitian: bool) -> Tensor:
    """`rcond` is NumPy's name for `rtol`."""
    return pinv.function(a, None, relative, hermitian)


@composite("pinverse(Tensor self, float rcond=1e-15) -> Tensor", autocast="fp32")
def pinverse(a: Tensor, relative: float) -> Tensor:
    """The Moore-Penrose pseudoinverse, from the singular values above `rcond` times the largest."""
    return pinv.function(a, None, relative, False)


@composite(
    "lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None)"
    " -> (Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)",
    module="linalg",
    autocast="fp32",
)
def lstsq(a: Tensor, b: Tensor, relative: float | None, driver: str | None) -> Any:
    """The shortest X that minimises the norm of A @ X - B.

    The `driver` says which other results are not empty: "gelsy", the default, gives the rank; "gels" assumes full
    rank and gives the squared residuals of a tall system; "gelsd" and "gelss" give all, residuals only at full rank.
    """
    driver = (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise DomainError(f'driver must be "gels", "gelsy", "gelsd" or "gelss", got {driver!r}')
    is_vector = is_vector_side(a, b)
    sides = b.unsqueeze(-1) if is_vector else b
    check_matrices(a, sides)
    _pinv.refuse_complex(a.dtype)
    if a.shape[-2] != sides.shape[-2]:
        raise ShapeError(f"the sizes of the system do not match, got {tuple(a.shape)} and {tuple(b.shape)}")
    tolerances = _tolerances(a, None, 0 if driver == "gels" else relative)
    solution = in_dtype(_pseudoinverse(a.double(), tolerances, False) @ sides.double(), a.dtype)
    values, rank, residuals = a.new_empty(0), a.new_empty(0, dtype=dtypes.int64), a.new_empty(0)
    if driver != "gels":
        values = svdvals(a.detach()).expand(*solution.shape[:-2], -1).contiguous()
        rank = _rank(values, *tolerances)
    if a.shape[-2] > a.shape[-1] and driver != "gelsy" and (driver == "gels" or (rank == a.shape[-1]).all()):
        residuals = (a @ solution - sides).square().sum(-2)
    values = a.new_empty(0) if driver == "gelsy" else values
    return solution.squeeze(-1) if is_vector else solution, residuals, rank, values
