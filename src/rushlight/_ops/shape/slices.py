"""Views of some of a tensor's elements."""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import view
from rushlight._core.errors import BoundsError, ShapeError
from rushlight._core.layout import Layout, layout, wrap_dim
from rushlight._core.mutation import copy_into
from rushlight._core.op import Op, ViewOp, Window
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.shape.views import axes, distinct_dims, existing_dim, replaced


def spread(grad: Tensor, source: Layout, op: Op, *attributes: object) -> Tensor:
    """The gradient of a view that takes each element at most once: zeros, with `grad` in the same view of them."""
    whole = grad.new_zeros(source.shape)
    copy_into.apply((op.apply((whole, *attributes)), grad))
    return whole


def spread_array(grad: Array, source: Layout, op: ViewOp, *attributes: object) -> Array:
    """`spread` as a kernel."""
    whole = np.zeros(source.shape, grad.dtype)
    if grad.size:
        window, offset = op._placements(layout(source.shape, source.dtype), *attributes)
        np.ndarray(window.shape, grad.dtype, whole, offset * grad.itemsize, window.byte_strides)[...] = grad
    return whole


def position(index: int, dim: int, size: int) -> int:
    """An index counted from the front."""
    if not -size <= index < size:
        raise BoundsError(f"index {index} is out of bounds for dimension {dim} with size {size}")
    return index % size


@view("select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)")
def select(x: Layout, dim: int, index: int) -> Window:
    """The slice at one index of a dimension, without that dimension."""
    dim = existing_dim(x, dim, BoundsError)
    return replaced(x.shape, dim), replaced(x.strides, dim), position(index, dim, x.shape[dim]) * x.strides[dim]


select.vjp("self")(lambda grad, self_layout, dim, index: spread(grad, self_layout, select, dim, index))
select.vjp_kernel("self")(lambda grad, self_layout, dim, index: spread_array(grad, self_layout, select, dim, index))


@view("narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)")
def narrow(x: Layout, dim: int, start: int, length: int) -> Window:
    """`length` consecutive slices of a dimension, from `start`."""
    dim = existing_dim(x, dim)
    size = x.shape[dim]
    start = size if start == size else position(start, dim, size)
    if not 0 <= length <= size - start:
        raise ShapeError(f"a length of {length} from {start} does not fit in dimension {dim} with size {size}")
    return replaced(x.shape, dim, length), x.strides, start * x.strides[dim]


narrow.vjp("self")(lambda grad, self_layout, dim, start, length: spread(grad, self_layout, narrow, dim, start, length))


@view("diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)")
def diagonal(x: Layout, offset: int, dim1: int, dim2: int) -> Window:
    """The diagonal of two dimensions, as a new last one. A positive offset is above the main diagonal."""
    rows, columns = distinct_dims((dim1, dim2), x.ndim)
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(x.shape[rows] - row, x.shape[columns] - column), 0)
    shape, strides, _ = axes(x, [dim for dim in range(x.ndim) if dim not in (rows, columns)])
    start = row * x.strides[rows] + column * x.strides[columns] if length else 0
    return (*shape, length), (*strides, x.strides[rows] + x.strides[columns]), start


diagonal.vjp("self")(
    lambda grad, self_layout, offset, dim1, dim2: spread(grad, self_layout, diagonal, offset, dim1, dim2)
)


@view("unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)", variants="method")
def unfold(x: Layout, dim: int, size: int, step: int) -> Window:
    """Windows of `size` along a dimension, `step` apart. The elements of each make a new last dimension."""
    dim = wrap_dim(dim, x.ndim)
    length = x.shape[dim] if x.ndim else 1
    if not 0 <= size <= length or step < 1:
        raise ShapeError(f"expected a size in [0, {length}] and a positive step, got {size} and {step}")
    if not x.ndim:
        return (size,), (1,), 0
    count, stride = (length - size) // step + 1, x.strides[dim]
    return (*replaced(x.shape, dim, count), size), (*replaced(x.strides, dim, stride * step), stride), 0


@unfold.vjp("self")
def _unfold_vjp(grad: Tensor, self_layout: Layout, dimension: int, size: int, step: int) -> Tensor:
    if size <= step or not self_layout.ndim:
        return spread(grad, self_layout, unfold, dimension, size, step)
    dim = dimension % self_layout.ndim
    sources = iota(self_layout.shape[dim]).unfold(0, size, step).flatten()
    return grad.new_zeros(self_layout.shape).index_add(dim, sources, grad.movedim(-1, dim + 1).flatten(dim, dim + 1))
