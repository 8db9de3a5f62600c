"""Choosing the symbols of a program, from the sizes that it has run at.

A size that has varied gets a symbol, unless it has always followed others, as a stride does. A wrong guess costs
another compile and nothing else, since each run's sizes are checked against the guesses.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence

from rushlight._core.layout import Shape
from rushlight._core.sizes import SizeScope

_LARGEST = 1 << 40
_MOST_FACTORS = 64  # columns that are tried in pairs
_LEAST_BOUND = 64
_ROOM, _ROOM_TO_GROW = 2, 8  # the bound, as a multiple of the largest size so far


def generalized(samples: Sequence[Shape], scope: SizeScope, is_large: bool) -> tuple[Shape, list[int]]:
    """The last sample in terms of new symbols, and for each symbol the position of its value."""
    return in_symbols(samples, lambda column: _symbol(column, scope, is_large))


def in_symbols(samples: Sequence[Shape], new_symbol: Callable[[Shape], int]) -> tuple[Shape, list[int]]:
    """`generalized`, with a function that makes a symbol from the values that it has had."""
    columns = list(zip(*samples, strict=True))
    varied = [each for each in dict.fromkeys(columns) if min(each) < max(each) < _LARGEST]
    known: dict[Shape, int] = {}
    positions = []
    for column in sorted(varied, key=sum):  # so that factors come before their products
        size = next(_explanations(column, known), None)
        if size is None:
            size = new_symbol(column)
            positions.append(columns.index(column))
        known[column] = size
    return tuple([known.get(column, column[-1]) for column in columns]), positions


def _explanations(column: Shape, known: dict[Shape, int]) -> Iterator[int]:
    for other, size in known.items():
        if factor := _multiple(column, other):
            yield factor * size
    if len(set(column)) > 2:
        for other, size in known.items():
            if len(differences := set(map(operator.sub, column, other))) == 1:
                yield size + differences.pop()
    for first, second in itertools.combinations_with_replacement(list(known)[:_MOST_FACTORS], 2):
        if factor := _multiple(column, tuple(map(operator.mul, first, second))):
            yield factor * known[first] * known[second]


def _multiple(column: Shape, other: Shape) -> int:
    factor = column[0] // other[0]
    return factor if all(each == factor * unit for each, unit in zip(column, other, strict=True)) else 0


def _symbol(column: Shape, scope: SizeScope, is_large: bool) -> int:
    """Powers of two let runs that have seen other sizes find the same plan on disk."""
    recent = column[-4:]
    is_growing = len(recent) == 4 and all(map(operator.lt, recent, recent[1:]))
    room = 1 if is_large else _ROOM_TO_GROW if is_growing else _ROOM
    bound = power_above(max(max(column) * room, 0 if is_large else _LEAST_BOUND))
    typical = max(column) if is_growing else sorted(column)[len(column) // 2]
    return scope.symbol(column[-1], 2, bound, min(power_above(typical * 3 // 4 + 1), bound))


def power_above(size: int) -> int:
    return 1 << (size - 1).bit_length()
