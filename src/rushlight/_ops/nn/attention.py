"""Scaled dot-product attention (Vaswani et al., 2017)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout, Shape, broadcast_shape, broadcast_strides, dense_strides, layout
from rushlight._core.op import needs_tape
from rushlight._core.sizes import generic
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.backward_ops import Gradients, Needs, gradients
from rushlight._ops.checks import check_floating, check_same_dtype
from rushlight._ops.chunks import CHUNK
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.nn.attention_weights import array_weights, tensor_weights
from rushlight._ops.nn.dropout import boost_for, check_probability, dropped, survivors
from rushlight._ops.nn.softmax import softmax_backward, softmax_slope
from rushlight._ops.shape.copies import clone_as
from rushlight._ops.shape.views import expanded, shaped, with_shape

_SETTINGS = "Tensor? mask, Tensor? kept, bool forbids, bool causal, float scale, float boost, int[]? order"
_SPLIT_BY_TRANSPOSE, _GROUPS_SPLIT_BY_TRANSPOSE = (0, 2, 1, 3), (0, 3, 1, 2, 4)
_FEWEST_QUERIES = 128  # in a chunk, so that its products repay packing the keys and values


def _query_chunks(query: Array, key: Array) -> list[slice]:
    """Runs of queries whose scores take memory in proportion to the keys."""
    queries, row = query.shape[-2], math.prod(key.shape[:-1])
    step = max(CHUNK // (row or 1), _FEWEST_QUERIES)
    return [slice(start, start + step) for start in range(0, queries or 1, step)]


def _rows_of(x: Array | None, rows: slice) -> Any:
    """Of an array that is broadcast to the scores."""
    return x if x is None or x.ndim < 2 or x.shape[-2] == 1 else x[..., rows, :]


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, -2)


def after_dropout(x: Any, kept: Any, boost: float) -> Any:
    """For a tensor or an array."""
    if kept is None:
        return x
    return dropped(kept, x, boost) if isinstance(x, Tensor) else dropped.kernel(kept, x, x.dtype.type(boost))


def _in_order(shape: Shape, like: Layout, order: Shape | None) -> Layout:
    return layout(shape, like.dtype, dense_strides(shape, order))


def _infer(query: Layout, key: Layout, value: Layout, mask: Layout | None, *settings: Any) -> Layout:
    check_same_dtype("query, key and value", query, key, value)
    check_floating(query.dtype)
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise _unfit(query, key, value)
    if mask is not None:
        broadcast_strides(mask, (*query.shape[:-1], key.shape[-2]))
        if mask.dtype not in (dtypes.bool, dtypes.float32, query.dtype):
            allowed = f"torch.bool, torch.float32 or the query's {query.dtype}"
            raise DTypeError(f"attn_mask must be {allowed}, got {mask.dtype}")
    return _in_order((*query.shape[:-1], value.shape[-1]), query, settings[-1])


def _work(query: Layout, key: Layout, *_: Any) -> int:
    """The passes over the scores, and NumPy's call of BLAS for each head."""
    return math.prod(query.shape[:-2]) * (12 * query.shape[-2] * key.shape[-2] + 2_000) + key.numel


def _unfit(*operands: Layout) -> ShapeError:
    shapes = ", ".join(str(each.shape) for each in operands)
    return ShapeError(f"expected shapes (*, L, E), (*, S, E) and (*, S, V), got {shapes}")


@primitive(
    f"_attention(Tensor query, Tensor key, Tensor value, {_SETTINGS}) -> Tensor",
    infer=_infer,
    pins_operand=lambda *_: True,
    known_as="scaled_dot_product_attention",
    work=_work,
)
def _attention(query: Array, key: Array, value: Array, mask: Array | None, kept: Array | None, *settings: Any) -> Array:
    """Attention for operands with the same leading dimensions. The result's axes are in `order` in memory.

    A bool mask `forbids` where it is true, or else allows. Dropout multiplies the weights that are `kept` by `boost`.
    """
    *rules, boost, _ = settings
    parts = []
    for rows in _query_chunks(query, key):
        weights = array_weights(query[..., rows, :], key, _rows_of(mask, rows), *rules, first=rows.start)
        parts.append(_matmul.kernel(after_dropout(weights, _rows_of(kept, rows), boost), value))
    return _joined(parts)


@_attention.decomposes
def _attention_in_ops(query: Tensor, key: Tensor, value: Tensor, mask: Any, kept: Any, *settings: Any) -> Tensor:
    *rules, boost, _ = settings
    return _matmul(after_dropout(tensor_weights(query, key, mask, *rules), kept, boost), value)


