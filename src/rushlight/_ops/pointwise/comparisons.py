"""Comparing elements, and asking what kind of number each is."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import TO_BOOL, PointwiseOp
from rushlight._core.errors import DomainError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_same_dtype
from rushlight._ops.operands import float_dtype_of, in_dtype


def _comparison(name: str, ufunc: np.ufunc, doc: str, **options: Any) -> PointwiseOp:
    schema = f"{name}.Tensor(Tensor self, Tensor other) -> Tensor"
    return pointwise(schema, doc=doc, promote=TO_BOOL, inplace=True, operator=name, is_exact=True, **options)(ufunc)


eq = _comparison("eq", np.equal, "x == y.", takes_complex=True)
ne = _comparison("ne", np.not_equal, "x != y.", aliases=["not_equal"], takes_complex=True)
lt = _comparison("lt", np.less, "x < y.", aliases=["less"])
le = _comparison("le", np.less_equal, "x <= y.", aliases=["less_equal"])
gt = _comparison("gt", np.greater, "x > y.", aliases=["greater"])
ge = _comparison("ge", np.greater_equal, "x >= y.", aliases=["greater_equal"])


@composite("isnan(Tensor self) -> Tensor")
def isnan(x: Tensor) -> Tensor:
    """Whether each element is NaN."""
    return x != x


def _is_infinite(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return isinf(x.real) | isinf(x.imag)
    return x.abs() == math.inf if x.dtype.is_floating_point else x != x


def _is_finite(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return isfinite(x.real) & isfinite(x.imag)
    return x.abs() < math.inf if x.dtype.is_floating_point else x == x


@pointwise(
    "isinf(Tensor self) -> Tensor", promote=TO_BOOL, decomposition=_is_infinite, takes_complex=True, is_exact=True
)
def isinf(x: Array) -> Array:
    """Whether each element is infinite."""
    return np.isinf(x)


@pointwise(
    "isfinite(Tensor self) -> Tensor", promote=TO_BOOL, decomposition=_is_finite, takes_complex=True, is_exact=True
)
def isfinite(x: Array) -> Array:
    """Whether each element is neither infinite nor NaN."""
    return np.isfinite(x)


@composite("isposinf(Tensor self) -> Tensor")
def isposinf(x: Tensor) -> Tensor:
    """Whether each element is positive infinity."""
    return isinf(x) & (x > 0)


@composite("isneginf(Tensor self) -> Tensor")
def isneginf(x: Tensor) -> Tensor:
    """Whether each element is negative infinity."""
    return isinf(x) & (x < 0)


_CLOSENESS = "Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False"


@composite(f"isclose({_CLOSENESS}) -> Tensor")
def isclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    """Whether |x - y| <= atol + rtol * |y|. An infinity is close only to itself."""
    check_same_dtype("the operands", x, y)
    if not (rtol >= 0 and atol >= 0):
        raise DomainError(f"tolerances must not be negative, got rtol={rtol} and atol={atol}")
    close = x == y
    if equal_nan:
        close = close | (isnan(x) & isnan(y))
    if rtol == atol == 0:
        return close
    x, y = (in_dtype(each.detach(), float_dtype_of(x)) for each in (x, y))
    distance = (x - y).abs()
    return close | (isfinite(distance) & (distance <= atol + (rtol * y).abs()))


@composite(f"allclose({_CLOSENESS}) -> bool")
def allclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool) -> bool:
    """Whether `isclose` holds for every element."""
    return bool(isclose(x, y, rtol, atol, equal_nan)._elements("allclose()").all())


@composite("equal(Tensor self, Tensor other) -> bool")
def equal(x: Tensor, y: Tensor) -> bool:
    """Whether the tensors have the same shape and elements."""
    return x.shape == y.shape and bool(eq(x, y)._elements("equal()").all())
