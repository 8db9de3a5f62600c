"""NumPy's ways to split, stack, turn and extend tensors."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.call_hook import overridable
from rushlight._core.declare import composite, formula
from rushlight._core.errors import ArgumentError, DTypeError, ShapeError
from rushlight._core.layout import Shape, Size, broadcast_shape
from rushlight._core.promotion import promote_types
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.pointwise.operands import Operand
from rushlight._ops.shape.joining import Tensors, cat, split_with_sizes
from rushlight._ops.shape.views import distinct_dims, existing_dim, with_shape

_PIECES = "-> Tensor(a)[]"


@composite(f"tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) {_PIECES}")
def split_evenly(x: Tensor, sections: int, dim: int) -> Tensors:
    """A number of views along a dimension, of which the first may be one longer than the rest."""
    if sections < 1:
        raise ShapeError(f"the number of sections must be positive, got {sections}")
    size, longer = divmod(x.shape[existing_dim(x._layout, dim)], sections)
    return split_with_sizes(x, [size + (place < longer) for place in range(sections)], dim)


@composite(f"tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) {_PIECES}")
def split_at(x: Tensor, indices: Shape, dim: int) -> Tensors:
    """The views between each two of the indices."""
    before = (slice(None),) * existing_dim(x._layout, dim)
    return tuple(x[(*before, slice(*ends))] for ends in itertools.pairwise((0, *indices, None)))


@composite(f"tensor_split.tensor(Tensor(a -> *) self, Tensor tensor_indices_or_sections, int dim=0) {_PIECES}")
def split_by_tensor(x: Tensor, cuts: Tensor, dim: int) -> Tensors:
    """The same, with the number or the indices in a tensor."""
    if cuts.dtype is not dtypes.int64 or cuts.ndim > 1:
        raise DTypeError(f"expected a number or a vector of int64, got {cuts._layout}")
    return x.tensor_split(cuts.tolist(), dim)


def _declare_split(name: str, dim: int, fewest_dims: int) -> None:
    def axis(x: Tensor) -> int:
        if x.ndim < fewest_dims:
            raise ShapeError(f"expected at least {fewest_dims} dimensions, got shape {x._layout.shape}")
        return min(dim, x.ndim - 1)

    def evenly(x: Tensor, sections: int) -> Tensors:
        if sections > 0 and (size := x.shape[axis(x)]) % sections:
            raise ShapeError(f"a size of {size} cannot be split into {sections} equal sections")
        return split_evenly.function(x, sections, axis(x))

    def at(x: Tensor, indices: Shape) -> Tensors:
        """The views between each two of the indices."""
        return split_at.function(x, indices, axis(x))

    evenly.__doc__ = f"Equal views along dimension {dim}{', or along a vector' * (fewest_dims <= dim)}."
    composite(f"{name}.int(Tensor(a -> *) self, int sections) {_PIECES}")(evenly)
    composite(f"{name}.array(Tensor(a -> *) self, int[] indices) {_PIECES}")(at)


_declare_split("vsplit", dim=0, fewest_dims=2)
_declare_split("hsplit", dim=1, fewest_dims=1)
_declare_split("dsplit", dim=2, fewest_dims=3)


def _declare_unsafe(name: str, argument: str) -> None:
    def pieces(x: Tensor, *args: Any) -> Tensors:
        return getattr(x, name)(*args)

    pieces.__doc__ = f"The same as `{name}`."
    composite(f"unsafe_{name}(Tensor(a -> *) self, {argument}, int dim=0) {_PIECES}")(pieces)


_declare_unsafe("chunk", "int chunks")
_declare_unsafe("split", "SymInt split_size")
_declare_unsafe("split_with_sizes", "SymInt[] split_sizes")


def _extended(x: Tensor, ndim: int) -> Tensor:
    """A vector becomes a row, and a matrix gains a last dimension."""
    if not isinstance(x, Tensor):
        raise ArgumentError(f"expected tensors, got {type(x).__name__}")
    shape = (1,) * (min(ndim, 2) - x.ndim) + x._layout.shape
    return with_shape(x, shape + (1,) * (ndim - len(shape)))


def _at_least(ndim: int) -> Callable[..., Any]:
    def extend(*tensors: Any) -> Any:
        given = tensors[0] if len(tensors) == 1 else tensors
        if isinstance(given, (tuple, list)):
            return tuple(_extended(each, ndim) for each in given)
        return _extended(given, ndim)

    extend.__name__ = extend.__qualname__ = f"atleast_{ndim}d"
    extend.__doc__ = f"Each tensor, or a view of it with dimensions of size 1 added until it has {ndim}."
    return extend


@composite("dstack(Tensor[] tensors) -> Tensor")
def dstack(tensors: Tensors) -> Tensor:
    """Join tensors along their third dimension, with matrices as layers."""
    return cat.function(tuple(_extended(each, 3) for each in tensors), 2)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes would be broadcast to."""
    listed = [tuple(map(operator.index, each if isinstance(each, Sequence) else (each,))) for each in shapes]
    if any(size < 0 for shape in listed for size in shape):
        raise ShapeError(f"sizes must not be negative, got {listed}")
    return Size(broadcast_shape(*listed))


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


def block_diag(*tensors: Tensor) -> Tensor:
    """The matrix with these matrices along its diagonal, and zeros elsewhere."""
    return _block_diag(tensors)


for _function in (*map(_at_least, (1, 2, 3)), broadcast_shapes, block_diag):
    FUNCTIONS[None][_function.__name__] = overridable(_function)


@composite("diagflat(Tensor self, int offset=0) -> Tensor")
def diagflat(x: Tensor, offset: int) -> Tensor:
    """The matrix with all the elements on a diagonal."""
    return x.flatten().diag(offset)


def _flipped(x: Tensor, dim: int) -> Tensor:
    if x.ndim <= dim:
        raise ShapeError(f"expected at least {dim + 1} dimensions, got shape {x._layout.shape}")
    return x.flip(dim)


@composite("flipud(Tensor self) -> Tensor")
def flipud(x: Tensor) -> Tensor:
    """A copy with the rows in reverse order."""
    return _flipped(x, 0)


@composite("fliplr(Tensor self) -> Tensor")
def fliplr(x: Tensor) -> Tensor:
    """A copy with the columns in reverse order."""
    return _flipped(x, 1)


@composite("rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor")
def rot90(x: Tensor, turns: int, dims: Shape) -> Tensor:
    """A copy turned `k` times by a right angle, from the first of two dimensions toward the second."""
    if x.ndim < 2 or len(dims) != 2:
        raise ShapeError(f"expected two dimensions to turn in, got {dims} for shape {x._layout.shape}")
    first, second = distinct_dims(dims, x.ndim)
    flipped = x.flip([(), (second,), (first, second), (first,)][turns % 4])
    return flipped.transpose(first, second) if turns % 2 else flipped


@formula("fill(Tensor self, Tensor value) -> Tensor", numbers=["value"], variants="function")
def fill(x: Tensor, value: Operand) -> Tensor:
    """A tensor like this one with `value`, a number or a tensor with no dimensions, throughout."""
    return x.clone().fill_(value)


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
