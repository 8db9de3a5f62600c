"""Multi-head attention with its projections (Vaswani et al., 2017)."""

from __future__ import annotations

import math
from typing import NamedTuple

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import ConsistencyError, DomainError, ShapeError
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.nn.attention import scaled_dot_product_attention
from rushlight._ops.nn.layers import dropout, linear
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.shape.joining import cat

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
