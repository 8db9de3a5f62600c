"""Making tensors from nothing."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, factory
from rushlight._core.device import MemoryFormat
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import DomainError, DTypeError
from rushlight._core.interpreters import makes_data
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.sizes import Dim, generic, maximum
from rushlight._core.tensor import Tensor, adopt
from rushlight._ir import primitives
from rushlight._ops.checks import check_fits, check_min_ndim
from rushlight._ops.operands import in_dtype
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.copies import clone_as, strides_in

FORMAT = "*, MemoryFormat? memory_format=None"
# So many are made at once in deferred mode too. They are often indices, whose check needs their values.
_FEW_POSITIONS = 4096


def layout_like(x: Tensor, memory_format: MemoryFormat | None, dtype: DType | None) -> Layout:
    """The layout that a factory ending in `_like` gives."""
    return layout(x._layout.shape, dtype or x.dtype, strides_in(memory_format, x._layout))


def _filled(wanted: Layout, value: float) -> Tensor:
    result = primitives.full.apply((wanted.shape, value, wanted.dtype))
    return result if result._layout is wanted else clone_as(result, wanted.strides)


@factory("full(SymInt[] size, Scalar fill_value) -> Tensor")
def full(size: Shape, value: float, dtype: DType | None) -> Tensor:
    """A tensor with one value throughout, by default of the dtype that suits it."""
    dtype = dtype or dtypes.of_number(type(value))
    check_fits(value, dtype)
    return primitives.full.apply((size, value, dtype))


@factory("zeros(SymInt[] size) -> Tensor")
def zeros(size: Shape, dtype: DType | None) -> Tensor:
    """A tensor of zeros."""
    return primitives.full.apply((size, 0, dtype or dtypes.get_default_dtype()))


@factory("ones(SymInt[] size) -> Tensor")
def ones(size: Shape, dtype: DType | None) -> Tensor:
    """A tensor of ones."""
    return primitives.full.apply((size, 1, dtype or dtypes.get_default_dtype()))


@factory(f"empty(SymInt[] size, {FORMAT}) -> Tensor")
def empty(size: Shape, memory_format: MemoryFormat | None, dtype: DType | None) -> Tensor:
    """A tensor whose values are not to be relied on."""
    plain = layout(size, dtype or dtypes.get_default_dtype())
    return _filled(layout(size, plain.dtype, strides_in(memory_format, plain)), 0)


@factory("scalar_tensor(Scalar s) -> Tensor")
def scalar_tensor(value: float, dtype: DType | None) -> Tensor:
    """A tensor with no dimensions, of the default dtype whatever the number's type."""
    return full((), value, dtype=dtype or dtypes.get_default_dtype())


@factory(f"full_like(Tensor self, Scalar fill_value, {FORMAT}) -> Tensor", variants="function")
def full_like(x: Tensor, value: float, memory_format: MemoryFormat | None, dtype: DType | None) -> Tensor:
    """`full` with the shape, dtype and memory order of another tensor."""
    check_fits(value, dtype or x.dtype)
    return _filled(layout_like(x, memory_format, dtype), value)


@factory(f"zeros_like(Tensor self, {FORMAT}) -> Tensor", variants="function")
def zeros_like(x: Tensor, memory_format: MemoryFormat | None, dtype: DType | None) -> Tensor:
    """`zeros` with the shape, dtype and memory order of another tensor."""
    return _filled(layout_like(x, memory_format, dtype), 0)


@factory(f"ones_like(Tensor self, {FORMAT}) -> Tensor", variants="function")
def ones_like(x: Tensor, memory_format: MemoryFormat | None, dtype: DType | None) -> Tensor:
    """`ones` with the shape, dtype and memory order of another tensor."""
    return _filled(layout_like(x, memory_format, dtype), 1)


@factory(f"empty_like(Tensor self, {FORMAT}) -> Tensor", variants="function")
def empty_like(x: Tensor, memory_format: MemoryFormat | None, dtype: DType | None) -> Tensor:
    """`empty` with the shape, dtype and memory order of another tensor."""
    return _filled(layout_like(x, memory_format, dtype), 0)


@factory("new_full(Tensor self, SymInt[] size, Scalar fill_value) -> Tensor", variants="method")
def new_full(x: Tensor, size: Shape, value: float, dtype: DType | None) -> Tensor:
    """A tensor with one value throughout, by default of this tensor's dtype."""
    check_fits(value, dtype or x._layout.dtype)
    return primitives.full.apply((size, value, dtype or x._layout.dtype))


@factory("new_zeros(Tensor self, SymInt[] size) -> Tensor", variants="method")
def new_zeros(x: Tensor, size: Shape, dtype: DType | None) -> Tensor:
    """A tensor of zeros, by default of this tensor's dtype."""
    return primitives.full.apply((size, 0, dtype or x.dtype))


@factory("new_ones(Tensor self, SymInt[] size) -> Tensor", variants="method")
def new_ones(x: Tensor, size: Shape, dtype: DType | None) -> Tensor:
    """A tensor of ones, by default of this tensor's dtype."""
    return primitives.full.apply((size, 1, dtype or x.dtype))


@factory("new_empty(Tensor self, SymInt[] size) -> Tensor", variants="method")
def new_empty(x: Tensor, size: Shape, dtype: DType | None) -> Tensor:
    """A tensor whose values are not to be relied on, by default of this tensor's dtype."""
    return primitives.full.apply((size, 0, dtype or x.dtype))


@factory("arange.end(Scalar end, *, Scalar step=1) -> Tensor")
def arange_from_zero(end: float, step: float, dtype: DType | None) -> Tensor:
    """The numbers from 0 up to but not including `end`."""
    return _arange(0, end, step, dtype)


