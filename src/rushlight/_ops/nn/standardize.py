"""The primitives behind the normalization layers, whose public ops are in `normalization.py`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.backward_ops import Gradients, Needs, gradient, gradients
from rushlight._ops.checks import check_floating
from rushlight._ops.operands import Operand, in_dtype, widened
from rushlight._ops.reduce.reductions import _sum, count_along, mean_along, sum_of_products
from rushlight._ops.reduce.variance import array_moments, average, tensor_moments
from rushlight._ops.shape.views import with_shape


class Axes(NamedTuple):
    """Where one kind of layer takes its statistics and applies its parameters."""

    grouped: Shape  # the input's shape, with the channels split if they are in groups
    dims: Shape  # of that shape, which the statistics are taken over
    parameters: Shape  # the shape in which the weight and the bias broadcast to the input
    shared: Shape  # the dimensions of the input that they are repeated along


@functools.lru_cache(maxsize=256)
def axes_of(shape: Shape, kind: str, count: int) -> Axes:
    """`count` is the number of dimensions that "layer" and "rms" standardize, and the number of groups of "group"."""
    ndim = len(shape)
    if kind in ("layer", "rms"):
        return Axes(shape, tuple(range(ndim - count, ndim)), shape[-count:], tuple(range(ndim - count)))
    grouped = (shape[0], count, shape[1] // count, *shape[2:]) if kind == "group" else shape
    dims = (*([0] if kind == "batch" else []), *range(2, len(grouped)))
    return Axes(grouped, dims, (shape[1], *[1] * (ndim - 2)), (0, *range(2, ndim)))


def _parameter_shape(shape: Shape, kind: str, count: int) -> Shape:
    return shape[-count:] if kind in ("layer", "rms") else shape[1:2]


def _check_parameters(x: Layout, shape: Shape, **parameters: Layout | None) -> None:
    """Each must have `shape`, and the input's dtype or the one that it is computed in."""
    check_floating(x.dtype)
    for name, each in parameters.items():
        if each is not None and each.shape != shape:
            raise ShapeError(f"{name} must have shape {shape}, got {each.shape}")
        if each is not None and each.dtype not in (x.dtype, dtypes.computed_in(x.dtype)):
            raise DTypeError(f"the input and {name} must have the same dtype, got {x.dtype} and {each.dtype}")


def _infer(x: Layout, weight: Layout | None, bias: Layout | None, kind: str, count: int, eps: float) -> Layout:
    _check_parameters(x, _parameter_shape(x.shape, kind, count), weight=weight, bias=bias)
    return x.packed()


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape) -> Tensor:
    if weight is not None:
        x = x * with_shape(weight, shape)
    return x if bias is None else x + with_shape(bias, shape)


def _affine_in_place(x: Array, weight: Array | None, bias: Array | None, shape: Shape) -> Array:
    if weight is not None:
        x *= weight.reshape(shape)
    if bias is not None:
        x += bias.reshape(shape)
    return x


def _standard(x: Tensor, axes: Axes, kind: str, eps: float) -> tuple[Tensor, Tensor]:
    """The input in its groups, standardized, and the factors that did so."""
    x = with_shape(x, axes.grouped)
    deviations, variance = (x, average(x * x, axes.dims)) if kind == "rms" else tensor_moments(x, axes.dims)[1:]
    scale = in_dtype((variance + eps).rsqrt(), x.dtype)
    return deviations * scale, scale


def _mean_of_products(x: Array, y: Array, dims: Shape) -> Array:
    return sum_of_products(x, y, dims) / count_along(x.shape, dims)


def _standard_array(x: Array, axes: Axes, kind: str, eps: float) -> tuple[Array, Array]:
    """`_standard` of an array, in fresh memory."""
    x, dims = x.reshape(axes.grouped), axes.dims
    standard, variance = (x.copy("K"), _mean_of_products(x, x, dims)) if kind == "rms" else array_moments(x, dims)[1:]
    scale = x.dtype.type(1.0 / np.sqrt(variance + eps))
    standard *= scale
    return standard, scale


