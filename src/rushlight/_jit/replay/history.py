"""The history of results that still need a gradient.

The traced call's tape is kept as templates, without its tensors. A node that runs the user's Python is made again as it
is after each replay. The stretches between such nodes, which is usually the whole tape, become one node each.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.outputs import OutputBuilder, OutputStep
from rushlight._jit.replay.segments import Accelerator, ResultGroup, Segment
from rushlight._jit.replay.templates import NodeCopy, Template, edge_at
from rushlight.autograd._engine import Key, key_of, reachable
from rushlight.autograd._nodes import Edge, ErrorNode, GraphNode, attach, layout_at


def history_steps(builder: OutputBuilder, snapshot: Snapshot, accelerate: Accelerator) -> list[OutputStep]:
    """The steps that give the blueprint's results their history and take its views, in a working order."""
    tracer = builder.tracer
    older = [*(each for each in tracer.inputs if each._node), *(each.tensor for each in tracer.externals.values())]
    outside = {key_of(edge_at(each)): each for each in older}
    views = {step.register: step for _, step in builder.views}
    freed = {register: _freed_step(tensor, register, builder, outside) for tensor, register in builder.with_history}
    results = [(edge_at(tensor), register) for tensor, register in builder.with_history]
    joints = _joints([edge for edge, register in results if not freed[register]], outside, tracer.since)
    results += [(edge_at(view), step.register) for view, step in builder.views if view.grad_fn]
    visible = {key_of(edge) for edge, _ in results}
    results += [(edge, builder.stand_in(layout_at(edge))) for key, edge in joints.items() if key not in visible]

    made: dict[Key, int] = {}  # the register of the result at an edge
    levels: dict[int, int] = {}  # by register
    steps: list[tuple[int, OutputStep]] = []
    groups: list[ResultGroup] = []
    for edge, register in sorted(results, key=lambda result: result[0][0]._sequence):
        if register in views:
            levels[register] = levels.get(views[register].anchor, 0) + 1
            steps.append((levels[register], views.pop(register)))
        elif step := freed.get(register):
            levels[register] = 0
            steps.append((0, step))
        else:
            group = _group_of(edge, register, outside, made, levels, tracer.since)
            levels[register] = group.level
            for other in [each for each in groups if each.level == group.level and each.nodes & group.nodes]:
                groups.remove(other)
                group.results[:0] = other.results
                group.nodes |= other.nodes
                group.boundary |= other.boundary
            groups.append(group)
        made.setdefault(key_of(edge), register)

    def register_at(edge: Edge) -> int:
        key = key_of(edge)
        return made[key] if key in made else builder.register_of(outside[key] if key in outside else edge[0])

    template = functools.cache(lambda node: Template(node, builder, snapshot))
    steps += [(group.level, _step_of(group, register_at, template, accelerate)) for group in groups]
    return [*(step for _, step in sorted(steps, key=lambda pair: pair[0])), *views.values()]


def _joints(roots: Sequence[Edge], outside: Container[Key], since: int) -> dict[Key, Edge]:
    """The edges at which the tape is cut: those of each node that runs Python, and those that go round one."""
    joints: dict[Key, Edge] = {}
    nodes = reachable(roots, since)[0]
    inner = set(nodes)
    edges = [(node, edge) for node in reversed(nodes) for edge in node._edges if key_of(edge) not in outside]
    edges = [(node, edge) for node, edge in edges if not isinstance(edge[0], Tensor) and edge[0] in inner]
    depths = dict.fromkeys(nodes, 0)  # the most nodes that run Python on a way from a root
    for node, (target, _) in edges:
        depths[target] = max(depths[target], depths[node] + (not node._is_self_contained))
    for node, edge in edges:
        if depths[node] != depths[edge[0]] or not edge[0]._is_self_contained:
            joints[key_of(edge)] = edge
    return joints


def _group_of(
    root: Edge, register: int, outside: dict[Key, Tensor], made: dict[Key, int], levels: dict[int, int], since: int
) -> ResultGroup:
    group = ResultGroup(1, [(root, register)], {root[0]})
    pending = list(root[0]._edges)
    while pending:
        edge = pending.pop()
        target, key = edge[0], key_of(edge)
        if key in made or key in outside or isinstance(target, Tensor):
            group.boundary[key] = edge
            group.level = max(group.level, levels[made[key]] + 1 if key in made else 1)
        elif target._sequence < since:
            raise Unreplayable("one of its results has history from before the call that no argument leads to")
        elif target not in group.nodes:
            group.nodes.add(target)
            pending += target._edges
    return group


def _step_of(
    group: ResultGroup,
    register_at: Callable[[Edge], int],
    template: Callable[[GraphNode], Template],
    accelerate: Accelerator,
) -> OutputStep:
    node = group.results[0][0][0]
    if node._is_self_contained:
        return Segment(group, list(map(register_at, group.boundary.values())), template, accelerate)
    results = [(register, output) for (_, output), register in group.results]
    return NodeCopy(template(node), list(map(register_at, node._edges)), results)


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

    def run(self, made: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        tensor, edges = made[self.register], self.fixed_edges
        if self.boundary:
            edges = edges + [edge_at(made[register]) for register in self.boundary]
        node = ErrorNode(edges, tensor._layout, self.name, self.error)
        node.release()
        attach(tensor, node)
