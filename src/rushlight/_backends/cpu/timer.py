"""Running a plan on a caller's own memory, and learning how long each of its pieces took."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rushlight._backends.cpu.host_calls import HostCalls
from rushlight._backends.cpu.runtime.frame import FIRST_BUFFER
from rushlight._backends.cpu.runtime.table import Table
from rushlight._backends.executable import Binding
from rushlight._backends.loops.formulas import evaluated
from rushlight._core.storage import Array

if TYPE_CHECKING:
    from rushlight._backends.cpu.timing import Stopwatch, Timing


class Timer:
    """For one run at a time. `names` has one for each piece."""

    def __init__(self, table: Table, constants: Mapping[int, Array], host_calls: HostCalls) -> None:
        self.names = table.program.names
        self._table, self._constants, self._host_calls = table, constants, host_calls
        self._stopwatch: Stopwatch | None = None
        self._scratch_bytes = 0
        self._timing: Timing | None = None

    def like(self, binding: Binding) -> Binding:
        """A binding that does what this one of the same plan would do now."""
        plan = binding.executable()
        assert plan is not None
        return Binding(plan, binding.buffers, functools.partial(self._launch, binding), binding.sizes)

    def take(self) -> Timing | None:
        """That of the latest run, unless it failed."""
        timing, self._timing = self._timing, None
        return timing

    def _launch(self, binding: Binding) -> bool:
        from rushlight._backends.cpu.timing import Stopwatch  # which only a profiler should wait for

        program = self._table.program
        needed = evaluated(program.scratch_bytes, program.formulas, binding.sizes[:])
        if self._stopwatch is None or needed > self._scratch_bytes:
            self._scratch_bytes = needed * (2 if program.symbols else 1)
            self._stopwatch = Stopwatch(self._table, self._constants, self._scratch_bytes)
        frame = self._stopwatch.frame
        ctypes.memmove(ctypes.byref(frame.slots, FIRST_BUFFER), binding.buffers, ctypes.sizeof(binding.buffers))
        frame.sizes[:] = list(binding.sizes)
        self._timing = self._stopwatch.run(functools.partial(self._host_calls.run, frame), math.inf)
        return self._timing is not None
