"""Sparse linear maps along one axis, whose coefficients follow from the sizes alone.

Resizing and cutting into patches are such maps. The transpose of one is another, so their gradients gather as they
do, and nothing is scattered.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.layout import Layout, image_layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import Literal, constant
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.nn.sliding_windows import MOST_CHAINED, Slide
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.shape.views import first, inverse, permuted, replaced


class AxisMap(NamedTuple):
    """result[i] is the sum over terms t of weights[t, i] * x[sources[t, i]], for an x of `length`.

    A term of weight zero is absent, even if its element is not finite.
    """

    sources: Literal
    weights: Literal
    length: int


def axis_map(sources: Array, weights: Array, length: int) -> AxisMap:
    """A source beyond either end of the axis stands for that end."""
    sources, weights = np.broadcast_arrays(np.clip(sources, 0, max(length - 1, 0)), weights)
    return AxisMap(Literal(sources.astype(np.int64)), Literal(weights.astype(np.float64)), length)


@functools.lru_cache(maxsize=256)
def transpose_of(mapping: AxisMap) -> AxisMap:
    count = mapping.sources.array.shape[1]
    terms, results = np.nonzero(mapping.weights.array)
    pairs, pair_of_term = np.unique(mapping.sources.array[terms, results] * count + results, return_inverse=True)
    sources, results = np.divmod(pairs, max(count, 1))
    ranks = np.arange(len(pairs)) - np.searchsorted(sources, sources)
    readers, weights = np.zeros((2, ranks.max(initial=0) + 1, mapping.length))
    readers[ranks, sources] = results
    weights[ranks, sources] = np.bincount(pair_of_term, mapping.weights.array[mapping.weights.array != 0])
    return axis_map(readers, weights, count)


@functools.lru_cache(maxsize=256)
def windows_map(slide: Slide) -> AxisMap:
    """Lays out the first element of every window, then the second of every window, and so on. Padding is zeros."""
    starts = np.arange(slide.windows) * slide.stride - slide.padding
    sources = np.add.outer(np.arange(slide.taps) * slide.dilation, starts).reshape(1, -1)
    return axis_map(sources, (sources >= 0) & (sources < slide.length), slide.length)


def _infer_mapped(x: Layout, dim: int, mapping: AxisMap) -> Layout:
    return image_layout(replaced(x.shape, dim, mapping.sources.array.shape[1]), x.dtype, x.channels_last)


def _only_picks(weights: Array) -> bool:
    return bool(((weights == 0) | (weights == 1)).all())


@primitive("_map_axis(Tensor self, int dim, Any mapping) -> Tensor", infer=_infer_mapped, takes_complex=True)
def map_axis(x: Array, dim: int, mapping: AxisMap) -> Array:
    """Apply a map along a dimension, which is counted from the front."""
    if x.ndim == 4 and not x.flags.c_contiguous and (pixels := x.transpose(0, 2, 3, 1)).flags.c_contiguous:
        return map_axis.kernel(pixels, (0, 3, 1, 2)[dim], mapping).transpose(0, 3, 1, 2)
    x = np.ascontiguousarray(x)

    def term(sources: Array, weights: Array) -> Array:
        picked = x.take(sources, dim, mode="clip")
        picked.swapaxes(0, dim)[weights == 0] = 0
        if not _only_picks(weights):
            picked *= weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - dim - 1))
        return picked

    terms = map(term, mapping.sources.array, mapping.weights.array)
    total = next(terms)
    for each in terms:
        total += each
    return total


map_axis.vjp("self")(lambda grad, dim, mapping: map_axis(grad, dim, transpose_of(mapping)))


@map_axis.decomposes
def _map_axis(x: Tensor, dim: int, mapping: AxisMap) -> Tensor:
    order = first(dim, x.ndim)
    slices = permuted(x, order)

    def terms(sources: Array, weights: Array) -> Tensor:
        picked = _gather(slices, (constant(Literal(sources)),))
        weights = weights.reshape(*weights.shape, *[1] * (x.ndim - 1))
        if not _only_picks(weights):
            picked = picked * constant(Literal(weights.astype(dtypes.computed_in(x.dtype)._numpy)))
        return picked if weights.all() else keep(constant(Literal(weights != 0)), picked)

    if len(mapping.sources.array) > MOST_CHAINED:
        total = terms(mapping.sources.array, mapping.weights.array).sum(0)
    else:
        total = functools.reduce(Tensor.add, map(terms, mapping.sources.array, mapping.weights.array))
    return permuted(total.to(x.dtype), inverse(order))
