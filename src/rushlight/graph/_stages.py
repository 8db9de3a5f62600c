"""Running a graph whose sizes vary.

An op whose shape depends on values runs on its NumPy kernel, and its result gives some symbols their values. The nodes
between two such ops are a stage, which is compiled once its sizes are known, for a wide range around them.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.executable import Executable, Updates
from rushlight._backends.placement import Placement, cut
from rushlight._core.declare import primitive
from rushlight._core.errors import RushlightError
from rushlight._core.interpreters import Arguments, plainly
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.sizes import Dim, SizeScope, substituted, symbols_in
from rushlight._core.storage import Array
from rushlight._ir import graph as ir
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ir.interpreter import run_node
from rushlight._ir.passes import keep, rewrite, with_sizes
from rushlight._ir.primitives import full
from rushlight.graph._sizes import GraphSizes, Sizes

_LEAST_ESTIMATE, _HEADROOM = 16, 64
_MOST_VARIANTS = 16


@primitive(
    "_sized_as(Tensor self, int[] shape) -> Tensor",
    infer=lambda x, shape: layout(shape, x.dtype),
    can_fail=True,
    moves_only=True,
    takes_complex=True,
)
def sized_as(x: Array, shape: Shape) -> Array:
    """The same array, whose sizes are those of `shape`."""
    return x.copy()


def finds_sizes(node: Node) -> bool:
    return node.op.infer is None or node.op is sized_as


def symbols_of(graph: Graph) -> frozenset[Dim]:
    own = symbols_in(tuple(each.shape for each in graph.parameters))
    return own.union(*[node.sizes for node in graph.nodes])


def _in_order(symbols: frozenset[Dim]) -> tuple[Dim, ...]:
    return tuple(sorted(symbols, key=lambda symbol: max(symbol.terms)))


def has_stages(graph: Graph, scope: GraphSizes) -> bool:
    return bool(scope.symbols and (symbols_of(graph) or any(map(finds_sizes, graph.nodes))))


class Runner:
    """A graph as a function of arrays and of the sizes that they show. It is compiled when first prepared or run."""

    def __init__(self, graph: Graph, scope: GraphSizes, placement: Placement, updates: Updates) -> None:
        """A run overwrites the inputs that are in `updates`, which needs a graph with no stages."""
        self._graph, self._scope, self._placement, self._updates = graph, scope, placement, updates
        self._run: Callable[[list[Array], Sizes], list[Array]] | None = None

    def prepare(self) -> Callable[[list[Array], Sizes], list[Array]]:
        graph, updates = self._graph, self._updates
        if has_stages(graph, self._scope):
            self._run = Stages(graph, self._scope, self._placement)
        else:
            executable = self._placement.compile(graph, updates)
            self._run = lambda inputs, _: executable.overwriting(inputs) if updates else executable(inputs)
        return self._run

    def __call__(self, inputs: list[Array], known: Sizes) -> list[Array]:
        return (self._run or self.prepare())(inputs, known)


class Stages:
    """A graph as a function of its inputs and of the sizes that are known at its start."""

    def __init__(self, graph: Graph, scope: GraphSizes, placement: Placement) -> None:
        self._graph = graph = rewrite(graph, keep, lambda subgraph: _self_contained(subgraph, scope))
        self._scope, self._steps = scope, list[Node | _Stage]()
        uses = collections.Counter([*graph.outputs, *(each for node in graph.nodes for each in node.operands)])
        for finds, run in itertools.groupby(graph.nodes, finds_sizes):
            nodes = list(run)
            self._steps += nodes if finds else [_Stage(cut(graph.name, nodes, uses), scope, placement)]

    def __call__(self, inputs: Sequence[Array], known: Sizes) -> list[Array]:
        """The outputs, in fresh arrays."""
        arrays = dict(zip(self._graph.parameters, inputs, strict=True))
        for step in self._steps:
            if isinstance(step, Node):
                (result,) = step.results
                (arrays[result],) = run_node(step, ir.substituted(step.args, arrays))
                try:
                    self._scope.bind(known, result.shape, arrays[result].shape, "the result")
                except RushlightError as error:
                    error.location = error.location if error.is_located else step.location
                    raise
            else:
                results = step([arrays[each] for each in step.graph.parameters], known)
                arrays.update(zip(step.graph.outputs, results, strict=True))
        outputs = self._graph.outputs
        return [
            np.array(arrays[each], order="C", copy=None if each.node and each not in outputs[:at] else True)
            for at, each in enumerate(outputs)
        ]


class _Variant(NamedTuple):
    serves: Callable[..., bool]  # each takes a value for every symbol of the stage
    sizes: Callable[..., Sequence[int]]
    executable: Executable


class _Stage:
    """Nodes whose sizes are all known before they run. Sizes that no executable so far serves get a new one."""

    def __init__(self, graph: Graph, scope: GraphSizes, placement: Placement) -> None:
        self.graph, self._scope, self._placement = graph, scope, placement
        graph.sizes = _in_order(symbols_of(graph))
        self._shapes = scope.evaluator(tuple(each.shape for each in graph.parameters), graph.sizes)
        self._variants: list[_Variant] = [] if graph.sizes else [self._compiled({})]

    def __call__(self, inputs: Sequence[Array], known: Sizes) -> list[Array]:
        values = [self._scope.value_of(symbol, known) for symbol in self.graph.sizes]
        if self._shapes(*values) != tuple([each.shape for each in inputs]):
            for parameter, array in zip(self.graph.parameters, inputs, strict=True):
                self._scope.bind(known, parameter.shape, array.shape, "a node that was fed")
        variant = next((each for each in self._variants if each.serves(*values)), None)
        if variant is None:
            variant = self._compiled(dict(zip(self.graph.sizes, values, strict=True)))
            self._variants = [variant, *self._variants[: _MOST_VARIANTS - 1]]
        return variant.executable(inputs, variant.sizes(*values))

    def _compiled(self, values: Sizes) -> _Variant:
        """It is planned in a scope of its own, so that the planner's guards bind nothing but this executable."""
        own, sizes = SizeScope(), dict[Dim, int]()
        for symbol, value in values.items():
            estimate = max(1 << value.bit_length(), _LEAST_ESTIMATE)
            upper = min(estimate * _HEADROOM, symbol.upper) if value else 0
            new = own.symbol(value, max(symbol.lower, 1) if value else 0, upper, min(estimate, upper))
            sizes[symbol] = new if value else 0
        for size, relation in self._scope.guards_among(values):
            bool(substituted(size, sizes) >= 0 if relation == ">=" else substituted(size, sizes))
        graph = without_empty_work(with_sizes(with_sizes(self.graph, sizes), own.solved()))
        with plainly():
            executable = self._placement.compile(graph, {})
        return _Variant(own.checker(), own.evaluator(graph.sizes), executable)


