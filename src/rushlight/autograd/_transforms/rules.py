"""The rules of the primitives under each transform, by family. Views and pointwise ops need none."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from rushlight._core.layout import Shape
from rushlight._core.op import Function, KernelOp, Op
from rushlight._core.tensor import Tensor, map_tensors
from rushlight._ir import primitives
from rushlight._ir.primitives import filled, full, iota
from rushlight._ops import gather_scatter
from rushlight._ops.index import along, whole_slices
from rushlight._ops.linalg import matmul
from rushlight._ops.nn import convolution, quantized, sliding_windows
from rushlight._ops.nn.convolution_kernels import Sliding
from rushlight._ops.pointwise import arithmetic
from rushlight._ops.random import streams
from rushlight._ops.reduce import cumulative, extrema, norms, quantiles, reductions, sorting, variance
from rushlight._ops.shape import cat_split, copies, flip_repeat
from rushlight._ops.signal import fourier
from rushlight.autograd._transforms.batching import Batching
from rushlight.autograd._transforms.forward import Forward

Indices = tuple[Tensor, ...]


def _rule(transform: str, *ops: Op) -> Callable[[Function], Function]:
    """Give these ops a rule, which takes the op before what the level passes."""

    def declare(function: Function) -> Function:
        for op in ops:
            op.transform_rules[transform] = functools.partial(function, op)
        return function

    return declare


@_rule("vmap", copies.clone_as)
def _batched_clone(op: Op, level: Batching, x: Tensor, strides: Shape) -> Tensor:
    return op.apply((level.inner(x), (max(x.numel(), 1), *strides)))


@_rule("vmap", primitives.window)
def _batched_window(op: Op, level: Batching, base: Tensor, shape: Shape, strides: Shape, offset: int) -> Tensor:
    return op.apply((level.inner(base), (level.size, *shape), (base._layout.numel, *strides), offset))


@_rule("vmap", primitives.write)
def _batched_write(op: Op, level: Batching, base: Tensor, new: Tensor, strides: Shape, offset: int) -> Tensor:
    return op.apply((*level.stacked((base, new)), (base._layout.numel, *strides), offset))


@_rule("vmap", reductions._sum, reductions._prod, reductions._amax, reductions._amin, flip_repeat.flip)
@_rule("vmap", reductions._integer_sum)
def _over_dims(op: Op, level: Batching, x: Tensor, dims: Shape) -> Tensor:
    return op.apply((level.inner(x), tuple(dim % x.ndim + 1 for dim in dims if x.ndim)))


@_rule("vmap", reductions._mean, reductions._total, reductions._logsumexp)
def _batched_mean(op: Op, level: Batching, x: Tensor, dims: Shape, shape: Shape) -> Tensor:
    return op.apply((level.inner(x), tuple(dim + 1 for dim in dims), (level.size, *shape)))


@_rule(
    "vmap",
    cat_split._cat,
    cumulative._cumsum,
    cumulative._cumprod,
    sorting._ranking,
    extrema._arg_extreme,
    extrema._extreme,
)
@_rule("vmap", quantiles._place_of_rank, cumulative._record_holders, cumulative._logcumsumexp)
def _along_dim(op: Op, level: Batching, operands: Any, dim: int, *options: Any) -> Any:
    return op.apply((level.stacked(operands), dim + 1 if dim >= 0 else dim, *options))


@_rule("vmap", matmul._matmul)
def _batched_matmul(op: Op, level: Batching, a: Tensor, b: Tensor) -> Tensor:
    return level.inner(a) @ level.inner(b)


def _side_by_side(level: Batching, images: Tensor) -> Tensor:
    """The examples' channels one after another, so that each example is in groups of its own."""
    return level.stacked(images).transpose(0, 1).flatten(1, 2)


@_rule("vmap", convolution._conv, convolution._conv_transpose)
def _batched_conv(op: KernelOp, level: Batching, x: Tensor, weight: Tensor, bias: Any, *geometry: Any) -> Tensor:
    shape = op.result_layouts((x, weight, bias, *geometry)).shape
    if not level.size:
        return full((0, *shape), 0, x.dtype)
    if not level.varies(weight) and not level.varies(bias):
        images = op.apply((level.inner(x).flatten(0, 1), level.inner(weight), level.inner(bias), *geometry))
        return images.unflatten(0, (level.size, shape[0]))
    filters = [each if each is None else level.stacked(each).flatten(0, 1) for each in (weight, bias)]
    size, sliding = geometry
    images = op.apply((_side_by_side(level, x), *filters, size, sliding._replace(groups=sliding.groups * level.size)))
    return images.unflatten(1, (level.size, shape[1])).transpose(0, 1)


