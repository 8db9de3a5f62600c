"""The primitive that multiplies values into places at run-time indices, or keeps the extreme at each."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core.declare import primitive
from rushlight._core.layout import layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.index.gather import Indices, _gather, _scatter

_UFUNCS: dict[str, np.ufunc] = {"mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum}


@primitive(
    "_scatter_combined(Tensor self, Tensor[] indices, Tensor updates, str combine, Tensor rivals) -> Tensor",
    infer=lambda base, *_: layout(base.shape, base.dtype),
)
def scatter_combined(base: Array, indices: tuple[Array, ...], updates: Array, combine: str, rivals: Array) -> Array:
    """`_scatter` by "mul", "maximum" or "minimum".

    Ties for an extreme share its gradient. PyTorch counts an old value among them even if it was left out of the
    reduction, so the old values come separately as `rivals`.
    """
    result = base.copy()
    if updates.size:  # `ufunc.at` is quick only on single elements of a vector
        width = math.prod(base.shape[len(indices) :])
        rows = np.ravel_multi_index(indices, base.shape[: len(indices)])
        _UFUNCS[combine].at(result.ravel(), np.add.outer(rows * width, np.arange(width)).ravel(), updates.ravel())
    return result


def partials(
    base: Tensor, indices: Indices, updates: Tensor, combine: str, rivals: Tensor, out: Tensor
) -> tuple[Tensor, Tensor]:
    """The derivative of each result by its old value, and that of the result that each update goes to by it."""

    def totals(terms: Tensor) -> Tensor:
        return _scatter(terms.new_zeros(base.shape), indices, terms, True)

    if combine != "mul":
        wins = (updates == _gather(out, indices)).to(out.dtype)
        ties = totals(wins) + (rivals == out)
        return (base == out) / ties, wins / _gather(ties, indices)
    # The product of the other factors is found without dividing by a zero. A lone zero among them is kept as a factor,
    # since the second derivative needs it.
    is_zero = updates == 0
    factors, zeros, counted = updates.masked_fill(is_zero, 1), updates.where(is_zero, 0), is_zero.long()
    other_zeros = _gather(totals(counted), indices) - counted
    lone_zero = (_gather(totals(zeros), indices) - zeros).where(other_zeros == 1, other_zeros == 0)
    others = _gather(scatter_combined(base, indices, factors, combine, rivals), indices) / factors
    return scatter_combined(base.new_ones(base.shape), indices, updates, combine, rivals), others * lone_zero


@scatter_combined.vjp("self", "updates")
def _combined_vjp(
    grad: Tensor, self: Tensor, indices: Indices, updates: Tensor, combine: str, rivals: Tensor, out: Tensor
) -> tuple[Tensor, Tensor]:
    by_base, by_updates = partials(self, indices, updates, combine, rivals, out)
    return grad * by_base, _gather(grad, indices) * by_updates
