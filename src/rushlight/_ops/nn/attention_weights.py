"""The weights of attention: a softmax of masked scores, which gives zeros for a query that is allowed no key."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.sizes import generic
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.nn.softmax import softmax_slope
from rushlight._ops.operands import in_dtype, same_shape
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.reduce.reductions import _amax, _sum


@primitive("_attention_weights(Tensor scores, Tensor? bias, float scale, bool causal) -> Tensor", infer=same_shape)
def _attention_weights(scores: Array, bias: Array | None, scale: float, causal: bool) -> Array:
    """The softmax of each row of `scores * scale + bias`, or zeros if all of the row is masked."""
    return _weights_in_place(scores.copy(), bias, scale, causal)


def _weights_in_place(weights: Array, bias: Array | None, scale: float, causal: bool, first: int = 0) -> Array:
    """The rows are those of the queries from `first` on."""
    last = (weights.ndim - 1,)
    weights *= scale
    if bias is not None:
        weights += bias
    if causal:  # `fmin` passes over a NaN, and unlike `where` takes no branches
        limits = np.where(np.tri(weights.shape[-2], weights.shape[-1], first, np.bool_), math.nan, -math.inf)
        np.fmin(weights, limits.astype(weights.dtype), out=weights)
    peak = _amax.kernel(weights, last)
    attends = None if peak.item(peak.argmin()) > -math.inf else peak != -math.inf  # None if every row does
    weights -= peak if attends is None else keep.kernel(attends, peak)
    np.exp(weights, out=weights)
    shares = np.reciprocal(_sum.kernel(weights, last))
    weights *= shares if attends is None else keep.kernel(attends, shares)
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


def tensor_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, forbids: bool, causal: bool, scale: float
) -> Tensor:
    if mask is not None and mask.dtype is dtypes.bool:
        mask = keep(mask if forbids else ~mask, full((), -math.inf, query.dtype))
    bias = None if mask is None else in_dtype(mask, query.dtype)
    scores = _matmul(query, key.mT)
    return _attention_weights(scores, bias, scale, causal) if generic(scores.numel()) else scores


def array_weights(query: Array, key: Array, mask: Array | None, *rules: Any, first: int) -> Array:
    forbids, causal, scale = rules
    if mask is not None and mask.dtype == np.bool_:
        mask = keep.kernel(mask if forbids else ~mask, np.array(-math.inf, query.dtype))
    scores = _matmul.kernel(query, key.mT)
    return _weights_in_place(scores, mask, scale, causal, first) if scores.size else scores
