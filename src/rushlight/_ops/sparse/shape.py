"""Transposing, selecting from and joining sparse tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from rushlight._core.errors import BoundsError, ShapeError
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.sparse import SparseForm
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import positions
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.shape.padding import constant_pad
from rushlight._ops.shape.views import inverse, replaced
from rushlight._ops.sparse.duplicates import numbering
from rushlight._ops.sparse.entries import (
    COO,
    CSC,
    CSR,
    assemble,
    become,
    compressed,
    coo,
    coordinates_of,
    expanded_offsets,
    form_of,
    indices_of,
    sparse_dim_of,
    unmasked,
    values_of,
    with_values,
)
from rushlight._ops.sparse.rules import rule, unsupported


@unmasked("_permute(Tensor self, int[] dims) -> Tensor", self=lambda grad, dims: grad.permute(inverse(dims)))
def _permuted(x: Tensor, dims: Shape) -> Tensor:
    count, shape = sparse_dim_of(x), tuple([x.shape[dim] for dim in dims])
    if any(dim >= count for dim in dims[:count]):
        raise unsupported("exchanging a sparse dimension and a dense one", x)
    values = values_of(x).permute(0, *[dim - count + 1 for dim in dims[count:]])
    if dims[:count] == tuple(range(count)):
        return with_values(x, values)
    if x.layout is COO:
        return coo(cat([coordinates_of(x)[dim : dim + 1] for dim in dims[:count]]), values, shape)
    return assemble(values, indices_of(x), SparseForm(CSC if x.layout is CSR else CSR, shape, True))


@rule("permute")
def _permute(x: Tensor, dims: Shape) -> Tensor:
    order = tuple([wrap_dim(dim, x.ndim) for dim in dims])
    if sorted(order) != list(range(x.ndim)):
        raise ShapeError(f"expected each of {x.ndim} dimensions once, got {dims}")
    return _permuted(x, order)


@rule("transpose.int", "swapaxes")
def _transpose(x: Tensor, first: int, second: int) -> Tensor:
    first, second = wrap_dim(first, x.ndim), wrap_dim(second, x.ndim)
    return _permuted(x, tuple([{first: second, second: first}.get(dim, dim) for dim in range(x.ndim)]))


@rule("t")
def _t(x: Tensor) -> Tensor:
    if x.ndim > 2:
        raise ShapeError(f"expected at most 2 dimensions, got shape {tuple(x.shape)}")
    return _transpose(x, 0, -1)


rule("t_")(lambda x: become(x, _t(x)))
rule("transpose_")(lambda x, first, second: become(x, _transpose(x, first, second)))


@rule("unsqueeze")
def _unsqueeze(x: Tensor, dim: int) -> Tensor:
    dim, rows = wrap_dim(dim, x.ndim + 1), coordinates_of(x)
    if dim > len(rows):
        return with_values(x, values_of(x).unsqueeze(dim - len(rows) + 1))
    rows = cat((rows[:dim], rows.new_zeros(1, rows.shape[1]), rows[dim:]))
    return coo(rows, values_of(x), (*x.shape[:dim], 1, *x.shape[dim:]))


def matches(keys: Tensor, limit: int, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Each pair of a position among `wanted` and one among `keys` that hold the same, which is below `limit`."""
    order, offsets = keys.argsort(stable=True), compressed(keys, limit)
    starts = _gather(offsets, (wanted,))
    counts = _gather(offsets, (wanted + 1,)) - starts
    ends = constant_pad(counts.cumsum(0), (1, 0))
    owners = expanded_offsets(ends, int(ends[-1]))
    return owners, _gather(order, (_gather(starts - ends[:-1], (owners,)) + numbering(owners),))


def _with_row(coordinates: Tensor, dim: int, row: Tensor) -> Tensor:
    return cat((coordinates[:dim], row[None], coordinates[dim + 1 :]))


