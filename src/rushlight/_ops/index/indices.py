"""Ops that give indices, grids and combinations."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, factory, primitive
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import ArgumentError, DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.registry import top_level
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import Literal, constant, full, iota
from rushlight._ops.checks import check_not_negative
from rushlight._ops.gather_scatter import Indices, _gather, _scatter
from rushlight._ops.shape.cat_split import Tensors, stack
from rushlight._ops.shape.views import at_least_vector, replaced


@primitive("_nonzero(Tensor self) -> Tensor", infer=None, partial_infer=lambda x: ((None, x.ndim), dtypes.int64))
def _nonzero(x: Array) -> Array:
    if not x.ndim or not x.size:
        return np.argwhere(x)
    # Only on a vector of bools does NumPy search without a branch for each element.
    places = x.astype(np.bool_, copy=False).ravel().nonzero()[0]
    if x.ndim == 1:
        return places[:, None]
    result = np.empty((len(places), x.ndim), np.int64)
    for axis in range(x.ndim - 1, 0, -1):
        outer = places // x.shape[axis]
        result[:, axis], places = places - outer * x.shape[axis], outer
    result[:, 0] = places
    return result


@composite("nonzero(Tensor self, *, bool as_tuple=False) -> Tensor")
def nonzero(x: Tensor, as_tuple: bool) -> Any:
    """A row of indices for each element that is not zero, or with `as_tuple` a vector for each dimension."""
    return _nonzero(at_least_vector(x)).unbind(1) if as_tuple else _nonzero(x)


@composite("argwhere(Tensor self) -> Tensor")
def argwhere(x: Tensor) -> Tensor:
    """A row of indices for each element that is not zero."""
    return _nonzero(x)


@composite("where.condition(Tensor condition) -> Tensor[]")
def where_true(condition: Tensor) -> Indices:
    """The same as `nonzero(condition, as_tuple=True)`."""
    return nonzero.function(condition, True)


def _triangle(listed: tuple[Array, Array], rows: int, columns: int, dtype: DType | None) -> Tensor:
    if min(rows, columns) < 0:
        raise ShapeError(f"sizes must not be negative, got {rows} and {columns}")
    return constant(Literal(np.stack(listed))).to(dtype or dtypes.int64)


@factory("tril_indices(int row, int col, int offset=0) -> Tensor")
def tril_indices(rows: int, columns: int, offset: int, dtype: DType | None) -> Tensor:
    """The rows and the columns of the places on and below a diagonal of a matrix."""
    return _triangle(np.tril_indices(rows, offset, columns), rows, columns, dtype)


@factory("triu_indices(int row, int col, int offset=0) -> Tensor")
def triu_indices(rows: int, columns: int, offset: int, dtype: DType | None) -> Tensor:
    """The rows and the columns of the places on and above a diagonal of a matrix."""
    return _triangle(np.triu_indices(rows, offset, columns), rows, columns, dtype)


@composite("unravel_index(Tensor indices, int[1] shape) -> Tensor[]")
def unravel_index(indices: Tensor, shape: Shape) -> Tensors:
    """For indices into a flattened tensor of this shape, the index along each dimension."""
    if indices.dtype._kind is not Kind.INTEGER:
        raise ArgumentError(f"indices must be integers, got {indices.dtype}")
    if min(shape, default=0) < 0:
        raise ValueRangeError(f"sizes must not be negative, got {shape}")
    return tuple(indices.long() // stride % size for size, stride in zip(shape, dense_strides(shape), strict=True))


@composite("nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor")
def nonzero_static(x: Tensor, size: int, fill_value: int) -> Tensor:
    """`nonzero`, cut or padded to `size` rows, so that its shape does not depend on values."""
    if size < 0:
        raise ShapeError(f"size must not be negative, got {size}")
    if not x.ndim or not x.numel():
        return full((size, x.ndim), fill_value, dtypes.int64)
    found = x.flatten().bool()
    # What is zero or surplus goes to a spare row.
    rows = (found.cumsum(0) - 1).where(found, size).clamp_max(size)
    places = _scatter(full((size + 1,), -1, dtypes.int64), (rows,), iota(found.numel()), False)[:size]
    return stack(unravel_index(places, x.shape), 1).masked_fill(places.unsqueeze(1) < 0, fill_value)


@composite("combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor")
def combinations(x: Tensor, length: int, with_replacement: bool) -> Tensor:
    """A row for each choice of `r` of a vector's elements, in the order of `itertools.combinations`."""
    if x.ndim != 1:
        raise ShapeError(f"expected a vector, got shape {x._layout.shape}")
    check_not_negative("r", length)
    if not length:
        return x.new_empty(0)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    choices = np.fromiter(itertools.chain.from_iterable(choose(range(len(x)), length)), np.int64)
    return _gather(x, (constant(Literal(choices.reshape(-1, length))),))


@composite("_meshgrid(Tensor[] tensors, str indexing) -> Tensor[]")
def _meshgrid(tensors: Sequence[Tensor], indexing: str) -> tuple[Tensor, ...]:
    if indexing not in ("ij", "xy"):
        raise DomainError(f'indexing must be "ij" or "xy", got {indexing!r}')
    if not tensors or any(each.ndim > 1 for each in tensors):
        raise ShapeError(f"expected vectors or scalars, got shapes {[each._layout.shape for each in tensors]}")
    if len({each.dtype for each in tensors}) > 1:
        raise DTypeError(f"expected one dtype, got {[each.dtype for each in tensors]}")
    dims = list(range(len(tensors)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape, ones = tuple(tensors[dim].numel() for dim in dims), (1,) * len(dims)
    return tuple(
        each.view(replaced(ones, dim, shape[dim])).expand(shape) for each, dim in zip(tensors, dims, strict=True)
    )


@top_level
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """A view of each vector, expanded to the grid of them all. With `indexing="xy"` the first two change places."""
    listed = len(tensors) == 1 and isinstance(tensors[0], (list, tuple))
    return _meshgrid(tensors[0] if listed else tensors, indexing or "ij")


@composite("_cartesian_prod(Tensor[] tensors) -> Tensor")
def _cartesian_prod(tensors: Tensors) -> Tensor:
    if not tensors or any(each.ndim != 1 for each in tensors):
        raise ShapeError(f"expected vectors, got shapes {[each._layout.shape for each in tensors]}")
    if len(tensors) == 1:
        return tensors[0]
    return stack([each.reshape(math.prod(each.shape)) for each in meshgrid(tensors)], 1)


@top_level
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector, in the order of `itertools.product`."""
    return _cartesian_prod(tensors)
