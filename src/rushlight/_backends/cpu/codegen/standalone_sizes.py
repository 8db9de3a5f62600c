"""The part of a standalone program that checks the caller's sizes, and computes all that follows from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function, Module
from rushlight._backends.cpu.codegen.driver_sizes import floor_quotient
from rushlight._backends.cpu.codegen.values import I64, PTR, Type, Value
from rushlight._backends.cpu.runtime.allocation import SLACK
from rushlight._backends.loops.formulas import Computed, Formula, Formulas, Number, Operation
from rushlight._backends.loops.program import ALIGNMENT, Program
from rushlight._core.sizes import Dim

_WIDE = Type("i", 128)
_LARGEST = 1 << 60  # so that a sum of a few such numbers cannot overflow


class Limits(NamedTuple):
    """A call needs each symbol within its bounds, and each of `naturals` to be neither negative nor huge."""

    symbols: Sequence[Dim]
    naturals: Sequence[int]


def scratch_bytes(number: Callable[[Number], Value], program: Program) -> Value:
    """With room for a last vector to overhang, in whole cache lines."""
    return (number(program.scratch_bytes) + (SLACK + ALIGNMENT - 1)) & -ALIGNMENT


def emit_resize(module: Module, program: Program, limits: Limits) -> None:
    """resize(registers, size, ...) fills the program's registers. It gives the bytes of working memory, or else -1."""
    function = module.function("resize", I64, PTR, *[I64] * program.symbols)
    registers, *sizes = function.arguments
    for size, symbol in zip(sizes, limits.symbols, strict=True):
        _refuse_if((size < symbol.lower) | (size > symbol.upper))
    formulas = Formulas(limits.symbols)
    naturals = list(map(formulas.of, limits.naturals))
    checked = _Registers(function, sizes, formulas.in_order)
    for natural in naturals:
        _refuse_if(checked.number(natural) < 0)
    own = _Registers(function, sizes, program.formulas)
    for position, value in enumerate(own.values):
        registers.at(I64, position).store(value)
    function.returns(scratch_bytes(own.number, program) + own.number(program.arena_bytes) + (ALIGNMENT + SLACK))


class _Registers:
    """The sizes, and then the result of each formula."""

    def __init__(self, function: Function, sizes: Sequence[Value], formulas: Sequence[Formula]) -> None:
        self._function, self.values = function, list(sizes)
        for operation, left, right in formulas:
            self.values.append(_applied(operation, self.number(left), self.number(right)))

    def number(self, number: Number) -> Value:
        return self.values[number.register] if isinstance(number, Computed) else self._function.index(number)


def _applied(operation: Operation, left: Value, right: Value) -> Value:
    if operation is Operation.FLOOR_DIVIDE:
        return floor_quotient(left, right)
    if operation in (Operation.MINIMUM, Operation.MAXIMUM):
        return left.intrinsic("smin" if operation is Operation.MINIMUM else "smax", right)
    left, right = left.to(_WIDE), right.to(_WIDE)
    exact = left + right if operation is Operation.ADD else left * right
    _refuse_if((exact > _LARGEST) | (exact < -_LARGEST))
    return exact.to(I64)


def _refuse_if(condition: Value) -> None:
    with condition.function.when(condition):
        condition.function.returns(condition.function.index(-1))
