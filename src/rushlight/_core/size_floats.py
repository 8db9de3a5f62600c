"""Floats that are computed from sizes, such as `n ** 0.5`, which element-wise ops take without fixing the sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

Operation = Callable[[Any, Any], Any]


def fixing(operation: Operation) -> tuple[Any, Any]:
    """An operator and its reflection that need the number itself, unless they are with a tensor."""

    def forward(self: StandIn, other: Any) -> Any:
        return NotImplemented if hasattr(other, "_layout") else operation(self.fixed(), other)

    return forward, lambda self, other: operation(other, self.fixed())


def floating(operation: Operation) -> tuple[Any, Any]:
    """An operator and its reflection whose result is a float."""
    return lambda self, other: computed(operation, self, other), lambda self, other: computed(operation, other, self)


class StandIn:
    """Stands for a Python number that depends on sizes. All that it cannot follow gets the number, and fixes them."""

    scope: Any
    value: Any  # in the trace
    lower: Any
    upper: Any

    def fixed(self) -> Any:
        """The number. Guards hold it to its value."""
        raise NotImplementedError

    def __float__(self) -> float:
        return float(self.fixed())

    def __complex__(self) -> complex:
        return complex(self.fixed())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fixed(), dtype)

    # NumPy lets a Python number take an array's dtype, which it would not do for what `__array__` gives.

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return self.__array_function__(getattr(ufunc, method), (), inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return function(*_all_plain(args), **{name: _all_plain(each) for name, each in kwargs.items()})

    def __format__(self, specification: str) -> str:
        return format(self.fixed(), specification) if specification else repr(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__class__, (self.fixed(),)

    def __copy__(self, memo: Any = None) -> Any:
        return self

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return getattr(self.fixed(), name)

    def __pos__(self) -> Any:
        return self

    @property
    def real(self) -> Any:
        return self


def _comparing(relation: Operation) -> Any:
    def compare(self: SizeFloat, other: Any) -> Any:
        if type(other) in (int, float) and not self.lower <= other <= self.upper:
            return relation(self.value, other)
        return fixing(relation)[0](self, other)

    return compare


class SizeFloat(StandIn):
    """An `operation` on two `operands`, each a size, a `SizeFloat` or a plain number."""

    __hash__ = object.__hash__
    imag = 0.0

    def __init__(self, operation: Operation, operands: tuple[Any, Any], lower: float, upper: float) -> None:
        self.operation, self.operands, self.lower, self.upper = operation, operands, lower, upper
        self.scope = next(each.scope for each in operands if isinstance(each, StandIn))
        self.scope.floats.append(self)
        self.value = operation(*[each.value if isinstance(each, StandIn) else each for each in operands])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def fixed(self) -> float:
        return self.operation(*map(_plain, self.operands))

    def __repr__(self) -> str:
        return repr(self.fixed()) if self.scope.is_shown else f"{self.operation.__name__}{self.operands}"

    __add__, __radd__ = floating(operator.add)
    __sub__, __rsub__ = floating(operator.sub)
    __mul__, __rmul__ = floating(operator.mul)
    __truediv__, __rtruediv__ = floating(operator.truediv)
    __pow__, __rpow__ = floating(operator.pow)
    __floordiv__, __rfloordiv__ = fixing(operator.floordiv)
    __mod__, __rmod__ = fixing(operator.mod)
    __divmod__, __rdivmod__ = fixing(divmod)
    __eq__, __ne__ = _comparing(operator.eq), _comparing(operator.ne)
    __lt__, __le__, __gt__, __ge__ = map(_comparing, (operator.lt, operator.le, operator.gt, operator.ge))

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self.lower > 0 else abs(self.fixed())

    def __bool__(self) -> bool:
        return self != 0

    def __floor__(self) -> int:
        return operator.floordiv(*self.operands) if self._is_ratio else math.floor(self.fixed())

    def __ceil__(self) -> int:
        return -(-self.operands[0] // self.operands[1]) if self._is_ratio else math.ceil(self.fixed())

    def __int__(self) -> int:
        return int(self.fixed())

    __trunc__ = __int__

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.fixed(), digits)

    @property
    def _is_ratio(self) -> bool:
        """Whether it is a quotient of ints that are too small for it to be rounded to a whole number."""
        are_small = (isinstance(each, int) and max(map(abs, _range_of(each))) < 1 << 52 for each in self.operands)
        return self.operation is operator.truediv and all(are_small)


def computed(operation: Operation, left: Any, right: Any) -> Any:
    """A float of two numbers. It stays symbolic if users see the sizes, and no size can make Python raise."""
    if hasattr(right, "_layout"):
        return NotImplemented
    follows = (each.scope.has_floats if isinstance(each, StandIn) else type(each) in _PLAIN for each in (left, right))
    if all(follows) and (corners := _corners(operation, left, right)):
        return SizeFloat(operation, (left, right), min(corners), max(corners))
    return operation(_plain(left), _plain(right))


_PLAIN = (int, bool, float)


def _corners(operation: Operation, left: Any, right: Any) -> list[float] | None:
    """The results at the operands' bounds, between which all lie, since it is monotonic in each operand."""
    if operation is operator.pow and isinstance(left, int) and isinstance(right, int) and max(_range_of(right)) >= 0:
        return None  # an int, which at the bounds may take minutes to compute
    lefts = _positive_range(left) if operation is operator.pow else _range_of(left)
    rights = _positive_range(right) if operation is operator.truediv else _range_of(right)
    try:
        corners = [operation(first, second) for first in lefts for second in rights]
    except OverflowError:
        return None
    return corners if all(type(each) is float and math.isfinite(each) for each in corners) else None


def _range_of(number: Any) -> tuple[float, ...]:
    return (number.lower, number.upper) if isinstance(number, StandIn) else (number,)


def _positive_range(number: Any) -> tuple[float, ...]:
    """Empty unless the number is positive, which a size may need a guard for."""
    if not number > 0:
        return ()
    if isinstance(number, int):
        return tuple([max(each, 1) for each in _range_of(number)])
    return _range_of(number) if min(_range_of(number)) > 0 else ()


def _plain(number: Any) -> Any:
    return number.fixed() if isinstance(number, StandIn) else number


def _all_plain(tree: Any) -> Any:
    if isinstance(tree, (tuple, list)):
        return (tuple if isinstance(tree, tuple) else list)(map(_all_plain, tree))
    return _plain(tree)
