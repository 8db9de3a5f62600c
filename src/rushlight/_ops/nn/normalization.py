"""Layer, RMS, batch, group, instance and local response normalization."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import Shape
from rushlight._core.limits import finfo
from rushlight._core.operand_views import standing_for
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.pooling import avg_pool
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import Operand, in_dtype, widened
from rushlight._ops.reduce.reductions import count_along, mean_along, sum_of_products
from rushlight._ops.reduce.variance import array_moments, average, mean_and_variance, tensor_moments
from rushlight._ops.shape.copies import in_format_of
from rushlight._ops.shape.padding import pad
from rushlight._ops.shape.views import as_view


def _deviations(x: Tensor, dims: Shape, eps: float, centred: bool) -> tuple[Tensor, Tensor]:
    """The distances from the mean, or from zero, and the reciprocal of their root mean square."""
    deviations, variance = tensor_moments(x, dims)[1:] if centred else (x, average(x * x, dims))
    return deviations, in_dtype((variance + eps).rsqrt(), x.dtype)


def _mean_and_scale(x: Tensor, dims: Shape, eps: float) -> tuple[Tensor, Tensor]:
    """The mean and the reciprocal of the standard deviation."""
    mean, _, variance = tensor_moments(widened(x), dims)
    return in_dtype(mean, x.dtype), in_dtype((variance + eps).rsqrt(), x.dtype)


def _mean_of_products(x: Array, y: Array, dims: Shape) -> Array:
    return sum_of_products(x, y, dims) / count_along(x.shape, dims)


def _array_deviations(x: Array, dims: Shape, eps: float, centred: bool) -> tuple[Array, Array]:
    """`_deviations` of an array, in fresh memory."""
    deviations, variance = array_moments(x, dims)[1:] if centred else (x.copy("K"), _mean_of_products(x, x, dims))
    return deviations, (1 / np.sqrt(variance + eps)).astype(x.dtype)


@primitive("_standardize(Tensor self, int[] dims, float eps, bool centred) -> Tensor", infer=lambda x, *_: x.packed())
def _standardize(x: Array, dims: Shape, eps: float, centred: bool) -> Array:
    deviations, scale = _array_deviations(x, dims, eps, centred)
    deviations *= scale
    return deviations


@_standardize.decomposes
def _standardize_in_ops(x: Tensor, dims: Shape, eps: float, centred: bool) -> Tensor:
    deviations, scale = _deviations(x, dims, eps, centred)
    return deviations * scale


@_standardize.vjp("self")
def _standardize_vjp(grad: Tensor, self: Tensor, dims: Shape, eps: float, centred: bool) -> Tensor:
    """The result is computed again rather than saved, so that an in-place activation may follow."""
    deviations, scale = _deviations(self, dims, eps, centred)
    out = deviations * scale
    across = grad - out * average(grad * out, dims)
    return (across - average(grad, dims) if centred else across) * scale


@_standardize.vjp_kernel("self")
def _standardize_kernel(grad: Array, self: Array, dims: Shape, eps: float, centred: bool) -> Array:
    slope, scale = _array_deviations(self, dims, eps, centred)
    slope *= _mean_of_products(grad, slope, dims) * scale * -scale
    slope += grad
    if centred:
        slope -= mean_along(grad, dims)
    slope *= scale
    return slope


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        x = x * weight
    return x if bias is None else x + bias


def _check_parameters(x: Tensor, shape: Shape, **parameters: Tensor | None) -> None:
    """Each must have `shape`, and the input's dtype or the one that it is computed in."""
    for name, tensor in parameters.items():
        if tensor is not None and tensor.shape != shape:
            raise ShapeError(f"{name} must have shape {shape}, got {tuple(tensor.shape)}")
        if tensor is not None and tensor.dtype not in (x.dtype, dtypes.computed_in(x.dtype)):
            raise DTypeError(f"the input and {name} must have the same dtype, got {x.dtype} and {tensor.dtype}")


def _trailing_dims(x: Tensor, shape: Shape) -> Shape:
    if not shape or x.shape[-len(shape) :] != shape:
        raise ShapeError(f"the input's shape must end with normalized_shape, got {tuple(x.shape)} and {shape}")
    return tuple(range(x.ndim - len(shape), x.ndim))


