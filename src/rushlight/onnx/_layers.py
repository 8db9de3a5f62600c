"""The ONNX forms of layers. Some are one node of a graph, and others a pattern that ends in one."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Shape, layout
from rushlight._core.limits import finfo
from rushlight._core.op import Op
from rushlight._core.sizes import Dim, is_at_most, is_same, lower_bound, maximum, upper_bound
from rushlight._ir import primitives
from rushlight._ir.graph import Value
from rushlight._ops.nn import attention_weights, convolution, linear, quantized, sliding_windows, softmax, standardize
from rushlight._ops.nn.sliding_windows import Grid
from rushlight._ops.pointwise import arithmetic
from rushlight._ops.reduce import reductions
from rushlight.nn.modules import _rnn_scan
from rushlight.onnx._translation import Rule, Translation
from rushlight.onnx._wiring import NoForm, Wire, constant

# For each mode: ONNX's op, which of PyTorch's gates comes in each of its places, and its attributes.
_RECURRENCES: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "LSTM": ("LSTM", [0, 3, 1, 2], {}),
    "GRU": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", [0], {}),
    "RNN_RELU": ("RNN", [0], {"activations": ["Relu"]}),
}


def _require(condition: object) -> None:
    if not condition:
        raise NoForm


def _made_by(op: Op, value: Value) -> Arguments:
    if value.node is None or value.node.op is not op:
        raise NoForm
    return value.node.args


def _linear(to: Translation, result: Value, x: Value, weight: Value, bias: Value | None) -> Wire:
    _require(x.dtype.is_floating_point and len(weight.shape) == 2 and lower_bound(x.shape[-1]))
    if len(x.shape) == 2:
        return to.emit("Gemm", to.whole(x), to.whole(weight), *to.optional(bias), transB=1)
    product = to.emit("MatMul", to.whole(x), to.transpose(to.whole(weight), (1, 0)))
    return product if bias is None else to.emit("Add", product, to.compact(bias))


def _int8_product(to: Translation, result: Value, rows: Value, step: Value, zero: Value, *weight: Value) -> Wire:
    """The weight is made unsigned, since ONNX Runtime's product with signed bytes saturates on AVX2."""
    packed, scale, sums, bias = map(to.whole, weight)
    matrix = to.reshape(to.transpose(packed, (1, 3, 0, 2)), (rows.shape[1], result.shape[1]))
    unsigned = to.cast(to.each("Add", to.cast(matrix, dtypes.int32), constant(128, dtypes.int32)), dtypes.uint8)
    totals = to.emit("MatMulInteger", to.whole(rows), unsigned, None, constant(128, dtypes.uint8), gives=dtypes.int32)
    totals = to.cast(to.emit("Sub", totals, to.each("Mul", to.compact(zero), sums)), dtypes.float32)
    return to.emit("Add", to.emit("Mul", to.emit("Mul", totals, scale), to.compact(step)), bias)


def _conv(to: Translation, result: Value, x: Value, weight: Value, bias: Value | None, *geometry: Any) -> Wire:
    size, (stride, padding, dilation, groups) = geometry
    excess = _excess(x.shape[2:], size, weight.shape[2:], stride, padding, dilation)
    pads = [*padding, *map(maximum, padding, excess)]
    operands = to.whole(x), to.whole(weight), *to.optional(bias)
    return to.emit("Conv", *operands, **_sliding(weight.shape[2:], stride, pads), dilations=dilation, group=groups)


