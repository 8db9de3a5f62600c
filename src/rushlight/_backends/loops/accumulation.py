"""Rewriting a loop's backward step so that it touches only the rows of a gradient that it changes.

The gradient of reading a few rows is *sparse*: zeros with those rows added. As the tape leaves it, each iteration would
fill an array with zeros and add all of it to a total.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

from rushlight._backends.loops.partial_writes import WRITES, is_few, is_large, only_rearranges, patched, source_of
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import dense_strides, layout
from rushlight._core.sizes import is_same, only_proofs
from rushlight._ir.control import cond, unwind
from rushlight._ir.graph import Graph, Node, Value, map_values
from rushlight._ir.passes import keep, rewrite, simplify
from rushlight._ir.primitives import full, window, write
from rushlight._ir.trimming import trim
from rushlight._ops.gather_scatter import _gather, _scatter
from rushlight._ops.pointwise.arithmetic import add
from rushlight._ops.pointwise.selection import select

Sparse = Collection[Value]


@only_proofs(False)
def accumulating_in_place(back: Graph) -> Graph:
    """Turn `total + scatter(zeros, ...)` into `scatter(total, ...)`, through views, masks, branches and inner loops."""
    sparse, masks = set[Value](), _masks_of_totals(back)

    def fold(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        if node.op is add and (args[0] in sparse) != (args[1] in sparse):
            total, term = args if args[1] in sparse else args[::-1]
            return [_added(new, total, term, sparse, lambda value: value)]
        if node in masks:  # so that it costs nothing once the gradient exists
            zeros = Graph("zeros")
            zeros.outputs = [zeros.add(full, args[1].shape, 0, args[1].dtype)]
            return [new.add(cond, source_of(args[0]), _identity(args[1]), zeros, (args[1],), (), at=node.location)]
        mask = args[0].node if node.op in (_gather, window) and is_large(args[0]) else None
        if mask is not None and _is_mask(mask) and args[0] not in sparse:  # so that only what is read is masked
            (part,) = keep(new, node, (mask.args[1], *args[1:]))
            flag = new.add(window, source_of(mask.args[0]), part.shape, (0,) * len(part.shape), 0)
            return [new.add(select, flag, part, new.add(full, part.shape, 0, part.dtype), at=node.location)]
        if node.op is cond and any(map(is_large, node.results)):
            args = args[0], *map(accumulating_in_place, args[1:3]), *args[3:]
        results = keep(new, node, args)
        sparse.update([each for each in results if _is_sparse(each, sparse)])
        return results

    return writing_last(trim(simplify(rewrite(back, fold, lambda subgraph: subgraph))))


def _is_zeros(value: Value) -> bool:
    node = source_of(value).node
    return node is not None and node.op is full and is_same(node.args[1], 0)


def _is_mask(node: Node) -> bool:
    """Whether it gives zeros in the runs in which a gradient does not exist."""
    return node.op is select and is_same(source_of(node.args[0]).type.numel, 1) and _is_zeros(node.args[2])


def _is_sparse(value: Value, sparse: Sparse) -> bool:
    """Given which earlier values are."""
    if (node := value.node) is None or _is_zeros(value):
        return node is not None
    op, args, at = node.op, node.args, node.results.index(value)
    if (op is _scatter and args[3]) or only_rearranges(node):
        return args[0] in sparse
    if op is add:
        return args[0] in sparse and args[1] in sparse
    if not is_large(value) or node.anywhere(lambda op: op.has_effect):
        return False
    if op is write:
        return args[0] in sparse and (is_few(args[1], value) or args[1] in sparse)
    if op is _scatter:
        return args[0] in sparse and is_few(args[2], value)
    if op is cond:
        return all(branch.outputs[at] in _sparse_values(branch) for branch in args[1:3])
    if op is unwind:
        return args[4][at] in sparse and _only_adds_rows(args[2], args[2].parameters[len(args[3]) + at], at)
    return _is_mask(node) and args[1] in sparse


def _sparse_values(graph: Graph) -> set[Value]:
    sparse: set[Value] = set()
    for node in graph.nodes:
        sparse.update([each for each in node.results if _is_sparse(each, sparse)])
    return sparse


def _only_adds_rows(back: Graph, total: Value, at: int) -> bool:
    """Whether all that a loop's backward step does with a parameter is to add a sparse term, and give that back."""
    uses = [*back.outputs, *(each for node in back.nodes for each in node.operands)]
    node = back.outputs[at].node
    if node is None or node.op is not add or node.args[0] is not total:
        return False
    return uses.count(total) == uses.count(back.outputs[at]) == 1 and node.args[1] in _sparse_values(back)


def _masks_of_totals(back: Graph) -> set[Node]:
    """Those on the way from a large parameter to an output, where all else on that way changes only parts."""
    found, sparse = set[Node](), _sparse_values(back)
    for value in filter(is_large, back.outputs):
        masks = []
        while (node := (value := patched(value)).node) is not None and value not in sparse:
            if _is_mask(node):
                masks.append(node)
                value = node.args[1]
            elif node.op is add and (node.args[0] in sparse or node.args[1] in sparse):
                value = node.args[node.args[0] in sparse]
            else:
                break
        found.update(masks if value.node is None else ())
    return found


