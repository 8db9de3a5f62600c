"""Triangular systems, and the Cholesky factorisation."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import LinAlgError, ShapeError
from rushlight._core.layout import broadcast_shape, layout
from rushlight._core.op import KernelOp
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.linalg.matrices import (
    check_matrices,
    identity,
    in_batch,
    jvp_of,
    matrix_primitive,
    per_matrix,
    symmetric_part,
)

# LAPACK's general solver only substitutes when it is given an upper triangle, but takes cubic time to find that out.
_LARGEST_BLOCK = 48


def solved(op: KernelOp, a: Tensor, b: Tensor, *options: Any) -> Tensor:
    """Run a solver on operands that broadcast. Right-hand sides that share a matrix become columns of one system."""
    if a.shape[-1] != b.shape[-2]:
        raise ShapeError(f"the sizes of the system do not match, got {tuple(a.shape)} and {tuple(b.shape)}")
    if a.shape[:-2] == b.shape[:-2]:
        return op.apply((a, b, *options))
    batch = broadcast_shape(a._layout.shape[:-2], b._layout.shape[:-2])
    sizes = (1,) * (len(batch) + 2 - a.ndim) + a._layout.shape[:-2]
    shared = tuple(dim for dim, size in enumerate(sizes) if size == 1)
    last = tuple(range(-len(shared), 0))
    sides = b.expand(*batch, *b.shape[-2:]).movedim(shared, last)
    columns = sides.flatten(-len(shared) - 1)
    solution = op.apply((a.reshape(*columns.shape[:-1], a.shape[-1]), columns, *options))
    return solution.view(sides.shape).movedim(last, shared)


def _substituted_back(upper: Array, b: Array) -> Array:
    size = upper.shape[-1]
    if size <= 1:
        return b / upper
    if size <= _LARGEST_BLOCK and upper.diagonal(0, -2, -1).all() and np.isfinite(upper).all():
        return np.linalg.solve(upper, b)
    half = size // 2
    tail = _substituted_back(upper[..., half:, half:], b[..., half:, :])
    head = _substituted_back(upper[..., :half, :half], b[..., :half, :] - upper[..., :half, half:] @ tail)
    return np.concatenate([head, tail], -2)


@matrix_primitive(
    "_substitute(Tensor a, Tensor b, bool upper, bool unit) -> Tensor",
    infer=lambda a, b, *_: layout(b.shape, b.dtype),
    takes_complex=True,
    known_as="solve_triangular",
)
def _substitute(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    """Solve with one triangle of `a`, whose diagonal counts as ones if `unit`."""
    if not b.size:
        return b.copy()
    order = slice(None, None, 1 if upper else -1)
    triangle = np.triu(a[..., order, order], int(unit))
    if unit:
        triangle += np.eye(a.shape[-1], dtype=a.dtype)
    return np.ascontiguousarray(_substituted_back(triangle, b[..., order, :])[..., order, :])


def _triangle(a: Tensor, upper: bool, unit: bool) -> Tensor:
    return a.triu(int(unit)) if upper else a.tril(-int(unit))


@_substitute.vjp("a", "b")
def _substitute_vjp(grad: Tensor, a: Tensor, upper: bool, unit: bool, out: Tensor, needs: Any) -> Any:
    for_b = _substitute.apply((a.mT, grad, not upper, unit))
    return _triangle(-(for_b @ out.mT), upper, unit) if needs[0] else None, for_b


@jvp_of(_substitute)
def _substitute_jvp(tangents: Any, out: Tensor, a: Tensor, b: Tensor, upper: bool, unit: bool) -> Tensor:
    return _substitute.apply((a, tangents[1] - _triangle(tangents[0], upper, unit) @ out, upper, unit))


def substituted(a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unit: bool = False) -> Tensor:
    """inv(a) @ b, or b @ inv(a) unless `left`, for a triangular `a`."""
    return solved(_substitute, a, b, upper, unit) if left else solved(_substitute, a.mT, b.mT, not upper, unit).mT


@composite(
    "solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) -> Tensor",
    module="linalg",
)
def solve_triangular(a: Tensor, b: Tensor, upper: bool, left: bool, unit: bool) -> Tensor:
    """The X for which A @ X = B, or X @ A = B unless `left`. Only one triangle of A is read."""
    check_matrices(a, b, square=True)
    return substituted(a, b, upper=upper, left=left, unit=unit)


@composite(
    "triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False)"
    " -> (Tensor solution, Tensor cloned_coefficient)",
    autocast="fp32",
)
def triangular_solve(b: Tensor, a: Tensor, upper: bool, transpose: bool, unit: bool) -> Any:
    """The older form of `linalg.solve_triangular`, with the right-hand side first. It gives a copy of A too."""
    check_matrices(a, b, square=True)
    solution = substituted(a.mT if transpose else a, b, upper=upper != transpose, unit=unit)
    return solution, a.expand(*solution.shape[:-2], -1, -1).clone()


def _cholesky_by_columns(a: Array) -> tuple[Array, Array]:
    """Unlike NumPy's, this goes on when a matrix fails, and says at which leading minor."""
    lower, failures = np.zeros_like(a), np.zeros(a.shape[:-2], np.int32)
    for at in range(a.shape[-1]):
        column = a[..., at:, at] - (lower[..., at:, :at] @ lower[..., at, :at, None])[..., 0]
        failures[~(column[..., 0] > 0) & (failures == 0)] = at + 1
        lower[..., at:, at] = column / np.sqrt(column[..., :1])
    return lower, failures


