"""Conversions between floats and the bits of float16 and bfloat16.

Most are spelled out in integer arithmetic. On a processor without instructions for LLVM's own 16-bit types, those
would call a support library that is not in the process.
"""

from __future__ import annotations

from rushlight._backends.cpu.codegen.values import F32, F64, I16, I32, U16, U32, Type, Value

_BF16 = Type("b", 16)
_SIGN = 0x8000

_FLOAT16_FRACTION_BITS = 10
_FLOAT16_INFINITY = 0x7C00
_FLOAT16_NAN = 0x7E00
_FLOAT16_SMALLEST_NORMAL = 2.0**-14
_FLOAT16_SMALLEST = 2.0**-24

# What float32 has over float16: fraction bits, and exponent bias in the place where float16 keeps its exponent.
_EXTRA_BITS = 23 - _FLOAT16_FRACTION_BITS
_EXTRA_BIAS = (127 - 15) << _FLOAT16_FRACTION_BITS

_BFLOAT16_NAN = 0x7FC0


def from_bfloat16(bits: Value) -> Value:
    return (bits.to(U32) << 16).bitcast(F32)


def to_bfloat16(x: Value) -> Value:
    """The nearest bfloat16 to a number of any type, with ties to even."""
    x = _to_float32(x)
    return x.ne(x).select(_BFLOAT16_NAN, _round_off(x.bitcast(U32), 16)).to(U16)


def rounded_to_bfloat16(x: Value) -> Value:
    """A float32 with the value of the nearest bfloat16."""
    return x.ne(x).select(x, (_round_off(x.bitcast(U32), 16) << 16).bitcast(F32))


def dot_bfloat16(a: Value, b: Value, total: Value) -> Value:
    """Add the products of each pair of lanes to a lane of `total`, by AVX-512, which takes subnormals for zero."""
    return a.function.call(total.type, "llvm.x86.avx512bf16.dpbf16ps.512", total, a.bitcast(_BF16), b.bitcast(_BF16))


def to_bfloat16_for_dots(x: Value) -> Value:
    """`to_bfloat16` in one instruction of the same set, with subnormals as zero."""
    return x.function.call(_BF16.vector(x.type.lanes), "llvm.x86.avx512bf16.cvtneps2bf16.512", x).bitcast(U16)


def from_float16(bits: Value) -> Value:
    extended = bits.to(I16).to(I32)
    magnitude = extended & (_SIGN - 1)
    # The exponent of infinity and NaN must stay all ones, which takes the difference in bias a second time.
    rebias = (magnitude >= _FLOAT16_INFINITY).select(magnitude.like(2 * _EXTRA_BIAS), _EXTRA_BIAS)
    normal = ((magnitude + rebias) << _EXTRA_BITS).bitcast(F32)
    subnormal = magnitude.to(F32) * _FLOAT16_SMALLEST
    unsigned = (magnitude < (1 << _FLOAT16_FRACTION_BITS)).select(subnormal, normal)
    return unsigned.intrinsic("copysign", extended.bitcast(F32))


def to_float16(x: Value) -> Value:
    """The nearest float16 to a number of any type, with ties to even."""
    x = _to_float32(x)
    magnitude = x.intrinsic("fabs")
    normal = (_round_off(magnitude.bitcast(U32), _EXTRA_BITS) - _EXTRA_BIAS).intrinsic("umin", _FLOAT16_INFINITY)
    # From a half up, floats are spaced as float16's subnormals are, so the addition rounds and the low bits count them.
    subnormal = (magnitude + 0.5).bitcast(U32)
    unsigned = x.ne(x).select(_FLOAT16_NAN, (magnitude < _FLOAT16_SMALLEST_NORMAL).select(subnormal, normal))
    return (unsigned | ((x.bitcast(U32) >> 16) & _SIGN)).to(U16)


def _to_float32(x: Value) -> Value:
    """Truncate, and set the last bit if anything was lost, so that the rounding which follows meets no false tie."""
    if x.type.scalar == F32:
        return x
    if x.type.bits < 32:
        return x.to(F32)
    exact = x if x.type.kind == "f" else x.to(F64)
    nearest = exact.to(F32)
    widened = nearest.to(F64)
    truncated = nearest.bitcast(U32) - (widened.intrinsic("fabs") > exact.intrinsic("fabs")).to(U32)
    return (truncated | widened.ne(exact).to(U32)).bitcast(F32)


def _round_off(bits: Value, count: int) -> Value:
    """Drop the low `count` bits, rounding to nearest with ties to even."""
    odd = (bits >> count) & 1
    return (bits + odd + ((1 << (count - 1)) - 1)) >> count
