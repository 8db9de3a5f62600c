"""Passes: functions from a graph to a new one with the same parameters and outputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from rushlight._core import sizes
from rushlight._core.interpreters import Arguments
from rushlight._core.sizes import Dim, identical, is_same, symbols_in
from rushlight._ir import primitives
from rushlight._ir.graph import Graph, Node, Value, define, map_values, substituted
from rushlight._ir.windows import compose

Rewriter = Callable[[Graph, Node, Arguments], Sequence[Value]]
"""Given the new graph, an old node and its arguments as new values, gives the values that replace its results."""


def rewrite(graph: Graph, rewriter: Rewriter, recurse: Callable[[Graph], Graph]) -> Graph:
    """Rebuild a graph node by node, after `recurse` has rebuilt each node's subgraphs."""
    new = Graph(graph.name, graph.sizes)
    values = {parameter: new.parameter(parameter.type) for parameter in graph.parameters}
    for node in graph.nodes:
        args = map_values(node.args, values.__getitem__)
        if node.subgraphs:
            args = tuple([recurse(arg) if type(arg) is Graph else arg for arg in args])
        define(values, node, rewriter(new, node, args))
    new.outputs = [values[output] for output in graph.outputs]
    return new


keep: Rewriter = Graph.append_like
"""The rewriter that changes nothing."""


def with_sizes(graph: Graph, values: Mapping[Any, int]) -> Graph:
    """The graph with other sizes in place of some symbols. The other symbols keep their order, and new ones follow."""
    if not values:
        return graph.copy()
    typed = functools.cache(lambda type: type.with_sizes(values))
    sized = functools.cache(lambda size: sizes.substituted(size, values))

    def attribute(arg: Any) -> Any:
        if isinstance(arg, tuple):
            return tuple.__new__(type(arg), map(attribute, arg))
        return sized(arg) if type(arg) is Dim else rebuilt(arg) if type(arg) is Graph else arg

    def rebuilt(old: Graph) -> Graph:
        new = Graph(old.name)
        copies = {parameter: new.parameter(typed(parameter.type)) for parameter in old.parameters}
        for node in old.nodes:
            args, types = attribute(substituted(node.args, copies)), [typed(each.type) for each in node.results]
            define(copies, node, new.append(node.op, args, types, node.location))
        new.outputs = [copies[output] for output in old.outputs]
        return new

    result = rebuilt(graph)
    kept = [symbol for symbol in graph.sizes if symbol not in values]
    used = symbols_in(tuple(map(sized, graph.sizes)))
    result.sizes = tuple(dict.fromkeys([*kept, *sorted(used, key=lambda symbol: max(symbol.terms))]))
    return result


def live_nodes(nodes: Sequence[Node], outputs: Sequence[Value], acting: range) -> tuple[list[Node], set[Value]]:
    """The nodes that the outputs need, with the checks and effects at positions in `acting`, and the values used."""
    live, needed = [], set(outputs)
    for position in reversed(range(len(nodes))):
        node = nodes[position]
        is_used = not needed.isdisjoint(node.results)
        if is_used or (position in acting and must_run(node)):
            needed.update(node.operands)
            live.append(node)
    return live[::-1], needed


def must_run(node: Node) -> bool:
    """Whether the node stays even if its results are not used."""
    return node.op is primitives.fence or _acts(node)


def _acts(node: Node) -> bool:
    """Whether the node has an effect or might raise."""
    op = node.op
    if not (op.has_effect or op.can_fail or node.subgraphs):
        return False
    nonzero = op.can_fail == "zero_divisor" and _is_nonzero(node.args[1])
    can_fail = op.can_fail_for((each.type for each in node.results), nonzero_divisor=nonzero)
    inner = (each for graph in node.subgraphs for each in graph.nodes)
    return op.has_effect or can_fail or any(map(_acts, inner))


def _is_nonzero(value: Value) -> bool:
    """Whether it is a constant that no integer dtype wraps to zero."""
    node = value.node
    if node is not None and node.op is primitives.window:
        return _is_nonzero(node.args[0])
    if node is None or node.op is not primitives.full:
        return False
    number = node.args[1]
    return 0 < number.lower <= number.upper < 256**value.dtype.itemsize if type(number) is Dim else number % 256 != 0


def prune(graph: Graph) -> Graph:
    """Drop the nodes that no output needs, unless they have an effect or might raise. It may share the rest."""
    live = Graph(graph.name, graph.sizes)
    live.nodes, _ = live_nodes(graph.nodes, graph.outputs, range(len(graph.nodes)))
    live.parameters, live.outputs = list(graph.parameters), list(graph.outputs)
    is_closed = not any(each.node for each in graph.parameters)
    return live if is_closed and not any(node.subgraphs for node in live.nodes) else rewrite(live, keep, prune)


def simplify(graph: Graph) -> Graph:
    """Compute each distinct thing once between fences, and turn chains of windows into one."""
    known: dict[Hashable, Sequence[Value]] = {}

    def deduplicate(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        if node.op is primitives.window:
            args = _shortened(*args)
            base, shape, strides, offset = args
            if identical((shape, strides, offset), (base.shape, _without_unit_axes(base.shape, base.type.strides), 0)):
                return [base]
        if node.op is primitives.fence:
            known.clear()
            return keep(new, node, args)
        if node.op.has_effect or (node.subgraphs and node.anywhere(lambda op: op.has_effect)):
            return keep(new, node, args)
        key = node.op, args if _INEXACT.isdisjoint(map(type, args)) else tuple(map(_exact, args))
        found = known.get(key)
        if found is None:
            found = known[key] = keep(new, node, args)
        return found

    return rewrite(graph, deduplicate, simplify)


def _shortened(base: Value, shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> Arguments:
    if base.node is not None and base.node.op is primitives.window:
        source, inner_shape, inner_strides, inner_offset = base.node.args
        if composed := compose(inner_shape, inner_strides, shape, strides, offset):
            return _shortened(source, shape, composed[0], inner_offset + composed[1])
    return base, shape, _without_unit_axes(shape, strides), offset


@functools.lru_cache(maxsize=1024)
def _without_unit_axes(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([0 if is_same(size, 1) else stride for size, stride in zip(shape, strides, strict=True)])


_INEXACT = frozenset([float, complex])


def _exact(attribute: Any) -> Any:
    """A key on which 0.0 differs from -0.0 and from 0, and NaN equals itself."""
    if type(attribute) is complex:
        return attribute.real.hex(), attribute.imag.hex()
    return attribute.hex() if type(attribute) is float else attribute


def fingerprint(graph: Graph) -> Hashable:
    """A key that is equal for two graphs only if they have the same structure, constants included."""
    numbers = {parameter: (number,) for number, parameter in enumerate(graph.parameters)}
    nodes = []
    for node in graph.nodes:
        args = [fingerprint(arg) if type(arg) is Graph else _exact(arg) for arg in substituted(node.args, numbers)]
        nodes.append((node.op, *args))
        for result in node.results:
            numbers[result] = (len(numbers),)
    parameters = tuple(parameter.type for parameter in graph.parameters)
    return graph.sizes, parameters, tuple(nodes), tuple(numbers[output] for output in graph.outputs)
