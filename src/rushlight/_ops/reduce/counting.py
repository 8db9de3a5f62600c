"""Distinct elements, and how often values occur."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import Kind
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Shape, layout
from rushlight._core.sizes import minimum
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.checks import check, check_not_negative, check_positive
from rushlight._ops.chunks import chunks
from rushlight._ops.gather_scatter import _gather, _scatter, scatter_in_place
from rushlight._ops.operands import widened
from rushlight._ops.reduce.sorting import insertion_points
from rushlight._ops.shape.cat_split import Tensors, cat
from rushlight._ops.shape.views import existing_dim, replaced, row_major, shaped
from rushlight._ops.tensor.creation import linspace


@primitive("_lexical_order(Tensor rows) -> Tensor", infer=lambda rows: layout(rows.shape[:1], dtypes.int64))
def _lexical_order(rows: Array) -> Array:
    """The indices that sort a matrix's rows as words in a dictionary."""
    return np.lexsort(rows.T[::-1]) if rows.size else np.arange(len(rows))


def _runs(x: Tensor, dim: int | None, sorts: bool, return_inverse: bool, return_counts: bool) -> Any:
    """One of each run of equal elements or slices, then the run of each, and then the runs' lengths."""
    slices = x.flatten() if dim is None else x.movedim(existing_dim(x._layout, dim), 0)
    rows = slices.detach().reshape(slices.shape[0], math.prod(slices.shape[1:]))
    if sorts:
        order = rows[:, 0].argsort(stable=True) if rows.shape[1] == 1 else _lexical_order(rows)
        rows = _gather(rows, (order,))
    begins = cat((full((minimum(rows.shape[0], 1),), True, dtypes.bool), (rows[1:] != rows[:-1]).any(1)))
    starts = begins.nonzero().view(-1)
    distinct = _gather(slices, (_gather(order, (starts,)) if sorts else starts,))
    results = [distinct if dim is None else row_major(distinct.movedim(0, dim))]
    if return_inverse:
        runs = begins.cumsum(0) - 1
        runs = _scatter(runs, (order,), runs, False) if sorts else runs
        results.append(shaped(runs, x._layout.shape) if dim is None else runs)
    if return_counts:
        results.append(cat((starts, starts.new_full((1,), rows.shape[0])))[1:] - starts)
    return tuple(results) if len(results) > 1 else results[0]


_EXTRAS = "bool return_inverse=False, bool return_counts=False, int? dim=None) -> Tensor"


@composite(f"unique(Tensor self, bool sorted=True, {_EXTRAS}")
def unique(x: Tensor, in_order: bool, return_inverse: bool, return_counts: bool, dim: int | None) -> Any:
    """The distinct elements, or slices along `dim`, in order. On request also which each one is, and their counts."""
    return _runs(x, dim, True, return_inverse, return_counts)


@composite(f"unique_consecutive(Tensor self, {_EXTRAS}")
def unique_consecutive(x: Tensor, return_inverse: bool, return_counts: bool, dim: int | None) -> Any:
    """`unique` without sorting, so that only equal neighbours are merged."""
    return _runs(x, dim, False, return_inverse, return_counts)


def _tally(bins: Tensor, size: int, weights: Tensor) -> Tensor:
    """The sum of the weights in each bin, for a vector of bins that are known to be in range."""
    totals, weights, every = weights.new_zeros(size), weights.expand(bins.shape), chunks(bins.shape[0])
    if len(every) == 1:
        return _scatter(totals, (bins.long(),), weights, True)
    for start, count in every:
        scatter_in_place(totals, (bins.narrow(0, start, count).long(),), weights.narrow(0, start, count), True)
    return totals


@composite("bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor")
def bincount(x: Tensor, weights: Tensor | None, minlength: int) -> Tensor:
    """How often each integer from 0 to the largest occurs, or the sum of its weights."""
    if x.ndim != 1 or (weights is not None and weights.shape != x.shape):
        given = "no weights" if weights is None else weights._layout
        raise ShapeError(f"expected a vector, and as many weights if any, got {x._layout} and {given}")
    check_not_negative("minlength", minlength)
    if not len(x):
        return full((minlength,), 0, dtypes.int64)
    if x.dtype._kind is not Kind.INTEGER:
        raise DTypeError(f"expected integers, got {x.dtype}")
    check(x >= 0, x, "the integers must not be negative, got {}", False)
    if weights is None:
        weights = full((), 1, dtypes.int64)
    elif weights.dtype is not dtypes.float32:
        weights = weights.double()
    return _tally(x, max(x.max().item() + 1, minlength), weights)


def _extent(values: Tensor, bounds: Sequence[float] | None, margin: float) -> tuple[Tensor, Tensor]:
    """The outer edges in float64: those given, or else the extremes. Equal ones are moved apart by the margin."""
    if bounds is None and values.numel():
        low, high = values.amin().double(), values.amax().double()
    else:
        low, high = (full((), each, dtypes.float64) for each in bounds or (0, 1))
    for edge in (low, high):
        check(edge.isfinite(), edge, "the range of the bins must be finite, got {}", False)
    check(low <= high, high, "the range of the bins must not end before it starts, got an end of {}", False)
    spread = (low == high) * margin
    return low - spread, high + spread


