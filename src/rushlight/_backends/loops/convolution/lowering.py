"""Lowering convolutions. Their images have the channels last in memory, whatever the order of the axes in the graph.

Each result is a sum of its own terms alone. Winograd's method and Fourier transforms need fewer products, but mix the
terms, so that a pixel under a weight of zero changes the result and a sum of zeros leaves a residue of either sign.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.convolution.contraction import Contract
from rushlight._backends.loops.convolution.geometry import Convolution, Line
from rushlight._backends.loops.convolution.passes import (
    FEW_COLUMNS,
    image_code,
    plan_images,
    plan_weight,
)
from rushlight._backends.loops.expressions import Buffer, Expr, cast, constant, dense, load
from rushlight._backends.loops.extents import is_empty
from rushlight._backends.loops.matmul.lowering import as_halves
from rushlight._backends.loops.matmul.routines import BatchSplit, Halves, Panels, SizedRoutine, divide_up, pack_routine
from rushlight._backends.loops.matmul.tiling import BLOCK_DEPTH
from rushlight._backends.loops.orders import Order, laid_out, row_major
from rushlight._backends.loops.reductions import reduce
from rushlight._backends.loops.stages import Call, Operand, Store
from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._core.op import KernelOp
from rushlight._core.sizes import maximum
from rushlight._ir.graph import Value
from rushlight._ops.nn.convolution import _conv, _conv_transpose, _conv_weight
from rushlight._ops.nn.convolution_kernels import Sliding
from rushlight._ops.pointwise.arithmetic import add

CHANNELS_LAST = (0, 2, 3, 1)
FEW_CHANNELS = 3
"""With fewer channels than this in a group, a tile of the weight needs the rows of several taps."""
FEW_TAPS = 4
"""Fewer taps than this do not fill the vectors that transpose them."""


def _lower_images(
    transposed: bool, block: Block, x: Value, weight: Value, bias: Value | None, size: Shape, sliding: Sliding
) -> Expr:
    shape = (x.shape[0], weight.shape[1] * sliding.groups if transposed else weight.shape[0], *size)
    if is_empty((*x.shape, *weight.shape)):
        return load(dense(block.whole(bias), shape, 0, (0, 1, 0, 0))) if bias else constant(0, x.dtype)
    inputs, outputs = (shape, x.shape) if transposed else (x.shape, shape)
    conv = _convolution(x.dtype, inputs, outputs, weight.shape[2:], sliding)
    source, result = _operand(block, x, CHANNELS_LAST), block.allocate(conv.dtype, math.prod(shape))
    addends = [_operand(block, bias)] if bias else []
    filters, halves = _filters(block, conv, weight, transposed)
    planned = plan_images(conv, transposed, bool(addends), halves, block.machine)
    a, c = Operand(source, 0, False, planned.by_images), Operand(result, 0, True, planned.by_images)
    b, *others = (Operand(each, 0, False, False) for each in (filters, *addends))
    block.schedule.append(Call(planned.routine, [a, b, c, *others]))
    return cast(load(laid_out(result, shape, CHANNELS_LAST)), x.dtype)


def _lower_weight(block: Block, x: Value, output: Value, kernel: Shape, sliding: Sliding) -> Expr:
    if is_empty((*x.shape, *output.shape)):
        return constant(0, x.dtype)
    conv = _convolution(x.dtype, x.shape, output.shape, kernel, sliding)
    images, outputs = (_operand(block, each, CHANNELS_LAST) for each in (x, output))
    shape, mirror = (output.shape[1], conv.channels, *kernel), conv.mirrored()
    if mirror is None or conv.groups > 1 or not conv.filters <= FEW_COLUMNS < conv.channels:
        return cast(load(dense(_weight(block, conv, images, outputs), shape)), x.dtype)
    # Vectors lie along the filters, and the mirror image has more of them.
    strides = conv.taps, conv.filters * conv.taps, -kernel[1], -1
    reversed_taps = load(dense(_weight(block, mirror, outputs, images), shape, conv.taps - 1, strides))
    return load(block.evaluate(cast(reversed_taps, x.dtype), shape, order=row_major(shape)))


def _weight(block: Block, conv: Convolution, images: Buffer, outputs: Buffer) -> Buffer:
    filters, length = conv.groups * conv.filters, conv.channels * conv.taps
    sums = _partial_sums(block, conv, images, outputs)
    shape = sums.size // (length * filters), length * filters
    total = reduce(block, load(dense(sums, shape)), shape, (0,), add)
    sums = (total.access or block.evaluate(total, (1, shape[1]))).buffer
    width = min(length, BLOCK_DEPTH)
    split, target = BatchSplit((), 0, divide_up(length, width), in_parts=True), Panels((), length, 1, width, width)
    transpose = pack_routine(
        conv.dtype, block.machine.lanes(conv.dtype), split, (filters, length), (1, filters), target
    )
    return _rearranged(block, transpose, sums, sums.size)


def _partial_sums(block: Block, conv: Convolution, images: Buffer, output: Buffer) -> Buffer:
    """Arrays [channel, tap down, tap across, filter] that add up to the weight."""
    paddings = [line.padding for line in conv.lines]
    if conv.channels < FEW_CHANNELS and min(paddings) >= 0 and any(paddings):
        conv, images = _padded(block, conv, images)
    planned = plan_weight(conv, block.machine)
    sums = block.allocate(conv.dtype, planned.partials * conv.weight_size)
    read = [Operand(each, 0, False, planned.by_images) for each in (images, output)]
    block.schedule.append(Call(planned.routine, [*read, Operand(sums, 0, True, False)]))
    return sums


def _convolution(dtype: DType, x: Shape, output: Shape, kernel: Shape, sliding: Sliding) -> Convolution:
    """All but the number of images and their size is fixed, by a guard if it could vary."""
    taps, stride, padding, dilation = (map(int, each) for each in (kernel, *sliding[:3]))
    down, across = map(Line, x[2:], taps, output[2:], stride, padding, dilation)
    groups = int(sliding.groups)
    return Convolution(_summed_in(dtype), x[0], groups, int(x[1]) // groups, int(output[1]) // groups, (down, across))


def _summed_in(dtype: DType) -> DType:
    return dtypes.computed_in(dtype) if dtype.is_floating_point else dtypes.int64


def _operand(block: Block, value: Value, order: Order | None = None) -> Buffer:
    dtype, order = _summed_in(value.dtype), order or row_major(value.shape)
    if dtype is value.dtype:
        return block.in_order(value, order).buffer
    return block.evaluate(cast(block.values[value], dtype), value.shape, order=order).buffer


def _rearranged(block: Block, routine: SizedRoutine, source: Buffer, size: int, start: int = 0) -> Buffer:
    """What a routine makes of a buffer, from the element at `start`. It runs once, however often it is asked for."""
    if (routine, source) not in block.computed:
        target = block.computed[routine, source] = block.allocate(source.dtype, size)
        block.schedule.append(Call(routine, [Operand(source, 0, False, False), Operand(target, start, True, False)]))
    return block.computed[routine, source]


def _filters(block: Block, conv: Convolution, weight: Value, transposed: bool) -> tuple[Buffer, Halves | None]:
    """The weight as `plan_images` takes it, and what it holds if that must be widened."""
    code = image_code(conv, transposed, block.machine)
    if not code.streams:
        return _packed(block, conv, code, _operand(block, weight), transposed), None
    access, halves = as_halves(block, weight) or (None, None)
    if access and access == dense(access.buffer, weight.shape):
        return access.buffer, halves
    return _operand(block, weight), None


def _packed(block: Block, conv: Convolution, code: Contract, weight: Buffer, transposed: bool) -> Buffer:
    tile, taps, groups = code.tiles[0], conv.taps, 1 if conv.depthwise else conv.groups
    # Each with its step in the weight.
    reads, makes = ((conv.channels, taps), (conv.filters, conv.channels * taps))[:: -1 if transposed else 1]
    if (count := code.interleaved) > 1:
        shape = groups, taps, reads[0] // count, makes[0], count
        strides = reads[0] * makes[0] * taps, -1 if transposed else 1, reads[1] * count, makes[1], reads[1]
        gathered = load(dense(weight, shape, taps - 1 if transposed else 0, strides))
        return block.evaluate(gathered, shape, order=row_major(shape)).buffer
    columns = (conv.groups, taps) if conv.depthwise else makes
    width, tap_size = tile.width, reads[0] * tile.width
    group_size = divide_up(columns[0], tile.width) * tile.width * taps * reads[0]
    # The copy is of a batch of matrices. Each axis has its size, and its steps in the weight and in the copy.
    by_tap = taps, 1, -tap_size if transposed else tap_size
    axes = [*[(*reads, width), by_tap][:: -1 if taps < FEW_TAPS else 1], (*columns, 1)]
    if not transposed and columns[0] % width == 0:  # panel by panel, so that a few filters are each read in order
        axes = [(columns[0] // width, width * columns[1], taps * tap_size), *axes[:2], (width, columns[1], 1)]
    sizes, steps, packed_steps = zip((groups, reads[0] * columns[0] * taps, group_size), *axes, strict=True)
    target = Panels(packed_steps[:-2], packed_steps[-2], 1, width, taps * tap_size, padded=True)
    split = BatchSplit(sizes[:-2], len(sizes) - 2, divide_up(sizes[-1], width), in_parts=False)
    pack = pack_routine(conv.dtype, tile.lanes, split, (sizes[-2], sizes[-1]), steps, target)
    return _rearranged(block, pack, weight, groups * group_size, (taps - 1) * tap_size if transposed else 0)


def _padded(block: Block, conv: Convolution, images: Buffer) -> tuple[Convolution, Buffer]:
    """The same convolution on a copy of the input that has its zeros, so that all taps have the same terms."""

    def whole(line: Line) -> Line:
        reach = (line.outputs - 1) * line.stride + (line.taps - 1) * line.dilation + 1
        return line._replace(inputs=maximum(line.padding + line.inputs, reach), padding=0)

    padded = conv._replace(lines=(whole(conv.lines[0]), whole(conv.lines[1])))
    inner, outer = (
        (conv.images, *(line.inputs for line in each.lines), conv.groups * conv.channels) for each in (conv, padded)
    )
    copy = block.allocate(conv.dtype, math.prod(outer))
    block.overlay(outer, Store(dense(copy, outer), constant(0, conv.dtype)))
    strides = dense(copy, outer).strides
    corner = sum(line.padding * stride for line, stride in zip(conv.lines, strides[1:3], strict=True))
    block.overlay(inner, Store(dense(copy, inner, corner, strides), load(dense(images, inner))))
    return padded, copy


RULES: dict[KernelOp, Callable[..., Expr]] = {
    _conv: functools.partial(_lower_images, False),
    _conv_transpose: functools.partial(_lower_images, True),
    _conv_weight: _lower_weight,
}
