"""Computing a term in the loop that made its operands, if that leaves fewer arrays to keep.

A GELU then keeps its slope for the backward pass, and neither its input nor the distribution function.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from rushlight._backends.loops.expressions import Buffer, Expr, dense, load, walk
from rushlight._backends.loops.fusion import merged
from rushlight._backends.loops.stages import Item, Stage, Store
from rushlight._core.dtypes import DType
from rushlight._core.sizes import estimate

LEAST_BYTES = 32 << 10  # a smaller array may still be in the cache


def with_early_terms(
    items: Sequence[Item], private: Collection[Buffer], allocate: Callable[[DType, int], Buffer]
) -> list[Item]:
    """`private` has the buffers that only these items use. The stores that are no longer needed stay."""
    result, readers = list(items), collections.defaultdict[Buffer, set[int]](set)
    for position, item in enumerate(items):
        for buffer in item.reads:
            readers[buffer].add(position)
    writers = {buffer: position for position, item in enumerate(items) for buffer in item.writes}
    for position, item in enumerate(items):
        if not isinstance(item, Stage) or item.last_chunk is not None:
            continue
        points = math.prod(item.shape)
        large = [each for each in item.reads if each in private and estimate(each.nbytes) >= LEAST_BYTES]
        for origin in sorted({writers[each] for each in large if writers.get(each, position) < position - 1}):
            early, late = result[origin], result[position]
            if not isinstance(early, Stage) or not isinstance(late, Stage) or early.partial or early.can_fail:
                continue
            at_hand = {each for each in large if each.size == points and each in (*early.reads, *early.writes)}
            kept = {each for each in at_hand if {at for at in readers[each] if at > origin} == {position}}
            terms = _largest_terms(late.expressions, kept) if len(kept) > 1 else []
            if len(terms) != 1 or terms[0].dtype.itemsize > max(each.dtype.itemsize for each in kept):
                continue
            place = dense(allocate(terms[0].dtype, points), late.shape)
            if both := merged(early, Stage(late.shape, [Store(place, terms[0])])):
                result[origin] = replace(both, origins=early.origins)
                result[position] = _with_replaced(late, terms[0], load(place))
    return result


def _largest_terms(roots: Sequence[Expr], buffers: Collection[Buffer]) -> list[Expr]:
    """The subexpressions that read these buffers and no other, and are not only part of another such."""
    is_within: dict[Expr, bool] = {}
    reads: dict[Expr, bool] = {}
    used: list[Expr] = list(roots)
    for expr in walk(roots):
        is_load = expr.op == "load"
        is_within[expr] = all(map(is_within.get, expr.args)) and (not is_load or expr.detail.buffer in buffers)
        reads[expr] = is_load or any(map(reads.get, expr.args))
        if not is_within[expr]:
            used += expr.args
            if is_load and expr.detail.buffer in buffers:  # at an index from elsewhere
                return []
    return [expr for expr in dict.fromkeys(used) if is_within[expr] and reads[expr]]


def _with_replaced(stage: Stage, old: Expr, new: Expr) -> Stage:
    changed = {old: new}
    for expr in walk(stage.expressions):
        changed.setdefault(expr, Expr(expr.op, expr.dtype, tuple([changed[arg] for arg in expr.args]), expr.detail))
    stores = [
        each._replace(value=changed[each.value], indirect=each.indirect and changed[each.indirect])
        for each in stage.stores
    ]
    return replace(stage, stores=stores)
