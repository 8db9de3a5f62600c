"""Telling a worker that can never finish from one that is slow, by what Linux shows of its threads.

Time alone proves nothing: a sample may compute, sleep or wait for a disk or a server for as long as it likes.
"""

from __future__ import annotations

import platform
import time
from pathlib import Path

PATIENCE_SECONDS = 3.0

_FUTEX_CALL = {"x86_64": "202", "aarch64": "98", "riscv64": "98"}.get(platform.machine())
_PRIVATE_TO_PROCESS = 0x80


class Watchdog:
    """Asked repeatedly while a batch is awaited, it gives a cause once the worker has stayed stuck for a while."""

    def __init__(self, process_id: int) -> None:
        self._folder = Path("/proc", str(process_id))
        self._last: object = None
        self._since = 0.0

    def cause(self) -> str | None:
        try:
            cause, evidence = self._look()
        except OSError:  # another system, or a thread that has just ended
            cause = evidence = None
        if cause is None or (cause, evidence) != self._last:
            self._last, self._since = (cause, evidence), time.monotonic()
        return cause if time.monotonic() - self._since >= PATIENCE_SECONDS else None

    def _look(self) -> tuple[str | None, object]:
        if _status(self._folder)["State"].startswith("T"):
            return "it has been stopped by a signal", None
        threads = sorted((self._folder / "task").iterdir())
        locked = [thread for thread in threads if _waits_on_own_process(thread)]
        # The one thread that listens to the loader is never locked, and cannot free the others.
        if len(locked) < len(threads) - 1 or self._folder / "task" / self._folder.name not in locked:
            return None, None
        cause = (
            "it is deadlocked, with every thread waiting for another. If the dataset uses a lock or a thread that "
            "was made before the fork, make it in worker_init_fn or pass multiprocessing_context='spawn'"
        )
        return cause, [_status(thread).get("voluntary_ctxt_switches") for thread in locked]


def _status(folder: Path) -> dict[str, str]:
    lines = (folder / "status").read_text(errors="replace").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _waits_on_own_process(thread: Path) -> bool:
    """Whether it waits, with no time limit, on a lock that no other process can release."""
    match (thread / "syscall").read_text().split():
        case [call, _, operation, _, time_limit, *_] if call == _FUTEX_CALL:
            return bool(int(operation, 16) & _PRIVATE_TO_PROCESS) and not int(time_limit, 16)
    return False
