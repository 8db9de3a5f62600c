"""Checks of arguments, and the primitives that check a tensor's values."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import BoundsError, DomainError, DTypeError
from rushlight._core.layout import layout
from rushlight._core.limits import finfo, iinfo
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor


def check_floating(dtype: DType) -> None:
    if not dtype.is_floating_point:
        raise DTypeError(f"expected a floating-point dtype, got {dtype}")


def check_fits(number: float, dtype: DType) -> None:
    """Refuse a number that would overflow when stored. A negative one may wrap around in an unsigned dtype."""
    if type(number) is complex and not dtype.is_complex:
        fits = False
    elif dtype._kind is Kind.INTEGER:
        limits = iinfo(dtype)
        fits = (limits.min or -limits.max) <= number <= limits.max
    else:
        fits = dtype is dtypes.bool or not finfo(dtype).max < abs(number) < math.inf
    if not fits:
        raise DomainError(f"{number} cannot be converted to {dtype} without overflow")


class PositionError(BoundsError, DomainError):
    """A tensor holds an index out of range: in PyTorch an IndexError from some ops, and a RuntimeError from others."""


class PlacementError(DomainError, BoundsError):
    """The same for those others, whose first built-in class is PyTorch's."""


@primitive(
    "_check(Tensor valid, Tensor culprits, str message, bool bounds) -> ()",
    infer=lambda *_: (),
    can_fail=True,
    widens_halves=False,
    takes_complex=True,
)
def check(valid: Array, culprits: Array, message: str, bounds: bool) -> tuple[()]:
    """Raise unless all of `valid` is true. A `{}` in the message becomes the first of `culprits` that is not."""
    if not valid.all():
        raise (PositionError if bounds else DomainError)(message.replace("{}", str(culprits[~valid][0]), 1))
    return ()


@primitive(
    "_checked_index(Tensor self, int size, bool wraps, str message, bool bounds=True) -> Tensor",
    infer=lambda index, *_: layout(index.shape, dtypes.int64),
    can_fail=True,
)
def checked_index(index: Array, size: int, wraps: bool, message: str, bounds: bool) -> Array:
    """Integers as int64 positions in [0, size), or the error of `_check`. If it `wraps`, -1 is the last."""
    index = index.astype(np.int64, order="C")
    if index.size and np.maximum.reduce(index.view(np.uint64), None) >= size:  # a negative index reads as a huge one
        if (culprits := index[(index < (-size if wraps else 0)) | (index >= size)]).size:
            raise (PositionError if bounds else PlacementError)(message.replace("{}", str(culprits[0]), 1))
        index %= size
    return index


@checked_index.decomposes
def _checked_index(index: Tensor, size: int, wraps: bool, message: str, bounds: bool) -> Tensor:
    index = index.to(dtypes.int64)
    check((index >= (-size if wraps else 0)) & (index < size), index, message, True)
    return (index + size).where(index < 0, index) if wraps else index


def positions(index: Tensor, dim: int, size: int, *, wraps: bool = False, bounds: bool = True) -> Tensor:
    """Checked indices into a dimension. A bad one is first an IndexError if `bounds`, and else a RuntimeError."""
    message = f"index {{}} is out of bounds for dimension {dim} with size {size}"
    return checked_index.apply((index, size, wraps, message, bounds))
