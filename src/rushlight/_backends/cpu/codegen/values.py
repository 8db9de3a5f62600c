"""Typed SSA values whose Python operators emit LLVM instructions."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from rushlight._backends.cpu.codegen.builder import Function


class Type(NamedTuple):
    """A scalar, or a vector of `lanes` scalars. `kind` is "f" (float), "b" (bfloat), "i" (signed), "u" or "p"."""

    kind: str
    bits: int
    lanes: int = 1

    def __str__(self) -> str:
        if self.kind == "f":
            scalar = {16: "half", 32: "float", 64: "double"}[self.bits]
        else:
            scalar = {"p": "ptr", "b": "bfloat"}.get(self.kind) or f"i{self.bits}"
        return scalar if self.lanes == 1 else f"<{self.lanes} x {scalar}>"

    def vector(self, lanes: int) -> Type:
        return Type(self.kind, self.bits, lanes)

    @property
    def scalar(self) -> Type:
        return Type(self.kind, self.bits)

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type."""
        scalar = "p0" if self.kind == "p" else f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    def literal(self, number: float) -> str:
        """The constant with `number` in every lane. Floats are written as bits, so none is lost."""
        if self.kind == "f":
            with np.errstate(over="ignore"):
                rounded = float(np.dtype(f"f{self.bits // 8}").type(number))
            text = f"0x{struct.pack('>d', rounded).hex()}"
        else:
            text = "null" if self.kind == "p" else str(int(number) % (1 << self.bits))
        return text if self.lanes == 1 else f"splat ({self.scalar} {text})"


F32, F64 = Type("f", 32), Type("f", 64)
I8, I16, I32, I64 = Type("i", 8), Type("i", 16), Type("i", 32), Type("i", 64)
U8, U16, U32, U64 = Type("u", 8), Type("u", 16), Type("u", 32), Type("u", 64)
BOOL, PTR = Type("u", 1), Type("p", 64)


