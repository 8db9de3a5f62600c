"""Proving that the backward rules which a user has put in a subgraph are linear in their gradients.

A higher derivative sends a gradient through a region's nodes in several parts, where eager mode sends their sum.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from rushlight._core.interpreters import using
from rushlight._ir.graph import Graph, Node, Value
from rushlight._tracing.decompose import decompose
from rushlight._tracing.subgraph import Subgraph, distinct
from rushlight.autograd._engine import propagate
from rushlight.autograd._nodes import GraphNode

_OF_ONE = "neg div _window _cast _cat _gather _sum _cumsum _conj _to_pairs _from_pairs _fft _rfft _irfft"
# For each primitive, the arguments in which it is linear together, while its others stay fixed.
_LINEAR_IN: dict[str, list[tuple[int, ...]]] = {
    **{name: [(0,)] for name in _OF_ONE.split()},
    **{name: [(0, 1)] for name in ("add", "sub", "_write")},
    **{name: [(0,), (1,)] for name in ("mul", "_matmul", "_conv", "_conv_transpose", "_conv_weight")},
    **{name: [(1,)] for name in ("_solve", "_substitute", "_full")},
    "_where": [(1, 2)],
    "_scatter": [(0, 2)],
}


def is_linear(node: GraphNode, function: Subgraph) -> bool:
    """Whether that can be shown of a node on the function's tape, with its hooks."""
    tracer = function.tracer
    with tracer.differentiating(), using(grad_enabled=False):
        tracer.closed = False
        seeds = {at: tracer.parameter(like) for at, like in enumerate(node._layouts) if like.dtype._is_inexact}
        found = propagate(
            [(node, at) for at in seeds],
            [seed.leaf for seed in seeds.values()],
            distinct(node._edges),
            retain_graph=True,
            create_graph=False,
            since=node._sequence,
            outside=tracer.outside,
        )
        grads = [grad for _, grad in found if grad is not None]
        rule = Subgraph.of(tracer, [*seeds.values(), *function.parameters], grads)
    return _is_linear_in(decompose(rule.close({}, repeats_effects=False)[0]), len(seeds))


def _is_linear_in(graph: Graph, count: int) -> bool:
    """In its first `count` parameters."""
    varying, linear = set(graph.parameters[:count]), set(graph.parameters[:count])  # zeros are linear and do not vary
    for node in graph.nodes:
        if any(_keeps_linear(node, places, varying, linear) for places in _LINEAR_IN.get(node.op.name, ())):
            linear.update(node.results)
        if not varying.isdisjoint(node.operands):
            varying.update(node.results)
    return linear.issuperset(graph.outputs)


def _keeps_linear(node: Node, places: Collection[int], varying: Collection[Value], linear: Collection[Value]) -> bool:
    def fits(item: Any, must_be_linear: bool) -> bool:
        if type(item) is tuple:
            return all(fits(each, must_be_linear) for each in item)
        if type(item) is Value:
            return item in linear if must_be_linear else item not in varying
        return not must_be_linear or item == 0

    return node.results[0].dtype._is_inexact and all(fits(arg, at in places) for at, arg in enumerate(node.args))
