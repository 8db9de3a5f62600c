"""The sizes of a graph that are known only when it runs: those of its arguments, and those that depend on values.

There is no example to trace with, so each symbol has a made-up value, which is large and has many divisors. It decides
only which side of a comparison is built. Each run checks the guards, so that value never reaches a result.
"""

from __future__ import annotations

import bisect
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rushlight._core import dtypes, size_floats, sizes
from rushlight._core.errors import ArgumentError, CaptureError, ShapeError, ValueRangeError
from rushlight._core.layout import Shape
from rushlight._core.location import user_frame
from rushlight._core.sizes import Dim, Guard, SizeScope, long_division, substituted, symbols_in
from rushlight._export import declared
from rushlight._ir.graph import Node

Sizes = dict[Dim, int]
"""What a run knows of the symbols so far."""

_UNIT, _FIRST_MULTIPLE = 384, 11
_SEARCHED = 4096  # values after a symbol's own, for one that solves an equation
_ARITHMETIC = (sizes.__file__, size_floats.__file__, __file__)
_MEANINGS: dict[str, Callable[[int, int], bool]] = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


class GraphSizes(SizeScope):
    """The symbols of a graph and its subgraphs. One with no name takes whatever size an op needs it to have."""

    has_floats = True

    def __init__(self) -> None:
        super().__init__(any_layout=True)
        self.finders: dict[Dim, Node | None] = {}
        """Each symbol that depends on values, with the node that finds it unless that is in a subgraph."""
        self._named: dict[str, tuple[Dim, declared.Root]] = {}
        self._unnamed: set[Dim] = set()
        self._multiples = _primes_from(_FIRST_MULTIPLE)  # so that no size is another's multiple by chance

    def declared(self, size: Any, place: str) -> int:
        """An item of an argument's shape. `place` is what messages call one that has no name."""
        if size is None:
            return self.unnamed(label=place)
        if type(size) is Dim and size.scope is not self:
            raise CaptureError(f"the size {size} belongs to a different graph")
        if not isinstance(size, (str, declared.Dim)):
            return size
        root, scale, shift = (declared.Dim(size) if isinstance(size, str) else size)._axis
        if root.name not in self._named:
            self._named[root.name] = self._new(root.name, root.min or 0, root.max or declared.UNBOUNDED), root
        symbol, first = self._named[root.name]
        if root not in (first, declared.Root(root.name)):
            raise ValueRangeError(f"the size {root.name!r} is already declared with another range")
        return scale * symbol + shift

    def unnamed(self, within: range | None = None, label: str | None = None) -> Any:
        within = within or range(declared.UNBOUNDED + 1)
        symbol = self._new(label or f"size{len(self.symbols)}", within[0], within[-1])
        self._unnamed.add(symbol)
        return symbol

    def _new(self, name: str, lower: int, upper: int) -> Any:
        value = min(_UNIT * next(self._multiples) + lower, upper)
        taken = {each.value for each in self.symbols}
        value = next((each for each in range(value, max(lower, 2) - 1, -1) if each not in taken), value)
        self.names[symbol := self.symbol(value, lower, upper)] = name
        return symbol

    def add_guard(self, guard: Guard) -> None:
        self._refuse_branch(guard.size)
        super().add_guard(guard)

    def _refuse_branch(self, size: Dim) -> None:
        """A run may never find such a size, and could then not tell that Python took the wrong branch."""
        if not size.symbols.isdisjoint(self.finders) and _is_asked_by_user():
            raise CaptureError(
                "Python cannot compare a size that depends on values; use numel() or constant(size), which are nodes"
            )

    def fix(self, size: Dim) -> int:
        raise CaptureError(
            f"this needs a number, and the size {size} has none until the graph runs; "
            "shape[i] can be given to ops as it is, but not to len(), int() or range()"
        )

    def is_unnamed(self, size: Dim) -> bool:
        return not size.symbols.isdisjoint(self._unnamed)

    def count_of(self, tensor: Any) -> Any:
        """A program gets a node for a number that it may not compare."""
        count = tensor._layout.numel
        if count.symbols.isdisjoint(self.finders) or sys._getframe(2) is not user_frame():
            return count
        return tensor.new_full((), count, dtype=dtypes.int64)

    def meet(self, left: Dim, right: int) -> None:
        """Ops ask if sizes are equal where they need them to be, unless they ask about 0 or 1. So make them equal."""
        difference = left - right
        if type(difference) is not Dim or not difference.value or (type(right) is not Dim and right < 2):
            return
        # A named size may only be narrowed, as by the length of a table, and never tied to another.
        is_narrowing = len(difference.symbols) == 1 and any(
            self.factors[at].operation for each in difference.terms for at in each
        )
        if not (is_narrowing or self.is_unnamed(difference)) or not difference.lower <= 0 <= difference.upper:
            return
        self._refuse_branch(difference)
        solved, values = self.solved(), {symbol: symbol.value for symbol in self.symbols}
        rest = substituted(difference, solved)
        movable = symbols_in(rest) if is_narrowing else symbols_in(rest) & self._unnamed
        for symbol in reversed([each for each in self.symbols if each in movable]):
            for value in _zeros(self.evaluator(substituted(rest, _without(values, symbol)), [symbol]), symbol):
                tried = values | {symbol: value}
                tried |= {each: substituted(size, tried) for each, size in solved.items()}
                if self.checker()(*tried.values()):
                    self.retrace(tried)
                    return

    def bind(self, known: Sizes, shape: Shape, actual: Shape, what: str) -> None:
        """Learn symbols from an array. It raises if the array contradicts what is known, or breaks a guard."""
        found: Sizes = {}
        for size, number in zip(shape, actual, strict=True):
            if len(free := symbols_in(size) - known.keys() - found.keys()) == 1:
                scale, shift = long_division(size, symbol := next(iter(free)))
                if type(scale) is int is type(shift) and scale:
                    found[symbol] = (number - shift) // scale
        for size, number in zip(shape, actual, strict=True):
            if symbols_in(size) <= known.keys() | found.keys() and substituted(size, known | found) != number:
                given = _listed({each: known[each] for each in known if each in symbols_in(shape)})
                raise ShapeError(f"{what} must have shape {shape}{given and f' with {given}'}, got {actual}")
        for symbol, value in found.items():
            if not symbol.lower <= value <= symbol.upper:
                raise ShapeError(f"{what}: {symbol} must be from {symbol.lower} to {symbol.upper}, got {value}")
        known.update(found)
        for guard in self.guards_among(known) if found else ():
            symbols = guard.size.symbols
            if not symbols.isdisjoint(found) and not _MEANINGS[guard.relation](substituted(guard.size, known), 0):
                given = _listed({each: known[each] for each in known if each in symbols})
                error = ShapeError(f"the graph was built for {self._as_text(guard)}, and this run has {given}")
                error.location, error.is_located = self.guards[guard], True
                raise error

    def guards_among(self, symbols: Mapping[Dim, int]) -> list[Guard]:
        return [guard for guard in list(self.guards) if guard.size.symbols <= symbols.keys()]

    def value_of(self, symbol: Dim, known: Sizes) -> int:
        if symbol not in known:
            raise ArgumentError(f"the size {symbol} is needed, and nothing that has it was fed")
        return known[symbol]

    def _as_text(self, guard: Guard) -> str:
        size: Any = guard.size
        positive = sum(self.product(each) * coefficient for each, coefficient in size.terms.items() if coefficient > 0)
        if type(positive) is not Dim:
            return f"{positive - size} {guard.relation.replace('>', '<')} {positive}"
        return f"{positive} {guard.relation} {positive - size}"


def _is_asked_by_user() -> bool:
    frame: Any = sys._getframe(1)
    while frame.f_code.co_filename in _ARITHMETIC:
        frame = frame.f_back
    return frame is user_frame()


def _primes_from(first: int) -> Iterator[int]:
    return (each for each in itertools.count(first) if all(each % by for by in range(2, math.isqrt(each) + 1)))


def _zeros(function: Callable[[int], int], symbol: Dim) -> Iterator[int]:
    """Some values of the symbol at which a function is zero, if it is monotonic or has a short period."""
    values, sign = range(symbol.lower, symbol.upper + 1), 1 if function(symbol.upper) > function(symbol.lower) else -1
    crossing = symbol.lower + bisect.bisect_right(values, 0, key=lambda each: sign * function(each)) - 1
    nearby = range(symbol.value, min(symbol.value + _SEARCHED, symbol.upper))
    return itertools.islice((each for each in itertools.chain(nearby, [crossing]) if not function(each)), 4)


def _without(values: Sizes, symbol: Dim) -> Sizes:
    return {each: value for each, value in values.items() if each is not symbol}


def _listed(values: Sizes) -> str:
    return ", ".join(f"{symbol} = {value}" for symbol, value in values.items())
