"""One direction of one recurrent layer, as a loop each way.

Only what depends on the last turn is inside a loop. The input's products come before it, and the gradients of the
weights after, each as one large product over all turns.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._core.declare import delicate
from rushlight._core.errors import DTypeError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout, layout
from rushlight._core.op import needs_tape
from rushlight._core.promotion import promote_types
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.layers import linear
from rushlight._ops.shape.joining import cat
from rushlight.nn import _turns
from rushlight.nn._gating import GATINGS
from rushlight.nn._turns import Matrices, Matrix, take_turns

Tensors = tuple[Tensor, ...]


class Weights(NamedTuple):
    input: Tensor
    recurrent: Tensor
    input_bias: Tensor | None
    recurrent_bias: Tensor | None
    projection: Tensor | None


def recur(mode: str, sequence: Tensor, state: Tensors, weights: Weights, reverse: bool) -> tuple[Tensor, Tensors]:
    """The hidden state after each step of a (time, batch, features) sequence, and the last state."""
    input_bias, bias = weights.input_bias, weights.recurrent_bias
    if GATINGS[mode].only_adds and input_bias is not None and bias is not None:
        input_bias, bias = input_bias + bias, None
    fed = linear(sequence, weights.input, input_bias)
    operands = fed, weights.recurrent, bias, weights.projection, *state
    if thread.autocast is not None:  # a GRU blends its old state into the new, which keeps the wider dtype
        dtype = promote_types(fed.dtype, state[0].dtype) if mode == "GRU" else fed.dtype
        operands = tuple(None if each is None else each.to(dtype) for each in operands)
    keeps = thread.grad_enabled and needs_tape([each for each in operands if each is not None])
    memory = () if len(state) == 2 else (None,)
    results = _recurrence(*operands, *memory, mode, reverse, keeps or bool(thread.transforms))
    hiddens = results[len(state)]
    return hiddens.clone() if keeps else hiddens, results[: len(state)]  # the caller may overwrite its copy


def recur_packed(
    batch_sizes: Sequence[int], mode: str, data: Tensor, state: Tensors, weights: Weights, reverse: bool
) -> tuple[Tensor, Tensors]:
    """The same for packed data. Steps with one batch size run together, while the other rows keep their state."""
    runs = [(len(list(steps)), batch) for batch, steps in itertools.groupby(batch_sizes)]
    pieces = list(zip(runs, data.split([steps * batch for steps, batch in runs]), strict=True))
    outputs, order = [], -1 if reverse else 1
    for (steps, batch), rows in pieces[::order]:
        running = tuple(each[:batch] for each in state)
        output, running = recur(mode, rows.unflatten(0, (steps, batch)), running, weights, reverse)
        state = tuple(cat([new, old[batch:]]) for new, old in zip(running, state, strict=True))
        outputs.append(output.flatten(0, 1))
    return cat(outputs[::order]), state


def _infer(
    fed: Layout,
    recurrent: Layout,
    bias: Layout | None,
    projection: Layout | None,
    hidden: Layout,
    memory: Layout | None,
    mode: str,
    reverse: bool,
    keeps: bool,
) -> tuple[Layout, ...]:
    gating, (steps, batch, products) = GATINGS[mode], fed.shape
    for each in (recurrent, bias, projection):
        if each is not None and each.dtype is not fed.dtype:
            raise DTypeError(f"all parameters must have one dtype, got {fed.dtype} and {each.dtype}")
    shapes = [hidden.shape, *([] if memory is None else [memory.shape]), (steps, *hidden.shape)]
    shapes += [(steps, batch, products // gating.gates)] * keeps * (gating.kept + (projection is not None))
    return tuple(layout(shape, fed.dtype) for shape in shapes)


@delicate(
    "_recurrence(Tensor fed, Tensor recurrent, Tensor? bias, Tensor? projection, Tensor hidden, Tensor? memory, "
    "str mode, bool reverse, bool keeps) -> Tensor[]",
    infer=_infer,
)
def _recurrence(
    fed: Tensor,
    recurrent: Tensor,
    bias: Tensor | None,
    projection: Tensor | None,
    hidden: Tensor,
    memory: Tensor | None,
    mode: str,
    reverse: bool,
    keeps: bool,
) -> Tensors:
    """The last state, and then stacks: of the hidden states, and if it `keeps` them, of what the derivative needs."""

    def turn(state: Matrices, row: Matrices, *weights: Matrix) -> tuple[Matrices, Matrices]:
        recurrent, bias, projection = weights
        (new, *rest), kept = GATINGS[mode].advance(row[0], _turns.linear(state[0], recurrent, bias), *state)
        if projection is not None:
            new, kept = _turns.linear(new, projection, None), (*kept, new)
        return (new, *rest), (new, *(kept if keeps else ()))

    first = (hidden,) if memory is None else (hidden, memory)
    last, stacks = take_turns(turn, (recurrent, bias, projection), first, (fed,), reverse)
    return (*last, *stacks)


_recurrence.pins_operand = lambda *_: True


@_recurrence.vjp("fed", "recurrent", "bias", "projection", "hidden", "memory")
def _recurrence_vjp(
    grads: Tensors,
    fed: Tensor,
    recurrent: Tensor,
    bias: Tensor | None,
    projection: Tensor | None,
    hidden: Tensor,
    memory: Tensor | None,
    mode: str,
    reverse: bool,
    out: Tensors,
    needs: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    gating, states = GATINGS[mode], 1 if memory is None else 2
    if thread.grad_enabled:  # this rule passes nothing back from what is kept, so that needs a history of its own
        assert _recurrence.decomposition is not None
        out = _recurrence.decomposition(fed, recurrent, bias, projection, hidden, memory, mode, reverse, True)
    hiddens, *kept = out[states:]

    def turn(to_state: Matrices, row: Matrices, recurrent: Matrix, projection: Matrix) -> tuple[Matrices, Matrices]:
        to_hidden = to_state[0] + row[0]
        to_unprojected = to_hidden if projection is None else _turns.product(to_hidden, projection)
        step = gating.retreat(row[1:], to_unprojected, *to_state[1:])
        found = (step.fed,) if gating.only_adds else (step.fed, step.recurrent)
        if projection is not None:
            found += (to_hidden,)
        to_hidden = _turns.product(step.recurrent, recurrent)
        return (to_hidden if step.hidden is None else to_hidden + step.hidden, *step.rest), found

    rows = grads[states], *kept[: gating.kept]
    to_first, found = take_turns(turn, (recurrent, projection), tuple(grads[:states]), rows, not reverse)
    to_products = found[0 if gating.only_adds else 1]
    to_recurrent = None
    if needs[1]:
        first, later, earlier = (-1, slice(-1), slice(1, None)) if reverse else (0, slice(1, None), slice(-1))
        to_recurrent = _over_turns(to_products[later], hiddens[earlier]) + to_products[first].t() @ hidden
    to_bias = to_products.sum((0, 1)) if needs[2] else None
    to_projection = _over_turns(found[-1], kept[-1]) if needs[3] else None
    return found[0], to_recurrent, to_bias, to_projection, to_first[0], None if memory is None else to_first[1]


def _over_turns(grads: Tensor, inputs: Tensor) -> Tensor:
    """The gradient of a weight that every turn uses."""
    return grads.flatten(0, 1).t() @ inputs.flatten(0, 1)
