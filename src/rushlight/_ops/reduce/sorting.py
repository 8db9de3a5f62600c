"""Sorting, and searching sorted sequences.

A NaN is larger than any number, and equal elements come in the order that PyTorch gives them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import Kind
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.layout import layout, wrap_dim
from rushlight._core.sizes import estimate, generic, is_at_most, upper_bound
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_not_bool
from rushlight._ops.chunks import in_chunks
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.index.along import taken_along
from rushlight._ops.operands import Operand, dtype_of, in_dtype
from rushlight._ops.reduce import tie_orders
from rushlight._ops.shape.copies import in_order_of
from rushlight._ops.shape.views import replaced, shaped

# Below this share of a row, selecting the wanted elements and sorting only those is the quicker way.
_SELECTED_SHARE = 1 / 4
# PyTorch sorts a vector of this many integers upward by radix, which is stable.
_RADIX_SIZE = 1 << 15
# Up to these, NumPy's stable sort is the quicker.
_SHORT_ROW, _FEW_ELEMENTS = 16, 1000


@primitive(
    "_ranking(Tensor self, int dim, int count, bool descending, str ties) -> Tensor",
    infer=lambda x, dim, count, *_: layout(replaced(x.shape, dim, count), dtypes.int64),
    known_as="sort, argsort or topk",
    is_exact=True,
    work=20,
)
def _ranking(x: Array, dim: int, count: int, descending: bool, ties: str) -> Array:
    """The indices of the first `count` elements in sorted order. `ties` is "stable", "sort" or "topk"."""
    moved = x.swapaxes(dim, -1)
    if ties == "stable" or not x.size or not count:
        return _stable_order(moved, descending)[..., :count].swapaxes(dim, -1)
    rows = moved.reshape(-1, moved.shape[-1])
    order = _leading(rows, count + 1, descending)
    equal = _equal_neighbours(_picked(rows, order))
    if np.count_nonzero(equal):
        tied = equal.any(1)
        keys = tie_orders.integer_keys(rows[tied], descending)
        if ties == "topk":
            order[tied, :count] = tie_orders.smallest(keys, count)
        else:
            order[tied] = tie_orders.introsort(keys, equal[tied])
    return order[:, :count].reshape(*moved.shape[:-1], count).swapaxes(dim, -1)


def _picked(rows: Array, places: Array) -> Array:
    return rows[0][places] if len(rows) == 1 else rows[np.arange(len(rows))[:, None], places]


def _equal_neighbours(rows: Array) -> Array:
    """Whether each element ties with the next."""
    equal = rows[:, 1:] == rows[:, :-1]
    if rows.dtype.kind == "f" and np.count_nonzero(missing := np.isnan(rows)):
        equal |= missing[:, 1:] & missing[:, :-1]
    return equal


def _stable_order(rows: Array, descending: bool) -> Array:
    """NumPy's unstable sorts are vectorised. With its position in its low bits, no key is equal to another."""
    length = rows.shape[-1]
    if length > _SHORT_ROW and rows.size > _FEW_ELEMENTS and rows.itemsize > 1:
        keys, bits = tie_orders.integer_keys(rows, descending), length.bit_length()
        if int(keys.max()) - int(lowest := keys.min()) < 1 << 63 - bits:
            packed = np.subtract(keys, lowest, dtype=np.int64, casting="unsafe")
            packed <<= bits
            packed |= np.arange(length)
            packed.sort()
            packed &= (1 << bits) - 1
            return packed
    if descending:
        return length - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]
    return rows.argsort(kind="stable")


def _leading(rows: Array, count: int, descending: bool) -> Array:
    """The indices of each row's first `count` elements in sorted order, with ties in any order."""
    if count < _SELECTED_SHARE * rows.shape[1]:
        places = rows.argpartition(-count)[:, -count:] if descending else rows.argpartition(count - 1)[:, :count]
        order = _picked(places, _picked(rows, places).argsort())
    else:
        order = rows.argsort()
    return (order[:, ::-1] if descending else order)[:, :count]


def _order(x: Tensor, dim: int, count: int | None, descending: bool, ties: str) -> Tensor:
    dim = wrap_dim(dim, x.ndim)
    if not x.ndim:
        return x.new_zeros((), dtype=dtypes.int64)
    size = x._layout.shape[dim]
    by_radix = x.ndim == 1 and x.dtype._kind is Kind.INTEGER and not descending
    if (
        ties == "sort" and by_radix and generic(size) is not size and upper_bound(size) >= _RADIX_SIZE
    ):  # one graph for both
        stable, unstable = (_ranking.apply((x, dim, size, False, each)) for each in ("stable", ties))
        return stable.where(x.new_full((), size, dtype=dtypes.int64) >= _RADIX_SIZE, unstable)
    if ties == "sort" and (is_at_most(size, tie_orders.SHORT_SORT) or (by_radix and size >= _RADIX_SIZE)):
        ties = "stable"
    return _ranking.apply((x, dim, size if count is None else count, descending, ties))


def _ranked(x: Tensor, dim: int, count: int | None, descending: bool, ties: str) -> tuple[Tensor, Tensor]:
    order = _order(x, dim, count, descending, ties)
    return taken_along(x, dim % x.ndim, order) if x.ndim else x.clone(), order


@composite(
    "sort(Tensor self, int dim=-1, bool descending=False, *, bool? stable=None) -> (Tensor values, Tensor indices)"
)
def sort(x: Tensor, dim: int, descending: bool, stable: bool | None) -> Any:
    """The elements in order along a dimension, and where each came from. Equal ones keep their order if `stable`."""
    return tuple(in_order_of(each, x) for each in _ranked(x, dim, None, descending, "stable" if stable else "sort"))