@composite(
    "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-05) "
    "-> Tensor",
    module="nn",
)
def layer_norm(x: Tensor, shape: Shape, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions, which have `normalized_shape`."""
    dims = _trailing_dims(x, shape)
    _check_parameters(x, shape, weight=weight, bias=bias)
    return in_dtype(_affine(_standardize(widened(x.contiguous()), dims, eps, True), weight, bias), x.dtype)


@composite(
    "rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor",
    module="nn",
    also="top",
)
def rms_norm(x: Tensor, shape: Shape, weight: Tensor | None, eps: float | None) -> Tensor:
    """x / sqrt(mean(x²) + eps) * weight, over the last dimensions. By default `eps` is the machine epsilon."""
    dims, wide = _trailing_dims(x, shape), widened(x)
    if weight is not None and weight.shape != shape:
        raise ShapeError(f"weight must have shape {shape}, got {tuple(weight.shape)}")
    scaled = _standardize(wide, dims, finfo(wide.dtype).eps if eps is None else eps, False)
    return in_dtype(_affine(scaled, weight, None), x.dtype)


def _check_running(x: Tensor, mean: Tensor | None, var: Tensor | None, weight: Any, bias: Any) -> None:
    _check_parameters(x, (x.shape[1],), running_mean=mean, running_var=var, weight=weight, bias=bias)
    if (mean is None) != (var is None):
        raise ValueRangeError("running_mean and running_var must be given together")


def _track(running: Tensor, observed: Tensor, momentum: Operand) -> None:
    running = running.detach()
    running.copy_(widened(running) * (1 - momentum) + observed.flatten() * momentum)


@composite(
    "batch_norm(Tensor input, Tensor? running_mean, Tensor? running_var, Tensor? weight=None, Tensor? bias=None, "
    "bool training=False, Any momentum=0.1, float eps=1e-05) -> Tensor",
    module="nn",
)
def batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: Operand,
    eps: float,
) -> Tensor:
    """Standardize each channel of (N, C, *), then scale it by `weight` and shift it by `bias`.

    In training this is by the batch's own statistics, and the running ones move towards those by `momentum`, a number
    or a tensor with no dimensions. Otherwise it is by the running statistics.
    """
    if x.shape == (0,):
        return x.clone()
    if x.ndim < 2:
        raise ShapeError(f"expected an input of shape (N, C, *), got {tuple(x.shape)}")
    _check_running(x, running_mean, running_var, weight, bias)
    if eps < 0 or (training and eps == 0):
        raise ValueRangeError(f"eps must be positive, got {eps}")

    wide, dims = widened(x), (0, *range(2, x.ndim))
    if training:
        count = count_along(x.shape, dims)
        if count == 1:
            raise ValueRangeError(f"training needs more than one value for each channel, got shape {tuple(x.shape)}")
        if running_mean is not None and running_var is not None and count:
            mean, variance = mean_and_variance(wide.detach(), dims)
            _track(running_mean, mean, momentum)
            _track(running_var, variance * (count / (count - 1)), momentum)
        standard = _standardize(wide, dims, eps, True)
    elif running_mean is None or running_var is None:
        raise DomainError("running_mean and running_var are needed unless training=True")
    else:
        standard = (wide - _by_channel(running_mean, x.ndim)) * _by_channel(
            (widened(running_var) + eps).rsqrt(), x.ndim
        )
    return in_dtype(_affine(standard, _scales(weight, x.ndim), _by_channel(bias, x.ndim)), x.dtype)


def _by_channel(vector: Tensor | None, ndim: int) -> Any:
    return vector if vector is None or ndim == 2 else vector.view(len(vector), *[1] * (ndim - 2))


def _scales(weight: Tensor | None, ndim: int) -> Tensor | None:
    return weight if weight is None or ndim == 2 else standing_for(weight, _by_channel(weight, ndim))


@composite(
    "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-05) -> Tensor",
    module="nn",
)
def group_norm(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    """Standardize each group of channels in each sample of (N, C, *), then scale and shift each channel."""
    if x.ndim >= 2 and x.numel() == groups and len(x) == 1:
        raise ValueRangeError(f"expected more than one value for each group, got shape {tuple(x.shape)}")
    return _group_norm(x, groups, weight, bias, eps)


def _group_norm(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    if x.ndim < 2 or groups < 1 or x.shape[1] % groups:
        raise ShapeError(f"expected (N, C, *) with channels for {groups} equal groups, got {tuple(x.shape)}")
    _check_parameters(x, (x.shape[1],), weight=weight, bias=bias)
    grouped = widened(x).unflatten(1, (groups, x.shape[1] // groups))
    standard = _standardize(grouped, tuple(range(2, grouped.ndim)), eps, True).flatten(1, 2)
    result = _affine(standard, _scales(weight, x.ndim), _by_channel(bias, x.ndim))
    return in_format_of(in_dtype(result, x.dtype), x)


@composite(
    "instance_norm(Tensor input, Tensor? running_mean=None, Tensor? running_var=None, Tensor? weight=None, "
    "Tensor? bias=None, bool use_input_stats=True, float momentum=0.1, float eps=1e-05) -> Tensor",
    module="nn",
)
def instance_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """`batch_norm` of each sample of (N, C, *) by itself. The running statistics follow the mean over the samples."""
    x = x.contiguous()
    if not use_input_stats:
        return batch_norm(x, running_mean, running_var, weight, bias, False, momentum, eps)
    count, dims = math.prod(x.shape[2:]), tuple(range(2, x.ndim))
    if count == 1:
        raise ValueRangeError(f"expected (N, C, *) with more than one value for each channel, got {tuple(x.shape)}")
    _check_running(x, running_mean, running_var, weight, bias)
    wide = widened(x)
    if running_mean is not None and running_var is not None and x.numel():
        means, variances = mean_and_variance(wide.detach(), dims)
        _track(running_mean, means.mean(0), momentum)
        _track(running_var, variances.mean(0) * (count / (count - 1)), momentum)
    standard = _standardize(as_view(wide), dims, eps, True)
    return in_dtype(_affine(standard, _by_channel(weight, x.ndim), _by_channel(bias, x.ndim)), x.dtype)


@composite("normalize(Tensor input, float p=2.0, int[1]? dim=1, float eps=1e-12) -> Tensor", module="nn")
def normalize(x: Tensor, p: float, dim: Shape | None, eps: float) -> Tensor:
    """x divided by its p-norm along `dim`, or by `eps` if that is larger."""
    return x / x.norm(p, dim, True).clamp(min=eps)


@composite(
    "local_response_norm(Tensor input, int size, float alpha=0.0001, float beta=0.75, float k=1.0) -> Tensor",
    module="nn",
    autocast=lambda input=None, *_, **__: "fp32" if isinstance(input, Tensor) and input.ndim > 3 else "unchanged",
)
def local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    """x / (k + alpha * mean(x²)) ** beta for (N, C, L, *), with the mean over `size` neighbouring channels."""
    if x.ndim < 3:
        raise ValueRangeError(f"expected an input of 3 or more dimensions, got shape {tuple(x.shape)}")
    if not x.numel():
        return x
    wide = widened(x) if x.dtype.is_floating_point else x
    squares = pad(wide.square().flatten(2).unsqueeze(1), (0, 0, size // 2, (size - 1) // 2))
    means = avg_pool(2, squares, (size, 1), (1,), (0,), False, True).reshape(x.shape)
    result = wide / (means * alpha + k) ** beta
    return in_dtype(result, x.dtype) if x.dtype.is_floating_point else result


_AFFINE = "Tensor? weight=None, Tensor? bias=None, float eps=1e-05"
_RUNNING = "Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var"
_WITH_MOMENTS = "float eps) -> (Tensor, Tensor, Tensor)"

declare_top_level(layer_norm, f"Tensor input, SymInt[] normalized_shape, {_AFFINE}, bool cudnn_enable=True")
declare_top_level(group_norm, f"Tensor input, int num_groups, {_AFFINE}, bool cudnn_enabled=True")
declare_top_level(batch_norm, f"{_RUNNING}, bool training, float momentum, float eps, bool cudnn_enabled")
declare_top_level(instance_norm, f"{_RUNNING}, bool use_input_stats, float momentum, float eps, bool cudnn_enabled")


@composite(
    "native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, int group, "
    + _WITH_MOMENTS
)
def native_group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, count: int, channels: int, area: int, groups: int, eps: float
) -> tuple[Tensor, ...]:
    """`group_norm`, the mean of each group of each sample, and the reciprocals of the standard deviations."""
    if (*x.shape[:2], math.prod(x.shape[2:])) != (count, channels, area):
        raise ShapeError(f"N={count}, C={channels} and HxW={area} do not describe shape {tuple(x.shape)}")
    result = _group_norm(x, groups, weight, bias, eps)
    grouped = x.reshape(count, groups, channels // groups * area)
    return result, *(each.squeeze(2) for each in _mean_and_scale(grouped, (2,), eps))


@composite(f"native_batch_norm({_RUNNING}, bool training, float momentum, {_WITH_MOMENTS}")
def native_batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *others: Any) -> tuple[Tensor, ...]:
    """`batch_norm`, and in training the batch's means and the reciprocals of its standard deviations."""
    mean, var, training, momentum, eps = others
    result = batch_norm(x, mean, var, weight, bias, training, momentum, eps)
    if not training:
        return result, x.new_empty(0), x.new_empty(0)
    return result, *(each.flatten() for each in _mean_and_scale(x.detach(), (0, *range(2, x.ndim)), eps))
