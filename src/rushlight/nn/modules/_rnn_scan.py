"""One direction of one recurrent layer, as a scan forward and a scan backward.

Only what depends on the last step is inside a scan. The input's products come before it, and the gradients of the
weights after, each as one large product over all steps.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.acceleration import WORK_OF_A_CALL
from rushlight._core.declare import composite
from rushlight._core.errors import DTypeError
from rushlight._core.interpreters import is_plain, thread
from rushlight._core.layout import Layout, layout
from rushlight._core.op import needs_tape, quietly
from rushlight._core.promotion import promote_types
from rushlight._core.tensor import Tensor, adopt
from rushlight._ops.backward_ops import Gradients, Needs, gradients
from rushlight._ops.nn.linear import linear
from rushlight._tracing.control_flow import pure_scan
from rushlight.nn.modules import _rnn_cells as cells
from rushlight.nn.modules._rnn_cells import CELLS, Matrices, Matrix

Tensors = tuple[Tensor, ...]
StepFunction = Callable[..., tuple[Matrices, Matrices]]


class Weights(NamedTuple):
    input: Tensor
    recurrent: Tensor
    input_bias: Tensor | None
    recurrent_bias: Tensor | None
    projection: Tensor | None


def run_layer(
    mode: str, sequence: Tensor, state: Tensors, weights: Weights, reverse: bool, live: Tensor | None = None
) -> tuple[Tensor, Tensors]:
    """The hidden state after each step of a (time, batch, features) sequence, and the last state.

    An example keeps its state at the steps where `live`, of shape (time, batch, 1), is false. The tape holds the
    results, so a caller that hands them to the user copies them.
    """
    input_bias, bias = weights.input_bias, weights.recurrent_bias
    if CELLS[mode].only_adds and input_bias is not None and bias is not None:
        input_bias, bias = input_bias + bias, None
    fed = linear(sequence, weights.input, input_bias)
    operands = fed, weights.recurrent, bias, weights.projection, *state
    if thread.autocast is not None:
        # A state that is blended into the next keeps its wider dtype. In PyTorch an LSTM's does so only if packed.
        is_blended = mode == "GRU" or (mode == "LSTM" and live is not None)
        dtype = promote_types(fed.dtype, state[-1].dtype) if is_blended else fed.dtype
        operands = tuple(None if each is None else each.to(dtype) for each in operands)
    saves = thread.grad_enabled and needs_tape([each for each in operands if each is not None])
    memory = () if len(state) == 2 else (None,)
    results = _recurrence(*operands, *memory, live, mode, reverse, saves or bool(thread.transforms))
    return results[len(state)], results[: len(state)]


def _infer(
    fed: Layout,
    recurrent: Layout,
    bias: Layout | None,
    projection: Layout | None,
    hidden: Layout,
    memory: Layout | None,
    live: Layout | None,
    mode: str,
    reverse: bool,
    saves: bool,
) -> tuple[Layout, ...]:
    cell, (steps, batch, products) = CELLS[mode], fed.shape
    for each in (recurrent, bias, projection):
        if each is not None and each.dtype is not fed.dtype:
            raise DTypeError(f"all parameters must have one dtype, got {fed.dtype} and {each.dtype}")
    shapes = [hidden.shape, *([] if memory is None else [memory.shape]), (steps, *hidden.shape)]
    shapes += [(steps, batch, products // cell.gates)] * saves * (cell.saved + (projection is not None))
    return tuple(layout(shape, fed.dtype) for shape in shapes)


def _work(steps: int, gates: int) -> int:
    """Each step takes NumPy a dozen calls, and as many passes over its share of the elements of the gates."""
    return 2 * WORK_OF_A_CALL * steps + 12 * gates


def _recurrence_vjp(
    grads: Tensors,
    fed: Tensor,
    recurrent: Tensor,
    bias: Tensor | None,
    projection: Tensor | None,
    hidden: Tensor,
    memory: Tensor | None,
    live: Tensor | None,
    mode: str,
    reverse: bool,
    out: Tensors,
    needs: Needs,
) -> Gradients:
    states = 1 if memory is None else 2
    if thread.grad_enabled:  # this rule passes nothing back from what is saved, so that needs a history of its own
        assert _recurrence.decomposition is not None
        out = _recurrence.decomposition(fed, recurrent, bias, projection, hidden, memory, live, mode, reverse, True)
    operands = tuple(grads[: states + 1]), tuple(out[states:]), recurrent, projection, hidden, live
    return gradients(_recurrence_backward, *operands, mode, reverse, needs=needs)


@composite(
    "_recurrence(Tensor fed, Tensor recurrent, Tensor? bias, Tensor? projection, Tensor hidden, Tensor? memory, "
    "Tensor? live, str mode, bool reverse, bool saves) -> Tensor[]",
    infer=_infer,
    vjp={"fed recurrent bias projection hidden memory": _recurrence_vjp},
    pins_operand=lambda *_: True,
    for_inference=lambda *args: ((*args[:-1], False), 2 if args[5] is None else 3),
    work=lambda fed, *_: _work(fed.shape[0], fed.numel),
)
def _recurrence(
    fed: Tensor,
    recurrent: Tensor,
    bias: Tensor | None,
    projection: Tensor | None,
    hidden: Tensor,
    memory: Tensor | None,
    live: Tensor | None,
    mode: str,
    reverse: bool,
    saves: bool,
) -> Tensors:
    """The last state, and then stacks: of the hidden states, and if it `saves` them, of what the derivative needs."""

    def step(state: Matrices, row: Matrices, *weights: Matrix) -> tuple[Matrices, Matrices]:
        recurrent, bias, projection = weights
        new, saved = CELLS[mode].forward(row[0], cells.linear(state[0], recurrent, bias), *state)
        if projection is not None:
            new, saved = (cells.linear(new[0], projection, None), *new[1:]), (*saved, new[0])
        if live is not None:
            new = _where_live(row[-1], new, state)
        return new, (new[0], *(saved if saves else ()))

    first = (hidden,) if memory is None else (hidden, memory)
    last, stacks = _scan(step, (recurrent, bias, projection), first, (fed,) if live is None else (fed, live), reverse)
    return (*last, *stacks)


def _where_live(live: Matrix, new: Matrices, old: Matrices) -> Matrices:
    return tuple([cells.select(live, *pair) for pair in zip(new, old, strict=True)])


def _infer_backward(grads: tuple[Layout, ...], stacks: Any, recurrent: Layout, projection: Any, *rest: Any) -> Any:
    *states, hiddens = [each.shape for each in grads]
    products = recurrent.shape[0]
    shapes = (*hiddens[:2], products), recurrent.shape, (products,), projection and projection.shape, *states
    return tuple([layout(shape, recurrent.dtype) for shape in itertools.compress(shapes, rest[-1])])


@composite(
    "_recurrence_backward(Tensor[] grads, Tensor[] stacks, Tensor recurrent, Tensor? projection, Tensor hidden, "
    "Tensor? live, str mode, bool reverse, bool[] needs) -> Tensor[]",
    infer=_infer_backward,
    vjp=None,
    widens_halves=False,
    work=lambda grads, stacks, *_: _work(stacks[0].shape[0], 4 * stacks[0].numel),
)
def _recurrence_backward(
    grads: Tensors,
    stacks: Tensors,
    recurrent: Tensor,
    projection: Tensor | None,
    hidden: Tensor,
    live: Tensor | None,
    mode: str,
    reverse: bool,
    needs: Needs,
) -> Tensors:
    """`grads` are those of the last state and of the hidden states."""
    cell, (hiddens, *saved) = CELLS[mode], stacks

    def step(to_state: Matrices, row: Matrices, recurrent: Matrix, projection: Matrix) -> tuple[Matrices, Matrices]:
        to_hidden = to_state[0] + row[0]
        to_unprojected = to_hidden if projection is None else cells.product(to_hidden, projection)
        to_step = cell.backward(row[1 : 1 + cell.saved], to_unprojected, *to_state[1:])
        found = (to_step.fed,) if cell.only_adds else (to_step.fed, to_step.recurrent)
        if projection is not None:
            found += (to_hidden,)
        to_product = cells.product(to_step.recurrent, recurrent)
        to_old = (to_product if to_step.hidden is None else to_product + to_step.hidden, *to_step.rest)
        if live is None:
            return to_old, found
        found = tuple([cells.keep(row[-1], each) for each in found])
        return _where_live(row[-1], to_old, (to_hidden, *to_state[1:])), found

    rows = grads[-1], *saved[: cell.saved], *([] if live is None else [live])
    to_first, found = _scan(step, (recurrent, projection), grads[:-1], rows, not reverse)
    to_products = found[0 if cell.only_adds else 1]
    results = [found[0]] if needs[0] else []
    if needs[1]:
        first, later, earlier = (-1, slice(-1), slice(1, None)) if reverse else (0, slice(1, None), slice(-1))
        results.append(_weight_gradient(to_products[later], hiddens[earlier]) + to_products[first].t() @ hidden)
    if needs[2]:
        results.append(to_products.sum((0, 1)))
    if needs[3]:
        results.append(_weight_gradient(found[-1], saved[-1]))
    return (*results, *itertools.compress(to_first, needs[4:]))


def _weight_gradient(grads: Tensor, inputs: Tensor) -> Tensor:
    """The gradient of a weight that every step uses."""
    return grads.flatten(0, 1).t() @ inputs.flatten(0, 1)


def _scan(step: StepFunction, weights: Matrices, state: Matrices, rows: Matrices, reverse: bool) -> tuple[Any, Any]:
    """Scan `step(state, row, *weights)`, which gives the next state and some results. Those come back as stacks."""
    dtype, tensors = state[0].dtype, [each for each in (*weights, *state, *rows) if each is not None]
    has_arrays = is_plain() and all(each.dtype in (dtype, dtypes.bool) and each._array is not None for each in tensors)
    if not has_arrays or dtype not in (dtypes.float32, dtypes.float64) or not rows[0].shape[0]:
        return pure_scan(lambda state, row: step(state, row, *weights), state, rows, reverse)
    arrays = [tuple([each if each is None else each._array for each in group]) for group in (weights, state, rows)]
    last, stacks = (
        tuple([adopt(array, layout(array.shape, dtype)) for array in group])
        for group in quietly(_on_arrays, step, *arrays, reverse)
    )
    return last, stacks


def _on_arrays(
    step: StepFunction, weights: Matrices, state: Matrices, rows: Matrices, reverse: bool
) -> tuple[Any, Any]:
    length, stacks = len(rows[0]), None
    for index in reversed(range(length)) if reverse else range(length):
        state, results = step(state, tuple([each[index] for each in rows]), *weights)
        stacks = stacks or [np.empty((length, *each.shape), each.dtype) for each in results]
        for stack, result in zip(stacks, results, strict=True):
            stack[index] = result
    return state, stacks