@rule("index_select")
def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    if index.layout is not index.layout.strided or index.ndim > 1:
        raise BoundsError(f"the index must be a dense vector, got {index.layout} of shape {tuple(index.shape)}")
    dim, rows = wrap_dim(dim, x.ndim), coordinates_of(x)
    if dim >= len(rows):
        return with_values(x, values_of(x).index_select(dim - len(rows) + 1, index))
    places, entries = matches(rows[dim], x.shape[dim], positions(index.flatten(), dim, x.shape[dim], wraps=True))
    rows = _with_row(rows.index_select(1, entries), dim, places)
    return coo(rows, _gather(values_of(x), (entries,)), replaced(x._layout.shape, dim, index.numel()))


@rule("narrow_copy")
def _narrow(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    dim, rows = wrap_dim(dim, x.ndim), coordinates_of(x)
    if not 0 <= start <= start + length <= x.shape[dim]:
        raise BoundsError(f"{length} elements from {start} do not fit in dimension {dim} with size {x.shape[dim]}")
    if dim >= len(rows):
        return with_values(x, values_of(x).narrow_copy(dim - len(rows) + 1, start, length))
    (entries,) = ((rows[dim] >= start) & (rows[dim] < start + length)).nonzero(as_tuple=True)
    rows, is_coalesced = rows.index_select(1, entries), form_of(x).is_coalesced and x.layout is not CSC
    rows = _with_row(rows, dim, rows[dim] - start)
    return coo(rows, _gather(values_of(x), (entries,)), replaced(x._layout.shape, dim, length), is_coalesced)


@rule("select.int")
def _select(x: Tensor, dim: int, index: int) -> Tensor:
    dim, count = wrap_dim(dim, x.ndim), sparse_dim_of(x)
    if not -x.size(dim) <= index < x.size(dim):
        raise BoundsError(f"index {index} is out of bounds for dimension {dim} with size {x.size(dim)}")
    if dim >= count:
        return with_values(x, values_of(x).select(dim - count + 1, index))
    x = _narrow(x, dim, index % x.shape[dim], 1)
    if count == 1:
        return values_of(x).sum(0, dtype=x.dtype)
    rows = coordinates_of(x)
    return coo(
        cat((rows[:dim], rows[dim + 1 :])), values_of(x), x.shape[:dim] + x.shape[dim + 1 :], form_of(x).is_coalesced
    )


rule("unbind.int")(lambda x, dim: tuple([_select(x, dim, index) for index in range(x.size(dim))]))


@rule("_slice")
def _item(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    """Square brackets, which take only integers, None and whole dimensions."""
    dim = 0
    for position, item in enumerate(key):
        if type(item) is int:
            x = x.select(dim, item)
        elif item is ...:
            dim = x.ndim - sum(each is not None for each in key[position + 1 :])
        elif item is None or item == (None, None, None):
            x, dim = x.unsqueeze(dim) if item is None else x, dim + 1
        else:
            raise unsupported("a slice", x)
    return x


@rule("cat")
def _cat(tensors: Sequence[Tensor], dim: int) -> Tensor:
    first = tensors[0]
    if not all(each.layout is COO for each in tensors) or len(set(map(sparse_dim_of, tensors))) > 1:
        raise unsupported("joining any but COO tensors with as many sparse dimensions", *tensors)
    dim, count = wrap_dim(dim, first.ndim), sparse_dim_of(first)
    if len({replaced(each._layout.shape, dim, 0) for each in tensors}) > 1:
        raise ShapeError(f"sizes must match except at dimension {dim}, got {[tuple(each.shape) for each in tensors]}")
    *starts, total = itertools.accumulate([each.shape[dim] for each in tensors], initial=0)
    coordinates, values = [], []
    for each, start in zip(tensors, starts, strict=True):
        rows, own = coordinates_of(each), values_of(each)
        if dim < count:
            rows = _with_row(rows, dim, rows[dim] + start)
        else:
            own = constant_pad(own, (*[0, 0] * (first.ndim - dim - 1), start, total - start - each.shape[dim]))
        coordinates.append(rows)
        values.append(own)
    return coo(cat(coordinates, 1), cat(values), replaced(first._layout.shape, dim, total))


rule("stack")(lambda tensors, dim: _cat([each.unsqueeze(dim) for each in tensors], dim))
