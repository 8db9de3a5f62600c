"""Sorting. It is always stable, and a NaN is larger than any number."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import layout, wrap_dim
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.extrema import values_and_indices
from rushlight._ops.lookups import taken_along
from rushlight._ops.views import replaced

Sort, TopK = values_and_indices("Sort", __name__), values_and_indices("TopK", __name__)

# Below this share of a row, selecting the wanted elements and sorting only those is the quicker way.
_SELECTED_SHARE = 1 / 4


@primitive(
    "_ranking(Tensor self, int dim, int count, bool descending) -> Tensor",
    infer=lambda x, dim, count, _: layout(replaced(x.shape, dim, count), dtypes.int64),
)
def _ranking(x: Array, dim: int, count: int, descending: bool) -> Array:
    """The indices of the first `count` elements in sorted order."""
    rows = x.swapaxes(dim, -1)
    places = _selected(rows, count, descending) if 0 < count < _SELECTED_SHARE * rows.shape[-1] else None
    if places is None:
        return _stable_order(rows, descending)[..., :count].swapaxes(dim, -1)
    order = _stable_order(np.take_along_axis(rows, places, -1), descending)
    return np.take_along_axis(places, order, -1).swapaxes(dim, -1)


def _stable_order(rows: Array, descending: bool) -> Array:
    if descending:
        return rows.shape[-1] - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]
    return rows.argsort(kind="stable")


def _selected(rows: Array, count: int, descending: bool) -> Array | None:
    """Where each row's first `count` elements are, unless a tie or a NaN makes that a matter of order."""
    rank = -count if descending else count - 1
    last = np.partition(rows, rank)[..., rank, None]
    wanted = ~(rows < last) if descending else rows <= last
    if (np.count_nonzero(wanted, -1) != count).any():
        return None
    return (np.flatnonzero(wanted) % rows.shape[-1]).reshape(*rows.shape[:-1], count)


def _order(x: Tensor, dim: int, count: int | None, descending: bool) -> Tensor:
    dim = wrap_dim(dim, x.ndim)
    if not x.ndim:
        return x.new_zeros((), dtype=dtypes.int64)
    return _ranking.apply((x, dim, x.shape[dim] if count is None else count, descending))


def _ranked(x: Tensor, dim: int, count: int | None, descending: bool) -> tuple[Tensor, Tensor]:
    order = _order(x, dim, count, descending)
    return taken_along(x, dim % x.ndim, order) if x.ndim else x.clone(), order


@composite(
    "sort(Tensor self, int dim=-1, bool descending=False, *, bool? stable=None) -> (Tensor values, Tensor indices)"
)
def sort(x: Tensor, dim: int, descending: bool, stable: bool | None) -> Any:
    """The elements in order along a dimension, and where each came from. Equal ones keep their order."""
    return Sort(*_ranked(x, dim, None, descending))


@composite("argsort(Tensor self, int dim=-1, bool descending=False, *, bool stable=False) -> Tensor")
def argsort(x: Tensor, dim: int, descending: bool, stable: bool) -> Tensor:
    """The indices that sort a dimension. Equal elements keep their order."""
    return _order(x, dim, None, descending)


@composite(
    "topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, Tensor indices)"
)
def topk(x: Tensor, count: int, dim: int, largest: bool, in_order: bool) -> Any:
    """The `k` largest or smallest elements along a dimension, and their indices: the start of what `sort` gives."""
    size = x.size(dim) if x.ndim else 1
    if not 0 <= count <= size:
        raise ShapeError(f"k must be in [0, {size}], got {count}")
    if x.dtype is dtypes.bool:
        raise DTypeError("expected integers or floats, got torch.bool")
    return TopK(*_ranked(x, dim, count, largest))
