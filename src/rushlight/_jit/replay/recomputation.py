"""Checkpoints whose backward pass comes after the compiled call.

A replay keeps only what a checkpoint's nodes read. The backward pass runs those nodes again for the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._core.interpreters import using
from rushlight._core.layout import Layout, Shape
from rushlight._core.tensor import Tensor
from rushlight._ir.control import call
from rushlight._ir.graph import Graph, Value
from rushlight._ir.passes import keep, live_nodes, rewrite, with_sizes
from rushlight._ir.primitives import fence
from rushlight._jit.dynamic.sizing import Sizing
from rushlight._jit.replay.outputs import OutputBuilder
from rushlight._jit.replay.tracer import Recomputable
from rushlight._ops.shape.copies import with_strides
from rushlight.autograd._nodes import GraphNode, Saved


class RecomputedSlot(NamedTuple):
    """Where a node held a tensor that a checkpoint makes again."""

    checkpoint: int
    result: int
    layout: Layout
    output: int | None  # as in `Saved`


class Checkpoint(NamedTuple):
    """A graph from the tensors in some registers, and the sizes to give its symbols."""

    graph: Graph
    registers: list[int]
    sizes: Shape


class Checkpoints:
    """Gathers what the nodes of one segment need of each checkpoint."""

    def __init__(self, builder: OutputBuilder) -> None:
        self._builder, self._nodes = builder, builder.tracer.graph.nodes
        self._results: dict[int, list[Value]] = {}  # by the position of the checkpoint's first node
        self._positions: dict[Value, int] = {}

    def slot(self, saved: Recomputable, output: int | None) -> RecomputedSlot | None:
        """None if the tensor is to be kept."""
        if not self._positions:
            self._positions = {value: at for at, node in enumerate(self._nodes) for value in node.results}
        if saved.value is None:
            return None
        if any(node.op.has_effect or node.subgraphs for node in self._part(saved.start, [saved.value]).nodes):
            return None
        results = self._results.setdefault(saved.start, [])
        results.append(saved.value)
        return RecomputedSlot(saved.start, len(results) - 1, saved.tensor._layout, output)

    def finished(self, sizing: Sizing | None) -> dict[int, Checkpoint]:
        found = {}
        for start, results in self._results.items():
            part = self._part(start, results)
            graph = rewrite(part, keep, lambda subgraph: subgraph)
            if sizing is not None:
                graph = with_sizes(graph, sizing.moved)
                graph.sizes = tuple(sizing.scope.symbols)
            registers = list(map(self._builder.register_of_graph_value, part.parameters))
            found[start] = Checkpoint(graph, registers, () if sizing is None else sizing.free)
        return found

    def _part(self, start: int, results: Sequence[Value]) -> Graph:
        part, end = Graph("checkpoint"), max([self._positions.get(each, -1) for each in results]) + 1
        part.nodes, _ = live_nodes(self._nodes[start:end], results, range(0))
        read = dict.fromkeys([*(each for node in part.nodes for each in node.operands), *results])
        part.parameters, part.outputs = [each for each in read if self._positions.get(each, -1) < start], list(results)
        return part


class SecondRun(GraphNode):
    """A checkpoint in one backward pass, which runs when it is first needed. It is a node so as to save operands."""

    def __init__(self, checkpoint: Checkpoint, operands: Sequence[Saved]) -> None:
        super().__init__((), ())
        self._checkpoint, self._operands = checkpoint, operands
        self._results: dict[int, Tensor] = {}

    def name(self) -> str:
        return "checkpoint"

    def take(self, result: int) -> Tensor:
        if result not in self._results:
            graph, _, sizes = self._checkpoint
            graph = with_sizes(graph, dict(zip(graph.sizes, sizes, strict=True))) if sizes else graph
            with using(grad_enabled=False):
                fence.apply(())
                operands = tuple([each.unpack(self) for each in self._operands])
                self._results = dict(enumerate(call.apply((graph, operands))))
        return self._results.pop(result)


@dataclass(frozen=True)
class Recomputed:
    """What a `Saved` holds in place of one of a checkpoint's tensors."""

    run: SecondRun
    slot: RecomputedSlot
    _version = 0

    def unpacked(self) -> Tensor:
        return with_strides(self.run.take(self.slot.result), self.slot.layout.packed().strides)
