"""One graph for a whole range of sizes.

A trace holds only where its guards do. So for each guard, the model is traced again at a size on the other side. There
it may raise, and then the exported model must refuse those sizes too. Or it may give a graph that equals the first one
at those sizes, and then that trace's own guards are examined in turn. Anything else fails the export.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rushlight._core.errors import CaptureError, RushlightError
from rushlight._core.location import Location
from rushlight._core.sizes import (
    Dim,
    Guard,
    SizeScope,
    is_same,
    lower_bound,
    maximum,
    minimum,
    substituted,
    symbols_in,
    traced,
)
from rushlight._export.declared import UNBOUNDED, Axes, Hint, Root
from rushlight._export.equivalence import Labels, are_equivalent
from rushlight._export.errors import refusal
from rushlight._export.size_ranges import Point, SizeRange, is_equation, moved, opposite, solved_for_a_factor
from rushlight._ir.graph import Graph
from rushlight._ir.passes import with_sizes
from rushlight._ir.verifier import MalformedGraphError, verify

Tracing = Callable[[SizeScope, Sequence[int]], tuple[Graph, Labels]]
"""Traces with a size of the scope for each root."""

_MOST_TRACES = 300


class Sizes:
    """The sizes of an exported graph: a symbol for each root, and what a run must check of them."""

    def __init__(self, roots: Mapping[Root, int], axes: Sequence[Axes]) -> None:
        self.roots, self.axes, self.example = list(roots), axes, tuple(roots.values())
        bounds = [
            (min(value, 1) if root.min is None else root.min, root.max or UNBOUNDED) for root, value in roots.items()
        ]
        self._range = SizeRange(tuple(bounds), (None,) * len(roots))
        self.conditions: list[tuple[Dim, str]] = []
        """Sizes that must not be negative, each with the message for a run in which it is."""
        self._open()

    def _open(self) -> None:
        self.scope, self._sizes = self._range.opened(self.example, self.example)
        self._settled = set(self.scope.guards)
        self.names = {symbol: root.name for symbol, root in zip(self.scope.symbols, self.roots, strict=True)}

    def cover(self, trace: Tracing) -> tuple[Graph, Labels]:
        """The model's graph for the declared range, less the sizes that the model refuses."""
        search = _Search(self, trace, self._range, may_narrow=True)
        main = search.run()
        self._range = main.range
        self._open()
        for symbol, size in zip(self.scope.symbols, self._sizes, strict=True):
            if symbol is not size and type(size) is Dim:
                self._require(
                    [Guard(symbol - size, "==")], self.scope.symbols, f"{self.names[symbol]} == {self._spelled(size)}"
                )
        for clause in [*([fact] for fact in main.range.facts), *search.clauses]:
            self._require(clause, self._sizes)
        graph = _moved(main.graph, main.scope, self._sizes)
        graph.sizes = tuple(self.scope.symbols)
        return graph, main.labels

    def transformed(self, graph: Graph, transform: Callable[[Graph], Graph], location: Location | None) -> Graph:
        """The result of a pass that may leave guards, for the whole range."""

        def trace(scope: SizeScope, sizes: Sequence[int]) -> tuple[Graph, Labels]:
            result = transform(_moved(graph, self.scope, sizes))
            scope.guards = dict.fromkeys(scope.guards, location)
            return result, range(len(graph.parameters))

        search = _Search(self, trace, self._range, may_narrow=False)
        main = search.run()
        for clause in search.clauses:
            self._require(clause, self._sizes)
        return _moved(main.graph, main.scope, self._sizes)

    def counterexample(self, guard: Guard) -> dict[Dim, int] | None:
        """Sizes within the range at which a guard of this scope fails, if any are found."""
        other = self._range.where(opposite(guard))
        point = other and other.member_near(self.example)
        return dict(zip(self.scope.symbols, point, strict=True)) if point else None

    def settle(self, location: Location | None = None) -> None:
        """Raise if a guard that was left since the last call fails within the range."""
        for guard in [each for each in self.scope.guards if each not in self._settled]:
            if point := self.counterexample(guard):
                reason = f"an op needs {self.described(guard)}, which fails for {self.at(tuple(point.values()), guard)}"
                raise refusal(f"{reason}; narrow the range with export.Dim", location)
            if self._range.where(opposite(guard)) is not None:
                self._require([guard], self._sizes)
        self._settled.update(self.scope.guards)

    def _require(self, clause: Sequence[Guard], sizes: Sequence[int], text: str = "") -> None:
        """Add the condition that one of some guards holds."""

        def margin(guard: Guard) -> int:
            size = moved(guard.size, sizes)
            return {">=": size, "==": minimum(size, -size), "!=": maximum(size, -size) - 1}[guard.relation]

        size: Any = functools.reduce(maximum, map(margin, clause))
        text = text or " or ".join(map(self.described, clause))
        if traced(size) < 0:  # for the example
            raise refusal(f"no graph was found that is right unless {text}; narrow the range with export.Dim")
        if lower_bound(size) < 0 and not any(size is known for known, _ in self.conditions):
            self.conditions.append((size, f"the model needs {text}"))

    def _spelled(self, size: Any) -> str:
        if type(size) is not Dim:
            return str(size)
        return size.spelled({symbol: root.name for symbol, root in zip(size.scope.symbols, self.roots, strict=True)})

    def described(self, guard: Guard) -> str:
        """As a comparison in the declared names, with no negative term."""
        scope, terms = guard.size.scope, guard.size.terms.items()
        left, right = (sum(scope.product(each) * abs(c) for each, c in terms if (c > 0) == side) for side in (1, 0))
        if type(left) is not Dim:
            return f"{self._spelled(right)} {guard.relation.replace('>', '<')} {left}"
        return f"{self._spelled(left)} {guard.relation} {self._spelled(right)}"

    def roots_of(self, guard: Guard) -> list[int]:
        used = symbols_in(guard.size)
        return [at for at, symbol in enumerate(guard.size.scope.symbols) if symbol in used]

    def at(self, point: Point, guard: Guard) -> str:
        return " and ".join(f"{self.roots[at].name} = {point[at]}" for at in self.roots_of(guard))


