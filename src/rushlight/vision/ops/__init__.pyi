# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight.compat.vision.ops import misc as misc
from rushlight.vision.ops import boxes as boxes, focal_loss as focal_loss
from rushlight.vision.ops._box_losses import complete_box_iou_loss, distance_box_iou_loss, generalized_box_iou_loss
from rushlight.vision.ops._layers import Conv2dNormActivation, Conv3dNormActivation, FrozenBatchNorm2d, MLP, Permute, SqueezeExcitation
from rushlight.vision.ops.boxes import batched_nms, box_area, box_convert, box_iou, clip_boxes_to_image, complete_box_iou, distance_box_iou, generalized_box_iou, masks_to_boxes, nms, remove_small_boxes
from rushlight.vision.ops.focal_loss import sigmoid_focal_loss
from rushlight.vision.ops.roi_align import RoIAlign, roi_align
from rushlight.vision.ops.stochastic_depth import StochasticDepth, stochastic_depth

__all__ = [
    "Conv2dNormActivation", "Conv3dNormActivation", "FrozenBatchNorm2d", "MLP", "Permute", "RoIAlign",
    "SqueezeExcitation", "StochasticDepth", "batched_nms", "box_area", "box_convert", "box_iou", "clip_boxes_to_image",
    "complete_box_iou", "complete_box_iou_loss", "distance_box_iou", "distance_box_iou_loss", "generalized_box_iou",
    "generalized_box_iou_loss", "masks_to_boxes", "nms", "remove_small_boxes", "roi_align", "sigmoid_focal_loss",
    "stochastic_depth",
]
