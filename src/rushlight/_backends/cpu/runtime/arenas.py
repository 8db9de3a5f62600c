"""Working memory, which a run borrows, so that there is only as much of it as runs that overlap need."""

from __future__ import annotations

import ctypes
import weakref

from rushlight._backends.cpu.codegen.driver_records import Region, RegionRecord
from rushlight._backends.cpu.runtime.allocation import Allocation, allocate

_PURPOSES = {
    Region.VALUES: "a compiled function's intermediate values",
    Region.WORKSPACES: "a compiled function's scratch memory",
    Region.STACK: "the values that a loop saves",
}


class Arena:
    """Regions that grow to what runs ask for. The arena is dropped with a frame that one of them last grew for."""

    def __init__(self) -> None:
        self._records = (RegionRecord * len(Region))()
        self.address = ctypes.addressof(self._records)
        self.memory: dict[int, Allocation] = {}
        self.owners: dict[int, weakref.ref[object]] = {}

    def grow(self, region: int, needed: int, kept: int, owner: object) -> None:
        """The first `kept` bytes keep their values."""
        record = self._records[region]
        capacity = max(needed, record.capacity * 3 // 2)
        if not kept:
            record.capacity = 0
            self.memory.pop(region, None)
        memory = allocate(capacity, _PURPOSES[Region(region)])
        if kept:
            memory.array[:kept] = self.memory[region].array[:kept]
        record.capacity = 0  # in case of Ctrl-C
        self.memory[region], self.owners[region] = memory, weakref.ref(owner, _drop_arena_of)
        record.address, record.capacity = memory.address, capacity


IDLE: list[Arena] = []
"""The last is taken first, since it is the likeliest to be in the cache."""


def _drop_arena_of(owner: weakref.ref[object], idle: list[Arena] = IDLE) -> None:
    """It uses no global, since it may be called while Python exits."""
    for arena in idle.copy():
        if any(each is owner for each in list(arena.owners.values())):
            try:  # noqa: SIM105
                idle.remove(arena)
            except ValueError:  # another thread has just taken it
                pass