def _moved(graph: Graph, scope: SizeScope, sizes: Sequence[int]) -> Graph:
    return with_sizes(graph, dict(zip(scope.symbols, sizes, strict=True)))


class _Attempt(NamedTuple):
    range: SizeRange  # that it is to account for
    point: Point
    scope: SizeScope
    guards: list[tuple[Guard, Location | None]]
    graph: Graph
    labels: Labels


class _Failure(NamedTuple):
    point: Point
    error: Exception


class _Fork(NamedTuple):
    """A guard, and the trace on its other side. There is none if no size was found there, and none was ruled out."""

    guard: Guard
    location: Location | None
    outcome: _Attempt | _Failure | None


class _Search:
    def __init__(self, sizes: Sizes, trace: Tracing, within: SizeRange, may_narrow: bool) -> None:
        self._sizes, self._trace, self._range, self._may_narrow = sizes, trace, within, may_narrow
        self._traces = 0
        self.clauses: list[list[Guard]] = []
        """In each, one guard must hold for the graph to be known right."""

    def run(self) -> _Attempt:
        point, tried, first_error = self._sizes.example, set(), None
        while True:
            tried.add(point)
            main = self._attempt(self._range, point if point in self._range else self._sizes.example)
            forks, self.clauses = list(self._forks(main)), []
            if self._may_narrow and (needs := [fork for fork in forks if type(fork.outcome) is _Failure]):
                self._narrow(needs)
            elif better := next((each for each in map(_more_general, forks) if each and each not in tried), None):
                point = better
            elif (differing := self._first_difference(main, forks, [])) is None:
                return main
            elif self._may_narrow and any(differing is each for each in forks) and self._has_only_hints(differing):
                self._narrow([differing])
            else:  # the graph of the other side may yet serve this one
                assert differing.outcome is not None
                first_error, point = first_error or self._difference(differing), differing.outcome.point
                if point in tried or type(differing.outcome) is _Failure or len(tried) > 2 * len(point) + 1:
                    raise first_error

    def _has_only_hints(self, fork: _Fork) -> bool:
        return all(self._sizes.roots[at].hint for at in self._sizes.roots_of(fork.guard))

    def _attempt(self, within: SizeRange, point: Point) -> _Attempt:
        self._traces += 1
        if self._traces > _MOST_TRACES:
            raise refusal(f"its tests of the dynamic sizes have more than {_MOST_TRACES} outcomes; narrow their ranges")
        # Every trace has the whole range and learns nothing, so that traces differ only by the outcomes of guards.
        scope, sizes = self._range.opened(point, self._sizes.example)
        known, scope.learns = len(scope.guards), False
        graph, labels = self._trace(scope, sizes)
        return _Attempt(within, point, scope, list(scope.guards.items())[known:], graph, labels)

    def _forks(self, attempt: _Attempt) -> Iterator[_Fork]:
        within: SizeRange | None = attempt.range
        for guard, location in attempt.guards:
            assert within is not None  # it has the traced point
            if (other := within.where(opposite(guard))) is not None:
                yield _Fork(guard, location, self._outcome(other, attempt.point))
                within = within.where(guard)

    def _outcome(self, within: SizeRange, near: Point) -> _Attempt | _Failure | None:
        """The model may refuse one size for a reason of its own, so a larger one gets a try too."""
        failure = None
        starts = near, self._sizes.example, tuple(4 * size + 64 for size in near)
        for point in dict.fromkeys(filter(None, map(within.member_near, starts))):
            try:
                return self._attempt(within, point)
            except CaptureError:
                raise
            except Exception as error:  # the model's objection to those sizes
                failure = failure or _Failure(point, error)
        return failure

    def _first_difference(self, main: _Attempt, forks: Sequence[_Fork], passed: list[Guard]) -> _Fork | None:
        """A fork whose other side the main graph does not serve, among these and those beyond them."""
        for fork in forks:
            guard, _, outcome = fork
            if outcome is None or (type(outcome) is _Failure and self._may_narrow):
                self.clauses.append([*passed, guard])
            elif type(outcome) is not _Attempt or not _serves(main, outcome):
                return fork
            elif found := self._first_difference(main, list(self._forks(outcome)), [*passed, guard]):
                return found
        return None

    def _narrow(self, forks: Sequence[_Fork]) -> None:
        """Leave out the other sides of these guards, unless the user has asked for them."""
        sizes = self._sizes
        pairs = list(zip(sizes.roots, sizes.example, strict=True))
        asked = tuple((value if root.min is None else root.min, root.max or value) for root, value in pairs)
        for fork in forks:
            guard, location, outcome = fork
            assert outcome is not None
            lost = SizeRange(asked, (None,) * len(asked)).where(opposite(guard))
            point, narrowed = lost and lost.member_near(sizes.example), self._range.where(guard)
            is_fixed = narrowed and any(
                sizes.roots[at].hint is not Hint.AUTO and is_same(*narrowed.bounds[at]) for at in sizes.roots_of(guard)
            )
            if narrowed and not point and not is_fixed:
                self._range = narrowed
            elif type(outcome) is _Attempt:
                raise self._difference(fork, point)
            else:
                assert type(outcome) is _Failure
                reason = f"it needs {sizes.described(guard)}, and the declared range has"
                raise refusal(f"{reason} {sizes.at(point or outcome.point, guard)}", location) from outcome.error

    def _difference(self, fork: _Fork, point: Point | None = None) -> CaptureError:
        assert fork.outcome is not None
        guard, sizes, point = fork.guard, self._sizes, point or fork.outcome.point
        if is_equation(guard) and not _is_typical(fork):
            advice = "int(), range() and a loop over an axis all fix its size"
        else:
            advice = "declare a range on one side with export.Dim, or use ops that serve both"
        reason = f"it runs other ops for {sizes.at(point, guard)} than where {sizes.described(guard)}; {advice}"
        return refusal(reason, fork.location)


