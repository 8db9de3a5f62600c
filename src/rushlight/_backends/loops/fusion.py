"""Merging stages that loop over the same points, so that values pass between them in registers."""

from __future__ import annotations

import math

from rushlight._backends.loops.expressions import Access, Buffer, Expr, loads, rebuilt, walk
from rushlight._backends.loops.stages import Call, Item, Label, Stage
from rushlight._core.sizes import estimate
from rushlight._ir.graph import Node

# Beyond these, a loop runs out of registers or of streams that the processor can prefetch.
MOST_EXPRESSIONS = 96
MOST_STREAMS = 16
FEWEST_SHARED = 32  # points, which threads could share


class Schedule:
    """Items in the order that they run. Each buffer is complete before it is read, and is never written after."""

    def __init__(self) -> None:
        self.origins: tuple[Node, ...] = ()  # of the items that are added from now on
        self.superseded: set[Buffer] = set()  # which can be changed in place, as long as their readers stay before that
        self._items: list[Item | None] = []  # None where a stage has moved on
        self._written_at: dict[Buffer, int] = {}
        self._read_at: dict[Buffer, int] = {}
        self._can_fail_at = self._fence_at = -1

    @property
    def items(self) -> list[Item]:
        return [item for item in self._items if item is not None]

    def append(self, item: Item) -> None:
        if isinstance(item, Stage | Call):
            item.origins = item.origins or self.origins
        self._items.append(None)
        self._place(item, len(self._items) - 1)

    def fuse(self, stage: Stage, overwrites: Buffer | None = None) -> None:
        """Add a stage, as part of an earlier one if they share a whole array and one can move to the other.

        A stage whose result is to replace the contents of `overwrites` stays where that can be done in place.
        """
        reads, points = stage.reads, math.prod(stage.shape)
        shared = [buffer for buffer in reads if buffer.size == points]
        # Reading a number once would gain nothing, and each result would have to wait for the other's operands.
        searched = [self._written_at] if points == 1 else [self._written_at, self._read_at]
        neighbours = {places.get(buffer, -1) for buffer in shared for places in searched}
        earliest = max(self._written_at.get(buffer, -1) for buffer in reads) if reads else -1
        if overwrites is not None:
            earliest = max(earliest, self._read_at.get(overwrites, -1), self._can_fail_at)
        for position in sorted([each for each in neighbours if each > self._fence_at], reverse=True):
            earlier = self._items[position]
            if not isinstance(earlier, Stage) or earlier.partial or earlier.can_fail:
                continue
            can_rise = earliest <= position
            can_sink = not any(buffer in self._read_at for buffer in earlier.writes)
            can_sink = can_sink and self.superseded.isdisjoint(earlier.reads)
            if (can_rise or can_sink) and (both := merged(earlier, stage)):
                both.origins = earlier.origins + self.origins
                if can_rise:
                    self._place(both, position)
                else:
                    self._items[position] = None
                    self.append(both)
                return
        self.append(stage)

    def _place(self, item: Item, position: int) -> None:
        self._items[position] = item
        # What overwrites part of a buffer depends on the rest being there, as a reader does.
        for buffer in (*item.reads, *(each for each in item.writes if not isinstance(item, Stage) or item.partial)):
            self._read_at[buffer] = max(self._read_at.get(buffer, -1), position)
        for buffer in item.writes:
            # A stage that grows in its old place may write a buffer that a later one has since changed in part.
            self._written_at[buffer] = max(self._written_at.get(buffer, -1), position)
        if item.can_fail:
            self._can_fail_at = position
        if isinstance(item, Label):
            self._fence_at = position


def merged(first: Stage, second: Stage) -> Stage | None:
    """One stage that does both, if the second needs of the first only what it computes at the same point."""
    if math.prod(first.shape) != math.prod(second.shape):
        return None
    for shape in (first.shape, second.shape):
        early, late = first.reshaped(shape), second.reshaped(shape)
        if early and late and _loop_alike(early, late):
            return _joined(early, late)
    return None


def _loop_alike(first: Stage, second: Stage) -> bool:
    """Reductions over the same axes do, and a map does with a reduction that visits the points in order.

    One thread alone reduces a stage to a number, so only another such reduction of the same arrays joins that.
    """
    if _is_total(first) or _is_total(second):
        return first.reduced_axes == second.reduced_axes and _streams(first) == _streams(second)
    if first.reduced_axes == second.reduced_axes:
        return True
    if first.reduced_axes and second.reduced_axes:
        return False
    reduced = first.reduced_axes or second.reduced_axes
    return all(axis in reduced or first.shape[axis] == 1 for axis in range(reduced[0], len(first.shape)))


def _is_total(stage: Stage) -> bool:
    kept = [size for axis, size in enumerate(stage.shape) if axis not in stage.reduced_axes]
    return math.prod(kept) == 1 and estimate(math.prod(stage.shape)) >= FEWEST_SHARED


def _streams(stage: Stage) -> set[Access]:
    return {expr.detail for expr in loads(stage.expressions) if expr.detail.moves}


def _joined(first: Stage, second: Stage) -> Stage | None:
    produced = {store.access.buffer: store for store in first.stores if store.access}

    def forward(expr: Expr) -> Expr | None:
        store = produced.get(expr.detail.buffer)
        if store is None:
            return expr
        return store.value if expr.access == store.access and not store.combine else None

    values = rebuilt(second.expressions, forward)
    if values is None:
        return None
    later = [store._replace(value=value) for store, value in zip(second.stores, values, strict=True)]
    both = Stage(first.shape, first.stores + later)
    fits = len(_streams(both)) + len(both.stores) <= MOST_STREAMS and len(walk(both.expressions)) <= MOST_EXPRESSIONS
    return both if fits else None
