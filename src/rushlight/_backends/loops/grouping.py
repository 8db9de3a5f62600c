"""Grouping calls into kernels: runs of calls that threads can work through with no barrier between them.

Two calls that share a buffer can be in one kernel if both use it locally. Each thread then takes its own rows through
the whole chain, while they are still in its cache.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rushlight._backends.loops.expressions import Buffer
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.nests import as_call
from rushlight._backends.loops.stages import Call, Fallback, Goto, Item, Label, Region, Stack, Stage

# Nanoseconds. Less work than this is not worth moving data between cores for.
WORTH_THREADS = 8_000
# The work in a block: enough to hide its overheads, and little enough to even out threads that run unequally fast.
BLOCK_COST = 150_000
MOST_BLOCKS_PER_THREAD = 4
STREAMED_BYTES, BYTES_PER_NANOSECOND = 256 << 10, 30
# A call joins an earlier kernel only across this many bytes of results, since its own then live that much longer.
REORDER_BYTES = 8 << 20


@dataclass(eq=False)
class Group:
    calls: list[Call] = field(default_factory=list)
    units: int = 0  # divides the rows of every call that depends on another here; 0 if none does
    blocks: int = 1

    @property
    def cost(self) -> float:
        return sum(call.routine.cost for call in self.calls)

    @property
    def streaming_cost(self) -> float:
        """The time to read the operands that are too large to stay in one core's cache, which two may hold."""
        large = {
            each.buffer.root for call in self.calls for each in call.operands if each.buffer.nbytes >= STREAMED_BYTES
        }
        return sum(buffer.nbytes for buffer in large) / BYTES_PER_NANOSECOND


Grouped = Group | Fallback | Label | Goto | Stack


def group(items: Sequence[Item], machine: Machine, threads: int, protected: set[Buffer]) -> list[Grouped]:
    """`threads` is only a hint: the result is right, and gives the same bits, for any number."""
    grouped: list[Grouped] = []
    run: list[Call] = []
    for item in (*flattened(items), None):
        if isinstance(item, Stage | Call):
            run.append(as_call(item, machine) if isinstance(item, Stage) else item)
            continue
        grouped += _with_blocks(_chains(run, threads, protected), threads)
        grouped += [item] if item else []
        run = []
    return grouped


def flattened(items: Sequence[Item]) -> Iterator[Stage | Call | Fallback | Label | Goto | Stack]:
    for item in items:
        if isinstance(item, Region):
            yield from flattened(item.items)
        else:
            yield item


@dataclass(slots=True)
class _Uses:
    """The calls that read, or that write, a buffer in the latest group that does."""

    group: int = -1
    rows: int = 0  # divides the rows of each; 1 if any is not local

    def add(self, group: int, rows: int) -> None:
        if group >= self.group:
            self.group, self.rows = group, math.gcd(rows, self.rows) if group == self.group else rows


def _chains(calls: Sequence[Call], threads: int, protected: set[Buffer]) -> list[Group]:
    """Put each call in the earliest group that it can be in."""
    groups: list[Group] = []
    readers: dict[Buffer, _Uses] = {}
    writers: dict[Buffer, _Uses] = {}
    floor, moved, can_fail_in = 0, 0, -1
    for call in calls:
        operands = [(each.buffer.root, each.written, call.routine.rows if each.local else 1) for each in call.operands]
        after = _Uses()
        for buffer, written, rows in operands:
            for earlier in (writers.get(buffer), readers.get(buffer) if written else None):
                if earlier is not None:
                    after.add(earlier.group, math.gcd(rows, earlier.rows))
            if written and buffer in protected:
                after.add(can_fail_in, 1)
        index = max(after.group, floor)
        if index == after.group:
            units = math.gcd(after.rows, groups[index].units)
            if _shares_evenly(units, threads):
                groups[index].units = units
            else:
                index += 1
        if index == len(groups):
            groups.append(Group())
        groups[index].calls.append(call)
        for buffer, written, rows in operands:
            (writers if written else readers).setdefault(buffer, _Uses()).add(index, rows)
            moved += buffer.nbytes if written else 0
        can_fail_in = max(can_fail_in, index) if call.can_fail else can_fail_in
        if moved > REORDER_BYTES:
            floor, moved = len(groups) - 1, 0
    return groups


def _shares_evenly(units: int, threads: int) -> bool:
    return units > 1 and (units % threads == 0 or units >= 4 * threads)


def _with_blocks(groups: Sequence[Group], threads: int) -> list[Group]:
    """Divide each group that is worth it into blocks, and join neighbours that are not."""
    result: list[Group] = []
    for each in groups:
        cost, most_rows = max(each.cost, each.streaming_cost), max(call.routine.rows for call in each.calls)
        if cost >= WORTH_THREADS and most_rows > 1:
            each.units = each.units or most_rows
            rounds = min(max(1, round(cost / (threads * BLOCK_COST))), MOST_BLOCKS_PER_THREAD)
            even = [count for count in range(rounds, 0, -1) if each.units % (count * threads) == 0]
            each.blocks = min(each.units, threads * (even[0] if even else rounds))
            result.append(each)
        elif result and result[-1].blocks == 1:
            result[-1].calls += each.calls
        else:
            result.append(Group(each.calls, units=1))
    return result
