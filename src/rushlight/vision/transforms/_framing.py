"""Resizing, cropping, padding and flipping."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._core.errors import ArgumentError, UnsupportedError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.nn import functional
from rushlight.vision._pillow import pillow
from rushlight.vision.transforms._images import (
    PILLOW_FILTERS,
    Fill,
    Image,
    Interpolation,
    InterpolationMode,
    as_float_batch,
    as_pair,
    fill_by_channel,
    get_dimensions,
    interpolation_mode,
    is_tensor_image,
    pillow_fill,
)

Extent = int | Sequence[int]
_PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def resize(
    img: Image,
    size: Extent,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Image:
    """Resize to (height, width), or in proportion to a short side of `size` and a long one within `max_size`."""
    mode, (_, height, width) = interpolation_mode(interpolation), get_dimensions(img)
    wanted = _resized_shape(height, width, size, max_size)
    if wanted == (height, width):
        return img
    if not is_tensor_image(img):
        return img.resize(wanted[::-1], PILLOW_FILTERS[mode])
    if mode.value not in ("nearest", "nearest-exact", "bilinear", "bicubic"):
        raise UnsupportedError(f"{mode.value} interpolation is only for Pillow's images")
    smooths = bool(antialias) and not mode.value.startswith("nearest")
    return as_float_batch(img, lambda batch: functional.interpolate(batch, wanted, mode=mode.value, antialias=smooths))


def _resized_shape(height: int, width: int, size: Any, max_size: int | None) -> tuple[int, int]:
    sides = as_pair(size)
    if min(sides) <= 0:
        raise ValueRangeError(f"size must be positive, got {size}")
    if isinstance(size, Sequence) and len(size) == 2:
        if max_size is not None:
            raise ValueRangeError("max_size goes only with a size that is one number, for the short side")
        return sides
    short, long = sides[0], int(sides[0] * max(height, width) / min(height, width))
    if max_size is not None:
        if max_size <= short:
            raise ValueRangeError(f"max_size must be greater than size, got {max_size} and {size}")
        if long > max_size:
            short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def margins_of(padding: Any, padding_mode: str) -> tuple[int, ...]:
    """(left, top, right, bottom)."""
    if padding_mode not in _PADDING_MODES:
        raise ValueRangeError(f"padding_mode must be one of {_PADDING_MODES}, got {padding_mode!r}")
    margins = tuple(padding) if isinstance(padding, (tuple, list)) else (padding,)
    if not all(isinstance(each, numbers.Integral) for each in margins):
        raise ArgumentError(f"padding must be whole numbers, got {padding!r}")
    if len(margins) not in (1, 2, 4):
        raise ValueRangeError(f"padding must be 1, 2 or 4 numbers, got {padding}")
    return margins * (4 // len(margins))


def pad(img: Image, padding: Extent, fill: Fill = 0, padding_mode: str = "constant") -> Image:
    """Add margins: one for all sides, (left and right, top and bottom) or (left, top, right, bottom)."""
    left, top, right, bottom = margins = margins_of(padding, padding_mode)
    channels, height, width = get_dimensions(img)
    if padding_mode != "constant":
        rows, columns = _sources(height, top, bottom, padding_mode), _sources(width, left, right, padding_mode)
        if is_tensor_image(img):
            return img.index_select(-2, rushlight.tensor(rows)).index_select(-1, rushlight.tensor(columns))
        padded = img.resize((len(columns), len(rows)), 0)  # which has the right mode and palette
        padded.paste(pillow().Image.frombytes(*_raw(img, np.asarray(img)[rows][:, columns])))
        return padded
    if not is_tensor_image(img):
        return pillow().ImageOps.expand(img, margins, pillow_fill(img, fill))
    sides, colour = (left, right, top, bottom), fill_by_channel(fill, channels)
    if len(set(colour)) == 1:
        return functional.pad(img, sides, value=colour[0])
    planes = [functional.pad(plane, sides, value=value) for plane, value in zip(img.unbind(-3), colour, strict=True)]
    return rushlight.stack(planes, -3)


def _raw(img: Image, pixels: Any) -> tuple[str, tuple[int, int], bytes]:
    return img.mode, pixels.shape[1::-1], (np.packbits(pixels, 1) if img.mode == "1" else pixels).tobytes()


def _sources(length: int, before: int, after: int, mode: Any) -> Any:
    """The position that each pixel along a padded side is copied from. A negative margin crops."""
    kept = np.arange(max(-before, 0), length - max(-after, 0))
    return np.pad(kept, (max(before, 0), max(after, 0)), mode)


def crop(img: Image, top: int, left: int, height: int, width: int) -> Image:
    """A box of the image, which is black where it lies outside."""
    if not is_tensor_image(img):
        return img.crop((left, top, left + width, top + height))
    margins = [max(each, 0) for each in (-left, -top, left + width - img.shape[-1], top + height - img.shape[-2])]
    if any(margins):
        img, top, left = pad(img, margins), max(top, 0), max(left, 0)
    return img[..., top : top + height, left : left + width]


def center_crop(img: Image, output_size: Extent) -> Image:
    """The box of this size in the middle of the image."""
    wanted = as_pair(output_size)
    spare = [side - size for side, size in zip(get_dimensions(img)[1:], wanted, strict=True)]
    top, left = (round(each / 2) if each >= 0 else -(-each // 2) for each in spare)
    return crop(img, top, left, *wanted)


def resized_crop(
    img: Image,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Extent,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Image:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def five_crop(img: Image, size: Extent) -> tuple[Image, ...]:
    """The four corners, row by row, and the middle."""
    (_, height, width), wanted = get_dimensions(img), as_pair(size)
    if wanted[0] > height or wanted[1] > width:
        raise ValueRangeError(f"the crop {wanted} is larger than the image {(height, width)}")
    corners = [crop(img, top, left, *wanted) for top in (0, height - wanted[0]) for left in (0, width - wanted[1])]
    return *corners, center_crop(img, wanted)


def ten_crop(img: Image, size: Extent, vertical_flip: bool = False) -> tuple[Image, ...]:
    """`five_crop` of the image and of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def hflip(img: Image) -> Image:
    """Swap left and right."""
    return img.flip(-1) if is_tensor_image(img) else pillow().ImageOps.mirror(img)


def vflip(img: Image) -> Image:
    """Swap top and bottom."""
    return img.flip(-2) if is_tensor_image(img) else pillow().ImageOps.flip(img)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False) -> Tensor:
    """Set the box of h by w pixels at row i and column j to v."""
    if not isinstance(img, Tensor):
        raise ArgumentError(f"erase needs a tensor, got {type(img)}; put ToTensor first")
    result = img if inplace else img.clone()
    result[..., i : i + h, j : j + w] = v
    return result
