"""The nodes that calls, branches and loops put on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.errors import AutogradError, CaptureError
from rushlight._core.interpreters import thread, using
from rushlight._core.op import Op, tracer_for
from rushlight._core.tensor import Tensor
from rushlight._ir import control
from rushlight._ir.graph import Graph
from rushlight._ir.primitives import filled
from rushlight._tracing.linearity import is_linear
from rushlight._tracing.subgraph import Outer, Subgraph, SubgraphTracer, trace
from rushlight.autograd._conditional import Gradient, Presence, or_zeros, settled
from rushlight.autograd._engine import reachable
from rushlight.autograd._nodes import (
    Edge,
    Flattened,
    Gradients,
    GraphNode,
    Take,
    attach,
    layout_at,
    without_history,
)
from rushlight.autograd._tape import edge_of

Tensors = Sequence[Tensor]
Backward = Callable[[Tensors, Outer, Sequence[Gradient]], Sequence[Gradient]]
"""From the operands and outer storages as they were, and a gradient for each active result, to one for each edge."""


def has_only_built_in_rules(function: Subgraph) -> bool:
    return not _with_user_rules(function, range(len(function.roots)))


def _with_user_rules(function: Subgraph, results: Sequence[int]) -> list[GraphNode]:
    roots = [root for at, root in enumerate(function.roots) if root and at in results]
    nodes = reachable(roots, function.tracer.since, function.tracer.outside)[0]
    return [node for node in nodes if node._hooks or not node._is_self_contained]


class ControlFlowBackward(GraphNode):
    """The node of one region. It keeps copies of all that the region read, which cost nothing in a graph."""

    __slots__ = ("_active", "_functions", "_operands", "_outer", "_rule")
    _takes_conditionals = True

    def __init__(
        self,
        functions: Sequence[Subgraph],
        operands: Tensors,
        outer: Outer,
        inputs: Sequence[int],
        edges: Sequence[Edge],
        active: Sequence[int],
        rule: Backward,
    ) -> None:
        self._functions, self._active, self._rule = functions, active, rule
        self._operands, self._outer = list(operands), dict(outer)
        if active:
            self._operands = [operand.clone() for operand in operands]
            for capture in (capture for function in functions for capture in function.tracer.captures):
                if capture.whole._storage not in self._outer:
                    self._outer[capture.whole._storage] = capture.whole.clone()
        own: list[Any] = [edge_of(operands[at]) for at in inputs]
        super().__init__([*own, *edges], [result.type for result in functions[-1].results])

    def run(self, op: Op, *args: Any) -> list[Tensor]:
        results = list(op.apply(args))
        for at in self._active:
            attach(results[at], self, at)
        tracer = tracer_for(results)
        if isinstance(tracer, SubgraphTracer):
            for function in self._functions:
                tracer.take_over(function.tracer)
        return results

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Any:
        if self._released:
            raise self._released_error()
        if thread.grad_enabled:
            self._require_linear_rules()
        return self._rule(self._operands, self._outer, [grads[at] for at in self._active])

    def _require_linear_rules(self) -> None:
        for function in self._functions:
            for node in _with_user_rules(function, self._active):
                checks_itself = type(node) is ControlFlowBackward and not node._hooks
                if not (checks_itself or is_linear(node, function)):
                    raise AutogradError(
                        f"create_graph=True cannot go through {'a hook on ' if node._hooks else ''}{node.name()} in a "
                        "captured loop, branch or call, since its result may not be linear in the gradient that it is "
                        "given; use Python's own control flow there"
                    )

    @property
    def _is_self_contained(self) -> bool:
        return all(map(has_only_built_in_rules, self._functions))

    def _flatten(self, held: list[Any]) -> Flattened:
        """The rule goes on with a trace that belongs to one call, so a copy has only the graph that it gives."""
        if not self._is_self_contained:
            raise CaptureError("has a custom Function, a user's op or a hook in its body")
        kept, count = [*self._operands, *self._outer.values()], len(self._operands)
        seeds, given = Presence.unknown(len(self._active)), list[Presence]()

        def backward(*tensors: Tensor) -> Tensors:
            outer = dict(zip(self._outer, tensors[count : len(kept)], strict=True))
            grads = self._rule(tensors[:count], outer, seeds.unpacked(tensors[len(kept) :]))
            given.append(Presence.of(grads))
            return given[0].packed(grads, list(map(layout_at, self._edges)))

        with using(grad_enabled=False):
            like = [filled(each, 0) for each in seeds.types([self._layouts[at] for at in self._active])]
            graph, captured = trace("backward", backward, [*kept, *like]).close({})
        assert not captured
        held.append(tuple(map(without_history, kept)))
        return _Derivative, self._layouts, self._active, graph, given[0]

    def release(self) -> None:
        super().release()
        self._operands, self._outer = [], {}


class _Derivative(GraphNode):
    """A region's first derivative, as a graph from what it held and a gradient for each active result."""

    __slots__ = ("_active", "_graph", "_held", "_presence")
    _is_self_contained = _takes_conditionals = True

    def __init__(
        self, edges: Sequence[Edge], take: Take, layouts: Any, active: Sequence[int], graph: Graph, presence: Presence
    ) -> None:
        super().__init__(edges, layouts)
        self._active, self._graph, self._presence, self._held = active, graph, presence, take()

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Any:
        if thread.grad_enabled:
            raise AutogradError(
                "create_graph=True cannot go through a loop or branch of a compiled function from outside it; "
                "take that gradient inside the function"
            )
        own, types = [grads[at] for at in self._active], [self._layouts[at] for at in self._active]
        seeds = Presence.unknown(len(own)).packed(own, types)
        found = self._presence.unpacked(control.call.apply((self._graph, (*self._held, *seeds))))
        if thread.transforms:  # a flag may have no one value
            return list(map(or_zeros, found))
        return found if thread.tracer is not None else list(map(settled, found))
