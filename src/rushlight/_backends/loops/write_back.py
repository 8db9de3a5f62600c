"""Storing only the changed part of a parameter, since another thread or process may be writing to the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Access, Buffer, constant, dense, load
from rushlight._backends.loops.extents import is_empty
from rushlight._backends.loops.indirect import addressed
from rushlight._backends.loops.partial_writes import WRITES, only_rearranges
from rushlight._backends.loops.reuse import without_dead_stores
from rushlight._backends.loops.stages import Item, Stage, Store
from rushlight._core import dtypes
from rushlight._core.layout import layout
from rushlight._ir import primitives
from rushlight._ir.graph import Node, Value


class Changes(NamedTuple):
    """Stages that copy the written places of a new value, and the buffers that keep their indices until then."""

    stages: list[Stage]
    indices: list[Buffer]


def changes_to(block: Block, target: Buffer, parameter: Value, value: Value) -> Changes | None:
    """None unless the value is the parameter after writes to parts of it. Call it before any parameter is replaced."""
    writes = _writes_between(parameter, value, target)
    if not writes:
        return None
    source, changes = block.whole(value), Changes([], [])
    for node, place in writes:
        shape, indirect = node.args[1 if node.op is primitives.write else 2].shape, None
        if is_empty(shape):
            continue
        if node.op is not primitives.write:
            base, indices = node.args[:2]
            kept = [block.evaluate(block.values[index], index.shape) for index in indices]
            changes.indices.extend(each.buffer for each in kept)
            place, indirect = addressed(place, base.shape, indices[0].shape, list(map(load, kept)))
            indirect = indirect or constant(0, dtypes.int64)
        store = Store(place, load(place._replace(buffer=source), indirect), None, indirect)
        changes.stages.append(Stage(shape, [store], partial=True))
    block.private.difference_update(changes.indices)
    return changes


def with_partial_copies(items: Sequence[Item], changes: Mapping[Buffer, Changes]) -> list[Item]:
    """The changes in place of each whole copy that is left. A parameter that is changed in place has none."""
    result: list[Item] = []
    for item in items:
        pair = item.copied if isinstance(item, Stage) and item.partial else None
        result += changes[pair[1]].stages if pair and pair[1] in changes else [item]
    return without_dead_stores(result, {buffer for each in changes.values() for buffer in each.indices})


def _writes_between(parameter: Value, value: Value, target: Buffer) -> list[tuple[Node, Access]]:
    """Each write, with where the parameter has its places, or has its base if they are known only at run time."""
    chain, first = [], value
    while first is not parameter:
        if (node := first.node) is None or not (node.op in WRITES or only_rearranges(node)):
            return []
        chain.append(node)
        first = node.args[0]
    writes, whole = [], dense(target, parameter.shape)
    for node in reversed(chain):
        base = node.args[0]
        place: Access | None = whole
        if node.op is primitives.window:
            place = whole.through(base.shape, *node.args[1:])
        elif node.op is primitives.write:
            place = whole.through(base.shape, node.args[1].shape, *node.args[2:])
        if place is None:
            return []
        if node.op is primitives.window:
            whole = place
        else:
            writes.append((node, place))
    return writes if layout(value.shape, value.dtype, whole.strides).contiguous else []