@primitive(
    "_standardize(Tensor self, Tensor? weight, Tensor? bias, str kind, int count, float eps) -> Tensor",
    infer=_infer,
    work=6,
)
def standardize(x: Array, weight: Array | None, bias: Array | None, kind: str, count: int, eps: float) -> Array:
    """(x - mean) / sqrt(variance + eps) * weight + bias. For "rms" the mean is taken to be zero. See `axes_of`."""
    axes = axes_of(x.shape, kind, count)
    return _affine_in_place(_standard_array(x, axes, kind, eps)[0].reshape(x.shape), weight, bias, axes.parameters)


@standardize.decomposes
def _standardize(x: Tensor, weight: Tensor | None, bias: Tensor | None, kind: str, count: int, eps: float) -> Tensor:
    axes = axes_of(x._layout.shape, kind, count)
    return _affine(with_shape(_standard(x, axes, kind, eps)[0], x._layout.shape), weight, bias, axes.parameters)


@standardize.vjp("self", "weight", "bias")
def _standardize_vjp(
    grad: Tensor, self: Tensor, weight: Tensor | None, kind: str, count: int, eps: float, needs: Needs
) -> Gradients:
    """The result is computed again rather than saved, so that an in-place activation may follow."""
    return gradients(_standardize_backward, grad, self, weight, kind, count, eps, needs=needs)


def _infer_backward(grad: Layout, x: Layout, weight: Any, kind: str, count: int, eps: float, needs: Needs) -> Any:
    parameter = layout(_parameter_shape(x.shape, kind, count), dtypes.computed_in(x.dtype))
    return (x.packed(),) * needs[0] + (parameter,) * sum(needs[1:])


@primitive(
    "_standardize_backward(Tensor grad, Tensor self, Tensor? weight, str kind, int count, float eps, bool[] needs) "
    "-> Tensor[]",
    infer=_infer_backward,
    work=10,
)
def _standardize_backward(
    grad: Array, x: Array, weight: Array | None, kind: str, count: int, eps: float, needs: Needs
) -> tuple[Array, ...]:
    axes, found = axes_of(x.shape, kind, count), []
    standard, scale = _standard_array(x, axes, kind, eps)
    if needs[1]:
        found.append(sum_of_products(grad, standard.reshape(x.shape), axes.shared))
    if needs[2]:
        found.append(_sum.kernel(grad, axes.shared))
    found = [each.reshape(_parameter_shape(x.shape, kind, count)) for each in found]
    if not needs[0]:
        return tuple(found)
    grad = (grad if weight is None else grad * weight.reshape(axes.parameters)).reshape(axes.grouped)
    slope = standard
    slope *= -_mean_of_products(grad, standard, axes.dims)
    slope += grad
    if kind != "rms":
        slope -= mean_along(grad, axes.dims)
    slope *= scale
    return slope.reshape(x.shape), *found


@_standardize_backward.decomposes
def _standardize_backward_in_ops(
    grad: Tensor, x: Tensor, weight: Tensor | None, kind: str, count: int, eps: float, needs: Needs
) -> tuple[Tensor, ...]:
    shape = x._layout.shape
    axes, found = axes_of(shape, kind, count), []
    standard, scale = _standard(x, axes, kind, eps)
    if needs[1]:
        found.append(_sum(grad * with_shape(standard, shape), axes.shared))
    if needs[2]:
        found.append(_sum(grad, axes.shared))
    found = [with_shape(each, _parameter_shape(shape, kind, count)) for each in found]
    if not needs[0]:
        return tuple(found)
    grad = with_shape(_affine(grad, weight, None, axes.parameters), axes.grouped)
    across = grad - standard * average(grad * standard, axes.dims)
    return with_shape((across if kind == "rms" else across - average(grad, axes.dims)) * scale, shape), *found


def _infer_running(x: Layout, mean: Layout, var: Layout, *_: Any) -> tuple[Layout, Layout]:
    _check_parameters(x, x.shape[1:2], running_mean=mean, running_var=var)
    return layout(mean.shape, mean.dtype), layout(var.shape, var.dtype)