def _added(graph: Graph, total: Value, term: Value, sparse: Sparse, own: Callable[[Value], Value]) -> Value:
    """Add nodes for `total + term`. The term may be of a graph further out, whose values `own` brings in."""
    pending = [term]
    while pending:
        if _is_zeros(term := pending.pop()):
            continue
        node = term.node
        if node is None or term not in sparse:
            total = graph.add(add, total, own(term))
            continue
        op, args, at = node.op, node.args, node.results.index(term)
        emit = functools.partial(graph.add, at=node.location)
        if op is add:
            pending += args
        elif op is _scatter and args[3]:
            total = emit(op, total, *map_values(args[1:], own))
            pending.append(args[0])
        elif op is _scatter:
            indices, rows = map_values(args[1:3], own)
            rows = emit(add, emit(_gather, total, indices), rows)
            total = emit(op, _added(graph, total, args[0], sparse, own), indices, rows, False)
        elif op is window:
            inner = _added(graph, _before_rearranging(graph, total, node), args[0], sparse, own)
            total = emit(op, inner, *args[1:])
        elif op is write:
            part = _added(graph, emit(window, total, args[1].shape, *args[2:]), args[1], sparse, own)
            total = emit(op, _added(graph, total, args[0], sparse, own), part, *args[2:])
        elif op is select:
            branch, operands = _adding_outer(total, args[1], sparse)
            total = emit(
                cond, own(source_of(args[0])), branch, _identity(total), (total, *map(own, operands)), (total,)
            )
        elif op is cond:
            condition, for_true, for_false = map_values((args[0], *args[3:]), own)
            branches = [_adding_output(each, at) for each in args[1:3]]
            total = emit(op, condition, *branches, (*for_true, total), (*for_false, total))
        else:
            again = list(map_values(args, own))
            again[4] = (*again[4][:at], total, *again[4][at + 1 :])
            total = graph.append_like(node, tuple(again))[at]
            pending.append(args[4][at])
    return total


def _before_rearranging(graph: Graph, value: Value, node: Node) -> Value:
    """That of which the node's window would make this value."""
    source, shape, strides, _ = node.args
    order, steps = layout(shape, value.dtype, strides).order, dense_strides(shape)
    in_order = graph.add(window, value, tuple(shape[axis] for axis in order), tuple(steps[axis] for axis in order), 0)
    return graph.add(window, in_order, source.shape, dense_strides(source.shape), 0)


def _identity(like: Value) -> Graph:
    graph = Graph("unchanged")
    graph.outputs = [graph.parameter(like.type)]
    return graph


def _adding_outer(like: Value, term: Value, sparse: Sparse) -> tuple[Graph, list[Value]]:
    """A subgraph that adds the term to its first parameter, and the values that it takes after that."""
    graph, operands = _identity(like), list[Value]()
    graph.name = "adding"

    @functools.cache
    def captured(value: Value) -> Value:
        operands.append(value)
        return graph.parameter(value.type)

    graph.outputs = [_added(graph, graph.outputs[0], term, sparse, captured)]
    return graph, operands


def _adding_output(branch: Graph, at: int) -> Graph:
    """The branch with a last parameter, and as its only output the sum of that and one of its own."""
    graph, term = branch.copy(), branch.outputs[at]
    graph.outputs = [graph.add(add, graph.parameter(term.type), term)]
    return accumulating_in_place(graph)


def writing_last(graph: Graph) -> Graph:
    """With a write put off until its result is read, if a later reader of the old rows would force a copy."""
    new, waiting = graph.copy(), dict[Node, int]()
    new.nodes = []
    read_at = {source_of(each): at for at, node in enumerate(graph.nodes) for each in node.operands}
    for position, node in enumerate(graph.nodes):
        bases = _replaced_by(node)
        is_early = any(read_at[source_of(base)] > position for base in bases)
        if is_early or any(each.node in waiting for each in (node.operands if node.op is window else bases)):
            waiting[node] = position
            continue
        needed, pending = dict[Node, int](), [node]
        while pending:
            sources = [each.node for each in pending.pop().operands if each.node is not None]
            for source in sources:
                if source in waiting:
                    needed[source] = waiting.pop(source)
                    pending.append(source)
        new.nodes += [*sorted(needed, key=needed.__getitem__), node]
    new.nodes += waiting
    return new


def _replaced_by(node: Node) -> list[Value]:
    """The large operands in whose place a write or a branch may make its results."""
    if node.op is cond and not node.anywhere(lambda op: op.has_effect):
        sources = {patched(result) for result in node.results if is_large(result)}
        return [each for each in node.operands if is_large(each) and patched(each) in sources]
    return [node.args[0]] if node.op in WRITES and is_large(node.args[0]) else []
