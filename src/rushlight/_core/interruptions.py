"""Keeping signal handlers and finalizers, which may run between any two lines, out of a flush, a trace or a sweep."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at seven times the cost
import _thread
import contextlib
import functools
import gc
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from rushlight._core.collector import Callback
from rushlight._core.interpreters import thread

_SIGNALS = sorted(_signal.valid_signals())
_OLDEST_GENERATION = 2


class HeldSignals:
    """Python's signal handlers run after this context and not within it.

    The script has gone past the pending ops, so a handler must find them all done, whether it raises or saves a model.
    """

    __slots__ = ("_arrived", "_handlers")

    def __enter__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._arrived: list[tuple[int, FrameType | None]] = []
        try:
            for number in itertools.compress(_SIGNALS, map(callable, map(_signal.getsignal, _SIGNALS))):
                self._handlers[number] = _signal.getsignal(number)
                _signal.signal(number, self._hold)
        except ValueError:  # this is not the main thread, where alone handlers run
            self._handlers.clear()
        except BaseException:
            self.__exit__()
            raise

    def _hold(self, number: int, frame: FrameType | None) -> None:
        self._arrived.append((number, frame))

    def __exit__(self, *raised: object) -> None:
        for number, handler in reversed(self._handlers.items()):
            _signal.signal(number, handler)
        if self._arrived:
            with contextlib.ExitStack() as handling:  # so that one which raises does not silence the rest
                for number, frame in reversed(self._arrived):
                    handling.callback(self._handlers[number], number, frame)


_tracing: list[int] = []  # a thread for each `tracing_unasked` that is open
_set_aside: list[Any] = []  # the tracer of the thread that is collecting garbage, of which there is only one


@contextlib.contextmanager
def tracing_unasked() -> Iterator[None]:
    """Around a trace that the program knows nothing of, and around whatever catches that trace's errors.

    The ops of a handler or a finalizer must not end up in the graph, nor a handler's error pass for the trace's own.
    """
    with HeldSignals():
        _tracing.append(threading.get_ident())
        _callback.switch(True)
        try:
            yield
        finally:
            _tracing.remove(threading.get_ident())
            if not _tracing:
                _callback.switch(False)
                if _tracing:  # another thread has just begun
                    _callback.switch(True)


def _around_finalizers(phase: str, details: Any) -> None:
    if phase == "stop" and _set_aside:
        thread.tracer = _set_aside.pop()
    elif phase == "start" and _tracing and threading.get_ident() in _tracing:
        _set_aside.append(thread.tracer)
        thread.tracer = None


_callback = Callback(_around_finalizers)


class _LateCtrlC:
    """Dropping it interrupts the program, and runs no Python code that could get the exception."""

    __del__ = staticmethod(_thread.interrupt_main)


class BeforeFullCollections:
    """Has the collector call a function, and passes on a Ctrl-C in it, which Python would drop from a callback.

    The callback is `setattr` on this object. So as a collection ends, it runs no Python code and only replaces `stop`.
    """

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._callback = functools.partial(setattr, self)
        self.stop: object = None

    def install(self) -> None:
        if self._callback not in gc.callbacks:
            gc.callbacks.append(self._callback)

    def _start(self, details: dict[str, int]) -> None:
        try:
            if details["generation"] == _OLDEST_GENERATION and not sys.is_finalizing():
                self._function()
        except KeyboardInterrupt:
            self.stop = _LateCtrlC()

    start = property(fset=_start)
