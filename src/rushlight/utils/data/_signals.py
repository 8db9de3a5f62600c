"""Keeping the script's signal handlers out of workers, where one would save a stale copy of the model.

Signals are blocked from a worker's birth until its handlers have been replaced.
"""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator

# These come from a process's own timers and faults, so a dataset may rely on their handlers.
_OWN = ("SIGALRM", "SIGVTALRM", "SIGPROF", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL")
FROM_OUTSIDE = signal.valid_signals() - {getattr(signal, name, None) for name in _OWN}
CAN_BLOCK = hasattr(signal, "pthread_sigmask")


@contextlib.contextmanager
def blocked() -> Iterator[None]:
    """A context whose forks start with signals blocked."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, FROM_OUTSIDE)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def drop_handlers() -> None:
    """SIGTERM ends a worker. Ctrl-C, and whatever else the script handles, is the script's to act on."""
    signal.set_wakeup_fd(-1)  # through which the parent's event loop would hear of this process's signals
    for number in FROM_OUTSIDE:
        if callable(signal.getsignal(number)):
            # Unlike SIG_IGN, a handler is not passed on to the programs that a dataset starts.
            signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if CAN_BLOCK:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, FROM_OUTSIDE)
