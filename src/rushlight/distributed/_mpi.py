"""The only importer of mpi4py.

MPI waits for ever for a rank that has gone, and reads wrong memory if ranks disagree on a size. So before each
collective the ranks compare what they are about to do, and a rank that exits tells the others how far it got.
"""

from __future__ import annotations

import atexit
import functools
import hashlib
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._core.storage import Array
from rushlight._core.threads import (
    allowed_processors,
    get_num_threads,
    is_count_requested,
    set_num_threads,
    usable_processors,
)
from rushlight.distributed._errors import DistBackendError
from rushlight.distributed._launchers import RankInfo, is_failing

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    raise ImportError(
        "several processes need mpi4py, from Rushlight's `mpi` extra, and an MPI library: "
        "the cluster's own, or the one from `pip install mpich`"
    ) from error

_SPIN_SECONDS = 0.005
_LONGEST_SLEEP = 0.002
_MOST_BYTES = 1 << 30  # in one message: before MPI 4, counts and displacements are C ints
_REDUCTIONS: dict[str, np.ufunc] = {"SUM": np.add, "PRODUCT": np.multiply, "MIN": np.minimum, "MAX": np.maximum}
_REDUCTIONS |= {"BAND": np.bitwise_and, "BOR": np.bitwise_or, "BXOR": np.bitwise_xor}
_yield_processor: Callable[[], None] = getattr(os, "sched_yield", functools.partial(time.sleep, 0))


class Job:
    """This process's part in the job, from its first group until it exits."""

    def __init__(self) -> None:
        self._world = MPI.COMM_WORLD.Dup()  # apart from the program's own messages
        host = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        self.rank_info = RankInfo(self._world.rank, self._world.size, host.rank, host.size)
        _share_processors(host)
        host.Free()
        self.is_broken = False  # by a collective that this rank began and gave up
        self.calls: list[int] = []  # by channel
        self._departed: dict[int, list[int]] = {}  # the calls that each rank had made when it exited
        self._process = os.getpid()
        self.everyone = Channel(self, self._world.Dup(), range(self._world.size))
        atexit.register(self._leave)

    def channel(self, ranks: Sequence[int]) -> Channel | None:
        """Every rank of the job must call this. One that is alone in `ranks`, or not among them, gets None."""
        has_peers = self._world.rank in ranks and len(ranks) > 1
        communicator = self._world.Split(0 if has_peers else MPI.UNDEFINED)
        made = Channel(self, communicator, ranks)  # by all, so that a channel has the same number in every rank
        return made if has_peers else None

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._process

    def departed(self) -> dict[int, list[int]]:
        while (message := self._world.improbe()) is not None:
            rank, calls = message.recv()
            self._departed[rank] = calls
        return self._departed

    def _leave(self) -> None:
        if self.is_forked or MPI.Is_finalized() or self._world.size == 1:
            return
        sys.stdout.flush()
        sys.stderr.flush()
        if self.is_broken or is_failing():
            time.sleep(0.1)  # for the launcher to pass the traceback on
            MPI.COMM_WORLD.Abort(1)
        peers = [rank for rank in range(self._world.size) if rank != self._world.rank]
        exit_notices = [self._world.isend((self._world.rank, self.calls), rank) for rank in peers]
        while len(self.departed()) < len(peers):
            time.sleep(_LONGEST_SLEEP)
        MPI.Request.waitall(exit_notices)


