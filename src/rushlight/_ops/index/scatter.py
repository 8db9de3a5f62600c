"""Writing elements at indices. Where several go to one place without being added, the last one stays."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import BoundsError, DomainError, DTypeError, ShapeError
from rushlight._core.interpreters import Precision
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.limits import iinfo
from rushlight._core.sizes import identical, is_at_most
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import check, check_same_dtype, in_range, positions
from rushlight._ops.gather_scatter import Indices, _gather, _scatter, infer_scatter, scatter_in_place
from rushlight._ops.index.along import coordinates, scatter_along, scatter_along_in_place, taken_along
from rushlight._ops.index.gather import check_index_dtype, index_vector, positions_along
from rushlight._ops.index.indexing import WHOLE, Selection, split_key
from rushlight._ops.index.whole_slices import put_slices, put_slices_in_place
from rushlight._ops.shape.copies import in_order_of
from rushlight._ops.shape.padding import constant_pad
from rushlight._ops.shape.views import (
    at_least_vector,
    broadcast_tensors,
    expanded,
    first,
    inverse,
    permuted,
    replaced,
    row_major,
    shaped,
    with_shape,
)


class Placement(NamedTuple):
    """A call of `_scatter` on a tensor with at least one dimension, once its dimensions are in `order`, if any.

    If it is `along` a dimension, it has only that one's index, and the others are its `coordinates`.
    """

    order: Shape | None
    indices: Indices
    updates: Tensor
    accumulate: bool
    along: int | None = None

    def applied(self, x: Tensor, in_place: bool) -> Tensor:
        order, indices, updates, accumulate, dim = self
        target = x if order is None else permuted(x, order)
        if dim is None:
            result = (scatter_in_place if in_place else _scatter).apply((target, indices, updates, accumulate))
        else:
            op = scatter_along_in_place if in_place else scatter_along
            result = op.apply((target, dim, *indices, updates, accumulate))
        return result if in_place or order is None else row_major(permuted(result, inverse(order)))

    def all_indices(self) -> Indices:
        return self.indices if self.along is None else coordinates(self.indices[0], self.along)


class SlicePlacement(NamedTuple):
    """The same for `put_slices`."""

    dim: int
    places: Tensor
    source: Tensor
    accumulate: bool

    def applied(self, x: Tensor, in_place: bool) -> Tensor:
        dim, places, source, accumulate = self
        return (put_slices_in_place if in_place else put_slices).apply((x, dim, places, False, source, accumulate))


Placer = TypeVar("Placer", bound=Callable[..., Placement | SlicePlacement])


def scattering(
    name: str, arguments: str, *, keeps_order: bool = False, autocast: Precision = "unchanged", also: str = ""
) -> Callable[[Placer], Placer]:
    """Declare an op and its in-place form, which touches only the elements that are written.

    The op's result is row-major, unless it `keeps_order` of its operand's axes in memory. `also` is that of the
    in-place form.
    """

    def declare(place: Placer) -> Placer:
        def functional(x: Tensor, *args: Any) -> Tensor:
            result = shaped(place(x, *args).applied(at_least_vector(x), False), x._layout.shape)
            return in_order_of(result, x) if keeps_order else result

        def in_place(x: Tensor, *args: Any) -> Tensor:
            place(x, *args).applied(at_least_vector(x), True)
            return x

        base, dot, overload = name.partition(".")
        composite(f"{name}(Tensor self, {arguments}) -> Tensor", doc=place.__doc__, autocast=autocast)(functional)
        schema = f"{base}_{dot}{overload}(Tensor(a!) self, {arguments}) -> Tensor(a!)"
        composite(schema, doc=f"In-place form of `{base}`.", variants="method", also=also)(in_place)
        return place

    return declare


def _elements(x: Tensor, dim: int, index: Tensor, source: Tensor | float, reduce: str | None) -> Placement:
    if reduce not in (None, "add", "multiply"):
        raise DomainError(f'reduce must be None, "add" or "multiply", got {reduce!r}')
    x, dim = at_least_vector(x), wrap_dim(dim, x._layout.ndim)
    index = positions_along(x, dim, index)
    shape = index._layout.shape + x._layout.shape[index._layout.ndim :]
    if not isinstance(source, Tensor):
        source = x.new_full(shape, source)
    check_same_dtype("the tensor and the values", x._layout, source._layout)
    source = at_least_vector(source) if index._layout.numel else source.flatten()[:0].view(shape)
    if not identical(source._layout.shape, shape):
        if source.ndim != len(shape) or any(size < wanted for size, wanted in zip(source.shape, shape, strict=True)):
            raise ShapeError(f"an index of shape {shape} must fit in the values' shape {source._layout.shape}")
        source = source[tuple(map(slice, shape))]
    if reduce == "multiply":
        source = taken_along(scatter_combined(x, coordinates(index, dim), source, "mul", x.detach()), dim, index)
    return Placement(None, (index,), source, reduce == "add", dim if index._layout.ndim > 1 else None)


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


def _slices(x: Tensor, dim: int, index: Tensor, source: Tensor, **checking: bool) -> Placement:
    x, dim, source = at_least_vector(x), wrap_dim(dim, x.ndim), at_least_vector(source)
    check_same_dtype("the tensor and the values", x, source)
    shape, order = x._layout.shape, first(dim, x.ndim)
    if source.shape != (wanted := replaced(shape, dim, index.numel())):
        raise ShapeError(f"expected values of shape {wanted} for {index.numel()} indices, got {source._layout.shape}")
    return Placement(order, (positions(index, dim, shape[dim], **checking),), permuted(source, order), False)


def _whole_slices(x: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool, bounds: bool) -> SlicePlacement:
    shape = x._layout.shape or (1,)
    dim = wrap_dim(dim, len(shape))
    places = in_range(index_vector(index), dim, shape[dim], bounds=bounds)
    return SlicePlacement(dim, places, at_least_vector(source), accumulate)


@scattering("index_add", "int dim, Tensor index, Tensor source, *, Scalar alpha=1")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float) -> SlicePlacement:
    """A copy with alpha times each slice of `source` along a dimension added to the slice that `index` names."""
    if alpha != 1:
        source = source * source.new_full((), alpha)
    return _whole_slices(x, dim, index, source, True, x._layout.ndim <= 1)


@scattering("index_copy", "int dim, Tensor index, Tensor source", autocast="promote")
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> SlicePlacement:
    """A copy with each slice of `source` along a dimension in place of the slice that `index` names."""
    return _whole_slices(x, dim, index, source, False, True)


@scattering("index_fill.int_Tensor", "int dim, Tensor index, Tensor value", keeps_order=True)
def index_fill(x: Tensor, dim: int, index: Tensor, value: Tensor) -> Placement:
    """A copy with a value throughout the slices of a dimension that `index` names."""
    if value.ndim:
        raise ShapeError(f"the value must have no dimensions, got shape {value._layout.shape}")
    index = index_vector(index)
    shape = replaced(at_least_vector(x)._layout.shape, wrap_dim(dim, x.ndim), index.numel())
    placement = _slices(x, dim, index, expanded(value.to(x.dtype), shape), wraps=True)
    if not value.requires_grad:
        return placement
    # A slice that is named twice is filled once, so only one of its updates may carry a gradient.
    (places,), ranks = placement.indices, iota(index.numel())
    last_writers = _scatter(ranks.new_zeros(at_least_vector(x).size(dim)), (places,), ranks, False)
    counts = with_shape(_gather(last_writers, (places,)) == ranks, (index.numel(), *(1,) * (len(shape) - 1)))
    return placement._replace(updates=placement.updates.where(counts, placement.updates.detach()))


@scattering("index_fill.int_Scalar", "int dim, Tensor index, Scalar value", keeps_order=True)
def index_fill_number(x: Tensor, dim: int, index: Tensor, value: float) -> Placement:
    """The same with a number."""
    return index_fill(x, dim, index, x.new_full((), value))


@scattering("index_put", "Tensor?[] indices, Tensor values, bool accumulate=False", keeps_order=True, also="top")
def index_put(x: Tensor, indices: tuple[Tensor | None, ...], values: Tensor, accumulate: bool) -> Placement:
    """A copy with `out[indices] = values`, or with the values added there. An index of None is a whole dimension."""
    check_same_dtype("the tensor and the values", x, values)
    target, tensors = split_key(x, tuple(WHOLE if index is None else index for index in indices))
    if not tensors or target.ndim != at_least_vector(x).ndim:
        raise BoundsError("expected at least one index, and that masks have dimensions")
    selection = Selection(target, tensors)
    return Placement(selection.order, selection.indices, selection.updates(values), accumulate)


@composite("put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor", inplace=True)
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    """A copy with the elements of `source` put or added at indices into the flattened tensor."""
    check_index_dtype(index)
    check_same_dtype("the tensor and the values", x, source)
    if index.numel() != source.numel():
        raise BoundsError(f"expected as many values as indices, got {source.numel()} and {index.numel()}")
    places = positions(index.flatten(), 0, x.numel(), wraps=True)
    return in_order_of(shaped(_scatter(x.flatten(), (places,), source.flatten(), accumulate), x._layout.shape), x)


@composite("masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor", inplace=True)
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the elements of `source`, one after another, wherever the mask is true."""
    check_same_dtype("the tensor and the values", x, source)
    if mask.dtype is not dtypes.bool:
        raise DTypeError(f"the mask must be a bool tensor, got {mask.dtype}")
    x, mask = broadcast_tensors(x, mask)
    wanted, count, source = mask.sum(), source.numel(), source.flatten()
    given = count if type(count) is int else "fewer"
    check(wanted <= count, wanted, f"the mask needs {{}} values, and source has {given}", False)
    if not is_at_most(1, count):  # the places that the mask leaves out must have something to read
        source = constant_pad(source, (0, 1), 0)
    ranks = (mask.flatten().cumsum(0) - 1).clamp_min(0).clamp_max(source.shape[0] - 1)
    return _gather(source, (ranks.view(mask.shape),)).where(mask, x)


