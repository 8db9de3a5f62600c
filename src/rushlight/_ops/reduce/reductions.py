"""Sums, means, products, `any`, `all` and `logsumexp`, and the primitives that every reduction comes down to."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import DType
from rushlight._core.errors import BoundsError
from rushlight._core.layout import Layout, Shape, broadcast_strides, layout
from rushlight._core.methods import method
from rushlight._core.sizes import generic, identical, is_at_most, is_same
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.matmul_kernel import LARGE_PRODUCT, matmul_arrays
from rushlight._ops.operands import in_dtype, widened
from rushlight._ops.shape.padding import constant_pad
from rushlight._ops.shape.views import distinct_dims, expanded, inverse, permuted, replaced, shaped, with_shape

# How many terms are added one after another. A longer sum is a sum of such sums, since its error grows with its terms.
_RUN = 32
# NumPy starts afresh on each row of a reduction, which for rows this short costs more than transposing them.
_SHORT_ROW, _FEW_ELEMENTS = 24, 256
# BLAS keeps a partial sum in each lane of several vectors along a row.
_ONES = np.ones(32 * _RUN, np.float32)


class Reduction(NamedTuple):
    """What a call's `dim` and `keepdim` mean for one shape."""

    dims: Shape  # as the primitives take them
    shape: Shape  # of the result
    terms: int  # behind each element of the result


@functools.lru_cache(maxsize=1024)
def reduction(shape: Shape, dim: Shape | None, keepdim: bool) -> Reduction:
    """No dimensions at all, like None, mean every one."""
    dims = _ascending(dim, len(shape))
    result, terms = list(shape), 1
    for axis in reversed(dims):
        terms *= shape[axis]
        result[axis : axis + 1] = (1,) if keepdim else ()
    return Reduction(dims, tuple(result), terms)


@functools.lru_cache(maxsize=256)
def _ascending(dim: Shape | None, ndim: int) -> Shape:
    named = distinct_dims(dim, ndim) if dim else range(ndim)
    return tuple([axis for axis in range(ndim) if axis in named])


def reduced(x: Layout, dims: Shape) -> Layout:
    """The primitives keep the dtype and every dimension. `dims` is ascending and not negative, and may be empty."""
    shape = list(x.shape)
    for dim in dims:
        shape[dim] = 1
    return layout(tuple(shape), x.dtype)


@functools.lru_cache(maxsize=1024)
def count_along(shape: Shape, dims: Shape) -> int:
    """How many terms each result of a primitive has."""
    return math.prod([shape[dim] for dim in dims])


def accumulated(x: Tensor, dtype: DType | None) -> Tensor:
    """The tensor in the dtype of its sum or product, which for integers is int64 unless one is asked for."""
    if dtype is None:
        return x if x._layout.dtype._is_inexact else in_dtype(x, dtypes.int64)
    return in_dtype(x, dtype)


@primitive(
    "_sum(Tensor self, int[] dims) -> Tensor",
    infer=reduced,
    vjp=lambda grad, self_layout: expanded(grad, self_layout.shape),
    takes_complex=True,
)
def _sum(x: Array, dims: Shape) -> Array:
    if x.dtype.kind not in "fc" or not dims or not x.size:
        return np.add.reduce(x, dims, x.dtype, keepdims=True)
    if x.dtype == _ONES.dtype and x.flags.c_contiguous and (plan := _by_products(x.shape, dims)) is not None:
        before, after, shape = plan
        # Row by row, so that equal rows have equal sums.
        return _down_columns(np.vecdot(x.reshape(-1, after), _ONES[:after]) if after > 1 else x, before).reshape(shape)
    # NumPy adds pairwise only along contiguous memory. Any other way, its error grows with the number of terms.
    pairwise = x.flags.c_contiguous and dims[0] == x.ndim - len(dims)
    if pairwise or count_along(x.shape, dims) <= _RUN:
        return np.add.reduce(x, dims, keepdims=True)
    return _sum.kernel(_shortened(x, max(dims, key=x.shape.__getitem__)), dims)


