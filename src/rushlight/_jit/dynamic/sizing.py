"""Which sizes a trace holds for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._core.layout import Shape
from rushlight._core.sizes import Dim, SizeScope, substituted
from rushlight._jit.dynamic.families import Symbols
from rushlight._jit.dynamic.resizing import Resizer, resizer


class SizeGuard(NamedTuple):
    """A condition on sizes that a plan needs, and the line that made it."""

    condition: str
    line: str | None


class Sizing:
    """A finished trace's symbols, in a scope that no user sees. Those that its guards determine are left out."""

    def __init__(self, traced: SizeScope, sizes: tuple[Any, ...], symbols: Symbols, names: Sequence[str]) -> None:
        """`sizes` are the call's in terms of the `traced` scope, and `names` say where each comes from."""
        solved = traced.solved()
        self.symbols = symbols
        self.scope, self.moved = traced.copy(solved)  # with each symbol of the trace as a size of the new scope
        self.free: tuple[Any, ...] = tuple([each for each in traced.symbols if each not in solved])
        self._expected = self.scope.evaluator(substituted(sizes, self.moved))
        self._positions = [at for at, each in zip(symbols.positions, traced.symbols, strict=True) if each not in solved]
        self._names = {each: names[at] for each, at in zip(self.scope.symbols, self._positions, strict=True)}
        self._traced = traced
        self._traced_names = {each: names[at] for each, at in zip(traced.symbols, symbols.positions, strict=True)}
        self._traced_guards = [
            SizeGuard(f"{names[at]} == {size.spelled(self._traced_names)}", None)
            for at, size in enumerate(sizes)
            if type(size) is Dim and at not in symbols.positions
        ]

    def resizer(self, template: Any) -> Resizer:
        return resizer(template, self.scope, self.moved)

    def forget_trace(self) -> None:
        """Take in the guards that the trace's scope has got since, and let go of it."""
        self.scope.take_guards(self._traced, self.moved)
        self._carried = len(self.scope.guards)
        self._traced_guards += _described(self._traced, self._traced_names, 0)
        del self.moved, self.free, self._traced, self._traced_names
        self.update()

    def update(self) -> None:
        """Take in the guards that compiling has added."""
        self._passes = self.scope.checker()

    def values_for(self, sizes: Shape) -> Shape | None:
        """A value for each symbol, or None if a call of these sizes fails a guard."""
        values = tuple([sizes[position] for position in self._positions])
        return values if self._passes(*values) and self._expected(*values) == sizes else None

    def guards(self) -> list[SizeGuard]:
        bounds = [SizeGuard(f"{each.lower} <= {name} <= {each.upper}", None) for each, name in self._names.items()]
        planned = [each._replace(line=None) for each in _described(self.scope, self._names, self._carried)]
        return [*bounds, *self._traced_guards, *planned]


def _described(scope: SizeScope, names: dict[Dim, str], start: int) -> list[SizeGuard]:
    guards = []
    for (size, relation), location in list(scope.guards.items())[start:]:
        left = scope._size({monomial: factor for monomial, factor in size.terms.items() if factor > 0})
        sides = [each.spelled(names) if type(each) is Dim else str(each) for each in (left, left - size)]
        guards.append(SizeGuard(f" {relation} ".join(sides), location and str(location)))
    return guards
