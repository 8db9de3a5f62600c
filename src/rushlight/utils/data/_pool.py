"""A loader's worker processes: starting them, hearing from them, and making sure that they end."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
import weakref
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import rushlight
from rushlight.utils.data import _parcels
from rushlight.utils.data._stalls import StallWatch
from rushlight.utils.data._worker import Assignment, Task, serve

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

_CHECK_SECONDS = 0.2
_GRACE_SECONDS = 1.0  # for a worker to finish the sample that it is on, before it is killed


class _Member(NamedTuple):
    process: BaseProcess
    requests: Connection
    reader: threading.Thread


class _NameThatAliases(str):
    """A process's name that makes `torch` mean Rushlight where it is unpickled.

    A spawned process imports the main script before it unpickles its target, but after it unpickles its name.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _after_aliasing, (str(self),)


def _after_aliasing(name: str) -> str:
    rushlight.compat.install()
    return name


class Pool:
    """The workers end when the pool is closed or dropped."""

    def __init__(self, assignments: Sequence[Assignment], context: Any) -> None:
        self._members: list[_Member] = []
        self._replies: queue.SimpleQueue[_parcels.Parcel] = queue.SimpleQueue()
        self.close = weakref.finalize(self, _end, self._members, os.getpid())
        try:
            for assignment in assignments:
                self._start(assignment, context or multiprocessing.get_context())
        except BaseException:
            self.close()
            raise
        finally:
            for member in self._members:  # last, since forking beside a running thread is not safe
                member.reader.start()

    def _start(self, assignment: Assignment, context: Any) -> None:
        their_requests, requests = context.Pipe(duplex=False)
        # A two-way pipe is a socket, which holds more than a one-way one.
        replies, their_replies = context.Pipe()
        with their_requests, their_replies:
            process = context.Process(target=serve, args=(assignment, their_requests, their_replies), daemon=True)
            if sys.modules.get("torch") is rushlight:
                process.name = _NameThatAliases(process.name)
            process.start()
        reader = threading.Thread(target=_read, args=(replies, self._replies), daemon=True)
        self._members.append(_Member(process, requests, reader))

    def send(self, worker: int, task: Task) -> None:
        request = _parcels.pack(task)
        with contextlib.suppress(OSError):  # it is dead, which `receive` reports
            _parcels.send(self._members[worker].requests, request)

    def receive(self, owing: Collection[int], deadline: float | None) -> tuple[int, Any] | None:
        """The next reply, or None at the deadline. It raises if one of the workers that owe a reply never will."""
        watches: dict[int, StallWatch] = {}
        while deadline is None or time.monotonic() < deadline:
            for worker in owing:
                if (code := self._members[worker].process.exitcode) is not None:
                    raise self._fault(worker, f"exited unexpectedly: {_manner_of_death(code)}")
            with contextlib.suppress(queue.Empty):
                return _parcels.unpack(self._replies.get(timeout=_CHECK_SECONDS))
            for worker in owing:
                if cause := watches.setdefault(worker, StallWatch(self._members[worker].process.pid or 0)).cause():
                    raise self._fault(worker, f"has stalled: {cause}")
        return None

    def _fault(self, worker: int, what: str) -> RuntimeError:
        return RuntimeError(f"DataLoader worker {worker} (pid {self._members[worker].process.pid}) {what}")


def _read(replies: Connection, into: queue.SimpleQueue[_parcels.Parcel]) -> None:
    """On a thread, so that batches arrive during training, and half a message cannot hang the loader."""
    with replies, contextlib.suppress(EOFError, OSError):
        while True:
            into.put(_parcels.receive(replies))


def _manner_of_death(code: int) -> str:
    if code >= 0:
        return f"its exit code was {code}. Any error of its own is printed above; num_workers=0 may show more"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return f"it was killed by {name}" + (", which often means that memory ran out" if name == "SIGKILL" else "")


def _end(members: list[_Member], owner: int) -> None:
    if os.getpid() != owner:  # a fork has dropped its copy of the pool
        return
    try:
        for member in members:
            with contextlib.suppress(OSError):
                _parcels.send(member.requests, [])
        deadline = time.monotonic() + _GRACE_SECONDS
        for member in members:
            member.process.join(max(0, deadline - time.monotonic()))
    finally:
        for member in members:
            member.process.kill()
        for member in members:
            member.process.join()
            member.requests.close()
            if member.reader.is_alive() and member.reader is not threading.current_thread():
                member.reader.join(_CHECK_SECONDS)
