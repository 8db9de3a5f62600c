"""The numbers in a program that depend on the sizes of a run, and the arithmetic that gives them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from rushlight._core.sizes import Dim, Factor, estimate


class Operation(IntEnum):
    ADD = 0
    MULTIPLY = 1
    MINIMUM = 2
    MAXIMUM = 3
    FLOOR_DIVIDE = 4  # by a positive number


_FUNCTIONS: Sequence[Callable[[int, int], int]] = (operator.add, operator.mul, min, max, operator.floordiv)


@dataclass(eq=False, slots=True)
class Computed:
    """A number that each run has in a register. The sizes come first, and then the result of each formula."""

    register: int
    estimate: int


Number = int | Computed


class Formula(NamedTuple):
    operation: Operation
    left: Number
    right: Number


def estimated(number: Number) -> int:
    return number.estimate if isinstance(number, Computed) else number


def fixed(number: Number) -> int:
    """A number of a program that has no sizes."""
    assert isinstance(number, int)
    return number


def evaluated(number: Number, formulas: Sequence[Formula], sizes: Sequence[int]) -> int:
    """What the driver would make of it."""
    registers = list(sizes)

    def value(each: Number) -> int:
        return registers[each.register] if isinstance(each, Computed) else each

    for operation, left, right in formulas if isinstance(number, Computed) else ():
        registers.append(_FUNCTIONS[operation](value(left), value(right)))
    return value(number)


class Formulas:
    """Arithmetic on ints, `Dim`s and computed numbers. What is known is folded, and nothing is computed twice."""

    def __init__(self, symbols: Sequence[Dim] = ()) -> None:
        self.symbols = len(symbols)
        self._of: dict[Dim, Number] = {each: Computed(at, estimate(each)) for at, each in enumerate(symbols)}
        self._results: dict[Formula, Computed] = {}

    @property
    def in_order(self) -> tuple[Formula, ...]:
        return tuple(self._results)

    def of(self, size: Number) -> Number:
        if type(size) is not Dim:
            return size
        if size not in self._of:
            factors = size.scope.factors
            terms = [
                functools.reduce(self.multiply, [*(self._of_factor(size, factors[at]) for at in monomial), coefficient])
                for monomial, coefficient in size.terms.items()
            ]
            self._of[size] = self.total(terms)
        return self._of[size]

    def add(self, left: Number, right: Number) -> Number:
        return self._apply(Operation.ADD, left, right)

    def total(self, numbers: Iterable[Number]) -> Number:
        result: Number = 0
        for number in numbers:
            result = self.add(result, number)
        return result

    def multiply(self, left: Number, right: Number) -> Number:
        return self._apply(Operation.MULTIPLY, left, right)

    def minimum(self, left: Number, right: Number) -> Number:
        return self._apply(Operation.MINIMUM, left, right)

    def maximum(self, left: Number, right: Number) -> Number:
        return self._apply(Operation.MAXIMUM, left, right)

    def divide(self, left: Number, right: Number) -> Number:
        return self._apply(Operation.FLOOR_DIVIDE, left, right)

    def divide_up(self, left: Number, right: Number) -> Number:
        return self.divide(self.add(left, self.add(right, -1)), right)

    def reaches(self, left: Number, right: int) -> Number:
        """1 if a number that is not negative is at least `right`, and otherwise 0."""
        return self.minimum(self.divide(left, right), 1)

    def _of_factor(self, size: Dim, factor: Factor) -> Number:
        if factor.operation is None:
            return self._of[size.scope.symbols[factor.operands[0]]]
        left, right = factor.operands
        if factor.operation == "%":
            return self.add(left, self.multiply(self.divide(left, right), -right))
        return {"//": self.divide, "minimum": self.minimum, "maximum": self.maximum}[factor.operation](left, right)

    def _apply(self, operation: Operation, left: Number, right: Number) -> Number:
        left, right = self.of(left), self.of(right)
        if isinstance(left, int):
            if isinstance(right, int):
                return _FUNCTIONS[operation](left, right)
            if operation is not Operation.FLOOR_DIVIDE:
                left, right = right, left
        if operation in (Operation.MINIMUM, Operation.MAXIMUM):
            if left is right:
                return left
        elif right == (0 if operation is Operation.ADD else 1):
            return left
        formula = Formula(operation, left, right)
        if formula not in self._results:
            typical = _FUNCTIONS[operation](estimated(left), estimated(right))
            self._results[formula] = Computed(self.symbols + len(self._results), typical)
        return self._results[formula]
