"""The ops that validate values. They read nothing into Python, so they replay, and they run natively."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core.declare import primitive
from rushlight._core.errors import ValueRangeError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check, extremes
from rushlight._ops.reduce.reductions import sums_along

SLACK = 1e-6


def within(x: Any, low: Any, high: Any, ends: str, whole: bool) -> Any:
    """Whether each element of a tensor or an array is in an interval, whose `ends` are such as "[)"."""
    valid = x > low if ends[0] == "(" else x >= low
    if isinstance(high, Tensor) or high != math.inf:
        valid = valid & (x < high if ends[1] == ")" else x <= high)
    return valid & (x % 1 == 0) if whole else valid


@primitive(
    "_require(Tensor valid, str message) -> ()",
    infer=lambda *_: (),
    decomposition=lambda valid, message: check(valid, valid, message, False),
    can_fail=True,
    batched=True,
)
def require(valid: Array, message: str) -> tuple[()]:
    """Raise a ValueError unless all of `valid` is true."""
    if not valid.all():
        place = f" at index {np.argwhere(~valid)[0].tolist()}" if valid.ndim else ""
        raise ValueRangeError(f"{message}, but found an invalid value{place}")
    return ()


@primitive(
    "_require_within(Tensor self, float low, float high, str ends, bool whole, str message) -> ()",
    infer=lambda *_: (),
    decomposition=lambda x, *others: require(within(x, *others[:-1]), others[-1]),
    can_fail=True,
    batched=True,
)
def require_within(x: Array, low: float, high: float, ends: str, whole: bool, message: str) -> tuple[()]:
    """`_require` for `within`, in one op, since this runs for each distribution that is made."""
    if not x.size:
        return ()
    least, most = extremes(x)
    is_above = least > low if ends[0] == "(" else least >= low
    if is_above and not whole and (most < high if ends[1] == ")" else most <= high):
        return ()
    valid = within(x, low, high, ends, whole)
    if np.count_nonzero(valid) != x.size:
        raise ValueRangeError(f"{message}, but found {x[~valid][0]!s}")
    return ()


def on_simplex(x: Tensor) -> Tensor:
    """Whether each vector has no negative element, and adds up to 1."""
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < SLACK)


@primitive(
    "_require_simplex(Tensor self, str message) -> ()",
    infer=lambda *_: (),
    decomposition=lambda x, message: require(on_simplex(x), message),
    can_fail=True,
    widens_halves=False,
    batched=True,
)
def require_simplex(x: Array, message: str) -> tuple[()]:
    """`_require` for `on_simplex`, in one op."""
    if x.ndim and x.size and x.dtype.kind == "f" and x.itemsize > 2 and x.item(x.argmin()) >= 0:
        least, most = extremes(sums_along(x, (x.ndim - 1,)))
        if 1 - least < SLACK and most - 1 < SLACK:
            return ()
    return require_simplex._run_decomposition(x, message)
