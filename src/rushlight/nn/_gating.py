"""The element-wise part of each kind of recurrent step, with its derivative.

A step has two sets of products: `fed` from the input, and `recurrent` from the hidden state, which is the first of the
state's tensors. Both are matrices with a row for each example and the gates side by side.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rushlight.nn._turns import (
    Matrices,
    Matrix,
    gates_of,
    keep,
    relu,
    side_by_side,
    sigmoid,
    sigmoid_slope,
    tanh,
    tanh_slope,
)


class StepGradients(NamedTuple):
    fed: Matrix
    recurrent: Matrix
    hidden: Matrix | None = None  # what reaches the old hidden state other than through the product
    rest: Matrices = ()  # of the old state


class Gating(NamedTuple):
    """`advance(fed, recurrent, *state)` gives the new state and what `retreat(kept, *state_gradients)` needs."""

    gates: int
    kept: int  # how many tensors, each of the size of one gate
    advance: Callable[..., tuple[Matrices, Matrices]]
    retreat: Callable[..., StepGradients]
    only_adds: bool = True  # the two sets of products, so that they can share a bias and a gradient


def _advance_tanh(fed: Matrix, recurrent: Matrix, hidden: Matrix) -> tuple[Matrices, Matrices]:
    hidden = tanh(fed + recurrent)
    return (hidden,), (hidden,)


def _retreat_tanh(kept: Matrices, grad: Matrix) -> StepGradients:
    grad = tanh_slope(grad, kept[0])
    return StepGradients(grad, grad)


def _advance_relu(fed: Matrix, recurrent: Matrix, hidden: Matrix) -> tuple[Matrices, Matrices]:
    hidden = relu(fed + recurrent)
    return (hidden,), (hidden,)


def _retreat_relu(kept: Matrices, grad: Matrix) -> StepGradients:
    grad = keep(kept[0] != 0, grad)
    return StepGradients(grad, grad)


def _advance_gru(fed: Matrix, recurrent: Matrix, hidden: Matrix) -> tuple[Matrices, Matrices]:
    (fed_reset, fed_update, fed_new), (own_reset, own_update, own_new) = gates_of(fed, 3), gates_of(recurrent, 3)
    reset, update = sigmoid(fed_reset + own_reset), sigmoid(fed_update + own_update)
    new = tanh(fed_new + reset * own_new)
    difference = hidden - new
    return (new + update * difference,), (reset, update, new, own_new, difference)


def _retreat_gru(kept: Matrices, grad: Matrix) -> StepGradients:
    reset, update, new, own_new, difference = kept
    to_new = tanh_slope(grad * (1 - update), new)
    to_gates = sigmoid_slope(to_new * own_new, reset), sigmoid_slope(grad * difference, update)
    return StepGradients(side_by_side(*to_gates, to_new), side_by_side(*to_gates, to_new * reset), grad * update)


def _advance_lstm(fed: Matrix, recurrent: Matrix, hidden: Matrix, memory: Matrix) -> tuple[Matrices, Matrices]:
    admit, retain, new, emit = gates_of(fed + recurrent, 4)
    admit, retain, new, emit = sigmoid(admit), sigmoid(retain), tanh(new), sigmoid(emit)
    updated = retain * memory + admit * new
    shown = tanh(updated)
    return (emit * shown, updated), (admit, retain, new, emit, memory, shown)


def _retreat_lstm(kept: Matrices, grad: Matrix, to_memory: Matrix) -> StepGradients:
    admit, retain, new, emit, memory, shown = kept
    to_memory = to_memory + tanh_slope(grad * emit, shown)
    to_gates = (
        sigmoid_slope(to_memory * new, admit),
        sigmoid_slope(to_memory * memory, retain),
        tanh_slope(to_memory * admit, new),
        sigmoid_slope(grad * shown, emit),
    )
    joined = side_by_side(*to_gates)
    return StepGradients(joined, joined, rest=(to_memory * retain,))


GATINGS = {
    "RNN_TANH": Gating(1, 1, _advance_tanh, _retreat_tanh),
    "RNN_RELU": Gating(1, 1, _advance_relu, _retreat_relu),
    "GRU": Gating(3, 5, _advance_gru, _retreat_gru, only_adds=False),
    "LSTM": Gating(4, 6, _advance_lstm, _retreat_lstm),
}
