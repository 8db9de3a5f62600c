"""Embeddings and one-hot vectors."""

from __future__ import annotations

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.checks import checked_index, in_range
from rushlight._ops.gather_scatter import _gather, _put, _scatter, scatter_in_place
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.tensor.sparse_methods import sparse_ops


@primitive(
    "_embedding(Tensor weight, Tensor rows, int? padding, bool by_frequency, bool sparse) -> Tensor",
    infer=lambda weight, rows, *_: layout((*rows.shape, weight.shape[1]), weight.dtype),
    decomposition=lambda weight, rows, *_: _gather(weight, (rows,)),
    moves_only=True,
)
def _embedding(weight: Array, rows: Array, padding: int | None, by_frequency: bool, sparse: bool) -> Array:
    return _gather.kernel(weight, (rows,))


def uses(rows: Tensor, count: int) -> Tensor:
    """How often each row of a table is looked up."""
    return summed_rows(full((*rows.shape, 1), 1, dtypes.int64), rows, count, None)


@primitive(
    "_summed_rows(Tensor vectors, Tensor rows, int count, int? skipped) -> Tensor",
    infer=lambda vectors, rows, count, _: layout((count, vectors.shape[-1]), vectors.dtype),
    vjp=lambda grad, rows, skipped: _without(_gather(grad, (rows,)), rows, skipped),
    decomposition=lambda vectors, rows, count, skipped: _scatter(
        full((count, vectors.shape[-1]), 0, vectors.dtype), (rows,), _without(vectors, rows, skipped), True
    ),
)
def summed_rows(vectors: Array, rows: Array, count: int, skipped: int | None) -> Array:
    """A table with each vector added to its row, except that the `skipped` row stays zero."""
    table = np.zeros((count, vectors.shape[-1]), vectors.dtype)
    _put(table, (rows,), vectors, True)
    if skipped is not None:
        table[skipped] = 0
    return table


def _without(vectors: Tensor, rows: Tensor, skipped: int | None) -> Tensor:
    return vectors if skipped is None else keep((rows != skipped).unsqueeze(-1), vectors)


def sparse_gradient(grad: Tensor, table: Layout, rows: Tensor, padding: int | None) -> Tensor:
    """It has an entry for each lookup, so its size is fixed. The zeros for padding go to another row that is used."""
    if padding is not None and rows.numel():
        used = select(rows != padding, rows, -1).amax()
        rows = select((rows != padding) | (used < 0), rows, used)
    count, rows = rows.numel(), rows.clone()  # the caller may go on to change its indices
    return sparse_ops().entries.coo(rows.reshape(1, count), grad.reshape(count, table.shape[1]), table.shape)


@_embedding.vjp("weight")
def _embedding_vjp(
    grad: Tensor, weight_layout: Layout, rows: Tensor, padding: int | None, by_frequency: bool, sparse: bool
) -> Tensor:
    if sparse:
        if by_frequency:
            raise UnsupportedError("scale_grad_by_freq is not supported with sparse gradients")
        return sparse_gradient(_without(grad, rows, padding), weight_layout, rows, padding)
    total = summed_rows.apply((grad, rows, weight_layout.shape[0], padding))
    return total / uses(rows, weight_layout.shape[0]).clamp(min=1) if by_frequency else total


def padding_row(padding_idx: int | None, count: int) -> int | None:
    """The padding row of a table, counted from the front."""
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueRangeError(f"padding_idx must be one of the {count} rows, got {padding_idx}")
    return None if padding_idx is None else padding_idx % count


def checked_rows(indices: Tensor, weight: Tensor, max_norm: float | None, norm_type: float) -> Tensor:
    """The indices as int64. The rows that they name are shortened to `max_norm`, in place."""
    if indices._layout.dtype not in (dtypes.int64, dtypes.int32):
        raise DTypeError(f"the indices must be torch.int64 or torch.int32, got {indices.dtype}")
    if weight._layout.ndim != 2:
        raise ShapeError(f"the weight must be a matrix, got shape {tuple(weight.shape)}")
    rows = in_range(indices, 0, weight._layout.shape[0])
    if max_norm is not None:
        table = weight.detach()
        used = _gather(table, (rows,))
        norms = used.norm(norm_type, -1, True)
        scatter_in_place.apply((table, (rows,), used * select(norms > max_norm, max_norm / (norms + 1e-7), 1), False))
    return rows


def can_be_sparse() -> bool:
    """Transforms, graphs that are being built and the bodies of control flow hold only dense gradients."""
    return not thread.transforms and thread.tracer is thread.observer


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
    rows = checked_rows(indices, weight, max_norm, norm_type)
    padding = padding_row(padding_idx, weight._layout.shape[0])
    return _embedding.apply((weight, rows, padding, by_frequency, sparse and can_be_sparse()))


@composite(
    "embedding.top(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
    "bool sparse=False) -> Tensor"
)
def top_level_embedding(weight: Tensor, indices: Tensor, padding_idx: int, by_frequency: bool, sparse: bool) -> Tensor:
    """`nn.functional.embedding`, with the table first. A negative `padding_idx` means none."""
    padding = None if padding_idx < 0 else padding_idx
    return embedding(indices, weight, padding, scale_grad_by_freq=by_frequency, sparse=sparse)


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
