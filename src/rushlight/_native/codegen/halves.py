"""Conversions between floats and the bits of float16 and bfloat16.

They are spelled out in integer arithmetic. On a processor without instructions for LLVM's own 16-bit types, those
would call a support library that is not in the process.
"""

from __future__ import annotations

import numpy as np

from rushlight._native.codegen.values import F32, I16, I32, U16, U32, Type, Value

_SIGN = 0x8000

_FLOAT16_FRACTION_BITS = 10
_FLOAT16_BIAS = 15
_FLOAT16_INFINITY = 0x7C00
_FLOAT16_NAN = 0x7E00
_FLOAT16_SMALLEST_NORMAL = 2.0**-14
_FLOAT16_SMALLEST = 2.0**-24

_BFLOAT16_NAN = 0x7FC0


def from_bfloat16(bits: Value) -> Value:
    return (bits.to(U32) << 16).bitcast(F32)


def to_bfloat16(x: Value) -> Value:
    """The nearest bfloat16 to a float32, with ties to even."""
    return x.ne(x).select(_BFLOAT16_NAN, _round_off(x.bitcast(U32), 16)).to(U16)


def from_float16(bits: Value) -> Value:
    extra_bits, extra_bias = _excess_over_float16(F32)
    extended = bits.to(I16).to(I32)
    magnitude = extended & (_SIGN - 1)
    # The exponent of infinity and NaN must stay all ones, which takes the difference in bias a second time.
    rebias = (magnitude >= _FLOAT16_INFINITY).select(magnitude.like(2 * extra_bias), extra_bias)
    normal = ((magnitude + rebias) << extra_bits).bitcast(F32)
    subnormal = magnitude.to(F32) * _FLOAT16_SMALLEST
    unsigned = (magnitude < (1 << _FLOAT16_FRACTION_BITS)).select(subnormal, normal)
    return unsigned.intrinsic("copysign", extended.bitcast(F32))


def to_float16(x: Value) -> Value:
    """The nearest float16 to a float32 or float64, with ties to even."""
    word = Type("u", x.type.bits)
    extra_bits, extra_bias = _excess_over_float16(x.type)
    magnitude = x.intrinsic("fabs")
    normal = (_round_off(magnitude.bitcast(word), extra_bits) - extra_bias).intrinsic("umin", _FLOAT16_INFINITY)
    # Floats from this one up are spaced as float16's subnormals are, so the addition rounds and the low bits count.
    anchor = _FLOAT16_SMALLEST_NORMAL * 2**extra_bits
    subnormal = (magnitude + anchor).bitcast(word)
    unsigned = x.ne(x).select(_FLOAT16_NAN, (magnitude < _FLOAT16_SMALLEST_NORMAL).select(subnormal, normal))
    return (unsigned | ((x.bitcast(word) >> (word.bits - 16)) & _SIGN)).to(U16)


def _excess_over_float16(type: Type) -> tuple[int, int]:
    """How many more fraction bits `type` has, and how much more exponent bias, shifted to where float16 keeps it."""
    info = np.finfo(f"f{type.bits // 8}")
    return info.nmant - _FLOAT16_FRACTION_BITS, (info.maxexp - 1 - _FLOAT16_BIAS) << _FLOAT16_FRACTION_BITS


def _round_off(bits: Value, count: int) -> Value:
    """Drop the low `count` bits, rounding to nearest with ties to even."""
    odd = (bits >> count) & 1
    return (bits + odd + ((1 << (count - 1)) - 1)) >> count
