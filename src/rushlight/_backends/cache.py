"""Keeping executables, and limiting how often new ones are compiled."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

from rushlight._backends.compiling import claiming
from rushlight._backends.protocol import Evaluator
from rushlight._core.locking import lock

_T = TypeVar("_T")

MOST_EXECUTABLES = 64

# What compiling is taken to cost. No clock is read, so a seeded run compiles at the same step every time.
SECONDS_PER_COMPILE = 0.1
SECONDS_PER_OP = 5e-4


class StillCompiling(Exception):
    """Another thread is compiling what was asked for. This one should run the ops in another way meanwhile."""


class ExecutableCache(Generic[_T]):
    """The most recently used executables, each within whatever its owner needs to run it.

    A compiled function, a session and deferred mode each own one, so that executables are freed with their owner. It
    empties itself when an evaluator or a kernel is registered or removed.
    """

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._entries: collections.OrderedDict[Hashable, _T] = collections.OrderedDict()
        self._revision = Evaluator._revision

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._entries))

    def get(self, key: Hashable) -> _T | None:
        if self._revision != Evaluator._revision:
            self.clear()
        if (entry := self._entries.get(key)) is not None:
            try:  # noqa: SIM105
                self._entries.move_to_end(key)
            except KeyError:  # another thread has just evicted it
                pass
        return entry

    def put(self, key: Hashable, entry: _T) -> _T:
        """Add what was compiled since the last `get`."""
        self._entries[key] = entry
        if len(self._entries) > (self._limit or MOST_EXECUTABLES):
            self._entries.popitem(last=False)
        return entry

    def get_or_compile(self, key: Hashable, compile: Callable[[], _T]) -> _T:
        """It does its own locking, and holds no lock while it compiles. It raises `StillCompiling` and never waits."""
        with lock:
            if (entry := self.get(key)) is not None:
                return entry
        with claiming((self, key)) as is_mine:
            with lock:
                entry, revision = self.get(key), self._revision
            if entry is not None:
                return entry
            if not is_mine:
                raise StillCompiling
            entry = compile()
            with lock:
                return self.put(key, entry) if revision == self._revision else entry

    def clear(self) -> None:
        self._revision = Evaluator._revision
        self._entries.clear()


class Throttle:
    """Tracing and compiling add to a debt, in seconds, and running pays it off. They stop while it is over `limit`."""

    __slots__ = ("_limit", "debt")

    def __init__(self, limit: float) -> None:
        self._limit, self.debt = limit, 0.0

    @property
    def is_open(self) -> bool:
        return self.debt <= self._limit

    def charge(self, seconds: float) -> None:
        self.debt += seconds

    def credit(self, seconds: float) -> None:
        self.debt = max(self.debt - seconds, 0.0)


def compile_seconds(ops: int) -> float:
    return SECONDS_PER_COMPILE + ops * SECONDS_PER_OP
