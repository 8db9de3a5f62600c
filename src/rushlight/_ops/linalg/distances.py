"""Distances and similarities between vectors."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rushlight._core.declare import composite
from rushlight._core.errors import DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import broadcast_shape, layout, wrap_dim
from rushlight._core.sizes import generic, lower_bound
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import Literal, constant
from rushlight._ops.backward_ops import gradient
from rushlight._ops.checks import check_not_negative
from rushlight._ops.chunks import in_chunks
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.operands import dtype_of, in_dtype, widened
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.reduce.norms import _norm_vjp
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.shape.views import expanded, replaced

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


def _over_gaps(x: Tensor, y: Tensor, compute: Callable[..., Tensor], *of_pairs: Tensor) -> Tensor:
    """`compute` of x[i] - y[j] for all pairs of rows, and of the same rows i of the other tensors."""

    def rows(start: int, count: int) -> Tensor:
        own, *others = (each.narrow(-2, start, count).unsqueeze(-2) for each in (x, *of_pairs))
        return compute(own - y.unsqueeze(-3), *(each.mT for each in others))

    return in_chunks(rows, x.shape[-2], y.numel(), -2)


@composite(
    "_distances_backward(Tensor grad, Tensor self, Tensor other, Tensor distances, float order) -> Tensor",
    infer=lambda grad, x, *_: layout(x.shape, x.dtype),
    vjp=None,
    # Other orders would keep a temporary of every gap.
    work=lambda grad, x, y, distances, order: 4 * grad.numel * x.shape[-1] * (order in (1, 2, math.inf)),
)
def _distances_backward(grad: Tensor, x: Tensor, y: Tensor, distances: Tensor, order: float) -> Tensor:
    """With respect to x. Unlike in a norm, each of the largest gaps gets the whole gradient."""

    def pull(gaps: Tensor, grad: Tensor, distances: Tensor) -> Tensor:
        if order == 1:
            return (grad * gaps.sign()).sum(-2)
        if order == math.inf:
            return keep(gaps.abs() == distances, grad * gaps.sign()).sum(-2)
        return _norm_vjp(grad, gaps, distances, order).sum(-2)

    return _over_gaps(x, y, pull, grad, distances)


@composite(
    "_distances(Tensor self, Tensor other, float order) -> Tensor",
    infer=lambda x, y, _: layout((*x.shape[:-1], y.shape[-2]), x.dtype),
    vjp={
        "self": lambda grad, self, other, out, order: gradient(_distances_backward, grad, self, other, out, order),
        "other": lambda grad, self, other, out, order: gradient(
            _distances_backward, grad.mT, other, self, out.mT, order
        ),
    },
    batched=True,
)
def _distances(x: Tensor, y: Tensor, order: float) -> Tensor:
    """Between the rows of equally many matrices. The gradient computes the gaps again, so they are never all kept."""
    return _over_gaps(x, y, lambda gaps: gaps.norm(order, -1) if x.shape[-1] else gaps.sum(-1))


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
    # A product loses digits, so a graph that must serve few rows too takes the exact way.
    rows = [size if generic(size) is size else lower_bound(size) for size in (x.shape[-2], y.shape[-2])]
    if order == 2 and max(rows) > _PRODUCT_ABOVE[mode]:
        return _euclidean_by_product(x, y)
    batch = broadcast_shape(x.shape[:-2], y.shape[:-2])
    own, other = (expanded(widened(each), batch + each._layout.shape[-2:]) for each in (x, y))
    return in_dtype(_distances(own, other, order), x.dtype)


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
    rows, later = widened(x), np.flatnonzero(~np.tri(len(x), dtype=np.bool_))
    return in_dtype(_gather(_distances(rows, rows, p).flatten(), (constant(Literal(later)),)), x.dtype)