@primitive(
    "_integer_sum(Tensor self, int[] dims) -> Tensor",
    infer=lambda x, dims: layout(reduced(x, dims).shape, dtypes.int64),
    decomposition=lambda x, dims: _sum(in_dtype(x, dtypes.int64), dims),
    work=1,
)
def _integer_sum(x: Array, dims: Shape) -> Array:
    """The sum in int64 of bools or narrower integers, which are never all widened at once."""
    if x.dtype == np.bool_ and len(dims) == x.ndim:
        return np.array(np.count_nonzero(x), np.int64, ndmin=x.ndim)
    return np.add.reduce(x, dims, np.int64, keepdims=True)


def _shortened(x: Array, axis: int) -> Array:
    """Partial sums along an axis, each of at most a run of terms, or added pairwise."""
    runs, extra = divmod(x.shape[axis], _RUN)
    if not runs or x.strides[axis] == x.itemsize:
        return np.add.reduce(x, axis, keepdims=True)
    rest, body = np.split(x, [extra], axis)
    partials = np.add.reduce(body.reshape(replaced(x.shape, axis, _RUN, runs)), axis)
    return np.concatenate([partials, np.add.reduce(rest, axis, keepdims=True)], axis) if extra else partials


@functools.lru_cache(maxsize=1024)
def _by_products(shape: Shape, dims: Shape) -> tuple[int, int, Shape] | None:
    """A sum over leading and trailing dimensions as products with ones, which BLAS does several times faster.

    The sizes of the leading and trailing dimensions and the result's shape, or None if this is no such sum.
    """
    kept = [dim for dim in range(len(shape)) if dim not in dims]
    if not kept or kept[-1] - kept[0] >= len(kept):
        return None
    before, after = math.prod(shape[: kept[0]]), math.prod(shape[kept[-1] + 1 :])
    if after > len(_ONES) or before * after == 1 or before * after == math.prod(shape):
        return None
    return before, after, reduction(shape, dims, True).shape


def _down_columns(x: Array, rows: int) -> Array:
    if rows == 1:
        return x
    matrix = x.reshape(rows, -1)
    if rows <= _RUN:
        return _sum_of_rows(matrix)
    runs, extra = divmod(rows, _RUN)
    total = _down_columns(_sum_of_rows(matrix[extra:].reshape(_RUN, -1)), runs)
    return total + _sum_of_rows(matrix[:extra]) if extra else total


def _sum_of_rows(matrix: Array) -> Array:
    ones = _ONES[: len(matrix)]
    return ones.dot(matrix) if matrix.size < LARGE_PRODUCT else matmul_arrays(ones[None], matrix)[0]


def sum_of_products(x: Array, y: Array, dims: Shape) -> Array:
    """`_sum` of the product of two real arrays of one shape and dtype, which is not stored if that can be helped."""
    plan = _by_products(x.shape, dims) if x.dtype == _ONES.dtype and x.size and dims else None
    if plan is None or plan[1] == 1 or not (x.flags.c_contiguous and y.flags.c_contiguous):
        return _sum.kernel(x * y, dims)
    before, after, shape = plan
    return _down_columns(np.vecdot(x.reshape(-1, after), y.reshape(-1, after)), before).reshape(shape)


def is_one_row(x: Array, terms: int) -> bool:
    """Whether a sum of so many terms is all of a short vector. NumPy's scalars cost a tenth of what its arrays do."""
    return 0 < x.size == terms <= len(_ONES) and x.dtype == _ONES.dtype


def sum_of_row(row: Array) -> Any:
    return row.dot(_ONES[: len(row)])


def sums_along(x: Array, dims: Shape) -> Any:
    """`_sum` over at most one dimension, which for a lone row is a scalar."""
    return sum_of_row(x.ravel()) if dims and is_one_row(x, x.shape[dims[0]]) else _sum.kernel(x, dims)


