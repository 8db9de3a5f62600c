"""Computing at export time what does not depend on the inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rushlight._core.interpreters import Arguments, plainly
from rushlight._core.storage import Array
from rushlight._export.recording import Trace
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ir.interpreter import interpret
from rushlight._ir.passes import keep, live_nodes, prune, rewrite
from rushlight._ir.primitives import Literal, constant


class Constants:
    """The values of a graph that follow from some of its parameters alone. Each is computed only on request."""

    def __init__(self, graph: Graph, given: Mapping[Value, Array]) -> None:
        self._arrays = dict(given)
        self._nodes: list[Node] = []
        self._known = set(given)
        for node in graph.nodes:
            if self._known.issuperset(node.operands) and not node.anywhere(lambda op: op.has_effect) and not node.sizes:
                self._nodes.append(node)
                self._known.update(node.results)

    def __contains__(self, value: Value) -> bool:
        return value in self._known

    def __getitem__(self, value: Value) -> Array:
        if value not in self._arrays:
            part = Graph("constant")
            pending = [node for node in self._nodes if not all(each in self._arrays for each in node.results)]
            part.nodes, needed = live_nodes(pending, [value], range(0))
            part.parameters, part.outputs = [each for each in needed if each in self._arrays], [value]
            with plainly():
                (self._arrays[value],) = interpret(part, [self._arrays[each] for each in part.parameters])
        return self._arrays[value]


def with_weights_inside(trace: Trace) -> Graph:
    """The graph of the inputs alone."""
    graph = Graph(trace.graph.name, trace.graph.sizes)
    inputs = [graph.parameter(value.type) for value in trace.graph.parameters[: len(trace.inputs)]]
    weights = [graph.add(constant, Literal(weight.values)) for weight in trace.weights]
    graph.outputs = graph.inline(trace.graph, inputs + weights)
    return graph


def folded(graph: Graph, forced: set[Node]) -> Graph:
    """Turn what is known into constants. A result that is larger than what it is made from must be `forced`."""
    known = Constants(graph, {})
    stored: dict[Value, int] = {}  # the elements of the largest constant that a value is made from
    chosen = set()
    for node in graph.nodes:
        if node.results and node.results[0] in known:
            size = max(result.type.numel for result in node.results)
            source = max((stored[operand] for operand in node.operands), default=0)
            is_chosen = node.op is constant or node in forced or size <= source
            stored.update(dict.fromkeys(node.results, size if is_chosen else source))
            if is_chosen and node.op is not constant:
                chosen.add(node)

    def fold(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        if node not in chosen:
            return keep(new, node, args)
        return [new.add(constant, Literal(known[result]), at=node.location) for result in node.results]

    return prune(rewrite(graph, fold, lambda subgraph: subgraph))