_UFUNCS: dict[str, np.ufunc] = {"mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum}


@primitive(
    "_scatter_combined(Tensor self, Tensor[] indices, Tensor updates, str combine, Tensor original) -> Tensor",
    infer=infer_scatter,
    work=8,
)
def scatter_combined(base: Array, indices: tuple[Array, ...], updates: Array, combine: str, original: Array) -> Array:
    """`_scatter` by "mul", "maximum" or "minimum".

    Ties for an extreme share its gradient. PyTorch counts an old value among them even if it was left out of the
    reduction, so the old values come separately, as `original`.
    """
    result = base.copy()
    if updates.size:  # `ufunc.at` is quick only on single elements of a vector
        width = math.prod(base.shape[len(indices) :])
        rows = np.ravel_multi_index(indices, base.shape[: len(indices)])
        _UFUNCS[combine].at(result.ravel(), np.add.outer(rows * width, np.arange(width)).ravel(), updates.ravel())
    return result


@scatter_combined.vjp("self", "updates")
def _combined_vjp(
    grad: Tensor, self: Tensor, indices: Indices, updates: Tensor, combine: str, original: Tensor, out: Tensor
) -> tuple[Tensor, Tensor]:
    def totals(terms: Tensor) -> Tensor:
        return _scatter(terms.new_zeros(self.shape), indices, terms, True)

    if combine != "mul":
        wins = (updates == _gather(out, indices)).to(out.dtype)
        ties = totals(wins) + (original == out)
        return grad * ((self == out) / ties), _gather(grad, indices) * (wins / _gather(ties, indices))
    # The product of the other factors is found without dividing by a zero. A lone zero among them is kept as a factor,
    # since the second derivative needs it.
    is_zero = updates == 0
    factors, zeros, counted = updates.masked_fill(is_zero, 1), updates.where(is_zero, 0), is_zero.long()
    other_zeros = _gather(totals(counted), indices) - counted
    lone_zero = (_gather(totals(zeros), indices) - zeros).where(other_zeros == 1, other_zeros == 0)
    others = _gather(scatter_combined(self, indices, factors, combine, original), indices) / factors
    product = scatter_combined(self.new_ones(self.shape), indices, updates, combine, original)
    return grad * product, _gather(grad, indices) * (others * lone_zero)


_COMBINATIONS = {"prod": "mul", "amax": "maximum", "amin": "minimum"}


def _neutral(reduce: str, dtype: dtypes.DType) -> float:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype is dtypes.bool:
        return reduce == "amin"
    lowest, highest = (-math.inf, math.inf) if dtype.is_floating_point else (iinfo(dtype).min, iinfo(dtype).max)
    return lowest if reduce == "amax" else highest


def _reduced_into(x: Tensor, placement: Placement, reduce: str, include_self: bool) -> Tensor:
    order, places, updates = placement.order or tuple(range(x.ndim)), placement.all_indices(), placement.updates
    reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    if reduce not in ("sum", "mean", *_COMBINATIONS):
        raise DomainError(f"reduce must be one of sum, mean, {', '.join(_COMBINATIONS)}, got {reduce!r}")
    start = original = permuted(at_least_vector(x), order)
    if not include_self:
        start = _scatter(start, places, x.new_full((), _neutral(reduce, x.dtype)).expand(updates.shape), False)
    if reduce in _COMBINATIONS:
        result = scatter_combined(start, places, updates, _COMBINATIONS[reduce], original.detach())
    else:
        result = _scatter(start, places, updates, True)
    if reduce == "mean":
        own = places[0].new_full(start.shape[: len(places)], int(include_self))
        counts = _scatter(own, places, own.new_ones(places[0].shape), True).clamp_min(1)
        counts = counts.view(counts.shape + (1,) * (start.ndim - counts.ndim))
        result = result / counts if x.dtype.is_floating_point else (result // counts).to(x.dtype)
    return shaped(row_major(permuted(result, inverse(order))), x._layout.shape)


_REDUCING = "str reduce, *, bool include_self=True) -> Tensor"


@composite(f"scatter_reduce(Tensor self, int dim, Tensor index, Tensor src, {_REDUCING}", inplace=True)
def scatter_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool) -> Tensor:
    """`scatter`, where all that goes to one place is reduced by "sum", "prod", "mean", "amax" or "amin"."""
    return _reduced_into(x, _elements(x, dim, index, source, None), reduce, include_self)


@composite(f"index_reduce(Tensor self, int dim, Tensor index, Tensor source, {_REDUCING}", inplace=True)
def index_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool) -> Tensor:
    """`index_add`, where all that goes to one slice is reduced by "prod", "mean", "amax" or "amin"."""
    placement = _slices(x, dim, index_vector(index), source, bounds=x.ndim <= 1)
    return _reduced_into(x, placement, reduce, include_self)
