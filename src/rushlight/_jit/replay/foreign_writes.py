"""A user's op may write to memory that it reaches other than as an argument. A plan that uses it would not notice."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from rushlight._core.storage import Array

# What an op can reach is known only once it has run, so its writes are seen from its second traced call on.
_last_reached: dict[str, list[weakref.ref[Array]]] = {}


class ForeignMemory:
    """The arrays that the ops of one traced call can write to, each with the name of an op."""

    def __init__(self) -> None:
        self._reached: dict[int, tuple[Array, str]] = {}
        self._written: dict[int, tuple[Array, str]] = {}

    @contextmanager
    def watching(self, name: str) -> Iterator[list[Array]]:
        """A context for one call of an op. It gives a list to put what that reached in."""
        before = [(array, array.tobytes()) for each in _last_reached.get(name, ()) if (array := each()) is not None]
        reached: list[Array] = []
        yield reached
        reached = [array for array in reached if array is not None and array.flags.writeable]
        _last_reached[name] = list(map(weakref.ref, reached))
        self._reached.update({id(array): (array, name) for array in reached})
        self._written.update({id(array): (array, name) for array, old in before if array.tobytes() != old})

    def reader_of(self, memory: Array | None) -> str | None:
        """An op that can reach some of this memory."""
        return _first_on(memory, self._reached.values())

    def writer_of(self, memory: Array | None) -> str | None:
        """An op that was seen to change some of this memory."""
        return _first_on(memory, self._written.values())


def _first_on(memory: Array | None, arrays: Iterable[tuple[Array, str]]) -> str | None:
    return next((name for array, name in arrays if np.may_share_memory(array, memory)), None)
