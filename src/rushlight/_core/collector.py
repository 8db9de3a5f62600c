"""Keeping the objects of the tape and of the cache of calls from setting off Python's garbage collector.

The collector runs when a program has made some hundreds of objects more than it has freed. A tape has thousands, with
no cycle among them, and looking through them again and again would take as long as the ops do. So the threshold is
raised by what a tape has added to the count, for as long as it lives. The same goes for the calls that new sizes add
to the cache, which would bring on collections of the whole heap. Other objects set the collector off as before.
"""

from __future__ import annotations

import gc
import weakref
from typing import Any

STRIDE = 32
"""One in so many nodes or calls stands for those before it."""
_MOST_A_STRIDE = 32 * STRIDE  # objects
_MOST_SAMPLES = 768


class _Allowance:
    def __init__(self) -> None:
        self._samples: dict[weakref.ref[Any], int] = {}  # nodes, and the objects that each stands for
        self._total = self._count = self._least = 0
        self._own = self._raised = -1  # the program's threshold, and the one in its place

    def sample(self, node: Any) -> None:
        if len(self._samples) < _MOST_SAMPLES:
            count = gc.get_count()[0]
            added = self._samples[weakref.ref(node, self._freed)] = min(max(count - self._count, 0), _MOST_A_STRIDE)
            self._count = count
            self._set(self._total + added)

    def _freed(self, sample: weakref.ref[Any]) -> None:
        added = self._samples.pop(sample, 0)
        self._count -= added
        self._set(self._total - added)

    def collected(self, phase: str, details: Any) -> None:
        if self._samples:
            self._samples, self._count = {}, 0
            self._set(0)

    def hold(self, least: int) -> None:
        """Keep the threshold at least so high, until this is called again."""
        self._least = least
        self._set(self._total)

    def _set(self, total: int) -> None:
        raised, threshold = self._raised, gc.get_threshold()[0]
        if threshold != raised == self._raised:  # the program has set it, and no other thread came in between
            self._own = threshold
        self._total = total = max(total, 0) if self._samples else 0
        # Zero turns the collector off. The next stride's objects are allowed for in advance.
        self._raised = self._own and max(self._own + total + (_MOST_A_STRIDE if self._samples else 0), self._least)
        gc.set_threshold(self._raised)


allowance = _Allowance()
gc.callbacks.append(allowance.collected)
