"""What a user's op can reach other than through its arguments.

It runs in the middle of a replay, when what the step has written is not yet in its tensors. It may also write to memory
that the plan uses, which the plan would not notice.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._jit.guards.objects import take_snapshot
from rushlight._jit.guards.unreached import UnreachedFunctions
from rushlight._jit.guards.watcher import Watcher


def run_host_op(code: Callable[..., Any], call: Callable[[], Any]) -> tuple[Any, list[Tensor], list[Array]]:
    """The result of a call that runs `code`, and the tensors and arrays that it can reach other than as arguments."""
    watcher = Watcher(lambda reason, location: None)
    result = watcher.call(call, (), {})
    reached = take_snapshot(watcher.executed(), [("the op", code)], (), UnreachedFunctions()).objects.values()
    return result, list(_of_type(Tensor, reached)), list(_of_type(np.ndarray, reached))


def _of_type(kind: type, values: Any) -> Iterator[Any]:
    return (each for each in values if issubclass(type(each), kind))


# What an op can reach is known only once it has run, so its writes are seen from its second traced call on.
_last_reached: dict[str, list[weakref.ref[Array]]] = {}


class HostOpMemory:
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
