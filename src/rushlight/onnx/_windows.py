"""Strided windows as Reshape, Slice and Transpose, or failing that as indices.

Sizes may vary, so a cut is made only where it is known to be right at all of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._core.layout import Shape, dense_strides
from rushlight._core.sizes import Dim, is_at_most, is_same, long_division, lower_bound, upper_bound
from rushlight.onnx._wiring import Wire, Wiring

_BEYOND = 1 << 62


class _Cut(NamedTuple):
    """An axis of the reshaped base, and the part of it that becomes the window's `axis`, if any does."""

    length: int
    start: int
    taken: int = 1
    step: int = 1
    axis: int | None = None


def window(wiring: Wiring, base: Wire, shape: Shape, strides: Shape, offset: int) -> Wire:
    """The window's elements in a shape that broadcasts to its own."""
    assert base.shape is not None
    repeats = [is_same(stride, 0) for stride in strides]
    first = next((axis for axis, is_repeated in enumerate(repeats) if not is_repeated), len(shape))
    compact = tuple(1 if is_repeated else size for size, is_repeated in zip(shape, repeats, strict=True))
    if not all(map(is_same, compact, shape)):
        compact, strides = compact[first:], strides[first:]
    backward = [axis for axis, stride in enumerate(strides) if lower_bound(stride) < 0 and upper_bound(stride) <= 0]
    lowest = offset + sum(strides[axis] * (compact[axis] - 1) for axis in backward)
    forward = tuple(-stride if axis in backward else stride for axis, stride in enumerate(strides))
    cuts = _cuts(base.shape, compact, forward, lowest)
    if cuts is None:
        flat, places = wiring.reshape(base, (math.prod(base.shape),)), positions(wiring, compact, strides, offset)
        return wiring.emit("Gather", flat, places, gives=Wire(base.dtype, compact))

    partial = [(at, cut) for at, cut in enumerate(cuts) if not is_same(cut.taken, cut.length)]
    moving = sorted((cut.axis, at) for at, cut in enumerate(cuts) if cut.axis is not None)
    order = [at for at, cut in enumerate(cuts) if cut.axis is None] + [at for _, at in moving]
    is_transposed = [at for _, at in moving] != sorted(at for _, at in moving)
    if partial or is_transposed:
        base = wiring.reshape(base, tuple(cut.length for cut in cuts))
    if partial:
        limits = [(_start(cut), _end(cut), at, cut.step) for at, cut in partial]
        base = _slice(wiring, base, limits, tuple(cut.taken for cut in cuts))
    base = wiring.reshape(wiring.transpose(base, order) if is_transposed else base, compact)
    return _slice(wiring, base, [(-1, -_BEYOND, axis, -1) for axis in backward], compact) if backward else base


def _slice(wiring: Wiring, base: Wire, limits: Sequence[Shape], shape: Shape) -> Wire:
    return wiring.emit("Slice", base, *map(wiring.sizes, zip(*limits, strict=True)), gives=Wire(base.dtype, shape))


def _start(cut: _Cut) -> int:
    """One that keeps its distance from the end is counted from there, which takes no arithmetic in the graph."""
    from_end = cut.start - cut.length
    return from_end if type(cut.start) is Dim and type(from_end) is int and from_end < 0 else cut.start


def _end(cut: _Cut) -> int:
    end = cut.start + cut.taken * cut.step
    return _BEYOND if is_at_most(cut.length, end) and is_at_most(0, cut.start) else _start(cut._replace(start=end))


def _quotient(size: int, unit: int) -> int | None:
    """None unless the division is known to be exact."""
    if is_same(unit, 0):
        return None
    quotient, rest = long_division(size, unit)
    return quotient if is_same(rest, 0) else None


def _constant_factor(size: int) -> int:
    return math.gcd(*size.terms.values()) if type(size) is Dim else size


def _cuts(base: Shape, shape: Shape, strides: Shape, offset: int) -> list[_Cut] | None:
    """Split the base into axes, from the outermost, so that each of the window's steps along only one.

    The base's own axes are kept where they serve. None if the window's axes overlap or interleave.
    """
    axes = [axis for axis, size in enumerate(shape) if not is_same(size, 1)]
    axes.sort(key=lambda axis: -upper_bound(strides[axis]))
    if any(lower_bound(strides[axis]) < 0 for axis in axes):
        return None
    reach = sum(strides[axis] * (shape[axis] - 1) for axis in axes)
    own, block = dense_strides(base), math.prod(base)
    cuts: list[_Cut] = []

    def split(unit: int) -> tuple[int, int, int] | None:
        """The length of an axis in steps of `unit`, a place on it and an offset within that, which holds the rest."""
        length = _quotient(block, unit)
        if length is None or is_same(length, 1):
            return None
        whole, rest = long_division(offset, unit)
        # The remainder of polynomials may lie outside the unit, as that of `n - 1` by `n` does.
        for carry in (0, -1, 1):
            if is_at_most(0, inner := rest - carry * unit) and is_at_most(inner + reach + 1, unit):
                return length, whole + carry, inner
        if type(offset) is Dim and type(unit) is int:
            whole, rest = divmod(offset, unit)
            return (length, whole, rest) if is_at_most(rest + reach + 1, unit) else None
        return None

    for axis in (*axes, None):
        for unit in (*own, 1):
            if found := split(unit):
                cuts.append(_Cut(*found[:2]))
                block, offset = unit, found[2]
        if axis is None:
            break
        count, stride = shape[axis], strides[axis]
        reach -= stride * (count - 1)
        for unit in (*own, stride, math.gcd(_constant_factor(stride), _constant_factor(block))):
            if (step := _quotient(stride, unit)) is not None and lower_bound(step) > 0 and (found := split(unit)):
                cuts.append(_Cut(*found[:2], count, step, axis))
                block, offset = unit, found[2]
                break
        else:
            return None
    return cuts if is_same(block, 1) else None


def positions(wiring: Wiring, shape: Shape, strides: Sequence[int], offset: int) -> Wire:
    """Where each element of a window is in its flattened base."""
    total = wiring.size(offset)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        if not is_same(size, 1):
            column = wiring.reshape(wiring.iota(size), (size, *[1] * (len(shape) - axis - 1)))
            total = wiring.each("Add", total, wiring.each("Mul", column, wiring.size(stride)))
    return wiring.expand(total, shape)
