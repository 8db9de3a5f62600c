"""The loop of a recurrent layer, and the ops of its turns, which serve tensors and arrays alike.

A turn is many small ops, so when nothing records them it runs on arrays, and pays for no dispatch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.interpreters import is_plain
from rushlight._core.layout import layout
from rushlight._core.op import Function, KernelOp, quietly
from rushlight._core.tensor import Tensor, adopt
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.nn import layers
from rushlight._ops.pointwise import exponentials, selection, trigonometry
from rushlight._ops.shape import joining
from rushlight._tracing.control_flow import pure_scan

Matrix = Any
"""A tensor or an array, with a row for each example."""
Matrices = tuple[Matrix, ...]
Turn = Callable[..., tuple[Matrices, Matrices]]


def _for_either(op: KernelOp) -> Function:
    return lambda *args: op(*args) if isinstance(args[0], Tensor) else op.kernel(*args)


linear, relu, keep = _for_either(layers.linear), _for_either(selection.relu), _for_either(selection.keep)
sigmoid, sigmoid_slope = _for_either(exponentials.sigmoid), _for_either(exponentials._sigmoid_slope)
tanh, tanh_slope = _for_either(trigonometry.tanh), _for_either(trigonometry._tanh_slope)


def product(a: Matrix, b: Matrix) -> Matrix:
    return a @ b if isinstance(a, Tensor) else _matmul.kernel(a, b)


def gates_of(products: Matrix, count: int) -> Matrices:
    width = products.shape[1] // count
    return tuple([products[:, gate * width : (gate + 1) * width] for gate in range(count)])


def side_by_side(*gates: Matrix) -> Matrix:
    return joining.cat(gates, 1) if isinstance(gates[0], Tensor) else np.concatenate(gates, 1)


def take_turns(turn: Turn, weights: Matrices, state: Matrices, rows: Matrices, reverse: bool) -> tuple[Any, Any]:
    """Scan `turn(state, row, *weights)`, which gives the next state and some results. Those come back as stacks."""
    dtype, tensors = state[0].dtype, [each for each in (*weights, *state, *rows) if each is not None]
    has_arrays = is_plain() and all(each.dtype is dtype and each._array is not None for each in tensors)
    if not has_arrays or dtype not in (dtypes.float32, dtypes.float64) or not len(rows[0]):
        return pure_scan(lambda state, row: turn(state, row, *weights), state, rows, reverse)
    arrays = [tuple([each if each is None else each._array for each in group]) for group in (weights, state, rows)]
    last, stacks = (
        tuple([adopt(array, layout(array.shape, dtype)) for array in group])
        for group in quietly(_on_arrays, turn, *arrays, reverse)
    )
    return last, stacks


def _on_arrays(turn: Turn, weights: Matrices, state: Matrices, rows: Matrices, reverse: bool) -> tuple[Any, Any]:
    length, stacks = len(rows[0]), None
    for step in reversed(range(length)) if reverse else range(length):
        state, results = turn(state, tuple([each[step] for each in rows]), *weights)
        stacks = stacks or [np.empty((length, *each.shape), each.dtype) for each in results]
        for stack, result in zip(stacks, results, strict=True):
            stack[step] = result
    return state, stacks
