"""Elementary functions of float32 and float64 vectors, within 4 ulp with or without fused multiply-add.

A lane's result depends on that lane alone, so it is the same whatever the vector's width.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._backends.cpu.codegen import coefficients
from rushlight._backends.cpu.codegen.values import BOOL, I32, Type, Value
from rushlight._ops.pointwise.erf_coefficients import ERF, ERF_KNEE, ERF_LIMIT

_LN2 = math.log(2)


def exp(x: Value) -> Value:
    """exp(r) * 2^n * 2^n, where x = r + 2 n ln 2.

    Two factors reach the subnormals and infinity with no special case. Some processors take a hundred cycles over an
    underflow. So a subnormal result is made on top of the smallest normal number, whose bits are then taken off.
    """
    limit, smallest = 2 * _LN2 * _bias(x), float(_format(x).smallest_normal)
    remainder, scale = _reduce_exponential(_clamp(x, -limit, limit), octaves=2)
    partial = _polynomial(remainder, (1, 1, *coefficients.EXP[x.type.bits])) * scale
    floor = (x < math.log(smallest)).select(x.like(smallest), 0)
    return (_bits(partial.multiply_add(scale, floor)) - _bits(floor)).bitcast(x.type.scalar)


def expm1(x: Value) -> Value:
    """2^n expm1(r) + (2^n - 1), where x = r + n ln 2. It is worked out at half size, as 2^n alone may overflow."""
    rounds_to_minus_one, overflows = -_LN2 * (_format(x).nmant + 3), _LN2 * (_bias(x) + 1.25)
    remainder, half_scale = _reduce_exponential(_clamp(x, rounds_to_minus_one, overflows), octaves=1, shift=-1)
    tail = _polynomial(remainder, coefficients.EXPM1[x.type.bits])
    half = (remainder * remainder).multiply_add(tail, remainder).multiply_add(half_scale, half_scale - 0.5)
    return _unless_tiny(x, half + half)


def log(x: Value) -> Value:
    info = _format(x)
    subnormal = x < float(info.smallest_normal)
    exponent, mantissa = _split(subnormal.select(x * 2.0**info.nmant, x))
    exponent = subnormal.select(exponent - info.nmant, exponent)
    return _log_within_domain(x, exponent.multiply_add(_LN2, _log_near_one(mantissa)))


def log1p(x: Value) -> Value:
    """log(1 + x), plus the first-order effect of what the addition rounded away."""
    total = x + 1
    exponent, mantissa = _split(total)
    correction = (x - (total - 1)) / total
    return _unless_tiny(x, _log_within_domain(total, exponent.multiply_add(_LN2, _log_near_one(mantissa) + correction)))


def tanh(x: Value) -> Value:
    return _sigmoid(x, coefficients.TANH_LIMIT[x.type.bits], coefficients.TANH[x.type.bits], 1)


def erf(x: Value) -> Value:
    return _sigmoid(x, ERF_LIMIT[x.type.bits], ERF[x.type.bits], ERF_KNEE)


def sin(x: Value) -> Value:
    return _unless_huge(x, "sin", _unless_tiny(x, _sine(x, quarter_turns=0)))


def cos(x: Value) -> Value:
    return _unless_huge(x, "cos", _sine(x, quarter_turns=1))


def _sigmoid(x: Value, limit: float, polynomial: Sequence[float], knee: float) -> Value:
    """u / sqrt(u^2 + knee), where u is an odd polynomial in x that starts with x itself. For tanh, u is sinh.

    As u grows, its errors matter less and less. So one short polynomial serves the whole range, and the result settles
    on exactly one without ever passing it.
    """
    x = _clamp(x, -limit, limit)
    stretched = _odd_polynomial(x, x * x, polynomial)
    return stretched / stretched.multiply_add(stretched, knee).intrinsic("sqrt")


def _reduce_exponential(x: Value, octaves: int, shift: int = 0) -> tuple[Value, Value]:
    """r and 2^(n + shift), where x = r + n * octaves * ln 2 for the nearest whole n."""
    count, low_bits = _nearest_whole(x, 1 / (octaves * _LN2), _bias(x) + shift)
    remainder = _subtract_multiple(x, count, [octaves * piece for piece in coefficients.LN2[x.type.bits]])
    return remainder, (low_bits << _format(x).nmant).bitcast(x.type.scalar)


def _split(x: Value) -> tuple[Value, Value]:
    """n and m, where a normal, positive x is m * 2^n with m between sqrt(1/2) and sqrt(2)."""
    fraction_bits = _format(x).nmant
    bits = _bits(x)
    exponent = (bits - _bits(x.like(math.sqrt(0.5)))) >> fraction_bits
    # Few processors convert vectors of 64-bit integers.
    return exponent.to(I32).to(x.type.scalar), (bits - (exponent << fraction_bits)).bitcast(x.type.scalar)


def _log_near_one(x: Value) -> Value:
    """2 atanh(s) for s = f / (2 + f) and f = x - 1. Its first term, 2 s, is written f - s f, since f is exact."""
    excess = x - 1
    ratio = excess / (x + 1)
    square = ratio * ratio
    tail = _polynomial(square, coefficients.LOG[x.type.bits])
    return ratio.multiply_add(square.multiply_add(tail, -excess), excess)


def _log_within_domain(x: Value, logarithm: Value) -> Value:
    """`logarithm` where x is positive and finite, and log(x) elsewhere."""
    beyond = x.eq(0).select(x.like(-math.inf), math.nan)
    return (x > 0).select(x.eq(math.inf).select(x, logarithm), beyond)


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns * pi / 2), for an x that is not huge."""
    width = x.type.bits
    count, quadrant = _nearest_whole(x, 2 / math.pi, quarter_turns)
    remainder = _subtract_multiple(x, count, coefficients.HALF_PI[width])
    square = remainder * remainder
    cosine = _polynomial(square, (1, *coefficients.COS[width]))
    wave = quadrant.to(BOOL).select(cosine, _odd_polynomial(remainder, square, coefficients.SIN[width]))
    return (_bits(wave) ^ ((quadrant & 2) << (width - 2))).bitcast(x.type.scalar)


