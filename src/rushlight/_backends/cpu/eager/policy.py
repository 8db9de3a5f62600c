"""When a call runs as machine code. No clock and no file has a say, so a seeded run repeats.

Code that gives NumPy's bits is compiled once NumPy has done as much work as compiling takes. Any other would change a
result's last bits in mid-run, so it serves a heavy call from the first time on, and a light one never. The exception
is a thread that defers or traces. There a whole graph will soon take over, and change the bits anyway.
"""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any

from rushlight._backends.cpu.eager.signatures import Signature
from rushlight._backends.cpu.eager.specialization import Specialization
from rushlight._core.interpreters import precedes_graph
from rushlight._core.layout import Shape
from rushlight._core.op import Function
from rushlight._core.threads import get_num_threads

COMPILE_WORK = 1 << 26
"""About as long as compiling takes."""
LOADING_WORK = 1 << 30
"""The same for loading the compiler."""
_SHARE_BEFORE_GRAPH = 1 / 8
"""What a call counts for if a whole graph is likely to make its code useless."""
MOST_UNPAID = 64
"""Operands alike in their sizes get so many compiles in advance. Only attributes that keep changing need more."""


class _Total:
    amount = 0.0


class _TotalOfThread(threading.local):
    amount = 0.0


_waiting_for_compiler = _Total()


@functools.lru_cache(maxsize=4096)
def _unpaid_compiles(function: Function, operands: Signature) -> _Total:
    return _Total()


class Family:
    """The calls of a function that have one signature, and the code that has been made for them."""

    def __init__(self, function: Function, signature: Signature, written: int, is_exact: bool, is_urgent: bool) -> None:
        self._specialize = functools.partial(Specialization, function, signature, written=written)
        self._made: list[Specialization] = []
        self._is_exact, self._is_urgent = is_exact, is_urgent
        self._work: Any = _Total() if is_exact else _TotalOfThread()  # how threads interleave must change no bit
        self._unpaid = _unpaid_compiles(function, signature.without_attributes())

    def is_due(self, work: float) -> bool:
        """Count a call, and tell whether it is to run as machine code."""
        total = self._work
        total.amount += work * _SHARE_BEFORE_GRAPH if precedes_graph() else work
        return total.amount >= COMPILE_WORK or self._cannot_wait()

    def _cannot_wait(self) -> bool:
        return not self._is_exact and (self._is_urgent or not precedes_graph())

    def code_for(self, sizes: Shape, work: float) -> Specialization | None:
        """None if there is none yet, and too much has been compiled."""
        if (found := self.serving(sizes)) is not None:
            return found
        if self._is_exact and "llvmlite" not in sys.modules:
            _waiting_for_compiler.amount += work if get_num_threads() > 1 else work / 4  # the gain is mostly threads'
            if _waiting_for_compiler.amount < LOADING_WORK:
                return None
        if self._work.amount < COMPILE_WORK * (len(self._made) + 1):
            if not self._cannot_wait() or self._unpaid.amount >= MOST_UNPAID:
                return None
            self._unpaid.amount += 1
        return self.specialized(sizes)

    def serving(self, sizes: Shape) -> Specialization | None:
        for each in self._made:
            if each.serves(*sizes):
                return each
        return None

    def specialized(self, sizes: Shape) -> Specialization:
        self._made.append(made := self._specialize(sizes))
        return made


family_of = functools.lru_cache(maxsize=4096)(Family)
