"""The primitive behind `cross_entropy` and `nll_loss` of class indices.

The classes are the last dimension. In ops, a label marks its class by comparison with 0, 1, 2, ... So a loss and its
gradient are plain loops over rows, with no gather or scatter, and a label that is no class picks nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core.declare import primitive
from rushlight._core.layout import Layout, layout
from rushlight._core.op import Function
from rushlight._core.sizes import estimate
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.backward_ops import gradient
from rushlight._ops.checks import are_below, check, check_floating, check_same_dtype
from rushlight._ops.nn.reduced_loss import check_reduction, reduce_losses
from rushlight._ops.nn.softmax import log_softmax_along, shifted, softmax_along
from rushlight._ops.operands import in_dtype, same_shape
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.reduce.reductions import _sum

_OPERANDS = "Tensor self, Tensor labels, Tensor? weight, bool logits, int ignored, float smoothing, str reduction"
_MANY_CLASSES = 1024  # with which an exponential is computed again in less time than it is stored and read


def _report_invalid(labels: Any, classes: int, ignored: int, report: Function = check) -> tuple[()]:
    """Serves arrays and tensors alike."""
    valid = ((labels >= 0) & (labels < classes)) | (labels == ignored)
    return report(valid, labels, f"target {{}} is out of bounds for {classes} classes", True)


@primitive(
    "_check_labels(Tensor labels, int classes, int ignored) -> ()",
    infer=lambda *_: (),
    decomposition=_report_invalid,
    can_fail=True,
    batched=True,
)
def check_labels(labels: Array, classes: int, ignored: int) -> tuple[()]:
    """Raise if a label is neither a class nor ignored. It reads no scores, so it need not wait for them."""
    if not are_below(labels, classes):
        _report_invalid(labels, classes, ignored, check.kernel)
    return ()


def _marks(labels: Tensor, classes: int) -> Tensor:
    return labels.unsqueeze(-1) == iota(classes)


def _picked(x: Tensor, labels: Tensor) -> Tensor:
    """Each row's element at its label, or zero if there is none. A vector stands for every row."""
    return keep(_marks(labels, x.shape[-1]), x).sum(-1)


def _shares(counted: Tensor, labels: Tensor, weight: Tensor | None, like: Tensor) -> Tensor:
    """What each row counts for in the mean."""
    return in_dtype(counted, like.dtype) if weight is None else keep(counted, _picked(weight, labels))


def _infer(x: Layout, labels: Layout, weight: Layout | None, *settings: Any) -> Layout:
    check_floating(x.dtype)
    check_same_dtype("the input and weight", x, weight)
    check_reduction(settings[-1])
    return layout(labels.shape if settings[-1] == "none" else (), x.dtype)


@primitive(
    f"_class_loss({_OPERANDS}) -> Tensor",
    infer=_infer,
    pins_operand=lambda position, _: position == 0,
    known_as="cross_entropy or nll_loss",
    work=6,
)
def class_loss(
    x: Array, labels: Array, weight: Array | None, logits: bool, ignored: int, smoothing: float, reduction: str
) -> Array:
    """Minus each row's log-probability at its label, weighted and reduced. Only `logits` can be smoothed."""
    rows = x.reshape(labels.size, x.shape[-1])
    if logits:
        rows = log_softmax_along.kernel(rows, (1,))
    counted, classes = _counted(labels, ignored, x.shape[-1])
    found = -rows[counted, classes]
    if weight is not None:
        found *= weight[classes]
    if smoothing:
        found = found * (1 - smoothing) - (rows if weight is None else rows * weight).mean(1)[counted] * smoothing
    if reduction != "none":
        return np.add.reduce(found) / _divisor(classes, weight, reduction)
    losses = np.zeros(labels.size, x.dtype)
    losses[counted] = found
    return losses.reshape(labels.shape)


