"""Keeping signal handlers out of the middle of a flush."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at seven times the cost
import contextlib
import itertools
from types import FrameType
from typing import Any

_SIGNALS = sorted(_signal.valid_signals())


class HeldSignals:
    """Python's signal handlers run after this context and not within it.

    The script has gone past the pending ops, so a handler must find them all done, whether it raises or saves a model.
    Nor may its own ops end up in a graph that is being traced.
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
