"""The element-wise part of each kind of recurrent step, with its derivative.

A step has two sets of products: `fed` from the input, and `recurrent` from the hidden state, which is the first of the
state's tensors. Both are matrices with a row for each example and the gates side by side.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rushlight._core.tensor import Tensor
from rushlight._ops.exponentials import _sigmoid_slope
from rushlight._ops.joining import cat
from rushlight._ops.selection import keep
from rushlight._ops.trigonometry import _tanh_slope

Tensors = tuple[Tensor, ...]


class StepGradients(NamedTuple):
    fed: Tensor
    recurrent: Tensor
    hidden: Tensor | None = None  # what reaches the old hidden state other than through the product
    rest: Tensors = ()  # of the old state


class Gating(NamedTuple):
    """`advance(fed, recurrent, *state)` gives the new state and what `retreat(kept, *state_gradients)` needs."""

    gates: int
    kept: int  # how many tensors, each of the size of one gate
    advance: Callable[..., tuple[Tensors, Tensors]]
    retreat: Callable[..., StepGradients]
    only_adds: bool = True  # the two sets of products, so that they can share a bias and a gradient


def _advance_tanh(fed: Tensor, recurrent: Tensor, hidden: Tensor) -> tuple[Tensors, Tensors]:
    hidden = (fed + recurrent).tanh()
    return (hidden,), (hidden,)


def _retreat_tanh(kept: Tensors, grad: Tensor) -> StepGradients:
    grad = _tanh_slope(grad, kept[0])
    return StepGradients(grad, grad)


def _advance_relu(fed: Tensor, recurrent: Tensor, hidden: Tensor) -> tuple[Tensors, Tensors]:
    hidden = (fed + recurrent).relu()
    return (hidden,), (hidden,)


def _retreat_relu(kept: Tensors, grad: Tensor) -> StepGradients:
    grad = keep(kept[0] != 0, grad)
    return StepGradients(grad, grad)


def _advance_gru(fed: Tensor, recurrent: Tensor, hidden: Tensor) -> tuple[Tensors, Tensors]:
    (fed_reset, fed_update, fed_new), (own_reset, own_update, own_new) = fed.chunk(3, 1), recurrent.chunk(3, 1)
    reset, update = (fed_reset + own_reset).sigmoid(), (fed_update + own_update).sigmoid()
    new = (fed_new + reset * own_new).tanh()
    difference = hidden - new
    return (new + update * difference,), (reset, update, new, own_new, difference)


def _retreat_gru(kept: Tensors, grad: Tensor) -> StepGradients:
    reset, update, new, own_new, difference = kept
    to_new = _tanh_slope(grad * (1 - update), new)
    to_gates = _sigmoid_slope(to_new * own_new, reset), _sigmoid_slope(grad * difference, update)
    return StepGradients(cat((*to_gates, to_new), 1), cat((*to_gates, to_new * reset), 1), grad * update)


def _advance_lstm(fed: Tensor, recurrent: Tensor, hidden: Tensor, memory: Tensor) -> tuple[Tensors, Tensors]:
    admit, retain, new, emit = (fed + recurrent).chunk(4, 1)
    admit, retain, new, emit = admit.sigmoid(), retain.sigmoid(), new.tanh(), emit.sigmoid()
    updated = retain * memory + admit * new
    shown = updated.tanh()
    return (emit * shown, updated), (admit, retain, new, emit, memory, shown)


def _retreat_lstm(kept: Tensors, grad: Tensor, to_memory: Tensor) -> StepGradients:
    admit, retain, new, emit, memory, shown = kept
    to_memory = to_memory + _tanh_slope(grad * emit, shown)
    to_gates = (
        _sigmoid_slope(to_memory * new, admit),
        _sigmoid_slope(to_memory * memory, retain),
        _tanh_slope(to_memory * admit, new),
        _sigmoid_slope(grad * shown, emit),
    )
    joined = cat(to_gates, 1)
    return StepGradients(joined, joined, rest=(to_memory * retain,))


GATINGS = {
    "RNN_TANH": Gating(1, 1, _advance_tanh, _retreat_tanh),
    "RNN_RELU": Gating(1, 1, _advance_relu, _retreat_relu),
    "GRU": Gating(3, 5, _advance_gru, _retreat_gru, only_adds=False),
    "LSTM": Gating(4, 6, _advance_lstm, _retreat_lstm),
}
