"""Matrix products."""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import primitive
from rushlight._core.layout import layout
from rushlight._core.storage import Array


@primitive(
    "_matmul(Tensor self, Tensor other) -> Tensor",
    infer=lambda a, b: layout((*a.shape[:-1], b.shape[-1]), a.dtype),
)
def _matmul(a: Array, b: Array) -> Array:
    """[*batch, m, k] @ [*batch, k, n], with equal batch dimensions and dtypes."""
    return np.matmul(a, b)