def _counted(labels: Array, ignored: int, count: int) -> tuple[Array, Array]:
    """The rows that count, and their labels."""
    labels = labels.ravel()
    if not 0 <= ignored < count and are_below(labels, count):
        return np.arange(len(labels)), labels
    (rows,) = ((labels != ignored) & (labels.view(np.uint64) < count)).nonzero()
    return rows, labels[rows]


def _divisor(classes: Array, weight: Array | None, reduction: str) -> Any:
    return 1 if reduction != "mean" else len(classes) if weight is None else weight[classes].sum()


@class_loss.decomposes
def _class_loss_in_ops(
    x: Tensor, labels: Tensor, weight: Tensor | None, logits: bool, ignored: int, smoothing: float, reduction: str
) -> Tensor:
    counted, last = labels != ignored, (x.ndim - 1,)
    if logits:
        x = shifted(x, last)
        total = _sum(x.exp(), last).log()
    losses = total.squeeze(-1) - _picked(x, labels) if logits else -_picked(x, labels)
    if weight is not None:
        losses = losses * _picked(weight, labels)
    if smoothing:
        losses = losses * (1 - smoothing) - (x - total if weight is None else (x - total) * weight).mean(-1) * smoothing
    return reduce_losses(keep(counted, losses), reduction, _shares(counted, labels, weight, x))


@class_loss.vjp("self")
def _class_loss_vjp(
    grad: Tensor,
    self: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    logits: bool,
    ignored: int,
    smoothing: float,
    reduction: str,
) -> Tensor:
    return gradient(_class_loss_backward, grad, self, labels, weight, logits, ignored, smoothing, reduction)


@primitive(f"_class_loss_backward(Tensor grad, {_OPERANDS}) -> Tensor", infer=lambda grad, x, *_: same_shape(x), work=8)
def _class_loss_backward(grad: Array, x: Array, labels: Array, weight: Array | None, *settings: Any) -> Array:
    logits, ignored, smoothing, reduction = settings
    rows, count = x.reshape(labels.size, x.shape[-1]), x.shape[-1]
    (counted, classes), scales = _counted(labels, ignored, count), np.zeros((labels.size, 1), x.dtype)
    scales[counted, 0] = grad.ravel()[counted] if reduction == "none" else grad / _divisor(classes, weight, reduction)
    slope = softmax_along.kernel(rows, (1,)) if logits else np.zeros(rows.shape, x.dtype)
    if smoothing:
        spread = _against_all(slope, weight) * (scales * smoothing / count)
        scales *= 1 - smoothing
    if weight is not None:
        scales[counted, 0] *= weight[classes]
    if logits:
        slope[counted, classes] -= 1
        slope *= scales
    else:
        slope[counted, classes] = -scales[counted, 0]
    return (slope + spread if smoothing else slope).reshape(x.shape)


def _against_all(chances: Any, weight: Any) -> Any:
    """The sum of the gradients that each class would give as the label, for an array or a tensor."""
    return chances * chances.shape[-1] - 1 if weight is None else chances * weight.sum() - weight


@_class_loss_backward.decomposes
def _class_loss_backward_in_ops(grad: Tensor, x: Tensor, labels: Tensor, weight: Any, *settings: Any) -> Tensor:
    """In a graph, the softmax shares its exponentials and their sum with the loss, or only the sum if rows are wide."""
    logits, ignored, smoothing, reduction = settings
    counted, count = labels != ignored, x.shape[-1]
    scales = keep(counted, grad / _shares(counted, labels, weight, x).sum() if reduction == "mean" else grad)
    own = scales if weight is None else scales * _picked(weight, labels)
    if not logits:
        return keep(_marks(labels, count), -own.unsqueeze(-1))
    last, is_wide = (x.ndim - 1,), estimate(count) >= _MANY_CLASSES
    chances = log_softmax_along(x, last).exp() if is_wide else softmax_along(x, last)
    slope = (chances - in_dtype(_marks(labels, count), x.dtype)) * own.unsqueeze(-1)
    if not smoothing:
        return slope
    return slope * (1 - smoothing) + _against_all(chances, weight) * (scales * smoothing / count).unsqueeze(-1)
