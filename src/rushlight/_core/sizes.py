"""Sizes that vary from run to run.

A size is an `int` or a `Dim`, and both are annotated `int`. A comparison that the bounds cannot decide is answered by
the traced values and leaves a guard, and so does any use that needs the number itself. So code that knows nothing of
`Dim` stays right, though what it makes may then serve only one size.
"""

from __future__ import annotations

import math
import numbers
import operator
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from rushlight._core import polynomials
from rushlight._core.lazy import lazy
from rushlight._core.location import PACKAGE_FOLDER, Location, user_location
from rushlight._core.polynomials import Monomial, Terms
from rushlight._core.size_floats import SizeFloat, StandIn, computed, fixing, floating

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {"//": operator.floordiv, "%": operator.mod}


class Factor(NamedTuple):
    """What polynomials are made of: a symbol, or one of `OPERATIONS` on two sizes."""

    operation: str | None
    operands: tuple[int, ...]  # a symbol's is its position in the scope
    value: int
    lower: int
    upper: int
    estimate: int


_value_of = operator.attrgetter("value")


class Guard(NamedTuple):
    """`size` is "==", "!=" or ">=" zero."""

    size: Dim
    relation: str

    def __repr__(self) -> str:
        return f"{self.size.spelled({})} {self.relation} 0"


class _Thread(threading.local):
    only_proofs = False


_thread = _Thread()


@contextmanager
def only_proofs(enabled: bool = True) -> Iterator[None]:
    """A context in which `==` on sizes asks whether they are known to be equal, and leaves no guard.

    It is for optimisations, whose general case is right for equal sizes too.
    """
    previous, _thread.only_proofs = _thread.only_proofs, enabled
    try:
        yield
    finally:
        _thread.only_proofs = previous


