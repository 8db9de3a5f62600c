"""Functions traced to subgraphs, and their derivatives.

A subgraph is traced with the tape on, so all that shapes an eager gradient (`detach`, `no_grad`, custom Functions)
shapes its gradient too. Its derivative is made by going on with the same trace and running the tape backward in it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._core.conjugation import origin
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import Arguments, thread, using
from rushlight._core.layout import Layout, layout
from rushlight._core.op import Op
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Graph, Value
from rushlight._ir.passes import keep, live_nodes, prune, rewrite
from rushlight._ir.primitives import filled
from rushlight._tracing.tracer import Capture, Tracer
from rushlight.autograd._conditional import Gradient, Presence, or_zeros
from rushlight.autograd._engine import key_of, propagate, reachable
from rushlight.autograd._nodes import Edge, GraphNode, layout_at, sequence_numbers
from rushlight.autograd._tape import base_of, edge_of

Outer = Mapping[Storage, Tensor]
"""Stand-ins for captured storages: copies of them as they once were."""


class Reading(NamedTuple):
    """An ordinary tensor that a graph uses, as it was then."""

    tensor: weakref.ref[Tensor]
    layout: Layout
    offset: int
    is_tracked: bool  # whether the tape has every use of it that could have a gradient


class SubgraphTracer(Tracer):
    """Knows which part of the tape is its own."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.since = next(sequence_numbers)
        # The nodes that made the outer tensors used here, each with its tensor's owner. They may be newer than this.
        self.outside: dict[GraphNode, Any] = {}
        self.readings: weakref.WeakKeyDictionary[Storage, dict[int, Reading]] = weakref.WeakKeyDictionary()  # by id
        self.late: set[Value] = set()  # the parameters for what a derivative reads of ordinary tensors

    @contextmanager
    def differentiating(self) -> Iterator[None]:
        """A context for tracing a derivative. A custom `backward` sees outside tensors as they are when it runs."""
        known, is_compiling = len(self.captures), thread.observer is not None
        read = [each.whole._storage for each in self.captures if is_compiling and not each.cell.written]
        cells = {storage: self.cells.pop(storage) for storage in read if storage in self.cells}
        try:
            with using(tracer=self):
                yield
        finally:
            self.late.update(each.parameter for each in self.captures[known:] if each.whole._storage in cells)
            self.cells.update(cells)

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
        if tensor._storage.owner is None and (base := base_of(tensor))._storage is origin(tensor._storage):
            is_tracked = base._requires_grad or not thread.grad_enabled
            self.add_reading(base._storage, Reading(weakref.ref(base), base._layout, base._offset, is_tracked))

    def add_reading(self, storage: Storage, reading: Reading) -> None:
        readings, tensor = self.readings.setdefault(storage, {}), reading.tensor()
        earlier = readings.get(id(tensor))
        if tensor is not None and (earlier is None or earlier.tensor() is None or not reading.is_tracked):
            readings[id(tensor)] = reading

    def take_over(self, inner: SubgraphTracer) -> None:
        """Learn what a function that is called here uses from further out."""
        self.outside.update(pair for pair in inner.outside.items() if pair[1] is not self)
        for storage, readings in inner.readings.items():
            for reading in readings.values():
                self.add_reading(storage, reading)

    def parameter(self, like: Layout) -> SubgraphParameter:
        value = self.graph.parameter(like)
        leaf = self.placeholder(value, layout(like.shape, like.dtype))
        leaf._requires_grad = like.dtype._is_inexact
        return SubgraphParameter(value, leaf)


@dataclass(frozen=True, eq=False)
class SubgraphParameter:
    value: Value
    leaf: Tensor


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A pure function from `parameters` and captured storages to `results`: a part of its tracer's graph."""

    tracer: SubgraphTracer
    parameters: Sequence[SubgraphParameter]
    results: Sequence[Value]
    roots: Sequence[Edge | None]  # where the gradient of each result enters the tape
    span: range  # the nodes whose checks and effects are this function's own

    @staticmethod
    def of(
        tracer: SubgraphTracer, parameters: Sequence[SubgraphParameter], outputs: Sequence[Tensor], start: int = 0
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
        parameters = [SubgraphParameter(by_storage[each._storage].parameter, each) for each in wholes if takes]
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
        late = self.tracer.late
        operands = tuple(_stand_in(each.whole, {} if each.parameter in late else outer) for each in captures)
        return rewrite(part, keep, prune), operands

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
        self, results: Sequence[int], seeds: Presence, parameters: Sequence[int], outer: Sequence[Edge]
    ) -> tuple[Subgraph, Presence]:
        """The function from these parameters and the gradients of `results` to those of `parameters` and `outer`."""
        tracer, start = self.tracer, len(self.tracer.graph.nodes)
        targets = [*((self.parameters[at].leaf, 0) for at in parameters), *outer]
        with tracer.differentiating():
            taken, grads = self._backward(results, seeds, targets)
            presence = Presence.of(grads)
            given = presence.packed(grads, list(map(layout_at, targets)))
            return Subgraph.of(tracer, [*self.parameters, *taken], given, start), presence

    def loop_derivative(
        self, state: Sequence[int], seeds: Presence, outer: Sequence[Edge]
    ) -> tuple[Subgraph, Presence, Presence]:
        """The derivative of a loop's body. After these parameters, it takes what it gives.

        That is the gradients of `state`, and a running total for each of `outer`. Each part comes with its presence,
        which holds for every iteration.
        """
        tracer, types = self.tracer, [self.results[at].type for at in state]
        targets = [*((self.parameters[at].leaf, 0) for at in state), *outer]
        with tracer.differentiating():
            while True:
                start = len(tracer.graph.nodes)
                taken, grads = self._backward(state, seeds, targets)
                grads, terms = grads[: len(state)], grads[len(state) :]
                if (wider := seeds | Presence.of(grads)) == seeds:
                    break
                seeds = wider
            summed, layouts = Presence.of(terms) | Presence.of([None] * len(terms)), list(map(layout_at, outer))
            totals = list(map(tracer.parameter, summed.types(layouts)))
            values = [
                filled(like, 0) if term is None else or_zeros(term) for term, like in zip(terms, layouts, strict=True)
            ]
            addends: list[Any] = [
                *values,
                *summed.packed(terms, layouts)[len(terms) :],
            ]  # to add flags is to join them by "or"
            sums = [total.leaf + addend for total, addend in zip(totals, addends, strict=True)]
            function = Subgraph.of(
                tracer, [*self.parameters, *taken, *totals], [*seeds.packed(grads, types), *sums], start
            )
        return function, seeds, summed

    def _backward(
        self, results: Sequence[int], seeds: Presence, targets: Sequence[Edge]
    ) -> tuple[list[SubgraphParameter], list[Gradient]]:
        """Go on with the trace: new parameters for the gradients of `results`, and the gradient at each target."""
        tracer = self.tracer
        tracer.closed = False
        taken = list(map(tracer.parameter, seeds.types([self.results[at].type for at in results])))
        pairs = zip(results, seeds.unpacked([each.leaf for each in taken]), strict=True)
        live = [(root, seed) for at, seed in pairs if seed is not None and (root := self.roots[at])]
        found = propagate(
            [root for root, _ in live],
            [seed for _, seed in live],
            targets,
            retain_graph=True,
            create_graph=thread.grad_enabled,
            since=tracer.since,
            outside=tracer.outside,
            keeps_flags=True,
        )
        return taken, [grad for _, grad in found]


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


def distinct(edges: Sequence[Edge]) -> list[Edge]:
    return list({key_of(edge): edge for edge in edges}.values())
