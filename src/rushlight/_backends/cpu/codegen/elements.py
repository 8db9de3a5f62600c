"""Tensor elements in registers: how each dtype is held, moved and converted, and what each pointwise op does to it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from rushlight._backends.cpu.codegen import halves, maths
from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.values import BOOL, I32, I64, U8, U16, U64, Type, Value
from rushlight._backends.loops.expressions import FROM_LIBM
from rushlight._core import dtypes
from rushlight._core.dtypes import DType, Kind
from rushlight._core.op import KernelOp
from rushlight._ops.pointwise import (
    arithmetic,
    bitwise,
    comparisons,
    error_functions,
    exponentials,
    powers,
    rounding,
    selection,
    trigonometry,
)


def register_type(dtype: DType) -> Type:
    """The scalar type that holds one element. 16-bit floats are only a storage format, so they travel as bits."""
    if dtype is dtypes.bool:
        return BOOL
    if dtype in dtypes.HALVES:
        return U16
    return Type(dtype._numpy.kind, 8 * dtype.itemsize)


def constant(function: Function, dtype: DType, number: float, lanes: int) -> Value:
    """`number` as `dtype`, in every lane."""
    if dtype is dtypes.bool:
        number = bool(number)
    elif dtype in dtypes.HALVES:
        with np.errstate(over="ignore"):
            number = int(np.array(float(number)).astype(dtype._numpy).view(np.uint16))
    return function.constant(register_type(dtype).vector(lanes), number)


def literal(function: Function, dtype: DType, text: str, lanes: int) -> Value:
    """The constant whose `repr` is `text`."""
    number = float(text) if dtype.is_floating_point else text == "True" if text.isalpha() else int(text)
    return constant(function, dtype, number, lanes)


def load(pointer: Value, dtype: DType, lanes: int, mask: Value | None = None) -> Value:
    """Read consecutive elements, or one through each of a vector of pointers."""
    if dtype is dtypes.bool:
        return load(pointer, dtypes.uint8, lanes, mask).ne(0)
    return pointer.load(register_type(dtype).vector(lanes), mask)


def store(pointer: Value, value: Value, dtype: DType, mask: Value | None = None) -> None:
    """Write consecutive elements, or one through each of a vector of pointers."""
    pointer.store((value.to(U8) if dtype is dtypes.bool else value).splat(pointer.type.lanes), mask)


def cast(value: Value, source: DType, target: DType) -> Value:
    """Convert as the eager kernels do. A float that an integer dtype cannot hold gives some number, never poison."""
    if source is target:
        return value
    if source in dtypes.HALVES:
        widen = halves.from_float16 if source is dtypes.float16 else halves.from_bfloat16
        return cast(widen(value), dtypes.float32, target)
    if target is dtypes.float16:
        return halves.to_float16(value)
    if target is dtypes.bfloat16:
        return halves.to_bfloat16(value)
    if target is dtypes.bool:
        return value.ne(0)
    if source.is_floating_point and not target.is_floating_point:
        return _truncate(value, register_type(target))
    return value.to(register_type(target))


def _truncate(x: Value, integer: Type) -> Value:
    """Round towards zero. Going through int64 makes a small integer type wrap, so that -1.0 is 255 as a uint8."""
    if integer == I32:
        return x.to(I32)
    wrapped = x.to(I64).to(integer)
    return (x < 0).select(wrapped, x.to(U64)) if integer == U64 else wrapped


def apply(op: KernelOp, dtype: DType, *operands: Value) -> Value:
    """A pointwise primitive, with PyTorch's semantics, on operands of one dtype and equal lanes.

    The first operand of `where` is a condition, and only `where` takes 16-bit floats.
    """
    emit = _EMITTERS[dtype._kind].get(op)
    if emit is None or (dtype in dtypes.HALVES and op is not selection.select):
        raise NotImplementedError(f"{op.name}: no native code for {dtype}")
    return emit(*operands)


def _identity(x: Value) -> Value:
    return x


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda first, *others: first.intrinsic(name, *others)


def _float_extreme(beats: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    """The winner of a comparison, or NaN if either is NaN."""
    # The first select is one instruction that lets a NaN in b through. If a is a literal, the second folds away.
    if not b.name.startswith("%"):
        a, b = b, a
    return a.ne(a).select(a, beats(a, b).select(a, b))


def _integer_extreme(suffix: str, a: Value, b: Value) -> Value:
    return a.intrinsic(f"{'s' if a.type.kind == 'i' else 'u'}{suffix}", b)


def _integer_abs(x: Value) -> Value:
    return x.intrinsic("smax", -x) if x.type.kind == "i" else x


def _shift_left(x: Value, count: Value) -> Value:
    # Seen as unsigned, a negative count is one more count that is too large.
    return (count.to(Type("u", x.type.bits)) < x.type.bits).select(x << count, 0)


def _shift_right(x: Value, count: Value) -> Value:
    if x.type.kind == "i":
        return x >> count.intrinsic("umin", x.type.bits - 1)
    return (count < x.type.bits).select(x >> count, 0)


def _safe_divisor(a: Value, b: Value) -> Value:
    """`b`, or one where dividing would trap. For the lowest integer over -1, that gives the wrapped answer."""
    traps = b.eq(0)
    if a.type.kind == "i":
        traps |= b.eq(-1) & a.eq(1 << (a.type.bits - 1))
    return traps.select(1, b)


def _fmod(a: Value, b: Value) -> Value:
    return maths.from_libm("fmod", a, b) if a.type.kind == "f" else a % _safe_divisor(a, b)


def _rounded_up(leftover: Value, divisor: Value) -> Value:
    """Whether the truncating division that left `leftover` gave more than the floor."""
    return leftover.ne(0) & ((leftover < 0) ^ (divisor < 0))


def _remainder(a: Value, b: Value) -> Value:
    leftover = _fmod(a, b)
    return leftover if a.type.kind == "u" else _rounded_up(leftover, b).select(leftover + b, leftover)


def _integer_floor_divide(a: Value, b: Value) -> Value:
    divisor = _safe_divisor(a, b)
    quotient = a / divisor
    return quotient if a.type.kind == "u" else quotient - _rounded_up(a - quotient * divisor, b).to(a.type)


def _float_floor_divide(a: Value, b: Value) -> Value:
    """Python's `//`. It is not floor(a / b), which is one too many where the division rounds up to a whole number."""
    leftover, ratio = _fmod(a, b), a / b
    nearly_whole = (a - leftover) / b - _rounded_up(leftover, b).to(a.type)
    below = nearly_whole.intrinsic("floor")
    whole = below + (nearly_whole - below > 0.5).to(a.type)
    return b.eq(0).select(ratio, whole.intrinsic("copysign", ratio))


