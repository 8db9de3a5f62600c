"""Applying subgraphs to tensors, as calls, branches and loops, each one node on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from rushlight._core import dtypes, generator
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import Arguments, thread, using
from rushlight._core.layout import Layout
from rushlight._core.locking import lock
from rushlight._core.tensor import Tensor
from rushlight._ir import control
from rushlight._ir.primitives import filled, full
from rushlight._tracing.region_nodes import ControlFlowBackward, Tensors, has_only_built_in_rules
from rushlight._tracing.subgraph import Outer, Subgraph, distinct, trace
from rushlight.autograd._conditional import Conditional, Gradient, Presence, only_if
from rushlight.autograd._engine import key_of, propagate, reachable
from rushlight.autograd._nodes import (
    Edge,
    layout_at,
    sequence_numbers,
)
from rushlight.autograd._tape import edge_of


def call(function: Subgraph, operands: Tensors) -> list[Tensor]:
    state = _state_of(function)
    return _updating(state, lambda: _call(function.with_state(state, takes=False, gives=True), operands, {}))


def cond(condition: Tensor, if_true: Subgraph, if_false: Subgraph) -> list[Tensor]:
    """The branches have no parameters."""
    state = _state_of(if_true, if_false)
    if_true, if_false = (branch.with_state(state, takes=False, gives=True) for branch in (if_true, if_false))
    return _updating(state, lambda: _cond(condition, if_true, if_false))


def while_loop(
    test: Callable[..., Tensors], body: Callable[..., Tensors], carried: Tensors, name: str = "body"
) -> list[Tensor]:
    """What the body writes outside itself, such as a generator's state, is carried too."""
    traced_body = trace(name, body, carried)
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
    active = _closure(body, inputs)
    edges = body.sources(active)[1]

    def backward(initial: Tensors, outer: Outer, grads: Sequence[Gradient]) -> Sequence[Gradient]:
        back, presence, summed = body.loop_derivative(active, Presence.of(grads), edges)
        seeds = presence.packed(grads, _types(body, active))
        adjoints = (*seeds, *summed.packed([None] * len(edges), list(map(layout_at, edges))))
        if not thread.grad_enabled:
            found = control.unwind.apply(_unwinding(test, body, back, initial, adjoints, outer))
        elif has_only_built_in_rules(body):
            found = _unwind(test, body, back, (presence, summed), initial, adjoints, outer)
        else:
            found = _unwind_by_recomputing(test, body, back, initial, adjoints, outer)
        first = presence.unpacked(found[: len(seeds)])
        return [*(first[active.index(at)] for at in inputs), *summed.unpacked(found[len(seeds) :])]

    record = ControlFlowBackward([test, body], carried, {}, inputs, edges, active, backward)
    return record.run(control.while_, test_graph, body_graph, tuple(carried), for_test, for_body)


def _unwinding(
    test: Subgraph, body: Subgraph, back: Subgraph, initial: Tensors, adjoints: Tensors, outer: Outer
) -> Arguments:
    graphs, captured = zip(test.close(outer, False), body.close(outer, False), back.close(outer), strict=True)
    return *graphs, tuple(initial), tuple(adjoints), *captured


