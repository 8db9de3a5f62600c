"""Aligned memory for native code."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rushlight._backends.cpu.codegen.driver_records import CACHE_LINE

SLACK = 64
"""Bytes past the end of an allocation that are safe to touch, so that a last vector may overhang."""


class Allocation(NamedTuple):
    """Bytes that start on a cache line. `address` is valid for as long as `array` lives."""

    array: NDArray[np.uint8]
    address: int


def allocate(size: int, purpose: str) -> Allocation:
    try:
        padded = np.zeros(size + SLACK + CACHE_LINE, np.uint8)
    except (MemoryError, ValueError):  # NumPy raises the second for a size that no address space holds
        raise MemoryError(f"cannot allocate {size:,} bytes for {purpose}") from None
    start = -padded.ctypes.data % CACHE_LINE
    return Allocation(padded[start : start + size + SLACK], padded.ctypes.data + start)


def bytes_at(address: int, size: int) -> NDArray[np.uint8]:
    """Memory that something else keeps alive, without a copy."""
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)


def whole_lines(size: int) -> int:
    """`size` rounded up to a multiple of the cache line."""
    return size + -size % CACHE_LINE
