"""Sums, means and maxima of bags of embeddings."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.layout import Layout, layout
from rushlight._core.location import warn
from rushlight._core.op import Function
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.backward_ops import gradient
from rushlight._ops.checks import check
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.index.along import taken_along
from rushlight._ops.nn.embedding import (
    can_be_sparse,
    checked_rows,
    embedding,
    padding_row,
    sparse_gradient,
    summed_rows,
    uses,
)
from rushlight._ops.operands import in_dtype, on_either, widened
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.padding import constant_pad

MODES = ("sum", "mean", "max")


def _checked_offsets(indices: Tensor, offsets: Tensor | None) -> Tensor:
    if indices.ndim != 1 or offsets is None or offsets.ndim != 1:
        given = "no offsets" if offsets is None else f"offsets of shape {tuple(offsets.shape)}"
        raise ValueRangeError(
            f"expected a matrix, or a vector and a vector of offsets, got {indices.shape} and {given}"
        )
    if offsets.dtype not in (dtypes.int64, dtypes.int32):
        raise DTypeError(f"the offsets must be torch.int64 or torch.int32, got {offsets.dtype}")
    return offsets


def _check_order(offsets: Any, count: int, report: Function) -> None:
    """Serves arrays and tensors alike."""
    report(offsets[:1] == 0, offsets[:1], "the first offset must be 0, got {}", False)
    in_order = (offsets[1:] >= offsets[:-1]) & (offsets[1:] <= count)
    report(in_order, offsets[1:], f"the offsets must rise to at most {count}, got {{}}", False)


@primitive(
    "_bag_of_each(Tensor offsets, int count) -> Tensor",
    infer=lambda offsets, count: layout((count,), dtypes.int64),
    can_fail=True,
)
def _bag_of_each(offsets: Array, count: int) -> Array:
    """For each of `count` places, the last offset that is not beyond it. The offsets are checked."""
    _check_order(offsets, count, check.kernel)
    return np.bincount(offsets[1:], minlength=count)[:count].cumsum()


@_bag_of_each.decomposes
def _bag_of_each_in_ops(offsets: Tensor, count: int) -> Tensor:
    _check_order(offsets, count, check)
    starts = in_dtype(offsets[1:], dtypes.int64).clamp(0, count)
    return uses(starts, count + 1)[:count, 0].cumsum(0)


def maxima(vectors: Tensor, bags: Tensor, counted: Tensor, count: int) -> Tensor:
    """The first of a tie gets the gradient. An empty bag takes a row of zeros that is added after the last."""
    nowhere, values, present = vectors.shape[0], vectors.detach(), counted[:, None]
    shape, owners = (count, values.shape[1]), bags[:, None].expand(values.shape)
    peaks = full(shape, -math.inf, values.dtype).scatter_reduce(0, owners, select(present, values, -math.inf), "amax")
    wins = present & ((values == _gather(peaks, (bags,))) | (values != values))
    places = select(wins, iota(nowhere)[:, None], nowhere)
    winners = full(shape, nowhere, dtypes.int64).scatter_reduce(0, owners, places, "amin")
    return taken_along(constant_pad(vectors, (0, 0, 0, 1)), 0, winners)


def _terms(table: Any, rows: Any, factors: Any, counted: Any) -> Any:
    """What is added to the bags, for tensors or arrays."""
    vectors = on_either(_gather)(table, (rows,))
    if factors is not None:
        vectors = vectors * factors[:, None]
    return vectors if counted is None else on_either(keep)(counted[:, None], vectors)


def _work(table: Layout, rows: Layout, *_: Any) -> int:
    return 8 * rows.numel * table.shape[1]


def _sums(table: Any, rows: Any, bags: Any, factors: Any, counted: Any, count: int, sparse: bool) -> Any:
    """Each of the rows that is counted, times its factor, added to its bag. Machine code stores no row on the way."""
    return on_either(summed_rows)(_terms(table, rows, factors, counted), bags, count, None)


def _dots(table: Any, rows: Any, sums: Any, bags: Any, counted: Any) -> Any:
    """The product of each of the rows that is counted with its bag."""
    return (_terms(table, rows, None, counted) * _terms(sums, bags, None, counted)).sum(1)


_bag_sums = primitive(
    "_bag_sums(Tensor table, Tensor rows, Tensor bags, Tensor? factors, Tensor? counted, int count, bool sparse) "
    "-> Tensor",
    infer=lambda table, *rest: layout((rest[-2], table.shape[1]), table.dtype),
    decomposition=_sums,
    work=_work,
)(_sums)
_bag_dots = primitive(
    "_bag_dots(Tensor table, Tensor rows, Tensor sums, Tensor bags, Tensor? counted) -> Tensor",
    infer=lambda table, rows, *_: layout(rows.shape, table.dtype),
    decomposition=_dots,
    work=_work,
)(_dots)
_bag_sums.vjp("factors")(lambda grad, table, rows, bags, counted: gradient(_bag_dots, table, rows, grad, bags, counted))


@_bag_sums.vjp("table")
def _bag_sums_vjp(
    grad: Tensor, table_layout: Layout, rows: Tensor, bags: Tensor, factors: Any, counted: Any, sparse: bool
) -> Tensor:
    if sparse:
        return sparse_gradient(_terms(grad, bags, factors, counted), table_layout, rows, None)
    return _bag_sums.apply((grad, bags, rows, factors, counted, table_layout.shape[0], False))


@primitive(
    "_bag_sizes(Tensor bags, Tensor? counted, int count) -> Tensor",
    infer=lambda bags, counted, count: layout((count, 1), dtypes.int64),
)
def _bag_sizes(bags: Array, counted: Array | None, count: int) -> Array:
    """A column of the divisors of the means, which is 1 for an empty bag."""
    return np.maximum(np.bincount(bags if counted is None else bags[counted], minlength=count), 1)[:, None]


@_bag_sizes.decomposes
def _bag_sizes_in_ops(bags: Tensor, counted: Tensor | None, count: int) -> Tensor:
    sizes = uses(bags, count) if counted is None else summed_rows(counted.long()[:, None], bags, count, None)
    return sizes.clamp(min=1)


def _pooled(vectors: Tensor, bags: Tensor, counted: Tensor | None, count: int, mode: str) -> Tensor:
    """The maxima, or else the sums."""
    if mode == "max":
        return maxima(vectors, bags, full(bags.shape, True, dtypes.bool) if counted is None else counted, count)
    return summed_rows(vectors if counted is None else keep(counted[:, None], vectors), bags, count, None)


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
    if mode == "max" and sparse:
        raise ValueRangeError("mode 'max' does not take sparse=True")
    if factors is not None and mode != "sum":
        raise UnsupportedError(f"per_sample_weights need mode 'sum', got {mode!r}")
    if factors is not None and factors.shape != indices.shape:
        raise ValueRangeError(f"per_sample_weights must have shape {tuple(indices.shape)}, got {tuple(factors.shape)}")
    if indices.ndim == 2 and offsets is None:
        count = kept = indices.shape[0]
        bags = iota(count)[:, None].expand(indices.shape).flatten()
    else:
        offsets = _checked_offsets(indices, offsets)
        count, kept = offsets.shape[0] or 1, offsets.shape[0] - include_last_offset
        if kept < 0:
            raise ShapeError("include_last_offset=True needs at least one offset")
        bags = _bag_of_each.apply((offsets, indices.shape[0]))
    indices, factors = indices.flatten(), None if factors is None else factors.flatten()
    counted = None if padding_idx is None else indices != padding_row(padding_idx, weight.shape[0])
    is_wide = weight.dtype in (dtypes.float32, dtypes.float64) and (factors is None or factors.dtype is weight.dtype)
    if is_wide and mode != "max" and not by_frequency and (counted is None or not sparse):
        rows = checked_rows(indices, weight, max_norm, norm_type)
        pooled = _bag_sums.apply((weight, rows, bags, factors, counted, count, sparse and can_be_sparse()))
    else:
        vectors = widened(embedding.function(indices, weight, padding_idx, max_norm, norm_type, by_frequency, sparse))
        pooled = _pooled(vectors if factors is None else vectors * factors[:, None], bags, counted, count, mode)
    if mode == "mean":
        pooled = pooled / _bag_sizes.apply((bags, counted, count))
    return in_dtype(pooled if kept == count else pooled[:kept], weight.dtype)