def _is_typical(fork: _Fork) -> bool:
    """Whether the other side of a guard is a trace that the same line does not hold to one size."""
    if type(fork.outcome) is not _Attempt:
        return False
    return not any(is_equation(guard) and location == fork.location for guard, location in fork.outcome.guards)


def _more_general(fork: _Fork) -> Point | None:
    """A size that is better to trace at, if the traced one was special, as 1 or a round number can be."""
    return fork.outcome.point if fork.outcome and is_equation(fork.guard) and _is_typical(fork) else None


def _serves(main: _Attempt, other: _Attempt) -> bool:
    """Whether the main graph is right wherever another trace is. What this assumes becomes a guard of that trace."""
    within: Any = other.range
    for guard, _ in other.guards:
        within = within.where(guard)
    scope, sizes = within.opened(other.point)
    known = len(scope.guards)
    try:
        ours, theirs = (_moved(each.graph, each.scope, sizes) for each in (main, other))
        solutions: dict[Any, int] = {}
        for zero in [moved(fact.size, sizes) for fact in within.facts if is_equation(fact)]:
            solution = solved_for_a_factor(substituted(zero, solutions))
            solutions = {factor: substituted(size, solution) for factor, size in solutions.items()} | solution
        ours, theirs = with_sizes(ours, solutions), with_sizes(theirs, solutions)
        is_served = are_equivalent(verify(ours, frozenset(scope.symbols)), main.labels, theirs, other.labels)
    except (MalformedGraphError, RushlightError):
        return False
    other.guards.extend(list(scope.guards.items())[known:])
    return is_served
