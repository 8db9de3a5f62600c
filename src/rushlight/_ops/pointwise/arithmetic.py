"""Arithmetic on each element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import FLOAT_ONLY, NUMERIC, TO_BOOL, TO_FLOAT, PointwiseOp
from rushlight._core.errors import DTypeError
from rushlight._core.interpreters import Arguments
from rushlight._core.methods import method
from rushlight._core.op import Composite, Function
from rushlight._core.registry import FUNCTIONS
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_not_bool
from rushlight._ops.operands import Operand, dtype_of, in_dtype, zero_gradient
from rushlight._ops.pointwise.selection import keep, select

_Chosen = tuple[PointwiseOp, Arguments]


def _arithmetic(name: str, ufunc: np.ufunc, doc: str, **options: Any) -> PointwiseOp:
    schema = f"{name}.Tensor(Tensor self, Tensor other) -> Tensor"
    declare = pointwise(schema, doc=doc, ufunc=ufunc, inplace=True, takes_complex=True, is_exact=True, **options)
    return declare(ufunc)


add = _arithmetic("add", np.add, "x + y.", vjp={"self": lambda grad: grad, "other": lambda grad: grad}, operator="add")
sub = _arithmetic(
    "sub",
    np.subtract,
    "x - y.",
    promote=NUMERIC,
    vjp={"self": lambda grad: grad, "other": lambda grad: -grad},
    operator="sub",
    aliases=["subtract"],
)
mul = _arithmetic(
    "mul",
    np.multiply,
    "x * y.",
    vjp={"self": lambda grad, other: grad * other, "other": lambda grad, self: grad * self},
    operator="mul",
    aliases=["multiply"],
)
div = _arithmetic(
    "div",
    np.divide,
    "x / y, which is a float even for integers.",
    promote=TO_FLOAT,
    vjp={
        "self": lambda grad, other: grad / other,
        "other": lambda grad, self, other: -grad * (self / other / other),
    },
    operator="truediv",
    aliases=["divide", "true_divide"],
)


@pointwise(
    "neg(Tensor self) -> Tensor",
    promote=NUMERIC,
    vjp=lambda grad: -grad,
    # No `ufunc`: NumPy 2.4's negative reads the wrong elements at some strides if its output is strided too.
    inplace="function",
    operator="neg",
    aliases=["negative"],
    takes_complex=True,
    is_exact=True,
)
def neg(x: Array) -> Array:
    """-x."""
    return np.negative(x)


@composite("positive(Tensor(a) self) -> Tensor(a)", operator="pos")
def positive(x: Tensor) -> Tensor:
    """The tensor itself."""
    check_not_bool(x.dtype)
    return x


@pointwise(
    "abs(Tensor self) -> Tensor",
    promote=NUMERIC._replace(gives_real=True),
    vjp=lambda grad, self: grad * (self.sgn() if self.dtype.is_complex else self.sign()),
    ufunc=np.abs,
    inplace=True,
    operator="abs",
    aliases=["absolute"],
    takes_complex=True,
    is_exact=True,
)
def absolute(x: Array) -> Array:
    """|x|."""
    return np.abs(x)


FUNCTIONS[None]["abs_"] = Tensor.abs_  # and not its alias, as in PyTorch


@pointwise(
    "sign(Tensor self) -> Tensor",
    vjp=zero_gradient,
    decomposition=lambda x: x if x.dtype is dtypes.bool else in_dtype(x > 0, x.dtype) - in_dtype(x < 0, x.dtype),
    inplace=True,
    is_exact=True,
)
def sign(x: Array) -> Array:
    """1 where x is positive, -1 where it is negative, and otherwise 0."""
    return np.subtract(x > 0, x < 0, dtype=np.int8)


@pointwise("signbit(Tensor self) -> Tensor", promote=TO_BOOL)
def signbit(x: Array) -> Array:
    """Whether the sign bit is set, as it is in -0.0."""
    return np.signbit(x)


@pointwise(
    "copysign.Tensor(Tensor self, Tensor other) -> Tensor",
    promote=TO_FLOAT,
    vjp={"self": lambda grad, self, out: grad * keep(self != 0, out / self), "other": zero_gradient},
    inplace=True,
)
def copysign(x: Array, y: Array) -> Array:
    """The magnitude of x with the sign of y."""
    return np.copysign(x, y)


def _check_alpha(alpha: float, x: Operand, y: Operand) -> None:
    has_floats = isinstance(x, Tensor) and x.dtype._is_inexact  # the usual case, settled without promoting
    if type(alpha) is float and not (has_floats or dtype_of(x, y)._is_inexact):
        raise DTypeError(f"alpha must be an integer when the operands are, got {alpha}")


@pointwise(
    "_add_scaled(Tensor self, Tensor other, Scalar alpha) -> Tensor",
    vjp={"self": lambda grad: grad, "other": lambda grad, alpha: grad * alpha},
    decomposition=lambda x, y, alpha: x + y * alpha,
    takes_complex=True,
    is_exact=True,
    work=2,
)
def _add_scaled(x: Array, y: Array, alpha: Array) -> Array:
    return x + y * alpha


def _by_pointwise(schema: str, **options: Any) -> Callable[[Function], Composite]:
    """Declare an op whose function checks the arguments and gives a pointwise op with its own; see `as_pointwise`."""

    def declare(choose: Function) -> Composite:
        def apply(*args: Any) -> Tensor:
            chosen, operands = choose(*args)
            return chosen.apply(operands)

        op = composite(schema, doc=choose.__doc__, inplace=True, **options)(apply)
        op.as_pointwise = choose
        return op

    return declare


@_by_pointwise("add.alpha(Tensor self, Tensor other, *, Scalar alpha) -> Tensor", elementwise=True, numbers=True)
def add_scaled(x: Operand, y: Operand, alpha: float) -> _Chosen:
    """x + alpha * y."""
    _check_alpha(alpha, x, y)
    return (add, (x, y)) if alpha == 1 else (_add_scaled, (x, y, alpha))


@_by_pointwise(
    "sub.alpha(Tensor self, Tensor other, *, Scalar alpha) -> Tensor",
    aliases=["subtract"],
    elementwise=True,
    numbers=True,
)
def sub_scaled(x: Operand, y: Operand, alpha: float) -> _Chosen:
    """x - alpha * y."""
    _check_alpha(alpha, x, y)
    return (sub, (x, y)) if alpha == 1 else (_add_scaled, (x, y, -alpha))


@composite("rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", variants="function", numbers=True)
def rsub(x: Operand, y: Operand, alpha: float) -> Tensor:
    """y - alpha * x."""
    return sub_scaled(y, x, alpha=alpha)


@pointwise(
    "_addcmul(Tensor self, Tensor first, Tensor second, Scalar value) -> Tensor",
    promote=NUMERIC,
    vjp={
        "self": lambda grad: grad,
        "first": lambda grad, second, value: grad * (in_dtype(second, grad.dtype) * value),
        "second": lambda grad, first, value: grad * (in_dtype(first, grad.dtype) * value),
    },
    decomposition=lambda x, first, second, value: x + value * first * second,
    takes_complex=True,
    is_exact=True,
    work=2,
)
def _addcmul(x: Array, first: Array, second: Array, value: Array) -> Array:
    return x + value * first * second


@_by_pointwise("addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor")
def addcmul(x: Tensor, first: Tensor, second: Tensor, value: float) -> _Chosen:
    """x + value * tensor1 * tensor2."""
    return _addcmul, (x, first, second, value)


@pointwise(
    "_addcdiv(Tensor self, Tensor first, Tensor second, Scalar value) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={
        "self": lambda grad: grad,
        "first": lambda grad, second, value: grad * (value / in_dtype(second, grad.dtype)),
        "second": lambda grad, first, second, value: grad * (in_dtype(first, grad.dtype) * -value / (second * second)),
    },
    decomposition=lambda x, first, second, value: x + value * first / second,
    takes_complex=True,
    is_exact=True,
    work=2,
)
def _addcdiv(x: Array, first: Array, second: Array, value: Array) -> Array:
    return x + value * first / second


@_by_pointwise("addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor")
def addcdiv(x: Tensor, first: Tensor, second: Tensor, value: float) -> _Chosen:
    """x + value * tensor1 / tensor2."""
    if not (first.dtype._is_inexact or second.dtype._is_inexact):
        raise DTypeError(f"tensor1 or tensor2 must be floating-point, got {first.dtype} and {second.dtype}")
    return _addcdiv, (x, first, second, value)


def _from_nearer_end(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    near_start = weight.abs() < 0.5
    return select(near_start, start, end) + select(near_start, weight, weight - 1) * (end - start)


@pointwise(
    "lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={
        "self": lambda grad, weight: grad * (1 - weight),
        "end": lambda grad, weight: grad * weight,
        "weight": lambda grad, self, end: grad * (end - self),
    },
    decomposition=_from_nearer_end,
    inplace=True,
    takes_complex=True,
    work=1,
)
def lerp(start: Array, end: Array, weight: Array) -> Array:
    """x + weight * (end - x), which is exact at weights of 0 and 1."""
    near_start = abs(weight) < 0.5
    if not weight.ndim:
        return start + weight * (end - start) if near_start else end + (weight - 1) * (end - start)
    return np.where(near_start, start, end) + np.where(near_start, weight, weight - 1) * (end - start)


@method
def __rdiv__(self: Tensor, other: Tensor | float) -> Tensor:
    return other / self
