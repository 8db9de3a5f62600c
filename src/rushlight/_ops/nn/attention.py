"""Scaled dot-product attention."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import broadcast_strides, dense_strides
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.nn.layers import dropout
from rushlight._ops.nn.softmax import same_shape, softmax_array_slope, softmax_slope
from rushlight._ops.pointwise.operands import in_dtype
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.reduce.reductions import _amax, _sum, widened
from rushlight._ops.shape.copies import clone_as


@primitive("_attention_weights(Tensor scores, Tensor? bias, float scale, bool causal) -> Tensor", infer=same_shape)
def _attention_weights(scores: Array, bias: Array | None, scale: float, causal: bool) -> Array:
    """The softmax of each row of `scores * scale + bias`, or zeros if all of the row is masked."""
    weights, last = scores * scale, (scores.ndim - 1,)
    if bias is not None:
        weights += bias
    if causal:  # `fmin` passes over a NaN, and unlike `where` takes no branches
        limits = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), math.nan, -math.inf)
        np.fmin(weights, limits.astype(weights.dtype), out=weights)
    peak = _amax.kernel(weights, last)
    attends = peak != -math.inf
    weights -= keep.kernel(attends, peak)
    np.exp(weights, out=weights)
    weights *= keep.kernel(attends, 1 / _sum.kernel(weights, last))
    return weights


@_attention_weights.decomposes
def _attention_weights_in_ops(scores: Tensor, bias: Tensor | None, scale: float, causal: bool) -> Tensor:
    (queries, keys), last = scores.shape[-2:], (scores.ndim - 1,)
    scores = scores * scale if bias is None else scores * scale + bias
    if causal:
        scores = select(iota(queries).unsqueeze(1) >= iota(keys), scores, -math.inf)
    peak = _amax(scores, last)
    attends = peak != -math.inf
    powers = (scores - keep(attends, peak)).exp()
    return powers * keep(attends, _sum(powers, last).reciprocal())


# A masked position has a weight of zero, and so gets no gradient without being masked again.
_attention_weights.vjp("scores")(lambda grad, out, scale: softmax_slope(grad, out, (out.ndim - 1,)) * scale)
_attention_weights.vjp("bias")(lambda grad, out: softmax_slope(grad, out, (out.ndim - 1,)))
_attention_weights.vjp_kernel("scores")(
    lambda grad, out, scale: softmax_array_slope(grad, out, (out.ndim - 1,)) * scale
)


def _as_bias(mask: Tensor, scores: Tensor, dtype: dtypes.DType) -> Tensor:
    broadcast_strides(mask._layout, scores._layout.shape)
    if mask.dtype is dtypes.bool:
        return keep(~mask, full((), -math.inf, scores.dtype))
    if mask.dtype not in (dtype, dtypes.float32):
        raise DTypeError(f"attn_mask must be torch.bool, torch.float32 or the query's {dtype}, got {mask.dtype}")
    return in_dtype(mask, scores.dtype)


def _for_each_query_head(x: Tensor, query: Tensor) -> Tensor:
    if min(x.ndim, query.ndim) < 3 or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        shapes = f"{tuple(query.shape)} and {tuple(x.shape)}"
        raise ShapeError(f"with enable_gqa the query's heads must be a multiple of the others', got {shapes}")
    *batch, heads, length, width = x.shape
    return x.unsqueeze(-3).expand(*batch, heads, query.shape[-3] // heads, length, width).flatten(-4, -3)


@composite(
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0, "
    "bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor",
    module="nn",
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
    if not query.dtype is key.dtype is value.dtype:
        raise DTypeError(f"query, key and value must have one dtype, got {query.dtype}, {key.dtype} and {value.dtype}")
    if (
        min(query.ndim, key.ndim, value.ndim) < 2
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        shapes = ", ".join(str(tuple(each.shape)) for each in (query, key, value))
        raise ShapeError(f"expected shapes (*, L, E), (*, S, E) and (*, S, V), got {shapes}")
    if grouped:
        key, value = _for_each_query_head(key, query), _for_each_query_head(value, query)
    if scale is None:
        scale = 1 / math.sqrt(query.shape[-1] or 1)
    scores = widened(query) @ widened(key).transpose(-2, -1)
    bias = None if mask is None else _as_bias(mask, scores, query.dtype)
    weights = _attention_weights(scores, bias, scale, causal) if scores.numel() else scores
    result = in_dtype(dropout(weights, dropout_p) @ widened(value), query.dtype)
    # As in PyTorch, heads that were split off by a transpose can be merged again by a view.
    if query.ndim == 4 and result.shape == query.shape and query._layout.order == (0, 2, 1, 3) and not dropout_p:
        return clone_as(result, dense_strides(result.shape, (0, 2, 1, 3)))
    return result
