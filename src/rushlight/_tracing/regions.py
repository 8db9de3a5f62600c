"""Applying subgraphs to tensors, as calls, branches and loops, each one node on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from rushlight._core import dtypes, generator
from rushlight._core.errors import AutogradError, CaptureError
from rushlight._core.interpreters import thread, using
from rushlight._core.layout import Layout
from rushlight._core.locking import lock
from rushlight._core.op import Op, tracer_for
from rushlight._core.tensor import Tensor
from rushlight._ir import control
from rushlight._ir.graph import Graph
from rushlight._ir.primitives import filled, full
from rushlight._tracing.subgraph import Outer, Subgraph, SubgraphTracer, distinct, trace
from rushlight.autograd._conditional import Gradient, Presence, or_zeros, settled
from rushlight.autograd._engine import reachable
from rushlight.autograd._nodes import Edge, Flattened, Gradients, GraphNode, Take, attach, layout_at, without_history
from rushlight.autograd._tape import edge_of

Tensors = Sequence[Tensor]
Backward = Callable[[Tensors, Outer, Sequence[Gradient]], Sequence[Gradient]]
"""From the operands and outer storages as they were, and a gradient for each active result, to one for each edge."""


def call(function: Subgraph, operands: Tensors) -> list[Tensor]:
    state = _state_of(function)
    return _updating(state, lambda: _call(function.with_state(state, takes=False, gives=True), operands, {}))


def cond(condition: Tensor, if_true: Subgraph, if_false: Subgraph) -> list[Tensor]:
    """The branches have no parameters."""
    state = _state_of(if_true, if_false)
    if_true, if_false = (branch.with_state(state, takes=False, gives=True) for branch in (if_true, if_false))
    return _updating(state, lambda: _cond(condition, if_true, if_false))


def while_loop(test: Callable[..., Tensors], body: Callable[..., Tensors], carried: Tensors) -> list[Tensor]:
    """What the body writes outside itself, such as a generator's state, is carried too."""
    traced_body = trace("body", body, carried)
    state = _state_of(traced_body)
    with using(grad_enabled=False):
        traced_test = trace("test", test, carried, state)
    if traced_test.written:
        raise CaptureError("a loop's test must not write to tensors outside it, or draw random numbers")
    functions = (
        traced_test.with_state(state, takes=True, gives=False),
        traced_body.with_state(state, takes=True, gives=True),
    )
    return _updating(state, lambda: _while(*functions, [*carried, *state]))


def _state_of(*functions: Subgraph) -> list[Tensor]:
    return list({each.whole._storage: each.whole for function in functions for each in function.written}.values())


def _updating(state: Tensors, run: Callable[[], list[Tensor]]) -> list[Tensor]:
    """The last results of `run` are the new values of the state."""
    with lock if any(whole._storage in generator.STATES for whole in state) else nullcontext():
        results = run()
        own = len(results) - len(state)
        with using(grad_enabled=False):
            for whole, new in zip(state, results[own:], strict=True):
                whole.copy_(new)
    return results[:own]


def _call(function: Subgraph, operands: Tensors, outer: Outer, repeats_effects: bool = True) -> list[Tensor]:
    graph, captured = function.close(outer, repeats_effects)
    inputs = [at for at, operand in enumerate(operands) if _is_tracked(operand)]
    active = _reached(function, inputs)
    edges = function.sources(active)[1]

    def backward(saved: Tensors, outer: Outer, grads: Sequence[Gradient]) -> Sequence[Gradient]:
        seeds = Presence.of(grads)
        derivative, presence = function.derivative(active, seeds, inputs, edges)
        return presence.unpacked(_call(derivative, [*saved, *seeds.packed(grads, _types(function, active))], outer))

    record = ControlFlowBackward([function], operands, outer, inputs, edges, active, backward)
    return record.run(control.call, graph, (*operands, *captured))


