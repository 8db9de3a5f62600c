"""Walking the tape backward, and running the hooks and anomaly checks on the way."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import is_capturing, is_plain, thread, using
from rushlight._core.op import quietly, readable
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.pointwise.arithmetic import add
from rushlight.autograd._conditional import Conditional, Flags, Gradient, or_zeros, settled
from rushlight.autograd._hooks import WHOLE_NODE, Hooks
from rushlight.autograd._nodes import Edge, Gradients, GraphNode, fitted, layout_at
from rushlight.autograd._requests import accumulate
from rushlight.autograd._watching import anomalies

Key = tuple[int, int]
"""An edge by identity, since `==` on a leaf would compare its elements."""


def key_of(edge: Edge) -> Key:
    return id(edge[0]), edge[1]


def reachable(
    roots: Sequence[Edge], since: int = 0, outside: Container[GraphNode] = ()
) -> tuple[list[GraphNode], list[Edge]]:
    """The nodes that the roots lead to, oldest first, and the edges that leave them.

    Those older than sequence number `since` and those in `outside` are not entered.
    """
    nodes: set[GraphNode] = set()
    boundary: dict[Key, Edge] = {}
    pending, is_bounded = list(roots[::-1]), bool(since or outside)
    while pending:
        target, index = edge = pending.pop()
        if not isinstance(target, GraphNode) or (is_bounded and (target._sequence < since or target in outside)):
            boundary[id(target), index] = edge
        elif target not in nodes:
            nodes.add(target)
            pending += target._edges[::-1]
    return sorted(nodes, key=operator.attrgetter("_sequence")), list(boundary.values())


def propagate(
    roots: Sequence[Edge],
    grads: Sequence[Tensor | Conditional],
    targets: Sequence[Edge] | None,
    *,
    retain_graph: bool,
    create_graph: bool,
    since: int = 0,
    outside: Container[GraphNode] = (),
    keeps_flags: bool = False,
    on_error: Callable[[list[tuple[Edge, Any]]], None] | None = None,
) -> list[tuple[Edge, Any]]:
    """The gradient at each target, by default at every leaf. `since` and `outside` bound it as in `reachable`.

    The hooks on the outputs of the other nodes run here. Those of leaves are left to whoever finishes the pass.
    A gradient that exists on only some runs of a graph is a `Conditional` if the caller `keeps_flags`. Otherwise it is
    `settled`, and if it cannot be, zeros stand for None. If a node or a hook raises, `on_error` first gets the
    gradients that were complete by then.
    """
    oldest = since
    if targets and not any(isinstance(target, Tensor) for target, _ in targets):
        oldest = max(since, min(target._sequence for target, _ in targets))  # no older node leads to a target
    nodes, boundary = reachable(roots, oldest, outside)
    is_every_end = False
    if targets is None:
        targets = [edge for edge in boundary if isinstance(edge[0], Tensor) and edge[0]._requires_grad]
        is_every_end = len(targets) == len(boundary)
    if thread.observer is not None:
        thread.observer.differentiate(nodes, targets)
    keys = [(id(target), index) for target, index in targets]
    wanted = set(keys)
    needs_all = (is_every_end or wanted.issuperset(map(key_of, boundary))) and all(
        map(operator.attrgetter("_edges"), nodes)
    )
    plan = None if needs_all else needed_edges(nodes, wanted)
    with using(grad_enabled=create_graph):
        state = Pass(plan, targets, wanted, retain_graph)
        for root, grad in zip(roots, grads, strict=True):
            state.deliver(root, grad, None)
        order: Any = reversed(nodes)
        if thread.observer is not None:
            order = thread.observer.going_through(order)
        elif thread.deferral is not None and not (create_graph or is_capturing() or anomalies.enabled):
            order = thread.deferral.going_through(nodes, state)
        try:
            for node in order:
                try:
                    state.run(node)
                except Exception:
                    if on_error is not None:
                        awaited = {key_of(edge) for each in nodes[: nodes.index(node) + 1] for edge in each._edges}
                        complete = state.sums.keys() - awaited - state.flags.keys()
                        on_error([(edge, state.sums[key_of(edge)]) for edge in targets if key_of(edge) in complete])
                    raise
        finally:
            order = None  # which ends a generator
        if not state.flags:
            return list(zip(targets, map(state.sums.get, keys), strict=True))
        found = [(edge, state.conditions.gradient_at(key_of(edge))) for edge in targets]
        return found if keeps_flags else [(edge, or_zeros(settled(grad))) for edge, grad in found]


class Pass:
    """The gradients that a backward pass has summed so far. `plan` is that of `needed_edges`, or None for all."""

    def __init__(
        self, plan: dict[GraphNode, list[bool]] | None, targets: Sequence[Edge], wanted: set[Key], retain_graph: bool
    ) -> None:
        self.plan, self.retain_graph, self._wanted = plan, retain_graph, wanted
        self.wanted_nodes = {target for target, _ in targets if not isinstance(target, Tensor)}
        self.sums: dict[Key, Tensor] = {}
        self.conditions = Flags(self.sums)
        self.flags = self.conditions.by_edge
        self._owned: dict[Key, Array] = {}  # the elements of sums that nothing else refers to
        self._adds_in_place = is_plain()

    def needs(self, edge: Edge) -> bool:
        return (
            self.plan is None
            or key_of(edge) in self._wanted
            or (isinstance(edge[0], GraphNode) and edge[0] in self.plan)
        )

    def arrived_at(self, nodes: Sequence[GraphNode], positions: Mapping[int, int]) -> list[tuple[int, int]]:
        """The outputs of these nodes that have a gradient so far. `positions` has the position of each, by its id."""
        keys: Iterable[Key] = self.sums
        if len(self.sums) > 4 * len(nodes):  # so that each piece of a tape costs no more than its length
            keys = [(id(node), at) for node in nodes for at in range(len(node._layouts)) if (id(node), at) in self.sums]
        return sorted([(positions[node], index) for node, index in keys if node in positions])

    def consume(self, edge: Edge) -> Tensor | None:
        key = id(edge[0]), edge[1]
        self._owned.pop(key, None)
        return self.sums.get(key) if key in self._wanted else self.sums.pop(key, None)

    def deliver(self, edge: Edge, grad: Any, sender: GraphNode | None) -> None:
        target, index = edge
        key, layout = (id(target), index), target._layout if isinstance(target, Tensor) else target._layouts[index]
        sums, owned = self.sums, self._owned
        if self.flags or type(grad) is Conditional:
            value, flag = grad if type(grad) is Conditional else (grad, None)
            grad = self.conditions.addend(key, fitted(value, layout, sender), flag)
        elif grad._layout is not layout:
            grad = fitted(grad, layout, sender)
        if key not in sums:
            sums[key] = grad
        elif key in owned and (array := readable(grad)) is not None:
            quietly(np.add, total := owned[key], array, total)
        else:
            sums[key] = result = add.apply((sums[key], grad))
            if self._adds_in_place and result._window is not None:
                owned[key] = result._window
            else:
                owned.pop(key, None)

    def run(self, node: GraphNode) -> None:
        """Run a node whose outputs have all their gradients, and its hooks."""
        if self.flags:
            self.conditions.settle_for(node)
        if node._hooks is not None:
            _run_hooks(node, node._hooks, self.sums)
        needs = [True] * len(node._edges) if self.plan is None else self.plan.get(node)
        if needs is None:
            return
        arrived, reached = [], False
        for index in range(len(node._layouts)):
            arrived.append(grad := self.consume((node, index)))
            reached = reached or grad is not None
        if reached:
            given: Sequence[Gradient]
            if self.flags:
                given = self.conditions.through(node, arrived, functools.partial(_watched_backward, node, needs=needs))
            elif node._hooks is not None or anomalies.enabled:
                given = _watched_backward(node, arrived, needs)
            else:
                given = node._backward(arrived, needs)
            for edge, sent, is_needed in zip(node._edges, given, needs, strict=False):
                if sent is not None and is_needed:
                    self.deliver(edge, sent, node)
        if not self.retain_graph:
            node.release()
            node._released = True


def _run_hooks(node: GraphNode, watchers: dict[int, Hooks], sums: dict[Key, Tensor]) -> None:
    for index, hooks in list(watchers.items()):
        key = id(node), index
        if key in sums:
            sums[key] = hooks.filter(sums[key])
            retainer = hooks.retainer() if hooks.retainer else None
            if retainer is not None:
                accumulate(retainer, sums[key])


def needed_edges(nodes: Sequence[GraphNode], wanted: Collection[Key]) -> dict[GraphNode, list[bool]]:
    """The nodes that lead to a wanted edge, and which of their edges do."""
    useful: set[int] = set()
    found = {}
    for node in nodes:
        needs = [id(target) in useful or (id(target), index) in wanted for target, index in node._edges]
        if True in needs:
            useful.add(id(node))
            found[node] = needs
    return found


def _watched_backward(node: GraphNode, grads: Gradients, needs: Sequence[bool]) -> Gradients:
    """Run a node that has hooks of its own, or under anomaly detection."""
    run = _checked_backward if anomalies.enabled else type(node)._backward
    hooks = node._hooks and node._hooks.get(WHOLE_NODE)
    if not hooks:
        return run(node, grads, needs)
    for hook in list(hooks.before.values()):
        grads = _replaced(node, grads, hook(tuple(grads)))
    sent = run(node, grads, needs) if any(grad is not None for grad in grads) else [None] * len(needs)
    sent = [or_zeros(settled(grad)) for grad in sent]
    # A hook sees a gradient for each tensor input, as `next_functions` lists them.
    tensors = [at for at, each in enumerate(node._inputs or node._edges) if each is not None]
    places = [tensors.index(at) for at in node._input_positions()]
    by_input: list[Any] = [None] * len(tensors)
    for place, grad, edge in zip(places, sent, node._edges, strict=True):
        by_input[place] = None if grad is None else fitted(grad, layout_at(edge), node)
    shown: Gradients = by_input
    for hook in list(hooks.after.values()):
        shown = _replaced(node, shown, hook(tuple(shown), tuple(grads)))
    return [shown[place] for place in places]


def _replaced(node: GraphNode, grads: Gradients, given: Any) -> Gradients:
    if given is None:
        return grads
    if not isinstance(given, tuple) or not all(each is None or isinstance(each, Tensor) for each in given):
        raise TypeError(f"a hook of {node.name()} must return None or a tuple of gradients")
    if len(given) != len(grads):
        raise AutogradError(f"a hook of {node.name()} returned {len(given)} gradients in place of {len(grads)}")
    for new, old in zip(given, grads, strict=True):
        if new is not None and old is not None and (new.shape != old.shape or new.dtype is not old.dtype):
            raise AutogradError(f"a hook of {node.name()} changed a {old._layout} gradient to {new._layout}")
    return given


def _checked_backward(node: GraphNode, grads: Gradients, needs: Sequence[bool]) -> Gradients:
    origin = anomalies.origins.get(node)
    forward = f"its forward call was at {origin}" if origin else "its forward call came before anomaly detection"
    try:
        sent = node._backward(grads, needs)
    except Exception as error:
        error.add_note(f"This was raised in {node.name()}; {forward}")
        raise
    if anomalies.checks_nan and not thread.transforms:  # where a gradient may have no one value to read
        for position, grad, needed in zip(node._input_positions(), map(or_zeros, sent), needs, strict=True):
            if needed and grad is not None and grad.isnan().any():
                raise AutogradError(
                    f"Function '{node.name()}' returned nan values in its {position}th output;\n  {forward}"
                )
    return sent