@composite("histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor")
def histc(x: Tensor, count: int, start: float, end: float) -> Tensor:
    """How many elements fall in each of equal bins from `min` to `max`, or over them all if those two are equal."""
    check_positive("the number of bins", count)
    values = widened(x.detach()).flatten()
    low, high = (edge.to(values.dtype) for edge in _extent(values, None if start == end else (start, end), 1))
    inside = (values >= low) & (values <= high)
    bins = ((values - low) * count / (high - low)).nan_to_num().where(inside, 0).long().clamp(0, count - 1)
    return _tally(bins, count, inside.long()).to(x.dtype)


def _even_edges(values: Tensor, count: int, bounds: Sequence[float] | None) -> Tensor:
    check_positive("the number of bins", count)
    low, high = _extent(values.detach(), bounds, 0.5)
    return low.lerp(high, linspace(0, 1, count + 1, dtype=dtypes.float64, device=values.device)).to(values.dtype)


def _histogram(points: Tensor, edges: Tensors, weight: Tensor | None, density: bool) -> Tensor:
    """`points` has a coordinate for each vector of edges in its last dimension."""
    widened(points)
    if any(each.dtype is not points.dtype for each in (*edges, points if weight is None else weight)):
        raise DTypeError(f"the edges and the weights must be {points.dtype} as the tensor is")
    if any(each.ndim != 1 or len(each) < 2 for each in edges):
        raise ShapeError(f"edges must be vectors of two or more, got shapes {[each._layout.shape for each in edges]}")
    if weight is not None and weight.shape != points.shape[:-1]:
        raise ShapeError(f"expected weights of shape {points._layout.shape[:-1]}, got {weight._layout.shape}")
    shape = tuple(len(each) - 1 for each in edges)
    bins, inside = full((), 0, dtypes.int64), full((), True, dtypes.bool)
    for values, each, count in zip(points.detach().reshape(-1, len(edges)).unbind(1), edges, shape, strict=True):
        inside = inside & (values >= each[0]) & (values <= each[-1])
        bins = bins * count + (insertion_points(each, values, True) - 1).clamp(0, count - 1)
    weights = inside.long() if weight is None else weight.flatten().where(inside, 0)
    totals = shaped(_tally(bins, math.prod(shape), weights).to(points.dtype), shape)
    if density:
        totals = totals / totals.sum()
        for axis, each in enumerate(edges):
            totals = totals / (each[1:] - each[:-1]).view(replaced((1,) * len(shape), axis, -1))
    return totals


_WEIGHING = "Tensor? weight=None, bool density=False"
_BINNED = "-> (Tensor hist, Tensor bin_edges)"


@composite(f"histogram.bins_tensor(Tensor self, Tensor bins, *, {_WEIGHING}) {_BINNED}")
def histogram(x: Tensor, edges: Tensor, weight: Tensor | None, density: bool) -> Any:
    """The count or weight of the elements between each two edges, and the edges. The last bin includes its end."""
    return _histogram(x.unsqueeze(-1), (edges,), weight, density), edges.clone()


@composite(f"histogram.bin_ct(Tensor self, int bins=100, *, float[]? range=None, {_WEIGHING}) {_BINNED}")
def even_histogram(x: Tensor, count: int, bounds: Sequence[float] | None, weight: Tensor | None, density: bool) -> Any:
    """The same with equal bins over a range, by default that of the elements."""
    _check_range(bounds, 1)
    return histogram.function(x, _even_edges(x, count, bounds), weight, density)


def _check_range(bounds: Sequence[float] | None, coordinates: int) -> None:
    if bounds is not None and len(bounds) != 2 * coordinates:
        raise ShapeError(f"range must have {2 * coordinates} numbers, got {bounds}")


def _check_points(points: Tensor, coordinates: int) -> None:
    if points.ndim < 2 or points.shape[-1] != coordinates:
        raise ShapeError(f"expected rows of {coordinates} coordinates, got shape {points._layout.shape}")


_GRIDDED = f"float[]? range=None, {_WEIGHING}) -> (Tensor hist, Tensor[] bin_edges)"


@composite(f"histogramdd.TensorList_bins(Tensor self, Tensor[] bins, {_GRIDDED}", variants="function")
def histogramdd(points: Tensor, edges: Tensors, bounds: Any, weight: Tensor | None, density: bool) -> Any:
    """`histogram` of points, whose coordinates are in the last dimension, with a vector of edges for each."""
    _check_points(points, len(edges))
    return _histogram(points, edges, weight, density), tuple(each.clone() for each in edges)


@composite(f"histogramdd(Tensor self, int[] bins, {_GRIDDED}", variants="function")
def even_histogramdd(points: Tensor, counts: Shape, bounds: Any, weight: Tensor | None, density: bool) -> Any:
    """The same with a number of equal bins for each coordinate. `range` has each one's start and end in turn."""
    _check_points(points, len(counts))
    _check_range(bounds, len(counts))
    edges = tuple(
        _even_edges(points[..., axis], count, bounds and bounds[2 * axis : 2 * axis + 2])
        for axis, count in enumerate(counts)
    )
    return histogramdd.function(points, edges, None, weight, density)


@composite(f"histogramdd.int_bins(Tensor self, int bins, {_GRIDDED}", variants="function")
def square_histogramdd(points: Tensor, count: int, *options: Any) -> Any:
    """The same with one number for all."""
    return even_histogramdd.function(points, (count,) * points.size(-1), *options)
