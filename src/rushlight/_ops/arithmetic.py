"""Arithmetic on each element."""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import NUMERIC, TO_FLOAT
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor


@pointwise(
    "add.Tensor(Tensor self, Tensor other) -> Tensor",
    vjp={"self": lambda grad: grad, "other": lambda grad: grad},
    ufunc=np.add,
    inplace=True,
    operator="add",
)
def add(x: Array, y: Array) -> Array:
    """x + y."""
    return np.add(x, y)


@composite("add.alpha(Tensor self, Tensor other, *, Scalar alpha) -> Tensor", inplace=True)
def add_scaled(x: Tensor, y: Tensor, alpha: float) -> Tensor:
    """x + alpha * y."""
    return x + y * alpha


@pointwise(
    "mul.Tensor(Tensor self, Tensor other) -> Tensor",
    vjp={"self": lambda grad, other: grad * other, "other": lambda grad, self: grad * self},
    ufunc=np.multiply,
    inplace=True,
    operator="mul",
    aliases=["multiply"],
)
def mul(x: Array, y: Array) -> Array:
    """x * y."""
    return np.multiply(x, y)


@pointwise("neg(Tensor self) -> Tensor", promote=NUMERIC, vjp=lambda grad: -grad, inplace=True, operator="neg")
def neg(x: Array) -> Array:
    """-x."""
    return np.negative(x)


@pointwise("exp(Tensor self) -> Tensor", promote=TO_FLOAT, vjp=lambda grad, out: grad * out, inplace=True)
def exp(x: Array) -> Array:
    """e to the power of each element."""
    return np.exp(x)
