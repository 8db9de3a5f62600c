"""Linear layers with int8 weights, whose inputs are quantized at each call, and those with float16 weights.

A weight is symmetric, with a scale for each output. An input has a scale and a zero point for each row, so no row's
result depends on another. The sums are exact and the rest is rounded op by op, so every processor gives the same bits.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.acceleration import WORK_OF_A_CALL
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.linear import linear
from rushlight._ops.pointwise.selection import select
from rushlight._ops.shape.padding import constant_pad
from rushlight._ops.shape.views import with_shape

QUAD, PANEL, GROUP = 4, 16, 64
"""A packed weight has four neighbouring terms of 16 outputs in each cache line, and its outputs come 64 at a time.

Saved models hold this layout, which is the same on every processor.
"""
DEEPEST = 1 << 16
"""The most terms whose sum always fits an int32. A longer row is multiplied in chunks."""

_STEPS = 254.99  # between a row's extremes: under 255, so that rounding both outwards still fits a byte
_TINY = 2.0**-126


def packed_shape(outputs: int, inputs: int) -> Shape:
    """Chunks, panels, quads of terms, and the outputs and terms in a cache line."""
    outputs, inputs = max(outputs, 1), max(inputs, 1)
    chunks = math.ceil(inputs / DEEPEST)
    return chunks, math.ceil(outputs / GROUP) * GROUP // PANEL, math.ceil(inputs / (chunks * QUAD)), PANEL, QUAD


def quantize_weight(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The packed integers, each output's scale, and its integers' sum in each chunk."""
    chunks, panels, quads, _, _ = packed_shape(*weight.shape)
    outputs, inputs = weight.shape
    weight = weight.float()
    largest = weight.amax(1).maximum(-weight.amin(1)) if inputs else weight.new_zeros(outputs)
    scale = _finite_or_nan((largest / 127).clamp(min=_TINY))
    integers = (weight / scale[:, None]).round_().to(dtypes.int8)
    integers = _padded(integers, panels * PANEL, chunks * quads * QUAD)
    sums = integers[:outputs].view(outputs, chunks, quads * QUAD).sum(2, dtype=dtypes.int32).t()
    return integers.view(panels, PANEL, chunks, quads, QUAD).permute(2, 0, 3, 1, 4), scale, sums


def dequantize_weight(packed: Tensor, scale: Tensor, inputs: int) -> Tensor:
    """The (outputs, inputs) matrix that a packed weight stands for."""
    return packed.permute(1, 3, 0, 2, 4).flatten(2).flatten(0, 1)[: scale.shape[0], :inputs] * scale[:, None]


def _finite_or_nan(scale: Tensor) -> Tensor:
    """No integer stands for infinity, so all that would be multiplied by one becomes NaN."""
    return select(scale == math.inf, math.nan, scale)


def _padded(x: Tensor, *shape: int) -> Tensor:
    amounts = [each for size, old in zip(shape[::-1], x.shape[::-1], strict=True) for each in (0, size - old)]
    return x if x.shape == shape else constant_pad(x, amounts)


