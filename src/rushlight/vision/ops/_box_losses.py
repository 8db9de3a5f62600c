"""One less each kind of IoU, between each box and its own target."""

from __future__ import annotations

from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.vision.ops._overlap import Overlap


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """The mean of no losses is zero, since an image may have no objects."""
    if reduction not in ("none", "mean", "sum"):
        raise ValueRangeError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" and losses.numel() else losses.sum()


def generalized_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """1 - `generalized_box_iou`, row by row."""
    return reduced(1 - Overlap(boxes1, boxes2, eps).generalized(), reduction)


def distance_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """1 - `distance_box_iou`, row by row."""
    return reduced(1 - Overlap(boxes1, boxes2, eps).distance(eps), reduction)


def complete_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """1 - `complete_box_iou`, row by row."""
    return reduced(1 - Overlap(boxes1, boxes2, eps).complete(eps), reduction)