@_attention.vjp("query", "key", "value", "mask")
def _attention_vjp(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    kept: Tensor | None,
    forbids: bool,
    causal: bool,
    scale: float,
    boost: float,
    order: Shape | None,
    needs: Needs,
) -> Gradients:
    """The weights are computed again rather than saved."""
    settings = forbids, causal, scale, boost, order
    return gradients(_attention_backward, grad, query, key, value, mask, kept, *settings, needs=needs)


def _infer_backward(grad: Layout, query: Layout, key: Layout, value: Layout, *rest: Any) -> tuple[Layout, ...]:
    *_, order, needs = rest
    found = [_in_order(each.shape, each, order) for each in (query, key, value)]
    found.append(layout((*query.shape[:-1], key.shape[-2]), dtypes.computed_in(query.dtype)))
    return tuple(itertools.compress(found, needs))


def _gradients(weights: Any, grad: Any, query: Any, key: Any, value: Any, kept: Any, *settings: Any) -> list[Any]:
    """For tensors or arrays. The mask's gradient has the shape of the scores. One that is not needed is None."""
    scale, boost, _, needs = settings
    product, slope = _ON_TENSORS if isinstance(grad, Tensor) else _ON_ARRAYS
    found = [None] * 4
    if needs[2]:
        found[2] = product(after_dropout(weights, kept, boost).mT, grad)
    if needs[0] or needs[1] or needs[3]:
        slopes = slope(after_dropout(product(grad, value.mT), kept, boost), weights, (weights.ndim - 1,))
        scaled, found[3] = slopes * scale, slopes if needs[3] else None
        found[:2] = product(scaled, key) if needs[0] else None, product(scaled.mT, query) if needs[1] else None
    return found


_ON_TENSORS: Any = _matmul, softmax_slope
_ON_ARRAYS: Any = _matmul.kernel, softmax_backward.kernel


@primitive(
    f"_attention_backward(Tensor grad, Tensor query, Tensor key, Tensor value, {_SETTINGS}, bool[] needs) -> Tensor[]",
    infer=_infer_backward,
    work=lambda grad, *operands: 2 * _work(*operands),
)
def _attention_backward(grad: Array, query: Array, key: Array, value: Array, mask: Any, kept: Any, *rest: Any) -> Any:
    """The gradients of those of the query, the key, the value and the mask that `needs` names."""
    by_query, sums = [], None
    for rows in _query_chunks(query, key):
        own = query[..., rows, :]
        weights = array_weights(own, key, _rows_of(mask, rows), *rest[:3], first=rows.start)
        found = _gradients(weights, grad[..., rows, :], own, key, value, _rows_of(kept, rows), *rest[2:])
        by_query.append(found[::3])
        sums = (
            found[1:3] if sums is None else [a if a is None else a + b for a, b in zip(sums, found[1:], strict=False)]
        )
    of_query, of_mask = (None if parts[0] is None else _joined(parts) for parts in zip(*by_query, strict=True))
    return tuple(itertools.compress((of_query, *(sums or ()), of_mask), rest[-1]))


@_attention_backward.decomposes
def _backward_in_ops(grad: Tensor, query: Tensor, key: Tensor, value: Tensor, mask: Any, kept: Any, *rest: Any) -> Any:
    found = _gradients(tensor_weights(query, key, mask, *rest[:3]), grad, query, key, value, kept, *rest[2:])
    return tuple(itertools.compress(found, rest[-1]))


@composite(
    "_attended(Tensor query, Tensor key, Tensor value, Tensor? mask, bool forbids, bool causal, float dropout_p, "
    "float? scale, int[]? order) -> Tensor",
    autocast="lower_precision",
)
def attended(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    forbids: bool,
    causal: bool,
    dropout_p: float,
    scale: float | None,
    order: Shape | None,
) -> Tensor:
    """`_attention`, with the leading dimensions broadcast and the dropout drawn."""
    queries, keys, values = query._layout.shape, key._layout.shape, value._layout.shape
    batch, kept, boost = queries[:-2], None, 1.0
    if not batch == keys[:-2] == values[:-2]:
        batch = broadcast_shape(batch, keys[:-2])
        whole = broadcast_shape(batch, values[:-2])
        query, key, value = [expanded(each, whole + each._layout.shape[-2:]) for each in (query, key, value)]
    if dropout_p:
        check_probability(dropout_p)
        kept = survivors(layout((*batch, queries[-2], keys[-2]), dtypes.bool), dropout_p)
        boost = boost_for(dropout_p, dtypes.float64 if query.dtype is dtypes.float64 else dtypes.float32)
    # Decoders update a mask in place from step to step. PyTorch saves only a float mask, and only without dropout.
    is_taped = thread.grad_enabled and needs_tape((query, key, value))
    if mask is not None and is_taped and (forbids or dropout_p or mask._layout.dtype is dtypes.bool):
        mask = clone_as.apply((mask, mask._layout.packed().strides))
    if scale is None:
        scale = 1 / math.sqrt(queries[-1] or 1)
    return _attention.apply((query, key, value, mask, kept, forbids, causal, scale, boost, order))


