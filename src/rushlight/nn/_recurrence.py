"""One direction of one recurrent layer, as a loop each way.

Only what depends on the last turn is inside a loop. The input's products come before it, and the gradients of the
weights after, each as one large product over all turns.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._core.interpreters import thread
from rushlight._core.op import needs_tape
from rushlight._core.tensor import Tensor
from rushlight._ops.layers import linear
from rushlight._tracing.control_flow import scan
from rushlight.autograd.function import Function
from rushlight.nn._gating import Gating, Tensors


class Weights(NamedTuple):
    """Those that are used inside the loop."""

    recurrent: Tensor
    bias: Tensor | None
    projection: Tensor | None


def recur(
    gating: Gating, sequence: Tensor, state: Tensors, weight: Tensor, bias: Tensor | None, own: Weights, reverse: bool
) -> tuple[Tensor, Tensors]:
    """The hidden state after each step of a (time, batch, features) sequence, and the last state."""
    if gating.only_adds and bias is not None and own.bias is not None:
        bias, own = bias + own.bias, own._replace(bias=None)
    fed = linear(sequence, weight, bias)
    tracked = thread.grad_enabled and needs_tape([each for each in (fed, *own, *state) if each is not None])
    if tracked and not thread.transforms:
        hiddens, *last = Recurrence.apply(gating, reverse, fed, *own, *state)
        return hiddens, tuple(last)
    final, (hiddens,) = _forward(gating, reverse, fed, own, state, keeps=False)
    return hiddens, final


def _forward(
    gating: Gating, reverse: bool, fed: Tensor, weights: Weights, state: Tensors, keeps: bool
) -> tuple[Tensors, Tensors]:
    """The last state, and stacks: the hidden states, and if it `keeps` them, those before projection and the rest."""

    def turn(state: Tensors, fed: Tensor) -> tuple[Tensors, Tensors]:
        (hidden, *rest), kept = gating.advance(fed, linear(state[0], weights.recurrent, weights.bias), *state)
        if weights.projection is not None:
            hidden, kept = linear(hidden, weights.projection), (hidden, *kept)
        return (hidden, *rest), (hidden, *(kept if keeps else ()))

    return scan(turn, state, fed, reverse=reverse)


def _over_turns(grads: Tensor, inputs: Tensor) -> Tensor:
    """The gradient of a weight that every turn uses."""
    return grads.flatten(0, 1).t() @ inputs.flatten(0, 1)


class Recurrence(Function):
    """Takes the gating, the direction, the input's products, the `Weights` and the first state."""

    @staticmethod
    def forward(ctx: Any, gating: Gating, reverse: bool, fed: Tensor, *operands: Any) -> Tensors:
        last, stacks = _forward(gating, reverse, fed, Weights(*operands[:3]), operands[3:], keeps=True)
        ctx.gating, ctx.reverse, ctx.states = gating, reverse, len(last)
        ctx.save_for_backward(fed, *operands, *stacks)
        return stacks[0].clone(), *last  # the caller may overwrite its copy

    @staticmethod
    def backward(ctx: Any, to_hiddens: Tensor, *to_last: Tensor) -> tuple[Tensor | None, ...]:
        gating, reverse, (fed, *saved) = ctx.gating, ctx.reverse, ctx.saved_tensors
        weights, state, stacks = Weights(*saved[:3]), tuple(saved[3 : 3 + ctx.states]), tuple(saved[3 + ctx.states :])
        if thread.grad_enabled:  # a higher derivative needs stacks that have a history
            stacks = _forward(gating, reverse, fed, weights, state, keeps=True)[1]
        hiddens, kept = stacks[0], stacks[1 if weights.projection is None else 2 :]

        def turn(grads: Tensors, row: Tensors) -> tuple[Tensors, dict[str, Tensor]]:
            to_hidden, found = grads[0] + row[0], {}
            if weights.projection is not None:
                found["projected"], to_hidden = to_hidden, to_hidden @ weights.projection
            step = gating.retreat(row[1:], to_hidden, *grads[1:])
            found["fed"] = step.fed
            if not gating.only_adds:
                found["recurrent"] = step.recurrent
            to_hidden = step.recurrent @ weights.recurrent
            return (to_hidden if step.hidden is None else to_hidden + step.hidden, *step.rest), found

        to_state, found = scan(turn, to_last, (to_hiddens, *kept), reverse=not reverse)
        to_products = found.get("recurrent", found["fed"])
        to_recurrent = to_bias = to_projection = None
        needs_recurrent, needs_bias, needs_projection = ctx.needs_input_grad[3:6]
        if needs_recurrent:
            first, later, earlier = (-1, slice(-1), slice(1, None)) if reverse else (0, slice(1, None), slice(-1))
            to_recurrent = _over_turns(to_products[later], hiddens[earlier]) + to_products[first].t() @ state[0]
        if needs_bias:
            to_bias = to_products.sum((0, 1))
        if needs_projection:
            to_projection = _over_turns(found["projected"], stacks[1])
        return None, None, found["fed"], to_recurrent, to_bias, to_projection, *to_state
