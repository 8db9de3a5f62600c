"""The history of results that still need a gradient.

The traced call's tape is kept as templates, without its tensors. A node that runs the user's Python is made again as it
is after each replay. The stretches between such nodes, which is usually the whole tape, become one node each.
"""

from __future__ import annotations

import collections
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._jit.dynamic.sizing import Sizing
from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.compiled_backward import CompileGraph, Segment
from rushlight._jit.replay.outputs import OutputBuilder, OutputStep
from rushlight._jit.replay.recomputation import Checkpoints
from rushlight._jit.replay.templates import NodeCopy, NodeTemplate, edge_at
from rushlight.autograd._engine import Key, key_of, reachable
from rushlight.autograd._nodes import Edge, ErrorNode, GraphNode, attach, layout_at

_OLD_HISTORY = "one of its results has history from before the call that no argument leads to"


def history_steps(
    builder: OutputBuilder, snapshot: Snapshot, compile_graph: CompileGraph, sizing: Sizing | None
) -> list[OutputStep]:
    """The steps that give the builder's results their history and take its views, in a working order."""
    tracer = builder.tracer
    older = [*(each for each in tracer.inputs if each._node), *(each.tensor for each in tracer.externals.values())]
    outside = {key_of(edge_at(each)): each for each in older}
    freed = {register: _freed_step(tensor, register, builder, outside) for tensor, register in builder.with_history}
    results = [(edge_at(tensor), register) for tensor, register in builder.with_history if not freed[register]]
    registers = {key_of(edge_at(view)): step.register for view, step in builder.views if view.grad_fn}
    registers |= {key_of(edge): register for edge, register in results}
    depths, segments, cuts = _cut([edge for edge, _ in results], registers, outside, tracer.since)
    for edge in cuts:
        if key_of(edge) not in registers:  # no result stands between the two segments, so a tensor without values does
            registers[key_of(edge)] = builder.stand_in(layout_at(edge))
            results.append((edge, registers[key_of(edge)]))

    def register_at(edge: Edge) -> int:
        if key_of(edge) in registers:
            return registers[key_of(edge)]
        end = outside.get(key_of(edge), edge[0])
        if not isinstance(end, Tensor):
            raise Unreplayable(_OLD_HISTORY)
        return builder.register_of(end)

    def step_for(root: GraphNode, outputs: list[tuple[Edge, int]]) -> OutputStep:
        nodes = sorted(segments[root], key=lambda node: node._sequence)
        checkpoints = Checkpoints(builder)
        templates = {node: NodeTemplate(node, builder, snapshot, checkpoints) for node in nodes}
        if not root._is_self_contained:
            own = templates[root]
            return NodeCopy(
                own.flattened, own.held, list(map(register_at, root._edges)), [(at, n) for (_, n), at in outputs]
            )
        inner = set(map(id, nodes))
        boundary = {key_of(edge): edge for node in nodes for edge in node._edges if id(edge[0]) not in inner}
        ends = [(edge, register_at(edge)) for edge in boundary.values()]
        return Segment(
            templates, checkpoints.finished(sizing), outputs, ends, builder.layouts, compile_graph, sizing
        ).step()

    by_segment = collections.defaultdict(list)  # under its first node
    for edge, register in results:
        by_segment[segments[edge[0]][0]].append((edge, register))
    steps = [(depths[root], step_for(root, outputs)) for root, outputs in by_segment.items()]
    steps += [(depths.get(view._node, -1), step) for view, step in builder.views]
    return [*filter(None, freed.values()), *(step for _, step in sorted(steps, key=lambda pair: -pair[0]))]


def _cut(
    roots: Sequence[Edge], visible: Container[Key], outside: Container[Key], since: int
) -> tuple[dict[GraphNode, int], dict[GraphNode, list[GraphNode]], list[Edge]]:
    """Each node's depth, which is the most cuts on a way to it from a root; its segment; and the edges between those.

    The tape is cut around each node that runs Python, and at each `visible` result, whose hooks and `.grad` must see
    its whole gradient. A segment is a connected set of nodes of one depth, so independent results get a node each.
    Results that share only nodes which save nothing can go backward one by one, so those are cut off as well.
    """

    def is_inside(edge: Edge) -> bool:
        return not isinstance(edge[0], Tensor) and edge[0]._sequence >= since and key_of(edge) not in outside

    if not all(map(is_inside, roots)):
        raise Unreplayable(_OLD_HISTORY)
    nodes = reachable(roots, since)[0]
    reached_by = {node: 1 << position for position, (node, _) in enumerate(roots)}  # a bit for each root
    links = []
    for node in reversed(nodes):
        for edge in filter(is_inside, node._edges if node in reached_by else ()):
            reached_by[edge[0]] = reached_by.get(edge[0], 0) | reached_by[node]
            links.append((node, edge))
    can_be_freed = {node for node in reached_by if not node._is_reusable}  # or lead to one that can
    for node, (target, _) in reversed(links):
        if target in can_be_freed:
            can_be_freed.add(node)
    depths = dict.fromkeys(reached_by, 0)
    for node, edge in links:
        target = edge[0]
        is_shared = reached_by[target] != reached_by[node] and target not in can_be_freed
        is_cut = is_shared or key_of(edge) in visible or not (node._is_self_contained and target._is_self_contained)
        depths[target] = max(depths[target], depths[node] + is_cut)
    segments = {node: [node] for node in depths}
    for node, (target, _) in links:
        if depths[node] == depths[target] and segments[node] is not segments[target]:
            smaller, larger = sorted([segments[node], segments[target]], key=len)
            larger += smaller
            segments.update(dict.fromkeys(smaller, larger))
    return depths, segments, [edge for node, edge in links if depths[node] != depths[edge[0]]]


def _freed_step(tensor: Tensor, register: int, builder: OutputBuilder, outside: dict[Key, Tensor]) -> OutputStep | None:
    """If going backward from the tensor is bound to raise, the step that makes it do so."""
    nodes, boundary = reachable([edge_at(tensor)], builder.tracer.since)
    error = next(filter(None, (node._certain_error() for node in reversed(nodes))), None)
    if error is None:
        return None
    # The edges serve only to make a backward pass run the node, so inner leaves matter only if there are no others.
    ends = [outside[key] for key in map(key_of, boundary) if key in outside]
    fixed = {id(each): (each, 0) for each in ends if each.is_leaf and builder.tracer.external(each).source is each}
    ends = ends or [target for target, _ in boundary if isinstance(target, Tensor)]
    others = [builder.register_of(each) for each in ends if id(each) not in fixed]
    return _AttachFreed(register, tensor._node.name(), error, list(fixed.values()), others)


class _AttachFreed(NamedTuple):
    """Gives a result a node that stands for a tape that the compiled function has already freed."""

    register: int
    name: str
    error: str
    fixed_edges: list[Edge]
    boundary: list[int]

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        tensor, edges = registers[self.register], self.fixed_edges
        if self.boundary:
            edges = edges + [edge_at(registers[register]) for register in self.boundary]
        node = ErrorNode(edges, tensor._layout, self.name, self.error)
        node.release()
        attach(tensor, node)
