"""Saving what a write to a few places of a large buffer replaces, so that it can be undone.

A run that fails must leave the caller's memory as it was, and a loop's gradient needs the state of each iteration. The
other way to both is a copy, which costs the buffer and not the write.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from rushlight._backends.loops.expressions import Access, Buffer, Expr, constant, dense, load, walk
from rushlight._backends.loops.stages import Goto, Item, Label, Region, Savepoint, Stack, Stage, Store
from rushlight._core import dtypes
from rushlight._core.layout import Shape
from rushlight._core.sizes import estimate
from rushlight._ops.pointwise.comparisons import eq

LARGE_BYTES = 8192
"""A smaller buffer is copied in less time than it takes to avoid that."""


def is_worth_undoing(buffer: Buffer, writers: Sequence[Item]) -> bool:
    """Whether the items write only places that can be saved first, and that is cheaper than a copy."""
    stages = [item for item in writers if isinstance(item, Stage) and item.partial and len(item.stores) == 1]
    points = sum(estimate(math.prod(stage.shape)) for stage in stages)
    return len(stages) == len(writers) and points < estimate(buffer.size) and estimate(buffer.nbytes) >= LARGE_BYTES


def with_savepoints(items: Sequence[Item], undone: Collection[Buffer]) -> Iterator[Item]:
    """Before each write to one of these buffers, save what it replaces."""
    for item in items:
        if isinstance(item, Stage) and _changes(item, undone):
            saves, restore = _saving(item)
            yield from saves
            yield Savepoint(restore)
        yield item


def _changes(item: Item, buffers: Collection[Buffer]) -> bool:
    restored = [each.root for each in item.restores] if isinstance(item, Region) else []
    return any(each.root in buffers and each.root not in restored for each in item.writes)


def _saving(write: Stage) -> tuple[list[Stage], Stage]:
    """The stages that save what a write replaces, and the one that puts it back."""
    ((place, _, _, indirect),), saves = write.stores, []
    assert place is not None

    def kept(expr: Expr, shape: Shape) -> Expr:
        access = dense(Buffer(expr.dtype, math.prod(shape)), shape)
        saves.append(Stage(shape, [Store(access, expr)], origins=write.origins))
        return load(access)

    if indirect is not None:  # which may read memory that has changed by the time of the undoing
        steps = [each.detail.strides for each in walk([indirect]) if type(each.detail) is Access]
        moving = [size if any(each[axis] != 0 for each in steps) else 1 for axis, size in enumerate(write.shape)]
        indirect = kept(indirect, tuple(moving))
    old = kept(load(place, indirect), write.shape)
    return saves, Stage(write.shape, [Store(place, old, None, indirect)], partial=True, origins=write.origins)


def with_rollback(items: Sequence[Item]) -> tuple[list[Item], dict[Savepoint, Label]]:
    """The items, then a jump over those that restore, last first. With them comes where to begin for each savepoint."""
    entries, end = {item: Label() for item in items if isinstance(item, Savepoint)}, Label()
    rollback = [item for savepoint, entry in reversed(entries.items()) for item in (entry, savepoint.restore)]
    return [*items, Goto(end), *rollback, end] if entries else list(items), entries


class UndoLog:
    """Keeps on the run-time stack what writes replace, each with a number that tells which write it was."""

    def __init__(self) -> None:
        self._entries: list[tuple[list[Buffer], Stage]] = []

    @staticmethod
    def can_follow(buffer: Buffer, items: Sequence[Item]) -> bool:
        def writers(items: Sequence[Item]) -> Iterator[Item]:
            for item in (each for each in items if _changes(each, [buffer])):
                is_open = isinstance(item, Region) and not any(isinstance(each, Stack) for each in item.items)
                yield from writers(item.items) if isinstance(item, Region) and is_open else [item]

        return is_worth_undoing(buffer, list(writers(items)))

    def following(self, buffers: Collection[Buffer], items: Sequence[Item]) -> Iterator[Item]:
        """The items, with an entry before each write to one of the buffers."""
        for item in items:
            if isinstance(item, Region) and _changes(item, buffers):
                item = Region(list(self.following(buffers, item.items)))
            elif isinstance(item, Stage) and _changes(item, buffers):
                saves, restore = _saving(item)
                self._entries.append((saved := [buffer for each in saves for buffer in each.writes], restore))
                yield from saves
                yield from [*(Stack(each, pops=False) for each in saved), _push(len(self._entries))]
            yield item

    def mark(self) -> list[Item]:
        return [_push(0)] if self._entries else []

    def back_to_mark(self) -> list[Item]:
        """Undo the writes since the last mark, and take that off too."""
        if not self._entries:
            return []
        number, is_it = dense(Buffer(dtypes.int64, 1), ()), dense(Buffer(dtypes.bool, 1), ())
        items: list[Item] = [top := Label(), Stack(number.buffer, pops=True)]
        for each, (saved, restore) in enumerate(self._entries, 1):
            test = Expr(eq, dtypes.bool, (load(number), constant(each, dtypes.int64)))
            items += Stage((), [Store(is_it, test)]), Goto(other := Label(), unless=is_it.buffer)
            items += *[Stack(buffer, pops=True) for buffer in reversed(saved)], restore, Goto(top), other
        return items


def _push(number: int) -> Stack:
    return Stack(Buffer(dtypes.int64, 1, contents=np.array([number], np.int64)), pops=False)
