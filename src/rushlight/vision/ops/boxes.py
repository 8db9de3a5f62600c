"""Boxes, as rows of (x1, y1, x2, y2) unless a format is named."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import rushlight
from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.errors import DTypeError, ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight.vision.ops._overlap import Overlap, area, corners, widened

_FORMATS = ("xyxy", "xywh", "cxcywh")
_ROTATED_FORMATS = ("xywhr", "cxcywhr", "xyxyxyxy")


def _check_format(name: str) -> None:
    if name not in _FORMATS:
        error = UnsupportedError if name in _ROTATED_FORMATS else ValueRangeError
        raise error(f"a format of boxes must be one of {_FORMATS}, got {name!r}")


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Between "xyxy" (two corners), "xywh" (the first corner and the sides) and "cxcywh" (the centre and the sides)."""
    _check_format(in_fmt)
    _check_format(out_fmt)
    if in_fmt == out_fmt:
        return boxes.clone()
    low, high = place, sides = corners(boxes)
    if in_fmt != "xyxy":
        low, high = (place, place + sides) if in_fmt == "xywh" else (place - sides / 2, place + sides / 2)
    if out_fmt == "xyxy":
        return rushlight.cat([low, high], -1)
    return rushlight.cat([low if out_fmt == "xywh" else (low + high) / 2, high - low], -1)


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """Width times height."""
    _check_format(fmt)
    first, second = corners(widened(boxes))
    return area(second - first if fmt == "xyxy" else second)


def _pairs(boxes1: Tensor, boxes2: Tensor) -> Overlap:
    return Overlap(boxes1.unsqueeze(-2), boxes2.unsqueeze(-3))


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """Intersection over union, (..., N, M), for each pair from (..., N, 4) and (..., M, 4)."""
    return _pairs(*(box_convert(widened(each), fmt, "xyxy") for each in (boxes1, boxes2))).iou


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of the smallest box around a pair that neither covers."""
    return _pairs(boxes1, boxes2).generalized()


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`box_iou`, less a penalty for the distance between the centres."""
    return _pairs(boxes1, boxes2).distance(eps)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`distance_box_iou`, less a penalty for unequal aspect ratios."""
    return _pairs(boxes1, boxes2).complete(eps)


def clip_boxes_to_image(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """Move the corners to within an image of (height, width). A row may hold several boxes."""
    height, width = size
    x, y = boxes[..., 0::2].clamp(min=0).clamp(max=width), boxes[..., 1::2].clamp(min=0).clamp(max=height)
    return rushlight.stack([x, y], -1).flatten(-2)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The indices of the boxes whose sides are both at least `min_size`."""
    low, high = corners(boxes)
    return (high - low >= min_size).all(-1).nonzero()[:, 0]


def masks_to_boxes(masks: Tensor) -> Tensor:
    """The first and last columns and rows that each of (N, height, width) masks covers, or zeros for an empty one."""
    if masks.numel() == 0:
        return masks.new_zeros(0, 4, dtype=dtypes.float32)
    if masks.ndim != 3:
        raise ShapeError(f"masks must have the shape (N, height, width), got {tuple(masks.shape)}")
    covered = [(masks != 0).any(dim).byte() for dim in (1, 2)]
    firsts = [each.argmax(1) for each in covered]
    lasts = [(each * rushlight.arange(each.shape[1], device=masks.device)).amax(1) for each in covered]
    return rushlight.stack([*firsts, *lasts], 1).float()


@primitive(
    "_unsuppressed(Tensor boxes, Tensor groups, float threshold) -> Tensor",
    infer=None,
    partial_infer=lambda *_: ((None,), dtypes.int64),
)
def _unsuppressed(boxes: Array, groups: Array, threshold: float) -> Array:
    """The positions of the boxes that overlap no earlier one that was kept in their group by more than `threshold`."""
    areas, kept = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]), []
    for group in np.unique(groups):
        waiting = np.flatnonzero(groups == group)
        while len(waiting):
            best, waiting = waiting[0], waiting[1:]
            kept.append(best)
            others = boxes[waiting]
            sides = np.minimum(others[:, 2:], boxes[best, 2:]) - np.maximum(others[:, :2], boxes[best, :2])
            shared = np.maximum(sides[:, 0], 0) * np.maximum(sides[:, 1], 0)
            waiting = waiting[~(shared / (areas[best] + areas[waiting] - shared) > np.float64(threshold))]
    return np.sort(np.array(kept, np.int64))


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms`, in which a box suppresses only those with the same value in `idxs`, such as a class."""
    if boxes.numel() == 0:
        return boxes.new_zeros(0, dtype=dtypes.int64)
    if boxes.shape[1:] != (4,) or not scores.shape == idxs.shape == boxes.shape[:1]:
        shapes = ", ".join(str(tuple(each.shape)) for each in (boxes, scores, idxs))
        raise ShapeError(f"expected boxes (N, 4), with a score and a group for each, got {shapes}")
    if not boxes.dtype.is_floating_point:
        raise DTypeError(f"non-maximum suppression needs boxes of floats, got {boxes.dtype}")
    order = scores.detach().argsort(descending=True, stable=True)
    return order[_unsuppressed(widened(boxes.detach())[order], idxs.detach()[order], float(iou_threshold))]


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Non-maximum suppression: the indices of the boxes to keep, best first.

    A box is dropped if its IoU with a kept one of a higher score is above the threshold. Ties go to the earlier box.
    """
    return batched_nms(boxes, scores, rushlight.zeros_like(scores, dtype=dtypes.int64), iou_threshold)