def _cond(condition: Tensor, if_true: Subgraph, if_false: Subgraph) -> list[Tensor]:
    (true_graph, for_true), (false_graph, for_false) = if_true.close({}), if_false.close({})
    active = sorted({*_reached(if_true, ()), *_reached(if_false, ())})
    edges = distinct(if_true.sources(active)[1] + if_false.sources(active)[1])

    def backward(saved: Tensors, outer: Outer, grads: Sequence[Gradient]) -> Sequence[Gradient]:
        seeds = Presence.of(grads)
        operands = seeds.packed(grads, _types(if_true, active))
        derivatives = [branch.derivative(active, seeds, (), edges) for branch in (if_true, if_false)]
        either = derivatives[0][1] | derivatives[1][1]

        def back(derivative: Subgraph, presence: Presence) -> Subgraph:
            def body() -> Tensors:
                return either.packed(presence.unpacked(_call(derivative, operands, outer)), list(map(layout_at, edges)))

            return trace(f"{derivative.tracer.graph.name}_back", body, ())

        return either.unpacked(_cond(saved[0], back(*derivatives[0]), back(*derivatives[1])))

    record = ControlFlowBackward([if_true, if_false], [condition], {}, (), edges, active, backward)
    return record.run(control.cond, condition, true_graph, false_graph, for_true, for_false)


def _while(test: Subgraph, body: Subgraph, carried: Tensors) -> list[Tensor]:
    (test_graph, for_test), (body_graph, for_body) = test.close({}), body.close({})
    inputs = [at for at, tensor in enumerate(carried) if _is_tracked(tensor)]
    active = inputs
    while (wider := sorted({*active, *_reached(body, active)})) != active:
        active = wider
    edges = body.sources(active)[1]

    def backward(initial: Tensors, outer: Outer, grads: Sequence[Gradient]) -> Sequence[Gradient]:
        back, presence, summed = body.loop_derivative(active, Presence.of(grads), edges)
        seeds = presence.packed(grads, _types(body, active))
        adjoints = (*seeds, *summed.packed([None] * len(edges), list(map(layout_at, edges))))
        if thread.grad_enabled:
            found = _unwind_differentiably(test, body, back, initial, adjoints, outer)
        else:
            graphs, captured = zip(test.close(outer, False), body.close(outer, False), back.close(outer), strict=True)
            found = control.unwind.apply((*graphs, tuple(initial), adjoints, *captured))
        first = presence.unpacked(found[: len(seeds)])
        return [*(first[active.index(at)] for at in inputs), *summed.unpacked(found[len(seeds) :])]

    record = ControlFlowBackward([test, body], carried, {}, inputs, edges, active, backward)
    return record.run(control.while_, test_graph, body_graph, tuple(carried), for_test, for_body)


def _unwind_differentiably(
    test: Subgraph, body: Subgraph, back: Subgraph, initial: Tensors, adjoints: Tensors, outer: Outer
) -> Tensors:
    """The backward pass in plain loops, which can be differentiated again.

    With no stack, it recomputes each iteration's state from the start, so its time is quadratic in their number.
    """

    def forward(continues: Callable[..., Tensors]) -> list[Tensor]:
        def iteration(count: Tensor, *state: Tensor) -> Tensors:
            return [count + 1, *_call(body, state, outer, repeats_effects=False)]

        return while_loop(continues, iteration, [full((), 0, dtypes.int64), *initial])

    def iteration_back(remaining: Tensor, *adjoints: Tensor) -> Tensors:
        state = forward(lambda count, *_: [count < remaining - 1])[1:]
        return [remaining - 1, *_call(back, [*state, *adjoints], outer)]

    with using(grad_enabled=False):
        iterations = forward(lambda _, *state: _call(test, state, outer, repeats_effects=False))[0]
    return while_loop(lambda remaining, *_: [remaining > 0], iteration_back, [iterations, *adjoints])[1:]


def _types(function: Subgraph, results: Sequence[int]) -> list[Layout]:
    return [function.results[at].type for at in results]


def _is_tracked(tensor: Tensor) -> bool:
    return thread.grad_enabled and edge_of(tensor) is not None


def _reached(function: Subgraph, inputs: Sequence[int]) -> list[int]:
    """The results that depend on one of these parameters, or on something outside that requires a gradient."""
    if not thread.grad_enabled:
        return []
    sources = (function.sources([at]) for at in range(len(function.results)))
    return [at for at, (inner, outer) in enumerate(sources) if outer or not inner.isdisjoint(inputs)]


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
        return self._rule(self._operands, self._outer, [grads[at] for at in self._active])

    @property
    def _is_self_contained(self) -> bool:
        for function in self._functions:
            roots, tracer = [root for root in function.roots if root], function.tracer
            nodes = reachable(roots, tracer.since, tracer.outside)[0]
            if any(node._hooks or not node._is_self_contained for node in nodes):
                return False
        return True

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
