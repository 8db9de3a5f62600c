"""Copies that transpose. A loop nest would gather their elements one by one, where `Pack` shuffles whole vectors."""

from __future__ import annotations

import math

from rushlight._backends.loops.extents import divides, exact_quotient
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.operands import FEW_MATRICES, plan_pack
from rushlight._backends.loops.matmul.routines import Panels, typical
from rushlight._backends.loops.stages import Call, Stage, operand
from rushlight._core import dtypes
from rushlight._core.sizes import is_same, upper_bound
from rushlight._ir.windows import coalesced

LEAST_ELEMENTS = 8192
"""A smaller copy may not repay the barrier that it can need."""
LEAST_SIDE = 8
PANEL_WIDTH = 64
_FLOATS = {4: dtypes.float32, 8: dtypes.float64}
"""By their size. Moving them changes no bit, so they stand for integers too."""


def as_transpose(stage: Stage, machine: Machine) -> Call | None:
    """None unless the stage is such a copy."""
    (target, value, combine, indirect), source = stage.stores[0], stage.stores[0].value.access
    if len(stage.stores) > 1 or combine or indirect or not source or not target:
        return None
    dtype = _FLOATS.get(value.dtype.itemsize)
    if dtype is None or value.dtype is not target.buffer.dtype or typical(math.prod(stage.shape)) < LEAST_ELEMENTS:
        return None
    *batch, (width, column_stride, step) = coalesced(zip(stage.shape, source.strides, target.strides, strict=True))
    down = next((at for at, (_, stride, _) in enumerate(batch) if is_same(stride, 1)), None)
    if down is None or not is_same(step, 1) or is_same(column_stride, 0) or source.buffer.root is target.buffer.root:
        return None
    height, _, row_stride = batch.pop(down)
    if min(typical(height), typical(width)) < LEAST_SIDE:
        return None
    is_tall = typical(math.prod(size for size, *_ in batch) * width) < FEW_MATRICES * PANEL_WIDTH <= typical(height)
    if is_tall and divides(FEW_MATRICES, height):  # threads could share too few panels
        height = exact_quotient(height, FEW_MATRICES)
        batch.append((FEW_MATRICES, height, height * row_stride))

    sizes, source_strides, target_strides = (tuple(axis[field] for axis in batch) for field in range(3))
    panel_width = min(upper_bound(width), PANEL_WIDTH)
    panels = Panels(target_strides, row_stride, 1, panel_width, panel_width)
    routine, uses = plan_pack(dtype, sizes, (height, width), (*source_strides, 1, column_stride), panels, machine)
    accesses = zip((source, target), uses, strict=True)
    operands = [operand(each.buffer, each.offset, use.written, routine.rows, use.row_stride) for each, use in accesses]
    return Call(routine, operands, origins=stage.origins)
