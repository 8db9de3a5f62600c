"""Lowering loops and branches to labels and jumps."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Buffer, Expr, binary, cast, constant, dense, load
from rushlight._backends.loops.stages import Call, Goto, Item, Label, Region, Stack, Stage, Store
from rushlight._core import dtypes
from rushlight._core.interpreters import Arguments
from rushlight._core.sizes import is_same, minimum, only_proofs
from rushlight._ir.control import used_parameters
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ir.passes import keep, prune, rewrite
from rushlight._ir.primitives import blank, full
from rushlight._ops.gather_scatter import _scatter
from rushlight._ops.pointwise.arithmetic import add, sub

Values = Sequence[Value]


def lower_cond(
    block: Block, condition: Value, if_true: Graph, if_false: Graph, for_true: Values, for_false: Values
) -> list[Expr]:
    results = [block.allocate(value.dtype, value.type.numel) for value in if_true.outputs]
    otherwise, end = Label(), Label()
    items = [Goto(otherwise, unless=block.whole(condition))]
    first = block.lower_subgraph(if_true, _buffers(block, for_true), results)
    second = block.lower_subgraph(if_false, _buffers(block, for_false), results)
    block.schedule.append(Region([*items, *first, Goto(end), otherwise, *second, end]))
    return _loaded(results, if_true.outputs)


def lower_while(
    block: Block, test: Graph, body: Graph, carried: Values, for_test: Values, for_body: Values
) -> list[Expr]:
    state = [_first_state(block, value) for value in carried]
    block.schedule.append(Region(_forward(block, test, body, state, for_test, for_body, [])))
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

    pushes: list[Item] = [*(Stack(buffer, pops=False) for buffer in saved), count(binary(add, load(trips), 1))]
    pops: list[Item] = [*(Stack(buffer, pops=True) for buffer in reversed(saved)), count(binary(sub, load(trips), 1))]
    forward = _forward(block, test, body, state, for_test, for_body, pushes)
    backward = block.lower_subgraph(_adding_in_place(back), state + sums, sums, _buffers(block, for_back))
    block.schedule.append(
        Region([count(constant(0, dtypes.int64)), *forward, *_loop(more.buffer, pops + backward, state + sums)])
    )
    return _loaded(sums, adjoints)


def _first_state(block: Block, value: Value) -> Buffer:
    if value.node is None or value.node.op is not blank or value.type.numel == 0:
        return block.mutable_copy(value)
    buffer = block.allocate(value.dtype, value.type.numel)
    first = (minimum(buffer.size, 1),)
    block.overlay(first, Store(dense(buffer, first), constant(0, value.dtype)))  # so that it lives before the loop
    return buffer


@only_proofs(False)
def _adding_in_place(back: Graph) -> Graph:
    """Turn `total + scatter(zeros, ...)` into `scatter(total, ...)`, so that an iteration touches only its rows."""

    def fold(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        scatter = args[1].node if node.op is add else None
        if scatter and scatter.op is _scatter:
            base, indices, updates, accumulate = scatter.args
            if accumulate and base.node and base.node.op is full and is_same(base.node.args[1], 0):
                return [new.add(scatter.op, args[0], indices, updates, True, at=node.location)]
        return keep(new, node, args)

    return prune(rewrite(back, fold, lambda subgraph: subgraph))


def _forward(
    block: Block, test: Graph, body: Graph, state: list[Buffer], for_test: Values, for_body: Values, before: list[Item]
) -> list[Item]:
    """The test stands before the loop and at the end of each iteration, where it joins the last kernel.

    It is lowered for each place, since a loop or a branch in it needs labels of its own.
    """
    goes_on = block.allocate(dtypes.bool, 1)
    first, again = (block.lower_subgraph(test, state + _buffers(block, for_test), [goes_on]) for _ in range(2))
    items = before + block.lower_subgraph(body, state, state, _buffers(block, for_body)) + again
    return first + _loop(goes_on, items, state)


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
