"""The ranges of the numeric dtypes."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from rushlight._core import dtypes
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import ArgumentError


@dataclass(frozen=True, repr=False)
class FloatLimits:
    bits: int
    eps: float
    max: float
    min: float
    resolution: float
    smallest_normal: float
    tiny: float
    dtype: str

    def __repr__(self) -> str:
        shown = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        return f"finfo({', '.join(f'{name}={getattr(self, name):g}' for name in shown)}, dtype={self.dtype})"


@dataclass(frozen=True, repr=False)
class IntegerLimits:
    bits: int
    max: int
    min: int
    dtype: str

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"


def finfo(type: DType | type[float] | None = None) -> FloatLimits:
    """The range and precision of a floating-point dtype, by default of the default one."""
    dtype = dtypes.get_default_dtype() if type is None else dtypes.float64 if type is float else type
    if not isinstance(dtype, DType) or not dtype._is_inexact:
        raise ArgumentError(f"finfo needs a floating-point dtype, got {type}; iinfo describes the integer ones")
    return _float_limits(dtype.to_real())


def iinfo(type: DType | type[int]) -> IntegerLimits:
    """The range of an integer dtype."""
    dtype = dtypes.int64 if type is int else type
    if not isinstance(dtype, DType) or dtype._kind is not Kind.INTEGER:
        raise ArgumentError(f"iinfo needs an integer dtype, got {type}; finfo describes the floating-point ones")
    return _integer_limits(dtype)


@functools.cache
def _float_limits(dtype: DType) -> FloatLimits:
    describe: type[np.finfo] = np.finfo
    if dtype in dtypes.BEYOND_NUMPY:
        from ml_dtypes import finfo as describe
    known = describe(dtype._numpy)
    eps, largest, smallest = float(known.eps), float(known.max), float(known.smallest_normal)
    resolution = 1.0 if dtype in dtypes.FLOAT8S else 10.0 ** -int(known.precision)
    return FloatLimits(8 * dtype.itemsize, eps, largest, float(known.min), resolution, smallest, smallest, dtype._name)


@functools.cache
def _integer_limits(dtype: DType) -> IntegerLimits:
    bits = 8 * dtype.itemsize
    lowest = -(1 << (bits - 1)) if dtype.is_signed else 0
    return IntegerLimits(bits, lowest + (1 << bits) - 1, lowest, dtype._name)
