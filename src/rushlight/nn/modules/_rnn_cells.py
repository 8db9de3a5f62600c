"""The element-wise part of each kind of recurrent step, with its derivative.

A step has two sets of products: `fed` from the input, and `recurrent` from the hidden state, which is the first of the
state's tensors. Both are matrices with a row for each example and the gates side by side. A step is many small ops, so
it is written to run on arrays too, which avoids dispatch when nothing records it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rushlight._core.tensor import Tensor
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.nn import activations
from rushlight._ops.nn import linear as layers
from rushlight._ops.operands import on_either
from rushlight._ops.pointwise import exponentials, selection, trigonometry
from rushlight._ops.shape import cat_split

Matrix = Any
"""A tensor or an array, with a row for each example."""
Matrices = tuple[Matrix, ...]


linear, relu, keep = on_either(layers.linear), on_either(activations.relu), on_either(selection.keep)
sigmoid, sigmoid_slope = on_either(exponentials.sigmoid), on_either(exponentials._sigmoid_slope)
tanh, tanh_slope = on_either(trigonometry.tanh), on_either(trigonometry._tanh_slope)


def product(a: Matrix, b: Matrix) -> Matrix:
    return a @ b if isinstance(a, Tensor) else _matmul.kernel(a, b)


def gates_of(products: Matrix, count: int) -> Matrices:
    width = products.shape[1] // count
    return tuple([products[:, gate * width : (gate + 1) * width] for gate in range(count)])


def side_by_side(*gates: Matrix) -> Matrix:
    return cat_split.cat(gates, 1) if isinstance(gates[0], Tensor) else np.concatenate(gates, 1)


class StepGradients(NamedTuple):
    fed: Matrix
    recurrent: Matrix
    hidden: Matrix | None = None  # what reaches the old hidden state other than through the product
    rest: Matrices = ()  # of the old state


class Cell(NamedTuple):
    """`forward(fed, recurrent, *state)` gives the new state and what `backward(saved, *state_gradients)` needs."""

    gates: int
    saved: int  # how many tensors, each of the size of one gate
    forward: Callable[..., tuple[Matrices, Matrices]]
    backward: Callable[..., StepGradients]
    only_adds: bool = True  # the two sets of products, so that they can share a bias and a gradient


def _tanh_forward(fed: Matrix, recurrent: Matrix, hidden: Matrix) -> tuple[Matrices, Matrices]:
    hidden = tanh(fed + recurrent)
    return (hidden,), (hidden,)


def _tanh_backward(saved: Matrices, grad: Matrix) -> StepGradients:
    grad = tanh_slope(grad, saved[0])
    return StepGradients(grad, grad)


def _relu_forward(fed: Matrix, recurrent: Matrix, hidden: Matrix) -> tuple[Matrices, Matrices]:
    hidden = relu(fed + recurrent)
    return (hidden,), (hidden,)


def _relu_backward(saved: Matrices, grad: Matrix) -> StepGradients:
    grad = keep(saved[0] != 0, grad)
    return StepGradients(grad, grad)


def _gru_forward(fed: Matrix, recurrent: Matrix, hidden: Matrix) -> tuple[Matrices, Matrices]:
    (fed_reset, fed_update, fed_new), (own_reset, own_update, own_new) = gates_of(fed, 3), gates_of(recurrent, 3)
    reset, update = sigmoid(fed_reset + own_reset), sigmoid(fed_update + own_update)
    new = tanh(fed_new + reset * own_new)
    difference = hidden - new
    return (new + update * difference,), (reset, update, new, own_new, difference)


def _gru_backward(saved: Matrices, grad: Matrix) -> StepGradients:
    reset, update, new, own_new, difference = saved
    to_new = tanh_slope(grad * (1 - update), new)
    to_gates = sigmoid_slope(to_new * own_new, reset), sigmoid_slope(grad * difference, update)
    return StepGradients(side_by_side(*to_gates, to_new), side_by_side(*to_gates, to_new * reset), grad * update)


def _lstm_forward(fed: Matrix, recurrent: Matrix, hidden: Matrix, memory: Matrix) -> tuple[Matrices, Matrices]:
    input_gate, forget_gate, new, output_gate = gates_of(fed + recurrent, 4)
    input_gate, forget_gate, output_gate = sigmoid(input_gate), sigmoid(forget_gate), sigmoid(output_gate)
    new = tanh(new)
    updated = forget_gate * memory + input_gate * new
    squashed = tanh(updated)
    return (output_gate * squashed, updated), (input_gate, forget_gate, new, output_gate, memory, squashed)


def _lstm_backward(saved: Matrices, grad: Matrix, to_memory: Matrix) -> StepGradients:
    input_gate, forget_gate, new, output_gate, memory, squashed = saved
    to_memory = to_memory + tanh_slope(grad * output_gate, squashed)
    to_gates = (
        sigmoid_slope(to_memory * new, input_gate),
        sigmoid_slope(to_memory * memory, forget_gate),
        tanh_slope(to_memory * input_gate, new),
        sigmoid_slope(grad * squashed, output_gate),
    )
    joined = side_by_side(*to_gates)
    return StepGradients(joined, joined, rest=(to_memory * forget_gate,))


CELLS = {
    "RNN_TANH": Cell(1, 1, _tanh_forward, _tanh_backward),
    "RNN_RELU": Cell(1, 1, _relu_forward, _relu_backward),
    "GRU": Cell(3, 5, _gru_forward, _gru_backward, only_adds=False),
    "LSTM": Cell(4, 6, _lstm_forward, _lstm_backward),
}
