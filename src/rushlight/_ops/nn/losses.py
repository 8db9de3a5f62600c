"""Losses that compare each element with its target, and the reductions that all losses share."""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import FLOAT_ONLY
from rushlight._core.errors import DomainError, DTypeError, ValueRangeError
from rushlight._core.layout import broadcast_strides
from rushlight._core.location import warn
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.index.gather import check
from rushlight._ops.nn.activations import logsigmoid
from rushlight._ops.pointwise.operands import dtype_of, in_dtype
from rushlight._ops.pointwise.selection import select
from rushlight._ops.reduce.reductions import widened

REDUCTION = 'bool? size_average=None, bool? reduce=None, str reduction="mean"'
_LOWEST_LOG = -100  # keeps the cross-entropy of a certain and wrong prediction finite


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The two flags are an older way to name the reduction, and overrule it."""
    if size_average is None and reduce is None:
        return reduction
    reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    warn(f"size_average and reduce are deprecated; pass reduction={reduction!r}")
    return reduction


def reduce_losses(losses: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    """With `weights`, which the losses already include, the mean is a weighted one."""
    if losses._layout.dtype.is_complex:
        raise DTypeError(f"expected real operands, got {losses.dtype}; use abs(), .real or view_as_real()")
    if reduction == "mean":
        return losses.mean() if weights is None else losses.sum() / weights.sum()
    if reduction not in ("none", "sum"):
        raise ValueRangeError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    return losses if reduction == "none" else losses.sum()


def _shapes(x: Tensor, target: Tensor) -> str:
    return f"the input has shape {tuple(x.shape)} and the target {tuple(target.shape)}"


def _difference(x: Tensor, target: Tensor) -> Tensor:
    if x.shape != target.shape:
        warn(f"{_shapes(x, target)}, so they are broadcast, which is probably a mistake")
    return x - target


def _weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return losses
    if weight.shape != losses.shape:
        raise ValueRangeError(f"weight must have the input's shape {tuple(losses.shape)}, got {tuple(weight.shape)}")
    return losses * weight


@composite(f"mse_loss(Tensor input, Tensor target, {REDUCTION}, Tensor? weight=None) -> Tensor", module="nn")
def mse_loss(
    x: Tensor, target: Tensor, size_average: bool | None, reduce: bool | None, reduction: str, weight: Tensor | None
) -> Tensor:
    """The squared difference, reduced by "mean", "sum" or "none"."""
    losses = _weighted(_difference(x, target).square(), weight)
    return reduce_losses(losses, chosen_reduction(size_average, reduce, reduction), weight)


@composite(f"l1_loss(Tensor input, Tensor target, {REDUCTION}, Tensor? weight=None) -> Tensor", module="nn")
def l1_loss(
    x: Tensor, target: Tensor, size_average: bool | None, reduce: bool | None, reduction: str, weight: Tensor | None
) -> Tensor:
    """The absolute difference, reduced by "mean", "sum" or "none"."""
    losses = _weighted(_difference(x, target).abs(), weight)
    return reduce_losses(losses, chosen_reduction(size_average, reduce, reduction), weight)


@pointwise(
    "_huber(Tensor self, Scalar delta) -> Tensor",
    promote=FLOAT_ONLY,
    vjp=lambda grad, self, delta: grad * self.clamp(-delta, delta),
    decomposition=lambda x, delta: select(x.abs() < delta, 0.5 * x * x, delta * (x.abs() - 0.5 * delta)),
)
def _huber(x: Array, delta: Array) -> Array:
    return np.where(np.abs(x) < delta, 0.5 * x * x, delta * (np.abs(x) - 0.5 * delta))


@composite(
    'huber_loss(Tensor input, Tensor target, str reduction="mean", float delta=1.0, Tensor? weight=None) -> Tensor',
    module="nn",
)
def huber_loss(x: Tensor, target: Tensor, reduction: str, delta: float, weight: Tensor | None) -> Tensor:
    """d² / 2 for a difference d within `delta` of zero, and delta * (|d| - delta / 2) beyond."""
    if not delta > 0:
        raise DomainError(f"delta must be positive, got {delta}")
    return reduce_losses(_weighted(_huber(_difference(x, target), delta), weight), reduction)


@composite(f"smooth_l1_loss(Tensor input, Tensor target, {REDUCTION}, float beta=1.0) -> Tensor", module="nn")
def smooth_l1_loss(
    x: Tensor, target: Tensor, size_average: bool | None, reduce: bool | None, reduction: str, beta: float
) -> Tensor:
    """d² / (2 beta) for a difference d within `beta` of zero, and |d| - beta / 2 beyond."""
    if not beta >= 0:
        raise DomainError(f"beta must not be negative, got {beta}")
    difference = _difference(x, target)
    losses = in_dtype(_huber(widened(difference), beta) / beta, difference.dtype) if beta else difference.abs()
    return reduce_losses(losses, chosen_reduction(size_average, reduce, reduction))


def _check_binary(x: Tensor, target: Tensor, *weights: Tensor | None) -> None:
    if x.shape != target.shape:
        raise ValueRangeError(f"the shapes must be equal, but {_shapes(x, target)}")
    if not target.dtype.is_floating_point:
        raise DTypeError(f"the target must hold probabilities as floats, got {target.dtype}")
    for weight in weights:
        if weight is not None:
            broadcast_strides(weight._layout, x._layout.shape)


@pointwise(
    "_binary_entropy(Tensor self, Tensor target) -> Tensor",
    vjp={
        "self": lambda grad, self, target: grad * (self - target) / ((1 - self) * self).clamp(min=1e-12),
        "target": lambda grad, self: -grad * self.logit(),
    },
    decomposition=lambda x, y: (y - 1) * (-x).log1p().clamp(min=_LOWEST_LOG) - y * x.log().clamp(min=_LOWEST_LOG),
)
def _binary_entropy(x: Array, y: Array) -> Array:
    return (y - 1) * np.maximum(np.log1p(-x), _LOWEST_LOG) - y * np.maximum(np.log(x), _LOWEST_LOG)


@composite(
    f"binary_cross_entropy(Tensor input, Tensor target, Tensor? weight=None, {REDUCTION}) -> Tensor", module="nn"
)
def binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, size_average: bool | None, reduce: bool | None, reduction: str
) -> Tensor:
    """-weight * (target * log(x) + (1 - target) * log(1 - x)) for probabilities, with no logarithm below -100."""
    _check_binary(x, target, weight)
    if x.dtype is not target.dtype:
        raise DTypeError(f"the input and the target must have the same dtype, got {x.dtype} and {target.dtype}")
    for name, values in (("input", x.detach()), ("target", target.detach())):
        check((values >= 0) & (values <= 1), values, f"the {name} must be between 0 and 1, got {{}}", False)
    losses = _binary_entropy(widened(x), widened(target))
    losses = losses if weight is None else losses * weight
    return in_dtype(reduce_losses(losses, chosen_reduction(size_average, reduce, reduction)), x.dtype)


@pointwise(
    "_logit_entropy(Tensor self, Tensor target) -> Tensor",
    vjp={
        "self": lambda grad, self, target: grad * (self.sigmoid() - target),
        "target": lambda grad, self: -grad * self,
    },
    decomposition=lambda x, target: (1 - target) * x - logsigmoid(x),
)
def _logit_entropy(x: Array, target: Array) -> Array:
    return (1 - target) * x - logsigmoid.kernel(x)


@composite(
    f"binary_cross_entropy_with_logits(Tensor input, Tensor target, Tensor? weight=None, {REDUCTION}, "
    "Tensor? pos_weight=None) -> Tensor",
    module="nn",
)
def binary_cross_entropy_with_logits(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    size_average: bool | None,
    reduce: bool | None,
    reduction: str,
    pos_weight: Tensor | None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(x), accurate for large logits. `pos_weight` scales the positives' term."""
    _check_binary(x, target, weight, pos_weight)
    logits, chance = widened(x), widened(target)
    if pos_weight is None:
        losses = _logit_entropy(logits, chance)
    else:
        losses = (chance - 1) * logsigmoid(-logits) - pos_weight * chance * logsigmoid(logits)
    losses = losses if weight is None else losses * weight
    return in_dtype(reduce_losses(losses, chosen_reduction(size_average, reduce, reduction)), target.dtype)


@composite(f"kl_div(Tensor input, Tensor target, {REDUCTION}, bool log_target=False) -> Tensor", module="nn")
def kl_div(
    x: Tensor, target: Tensor, size_average: bool | None, reduce: bool | None, reduction: str, log_target: bool
) -> Tensor:
    """target * (log(target) - x) for log-probabilities x. The reduction "batchmean" gives the divergence per sample."""
    dtype, reduction = dtype_of(x, target), chosen_reduction(size_average, reduce, reduction)
    if reduction == "mean":
        warn("reduction='mean' averages over the classes as well; 'batchmean' gives the Kullback-Leibler divergence")
    x, target = widened(x), widened(target)
    losses = target.exp() * (target - x) if log_target else target.xlogy(target) - target * x
    if reduction == "batchmean":
        return in_dtype(losses.sum() / (len(x) if x.ndim else 1), dtype)
    return in_dtype(reduce_losses(losses, reduction), dtype)
