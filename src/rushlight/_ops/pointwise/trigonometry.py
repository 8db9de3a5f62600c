"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import TO_FLOAT, PointwiseOp
from rushlight._core.op import Function
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import Operand, elementary, float_dtype_of, in_dtype
from rushlight._ops.pointwise.selection import keep, select


def _inverse(name: str, ufunc: np.ufunc, of: str, vjp: Function) -> PointwiseOp:
    """Such as `asin`, which is also offered as `arcsin`."""
    return elementary(name, ufunc, f"The inverse {of} of each element.", vjp, aliases=[f"arc{name[1:]}"])


sin = elementary("sin", np.sin, "The sine of each element, in radians.", lambda grad, self: grad * self.cos())
cos = elementary("cos", np.cos, "The cosine of each element, in radians.", lambda grad, self: grad * -sin(self))
tan = elementary("tan", np.tan, "The tangent of each element, in radians.", lambda grad, out: grad * (1 + out * out))

asin = _inverse("asin", np.arcsin, "sine", lambda grad, self: grad / (1 - self * self).sqrt())
acos = _inverse("acos", np.arccos, "cosine", lambda grad, self: -grad / (1 - self * self).sqrt())
atan = _inverse("atan", np.arctan, "tangent", lambda grad, self: grad / (1 + self * self))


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


@pointwise(
    "_tanh_slope(Tensor scale, Tensor value) -> Tensor",
    vjp={"value": lambda grad, scale, value: grad * scale * (-2 * value)},
    decomposition=lambda scale, value: scale * (1 - value * value),
    takes_complex=True,
    is_exact=True,
    work=2,
)
def _tanh_slope(scale: Array, value: Array) -> Array:
    """`scale` times the derivative of tanh where it has this value, as one op for the sake of eager speed."""
    return scale * (1 - value * value)


_tanh_slope.vjp("scale")(lambda grad, value: _tanh_slope(grad, value))

sinh = elementary("sinh", np.sinh, "The hyperbolic sine of each element.", lambda grad, self: grad * self.cosh())
cosh = elementary("cosh", np.cosh, "The hyperbolic cosine of each element.", lambda grad, self: grad * sinh(self))
tanh = elementary("tanh", np.tanh, "The hyperbolic tangent of each element.", lambda grad, out: _tanh_slope(grad, out))


def _acosh_slope(grad: Tensor, self: Tensor) -> Tensor:
    """Left of the imaginary axis, the root of a product is on another branch than the product of the roots."""
    return grad / ((self + 1).sqrt() * (self - 1).sqrt() if self.dtype.is_complex else (self * self - 1).sqrt())


asinh = _inverse("asinh", np.arcsinh, "hyperbolic sine", lambda grad, self: grad / (self * self + 1).sqrt())
acosh = _inverse("acosh", np.arccosh, "hyperbolic cosine", _acosh_slope)
atanh = _inverse("atanh", np.arctanh, "hyperbolic tangent", lambda grad, self: grad / (1 - self * self))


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
