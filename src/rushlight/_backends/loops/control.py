"""Lowering loops and branches to labels and jumps."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

from rushlight._backends.loops.accumulation import accumulating_in_place, writing_last
from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Buffer, Expr, binary, cast, constant, dense, load
from rushlight._backends.loops.partial_writes import is_large, patched_operand
from rushlight._backends.loops.stages import Call, Goto, Item, Label, Region, Stack, Stage, Store
from rushlight._backends.loops.undo import UndoLog
from rushlight._core import dtypes
from rushlight._core.sizes import minimum
from rushlight._ir.control import TANGENT_STEP, used_parameters
from rushlight._ir.graph import Graph, Value
from rushlight._ir.primitives import blank
from rushlight._ops.pointwise.arithmetic import add, sub

Values = Sequence[Value]


def lower_cond(
    block: Block, condition: Value, if_true: Graph, if_false: Graph, for_true: Values, for_false: Values
) -> list[Expr]:
    otherwise, end = Label(), Label()
    items = [Goto(otherwise, unless=block.whole(condition))]
    branches = [(if_true, _buffers(block, for_true)), (if_false, _buffers(block, for_false))]
    # A result that a branch makes by changing a part of a large operand is made in that operand's place.
    results, copies = list[Buffer](), dict[Buffer, Buffer]()
    for at, value in enumerate(if_true.outputs):
        given = [patched_operand(graph, buffers, at) for graph, buffers in branches]
        old = next((each for each in given if each and each not in copies and is_large(value)), None)
        results.append(block.superseding(old, ()) if old else block.allocate(value.dtype, value.type.numel))
        copies.update({old: results[-1]} if old else {})
    first, second = (
        block.lower_subgraph(graph, [copies.get(each, each) for each in buffers], results)
        for graph, buffers in branches
    )
    block.schedule.append(Region([*items, *first, Goto(end), otherwise, *second, end]))
    return _loaded(results, if_true.outputs)


def lower_while(
    block: Block, test: Graph, body: Graph, carried: Values, for_test: Values, for_body: Values
) -> list[Expr]:
    state = [_first_state(block, value) for value in carried]
    iteration = _iteration(block, body, state, for_body)
    block.schedule.append(Region(_forward(block, test, state, for_test, iteration)))
    return _loaded(state, carried)


def lower_unwind(
    block: Block,
    test: Graph,
    body: Graph,
    back: Graph,
    carried: Values,
    adjoints: Values,
    for_test: Values,
    for_body: Values,
    for_back: Values,
) -> list[Expr]:
    state, sums = ([_first_state(block, value) for value in values] for values in (carried, adjoints))
    saved = [buffer for buffer, used in zip(state, used_parameters(back), strict=False) if used and buffer.size != 0]
    trips, more = dense(block.allocate(dtypes.int64, 1), ()), dense(block.allocate(dtypes.bool, 1), ())

    def count(value: Expr) -> Stage:
        return Stage((), [Store(trips, value), Store(more, cast(value, dtypes.bool))])

    iteration = _iteration(block, body, state, for_body)
    logged = [buffer for buffer in saved if UndoLog.can_follow(buffer, iteration)]
    back, outer = accumulating_in_place(back), _buffers(block, for_back)
    backward = block.lower_subgraph(back, state + sums, sums, outer, donated=logged)
    if (followed := [buffer for buffer in logged if UndoLog.can_follow(buffer, backward)]) != logged:
        backward = block.lower_subgraph(back, state + sums, sums, outer, donated=followed)
    log, whole = UndoLog(), [buffer for buffer in saved if buffer not in logged]
    iteration, backward = (list(log.following(logged, items)) for items in (iteration, backward))
    pushes: list[Item] = [*(Stack(buffer, pops=False) for buffer in whole), count(binary(add, load(trips), 1))]
    pops: list[Item] = [*(Stack(buffer, pops=True) for buffer in reversed(whole)), count(binary(sub, load(trips), 1))]
    forward = _forward(block, test, state, for_test, pushes + log.mark() + iteration)
    backward = _loop(more.buffer, log.back_to_mark() + pops + backward, state + sums)
    items = [count(constant(0, dtypes.int64)), *log.mark(), *forward, *backward, *log.back_to_mark()]
    block.schedule.append(Region(items, restores=saved))
    return _loaded(sums, adjoints)


def _first_state(block: Block, value: Value) -> Buffer:
    if value.node is None or value.node.op is not blank or value.type.numel == 0:
        return block.mutable_copy(value)
    buffer = block.allocate(value.dtype, value.type.numel)
    first = (minimum(buffer.size, 1),)
    block.overlay(first, Store(dense(buffer, first), constant(0, value.dtype)))  # so that it lives before the loop
    return buffer


def _iteration(block: Block, body: Graph, state: list[Buffer], for_body: Values) -> list[Item]:
    body = accumulating_in_place(body) if body.name == TANGENT_STEP else writing_last(body)
    return block.lower_subgraph(body, state, state, _buffers(block, for_body))


def _forward(block: Block, test: Graph, state: list[Buffer], for_test: Values, iteration: list[Item]) -> list[Item]:
    """The test stands before the loop and at the end of each iteration, where it joins the last kernel.

    It is lowered for each place, since a loop or a branch in it needs labels of its own.
    """
    goes_on = block.allocate(dtypes.bool, 1)
    first, again = (block.lower_subgraph(test, state + _buffers(block, for_test), [goes_on]) for _ in range(2))
    return first + _loop(goes_on, iteration + again, state)


def _loop(goes_on: Buffer, body: list[Item], state: Sequence[Buffer]) -> list[Item]:
    top, end = Label(), Label()
    once, repeated = split_invariant(body, [*state, goes_on])
    return [*once, top, Goto(end, unless=goes_on), *repeated, Goto(top), end]


def split_invariant(
    items: Sequence[Item], varying: Sequence[Buffer], accepts: Callable[[Item], bool] = lambda item: True
) -> tuple[list[Item], list[Item]]:
    """The items that give the same result in every run, such as packing a weight, and the others.

    The `varying` buffers are also written elsewhere, as a loop's state is before the loop.
    """
    writers = collections.Counter(
        buffer.root for buffer in (*varying, *(each for item in items for each in item.writes))
    )
    once: list[Item] = []
    repeated: list[Item] = []
    for item in items:
        made = [buffer.root for buffer in item.writes]
        invariant = not any(writers[buffer.root] for buffer in item.reads) and all(writers[each] == 1 for each in made)
        if isinstance(item, Stage | Call) and invariant and not item.can_fail and accepts(item):
            once.append(item)
            writers.subtract(made)
        else:
            repeated.append(item)
    return once, repeated


def _buffers(block: Block, values: Values) -> list[Buffer]:
    return [block.whole(value) for value in values]


def _loaded(buffers: Sequence[Buffer], like: Values) -> list[Expr]:
    return [load(dense(buffer, value.shape)) for buffer, value in zip(buffers, like, strict=True)]
