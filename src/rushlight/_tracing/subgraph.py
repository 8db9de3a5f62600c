"""Functions traced to subgraphs, and their derivatives.

A subgraph is traced with the tape on, so all that shapes an eager gradient (`detach`, `no_grad`, custom Functions)
shapes its gradient too. Its derivative is made by going on with the same trace and running the tape backward in it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import Arguments, thread, using
from rushlight._core.layout import Layout, layout
from rushlight._core.op import Op
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Graph, Value
from rushlight._ir.passes import live_nodes, prune
from rushlight._ir.primitives import full
from rushlight._tracing.tracer import Capture, Tracer
from rushlight.autograd._engine import key_of, propagate, reachable
from rushlight.autograd._nodes import Edge, GraphNode, layout_at, sequence_numbers
from rushlight.autograd._tape import edge_of

Outer = Mapping[Storage, Tensor]
"""Stand-ins for captured storages: copies of them as they once were."""


class SubgraphTracer(Tracer):
    """Knows which part of the tape is its own."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.since = next(sequence_numbers)
        # The nodes that made the outer tensors used here, each with its tensor's owner. They may be newer than this.
        self.outside: dict[GraphNode, Any] = {}

    def apply(self, op: Op, args: Arguments) -> Any:
        tensors = op.tensors(args)
        if op.mutates and args[0]._storage.owner is not self and thread.grad_enabled and any(map(edge_of, tensors)):
            raise CaptureError(
                "gradients cannot follow a write from a loop or branch to a tensor outside it; return it"
            )
        for tensor in tensors:
            self.note(tensor)
        return super().apply(op, args)

    def note(self, tensor: Tensor) -> None:
        if tensor._node is not None and tensor._storage.owner is not self:
            self.outside[tensor._node] = tensor._storage.owner

    def parameter(self, like: Layout) -> Parameter:
        value = self.graph.parameter(like)
        leaf = self.placeholder(value, layout(like.shape, like.dtype))
        leaf._requires_grad = like.dtype._is_inexact
        return Parameter(value, leaf)


@dataclass(frozen=True, eq=False)
class Parameter:
    value: Value
    leaf: Tensor


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A pure function from `parameters` and captured storages to `results`: a part of its tracer's graph."""

    tracer: SubgraphTracer
    parameters: Sequence[Parameter]
    results: Sequence[Value]
    roots: Sequence[Edge | None]  # where the gradient of each result enters the tape
    span: range  # the nodes whose checks and effects are this function's own

    @staticmethod
    def of(
        tracer: SubgraphTracer, parameters: Sequence[Parameter], outputs: Sequence[Tensor], start: int = 0
    ) -> Subgraph:
        """Finish a trace."""
        for output in outputs:
            tracer.note(output)
        results = [tracer.read(output) for output in outputs]
        roots = [edge_of(output) if thread.grad_enabled else None for output in outputs]
        tracer.closed = True
        return Subgraph(tracer, parameters, results, roots, range(start, len(tracer.graph.nodes)))

    @property
    def written(self) -> list[Capture]:
        return [capture for capture in self.tracer.captures if capture.cell.written]

    def with_state(self, wholes: Sequence[Tensor], *, takes: bool, gives: bool) -> Subgraph:
        """The function with the old contents of some outer storages as more parameters, or the new ones as results."""
        tracer = self.tracer
        for whole in wholes:
            tracer.cell_of(whole)
        by_storage = {capture.whole._storage: capture for capture in tracer.captures}
        parameters = [Parameter(by_storage[each._storage].parameter, each) for each in wholes if takes]
        results = [tracer.read(whole) for whole in wholes if gives]
        roots = [*self.roots, *[None] * len(results)]
        return Subgraph(tracer, [*self.parameters, *parameters], [*self.results, *results], roots, self.span)

    def close(self, outer: Outer, repeats_effects: bool = True) -> tuple[Graph, tuple[Tensor, ...]]:
        """A graph of its own, and the outer tensors that it takes after the parameters."""
        part = Graph(self.tracer.graph.name)
        part.outputs = list(self.results)
        part.nodes, needed = live_nodes(
            self.tracer.graph.nodes, self.results, self.span if repeats_effects else range(0)
        )
        part.parameters = [parameter.value for parameter in self.parameters]
        needed.difference_update(part.parameters)
        captures = [capture for capture in self.tracer.captures if capture.parameter in needed]
        part.parameters += [capture.parameter for capture in captures]
        return prune(part), tuple(_stand_in(capture.whole, outer) for capture in captures)

    def sources(self, results: Sequence[int]) -> tuple[set[int], list[Edge]]:
        """Where the gradients of some results go: to which parameters, and along which edges out of the function."""
        roots = [root for at, root in enumerate(self.roots) if root and at in results]
        _, boundary = reachable(roots, self.tracer.since, self.tracer.outside)
        positions = {id(parameter.leaf): at for at, parameter in enumerate(self.parameters)}
        inner = {positions[id(target)] for target, _ in boundary if id(target) in positions}
        is_outer = [
            not isinstance(target, Tensor) or target._storage.owner is not self.tracer for target, _ in boundary
        ]
        return inner, [edge for edge, outer in zip(boundary, is_outer, strict=True) if outer]

    def derivative(
        self, results: Sequence[int], parameters: Sequence[int], outer: Sequence[Edge], sums: bool
    ) -> Subgraph:
        """The function from these parameters, then a gradient for each of `results`, to a gradient for each of
        `parameters` and then of `outer`. If it `sums`, it also takes a running total of each of the last, and adds it.
        """
        tracer, start = self.tracer, len(self.tracer.graph.nodes)
        tracer.closed = False
        seeds = [tracer.parameter(self.results[at].type) for at in results]
        totals = [tracer.parameter(layout_at(edge)) for edge in outer if sums]
        live = [(root, seed.leaf) for at, seed in zip(results, seeds, strict=True) if (root := self.roots[at])]
        targets = [*((self.parameters[at].leaf, 0) for at in parameters), *outer]
        with using(tracer=tracer):
            found = propagate(
                [root for root, _ in live],
                [seed for _, seed in live],
                targets,
                retain_graph=True,
                create_graph=thread.grad_enabled,
                since=tracer.since,
                outside=tracer.outside,
            )
            grads = [zeros(layout_at(edge)) if grad is None else grad for edge, grad in found]
            for at, total in enumerate(totals, start=len(parameters)):
                grads[at] = total.leaf + grads[at]
            return Subgraph.of(tracer, [*self.parameters, *seeds, *totals], grads, start)


def _stand_in(whole: Tensor, outer: Outer) -> Tensor:
    """Two functions may have captured one storage in different shapes."""
    found = outer.get(whole._storage, whole)
    return found if found.shape == whole.shape else found.view(whole.shape)


def trace(
    name: str, function: Callable[..., Sequence[Tensor]], like: Sequence[Tensor], outer: Sequence[Tensor] = ()
) -> Subgraph:
    """Trace a function on stand-ins for `like`. The whole storages in `outer` are captured in those very shapes."""
    tracer = SubgraphTracer(name)
    parameters = [tracer.parameter(tensor._layout) for tensor in like]
    for whole in outer:
        tracer.cell_of(whole)
    with using(tracer=tracer):
        outputs = function(*[parameter.leaf.clone() for parameter in parameters])  # which it may change in place
    return Subgraph.of(tracer, parameters, outputs)


def zeros(like: Layout) -> Tensor:
    return full(like.shape, 0, like.dtype)


def distinct(edges: Sequence[Edge]) -> list[Edge]:
    return list({key_of(edge): edge for edge in edges}.values())
