"""Laying images out in a grid, and saving them."""

from __future__ import annotations

import os
from typing import Any, BinaryIO

import rushlight
from rushlight._core import dtypes
from rushlight._core.errors import ArgumentError, ShapeError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.nn import functional
from rushlight.vision.transforms.functional import to_pil_image

_LEAST_RANGE = 1e-5


def make_grid(
    tensor: Tensor | list[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One image of a batch or a list of them, `nrow` to a row. Grey images get three channels.

    `normalize` maps `value_range` to [0, 1]. By default that is the batch's range, or with `scale_each` each image's.
    """
    images = _as_batch(tensor)
    if nrow < 1 or padding < 0:
        raise ValueRangeError(f"nrow must be positive and padding not negative, got {nrow} and {padding}")
    if normalize:
        images = _in_unit_range(images, value_range, scale_each)
    if len(images) == 1:
        return images[0]
    columns = min(nrow, len(images))
    cells = functional.pad(images, (padding, 0, padding, 0, 0, 0, 0, -len(images) % columns), value=pad_value)
    grid = cells.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3, 4).flatten(1, 2)
    return functional.pad(grid, (0, padding, 0, padding), value=pad_value).contiguous()


def save_image(
    tensor: Tensor | list[Tensor], fp: str | os.PathLike[str] | BinaryIO, format: str | None = None, **kwargs: Any
) -> None:
    """Save `make_grid(tensor, **kwargs)`, whose values run from 0 to 1, in the format of the file's extension."""
    levels = (make_grid(tensor, **kwargs) * 255 + 0.5).clamp(0, 255)
    to_pil_image(levels.to(dtypes.uint8)).save(fp, format=format)


def _as_batch(images: Any) -> Tensor:
    if isinstance(images, list):
        images = rushlight.stack(images)
    if not isinstance(images, Tensor):
        raise ArgumentError(f"expected a tensor or a list of tensors, got {type(images).__name__}")
    if not 2 <= images.ndim <= 4 or not images.numel():
        raise ShapeError(f"expected an image or (batch, channels, height, width), got shape {tuple(images.shape)}")
    batch = images.detach()[(None,) * (4 - images.ndim)]
    return batch.repeat(1, 3, 1, 1) if batch.shape[1] == 1 else batch


def _in_unit_range(images: Tensor, value_range: tuple[float, float] | None, scale_each: bool) -> Tensor:
    if value_range is not None:
        low, high = value_range
        return (images.clamp(low, high) - low) / max(high - low, _LEAST_RANGE)
    over = (1, 2, 3) if scale_each else (0, 1, 2, 3)
    darkest = images.amin(over, keepdim=True)
    return (images - darkest) / (images.amax(over, keepdim=True) - darkest).clamp(min=_LEAST_RANGE)
