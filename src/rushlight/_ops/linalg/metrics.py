"""Distances between points, and limits on norms."""

from __future__ import annotations

import math

from rushlight._core.declare import composite, delicate
from rushlight._core.errors import DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import layout, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops.reduce.reductions import widened
from rushlight._ops.shape.joining import cat

# With more points than this on either side, a matrix product is the default way to Euclidean distances.
_FEW_POINTS = 25
_PRODUCT_ABOVE = {
    "use_mm_for_euclid_dist_if_necessary": _FEW_POINTS,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": math.inf,
}


@composite("dist(Tensor self, Tensor other, Scalar p=2) -> Tensor")
def dist(x: Tensor, y: Tensor, order: float) -> Tensor:
    """The norm of order `p` of the difference."""
    return (x - y).norm(order)


@delicate(
    "_largest_gap(Tensor self) -> Tensor",
    infer=lambda gaps: layout(gaps.shape[:-1], gaps.dtype),
    vjp=lambda grad, self, out: (grad.unsqueeze(-1) * self.sign()).where(self.abs() == out.unsqueeze(-1), 0),
)
def _largest_gap(gaps: Tensor) -> Tensor:
    """The largest magnitude in each row. Unlike in a norm, each of a tie gets the whole gradient."""
    return gaps.abs().amax(-1)


def _euclidean_by_product(x: Tensor, y: Tensor) -> Tensor:
    """|x|² - 2 x·y + |y|² as one product."""
    own, other = (each.square().sum(-1, keepdim=True) for each in (x, y))
    squares = cat((x * -2, own, own.new_ones(own.shape)), -1) @ cat((y, other.new_ones(other.shape), other), -1).mT
    coincide = squares <= 0
    return squares.masked_fill(coincide, 1).sqrt().masked_fill(coincide, 0)


@composite('cdist(Tensor x1, Tensor x2, float p=2.0, str compute_mode="use_mm_for_euclid_dist_if_necessary") -> Tensor')
def cdist(x: Tensor, y: Tensor, order: float, mode: str) -> Tensor:
    """The distance of order `p` from each row of one matrix to each row of another. Leading dimensions broadcast."""
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ShapeError(f"expected matrices with equally long rows, got {x._layout.shape} and {y._layout.shape}")
    if x.dtype is not y.dtype or not x.dtype.is_floating_point:
        raise DTypeError(f"expected one floating-point dtype, got {x.dtype} and {y.dtype}")
    if order < 0:
        raise DomainError(f"p must not be negative, got {order}")
    if mode not in _PRODUCT_ABOVE:
        raise ValueRangeError(f"compute_mode must be one of {', '.join(_PRODUCT_ABOVE)}, got {mode!r}")
    if order == 2 and max(x.shape[-2], y.shape[-2]) > _PRODUCT_ABOVE[mode]:
        return _euclidean_by_product(x, y)
    gaps = x.unsqueeze(-2) - y.unsqueeze(-3)
    if not x.shape[-1]:
        return gaps.sum(-1)
    return _largest_gap(gaps) if order == math.inf else gaps.norm(order, -1)


@composite("renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", inplace=True)
def renorm(x: Tensor, order: float, dim: int, limit: float) -> Tensor:
    """Scale down each slice along a dimension whose norm of order `p` is above `maxnorm`, to that norm."""
    if x.ndim < 2:
        raise ShapeError(f"expected at least 2 dimensions, got shape {x._layout.shape}")
    if order <= 0 or limit < 0:
        raise DomainError(f"p must be positive and maxnorm not negative, got {order} and {limit}")
    norms = widened(x).norm(order, [axis for axis in range(x.ndim) if axis != wrap_dim(dim, x.ndim)], True)
    too_long = norms > limit
    return (x * (limit / (norms.where(too_long, 1) + 1e-7)).where(too_long, 1)).to(x.dtype).contiguous()
