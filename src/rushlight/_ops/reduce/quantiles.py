"""Medians, quantiles, modes and other elements that are chosen by their rank."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import layout
from rushlight._core.limits import iinfo
from rushlight._core.sizes import generic, lower_bound, minimum
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check, check_not_bool
from rushlight._ops.index.along import coordinate, taken_along
from rushlight._ops.reduce import tie_orders
from rushlight._ops.reduce.extrema import _along, _overall_extreme_vjp
from rushlight._ops.reduce.reductions import reduced, reduced_to_extreme, reduction
from rushlight._ops.reduce.sorting import sorted_values
from rushlight._ops.shape.padding import constant_pad
from rushlight._ops.shape.views import shaped

_CHOSEN = "bool keepdim=False) -> (Tensor values, Tensor indices)"


def _chosen(x: Tensor, dim: int, keepdim: bool, choose: Callable[[Tensor, int], Tensor]) -> list[Tensor]:
    """The elements at the one index along a dimension that `choose` gives, and those indices."""
    x, dim, shape = _along(x, dim, keepdim)
    reduced_to_extreme(x._layout, (dim,))
    index = choose(x.detach(), dim)
    return [shaped(taken_along(x, dim, index), shape), shaped(index, shape)]


@primitive(
    "_place_of_rank(Tensor self, int dim, int rank) -> Tensor",
    infer=lambda x, dim, _: layout(reduced(x, (dim,)).shape, dtypes.int64),
    known_as="kthvalue",
)
def _place_of_rank(x: Array, dim: int, rank: int) -> Array:
    moved = x.swapaxes(dim, -1)
    rows = moved.reshape(-1, moved.shape[-1])
    holders = rows == np.partition(rows, rank)[:, rank, None]
    places, tied = holders.argmax(1), np.count_nonzero(holders, 1) != 1
    if tied.any():
        places[tied] = tie_orders.quickselect(tie_orders.integer_keys(rows[tied], False), rank)
    return places.reshape(*moved.shape[:-1], 1).swapaxes(dim, -1)


@composite(f"kthvalue(Tensor self, SymInt k, int dim=-1, {_CHOSEN}")
def kthvalue(x: Tensor, k: int, dim: int, keepdim: bool) -> Any:
    """The kth smallest element along a dimension, counting from 1, and its index."""

    def choose(rows: Tensor, axis: int) -> Tensor:
        if not 1 <= k <= rows.shape[axis]:
            raise ShapeError(f"k must be in [1, {rows.shape[axis]}], got {k}")
        return _place_of_rank.apply((rows, axis, k - 1))

    check_not_bool(x.dtype)
    return _chosen(x, dim, keepdim, choose)


def _place_of_median(x: Tensor, dim: int, skips_nan: bool) -> Tensor:
    """NaNs are sorted last, so the first of them comes right after the numbers."""
    numbers = (x == x).sum(dim, keepdim=True)
    rank = (numbers - 1).clamp_min(0) // 2
    if not skips_nan:
        rank = rank.where(numbers == x.shape[dim], numbers)
    return taken_along(x.argsort(dim, stable=True), dim, rank)


def _middle_by_sorting(x: Tensor, skips_nan: bool) -> Tensor:
    flat = x.flatten()
    return shaped(taken_along(flat, 0, _place_of_median(flat, 0, skips_nan)), ())


@primitive(
    "_middle(Tensor self, bool skips_nan) -> Tensor",
    infer=lambda x, _: layout((), x.dtype),
    known_as="median",
    decomposition=_middle_by_sorting,
    work=0,  # selecting is quicker than sorting
)
def _middle(x: Array, skips_nan: bool) -> Array:
    numbers = np.count_nonzero(x == x)
    rank = (numbers - 1) // 2 if skips_nan or numbers == x.size else -1
    return np.partition(x, rank, None)[rank]


_middle.vjp("self")(_overall_extreme_vjp)


def _declare_median(name: str, skips_nan: bool, about_nan: str) -> None:
    def overall(x: Tensor) -> Tensor:
        check_not_bool(x.dtype)
        count, if_empty = x.numel(), math.nan if x.dtype.is_floating_point else iinfo(x.dtype).min
        if not generic(count):
            return x.new_full((), if_empty)
        if generic(count) is not count and not lower_bound(count):
            x = constant_pad(x.flatten(), (0, 1 - minimum(count, 1)), if_empty)
        return _middle.apply((x, skips_nan))

    def along(x: Tensor, dim: int, keepdim: bool) -> Any:
        """The same along a dimension, with the indices."""
        check_not_bool(x.dtype)
        return _chosen(x, dim, keepdim, lambda rows, axis: _place_of_median(rows, axis, skips_nan))

    doc = f"The middle element, or the lower of the middle two. {about_nan}"
    composite(f"{name}(Tensor self) -> Tensor", doc=doc)(overall)
    composite(f"{name}.dim(Tensor self, int dim, {_CHOSEN}")(along)


def _place_of_mode(x: Tensor, dim: int) -> Tensor:
    """The end of the first longest run of equal elements in sorted order."""
    values, order = x.sort(dim)
    places = coordinate(x._layout.shape, dim)
    run_starts = places.where(values != values.roll(1, dim), 0).cummax(dim).values
    return taken_along(order, dim, (places - run_starts).argmax(dim, keepdim=True))


@composite(f"mode(Tensor self, int dim=-1, {_CHOSEN}")
def mode(x: Tensor, dim: int, keepdim: bool) -> Any:
    """The commonest element along a dimension, or the smallest of the commonest, and an index of it."""
    return _chosen(x, dim, keepdim, _place_of_mode)


_ROUNDINGS = {"linear": "floor", "midpoint": "floor", "lower": "floor", "higher": "ceil", "nearest": "round"}


def _quantiles(
    x: Tensor, shares: Tensor, dim: int | None, keepdim: bool, interpolation: str, skips_nan: bool
) -> Tensor:
    if interpolation not in _ROUNDINGS:
        raise DomainError(f"interpolation must be one of {', '.join(_ROUNDINGS)}, got {interpolation!r}")
    if x.dtype not in (dtypes.float32, dtypes.float64) or shares.dtype is not x.dtype:
        raise DTypeError(f"the tensor and q must both be float32 or float64, got {x.dtype} and {shares.dtype}")
    if not x.numel() or shares.ndim > 1:
        raise ShapeError(f"expected elements, and a number or a vector for q, got {x._layout} and {shares._layout}")
    check((shares >= 0) & (shares <= 1), shares, "q must be in [0, 1], got {}", False)
    _, shape, size = reduction(x._layout.shape, None if dim is None else (dim,), keepdim)
    rows = sorted_values((x if dim is None else x.movedim(dim, -1)).reshape(-1, size), 1)
    numbers = (rows == rows).sum(1, keepdim=True)
    ranks = shares * (numbers - 1).clamp_min(0).to(x.dtype)
    if not skips_nan:
        ranks = ranks.masked_fill(numbers < size, size - 1)

    def at(rounding: str) -> Tensor:
        return taken_along(rows, 1, getattr(ranks, rounding)().to(dtypes.int64).clamp_max(size - 1))

    result = at(_ROUNDINGS[interpolation])
    if interpolation in ("linear", "midpoint"):
        result = result.lerp(at("ceil"), ranks - ranks.detach().floor() if interpolation == "linear" else 0.5)
    return shaped(result.t().contiguous(), shares._layout.shape + shape)


def _declare_quantile(name: str, skips_nan: bool, about_nan: str) -> None:
    def several(x: Tensor, shares: Tensor, dim: int | None, keepdim: bool, interpolation: str) -> Tensor:
        return _quantiles(x, shares, dim, keepdim, interpolation, skips_nan)

    def one(x: Tensor, share: float, *options: Any) -> Tensor:
        """The same for one number."""
        return several(x, x.new_full((), share), *options)

    doc = f"The value below which each share in `q` of the elements lies. {about_nan}"
    options = 'int? dim=None, bool keepdim=False, *, str interpolation="linear") -> Tensor'
    composite(f"{name}(Tensor self, Tensor q, {options}", doc=doc, autocast="fp32")(several)
    composite(f"{name}.scalar(Tensor self, float q, {options}", autocast="fp32")(one)


_declare_median("median", skips_nan=False, about_nan="It is NaN if any element is.")
_declare_median("nanmedian", skips_nan=True, about_nan="NaNs are left out.")
_declare_quantile("quantile", skips_nan=False, about_nan="They are NaN if any element is.")
_declare_quantile("nanquantile", skips_nan=True, about_nan="NaNs are left out.")
