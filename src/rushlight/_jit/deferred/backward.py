"""Recording each stretch of built-in nodes in a backward pass as one step.

Finding that a stretch has been seen before costs far less than running it. A long tape is cut into pieces, which recur.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from rushlight._core import version_counters
from rushlight._core.device import CPU, STRIDED
from rushlight._core.interpreters import Arguments, at_once
from rushlight._core.layout import Layout, Shape
from rushlight._core.operand_views import is_outdated
from rushlight._core.sizes import identical
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import filled
from rushlight._jit.backward import TapeTemplate
from rushlight._jit.deferred import bundles
from rushlight._jit.deferred.bundles import Missing, Table, tried
from rushlight._jit.deferred.patterns import resized, split
from rushlight._jit.deferred.steps import SECONDS_PER_OP, Bundle, Kind, Step, bundle_kind, bundle_step
from rushlight._ops.shape.copies import clone_as
from rushlight.autograd._blueprints import Blueprint
from rushlight.autograd._engine import Key, Pass, key_of
from rushlight.autograd._nodes import Edge, GraphNode, Saved, layout_at
from rushlight.autograd._op_node import OpNode
from rushlight.autograd._tape import CopyBackwards

_OPS_PER_NODE = 3
_ALWAYS_WHOLE = 256  # nodes
_PIECE = 96, 256  # a piece ends where its first node recurs, once it has the first number of nodes, or at the second
_MOST_EDGES = 16  # of a node in a piece; one that joins a loop's results has as many as the loop had iterations


_flattened = itertools.chain.from_iterable
_edges_of, _saved_of, _numbers_of, _layout_of = map(operator.attrgetter, ("_edges", "_saved", "_numbers", "_layout"))
_holds_numbers = operator.attrgetter("holds_numbers")


class _Recorder(Protocol):
    def record(self, step: Step, args: Arguments, operands: Sequence[Any], is_taped: bool) -> Any: ...

    def cut(self) -> None: ...

    def declines(self, bundle: Step) -> bool: ...


class _NodeKind:
    """All of a node but its sizes and what it holds."""

    is_plain = True  # until one has given a sparse gradient, whose layouts the sizes do not tell


class _Description:
    """All of a node but what it holds. Equal ones are nearly always the same object."""

    __slots__ = ("holds_numbers", "kind", "saved", "sizes")

    def __init__(self, kind: _NodeKind, sizes: Shape, blueprint: Blueprint | None) -> None:
        self.kind, self.sizes = kind, sizes
        self.holds_numbers = blueprint is not None and blueprint.holds_numbers
        self.saved = () if blueprint is None else tuple(blueprint.saved_layouts)


_node_kinds: Table[_NodeKind] = Table()
_descriptions: Table[_Description] = Table()
_OTHER = _Description(_NodeKind(), (), None)
_OTHER.kind.is_plain = False


def _describe(node: GraphNode) -> _Description:
    blueprint = node._blueprint if type(node) is OpNode else None
    if blueprint is None and type(node) is CopyBackwards:
        fields = node._flatten([])
    elif blueprint is not None and not blueprint.form.op.takes_sparse:
        fields = blueprint.form, *(blueprint.values if blueprint.holds_numbers else node._values)  # type: ignore[attr-defined]
    else:
        return _OTHER
    sizes: list[int] = []
    pattern = split(fields, sizes)
    try:
        kind = _node_kinds.get(pattern) or _node_kinds.put(pattern, _NodeKind(), len(sizes))
    except TypeError:  # an argument of type Any
        return _OTHER
    description = _Description(kind, tuple(sizes), blueprint)
    if blueprint is not None and blueprint.holds_numbers:
        blueprint.general = description
        return description
    key = kind, description.sizes
    return _descriptions.get(key) or _descriptions.put(key, description, len(sizes))


def cost_of(nodes: Sequence[GraphNode]) -> float:
    return len(nodes) * _OPS_PER_NODE * SECONDS_PER_OP


def going_through(recorder: _Recorder, nodes: Sequence[Any], state: Pass, longest: int) -> Iterator[GraphNode]:
    """The nodes that the engine is to run itself, from the newest on. The stretches between them are recorded.

    A tape is kept whole if its forward pass may have been: if it is not much longer than the `longest` recording.
    """
    in_pieces = len(nodes) > max(_ALWAYS_WHOLE, 2 * longest)
    enough, most = _PIECE if in_pieces else (len(nodes), len(nodes))
    wanted_nodes, plan = state.wanted_nodes, state.plan
    stretch: list[GraphNode] = []
    descriptions: list[_Description] = []
    for node in reversed(nodes):
        description = (type(node) is OpNode and node._blueprint.general) or _describe(node)
        is_plain = description.kind.is_plain and node._hooks is None
        if in_pieces or wanted_nodes or not is_plain:
            is_plain = is_plain and not (in_pieces and len(node._edges) > _MOST_EDGES)
            is_long = len(stretch) >= enough and (len(stretch) >= most or description is descriptions[0])
            if stretch and (not is_plain or is_long or node in wanted_nodes):
                yield from _through(recorder, stretch, descriptions, state, in_pieces)
                stretch, descriptions = [], []
            if not is_plain:
                yield node
                continue
        if plan is None or node in plan:
            stretch.append(node)
            descriptions.append(description)
    if stretch:
        yield from _through(recorder, stretch, descriptions, state, in_pieces)


def _through(
    recorder: _Recorder, nodes: list[GraphNode], descriptions: list[_Description], state: Pass, is_piece: bool
) -> Iterator[GraphNode]:
    outcome = Missing.UNFIT if state.flags else _record(recorder, nodes[::-1], descriptions[::-1], state, is_piece)
    if outcome is None and is_piece:
        recorder.cut()
    elif outcome is Missing.UNFIT:
        yield from nodes
    elif outcome is Missing.NEW:  # recording it op by op would be wasted, since it will come as a bundle or not at all
        with at_once():
            for node, description in zip(nodes, descriptions, strict=True):
                yield node
                for grad in map(state.sums.get, map(key_of, node._edges)):
                    if grad is not None and grad._storage.format is not STRIDED:
                        description.kind.is_plain = False


class _Found(NamedTuple):
    """What a stretch that has a bundle gives."""

    kind: Kind
    reached: list[int]  # the positions, among the edges that leave it, of those that get a gradient


def _record(
    recorder: _Recorder, nodes: list[Any], descriptions: list[_Description], state: Pass, is_piece: bool
) -> Missing | None:
    """`nodes` starts with the oldest."""
    if version_counters.owed:
        version_counters.settle()
    positions = dict(zip(map(id, nodes), itertools.count()))
    leaving: dict[Key, int] = {}
    ends: list[Edge] = []
    wiring: list[Any] = []
    for edge in _flattened(map(_edges_of, nodes)):
        target = id(edge[0])
        if target in positions:
            wiring.append((positions[target], edge[1]) if edge[1] else positions[target])
        else:
            if (target, edge[1]) not in leaving:
                leaving[target, edge[1]] = ~len(ends)
                ends.append(edge)
            wiring.append(leaving[target, edge[1]])
    arrived = state.arrived_at(nodes, positions)
    roots = [(nodes[position], index) for position, index in arrived]
    operands = [state.sums[key_of(root)] for root in roots]
    held = list(map(_saved_of, nodes))
    if not roots or None in held or any(each._storage.owner is not None for each in operands):
        return Missing.UNFIT
    for saved in _flattened(held):
        tensor = saved._tensor
        if not isinstance(tensor, Tensor) or tensor._version_counter[0] != saved._version:
            return Missing.UNFIT
        if tensor._view is not None and is_outdated(tensor):
            return Missing.UNFIT
        operands.append(tensor)
    numbers = list(_flattened(itertools.compress(map(_numbers_of, nodes), map(_holds_numbers, descriptions))))
    outline = tuple(wiring), tuple(arrived), None if state.plan is None else tuple(map(state.needs, ends))
    key = tuple(descriptions), outline, tuple(map(layout_at, ends)), tuple(map(_layout_of, operands))
    known = bundles.known.steps.get(key) or _new_step(key, nodes, ends, roots, numbers)
    if isinstance(known, Missing):
        return known
    step, reached = known
    if is_piece:
        recorder.cut()
    if recorder.declines(step):
        return Missing.NEW  # and so runs at once
    gradients = recorder.record(step, (*operands, *numbers), operands, False)
    for root in roots:
        state.consume(root)
    if not state.retain_graph:
        for node in nodes:
            node.release()
    for position, gradient in zip(reached, gradients, strict=True):
        state.deliver(ends[position], gradient, None)
    return None


def _new_step(
    key: tuple[Any, ...], nodes: list[Any], ends: list[Edge], roots: list[Edge], numbers: list[float]
) -> tuple[Step, list[int]] | Missing:
    descriptions, outline, boundary, layouts = key
    seeds = layouts[: len(roots)]
    if layouts[len(roots) :] != tuple(_flattened([each.saved for each in descriptions])) or _has_moved(nodes):
        return Missing.UNFIT  # `.data` has been assigned, so it may raise
    sizes: list[int] = []
    pattern: Hashable = split(boundary, sizes)
    for each in descriptions:
        sizes += each.sizes

    def attempt() -> _Found | None:
        if any(layout_at(edge).device is not CPU for node in nodes for edge in node._edges):
            return None
        held: list[Any] = []
        flattened = [node._flatten(held) for node in nodes]
        needed = [at for at in range(len(ends)) if outline[2] is None or outline[2][at]]
        template = TapeTemplate.of(nodes, flattened, ends, roots, [ends[at] for at in needed])
        function = _BackwardPass(template, tuple(sizes), [type(each) is Saved for each in held])
        if tried(functools.partial(function.run, template), layouts, numbers) is None:
            return None
        kind = bundle_kind(Bundle(function.at, _OPS_PER_NODE * len(nodes)), len(layouts), len(numbers), 0)
        return _Found(kind, [needed[position] for position in function.reached or ()])

    general = tuple([each.kind for each in descriptions]), outline, pattern, split(seeds, [])
    found = bundles.known.find(general, 32 * len(nodes), attempt)
    if isinstance(found, Missing):
        return found
    step = bundle_step(found.kind, sizes, layouts, tuple([boundary[position].packed() for position in found.reached]))
    return bundles.known.steps.put(key, (step, found.reached), len(sizes) + len(layouts))


def _has_moved(nodes: list[Any]) -> bool:
    """Whether a leaf has another layout than its op saw."""
    for node in nodes:
        for edge, (target, _) in enumerate(node._edges):
            is_op_on_leaf = type(node) is OpNode and not isinstance(target, GraphNode)
            if is_op_on_leaf and target._layout is not node._blueprint.layout_at(edge):
                return True
    return False


class _BackwardPass:
    """The function of a bundle: from the seeds and what the nodes held, to the gradients of the targets it reaches."""

    def __init__(self, template: TapeTemplate, sizes: Shape, are_saved: list[bool]) -> None:
        self._sizes = sizes
        self._example, self._are_saved = template, are_saved  # the others are numbers
        self.reached: list[int] | None = None  # among the targets

    def at(self, sizes: Sequence[int]) -> Callable[..., tuple[Tensor, ...]]:
        if identical(tuple(sizes), self._sizes):
            return functools.partial(self.run, self._example)
        example, take = self._example, iter(sizes).__next__
        template = example._replace(boundary=resized(example.boundary, take), nodes=resized(example.nodes, take))
        return functools.partial(self.run, template)

    def run(self, template: TapeTemplate, *operands: Any) -> tuple[Tensor, ...]:
        first, count = len(template.roots), sum(self._are_saved)
        tensors, numbers = iter(operands[first : first + count]), iter(operands[first + count :])
        held = [Saved.restored(next(tensors)) if is_saved else next(numbers) for is_saved in self._are_saved]
        grads: Any = template.backward(held, operands[:first], [True] * len(template.targets))[0]
        if self.reached is None:
            self.reached = [position for position, grad in enumerate(grads) if grad is not None]
        layouts = [template.boundary[template.targets[position]].packed() for position in self.reached]
        return tuple(map(_in_own_memory, map(grads.__getitem__, self.reached), layouts))


def _in_own_memory(grad: Tensor | None, like: Layout) -> Tensor:
    return clone_as(filled(like, 0) if grad is None else grad, like.strides)
