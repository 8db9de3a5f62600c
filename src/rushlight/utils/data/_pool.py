"""A loader's worker processes: starting them, hearing from them, and making sure that they end."""

from __future__ import annotations

import contextlib
import multiprocessing
import operator
import os
import queue
import signal
import threading
import time
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight._torch_names import WORKER_SETUP
from rushlight.utils.data import _messages, _signals
from rushlight.utils.data._watchdog import Watchdog
from rushlight.utils.data._worker import Task, WorkerSpec, serve

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

_CHECK_SECONDS = 0.2
_GRACE_SECONDS = 1.0  # for a worker to finish the sample that it is on, before it is killed


class _WorkerHandle(NamedTuple):
    process: BaseProcess
    requests: Connection
    reader: _Reader


class _Reader(threading.Thread):
    """Lets one worker's batches arrive during training, and keeps half a message from hanging the loader."""

    def __init__(self, replies: Connection, into: queue.SimpleQueue[_messages.Message]) -> None:
        super().__init__(daemon=True)
        self._replies, self._into = replies, into
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            while True:
                self._into.put(_messages.receive(self._replies))
        except BaseException as error:
            self.error = error.with_traceback(None)  # whose frames hold the half-read batch

    def close(self) -> None:
        if self.is_alive() and self is not threading.current_thread():
            self.join(_CHECK_SECONDS)
        if not self.is_alive():
            self._replies.close()


class _Call:
    """Makes a call where it is unpickled."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._reduction = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduction


class _PreparingName(str):
    """A process's name that blocks signals where it is unpickled, and makes `torch` mean there what it does here.

    A spawned process imports the main script before it unpickles its target, but after it unpickles its name.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        # Blocking comes first, so that the threads which imports start inherit it.
        calls = [_Call(signal.pthread_sigmask, signal.SIG_BLOCK, _signals.FROM_OUTSIDE)] if _signals.CAN_BLOCK else []
        calls += map(_Call, WORKER_SETUP)
        return operator.getitem, ([*calls, str(self)], -1)


class Pool:
    """The workers end when the pool is closed or dropped."""

    def __init__(self, specs: Sequence[WorkerSpec], context: Any) -> None:
        self._members: list[_WorkerHandle] = []
        self._replies: queue.SimpleQueue[_messages.Message] = queue.SimpleQueue()
        self.close = weakref.finalize(self, _end, self._members, os.getpid())
        try:
            for spec in specs:
                self._start(spec, context or multiprocessing.get_context())
        except BaseException:
            self.close()
            raise
        finally:
            for member in self._members:  # last, since forking beside a running thread is not safe
                member.reader.start()

    def _start(self, spec: WorkerSpec, context: Any) -> None:
        their_requests, requests = context.Pipe(duplex=False)
        # A two-way pipe is a socket, which holds more than a one-way one.
        replies, their_replies = context.Pipe()
        with their_requests, their_replies:
            process = context.Process(target=serve, args=(spec, their_requests, their_replies), daemon=True)
            process.name = _PreparingName(process.name)
            with _signals.blocked() if context.get_start_method() == "fork" else contextlib.nullcontext():
                process.start()
                self._members.append(_WorkerHandle(process, requests, _Reader(replies, self._replies)))

    def send(self, worker: int, task: Task) -> None:
        request = _messages.pack(task)
        with contextlib.suppress(OSError):  # it is dead, which `receive` reports
            _messages.send(self._members[worker].requests, request)

    def receive(self, busy: Collection[int], deadline: float | None) -> tuple[int, Any] | None:
        """The next reply, or None at the deadline. It raises if one of the `busy` workers never will reply."""
        watchdogs: dict[int, Watchdog] = {}
        while deadline is None or time.monotonic() < deadline:
            for worker in busy:
                self._check(worker)
            with contextlib.suppress(queue.Empty):
                return _messages.unpack(self._replies.get(timeout=_CHECK_SECONDS))
            for worker in busy:
                if cause := watchdogs.setdefault(worker, Watchdog(self._members[worker].process.pid or 0)).cause():
                    raise self._fault(worker, f"has stalled: {cause}")
        return None

    def _check(self, worker: int) -> None:
        process, _, reader = self._members[worker]
        if isinstance(error := reader.error, (EOFError, OSError)):  # most likely the worker is dying
            process.join(_GRACE_SECONDS)
        if (code := process.exitcode) is not None:
            raise self._fault(worker, f"exited unexpectedly: {_manner_of_death(code)}")
        if isinstance(error, MemoryError):
            raise MemoryError(f"no memory is left for a batch from DataLoader worker {worker}") from error
        if error is not None:
            raise self._fault(worker, f"sent a batch that could not be read: {error!r}") from error

    def _fault(self, worker: int, what: str) -> RuntimeError:
        return RuntimeError(f"DataLoader worker {worker} (pid {self._members[worker].process.pid}) {what}")


def _manner_of_death(code: int) -> str:
    if code >= 0:
        return f"its exit code was {code}. Any error of its own is printed above; num_workers=0 may show more"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return f"it was killed by {name}" + (", which often means that memory ran out" if name == "SIGKILL" else "")


def _end(members: list[_WorkerHandle], owner: int) -> None:
    if os.getpid() != owner:  # a fork has dropped its copy of the pool
        return
    try:
        for member in members:
            with contextlib.suppress(OSError):
                _messages.send(member.requests, [])
        deadline = time.monotonic() + _GRACE_SECONDS
        for member in members:
            member.process.join(max(0, deadline - time.monotonic()))
    finally:
        for member in members:
            member.process.kill()
        for member in members:
            member.process.join()
            member.requests.close()
            member.reader.close()
