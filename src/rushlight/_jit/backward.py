"""A stretch of the tape as a pure function, which is how both replay and deferred mode compile a backward pass.

Each node flattens into what is the same on every call and what it holds for this one (`GraphNode._flatten`). The first
parts make a `TapeTemplate`. Given the second parts, that makes the nodes again, and the ordinary engine goes backward
through them. Under a tracer, this gives a graph.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rushlight._core.layout import Layout
from rushlight._core.tensor import Tensor
from rushlight.autograd._conditional import Gradient
from rushlight.autograd._engine import propagate
from rushlight.autograd._nodes import Edge, Flattened, Gradients, GraphNode, Passage, layout_at, sequence_numbers


class TapeTemplate(NamedTuple):
    """A stretch of the tape without its tensors. It is hashable if its nodes are those of built-in ops.

    Edges are numbered: first those of the boundary, and then each node's outputs, from the oldest node on.
    """

    boundary: tuple[Layout, ...]
    nodes: tuple[Flattened, ...]
    edges: tuple[int, ...]  # for each node, how many it has, and then their numbers
    roots: tuple[int, ...]
    targets: tuple[int, ...]

    @staticmethod
    def of(
        nodes: Sequence[GraphNode],
        flattened: Iterable[Flattened],
        boundary: Sequence[Edge],
        roots: Sequence[Edge],
        targets: Sequence[Edge],
    ) -> TapeTemplate:
        """`nodes` starts with the oldest. Each edge of theirs leads to an earlier one, or else is in `boundary`."""
        firsts: dict[int, int] = {}  # by the id of a leaf or a node, the number of its first output
        cuts: dict[tuple[int, int], int] = {}  # the numbers of the boundary's edges that lead to nodes
        for number, (target, index) in enumerate(boundary):
            if isinstance(target, Tensor):
                firsts[id(target)] = number
            else:
                cuts[id(target), index] = number
        edges, count = [], len(boundary)
        for node in nodes:
            edges.append(len(node._edges))
            for target, index in node._edges:
                edges.append(
                    cuts[id(target), index] if cuts and (id(target), index) in cuts else firsts[id(target)] + index
                )
            firsts[id(node)] = count
            count += len(node._layouts)
        return TapeTemplate(
            tuple(map(layout_at, boundary)),
            tuple(flattened),
            tuple(edges),
            tuple([firsts[id(node)] + index for node, index in roots]),
            tuple([cuts[id(end), at] if (id(end), at) in cuts else firsts[id(end)] + at for end, at in targets]),
        )

    def backward(
        self, held: Iterable[Any], seeds: Gradients, needs: Sequence[bool], beyond: Sequence[Edge] | None = None
    ) -> tuple[list[Gradient], list[int]]:
        """The gradient at each target that `needs` one, or else None; and the positions of the nodes that were freed.

        With `beyond`, which has the edges that the boundary stands for, the gradients get a history that leads to them.
        """
        # The pass ends at these, so that it does not run the hooks beyond, which the enclosing pass will run.
        ends = [Passage([beyond[at]] if beyond else [], [layout]) for at, layout in enumerate(self.boundary)]
        since = next(sequence_numbers)
        outputs: list[Edge] = [(end, 0) for end in ends]
        nodes, take, link = [], iter(held).__next__, iter(self.edges).__next__
        for unflatten, *fields in self.nodes:
            nodes.append(node := unflatten([outputs[link()] for _ in range(link())], take, *fields))
            outputs += [(node, index) for index in range(len(node._layouts))]
        seeded = [(outputs[root], seed) for root, seed in zip(self.roots, seeds, strict=True) if seed is not None]
        found = propagate(
            [root for root, _ in seeded],
            [seed for _, seed in seeded],
            [outputs[target] for target, needed in zip(self.targets, needs, strict=True) if needed],
            retain_graph=beyond is not None,
            create_graph=beyond is not None,
            since=since,
            keeps_flags=True,
        )
        grads = iter(found)
        freed = [position for position, node in enumerate(nodes) if node._released]
        return [next(grads)[1] if needed else None for needed in needs], freed
