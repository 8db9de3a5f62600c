"""Graphs of pure ops on immutable, row-major values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from rushlight._core.dtypes import DType
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.location import Location
from rushlight._core.op import KernelOp
from rushlight._core.sizes import Dim, symbols_in
from rushlight._ir.printer import format_graph

_T = TypeVar("_T")
_type_of = operator.attrgetter("type")
_SIZES = (int, Dim)  # a list of them is long and holds no value


class Value:
    """A parameter of a graph, or a result of a node. Its type is a contiguous layout."""

    __slots__ = ("node", "type")

    def __init__(self, type: Layout, node: Node | None = None) -> None:
        self.type = layout(type.shape, type.dtype)
        self.node = node

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype


class Node:
    """An op and its arguments, with values where its schema has tensors and graphs for the bodies of control flow."""

    __slots__ = ("args", "location", "op", "operands", "results", "subgraphs")

    def __init__(self, op: KernelOp, args: Arguments, types: Sequence[Layout], location: Location | None) -> None:
        self.op = op
        self.args = args
        self.location = location
        self.operands: list[Value] = []
        self.subgraphs: tuple[Graph, ...] = ()
        for arg in args:
            kind = type(arg)
            if kind is Value:
                self.operands.append(arg)
            elif kind is tuple and arg and type(arg[0]) not in _SIZES:
                self.operands += [item for item in arg if type(item) is Value]
            elif kind is Graph:
                self.subgraphs += (arg,)
        self.results = (Value(types[0], self),) if len(types) == 1 else tuple([Value(each, self) for each in types])

    @property
    def sizes(self) -> frozenset[Dim]:
        """The symbols in its types and attributes, and in those of its subgraphs."""
        own = symbols_in((*self.args, *[each.shape for each in (*self.operands, *self.results)]))
        return own.union(*[node.sizes for graph in self.subgraphs for node in graph.nodes])

    def anywhere(self, test: Callable[[KernelOp], bool]) -> bool:
        """Whether the test holds for this node's op or for one in its subgraphs."""
        return test(self.op) or any(node.anywhere(test) for graph in self.subgraphs for node in graph.nodes)


class Graph:
    """Nodes in an order that they can run in. A graph uses no value but its own, so a subgraph is closed.

    Types and attributes may depend on the symbols in `sizes`. A subgraph lists none, and uses those around it.
    """

    __slots__ = ("name", "nodes", "outputs", "parameters", "sizes")

    def __init__(self, name: str, sizes: tuple[Dim, ...] = ()) -> None:
        self.name = name
        self.sizes = sizes
        self.parameters: list[Value] = []
        self.nodes: list[Node] = []
        self.outputs: list[Value] = []

    def parameter(self, type: Layout) -> Value:
        self.parameters.append(Value(type))
        return self.parameters[-1]

    def append(self, op: KernelOp, args: Arguments, types: Sequence[Layout], at: Location | None) -> tuple[Value, ...]:
        """Add a node whose result types are known."""
        self.nodes.append(node := Node(op, args, types, at))
        return node.results

    def append_like(self, node: Node, args: Arguments, at: Location | None = None) -> tuple[Value, ...]:
        """Add a copy of a node, with other arguments of the same types."""
        results = node.results
        types = (results[0].type,) if len(results) == 1 else [each.type for each in results]
        self.nodes.append(copy := Node(node.op, args, types, at or node.location))
        return copy.results

    def add(self, op: KernelOp, *args: Any, at: Location | None = None) -> Value:
        """Add a node with one result."""
        return self.append(op, args, result_types(op, args), at)[0]

    def inline(self, graph: Graph, operands: Sequence[Value], at: Location | None = None) -> list[Value]:
        """Add a copy of another graph's nodes, and give its outputs."""
        copies = dict(zip(graph.parameters, operands, strict=True))
        for node in graph.nodes:
            define(copies, node, self.append_like(node, map_values(node.args, copies.__getitem__), at))
        return [copies[output] for output in graph.outputs]

    def copy(self) -> Graph:
        """A graph of the same values and nodes, which stays as it is when this one grows."""
        other = Graph(self.name, self.sizes)
        other.parameters, other.nodes, other.outputs = self.parameters.copy(), self.nodes.copy(), list(self.outputs)
        return other

    def all_nodes(self) -> Iterator[Node]:
        """The nodes, each followed by those in its subgraphs."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.all_nodes()

    def __repr__(self) -> str:
        return format_graph(self)


def define(replacements: dict[Value, _T], node: Node, results: Sequence[_T]) -> None:
    """Note what stands for each result of a node."""
    if len(node.results) == 1:
        (replacements[node.results[0]],) = results
    else:
        replacements.update(zip(node.results, results, strict=True))


def result_types(op: KernelOp, args: Arguments) -> tuple[Layout, ...]:
    assert op.infer is not None
    types = op.infer(*map_values(args, _type_of))
    return types if type(types) is tuple else (types,)


def map_values(args: Arguments, function: Callable[[Value], Any]) -> Arguments:
    """The arguments with `function(value)` in place of each value."""
    mapped = list(args)
    for position, arg in enumerate(args):
        kind = type(arg)
        if kind is Value:
            mapped[position] = function(arg)
        elif kind is tuple and arg and type(arg[0]) not in _SIZES:
            mapped[position] = map_values(arg, function)
    return tuple(mapped)


def substituted(args: Arguments, replacements: Mapping[Value, Any]) -> Arguments:
    return map_values(args, replacements.__getitem__)
