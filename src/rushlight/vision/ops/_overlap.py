"""How much pairs of boxes overlap. The pairwise scores and the losses share these formulas."""

from __future__ import annotations

import math

import rushlight
from rushlight._core import dtypes
from rushlight._core.errors import ShapeError
from rushlight._core.tensor import Tensor


def corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """(x1, y1) and (x2, y2), or the two halves of another format."""
    if boxes.shape[-1:] != (4,):
        raise ShapeError(f"boxes must have the shape (..., 4), got {tuple(boxes.shape)}")
    return boxes[..., :2], boxes[..., 2:]


def widened(boxes: Tensor) -> Tensor:
    """In a dtype that an area does not overflow."""
    if boxes.dtype.itemsize >= 4:
        return boxes
    return boxes.to(dtypes.float32 if boxes.dtype.is_floating_point else dtypes.int32)


def area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


class Overlap:
    """Of two tensors of (x1, y1, x2, y2) that broadcast. `eps` is added to the areas that are divided by."""

    def __init__(self, first: Tensor, second: Tensor, eps: float = 0) -> None:
        self.lows, self.highs = zip(corners(widened(first)), corners(widened(second)), strict=True)
        self.sides = [high - low for low, high in zip(self.lows, self.highs, strict=True)]
        shared = area((rushlight.minimum(*self.highs) - rushlight.maximum(*self.lows)).clamp(min=0))
        self.eps, self.union = eps, area(self.sides[0]) + area(self.sides[1]) - shared
        self.iou = shared / (self.union + eps)

    def _hull(self) -> Tensor:
        """The sides of the smallest box around both."""
        return rushlight.maximum(*self.highs) - rushlight.minimum(*self.lows)

    def generalized(self) -> Tensor:
        """Less the share of the hull that neither box covers (Rezatofighi et al., 2019)."""
        hull = area(self._hull().clamp(min=0))
        return self.iou - (hull - self.union) / (hull + self.eps)

    def distance(self, eps: float) -> Tensor:
        """Less the squared distance between the centres, over the hull's squared diagonal (Zheng et al., 2020)."""
        first, second = ((low + high) / 2 for low, high in zip(self.lows, self.highs, strict=True))
        return self.iou - (first - second).square().sum(-1) / (self._hull().square().sum(-1) + eps)

    def complete(self, eps: float) -> Tensor:
        """`distance`, less a penalty for unequal aspect ratios, whose weight has no gradient."""
        first, second = ((sides[..., 0] / sides[..., 1]).atan() for sides in self.sides)
        mismatch = 4 / math.pi**2 * (first - second).square()
        weight = (mismatch / (1 - self.iou + mismatch + eps)).detach()
        return self.distance(eps) - weight * mismatch