def _quantize_rows(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Bytes, steps and zero points, such that x is about (bytes - zero point) * step."""
    low, high = x.amin(1, keepdim=True).clamp(max=0), x.amax(1, keepdim=True).clamp(min=0)
    step = _finite_or_nan((high * (1 / _STEPS) - low * (1 / _STEPS)).clamp(min=_TINY))
    inverse = 1 / step
    zero = (-low * inverse).round().to(dtypes.int32)
    return ((x * inverse).round().to(dtypes.int32) + zero).to(dtypes.uint8), step, zero


def _infer_product(rows: Layout, step: Layout, zero: Layout, packed: Layout, *_: Layout) -> Layout:
    return layout((rows.shape[0], packed.shape[0] * PANEL), dtypes.float32)


@primitive(
    "_int8_product(Tensor rows, Tensor step, Tensor zero, Tensor packed, Tensor scale, Tensor sums, Tensor bias)"
    " -> Tensor",
    infer=_infer_product,
    is_exact=True,
    work=0,  # the layer around it is compiled whole
    known_as="a quantized Linear",
)
def int8_product(rows: Array, step: Array, zero: Array, packed: Array, scale: Array, sums: Array, bias: Array) -> Array:
    """((rows - zero) @ weight.T) * scale * step + bias, for one chunk of a packed weight."""
    weight = packed.view(np.int32).swapaxes(1, 2).copy().view(np.int8).reshape(len(scale), rows.shape[1])
    totals = np.einsum("mk,nk->mn", rows, weight, dtype=np.int32) - zero * sums
    result: Array = totals.astype(np.float32) * scale * step + bias
    return result


def _infer_linear(x: Layout, inputs: int, outputs: int) -> Layout:
    if not x.ndim or x.shape[-1] != inputs:
        raise ShapeError(f"expected an input (*, {inputs}), got {x.shape}")
    if not x.dtype.is_floating_point:
        raise DTypeError(f"expected a floating-point input, got {x.dtype}")
    return layout((*x.shape[:-1], outputs), x.dtype)


def _infer_int8(x: Layout, packed: Layout, scale: Layout, sums: Layout, bias: Layout | None, inputs: int) -> Layout:
    chunks, panels, quads, *line = packed.shape
    (outputs,) = scale.shape
    fits = line == [PANEL, QUAD] and panels * PANEL % GROUP == 0 and quads * QUAD <= DEEPEST
    fits = fits and outputs <= panels * PANEL and inputs <= chunks * quads * QUAD and sums.shape == (chunks, outputs)
    fits = fits and (packed.dtype, scale.dtype, sums.dtype) == (dtypes.int8, dtypes.float32, dtypes.int32)
    if not fits or (bias is not None and (bias.shape, bias.dtype) != (scale.shape, scale.dtype)):
        raise ShapeError("the buffers of a quantized layer do not have the shapes and dtypes that it gave them")
    return _infer_linear(x, inputs, outputs)


def _int8_work(x: Layout, packed: Layout, *_: Any) -> float:
    """Even the smallest layer is dozens of ops in NumPy."""
    return 48 * WORK_OF_A_CALL + 4 * packed.numel * (1 + math.prod(x.shape[:-1]))


@composite(
    "_int8_linear(Tensor input, Tensor packed, Tensor scale, Tensor sums, Tensor? bias, SymInt inputs) -> Tensor",
    infer=_infer_int8,
    vjp=lambda grad, packed, scale, inputs: (grad.float() @ dequantize_weight(packed, scale, inputs)).to(grad.dtype),
    is_exact=True,
    work=_int8_work,
    known_as="a quantized Linear",
)
def int8_linear(x: Tensor, packed: Tensor, scale: Tensor, sums: Tensor, bias: Tensor | None, inputs: int) -> Tensor:
    """`linear`, with the results of `quantize_weight`. The gradient passes straight through the input's rounding."""
    chunks, width, depth = packed.shape[0], packed.shape[1] * PANEL, packed.shape[2] * QUAD
    count, outputs = math.prod(x.shape[:-1]), scale.shape[0]
    rows = _padded(with_shape(x, (count, inputs)).float(), count, chunks * depth)
    scale, sums, nothing = _padded(scale, width), _padded(sums, chunks, width), scale.new_zeros(width)

    def product(chunk: int, addend: Tensor) -> Any:
        quantized = _quantize_rows(rows.narrow(1, chunk * depth, depth))
        return int8_product(*quantized, packed[chunk], scale, sums[chunk], addend)

    total: Tensor = product(0, nothing if bias is None else _padded(bias, width))
    for chunk in range(1, chunks):
        total = total + product(chunk, nothing)
    return total.narrow(1, 0, outputs).reshape(*x.shape[:-1], outputs).to(x.dtype).contiguous()


@composite(
    "_float16_linear(Tensor input, Tensor weight, Tensor? bias) -> Tensor",
    infer=lambda x, weight, bias: _infer_linear(x, weight.shape[1], weight.shape[0]),
    vjp=lambda grad, weight: (grad.float() @ weight.float()).to(grad.dtype),
    work=lambda x, weight, bias: weight.numel * (1 + math.prod(x.shape[:-1]) / 16),
    is_urgent=True,
    widens_halves=False,
    known_as="a quantized Linear",
)
def float16_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`linear` in float32, with a weight that is stored in float16."""
    result: Tensor = linear(x.float(), weight.float(), bias)
    return result.to(x.dtype)
