"""Copying tensors, and changing their dtype or memory order."""

from __future__ import annotations

from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape, layout
from rushlight._core.mutation import copy_into
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import cast, full


@primitive(
    "_clone(Tensor self, int[] strides) -> Tensor",
    infer=lambda x, strides: layout(x.shape, x.dtype, strides),
    vjp=lambda grad: grad,
    decomposition=lambda x, strides: x,
    moves_only=True,
)
def clone_as(x: Array, strides: Shape) -> Array:
    """A copy with these dense strides."""
    return x.copy()


@composite("clone(Tensor self) -> Tensor")
def clone(x: Tensor) -> Tensor:
    """A copy in memory of its own."""
    return clone_as(x, x._layout.packed().strides)


@composite("to.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)", variants="method")
def to(x: Tensor, dtype: DType) -> Tensor:
    """The tensor in another dtype, or itself if it has that one."""
    return x if x.dtype is dtype else cast(x, dtype)


@composite("copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)", variants="method")
def copy_(x: Tensor, source: Tensor) -> Tensor:
    """Overwrite the elements with those of `src`, broadcast and cast."""
    return copy_into(x, source)


@composite("zero_(Tensor(a!) self) -> Tensor(a!)")
def zero_(x: Tensor) -> Tensor:
    """Set every element to zero."""
    return copy_into(x, full((), 0, x.dtype))
