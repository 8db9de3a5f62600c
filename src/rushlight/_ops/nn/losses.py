"""Regression, likelihood and margin losses."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DTypeError, ShapeError, ValueRangeError
from rushlight._core.interpreters import Precision
from rushlight._core.layout import broadcast_strides
from rushlight._core.location import warn
from rushlight._core.op import Function, Op
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import check, check_not_negative, check_positive, checked_index
from rushlight._ops.chunks import chunks, in_chunks
from rushlight._ops.gather_scatter import _gather, _scatter
from rushlight._ops.index.along import coordinates, taken_along
from rushlight._ops.linalg.distances import pairwise_distance
from rushlight._ops.nn.activations import logsigmoid
from rushlight._ops.nn.reduced_loss import are_alike, reduce_losses, reduced_loss
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import Operand, dtype_of, in_dtype, same_shape, widened
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.cat_split import cat

REDUCTION = 'bool? size_average=None, bool? reduce=None, str reduction="mean"'

_TINY_SQUARE = 1e-12  # keeps the cosine of a zero vector finite


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The two flags are an older way to name the reduction, and overrule it."""
    if size_average is None and reduce is None:
        return reduction
    reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    warn(f"size_average and reduce are deprecated; pass reduction={reduction!r}")
    return reduction


def loss(schema: str, autocast: Precision = "fp32") -> Callable[[Function], Op]:
    """Declare a loss. Its function takes neither `size_average` nor `reduce`, but the `reduction` that they choose."""

    def declare(function: Function) -> Op:
        def call(*args: Any) -> Tensor:
            if args[first] is not None or args[last - 1] is not None:
                args = (*args[:last], chosen_reduction(args[first], args[last - 1], args[last]), *args[last + 1 :])
            return function(*others(args))

        op = composite(schema, doc=function.__doc__, module="nn", autocast=autocast)(call)
        first, last = map([arg.name for arg in op.schema.args].index, ("size_average", "reduction"))
        others = operator.itemgetter(*(at for at in range(len(op.schema.args)) if at not in (first, last - 1)))
        return op

    return declare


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


def _huber(x: Any, target: Any, delta: float) -> Any:
    limited = _huber_slope(x, target, delta)
    return limited * (x - target - 0.5 * limited)


def _huber_slope(x: Any, target: Any, delta: float) -> Any:
    return (x - target).clip(-delta, delta)


_squared_error = reduced_loss("_squared_error", lambda x, y, _: (x - y) ** 2, lambda x, y, _: (x - y) * 2)
_huber_error = reduced_loss("_huber_error", _huber, _huber_slope)
_smooth_error = reduced_loss(
    "_smooth_error", lambda x, y, beta: _huber(x, y, beta) / beta, lambda x, y, beta: _huber_slope(x, y, beta) / beta
)


def _of_difference(op: Op, x: Tensor, target: Tensor, reduction: str, setting: float) -> Tensor:
    if not are_alike(x, target):
        x = _difference(x, target)
        target = x.new_zeros(()).expand(x.shape)
    return op.apply((x, target, reduction, setting))


@loss(f"mse_loss(Tensor input, Tensor target, {REDUCTION}, Tensor? weight=None) -> Tensor")
def mse_loss(x: Tensor, target: Tensor, reduction: str, weight: Tensor | None) -> Tensor:
    """The squared difference, reduced by "mean", "sum" or "none"."""
    if weight is None and are_alike(x, target):
        return _squared_error.apply((x, target, reduction, 0.0))
    losses = _weighted(_difference(x, target).square(), weight)
    return reduce_losses(losses, reduction, weight)


@loss(f"l1_loss(Tensor input, Tensor target, {REDUCTION}, Tensor? weight=None) -> Tensor")
def l1_loss(x: Tensor, target: Tensor, reduction: str, weight: Tensor | None) -> Tensor:
    """The absolute difference, reduced by "mean", "sum" or "none"."""
    losses = _weighted(_difference(x, target).abs(), weight)
    return reduce_losses(losses, reduction, weight)


@composite(
    'huber_loss(Tensor input, Tensor target, str reduction="mean", float delta=1.0, Tensor? weight=None) -> Tensor',
    module="nn",
    autocast="fp32",
)
def huber_loss(x: Tensor, target: Tensor, reduction: str, delta: float, weight: Tensor | None) -> Tensor:
    """d² / 2 for a difference d within `delta` of zero, and delta * (|d| - delta / 2) beyond."""
    check_positive("delta", delta)
    losses = _of_difference(_huber_error, x, target, reduction if weight is None else "none", delta)
    return losses if weight is None else reduce_losses(_weighted(losses, weight), reduction)


