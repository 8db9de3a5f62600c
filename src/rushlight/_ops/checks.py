"""Checks of arguments, and the primitives that check a tensor's values."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import BoundsError, DomainError, DTypeError, ShapeError
from rushlight._core.layout import Layout, layout
from rushlight._core.limits import finfo, iinfo
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor


def check_floating(dtype: DType) -> None:
    if not dtype.is_floating_point:
        raise DTypeError(f"expected a floating-point dtype, got {dtype}")


def check_not_bool(dtype: DType) -> None:
    if dtype is dtypes.bool:
        raise DTypeError("expected integer or float operands, got torch.bool")


def check_same_dtype(what: str, first: Tensor | Layout, *others: Tensor | Layout | None) -> None:
    for other in others:
        if other is not None and other.dtype is not first.dtype:
            raise DTypeError(f"{what} must have the same dtype, got {first.dtype} and {other.dtype}")


def check_min_ndim(x: Tensor, ndim: int) -> None:
    if x.ndim < ndim:
        raise ShapeError(f"expected at least {ndim} dimensions, got shape {x._layout.shape}")


def check_not_negative(name: str, value: float) -> None:
    if not value >= 0:
        raise DomainError(f"{name} must not be negative, got {value}")


def check_positive(name: str, value: float) -> None:
    if not value > 0:
        raise DomainError(f"{name} must be positive, got {value}")


def check_fits(number: float, dtype: DType) -> None:
    """Refuse a number that would overflow when stored. A negative one may wrap around in an unsigned dtype."""
    if type(number) in (int, float, bool) and -100 < number < 100:  # which every dtype takes
        return
    if type(number) is complex and not dtype.is_complex:
        fits = False
    elif dtype._kind is Kind.INTEGER:
        limits = iinfo(dtype)
        fits = (limits.min or -limits.max) <= number <= limits.max
    else:
        fits = dtype is dtypes.bool or not finfo(dtype).max < abs(number) < math.inf
    if not fits:
        raise DomainError(f"{number} cannot be converted to {dtype} without overflow")


def extremes(x: Array) -> tuple[Any, Any]:
    """The least and the greatest of some elements, or NaN if any is. On a few, this is far quicker than a reduction."""
    if not x.ndim:
        return (x[()],) * 2 if type(x) is np.ndarray else (x, x)
    flat = x.ravel("K")
    return flat[flat.argmin()], flat[flat.argmax()]


class PositionError(BoundsError, DomainError):
    """A tensor holds an index out of range: in PyTorch an IndexError from some ops, and a RuntimeError from others."""


class PlacementError(DomainError, BoundsError):
    """The same for those others, whose first built-in class is PyTorch's."""


@primitive(
    "_check(Tensor valid, Tensor values, str message, bool bounds) -> ()",
    infer=lambda *_: (),
    can_fail=True,
    widens_halves=False,
    takes_complex=True,
    batched=True,
)
def check(valid: Array, values: Array, message: str, bounds: bool) -> tuple[()]:
    """Raise unless all of `valid` is true. A `{}` in the message becomes the first of `values` that is not."""
    if not valid.all():
        raise (PositionError if bounds else DomainError)(message.replace("{}", str(values[~valid][0]), 1))
    return ()


def are_below(index: Array, size: int) -> bool:
    """Whether all of these int64 are in [0, size)."""
    if index.size < 2:
        return not index.size or 0 <= index.item() < size
    unsigned = index.ravel().view(np.uint64)  # in which a negative index is a huge one
    # `argmax` starts sooner, and `max` runs faster.
    return (unsigned.item(unsigned.argmax()) if index.size < 8192 else int(unsigned.max())) < size


def _has_negatives(index: Array, size: int, wraps: bool, message: str, bounds: bool) -> bool:
    """It raises if any of these int64 is out of range."""
    if are_below(index, size):
        return False
    if index.size == 1 and wraps and -size <= index.item() < 0:
        return True
    if (values := index[(index < (-size if wraps else 0)) | (index >= size)]).size:
        message = message.replace("{size}", str(size)).replace("{}", str(values[0]), 1)
        raise (PositionError if bounds else PlacementError)(message)
    return True


@primitive(
    "_checked_index(Tensor self, int size, bool wraps, str message, bool bounds=True) -> Tensor",
    infer=lambda index, *_: layout(index.shape, dtypes.int64),
    can_fail=True,
    batched=True,
    work=1,
)
def checked_index(index: Array, size: int, wraps: bool, message: str, bounds: bool) -> Array:
    """Integers as int64 positions in [0, size), or the error of `_check`. If it `wraps`, -1 is the last.

    A `{size}` in the message becomes the size, so that calls at different sizes have the same message.
    """
    index = index.astype(np.int64, order="C")
    if _has_negatives(index, size, wraps, message, bounds):
        index %= size
    return index


@checked_index.decomposes
def _checked_index(index: Tensor, size: int, wraps: bool, message: str, bounds: bool) -> Tensor:
    index = index.to(dtypes.int64)
    _check_index_in_ops(index, size, wraps, message, bounds)
    return from_front(index, size) if wraps else index


def from_front(index: Tensor, size: int) -> Tensor:
    return (index + size).where(index < 0, index)


@primitive(
    "_check_index(Tensor self, int size, bool wraps, str message, bool bounds) -> ()",
    infer=lambda *_: (),
    can_fail=True,
    batched=True,
)
def _check_index(index: Array, size: int, wraps: bool, message: str, bounds: bool) -> tuple[()]:
    _has_negatives(index, size, wraps, message, bounds)
    return ()


@_check_index.decomposes
def _check_index_in_ops(index: Tensor, size: int, wraps: bool, message: str, bounds: bool) -> tuple[()]:
    valid = (index >= (-size if wraps else 0)) & (index < size)
    return check(valid, index, message.replace("{size}", str(size)), True)


@functools.cache
def _out_of_bounds(dim: int) -> str:
    return f"index {{}} is out of bounds for dimension {dim} with size {{size}}"


def positions(index: Tensor, dim: int, size: int, *, wraps: bool = False, bounds: bool = True) -> Tensor:
    """Checked indices into a dimension. A bad one is first an IndexError if `bounds`, and else a RuntimeError."""
    return checked_index.apply((index, size, wraps, _out_of_bounds(dim), bounds))


def in_range(
    index: Tensor, dim: int, size: int, *, wraps: bool = False, bounds: bool = True, shares: bool = False
) -> Tensor:
    """`positions`, which makes no copy if it can, and so may leave an index negative.

    An index that NumPy could change later is copied, unless the result `shares` even that.
    """
    if index._layout.dtype is not dtypes.int64 or (index._storage.loans and not shares):
        return positions(index, dim, size, wraps=wraps, bounds=bounds)
    _check_index.apply((index, size, wraps, _out_of_bounds(dim), bounds))
    return index
