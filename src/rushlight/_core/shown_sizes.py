"""Running a user's code on sizes that vary, and taking those sizes back afterwards.

Inside the library a `Dim` hashes by identity, and `len` never gives one. Neither suits a user's code, which must not be
able to tell a `Dim` from an int without leaving a guard.
"""

from __future__ import annotations

import builtins
import math
import operator
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rushlight._core.location import PACKAGE_FOLDER
from rushlight._core.size_floats import SizeFloat, StandIn, fixing
from rushlight._core.sizes import Dim, SizeScope
from rushlight._core.tensor import Tensor

_builtin_len = builtins.len
_shown: list[SizeScope] = []  # on any thread
_lock = threading.RLock()


@contextmanager
def shown(scope: SizeScope) -> Iterator[None]:
    """A context for the user's code, in which hashing or printing a size fixes it, and `len(x)` does not.

    Float arithmetic gives a `SizeFloat`.
    """
    try:
        with _lock:
            _shown.append(scope)
            _switch(scope, True)
        yield
    finally:
        with _lock:
            _shown.remove(scope)
            _switch(scope, False)


def _switch(scope: SizeScope, is_shown: bool) -> None:
    """Both replacements cost time, so they are in place only while some scope is shown."""
    scope.is_shown = is_shown
    Dim.__hash__ = SizeFloat.__hash__ = _hash if _shown else object.__hash__  # type: ignore[method-assign, assignment]
    if builtins.len in (_builtin_len, length):
        builtins.len = length if _shown else _builtin_len


def length(value: Any, /) -> int:
    """`len`, which would make a plain int of a tensor's first size."""
    if type(value) is Tensor and value._layout.ndim:
        return value._layout.shape[0]
    return _builtin_len(value)


def _hash(number: StandIn) -> int:
    if number.scope.is_shown:
        frame: Any = sys._getframe(1)
        if frame.f_code.co_name == "__hash__" and frame.f_back:  # as a dataclass generates
            frame = frame.f_back
        if not frame.f_code.co_filename.startswith((PACKAGE_FOLDER, "<rushlight")):
            return hash(number.fixed())
    return object.__hash__(number)


def retire(scope: SizeScope) -> None:
    """Make each size of the scope the plain number that it was in the trace, wherever the user's code has left it.

    What is to go on varying must have moved to a `scope.copy()` by then.
    """
    for number in scope.numbers():
        object.__dict__["__class__"].__set__(number, RetiredSize if type(number.value) is int else RetiredFloat)
        number.__dict__ = {"value": number.value}


def _converting(*functions: Any) -> list[Any]:
    def method(function: Callable[..., Any]) -> Any:
        return lambda self, *more: function(self.value, *more)

    return list(map(method, functions))


class RetiredFloat(StandIn):
    """What is left of a `SizeFloat` after its call."""

    scope = SizeScope()  # which is never shown, so that arithmetic with it gives plain numbers

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def fixed(self) -> Any:
        return self.value

    __add__, __radd__ = fixing(operator.add)
    __sub__, __rsub__ = fixing(operator.sub)
    __mul__, __rmul__ = fixing(operator.mul)
    __truediv__, __rtruediv__ = fixing(operator.truediv)
    __floordiv__, __rfloordiv__ = fixing(operator.floordiv)
    __mod__, __rmod__ = fixing(operator.mod)
    __divmod__, __rdivmod__ = fixing(divmod)
    __pow__, __rpow__ = fixing(operator.pow)
    __eq__, __ne__ = fixing(operator.eq)[0], fixing(operator.ne)[0]
    __lt__, __gt__ = fixing(operator.lt)[0], fixing(operator.gt)[0]
    __le__, __ge__ = fixing(operator.le)[0], fixing(operator.ge)[0]
    __hash__, __repr__, __bool__, __int__ = _converting(hash, repr, bool, int)
    __pos__, __neg__, __abs__, __round__ = _converting(operator.pos, operator.neg, abs, round)
    __floor__, __ceil__, __trunc__ = _converting(math.floor, math.ceil, math.trunc)


class RetiredSize(RetiredFloat):
    """What is left of a `Dim` after its call."""

    __and__, __rand__ = fixing(operator.and_)
    __or__, __ror__ = fixing(operator.or_)
    __xor__, __rxor__ = fixing(operator.xor)
    __lshift__, __rlshift__ = fixing(operator.lshift)
    __rshift__, __rrshift__ = fixing(operator.rshift)
    __index__, __invert__ = _converting(int, operator.invert)
