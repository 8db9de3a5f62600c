"""What lowering must know in advance if a write to a part of an array is to cost only that part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from rushlight._backends.loops.undo import LARGE_BYTES
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.layout import layout
from rushlight._core.sizes import estimate
from rushlight._ir import primitives
from rushlight._ir.control import cond, unwind, while_
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ops.gather_scatter import _gather, _scatter
from rushlight._ops.index.scatter import scatter_combined

SCATTERS = (_scatter, scatter_combined)
WRITES = (primitives.write, *SCATTERS)
_FEW = 4

_T = TypeVar("_T")


def is_few(part: Value, whole: Value) -> bool:
    return _FEW * estimate(part.type.numel) <= estimate(whole.type.numel)


def is_large(value: Value) -> bool:
    return estimate(value.type.numel) * value.dtype.itemsize >= LARGE_BYTES


def only_rearranges(node: Node) -> bool:
    if node.op is not primitives.window:
        return False
    base, shape, strides, _ = node.args
    seen = layout(shape, base.dtype, strides)
    return bool(seen.dense and seen.numel == base.type.numel)


def source_of(value: Value) -> Value:
    """What the value is a window of, or else the value itself."""
    while value.node is not None and value.node.op is primitives.window:
        value = value.node.args[0]
    return value


def patched(value: Value) -> Value:
    """What the value is made from by writes, loops and branches that may each work in its place."""
    while (node := value.node) is not None:
        at = node.results.index(value)
        if node.op in WRITES or only_rearranges(node):
            value = node.args[0]
        elif node.op in (while_, unwind):
            value = node.args[2 if node.op is while_ else 4][at]
        elif node.op is cond:
            branches = zip(node.args[1:3], node.args[3:], strict=True)
            given = [patched_operand(branch, operands, at) for branch, operands in branches]
            if (operand := given[0] or given[1]) is None:
                break
            value = operand
        else:
            break
    return value


def patched_operand(branch: Graph, operands: Sequence[_T], at: int) -> _T | None:
    """The one from which a branch's output is `patched`, if any."""
    return dict(zip(branch.parameters, operands, strict=True)).get(patched(branch.outputs[at]))


def written_back(graph: Graph) -> set[Value]:
    """The windows that are scattered into and then written to their source, as by `cache[layer, :, at] = keys`."""
    found = set()
    for node in graph.nodes:
        if node.op is primitives.write:
            base, new = map(source_of, node.operands)
            part = new.node.args[0] if new.node is not None and new.node.op in SCATTERS else base
            if part is not base and source_of(part) is base and part.type.numel == node.args[1].type.numel:
                found.add(part)
    return found


def read_ahead(graph: Graph) -> set[Value]:
    """The small parts of arrays that must be read out at once, or their users would read the array after it changes."""
    changed_at: dict[Value, int] = {}
    for position, node in enumerate(graph.nodes):
        for base in node.operands[:1] if node.op in WRITES else node.operands if node.subgraphs else ():
            changed_at[source_of(base)] = position
    found, needed_at = set(), dict[Value, int]()
    for position, node in reversed(list(enumerate(graph.nodes))) if changed_at else ():
        if isinstance(node.op, PointwiseOp) or node.op in (primitives.window, primitives.cast, _gather):
            (result,), source = node.results, source_of(node.args[0])
            until = needed_at.get(result, position)
            is_part = node.op is _gather or (node.op is primitives.window and is_few(result, source))
            if is_part and position < changed_at.get(source, -1) < until:
                found.add(result)
            else:
                position = until
        for operand in node.operands:
            needed_at[operand] = max(needed_at.get(operand, -1), position)
    return found
