"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rushlight._core.declare import Derivatives, composite, pointwise
from rushlight._core.elementwise import TO_FLOAT, PointwiseOp
from rushlight._core.op import Function
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import Operand, analytic, float_dtype_of, in_dtype
from rushlight._ops.pointwise.selection import keep, select


def _function(name: str, vjp: Derivatives) -> Callable[[Function], PointwiseOp]:
    """Declare a function of one operand. An inverse, such as `asin`, is also offered as `arcsin`."""
    aliases = [f"arc{name[1:]}"] if name.startswith("a") else []
    return analytic(f"{name}(Tensor self) -> Tensor", vjp=vjp, aliases=aliases)


@_function("sin", vjp=lambda grad, self: grad * self.cos())
def sin(x: Array) -> Array:
    """The sine of each element, in radians."""
    return np.sin(x)


@_function("cos", vjp=lambda grad, self: grad * -sin(self))
def cos(x: Array) -> Array:
    """The cosine of each element, in radians."""
    return np.cos(x)


@_function("tan", vjp=lambda grad, out: grad * (1 + out * out))
def tan(x: Array) -> Array:
    """The tangent of each element, in radians."""
    return np.tan(x)


@_function("asin", vjp=lambda grad, self: grad / (1 - self * self).sqrt())
def asin(x: Array) -> Array:
    """The inverse sine of each element."""
    return np.arcsin(x)


@_function("acos", vjp=lambda grad, self: -grad / (1 - self * self).sqrt())
def acos(x: Array) -> Array:
    """The inverse cosine of each element."""
    return np.arccos(x)


@_function("atan", vjp=lambda grad, self: grad / (1 + self * self))
def atan(x: Array) -> Array:
    """The inverse tangent of each element."""
    return np.arctan(x)


def _over_squared_radius(scaled: Tensor, y: Operand, x: Operand) -> Tensor:
    y, x = in_dtype(y, scaled.dtype), in_dtype(x, scaled.dtype)
    squared = y * y + x * x
    return scaled * keep(squared != 0, squared.reciprocal())


@pointwise(
    "atan2(Tensor self, Tensor other) -> Tensor",
    promote=TO_FLOAT,
    vjp={
        "self": lambda grad, self, other: _over_squared_radius(grad * other, self, other),
        "other": lambda grad, self, other: _over_squared_radius(-grad * self, self, other),
    },
    inplace=True,
    aliases=["arctan2"],
)
def atan2(y: Array, x: Array) -> Array:
    """The angle, in [-pi, pi], of the point whose height is `self` and whose abscissa is `other`."""
    return np.arctan2(y, x)


@_function("sinh", vjp=lambda grad, self: grad * self.cosh())
def sinh(x: Array) -> Array:
    """The hyperbolic sine of each element."""
    return np.sinh(x)


@_function("cosh", vjp=lambda grad, self: grad * sinh(self))
def cosh(x: Array) -> Array:
    """The hyperbolic cosine of each element."""
    return np.cosh(x)


@pointwise(
    "_tanh_slope(Tensor scale, Tensor value) -> Tensor",
    vjp={"value": lambda grad, scale, value: grad * scale * (-2 * value)},
    vjp_on_arrays=True,
    decomposition=lambda scale, value: scale * (1 - value * value),
    takes_complex=True,
)
def _tanh_slope(scale: Array, value: Array) -> Array:
    """`scale` times the derivative of tanh where it has this value, as one op for the sake of eager speed."""
    return scale * (1 - value * value)


_tanh_slope.vjp("scale")(lambda grad, value: _tanh_slope(grad, value))
_tanh_slope.vjp_kernel("scale")(lambda grad, value: _tanh_slope.kernel(grad, value))


@_function("tanh", vjp=lambda grad, out: _tanh_slope(grad, out))
def tanh(x: Array) -> Array:
    """The hyperbolic tangent of each element."""
    return np.tanh(x)


tanh.vjp_kernel("self")(lambda grad, out: _tanh_slope.kernel(grad, out))


@_function("asinh", vjp=lambda grad, self: grad / (self * self + 1).sqrt())
def asinh(x: Array) -> Array:
    """The inverse hyperbolic sine of each element."""
    return np.arcsinh(x)


def _acosh_slope(grad: Tensor, self: Tensor) -> Tensor:
    """Left of the imaginary axis, the root of a product is on another branch than the product of the roots."""
    return grad / ((self + 1).sqrt() * (self - 1).sqrt() if self.dtype.is_complex else (self * self - 1).sqrt())


@_function("acosh", vjp=_acosh_slope)
def acosh(x: Array) -> Array:
    """The inverse hyperbolic cosine of each element."""
    return np.arccosh(x)


@_function("atanh", vjp=lambda grad, self: grad / (1 - self * self))
def atanh(x: Array) -> Array:
    """The inverse hyperbolic tangent of each element."""
    return np.arctanh(x)


@composite("sinc(Tensor self) -> Tensor", inplace="function", also="special")
def sinc(x: Tensor) -> Tensor:
    """sin(pi x) / (pi x), which is 1 at 0."""
    angle = in_dtype(x, float_dtype_of(x)) * math.pi
    at_zero = angle == 0
    divisor = select(at_zero, 1, angle)
    # The start of the series has the right first and second derivatives at zero.
    return select(at_zero, 1 - keep(at_zero, angle) ** 2 / 6, sin(divisor) / divisor)


@composite("deg2rad(Tensor self) -> Tensor", inplace="function")
def deg2rad(x: Tensor) -> Tensor:
    """Degrees as radians."""
    return x * (math.pi / 180)


@composite("rad2deg(Tensor self) -> Tensor", inplace="function")
def rad2deg(x: Tensor) -> Tensor:
    """Radians as degrees."""
    return x * (180 / math.pi)
