"""Reductions."""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import primitive
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.storage import Array


def _reduced(x: Layout, dims: Shape) -> Layout:
    """The primitives keep the dtype and every dimension. `dims` is ascending and not negative, and may be empty."""
    return layout(tuple(1 if dim in dims else size for dim, size in enumerate(x.shape)), x.dtype)


@primitive(
    "_sum(Tensor self, int[] dims) -> Tensor",
    infer=_reduced,
    vjp=lambda grad, self_layout: grad.expand(self_layout.shape),
)
def _sum(x: Array, dims: Shape) -> Array:
    return np.add.reduce(x, dims, x.dtype, keepdims=True)


@primitive("_prod(Tensor self, int[] dims) -> Tensor", infer=_reduced)
def _prod(x: Array, dims: Shape) -> Array:
    return np.multiply.reduce(x, dims, x.dtype, keepdims=True)


@primitive("_amax(Tensor self, int[] dims) -> Tensor", infer=_reduced)
def _amax(x: Array, dims: Shape) -> Array:
    return np.maximum.reduce(x, dims, keepdims=True)


@primitive("_amin(Tensor self, int[] dims) -> Tensor", infer=_reduced)
def _amin(x: Array, dims: Shape) -> Array:
    return np.minimum.reduce(x, dims, keepdims=True)
