"""Layer, RMS, batch, group, instance and local response normalization."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core.declare import composite
from rushlight._core.dtypes import computed_in
from rushlight._core.errors import DomainError, ShapeError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Shape
from rushlight._core.limits import finfo
from rushlight._core.mutation import copy_into
from rushlight._core.op import needs_tape
from rushlight._core.sizes import generic
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.pooling import avg_pool
from rushlight._ops.nn.standardize import moved_moments, running_moments, standardize, standardize_by
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import Operand, in_dtype, widened
from rushlight._ops.reduce.variance import tensor_moments
from rushlight._ops.shape.copies import in_format_of
from rushlight._ops.shape.padding import pad
from rushlight._ops.shape.views import as_view, row_major


def _mean_and_scale(x: Tensor, dims: Shape, eps: float) -> tuple[Tensor, Tensor]:
    """The mean and the reciprocal of the standard deviation."""
    mean, _, variance = tensor_moments(widened(x), dims)
    return in_dtype(mean, x.dtype), in_dtype((variance + eps).rsqrt(), x.dtype)


def _check_trailing(x: Tensor, shape: Shape) -> None:
    if not shape or x._layout.shape[-len(shape) :] != shape:
        raise ShapeError(f"the input's shape must end with normalized_shape, got {tuple(x.shape)} and {shape}")


@composite(
    "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-05) "
    "-> Tensor",
    module="nn",
)
def layer_norm(x: Tensor, shape: Shape, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions, which have `normalized_shape`."""
    _check_trailing(x, shape)
    return standardize.apply((row_major(x), weight, bias, "layer", len(shape), eps))


@composite(
    "rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor",
    module="nn",
    also="top",
)
def rms_norm(x: Tensor, shape: Shape, weight: Tensor | None, eps: float | None) -> Tensor:
    """x / sqrt(mean(x²) + eps) * weight, over the last dimensions. By default `eps` is the machine epsilon."""
    _check_trailing(x, shape)
    dtype = x._layout.dtype
    if eps is None:
        eps = finfo(computed_in(dtype)).eps if dtype.is_floating_point else 0.0
    if weight is not None and weight._layout.dtype is not dtype:  # unlike the other layers, this takes any
        weight = in_dtype(weight, computed_in(dtype))
    return standardize.apply((x, weight, None, "rms", len(shape), eps))


def _check_running(mean: Tensor | None, var: Tensor | None) -> None:
    if (mean is None) != (var is None):
        raise ValueRangeError("running_mean and running_var must be given together")


def _track(x: Tensor, mean: Tensor, var: Tensor, kind: str, momentum: Operand) -> None:
    """Move the running statistics towards those of the input."""
    if mean._requires_grad or var._requires_grad or thread.transforms:
        x, mean, var = x.detach(), mean.detach(), var.detach()
    if isinstance(momentum, Tensor):
        moved = moved_moments(widened(x.detach()), widened(mean), widened(var), kind, momentum)
    else:
        moved = running_moments.apply((x, mean, var, kind, float(momentum)))
    copy_into.apply((mean, moved[0]))
    copy_into.apply((var, moved[1]))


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
    own = x._layout
    if own.ndim < 2:
        if own.shape == (0,):
            return x.clone()
        raise ShapeError(f"expected an input of shape (N, C, *), got {own.shape}")
    _check_running(running_mean, running_var)
    if eps < 0 or (training and eps == 0):
        raise ValueRangeError(f"eps must be positive, got {eps}")
    if not training:
        if running_mean is None or running_var is None:
            raise DomainError("running_mean and running_var are needed unless training=True")
        if thread.grad_enabled and needs_tape([each for each in (x, weight) if each is not None]):
            # The tape saves them, and a call in training may move them before the backward pass.
            running_mean, running_var = running_mean.clone(), running_var.clone()
        return standardize_by.apply((x, running_mean, running_var, weight, bias, eps))
    if own.shape[0] == 1 == math.prod(own.shape[2:]):
        raise ValueRangeError(f"training needs more than one value for each channel, got shape {own.shape}")
    result = standardize.apply((x, weight, bias, "batch", 0, eps))
    if running_mean is not None and running_var is not None and own.numel:
        _track(x, running_mean, running_var, "batch", momentum)
    return result


@composite(
    "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-05) -> Tensor",
    module="nn",
)
def group_norm(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    """Standardize each group of channels in each sample of (N, C, *), then scale and shift each channel."""
    own = x._layout
    if own.ndim >= 2 and generic(own.numel) == groups and own.shape[0] == 1:
        raise ValueRangeError(f"expected more than one value for each group, got shape {own.shape}")
    return _group_norm(x, groups, weight, bias, eps)


def _group_norm(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    shape = x._layout.shape
    if len(shape) < 2 or groups < 1 or shape[1] % groups:
        raise ShapeError(f"expected (N, C, *) with channels for {groups} equal groups, got {shape}")
    return in_format_of(standardize.apply((x, weight, bias, "group", groups, eps)), x)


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
    x = row_major(x)
    if not use_input_stats:
        return batch_norm(x, running_mean, running_var, weight, bias, False, momentum, eps)
    if math.prod(x._layout.shape[2:]) == 1:
        raise ValueRangeError(f"expected (N, C, *) with more than one value for each channel, got {tuple(x.shape)}")
    _check_running(running_mean, running_var)
    result = standardize.apply((as_view(x), weight if weight is None else as_view(weight), bias, "instance", 0, eps))
    if running_mean is not None and running_var is not None and x._layout.numel:
        _track(x, running_mean, running_var, "instance", momentum)
    return result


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
