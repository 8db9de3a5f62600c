"""Exponentials and logarithms."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import FLOAT_ONLY, TO_FLOAT
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import Operand, analytic, elementary, float_dtype_of, in_dtype
from rushlight._ops.pointwise.selection import keep, maximum, select

LN2, LN10 = math.log(2), math.log(10)

exp = elementary("exp", np.exp, "e to the power of each element.", lambda grad, out: grad * out)
exp2 = elementary(
    "exp2", np.exp2, "2 to the power of each element.", lambda grad, out: grad * out * LN2, also="special"
)
expm1 = elementary(
    "expm1", np.expm1, "exp(x) - 1, accurate for small x.", lambda grad, out: grad * (out + 1), also="special"
)

log = elementary("log", np.log, "The natural logarithm of each element.", lambda grad, self: grad / self)
log2 = elementary("log2", np.log2, "The logarithm to base 2 of each element.", lambda grad, self: grad / (self * LN2))
log10 = elementary(
    "log10", np.log10, "The logarithm to base 10 of each element.", lambda grad, self: grad / (self * LN10)
)
log1p = elementary(
    "log1p", np.log1p, "log(1 + x), accurate for small x.", lambda grad, self: grad / (self + 1), also="special"
)


@pointwise(
    "_sigmoid_slope(Tensor scale, Tensor value) -> Tensor",
    vjp={"value": lambda grad, scale, value: grad * scale * (1 - 2 * value)},
    decomposition=lambda scale, value: scale * (1 - value) * value,
    takes_complex=True,
    is_exact=True,
    work=2,
)
def _sigmoid_slope(scale: Array, value: Array) -> Array:
    """`scale` times the derivative of the sigmoid where it has this value, as one op for the sake of eager speed."""
    return scale * (1 - value) * value


_sigmoid_slope.vjp("scale")(lambda grad, value: _sigmoid_slope(grad, value))


@analytic(
    "sigmoid(Tensor self) -> Tensor",
    vjp=lambda grad, out: _sigmoid_slope(grad, out),
    decomposition=lambda x: 1 / (1 + exp(-x)),
    also="special.expit",
)
def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x))."""
    return 1 / (1 + np.exp(-x))


@pointwise(
    "_logit(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: select((self >= 0) & (self <= 1), grad / (self * (1 - self)), math.nan),
    decomposition=lambda x: log(x / (1 - x)),
)
def _logit(x: Array) -> Array:
    return np.log(x / (1 - x))


@composite("logit(Tensor self, float? eps=None) -> Tensor", inplace="function", also="special")
def logit(x: Tensor, eps: float | None) -> Tensor:
    """log(x / (1 - x)), the inverse of the sigmoid. With `eps`, x is first clamped to [eps, 1 - eps]."""
    if eps is None or eps < 0:
        return _logit(x)
    x = in_dtype(x, float_dtype_of(x))
    return _logit(select(x < eps, eps, select(x > 1 - eps, 1 - eps, x)))


def _shifted_log_of_sum(x: Tensor, y: Tensor) -> Tensor:
    # Equal infinities have no difference.
    return maximum(x, y) + log1p(exp(-keep(x != y, x - y).abs()))


@pointwise(
    "logaddexp(Tensor self, Tensor other) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={
        "self": lambda grad, self, other: grad * sigmoid(self - other),
        "other": lambda grad, self, other: grad * sigmoid(other - self),
    },
    decomposition=_shifted_log_of_sum,
)
def logaddexp(x: Array, y: Array) -> Array:
    """log(exp(x) + exp(y)), without overflow."""
    return np.logaddexp(x, y)


@composite("logaddexp2(Tensor self, Tensor other) -> Tensor")
def logaddexp2(x: Tensor, y: Tensor) -> Tensor:
    """log2(2^x + 2^y), without overflow."""
    dtype = float_dtype_of(x, y)
    return logaddexp(in_dtype(x, dtype) * LN2, in_dtype(y, dtype) * LN2) / LN2


def _xlogy_slope(grad: Tensor, self: Tensor, other: Operand) -> Tensor:
    other = in_dtype(other, grad.dtype)
    return keep(~((self == 0) & (other <= 0)), xlogy(grad, other))


@pointwise(
    "xlogy.Tensor(Tensor self, Tensor other) -> Tensor",
    promote=TO_FLOAT,
    vjp={"self": _xlogy_slope, "other": lambda grad, self, other: grad * self / other},
    decomposition=lambda x, y: keep((x != 0) | (y != y), x * log(y)),
    inplace="function",
    also="special",
)
def xlogy(x: Array, y: Array) -> Array:
    """x * log(y), which is 0 where x is 0 unless y is NaN."""
    return np.where((x != 0) | (y != y), x * np.log(y), 0)


def _xlog1py_slope(grad: Tensor, self: Tensor, other: Operand) -> Tensor:
    other = in_dtype(other, grad.dtype)
    return keep(~((self == 0) & (other <= -1)), xlog1py(grad, other))


@pointwise(
    "xlog1py(Tensor self, Tensor other) -> Tensor",
    promote=TO_FLOAT,
    vjp={"self": _xlog1py_slope, "other": lambda grad, self, other: grad * self / (other + 1)},
    decomposition=lambda x, y: keep((x != 0) | (y != y), x * log1p(y)),
    module="special",
)
def xlog1py(x: Array, y: Array) -> Array:
    """x * log1p(y), which is 0 where x is 0 unless y is NaN."""
    return np.where((x != 0) | (y != y), x * np.log1p(y), 0)


@pointwise(
    "entr(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: -grad * (1 + log(self)),
    decomposition=lambda x: select(x < 0, -math.inf, xlogy(-x, x)),
    module="special",
)
def entr(x: Array) -> Array:
    """-x * log(x), which is 0 at 0 and -inf below."""
    return np.where(x < 0, -np.inf, xlogy.kernel(-x, x))
