"""Deferred mode for a whole process, where no `with` block can enclose the program."""

from __future__ import annotations

import atexit

from rushlight._core.interpreters import Deferral, defer_new_threads, thread
from rushlight._jit.deferred.clocks import watch_clocks
from rushlight._jit.deferred.handoffs import watch_handoffs
from rushlight._jit.deferred.mode import own_deferral
from rushlight._jit.deferred.stats import DeferredStats


def defer_every_thread() -> DeferredStats:
    """This one, and those that have run no op yet. They add to the same stats."""

    def deferral() -> Deferral:
        own = own_deferral()
        own.stats = stats
        own.pace.begin_with_grace()
        return own

    stats = DeferredStats()
    watch_clocks()
    watch_handoffs()
    defer_new_threads(deferral)
    thread.deferral = deferral()
    return stats


def stop_deferring() -> None:
    """On this thread, and leave nothing of its own pending."""
    thread.deferral = None
    own_deferral().flush()


def defer_until_exit() -> None:
    """Not if the program has set the mode itself, since its block would undo this."""
    if "deferral" not in vars(thread):
        defer_every_thread()
        atexit.register(stop_deferring)
