"""Focal loss (Lin et al., 2017)."""

from __future__ import annotations

from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.nn import functional
from rushlight.vision.ops._box_losses import reduced


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """Binary cross-entropy of logits, times the probability of the wrong answer to the power `gamma`.

    Positive targets weigh `alpha` and negative ones 1 - `alpha`, unless that is -1.
    """
    if not 0 <= alpha <= 1 and alpha != -1:
        raise ValueRangeError(f"alpha must be from 0 to 1, or -1 for no weights, got {alpha}")
    chance = inputs.sigmoid()
    wrong = chance + targets - 2 * chance * targets
    losses = functional.binary_cross_entropy_with_logits(inputs, targets, reduction="none") * wrong**gamma
    return reduced(losses if alpha == -1 else losses * (1 - alpha + (2 * alpha - 1) * targets), reduction)
