"""Deferred mode for the rest of a process, where no `with` block can enclose the program."""

from __future__ import annotations

import atexit
import contextlib
import threading

from rushlight._core.interpreters import thread
from rushlight._jit.deferred.clocks import watch_clocks
from rushlight._jit.deferred.mode import deferred


def defer_until_exit() -> None:
    """Only on the main thread, and not if the program has set the mode itself: its block would undo this one."""
    if threading.current_thread() is threading.main_thread() and "deferral" not in vars(thread):
        watch_clocks()
        block = contextlib.ExitStack()
        block.enter_context(deferred())
        atexit.register(block.close)
