"""The primitives that read and write at run-time indices. The public ops are in `index/`."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.errors import ShapeError
from rushlight._core.layout import Layout, layout
from rushlight._core.mutation import InPlace
from rushlight._core.op import quietly
from rushlight._core.schema import Schema
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full

Indices = tuple[Tensor, ...]


def _infer_gather(source: Layout, indices: tuple[Layout, ...]) -> Layout:
    shape = indices[0].shape
    for index in indices:
        if index.shape != shape:  # which also tells a trace that sizes that vary are the same
            raise ShapeError(f"indices must have one shape, got {shape} and {index.shape}")
    return layout(shape + source.shape[len(indices) :], source.dtype)


def infer_scatter(base: Layout, indices: tuple[Layout, ...], updates: Layout, *_: object) -> Layout:
    if updates.shape != (shape := _infer_gather(base, indices).shape):
        raise ShapeError(f"expected updates of shape {shape}, got {updates.shape}")
    return layout(base.shape, base.dtype)


@primitive("_gather(Tensor self, Tensor[] indices) -> Tensor", infer=_infer_gather, moves_only=True, takes_complex=True)
def _gather(source: Array, indices: tuple[Array, ...]) -> Array:
    """`source[*indices]`, for int64 indices of one shape into the leading dimensions, known to be in range."""
    if len(indices) == 1 and source.flags.c_contiguous and source.flags.aligned:  # or `take` copies it all
        return source.take(indices[0], 0)
    return np.array(source[indices], copy=None if indices[0].ndim else True)


@_gather.vjp("self")
def _gather_vjp(grad: Tensor, self_layout: Layout, indices: Indices) -> Tensor:
    return _scatter.apply((full.apply((self_layout.shape, 0, grad.dtype)), indices, grad, True))


def _put(base: Array, indices: tuple[Array, ...], updates: Array, accumulate: bool) -> None:
    if not updates.size:
        return
    indexed, row = base.shape[: len(indices)], base.shape[len(indices) :]
    # NumPy may visit indices with several dimensions in any order.
    indices, updates = tuple([index.ravel() for index in indices]), updates.reshape(-1, *row)
    if not accumulate:
        base[indices] = updates
    elif base.itemsize <= 2 and dtypes.from_numpy(base.dtype).is_floating_point:  # only the totals are rounded
        places, ranks = np.unique(np.ravel_multi_index(indices, indexed, "wrap"), return_inverse=True)
        totals = base[rows := np.unravel_index(places, indexed)].astype(np.float32, order="C")
        _put(totals, (ranks,), updates.astype(np.float32), True)
        base[rows] = quietly(dtypes.within_range(totals, dtypes.from_numpy(base.dtype)).astype, base.dtype)
    elif base.flags.c_contiguous:  # `add.at` is quick only on single elements of a vector
        places = indices[0] if len(indices) == 1 else np.ravel_multi_index(indices, indexed)
        width, base, updates = math.prod(row), base.ravel(), updates.ravel()
        if not width % 2 and base.dtype == updates.dtype == np.float32:  # the same sums, with half as many indices
            width, base, updates = width // 2, base.view(np.complex64), updates.view(np.complex64)
        if width > 1:
            places = np.add.outer(places * width, np.arange(width)).ravel()
        np.add.at(base, places, updates)
    else:
        np.add.at(base, indices, updates)


def _overwrite(base: Array, indices: tuple[Array, ...], updates: Array, accumulate: bool) -> bool:
    *places, values = [each.copy() if np.may_share_memory(base, each) else each for each in (*indices, updates)]
    _put(base, tuple(places), values, accumulate)
    return True


def _put_in_place(base: Tensor, indices: Indices, updates: Tensor, accumulate: bool) -> bool:
    if any(each._array is None for each in (*indices, updates)):  # on another device
        return False
    return _overwrite(base._array, tuple([index._array for index in indices]), updates._array, accumulate)


@primitive(
    "_scatter(Tensor self, Tensor[] indices, Tensor updates, bool accumulate) -> Tensor",
    infer=infer_scatter,
    vjp={"updates": lambda grad, indices: _gather.apply((grad, indices))},
    takes_complex=True,
    widens_halves=False,
    overwriting_kernel=_overwrite,
    inplace_kernel=_put_in_place,
    work=lambda base, indices, updates, _: base.numel + 4 * updates.numel,
)
def _scatter(base: Array, indices: tuple[Array, ...], updates: Array, accumulate: bool) -> Array:
    """`base` with `updates` put or added where `_gather` would read them, in row-major order of the indices."""
    result = base.copy()
    _put(result, indices, updates, accumulate)
    return result


@_scatter.vjp("self")
def _scatter_vjp(grad: Tensor, indices: Indices, updates_layout: Layout, accumulate: bool) -> Tensor:
    if accumulate:
        return grad
    return _scatter.apply((grad, indices, full.apply((updates_layout.shape, 0, grad.dtype)), False))


scatter_in_place = InPlace(
    Schema.parse("_scatter_(Tensor(a!) self, Tensor[] indices, Tensor updates, bool accumulate) -> Tensor(a!)"),
    _scatter,
)
