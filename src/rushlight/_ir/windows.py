"""Composing strided windows."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

from rushlight._core.layout import Shape
from rushlight._core.sizes import estimate, identical, is_at_most, is_same, long_division


@functools.lru_cache(maxsize=8192)
def compose(
    inner_shape: Shape, inner_strides: Shape, shape: Shape, strides: Shape, offset: int
) -> tuple[Shape, int] | None:
    """Look through a window at an array that is itself strided.

    The window indexes the inner array in row-major order. The result is the strides and the extra offset that reach
    the same elements directly, or None if a step along one of the window's axes would carry between inner axes.
    With sizes that vary, it is None unless that is known not to happen.
    """
    if not all(shape):
        return (0,) * len(shape), 0
    axes = coalesced(zip(inner_shape, inner_strides, strict=True))
    sizes, steps = [size for size, _ in axes], [step for _, step in axes]
    start = _digits(offset, sizes)
    lowest, highest, composed = list(start), list(start), []
    for size, stride in zip(shape, strides, strict=True):
        sign = 0 if is_same(size, 1) else 1 if estimate(stride) > 0 else -1
        moves = [sign * digit for digit in _digits(sign * stride, sizes)]
        composed.append(sum(move * step for move, step in zip(moves, steps, strict=True)))
        for axis, move in enumerate(moves):
            if not is_at_most(0, sign * move):
                return None
            (highest if sign > 0 else lowest)[axis] += move * (size - 1)
    # The window lies within the array, so if nothing carries, the outermost coordinate is in range as well.
    for low, high, size in zip(lowest[1:], highest[1:], sizes[1:], strict=True):
        if not (is_at_most(0, low) and is_at_most(high + 1, size)):
            return None
    return tuple(composed), sum(digit * step for digit, step in zip(start, steps, strict=True))


def coalesced(axes: Iterable[Shape]) -> list[Shape]:
    """The same accesses over as few axes as possible. An axis is its size, and then its stride in each access."""
    merged: list[Shape] = []
    for size, *strides in axes:
        if is_same(size, 1):
            continue
        if merged and identical(merged[-1][1:], tuple([size * stride for stride in strides])):
            size *= merged.pop()[0]
        merged.append((size, *strides))
    return merged


def _digits(position: int, sizes: list[int]) -> list[int]:
    """A row-major position as coordinates. Where sizes vary they add up to it, but may not always be in range."""
    digits = []
    for axis in range(len(sizes)):
        unit = math.prod(sizes[axis + 1 :])
        digit, rest = long_division(position, unit)
        digit += estimate(rest) // max(estimate(unit), 1)
        digits.append(digit)
        position -= digit * unit
    return digits
