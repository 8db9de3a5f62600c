"""Distances and similarities between vectors."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core.declare import composite
from rushlight._core.errors import DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import broadcast_shape, layout, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import Literal, constant
from rushlight._ops.checks import check_not_negative
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.operands import dtype_of, in_dtype, widened
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.shape.views import replaced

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


@composite(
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


@composite(
    'cdist(Tensor x1, Tensor x2, float p=2.0, str compute_mode="use_mm_for_euclid_dist_if_necessary") -> Tensor',
    autocast="fp32",
)
def cdist(x: Tensor, y: Tensor, order: float, mode: str) -> Tensor:
    """The distance of order `p` from each row of one matrix to each row of another. Leading dimensions broadcast."""
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ShapeError(f"expected matrices with equally long rows, got {x._layout.shape} and {y._layout.shape}")
    if x.dtype is not y.dtype or not x.dtype.is_floating_point:
        raise DTypeError(f"expected one floating-point dtype, got {x.dtype} and {y.dtype}")
    check_not_negative("p", order)
    if mode not in _PRODUCT_ABOVE:
        raise ValueRangeError(f"compute_mode must be one of {', '.join(_PRODUCT_ABOVE)}, got {mode!r}")
    if order == 2 and max(x.shape[-2], y.shape[-2]) > _PRODUCT_ABOVE[mode]:
        return _euclidean_by_product(x, y)
    gaps = x.unsqueeze(-2) - y.unsqueeze(-3)
    if not x.shape[-1]:
        return gaps.sum(-1)
    return _largest_gap(gaps) if order == math.inf else gaps.norm(order, -1)


@composite("cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor", module="nn", also="top")
def cosine_similarity(first: Tensor, second: Tensor, dim: int, eps: float) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A norm below `eps` counts as `eps`."""
    check_not_negative("eps", eps)
    dtype, shape = dtype_of(first, second), broadcast_shape(first.shape, second.shape)
    if dtype.is_complex:
        raise DTypeError(f"expected real operands, got {dtype}")
    dim = wrap_dim(dim, len(shape))

    def direction(x: Tensor) -> Tensor:
        x = widened(in_dtype(x, dtype))
        if shape:
            x = x.expand(replaced((1,) * (len(shape) - x.ndim) + x.shape, dim, shape[dim]))
        norms = x.norm(2, dim, True)
        return x / (norms + (eps - norms.detach()).clamp(min=0))

    return in_dtype((direction(first) * direction(second)).sum(dim), dtype)


@composite(
    "pairwise_distance(Tensor x1, Tensor x2, float p=2.0, float eps=1e-06, bool keepdim=False) -> Tensor",
    module="nn",
    also="top",
)
def pairwise_distance(first: Tensor, second: Tensor, p: float, eps: float, keepdim: bool) -> Tensor:
    """The p-norm of x1 - x2 + eps over the last dimension."""
    return (first - second + eps).norm(p, -1, keepdim)


@composite("pdist(Tensor input, float p=2.0) -> Tensor", module="nn", also="top")
def pdist(x: Tensor, p: float) -> Tensor:
    """The p-norm distance from each row of a matrix to each later one, as a vector."""
    if x.ndim != 2:
        raise ShapeError(f"expected a matrix, got shape {tuple(x.shape)}")
    check_not_negative("p", p)
    earlier, later = (_gather(x, (constant(Literal(rows)),)) for rows in np.triu_indices(len(x), 1))
    return (earlier - later).norm(p, 1) if x.shape[1] else widened(earlier).sum(1).to(x.dtype)
