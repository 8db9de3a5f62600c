"""Running a function in several processes, of which the first to fail ends the rest."""

from __future__ import annotations

import multiprocessing
import multiprocessing.connection
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

_SECONDS_TO_STOP = 5


class ProcessException(Exception):
    """One of the processes failed."""

    def __init__(self, msg: str, error_index: int, pid: int | None) -> None:
        super().__init__(msg, error_index, pid)
        self.msg, self.error_index, self.pid = msg, error_index, pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """The function raised an exception in one of the processes."""


class ProcessExitedException(ProcessException):
    """One of the processes was killed, or exited with a status other than 0."""

    exit_code: int


class ProcessContext:
    """The processes that `spawn` started."""

    def __init__(self, processes: Sequence[BaseProcess], reports: Sequence[Connection]) -> None:
        self.processes = list(processes)
        self._running = dict(enumerate(reports))

    def pids(self) -> list[int | None]:
        """The id of each process."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None) -> bool:
        """Wait for some process to end, and tell whether all have. If one failed, stop the rest and raise."""
        sentinels = {index: self.processes[index].sentinel for index in self._running}
        waited_for: list[Any] = [*self._running.values(), *sentinels.values()]
        ready = multiprocessing.connection.wait(waited_for, timeout) if waited_for else []
        for index, sentinel in sentinels.items():
            if (sentinel in ready or self._running[index] in ready) and (failure := self._outcome(index)):
                self._stop()
                raise failure
        return not self._running

    def _outcome(self, index: int) -> ProcessException | None:
        process = self.processes[index]
        with self._running.pop(index) as report:
            try:
                if report.poll():
                    return ProcessRaisedException(f"process {index} failed:\n{report.recv()}", index, process.pid)
            except (EOFError, BrokenPipeError):
                pass  # it closed the pipe with nothing to report
        process.join()
        if not process.exitcode:
            return None
        cause = f"signal {-process.exitcode}" if process.exitcode < 0 else f"exit code {process.exitcode}"
        failure = ProcessExitedException(f"process {index} terminated with {cause}", index, process.pid)
        failure.exit_code = process.exitcode
        return failure

    def _stop(self) -> None:
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.join(_SECONDS_TO_STOP)
            process.kill()
            process.join()
        while self._running:
            self._running.popitem()[1].close()


def _work(function: Callable[..., object], index: int, arguments: Sequence[Any], report: Connection) -> None:
    try:
        function(index, *arguments)
    except KeyboardInterrupt:
        pass  # the parent has had the same signal, and reports it
    except Exception:
        sys.stdout.flush()  # before the parent stops this process
        report.send(traceback.format_exc())
        sys.exit(1)


def spawn(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(index, *args)` in each of `nprocs` new processes. Without `join`, give them instead of waiting."""
    context: Any = multiprocessing.get_context(start_method)
    processes, reports = [], []
    for index in range(nprocs):
        receiving, sending = context.Pipe(duplex=False)
        with sending:
            processes.append(context.Process(target=_work, args=(fn, index, args, sending), daemon=daemon))
            processes[-1].start()
        reports.append(receiving)
    started = ProcessContext(processes, reports)
    if not join:
        return started
    while not started.join():
        pass
    return None


start_processes = spawn
