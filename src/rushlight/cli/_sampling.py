"""A thread that looks at what the others are doing, up to a hundred times a second."""

from __future__ import annotations

import _thread  # so that the program finds no extra thread in `threading`
import contextlib
import ctypes
import os
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, chain, count, repeat, takewhile, tee
from operator import attrgetter, call, itemgetter
from time import perf_counter, thread_time
from types import CodeType
from typing import Any

from rushlight._backends.compiling import SWITCH_INTERVAL

Stack = list[tuple[CodeType, int, int | None]]
"""For each frame, from the innermost: its code, the offset of its instruction, and its line."""

_SAMPLES, _PERIODS = 250, (0.01, 0.1)  # the period is such a part of the time so far, within these bounds
_MOST_LOAD = 1 / 60  # of a processor
_EXPENSIVE = 5e-4  # seconds. Waiting for the GIL spins, for a whole time slice if its holder is not running.
_SHORTENED_IF_SHARED = 0.05  # of the time
_AT_ONCE = 1.5e-6  # which Python rounds down to its least switch interval
_SET_TIMER_SLACK = 29


class Sampler:
    """It calls `note` with each thread's stack and the seconds that they stand for, which add up to all that pass.

    A thread that simply waits for the GIL gets it where another lets go, and so would see only kernels. This one
    shortens the switch interval while it sleeps, so that the holder must stop wherever it happens to be. Threads
    that share the GIL would keep interrupting each other, so if `note` gives True for that, it does so only briefly.
    """

    def __init__(self, note: Callable[[Mapping[int, Stack], float], bool]) -> None:
        self._note, self._random = note, random.Random(0)
        self._going, self._running, self._pausing = (_thread.allocate_lock() for _ in range(3))
        self._started = self._noted_until = perf_counter()
        self._is_over = False
        self._begin()
        if hasattr(os, "register_at_fork"):  # a child must not inherit the short interval, nor Python warn of a thread
            os.register_at_fork(before=self._pause, after_in_parent=self._resume, after_in_child=self._end)

    def stop(self) -> None:
        self._pause()
        self._end()

    def _begin(self) -> None:
        self._going.acquire(blocking=False)
        self._running.acquire(blocking=False)
        _thread.start_new_thread(self._run, ())

    def _pause(self) -> None:
        self._pausing.acquire()
        if not self._is_over:
            self._going.release()
            self._running.acquire()

    def _resume(self) -> None:
        if not self._is_over:
            self._begin()
        self._pausing.release()

    def _end(self) -> None:
        self._is_over = True
        self._pausing.release()

    def _run(self) -> None:
        try:
            move_aside = _prepare_thread()
            is_shared, stacks = False, dict[int, Stack]()
            for samples in count(1):
                period = min(max((perf_counter() - self._started) / _SAMPLES, _PERIODS[0]), _PERIODS[1])
                period = max(period, (spent := thread_time()) / samples / _MOST_LOAD)
                if is_shared:
                    self._slept(period)
                is_going = self._slept_urgently(period * (_SHORTENED_IF_SHARED if is_shared else 1))
                stacks = dict(_stacks()) if is_going or not stacks else stacks
                stacks.pop(_thread.get_ident(), None)
                since, self._noted_until = self._noted_until, perf_counter()
                is_shared = self._note(stacks, self._noted_until - since)
                if not is_going:
                    break
                if thread_time() - spent > _EXPENSIVE:
                    move_aside()
        finally:
            self._running.release()

    def _slept(self, seconds: float) -> bool:
        """For about so long, so as not to keep in step with a loop. False if it is time to stop."""
        if is_told := self._going.acquire(timeout=seconds * self._random.uniform(0.5, 1.5)):
            self._going.release()
        return not is_told

    def _slept_urgently(self, seconds: float) -> bool:
        interval = sys.getswitchinterval()
        if is_long := interval > 1.5 * SWITCH_INTERVAL:  # and not one that a compile has set, and will set back
            sys.setswitchinterval(_AT_ONCE)
        is_going = self._slept(seconds)
        if is_long and sys.getswitchinterval() < _AT_ONCE:
            sys.setswitchinterval(interval + 0.5e-6)
        return is_going


def _prepare_thread() -> Callable[[], None]:
    """On Linux, end the 50 us of slack in each wait. Gives a function that leaves this processor to the others."""
    if sys.platform != "linux":
        return lambda: None
    library, allowed = ctypes.PyDLL(None), os.sched_getaffinity(0)
    library.prctl(_SET_TIMER_SLACK, *map(ctypes.c_ulong, (1, 0, 0, 0)))

    def move_aside() -> None:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, allowed - {library.sched_getcpu()} or allowed)

    return move_aside


def _stacks() -> Iterator[tuple[int, Stack]]:
    """By thread. It runs no Python while it is consumed, so no other thread runs while it holds a frame.

    A frame that outlived its call would keep tensors alive, and so change what deferred mode computes.
    """
    threads, frames = tee(chain.from_iterable(map(dict.items, map(call, [sys._current_frames]))))
    steps: Any = map(chain, zip(map(itemgetter(1), frames)), repeat(repeat("f_back")))
    callers: Any = map(takewhile, repeat(bool), map(accumulate, steps, repeat(getattr)))
    places: Any = map(map, repeat(attrgetter("f_code", "f_lasti", "f_lineno")), callers)
    return zip(map(itemgetter(0), threads), map(list, places), strict=True)
