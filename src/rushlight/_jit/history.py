"""The history of results that still need a gradient.

The traced call's tape is kept as a template, without its tensors. After a replay, a result's `grad_fn` is one node that
holds what the tape would have saved. Going backward through it fills in the template and walks that, which is itself
compiled unless it has to be differentiated again.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._jit.problems import Unreplayable
from rushlight._jit.results import Blueprint, Step
from rushlight.autograd._engine import Key, key_of, propagate, reachable
from rushlight.autograd._nodes import (
    Edge,
    Gradients,
    GraphNode,
    OpNode,
    Saved,
    attach,
    layout_at,
    sequence_numbers,
    without_history,
)
from rushlight.autograd._tape import CopyBackwards, edge_of

Accelerator = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Compiles a function that depends on nothing but its arguments."""
_Link = tuple[int, int]
"""An edge within a template: a position among the boundary's edges and then the nodes, and an output."""


@dataclass(eq=False)
class _Group:
    """Results that get one node. None of them leads to another, whose hooks and `.grad` would then miss its part."""

    level: int
    results: list[tuple[Tensor, int]]
    nodes: set[GraphNode]
    boundary: dict[Key, Edge] = field(default_factory=dict)


def history_steps(blueprint: Blueprint, accelerate: Accelerator) -> list[Step]:
    """The steps that give the blueprint's results their history and take its views, in a working order."""
    outside = {key_of(_edge(each.tensor)): each.tensor for each in blueprint.recorder.outsiders.values()}
    views = {step.register: step for _, step in blueprint.views}
    results = [*blueprint.with_history, *((view, step.register) for view, step in blueprint.views if view.grad_fn)]
    made: dict[Key, int] = {}  # the register of the result at an edge
    levels: dict[int, int] = {}  # by register
    steps: list[tuple[int, Step]] = []
    groups: list[_Group] = []
    for tensor, register in sorted(results, key=lambda result: result[0]._node._sequence):
        if register in views:
            levels[register] = levels.get(views[register].anchor, 0) + 1
            steps.append((levels[register], views.pop(register)))
        elif spent := _spent_step(tensor, register, blueprint, outside):
            levels[register] = 0
            steps.append((0, spent))
        else:
            group = _group_of(tensor, register, outside, made, levels, blueprint.recorder.since)
            levels[register] = group.level
            for other in [each for each in groups if each.level == group.level and each.nodes & group.nodes]:
                groups.remove(other)
                group.results[:0] = other.results
                group.nodes |= other.nodes
                group.boundary |= other.boundary
            groups.append(group)
        made.setdefault(key_of(_edge(tensor)), register)
    for group in groups:
        ends = {key: edge[0] for key, edge in group.boundary.items()} | outside
        boundary = [made[key] if key in made else blueprint.register_of(ends[key]) for key in group.boundary]
        steps.append((group.level, Segment(group, boundary, blueprint, accelerate)))
    return [*(step for _, step in sorted(steps, key=lambda pair: pair[0])), *views.values()]


def _edge(tensor: Tensor) -> Edge:
    """A leaf that has been frozen since is still where its edges lead."""
    return edge_of(tensor) or (tensor, 0)


def _group_of(
    tensor: Tensor, register: int, outside: dict[Key, Tensor], made: dict[Key, int], levels: dict[int, int], since: int
) -> _Group:
    group = _Group(1, [(tensor, register)], {tensor._node})
    pending = list(tensor._node._edges)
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


def _saved_by(node: GraphNode) -> list[Saved]:
    values = [node._values[position] for position in node._saves] if isinstance(node, OpNode) and node._values else []
    return [each for value in values for each in (value if type(value) is tuple else [value]) if type(each) is Saved]


def _spent_step(tensor: Tensor, register: int, blueprint: Blueprint, outside: dict[Key, Tensor]) -> Step | None:
    """If going backward from the tensor is bound to raise, the step that makes it do so."""
    nodes, boundary = reachable([_edge(tensor)], blueprint.recorder.since)
    error = next(filter(None, map(_error_of, reversed(nodes))), None)
    if error is None:
        return None
    # The edges serve only to make a backward pass run the node, so inner leaves matter only if there are no others.
    ends = [outside[key] for key in map(key_of, boundary) if key in outside]
    fixed = {id(each): (each, 0) for each in ends if each.is_leaf and blueprint.recorder.outsider(each).source is each}
    ends = ends or [target for target, _ in boundary if isinstance(target, Tensor)]
    others = [blueprint.register_of(each) for each in ends if id(each) not in fixed]
    return _Spend(register, tensor._node.name(), error, list(fixed.values()), others)


def _error_of(node: GraphNode) -> str | None:
    keeps_nothing = isinstance(node, CopyBackwards) or (isinstance(node, OpNode) and not node._saves)
    if node._released and not keeps_nothing:
        return node._released_error().args[0]
    if any(saved._tensor._version != saved._version for saved in _saved_by(node)):
        return f"a tensor that {node.name()} needs has been modified by an inplace operation"
    return None


