"""Writing to a few places of the caller's memory while the run can still fail, and undoing that if it does.

The other way to leave a large buffer as it was is to work on a copy, which costs the buffer and not the write.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

from rushlight._backends.loops.expressions import Access, Buffer, Expr, dense, load, walk
from rushlight._backends.loops.stages import Goto, Item, Label, Savepoint, Stage, Store
from rushlight._core.layout import Shape
from rushlight._core.sizes import estimate

LARGE_BYTES = 8192
"""A smaller buffer is copied in less time than it takes to go round that."""


def is_worth_undoing(buffer: Buffer, writers: Sequence[Item]) -> bool:
    """Whether the items write only places that can be saved first, and that is cheaper than a copy."""
    stages = [item for item in writers if isinstance(item, Stage) and item.partial and len(item.stores) == 1]
    points = sum(estimate(math.prod(stage.shape)) for stage in stages)
    return len(stages) == len(writers) and points < estimate(buffer.size) and estimate(buffer.nbytes) >= LARGE_BYTES


def with_savepoints(items: Sequence[Item], undone: Collection[Buffer]) -> Iterator[Item]:
    """Before each write to one of these buffers, save what it replaces."""
    for item in items:
        if isinstance(item, Stage) and any(buffer.root in undone for buffer in item.writes):
            yield from _saving(item)
        yield item


def _saving(write: Stage) -> Iterator[Item]:
    ((place, _, _, indirect),) = write.stores
    assert place is not None

    def kept(expr: Expr, shape: Shape) -> tuple[Stage, Expr]:
        access = dense(Buffer(expr.dtype, math.prod(shape)), shape)
        return Stage(shape, [Store(access, expr)], origins=write.origins), load(access)

    if indirect is not None:  # which may read memory that has changed by the time of the failure
        steps = [each.detail.strides for each in walk([indirect]) if type(each.detail) is Access]
        moving = [size if any(each[axis] != 0 for each in steps) else 1 for axis, size in enumerate(write.shape)]
        stage, indirect = kept(indirect, tuple(moving))
        yield stage
    stage, old = kept(load(place, indirect), write.shape)
    yield stage
    yield Savepoint(Stage(write.shape, [Store(place, old, None, indirect)], partial=True, origins=write.origins))


def with_rollback(items: Sequence[Item]) -> tuple[list[Item], dict[Savepoint, Label]]:
    """The items, then a jump over those that restore, last first. With them comes where to begin for each savepoint."""
    entries, end = {item: Label() for item in items if isinstance(item, Savepoint)}, Label()
    rollback = [item for savepoint, entry in reversed(entries.items()) for item in (entry, savepoint.restore)]
    return [*items, Goto(end), *rollback, end] if entries else list(items), entries
