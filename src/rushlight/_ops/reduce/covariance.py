"""Covariance and correlation."""

from __future__ import annotations

import warnings

from rushlight._core.declare import composite
from rushlight._core.dtypes import Kind, float64
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.promotion import promote_types
from rushlight._core.tensor import Tensor
from rushlight._ops.index.gather import check
from rushlight._ops.pointwise.operands import float_dtype_of
from rushlight._ops.shape.views import shaped


def _check_weights(name: str, weights: Tensor, kind: Kind, count: int) -> None:
    if weights.ndim > 1 or weights.numel() != count:
        raise ShapeError(f"{name} must be a vector of {count}, got shape {weights._layout.shape}")
    if weights.dtype._kind is not kind:
        raise DTypeError(f"{name} must be of {kind.name.lower()} dtype, got {weights.dtype}")
    check(weights >= 0, weights, f"{name} must not be negative, got {{}}", False)


@composite("cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> Tensor")
def cov(x: Tensor, correction: int, frequencies: Tensor | None, reliabilities: Tensor | None) -> Tensor:
    """The covariance of each two rows, whose columns are observations.

    `fweights` says how often each was made, and `aweights` how much it counts for.
    """
    if x.ndim > 2:
        raise ShapeError(f"expected at most 2 dimensions, got shape {x._layout.shape}")
    if x.dtype._kind is Kind.BOOL:
        raise DTypeError("expected integers or floats, got torch.bool")
    dtype = float_dtype_of(x)
    # With reliabilities, the degrees of freedom and their gradient are differences of terms that nearly cancel.
    working = dtype if reliabilities is None else promote_types(dtype, float64)
    rows = (x if x.ndim == 2 else x.reshape(1, x.numel())).to(working)
    count = rows.shape[1]
    weights = rows.new_ones(count)
    for name, given, kind in (("fweights", frequencies, Kind.INTEGER), ("aweights", reliabilities, Kind.FLOAT)):
        if given is not None:
            _check_weights(name, given, kind, count)
            weights = weights * given.to(rows.dtype)
    total = weights.sum()
    if frequencies is None and reliabilities is None:
        if count <= correction:
            warnings.warn(f"cov: {count} observations leave no degrees of freedom", stacklevel=4)
    elif count:
        check(total != 0, total, "the weights must not add up to zero", False)
    lost = correction if reliabilities is None else correction * (weights * reliabilities.to(rows.dtype)).sum() / total
    deviations = rows
    for _ in range(2):  # the second time takes away the rounding error of the first mean
        deviations = deviations - (deviations * weights).sum(1, keepdim=True) / total
    weighted = deviations * weights
    products = deviations @ (weighted.conj() if x.dtype.is_complex else weighted).t()
    return shaped(
        (products / (total - lost).real.clamp_min(0)).to(dtype), () if len(rows) == 1 else (len(rows), len(rows))
    )


@composite("corrcoef(Tensor self) -> Tensor")
def corrcoef(x: Tensor) -> Tensor:
    """Pearson's correlation of each two rows, whose columns are observations."""
    covariances = cov.function(x, 1, None, None)
    if not covariances.ndim:
        return covariances / covariances
    deviations = covariances.diagonal().sqrt()
    correlations = covariances / deviations.unsqueeze(1) / deviations
    return correlations if x.dtype.is_complex else correlations.clamp(-1, 1)