class SizeScope:
    """The symbols of one trace, and the guards under which that trace holds."""

    def __init__(self, any_layout: bool = False) -> None:
        self.any_layout = any_layout  # whether strides need not be those of eager mode; see `generic`
        self.symbols: list[Dim] = []
        self.guards: dict[Guard, Location | None] = {}  # with the user's line that made each
        self.is_shown = False  # to a user's code; see `shown_sizes`
        self.learns = True  # whether proofs may use the inequalities among the guards from now on
        self.floats: list[SizeFloat] = []
        self.names: dict[Dim, str] = {}  # of symbols, for printing
        self.factors: list[Factor] = []
        self._dims: dict[frozenset[tuple[Monomial, int]], Dim] = {}
        self._applied: dict[tuple[Any, ...], Dim] = {}
        self._floors: dict[Dim, int] = {}  # the least that the guards allow, for sizes with no constant term

    def symbol(self, value: int, lower: int, upper: int, estimate: int | None = None) -> Any:
        """A new size, which has this value in the trace. Plans are tuned for the `estimate`."""
        assert lower <= value <= upper
        estimate = max(upper // 2, lower) if estimate is None else estimate
        self.symbols.append(self._factor(Factor(None, (len(self.symbols),), value, lower, upper, estimate)))
        return self.symbols[-1]

    def add_guard(self, guard: Guard) -> None:
        if guard not in self.guards:
            self.guards[guard] = user_location()

    # A graph that is built by hand has no example's sizes, and so overrides the next five.

    @property
    def has_floats(self) -> bool:
        """Whether float arithmetic on a size gives a `SizeFloat`."""
        return self.is_shown

    def fix(self, size: Dim) -> int:
        _is_zero(size - size.value, may_guard=True)
        return size.value

    def meet(self, left: Dim, right: int) -> None:
        """Called before `==` compares two sizes."""

    def is_unnamed(self, size: Dim) -> bool:
        """Whether the size equals None."""
        return False

    def count_of(self, tensor: Any) -> Any:
        """What `numel()` gives."""
        return tensor._layout.numel

    def retrace(self, values: Mapping[Dim, int]) -> None:
        """Go on with other traced values for the symbols, which pass the guards so far."""
        for number, factor in enumerate(self.factors):
            if factor.operation is None:
                value = values[self.symbols[factor.operands[0]]]
            else:
                value = OPERATIONS[factor.operation](*substituted(factor.operands, values))
            self.factors[number] = factor._replace(value=value)
        for size in self.numbers():
            size.value = substituted(size, values)

    def numbers(self) -> list[StandIn]:
        """All that have been computed from its symbols."""
        return [*self._dims.values(), *self.floats]

    def copy(self, known: Mapping[Dim, int] | None = None) -> tuple[SizeScope, dict[Dim, int]]:
        """A new scope with the same guards, and each symbol here as a size there.

        Symbols that are `known` in terms of the others, as from `solved`, get none of their own.
        """
        new, known = SizeScope(), known or {}
        free = [each for each in self.symbols if each not in known]
        sizes = {each: new.symbol(each.value, each.lower, each.upper, estimate(each)) for each in free}
        sizes |= {symbol: substituted(size, sizes) for symbol, size in known.items()}
        new.take_guards(self, sizes)
        for symbol in known:
            _is_natural(sizes[symbol] - symbol.lower)
            _is_natural(symbol.upper - sizes[symbol])
        return new, sizes

    def take_guards(self, other: SizeScope, sizes: Mapping[Dim, int]) -> None:
        """Hold to another scope's guards, given each of its symbols as a size here."""
        for (size, relation), location in list(other.guards.items()):
            before = len(self.guards)
            (_is_natural if relation == ">=" else bool)(substituted(size, sizes))
            self.guards |= dict.fromkeys(list(self.guards)[before:], location)

    def checker(self) -> Callable[..., bool]:
        """A function of a value for each symbol, which tells whether the bounds and the guards so far hold."""
        bounds = [f"{each.lower} <= {_source(each)} <= {each.upper}" for each in self.symbols]
        condition = " and ".join([*bounds, *map(repr, self.guards)]) or "True"
        return eval(f"lambda {', '.join(map(_source, self.symbols))}: {condition}", {"minimum": min, "maximum": max})

    def evaluator(self, sizes: Any, symbols: Sequence[Dim] | None = None) -> Callable[..., Any]:
        """A function of a value for each symbol, which gives a size or nested tuples of them at those values.

        Anything else in the tuples stays as it is. The function holds no `Dim`, and computes each distinct one once.
        """
        names = {symbol: _source(symbol) for symbol in (self.symbols if symbols is None else symbols)}
        parameters, lines = ", ".join(names.values()), []
        namespace: dict[str, Any] = {"minimum": min, "maximum": max, "new": tuple.__new__}

        def constant(value: Any) -> str:
            namespace[name := f"c{len(namespace)}"] = value
            return name

        def source(item: Any) -> str:
            if not symbols_in(item):
                return repr(item) if type(item) is int else constant(item)
            if type(item) is SizeFloat:
                return f"{constant(item.operation)}({', '.join(map(source, item.operands))})"
            if type(item) is not Dim:
                items = f"({', '.join(map(source, item))},)"
                return items if type(item) is tuple else f"new({constant(type(item))}, {items})"
            if item not in names:
                assert item.symbols <= names.keys(), f"{item!r} depends on a symbol that is not given"
                names[item] = f"d{len(names)}"
                lines.append(f"{names[item]} = {_source(item)}")
            return names[item]

        result = source(sizes)
        exec("\n    ".join([f"def evaluate({parameters}):", *lines, f"return {result}"]), namespace)
        return namespace.pop("evaluate")

    def solved(self) -> dict[Dim, int]:
        """The symbols that the guards determine, each in terms of those that stay free."""
        found: dict[Dim, int] = {}
        for size, relation in list(self.guards):
            rest = substituted(size, found) if relation == "==" else 0
            if type(rest) is Dim and (solution := _solution(rest)):
                found = {symbol: substituted(each, solution) for symbol, each in found.items()} | solution
        return found

    def product(self, factors: Iterable[int]) -> Any:
        """Of the factors with these numbers."""
        return self._size({tuple(sorted(factors, reverse=True)): 1})

    def _factor(self, factor: Factor) -> Any:
        self.factors.append(factor)
        return self._size({(len(self.factors) - 1,): 1})

    def _size(self, terms: Terms) -> Any:
        if not any(terms):
            return terms.get((), 0)
        key = frozenset(terms.items())
        found = self._dims.get(key)
        return self._dims.setdefault(key, Dim(self, terms)) if found is None else found

    def _apply(self, operation: str, left: Any, right: Any, lower: int, upper: int) -> Any:
        if lower == upper:
            return lower
        key = operation, *[id(each) if type(each) is Dim else (each,) for each in (left, right)]
        if key not in self._applied:
            value, typical = (OPERATIONS[operation](read(left), read(right)) for read in (traced, estimate))
            self._applied[key] = self._factor(Factor(operation, (left, right), value, lower, upper, typical))
        return self._applied[key]


eager_scopes: list[SizeScope] = []
"""Those of the calls that are being traced, on any thread. While there is none, no tensor with memory has a `Dim`."""


def _source(size: Dim) -> str:
    return size.spelled({})


def _with_number(operation: Callable[[Any, Any], Any], size: Dim, other: Any) -> Any:
    """An operation that needs the number itself, unless it is with a tensor, whose ops take sizes as they are."""
    return NotImplemented if hasattr(other, "_layout") else operation(int(size), other)


def _is_users_arithmetic() -> bool:
    """The library's own products count elements, so they fit in 64 bits whatever their bounds say."""
    frame: Any = sys._getframe()
    while frame.f_globals is globals():
        frame = frame.f_back
    return not frame.f_code.co_filename.startswith((PACKAGE_FOLDER, "<rushlight"))


class Dim(StandIn):
    """A polynomial in the factors of a scope. It is interned there, so equal ones are identical."""

    __hash__ = object.__hash__

    def __init__(self, scope: SizeScope, terms: Terms) -> None:
        self.scope, self.terms = scope, terms
        self.value: int = self.evaluate(_value_of)
        # A trace repeats the same few steps of arithmetic for every op.
        self._sums: dict[int, Any] = {}
        self._products: dict[int, Any] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """It passes `isinstance(size, int)`. A subclass would let C code read the number with no guard."""
        return int

    def evaluate(self, value_of: Callable[[Factor], Any]) -> Any:
        factors = self.scope.factors
        total: Any = 0
        for monomial, term in self.terms.items():
            for at in monomial:
                term = term * value_of(factors[at])
            total = total + term
        return total

    @lazy
    def _bounds(self) -> tuple[int, int]:
        found = [_independent_bounds(self), *_dependent_bounds(self)]
        return max([lower for lower, _ in found]), min([upper for _, upper in found])

    @lazy
    def lower(self) -> int:
        return self._bounds[0]

    @lazy
    def upper(self) -> int:
        return self._bounds[1]

    @lazy
    def _estimate(self) -> int:
        return self.evaluate(operator.attrgetter("estimate"))

    @lazy
    def _reduced(self) -> Dim:
        """The one size that stands for all its multiples, in asking whether they are zero."""
        common = math.gcd(*self.terms.values()) * (1 if self.terms[max(self.terms)] > 0 else -1)
        return self.scope._size({monomial: coefficient // common for monomial, coefficient in self.terms.items()})

    @lazy
    def _parts(self) -> tuple[Dim, int, int]:
        """It is the first times the second, which is positive, plus the third."""
        terms = {monomial: coefficient for monomial, coefficient in self.terms.items() if monomial}
        common = math.gcd(*terms.values())
        return self.scope._size({each: c // common for each, c in terms.items()}), common, self.terms.get((), 0)

    @lazy
    def symbols(self) -> frozenset[Dim]:
        """Those that it depends on."""
        found: set[Dim] = set()
        for factor in [self.scope.factors[at] for monomial in self.terms for at in monomial]:
            found |= symbols_in(factor.operands) if factor.operation else {self.scope.symbols[factor.operands[0]]}
        return frozenset(found)

    imag = 0

    def spelled(self, names: Mapping[Dim, str]) -> str:
        """Python's source for it. A symbol with no name is s0, s1 and so on, by its position in the scope."""
        parts = []
        for monomial, coefficient in sorted(self.terms.items(), reverse=True):
            factors = [_spelled(self.scope, at, names) for at in reversed(monomial)]
            parts.append("*".join(factors if coefficient == 1 and factors else [str(coefficient), *factors]))
        return " + ".join(parts).replace("+ -", "- ")

    def __repr__(self) -> str:
        return repr(self.fixed()) if self.scope.is_shown else self.spelled(self.scope.names)

    def _terms_of(self, other: Any) -> Terms:
        if type(other) is Dim:
            assert other.scope is self.scope, "sizes of two traces have met"
            return other.terms
        return {(): int(other)} if other else {}

    def __add__(self, other: Any) -> Any:
        if type(other) not in _SIZES:
            return computed(operator.add, self, other)
        if other not in self._sums:
            self._sums[other] = self.scope._size(polynomials.add(self.terms, self._terms_of(other)))
        return self._sums[other]

    def __sub__(self, other: Any) -> Any:
        return self + -other if type(other) in _SIZES else computed(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other if type(other) in _SIZES else computed(operator.sub, other, self)

    def __mul__(self, other: Any) -> Any:
        if type(other) not in _SIZES:
            return computed(operator.mul, self, other)
        if other not in self._products:
            found = self._products[other] = self.scope._size(polynomials.multiply(self.terms, self._terms_of(other)))
            if self.scope.is_shown and _is_users_arithmetic() and not -_WIDEST <= found <= _WIDEST:
                self._products[other] = int(found)
        return self._products[other]

    def __radd__(self, other: Any) -> Any:
        return self + other if type(other) in _SIZES else computed(operator.add, other, self)

    def __rmul__(self, other: Any) -> Any:
        return self * other if type(other) in _SIZES else computed(operator.mul, other, self)

    def __neg__(self) -> Any:
        return self * -1

    def __invert__(self) -> Any:
        return -self - 1

    def __round__(self, digits: int | None = None) -> Any:
        return self if digits is None else round(self.fixed(), digits)

    __floor__ = __ceil__ = __trunc__ = StandIn.__pos__

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __divmod__(self, other: Any) -> Any:
        return _divided(self, self, other) if type(other) in _SIZES else divmod(int(self), other)

    def __rdivmod__(self, other: Any) -> Any:
        return _divided(self, other, self) if type(other) in _SIZES else divmod(other, int(self))

    def __floordiv__(self, other: Any) -> Any:
        return self.__divmod__(other)[0] if type(other) in _SIZES else _with_number(operator.floordiv, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self.__rdivmod__(other)[0]

    def __mod__(self, other: Any) -> Any:
        return self.__divmod__(other)[1] if type(other) in _SIZES else _with_number(operator.mod, self, other)

    def __rmod__(self, other: Any) -> Any:
        return self.__rdivmod__(other)[1]

    def __pow__(self, other: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            return pow(self.fixed(), other, modulus)
        if type(other) is int and 0 <= other <= _HIGHEST_POWER:
            return math.prod([self] * other)
        return computed(operator.pow, self, other)

    def __lshift__(self, other: Any) -> Any:
        return self * (1 << other) if type(other) is int else _with_number(operator.lshift, self, other)

    def __rshift__(self, other: Any) -> Any:
        return self // (1 << other) if type(other) is int else _with_number(operator.rshift, self, other)

    __truediv__, __rtruediv__ = floating(operator.truediv)
    __rpow__ = floating(operator.pow)[1]
    __and__, __rand__ = fixing(operator.and_)
    __or__, __ror__ = fixing(operator.or_)
    __xor__, __rxor__ = fixing(operator.xor)
    __rlshift__, __rrshift__ = fixing(operator.lshift)[1], fixing(operator.rshift)[1]

    def __eq__(self, other: object) -> Any:
        if type(other) in _SIZES:
            if not (self is other or _thread.only_proofs):
                self.scope.meet(self, other)
            return self is other or _is_zero(self - other)
        if other is None:
            return self.scope.is_unnamed(self)
        if isinstance(other, float):
            return other.is_integer() and self == int(other)
        if isinstance(other, numbers.Integral):
            return self == int(other)
        return self.fixed() == other if isinstance(other, numbers.Number) else NotImplemented

    def __bool__(self) -> bool:
        return self.lower > 0 or not _is_zero(self, may_guard=True)

    def __ge__(self, other: Any) -> Any:
        return _is_natural(self - other) if type(other) in _SIZES else self._compare(operator.ge, other, math.ceil)

    def __le__(self, other: Any) -> Any:
        return _is_natural(other - self) if type(other) in _SIZES else self._compare(operator.le, other, math.floor)

    def __gt__(self, other: Any) -> Any:
        return not self <= other if type(other) in _SIZES else self._compare(operator.gt, other, math.floor)

    def __lt__(self, other: Any) -> Any:
        return not self >= other if type(other) in _SIZES else self._compare(operator.lt, other, math.ceil)

    def _compare(self, relation: Callable[[Any, Any], Any], other: Any, rounded: Callable[[float], int]) -> Any:
        if not isinstance(other, float):
            return _with_number(relation, self, other)
        return relation(self, rounded(other)) if math.isfinite(other) else relation(self.value, other)

    def __index__(self) -> int:
        return self.scope.fix(self)

    __int__ = fixed = __index__


_SIZES = frozenset([int, bool, Dim])
SYMBOLIC = frozenset([Dim, SizeFloat])
_HIGHEST_POWER = 4
_WIDEST = 1 << 62  # a plan computes sizes in int64, where Python's ints never overflow


def traced(size: Any) -> int:
    """The value in the trace, with no guard: for messages, and for computing alongside the trace."""
    return size.value if type(size) in SYMBOLIC else size


def fixed(size: Any) -> Any:
    """The size, or a tuple of them, as plain ints. A guard holds each `Dim` to its value."""
    if type(size) is tuple:
        return tuple(map(fixed, size))
    return int(size) if type(size) is Dim else size


def estimate(size: Any) -> int:
    """A typical value, for choices that change only the speed."""
    return size._estimate if type(size) is Dim else size


def generic(size: Any) -> Any:
    """A size, or a tuple of them, for a choice of strides or of a shortcut, whose general case is right at 0 and 1 too.

    Where no one compares layouts with those of eager mode, a `Dim` is taken to be large, so the choice leaves no guard.
    """
    if type(size) is tuple:
        return tuple(map(generic, size)) if Dim in map(type, size) else size
    return size.upper if type(size) is Dim and size.scope.any_layout else size


def lower_bound(size: Any) -> int:
    return size.lower if type(size) is Dim else size


def upper_bound(size: Any) -> int:
    return size.upper if type(size) is Dim else size


def is_same(left: int, right: int) -> bool:
    """Whether two sizes are known to be equal, with no new guard."""
    if type(left) is int is type(right):
        return left == right
    return left is right or (traced(left) == traced(right) and _is_zero(left - right, may_guard=False))


def are_equal(left: int, right: int) -> bool:
    """`==`, with its guard, for a question and not a demand: a graph that is built by hand makes no two sizes meet."""
    return _is_zero(left - right, may_guard=True)


def identical(left: tuple[Any, ...], right: tuple[Any, ...]) -> bool:
    """Whether two shapes are the very same sizes, with no guard. It is for shortcuts, and costs little on ints."""
    return hash(left) == hash(right) and left == right


def is_at_most(left: int, right: int) -> bool:
    """Whether the bounds or the guards so far show that `left <= right`."""
    if type(left) is int is type(right):
        return left <= right
    return traced(left) <= traced(right) and _least(right - left) >= 0


def minimum(left: Any, right: Any) -> Any:
    """`min` with no guard."""
    if type(left) is int is type(right):
        return left if left <= right else right
    if is_at_most(left, right) or is_at_most(right, left):
        return left if is_at_most(left, right) else right
    bounds = min(lower_bound(left), lower_bound(right)), min(upper_bound(left), upper_bound(right))
    return (left - right).scope._apply("minimum", left, right, *bounds)


def maximum(left: Any, right: Any) -> Any:
    """`max` with no guard."""
    if type(left) is int is type(right):
        return right if left <= right else left
    if is_at_most(left, right) or is_at_most(right, left):
        return right if is_at_most(left, right) else left
    bounds = max(lower_bound(left), lower_bound(right)), max(upper_bound(left), upper_bound(right))
    return (left - right).scope._apply("maximum", left, right, *bounds)


OPERATIONS |= {"minimum": minimum, "maximum": maximum}


def substituted(size: Any, values: Mapping[Any, int]) -> Any:
    """The size, or tuples of them, with other sizes in place of some symbols or `Factor`s. All else stays as it is."""
    if isinstance(size, tuple):
        return tuple.__new__(type(size), [substituted(each, values) for each in size])
    if type(size) is SizeFloat:
        operands = substituted(size.operands, values)
        return (
            SizeFloat(size.operation, operands, size.lower, size.upper)
            if symbols_in(operands)
            else size.operation(*operands)
        )
    if type(size) is not Dim:
        return size

    def value_of(factor: Factor) -> Any:
        if factor.operation is None:
            return values.get(symbol := size.scope.symbols[factor.operands[0]], symbol)
        if factor in values:
            return values[factor]
        return OPERATIONS[factor.operation](*[substituted(each, values) for each in factor.operands])

    return size.evaluate(value_of)


def symbols_in(size: Any) -> frozenset[Dim]:
    """Those that a size, or tuples of them, depend on."""
    if isinstance(size, tuple):
        return frozenset().union(*map(symbols_in, size))
    if type(size) is SizeFloat:
        return symbols_in(size.operands)
    return size.symbols if type(size) is Dim else frozenset()


def guards_on(symbols: Sequence[Dim]) -> list[str]:
    """The guards so far on these symbols alone, as source in which they are s0, s1 and so on."""
    names = {symbol: f"s{number}" for number, symbol in enumerate(symbols)}
    guards = symbols[0].scope.guards if symbols else {}
    return [f"{size.spelled(names)} {relation} 0" for size, relation in guards if size.symbols <= names.keys()]


def assume(symbols: Sequence[Dim], guards: Iterable[str]) -> bool:
    """Take on the `guards_on` the symbols of another trace, if they hold here. One that fails leaves its opposite."""
    names = {f"s{number}": symbol for number, symbol in enumerate(symbols)}
    with only_proofs(False):
        return all(eval(guard, OPERATIONS | names) for guard in guards)


def _least(size: Any) -> int:
    """A lower bound under the guards so far."""
    if type(size) is not Dim:
        return size
    if size.lower < 1 and size.scope._floors:
        varying, scale, constant = size._parts
        if varying in size.scope._floors:
            return max(size.lower, size.scope._floors[varying] * scale + constant)
    return size.lower


def _is_zero(size: Any, may_guard: bool | None = None) -> bool:
    if type(size) is not Dim:
        return size == 0
    if size.lower > 0 or size.upper < 0 or size.lower == size.upper:
        return not size.value
    size = size._reduced
    if not (may_guard or (may_guard is None and not _thread.only_proofs)):
        return Guard(size, "==") in size.scope.guards
    if not size.value or _least(size if size.value > 0 else -size) < 1:
        size.scope.add_guard(Guard(size, "!=" if size.value else "=="))
    return not size.value


def _is_natural(size: Any) -> bool:
    if type(size) is not Dim:
        return size >= 0
    if size.lower < 0 <= size.upper and _least(natural := size if size.value >= 0 else -size - 1) < 0:
        varying, scale, constant = natural._parts
        size.scope.add_guard(Guard(varying + constant // scale, ">="))
        if size.scope.learns:
            size.scope._floors[varying] = -(constant // scale)
    return size.value >= 0


def _independent_bounds(size: Dim) -> tuple[int, int]:
    """With each factor measured from its lower bound, what cancels there does, as in `rows * n - n`."""
    factors, shifted = size.scope.factors, dict[Monomial, int]()
    for monomial, coefficient in size.terms.items():
        expansion: list[tuple[Monomial, int]] = [((), coefficient)]
        for at in monomial:
            lower = factors[at].lower
            expansion = [term for each, c in expansion for term in (((*each, at), c), (each, c * lower))]
        for each, c in expansion:
            shifted[each] = shifted.get(each, 0) + c
    least = most = shifted.pop((), 0)
    for monomial, span in shifted.items():
        for at in monomial:
            span *= factors[at].upper - factors[at].lower
        least, most = (least + span, most) if span < 0 else (least, most + span)
    return least, most


def _dependent_bounds(size: Dim) -> Iterator[tuple[int, int]]:
    """With the latest factor that is no symbol put in terms of its operands, as `n - 2 * (n // 2)` needs."""
    scope = size.scope
    latest = max([at for monomial in size.terms for at in monomial if scope.factors[at].operation], default=None)
    if latest is None or len(size.terms) == 1 or any(monomial.count(latest) > 1 for monomial in size.terms):
        return
    operation, (left, right), *_ = scope.factors[latest]
    weight, rest = long_division(size, scope._size({(latest,): 1}))
    low, high = _range_of(weight)
    if operation == "//" and type(right) is int:  # the factor is (left - r) / right, for some r below right
        lower, upper = _range_of(right * rest + weight * left)
        yield -((max(high, 0) * (right - 1) - lower) // right), (upper - min(low, 0) * (right - 1)) // right
    elif operation == "%" and (low >= 0 or high <= 0):
        ends = _range_of(rest), _range_of(rest + weight * (right - 1))
        yield (ends[0][0], ends[1][1]) if low >= 0 else (ends[1][0], ends[0][1])
    elif operation in ("minimum", "maximum"):
        lowers, uppers = zip(_range_of(rest + weight * left), _range_of(rest + weight * right), strict=True)
        is_least, is_most = (low >= 0, high <= 0) if operation == "minimum" else (high <= 0, low >= 0)
        yield (max if is_most else min)(lowers), (min if is_least else max)(uppers)


def long_division(dividend: Any, divisor: Any) -> tuple[Any, Any]:
    """The terms that divide exactly, divided, and the rest, which may be negative or larger than the divisor."""
    some = dividend if type(dividend) is Dim else divisor
    if type(some) is not Dim:
        return divmod(dividend, divisor)
    rest, by = some._terms_of(dividend), some._terms_of(divisor)
    leading, whole = max(by), dict[Monomial, int]()
    while divisible := [
        m for m, c in rest.items() if not c % by[leading] and polynomials.without(m, leading) is not None
    ]:
        term = {polynomials.without(max(divisible), leading) or (): rest[max(divisible)] // by[leading]}
        whole, rest = polynomials.add(whole, term), polynomials.add(rest, polynomials.multiply(term, by), -1)
    return some.scope._size(whole), some.scope._size(rest)


def _divided(some: Dim, dividend: Any, divisor: Any) -> tuple[Any, Any]:
    """Long division takes out what divides exactly. Only the rest, if its bounds leave it open, is a new factor."""
    if divisor <= 0:
        return divmod(int(dividend), int(divisor))
    scope, (quotient, remainder) = some.scope, long_division(dividend, divisor)
    near = traced(remainder) // traced(divisor)
    if is_at_most(near * divisor, remainder) and is_at_most(remainder + 1, (near + 1) * divisor):
        return quotient + near, remainder - near * divisor
    if type(divisor) is not Dim:
        part = _floor_quotient(remainder, int(divisor))
        return quotient + part, remainder - part * divisor
    if divisor.lower < 1:  # so that it can be evaluated even where the guards fail
        bounds = 1, max(divisor.upper, 1)
        divisor = scope._apply("maximum", divisor, 1, *bounds)
    corners = [top // bottom for top in _range_of(remainder) for bottom in _range_of(divisor)]
    quotient += scope._apply("//", remainder, divisor, min(corners), max(corners))
    return quotient, scope._apply("%", remainder, divisor, 0, upper_bound(divisor) - 1)


def _floor_quotient(dividend: Dim, divisor: int) -> Any:
    """In lowest terms, so that the same quotient, reached in two ways, tends to be the same factor."""
    if dividend.terms[max(dividend.terms)] < 0:
        return -_floor_quotient(divisor - 1 - dividend, divisor)
    varying, scale, constant = dividend._parts
    common = math.gcd(scale, divisor)
    divisor //= common
    whole, constant = divmod(constant // common, divisor)
    dividend = varying * (scale // common) + constant
    return whole + dividend.scope._apply("//", dividend, divisor, dividend.lower // divisor, dividend.upper // divisor)


def _range_of(size: int) -> Sequence[int]:
    return lower_bound(size), upper_bound(size)


def _solution(size: Dim) -> dict[Dim, int] | None:
    """The latest symbol for which `size == 0` can be solved without dividing."""
    for symbol in reversed(size.scope.symbols):
        if coefficient := size.terms.get(max(symbol.terms)):
            solution, rest = long_division(symbol * coefficient - size, coefficient)
            if type(rest) is int and not rest and symbol not in symbols_in(solution):
                return {symbol: solution}
    return None


def _spelled(scope: SizeScope, number: int, names: Mapping[Dim, str]) -> str:
    operation, operands, *_ = scope.factors[number]
    if operation is None:
        return names.get(scope.symbols[operands[0]], f"s{operands[0]}")
    left, right = (each.spelled(names) if type(each) is Dim else each for each in operands)
    return f"{operation}({left}, {right})" if operation.isalpha() else f"(({left}) {operation} ({right}))"