@factory("arange(Scalar start, Scalar end, Scalar step=1) -> Tensor")
def arange(start: float, end: float, step: float, dtype: DType | None) -> Tensor:
    """The numbers from `start` up to but not including `end`, `step` apart. They are int64 if all three are ints."""
    return _arange(start, end, step, dtype)


def _arange(start: float, end: float, step: float, dtype: DType | None) -> Tensor:
    is_count = type(start) is type(end) is type(step) is int and step == 1 and dtype in (None, dtypes.int64)
    if is_count and 0 <= start <= end <= min(start + _FEW_POSITIONS, sys.maxsize) and makes_data():
        return adopt(np.arange(start, end), layout((int(end - start),), dtypes.int64))
    if dtype is dtypes.int64 and all(map(_is_finite, (start, end, step))):
        start, end, step = map(_whole, (start, end, step))  # for narrower integers, PyTorch counts before truncating
    whole = not any(type(number) is float for number in (start, end, step))
    dtype = dtype or (dtypes.int64 if whole else dtypes.get_default_dtype())
    if dtype is dtypes.bool:
        raise DTypeError(f"expected an integer or float dtype, got {dtype}")
    _check_steps(start, end, step)
    steps = primitives.iota.apply((_whole(-((start - end) // step)) if whole else math.ceil((end - start) / step),))
    if dtype._kind is Kind.INTEGER:
        start, step = _whole(start), _whole(step)
    elif not whole:
        steps = in_dtype(steps, dtypes.float64)
    scaled = steps if step == 1 else steps * step
    return in_dtype(scaled + start if start else scaled, dtype)


@factory("range(Scalar start, Scalar end, Scalar step=1) -> Tensor")
def inclusive_range(start: float, end: float, step: float, dtype: DType | None) -> Tensor:
    """The numbers from `start` up to and including `end`, `step` apart, as floats by default."""
    _check_steps(start, end, step)
    steps = in_dtype(primitives.iota(int((end - start) / step) + 1), dtypes.float64)
    return in_dtype(steps * step + start, dtype or dtypes.get_default_dtype())


def _whole(number: float) -> int:
    return number if type(number) is Dim else int(number)


def _is_finite(number: float) -> bool:
    return type(number) is Dim or math.isfinite(number)


def _check_steps(start: float, end: float, step: float) -> None:
    if not (_is_finite(start) and _is_finite(end) and (start <= end if step > 0 else step < 0 and start >= end)):
        raise DomainError(f"steps of {step} do not lead from {start} to {end}")


def _evenly_spaced(start: float, end: float, steps: int) -> Tensor:
    """In double precision. Each half is measured from its own end, so that both ends are exact."""
    if steps < 0:
        raise DomainError(f"the number of steps must not be negative, got {steps}")
    if generic(steps) <= 1:
        return primitives.full(
            (steps,), start, dtypes.complex128 if complex in (type(start), type(end)) else dtypes.float64
        )
    position, step = in_dtype(primitives.iota(steps), dtypes.float64), (end - start) / maximum(steps - 1, 1)
    return select(position < maximum(steps // 2, 1), start + step * position, end - step * (steps - 1 - position))


def _typed_ends(start: float, end: float, dtype: DType | None) -> tuple[float, float, DType]:
    """The dtype of a range, and its ends, which for integers are cut to whole numbers first."""
    dtype = dtype or dtypes.of_number(complex if complex in (type(start), type(end)) else float)
    return (start, end, dtype) if dtype._is_inexact else (int(start), int(end), dtype)


@factory("linspace(Scalar start, Scalar end, int steps) -> Tensor")
def linspace(start: float, end: float, steps: int, dtype: DType | None) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    start, end, dtype = _typed_ends(start, end, dtype)
    return in_dtype(_evenly_spaced(start, end, steps), dtype)


@factory("logspace(Scalar start, Scalar end, int steps, float base=10.0) -> Tensor")
def logspace(start: float, end: float, steps: int, base: float, dtype: DType | None) -> Tensor:
    """`base` to the power of each of `linspace(start, end, steps)`."""
    start, end, dtype = _typed_ends(start, end, dtype)
    return in_dtype(base ** _evenly_spaced(start, end, steps), dtype)


@factory("eye(SymInt n, SymInt? m=None) -> Tensor")
def eye(rows: int, columns: int | None, dtype: DType | None) -> Tensor:
    """A matrix of n rows and m columns, by default square, with ones on the diagonal and zeros elsewhere."""
    result = primitives.full((rows, rows if columns is None else columns), 0, dtype or dtypes.get_default_dtype())
    result.diagonal().fill_(1)
    return result


def _triangle(x: Tensor, diagonal: int, compare: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Each matrix, where a column's number, counted from the diagonal's first column, compares so with the row's."""
    check_min_ndim(x, 2)
    rows, columns = x._layout.shape[-2:]
    return keep(compare(primitives.iota(columns) - diagonal, primitives.iota(rows).unsqueeze(1)), x).contiguous()


@composite("tril(Tensor self, int diagonal=0) -> Tensor", inplace=True)
def tril(x: Tensor, diagonal: int) -> Tensor:
    """Each matrix with zeros above the given diagonal."""
    return _triangle(x, diagonal, operator.le)


@composite("triu(Tensor self, int diagonal=0) -> Tensor", inplace=True)
def triu(x: Tensor, diagonal: int) -> Tensor:
    """Each matrix with zeros below the given diagonal."""
    return _triangle(x, diagonal, operator.ge)
