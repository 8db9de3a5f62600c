"""Turning deferred mode on and off."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rushlight._core.interpreters import thread, using
from rushlight._jit.deferred.recording import Recorder
from rushlight._jit.deferred.stats import DeferredStats

_own = threading.local()


def own_deferral() -> Recorder:
    """This thread's."""
    if not hasattr(_own, "deferral"):
        _own.deferral = Recorder()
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
    if enabled:
        deferral.pace.end_grace()
    if enabled and thread.deferral is None:
        deferral.stats = DeferredStats()
    try:
        with using(deferral=deferral if enabled else None):
            yield deferral.stats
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
