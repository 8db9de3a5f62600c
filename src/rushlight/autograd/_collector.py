"""Keeping the tape's objects from setting off Python's garbage collector.

The collector runs when a program has made some hundreds of objects more than it has freed. A tape has thousands, with
no cycle among them, and looking through them again and again would take as long as the ops do. So the threshold is
raised by what a tape has added to the count, for as long as it lives. Other objects set the collector off as before.
"""

from __future__ import annotations

import gc
import weakref
from typing import Any

STRIDE = 32
"""One in so many nodes stands for those before it."""
_MOST_A_STRIDE = 24 * STRIDE  # objects
_MOST_SAMPLES = 512


class _Allowance:
    def __init__(self) -> None:
        self._samples: dict[weakref.ref[Any], int] = {}  # nodes, and the objects that each stands for
        self._total = self._count = 0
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

    def _set(self, total: int) -> None:
        threshold = gc.get_threshold()[0]
        if threshold != self._raised:
            self._own = threshold
        self._total = total = max(total, 0) if self._samples else 0
        # Zero turns the collector off. The next stride's objects are allowed for in advance.
        self._raised = self._own and self._own + total + (_MOST_A_STRIDE if self._samples else 0)
        gc.set_threshold(self._raised)


allowance = _Allowance()
gc.callbacks.append(allowance.collected)
