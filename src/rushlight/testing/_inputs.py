"""Random tensors of any dtype."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes
from rushlight._core.device import MemoryFormat
from rushlight._core.dtypes import DType
from rushlight._core.limits import finfo, iinfo
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor


def make_tensor(
    *shape: Any,
    dtype: DType,
    device: Any,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Numbers drawn uniformly from [low, high), as far as the dtype goes: by default from -9 to 9.

    A `noncontiguous` tensor skips every other element of its memory. `exclude_zero` turns each zero into the dtype's
    smallest positive normal number.
    """
    sizes = list(shape[0] if len(shape) == 1 and not isinstance(shape[0], int) else shape)
    if noncontiguous and memory_format is not None:
        raise ValueError("noncontiguous and memory_format cannot be combined")
    if requires_grad and not dtype._is_inexact:
        raise ValueError(f"a tensor of {dtype} cannot require grad")
    skips = noncontiguous and math.prod(sizes) > 1
    if skips:
        sizes[-1] *= 2
    result: Tensor = FUNCTIONS[None]["empty"](sizes, dtype=dtype, device=device)
    low, high = _bounds(dtype, low, high)
    if dtype._is_inexact:
        (FUNCTIONS[None]["view_as_real"](result) if dtype.is_complex else result).uniform_(low, high)
    else:
        result.random_(math.ceil(low), math.ceil(high))
    if exclude_zero:
        result[result == 0] = finfo(dtype).tiny if dtype._is_inexact else 1
    if skips:
        result = result[..., 1::2]
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    return result.requires_grad_(requires_grad)


def _bounds(dtype: DType, low: float | None, high: float | None) -> tuple[float, float]:
    lowest: float
    highest: float
    if dtype._is_inexact:
        lowest, highest = finfo(dtype).min, finfo(dtype).max
    elif dtype is dtypes.bool:
        lowest, highest = 0, 2
    else:
        lowest, highest = iinfo(dtype).min, min(iinfo(dtype).max + 1, iinfo(dtypes.int64).max)
    low = max(-9, lowest) if low is None else low
    high = min(9 if dtype._is_inexact else 10, highest) if high is None else high
    if not (low < high and low < highest and high > lowest):
        raise ValueError(f"low must be less than high, with values of {dtype} between them, got {low} and {high}")
    return max(low, lowest), min(high, highest)
