"""The worker threads. How they share work is in `codegen/driver_threads.py`."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import threading
import timeit
import weakref
from ctypes import PYFUNCTYPE, c_int, c_int64, c_void_p

from rushlight._backends.cpu.codegen.driver_records import PoolRecord, SeatRecord
from rushlight._backends.cpu.codegen.driver_threads import BURSTS_BEFORE_SLEEP, CALLER
from rushlight._backends.cpu.runtime.allocation import allocate
from rushlight._backends.cpu.runtime.entry_points import Driver, load_driver
from rushlight._core.threads import allowed_processors, get_num_threads

SPIN_SECONDS = 1e-3
"""How long a worker waits before it sleeps: enough to outlast the Python that runs between two training steps."""

_allocate_lock = PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_release_lock = PYFUNCTYPE(None, c_void_p)(("PyThread_release_lock", ctypes.pythonapi))
_free_lock = PYFUNCTYPE(None, c_void_p)(("PyThread_free_lock", ctypes.pythonapi))


class Pool:
    """Seats for `threads` threads: whichever one calls the driver, and workers.

    Kernels finish whether or not the workers arrive, so a frame may go on using a pool that has been dismissed.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._driver = load_driver()
        self._workers: list[threading.Thread] = []
        self._processors = allowed_processors()

        seats = allocate(threads * ctypes.sizeof(SeatRecord), "the thread pool")
        self._seats = (SeatRecord * threads).from_buffer(seats.array.data)
        for seat in self._seats:
            seat.lock = _new_held_lock()
        weakref.finalize(self, _free_held_locks, [seat.lock for seat in self._seats]).atexit = False

        memory = allocate(ctypes.sizeof(PoolRecord), "the thread pool")
        self.address = memory.address
        self._record = PoolRecord.from_buffer(memory.array.data)
        self._record.seats = seats.address
        self._record.threads = threads
        self._record.spins_per_burst = _spins_in(SPIN_SECONDS / BURSTS_BEFORE_SLEEP, self._driver)

    def start(self) -> None:
        for thread in range(CALLER + 1, self.threads):
            worker = threading.Thread(target=self._serve, args=(thread,), name=f"rushlight-{thread}", daemon=True)
            try:
                worker.start()
            except RuntimeError:  # the system has no more threads, or Python is exiting
                return
            self._workers.append(worker)

    def dismiss(self) -> None:
        """End the workers, once they have finished the blocks in hand."""
        for seat in self._seats[CALLER + 1 :]:
            self._driver.dismiss(ctypes.addressof(seat))
        for worker in self._workers:
            worker.join()

    def _serve(self, thread: int) -> None:
        """A method, so that each worker keeps the pool's memory and code alive."""
        if hasattr(os, "sched_setaffinity"):  # a thread inherits the place that OpenMP bound its maker to
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, self._processors)
        self._driver.serve(self.address, thread)


_shared: Pool | None = None
_changing = threading.RLock()  # a signal handler may fork while its own thread holds this


def shared_pool() -> Pool:
    """The process's pool, started or resized to match `get_num_threads()`."""
    global _shared
    pool, threads = _shared, get_num_threads()
    if pool is not None and pool.threads == threads:
        return pool
    with _changing:
        if _shared is None or _shared.threads != threads:
            dismiss_shared_pool()
            _shared = Pool(threads)
            _shared.start()
        return _shared


def dismiss_shared_pool() -> None:
    """End the workers. The next parallel program starts new ones."""
    global _shared
    with _changing:
        pool, _shared = _shared, None
        if pool is not None:
            pool.dismiss()


def _forget_parent() -> None:
    global _shared, _changing
    _shared, _changing = None, threading.RLock()


atexit.register(dismiss_shared_pool)
if hasattr(os, "register_at_fork"):
    # Workers leave first, because Python warns about forking a process that has other threads.
    os.register_at_fork(before=dismiss_shared_pool, after_in_child=_forget_parent)


def _spins_in(seconds: float, driver: Driver) -> int:
    """Measured, since one spin takes from under one nanosecond to fifty, depending on the processor."""
    word, spins = c_int64(), 4000
    taken = min(timeit.repeat(lambda: driver.spin(ctypes.addressof(word), word.value, spins), number=1, repeat=3))
    return max(1, int(spins * seconds / max(taken, 1e-6)))


def _new_held_lock() -> int:
    lock: int | None = _allocate_lock()
    if lock is None:
        raise MemoryError("cannot allocate a lock for the thread pool")
    _acquire_lock(lock, True)
    return lock


def _free_held_locks(locks: list[int]) -> None:
    for lock in locks:
        _release_lock(lock)
        _free_lock(lock)