@composite("argsort(Tensor self, int dim=-1, bool descending=False, *, bool stable=False) -> Tensor")
def argsort(x: Tensor, dim: int, descending: bool, stable: bool) -> Tensor:
    """The indices that sort a dimension. Equal elements keep their order if `stable`."""
    return in_order_of(_order(x, dim, None, descending, "stable" if stable else "sort"), x)


@composite("msort(Tensor self) -> Tensor")
def msort(x: Tensor) -> Tensor:
    """The elements in order along the first dimension."""
    return sorted_values(x, 0)


def sorted_values(x: Tensor, dim: int) -> Tensor:
    """The order of ties shows only in the gradient, so without one the quicker order will do."""
    return _ranked(x, dim, None, False, "sort" if x.requires_grad else "stable")[0]


@composite(
    "topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, Tensor indices)"
)
def topk(x: Tensor, count: int, dim: int, largest: bool, in_order: bool) -> Any:
    """The `k` largest or smallest elements along a dimension, in order, and their indices."""
    size = x.size(dim) if x.ndim else 1
    if not 0 <= count <= size:
        raise ShapeError(f"k must be in [0, {size}], got {count}")
    check_not_bool(x.dtype)
    return _ranked(x, dim, count, largest, "topk")


# Up to this many pairs, or this many members, comparing each element with each member beats sorting the members.
_FEW_PAIRS, _FEW_MEMBERS = 1 << 14, 8


@primitive(
    "_insertion_points(Tensor sequences, Tensor values, bool right) -> Tensor",
    infer=lambda _, values, right: layout(values.shape, dtypes.int64),
    is_exact=True,
    work=20,
)
def insertion_points(sequences: Array, values: Array, right: bool) -> Array:
    """The two have one dtype, and one shape but for the last dimension."""
    # NumPy's search is a plain bisection only for one sequence that is in order and has no NaN.
    if sequences.ndim == 1 and len(sequences) > 1 and (sequences[1:] >= sequences[:-1]).all():
        return sequences.searchsorted(values, "right" if right else "left")
    return insertion_points._run_decomposition(sequences, values, right)


@insertion_points.decomposes
def _bisected(sequences: Tensor, values: Tensor, right: bool) -> Tensor:
    size = sequences.shape[-1]
    starts = values.new_zeros(values.shape, dtype=dtypes.int64)
    stops = starts + size
    for _ in range(upper_bound(size).bit_length()):
        middles = (starts + stops) >> 1
        probes = taken_along(sequences, sequences.ndim - 1, middles.clamp_max(size - 1))
        is_before = (probes > values if right else probes >= values) | (starts == stops)
        starts, stops = starts.where(is_before, middles + 1), middles.where(is_before, stops)
    return starts


@composite(
    "searchsorted(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, bool right=False, str? side=None, "
    "Tensor? sorter=None) -> Tensor",
    numbers=["self"],
)
def searchsorted(
    sequences: Tensor, values: Operand, out_int32: bool, right: bool, side: str | None, sorter: Tensor | None
) -> Tensor:
    """Where each value would go in the sorted last dimension: before its equals, or after them if `right`."""
    if side not in (None, "left", "right") or (side == "left" and right):
        raise DomainError(f'side must be "left" or "right" and agree with right={right}, got {side!r}')
    dtype = dtype_of(sequences, values)
    sequences, values = in_dtype(sequences, dtype).detach(), in_dtype(values, dtype).detach()
    shape, wanted = sequences._layout.shape, values._layout.shape
    if not shape or (len(shape) > 1 and shape[:-1] != wanted[:-1]):
        raise ShapeError(f"expected one sequence, or one for each row of values, got shapes {shape} and {wanted}")
    if sorter is not None:
        if sorter.shape != shape:
            raise ShapeError(f"sorter must have the sequence's shape {shape}, got {sorter._layout.shape}")
        sequences = sequences.gather(-1, sorter).view(shape)
    points = insertion_points(sequences, values.flatten() if len(shape) == 1 else values, right or side == "right")
    return shaped(in_dtype(points, dtypes.int32 if out_int32 else dtypes.int64), wanted)


@composite(
    "bucketize(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor",
    numbers=["self"],
    variants="function",
)
def bucketize(values: Operand, boundaries: Tensor, out_int32: bool, right: bool) -> Tensor:
    """How many of the sorted boundaries are below each value, or if `right`, not above it."""
    if boundaries.ndim != 1:
        raise ShapeError(f"the boundaries must be a vector, got shape {boundaries._layout.shape}")
    return searchsorted.function(boundaries, values, out_int32, right, None, None)


@composite(
    "isin(Tensor elements, Tensor test_elements, *, bool assume_unique=False, bool invert=False) -> Tensor",
    numbers=True,
)
def isin(elements: Operand, members: Operand, assume_unique: bool, invert: bool) -> Tensor:
    """Whether each element is among `test_elements`."""
    dtype = dtype_of(elements, members)
    check_not_bool(dtype)
    elements, members = in_dtype(elements, dtype).detach(), in_dtype(members, dtype).detach().flatten()
    flat, count = elements.flatten(), members.shape[0]
    is_few = generic(count) is not count or count <= _FEW_MEMBERS or count * estimate(flat.shape[0]) <= _FEW_PAIRS
    if not is_few:
        if dtype.is_floating_point:  # a NaN equals nothing, and would mislead the search
            members = members.where(members == members, members.nanmedian())
        members = sorted_values(members, 0)

    def search(start: int, length: int) -> Tensor:
        sought = flat.narrow(0, start, length)
        if is_few:
            found = (members.unsqueeze(1) == sought).any(0)
        else:
            found = _gather(members, (insertion_points(members, sought, False).clamp_max(count - 1),)) == sought
        return ~found if invert else found

    return shaped(in_chunks(search, flat.shape[0]), elements._layout.shape)
