"""Proving that two graphs compute the same, by bringing both to one form."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from rushlight._core.elementwise import as_element
from rushlight._core.interpreters import Arguments
from rushlight._core.op import quietly
from rushlight._core.sizes import Dim, identical, is_same, only_proofs
from rushlight._ir import primitives
from rushlight._ir.graph import Graph, Node, Value, map_values
from rushlight._ir.passes import keep, live_nodes, rewrite, simplify
from rushlight._ops.checks import check
from rushlight._ops.shape.cat_split import _cat
from rushlight._ops.shape.copies import clone_as
from rushlight._ops.shape.padding import _bordered, constant_pad
from rushlight._tracing.decompose import decompose

Labels = Sequence[Hashable]
"""What each parameter of a graph stands for."""


def are_equivalent(one: Graph, its_labels: Labels, other: Graph, other_labels: Labels) -> bool:
    """False if that cannot be shown. Their sizes must be of one scope."""
    for keeps in (lambda node: node.op is not clone_as, lambda node: False):
        numbers: dict[Hashable, int] = {}
        first, second = (
            _meaning(simplify(_without_idle_nodes(decompose(graph, keeps))), labels, numbers)
            for graph, labels in ((one, its_labels), (other, other_labels))
        )
        if first == second:
            return True
    return False


def _is_empty(value: Value) -> bool:
    return is_same(value.type.numel, 0)


def _without_idle_nodes(graph: Graph) -> Graph:
    """Special sizes turn some nodes into copies, which code that tests for those sizes leaves out."""

    def skip(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        if node.results and all(map(_is_empty, node.results)):
            return [new.add(primitives.full, each.shape, 0, each.dtype) for each in node.results]
        if node.op is _cat:
            args = tuple(part for part in args[0] if not _is_empty(part)), args[1]
            if len(args[0]) == 1:
                return args[0]
        if node.op in (constant_pad, _bordered) and all(is_same(amount, 0) for amount in args[1]):
            return args[:1]
        if node.op is primitives.write and _is_empty(args[1]):
            return args[:1]
        if node.op is primitives.write and identical(args[0].shape, args[1].shape):
            pairs = zip(args[0].shape, args[0].type.strides, args[2], strict=True)
            if all(is_same(size, 1) or is_same(own, stride) for size, own, stride in pairs):
                return args[1:2]
        source = args[0].node if node.op in (primitives.window, primitives.cast) else None
        if source is not None and source.op is primitives.full:
            _, number, dtype = source.args
            if node.op is primitives.window:
                return [new.add(primitives.full, args[1], number, dtype)]
            if type(number) is not Dim:
                exact = quietly(primitives.converted, quietly(primitives.full.kernel, (), number, dtype), args[1])
                return [new.add(primitives.full, args[0].shape, exact.item(), args[1])]
        return keep(new, node, args)

    return rewrite(graph, skip, _without_idle_nodes)


def _meaning(graph: Graph, labels: Labels, numbers: dict[Hashable, int]) -> Hashable:
    """A key for the outputs and the checks. Values that are computed alike get one number, in whichever order."""

    def number(key: Hashable) -> int:
        with only_proofs():
            return numbers.setdefault(key, len(numbers))

    def attribute(arg: Any) -> Hashable:
        if type(arg) is Graph:
            return _meaning(arg, [("inner", at) for at in range(len(arg.parameters))], numbers)
        return repr(arg) if type(arg) in (float, complex, str) else arg

    found = {value: (number((label, value.type)),) for value, label in zip(graph.parameters, labels, strict=True)}
    acts = []
    for node in live_nodes(graph.nodes, graph.outputs, range(len(graph.nodes)))[0]:
        args = map_values(node.args, found.__getitem__)
        if node.op is primitives.full and type(args[1]) is not Dim:
            args = args[0], quietly(as_element, args[1], args[2]).tobytes(), args[2]
        if node.op is check:  # whose message may quote a size
            args = args[:1]
        if node.op is primitives.iota and is_same(args[0], 1):
            own = number((primitives.full, (1,), bytes(8), node.results[0].dtype))
        else:
            own = number((node.op, *map(attribute, args)))
        found.update({result: (number((own, at)),) for at, result in enumerate(node.results)})
        if not node.results:
            acts.append(own)
    return tuple(found[output] for output in graph.outputs), frozenset(acts)