def mean_along(x: Array, dims: Shape) -> Array:
    """The mean of an array, which keeps every dimension."""
    return _sum.kernel(x, dims) / float(count_along(x.shape, dims)) if dims else x.copy()


@primitive(
    "_total(Tensor self, int[] dims, int[] shape) -> Tensor",
    infer=lambda x, dims, shape: layout(shape, x.dtype),
    vjp=lambda grad, self_layout, dims: _spread_over(grad, self_layout, dims),
    decomposition=lambda x, dims, shape: shaped(_sum(x, dims), shape),
    takes_complex=True,
)
def _total(x: Array, dims: Shape, shape: Shape) -> Array:
    """A sum that drops its dimensions, with no view to record and differentiate."""
    return _sum.kernel(x, dims).reshape(shape)


def _spread_over(grad: Tensor, source: Layout, dims: Shape) -> Tensor:
    return expanded(with_shape(grad, reduced(source, dims).shape) if grad.ndim else grad, source.shape)


@primitive(
    "_mean(Tensor self, int[] dims, int[] shape) -> Tensor",
    infer=lambda x, dims, shape: layout(shape, x.dtype),
    decomposition=lambda x, dims, shape: shaped(_sum(x, dims), shape) / count_along(x._layout.shape, dims),
    takes_complex=True,
    work=1,
)
def _mean(x: Array, dims: Shape, shape: Shape) -> Array:
    """One op for the sake of eager speed."""
    return mean_along(x, dims).reshape(shape)


@_mean.vjp("self")
def _mean_vjp(grad: Tensor, self_layout: Layout, dims: Shape) -> Tensor:
    return _spread_over(grad / count_along(self_layout.shape, dims), self_layout, dims)


@primitive("_prod(Tensor self, int[] dims) -> Tensor", infer=reduced, takes_complex=True)
def _prod(x: Array, dims: Shape) -> Array:
    return np.multiply.reduce(x, dims, x.dtype, keepdims=True)


@_prod.vjp("self")
def _prod_vjp(grad: Tensor, self: Tensor, dims: Shape) -> Tensor:
    if not generic(self.numel()) or is_same(self.numel(), grad.numel()):
        return expanded(grad, self._layout.shape)
    order = (*(dim for dim in range(self.ndim) if dim not in dims), *dims)
    moved = permuted(widened(self), order)
    others = _products_of_others(moved.reshape(grad.numel(), math.prod([self.shape[dim] for dim in dims])))
    return grad * permuted(others.reshape(moved.shape), inverse(order))