def _unless_huge(x: Value, name: str, result: Value) -> Value:
    """`result`, but libm's function `name` in the lanes that need more digits of pi than there are here."""
    function = x.function
    huge = x.intrinsic("fabs") > coefficients.HALF_PI_REACH[x.type.bits]
    patched = function.variable(result)
    with function.when(huge.any()):
        patched.value = huge.select(from_libm(name, x), result)
    return function.retire(patched)


def _unless_tiny(x: Value, result: Value) -> Value:
    """`result`, but x where a function that starts out as x rounds to it. That keeps subnormals and signed zero."""
    return (x.intrinsic("fabs") < float(_format(x).eps) / 4).select(x, result)


def _nearest_whole(x: Value, factor: float, offset: int) -> tuple[Value, Value]:
    """The whole n nearest to x * factor as a float, and an integer whose low bits are those of n + offset."""
    # Floats of this size are one apart, so adding it does the rounding.
    anchor = 1.5 * 2.0 ** _format(x).nmant + offset
    anchored = x.multiply_add(factor, anchor)
    return anchored - anchor, _bits(anchored)


def _subtract_multiple(x: Value, count: Value, pieces: Sequence[float]) -> Value:
    """x - count * sum(pieces). All pieces but the last have so few bits that their products are exact."""
    for piece in pieces:
        x = count.multiply_add(-piece, x)
    return x


def _polynomial(x: Value, terms: Sequence[float]) -> Value:
    total = x.like(terms[-1])
    for term in reversed(terms[:-1]):
        total = total.multiply_add(x, term)
    return total


def _odd_polynomial(x: Value, square: Value, terms: Sequence[float]) -> Value:
    """x + x^3 P(x^2)."""
    return (x * square).multiply_add(_polynomial(square, terms), x)


def _clamp(x: Value, low: float, high: float) -> Value:
    """NaN fails both comparisons, so it stays."""
    x = (x > high).select(high, x)
    return (x < low).select(low, x)


def _bits(x: Value) -> Value:
    return x.bitcast(Type("i", x.type.bits))


def _format(x: Value) -> np.finfo[Any]:
    return np.finfo(f"f{x.type.bits // 8}")


def _bias(x: Value) -> int:
    return _format(x).maxexp - 1


def from_libm(name: str, *operands: Value) -> Value:
    """Apply a C99 function to each lane in turn, for what is too rare to deserve vector code.

    `name` is that of its `double` form. Only C99 names are safe: the loader must find them in the process on Linux,
    macOS and Windows alike.
    """
    function, type = operands[0].function, operands[0].type
    symbol = f"{name}f" if type.bits == 32 else name
    result = function.variable(operands[0])
    with function.loop(0, type.lanes) as lane:
        element = function.call(type.scalar, symbol, *(operand.lane(lane) for operand in operands))
        result.value = result.value.with_lane(lane, element)
    return function.retire(result)
