"""Strided windows as Reshape, Slice and Transpose, or failing that as indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._core.layout import Shape, dense_strides
from rushlight.onnx._wiring import Wire, Wiring, constant

_BEFORE_THE_FIRST = -(1 << 62)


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
    compact = tuple(size if stride else 1 for size, stride in zip(shape, strides, strict=True))
    if compact != shape:
        compact = compact[next((axis for axis, size in enumerate(compact) if size > 1), len(shape)) :]
    strides = strides[len(shape) - len(compact) :]
    cuts = _cuts(base.shape, compact, strides, offset)
    if cuts is None:
        flat, places = wiring.reshape(base, (math.prod(base.shape),)), positions(wiring, compact, strides, offset)
        return wiring.emit("Gather", flat, places, gives=Wire(base.dtype, compact))

    partial = [(at, cut) for at, cut in enumerate(cuts) if cut.taken < cut.length or cut.step < 0]
    moving = sorted((cut.axis, at) for at, cut in enumerate(cuts) if cut.axis is not None)
    order = [at for at, cut in enumerate(cuts) if cut.axis is None] + [at for _, at in moving]
    is_transposed = [at for _, at in moving] != sorted(at for _, at in moving)
    if partial or is_transposed:
        base = wiring.reshape(base, tuple(cut.length for cut in cuts))
    if partial:
        limits = zip(*[(cut.start, _end(cut), at, cut.step) for at, cut in partial], strict=True)
        sliced = Wire(base.dtype, tuple(cut.taken for cut in cuts))
        base = wiring.emit("Slice", base, *map(constant, limits), gives=sliced)
    return wiring.reshape(wiring.transpose(base, order) if is_transposed else base, compact)


def _end(cut: _Cut) -> int:
    """A slice that runs to the end says so in a way that holds for any length."""
    end = cut.start + cut.taken * cut.step
    return -_BEFORE_THE_FIRST if end >= cut.length else _BEFORE_THE_FIRST if end < 0 else end


def _cuts(base: Shape, shape: Shape, strides: Shape, offset: int) -> list[_Cut] | None:
    """Split the base into axes, from the outermost, so that each of the window's steps along only one.

    The base's own axes are kept where they serve. None if the window's axes overlap or interleave.
    """
    axes = sorted((axis for axis, size in enumerate(shape) if size > 1), key=lambda axis: -abs(strides[axis]))
    offset += sum(min(strides[axis], 0) * (shape[axis] - 1) for axis in axes)
    reach = sum(abs(strides[axis]) * (shape[axis] - 1) for axis in axes)
    own, block = dense_strides(base), math.prod(base)
    cuts: list[_Cut] = []

    def holds_the_rest(unit: int) -> bool:
        return unit < block and block % unit == 0 and offset % unit + reach < unit

    for axis in (*axes, None):
        for unit in (*own, 1):
            if holds_the_rest(unit):
                cuts.append(_Cut(block // unit, offset // unit))
                block, offset = unit, offset % unit
        if axis is None:
            break
        count, stride = shape[axis], abs(strides[axis])
        reach -= stride * (count - 1)
        units = [unit for unit in (*own, math.gcd(stride, block)) if stride % unit == 0 and holds_the_rest(unit)]
        if not units:
            return None
        unit = units[0]
        start, step = offset // unit, stride // unit
        if strides[axis] < 0:
            start, step = start + (count - 1) * step, -step
        cuts.append(_Cut(block // unit, start, count, step, axis))
        block, offset = unit, offset % unit
    return cuts


def positions(wiring: Wiring, shape: Shape, strides: Sequence[int], offset: int) -> Wire:
    """Where each element of a window is in its flattened base."""
    total = constant(offset)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        if size > 1:
            column = wiring.reshape(wiring.iota(size), (size, *[1] * (len(shape) - axis - 1)))
            total = wiring.each("Add", total, wiring.each("Mul", column, constant(stride)))
    return wiring.expand(total, shape)
