"""Sums, means and maxima of bags of embeddings."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DTypeError, ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.index.gather import _gather, _scatter, check
from rushlight._ops.index.lookups import taken_along
from rushlight._ops.nn.layers import embedding, padding_row
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.reduce.reductions import in_dtype, widened
from rushlight._ops.shape.shapes import constant_pad

MODES = ("sum", "mean", "max")


def _checked_offsets(indices: Tensor, offsets: Tensor | None) -> Tensor:
    if indices.ndim != 1 or offsets is None or offsets.ndim != 1:
        given = "no offsets" if offsets is None else f"offsets of shape {tuple(offsets.shape)}"
        raise ValueRangeError(
            f"expected a matrix, or a vector and a vector of offsets, got {indices.shape} and {given}"
        )
    if offsets.dtype not in (dtypes.int64, dtypes.int32):
        raise DTypeError(f"the offsets must be torch.int64 or torch.int32, got {offsets.dtype}")
    check(offsets[:1] == 0, offsets[:1], "the first offset must be 0, got {}", False)
    in_order = (offsets[1:] >= offsets[:-1]) & (offsets[1:] <= len(indices))
    check(in_order, offsets[1:], f"the offsets must rise to at most {len(indices)}, got {{}}", False)
    return offsets


def _bag_of_each(count: int, offsets: Tensor) -> Tensor:
    """For each of `count` places, the last offset that is not beyond it, by bisection."""
    places, bags, last = iota(count), full((count,), 0, dtypes.int64), len(offsets) - 1
    for bit in reversed(range(last.bit_length())):
        further = (bags + (1 << bit)).clamp(max=last)
        bags = select(_gather(offsets, (further,)) <= places, further, bags)
    return bags


def _maxima(vectors: Tensor, bags: Tensor, counted: Tensor, count: int) -> Tensor:
    """The first of a tie gets the gradient. An empty bag takes a row of zeros that is added after the last."""
    nowhere, values, present = len(vectors), vectors.detach(), counted[:, None]
    shape, owners = (count, values.shape[1]), bags[:, None].expand(values.shape)
    peaks = full(shape, -math.inf, values.dtype).scatter_reduce(0, owners, select(present, values, -math.inf), "amax")
    wins = present & ((values == _gather(peaks, (bags,))) | (values != values))
    places = select(wins, iota(nowhere)[:, None], nowhere)
    winners = full(shape, nowhere, dtypes.int64).scatter_reduce(0, owners, places, "amin")
    return taken_along(constant_pad(vectors, (0, 0, 0, 1)), 0, winners)


def _pooled(vectors: Tensor, bags: Tensor, counted: Tensor, count: int, mode: str) -> Tensor:
    if mode == "max":
        return _maxima(vectors, bags, counted, count)
    sums = _scatter(full((count, vectors.shape[1]), 0, vectors.dtype), (bags,), keep(counted[:, None], vectors), True)
    if mode == "sum":
        return sums
    return sums / _scatter(full((count,), 0, dtypes.int64), (bags,), counted.long(), True).clamp(min=1)[:, None]


@composite(
    "embedding_bag(Tensor input, Tensor weight, Tensor? offsets=None, float? max_norm=None, float norm_type=2.0, "
    'bool scale_grad_by_freq=False, str mode="mean", bool sparse=False, Tensor? per_sample_weights=None, '
    "bool include_last_offset=False, int? padding_idx=None) -> Tensor",
    module="nn",
)
def embedding_bag(
    indices: Tensor,
    weight: Tensor,
    offsets: Tensor | None,
    max_norm: float | None,
    norm_type: float,
    by_frequency: bool,
    mode: str,
    sparse: bool,
    factors: Tensor | None,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Tensor:
    """The "sum", "mean" or "max" of the `embedding` of each bag of indices. An empty bag gives zeros.

    The bags are the rows of a matrix, or the stretches of a vector that start at `offsets`. With
    `include_last_offset`, the last offset only ends a bag. Indices that equal `padding_idx` are left out.
    """
    if weight.dtype is dtypes.int64 and indices.dtype.is_floating_point:
        warn("passing the weight before the indices is deprecated; call embedding_bag(input, weight, ...)")
        indices, weight = weight, indices
    if mode not in MODES:
        raise ValueRangeError(f"mode must be one of {MODES}, got {mode!r}")
    if mode == "max" and by_frequency:
        raise ValueRangeError("mode 'max' does not take scale_grad_by_freq=True")
    if factors is not None and mode != "sum":
        raise UnsupportedError(f"per_sample_weights need mode 'sum', got {mode!r}")
    if factors is not None and factors.shape != indices.shape:
        raise ValueRangeError(f"per_sample_weights must have shape {tuple(indices.shape)}, got {tuple(factors.shape)}")
    if indices.ndim == 2 and offsets is None:
        count = kept = len(indices)
        bags = iota(count)[:, None].expand(indices.shape).flatten()
    else:
        offsets = _checked_offsets(indices, offsets)
        count, kept = max(len(offsets), 1), len(offsets) - include_last_offset
        if kept < 0:
            raise ShapeError("include_last_offset=True needs at least one offset")
        bags = _bag_of_each(len(indices), offsets) if len(offsets) else full(indices.shape, 0, dtypes.int64)
    vectors = widened(embedding(indices.flatten(), weight, padding_idx, max_norm, norm_type, by_frequency, sparse))
    if factors is not None:
        vectors = vectors * factors.flatten()[:, None]
    counted = indices.flatten() != (-1 if padding_idx is None else padding_row(padding_idx, len(weight)))
    pooled = _pooled(vectors, bags, counted, count, mode)
    return in_dtype(pooled if kept == count else pooled[:kept], weight.dtype)