def _unwind(
    test: Subgraph,
    body: Subgraph,
    back: Subgraph,
    parts: tuple[Presence, Presence],
    initial: Tensors,
    adjoints: Tensors,
    outer: Outer,
) -> Tensors:
    """The backward pass as a node of its own, if `back` is linear in the adjoints, which come packed in two `parts`.

    The results are then `J' adjoints`, for the loop's Jacobian J. Their product with gradients u is that of the
    adjoints with the tangents `J u`, which a plain loop computes beside the state. So its derivative serves here.
    """
    count, operands = len(initial), [*initial, *adjoints]
    inputs = [at for at, each in enumerate(operands) if _is_tracked(each)]
    state = _closure(body, [at for at in inputs if at < count])
    active = _closure(back, [at - count for at in inputs if at >= count], state, count)
    edges = distinct(body.sources(state)[1] + back.sources(active)[1])
    places = [at for at, each in enumerate(adjoints) if each.dtype is not dtypes.bool]  # of the values among the flags
    split = count + len(parts[0].cases) + len(parts[0].types([]))

    def backward(saved: Tensors, outer: Outer, grads: Sequence[Gradient]) -> Sequence[Gradient]:
        given = [grads[active.index(at)] if at in active else None for at in places]
        since = next(sequence_numbers)
        with using(grad_enabled=True):
            loop, presence = _tangent_loop(test, body, back, places, Presence.of(given), saved, outer)
        start = [*saved[:count], *presence.packed(given, _types(back, places))]
        tangents = presence.unpacked(_call(loop, start, {}, repeats_effects=False))
        own = [*parts[0].unpacked(saved[count:split]), *parts[1].unpacked(saved[split:])]
        seeds, results = list(map(_if_both_exist, own, tangents)), range(len(places))
        starts, ends = [at for at in inputs if at < count], loop.sources(results)[1]
        derivative, found = loop.derivative(results, Presence.of(seeds), starts, ends)
        sent = found.unpacked(_call(derivative, [*start, *Presence.of(seeds).packed(seeds, _types(back, places))], {}))
        for_adjoints = dict(zip(places, map(_if_both_exist, tangents, own), strict=True))
        return [
            *sent[: len(starts)],
            *(for_adjoints[at - count] for at in inputs[len(starts) :]),
            *_sent_on(ends, sent[len(starts) :], edges, since),
        ]

    record = ControlFlowBackward([test, body, back], operands, outer, inputs, edges, active, backward)
    return record.run(control.unwind, *_unwinding(test, body, back, initial, adjoints, outer))


def _tangent_loop(
    test: Subgraph,
    body: Subgraph,
    back: Subgraph,
    places: Sequence[int],
    presence: Presence,
    like: Tensors,
    outer: Outer,
) -> tuple[Subgraph, Presence]:
    """From a loop's first state and tangents to its last tangents, and how both are packed.

    An iteration moves them on by the transpose of `back`, whose parameters are `like` these.
    """
    count, types = len(body.parameters), _types(back, places)
    while True:
        transpose, moved = back.derivative(places, presence, [count + at for at in places], ())
        if (presence | moved) == presence:
            break
        presence |= moved

    def iteration(*carried: Tensor) -> Tensors:
        state, adjoints = carried[:count], [filled(each._layout, each.dtype is dtypes.bool) for each in like[count:]]
        tangents = moved.unpacked(_call(transpose, [*state, *adjoints, *carried[count:]], outer, repeats_effects=False))
        return [*_call(body, state, outer, repeats_effects=False), *presence.packed(tangents, types)]

    def goes_on(*carried: Tensor) -> Tensors:
        return _call(test, carried[:count], outer, repeats_effects=False)

    def loop(*carried: Tensor) -> Tensors:
        return while_loop(goes_on, iteration, carried, control.TANGENT_STEP)[count:]

    return trace("tangents", loop, [*like[:count], *presence.packed([None] * len(places), types)]), presence


def _sent_on(ends: Sequence[Edge], grads: Sequence[Gradient], edges: Sequence[Edge], since: int) -> list[Gradient]:
    """From the gradients at some ends to those at `edges`. Between them are the views that a newer trace has taken."""
    assert {*map(key_of, reachable(ends, since)[1])} <= {*map(key_of, edges)}, "a gradient would be lost"
    live = [(end, grad) for end, grad in zip(ends, grads, strict=True) if grad is not None]
    roots, seeds = [end for end, _ in live], [grad for _, grad in live]
    found = propagate(
        roots, seeds, edges, retain_graph=True, create_graph=thread.grad_enabled, since=since, keeps_flags=True
    )
    return [grad for _, grad in found]


def _if_both_exist(grad: Gradient, other: Gradient) -> Gradient:
    return None if other is None else only_if(other.flag, grad) if isinstance(other, Conditional) else grad


def _unwind_by_recomputing(
    test: Subgraph, body: Subgraph, back: Subgraph, initial: Tensors, adjoints: Tensors, outer: Outer
) -> Tensors:
    """The backward pass in plain loops, for a `back` whose transpose the tape cannot be trusted to give.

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


def _closure(step: Subgraph, active: list[int], others: Sequence[int] = (), first: int = 0) -> list[int]:
    """The results that some iteration makes active, where they are the next one's parameters from `first` on."""
    while (wider := sorted({*active, *_reached(step, [*others, *(first + at for at in active)])})) != active:
        active = wider
    return active
