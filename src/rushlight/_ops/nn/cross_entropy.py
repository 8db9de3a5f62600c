"""Cross-entropy over classes and for binary targets, and `nll_loss`.

Inside, the classes are the last dimension, and a label marks its class by comparison with 0, 1, 2, ... So a loss and
its gradient are plain loops over rows, with no gather or scatter, and a label that is no class picks nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise, primitive
from rushlight._core.errors import AutogradError, DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout, broadcast_strides, layout
from rushlight._core.op import Function
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import check, check_same_dtype
from rushlight._ops.nn.activations import logsigmoid
from rushlight._ops.nn.linear import linear
from rushlight._ops.nn.losses import REDUCTION, _shapes, loss, reduce_losses
from rushlight._ops.nn.softmax import log_softmax, shifted, shifted_array, softmax, softmax_along
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import dtype_of, in_dtype, widened
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.reduce.reductions import _sum

_LOWEST_LOG = -100  # keeps the cross-entropy of a certain and wrong prediction finite

_IGNORE_INDEX = -100
_ARGUMENTS = (
    f"Tensor input, Tensor target, Tensor? weight=None, bool? size_average=None, int ignore_index={_IGNORE_INDEX}, "
    'bool? reduce=None, str reduction="mean"'
)


def _marks(labels: Tensor, classes: int) -> Tensor:
    return labels.unsqueeze(-1) == iota(classes)


def _one_for_each_label(x: Layout, labels: Layout) -> Layout:
    return layout(labels.shape, x.dtype)


@primitive(
    "_pick(Tensor self, Tensor labels) -> Tensor",
    infer=_one_for_each_label,
    vjp=lambda grad, self_layout, labels: keep(_marks(labels, self_layout.shape[-1]), grad.unsqueeze(-1)),
    decomposition=lambda x, labels: keep(_marks(labels, x.shape[-1]), x).sum(-1),
)
def _pick(x: Array, labels: Array) -> Array:
    """Each row's element at its label, or zero if there is none."""
    if not x.size:
        return np.zeros(labels.shape)
    rows, columns = x.reshape(-1, x.shape[-1]), labels.ravel()
    present = columns.view(np.uint64) < x.shape[-1]  # a negative label reads as a huge one
    return np.where(present, rows[np.arange(len(rows)), columns * present], 0).reshape(labels.shape)


@primitive(
    "_cross_entropy(Tensor self, Tensor labels) -> Tensor",
    infer=_one_for_each_label,
    pins_operand=lambda position, _: position == 0,
)
def _cross_entropy(x: Array, labels: Array) -> Array:
    """Minus each row's log-softmax at its label."""
    last = (x.ndim - 1,)
    x = shifted_array(x, last)
    return np.log(_sum.kernel(np.exp(x), last)[..., 0]) - _pick.kernel(x, labels)


@_cross_entropy.decomposes
def _cross_entropy_of_rows(x: Tensor, labels: Tensor) -> Tensor:
    x = shifted(x, (x.ndim - 1,))
    return x.exp().sum(-1).log() - _pick(x, labels)


@_cross_entropy.vjp("self")
def _cross_entropy_vjp(grad: Tensor, self: Tensor, labels: Tensor) -> Tensor:
    """In a graph, this softmax shares its exponentials and their sum with the loss."""
    return (softmax(self, -1) - in_dtype(_marks(labels, self.shape[-1]), self.dtype)) * grad.unsqueeze(-1)


@_cross_entropy.vjp_kernel("self")
def _cross_entropy_kernel(grad: Array, self: Array, labels: Array) -> Array:
    chances = softmax_along.kernel(self, (self.ndim - 1,))
    chances -= labels[..., None] == np.arange(self.shape[-1])
    chances *= grad[..., None]
    return chances


def _check_labels(labels: Any, classes: int, ignore_index: int, report: Function) -> Any:
    """Serves arrays and tensors alike."""
    counted = labels != ignore_index
    valid = ((labels >= 0) & (labels < classes)) | ~counted
    report(valid, labels, f"target {{}} is out of bounds for {classes} classes", True)
    return counted


@primitive(
    "_counted(Tensor labels, int classes, int ignore_index) -> Tensor",
    infer=lambda labels, *_: layout(labels.shape, dtypes.bool),
    decomposition=lambda labels, classes, ignore_index: _check_labels(labels, classes, ignore_index, check),
    can_fail=True,
)
def _counted(labels: Array, classes: int, ignore_index: int) -> Array:
    """Which labels are not ignored. One of those that is no class is an error."""
    return _check_labels(labels, classes, ignore_index, check.kernel)


def _classes_last(x: Tensor) -> Tensor:
    return widened(x if x.ndim < 3 else x.movedim(1, -1))


def _checked_rows(x: Tensor, weight: Tensor | None) -> Tensor:
    if not x.ndim:
        raise ValueRangeError("expected an input of shape (C) or (N, C, *), got one with no dimensions")
    rows = _classes_last(x)
    if weight is not None and weight.shape != rows.shape[-1:]:
        raise ShapeError(f"weight must hold one number for each of {rows.shape[-1]} classes, got {tuple(weight.shape)}")
    return rows


def _labels(x: Tensor, rows: Tensor, target: Tensor, ignore_index: int) -> tuple[Tensor, Tensor]:
    """The checked class indices, and which of them count."""
    if target.dtype not in (dtypes.int64, dtypes.uint8):
        raise DTypeError(f"a target of class indices must be torch.int64, got {target.dtype}")
    labels, classes = in_dtype(target, dtypes.int64), rows.shape[-1]
    if x.ndim == 1 and labels.shape == (1,):
        labels = labels[0]
    if labels.shape != rows.shape[:-1]:
        error = ShapeError if labels.shape[:1] == rows.shape[:-1][:1] else ValueRangeError
        expected = f"an input of shape {tuple(x.shape)} needs a target of shape {tuple(rows.shape[:-1])}"
        raise error(f"{expected}, got {tuple(labels.shape)}")
    return labels, _counted.apply((labels, classes, ignore_index))


