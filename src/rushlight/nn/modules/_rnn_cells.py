"""The element-wise part of each kind of recurrent step, with its derivative.

A step has two sets of products: `fed` from the input, and `recurrent` from the hidden state, which is the first of the
state's tensors. Both are matrices with a row for each example and the gates side by side. A step is many small ops, so
it is written to run on arrays too, which avoids dispatch when nothing records it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rushlight._core.declare import primitive
from rushlight._core.layout import Layout, layout
from rushlight._core.promotion import promote_types
from rushlight._core.tensor import Tensor
from rushlight._ops.backward_ops import Gradients, Needs, gradients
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
select = on_either(selection.select)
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


def _step(
    fed: Matrix, recurrent: Matrix, hidden: Matrix, memory: Matrix | None, mode: str
) -> tuple[Matrices, Matrices]:
    return CELLS[mode].forward(fed, recurrent, hidden, *([] if memory is None else [memory]))


def _new_state(*args: Any) -> Matrices:
    return _step(*args)[0]


def _step_gradients(to_hidden: Matrix, to_memory: Matrix | None, *args: Any) -> Matrices:
    fed, recurrent, hidden, memory, mode, needs = args
    grads = (to_hidden,) if to_memory is None else (to_hidden, to_memory)
    to_fed, to_recurrent, to_hidden, rest = CELLS[mode].backward(_step(fed, recurrent, hidden, memory, mode)[1], *grads)
    if to_recurrent is to_fed and needs[0] and needs[1] and not isinstance(to_fed, Tensor):
        to_recurrent = to_fed.copy()
    return tuple(itertools.compress((to_fed, to_recurrent, to_hidden, *rest), needs))


def _infer_step(fed: Layout, recurrent: Layout, hidden: Layout, memory: Layout | None, mode: str) -> tuple[Layout, ...]:
    """Under autocast the products are narrower than the state."""
    if mode == "RNN_RELU":
        activations.relu.refuse_complex(fed.dtype)
    carried = hidden if mode == "GRU" else memory or fed
    return (layout(hidden.shape, promote_types(fed.dtype, carried.dtype)),) * (1 if memory is None else 2)


def _infer_step_backward(*args: Any) -> tuple[Layout, ...]:
    return tuple([layout(each.shape, each.dtype) for each in itertools.compress(args[2:6], args[-1])])


_STEP = "Tensor fed, Tensor recurrent, Tensor hidden, Tensor? memory, str mode"
cell_step = primitive(
    f"_cell_step({_STEP}) -> Tensor[]", infer=_infer_step, decomposition=_new_state, takes_complex=True
)(_new_state)
"""The new state, from both sets of products and the old one."""
_cell_step_backward = primitive(
    f"_cell_step_backward(Tensor to_hidden, Tensor? to_memory, {_STEP}, bool[] needs) -> Tensor[]",
    infer=_infer_step_backward,
    decomposition=_step_gradients,
    takes_complex=True,
)(_step_gradients)


@cell_step.vjp("fed", "recurrent", "hidden", "memory")
def _cell_step_vjp(
    grads: Matrices, fed: Tensor, recurrent: Tensor, hidden: Tensor, memory: Tensor | None, mode: str, needs: Needs
) -> Gradients:
    """Only a GRU's hidden state has a gradient other than through its products."""
    needs = needs[0], needs[1], needs[2] and mode == "GRU", needs[3]
    to_memory = None if memory is None else grads[1]
    return gradients(_cell_step_backward, grads[0], to_memory, fed, recurrent, hidden, memory, mode, needs=needs)
