"""Checking that a graph is well formed."""

from __future__ import annotations

from rushlight._core.elementwise import PointwiseOp
from rushlight._core.errors import RushlightError
from rushlight._core.sizes import Dim, symbols_in
from rushlight._ir.graph import Graph, Node, result_types


class MalformedGraphError(AssertionError):
    """A tracer or a pass has a bug."""


def verify(graph: Graph, outer_sizes: frozenset[Dim] = frozenset()) -> Graph:
    """Give the graph back if each value is defined once before it is used, and has the type that its op infers."""
    defined, sizes = set(graph.parameters), outer_sizes.union(graph.sizes)
    if not sizes >= symbols_in(tuple(each.shape for each in graph.parameters)):
        raise MalformedGraphError(f"a parameter of {graph.name!r} has a size that the graph does not list")
    for position, node in enumerate(graph.nodes):
        if not defined.issuperset(node.operands):
            problem = "uses a value that is not defined before it in its graph"
        elif not defined.isdisjoint(node.results):
            problem = "defines a value again"
        elif not sizes >= symbols_in((*node.args, *(each.shape for each in node.results))):
            problem = "has a size that the graph does not list"
        else:
            problem = _type_problem(node)
        if problem:
            raise MalformedGraphError(f"node {position} ({node.op.name}) of {graph.name!r} {problem}")
        defined.update(node.results)
        for subgraph in node.subgraphs:
            verify(subgraph, sizes)
    if not defined.issuperset(graph.outputs):
        raise MalformedGraphError(f"an output of {graph.name!r} is not defined in it")
    return graph


def _type_problem(node: Node) -> str:
    if len(node.args) != len(node.op.schema.args):
        return f"has {len(node.args)} arguments for {node.op.schema}"
    if isinstance(node.op, PointwiseOp):
        dtypes = {operand.dtype for operand in node.operands[node.op.promotion.conditions :]}
        shapes = {operand.shape for operand in node.operands}
        if len(node.operands) != len(node.args) or len(dtypes) > 1 or len(shapes) > 1:
            return "broadcasts or promotes implicitly"
    try:
        expected = [(each.shape, each.dtype) for each in result_types(node.op, node.args)]
    except RushlightError as error:
        return f"breaks its shape rule: {error}"
    found = [(result.shape, result.dtype) for result in node.results]
    return "" if found == expected else f"has results {found}, expected {expected}"