@matrix_primitive(
    "_cholesky(Tensor self, bool checked) -> (Tensor, Tensor)",
    infer=lambda a, _: (layout(a.shape, a.dtype), per_matrix(a, dtype=dtypes.int32)),
    can_fail=True,
)
def _cholesky(a: Array, checked: bool) -> tuple[Array, Array]:
    """The lower factor, and the order of the first leading minor that is not positive-definite, or else 0."""
    with contextlib.suppress(np.linalg.LinAlgError):
        lower = np.linalg.cholesky(a)
        if not np.isnan(lower).any():
            return lower, np.zeros(a.shape[:-2], np.int32)
    lower, failures = _cholesky_by_columns(a.astype(np.float64))
    if checked and failures.any():
        order = failures[failures > 0][0]
        raise LinAlgError(
            f"the matrix{in_batch(failures)} is not positive-definite, from its leading minor of order {order}"
        )
    return lower, failures


def _lower_half(a: Tensor) -> Tensor:
    """The lower triangular matrix that gives a symmetric one when added to its transpose."""
    return (a.tril() + a.tril(-1)) * 0.5


@_cholesky.vjp("self")
def _cholesky_vjp(grads: Any, out: Any) -> Tensor:
    factor = out[0]
    inner = symmetric_part(_lower_half(factor.mT @ grads[0]))
    return substituted(factor, substituted(factor.mT, inner, upper=True), upper=False, left=False)


@jvp_of(_cholesky)
def _cholesky_jvp(tangent: Tensor, out: Any, *_: Any) -> Any:
    factor = out[0]
    inner = substituted(factor, substituted(factor, symmetric_part(tangent), upper=False).mT, upper=False)
    return factor @ _lower_half(inner), None


@composite(
    "cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> (Tensor L, Tensor info)",
    module="linalg",
    autocast="fp32",
)
def cholesky_ex(a: Tensor, upper: bool, checked: bool) -> Any:
    """`cholesky`, and the order of the first leading minor that is not positive-definite, or else 0."""
    check_matrices(a, square=True)
    factor, failures = _cholesky.apply((a.mT if upper else a, checked))
    return factor.mT if upper else factor, failures


@composite("cholesky(Tensor self, bool upper=False) -> Tensor", autocast="fp32")
def cholesky(a: Tensor, upper: bool) -> Tensor:
    """The lower triangular L for which L @ L.mT is a symmetric positive-definite matrix, or L.mT if `upper`."""
    return cholesky_ex.function(a, upper, True).L


composite("cholesky.linalg(Tensor self, *, bool upper=False) -> Tensor", module="linalg", autocast="fp32")(
    cholesky.function
)


def _solve_factored_vjp(grad: Tensor, lower: Tensor, out: Tensor, needs: Any) -> Any:
    for_b = _solve_factored.apply((lower, grad))
    return -2 * symmetric_part(for_b @ out.mT) @ lower if needs[0] else None, for_b


@composite(
    "_solve_factored(Tensor lower, Tensor b) -> Tensor",
    infer=lambda lower, b: layout(b.shape, b.dtype),
    vjp={"lower b": _solve_factored_vjp},
    batched=True,
)
def _solve_factored(lower: Tensor, b: Tensor) -> Tensor:
    """As in PyTorch, the gradient is that of solving with lower @ lower.mT, and so fills both triangles."""
    return substituted(lower.mT, substituted(lower, b, upper=False), upper=True)


@composite("cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor", autocast="fp32")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    """The X for which A @ X is the first argument, given the Cholesky factor of A."""
    check_matrices(factor, b, square=True)
    return solved(_solve_factored, factor.mT if upper else factor, b)


@composite("cholesky_inverse(Tensor self, bool upper=False) -> Tensor", autocast="fp32")
def cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    """The inverse of a matrix, given its Cholesky factor."""
    check_matrices(factor, square=True)
    return cholesky_solve.function(identity(factor, factor.shape[-1]), factor, upper)
