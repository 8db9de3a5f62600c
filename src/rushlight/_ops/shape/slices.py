"""Views of some of a tensor's elements, and the matrices that are made of diagonals."""

from __future__ import annotations

import functools

from rushlight._core import dtypes
from rushlight._core.declare import composite, view
from rushlight._core.errors import BoundsError, ShapeError
from rushlight._core.layout import Layout, wrap_dim
from rushlight._core.mutation import copy_into
from rushlight._core.op import Op, Window
from rushlight._core.promotion import promote_types
from rushlight._core.registry import top_level
from rushlight._core.sizes import generic, maximum, minimum
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.shape.cat_split import Tensors
from rushlight._ops.shape.views import (
    _extended,
    axes,
    distinct_dims,
    existing_dim,
    replaced,
)


def spread(grad: Tensor, source: Layout, op: Op, *attributes: object) -> Tensor:
    """The gradient of a view that takes each element at most once: zeros, with `grad` in the same view of them."""
    whole = grad.new_zeros(source.shape)
    copy_into.apply((op.apply((whole, *attributes)), grad))
    return whole


def position(index: int, dim: int, size: int) -> int:
    """An index counted from the front."""
    if not -size <= index < size:
        raise BoundsError(f"index {index} is out of bounds for dimension {dim} with size {size}")
    return index + size if index < 0 else index


@view("select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)")
def select(x: Layout, dim: int, index: int) -> Window:
    """The slice at one index of a dimension, without that dimension."""
    dim = existing_dim(x, dim, BoundsError)
    return replaced(x.shape, dim), replaced(x.strides, dim), position(index, dim, x.shape[dim]) * x.strides[dim]


select.vjp("self")(lambda grad, self_layout, dim, index: spread(grad, self_layout, select, dim, index))


@view("narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)")
def narrow(x: Layout, dim: int, start: int, length: int) -> Window:
    """`length` consecutive slices of a dimension, from `start`."""
    dim = existing_dim(x, dim)
    size = x.shape[dim]
    start = start if 0 <= start <= size else position(start, dim, size)
    if not 0 <= length <= size - start:
        raise ShapeError(f"a length of {length} from {start} does not fit in dimension {dim} with size {size}")
    return replaced(x.shape, dim, length), x.strides, start * x.strides[dim]


narrow.vjp("self")(lambda grad, self_layout, dim, start, length: spread(grad, self_layout, narrow, dim, start, length))


@view("diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)")
def diagonal(x: Layout, offset: int, dim1: int, dim2: int) -> Window:
    """The diagonal of two dimensions, as a new last one. A positive offset is above the main diagonal."""
    rows, columns = distinct_dims((dim1, dim2), x.ndim)
    row, column = max(-offset, 0), max(offset, 0)
    length = maximum(minimum(x.shape[rows] - row, x.shape[columns] - column), 0)
    shape, strides, _ = axes(x, [dim for dim in range(x.ndim) if dim not in (rows, columns)])
    start = row * x.strides[rows] + column * x.strides[columns] if generic(length) else 0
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


@composite("diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor")
def diag_embed(x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    """Matrices of zeros, over `dim1` and `dim2`, with the last dimension on a diagonal."""
    shape = list(x.shape[:-1])
    for dim in sorted(distinct_dims((dim1, dim2), x.ndim + 1)):
        shape.insert(dim, x.size(-1) + abs(offset))
    result = x.new_zeros(shape)
    result.diagonal(offset, dim1, dim2).copy_(x)
    return result


@composite("diag(Tensor self, int diagonal=0) -> Tensor")
def diag(x: Tensor, diagonal: int) -> Tensor:
    """The matrix with a vector on a diagonal, or a copy of a diagonal of a matrix."""
    if x.ndim not in (1, 2):
        raise ShapeError(f"expected a vector or a matrix, got shape {x._layout.shape}")
    return diag_embed.function(x, diagonal, 0, 1) if x.ndim == 1 else x.diagonal(diagonal).clone()


@composite("diagflat(Tensor self, int offset=0) -> Tensor")
def diagflat(x: Tensor, offset: int) -> Tensor:
    """The matrix with all the elements on a diagonal."""
    return x.flatten().diag(offset)


@composite("fill_diagonal_(Tensor(a!) self, Scalar fill_value, bool wrap=False) -> Tensor(a!)", variants="method")
def fill_diagonal_(x: Tensor, value: float, wrap: bool) -> Tensor:
    """Fill the main diagonal. With `wrap`, that of a tall matrix starts again after skipping a row."""
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ShapeError(f"expected a matrix, or more dimensions of one size, got shape {x._layout.shape}")
    for start in range(0, len(x), x.shape[1] + 1) if wrap else [0]:
        diagonal = x[start:]
        while diagonal.ndim > 1:
            diagonal = diagonal.diagonal()
        diagonal.fill_(value)
    return x


@composite("_block_diag(Tensor[] tensors) -> Tensor")
def _block_diag(tensors: Tensors) -> Tensor:
    if any(each.ndim > 2 for each in tensors):
        raise ShapeError(f"expected at most 2 dimensions, got shapes {[each._layout.shape for each in tensors]}")
    blocks = [_extended(each, 2) for each in tensors]
    dtype = functools.reduce(promote_types, [each.dtype for each in blocks] or [dtypes.get_default_dtype()])
    result = full((sum(map(len, blocks)) if blocks else 1, sum(each.shape[1] for each in blocks)), 0, dtype)
    row = column = 0
    for block in blocks:
        result[row : row + len(block), column : column + block.shape[1]] = block.to(dtype)
        row, column = row + len(block), column + block.shape[1]
    return result


@top_level
def block_diag(*tensors: Tensor) -> Tensor:
    """The matrix with these matrices along its diagonal, and zeros elsewhere."""
    return _block_diag(tensors)
