"""Reading and writing whole slices of one dimension, at int64 indices that are known to be in range.

These are `_gather` and `_scatter` with that dimension first, which would take several ops. If one `wraps`, -1 is the
last slice. The index is a vector, unless the dimension is the first.
"""

from __future__ import annotations

from typing import Any

from rushlight._core.declare import primitive
from rushlight._core.errors import ShapeError
from rushlight._core.layout import Layout, layout
from rushlight._core.mutation import InPlace
from rushlight._core.schema import Schema
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.checks import check_same_dtype, from_front
from rushlight._ops.gather_scatter import _gather, _overwrite, _put, _scatter
from rushlight._ops.index.along import taken_along
from rushlight._ops.shape.views import expanded, first, inverse, permuted, row_major

_PLACES = "Tensor self, int dim, Tensor index, bool wraps"
_PUTTING = f"{_PLACES}, Tensor source, bool accumulate"


def _infer_take(x: Layout, dim: int, index: Layout, wraps: bool) -> Layout:
    return layout(x.shape[:dim] + index.shape + x.shape[dim + 1 :], x.dtype)


@primitive(f"_take_slices({_PLACES}) -> Tensor", infer=_infer_take, moves_only=True, takes_complex=True)
def take_slices(x: Array, dim: int, index: Array, wraps: bool) -> Array:
    if x.flags.c_contiguous and x.flags.aligned:  # or `take` copies it all
        return x.take(index, dim)
    key: Any = (*[slice(None)] * dim, index)
    return x[key]


@take_slices.decomposes
def _take_in_ops(x: Tensor, dim: int, index: Tensor, wraps: bool) -> Tensor:
    index = from_front(index, x._layout.shape[dim]) if wraps else index
    if not dim:
        return _gather.apply((x, (index,)))
    return taken_along(x, dim, expanded(index, x._layout.shape[:dim] + index._layout.shape))


def _infer_put(x: Layout, dim: int, index: Layout, wraps: bool, source: Layout, accumulate: bool) -> Layout:
    check_same_dtype("the tensor and the values", x, source)
    if source.shape != (wanted := x.shape[:dim] + index.shape + x.shape[dim + 1 :]):
        raise ShapeError(f"expected values of shape {wanted} for {index.numel} indices, got {source.shape}")
    return layout(x.shape, x.dtype)


def _overwrite_slices(base: Array, dim: int, index: Array, wraps: bool, source: Array, accumulate: bool) -> bool:
    return _overwrite(base.swapaxes(0, dim), (index,), source.swapaxes(0, dim), accumulate)


def _put_in_place(base: Tensor, dim: int, index: Tensor, wraps: bool, source: Tensor, accumulate: bool) -> bool:
    if index._array is None or source._array is None:  # on another device
        return False
    _infer_put(base._layout, dim, index._layout, wraps, source._layout, accumulate)
    return _overwrite_slices(base._array, dim, index._array, wraps, source._array, accumulate)


@primitive(
    f"_put_slices({_PUTTING}) -> Tensor",
    infer=_infer_put,
    vjp={"source": lambda grad, dim, index, wraps: take_slices.apply((grad, dim, index, wraps))},
    takes_complex=True,
    widens_halves=False,
    overwriting_kernel=_overwrite_slices,
    inplace_kernel=_put_in_place,
    work=lambda base, dim, index, wraps, source, _: base.numel + 4 * source.numel,
)
def put_slices(base: Array, dim: int, index: Array, wraps: bool, source: Array, accumulate: bool) -> Array:
    result = base.swapaxes(0, dim).copy()
    _put(result, (index,), source.swapaxes(0, dim), accumulate)
    return result.swapaxes(0, dim)


@put_slices.decomposes
def _put_in_ops(base: Tensor, dim: int, index: Tensor, wraps: bool, source: Tensor, accumulate: bool) -> Tensor:
    index = from_front(index, base._layout.shape[dim]) if wraps else index
    if not dim:
        return _scatter.apply((base, (index,), source, accumulate))
    order = first(dim, base._layout.ndim)
    result = _scatter.apply((permuted(base, order), (index,), permuted(source, order), accumulate))
    return row_major(permuted(result, inverse(order)))


@take_slices.vjp("self")
def _take_vjp(grad: Tensor, self_layout: Layout, dim: int, index: Tensor, wraps: bool) -> Tensor:
    return put_slices.apply((full.apply((self_layout.shape, 0, grad.dtype)), dim, index, wraps, grad, True))


@put_slices.vjp("self")
def _put_vjp(grad: Tensor, dim: int, index: Tensor, wraps: bool, source_layout: Layout, accumulate: bool) -> Tensor:
    if accumulate:
        return grad
    return put_slices.apply((grad, dim, index, wraps, full.apply((source_layout.shape, 0, grad.dtype)), False))


put_slices_in_place = InPlace(Schema.parse(f"_put_slices_({_PUTTING}) -> Tensor"), put_slices)
