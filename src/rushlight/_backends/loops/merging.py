"""Merging neighbouring maps once it is known which buffers share memory.

Fusion sees only whole arrays that are written once. This also takes in the pieces of a concatenation, the rows that a
loop reads from and writes to its stacks, and copies into a loop's state, so that a recurrent cell is one loop.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from rushlight._backends.loops.expressions import Access, Buffer, Expr, loads, rebuilt, restrided, roots_of, walk
from rushlight._backends.loops.extents import is_one_to_one
from rushlight._backends.loops.orders import laid_out, order_of, permuted
from rushlight._backends.loops.stages import Call, Item, Stage, Store
from rushlight._core.layout import Shape
from rushlight._ir.graph import Node

MOST_EXPRESSIONS, MOST_STREAMS = 256, 24
FARTHEST = 4  # items that a stage may pass

_Item = TypeVar("_Item", bound=Item)


class _Touch(NamedTuple):
    access: Access
    written: bool
    indirect: bool


def with_maps_merged(items: Sequence[_Item]) -> list[_Item | Stage]:
    """Each map joins one shortly before it that runs over some of the same memory. No item is a region."""
    merged: list[_Item | Stage] = []
    grown: set[int] = set()
    for item in items:
        if isinstance(item, Stage) and (found := _joined_earlier(item, merged)):
            position, merged[position] = found
            grown.add(position)
        else:
            merged.append(item)
    read = {buffer.root for item in merged for buffer in item.reads}
    return [
        _without_stores_unread(item, read) if at in grown and isinstance(item, Stage) else item
        for at, item in enumerate(merged)
    ]


def _without_stores_unread(stage: Stage, read: set[Buffer]) -> Stage:
    targets = [buffer.root for buffer in stage.writes]
    stores = [store for store, each in zip(stage.stores, targets, strict=True) if each in read or each.slot is not None]
    return dataclasses.replace(stage, stores=stores) if stores else stage


def _joined_earlier(stage: Stage, items: Sequence[Item]) -> tuple[int, Stage] | None:
    reads, writes = roots_of(stage.reads), roots_of(stage.writes)
    for position in reversed(range(max(len(items) - FARTHEST, 0), len(items))):
        earlier = items[position]
        if not isinstance(earlier, Stage | Call) or earlier.can_fail:
            break
        if isinstance(earlier, Stage) and (both := _merged(earlier, stage) or _with_copy(earlier, stage)):
            return position, both
        if roots_of(earlier.writes) & (reads | writes) or roots_of(earlier.reads) & writes:
            break
    return None


def _merged(first: Stage, second: Stage) -> Stage | None:
    if math.prod(first.shape) != math.prod(second.shape) or not _streamed(first) & _streamed(second):
        return None
    if not (_is_plain_map(first) and _is_plain_map(second)):
        return None
    for shape in (first.shape, second.shape):
        early, late = first.reshaped(shape), second.reshaped(shape)
        if early and late:
            return _joined(early, late, first.origins + second.origins)
    return None


def _with_copy(first: Stage, copy: Stage) -> Stage | None:
    """A stage that makes a buffer in pieces, and also stores each piece where `copy` would then move it."""
    (target, value, _, indirect), *others = copy.stores
    if others or not target or not (source := value.access) or source.buffer.root not in roots_of(first.writes):
        return None
    order, size = order_of(source.strides, copy.shape), source.buffer.size
    pieces = [store for store in first.stores if store.access and store.access.buffer.root is source.buffer.root]
    made = len({store.access.offset for store in pieces if store.access}) * math.prod(first.shape)
    is_whole = source == laid_out(source.buffer, copy.shape, order) and math.prod(copy.shape) == made == size
    if not (is_whole and _is_plain_map(first) and _is_plain_map(copy)):
        return None
    needed = roots_of([each.detail.buffer for each in loads([indirect] if indirect else [])])
    if needed & roots_of(first.writes) or target.buffer.root in roots_of([*first.reads, *first.writes]):
        return None
    stores, everywhere = list(first.stores), indirect and restrided(indirect, lambda _: (0,) * len(first.shape))
    in_order = target._replace(strides=permuted(target.strides, order))
    for access, piece, _, is_indirect in pieces:
        place = access and in_order.through(permuted(copy.shape, order), first.shape, access.strides, access.offset)
        if not place or is_indirect:
            return None
        stores.append(Store(place, piece, None, everywhere))
    return _if_small(Stage(first.shape, stores, partial=True, origins=first.origins + copy.origins))


def _touches(stage: Stage) -> Iterator[_Touch]:
    for expr in loads(stage.expressions):
        yield _Touch(expr.detail, False, bool(expr.args))
    for store in stage.stores:
        if store.access:
            yield _Touch(store.access, True, store.indirect is not None)


def _streamed(stage: Stage) -> set[Buffer]:
    return {access.buffer.root for access, _, _ in _touches(stage) if access.moves}


def _is_plain_map(stage: Stage) -> bool:
    """Whether its points are independent, and it goes through all its memory in order."""
    if stage.last_chunk is not None or not all(
        access
        and not combine
        and (indirect is None or indirect.is_uniform)
        and is_one_to_one(stage.shape, access.strides)
        for access, _, combine, indirect in stage.stores
    ):
        return False
    inner = max([axis for axis, size in enumerate(stage.shape) if size != 1], default=-1)
    return inner >= 0 and all(access.strides[inner] in (0, 1) for access, _, _ in _touches(stage))


def _can_interleave(early: _Touch, late: _Touch, shape: Shape) -> bool:
    """Whether they touch an element only at one point, if either writes it."""
    if early.access.buffer.root is not late.access.buffer.root or not (early.written or late.written):
        return True
    if early.indirect or late.indirect or early.access.strides != late.access.strides:
        return False
    distance = late.access.offset - early.access.offset
    return distance == 0 or is_one_to_one((*shape, 2), (*early.access.strides, distance))


def _joined(early: Stage, late: Stage, origins: tuple[Node, ...]) -> Stage | None:
    before, after = set(_touches(early)), set(_touches(late))
    if not all(_can_interleave(first, second, early.shape) for first in before for second in after):
        return None
    produced = {(store.access.buffer.root, store.access.offset): store.value for store in early.stores if store.access}

    def forward(expr: Expr) -> Expr:
        return produced.get((expr.detail.buffer.root, expr.detail.offset), expr) if expr.op == "load" else expr

    values = rebuilt([store.value for store in late.stores], forward)
    assert values is not None
    stores = [store._replace(value=value) for store, value in zip(late.stores, values, strict=True)]
    return _if_small(Stage(early.shape, early.stores + stores, partial=True, origins=origins))


def _if_small(stage: Stage) -> Stage | None:
    streams = {each for each in _touches(stage) if each.access.moves}
    return stage if len(streams) <= MOST_STREAMS and len(walk(stage.expressions)) <= MOST_EXPRESSIONS else None