class Channel:
    """The collectives of one group. Each must follow a `meet`, and takes roots as positions in the group."""

    def __init__(self, job: Job, communicator: Any, ranks: Sequence[int]) -> None:
        self._job, self._communicator, self._ranks = job, communicator, ranks
        self._number = len(job.calls)
        job.calls.append(0)

    def meet(self, call: str, timeout: float) -> None:
        """Wait until every rank has come to a collective, and raise in all of them unless it is the same `call`."""
        job = self._job
        if job.is_forked:
            raise DistBackendError(f"{call} was called in a forked process, such as a data loader's worker")
        if job.is_broken:
            raise DistBackendError(f"{call} cannot run, since an earlier collective was left unfinished")
        job.calls[self._number] += 1
        digest = _digest(call)
        self._extremes = np.array([digest, -digest], np.int64)  # MPI holds it even if the wait is given up
        job.is_broken = True
        self._wait(self._communicator.Iallreduce(MPI.IN_PLACE, self._extremes, MPI.MAX), call, timeout)
        job.is_broken = False
        if self._extremes[0] != -self._extremes[1]:
            first_ranks: dict[str, int] = {}
            for rank, each in zip(self._ranks, self._communicator.allgather(call), strict=True):
                first_ranks.setdefault(each, rank)
            calls = "".join(f"\n  rank {rank}: {each}" for each, rank in first_ranks.items())
            raise DistBackendError(f"every rank must make the same call, with the same shapes and dtypes, got{calls}")

    def _wait(self, request: Any, call: str, timeout: float) -> None:
        started, made = time.monotonic(), self._job.calls[self._number]
        while not request.Test():
            waited = time.monotonic() - started
            if waited < _SPIN_SECONDS:
                _yield_processor()
                continue
            for rank, calls in self._job.departed().items():
                if rank in self._ranks and calls[self._number] < made:
                    raise DistBackendError(f"rank {rank} has exited without calling {call}")
            if waited > timeout:
                raise DistBackendError(f"not every rank has called {call} within the timeout of {timeout:g} s")
            time.sleep(min(waited / 100, _LONGEST_SLEEP))

    def close(self) -> None:
        """Give the communicator back, since MPI has only a few thousand. The job's own serves each new world."""
        if self is not self._job.everyone and not self._job.is_forked and not MPI.Is_finalized():
            self._communicator.Free()

    def all_reduce(self, array: Array, reduction: str) -> Array:
        """Each rank combines one share of the elements, in the order of the ranks, and sends it to the others.

        MPI's own reductions may take the operands in another order in each rank, which changes roundings, the sign
        of a zero and whether a maximum is NaN.
        """
        result, size, combine = np.empty(array.shape, array.dtype), len(self._ranks), _REDUCTIONS[reduction]
        for piece, target in zip(_pieces(array), _pieces(result), strict=True):
            bounds = [len(piece) // array.itemsize * rank // size * array.itemsize for rank in range(size + 1)]
            shares = [end - start for start, end in itertools.pairwise(bounds)], bounds[:-1]
            own = target[bounds[self._communicator.rank] : bounds[self._communicator.rank + 1]].view(array.dtype)
            terms = np.empty((size, len(own)), array.dtype)
            self._communicator.Alltoallv([piece, shares], [_bytes_of(terms), own.nbytes])
            functools.reduce(functools.partial(combine, out=own), terms)
            self._communicator.Allgatherv(MPI.IN_PLACE, [target, shares])
        return result

    def broadcast(self, array: Array, root: int) -> Array:
        result = np.empty(array.shape, array.dtype)
        self._broadcast_into(result, array, root)
        return result

    def all_gather(self, array: Array) -> Array:
        result = np.empty((len(self._ranks), *array.shape), array.dtype)
        if result.nbytes <= _MOST_BYTES:
            self._communicator.Allgather(_bytes_of(array), _bytes_of(result))
        else:
            for root in range(len(self._ranks)):
                self._broadcast_into(result[root, ...], array, root)
        return result

    def _broadcast_into(self, target: Array, array: Array, root: int) -> None:
        if self._communicator.rank == root:
            target[...] = array
        for piece in _pieces(target):
            self._communicator.Bcast(piece, root)


@functools.cache
def job() -> Job:
    return Job()


def _share_processors(host: Any) -> None:
    """Ranks that may run on the same processors divide them, unless the user has chosen a number of threads."""
    own = allowed_processors()
    sharers = sum(not own.isdisjoint(other) for other in host.allgather(own))
    if sharers > 1 and not is_count_requested() and get_num_threads() == usable_processors():
        set_num_threads(max(1, usable_processors() // sharers))


@functools.lru_cache(maxsize=256)
def _digest(call: str) -> int:
    return int.from_bytes(hashlib.blake2b(call.encode(errors="replace"), digest_size=7).digest())


def _bytes_of(array: Array) -> Array:
    return array.ravel().view(np.uint8)


def _pieces(array: Array) -> Iterator[Array]:
    data = _bytes_of(array)
    return (data[start : start + _MOST_BYTES] for start in range(0, data.size, _MOST_BYTES))
