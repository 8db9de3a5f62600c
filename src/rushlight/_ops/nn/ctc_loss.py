"""The loss of connectionist temporal classification, for label sequences of unknown alignment."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.device import CPU
from rushlight._core.errors import DomainError, DTypeError, ShapeError, UnsupportedError
from rushlight._core.interpreters import thread
from rushlight._core.layout import layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check
from rushlight._ops.nn.reduced_loss import reduce_losses
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import in_dtype, same_shape, widened
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.tensor.construction import tensor


class _Lattice:
    """The paths through time (T) and states (S) for each sample (N). The states are its labels, between blanks."""

    def __init__(self, log_probs: Array, targets: Array, durations: Array, lengths: Array, blank: int) -> None:
        steps, count, classes = log_probs.shape
        if not ((durations >= 0) & (durations <= steps)).all():
            raise DomainError(f"input_lengths must be between 0 and {steps}, got {durations.tolist()}")
        fits = lengths.sum() == len(targets) if targets.ndim == 1 else (lengths <= targets.shape[1]).all()
        if not fits or (lengths < 0).any():
            raise DomainError(f"target_lengths {lengths.tolist()} do not fit targets of shape {targets.shape}")
        present = np.arange(lengths.max(initial=0)) < lengths[:, None]
        labels = targets if targets.ndim == 1 else targets[:, : present.shape[1]][present]
        check.kernel((labels >= 0) & (labels < classes), labels, f"target {{}} is not one of {classes} classes", False)
        self.states = np.full((count, 2 * present.shape[1] + 1), blank)
        self.states[:, 1::2][present] = labels
        self.emissions = np.take_along_axis(log_probs, self.states[None], 2).astype(np.float64)
        # A path may jump over the blank between two labels that differ.
        self.jumps = np.where(self.states[:, 2:] != self.states[:, :-2], 0, -np.inf)
        to_end = 2 * lengths[:, None] - np.arange(self.states.shape[1])
        self.endings, self.durations = np.where((to_end == 0) | (to_end == 1), 0, -np.inf), durations

    def prefixes(self) -> Array:
        """(T + 1, N, S): the log-probability of the paths that are in each state after so many steps."""
        totals = np.full((len(self.emissions) + 1, *self.states.shape), -np.inf)
        totals[0, :, 0] = 0
        for step, emitted in enumerate(self.emissions):
            totals[step + 1] = _moved_on(totals[step], self.jumps) + emitted
        return totals

    def suffixes(self) -> Array:
        """(T, N, S): the log-probability of finishing from each state, once a step has been emitted."""
        totals, later = np.empty(self.emissions.shape), np.full(self.states.shape, -np.inf)
        for step in reversed(range(len(totals))):
            totals[step] = np.where((self.durations == step + 1)[:, None], self.endings, later)
            entered = np.where((step < self.durations)[:, None], totals[step] + self.emissions[step], -np.inf)
            later = _moved_on(entered[:, ::-1], self.jumps[:, ::-1])[:, ::-1]
        return totals

    def log_likelihoods(self, prefixes: Array) -> Array:
        return np.logaddexp.reduce(prefixes[self.durations, np.arange(len(self.states))] + self.endings, 1)


def _moved_on(totals: Array, jumps: Array) -> Array:
    """In one step a path stays in its state, goes to the next, or jumps to the one after."""
    moved = totals.copy()
    moved[:, 1:] = np.logaddexp(moved[:, 1:], totals[:, :-1])
    moved[:, 2:] = np.logaddexp(moved[:, 2:], totals[:, :-2] + jumps)
    return moved


_LATTICE = "Tensor self, Tensor targets, Tensor durations, Tensor lengths, int blank"


def _no_second_derivative(grad: Tensor) -> NoReturn:
    raise UnsupportedError("ctc_loss has no second derivative")


@primitive(f"_ctc_slope({_LATTICE}) -> Tensor", infer=same_shape, vjp=_no_second_derivative)
def _ctc_slope(log_probs: Array, targets: Array, durations: Array, lengths: Array, blank: int) -> Array:
    """Each class's probability less its posterior: as in PyTorch, the gradient for the logits under a log-softmax."""
    lattice = _Lattice(log_probs, targets, durations, lengths, blank)
    prefixes = lattice.prefixes()
    visits = np.exp(prefixes[1:] + lattice.suffixes() - lattice.log_likelihoods(prefixes)[:, None])
    rows = np.arange(math.prod(log_probs.shape[:2])).reshape(*log_probs.shape[:2], 1) * log_probs.shape[2]
    posteriors = np.bincount((rows + lattice.states).ravel(), visits.ravel(), log_probs.size).reshape(log_probs.shape)
    return np.where((np.arange(len(log_probs))[:, None] < durations)[..., None], np.exp(log_probs) - posteriors, 0)


