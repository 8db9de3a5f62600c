"""What the rest of the process needs while a thread compiles. Any number of threads may do so at once."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Hashable, Iterator

from rushlight._core.collector import allowance
from rushlight._core.labels import Category, labelled
from rushlight._core.locking import lock

SWITCH_INTERVAL = 1e-4
"""A thread that has released the GIL, as every kernel does, waits this long to get it back from one that is planning.

At Python's usual 5 ms, a request of a hundred kernels would last as long as the compile.
"""
COLLECTION_THRESHOLD = 100_000
"""Planning makes many objects that live until it ends.

At Python's usual threshold they bring on full collections, which free none of them and stop every thread.
"""


def _switch_interval() -> int:
    """In whole microseconds, to which Python rounds it down."""
    return round(sys.getswitchinterval() * 1e6)


def _set_switch_interval(microseconds: int) -> None:
    sys.setswitchinterval((microseconds + 0.5) / 1e6)


class _Settings:
    """Those of Python's that have other values while any thread compiles."""

    _intervals: tuple[int, int] | None = None  # the program's own, and the one that has replaced it

    def begin(self) -> None:
        own = _switch_interval()
        self._intervals = own, min(own, round(SWITCH_INTERVAL * 1e6))
        _set_switch_interval(self._intervals[1])
        allowance.hold(COLLECTION_THRESHOLD)

    def end(self) -> None:
        intervals, self._intervals = self._intervals, None
        if intervals is not None and _switch_interval() == intervals[1]:  # unless the program has set it since
            _set_switch_interval(intervals[0])
        allowance.hold(0)


_settings = _Settings()
_threads: list[int] = []  # an entry for each context that is open
_entrance = threading.RLock()
_claims: dict[Hashable, object] = {}


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Around importing, planning, and all use of LLVM. A fork waits for it, so a child finds nothing half done."""
    thread, depth = threading.get_ident(), _threads.count(threading.get_ident())
    try:
        with _entrance:
            if not _threads:
                _settings.begin()
            _threads.append(thread)
        with labelled("rushlight::compile", category=Category.COMPILING):
            yield
    finally:
        with _entrance:
            if _threads.count(thread) > depth:  # unless Ctrl-C came first
                _threads.remove(thread)
            if not _threads:
                _settings.end()


def compiling_threads() -> set[int]:
    return set(_threads)


@contextlib.contextmanager
def claiming(work: Hashable) -> Iterator[bool]:
    """`compiling`, for work that one thread does for all. It gives False if another is at it: do without, meanwhile."""
    mine = object()
    with compiling():
        try:
            yield _claims.setdefault(work, mine) is mine
        finally:
            if _claims.get(work) is mine:
                del _claims[work]


def _before_fork() -> None:
    """A thread may compile under the global lock, or take it while it compiles, so the wait is without it."""
    while True:
        lock.acquire()
        _entrance.acquire()
        if set(_threads) <= {threading.get_ident()}:
            return
        _after_fork()
        time.sleep(0.001)


def _after_fork() -> None:
    _entrance.release()
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
