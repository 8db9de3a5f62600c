"""The large products that NumPy kernels make, which run on the plans of `_matmul`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rushlight._backends.cpu.eager.calls import applying
from rushlight._backends.cpu.eager.policy import family_of
from rushlight._backends.cpu.eager.signatures import signature_of
from rushlight._backends.cpu.eager.specialization import Specialization
from rushlight._core import dtypes
from rushlight._core.layout import Shape, layout
from rushlight._core.storage import Array, address_of
from rushlight._ops.linalg.matmul import _matmul


def multiply(a: Array, b: Array) -> Array | None:
    """[*batch, m, k] @ [*batch, k, n] in float32 or float64, with no empty axis. None if machine code cannot run."""
    prepared = _prepared(a.dtype, a.shape, a.strides, b.shape, b.strides)
    if prepared is None:
        return multiply(a.copy(), b.copy())
    code, sizes, shape = prepared
    if code.executable is None:
        return None
    result = np.empty(shape, a.dtype)
    code.run([address_of(a), address_of(b), address_of(result)], sizes, a.size * shape[-1] / 32)
    return result


@functools.lru_cache(maxsize=1024)
def _prepared(element: np.dtype[Any], *geometry: Shape) -> tuple[Specialization, Shape, Shape] | None:
    """`geometry` is the shape and the strides of each operand. None if those are no tensor's."""
    dtype, operands = dtypes.from_numpy(element), []
    for shape, strides in zip(geometry[::2], geometry[1::2], strict=True):
        if any(stride < 0 or stride % dtype.itemsize for stride in strides):
            return None
        operands.append(layout(shape, dtype, tuple([stride // dtype.itemsize for stride in strides])))
    result = layout((*geometry[0][:-1], geometry[2][-1]), dtype)
    signature, sizes = signature_of(tuple(operands), [result], is_one_run=False)
    family = family_of(applying(_matmul), signature, 0, False, False)
    return family.serving(sizes) or family.specialized(sizes), sizes, result.shape
