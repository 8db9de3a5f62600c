"""Choosing which sizes of a call get symbols, from the calls before it that differed only in their sizes."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from rushlight._core.errors import ArgumentError
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.location import Location
from rushlight._core.sizes import Dim, SizeScope, symbols_in
from rushlight._core.tensor import Tensor
from rushlight._jit.deferred.symbols import in_symbols, power_above
from rushlight._jit.problems import Unreplayable

_MOST_SAMPLES = 16
_LEAST_BOUND = 1024
_ROOM = 16  # the bound, as a multiple of the largest size so far; beyond it a plan is tuned anew
_UNLIKE_ANY = 1_000_003  # added to a size that is to vary, so that it seems to have done so

_marked: dict[int, set[int]] = {}  # the axes of living tensors, by their ids


def mark_dynamic(t: Tensor, index: int | list[int], *, min: int | None = None, max: int | None = None) -> None:
    """Say that a size of this argument will vary, so that `compile` need not wait for it to. The bounds are ignored."""
    if not isinstance(t, Tensor):
        raise ArgumentError(f"mark_dynamic expects a tensor, got {type(t).__name__}")
    axes = {wrap_dim(each, t.ndim) for each in (index if isinstance(index, (list, tuple)) else [index])}
    if id(t) not in _marked:
        weakref.finalize(t, _marked.pop, id(t), None)
    _marked.setdefault(id(t), set()).update(axes)


def declared_sizes(tensors: Sequence[Tensor], are_all: bool) -> set[int]:
    """The values of the sizes that are said to vary."""
    return {
        size
        for tensor in tensors
        for axis, size in enumerate(tensor._layout.shape)
        if size > 1 and (are_all or axis in _marked.get(id(tensor), ()))
    }


class Symbols:
    """How a call's sizes follow from some of them, each of which gets a symbol."""

    def __init__(self, samples: Sequence[Shape], pretended: int) -> None:
        """The last sample is the call's. The first so many are `pretended`, and do not count for the bounds."""
        scope = SizeScope()

        def symbol(column: Shape) -> int:
            seen = sorted(column[pretended:])
            typical = power_above(sum(seen) * 3 // (4 * len(seen)) + 1)
            return scope.symbol(column[-1], 2, max(power_above(seen[-1]) * _ROOM, _LEAST_BOUND), typical)

        sizes, self.positions = in_symbols(samples, symbol)
        self._ranges = [(each.lower, each.upper, each._estimate) for each in scope.symbols]
        self._sizes = scope.evaluator(sizes)

    def fits(self, sizes: Shape) -> bool:
        values = [sizes[position] for position in self.positions]
        pairs = zip(values, self._ranges, strict=True)
        return all(lower <= value <= upper for value, (lower, upper, _) in pairs) and self._sizes(*values) == sizes

    def declare(self, scope: SizeScope, sizes: Shape) -> Shape:
        """Those sizes in terms of new symbols."""
        pairs = zip(self.positions, self._ranges, strict=True)
        return self._sizes(*[scope.symbol(sizes[position], *limits) for position, limits in pairs])


class _Sample(NamedTuple):
    arguments: Shape
    pattern: Hashable  # of the hidden arguments
    hidden: Shape


class Family:
    """The calls of a function whose arguments have one pattern."""

    def __init__(self) -> None:
        self.fixed: tuple[int, ...] = ()
        """The positions of the sizes that the function needs as numbers. Each of their values is another signature."""
        self.obstacle: Unreplayable | None = None
        """What last made it fix a size."""
        self.is_general = False
        """Whether any other size of the arguments varies."""
        self.seems_replayable = True
        """Whether its latest trace did. Code that is not replayed gains nothing from `Dim`s, and may refuse them."""
        self._has_given_up = False
        self._samples: collections.deque[_Sample] = collections.deque(maxlen=_MOST_SAMPLES)
        self._declared: set[int] = set()
        self._symbols: dict[Hashable, Symbols] = {}
        self._equalities: dict[tuple[str, Location | None], int] = {}

    def note(self, sizes: Shape, declared: set[int]) -> None:
        """Learn of a call that was not replayed. `declared` has the values of the sizes that are said to vary."""
        self._declared.update(position for position, size in enumerate(sizes) if size in declared)
        varied = {at for each in self._samples for at, size in enumerate(each.arguments) if size != sizes[at]}
        if not self._has_given_up and (varied | self._declared).difference(self.fixed):
            self.is_general = True

    def key_of(self, sizes: Shape) -> Shape:
        return tuple([sizes[position] for position in self.fixed if position < len(sizes)])

    def symbols_for(
        self, arguments: Shape, pattern: Hashable, hidden: Shape, ints: Sequence[int], is_general: bool
    ) -> Symbols | None:
        """None if the call is to be traced with plain sizes. `ints` has the positions of the ints among `hidden`."""
        if (sample := _Sample(arguments, pattern, hidden)) in self._samples:
            self._samples.remove(sample)
        self._samples.append(sample)
        sizes, key = arguments + hidden, (pattern, is_general)
        if self._has_given_up or not self.seems_replayable:
            return None
        if key not in self._symbols or not self._symbols[key].fits(sizes):
            kept = {*self.fixed, *(() if is_general else range(len(arguments)))}
            declared = (self._declared | {len(arguments) + position for position in ints}) - kept
            rows = [each.arguments + (each.hidden if each.pattern == pattern else hidden) for each in self._samples]
            rows = [tuple([sizes[at] if at in kept else size for at, size in enumerate(row)]) for row in rows]
            steady = {at for at in declared if all(row[at] == sizes[at] for row in rows)}
            pretended = tuple([size + _UNLIKE_ANY * (at in steady) for at, size in enumerate(sizes)])
            self._symbols[key] = Symbols([pretended, *rows], 1)
        return self._symbols[key] if self._symbols[key].positions else None

    def learn(self, scope: SizeScope, sizes: Shape) -> None:
        """Stop giving symbols to the sizes that guards have now held to two different numbers."""
        for size, location in self._fixed_twice(scope):
            self.fixed = tuple(
                sorted({*self.fixed, *(at for at, each in enumerate(sizes) if symbols_in(each) & size.symbols)})
            )
            self.obstacle = Unreplayable("it uses a size as a plain number", location)
            self._symbols, self.is_general = {}, False

    def _fixed_twice(self, scope: SizeScope) -> Iterator[tuple[Dim, Location | None]]:
        for (size, relation), location in scope.guards.items():
            varying: Any = size._parts[0]
            if (
                relation == "=="
                and self._equalities.setdefault((varying.spelled({}), location), varying.value) != varying.value
            ):
                yield size, location

    def give_up(self, obstacle: Unreplayable) -> None:
        """Trace with plain sizes from now on."""
        self.obstacle, self._has_given_up, self.is_general = obstacle, True, False
