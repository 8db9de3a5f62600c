"""Cross-entropy over classes and for binary targets, and `nll_loss`."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import AutogradError, DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.layout import broadcast_strides
from rushlight._core.op import Function
from rushlight._core.sizes import generic
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check, check_same_dtype
from rushlight._ops.nn.activations import logsigmoid
from rushlight._ops.nn.class_loss import check_labels, class_loss
from rushlight._ops.nn.linear import linear
from rushlight._ops.nn.losses import REDUCTION, _shapes, loss
from rushlight._ops.nn.reduced_loss import are_alike, reduce_losses, reduced_loss
from rushlight._ops.nn.softmax import log_softmax
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import dtype_of, in_dtype, on_either, widened
from rushlight._ops.pointwise.exponentials import log, log1p, sigmoid

_LOWEST_LOG = -100  # keeps the cross-entropy of a certain and wrong prediction finite

_IGNORE_INDEX = -100
_ARGUMENTS = (
    f"Tensor input, Tensor target, Tensor? weight=None, bool? size_average=None, int ignore_index={_IGNORE_INDEX}, "
    'bool? reduce=None, str reduction="mean"'
)


def _classes_last(x: Tensor) -> Tensor:
    return x if x._layout.ndim < 3 else x.movedim(1, -1)


def _checked_rows(x: Tensor, weight: Tensor | None) -> Tensor:
    if not x._layout.ndim:
        raise ValueRangeError("expected an input of shape (C) or (N, C, *), got one with no dimensions")
    rows = _classes_last(x)
    if weight is not None and weight.shape != rows.shape[-1:]:
        raise ShapeError(f"weight must hold one number for each of {rows.shape[-1]} classes, got {tuple(weight.shape)}")
    return rows


def _labels(x: Tensor, rows: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int) -> Tensor:
    """The checked class indices."""
    if target._layout.dtype not in (dtypes.int64, dtypes.uint8):
        raise DTypeError(f"a target of class indices must be torch.int64, got {target.dtype}")
    if weight is not None and weight.requires_grad and thread.grad_enabled:
        raise AutogradError("the loss has no derivative for the weights of class indices; detach() them")
    labels, shape = in_dtype(target, dtypes.int64), rows._layout.shape
    if len(shape) == 1 and labels.shape == (1,):
        labels = labels[0]
    if labels._layout.shape != shape[:-1]:
        error = ShapeError if labels.shape[:1] == shape[:-1][:1] else ValueRangeError
        expected = f"an input of shape {tuple(x.shape)} needs a target of shape {shape[:-1]}"
        raise error(f"{expected}, got {tuple(labels.shape)}")
    check_labels.apply((labels, shape[-1], ignore_index))
    return labels


@loss(f"nll_loss({_ARGUMENTS}) -> Tensor")
def nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str) -> Tensor:
    """-x[target] * weight[target], for log-probabilities (N, C, *) and class indices (N, *).

    Targets that equal `ignore_index` do not count. The mean divides by the total weight of those that do.
    """
    rows = _checked_rows(x, weight)
    labels = _labels(x, rows, target, weight, ignore_index)
    return class_loss.apply((rows, labels, weight, False, ignore_index, 0.0, reduction))


@loss(f"cross_entropy({_ARGUMENTS}, float label_smoothing=0.0) -> Tensor")
def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    """`nll_loss` of the log-softmax of logits (N, C, *), against class indices (N, *) or probabilities (N, C, *).

    `label_smoothing` is the share of each target that is spread evenly over all classes.
    """
    rows = _checked_rows(x, weight)
    if smoothing > 1:
        raise DomainError(f"label_smoothing must be between 0 and 1, got {smoothing}")
    if target._layout.ndim == x._layout.ndim and target.shape == x.shape:
        if ignore_index >= 0:
            raise DomainError("ignore_index applies only to a target of class indices, and this one has probabilities")
        if not target.dtype.is_floating_point:
            raise DTypeError(f"a target of the input's shape must hold probabilities as floats, got {target.dtype}")
        chances, logarithms = widened(_classes_last(target)), log_softmax(widened(rows), -1)
        if smoothing > 0:
            chances = chances * (1 - smoothing) + smoothing / max(rows.shape[-1], 1)
        dtype = dtype_of(x, target) if weight is None else dtype_of(x, target, weight)
        losses = -((logarithms if weight is None else logarithms * weight) * chances).sum(-1)
        return in_dtype(reduce_losses(losses, reduction), dtype)
    labels, has_scores = _labels(x, rows, target, weight, ignore_index), generic(rows._layout.numel) > 0
    smoothing = smoothing if has_scores and smoothing > 0 else 0.0
    return class_loss.apply((rows, labels, weight, has_scores, ignore_index, smoothing, reduction))


@composite(
    "linear_cross_entropy(Tensor input, Tensor linear_weight, Tensor target, *, Tensor? linear_bias=None, "
    'Tensor? weight=None, str reduction="mean", int? ignore_index=None, float label_smoothing=0.0, Any options=None) '
    "-> Tensor",
    module="nn",
    autocast="inner_ops",
)
def linear_cross_entropy(
    x: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    linear_bias: Tensor | None,
    weight: Tensor | None,
    reduction: str,
    ignore_index: int | None,
    smoothing: float,
    options: Any,
) -> Tensor:
    """`cross_entropy` of the logits that `linear` gives, with a weight (C, *, in). `options` change nothing."""
    if x.ndim not in (1, 2) or linear_weight.ndim < 2 or (x.ndim == 1 and linear_weight.ndim > 2):
        shapes = f"{tuple(x.shape)} and {tuple(linear_weight.shape)}"
        raise ShapeError(f"expected an input (in) with a weight (C, in), or (N, in) with (C, *, in), got {shapes}")
    logits = linear(x, linear_weight.flatten(0, -2), None if linear_bias is None else linear_bias.flatten())
    logits = logits.unflatten(-1, linear_weight.shape[:-1])
    ignored = _IGNORE_INDEX if ignore_index is None else ignore_index
    return cross_entropy(logits, target, weight, ignore_index=ignored, reduction=reduction, label_smoothing=smoothing)


def _check_binary(x: Tensor, target: Tensor, *weights: Tensor | None) -> None:
    if x.shape != target.shape:
        raise ValueRangeError(f"the shapes must be equal, but {_shapes(x, target)}")
    if not target.dtype.is_floating_point:
        raise DTypeError(f"the target must hold probabilities as floats, got {target.dtype}")
    for weight in weights:
        if weight is not None:
            broadcast_strides(weight._layout, x._layout.shape)


def _report_improbable(values: Any, name: str, report: Function = check) -> tuple[()]:
    """Serves arrays and tensors alike."""
    return report((values >= 0) & (values <= 1), values, f"the {name} must be between 0 and 1, got {{}}", False)


@primitive(
    "_check_probabilities(Tensor values, str name) -> ()",
    infer=lambda *_: (),
    decomposition=_report_improbable,
    can_fail=True,
    batched=True,
)
def _check_probabilities(values: Array, name: str) -> tuple[()]:
    return _report_improbable(values, name, check.kernel)


_log, _log1p, _sigmoid, _logsigmoid = map(on_either, (log, log1p, sigmoid, logsigmoid))
_binary_entropy = reduced_loss(
    "_binary_entropy",
    lambda x, y, _: (y - 1) * _log1p(-x).clip(_LOWEST_LOG) - y * _log(x).clip(_LOWEST_LOG),
    lambda x, y, _: (x - y) / ((1 - x) * x).clip(1e-12),
    lambda x, y, _: _log1p(-x) - _log(x),
)


@loss(f"binary_cross_entropy(Tensor input, Tensor target, Tensor? weight=None, {REDUCTION}) -> Tensor")
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    """-weight * (target * log(x) + (1 - target) * log(1 - x)) for probabilities, with no logarithm below -100."""
    _check_binary(x, target, weight)
    check_same_dtype("the input and the target", x, target)
    _check_probabilities.apply((x, "input"))
    _check_probabilities.apply((target, "target"))
    if weight is None:
        return _binary_entropy.apply((x, target, reduction, 0.0))
    losses = _binary_entropy(widened(x), widened(target), "none", 0.0) * weight
    return in_dtype(reduce_losses(losses, reduction), x.dtype)


_logit_entropy = reduced_loss(
    "_logit_entropy",
    lambda x, y, _: (1 - y) * x - _logsigmoid(x),
    lambda x, y, _: _sigmoid(x) - y,
    lambda x, y, _: -x,
)


@loss(
    f"binary_cross_entropy_with_logits(Tensor input, Tensor target, Tensor? weight=None, {REDUCTION}, "
    "Tensor? pos_weight=None) -> Tensor"
)
def binary_cross_entropy_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: str, pos_weight: Tensor | None
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(x), accurate for large logits. `pos_weight` scales the positives' term."""
    _check_binary(x, target, weight, pos_weight)
    if weight is None and pos_weight is None and are_alike(x, target):
        return _logit_entropy.apply((x, target, reduction, 0.0))
    logits, chance = widened(x), widened(target)
    if pos_weight is None:
        common = dtype_of(logits, chance)
        losses = _logit_entropy(in_dtype(logits, common), in_dtype(chance, common), "none", 0.0)
    else:
        losses = (chance - 1) * logsigmoid(-logits) - pos_weight * chance * logsigmoid(logits)
    losses = losses if weight is None else losses * weight
    return in_dtype(reduce_losses(losses, reduction), target.dtype)


declare_top_level(
    binary_cross_entropy_with_logits,
    "Tensor input, Tensor target, Tensor? weight=None, Tensor? pos_weight=None, int reduction=0",
)
