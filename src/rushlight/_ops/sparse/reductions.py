"""Sums, norms and softmax of sparse tensors."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core.dtypes import DType
from rushlight._core.errors import DomainError
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_floating
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.index.scatter import scatter_combined
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.sparse.conversions import coalesced, in_layout
from rushlight._ops.sparse.duplicates import keys_of, ranks_of, totals
from rushlight._ops.sparse.entries import coo, coordinates_of, unmasked, values_of, with_values
from rushlight._ops.sparse.rules import rule, unsupported


def sum_over(x: Tensor, dims: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """The sum, which is dense if no sparse dimension is left. Only the entries get a gradient."""
    rows, values = coordinates_of(x), values_of(x)
    count, gone = len(rows), [wrap_dim(dim, x.ndim) for dim in dims] if dims else list(range(x.ndim))
    if len(set(gone)) < len(gone):
        raise DomainError(f"a dimension appears twice in {dims}")
    dense = [dim - count + 1 for dim in gone if dim >= count]
    kept = [dim for dim in range(count) if keepdim or dim not in gone]
    if not kept:
        return values.sum((0, *dense), dtype=dtype)
    values = values.sum(dense, keepdim, dtype=dtype) if dense else values[None].sum(0, dtype=dtype)
    if len(dense) == len(gone):
        return with_values(x, values)
    rows = cat([rows[dim : dim + 1] * int(dim not in gone) for dim in kept])
    shape = (*[1 if dim in gone else x.shape[dim] for dim in kept], *values.shape[1:])
    total = coalesced(coo(rows, values, shape))
    return in_layout(total, x.layout) if keepdim else total


@unmasked("_sum(Tensor self, Any dtype) -> Tensor", self=lambda grad, self_layout: grad.expand(self_layout.shape))
def _total(x: Tensor, dtype: DType | None) -> Tensor:
    return values_of(x).sum(dtype=dtype)


@rule("sum")
def _sum(x: Tensor, dims: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    return sum_over(x, dims, keepdim, dtype) if dims or keepdim else _total(x, dtype)


@rule("norm", "norm.named")
def _norm(x: Tensor, order: Any, dims: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    order = 2 if order in (None, "fro") else order
    if dims or keepdim or isinstance(order, str) or order < 0:
        raise unsupported("any norm but that of all the elements, of an order from 0 up,", x)
    return values_of(coalesced(x)).norm(order, dtype=dtype)


@rule("any")
def _any(x: Tensor, dims: Shape | None, keepdim: bool) -> Tensor:
    if dims or keepdim:
        raise unsupported("any() along a dimension", x)
    return values_of(coalesced(x)).any()


def softmax(x: Tensor, dim: int, dtype: DType | None, logarithm: bool) -> Tensor:
    """Over the entries, as if all other elements were minus infinity."""
    x, dim = coalesced(x.to(dtype or x.dtype)), wrap_dim(dim, x.ndim)
    check_floating(x.dtype)
    rows, values = coordinates_of(x), values_of(x)
    if dim >= len(rows):
        return with_values(x, (values.log_softmax if logarithm else values.softmax)(dim - len(rows) + 1))
    others = x._layout.shape[:dim] + x._layout.shape[dim + 1 :]
    groups = ranks_of(keys_of(cat((rows[:dim], rows[dim + 1 :])), others))
    lowest = values.new_full(values.shape, -math.inf)
    shifted = values - _gather(scatter_combined(lowest, (groups,), values.detach(), "maximum", lowest), (groups,))
    powers = shifted.exp()
    return with_values(x, shifted - totals(powers, groups).log() if logarithm else powers / totals(powers, groups))