def _integer_pow(base: Value, exponent: Value) -> Value:
    if base.type.kind == "u":
        return _square_and_multiply(base, exponent)
    # A negative power truncates to zero unless the base is 1 or -1, and for those only its parity matters.
    negative = exponent < 0
    power = _square_and_multiply(base, negative.select(exponent & 1, exponent))
    return (negative & _integer_abs(base).ne(1)).select(0, power)


def _square_and_multiply(base: Value, exponent: Value) -> Value:
    function = base.function
    product, square, bits = (function.variable(initial) for initial in (base.like(1), base, exponent))
    with function.repeat() as leave_if:
        product.value *= bits.value.to(BOOL).select(square.value, 1)
        square.value *= square.value
        bits.value >>= 1
        leave_if(~bits.value.ne(0).any())
    function.retire(square)
    function.retire(bits)
    return function.retire(product)


_Emitters = dict[KernelOp, Callable[..., Value]]

_FOR_ALL: _Emitters = {
    comparisons.eq: Value.eq,
    comparisons.ne: Value.ne,
    comparisons.lt: operator.lt,
    comparisons.le: operator.le,
    comparisons.gt: operator.gt,
    comparisons.ge: operator.ge,
    selection.select: Value.select,
}

_FOR_NUMBERS: _Emitters = {
    arithmetic.add: operator.add,
    arithmetic.sub: operator.sub,
    arithmetic.mul: operator.mul,
    arithmetic.neg: operator.neg,
    rounding.fmod: _fmod,
    rounding.remainder: _remainder,
}

_FOR_INTEGRALS: _Emitters = {
    bitwise.bitwise_and: operator.and_,
    bitwise.bitwise_or: operator.or_,
    bitwise.bitwise_xor: operator.xor,
    bitwise.bitwise_not: operator.invert,
    arithmetic.absolute: _integer_abs,
    arithmetic.signbit: lambda x: x < 0,
    **dict.fromkeys((rounding.floor, rounding.ceil, rounding.round_to_even, rounding.trunc), _identity),
}

_FOR_BOOL: _Emitters = {
    arithmetic.add: operator.or_,
    selection.maximum: operator.or_,
    arithmetic.mul: operator.and_,
    selection.minimum: operator.and_,
}

_FOR_INTEGERS: _Emitters = {
    selection.maximum: partial(_integer_extreme, "max"),
    selection.minimum: partial(_integer_extreme, "min"),
    bitwise.bitwise_left_shift: _shift_left,
    bitwise.bitwise_right_shift: _shift_right,
    rounding.floor_divide: _integer_floor_divide,
    rounding.trunc_divide: lambda a, b: a / _safe_divisor(a, b),
    powers._pow: _integer_pow,
}

_FOR_FLOATS: _Emitters = {
    arithmetic.div: operator.truediv,
    rounding.floor_divide: _float_floor_divide,
    rounding.trunc_divide: lambda a, b: (a / b).intrinsic("trunc"),
    selection.maximum: partial(_float_extreme, operator.gt),
    selection.minimum: partial(_float_extreme, operator.lt),
    arithmetic.signbit: lambda x: x.bitcast(Type("i", x.type.bits)) < 0,
    arithmetic.absolute: _intrinsic("fabs"),
    # Without a rounding instruction LLVM calls libm, and `roundeven`, unlike `rint`, is not in every one.
    rounding.round_to_even: _intrinsic("rint"),
    **{op: _intrinsic(op.name) for op in (rounding.floor, rounding.ceil, rounding.trunc)},
    **{op: _intrinsic(op.name) for op in (powers.sqrt, arithmetic.copysign)},
    **{op: partial(maths.from_libm, op.name.lstrip("_")) for op in FROM_LIBM},
    exponentials.exp: maths.exp,
    exponentials.expm1: maths.expm1,
    exponentials.log: maths.log,
    exponentials.log1p: maths.log1p,
    trigonometry.tanh: maths.tanh,
    error_functions.erf: maths.erf,
    trigonometry.sin: maths.sin,
    trigonometry.cos: maths.cos,
}

_EMITTERS = {
    Kind.BOOL: _FOR_ALL | _FOR_INTEGRALS | _FOR_BOOL,
    Kind.INTEGER: _FOR_ALL | _FOR_NUMBERS | _FOR_INTEGRALS | _FOR_INTEGERS,
    Kind.FLOAT: _FOR_ALL | _FOR_NUMBERS | _FOR_FLOATS,
}
