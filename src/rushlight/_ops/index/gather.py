"""Reading elements at indices."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._core.declare import composite, view
from rushlight._core.errors import BoundsError, DTypeError, ShapeError, UnsupportedError
from rushlight._core.layout import Layout, Shape, broadcast_shape, wrap_dim
from rushlight._core.op import Window
from rushlight._core.sizes import generic, is_same
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import in_range, positions
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.index.along import taken_along
from rushlight._ops.index.indices import where_true
from rushlight._ops.index.whole_slices import take_slices
from rushlight._ops.shape.views import (
    at_least_vector,
    broadcast_tensors,
    expanded,
    replaced,
    shaped,
)

_INDEX_DTYPES = (dtypes.int64, dtypes.int32)


def check_index_dtype(index: Tensor) -> None:
    if index._layout.dtype not in _INDEX_DTYPES and index._layout.numel:
        raise DTypeError(f"indices must be int64 or int32, got {index.dtype}")


def index_vector(index: Tensor) -> Tensor:
    if index._layout.ndim == 1 and index._layout.dtype is dtypes.int64:
        return index
    check_index_dtype(index)
    if index.ndim > 1:
        raise BoundsError(f"the index must be a vector, got shape {index._layout.shape}")
    return at_least_vector(index)


def _check_fit(x: Layout, dim: int, index: Layout) -> None:
    for axis, size in enumerate(x.shape):
        if index.ndim != x.ndim or (axis != dim and index.shape[axis] > size):
            raise ShapeError(f"an index of shape {index.shape} must fit in shape {x.shape}, except in dimension {dim}")


def positions_along(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """The checked index of `gather` or `scatter`, for a tensor with at least one dimension.

    An expanded index is checked once. It loses the last dimensions in which it only repeats, if it spans the tensor's.
    """
    if not generic(index._layout.numel):
        return index.new_zeros((0,) * x.ndim, dtype=dtypes.int64)
    check_index_dtype(index)
    index = at_least_vector(index)
    _check_fit(x._layout, dim, index._layout)
    size = x._layout.shape[dim]
    if index._layout.contiguous:  # it may be twice as large as what it picks
        return in_range(index, dim, size, bounds=False, shares=True)
    shape = _without_repeats(x._layout, dim, index._layout)
    return expanded(in_range(_unrepeated.apply((index, len(shape))), dim, size, bounds=False), shape)


def _without_repeats(x: Layout, dim: int, index: Layout) -> Shape:
    kept = index.ndim
    while kept - 1 > dim and is_same(index.strides[kept - 1], 0) and is_same(index.shape[kept - 1], x.shape[kept - 1]):
        kept -= 1
    return index.shape[:kept]


@view("_unrepeated(Tensor(a) self, int ndim) -> Tensor(a)")
def _unrepeated(index: Layout, ndim: int) -> Window:
    """The first dimensions of an expanded tensor, with a size of 1 for those in which it repeats."""
    strides = index.strides[:ndim]
    shape = [1 if is_same(step, 0) else size for size, step in zip(index.shape, strides, strict=False)]
    return tuple(shape), strides, 0


@composite("gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor")
def gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool) -> Tensor:
    """For dim=0, out[i, j] = self[index[i, j], j], and likewise along other dimensions."""
    if sparse_grad:
        raise UnsupportedError("sparse_grad=True is not supported; the gradient is always dense")
    x, dim = at_least_vector(x), wrap_dim(dim, x._layout.ndim)
    return shaped(taken_along(x, dim, positions_along(x, dim, index)), index._layout.shape)


@composite("index_select(Tensor self, int dim, Tensor index) -> Tensor")
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices of a dimension at a vector of indices."""
    dim, index = wrap_dim(dim, x._layout.ndim), index_vector(index)
    if not x._layout.ndim:
        return shaped(index_select.function(at_least_vector(x), 0, index), ())
    return take_slices.apply((x, dim, in_range(index, dim, x._layout.shape[dim], bounds=dim == 0), False))


@composite("take(Tensor self, Tensor index) -> Tensor")
def take(x: Tensor, index: Tensor) -> Tensor:
    """The elements at indices into the flattened tensor."""
    check_index_dtype(index)
    return _gather.apply((x.flatten(), (positions(index, 0, x.numel(), wraps=True),)))


@composite("take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor")
def take_along_dim(x: Tensor, index: Tensor, dim: int | None) -> Tensor:
    """`gather` with broadcasting, as suits the result of `argsort`. With no dimension, both are flattened."""
    if dim is None:
        return gather.function(x.flatten(), 0, index.flatten(), False)
    if x.ndim != index.ndim:
        raise ShapeError(f"expected equally many dimensions, got shapes {x._layout.shape} and {index._layout.shape}")
    check_index_dtype(index)
    size, dim = x.size(dim), wrap_dim(dim, x.ndim)
    shape = broadcast_shape(replaced(x._layout.shape, dim, 1), index._layout.shape)
    places = expanded(positions(index, dim, size, wraps=True, bounds=False), shape)
    return taken_along(expanded(x, replaced(shape, dim, size)), dim, places)


@composite("masked_select(Tensor self, Tensor mask) -> Tensor")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask is true. The two are broadcast together."""
    if mask.dtype is not dtypes.bool:
        raise DTypeError(f"the mask must be a bool tensor, got {mask.dtype}")
    x, mask = broadcast_tensors(at_least_vector(x), mask)
    return _gather.apply((x, where_true.function(mask)))
