"""Scaled dot-product attention, and multi-head attention with its projections (Vaswani et al., 2017)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import ConsistencyError, DomainError, DTypeError, ShapeError
from rushlight._core.layout import broadcast_strides, dense_strides
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.checks import check_same_dtype
from rushlight._ops.nn.dropout import dropout
from rushlight._ops.nn.linear import linear
from rushlight._ops.nn.softmax import softmax_array_slope, softmax_slope
from rushlight._ops.operands import in_dtype, same_shape, widened
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.reduce.reductions import _amax, _sum
from rushlight._ops.shape.cat_split import cat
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
    check_same_dtype("query, key and value", query, key, value)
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


Triple = tuple[Tensor, Tensor, Tensor]


class Projections(NamedTuple):
    """The learned part. `inward` is one weight for the query, the key and the value together, or one for each."""

    inward: Tensor | Triple
    inward_bias: Tensor | None
    extra_key: Tensor | None
    extra_value: Tensor | None
    outward: Tensor
    outward_bias: Tensor | None


def attend(
    inputs: Triple,
    projections: Projections,
    *,
    heads: int,
    batch_first: bool,
    add_zero: bool,
    dropout_p: float,
    padding_mask: Tensor | None,
    mask: Tensor | None,
    is_causal: bool,
    need_weights: bool,
    average: bool,
    static: tuple[Tensor | None, Tensor | None] = (None, None),
) -> tuple[Tensor, Tensor | None]:
    """The output, and the weights if they are needed. Batch-first inputs stay so throughout, which compiles best."""
    batched = inputs[0].ndim == 3
    _check_inputs(inputs, heads, batch_axis=0 if batch_first else 1)
    if is_causal and mask is None:
        raise DomainError("is_causal only says that attn_mask is the causal mask, so pass that too")
    to_heads = (0, 2, 1, 3) if batch_first or not batched else (1, 2, 0, 3)
    query, key, value = (
        (each if batched else each.unsqueeze(0)).unflatten(-1, (heads, each.shape[-1] // heads)).permute(to_heads)
        for each in _project(inputs, projections)
    )
    key, value = (
        own if given is None else _static(given, own) for own, given in zip((key, value), static, strict=True)
    )
    bias = _bias(mask, padding_mask, batched, (*query.shape[:3], key.shape[2]), query.dtype)
    causal = is_causal and padding_mask is None and not need_weights
    if projections.extra_key is not None and projections.extra_value is not None:
        key, value, bias = _extended(key, value, bias, projections.extra_key, projections.extra_value)
    if add_zero:
        key, value, bias = _extended(key, value, bias, *[query.new_zeros(heads * query.shape[3])] * 2)

    weights = None
    if need_weights:
        scores = (query * math.sqrt(1 / query.shape[3])) @ key.transpose(2, 3)
        weights = dropout((scores if bias is None else scores + bias).softmax(-1), dropout_p)
        mixed = weights @ value
        weights = weights.mean(1) if average else weights
    else:
        mixed = scaled_dot_product_attention(query, key, value, None if causal else bias, dropout_p, causal)

    merged = mixed.permute((0, 2, 1, 3) if batch_first or not batched else (2, 0, 1, 3)).flatten(2)
    output = linear(merged, projections.outward, projections.outward_bias)
    if not batched:
        return output.squeeze(0), None if weights is None else weights.squeeze(0)
    # PyTorch's is sequence-first in memory, and a dropout after it draws in the order of memory.
    return output.transpose(0, 1).contiguous().transpose(0, 1) if batch_first else output, weights


def _check_inputs(inputs: Triple, heads: int, batch_axis: int) -> None:
    query, key, value = inputs
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
        problem = "must all have 3 dimensions, or all 2"
    elif key.shape[:-1] != value.shape[:-1] or (query.ndim == 3 and query.shape[batch_axis] != key.shape[batch_axis]):
        problem = "must have one batch size, and the last two one length"
    elif query.shape[-1] % heads:
        problem = f"must have a width that {heads} heads can share"
    else:
        return
    raise ConsistencyError(f"query, key and value {problem}, got {', '.join(str(tuple(x.shape)) for x in inputs)}")


def _project(inputs: Triple, projections: Projections) -> list[Tensor]:
    (query, key, value), weight, bias = inputs, projections.inward, projections.inward_bias
    if isinstance(weight, Tensor) and query is key is value:
        return list(linear(query, weight, bias).chunk(3, -1))
    weights = weight.chunk(3) if isinstance(weight, Tensor) else weight
    return [linear(*each) for each in zip(inputs, weights, [None] * 3 if bias is None else bias.chunk(3), strict=True)]


def _static(given: Tensor, own: Tensor) -> Tensor:
    batch, heads, _, width = own.shape
    if given.ndim != 3 or (given.shape[0], given.shape[2]) != (batch * heads, width):
        raise ConsistencyError(f"a static key or value must be ({batch * heads}, S, {width}), got {tuple(given.shape)}")
    return given.unflatten(0, (batch, heads))


def _additive(mask: Tensor, name: str, dtype: dtypes.DType) -> Tensor:
    if mask.dtype is dtypes.bool:
        return keep(mask, full((), -math.inf, dtype))
    if not mask.dtype.is_floating_point:
        raise ConsistencyError(f"{name} must be bool or floating-point, got {mask.dtype}")
    return mask.to(dtype)


def _bias(
    mask: Tensor | None, padding: Tensor | None, batched: bool, shape: tuple[int, ...], dtype: dtypes.DType
) -> Tensor | None:
    """Both masks as one term to add to scores of that shape."""
    batch, heads, queries, keys = shape
    if mask is not None:
        if mask.shape not in (allowed := [(queries, keys), (batch * heads, queries, keys)]):
            raise ShapeError(f"attn_mask must have shape {allowed[0]} or {allowed[1]}, got {tuple(mask.shape)}")
        mask = _additive(mask if mask.ndim == 2 else mask.reshape(shape), "attn_mask", dtype)
    if padding is None:
        return mask
    if padding.shape != (wanted := (batch, keys) if batched else (keys,)):
        raise ConsistencyError(f"key_padding_mask must have shape {wanted}, got {tuple(padding.shape)}")
    padding = _additive(padding.reshape(batch, 1, 1, keys), "key_padding_mask", dtype)
    return padding if mask is None else mask + padding


def _extended(
    key: Tensor, value: Tensor, bias: Tensor | None, last_key: Tensor, last_value: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """With one more position, which nothing masks."""
    batch, heads, _, width = key.shape
    key, value = (
        cat([sequence, last.reshape(heads, 1, width).expand(batch, heads, 1, width)], 2)
        for sequence, last in ((key, last_key), (value, last_value))
    )
    return key, value, None if bias is None else cat([bias, bias.new_zeros((*bias.shape[:-1], 1))], -1)


@composite(
    "multi_head_attention_forward(Tensor query, Tensor key, Tensor value, int embed_dim_to_check, int num_heads, "
    "Tensor? in_proj_weight, Tensor? in_proj_bias, Tensor? bias_k, Tensor? bias_v, bool add_zero_attn, "
    "float dropout_p, Tensor out_proj_weight, Tensor? out_proj_bias, bool training=True, "
    "Tensor? key_padding_mask=None, bool need_weights=True, Tensor? attn_mask=None, "
    "bool use_separate_proj_weight=False, Tensor? q_proj_weight=None, Tensor? k_proj_weight=None, "
    "Tensor? v_proj_weight=None, Tensor? static_k=None, Tensor? static_v=None, bool average_attn_weights=True, "
    "bool is_causal=False) -> (Tensor, Tensor?)",
    module="nn",
    autocast="inner_ops",
)
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    packed_weight: Tensor | None,
    inward_bias: Tensor | None,
    extra_key: Tensor | None,
    extra_value: Tensor | None,
    add_zero: bool,
    dropout_p: float,
    outward: Tensor,
    outward_bias: Tensor | None,
    training: bool,
    padding_mask: Tensor | None,
    need_weights: bool,
    mask: Tensor | None,
    separate: bool,
    query_weight: Tensor | None,
    key_weight: Tensor | None,
    value_weight: Tensor | None,
    static_key: Tensor | None,
    static_value: Tensor | None,
    average: bool,
    is_causal: bool,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, for sequence-first inputs and the given weights."""
    inward: Tensor | Triple
    if separate and query_weight is not None and key_weight is not None and value_weight is not None:
        inward = query_weight, key_weight, value_weight
    elif not separate and packed_weight is not None:
        inward = packed_weight
    else:
        raise ConsistencyError("expected in_proj_weight, or with use_separate_proj_weight one for each of q, k and v")
    if (extra_key is None) != (extra_value is None):
        raise ConsistencyError("bias_k and bias_v must be given together")
    if query.shape[-1:] != (width,):
        raise ConsistencyError(f"expected a query of width {width}, got shape {tuple(query.shape)}")
    return attend(
        (query, key, value),
        Projections(inward, inward_bias, extra_key, extra_value, outward, outward_bias),
        heads=heads,
        batch_first=False,
        add_zero=add_zero,
        dropout_p=dropout_p if training else 0.0,
        padding_mask=padding_mask,
        mask=mask,
        is_causal=is_causal,
        need_weights=need_weights,
        average=average,
        static=(static_key, static_value),
    )
