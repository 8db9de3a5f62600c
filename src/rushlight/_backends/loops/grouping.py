"""Grouping calls into kernels: runs of calls that threads can work through with no barrier between them.

Two calls that share a buffer can be in one kernel if both use it locally. Each thread then takes its own rows through
the whole chain, while they are still in its cache.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from rushlight._backends.loops.expressions import Buffer
from rushlight._backends.loops.extents import common_divisor, constant_factor
from rushlight._backends.loops.formulas import Formulas, Number
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.transposes import as_transpose
from rushlight._backends.loops.merging import with_maps_merged
from rushlight._backends.loops.nests import Nest, as_call
from rushlight._backends.loops.stages import Call, Fallback, Goto, Item, Label, Region, Stack, Stage
from rushlight._core.sizes import Dim, estimate, is_same, upper_bound

# Nanoseconds. Less work than this is not worth moving data between cores for.
WORTH_THREADS = 8_000
# Less than this is left to one thread unless it continues a chain, so that what needs it need not wait a whole kernel.
BRIEF_CALL, BRIEF_UNSHARED = 100, 1_000
# The work in a block: enough to hide its overheads, and little enough to even out threads that run unequally fast.
BLOCK_COST = 150_000
MOST_BLOCKS_PER_THREAD = 4
# Beyond that, blocks are cut until what a call leaves for the next fits the second-level cache.
HANDED_BYTES = 128 << 10
STREAMED_BYTES, BYTES_PER_NANOSECOND = 256 << 10, 30
SMALL_PART = 16  # one in so many
# A call joins an earlier kernel only across this many bytes of results, since its own then live that much longer.
REORDER_BYTES = 8 << 20
_FRACTION = 1 << 12  # the cost of a unit of work is a multiple of one over this


@dataclass(eq=False)
class Group:
    calls: list[Call] = field(default_factory=list)
    units: int = 0  # divides the rows of every call that depends on another here; 0 if none does
    blocks: Number = 1
    cost: Number = 0

    @property
    def greatest_cost(self) -> float:
        return sum(call.greatest_cost for call in self.calls)


Grouped = Group | Fallback | Label | Goto | Stack


def group(
    items: Sequence[Item], machine: Machine, threads: int, protected: set[Buffer], formulas: Formulas
) -> list[Grouped]:
    """`threads` is only a hint: the result is right, and gives the same bits, for any number."""
    grouped: list[Grouped] = []
    run: list[Call] = []
    for item in (*with_maps_merged(list(flattened(items))), None):
        if isinstance(item, Stage | Call):
            run.append(item if isinstance(item, Call) else as_transpose(item, machine) or as_call(item, machine))
            continue
        grouped += _with_blocks(_chains(run, threads, protected), threads, formulas)
        grouped += [item] if item else []
        run = []
    return grouped


def buffers_in(step: Grouped) -> Collection[Buffer]:
    """Each root that a step reads or writes."""
    if isinstance(step, Group):
        return {each.buffer.root: None for call in step.calls for each in call.operands}
    return {buffer.root: None for buffer in (*step.reads, *step.writes)}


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
            self.group, self.rows = group, common_divisor(rows, self.rows) if group == self.group else rows


def _chains(calls: Sequence[Call], threads: int, protected: set[Buffer]) -> list[Group]:
    """Put each call in the earliest group that it can be in.

    The groups at even places are for one thread, which runs them between two barriers at no further cost.
    """
    groups: list[Group] = []
    readers: dict[Buffer, _Uses] = {}
    writers: dict[Buffer, _Uses] = {}
    alone = collections.defaultdict[int, float](float)  # the cost of each group that is for one thread
    early = collections.defaultdict[int, int](int)  # the bytes of results that have gone below each floor
    floor, moved, can_fail_in = 0, 0, -1
    for call in calls:
        operands = [(each.buffer.root, each.written, call.routine.rows if each.local else 1) for each in call.operands]
        after = _Uses()
        for buffer, written, rows in operands:
            for earlier in (writers.get(buffer), readers.get(buffer) if written else None):
                if earlier is not None:
                    after.add(earlier.group, common_divisor(rows, earlier.rows))
            if written and buffer in protected:
                after.add(can_fail_in, 1)
        index, made = max(after.group, floor), sum(estimate(each.nbytes) for each in call.writes)
        if after.group < floor - 1 and early[floor] + made <= REORDER_BYTES:
            # Packing a weight beside a chain of large results would put a barrier in that chain.
            index, early[floor] = max(after.group, floor - 2, 0), early[floor] + made
        follows = index == after.group
        if follows and index % 2 and shares_evenly(units := common_divisor(after.rows, groups[index].units), threads):
            groups[index].units = units
        elif _is_brief(call, alone[index + index % 2]):
            index += index % 2
            alone[index] += call.greatest_cost
        else:
            index += 1 if index % 2 == 0 else 2 * follows
        groups += [Group(units=1 - at % 2) for at in range(len(groups), index + 1)]
        groups[index].calls.append(call)
        for buffer, written, rows in operands:
            (writers if written else readers).setdefault(buffer, _Uses()).add(index, rows)
        moved += made
        can_fail_in = max(can_fail_in, index) if call.can_fail else can_fail_in
        if moved > REORDER_BYTES:
            floor, moved = len(groups) - 1, 0
    return [each for each in groups if each.calls]


def _is_brief(call: Call, before: float) -> bool:
    """Whether to leave it to the one thread that already has so much to do alone."""
    if is_same(call.routine.rows, 1):
        return call.greatest_cost < BRIEF_UNSHARED
    starts_chain = any(each.local for each in call.operands if each.written)
    return call.greatest_cost < (BRIEF_CALL if starts_chain else BRIEF_UNSHARED) and before < WORTH_THREADS / 2


def shares_evenly(units: int, threads: int) -> bool:
    if constant_factor(units) % threads == 0:
        return estimate(units) > 1
    return estimate(units) >= (2 if type(units) is Dim else 4) * threads


def _with_blocks(groups: Sequence[Group], threads: int, formulas: Formulas) -> list[Group]:
    """Divide each group that may be worth it into blocks, and join neighbours that are not."""
    result: list[Group] = []
    for each in groups:
        each.cost = _cost(each.calls, formulas)
        if each.units == 0:
            each.units = max((call.routine.rows for call in each.calls), key=estimate)
        large = [buffer for buffer in _passed_over(each.calls) if upper_bound(buffer.nbytes) >= STREAMED_BYTES]
        if upper_bound(each.units) > 1 and (large or each.greatest_cost >= WORTH_THREADS):
            cost = formulas.maximum(each.cost, _streaming_cost(large, formulas))
            each.blocks = _blocks(cost, _blocks_to_fit(each.calls, formulas), each.units, threads, formulas)
        if each.blocks != 1:
            result.append(each)
        elif result and result[-1].blocks == 1:
            result[-1].calls += each.calls
            result[-1].cost = formulas.add(result[-1].cost, each.cost)
        else:
            result.append(Group(each.calls, units=1, cost=each.cost))
    return result


def _passed_over(calls: Sequence[Call]) -> Collection[Buffer]:
    """The roots that the calls use, but for those of which a nest takes only a small part, such as one row."""
    return {
        each.buffer.root: None
        for call in calls
        for each in call.operands
        if not isinstance(call.routine, Nest) or SMALL_PART * estimate(call.work) > estimate(each.buffer.size)
    }


def _cost(calls: Sequence[Call], formulas: Formulas) -> Number:
    fixed, by_work = 0.0, collections.defaultdict[int, float](float)
    for call in calls:
        if type(work := call.work) is Dim:
            by_work[work] += call.routine.cost / max(estimate(work), 1)
        else:
            fixed += call.routine.cost
    terms = [formulas.multiply(work, math.ceil(each * _FRACTION)) for work, each in by_work.items()]
    return formulas.divide(formulas.total([*terms, int(fixed * _FRACTION)]), _FRACTION)


def _streaming_cost(buffers: Sequence[Buffer], formulas: Formulas) -> Number:
    """The time to read those that are too large to stay in one core's cache, which two may hold."""
    sizes = [formulas.multiply(formulas.reaches(each.nbytes, STREAMED_BYTES), each.nbytes) for each in buffers]
    return formulas.divide(formulas.total(sizes), BYTES_PER_NANOSECOND)


