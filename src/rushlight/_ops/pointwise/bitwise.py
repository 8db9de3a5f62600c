"""Ops on the bits and divisors of integers, and on truth values."""

from __future__ import annotations

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.dtypes import Kind
from rushlight._core.elementwise import BITWISE, PointwiseOp, Promotion
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import in_dtype

INTEGER_ONLY = Promotion(accepts=(Kind.INTEGER,))


def _bitwise(operator: str, ufunc: np.ufunc, doc: str) -> PointwiseOp:
    schema = f"bitwise_{operator}.Tensor(Tensor self, Tensor other) -> Tensor"
    return pointwise(schema, doc=doc, promote=BITWISE, ufunc=ufunc, inplace=True, operator=operator)(ufunc)


def _shift(operator: str, ufunc: np.ufunc, doc: str) -> PointwiseOp:
    schema = f"bitwise_{ufunc.__name__}.Tensor(Tensor self, Tensor other) -> Tensor"
    doc = f"{doc} A shift that is negative, or of the dtype's width or more, shifts every bit out."
    return pointwise(schema, doc=doc, promote=INTEGER_ONLY, inplace=True, operator=operator)(ufunc)


bitwise_and = _bitwise("and", np.bitwise_and, "x & y.")
bitwise_or = _bitwise("or", np.bitwise_or, "x | y.")
bitwise_xor = _bitwise("xor", np.bitwise_xor, "x ^ y.")
bitwise_left_shift = _shift("lshift", np.left_shift, "x << y.")
bitwise_right_shift = _shift("rshift", np.right_shift, "x >> y, keeping the sign.")


@pointwise("bitwise_not(Tensor self) -> Tensor", promote=BITWISE, inplace=True, operator="invert")
def bitwise_not(x: Array) -> Array:
    """~x."""
    return np.invert(x)


@pointwise("gcd(Tensor self, Tensor other) -> Tensor", promote=INTEGER_ONLY, inplace="function")
def gcd(x: Array, y: Array) -> Array:
    """The greatest common divisor, which is never negative."""
    return np.gcd(x, y)


@composite("lcm(Tensor self, Tensor other) -> Tensor", inplace="function")
def lcm(x: Tensor, y: Tensor) -> Tensor:
    """The least common multiple, which is never negative."""
    divisor = gcd(x, y)
    return (x // divisor.masked_fill(divisor == 0, 1) * y).abs()


def _truth(x: Tensor) -> Tensor:
    return in_dtype(x, dtypes.bool)


@composite("logical_and(Tensor self, Tensor other) -> Tensor", inplace=True)
def logical_and(x: Tensor, y: Tensor) -> Tensor:
    """Whether both are nonzero."""
    return _truth(x) & _truth(y)


@composite("logical_or(Tensor self, Tensor other) -> Tensor", inplace=True)
def logical_or(x: Tensor, y: Tensor) -> Tensor:
    """Whether either is nonzero."""
    return _truth(x) | _truth(y)


@composite("logical_xor(Tensor self, Tensor other) -> Tensor", inplace=True)
def logical_xor(x: Tensor, y: Tensor) -> Tensor:
    """Whether exactly one is nonzero."""
    return _truth(x) ^ _truth(y)


@composite("logical_not(Tensor self) -> Tensor", inplace=True)
def logical_not(x: Tensor) -> Tensor:
    """Whether each element is zero."""
    return ~_truth(x)
