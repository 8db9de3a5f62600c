"""Reductions over the elements where a mask is true. Rushlight has no `MaskedTensor`."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError
from rushlight._core.tensor import Tensor

__all__ = ["mean", "std", "sum", "var"]

_Dims = int | Sequence[int] | None


def sum(
    input: Tensor, dim: _Dims = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Tensor | None = None
) -> Tensor:
    """The sum of the chosen elements."""
    return (input if mask is None else input.where(mask.bool(), 0)).sum(dim, keepdim, dtype=dtype)


def _count(x: Tensor, dim: _Dims, keepdim: bool, mask: Tensor | None) -> Tensor:
    return sum(x.new_ones(x.shape).long(), dim, keepdim=keepdim, mask=mask)


def mean(
    input: Tensor, dim: _Dims = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Tensor | None = None
) -> Tensor:
    """The mean of the chosen elements, which is NaN where there are none."""
    return sum(input, dim, keepdim=keepdim, dtype=dtype, mask=mask) / _count(input, dim, keepdim, mask)


def var(
    input: Tensor,
    dim: _Dims = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The variance of the chosen elements. Their number is reduced by `correction`, which is 1 by default."""
    if unbiased is not None and correction is not None:
        raise ArgumentError("give only one of unbiased and correction")
    lost = int(unbiased is not False) if correction is None else correction
    deviations = input - mean(input, dim, keepdim=True, dtype=dtype, mask=mask)
    squares = sum(deviations.abs().square(), dim, keepdim=keepdim, dtype=dtype, mask=mask)
    return (squares / (_count(input, dim, keepdim, mask) - lost).clamp(min=0)).to(squares.dtype)


def std(
    input: Tensor,
    dim: _Dims = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The square root of `var`."""
    return var(input, dim, unbiased, correction=correction, keepdim=keepdim, dtype=dtype, mask=mask).sqrt()