@_rule("vmap", convolution._conv_weight)
def _batched_conv_weight(op: Op, level: Batching, x: Tensor, output: Tensor, size: Shape, sliding: Sliding) -> Tensor:
    if not level.size:
        return full((0, output.shape[1], x.shape[1] // sliding.groups, *size), 0, x.dtype)
    sliding = sliding._replace(groups=sliding.groups * level.size)
    filters = op.apply((_side_by_side(level, x), _side_by_side(level, output), size, sliding))
    return filters.unflatten(0, (level.size, output.shape[1]))


def _with_example_index(level: Batching, indices: Indices) -> Indices:
    stacked = level.stacked(indices)
    examples = iota(level.size).to(stacked[0].device)
    return examples.view(level.size, *[1] * indices[0].ndim).expand(stacked[0].shape), *stacked


@_rule("vmap", gather_scatter._gather)
def _batched_gather(op: Op, level: Batching, source: Tensor, indices: Indices) -> Tensor:
    places = _with_example_index(level, indices) if level.varies(source) else level.stacked(indices)
    return op.apply((level.inner(source), places))


@_rule("vmap", gather_scatter._scatter)
def _batched_scatter(op: Op, level: Batching, base: Tensor, indices: Indices, updates: Tensor, adds: bool) -> Tensor:
    return op.apply((level.stacked(base), _with_example_index(level, indices), level.stacked(updates), adds))


@_rule("vmap", quantized.int8_linear)
def _batched_rows(op: Op, level: Batching, x: Tensor, *layer: Any) -> Any:
    """It stays one op, since its decomposition has no derivative."""
    if any(map(level.varies, layer)):
        return level._one_by_one(op.apply, (x, *layer))
    return op.apply(level.inner((x, *layer)))


@_rule("draw", streams.twister, streams._box_muller_pairs)
def _drawn_in_turn(op: Op, level: Batching, *args: Any) -> Any:
    """Each example takes its own stretch of the stream. The count comes last, and so do the samples."""
    *state, samples = op.apply((*level.inner(args[:-1]), args[-1] * level.size))
    return *level.invariant(tuple(state)), level.batched(samples.view(level.size, args[-1]))


@_rule("draw", streams._trials)
def _trials_in_turn(op: Op, level: Batching, state: Tensor, shape: Shape, strides: Shape, limit: Tensor) -> Any:
    batch = (level.size, *shape), (max(math.prod(shape), 1), *strides)
    state, outcomes = op.apply((level.inner(state), *batch, level.inner(limit)))
    return level.invariant(state), level.batched(outcomes)


@_rule(
    "jvp",
    primitives.cast,
    copies.clone_as,
    reductions._sum,
    reductions._mean,
    reductions._total,
    cumulative._cumsum,
    cat_split._cat,
    cat_split._stack,
    flip_repeat.flip,
    along._gather_along,
    along.scatter_along,
    whole_slices.take_slices,
    whole_slices.put_slices,
    gather_scatter._gather,
    gather_scatter._scatter,
)
@_rule("jvp", fourier._fft, fourier._rfft, fourier._irfft)
def _linear(op: Op, level: Forward, result: Any, *args: Any) -> Any:
    return op.apply(level.tangent(args))


@_rule("jvp", matmul._matmul, convolution._conv_weight)
def _bilinear(op: Op, level: Forward, result: Tensor, a: Tensor, b: Tensor, *options: Any) -> Tensor:
    parts = [op.apply((level.tangent(a), level.inner(b), *options))] if level.varies(a) else []
    parts += [op.apply((level.inner(a), level.tangent(b), *options))] if level.varies(b) else []
    return sum(parts[1:], parts[0])


@_rule("jvp", convolution._conv, convolution._conv_transpose)
def _biased(op: Op, level: Forward, result: Tensor, x: Tensor, weight: Tensor, bias: Any, *geometry: Any) -> Tensor:
    parts = [level.tangent(bias)[:, None, None]] if level.varies(bias) else []
    if level.varies(x) or level.varies(weight):
        parts.append(_bilinear(op, level, result, x, weight, None, *geometry))
    return sum(parts[1:], parts[0])


@_rule(
    "jvp",
    reductions._prod,
    reductions._amax,
    reductions._amin,
    extrema._extreme,
    extrema._overall_extreme,
    variance._spread,
    norms._norm,
)
def _reduction(op: Op, level: Forward, result: Any, x: Tensor, *options: Any) -> Any:
    """Each element feeds one result, so the gradient for ones is the whole Jacobian. A second result is indices."""
    (rule,), several = op.rules, type(result) is tuple
    ones = map_tensors(lambda each: filled(each._layout, 1), result)
    partials = rule(ones, [level.inner(x), *options, result, [True]])
    tangent = (partials * level.tangent(x)).sum_to_size((result[0] if several else result).shape)
    return (tangent, None) if several else tangent


@_rule("jvp", reductions._logsumexp)
def _softly_weighted(op: Op, level: Forward, result: Tensor, x: Tensor, dims: Shape, shape: Shape) -> Tensor:
    shares = reductions._logsumexp_vjp(filled(result._layout, 1), level.inner(x), result, dims)
    return reductions._total.apply((shares * level.tangent(x), dims, shape))


@_rule("jvp", sliding_windows._window_choice)
def _chosen(op: Op, level: Forward, result: Tensor, x: Tensor, best: Tensor, places: Tensor, grid: Any) -> Tensor:
    return sliding_windows.window_sum.apply((level.tangent(x), level.inner(places), grid))


@_rule("jvp", quantized.int8_linear)
def _straight_through(op: Op, level: Forward, result: Tensor, x: Tensor, *layer: Any) -> Tensor:
    """As its gradient does, a tangent passes the rounding of the input."""
    packed, scale, _, _, inputs = level.inner(layer)
    return level.tangent(x).float() @ quantized.dequantize_weight(packed, scale, inputs).t()


@_rule("jvp", arithmetic.absolute)
def _radial(op: Op, level: Forward, result: Tensor, z: Tensor) -> Tensor:
    """Only the part of a complex tangent that points away from zero changes the magnitude."""
    return (level.tangent(z) * level.inner(z).sgn().conj()).real
