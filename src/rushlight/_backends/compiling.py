"""What the rest of the process needs while a thread compiles. Any number of threads may do so at once."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator

from rushlight._core.collector import allowance
from rushlight._core.locking import lock

SWITCH_INTERVAL = 1e-4
"""A thread that has released the GIL, as every kernel does, waits this long to get it back from one that is planning.

At Python's usual 5 ms, a request of a hundred kernels would last as long as the compile.
"""
COLLECTION_THRESHOLD = 100_000
"""Planning makes many objects that live until it ends.

At Python's usual threshold they bring on full collections, which free none of them and stop every thread.
"""


class _Override:
    """A setting of Python's that has another value for a while."""

    def __init__(self, read: Callable[[], float], write: Callable[..., None], change: Callable[[float], float]) -> None:
        self._read, self._write, self._change = read, write, change
        self._values: tuple[float, float] | None = None  # the program's own, and the one that has replaced it

    def begin(self) -> None:
        own = self._read()
        self._values = own, self._change(own)
        self._write(self._values[1])

    def end(self) -> None:
        values, self._values = self._values, None
        if values is not None and self._read() == values[1]:  # unless the program has set it since
            self._write(values[0])


_switching = _Override(  # in whole microseconds, to which Python rounds it down
    lambda: round(sys.getswitchinterval() * 1e6),
    lambda microseconds: sys.setswitchinterval((microseconds + 0.5) / 1e6),
    lambda own: min(own, round(SWITCH_INTERVAL * 1e6)),
)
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
                _switching.begin()
                allowance.hold(COLLECTION_THRESHOLD)
            _threads.append(thread)
        yield
    finally:
        with _entrance:
            if _threads.count(thread) > depth:  # unless Ctrl-C came first
                _threads.remove(thread)
            if not _threads:
                _switching.end()
                allowance.hold(0)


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