def without_empty_work(graph: Graph) -> Graph:
    """Eager mode skips some ops whose results have no elements, so their kernels and decompositions need not cope."""

    def skip(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        if not node.results or node.subgraphs or node.op.has_effect or any(each.type.numel for each in node.results):
            return keep(new, node, args)
        return [new.add(full, each.shape, 0, each.dtype) for each in node.results]

    return rewrite(graph, skip, without_empty_work)


@dataclass(frozen=True, eq=False)
class _Body:
    """A subgraph that finds sizes of its own, and the symbols that it takes from outside."""

    run: Stages
    symbols: tuple[Dim, ...]
    types: tuple[Layout, ...]

    def types_at(self, sizes: Shape) -> tuple[Layout, ...]:
        return tuple(each.with_sizes(dict(zip(self.symbols, sizes, strict=True))) for each in self.types)


def _run_body(body: _Body, sizes: Shape, operands: tuple[Array, ...]) -> tuple[Array, ...]:
    try:
        return tuple(body.run(operands, dict(zip(body.symbols, sizes, strict=True))))
    except RushlightError as error:
        error.is_located = True
        raise


def _declare_staged(name: str, has_effect: bool) -> Any:
    return primitive(
        f"{name}(Any body, int[] sizes, Tensor[] operands) -> Tensor[]",
        infer=lambda body, sizes, _: body.types_at(sizes),
        can_fail=True,
        has_effect=has_effect,
        widens_halves=False,
        takes_complex=True,
    )(_run_body)


_STAGED = {False: _declare_staged("_staged", False), True: _declare_staged("_staged_with_effects", True)}


def _self_contained(graph: Graph, scope: GraphSizes) -> Graph:
    """A subgraph in which evaluators meet no symbol but those of the graph around it."""
    if not any(map(finds_sizes, graph.nodes)):
        return rewrite(graph, keep, lambda inner: _self_contained(inner, scope))
    found = symbols_in(tuple(node.results[0].shape for node in graph.all_nodes() if finds_sizes(node)))
    symbols, types = _in_order(symbols_of(graph) - found), tuple(each.type for each in graph.outputs)
    body = _Body(Stages(graph, scope, Placement(choice="reference")), symbols, types)
    whole = Graph(graph.name)
    operands = tuple(whole.parameter(each.type) for each in graph.parameters)
    op = _STAGED[any(node.op.has_effect for node in graph.all_nodes())]
    whole.outputs = list(whole.append(op, (body, symbols, operands), types, graph.nodes[0].location))
    return whole
