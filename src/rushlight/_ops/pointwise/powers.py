"""Powers and roots."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import FLOAT_ONLY, NUMERIC, PointwiseOp
from rushlight._core.errors import DomainError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import Operand, analytic, dtype_of, elementary, in_dtype
from rushlight._ops.pointwise.selection import keep, maximum, minimum, select

sqrt = elementary(
    "sqrt",
    np.sqrt,
    "The square root of each element.",
    lambda grad, out: grad / (2 * out),
    ufunc=np.sqrt,
    is_exact=True,
)


@analytic(
    "rsqrt(Tensor self) -> Tensor",
    vjp=lambda grad, out: -0.5 * grad * out**3,
    decomposition=lambda x: 1 / sqrt(x),
    is_exact=True,
)
def rsqrt(x: Array) -> Array:
    """1 / sqrt(x)."""
    return 1 / np.sqrt(x)


@analytic(
    "reciprocal(Tensor self) -> Tensor",
    vjp=lambda grad, out: -grad * (out * out),
    decomposition=lambda x: 1 / x,
    ufunc=np.reciprocal,
    is_exact=True,
)
def reciprocal(x: Array) -> Array:
    """1 / x."""
    return 1 / x


def _base_slope(grad: Tensor, self: Tensor, exponent: Operand) -> Tensor:
    base = in_dtype(self, grad.dtype)
    if isinstance(exponent, Tensor):
        exponent = in_dtype(exponent, grad.dtype)
        return keep(exponent != 0, grad * (exponent * _pow(base, exponent - 1)))
    if exponent == 0:
        return grad.new_zeros(grad.shape)
    return grad * (exponent * (base if exponent == 2 else base ** (exponent - 1)))


def _exponent_slope(grad: Tensor, self: Operand, exponent: Tensor, out: Tensor) -> Tensor:
    base = in_dtype(self, grad.dtype)
    return grad * keep(~((base == 0) & (exponent.real >= 0)), out * base.log())


@pointwise(
    "_pow(Tensor self, Tensor exponent) -> Tensor",
    promote=NUMERIC,
    vjp={"self": _base_slope, "exponent": _exponent_slope},
    takes_complex=True,
)
def _pow(base: Array, exponent: Array) -> Array:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    # A negative power of an integer rounds to zero, unless the base is 1 or -1.
    inverse = np.where((base == 1) | (base == -1), np.power(base, exponent & 1), 0)
    return np.where(exponent < 0, inverse, np.power(base, np.maximum(exponent, 0)))


def _fixed_power(name: str, exponent: float, compute: Callable[[Any, Any], Any]) -> tuple[float, PointwiseOp]:
    """An op for one exponent. `compute` takes the base and a square root function, for arrays or for tensors."""
    declare = pointwise(
        f"_pow_{name}(Tensor self) -> Tensor",
        promote=NUMERIC,
        vjp=lambda grad, self: _base_slope(grad, self, exponent),
        decomposition=lambda x: compute(x, sqrt),
        is_exact=True,
    )
    return exponent, declare(lambda x: compute(x, np.sqrt))


_FIXED_POWERS = dict(
    [
        _fixed_power("two", 2, lambda x, root: x * x),
        _fixed_power("three", 3, lambda x, root: x * x * x),
        _fixed_power("four", 4, lambda x, root: (x * x) * (x * x)),
        _fixed_power("half", 0.5, lambda x, root: root(x)),
        _fixed_power("minus_half", -0.5, lambda x, root: 1 / root(x)),
        _fixed_power("minus_one", -1, lambda x, root: 1 / x),
        _fixed_power("minus_three_halves", -1.5, lambda x, root: root(1 / (x + 0)) / abs(x)),  # -0.0 + 0 is 0.0
        _fixed_power("minus_two", -2, lambda x, root: 1 / (x * x)),
        _fixed_power("minus_three", -3, lambda x, root: 1 / (x * x * x)),
    ]
)


@composite("pow(Tensor self, Tensor exponent) -> Tensor", inplace=True, operator="pow", elementwise=True, numbers=True)
def power(base: Operand, exponent: Operand) -> Tensor:
    """`self` to the power of `exponent`."""
    if isinstance(exponent, Tensor) or not isinstance(base, Tensor):
        return _pow(base, exponent)
    if not base._layout.dtype.is_floating_point or type(exponent) is complex:
        base = in_dtype(base, dtype_of(base, exponent))
        if base.dtype.is_complex:
            return _pow(base, exponent)
        if exponent < 0 and not base.dtype.is_floating_point:
            raise DomainError(f"integers cannot be raised to a negative integer power, got {exponent}")
    if exponent == 1:
        return base.clone()
    return _FIXED_POWERS[exponent].apply((base,)) if exponent in _FIXED_POWERS else _pow(base, exponent)


@composite("square(Tensor self) -> Tensor", inplace="function")
def square(x: Tensor) -> Tensor:
    """x * x."""
    return power.function(x, 2)


@composite("float_power(Tensor self, Tensor exponent) -> Tensor", inplace=True, elementwise=True, numbers=True)
def float_power(base: Operand, exponent: Operand) -> Tensor:
    """`pow` in float64, or in complex128."""
    dtype = dtypes.complex128 if dtype_of(base, exponent).is_complex else dtypes.float64
    return power(*[in_dtype(each, dtype) if isinstance(each, Tensor) else each for each in (base, exponent)])


def _scaled_hypotenuse(x: Tensor, y: Tensor) -> Tensor:
    """Squaring only the ratio of the legs cannot overflow."""
    longer, shorter = maximum(x.abs(), y.abs()), minimum(x.abs(), y.abs())
    length = select(longer == 0, 0, longer * sqrt(1 + square(shorter / longer)))
    return select(x.isinf() | y.isinf(), float("inf"), length)


@pointwise(
    "hypot(Tensor self, Tensor other) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={"self": lambda grad, self, out: grad * (self / out), "other": lambda grad, other, out: grad * (other / out)},
    decomposition=_scaled_hypotenuse,
    inplace=True,
)
def hypot(x: Array, y: Array) -> Array:
    """sqrt(x^2 + y^2)."""
    return np.hypot(x, y)
