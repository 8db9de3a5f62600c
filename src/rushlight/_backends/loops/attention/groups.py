"""The pass that spares attention the copies of keys and values that were repeated by hand for each head of a group."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._backends.loops.attention.patterns import repeats_heads, unreshaped
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.sizes import identical, is_same
from rushlight._ir import primitives
from rushlight._ir.graph import Graph, Node, Value, map_values, result_types
from rushlight._ir.passes import keep, rewrite
from rushlight._ops.nn.attention import _attention, _attention_backward


def with_groups(graph: Graph) -> Graph:
    """The heads of a group get an axis of their own again, as they had before a reshape merged it."""
    return rewrite(graph, _in_groups, with_groups)


def _in_groups(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
    if node.op not in (_attention, _attention_backward):
        return keep(new, node, args)
    is_backward = node.op is _attention_backward
    query, key, value = args[is_backward:][:3]
    batch = unreshaped(key).shape[:-2]
    is_repeated = all(repeats_heads(x.node) and identical(x.shape[:-2], batch) for x in map(unreshaped, (key, value)))
    if not is_repeated or not identical((*batch[:-2], batch[-2] * batch[-1]), query.shape[:-2]):
        return keep(new, node, args)

    def reshaped(x: Value, shape: Shape) -> Value:
        return new.add(primitives.window, x, shape, dense_strides(shape), 0, at=node.location)

    def split(x: Value) -> Value:
        if len(x.shape) < 3:  # a mask
            return x
        return reshaped(x, (*x.shape[:-3], *((1, 1) if is_same(x.shape[-3], 1) else batch[-2:]), *x.shape[-2:]))

    order = len(args) - 1 - is_backward  # with none, the results follow the query's
    args = (*map_values(args[:order], split), None, *args[order + 1 :])
    results = new.append(node.op, args, result_types(node.op, args), node.location)
    return [reshaped(result, old.shape) for result, old in zip(results, node.results, strict=True)]
