"""What the special functions share: declaring one by a formula in other ops, and summing a series."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Unpack

import numpy as np

from rushlight._core.declare import Derivatives, pointwise
from rushlight._core.elementwise import TO_FLOAT, PointwiseOp
from rushlight._core.op import Function
from rushlight._core.registry import Forms
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor


def by_decomposition(
    schema: str, *, vjp: Derivatives = None, **forms: Unpack[Forms]
) -> Callable[[Function], PointwiseOp]:
    """Declare a pointwise function that NumPy lacks."""

    def declare(decomposition: Function) -> PointwiseOp:
        def kernel(*operands: Array) -> Array:
            return op._run_decomposition(*map(np.asarray, operands))

        op = pointwise(
            schema, doc=decomposition.__doc__, promote=TO_FLOAT, vjp=vjp, decomposition=decomposition, **forms
        )(kernel)
        return op

    return declare


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The sum of coefficients[k] * x^k, of degree 1 or more."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = x * (total + coefficient)
    return total + coefficients[0]