def _label_weights(x: Tensor, rows: Tensor, labels: Tensor, weight: Tensor) -> Tensor:
    check_same_dtype("the input and weight", x, weight)
    if weight.requires_grad and thread.grad_enabled:
        raise AutogradError("the loss has no derivative for the weights of class indices; detach() them")
    return _pick(widened(weight).expand(rows.shape), labels)


@primitive(
    "_counted_mean(Tensor losses, Tensor counted) -> Tensor",
    infer=lambda losses, _: layout((), losses.dtype),
    vjp=lambda grad, counted: keep(counted, grad / in_dtype(counted, grad.dtype).sum()),
    decomposition=lambda losses, counted: keep(counted, losses).sum() / in_dtype(counted, losses.dtype).sum(),
)
def _counted_mean(losses: Array, counted: Array) -> Array:
    """The usual reduction, as one op for the sake of eager speed."""
    return np.add.reduce(keep.kernel(counted, losses), None) / int(np.count_nonzero(counted))


_counted_mean.vjp_kernel("losses")(lambda grad, counted: keep.kernel(counted, grad / int(np.count_nonzero(counted))))


def _reduce_counted(losses: Tensor, counted: Tensor, weights: Tensor | None, reduction: str) -> Tensor:
    if weights is None and reduction == "mean":
        return _counted_mean.apply((losses, counted))
    shares = in_dtype(counted, losses.dtype) if weights is None else keep(counted, weights)
    return reduce_losses(keep(counted, losses), reduction, shares)


@loss(f"nll_loss({_ARGUMENTS}) -> Tensor")
def nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str) -> Tensor:
    """-x[target] * weight[target], for log-probabilities (N, C, *) and class indices (N, *).

    Targets that equal `ignore_index` do not count. The mean divides by the total weight of those that do.
    """
    rows = _checked_rows(x, weight)
    labels, counted = _labels(x, rows, target, ignore_index)
    weights = None if weight is None else _label_weights(x, rows, labels, weight)
    losses = -_pick(rows, labels) if weights is None else -_pick(rows, labels) * weights
    return in_dtype(_reduce_counted(losses, counted, weights, reduction), x.dtype)


def _against_distribution(rows: Tensor, chances: Tensor | None, weight: Tensor | None) -> Tensor:
    """The cross-entropy of each row against probabilities, by default uniform ones."""
    terms = log_softmax(rows, -1) if weight is None else log_softmax(rows, -1) * weight
    return -(terms.mean(-1) if chances is None else (terms * chances).sum(-1))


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
    if target.shape == x.shape:
        if ignore_index >= 0:
            raise DomainError("ignore_index applies only to a target of class indices, and this one has probabilities")
        if not target.dtype.is_floating_point:
            raise DTypeError(f"a target of the input's shape must hold probabilities as floats, got {target.dtype}")
        chances = _classes_last(target)
        if smoothing > 0:
            chances = chances * (1 - smoothing) + smoothing / max(rows.shape[-1], 1)
        dtype = dtype_of(x, target) if weight is None else dtype_of(x, target, weight)
        return in_dtype(reduce_losses(_against_distribution(rows, chances, weight), reduction), dtype)
    labels, counted = _labels(x, rows, target, ignore_index)
    weights = None if weight is None else _label_weights(x, rows, labels, weight)
    losses = (_cross_entropy if rows.numel() else _pick).apply((rows, labels))
    if weights is not None:
        losses = losses * weights
    if smoothing > 0:
        losses = losses * (1 - smoothing) + _against_distribution(rows, None, weight) * smoothing
    return in_dtype(_reduce_counted(losses, counted, weights, reduction), x.dtype)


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


@loss(f"binary_cross_entropy(Tensor input, Tensor target, Tensor? weight=None, {REDUCTION}) -> Tensor")
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    """-weight * (target * log(x) + (1 - target) * log(1 - x)) for probabilities, with no logarithm below -100."""
    _check_binary(x, target, weight)
    check_same_dtype("the input and the target", x, target)
    for name, values in (("input", x.detach()), ("target", target.detach())):
        check((values >= 0) & (values <= 1), values, f"the {name} must be between 0 and 1, got {{}}", False)
    losses = _binary_entropy(widened(x), widened(target))
    losses = losses if weight is None else losses * weight
    return in_dtype(reduce_losses(losses, reduction), x.dtype)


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


@loss(
    f"binary_cross_entropy_with_logits(Tensor input, Tensor target, Tensor? weight=None, {REDUCTION}, "
    "Tensor? pos_weight=None) -> Tensor"
)
def binary_cross_entropy_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: str, pos_weight: Tensor | None
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(x), accurate for large logits. `pos_weight` scales the positives' term."""
    _check_binary(x, target, weight, pos_weight)
    logits, chance = widened(x), widened(target)
    if pos_weight is None:
        losses = _logit_entropy(logits, chance)
    else:
        losses = (chance - 1) * logsigmoid(-logits) - pos_weight * chance * logsigmoid(logits)
    losses = losses if weight is None else losses * weight
    return in_dtype(reduce_losses(losses, reduction), target.dtype)


declare_top_level(
    binary_cross_entropy_with_logits,
    "Tensor input, Tensor target, Tensor? weight=None, Tensor? pos_weight=None, int reduction=0",
)
