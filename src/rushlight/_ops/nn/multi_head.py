"""Multi-head attention with its projections (Vaswani et al., 2017)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._core import dtypes
from rushlight._core.declare import composite, view
from rushlight._core.errors import ConsistencyError, DomainError, ShapeError
from rushlight._core.layout import Layout, Shape
from rushlight._core.op import Window
from rushlight._core.sizes import generic
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.attention import attended
from rushlight._ops.nn.dropout import dropout
from rushlight._ops.nn.linear import linear
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.shape.copies import clone_as
from rushlight._ops.shape.views import permute, reshape

Triple = tuple[Tensor, Tensor, Tensor]
# The order in memory of the axes of (batch, heads, length, width), where the heads are side by side.
_BATCH_FIRST, _SEQUENCE_FIRST = (0, 2, 1, 3), (2, 0, 1, 3)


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
    batched = inputs[0]._layout.ndim == 3
    _check_inputs(inputs, heads, batch_axis=0 if batch_first else 1)
    if is_causal and mask is None:
        raise DomainError("is_causal only says that attn_mask is the causal mask, so pass that too")
    order = _BATCH_FIRST if batch_first or not batched else _SEQUENCE_FIRST
    query, key, value = _project(inputs, projections, heads, order)
    if static[0] is not None:
        key = _static(static[0], key)
    if static[1] is not None:
        value = _static(static[1], value)
    batch, _, length, width = query._layout.shape
    mask = _joined_masks(mask, padding_mask, batched, (batch, heads, length, key._layout.shape[2]), query.dtype)
    if projections.extra_key is not None and projections.extra_value is not None:
        key, value, mask = _extended(key, value, mask, projections.extra_key, projections.extra_value)
    if add_zero:
        key, value, mask = _extended(key, value, mask, *[query.new_zeros(heads * width)] * 2)

    weights = None
    if need_weights:
        scores = (query * math.sqrt(1 / width)) @ key.transpose(2, 3)
        weights = dropout((scores if mask is None else scores + _additive(mask, query.dtype)).softmax(-1), dropout_p)
        mixed = weights @ value
        weights = weights.mean(1) if average else weights
    else:
        causal = is_causal and padding_mask is None
        mixed = attended(query, key, value, None if causal else mask, True, causal, dropout_p, None, order)

    merged = _merged(mixed, order, (*inputs[0]._layout.shape[:-1], heads * width))
    output = linear(merged, projections.outward, projections.outward_bias)
    if not batched:
        return output, None if weights is None else weights.squeeze(0)
    if batch_first and generic(batch) > 1 and generic(length) > 1:
        # PyTorch's is sequence-first in memory, and a dropout after it draws in the order of memory.
        size = output._layout.shape[2]
        output = clone_as(output, (size, batch * size, 1))
    return output, weights


def _check_inputs(inputs: Triple, heads: int, batch_axis: int) -> None:
    query, key, value = inputs[0]._layout, inputs[1]._layout, inputs[2]._layout
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
        problem = "must all have 3 dimensions, or all 2"
    elif key.shape[:-1] != value.shape[:-1] or (query.ndim == 3 and query.shape[batch_axis] != key.shape[batch_axis]):
        problem = "must have one batch size, and the last two one length"
    elif query.shape[-1] % heads:
        problem = f"must have a width that {heads} heads can share"
    else:
        return
    raise ConsistencyError(f"query, key and value {problem}, got {query.shape}, {key.shape}, {value.shape}")


@view("_split_heads(Tensor(a -> *) self, int parts, int heads, int[] order) -> Tensor(a)[]")
def _split_heads(x: Layout, parts: int, heads: int, order: Shape) -> list[Window]:
    """Each of some projections that lie side by side, as (batch, heads, length, width)."""
    width, rest = divmod(x.shape[-1], parts * heads)
    if rest:
        raise ShapeError(f"projections of shape {x.shape} cannot be split into {parts} times {heads} heads")
    outer = list(zip(x.shape, x.strides, strict=True))[:-1] if x.ndim == 3 else [(1, 0), (x.shape[0], x.strides[0])]
    (batch, batch_step), (length, length_step) = outer if order == _BATCH_FIRST else outer[::-1]
    step = x.strides[-1]
    shape, strides = (batch, heads, length, width), (batch_step, width * step, length_step, step)
    return [(shape, strides, part * heads * width * step) for part in range(parts)]


@_split_heads.vjp("self")
def _split_heads_vjp(grads: tuple[Tensor, ...], self_layout: Layout, parts: int, order: Shape) -> Tensor:
    *leading, width = self_layout.shape
    merged = [_merged(each, order, (*leading, width // parts)) for each in grads]
    return merged[0] if parts == 1 else cat(merged, -1)


def _merged(heads: Tensor, order: Shape, shape: Shape) -> Tensor:
    return reshape(permute(heads, order), shape)


def _project(inputs: Triple, projections: Projections, heads: int, order: Shape) -> Sequence[Tensor]:
    """Inputs that are one tensor go through one product."""
    (query, key, value), weight, bias = inputs, projections.inward, projections.inward_bias
    if isinstance(weight, Tensor) and query is key is value:
        return _split_heads(linear(query, weight, bias), 3, heads, order)
    counts = (1, 2) if isinstance(weight, Tensor) and key is value else (1, 1, 1)

    def pieces(packed: Tensor) -> Sequence[Tensor]:
        return packed.split([count * (packed.shape[0] // 3) for count in counts])

    weights = pieces(weight) if isinstance(weight, Tensor) else weight
    projected = map(linear, inputs, weights, [None] * 3 if bias is None else pieces(bias))
    return [part for each in zip(projected, counts, strict=True) for part in _split_heads(*each, heads, order)]


def _static(given: Tensor, own: Tensor) -> Tensor:
    batch, heads, _, width = own.shape
    if given.ndim != 3 or (given.shape[0], given.shape[2]) != (batch * heads, width):
        raise ConsistencyError(f"a static key or value must be ({batch * heads}, S, {width}), got {tuple(given.shape)}")
    return given.unflatten(0, (batch, heads))


def _additive(mask: Tensor, dtype: dtypes.DType) -> Tensor:
    return keep(mask, mask.new_full((), -math.inf, dtype=dtype)) if mask.dtype is dtypes.bool else mask


def _checked(mask: Tensor, name: str, dtype: dtypes.DType) -> Tensor:
    if mask.dtype is dtypes.bool:
        return mask
    if not mask.dtype.is_floating_point:
        raise ConsistencyError(f"{name} must be bool or floating-point, got {mask.dtype}")
    return mask.to(dtype)


def _joined_masks(
    mask: Tensor | None, padding: Tensor | None, batched: bool, shape: Shape, dtype: dtypes.DType
) -> Tensor | None:
    """Both masks as one for scores of that shape: bools that forbid, or a term to add."""
    batch, heads, queries, keys = shape
    if mask is not None:
        allowed = (queries, keys), (batch * heads, queries, keys)
        if mask._layout.shape != allowed[mask._layout.ndim != 2]:
            raise ShapeError(f"attn_mask must have shape {allowed[0]} or {allowed[1]}, got {tuple(mask.shape)}")
        mask = _checked(mask if mask.ndim == 2 else reshape(mask, shape), "attn_mask", dtype)
    if padding is None:
        return mask
    if padding._layout.shape != (wanted := (batch, keys) if batched else (keys,)):
        raise ConsistencyError(f"key_padding_mask must have shape {wanted}, got {tuple(padding.shape)}")
    padding = _checked(reshape(padding, (batch, 1, 1, keys)), "key_padding_mask", dtype)
    if mask is None:
        return padding
    if mask.dtype is padding.dtype is dtypes.bool:
        return mask | padding
    return _additive(mask, dtype) + _additive(padding, dtype)


def _extended(
    key: Tensor, value: Tensor, mask: Tensor | None, last_key: Tensor, last_value: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """With one more position, which nothing masks."""
    batch, heads, _, width = key.shape
    key, value = (
        cat([sequence, last.reshape(heads, 1, width).expand(batch, heads, 1, width)], 2)
        for sequence, last in ((key, last_key), (value, last_value))
    )
    return key, value, None if mask is None else cat([mask, mask.new_zeros((*mask.shape[:-1], 1))], -1)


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
