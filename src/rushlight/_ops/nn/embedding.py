"""Embeddings, bags of embeddings, and one-hot vectors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout, layout
from rushlight._core.location import warn
from rushlight._core.op import Function
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.checks import check, checked_index, positions
from rushlight._ops.gather_scatter import _gather, _put, _scatter, scatter_in_place
from rushlight._ops.index.along import taken_along
from rushlight._ops.operands import in_dtype, widened
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.padding import constant_pad
from rushlight._ops.tensor.sparse_methods import sparse_ops


@primitive(
    "_embedding(Tensor weight, Tensor rows, int? padding, bool by_frequency, bool sparse) -> Tensor",
    infer=lambda weight, rows, *_: layout((*rows.shape, weight.shape[1]), weight.dtype),
    decomposition=lambda weight, rows, *_: _gather(weight, (rows,)),
    moves_only=True,
)
def _embedding(weight: Array, rows: Array, padding: int | None, by_frequency: bool, sparse: bool) -> Array:
    return _gather.kernel(weight, (rows,))


def _uses(rows: Tensor, count: int) -> Tensor:
    """How often each row of a table is looked up."""
    return _summed_rows(full((*rows.shape, 1), 1, dtypes.int64), rows, count, None)


@primitive(
    "_summed_rows(Tensor vectors, Tensor rows, int count, int? skipped) -> Tensor",
    infer=lambda vectors, rows, count, _: layout((count, vectors.shape[-1]), vectors.dtype),
    vjp=lambda grad, rows, skipped: _without(_gather(grad, (rows,)), rows, skipped),
    decomposition=lambda vectors, rows, count, skipped: _scatter(
        full((count, vectors.shape[-1]), 0, vectors.dtype), (rows,), _without(vectors, rows, skipped), True
    ),
)
def _summed_rows(vectors: Array, rows: Array, count: int, skipped: int | None) -> Array:
    """A table with each vector added to its row, except that the `skipped` row stays zero."""
    table = np.zeros((count, vectors.shape[-1]), vectors.dtype)
    _put(table, (rows,), vectors, True)
    if skipped is not None:
        table[skipped] = 0
    return table


def _without(vectors: Tensor, rows: Tensor, skipped: int | None) -> Tensor:
    return vectors if skipped is None else keep((rows != skipped).unsqueeze(-1), vectors)


def _sparse_gradient(grad: Tensor, table: Layout, rows: Tensor, padding: int | None) -> Tensor:
    """It has an entry for each lookup, so its size is fixed. The zeros for padding go to another row that is used."""
    if padding is not None and rows.numel():
        used = select(rows != padding, rows, -1).amax()
        rows = select((rows != padding) | (used < 0), rows, used)
    count = rows.numel()
    return sparse_ops().entries.coo(rows.reshape(1, count), grad.reshape(count, table.shape[1]), table.shape)


@_embedding.vjp("weight")
def _embedding_vjp(
    grad: Tensor, weight_layout: Layout, rows: Tensor, padding: int | None, by_frequency: bool, sparse: bool
) -> Tensor:
    if sparse:
        if by_frequency:
            raise UnsupportedError("scale_grad_by_freq is not supported with sparse gradients")
        return _sparse_gradient(_without(grad, rows, padding), weight_layout, rows, padding)
    total = _summed_rows.apply((grad, rows, weight_layout.shape[0], padding))
    return total / _uses(rows, weight_layout.shape[0]).clamp(min=1) if by_frequency else total


def padding_row(padding_idx: int | None, count: int) -> int | None:
    """The padding row of a table, counted from the front."""
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueRangeError(f"padding_idx must be one of the {count} rows, got {padding_idx}")
    return None if padding_idx is None else padding_idx % count


@composite(
    "embedding(Tensor input, Tensor weight, int? padding_idx=None, float? max_norm=None, float norm_type=2.0, "
    "bool scale_grad_by_freq=False, bool sparse=False) -> Tensor",
    module="nn",
)
def embedding(
    indices: Tensor,
    weight: Tensor,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    by_frequency: bool,
    sparse: bool,
) -> Tensor:
    """The rows of `weight` at the indices in `input`.

    The row at `padding_idx` gets no gradient, and `scale_grad_by_freq` divides each row's by how often it is used.
    With `max_norm`, a longer row that is used is first shortened to that norm, in place. With `sparse`, the
    gradient is a sparse tensor of the rows that were used.
    """
    if indices._layout.dtype not in (dtypes.int64, dtypes.int32):
        raise DTypeError(f"the indices must be torch.int64 or torch.int32, got {indices.dtype}")
    if weight._layout.ndim != 2:
        raise ShapeError(f"the weight must be a matrix, got shape {tuple(weight.shape)}")
    count = weight._layout.shape[0]
    padding, rows = padding_row(padding_idx, count), positions(indices, 0, count)
    if max_norm is not None:
        table = weight.detach()
        used = _gather(table, (rows,))
        norms = used.norm(norm_type, -1, True)
        scatter_in_place.apply((table, (rows,), used * select(norms > max_norm, max_norm / (norms + 1e-7), 1), False))
    # Transforms, graphs that are being built and the bodies of control flow hold only dense gradients.
    sparse = sparse and not thread.transforms and thread.tracer is thread.observer
    return _embedding.apply((weight, rows, padding, by_frequency, sparse))


@composite(
    "embedding.top(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
    "bool sparse=False) -> Tensor"
)
def top_level_embedding(weight: Tensor, indices: Tensor, padding_idx: int, by_frequency: bool, sparse: bool) -> Tensor:
    """`nn.functional.embedding`, with the table first. A negative `padding_idx` means none."""
    padding = None if padding_idx < 0 else padding_idx
    return embedding(indices, weight, padding, scale_grad_by_freq=by_frequency, sparse=sparse)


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
    return _uses(starts, count + 1)[:count, 0].cumsum(0)


def _maxima(vectors: Tensor, bags: Tensor, counted: Tensor, count: int) -> Tensor:
    """The first of a tie gets the gradient. An empty bag takes a row of zeros that is added after the last."""
    nowhere, values, present = vectors.shape[0], vectors.detach(), counted[:, None]
    shape, owners = (count, values.shape[1]), bags[:, None].expand(values.shape)
    peaks = full(shape, -math.inf, values.dtype).scatter_reduce(0, owners, select(present, values, -math.inf), "amax")
    wins = present & ((values == _gather(peaks, (bags,))) | (values != values))
    places = select(wins, iota(nowhere)[:, None], nowhere)
    winners = full(shape, nowhere, dtypes.int64).scatter_reduce(0, owners, places, "amin")
    return taken_along(constant_pad(vectors, (0, 0, 0, 1)), 0, winners)


@primitive(
    "_mean_rows(Tensor vectors, Tensor bags, Tensor? counted, int count) -> Tensor",
    infer=lambda vectors, bags, counted, count: layout((count, vectors.shape[1]), vectors.dtype),
    vjp=lambda grad, bags, counted, count: _gather(grad / _bag_sizes(bags, counted, count), (bags,)),
    decomposition=lambda vectors, bags, counted, count: (
        _summed_rows(vectors, bags, count, None) / _bag_sizes(bags, counted, count)
    ),
)
def _mean_rows(vectors: Array, bags: Array, counted: Array | None, count: int) -> Array:
    """The sum of each bag's vectors, over the number of those that are counted."""
    sums = _summed_rows.kernel(vectors, bags, count, None)
    sums /= np.bincount(bags if counted is None else bags[counted], minlength=count).clip(1)[:, None].astype(sums.dtype)
    return sums