@loss(f"smooth_l1_loss(Tensor input, Tensor target, {REDUCTION}, float beta=1.0) -> Tensor")
def smooth_l1_loss(x: Tensor, target: Tensor, reduction: str, beta: float) -> Tensor:
    """d² / (2 beta) for a difference d within `beta` of zero, and |d| - beta / 2 beyond."""
    check_not_negative("beta", beta)
    if not beta:
        return reduce_losses(_difference(x, target).abs(), reduction)
    return _of_difference(_smooth_error, x, target, reduction, beta)


@loss(f"kl_div(Tensor input, Tensor target, {REDUCTION}, bool log_target=False) -> Tensor")
def kl_div(x: Tensor, target: Tensor, reduction: str, log_target: bool) -> Tensor:
    """target * (log(target) - x) for log-probabilities x. The reduction "batchmean" gives the divergence per sample."""
    dtype = dtype_of(x, target)
    if reduction == "mean":
        warn("reduction='mean' averages over the classes as well; 'batchmean' gives the Kullback-Leibler divergence")
    x, target = widened(x), widened(target)
    losses = target.exp() * (target - x) if log_target else target.xlogy(target) - target * x
    if reduction == "batchmean":
        return in_dtype(losses.sum() / (x.shape[0] if x.ndim else 1), dtype)
    return in_dtype(reduce_losses(losses, reduction), dtype)


@loss(
    "poisson_nll_loss(Tensor input, Tensor target, bool log_input=True, bool full=False, bool? size_average=None, "
    'float eps=1e-08, bool? reduce=None, str reduction="mean") -> Tensor'
)
def poisson_nll_loss(x: Tensor, target: Tensor, log_input: bool, full: bool, eps: float, reduction: str) -> Tensor:
    """rate - target * log(rate), given the rate's logarithm or the rate. `full` adds Stirling's log(target!)."""
    losses = x.exp() - target * x if log_input else x - target * (x + eps).log()
    if full:
        losses = losses + keep(~(target <= 1), target * target.log() - target + 0.5 * (2 * math.pi * target).log())
    return reduce_losses(losses, reduction)


def _aligned_variance(x: Tensor, variance: Tensor) -> Tensor:
    if variance.shape != x.shape and variance.shape == x.shape[:-1]:
        return variance.unsqueeze(-1)
    if variance.ndim != x.ndim or any(size not in (1, own) for size, own in zip(variance.shape, x.shape, strict=True)):
        expected = f"var must have the input's shape {tuple(x.shape)}, but for sizes of 1 or the last dimension"
        raise ValueRangeError(f"{expected}, got {tuple(variance.shape)}")
    return variance


@composite(
    "gaussian_nll_loss(Tensor input, Tensor target, Tensor var, bool full=False, float eps=1e-06, "
    'str reduction="mean") -> Tensor',
    numbers=["var"],
    module="nn",
)
def gaussian_nll_loss(x: Tensor, target: Tensor, variance: Operand, full: bool, eps: float, reduction: str) -> Tensor:
    """(log(var) + (x - target)² / var) / 2, where a `var` below `eps` counts as `eps`. `full` adds log(2π) / 2."""
    if isinstance(variance, Tensor):
        fixed = variance.detach()
        check(~(fixed < 0), fixed, "var must not be negative, got {}", False)
        variance = _aligned_variance(x, variance + (eps - fixed).clamp(min=0))
    elif variance < 0:
        raise ValueRangeError(f"var must not be negative, got {variance}")
    else:
        variance = x.new_full((), max(variance, eps))
    losses = 0.5 * (variance.log() + (x - target).square() / variance)
    return reduce_losses(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)


def _check_same_rank(*tensors: Tensor) -> None:
    if len({each.ndim for each in tensors}) > 1:
        shapes = ", ".join(str(tuple(each.shape)) for each in tensors)
        raise ShapeError(f"expected equally many dimensions, got shapes {shapes}")


@loss(f"margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, {REDUCTION}) -> Tensor")
def margin_ranking_loss(first: Tensor, second: Tensor, target: Tensor, margin: float, reduction: str) -> Tensor:
    """max(0, margin - target * (input1 - input2)), where a target of 1 ranks the first higher and -1 the second."""
    _check_same_rank(first, second, target)
    return reduce_losses((margin - target * (first - second)).clamp(min=0), reduction)


@loss(f"hinge_embedding_loss(Tensor input, Tensor target, float margin=1.0, {REDUCTION}) -> Tensor")
def hinge_embedding_loss(x: Tensor, target: Tensor, margin: float, reduction: str) -> Tensor:
    """x where the target is 1, and max(0, margin - x) where it is -1."""
    return reduce_losses(keep(target != 1, (margin - x).clamp(min=0)) + keep(target != -1, x), reduction)


