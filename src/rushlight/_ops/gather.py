"""Reading and writing at run-time indices."""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import primitive
from rushlight._core.errors import BoundsError, DomainError
from rushlight._core.layout import Layout, layout
from rushlight._core.storage import Array


@primitive(
    "_check(Tensor valid, Tensor culprits, str message, bool bounds) -> ()",
    infer=lambda *_: (),
    can_fail=True,
    moves_only=True,
)
def check(valid: Array, culprits: Array, message: str, bounds: bool) -> tuple[()]:
    """Raise unless all of `valid` is true. A `{}` in the message becomes the first of `culprits` that is not."""
    if not valid.all():
        raise (BoundsError if bounds else DomainError)(message.replace("{}", str(culprits[~valid][0]), 1))
    return ()


def _infer_gather(source: Layout, indices: tuple[Layout, ...]) -> Layout:
    return layout(indices[0].shape + source.shape[len(indices) :], source.dtype)


@primitive("_gather(Tensor self, Tensor[] indices) -> Tensor", infer=_infer_gather, moves_only=True)
def _gather(source: Array, indices: tuple[Array, ...]) -> Array:
    """`source[*indices]`, for int64 indices of one shape into the leading dimensions, known to be in range."""
    return np.array(source[indices], copy=None if indices[0].ndim else True)


@primitive(
    "_scatter(Tensor self, Tensor[] indices, Tensor updates, bool accumulate) -> Tensor",
    infer=lambda base, *_: layout(base.shape, base.dtype),
)
def _scatter(base: Array, indices: tuple[Array, ...], updates: Array, accumulate: bool) -> Array:
    """`base` with `updates` put or added where `_gather` would read them, in row-major order of the indices."""
    result = base.copy()
    if accumulate:
        np.add.at(result, indices, updates)
    else:
        result[indices] = updates
    return result
