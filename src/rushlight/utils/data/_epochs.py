"""A loader's iterators. They draw from generators and from the sampler at the moments at which PyTorch's do."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rushlight._core.interpreters import undeferred
from rushlight._core.labels import labelled
from rushlight.utils.data._fetching import Source
from rushlight.utils.data._worker import EndOfStream, Failure, Task, WorkerSpec
from rushlight.utils.data.sampler import _draw_seed

if TYPE_CHECKING:
    from rushlight.utils.data.dataloader import DataLoader

_NO_MORE: Any = object()


class Epoch(Iterator[Any]):
    """One pass over a loader."""

    def __init__(self, loader: DataLoader[Any], source: Source) -> None:
        self._sampler: Iterable[Any] = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        self._indices = iter(self._sampler)
        self._base_seed = _draw_seed(loader.generator)

    def __len__(self) -> int:
        return len(self._sampler)  # type: ignore[arg-type]


class LocalEpoch(Epoch):
    """Loads each batch in this process, when it is asked for."""

    def __init__(self, loader: DataLoader[Any], source: Source) -> None:
        super().__init__(loader, source)
        self._fetch = source.start_epoch()

    def __next__(self) -> Any:
        with undeferred(), labelled("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
            return self._fetch(next(self._indices))


class ParallelEpoch(Epoch):
    """Keeps workers loading ahead, round-robin. With persistent workers it is restarted for the next pass."""

    def __init__(self, loader: DataLoader[Any], source: Source) -> None:
        from rushlight.utils.data._pool import Pool  # multiprocessing is slow to import

        super().__init__(loader, source)
        self._count, self._ahead = loader.num_workers, loader.prefetch_factor or 1
        self._timeout, self._in_order, self._persists = loader.timeout, loader.in_order, loader.persistent_workers
        self._numbers = itertools.count()
        self._epoch = 0
        self._pool = Pool(
            [
                WorkerSpec(source, each, self._count, self._base_seed, loader.worker_init_fn)
                for each in range(self._count)
            ],
            loader.multiprocessing_context,
        )
        self._reset(loader)

    @property
    def has_workers(self) -> bool:
        return self._pool.close.alive

    def _shutdown_workers(self) -> None:
        self._pool.close()

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        """Start another pass. Libraries that wrap a loader's iterator call it with these arguments."""
        self._epoch += 1
        self._round_robin = itertools.cycle(range(self._count))
        self._finished: set[int] = set()  # the workers whose streams have ended
        self._outstanding: dict[int, int] = {}  # the worker of each task that is not yet delivered, oldest first
        self._arrived: dict[int, Any] = {}
        try:
            self._indices = iter(self._sampler)
            for _ in range(self._ahead * self._count):
                self._request()
        except BaseException:
            self._pool.close()
            raise

    def __next__(self) -> Any:
        try:
            with undeferred(), labelled("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"):
                outcome = self._next_outcome()
        except BaseException:
            self._pool.close()
            raise
        if isinstance(outcome, Failure):
            # Whoever holds this iterator may go on to the next batch. A traceback alone must not keep the workers.
            del self
            raise outcome.as_error()
        if outcome is _NO_MORE:
            if not self._persists:
                self._pool.close()
            raise StopIteration
        return outcome

    def _request(self) -> None:
        indices = next(self._indices, _NO_MORE)
        if indices is _NO_MORE or len(self._finished) == self._count:
            return
        candidates = (worker for worker in self._round_robin if worker not in self._finished)
        if not self._in_order:
            busy = list(self._outstanding.values())
            least = min(busy.count(worker) for worker in range(self._count) if worker not in self._finished)
            candidates = (worker for worker in candidates if busy.count(worker) == least)
        number = next(self._numbers)
        self._outstanding[number] = next(candidates)
        self._pool.send(self._outstanding[number], Task(self._epoch, number, indices))

    def _next_outcome(self) -> Any:
        deadline = time.monotonic() + self._timeout if self._timeout else None
        if self._outstanding and not self.has_workers:
            raise RuntimeError("this DataLoader's workers ended at an earlier error; iterate over the loader afresh")
        while self._outstanding:
            number = next(iter(self._outstanding if self._in_order else self._arrived), None)
            if number is None or number not in self._arrived:
                self._await_reply(deadline)
                continue
            worker, outcome = self._outstanding.pop(number), self._arrived.pop(number)
            if isinstance(outcome, EndOfStream):
                self._finished.add(worker)
            self._request()
            if not isinstance(outcome, EndOfStream):
                return outcome
        return _NO_MORE

    def _await_reply(self, deadline: float | None) -> None:
        busy = {worker for number, worker in self._outstanding.items() if number not in self._arrived}
        reply = self._pool.receive(busy, deadline)
        if reply is None:
            raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
        number, outcome = reply
        if number in self._outstanding:  # and not left over from a pass that was broken off
            self._arrived[number] = outcome
