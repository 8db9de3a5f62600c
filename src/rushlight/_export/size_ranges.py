"""Sets of sizes: cutting one down by a guard, and finding a member of it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rushlight._core.sizes import Dim, Factor, Guard, SizeScope, lower_bound, substituted, symbols_in, upper_bound
from rushlight._export.declared import UNBOUNDED

Point = tuple[int, ...]
"""A value for each root."""
Bounds = tuple[tuple[int, int], ...]

_SCANNED = 4096  # values to each side of a size, in looking for a member or a period
_COMBINED = 20_000  # points at which several sizes change


def moved(size: Any, sizes: Sequence[int]) -> Any:
    """A size from any scope whose symbols are the roots, with these in their place."""
    return substituted(size, dict(zip(size.scope.symbols, sizes, strict=True))) if type(size) is Dim else size


def opposite(guard: Guard) -> Guard:
    size: Any = guard.size
    return Guard(-size - 1, ">=") if guard.relation == ">=" else Guard(size, "!=" if guard.relation == "==" else "==")


def is_equation(guard: Guard) -> bool:
    return guard.relation == "==" or (guard.relation == ">=" and guard.size.upper == 0)


def solved_for_a_factor(zero: Any) -> dict[Factor, int]:
    """What a quotient or the like must equal for a size to be zero."""
    for monomial, coefficient in sorted(zero.terms.items()) if type(zero) is Dim else ():
        if len(monomial) == 1 and abs(coefficient) == 1 and (factor := zero.scope.factors[monomial[0]]).operation:
            return {factor: zero.scope.product(monomial) - coefficient * zero}
    return {}


def _decided(guard: Guard, sizes: Sequence[int]) -> bool | None:
    """Whether the guard holds at these sizes, if their bounds tell."""
    size = moved(guard.size, sizes)
    lower, upper = lower_bound(size), upper_bound(size)
    if guard.relation == ">=":
        return True if lower >= 0 else False if upper < 0 else None
    return None if lower <= 0 <= upper != lower else (lower == 0) == (guard.relation == "==")


def _test(guard: Guard) -> Callable[..., bool]:
    value = guard.size.scope.evaluator(guard.size)
    if guard.relation == ">=":
        return lambda *point: value(*point) >= 0
    return lambda *point: (value(*point) == 0) == (guard.relation == "==")


def _roots_in(size: Any) -> list[int]:
    return sorted(size.scope.factors[max(symbol.terms)[0]].operands[0] for symbol in symbols_in(size))


class SizeRange(NamedTuple):
    """The values of some roots that lie within `bounds`, equal their `forms`, and pass the guards in `facts`.

    A form puts an equation to work in the algebra: `8*(n // 8)` stands for a multiple of 8, and `n` for a root that
    equals `n`. It is None where a root is free. Forms and facts are sizes of any scope whose symbols are the roots.
    """

    bounds: Bounds
    forms: tuple[Any, ...]
    facts: tuple[Guard, ...] = ()

    def opened(self, point: Point, estimates: Point | None = None) -> tuple[SizeScope, list[int]]:
        """A new scope that knows all this, traced at a member, and the size that each root is there."""
        scope, sizes = self._unguarded(point, estimates)
        for size, relation in self.facts:
            bool(moved(size, sizes) >= 0 if relation == ">=" else moved(size, sizes))
        return scope, sizes

    def _unguarded(self, point: Point | None = None, estimates: Point | None = None) -> tuple[SizeScope, list[int]]:
        scope = SizeScope(any_layout=True)
        for at, (lower, upper) in enumerate(self.bounds):
            value = point[at] if point else lower
            scope.symbol(value, lower, upper, min(max(estimates[at], lower), upper) if estimates else value)
        free: list[Any] = [each.lower if each.lower == each.upper else each for each in scope.symbols]
        pairs = zip(free, self.forms, strict=True)
        return scope, [size if form is None or type(size) is int else moved(form, free) for size, form in pairs]

    def where(self, guard: Guard) -> SizeRange | None:
        """The part in which a guard holds, or None if that is known to be empty."""
        sizes = self._unguarded()[1]
        verdict, size = _decided(guard, sizes), moved(guard.size, sizes)
        for fact in self.facts if verdict is None else ():
            if fact.relation == guard.relation and moved(fact.size, sizes) is size:
                verdict = True
            elif (other := opposite(fact)).relation == guard.relation and moved(other.size, sizes) is size:
                verdict = False
        if verdict is not None:
            return self if verdict else None
        found: SizeRange | None = self._replace(facts=(*self.facts, guard))
        for fact in (guard, *self.facts):
            for root in _roots_in(fact.size):
                found = found and found._narrowed(fact, root)
        if found is None:
            return None
        scope, sizes = found._unguarded()
        verdicts = [_decided(fact, sizes) for fact in found.facts]
        if False in verdicts:
            return None
        found = found._replace(facts=tuple(itertools.compress(found.facts, [each is None for each in verdicts])))
        if verdicts[-1] is None and is_equation(guard := Guard(moved(guard.size, sizes), guard.relation)):
            return found._solved(guard.size, scope, sizes)
        return found

    def _within(self, root: int, lower: int, upper: int) -> SizeRange:
        return self._replace(bounds=(*self.bounds[:root], (lower, upper), *self.bounds[root + 1 :]))

    def _narrowed(self, guard: Guard, root: int) -> SizeRange | None:
        """Without the values at each end of a root's bounds for which the guard is known to fail."""

        def fails(first: int, last: int) -> bool:
            return _decided(guard, self._within(root, min(first, last), max(first, last))._unguarded()[1]) is False

        def first_kept(end: int, other: int) -> int:
            if not fails(end, end):
                return end
            failing = end
            while abs(other - failing) > 1:
                middle = (failing + other) // 2
                failing, other = (middle, other) if fails(end, middle) else (failing, middle)
            return other

        lower, upper = self.bounds[root]
        if fails(lower, upper):
            return None
        lower = first_kept(lower, upper)
        if fails(lower, upper):
            return None
        last = first_kept(upper, lower)
        return self._within(root, lower, upper if last > UNBOUNDED - _SCANNED else last)

    def _solved(self, zero: Dim, scope: SizeScope, sizes: list[int]) -> SizeRange | None:
        """With a form in place of the last fact, which is that `zero` is, if there is one."""
        scope.guards = {Guard(zero, "=="): None}
        solution = scope.solved() or self._periodic(zero, scope, sizes)
        if not solution:
            return self
        ((symbol, form),) = solution.items()
        forms = [substituted(size, solution) for size in sizes]
        found: SizeRange | None = SizeRange(self.bounds, tuple(forms))
        for fact in reversed(self.facts[:-1]):  # which may have a solution now
            found = found and found.where(fact)
        if symbol not in symbols_in(form):  # its bounds now limit those that it follows
            for margin in (form - symbol.lower, symbol.upper - form):
                if type(margin) is Dim:
                    found = found and found.where(Guard(margin, ">="))
        return found

    def _periodic(self, zero: Dim, scope: SizeScope, sizes: list[int]) -> dict[Dim, int]:
        """The form of a root, if the solutions are evenly spaced values of it."""
        if len(zero.symbols) > 1:
            return {}
        (symbol,), root = zero.symbols, _roots_in(zero)[0]
        value = scope.evaluator((zero, sizes[root] - symbol), [symbol])
        tried = range(symbol.lower, min(symbol.upper, symbol.lower + 4 * _SCANNED) + 1)
        found = list(itertools.islice((each for each in tried if not any(value(each))), 16))
        steps = {second - first for first, second in itertools.pairwise(found)}
        if len(steps) != 1 or (step := steps.pop()) == 1:
            return {}
        solution = {symbol: (symbol - found[0] % step) // step * step + found[0] % step}
        rest = substituted(zero, solution)
        return solution if type(rest) is int and not rest else {}

    def __contains__(self, point: Any) -> bool:
        return self._member()(point) == point

    def _member(self) -> Callable[[Point], Point | None]:
        """A function that rounds a point by the forms, and gives it back if it is then a member."""
        scope, sizes = self._unguarded()
        formed, tests = scope.evaluator(tuple(sizes)), list(map(_test, self.facts))

        def member(point: Point) -> Point | None:
            point = formed(*point)
            is_inside = all(lower <= each <= upper for each, (lower, upper) in zip(point, self.bounds, strict=True))
            return point if is_inside and all(test(*point) for test in tests) else None

        return member

    def member_near(self, point: Point) -> Point | None:
        """None if the search finds none. It tries sizes of 0 and 1 last, since those are seldom typical."""
        start = [min(max(each, lower), upper) for each, (lower, upper) in zip(point, self.bounds, strict=True)]
        return next(filter(None, map(self._member(), self._candidates(start))), None)

    def _candidates(self, start: list[int]) -> Iterator[Point]:
        sizes = (*(fact.size for fact in reversed(self.facts)), *self._unguarded()[1])
        roots = list(dict.fromkeys(root for size in sizes for root in _roots_in(size)))

        def values(root: int, near: int) -> list[int]:
            (lower, upper), own = self.bounds[root], start[root]
            around = (own + sign * distance for distance in range(near) for sign in (1, -1))
            far = (own + (1 << power) for power in range(upper.bit_length()))
            tried = dict.fromkeys((*around, *far, *start, *range(lower, lower + 4), upper))
            return sorted((each for each in tried if lower <= each <= upper), key=lambda each: each < 2)

        yield tuple(start)
        for root in roots:
            yield from ((*start[:root], each, *start[root + 1 :]) for each in values(root, _SCANNED))
        choices = [values(root, 4) if root in roots else [own] for root, own in enumerate(start)]
        yield from itertools.islice(itertools.product(*choices), _COMBINED if len(roots) > 1 else 0)
