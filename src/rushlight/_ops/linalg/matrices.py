"""What the ops on batches of matrices share: checks, small formulas and rules for transforms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.dtypes import DType
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Layout, layout
from rushlight._core.op import Function, KernelOp
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import check_same_dtype
from rushlight._ops.operands import in_dtype
from rushlight._ops.shape.padding import constant_pad

matrix_primitive = functools.partial(primitive, batched=True)


def check_matrices(*operands: Tensor, square: bool = False) -> None:
    """The operands must be matrices of one dtype, in single or double precision. The first may have to be square."""
    first = operands[0]._layout
    for each in operands:
        if each.ndim < 2:
            raise ShapeError(f"expected a matrix or a batch of them, got shape {tuple(each.shape)}")
        check_same_dtype("the operands", first, each)
    if first.dtype.to_real() not in (dtypes.float32, dtypes.float64):
        raise DTypeError(f"expected torch.float32 or torch.float64, got {first.dtype}")
    if square and first.shape[-1] != first.shape[-2]:
        raise ShapeError(f"expected square matrices, got shape {first.shape}")


def in_double_precision(a: Array) -> Array:
    return a.astype(np.promote_types(a.dtype, np.float64))


def per_matrix(matrices: Layout, *shape: int, dtype: DType | None = None) -> Layout:
    """The layout of a result that has this shape for each matrix."""
    return layout((*matrices.shape[:-2], *shape), dtype or matrices.dtype)


def in_batch(failed: Array) -> str:
    """Words that say which matrix is the first to fail, if there are several."""
    return f" (batch element {np.flatnonzero(failed)[0]})" if failed.ndim else ""


def identity(like: Tensor, size: int) -> Tensor:
    places = iota(size)
    return in_dtype(places.unsqueeze(1) == places, like.dtype)


def diagonal_of(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1)


def symmetric_part(matrices: Tensor) -> Tensor:
    return (matrices + matrices.mT) * 0.5


def padded(matrices: Tensor, rows: int, columns: int) -> Tensor:
    """Matrices that are cut, or filled with zeros, to this size."""
    if matrices.shape[-2:] == (rows, columns):
        return matrices
    return constant_pad(matrices, (0, columns - matrices.shape[-1], 0, rows - matrices.shape[-2]))


def jvp_of(op: KernelOp) -> Callable[[Function], Function]:
    """Declare a forward-mode rule, which takes the tangents (a lone one as it is), the result and the arguments."""

    def declare(function: Function) -> Function:
        def rule(level: Any, result: Any, *args: Any) -> Any:
            tangents = tuple(level.tangent(args[at]) for each in op.rules for at in each.inputs)
            return function(tangents if len(tangents) > 1 else tangents[0], result, *level.inner(args))

        op.transform_rules["jvp"] = rule
        return function

    return declare
