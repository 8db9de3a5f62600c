"""What a user's op can reach other than through its arguments.

It runs in the middle of a replay, when what the step has written is not yet in its tensors or in Python's variables. It
may also write to memory that the plan uses, or to a variable that the step's Python read, which nothing would notice.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from rushlight._core.storage import Array, Storage
from rushlight._core.tensor import Tensor
from rushlight._jit.guards.executed import Executed, ExecutedCode
from rushlight._jit.guards.objects import take_snapshot
from rushlight._jit.guards.origins import Origin, is_user_program
from rushlight._jit.guards.snapshot import Path, Place, Snapshot
from rushlight._jit.guards.unreached_functions import UnreachedFunctions
from rushlight._jit.guards.watcher import Watcher

# What an op can reach is known only once it has run, so its writes are seen from its second traced call on.
_last_reached: dict[str, list[weakref.ref[Array]]] = {}


class Reach:
    """What an op can reach now. With other arguments it may take other branches, so those count too."""

    def __init__(self, name: str, code: Callable[..., Any], executed: Executed, unreached: UnreachedFunctions) -> None:
        self.name, self.code, self.executed = name, code, executed
        self.complaint = f"{name} reaches a tensor that the step has written; pass that to it as an argument"
        while True:
            # Of an op that has not run, it is unknown which attributes the libraries that it calls will read.
            known = self.executed if executed.ran else self.executed.extended(set(), reflects=True)
            self.snapshot = take_snapshot(known, [(name, code)], (), unreached)
            reached = self.snapshot.objects.values()
            if self.executed.covers(others := Executed(_user_code(reached))):
                break
            self.executed |= others
        self.reads_grads = "grad" in self.executed.names.values
        self.tensors: list[Tensor] = [each for each in reached if issubclass(type(each), Tensor)]
        self.tensors += [each._grad for each in self.tensors if self.reads_grads and each._grad is not None]
        arrays = [each for each in reached if issubclass(type(each), np.ndarray)]
        self.arrays: list[Array] = arrays + [each._array for each in self.tensors if each._array is not None]

    def overlaps(self, memories: Iterable[Array | None]) -> bool:
        return any(np.may_share_memory(array, memory) for memory in memories for array in self.arrays)

    def places(self) -> Iterator[Place]:
        """Those that the op can read."""
        return (each for row in self.snapshot.rows for each in row.places() if each.key not in self.snapshot.unread)

    def change(self) -> Path | None:
        """Something that the op can read, and that has changed since."""
        unread = self.snapshot.unread
        return next((path for path, place, _ in self.snapshot.changes() if not place or place.key not in unread), None)


class HostOps:
    """The user's ops in one traced call."""

    def __init__(self) -> None:
        self._in_bodies: list[Reach] = []  # of the ops in loops and branches, which may not have run
        self._latest: dict[str, Reach] = {}
        self._conflict: str | None = None
        self._unreached = UnreachedFunctions()
        self._reached: dict[int, tuple[Array, str]] = {}  # the arrays that ops can write to, each with an op's name
        self._written: dict[int, tuple[Array, str]] = {}

    def run(self, name: str, code: Callable[..., Any], call: Callable[[], Any] | None) -> tuple[Any, Reach]:
        """The result of a call that runs `code`. Without one, the op is only being recorded."""
        self._note_changes()
        before = [(array, array.tobytes()) for each in _last_reached.get(name, ()) if (array := each()) is not None]
        watcher = Watcher(lambda reason, location: None)
        result = call and watcher.call(call, (), {})
        self._written.update({id(array): (array, name) for array, old in before if array.tobytes() != old})
        for other in [each for each in self._latest.values() if each.name != name and each.change()]:  # by this op
            self._latest[other.name] = Reach(other.name, other.code, other.executed, self._unreached)
        reach = self._latest[name] = Reach(name, code, watcher.executed(), self._unreached)
        writable = [array for array in reach.arrays if array.flags.writeable]
        self._reached.update({id(array): (array, name) for array in writable})
        if call is None:
            self._in_bodies.append(reach)
        else:
            _last_reached[name] = list(map(weakref.ref, writable))
        return result, reach

    def _note_changes(self) -> None:
        for reach in self._latest.values():
            if path := reach.change():
                self._conflict = self._conflict or _shares(reach, path)

    def conflict_with_body(self, written: Sequence[Tensor]) -> str | None:
        """Why a loop's body or a branch cannot be captured. Its ops will run after its Python and before its writes."""
        for reach in self._in_bodies:
            if reach.overlaps(each._array for each in written):
                return reach.complaint
            if reach is self._latest[reach.name] and (path := reach.change()):
                return _shares(reach, path)
        return None

    def conflict(self, step: Snapshot, assigned: Container[Hashable]) -> str | None:
        """Why a replay cannot run the ops, if one and the step pass anything to each other through Python's state."""
        self._note_changes()
        for reach in self._latest.values():
            mentions = [each.mentions for each in reach.executed.user_code]
            names = {name for each in mentions for name in each.writes}
            containers = {name for each in mentions if each.writes_items for name in each.reads}
            holders = {id(row.holder) for row in step.rows}
            for row in reach.snapshot.rows:
                if row.are_items and id(row.holder) in holders and _variable_of(row.path) in containers:
                    return _shares(reach, row.path)
            read = {each.key for row in step.rows for each in row.places()} - step.unread
            for place in reach.places():
                may_be_written = not place.row.are_items and place.path.name in names
                if place.key in assigned or (may_be_written and place.key in read):
                    return _shares(reach, place.path)
        return self._conflict

    def choices(self, written: set[Storage]) -> list[tuple[Callable[[], Any], Any]]:
        """A guard against an op being pointed at one of the tensors that the step writes."""
        places = [place for reach in self._latest.values() for place in reach.places() if place.row.owner is None]
        places = [each._replace(value=None) for each in places if each.value is None or isinstance(each.value, Tensor)]

        def read() -> list[Storage | None]:
            storages = (value._storage if isinstance(value, Tensor) else None for value in map(Place.read, places))
            return [each if each in written else None for each in storages]

        return [(read, read())] if places and written else []

    def reader_of(self, memory: Array | None) -> str | None:
        """An op that can reach some of this memory."""
        return _first_on(memory, self._reached.values())

    def writer_of(self, memory: Array | None) -> str | None:
        """An op that was seen to change some of this memory."""
        return _first_on(memory, self._written.values())


def _variable_of(path: Path | None) -> Any:
    """The variable or attribute that holds a container, or holds the one that it is in."""
    while path is not None and path.is_item:
        path = path.before
    return path and path.name


def _shares(reach: Reach, path: Path | None) -> str:
    return f"{reach.name} and the step share {path}, which changes during the call; pass it as an argument or a result"


def _user_code(reached: Iterable[Any]) -> Iterator[ExecutedCode]:
    """That of the program's functions, but not special methods such as `__init__`, which every instance leads to."""
    for function in reached:
        if type(function) is FunctionType and is_user_program(function.__code__.co_filename):
            pending = [function.__code__] * (function.__name__ == "__call__" or not function.__name__.startswith("__"))
            for code in pending:
                pending += [each for each in code.co_consts if type(each) is CodeType]
                yield ExecutedCode(code, function.__globals__, Origin.USER)


def _first_on(memory: Array | None, arrays: Iterable[tuple[Array, str]]) -> str | None:
    return next((name for array, name in arrays if np.may_share_memory(array, memory)), None)
