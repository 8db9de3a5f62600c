"""Keeping the objects of the tape and of the cache of calls from setting off Python's garbage collector.

The collector runs when a program has made some hundreds of objects more than it has freed. A tape has thousands, with
no cycle among them, and looking through them again and again would take as long as the ops do. So the threshold is
raised by what a tape has added to the count, for as long as it lives. The same goes for the calls that new sizes add
to the cache, which would bring on collections of the whole heap.

A tape that only a reference cycle keeps alive looks like any other, and may hold large tensors. So the nodes that are
allowed for are at most twice as many as a collection has found to be in use.
"""

from __future__ import annotations

import gc
import weakref
from typing import Any

STRIDE = 32
"""One in so many nodes or calls stands for those before it."""
_MOST_A_STRIDE = 32 * STRIDE  # objects
_FEWEST_NODES, _MOST_NODES = 4, 768  # samples


class _Allowance:
    def __init__(self) -> None:
        self._samples: dict[weakref.ref[Any], int] = {}  # nodes and calls, and the objects that each stands for
        self._nodes: set[weakref.ref[Any]] = set()  # among those
        self._most_nodes, self._nodes_before = _FEWEST_NODES, 0
        self._total = self._count = self._least = 0
        self._own = self._raised = -1  # the program's threshold, and the one in its place

    def sample_node(self, node: Any) -> None:
        if len(self._nodes) < self._most_nodes:
            self._nodes.add(self.sample(node))

    def sample(self, made: Any) -> weakref.ref[Any]:
        count, sample = gc.get_count()[0], weakref.ref(made, self._freed)
        added = self._samples[sample] = min(max(count - self._count, 0), _MOST_A_STRIDE)
        self._count = count
        self._set(self._total + added)
        return sample

    def _freed(self, sample: weakref.ref[Any]) -> None:
        self._nodes.discard(sample)
        added = self._samples.pop(sample, 0)
        self._count -= added
        self._set(self._total - added)

    def collected(self, phase: str, details: Any) -> None:
        alive = len(self._nodes)
        if phase == "start":
            self._nodes_before = alive
            return
        wanted = min(max(2 * alive, _FEWEST_NODES), _MOST_NODES)
        self._most_nodes = wanted if alive < self._nodes_before else max(wanted, self._most_nodes)
        if self._samples or self._count:
            self._samples, self._nodes, self._count = {}, set(), 0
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
