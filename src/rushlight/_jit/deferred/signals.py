"""Keeping signal handlers out of the middle of a flush."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at seven times the cost
from types import FrameType
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGUSR1", "SIGUSR2")
_SIGNALS = [getattr(_signal, name) for name in _NAMES if hasattr(_signal, name)]


class HeldSignals:
    """Python's signal handlers run after this context and not within it, unless Ctrl-C is pressed twice.

    The script has gone past the pending ops, so a handler must find them all done, whether it raises or saves a model.
    Nor may its own ops end up in a graph that is being traced.
    """

    __slots__ = ("_arrived", "_handlers")

    def __enter__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._arrived: dict[int, FrameType | None] = {}
        try:
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _signal.signal(number, self._hold)
        except ValueError:  # this is not the main thread, where alone handlers run
            self._handlers.clear()
        except BaseException:
            self.__exit__()
            raise

    def _hold(self, number: int, frame: FrameType | None) -> None:
        if number == _signal.SIGINT and number in self._arrived:
            self._handlers[number](number, self._arrived.pop(number))
        else:
            self._arrived[number] = frame

    def __exit__(self, *raised: object) -> None:
        for number, handler in reversed(self._handlers.items()):
            _signal.signal(number, handler)
        for number, frame in self._arrived.items():
            self._handlers[number](number, frame)