def _share_heads_evenly(query: Layout, key: Layout, value: Layout, mask: Tensor | None) -> bool:
    """Whether it is one query for each head, as in decoding, and the heads of a group have all else in common."""
    if min(query.ndim, key.ndim, value.ndim) < 3 or generic(query.shape[-2]) != 1 or key.shape[-3] != value.shape[-3]:
        return False
    is_one_row = mask is None or all(size == 1 for size in generic(mask._layout.shape[-3:-1]))
    return is_one_row and key.shape[-3] > 0 and not query.shape[-3] % key.shape[-3]


def _check_groups(query: Layout, other: Layout) -> None:
    if min(other.ndim, query.ndim) < 3 or not other.shape[-3] or query.shape[-3] % other.shape[-3]:
        shapes = f"{query.shape} and {other.shape}"
        raise ShapeError(f"with enable_gqa the query's heads must be a multiple of the others', got {shapes}")


def _for_each_query_head(x: Tensor, query: Tensor) -> Tensor:
    *batch, heads, length, width = x.shape
    return x.unsqueeze(-3).expand(*batch, heads, query.shape[-3] // heads, length, width).flatten(-4, -3)


def _attended_in_groups(query: Tensor, key: Tensor, value: Tensor, mask: Any, order: Any, *settings: Any) -> Tensor:
    """The heads of a group get an axis of their own, along which the keys and values are broadcast with no copy."""
    groups = key.shape[-3], query.shape[-3] // key.shape[-3]
    if mask is not None and mask.ndim > 2:
        mask = mask.unflatten(-3, groups) if mask.shape[-3] == query.shape[-3] else mask.unsqueeze(-3)
    operands = query.unflatten(-3, groups), key.unsqueeze(-3), value.unsqueeze(-3), mask
    return attended.function(*operands, False, *settings, order and _GROUPS_SPLIT_BY_TRANSPOSE).flatten(-4, -3)


@composite(
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0, "
    "bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor",
    module="nn",
    autocast="lower_precision",
)
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    causal: bool,
    scale: float | None,
    grouped: bool,
) -> Tensor:
    """dropout(softmax(query @ key.mT * scale + mask)) @ value, for shapes (*, L, E), (*, S, E) and (*, S, V).

    A bool mask is true where attention is allowed, and `is_causal` allows query i only keys 0 to i. A query that is
    allowed no key gives zeros. `scale` is 1 / sqrt(E) by default. With `enable_gqa`, several heads of the query
    (dimension -3) share one of the key and the value.
    """
    own = query._layout
    if own.ndim < 2 or key._layout.ndim < 2 or value._layout.ndim < 2:
        raise _unfit(own, key._layout, value._layout)
    if grouped and not causal and _share_heads_evenly(own, key._layout, value._layout, mask):
        # The queries of a group become the rows of one head, which then reads its keys and values once, in place.
        *batch, heads, _, width = own.shape
        shared = key._layout.shape[-3]
        rows = with_shape(query, (*batch, shared, heads // shared, width))
        result = attended.function(rows, key, value, mask, False, False, dropout_p, scale, None)
        return shaped(result, (*result._layout.shape[:-3], heads, 1, result._layout.shape[-1]))
    # As in PyTorch, heads that were split off by a transpose can be merged again by a view.
    follows = own.ndim == key._layout.ndim == value._layout.ndim == 4 and own.order == _SPLIT_BY_TRANSPOSE
    order = _SPLIT_BY_TRANSPOSE if follows and not dropout_p and own.shape[3] == value._layout.shape[3] else None
    if grouped:
        _check_groups(own, key._layout)
        _check_groups(own, value._layout)
        axes = zip(() if mask is None else mask.shape[::-1], (key.shape[-2], *own.shape[-2:-4:-1]), strict=False)
        fits = all(size in (whole, 1) for size, whole in axes)  # if not, the error is to name the caller's shapes
        if fits and own.shape[-3] != key.shape[-3] == value.shape[-3]:
            return _attended_in_groups(query, key, value, mask, order, causal, dropout_p, scale)
        key, value = _for_each_query_head(key, query), _for_each_query_head(value, query)
    return attended.function(query, key, value, mask, False, causal, dropout_p, scale, order)
