"""Writing elements at indices. Where several go to one place without being added, the last one stays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight._core.declare import composite
from rushlight._core.errors import BoundsError, DTypeError, ShapeError, UnsupportedError
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.gather import Indices, _gather, _scatter, positions, scatter_in_place
from rushlight._ops.indexing import WHOLE, Selection, split_key
from rushlight._ops.lookups import at_least_vector, coordinates, first, index_vector, positions_along
from rushlight._ops.views import expanded, inverse, permuted, replaced, row_major, shaped, with_shape


class Placement(NamedTuple):
    """A call of `_scatter` on a tensor with at least one dimension, once its dimensions are in `order`."""

    order: Shape
    indices: Indices
    updates: Tensor
    accumulate: bool


Placer = Callable[..., Placement]


def scattering(name: str, arguments: str) -> Callable[[Placer], Placer]:
    """Declare an op and its in-place form, which touches only the elements that are written."""

    def declare(place: Placer) -> Placer:
        def functional(x: Tensor, *args: Any) -> Tensor:
            order, *placed = place(x, *args)
            result = _scatter.apply((permuted(at_least_vector(x), order), *placed))
            return shaped(row_major(permuted(result, inverse(order))), x._layout.shape)

        def in_place(x: Tensor, *args: Any) -> Tensor:
            order, *placed = place(x, *args)
            scatter_in_place.apply((permuted(at_least_vector(x), order), *placed))
            return x

        base, dot, overload = name.partition(".")
        functional.__doc__, in_place.__doc__ = place.__doc__, f"In-place form of `{base}`."
        composite(f"{name}(Tensor self, {arguments}) -> Tensor")(functional)
        composite(f"{base}_{dot}{overload}(Tensor(a!) self, {arguments}) -> Tensor(a!)", variants="method")(in_place)
        return place

    return declare


def _check_dtypes(x: Tensor, source: Tensor) -> None:
    if source.dtype is not x.dtype:
        raise DTypeError(f"the values must be {x.dtype} as the tensor is, got {source.dtype}")


def _elements(x: Tensor, dim: int, index: Tensor, source: Tensor | float, reduce: str | None) -> Placement:
    if reduce not in (None, "add"):
        raise UnsupportedError(f'reduce must be None or "add", got {reduce!r}')
    x, dim = at_least_vector(x), wrap_dim(dim, x.ndim)
    index = positions_along(x, dim, index)
    shape = index._layout.shape
    if not isinstance(source, Tensor):
        source = x.new_full(shape, source)
    _check_dtypes(x, source)
    source = at_least_vector(source) if index.numel() else source.flatten()[:0].view(shape)
    if source.shape != shape:
        if source.ndim != len(shape) or any(size < wanted for size, wanted in zip(source.shape, shape, strict=True)):
            raise ShapeError(f"an index of shape {shape} must fit in the values' shape {source._layout.shape}")
        source = source[tuple(map(slice, shape))]
    return Placement(tuple(range(x.ndim)), coordinates(index, dim), source, reduce == "add")


@scattering("scatter.src", "int dim, Tensor index, Tensor src, *, str? reduce=None")
def scatter(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str | None) -> Placement:
    """For dim=0, a copy with out[index[i, j], j] = src[i, j], and likewise along other dimensions."""
    return _elements(x, dim, index, source, reduce)


@scattering("scatter.value", "int dim, Tensor index, Scalar value, *, str? reduce=None")
def scatter_value(x: Tensor, dim: int, index: Tensor, value: float, reduce: str | None) -> Placement:
    """The same with one value for all."""
    return _elements(x, dim, index, value, reduce)


@scattering("scatter_add", "int dim, Tensor index, Tensor src")
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Placement:
    """For dim=0, a copy with out[index[i, j], j] += src[i, j], and likewise along other dimensions."""
    return _elements(x, dim, index, source, "add")


def _slices(x: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool, **checking: bool) -> Placement:
    x, dim, source = at_least_vector(x), wrap_dim(dim, x.ndim), at_least_vector(source)
    _check_dtypes(x, source)
    shape, order = x._layout.shape, first(dim, x.ndim)
    if source.shape != (wanted := replaced(shape, dim, len(index))):
        raise ShapeError(f"expected values of shape {wanted} for {len(index)} indices, got {source._layout.shape}")
    return Placement(order, (positions(index, dim, shape[dim], **checking),), permuted(source, order), accumulate)


@scattering("index_add", "int dim, Tensor index, Tensor source, *, Scalar alpha=1")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float) -> Placement:
    """A copy with alpha times each slice of `source` along a dimension added to the slice that `index` names."""
    if alpha != 1:
        source = source * source.new_full((), alpha)
    return _slices(x, dim, index_vector(index), source, True, bounds=x.ndim <= 1)


@scattering("index_copy", "int dim, Tensor index, Tensor source")
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Placement:
    """A copy with each slice of `source` along a dimension in place of the slice that `index` names."""
    return _slices(x, dim, index_vector(index), source, False)


@scattering("index_fill.int_Tensor", "int dim, Tensor index, Tensor value")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Tensor) -> Placement:
    """A copy with a value throughout the slices of a dimension that `index` names."""
    if value.ndim:
        raise ShapeError(f"the value must have no dimensions, got shape {value._layout.shape}")
    index = index_vector(index)
    shape = replaced(at_least_vector(x)._layout.shape, wrap_dim(dim, x.ndim), len(index))
    placement = _slices(x, dim, index, expanded(value.to(x.dtype), shape), False, wraps=True)
    if not value.requires_grad:
        return placement
    # A slice that is named twice is filled once, so only one of its updates may carry a gradient.
    (places,), turns = placement.indices, iota(len(index))
    last_turns = _scatter(turns.new_zeros(at_least_vector(x).size(dim)), (places,), turns, False)
    counts = with_shape(_gather(last_turns, (places,)) == turns, (len(index), *(1,) * (len(shape) - 1)))
    return placement._replace(updates=placement.updates.where(counts, placement.updates.detach()))


@scattering("index_fill.int_Scalar", "int dim, Tensor index, Scalar value")
def index_fill_number(x: Tensor, dim: int, index: Tensor, value: float) -> Placement:
    """The same with a number."""
    return index_fill(x, dim, index, x.new_full((), value))


@scattering("index_put", "Tensor?[] indices, Tensor values, bool accumulate=False")
def index_put(x: Tensor, indices: tuple[Tensor | None, ...], values: Tensor, accumulate: bool) -> Placement:
    """A copy with `out[indices] = values`, or with the values added there. An index of None is a whole dimension."""
    _check_dtypes(x, values)
    target, tensors = split_key(x, tuple(WHOLE if index is None else index for index in indices))
    if not tensors or target.ndim != at_least_vector(x).ndim:
        raise BoundsError("expected at least one index, and that masks have dimensions")
    selection = Selection(target, tensors)
    return Placement(selection.order, selection.indices, selection.updates(values), accumulate)
