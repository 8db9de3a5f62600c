"""Composing strided windows."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence

from rushlight._core.layout import Shape
from rushlight._core.sizes import Dim, generic, identical, is_at_most, is_same, long_division, symbols_in, traced


@functools.lru_cache(maxsize=8192)
def compose(
    inner_shape: Shape, inner_strides: Shape, shape: Shape, strides: Shape, offset: int
) -> tuple[Shape, int] | None:
    """Look through a window at an array that is itself strided.

    The window indexes the inner array in row-major order. The result is the strides and the extra offset that reach
    the same elements directly, or None if a step along one of the window's axes would carry between inner axes.
    With sizes that vary, it is None unless that is known not to happen.
    """
    if not all(generic(shape)):
        return (0,) * len(shape), 0
    axes = [axis for axis in zip(inner_shape, inner_strides, strict=True) if type(axis[0]) is Dim or axis[0] != 1]
    merged = coalesced(axes)
    found = _composed(merged, shape, strides, offset)
    # Less may be known of a product of sizes than of each, and a window that only rearranges axes must not fail.
    if found is None and len(merged) < len(axes) and symbols_in(inner_shape):
        return _composed(axes, shape, strides, offset)
    return found


def _composed(axes: Sequence[Shape], shape: Shape, strides: Shape, offset: int) -> tuple[Shape, int] | None:
    sizes, steps = [size for size, _ in axes], [step for _, step in axes]
    units = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    start = _digits(offset, units)
    lowest, highest, composed = list(start), list(start), []
    for size, stride in zip(shape, strides, strict=True):
        sign, step = 1 if traced(stride) >= 0 else -1, 0
        for axis, digit in enumerate(() if is_same(size, 1) else _digits(sign * stride, units)):
            if type(digit) is Dim or digit:
                if axis and not is_at_most(0, digit):
                    return None
                step += sign * digit * steps[axis]
                (highest if sign > 0 else lowest)[axis] += sign * digit * (size - 1)
        composed.append(step)
    # The window lies within the array, so if nothing carries, the outermost coordinate is in range as well.
    for low, high, size in zip(lowest[1:], highest[1:], sizes[1:], strict=True):
        if not (is_at_most(0, low) and is_at_most(high + 1, size)):
            return None
    return tuple(composed), sum(map(operator.mul, start, steps))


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


def _digits(position: int, units: list[int]) -> list[int]:
    """A row-major position as coordinates. Where sizes vary they add up to it, but may not always be in range."""
    digits = []
    for unit in units:
        digit, rest = long_division(position, unit)
        if traced(rest) < 0 or is_at_most(unit, rest):
            digit += traced(rest) // traced(unit)
        digits.append(digit)
        position -= digit * unit
    return digits