def _blocks_to_fit(calls: Sequence[Call], formulas: Formulas) -> Number:
    """Every block reads the weights again, so it is not made smaller than they are."""
    written = {each.buffer.root for call in calls for each in call.operands if each.written}
    read = [each for call in calls for each in call.operands if not each.written]
    handed = max((each.buffer.nbytes for each in read if each.buffer.root in written), key=estimate, default=0)
    shared = {each.buffer.root for each in read if not each.local}.intersection(_passed_over(calls))
    return formulas.divide(handed, max(HANDED_BYTES, sum(estimate(each.nbytes) for each in shared)))


def _blocks(cost: Number, fewest: Number, units: int, threads: int, formulas: Formulas) -> Number:
    rounds = formulas.divide(formulas.add(cost, threads * BLOCK_COST // 2), threads * BLOCK_COST)
    rounds = formulas.minimum(formulas.maximum(rounds, formulas.reaches(cost, WORTH_THREADS)), MOST_BLOCKS_PER_THREAD)
    if isinstance(rounds, int):
        even = [count for count in range(rounds, 0, -1) if constant_factor(units) % (count * threads) == 0]
        rounds = even[0] if even else rounds
    rounds = formulas.maximum(rounds, formulas.divide(fewest, threads))
    return formulas.maximum(formulas.minimum(formulas.multiply(rounds, threads), units), 1)
