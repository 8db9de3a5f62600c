"""The pass that also drops the results, state and operands of loops and branches that nothing needs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import compress

from rushlight._core.interpreters import Arguments
from rushlight._ir.control import cond, unwind, used_parameters, while_
from rushlight._ir.graph import Graph, Node, Value, map_values
from rushlight._ir.passes import must_run, prune

Mask = list[bool]


def trim(graph: Graph) -> Graph:
    """As `prune`, which keeps a node with subgraphs whole."""
    if not any(node.subgraphs for node in graph.nodes):
        return prune(graph)
    needed, live = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if must_run(node) or not needed.isdisjoint(node.results):
            args, kept = _trimmed(node, needed)
            map_values(args, needed.add)
            live.append((node, args, list(compress(node.results, kept))))
    new = Graph(graph.name, graph.sizes)
    values = {parameter: new.parameter(parameter.type) for parameter in graph.parameters}
    for node, args, results in reversed(live):
        made = new.append(node.op, map_values(args, values.__getitem__), [each.type for each in results], node.location)
        values.update(zip(results, made, strict=True))
    new.outputs = [values[output] for output in graph.outputs]
    return new


def _trimmed(node: Node, needed: Collection[Value]) -> tuple[Arguments, Mask]:
    """The node's new arguments, and which of its results it still gives."""
    wanted = [result in needed for result in node.results]
    if node.op is cond:
        condition, if_true, if_false, for_true, for_false = node.args
        if_true, for_true = _taking(_giving(if_true, wanted), [], for_true)
        if_false, for_false = _taking(_giving(if_false, wanted), [], for_false)
        return (condition, if_true, if_false, for_true, for_false), wanted
    if node.op is while_:
        test, body, carried, for_test, for_body = node.args
        *loop, state = _loop(test, body, carried, for_test, for_body, wanted)
        return tuple(loop), state
    if node.op is unwind:
        test, body, back, carried, adjoints, for_test, for_body, for_back = node.args
        back, sums = _recurrence(back, wanted, len(carried))
        read = used_parameters(back)[: len(carried)]
        test, body, carried, for_test, for_body, state = _loop(test, body, carried, for_test, for_body, read)
        back, for_back = _taking(back, state + sums, for_back)
        return (test, body, back, carried, tuple(compress(adjoints, sums)), for_test, for_body, for_back), sums
    return node.args, [True] * len(wanted)


def _loop(
    test: Graph, body: Graph, carried: Sequence[Value], for_test: Arguments, for_body: Arguments, wanted: Mask
) -> tuple[Graph, Graph, Arguments, Arguments, Arguments, Mask]:
    test = trim(test)
    body, state = _recurrence(body, _either(wanted, used_parameters(test)), 0)
    (test, for_test), (body, for_body) = _taking(test, state, for_test), _taking(body, state, for_body)
    return test, body, tuple(compress(carried, state)), for_test, for_body, state


def _recurrence(step: Graph, wanted: Mask, first: int) -> tuple[Graph, Mask]:
    """The step with just the outputs that the wanted ones need. They are its next parameters from `first` on."""
    while True:
        part = _giving(step, wanted)
        if (wider := _either(wanted, used_parameters(part)[first:])) == wanted:
            return part, wanted
        wanted = wider


def _either(mask: Mask, longer: Mask) -> Mask:
    return [one or other for one, other in zip(mask, longer, strict=False)]


def _giving(graph: Graph, outputs: Mask) -> Graph:
    part = graph.copy()
    part.outputs = list(compress(graph.outputs, outputs))
    return trim(part)


def _taking(graph: Graph, leading: Mask, operands: Arguments) -> tuple[Graph, Arguments]:
    """The graph with some of its leading parameters and the others that it uses, and the operands for those."""
    used, part = used_parameters(graph)[len(leading) :], graph.copy()
    part.parameters = list(compress(graph.parameters, leading + used))
    return part, tuple(compress(operands, used))
