"""Reading and writing along one dimension: each index stands for its own position in the others.

These are `_gather` and `_scatter` at `coordinates`, which would take three ops and an array for each dimension. The
dimensions after the index's are taken whole, as there.
"""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import primitive
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.mutation import InPlace
from rushlight._core.schema import Schema
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.gather_scatter import Indices, _gather, _overwrite, _scatter
from rushlight._ops.operands import same_shape
from rushlight._ops.shape.views import expanded, replaced, shaped


def coordinate(shape: Shape, dim: int) -> Tensor:
    """The index along one dimension, ready to be broadcast to `shape`."""
    return shaped(iota.apply((shape[dim],)), replaced((1,) * len(shape), dim, shape[dim]))


def coordinates(index: Tensor, dim: int) -> Indices:
    """The full position that each element of `index` stands for: its own, but for one dimension, or one more."""
    shape, axes = index._layout.shape, range(max(index._layout.ndim, dim + 1))
    return tuple([index if axis == dim else expanded(coordinate(shape, axis), shape) for axis in axes])


def _places(index: Array, dim: int) -> tuple[Array, ...]:
    """`coordinates`, before they are broadcast."""
    places = [index] * max(index.ndim, dim + 1)
    for axis, size in enumerate(index.shape):
        if axis != dim:
            places[axis] = np.arange(size).reshape((size,) + (1,) * (index.ndim - axis - 1))
    return tuple(places)


def _whole_places(index: Array, dim: int) -> tuple[Array, ...]:
    zeros = np.zeros(index.shape, np.int64)
    return tuple([each if each is index else each + zeros for each in _places(index, dim)])


def _zeros(like: Layout) -> Tensor:
    """As a view of one, since a scatter copies its base."""
    return expanded(full.apply(((), 0, like.dtype)), like.shape)


@primitive(
    "_gather_along(Tensor self, int dim, Tensor index) -> Tensor",
    infer=lambda x, dim, index: layout(index.shape + x.shape[max(index.ndim, dim + 1) :], x.dtype),
    decomposition=lambda x, dim, index: _gather.apply((x, coordinates(index, dim))),
    moves_only=True,
    takes_complex=True,
)
def _gather_along(x: Array, dim: int, index: Array) -> Array:
    if index.ndim == x.ndim == 2 == dim + 1 and len(index) == 1:
        return x[0][index]
    is_one_vector = index.ndim == dim + 1 and index.size and not any(index.strides[:dim])
    if is_one_vector and x.flags.c_contiguous and index.shape[:dim] == x.shape[:dim]:
        return x.take(index[(0,) * dim], dim)
    return x[_places(index, dim)]


def taken_along(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """`gather`, for indices that are known to be in range. If `dim` is the last, the index may lack it."""
    if not dim and index._layout.ndim <= 1:
        return _gather.apply((x, (index,)))
    return _gather_along.apply((x, dim, index))


def _overwrite_along(base: Array, dim: int, index: Array, updates: Array, accumulate: bool) -> bool:
    return _overwrite(base, _whole_places(index, dim), updates, accumulate)


def _put_along(base: Tensor, dim: int, index: Tensor, updates: Tensor, accumulate: bool) -> bool:
    if index._array is None or updates._array is None:  # on another device
        return False
    return _overwrite_along(base._array, dim, index._array, updates._array, accumulate)


@primitive(
    "_scatter_along(Tensor self, int dim, Tensor index, Tensor updates, bool accumulate) -> Tensor",
    infer=same_shape,
    decomposition=lambda x, dim, index, *rest: _scatter.apply((x, coordinates(index, dim), *rest)),
    vjp={"updates": lambda grad, dim, index: taken_along(grad, dim, index)},
    takes_complex=True,
    widens_halves=False,
    overwriting_kernel=_overwrite_along,
    inplace_kernel=_put_along,
)
def scatter_along(base: Array, dim: int, index: Array, updates: Array, accumulate: bool) -> Array:
    return _scatter.kernel(base, _whole_places(index, dim), updates, accumulate)


@_gather_along.vjp("self")
def _gather_along_vjp(grad: Tensor, self_layout: Layout, dim: int, index: Tensor) -> Tensor:
    return scatter_along.apply((_zeros(self_layout), dim, index, grad, True))


@scatter_along.vjp("self")
def _scatter_along_vjp(grad: Tensor, dim: int, index: Tensor, updates_layout: Layout, accumulate: bool) -> Tensor:
    return grad if accumulate else scatter_along.apply((grad, dim, index, _zeros(updates_layout), False))


scatter_along_in_place = InPlace(
    Schema.parse(
        "_scatter_along_(Tensor(a!) self, int dim, Tensor index, Tensor updates, bool accumulate) -> Tensor(a!)"
    ),
    scatter_along,
)