class _Spend(NamedTuple):
    register: int
    name: str
    error: str
    fixed_edges: list[Edge]
    boundary: list[int]

    def run(self, made: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        tensor, edges = made[self.register], self.fixed_edges
        if self.boundary:
            edges = edges + [_edge(made[register]) for register in self.boundary]
        node = _SpentNode(edges, (tensor._layout,))
        node._spend, node._released = self, True
        attach(tensor, node)


class _SpentNode(GraphNode):
    """Stands for a tape that the compiled function has already used up."""

    __slots__ = ("_spend",)
    _spend: _Spend

    def name(self) -> str:
        return self._spend.name

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        raise AutogradError(self._spend.error)


class _Slot(NamedTuple):
    """Where a template had a saved tensor."""

    position: int
    history: _Link | None
    output: int | None


class Segment:
    """The template of the tape between a group of results and its boundary, and the step that attaches their node."""

    def __init__(self, group: _Group, boundary: list[int], blueprint: Blueprint, accelerate: Accelerator) -> None:
        nodes = sorted(group.nodes, key=lambda node: node._sequence)
        links = {key: (position, 0) for position, key in enumerate(group.boundary)}
        positions = {id(node): position for position, node in enumerate(nodes, start=len(links))}
        saved: dict[int, int] = {}  # the position of each register

        def link(edge: Edge) -> _Link:
            return links.get(key_of(edge)) or (positions[id(edge[0])], edge[1])

        def slot(value: Any, node: GraphNode) -> Any:
            if type(value) is not Saved:
                return tuple([slot(each, node) for each in value]) if type(value) is tuple else value
            tensor = value._tensor
            edge = (tensor, 0) if tensor._node is None else (tensor._node, tensor._output_index)
            history = link(edge) if key_of(edge) in map(key_of, node._edges) else None
            return _Slot(saved.setdefault(blueprint.register_of_values(tensor), len(saved)), history, value._output)

        self._templates = [(_template(node, slot), list(map(link, node._edges))) for node in nodes]
        self._saved = list(saved)
        self._boundary = boundary
        self._boundary_layouts = list(map(layout_at, group.boundary.values()))
        roots = {key_of(_edge(tensor)): tensor for tensor, _ in group.results}
        self._roots = [(positions[node], output) for node, output in roots]
        self._layouts = [tensor._layout for tensor in roots.values()]
        self._results = [(register, list(roots).index(key_of(_edge(tensor)))) for tensor, register in group.results]
        self.compiled = accelerate(self.walk)

    def run(self, made: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        edges = [_edge(made[register]) for register in self._boundary]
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
        """Go backward through the template. With `edges`, the gradients get a history that leads on to those."""
        nodes: list[Any] = [
            _Passage([edges[position]] if edges else [], [layout])
            for position, layout in enumerate(self._boundary_layouts)
        ]
        targets = [(passage, 0) for passage, needed in zip(nodes, needs, strict=True) if needed]
        since = next(sequence_numbers)

        def fill(value: Any) -> Any:
            if type(value) is not _Slot:
                return tuple(map(fill, value)) if type(value) is tuple else value
            tensor = without_history(saved[value.position])
            if value.history is not None:
                tensor._node, tensor._output_index = nodes[value.history[0]], value.history[1]
                tensor._requires_grad = True
            filled = Saved(tensor, value.output)
            if versions is not None:
                filled._version = versions[value.position]
            return filled

        for template, links in self._templates:
            node = _refilled(template, fill)
            GraphNode.__init__(node, [(nodes[position], output) for position, output in links], template._layouts)
            nodes.append(node)
        seeded = [((nodes[at], output), grad) for (at, output), grad in zip(self._roots, grads, strict=True)]
        roots, seeds = zip(*(pair for pair in seeded if pair[1] is not None), strict=True)
        found = iter(propagate(roots, seeds, targets, retain_graph=True, create_graph=thread.grad_enabled, since=since))
        return [next(found)[1] if needed else None for needed in needs]


def _template(node: GraphNode, slot: Callable[[Any, GraphNode], Any]) -> GraphNode:
    if node._hooks or type(node) not in (OpNode, CopyBackwards):
        cause = "a hook" if node._hooks else node.name()
        raise Unreplayable(f"its results' gradients need {cause}, which is Python code; call backward() inside it")
    template = _refilled(node, lambda value: slot(value, node))
    GraphNode.__init__(template, (), node._layouts)
    return template


def _refilled(node: GraphNode, replace: Callable[[Any], Any]) -> GraphNode:
    """A copy of a node with other things where it saves tensors."""
    twin = copy.copy(node)
    if isinstance(twin, OpNode) and twin._values is not None:
        twin._values = [replace(value) if at in twin._saves else value for at, value in enumerate(twin._values)]
    return twin


class _Passage(GraphNode):
    """Where a template ends. It keeps the walk from running the hooks beyond, which the outer pass will run."""

    __slots__ = ()

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        return grads


class CompiledFunctionBackward(GraphNode):
    """The backward pass of one replay."""

    __slots__ = ("_saved", "_segment", "_versions")

    def __init__(self, segment: Segment, edges: Sequence[Edge], layouts: Sequence[Layout], saved: list[Tensor]) -> None:
        super().__init__(edges, layouts)
        self._segment = segment
        self._saved: list[Tensor] | None = saved
        self._versions = [tensor._version_counter[0] for tensor in saved]

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        saved = self._saved
        if saved is None:
            raise self._released_error()
        if thread.grad_enabled or [tensor._version_counter[0] for tensor in saved] != self._versions:
            # Only walking the nodes tells whether one that needs a modified tensor is among those that run.
            return self._segment.walk(saved, grads, needs, self._versions, self._edges)
        return self._segment.compiled(saved, grads, needs)

    def release(self) -> None:
        super().release()
        if self._saved:
            self._saved = None