@primitive(
    "_running_moments(Tensor self, Tensor mean, Tensor var, str kind, float momentum) -> (Tensor, Tensor)",
    infer=_infer_running,
)
def running_moments(x: Array, mean: Array, var: Array, kind: str, momentum: float) -> tuple[Array, Array]:
    """The running statistics of a "batch" or "instance" layer after this input. They have no gradient."""
    dims = axes_of(x.shape, kind, 0).dims
    (means, _, variances), count = array_moments(x, dims), count_along(x.shape, dims)
    means, variances = [mean_along(np.array(each, x.dtype, ndmin=1), (0,)).ravel() for each in (means, variances)]
    variances *= count / (count - 1)
    return mean * (1 - momentum) + means * momentum, var * (1 - momentum) + variances * momentum


@running_moments.decomposes
def moved_moments(x: Tensor, mean: Tensor, var: Tensor, kind: str, momentum: Operand) -> tuple[Tensor, Tensor]:
    dims = axes_of(x._layout.shape, kind, 0).dims
    (means, _, variances), count = tensor_moments(x, dims), count_along(x._layout.shape, dims)
    variances = in_dtype(variances * count / (count - 1), x.dtype)
    means, variances = [each.flatten() if kind == "batch" else each.mean(0).flatten() for each in (means, variances)]
    return mean * (1 - momentum) + means * momentum, var * (1 - momentum) + variances * momentum


def _infer_by(x: Layout, mean: Layout, var: Layout, weight: Layout | None, bias: Layout | None, _: float) -> Any:
    _check_parameters(x, x.shape[1:2], running_mean=mean, running_var=var, weight=weight, bias=bias)
    return x.packed()


@primitive(
    "_standardize_by(Tensor self, Tensor mean, Tensor var, Tensor? weight, Tensor? bias, float eps) -> Tensor",
    infer=_infer_by,
)
def standardize_by(x: Array, mean: Array, var: Array, weight: Array | None, bias: Array | None, eps: float) -> Array:
    """`standardize` of (N, C, *) by given statistics of each channel."""
    shape = axes_of(x.shape, "batch", 0).parameters
    standard = x - mean.reshape(shape)
    standard *= (1 / np.sqrt(var + eps)).reshape(shape)
    return _affine_in_place(standard, weight, bias, shape)


@standardize_by.decomposes
def _standardize_by(x: Tensor, mean: Tensor, var: Tensor, weight: Any, bias: Any, eps: float) -> Tensor:
    shape = axes_of(x._layout.shape, "batch", 0).parameters
    return _affine((x - with_shape(mean, shape)) * with_shape((var + eps).rsqrt(), shape), weight, bias, shape)


@standardize_by.vjp("self")
def _standardize_by_vjp(grad: Tensor, var: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    return standardize_by.apply((grad, var.new_zeros(var.shape), var, weight, None, eps))


@standardize_by.vjp("weight")
def _standardize_by_weight_vjp(grad: Tensor, self: Tensor, mean: Tensor, var: Tensor, eps: float) -> Tensor:
    return gradient(_channel_products, grad, self, mean) * (widened(var) + eps).rsqrt()


@primitive(
    "_channel_products(Tensor grad, Tensor self, Tensor mean) -> Tensor",
    infer=lambda grad, x, mean: layout(mean.shape, dtypes.computed_in(x.dtype)),
)
def _channel_products(grad: Array, x: Array, mean: Array) -> Array:
    """The sum for each channel of `grad` times the distance from the mean."""
    axes = axes_of(x.shape, "batch", 0)
    return sum_of_products(grad, x - mean.reshape(axes.parameters), axes.shared).ravel()


@_channel_products.decomposes
def _channel_products_in_ops(grad: Tensor, x: Tensor, mean: Tensor) -> Tensor:
    axes = axes_of(x._layout.shape, "batch", 0)
    return (grad * (x - with_shape(mean, axes.parameters))).sum(axes.shared)


standardize_by.vjp("bias")(lambda grad: widened(grad).sum((0, *range(2, grad.ndim))))