def _products_of_others(rows: Tensor) -> Tensor:
    """For each element, the product of the rest of its row: its neighbour times all the other pairs.

    Nothing is divided, so this and all its derivatives are exact at zeros.
    """
    count, length = rows.shape
    if generic(length) is not length:  # the depth of the pairing would depend on it
        before, after = (constant_pad(each, (1, 0), 1).cumprod(1)[:, :length] for each in (rows, rows.flip(1)))
        return before * after.flip(1)
    if length % 2:
        return _products_of_others(constant_pad(rows, (0, 1), 1))[:, :length]
    pairs = rows.reshape(count, length // 2, 2)
    if length == 2:
        return pairs.flip(2).reshape(count, 2)
    return (pairs.flip(2) * _products_of_others(pairs[..., 0] * pairs[..., 1]).unsqueeze(2)).reshape(count, length)


def _shared_among_ties(grad: Tensor, self: Tensor, out: Tensor, dims: Shape) -> Tensor:
    ties = in_dtype(self == out, dtypes.computed_in(grad.dtype))
    return grad / _sum.apply((ties, dims)) * ties


def reduced_to_extreme(x: Layout, dims: Shape) -> Layout:
    for dim in dims:
        if not x.shape[dim]:
            raise BoundsError(f"dimension {dim} of shape {x.shape} has no elements to choose from")
    return reduced(x, dims)


@primitive("_amax(Tensor self, int[] dims) -> Tensor", infer=reduced_to_extreme, vjp=_shared_among_ties, is_exact=True)
def _amax(x: Array, dims: Shape) -> Array:
    if dims == (x.ndim - 1,) and x.shape[-1] <= _SHORT_ROW and x.size > _FEW_ELEMENTS:
        return np.maximum.reduce(x.reshape(-1, x.shape[-1]).T.copy()).reshape(*x.shape[:-1], 1)
    return np.maximum.reduce(x, dims, keepdims=True)


@primitive("_amin(Tensor self, int[] dims) -> Tensor", infer=reduced_to_extreme, vjp=_shared_among_ties, is_exact=True)
def _amin(x: Array, dims: Shape) -> Array:
    return np.minimum.reduce(x, dims, keepdims=True)


OVER = "int[1]? dim=None, bool keepdim=False"
"""The arguments that say what is reduced."""


@composite(f"sum(Tensor self, {OVER}, *, ScalarType? dtype=None) -> Tensor")
def sum_(x: Tensor, dim: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """The sum over some dimensions, by default all. Integers and bools add up in int64."""
    dims, shape, _ = reduction(x._layout.shape, dim, keepdim)
    if dtype is dtypes.bool:
        return any_.function(x, dim or None, keepdim).to(dtypes.bool)
    if x._layout.dtype.itemsize < 8 and not x._layout.dtype._is_inexact and dtype in (None, dtypes.int64):
        return shaped(_integer_sum.apply((x, dims)), shape)
    return _sum.apply((accumulated(x, dtype), dims)) if keepdim else _total.apply((accumulated(x, dtype), dims, shape))


@composite(f"nansum(Tensor self, {OVER}, *, ScalarType? dtype=None) -> Tensor")
def nansum(x: Tensor, dim: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """The sum of the elements that are not NaN."""
    return sum_.function(x.masked_fill(x != x, 0), dim, keepdim, dtype)


@composite("sum_to_size(Tensor self, SymInt[] size) -> Tensor", variants="method")
def sum_to_size(x: Tensor, size: Shape) -> Tensor:
    """Undo broadcasting: sum over the dimensions along which `size` would be expanded to this tensor's shape."""
    if size and identical(size, x._layout.shape):
        return x
    return _total.apply((accumulated(x, None), _broadcast_dims(size, x._layout.shape), size))


@functools.lru_cache(maxsize=1024)
def _broadcast_dims(size: Shape, shape: Shape) -> Shape:
    broadcast_strides(layout(size, dtypes.bool), shape)
    padded = (1,) * (len(shape) - len(size)) + size
    return tuple([dim for dim in range(len(shape)) if is_same(padded[dim], 1) and generic(shape[dim]) != 1])


@composite(f"mean(Tensor self, {OVER}, *, ScalarType? dtype=None) -> Tensor")
def mean(x: Tensor, dim: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """The mean over some dimensions, by default all."""
    dims, shape, _ = reduction(x._layout.shape, dim, keepdim)
    dtype = dtype or x._layout.dtype
    return in_dtype(_mean.apply((widened(in_dtype(x, dtypes.computed_in(dtype))), dims, shape)), dtype)


@composite(f"nanmean(Tensor self, {OVER}, *, ScalarType? dtype=None) -> Tensor")
def nanmean(x: Tensor, dim: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """The mean of the elements that are not NaN."""
    total = nansum.function(widened(x), dim, keepdim, dtype and dtypes.computed_in(dtype))
    return in_dtype(widened(total) / sum_.function(x == x, dim, keepdim, None), dtype or x.dtype)


@composite(f"prod(Tensor self, {OVER}, *, ScalarType? dtype=None) -> Tensor", autocast="fp32")
def prod(x: Tensor, dim: Shape | None, keepdim: bool, dtype: DType | None) -> Tensor:
    """The product over some dimensions, by default all. Integers and bools multiply in int64."""
    dims, shape, _ = reduction(x._layout.shape, dim, keepdim)
    if dtype is dtypes.bool:
        return all_.function(x, dim or None, keepdim).to(dtypes.bool)
    return shaped(_prod.apply((accumulated(x, dtype), dims)), shape)


def _quantified(x: Tensor, dim: Shape | None, keepdim: bool, every: bool) -> Tensor:
    """Unlike the other reductions, these take an empty `dim` at its word, and keep uint8."""
    dims, shape, terms = Reduction((), x._layout.shape, 1) if dim == () else reduction(x._layout.shape, dim, keepdim)
    dtype = dtypes.uint8 if x.dtype is dtypes.uint8 else dtypes.bool
    if not generic(terms):
        return full(shape, every, dtype)
    if generic(terms) is not terms and not is_at_most(1, terms):  # a count, unlike an extreme, needs no terms
        deciding = _sum.apply((in_dtype(in_dtype(x, dtypes.bool) != every, dtypes.int64), dims))
        return in_dtype(shaped((deciding == 0) if every else (deciding != 0), shape), dtype)
    return in_dtype(shaped((_amin if every else _amax).apply((in_dtype(x, dtypes.bool), dims)), shape), dtype)


@composite(f"any(Tensor self, {OVER}) -> Tensor")
def any_(x: Tensor, dim: Shape | None, keepdim: bool) -> Tensor:
    """Whether any element is not zero."""
    return _quantified(x, dim, keepdim, every=False)


@composite(f"all(Tensor self, {OVER}) -> Tensor")
def all_(x: Tensor, dim: Shape | None, keepdim: bool) -> Tensor:
    """Whether no element is zero."""
    return _quantified(x, dim, keepdim, every=True)


@method
def __contains__(self: Tensor, element: Tensor | float) -> bool:
    return bool(self.eq(element).any())


@composite("count_nonzero(Tensor self, int[1]? dim=None) -> Tensor")
def count_nonzero(x: Tensor, dim: Shape | None) -> Tensor:
    """How many elements are not zero."""
    return sum_.function(in_dtype(x, dtypes.bool), dim, False, None)


@primitive(
    "_logsumexp(Tensor self, int[] dims, int[] shape) -> Tensor", infer=lambda x, _, shape: layout(shape, x.dtype)
)
def _logsumexp(x: Array, dims: Shape, shape: Shape) -> Array:
    if not x.size:
        return np.log(_total.kernel(x, dims, shape))
    peak = _amax.kernel(x, dims)
    if np.count_nonzero(is_infinite := np.isinf(peak)):
        peak = np.where(is_infinite, 0, peak)
    return (np.log(_sum.kernel(np.exp(x - peak), dims)) + peak).reshape(shape)


@_logsumexp.decomposes
def _logsumexp_in_ops(x: Tensor, dims: Shape, shape: Shape) -> Tensor:
    if not x.numel():
        return _total(x, dims, shape).log()
    peak = _amax(x, dims)
    peak = peak.masked_fill(peak.abs() == math.inf, 0)
    return shaped(_sum((x - peak).exp(), dims).log() + peak, shape)


@_logsumexp.vjp("self")
def _logsumexp_vjp(grad: Tensor, self: Tensor, out: Tensor, dims: Shape) -> Tensor:
    kept = reduced(self._layout, dims).shape
    return with_shape(grad, kept) * (self - with_shape(out, kept)).exp()


@composite("logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor", also="special")
def logsumexp(x: Tensor, dim: Shape, keepdim: bool) -> Tensor:
    """log(sum(exp(x))) over some dimensions, without overflow."""
    dims, shape, _ = reduction(x._layout.shape, dim, keepdim)
    if not x._layout.dtype._is_inexact:
        x = x.to(dtypes.get_default_dtype())
    return _logsumexp.apply((x, dims, shape))
