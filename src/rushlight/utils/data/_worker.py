"""What runs in a loader's worker process, and the messages that it exchanges with the loader."""

from __future__ import annotations

import os
import pickle
import queue
import random
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import rushlight
from rushlight._core.interpreters import defer_new_threads, thread
from rushlight.utils.data import _signals
from rushlight.utils.data._fetching import Fetch, Source
from rushlight.utils.data._messages import Message, pack, receive, send, unpack

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_PARENT_CHECK_SECONDS = 0.5


@dataclass(frozen=True)
class WorkerInfo:
    """Which worker this process is, its seed, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`. In any other process, None."""
    return _info


class WorkerSpec(NamedTuple):
    """What a worker is started with."""

    source: Source
    worker: int
    num_workers: int
    base_seed: int
    initialise: Callable[[int], None] | None


class Task(NamedTuple):
    """A request for a batch. The reply is `(number, outcome)`, where that is a batch, a Failure or an EndOfStream."""

    epoch: int
    number: int
    indices: Any


class EndOfStream:
    """This worker's copy of an IterableDataset has no more."""


class _Verbatim(str):
    """A message that stays readable in a KeyError, which shows its argument's repr."""

    __repr__ = str.__str__


class Failure:
    """An exception in a worker, as its class and its traceback's text. The exception itself may not be picklable."""

    def __init__(self, error: Exception, worker: int) -> None:
        self.kind = type(error)
        try:
            pickle.dumps(self.kind)
        except (pickle.PicklingError, AttributeError):  # a local class
            self.kind = next(each for each in self.kind.__mro__ if each.__module__ == "builtins")
        trace = "".join(traceback.format_exception(error))
        self.message = f"Caught {type(error).__name__} in DataLoader worker process {worker}.\nOriginal {trace}"

    def as_error(self) -> Exception:
        try:
            return self.kind(_Verbatim(self.message))
        except Exception:  # its constructor wants other arguments
            return RuntimeError(self.message)


def serve(spec: WorkerSpec, requests: Connection, replies: Connection) -> None:
    """Answer tasks in order, until an empty message says to stop."""
    _signals.drop_handlers()
    thread.deferral = None  # which a fork hands down
    defer_new_threads(None)
    inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
    outbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
    stopping = threading.Event()
    threading.Thread(target=_exit_after, args=(_listen, requests, inbox, stopping), daemon=True).start()
    threading.Thread(target=_exit_after, args=(_send, replies, outbox), daemon=True).start()
    worker = _Worker(spec)
    while (request := inbox.get()) and not stopping.is_set():
        outbox.put(worker.reply_to(unpack(request)))


class _Worker:
    def __init__(self, spec: WorkerSpec) -> None:
        global _info
        self._source, self._id, count, base_seed, initialise = spec
        _info = WorkerInfo(self._id, count, base_seed + self._id, self._source.dataset)
        rushlight.set_num_threads(1)
        rushlight.manual_seed(_info.seed)
        random.seed(_info.seed)
        np.random.seed(np.random.SeedSequence([self._id, base_seed]).generate_state(4))
        self._epoch: int | None = None
        self._fetch: Fetch
        self._failure_to_start: Failure | None = None
        try:
            if initialise is not None:
                initialise(self._id)
        except Exception as error:
            self._failure_to_start = Failure(error, self._id)

    def reply_to(self, task: Task) -> Message:
        try:
            return pack((task.number, self._failure_to_start or self._outcome(task)))
        except Exception as error:
            return pack((task.number, Failure(error, self._id)))

    def _outcome(self, task: Task) -> Any:
        if task.epoch != self._epoch:
            self._fetch, self._epoch = self._source.start_epoch(), task.epoch
        try:
            return self._fetch(task.indices)
        except StopIteration:
            if self._source.is_stream:
                return EndOfStream()
            raise


def _exit_after(job: Callable[..., None], *args: Any) -> None:
    """End the process when this thread ends, whatever the dataset is doing, or else the loader would wait for ever."""
    try:
        job(*args)
    except (EOFError, ConnectionError):  # the loader is gone
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _listen(requests: Connection, inbox: queue.SimpleQueue[Message], stopping: threading.Event) -> None:
    """Pass requests on, for as long as the loader's process lives."""
    import multiprocessing.connection

    parent, parent_id = multiprocessing.parent_process(), os.getppid()
    assert parent is not None
    # Other forks of the parent may hold its ends of the pipes open, so being adopted counts too.
    while parent.is_alive() and os.getppid() == parent_id:
        if requests in multiprocessing.connection.wait([requests, parent.sentinel], _PARENT_CHECK_SECONDS):
            request = receive(requests)
            if not request:
                stopping.set()
            inbox.put(request)


def _send(replies: Connection, outbox: queue.SimpleQueue[Message]) -> None:
    while True:
        send(replies, outbox.get())
