"""Making tensors from nothing."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._core.declare import factory
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._core.tensor import Tensor
from rushlight._ir import primitives


@factory("ones(SymInt[] size) -> Tensor")
def ones(size: Shape, dtype: DType | None) -> Tensor:
    """A tensor of ones."""
    return primitives.full(size, 1, dtype or dtypes.get_default_dtype())


@factory("new_ones(Tensor self, SymInt[] size) -> Tensor", variants="method")
def new_ones(x: Tensor, size: Shape, dtype: DType | None) -> Tensor:
    """A tensor of ones, by default of this tensor's dtype."""
    return primitives.full(size, 1, dtype or x.dtype)


@factory("new_zeros(Tensor self, SymInt[] size) -> Tensor", variants="method")
def new_zeros(x: Tensor, size: Shape, dtype: DType | None) -> Tensor:
    """A tensor of zeros, by default of this tensor's dtype."""
    return primitives.full(size, 0, dtype or x.dtype)
