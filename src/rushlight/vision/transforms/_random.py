"""Single numbers from the default generator: what `uniform_`, `randint` and `rand` give, at a fraction of the cost."""

from __future__ import annotations

import numpy as np

import rushlight
from rushlight._core import dtypes
from rushlight._core.generator import default_generator
from rushlight._ops.random import streams

_FRACTIONS = 1 << 24  # that a float32 can be drawn as


def _word() -> int:
    return streams.words(default_generator, 1).item()


def uniform(low: float, high: float) -> float:
    if dtypes.get_default_dtype() is not dtypes.float32 or not low <= high:
        return float(rushlight.empty(1).uniform_(low, high))
    start, stop = np.float32(low), np.float32(high)
    drawn = np.float32(_word() % _FRACTIONS / _FRACTIONS * float(stop - start) + float(start))
    return float(start if drawn == stop else drawn)


def integer(low: int, high: int) -> int:
    """From `low` to `high`, both included. They are places in an image, and so near enough to take one word."""
    return low + _word() % (high - low + 1)


def happens(probability: float) -> bool:
    return uniform(0, 1) < probability
