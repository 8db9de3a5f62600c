"""Transforming a batch of images at once, where that gives just what transforming each would."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight.utils.data import default_collate
from rushlight.vision._pillow import is_pillow_image, pillow
from rushlight.vision.transforms._composition import Compose, TransformFn, apply_all
from rushlight.vision.transforms._conversions import ConvertImageDtype, Normalize, PILToTensor, ToTensor, unit_range
from rushlight.vision.transforms.v2 import ToDtype, ToImage

_TO_TENSOR = (ToTensor, PILToTensor, ToImage)
_PIXELWISE = (Normalize, ConvertImageDtype, ToDtype)


def transformed_batch(transform: Any, pixels: Array) -> Tensor | None:
    """The transform of each image in an array of bytes, stacked; or None, before any work, if that has no short cut.

    The short cut is for a conversion to a tensor that is followed only by steps that treat each pixel alike.
    """
    steps = _steps(transform)
    split = next((position for position, step in enumerate(steps) if type(step) in _TO_TENSOR), None)
    if split is None or not all(type(step) in _PIXELWISE for step in steps[split + 1 :]):
        return None
    if split:
        images = [apply_all(steps[:split], pillow().Image.fromarray(each)) for each in pixels]
        if not _are_alike(images):
            return default_collate([apply_all(steps[split:], image) for image in images])
        pixels = np.array([np.asarray(image) for image in images])
    planes = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
    batch = unit_range(planes) if type(steps[split]) is ToTensor else rushlight.from_numpy(planes.copy())
    return apply_all(steps[split + 1 :], batch)


def _steps(transform: Any) -> list[TransformFn]:
    if type(transform) is not Compose:
        return [transform]
    return [step for part in transform.transforms for step in _steps(part)]


def _are_alike(images: Sequence[Any]) -> bool:
    if not all(map(is_pillow_image, images)):
        return False
    return len({(image.mode, image.size) for image in images}) == 1 and images[0].mode in ("L", "RGB")
