"""Ops on the bits and divisors of integers, and on truth values."""

from __future__ import annotations

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.dtypes import Kind
from rushlight._core.elementwise import BITWISE, Promotion
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import in_dtype

INTEGER_ONLY = Promotion(accepts=(Kind.INTEGER,))
_OPERANDS = "Tensor(Tensor self, Tensor other) -> Tensor"


@pointwise(f"bitwise_and.{_OPERANDS}", promote=BITWISE, ufunc=np.bitwise_and, inplace=True, operator="and")
def bitwise_and(x: Array, y: Array) -> Array:
    """x & y."""
    return np.bitwise_and(x, y)


@pointwise(f"bitwise_or.{_OPERANDS}", promote=BITWISE, ufunc=np.bitwise_or, inplace=True, operator="or")
def bitwise_or(x: Array, y: Array) -> Array:
    """x | y."""
    return np.bitwise_or(x, y)


@pointwise(f"bitwise_xor.{_OPERANDS}", promote=BITWISE, ufunc=np.bitwise_xor, inplace=True, operator="xor")
def bitwise_xor(x: Array, y: Array) -> Array:
    """x ^ y."""
    return np.bitwise_xor(x, y)


@pointwise("bitwise_not(Tensor self) -> Tensor", promote=BITWISE, inplace=True, operator="invert")
def bitwise_not(x: Array) -> Array:
    """~x."""
    return np.invert(x)


@pointwise(f"bitwise_left_shift.{_OPERANDS}", promote=INTEGER_ONLY, inplace=True, operator="lshift")
def bitwise_left_shift(x: Array, y: Array) -> Array:
    """x << y. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
    return np.left_shift(x, y)


@pointwise(f"bitwise_right_shift.{_OPERANDS}", promote=INTEGER_ONLY, inplace=True, operator="rshift")
def bitwise_right_shift(x: Array, y: Array) -> Array:
    """x >> y, keeping the sign. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
    return np.right_shift(x, y)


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
