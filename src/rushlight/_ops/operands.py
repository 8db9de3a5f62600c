"""The dtypes that ops work in, for operands that may be tensors or Python numbers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import pointwise
from rushlight._core.dtypes import DType
from rushlight._core.elementwise import TO_FLOAT, PointwiseOp
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Layout, layout
from rushlight._core.op import Function, KernelOp
from rushlight._core.promotion import common_dtype
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import cast, full
from rushlight._ops.checks import check_fits

Operand = Any
"""A tensor or a Python number."""


def dtype_of(*operands: Operand) -> DType:
    """The dtype that the operands are combined in."""
    return common_dtype([each._layout if isinstance(each, Tensor) else type(each) for each in operands])


def float_dtype_of(*operands: Operand) -> DType:
    """The dtype that the operands are combined in by an op that always gives floats."""
    dtype = dtype_of(*operands)
    return dtype if dtype._is_inexact else dtypes.get_default_dtype()


def in_dtype(operand: Operand, dtype: DType) -> Tensor:
    """The operand as a tensor of `dtype`, which is itself if it is one."""
    if not isinstance(operand, Tensor):
        return full.apply(((), operand, dtype))
    return operand if operand._layout.dtype is dtype else cast.apply((operand, dtype))


def widened(x: Tensor) -> Tensor:
    """A floating-point or complex tensor in the dtype that arithmetic on it runs in."""
    if not x._layout.dtype._is_inexact:
        raise DTypeError(f"expected a floating-point dtype, got {x.dtype}")
    return x if x._layout.dtype.itemsize > 2 else in_dtype(x, dtypes.computed_in(x._layout.dtype))


def fill_value(value: Operand, dtype: DType) -> Tensor:
    """The one value that a tensor is to be filled with."""
    if not isinstance(value, Tensor):
        check_fits(value, dtype)
    elif value.ndim:
        raise ShapeError(f"the value must have no dimensions, got shape {tuple(value.shape)}")
    return in_dtype(value, dtype)


def on_either(op: KernelOp) -> Function:
    """The op on tensors and its kernel on arrays, so that one function can be both a decomposition and a kernel."""
    return lambda *args: op(*args) if isinstance(args[0], Tensor) else op.kernel(*args)


def same_shape(x: Layout, *_: object) -> Layout:
    """The shape rule of an op whose result is like its first argument, but contiguous."""
    return layout(x.shape, x.dtype)


def zero_gradient(grad: Tensor) -> Tensor:
    """The derivative rule of an op that is constant between its jumps."""
    return full(grad.shape, 0, grad.dtype)


analytic = functools.partial(pointwise, promote=TO_FLOAT, takes_complex=True, inplace="function")
"""Declares an analytic function of one operand, such as `exp`: it gives floats, and holds for complex numbers."""


def elementary(name: str, ufunc: np.ufunc, doc: str, vjp: Function, /, **options: Any) -> PointwiseOp:
    """Declare an `analytic` function that NumPy has."""
    return analytic(f"{name}(Tensor self) -> Tensor", doc=doc, vjp=vjp, **options)(ufunc)
