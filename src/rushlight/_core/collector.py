"""Keeping the objects of the tape and of the cache of calls from setting off Python's garbage collector.

The collector runs when a program has made some hundreds of objects more than it has freed. A tape has thousands, with
no cycle among them, and looking through them again and again would take as long as the ops do. So the threshold is
raised by what a tape has added to the count, for as long as it lives. The same goes for the calls that new sizes add
to the cache, which would bring on collections of the whole heap.

A tape that only a reference cycle keeps alive looks like any other, and may hold large tensors. So the nodes that are
allowed for are few at first, and double with each collection that finds them in use.
"""

from __future__ import annotations

import collections
import functools
import gc
import operator
import weakref
from collections.abc import Callable
from typing import Any

STRIDE = 32
"""One in so many nodes or calls stands for those before it."""
_MOST_A_STRIDE = 32 * STRIDE  # objects
_FEWEST_NODES, _MOST_NODES = 4, 768  # samples


class Callback:
    """One of the collector's that is off unless it is needed.

    A signal that arrives during a collection is handled in the callbacks after it, where Python drops any exception.
    """

    def __init__(self, function: Callable[[str, Any], None]) -> None:
        self._function = function
        self._nothing = functools.partial(operator.is_)  # a function in C, which is this callback's own

    def switch(self, is_on: bool) -> None:
        """It keeps its place in the list, which the collector may be going through."""
        wanted: Any = self._function if is_on else self._nothing
        for position, listed in enumerate(gc.callbacks):
            if listed is self._function or listed is self._nothing:
                gc.callbacks[position] = wanted
                return
        gc.callbacks.append(wanted)


def _objects_collected() -> int:
    return sum([generation["collected"] for generation in gc.get_stats()])


class _Allowance:
    """It runs no Python code when a node is freed or a collection ends; see `Callback`."""

    def __init__(self) -> None:
        self._samples: dict[weakref.ref[Any], int] = {}  # nodes and calls, and the objects that each stands for
        self._nodes: set[weakref.ref[Any]] = set()  # among those
        self._freed: collections.deque[weakref.ref[Any]] = collections.deque()
        self._most_nodes = _FEWEST_NODES
        self._before_collection: tuple[int, int] | None = None  # its nodes, and a count that shows them to be garbage
        self._total = self._count = self._least = 0
        self._own = self._raised = -1  # the program's threshold, and the one in its place
        self._callback = Callback(self._end)

    def sample_node(self, node: Any) -> None:
        if (before := self._before_collection) is not None:
            self._before_collection, were_garbage = None, _objects_collected() > before[1]
            wanted = min(max(2 * before[0], self._most_nodes), _MOST_NODES)
            self._most_nodes = _FEWEST_NODES if were_garbage else wanted
        self._forget_freed()
        if len(self._nodes) < self._most_nodes:
            self._nodes.add(self.sample(node))

    def sample(self, made: Any) -> weakref.ref[Any]:
        self._forget_freed()
        if not self._samples:
            self._callback.switch(True)
        count, sample = gc.get_count()[0], weakref.ref(made, self._freed.append)
        added = self._samples[sample] = min(max(count - self._count, 0), _MOST_A_STRIDE)
        self._count = count
        self._set(self._total + added)
        return sample

    def _forget_freed(self) -> None:
        while self._freed:
            try:
                sample = self._freed.pop()
            except IndexError:  # another thread has just taken it
                return
            self._nodes.discard(sample)
            added = self._samples.pop(sample, 0)
            self._count -= added
            self._total -= added

    def _end(self, phase: str, details: Any) -> None:
        """A collection begins, which sets the count back to zero."""
        self._callback.switch(False)
        self._forget_freed()
        if self._nodes:
            self._before_collection = len(self._nodes), _objects_collected() + self._total // 4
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
