"""Dropping stores that nothing reads, and copies whose two buffers can be one."""

from __future__ import annotations

import bisect
import collections
import dataclasses
from collections.abc import Collection, Sequence

from rushlight._backends.loops.expressions import Buffer, loads
from rushlight._backends.loops.stages import Item, Label, Stage
from rushlight._backends.loops.undo import is_worth_undoing, with_savepoints


def without_dead_stores(items: Sequence[Item], private: Collection[Buffer]) -> list[Item]:
    """`private` has the buffers that only these items use."""
    read: set[Buffer] = set()
    kept: list[Item] = []
    for item in reversed(items):
        dead = {buffer for buffer in item.writes if buffer in private and buffer not in read}
        if dead and isinstance(item, Stage):
            stores = [store for store in item.stores if not store.access or store.access.buffer not in dead]
            item = dataclasses.replace(item, stores=stores)
        if item.can_fail or isinstance(item, Label) or not dead.issuperset(item.writes):
            read.update(item.reads)
            kept.append(item)
    return kept[::-1]


def without_copies(
    items: Sequence[Item], private: Collection[Buffer], protected: Collection[Buffer], donated: Collection[Buffer]
) -> list[Item]:
    """Have what computes a private buffer write straight to where it would be copied, if nothing could tell.

    A `protected` buffer must stay as it is until nothing can fail any more, unless the writes can be undone. A
    `donated` one may be changed once nothing will read it.
    """
    touched: dict[Buffer, list[int]] = collections.defaultdict(list)
    last_written: dict[Buffer, int] = {}
    for position, item in enumerate(items):
        for buffer in {each.root for each in (*item.reads, *item.writes)}:
            touched[buffer].append(position)
        last_written.update((buffer.root, position) for buffer in item.writes)
    last_failure = max((position for position, item in enumerate(items) if item.can_fail), default=-1)

    def is_early(source: Buffer, target: Buffer) -> bool:
        return target in protected and touched[source][0] <= last_failure

    def is_patched_copy(source: Buffer, target: Buffer) -> bool:
        birth, *later = touched[source]
        writers = [at for at in later if any(each.root is source for each in items[at].writes)]
        patches = [items[at] for at in writers if at not in copies or copies[at][0].root is not source]
        return birth in copies and copies[birth][0].root is target and is_worth_undoing(target, patches)

    def can_share(source: Buffer, target: Buffer, copy: int) -> bool:
        birth, uses = touched[source][0], touched[target]
        if source not in private or (is_early(source, target) and not is_patched_copy(source, target)):
            return False
        if touched[source][-1] > copy and max(last_written[source], last_written[target]) > copy:
            return False
        meanwhile = uses[bisect.bisect_left(uses, birth) : bisect.bisect_left(uses, copy)]
        return not meanwhile or (meanwhile == [birth] and _reads_in_step(items[birth], target, source))

    copies = {at: pair for at, item in enumerate(items) if isinstance(item, Stage) and (pair := item.copied)}
    undone: set[Buffer] = set()
    for position, pair in copies.items():
        source, target = pair[0].root, pair[1].root
        if source in donated and target in private and touched[source][-1] == touched[target][0] == position:
            target.merge_into(source)
            touched[source] += touched.pop(target)[1:]
            last_written[source] = last_written.pop(target)
        elif source is not target and can_share(source, target, position):
            if is_early(source, target):
                undone.add(target)
            source.merge_into(target)
            touched[target] = _union(touched[target], touched.pop(source))
            last_written[target] = max(last_written[target], last_written.pop(source))
    needless = {position for position, (source, target) in copies.items() if source.root is target.root}
    kept = [item for position, item in enumerate(items) if position not in needless]
    return list(with_savepoints(kept, undone)) if undone else kept


def _union(first: list[int], second: list[int]) -> list[int]:
    """Of two sorted lists. The longer is extended, so that a long chain of copies does not take quadratic time."""
    few, many = sorted((first, second), key=len)
    for position in few:
        at = bisect.bisect_left(many, position)
        if many[at : at + 1] != [position]:
            many.insert(at, position)
    return many


def _reads_in_step(item: Item, old: Buffer, new: Buffer) -> bool:
    """Whether the item reads each element of `old` only at the point where it writes that element of `new`."""
    if not isinstance(item, Stage) or any(buffer.root is old for buffer in item.writes):
        return False
    stores = [store for store in item.stores if store.access and store.access.buffer.root is new]
    if len(stores) != 1 or stores[0].combine or stores[0].indirect or not stores[0].access:
        return False
    reads = [expr for expr in loads(item.expressions) if expr.detail.buffer.root is old]
    return all(not expr.args and expr.detail[1:] == stores[0].access[1:] for expr in reads)