@primitive(
    f"_ctc({_LATTICE}, bool zero_infinity) -> Tensor", infer=lambda x, *_: layout(x.shape[1:2], x.dtype), can_fail=True
)
def _ctc(log_probs: Array, targets: Array, durations: Array, lengths: Array, blank: int, zero_infinity: bool) -> Array:
    lattice = _Lattice(log_probs, targets, durations, lengths, blank)
    return -lattice.log_likelihoods(lattice.prefixes())


@_ctc.vjp("self")
def _ctc_vjp(
    grad: Tensor,
    self: Tensor,
    targets: Tensor,
    durations: Tensor,
    lengths: Tensor,
    blank: int,
    zero_infinity: bool,
    out: Tensor,
) -> Tensor:
    slopes = _ctc_slope(self, targets, durations, lengths, blank)
    return (keep((out != math.inf)[:, None], slopes) if zero_infinity else slopes) * grad[:, None]


def _one_for_each_sample(name: str, given: Any, count: int) -> Tensor:
    lengths = (given if isinstance(given, Tensor) else tensor(given, device=thread.device or CPU)).flatten()
    if lengths.dtype.is_floating_point:
        raise DTypeError(f"{name} must be integers, got {lengths.dtype}")
    if len(lengths) != count:
        raise ShapeError(f"{name} must have one length for each of {count} samples, got {len(lengths)}")
    return lengths.long()


@composite(
    "ctc_loss(Tensor log_probs, Tensor targets, Any input_lengths, Any target_lengths, int blank=0, "
    'str reduction="mean", bool zero_infinity=False) -> Tensor',
    module="nn",
    autocast="fp32",
)
def ctc_loss(
    x: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any, blank: int, reduction: str, zero_infinity: bool
) -> Tensor:
    """Connectionist temporal classification: minus the log-probability of all alignments of each target.

    The input is (T, N, C) or (T, C), and the targets are padded to (N, S) or joined in a vector. The mean divides each
    loss by its target's length first. With `zero_infinity`, a target that cannot be aligned costs nothing.
    """
    if x.ndim not in (2, 3) or not x.numel():
        raise ShapeError(f"expected log-probabilities (T, N, C) or (T, C) with no size of 0, got {tuple(x.shape)}")
    batch = widened(x if x.ndim == 3 else x.unsqueeze(1))
    _, count, classes = batch.shape
    if targets.ndim != 1 and targets.shape[:-1] != (count,):
        raise ShapeError(f"expected targets of shape ({count}, S) or in one vector, got {tuple(targets.shape)}")
    if not 0 <= blank < classes:
        raise DomainError(f"blank must be one of the {classes} classes, got {blank}")
    durations = _one_for_each_sample("input_lengths", input_lengths, count)
    lengths = _one_for_each_sample("target_lengths", target_lengths, count)
    losses = _ctc(batch, in_dtype(targets.detach(), dtypes.int64), durations, lengths, blank, zero_infinity)
    if zero_infinity:
        losses = keep(losses != math.inf, losses)
    if reduction == "mean":
        losses = losses / lengths.clamp(min=1)
    return in_dtype(reduce_losses(losses if x.ndim == 3 else losses[0], reduction), x.dtype)


declare_top_level(
    ctc_loss,
    "Tensor log_probs, Tensor targets, Any input_lengths, Any target_lengths, int blank=0, int reduction=0, "
    "bool zero_infinity=False",
)
