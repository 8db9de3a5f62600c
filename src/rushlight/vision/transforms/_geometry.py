"""Resizing, cropping, padding, flipping and erasing: the functions, and then the transforms that call them.

Random transforms draw from the default generator in torchvision's order.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._core import dtypes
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
    get_image_size,
    interpolation_mode,
    is_tensor_image,
    pillow_fill,
)
from rushlight.vision.transforms._random import integer, uniform
from rushlight.vision.transforms._transform import Range, Transform, WithProbability, checked_range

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
    return resize_through(as_float_batch, img, size, interpolation, max_size, antialias)


def resize_through(
    batched: Callable[..., Tensor],
    img: Image,
    size: Extent | None,
    interpolation: Interpolation,
    max_size: int | None,
    antialias: bool | None,
) -> Image:
    """`resize`, where `batched` decides the dtype that a tensor is interpolated in."""
    mode, (_, height, width) = interpolation_mode(interpolation), get_dimensions(img)
    wanted = _resized_shape(height, width, size, max_size)
    if wanted == (height, width):
        return img
    if not is_tensor_image(img):
        return img.resize(wanted[::-1], PILLOW_FILTERS[mode])
    if mode in (InterpolationMode.BOX, InterpolationMode.HAMMING):
        raise UnsupportedError(f"{mode.value} interpolation is only for Pillow's images")
    smooths = bool(antialias) and not mode.value.startswith("nearest")
    return batched(img, lambda batch: functional.interpolate(batch, wanted, mode=mode.value, antialias=smooths))


def _resized_shape(height: int, width: int, size: Any, max_size: int | None) -> tuple[int, int]:
    if size is None and max_size is not None:
        short = int(max_size * min(height, width) / max(height, width))
        return (max_size, short) if width <= height else (short, max_size)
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
    if not all(hasattr(each, "__index__") for each in margins):
        raise ArgumentError(f"padding must be whole numbers, got {padding!r}")
    if len(margins) not in (1, 2, 4):
        raise ValueRangeError(f"padding must be 1, 2 or 4 numbers, got {padding}")
    return tuple(map(operator.index, margins)) * (4 // len(margins))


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


class Resize(Transform):
    """Resize to (height, width), or in proportion so that the short side is `size`."""

    _resize: Callable[..., Image] = staticmethod(resize)

    def __init__(
        self,
        size: Extent | None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        _resized_shape(1, 1, size, max_size)
        self.size, self.max_size = size, max_size
        self.interpolation, self.antialias = interpolation_mode(interpolation), antialias

    def forward(self, img: Image) -> Image:
        return self._resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class _Crop(Transform):
    def __init__(self, size: Extent) -> None:
        super().__init__()
        self.size = as_pair(size)


class CenterCrop(_Crop):
    """The box of this size in the middle of the image."""

    def forward(self, img: Image) -> Image:
        return center_crop(img, self.size)


class FiveCrop(_Crop):
    """A tuple of the four corners and the middle."""

    def forward(self, img: Image) -> tuple[Image, ...]:
        return five_crop(img, self.size)


class TenCrop(_Crop):
    """`FiveCrop` of the image and of its mirror image."""

    def __init__(self, size: Extent, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def forward(self, img: Image) -> tuple[Image, ...]:
        return ten_crop(img, self.size, self.vertical_flip)


class Pad(Transform):
    """Add margins of the colour `fill`, or in the mode "edge", "reflect" or "symmetric"."""

    def __init__(self, padding: Extent, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        margins_of(padding, padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Image) -> Image:
        return pad(img, self.padding, self.fill, self.padding_mode)


class RandomHorizontalFlip(WithProbability):
    """With probability `p`, swap left and right."""

    _changed = staticmethod(hflip)


class RandomVerticalFlip(WithProbability):
    """With probability `p`, swap top and bottom."""

    _changed = staticmethod(vflip)


Box = tuple[int, int, int, int]  # top, left, height, width
_ATTEMPTS = 10


class RandomCrop(Transform):
    """A box of this size at a random place, after padding the image."""

    def __init__(
        self,
        size: Extent,
        padding: Extent | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        self.size = as_pair(size)
        self.padding, self.pad_if_needed, self.fill, self.padding_mode = padding, pad_if_needed, fill, padding_mode

    @staticmethod
    def get_params(img: Image, output_size: Sequence[int]) -> Box:
        """A random (top, left, height, width)."""
        rows, columns = room_around(img, output_size)
        top, left = (integer(0, rows), integer(0, columns)) if rows or columns else (0, 0)
        return top, left, output_size[0], output_size[1]

    def forward(self, img: Image) -> Image:
        if self.padding is not None:
            img = pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            width, height = get_image_size(img)
            missing = max(self.size[1] - width, 0), max(self.size[0] - height, 0)
            img = pad(img, missing, self.fill, self.padding_mode)
        return crop(img, *self.get_params(img, self.size))


def room_around(img: Image, size: Sequence[int]) -> tuple[int, int]:
    """The rows and columns of the image that a crop leaves out."""
    _, height, width = get_dimensions(img)
    if height < size[0] or width < size[1]:
        raise ValueRangeError(f"the crop {tuple(size)} is larger than the image {(height, width)}; see pad_if_needed")
    return height - size[0], width - size[1]


def _rectangles(area: int, scale: Sequence[float], ratio: Sequence[float]) -> Iterator[tuple[int, int]]:
    """A few attempts at two sides, with a share of the area from `scale` and a first-to-second ratio from `ratio`."""
    low, high = np.log(np.array(ratio, np.float32)).tolist()
    for _ in range(_ATTEMPTS):
        wanted, aspect = area * uniform(*scale), float(np.exp(np.float32(uniform(low, high))))
        yield round(math.sqrt(wanted * aspect)), round(math.sqrt(wanted / aspect))


class RandomResizedCrop(Transform):
    """A box with a random share of the area and a random ratio of width to height, resized to `size`."""

    _resize: Callable[..., Image] = staticmethod(resize)

    def __init__(
        self,
        size: Extent,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.size = as_pair(size)
        self.scale, self.ratio = checked_range("scale", scale, 0), checked_range("ratio", ratio, 0)
        self.interpolation, self.antialias = interpolation_mode(interpolation), antialias

    @staticmethod
    def get_params(img: Image, scale: Sequence[float], ratio: Sequence[float]) -> Box:
        """A random (top, left, height, width), or if none fits, the largest box in the middle with an allowed ratio."""
        _, height, width = get_dimensions(img)
        for across, down in _rectangles(height * width, scale, ratio):
            if 0 < across <= width and 0 < down <= height:
                return integer(0, height - down), integer(0, width - across), down, across
        down, across = min(height, round(width / min(ratio))), min(width, round(height * max(ratio)))
        return (height - down) // 2, (width - across) // 2, down, across

    def forward(self, img: Image) -> Image:
        box = self.get_params(img, self.scale, self.ratio)
        return self._resize(crop(img, *box), self.size, self.interpolation, antialias=self.antialias)


class RandomErasing(WithProbability):
    """With probability `p`, set a random box of a tensor to `value`, or to normal noise if that is "random"."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Range | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        if isinstance(value, str) and value != "random":
            raise ValueRangeError(f"value must be numbers or 'random', got {value!r}")
        self.scale, self.ratio = checked_range("scale", scale, 0, 1), checked_range("ratio", ratio, 0)
        self.value, self.inplace = value, inplace

    @staticmethod
    def get_params(
        img: Tensor, scale: Sequence[float], ratio: Sequence[float], value: Sequence[float] | None = None
    ) -> tuple[int, int, int, int, Tensor]:
        """A random (top, left, height, width, values), which changes nothing if no box fits."""
        channels, height, width = get_dimensions(img)
        for down, across in _rectangles(height * width, scale, ratio):
            if down < height and across < width:
                if value is None:
                    values = rushlight.randn(channels, down, across, dtype=dtypes.float32)
                else:
                    values = rushlight.tensor(value).view(-1, 1, 1)
                return integer(0, height - down), integer(0, width - across), down, across, values
        return 0, 0, height, width, img

    def _changed(self, img: Tensor) -> Tensor:
        colour = None if isinstance(self.value, str) else fill_by_channel(self.value, get_dimensions(img)[0])
        return erase(img, *self.get_params(img, self.scale, self.ratio, colour), self.inplace)
