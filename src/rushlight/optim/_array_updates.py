"""Running an element-wise update straight on arrays, a cache-sized block at a time, when nothing records it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.call_hook import hook_users, is_hooked
from rushlight._core.interpreters import is_plain
from rushlight._core.op import quietly
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor

Elements = Any
"""A tensor, or some of its elements as an array. A formula that uses only operators serves both."""
_BLOCK = 1 << 18  # elements, so that a block of each operand and temporary stays in the last-level cache


def update_elements(formula: Callable[..., None], grad: Tensor, written: Sequence[Tensor], *settings: Any) -> None:
    """Call `formula(grad, *written, *settings)`, which works in place on each element of `written`."""
    tensors = grad, *written
    arrays = _arrays_alike(tensors) if is_plain() and not (hook_users and is_hooked(tensors, {})) else None
    if arrays is None:
        formula(grad, *written, *settings)
        return
    for tensor in written:
        tensor._version_counter[0] += 1
    if arrays[0].size <= _BLOCK:
        quietly(formula, *arrays, *settings)
        return
    rows = [array.ravel("K") for array in arrays]
    for start in range(0, arrays[0].size, _BLOCK):
        quietly(formula, *[row[start : start + _BLOCK] for row in rows], *settings)


def _arrays_alike(tensors: Sequence[Tensor]) -> list[Any] | None:
    """Their elements, if they have one dense layout and a dtype that NumPy computes in as the ops do."""
    layout, arrays = tensors[0]._layout, []
    if not layout.dense or layout.dtype not in (dtypes.float32, dtypes.float64):
        return None
    for tensor in tensors:
        is_direct = tensor._write_back is None and type(tensor._storage) is Storage
        if tensor._layout is not layout or not is_direct or (array := tensor._array) is None:
            return None
        arrays.append(array)
    return arrays


def maximum(x: Elements, y: Elements) -> Elements:
    return x.maximum(y) if isinstance(x, Tensor) else np.maximum(x, y)
