"""The ops that become routines of attention, and the sizes at which those beat separate products."""

from __future__ import annotations

import itertools
import math
from typing import Any

from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.op import KernelOp
from rushlight._core.schema import Schema
from rushlight._core.sizes import estimate, lower_bound, upper_bound
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Node
from rushlight._ops.nn.attention import _attention, _attention_backward, after_dropout
from rushlight._ops.nn.softmax import softmax_along, softmax_backward
from rushlight._ops.pointwise.selection import keep, select

FEW_QUERIES, FEW_KEYS = 12, 32
"""So few queries would leave lanes idle, and so few keys not repay transposing. Their scores take little memory."""
KEYS_PER_QUERY, MOST_DECODED = 8, 1024
"""Few queries as a rule, with this many keys for each, are being decoded. Unless there may be very many of them."""
LONE_SCORES = 1 << 20
"""Threads share a lone head's routines poorly, which is worth it only to save the memory of more scores than this."""

_OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? mask, Tensor? kept"
_SETTINGS = "bool forbids, float fill, float scale, float boost"


def _weights(query: Tensor, key: Tensor, bias: Any, mask: Any, forbids: bool, fill: float, scale: float) -> Tensor:
    scores = query @ key.mT * scale
    scores = scores if bias is None else scores + bias
    return softmax_along(scores if mask is None else select(mask == forbids, fill, scores), (scores.ndim - 1,))


def _forward(query: Tensor, key: Tensor, value: Tensor, bias: Any, mask: Any, kept: Any, *settings: Any) -> Tensor:
    return after_dropout(_weights(query, key, bias, mask, *settings[:3]), kept, settings[3]) @ value


def _backward(grad: Tensor, query: Tensor, key: Tensor, value: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    bias, mask, kept, forbids, fill, scale, boost, needs = rest
    weights = _weights(query, key, bias, mask, forbids, fill, scale)
    slopes = softmax_backward(after_dropout(grad @ value.mT, kept, boost), weights, (weights.ndim - 1,))
    slopes = (slopes if mask is None else keep(mask != forbids, slopes)) * scale
    found = slopes @ key, slopes.mT @ query, after_dropout(weights, kept, boost).mT @ grad
    return tuple(itertools.compress(found, needs))


def _infer(query: Layout, key: Layout, value: Layout, *_: Any) -> Layout:
    return layout((*query.shape[:-1], value.shape[-1]), query.dtype)


plain_attention = KernelOp(
    Schema.parse(f"_plain_attention({_OPERANDS}, {_SETTINGS}) -> Tensor"),
    _infer,
    None,
    "Attention with a plain softmax, and with `fill` in place of the scores where the mask equals `forbids`.",
    {"decomposition": _forward},
)
plain_attention_backward = KernelOp(
    Schema.parse(f"_plain_attention_backward(Tensor grad, {_OPERANDS}, {_SETTINGS}, bool[] needs) -> Tensor[]"),
    lambda grad, *args: tuple(itertools.compress(args[:3], args[-1])),
    None,
    "The gradients of those of the query, the key and the value that need one.",
    {"decomposition": _backward},
)


def is_one_routine(node: Node) -> bool:
    """Whether the node is attention that is not to be decomposed."""
    if node.op is _attention:
        return suits_routine(node.args[0].shape, node.args[2].shape)
    if node.op is _attention_backward:
        needs_mask = node.args[-1][3]
        return not needs_mask and suits_routine(node.args[1].shape, node.args[3].shape)
    return node.op in (plain_attention, plain_attention_backward)


def suits_routine(query: Shape, value: Shape) -> bool:
    *batch, queries, width = query
    keys, value_width = value[-2:]
    if min(lower_bound(width), lower_bound(value_width), *map(upper_bound, batch)) < 1:
        return False
    if estimate(math.prod(batch)) == 1 and upper_bound(queries * keys) <= LONE_SCORES:
        return False
    is_decoding = estimate(queries) <= min(FEW_QUERIES, estimate(keys) // KEYS_PER_QUERY)
    return upper_bound(queries) > (MOST_DECODED if is_decoding else FEW_QUERIES) and upper_bound(keys) > FEW_KEYS
