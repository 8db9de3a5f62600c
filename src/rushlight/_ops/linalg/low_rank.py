"""The leading singular values and vectors, from random projections (Halko, Martinsson and Tropp, 2011)."""

from __future__ import annotations

from rushlight._core.declare import composite
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_min_ndim
from rushlight._ops.linalg.eig_svd import svd_of
from rushlight._ops.linalg.qr import qr_of


@composite(
    "svd_lowrank(Tensor A, int? q=6, int? niter=2, Tensor? M=None) -> (Tensor, Tensor, Tensor)", variants="function"
)
def svd_lowrank(a: Tensor, rank: int | None, iterations: int | None, shift: Tensor | None) -> tuple[Tensor, ...]:
    """U, S and V of rank `q`, with `U @ diag(S) @ V.mH` near `A - M`. A larger `niter` brings it nearer."""
    check_min_ndim(a, 2)
    a = a if shift is None else a - shift
    if a.shape[-2] < a.shape[-1]:
        v, s, u = svd_lowrank.function(a.mH, rank, iterations, None)
        return u, s, v
    basis = qr_of(a @ a.new_empty((a.shape[-1], 6 if rank is None else rank)).normal_())[0]
    for _ in range(2 if iterations is None else iterations):
        basis = qr_of(a @ qr_of(a.mH @ basis)[0])[0]
    u, s, v = svd_of(basis.mH @ a)
    return basis @ u, s, v


@composite(
    "pca_lowrank(Tensor A, int? q=None, bool center=True, int niter=2) -> (Tensor, Tensor, Tensor)", variants="function"
)
def pca_lowrank(a: Tensor, rank: int | None, center: bool, iterations: int) -> tuple[Tensor, ...]:
    """`svd_lowrank` of samples in rows, less their mean. The columns of V are the principal directions."""
    check_min_ndim(a, 2)
    most = min(a.shape[-2:])
    rank = min(6, most) if rank is None else rank
    if not 0 <= rank <= most or iterations < 0:
        raise ValueRangeError(f"q must be from 0 to {most} and niter not negative, got {rank} and {iterations}")
    return svd_lowrank.function(a, rank, iterations, a.mean(-2, keepdim=True) if center else None)
