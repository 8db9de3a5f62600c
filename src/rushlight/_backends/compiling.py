"""What the rest of the process needs while a thread compiles. Any number of threads may do so at once."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from rushlight._core.locking import lock

SWITCH_INTERVAL = 1e-4
"""A thread that has released the GIL, as every kernel does, waits this long to get it back from one that is planning.

At Python's usual 5 ms, a request of a hundred kernels would last as long as the compile.
"""

_threads: list[int] = []  # an entry for each context that is open
_entrance = threading.RLock()
_intervals = (0.0, 0.0)  # the program's own, and the one that has replaced it


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Around importing, planning, and all use of LLVM. A fork waits for it, so a child finds nothing half done."""
    thread, depth = threading.get_ident(), _threads.count(threading.get_ident())
    try:
        with _entrance:
            if not _threads:
                _shorten_turns()
            _threads.append(thread)
        yield
    finally:
        with _entrance:
            if _threads.count(thread) > depth:  # unless Ctrl-C came first
                _threads.remove(thread)
            if not _threads:
                _restore_turns()


def _shorten_turns() -> None:
    global _intervals
    own = sys.getswitchinterval()
    sys.setswitchinterval(min(own, SWITCH_INTERVAL))
    _intervals = own, sys.getswitchinterval()


def _restore_turns() -> None:
    own, shortened = _intervals
    if sys.getswitchinterval() == shortened:  # unless the program has set it since
        sys.setswitchinterval(own + 1e-7)  # it is kept in whole microseconds, rounded down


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
