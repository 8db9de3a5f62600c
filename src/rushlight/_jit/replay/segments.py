"""Stretches of the tape that hold only Rushlight's own nodes, each replayed as one node with a compiled backward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._jit.replay.templates import Template, edge_at
from rushlight.autograd._engine import Key, key_of, propagate
from rushlight.autograd._nodes import (
    Edge,
    Gradients,
    GraphNode,
    Passage,
    attach,
    layout_at,
    sequence_numbers,
    without_history,
)

Accelerator = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Compiles a function that depends on nothing but its arguments."""
_Link = tuple[int, int]
"""An edge within a segment: a position among the boundary's edges and then the nodes, and an output."""


@dataclass(eq=False)
class ResultGroup:
    """Results that get one node. None of them leads to another, whose hooks and `.grad` would then miss its part."""

    level: int
    results: list[tuple[Edge, int]]  # with its register
    nodes: set[GraphNode]
    boundary: dict[Key, Edge] = field(default_factory=dict)


class Segment:
    """The templates of the nodes between a group of results and its boundary, and the step that attaches their node."""

    def __init__(
        self,
        group: ResultGroup,
        boundary: list[int],
        template: Callable[[GraphNode], Template],
        accelerate: Accelerator,
    ) -> None:
        nodes = sorted(group.nodes, key=lambda node: node._sequence)
        links = {key: (position, 0) for position, key in enumerate(group.boundary)}
        positions = {id(node): position for position, node in enumerate(nodes, start=len(links))}

        def link(edge: Edge) -> _Link:
            return links.get(key_of(edge)) or (positions[id(edge[0])], edge[1])

        self._templates = [(template(node), list(map(link, node._edges))) for node in nodes]
        self._saved = list(dict.fromkeys(register for each, _ in self._templates for register in each.registers))
        self._boundary = boundary
        self._boundary_layouts = list(map(layout_at, group.boundary.values()))
        roots = {key_of(edge): edge for edge, _ in group.results}
        self._roots = [(positions[node], output) for node, output in roots]
        self._layouts = list(map(layout_at, roots.values()))
        self._results = [(register, list(roots).index(key_of(edge))) for edge, register in group.results]
        self.compiled = accelerate(self.walk)

    def run(self, made: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        edges = [edge_at(made[register]) for register in self._boundary]
        node = CompiledFunctionBackward(self, edges, self._layouts, [made[register] for register in self._saved])
        for register, output in self._results:
            attach(made[register], node, output)

    def walk(
        self,
        saved: Sequence[Tensor],
        grads: Gradients,
        needs: Sequence[bool],
        versions: Sequence[int] | None = None,
        edges: Sequence[Edge] | None = None,
    ) -> Gradients:
        """Go backward through the templates. With `edges`, the gradients get a history that leads on to those."""
        # The walk ends at these, so that it does not run the hooks beyond, which the outer pass will run.
        nodes: list[Any] = [
            Passage([edges[position]] if edges else [], [layout])
            for position, layout in enumerate(self._boundary_layouts)
        ]
        targets = [(passage, 0) for passage, needed in zip(nodes, needs, strict=True) if needed]
        since = next(sequence_numbers)
        tensors = dict(zip(self._saved, map(without_history, saved), strict=True))
        saved_at = None if versions is None else dict(zip(self._saved, versions, strict=True))
        for template, links in self._templates:
            nodes.append(template.filled([(nodes[position], output) for position, output in links], tensors, saved_at))
        seeded = [((nodes[at], output), grad) for (at, output), grad in zip(self._roots, grads, strict=True)]
        roots, seeds = zip(*(pair for pair in seeded if pair[1] is not None), strict=True)
        found = iter(propagate(roots, seeds, targets, retain_graph=True, create_graph=thread.grad_enabled, since=since))
        return [next(found)[1] if needed else None for needed in needs]


class CompiledFunctionBackward(GraphNode):
    """The backward pass of one replay."""

    __slots__ = ("_saved", "_segment", "_versions")

    def __init__(self, segment: Segment, edges: Sequence[Edge], layouts: Sequence[Layout], saved: list[Tensor]) -> None:
        super().__init__(edges, layouts)
        self._segment = segment
        self._saved: list[Tensor] | None = saved
        self._versions = [tensor._version for tensor in saved]

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        saved = self._saved
        if saved is None:
            raise self._released_error()
        if thread.grad_enabled or [tensor._version for tensor in saved] != self._versions:
            # Only walking the nodes tells whether one that needs a modified tensor is among those that run.
            return self._segment.walk(saved, grads, needs, self._versions, self._edges)
        return self._segment.compiled(saved, grads, needs)

    def release(self) -> None:
        super().release()
        if self._saved:
            self._saved = None