@loss(f"cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, {REDUCTION}) -> Tensor")
def cosine_embedding_loss(first: Tensor, second: Tensor, target: Tensor, margin: float, reduction: str) -> Tensor:
    """1 - cosine between rows where the target is 1, and max(0, cosine - margin) where it is -1."""
    if target.ndim > 1 or not first.ndim == second.ndim == target.ndim + 1:
        shapes = f"{tuple(first.shape)}, {tuple(second.shape)} and {tuple(target.shape)}"
        raise ShapeError(f"expected inputs ([N,] D) and a target ([N]), got {shapes}")
    first_square, second_square = ((each * each).sum(-1) + _TINY_SQUARE for each in (first, second))
    cosines = (first * second).sum(-1) / (first_square * second_square).sqrt()
    return reduce_losses(
        keep(target == 1, 1 - cosines) + keep(target == -1, (cosines - margin).clamp(min=0)), reduction
    )


@loss(f"soft_margin_loss(Tensor input, Tensor target, {REDUCTION}) -> Tensor")
def soft_margin_loss(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    """log(1 + exp(-target * x)), for targets of 1 and -1."""
    broadcast_strides(target._layout, x._layout.shape)
    return reduce_losses(-logsigmoid(x * in_dtype(target, x.dtype)), reduction)


@loss(
    f"multilabel_soft_margin_loss(Tensor input, Tensor target, Tensor? weight=None, {REDUCTION}) -> Tensor",
    autocast="unchanged",
)
def multilabel_soft_margin_loss(x: Tensor, target: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    """The binary cross-entropy of logits (N, C) against targets of 0 and 1, averaged over the classes."""
    losses = (target - 1) * logsigmoid(-x) - target * logsigmoid(x)
    return reduce_losses((losses if weight is None else losses * weight).sum(x.ndim - 1) / x.size(-1), reduction)


def _rows_of_scores(x: Tensor, target: Tensor) -> Tensor:
    if x.ndim > 2 or (x.ndim and not x.shape[-1]):
        raise ShapeError(f"expected scores (N, C) or (C) for at least one class, got {tuple(x.shape)}")
    if target.dtype is not dtypes.int64:
        raise DTypeError(f"a target of class indices must be torch.int64, got {target.dtype}")
    return widened(x if x.ndim == 2 else x.reshape(1, -1))


@loss(
    f"multi_margin_loss(Tensor input, Tensor target, Scalar p=1, float margin=1.0, Tensor? weight=None, "
    f"{REDUCTION}) -> Tensor"
)
def multi_margin_loss(
    x: Tensor, target: Tensor, power: int, margin: float, weight: Tensor | None, reduction: str
) -> Tensor:
    """weight[target] * max(0, margin - x[target] + x[i]) ** p, summed over the other classes i and divided by C."""
    if power not in (1, 2):
        raise ValueRangeError(f"p must be 1 or 2, got {power}")
    rows = _rows_of_scores(x, target)
    count, classes = rows.shape
    if target.ndim > 1 or target.numel() != count:
        raise ShapeError(f"expected one target for each of {count} samples, got shape {tuple(target.shape)}")
    if weight is not None and (weight.ndim > 1 or weight.numel() != classes):
        raise ShapeError(f"weight must hold one number for each of {classes} classes, got {tuple(weight.shape)}")
    message = f"target {{}} is out of bounds for {classes} classes"
    labels = checked_index(target.reshape(count, 1), classes, False, message)
    shortfalls = keep(labels != iota(classes), (margin - taken_along(rows, 1, labels) + rows).relu())
    losses = (shortfalls**power).sum(1) / classes
    if weight is not None:
        losses = losses * _gather(weight.flatten(), (labels[:, 0],))
    return reduce_losses(in_dtype(losses.reshape(target.shape), x.dtype), reduction)


def _shortfalls(chosen: Tensor, listed: Tensor, scores: Tensor, is_other: Tensor) -> Tensor:
    """max(0, 1 - chosen[n, j] + scores[n, i]) as [n, j, i], where j is listed and i is another class."""
    return keep(listed[:, :, None] & is_other[:, None], (1 - chosen[:, :, None] + scores[:, None]).relu())


def _total_shortfalls_vjp(
    grad: Tensor, chosen: Tensor, listed: Tensor, scores: Tensor, is_other: Tensor
) -> tuple[Tensor, Tensor]:
    of_chosen, of_scores = [], scores.new_zeros(scores.shape)
    for start, count in chunks(chosen.shape[1], scores.numel()):
        labels = chosen.detach().narrow(1, start, count), listed.narrow(1, start, count)
        passed = keep(_shortfalls(*labels, scores.detach(), is_other) > 0, grad.narrow(1, start, count)[:, :, None])
        of_chosen.append(-passed.sum(2))
        of_scores = of_scores + passed.sum(1)
    return cat(of_chosen, 1), of_scores


@composite(
    "_total_shortfalls(Tensor chosen, Tensor listed, Tensor scores, Tensor is_other) -> Tensor",
    infer=same_shape,
    vjp={"chosen scores": _total_shortfalls_vjp},
)
def _total_shortfalls(chosen: Tensor, listed: Tensor, scores: Tensor, is_other: Tensor) -> Tensor:
    """The sum of `_shortfalls` for each label. The gradient computes them again, so they are never all kept."""

    def totals(start: int, count: int) -> Tensor:
        return _shortfalls(chosen.narrow(1, start, count), listed.narrow(1, start, count), scores, is_other).sum(2)

    return in_chunks(totals, chosen.shape[1], scores.numel(), 1)


@loss(f"multilabel_margin_loss(Tensor input, Tensor target, {REDUCTION}) -> Tensor")
def multilabel_margin_loss(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    """max(0, 1 - x[j] + x[i]) / C, summed over the classes j that a target lists before any -1, and the others i."""
    rows = _rows_of_scores(x, target)
    if target.shape != x.shape and (max(x.ndim, target.ndim) > 1 or target.numel() != x.numel()):
        raise ShapeError(f"the target must have the input's shape {tuple(x.shape)}, got {tuple(target.shape)}")
    labels, classes = target.reshape(rows.shape), rows.shape[1]
    check((labels >= -1) & (labels < classes), labels, f"target {{}} is out of bounds for {classes} classes", False)
    places = iota(classes)
    listed, labels = places < select(labels < 0, places, classes).amin(1, True), labels.clamp(0, classes - 1)
    is_other = _scatter(labels.new_zeros(rows.shape), coordinates(labels, 1), listed.to(labels.dtype), True) == 0
    totals = _total_shortfalls(taken_along(rows, 1, labels), listed, rows, is_other).sum(1)
    return reduce_losses(in_dtype((totals / classes).reshape(x.shape[:-1]), x.dtype), reduction)


def _triplets(
    anchor: Tensor, positive: Tensor, negative: Tensor, distance: Function, margin: float, swap: bool
) -> Tensor:
    if margin <= 0:
        raise ValueRangeError(f"margin must be positive, got {margin}")
    _check_same_rank(anchor, positive, negative)
    near, far = distance(anchor, positive), distance(anchor, negative)
    return (margin + near - (far.minimum(distance(positive, negative)) if swap else far)).clamp(min=0)


_TRIPLET = "Tensor anchor, Tensor positive, Tensor negative"


@loss(
    f"triplet_margin_loss({_TRIPLET}, float margin=1.0, float p=2.0, float eps=1e-06, bool swap=False, "
    f"{REDUCTION}) -> Tensor"
)
def triplet_margin_loss(
    anchor: Tensor, positive: Tensor, negative: Tensor, margin: float, p: float, eps: float, swap: bool, reduction: str
) -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), where d is `pairwise_distance`.

    With `swap`, the positive stands in for the anchor if it is nearer to the negative.
    """
    return reduce_losses(
        _triplets(anchor, positive, negative, lambda *pair: pairwise_distance(*pair, p, eps), margin, swap), reduction
    )


@composite(
    f"triplet_margin_with_distance_loss({_TRIPLET}, *, Any distance_function=None, float margin=1.0, bool swap=False, "
    'str reduction="mean") -> Tensor',
    module="nn",
    autocast="inner_ops",
)
def triplet_margin_with_distance_loss(
    anchor: Tensor, positive: Tensor, negative: Tensor, distance: Any, margin: float, swap: bool, reduction: str
) -> Tensor:
    """`triplet_margin_loss` with any function for the distance."""
    distance = pairwise_distance if distance is None else distance
    return reduce_losses(_triplets(anchor, positive, negative, distance, margin, swap), reduction)


_PAIRS = "Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=0"
# Called from Python, PyTorch's operators reduce no loss by default, whatever their schemas say.
declare_top_level(cosine_embedding_loss, _PAIRS)
declare_top_level(margin_ranking_loss, _PAIRS)
declare_top_level(hinge_embedding_loss, "Tensor input, Tensor target, float margin=1.0, int reduction=0")
declare_top_level(kl_div, "Tensor input, Tensor target, int reduction=0, *, bool log_target=False")
declare_top_level(poisson_nll_loss, "Tensor input, Tensor target, bool log_input, bool full, float eps, int reduction")
declare_top_level(
    triplet_margin_loss,
    "Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float p=2.0, float eps=1e-06, bool swap=False, "
    "int reduction=0",
)
