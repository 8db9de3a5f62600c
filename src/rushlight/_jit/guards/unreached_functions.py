"""Finding the functions that ran though nothing guarded leads to them, as when the engine keeps them in a registry."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterable
from types import CodeType, FunctionType
from typing import Any

from rushlight._jit.guards.executed import Executed


class UnreachedFunctions:
    """Frames do not tell which function they run, so these are found on the heap, once for each piece of code."""

    def __init__(self) -> None:
        self._functions: dict[CodeType, weakref.WeakSet[FunctionType]] = {}

    def of(self, executed: Executed, reached: Iterable[Any]) -> list[FunctionType]:
        codes = [each.code for each in executed.by_code.values()]
        made_within = {constant for code in codes for constant in code.co_consts if type(constant) is CodeType}
        missed = {code for code in codes if code.co_freevars} | {each.code for each in executed.user_code}
        missed -= made_within | {each.__code__ for each in reached if type(each) is FunctionType}
        if unknown := missed - self._functions.keys():
            self._functions |= {code: weakref.WeakSet() for code in unknown}
            for each in gc.get_referrers(*unknown):
                if type(each) is FunctionType and each.__code__ in unknown:
                    self._functions[each.__code__].add(each)
        return [function for code in missed for function in self._functions[code]]