def _conv_transpose(
    to: Translation, result: Value, x: Value, weight: Value, bias: Value | None, *geometry: Any
) -> Wire:
    size, (stride, padding, dilation, groups) = geometry
    excess = _excess(size, x.shape[2:], weight.shape[2:], stride, padding, dilation)
    least = list(map(lower_bound, excess))  # where it varies, the result is made long enough for all and then cropped
    ends = list(map(max, padding, least))
    extra = [end - reached for end, reached in zip(ends, least, strict=True)]
    lengths = [wanted + own - low for wanted, own, low in zip(size, excess, least, strict=True)]
    operands, sliding = (to.whole(x), to.whole(weight)), _sliding(weight.shape[2:], stride, [*padding, *ends])
    whole = to.emit(
        "ConvTranspose",
        *operands,
        *to.optional(bias),
        **sliding,
        dilations=dilation,
        group=groups,
        output_padding=extra,
        gives=Wire(x.dtype, (*result.shape[:2], *lengths)),
    )
    return to.cropped(whole, result.shape)


def _excess(*per_axis: Shape) -> list[int]:
    """How far the last window ends beyond each axis."""
    return [
        (windows - 1) * stride + (taps - 1) * dilation + 1 - padding - length
        for length, windows, taps, stride, padding, dilation in zip(*per_axis, strict=True)
    ]


def _sliding(kernel: Any, strides: Any, pads: Any) -> dict[str, Any]:
    return {"kernel_shape": list(kernel), "strides": list(strides), "pads": list(pads)}


