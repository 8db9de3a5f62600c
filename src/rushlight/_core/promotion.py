"""PyTorch's type promotion."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from rushlight._core import dtypes
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import DTypeError
from rushlight._core.layout import Layout


def promote_types(type1: DType, type2: DType) -> DType:
    """The smallest dtype that is of no lower category and no smaller than either."""
    if type1 is type2:
        return type1
    if type1 in dtypes.FLOAT8S or type2 in dtypes.FLOAT8S:
        raise DTypeError(f"{type1} and {type2} have no common dtype; cast one of them")
    low, high = sorted((type1, type2), key=lambda dtype: (dtype._kind, dtype.itemsize))
    if high.is_complex:
        return dtypes.complex128 if low is dtypes.float64 else high
    if high._kind is Kind.FLOAT:
        return dtypes.float32 if low in dtypes.HALVES and high in dtypes.HALVES else high
    if {low, high} & {dtypes.uint16, dtypes.uint32, dtypes.uint64}:
        raise DTypeError(f"{type1} and {type2} have no common dtype; cast one of them")
    if {low, high} == {dtypes.uint8, dtypes.int8}:
        return dtypes.int16
    return high


def can_cast(from_: DType, to: DType) -> bool:
    """Whether a result may be written to a tensor of another dtype: never to a lower category."""
    return from_._kind <= to._kind


def common_dtype(operands: Iterable[Layout | type]) -> DType:
    """The dtype that tensors and Python numbers, given by their types, are combined in.

    Tensors with dimensions outrank those with none, which outrank numbers. A lower rank counts only if it is of a
    higher category, and a complex one then takes the precision of the floats above it.
    """
    ranked = [
        (0 if each.ndim else 1, each.dtype) if isinstance(each, Layout) else (2, dtypes.of_number(each))
        for each in operands
    ]
    return _highest(*ranked)


@functools.lru_cache(maxsize=1024)
def _highest(*ranked: tuple[int, DType]) -> DType:
    ranks = [[dtype for own, dtype in ranked if own == rank] for rank in range(3)]
    candidates = [functools.reduce(promote_types, rank) for rank in ranks if rank]
    highest = max(candidates, key=lambda dtype: dtype._kind)
    return next(each for each in candidates if each._is_inexact).to_complex() if highest.is_complex else highest
