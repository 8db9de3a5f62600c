"""Running plans with an unreadable page hard against all their memory, so that a stray access ends the process."""

import collections
import contextlib
import ctypes
import mmap
from unittest import mock

import numpy as np

from rushlight._backends.cpu.plan import Plan
from rushlight._backends.cpu.runtime import arenas
from rushlight._backends.cpu.runtime.allocation import Allocation
from rushlight._backends.cpu.runtime.frame import Frame
from rushlight._backends.loops.program import FIRST_EXTERNAL
from rushlight._core.sizes import substituted

AVAILABLE = hasattr(mmap, "PROT_READ")
_NO_ACCESS, _RUBBISH = 0, 0xFF
_unused = collections.defaultdict(list)  # small regions by their length, since mapping one costs more than a run
_MOST_KEPT = 1 << 16  # bytes


def _region(length):
    """Whole pages between two guard pages."""
    with contextlib.suppress(IndexError):
        return _unused[length].pop()
    page, protect = mmap.PAGESIZE, ctypes.CDLL(None).mprotect
    memory = np.frombuffer(mmap.mmap(-1, length + 2 * page), np.uint8)
    for start in (0, page + length):
        assert protect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), _NO_ACCESS) == 0
    return Allocation(memory[page : page + length], memory.ctypes.data + page)


def fenced(size, at_end):
    """Bytes between two guard pages, which end at the second or else start at the first."""
    return _placed(_region(size + -size % mmap.PAGESIZE), size, at_end)


def _placed(region, size, at_end):
    region.array.fill(_RUBBISH)
    start = (len(region.array) - size) * at_end
    return Allocation(region.array[start : start + size], region.address + start)


@contextlib.contextmanager
def guard_pages():
    """Each run of a plan happens twice, on copies: with each buffer against the page before it, and the page after."""
    plain_bind = Plan.bind

    def guarded_bind(plan):
        frame, graph = Frame(plan._table, plan._constants), plan.graph
        values = list(enumerate([*graph.parameters, *graph.outputs], FIRST_EXTERNAL))

        def run(host_call):
            actual = dict(zip(graph.sizes, frame.sizes, strict=True))
            sizes = {slot: substituted(value.type.numel, actual) * value.dtype.itemsize for slot, value in values}
            sizes |= {slot: array.nbytes for slot, array in plan._constants.items()}
            given = {slot: frame.slots[slot] for slot in sizes if frame.slots[slot]}
            before = {slot: ctypes.string_at(address, sizes[slot]) for slot, address in given.items()}
            for at_end in (False, True):
                succeeded, after = _run_fenced(frame, host_call, before, at_end)
            for slot, address in given.items():
                if after[slot] != before[slot]:
                    ctypes.memmove(address, after[slot], sizes[slot])
            return succeeded

        frame.run = run
        with mock.patch("rushlight._backends.cpu.plan.Frame", lambda *_: frame):
            return plain_bind(plan)

    with mock.patch.object(Plan, "bind", guarded_bind):
        yield


def _run_fenced(frame, host_call, contents, at_end):
    regions = {slot: _region(len(data) + -len(data) % mmap.PAGESIZE) for slot, data in contents.items()}
    copies = {slot: _placed(regions[slot], len(data), at_end) for slot, data in contents.items()}
    callers_slots, frame.arenas = frame.slots[:], []  # a new arena has just the memory that this run asks for
    for slot, copy in copies.items():
        copy.array[:], frame.slots[slot] = np.frombuffer(contents[slot], np.uint8), copy.address
    try:
        with mock.patch.object(arenas, "allocate", lambda size, _: fenced(size, at_end)):
            succeeded = Frame.run(frame, host_call)
    finally:
        frame.slots[:] = callers_slots
    after = {slot: copy.array.tobytes() for slot, copy in copies.items()}
    for region in regions.values():
        if len(region.array) <= _MOST_KEPT:
            _unused[len(region.array)].append(region)
    return succeeded, after