def _bag_sizes(bags: Tensor, counted: Tensor | None, count: int) -> Tensor:
    """A column, with 1 for an empty bag."""
    sizes = _uses(bags, count) if counted is None else _summed_rows(counted.long()[:, None], bags, count, None)
    return sizes.clamp(min=1)


def _pooled(vectors: Tensor, bags: Tensor, counted: Tensor | None, count: int, mode: str) -> Tensor:
    if mode == "max":
        return _maxima(vectors, bags, full(bags.shape, True, dtypes.bool) if counted is None else counted, count)
    if counted is not None:
        vectors = keep(counted[:, None], vectors)
    if mode == "sum":
        return _summed_rows.apply((vectors, bags, count, None))
    return _mean_rows.apply((vectors, bags, counted, count))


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
    indices = indices.flatten()
    vectors = widened(embedding.function(indices, weight, padding_idx, max_norm, norm_type, by_frequency, sparse))
    if factors is not None:
        vectors = vectors * factors.flatten()[:, None]
    counted = None if padding_idx is None else indices != padding_row(padding_idx, weight.shape[0])
    pooled = _pooled(vectors, bags, counted, count, mode)
    return in_dtype(pooled if kept == count else pooled[:kept], weight.dtype)


@composite("one_hot(Tensor self, int num_classes=-1) -> Tensor", module="nn")
def one_hot(labels: Tensor, classes: int) -> Tensor:
    """A new last dimension that is 1 at each label and 0 elsewhere. By default the largest label sets its size."""
    if labels.dtype is not dtypes.int64:
        raise DTypeError(f"labels must be int64, got {labels.dtype}")
    if classes == -1 and labels.numel():
        classes = max(labels.max().item(), 0) + 1
    if classes < 1:
        raise ShapeError(f"num_classes must be positive, or -1 if there are labels to tell it from, got {classes}")
    labels = checked_index(labels, classes, False, "labels must be in [0, {size}), got {}", False)
    return (labels.unsqueeze(-1) == iota(classes)).to(dtypes.int64)
