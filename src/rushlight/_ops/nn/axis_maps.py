"""Sparse linear maps along one axis, whose coefficients follow from the sizes alone.

Resizing and cutting into patches are such maps. The transpose of one is another, so their gradients gather as they
do, and nothing is scattered.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.layout import Layout, image_layout
from rushlight._core.sizes import Dim, symbols_in
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import Literal, constant
from rushlight._ops.index.whole_slices import take_slices
from rushlight._ops.nn.sliding_windows import MOST_CHAINED, Slide
from rushlight._ops.operands import in_dtype
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.shape.views import replaced

_P = ParamSpec("_P")


class Table(NamedTuple):
    """result[i] is the sum over terms t of weights[t, i] * x[sources[t, i]], for an x of `length`.

    A term of weight zero is absent, even if its element is not finite.
    """

    sources: Array
    weights: Array
    length: int


def table(sources: Array, weights: Array, length: int) -> Table:
    """A source beyond either end of the axis stands for that end."""
    sources, weights = np.broadcast_arrays(np.clip(sources, 0, max(length - 1, 0)), weights)
    return Table(sources.astype(np.int64), weights.astype(np.float64), length)


class AxisMap(NamedTuple):
    """The name of the function that makes a map's table, and its arguments. So a map is cheap to compare and keep."""

    maker: str
    args: tuple[Any, ...]

    @property
    def table(self) -> Table:
        return _table_of(self)

    @property
    def follows_sizes(self) -> bool:
        """Whether its sizes vary, and it can serve them all with no table."""
        return self.maker in _IN_OPS and bool(symbols_in(self.args))


_MAKERS: dict[str, Callable[..., Table]] = {}
_IN_OPS: dict[str, Callable[..., Tensor]] = {}


def axis_map(make: Callable[_P, Table]) -> Callable[_P, AxisMap]:
    """Declare a kind of map by the function that makes its tables."""
    _MAKERS[make.__name__] = make
    return lambda *args, **_: AxisMap(make.__name__, args)


def for_any_size(kind: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Declare a function of a tensor, a dimension and a map's arguments that applies it with no table.

    Those arguments start with the axis's length and the result's.
    """
    return lambda function: _IN_OPS.setdefault(kind, function)


@functools.lru_cache(maxsize=512)
def _table_of(mapping: AxisMap) -> Table:
    return _MAKERS[mapping.maker](*[int(each) if type(each) is Dim else each for each in mapping.args])


@axis_map
def transpose_of(mapping: AxisMap) -> Table:
    own = mapping.table
    count = own.sources.shape[1]
    terms, results = np.nonzero(own.weights)
    pairs, pair_of_term = np.unique(own.sources[terms, results] * count + results, return_inverse=True)
    sources, results = np.divmod(pairs, max(count, 1))
    ranks = np.arange(len(pairs)) - np.searchsorted(sources, sources)
    readers, weights = np.zeros((2, ranks.max(initial=0) + 1, own.length))
    readers[ranks, sources] = results
    weights[ranks, sources] = np.bincount(pair_of_term, own.weights[own.weights != 0])
    return table(readers, weights, count)


@axis_map
def windows_map(slide: Slide) -> Table:
    """Lays out the first element of every window, then the second of every window, and so on. Padding is zeros."""
    length, windows, taps, stride, padding, dilation = map(int, slide)
    sources = np.add.outer(np.arange(taps) * dilation, np.arange(windows) * stride - padding).reshape(1, -1)
    return table(sources, (sources >= 0) & (sources < length), length)


def infer_mapped(x: Layout, dim: int, mapping: AxisMap) -> Layout:
    size = mapping.args[1] if mapping.follows_sizes else mapping.table.sources.shape[1]
    return image_layout(replaced(x.shape, dim, size), x.dtype, x.channels_last)


def _only_picks(weights: Array) -> bool:
    return bool(((weights == 0) | (weights == 1)).all())


def _work(x: Layout, dim: int, mapping: AxisMap) -> int:
    """None is saved where the terms are too many to chain, and native code would add them in another order."""
    terms = len(mapping.table.sources)
    return 3 * terms * infer_mapped(x, dim, mapping).numel if terms <= MOST_CHAINED else 0


@primitive(
    "_map_axis(Tensor self, int dim, Any mapping) -> Tensor",
    infer=infer_mapped,
    takes_complex=True,
    is_exact=True,
    work=_work,
)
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

    terms = map(term, mapping.table.sources, mapping.table.weights)
    total = next(terms)
    for each in terms:
        total += each
    return total


map_axis.vjp("self")(lambda grad, dim, mapping: map_axis(grad, dim, transpose_of(mapping)))


@map_axis.decomposes
def _map_axis(x: Tensor, dim: int, mapping: AxisMap) -> Tensor:
    if mapping.follows_sizes:
        return _IN_OPS[mapping.maker](x, dim, *mapping.args)

    def terms(sources: Array, weights: Array) -> Tensor:
        picked = in_dtype(take_slices(x, dim, constant(Literal(sources)), False), dtypes.computed_in(x.dtype))
        weights = weights.reshape(*weights.shape, *[1] * (x.ndim - dim - 1))
        if not _only_picks(weights):
            picked = picked * constant(Literal(weights.astype(picked.dtype._numpy)))
        return picked if weights.all() else keep(constant(Literal(weights != 0)), picked)

    sources, weights, _ = mapping.table
    if len(sources) > MOST_CHAINED:
        return terms(sources.ravel(), weights.ravel()).unflatten(dim, sources.shape).sum(dim).to(x.dtype)
    return functools.reduce(Tensor.add, map(terms, sources, weights)).to(x.dtype)