class Value:
    """An SSA value. A Python number on the other side of an operator takes this value's type."""

    __slots__ = ("function", "name", "type")

    def __init__(self, function: Function, type: Type, name: str) -> None:
        self.function = function
        self.type = type
        self.name = name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a generated value is not known until the code runs; use Function.when or select")

    def like(self, other: ValueLike) -> Value:
        """`other` with this value's type and lanes."""
        return other.splat(self.type.lanes) if isinstance(other, Value) else self.function.constant(self.type, other)

    def _binary(self, other: ValueLike, floating: str, signed: str, unsigned: str | None = None) -> Value:
        opcode = {"f": floating, "i": signed}.get(self.type.kind) or unsigned or signed
        left = self.splat(other.type.lanes) if isinstance(other, Value) and self.type.lanes == 1 else self
        result = BOOL.vector(left.type.lanes) if "cmp" in opcode else left.type
        return self.function.emit(result, f"{opcode} {left}, {left.like(other).name}")

    def __add__(self, other: ValueLike) -> Value:
        return self._binary(other, "fadd", "add")

    def __sub__(self, other: ValueLike) -> Value:
        return self._binary(other, "fsub", "sub")

    def __mul__(self, other: ValueLike) -> Value:
        return self._binary(other, "fmul", "mul")

    def __truediv__(self, other: ValueLike) -> Value:
        """Division; that of integers rounds towards zero."""
        return self._binary(other, "fdiv", "sdiv", "udiv")

    def __mod__(self, other: ValueLike) -> Value:
        """The remainder, with the dividend's sign."""
        return self._binary(other, "frem", "srem", "urem")

    def __and__(self, other: ValueLike) -> Value:
        return self._binary(other, "", "and")

    def __or__(self, other: ValueLike) -> Value:
        return self._binary(other, "", "or")

    def __xor__(self, other: ValueLike) -> Value:
        return self._binary(other, "", "xor")

    def __lshift__(self, other: ValueLike) -> Value:
        return self._binary(other, "", "shl")

    def __rshift__(self, other: ValueLike) -> Value:
        return self._binary(other, "", "ashr", "lshr")

    def __lt__(self, other: ValueLike) -> Value:
        return self._binary(other, "fcmp olt", "icmp slt", "icmp ult")

    def __le__(self, other: ValueLike) -> Value:
        return self._binary(other, "fcmp ole", "icmp sle", "icmp ule")

    def __gt__(self, other: ValueLike) -> Value:
        return self._binary(other, "fcmp ogt", "icmp sgt", "icmp ugt")

    def __ge__(self, other: ValueLike) -> Value:
        return self._binary(other, "fcmp oge", "icmp sge", "icmp uge")

    def eq(self, other: ValueLike) -> Value:
        return self._binary(other, "fcmp oeq", "icmp eq")

    def ne(self, other: ValueLike) -> Value:
        return self._binary(other, "fcmp une", "icmp ne")

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __neg__(self) -> Value:
        return self.function.emit(self.type, f"fneg {self}") if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def intrinsic(self, name: str, *others: ValueLike) -> Value:
        """Call `llvm.<name>`, whose operands and result all have this value's type."""
        return self.function.call(self.type, f"llvm.{name}.{self.type.suffix}", self, *map(self.like, others))

    def multiply_add(self, factor: ValueLike, addend: ValueLike) -> Value:
        """self * factor + addend, in one rounding where the processor can."""
        return self.intrinsic("fmuladd", factor, addend) if self.type.kind == "f" else self * factor + addend

    def select(self, if_true: ValueLike, if_false: ValueLike) -> Value:
        """Choose by this condition. At least one choice must be a value."""
        choices = [choice for choice in (if_true, if_false) if isinstance(choice, Value)]
        model = max(choices, key=lambda choice: choice.type.lanes).splat(self.type.lanes)
        return self.function.emit(model.type, f"select {self}, {model.like(if_true)}, {model.like(if_false)}")

    def any(self) -> Value:
        """Whether this condition holds in some lane."""
        if self.type.lanes == 1:
            return self
        return self.function.call(BOOL, f"llvm.vector.reduce.or.{self.type.suffix}", self)

    def to(self, scalar: Type) -> Value:
        """Convert each lane as C does. A float that the integer type cannot hold gives an arbitrary number."""
        source, result = self.type, scalar.vector(self.type.lanes)
        if source.kind != "f" and result.kind == "f":
            opcode = "sitofp" if source.kind == "i" else "uitofp"
        elif source.kind == "f" and result.kind != "f":
            converted = self.function.emit(result, f"{'fptosi' if result.kind == 'i' else 'fptoui'} {self} to {result}")
            return self.function.emit(result, f"freeze {converted}")
        elif source.bits == result.bits:
            return Value(self.function, result, self.name)
        elif source.bits > result.bits:
            opcode = "fptrunc" if source.kind == "f" else "trunc"
        else:
            opcode = {"f": "fpext", "i": "sext", "u": "zext"}[source.kind]
        return self.function.emit(result, f"{opcode} {self} to {result}")

    def bitcast(self, scalar: Type) -> Value:
        """The same bits, as however many lanes of `scalar` they fill."""
        result = scalar.vector(self.type.lanes * self.type.bits // scalar.bits)
        return self.function.emit(result, f"bitcast {self} to {result}")

    def splat(self, lanes: int) -> Value:
        """A scalar in each of `lanes` lanes. A vector stays as it is."""
        if lanes == 1 or self.type.lanes > 1:
            return self
        result = self.type.vector(lanes)
        first = self.function.emit(result, f"insertelement {result} poison, {self}, i32 0")
        return self.function.emit(result, f"shufflevector {first}, {result} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, index: ValueLike) -> Value:
        if self.type.lanes == 1:
            return self
        return self.function.emit(self.type.scalar, f"extractelement {self}, {self.function.index(index)}")

    def with_lane(self, index: ValueLike, value: Value) -> Value:
        if self.type.lanes == 1:
            return value
        return self.function.emit(self.type, f"insertelement {self}, {value}, {self.function.index(index)}")

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes from this vector followed by `other`."""
        if len(lanes) == 1 and other is None:
            return self.lane(lanes[0])
        second = f"{self.type} poison" if other is None else other
        mask = self.function.vector(I32, lanes)
        return self.function.emit(self.type.vector(len(lanes)), f"shufflevector {self}, {second}, {mask}")

    def at(self, scalar: Type, index: ValueLike) -> Value:
        """This pointer moved by `index` elements. A vector of indices gives a vector of pointers."""
        if not isinstance(index, Value) and index == 0:
            return self
        index = self.function.index(index)
        return self.function.emit(PTR.vector(index.type.lanes), f"getelementptr {scalar.scalar}, {self}, {index}")

    def load(self, type: Type, mask: Value | None = None) -> Value:
        """Read through a pointer, or through each of a vector of them. Masked-off lanes touch nothing and are zero.

        No alignment is assumed, since the weights in a mapped checkpoint may start at any byte.
        """
        if mask is None and self.type.lanes == 1:
            return self.function.emit(type, f"load {type}, {self}, align 1")
        name = f"llvm.masked.{'load' if self.type.lanes == 1 else 'gather'}.{type.suffix}.{self.type.suffix}"
        mask = self.function.constant(BOOL.vector(type.lanes), 1) if mask is None else mask
        return self.function.call(type, name, self, mask, self.function.constant(type, 0))

    def store(self, value: Value, mask: Value | None = None) -> None:
        """Write through a pointer, or through each of a vector of them from the first lane to the last."""
        if mask is None and self.type.lanes == 1 and (value.type.bits, value.type.lanes) == (8, 3):
            for lane in range(3):  # LLVM's AArch64 back end aborts on this vector if it was narrowed from 64 bits
                self.at(value.type.scalar, lane).store(value.lane(lane))
            return
        if mask is None and self.type.lanes == 1:
            self.function.statement(f"store {value}, {self}, align 1")
            return
        name = f"llvm.masked.{'store' if self.type.lanes == 1 else 'scatter'}.{value.type.suffix}.{self.type.suffix}"
        mask = self.function.constant(BOOL.vector(value.type.lanes), 1) if mask is None else mask
        self.function.call_void(name, value, self, mask)

    def prefetch(self, level: int = 2) -> None:
        """Ask for this pointer's line to be brought to a level of the cache. No address can make that fault."""
        reading, locality, data = (self.function.constant(I32, number) for number in (0, 4 - level, 1))
        self.function.call_void("llvm.prefetch.p0", self, reading, locality, data)


ValueLike = Value | float