def _pool(op: str, to: Translation, result: Value, x: Wire, grid: Grid, **attributes: Any) -> Wire:
    assert x.shape is not None
    ends = [max(each.padding, upper_bound(each.excess)) for each in grid]
    _, _, taps, strides, padding, _ = zip(*grid, strict=True)
    _require(x.dtype.is_floating_point and all(map(is_at_most, [end + 1 for end in ends], taps)))
    # A last window that is not whole may need less padding at some sizes, where the most makes one window too many.
    spans = [each.length + each.padding + end - each.extent for each, end in zip(grid, ends, strict=True)]
    counts = tuple(span // stride + 1 for span, stride in zip(spans, strides, strict=True))
    leading = x.shape[:-2] if len(x.shape) == 4 else (1, math.prod(x.shape[:-2]))
    images, pooled = to.reshape(x, leading + x.shape[-2:]), Wire(x.dtype, leading + counts)
    pooled = to.emit(op, images, gives=pooled, **_sliding(taps, strides, [*padding, *ends]), **attributes)
    return to.reshape(to.cropped(pooled, leading + result.shape[-2:]), result.shape)


def _tiles(to: Translation, x: Value, grid: Grid) -> Wire:
    """With an axis for the rows and one for the columns of each window, if those vary in size and fill the plane."""
    _require(any(type(each.taps) is Dim for each in grid))
    for each in grid:
        is_even = is_same(each.taps, each.stride) or is_same(each.windows, 1)
        _require(is_even and is_same(each.length, each.windows * each.taps) and is_same(each.extent, each.taps))
        _require(is_same(each.padding, 0))
    return to.reshape(to.whole(x), (*x.shape[:-2], *(size for each in grid for size in (each.windows, each.taps))))


def _tile_max(to: Translation, result: Value, x: Value, grid: Grid) -> list[Wire]:
    assert result.node is not None
    places, axes = result.node.results[1], (len(x.shape) - 1, len(x.shape) + 1)
    _require(places not in to.used and x.dtype is dtypes.float32)
    tiles = _tiles(to, x, grid)
    best = to.keeping_nans(to.reduce("ReduceMax", tiles, axes), to.magnitude(tiles, axes))
    return [to.reshape(best, result.shape), Wire(places.dtype)]


def _tile_sum(to: Translation, result: Value, x: Value, places: Value | None, grid: Grid) -> Wire:
    _require(places is None and x.dtype.is_floating_point)
    total = to.reduce("ReduceSum", to.summable(_tiles(to, x, grid)), (len(x.shape) - 1, len(x.shape) + 1))
    return to.reshape(to.cast(total, x.dtype), result.shape)


def _max_pool(to: Translation, result: Value, x: Value, grid: Grid) -> list[Wire]:
    """Runtimes skip a NaN, and may give the lowest finite number for a window of -inf.

    The mean of |largest / x| finds both: it is NaN for the first, and 0 only for a window of infinities.
    """
    assert result.node is not None
    places, dilations = result.node.results[1], [each.dilation for each in grid]
    _require(places not in to.used and x.dtype.is_floating_point and (max(dilations) == 1 or to.opset >= 19))
    spacing = {"dilations": dilations} if max(dilations) > 1 else {}
    best = _pool("MaxPool", to, result, to.whole(x), grid, **spacing)
    largest = constant(finfo(x.dtype).max, x.dtype)
    inverses = to.each("Abs", to.cast(to.each("Div", largest, to.whole(x)), dtypes.float32))
    witness = _pool("AveragePool", to, result, inverses, grid, count_include_pad=1, **spacing)
    is_ordinary = to.each("Greater", witness, constant(0, dtypes.float32), dtype=dtypes.bool)
    special = to.each("Add", to.each("Add", best, best), to.cast(witness, x.dtype))  # twice the lowest is -inf
    return [to.each("Where", is_ordinary, best, special), Wire(places.dtype)]


def _pooled_mean(to: Translation, result: Value, x: Value, places: Value | None, grid: Grid) -> Wire:
    _require(places is None and all(each.dilation == 1 for each in grid))
    return _pool("AveragePool", to, result, to.whole(x), grid, count_include_pad=1)


def _pooled_sum(to: Translation, result: Value, x: Value, places: Value | None, grid: Grid) -> Wire:
    return to.each("Mul", _pooled_mean(to, result, x, places, grid), constant(grid.taps, x.dtype))


def _is_filled_with(value: Value, size: int) -> bool:
    number = _made_by(primitives.full, value)[1]
    return number is size if Dim in (type(number), type(size)) else number == size


def _average_pool(to: Translation, result: Value, total: Value, count: Value) -> Wire:
    x, places, grid = _made_by(sliding_windows.window_sum, total)
    _require(_is_filled_with(count, grid.taps))
    return _pooled_mean(to, result, x, places, grid)


def _mean(to: Translation, result: Value, total: Value, count: Value) -> Wire:
    if total.node is not None and total.node.op is primitives.window:  # it may only drop the axes that were summed
        summed, shape, strides, _ = total.node.args
        _require(is_same(summed.type.numel, total.type.numel) and layout(shape, total.dtype, strides).contiguous)
        total = summed
    x, dims = _made_by(reductions._sum, total)
    _require(dims and x.shape and lower_bound(x.type.numel))
    _require(_is_filled_with(count, math.prod(x.shape[dim] for dim in dims)))
    return to.reshape(to.cast(to.reduce("ReduceMean", to.summable(to.whole(x)), dims), x.dtype), result.shape)


def _softmax(op: str, to: Translation, result: Value, x: Value, dims: Shape) -> Wire:
    """Before opset 13, the op takes all the axes from its `axis` on as one."""
    _require(len(dims) == 1 and x.shape and (to.opset >= 13 or dims[0] == len(x.shape) - 1))
    return to.emit(op, to.whole(x), axis=dims[0])


def _attention(to: Translation, result: Value, scores: Value, bias: Value | None, scale: float, causal: bool) -> Wire:
    (queries, keys), last = scores.shape[-2:], len(scores.shape) - 1
    zero, masked = constant(0, scores.dtype), constant(-math.inf, scores.dtype)
    logits = to.each("Mul", to.whole(scores), constant(scale, scores.dtype))
    if bias is not None:
        logits = to.each("Add", logits, to.compact(bias))
    if causal:
        is_later = to.each("Less", to.reshape(to.iota(queries), (queries, 1)), to.iota(keys), dtype=dtypes.bool)
        logits = to.each("Where", is_later, masked, logits)
    weights = to.each("Softmax", logits, axis=last)
    is_masked = to.cast(to.each("Equal", logits, masked, dtype=dtypes.bool), dtypes.float32)
    is_blind = to.cast(to.reduce("ReduceMin", is_masked, [last]), dtypes.bool)
    return to.each("Where", is_blind, zero, weights)


def _widened(to: Translation, *wires: Wire) -> list[Wire]:
    return [to.cast(each, dtypes.computed_in(each.dtype)) for each in wires]


def _layer_norm(to: Translation, result: Value, x: Value, weight: Value | None, bias: Value | None, *rest: Any) -> Wire:
    kind, count, eps = rest
    _require(kind == "layer")
    scale = to.expand(constant(1, x.dtype), x.shape[-count:]) if weight is None else to.whole(weight)
    operands = _widened(to, to.whole(x), scale, *to.optional(bias))
    return to.cast(to.each("LayerNormalization", *operands, axis=-count, epsilon=eps), x.dtype)


def _batch_norm(to: Translation, result: Value, x: Value, mean: Value, variance: Value, *rest: Any) -> Wire:
    weight, bias, eps = rest
    _require(weight is not None and bias is not None)
    # Runtimes multiply the mean by the weight, which turns an infinite one into NaN. An input's values are not known.
    _require(np.isfinite(to.known[weight]).all() if weight in to.known else to.compact(weight).name)
    operands = _widened(to, *map(to.whole, (x, weight, bias, mean, variance)))
    return to.cast(
        to.emit("BatchNormalization", *operands, gives=Wire(operands[0].dtype, x.shape), epsilon=eps), x.dtype
    )


def _recurrence(to: Translation, result: Value, fed: Value, recurrent: Value, *rest: Any) -> list[Wire]:
    """ONNX's layers take the sequence and both weights, so this reaches back through the product that made `fed`."""
    bias, projection, hidden, memory, live, mode, reverse, keeps = rest
    sequence, weight, fed_bias = _made_by(linear.linear, fed)
    _require(projection is None and not keeps and fed.dtype is dtypes.float32)
    _require(all(each is None or each in to.known for each in (weight, recurrent, fed_bias, bias)))
    (op, order, attributes), (steps, batch, products) = _RECURRENCES[mode], fed.shape

    def reordered(value: Value | None) -> Any:
        array = np.zeros(products) if value is None else to.known[value]
        return array.reshape(len(order), -1, *array.shape[1:])[order].reshape(1, *array.shape)

    weights = reordered(weight), reordered(recurrent), np.concatenate([reordered(fed_bias), reordered(bias)], 1)
    state = [to.reshape(each, (1, *hidden.shape)) for each in (to.whole(hidden), *to.optional(memory))]
    lengths = None
    if live is not None:  # which is true for the first steps of each sequence
        lengths = to.reshape(to.reduce("ReduceSum", to.cast(to.whole(live), dtypes.int32), [0]), (batch,))
    inputs = [to.whole(sequence), *(constant(each, fed.dtype) for each in weights), lengths, *state]
    width, direction = hidden.shape[1], "reverse" if reverse else "forward"
    outputs = [Wire(fed.dtype, (steps, 1, batch, width)), *(Wire(fed.dtype, (1, batch, width)) for _ in state)]
    hiddens, *last = to.several(op, inputs, outputs, hidden_size=width, direction=direction, **attributes)
    return [*(to.reshape(each, hidden.shape) for each in last), to.reshape(hiddens, (steps, batch, width))]


RULES: dict[Op, list[Rule]] = {
    linear.linear: [_linear],
    quantized.int8_product: [_int8_product],
    convolution._conv: [_conv],
    convolution._conv_transpose: [_conv_transpose],
    sliding_windows._window_max: [_tile_max, _max_pool],
    sliding_windows.window_sum: [_tile_sum, _pooled_sum],
    softmax.softmax_along: [functools.partial(_softmax, "Softmax")],
    softmax.log_softmax_along: [functools.partial(_softmax, "LogSoftmax")],
    attention_weights._attention_weights: [_attention],
    _rnn_scan._recurrence: [_recurrence],
    standardize.standardize: [_layer_norm],
    standardize.standardize_by: [_batch_norm],
    arithmetic.div: [_mean, _average_pool],
}
