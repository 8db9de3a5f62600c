"""Turning deferred mode on and off."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rushlight._core.interpreters import thread, using
from rushlight._jit.deferred.recording import DeferredInterpreter
from rushlight._jit.deferred.runner import DeferredStats

_own = threading.local()


def own_deferral() -> DeferredInterpreter:
    """This thread's, which keeps its plans from one use of the mode to the next."""
    if not hasattr(_own, "deferral"):
        _own.deferral = DeferredInterpreter()
    return _own.deferral


@contextmanager
def deferred(enabled: bool = True) -> Iterator[DeferredStats]:
    """Record this thread's ops, and run them together when a value is needed. Those that recur are compiled.

    Results are eager mode's. It gives what the mode has done since it was turned on, and `enabled=False` turns it off.

    >>> import rushlight
    >>> with rushlight.deferred() as stats:
    ...     total = (rushlight.arange(4) * 2).sum()
    ...     print(total.item(), stats.flushes)
    12 1
    """
    deferral = own_deferral()
    if enabled and thread.deferral is None:
        deferral.runner.stats = DeferredStats()
    try:
        with using(deferral=deferral if enabled else None):
            yield deferral.runner.stats
    finally:
        deferral.flush()


def call_deferred(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function that cannot be replayed. It leaves nothing pending."""
    deferral = own_deferral()
    try:
        with using(deferral=deferral):
            return function(*args, **kwargs)
    finally:
        deferral.flush()
