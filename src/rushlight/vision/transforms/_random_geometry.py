"""Transforms that crop, warp or erase at random. They draw from the default generator in torchvision's order."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

import rushlight
from rushlight._core import dtypes
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.vision.transforms import _framing, _warping
from rushlight.vision.transforms._chance import Sometimes
from rushlight.vision.transforms._draws import integer, uniform
from rushlight.vision.transforms._framing import Extent
from rushlight.vision.transforms._images import (
    Fill,
    Image,
    Interpolation,
    InterpolationMode,
    as_pair,
    fill_by_channel,
    get_dimensions,
    get_image_size,
    interpolation_mode,
)
from rushlight.vision.transforms._transform import Range, Transform, checked_range, either_way
from rushlight.vision.transforms._warping import Point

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
            img = _framing.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            width, height = get_image_size(img)
            missing = max(self.size[1] - width, 0), max(self.size[0] - height, 0)
            img = _framing.pad(img, missing, self.fill, self.padding_mode)
        return _framing.crop(img, *self.get_params(img, self.size))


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
        return _framing.resized_crop(img, *box, self.size, self.interpolation, self.antialias)


class RandomErasing(Sometimes):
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
        return _framing.erase(img, *self.get_params(img, self.scale, self.ratio, colour), self.inplace)


class RandomRotation(Transform):
    """Turn by a random angle from (low, high), or up to `degrees` either way."""

    def __init__(
        self,
        degrees: Range,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Point | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees, self.interpolation = either_way("degrees", degrees), interpolation_mode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill or 0

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """A random angle."""
        return uniform(*degrees)

    def forward(self, img: Image) -> Image:
        angle = self.get_params(self.degrees)
        return _warping.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(Transform):
    """A random turn, shift, scale and shear. `translate` is the largest shift, as shares of (width, height)."""

    def __init__(
        self,
        degrees: Range,
        translate: Point | None = None,
        scale: Sequence[float] | None = None,
        shear: Range | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Point | None = None,
    ) -> None:
        super().__init__()
        if translate is not None and (len(translate) != 2 or not all(0 <= share <= 1 for share in translate)):
            raise ValueRangeError(f"translate must be two numbers from 0 to 1, got {translate}")
        if isinstance(shear, Sequence) and len(shear) == 4:
            shear = either_way("shear", shear[:2]) + either_way("shear", shear[2:])
        elif shear is not None:
            shear = either_way("shear", shear)
        self.degrees, self.translate, self.shear = either_way("degrees", degrees), translate, shear
        self.scale = None if scale is None else checked_range("scale", scale, 0)
        self.interpolation, self.fill, self.center = interpolation_mode(interpolation), fill or 0, center

    @staticmethod
    def get_params(
        degrees: Sequence[float],
        translate: Point | None,
        scale_ranges: Sequence[float] | None,
        shears: Sequence[float] | None,
        img_size: Sequence[int],
    ) -> tuple[float, Point, float, Point]:
        """A random (angle, translation, scale, shear) for an image of (width, height)."""
        angle, shift = uniform(*degrees), (0, 0)
        if translate is not None:
            across, down = (share * side for share, side in zip(translate, img_size, strict=True))
            shift = round(uniform(-across, across)), round(uniform(-down, down))
        scale = uniform(*scale_ranges) if scale_ranges else 1.0
        along_x = uniform(*shears[:2]) if shears else 0.0
        along_y = uniform(*shears[2:]) if shears and len(shears) == 4 else 0.0
        return angle, shift, scale, (along_x, along_y)

    def forward(self, img: Image) -> Image:
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, get_image_size(img))
        return _warping.affine(img, *drawn, self.interpolation, self.fill, self.center)


class RandomPerspective(Sometimes):
    """With probability `p`, move each corner inwards by up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Fill = 0,
    ) -> None:
        super().__init__(p)
        if not 0 <= distortion_scale <= 1:
            raise ValueRangeError(f"distortion_scale must be from 0 to 1, got {distortion_scale}")
        self.distortion_scale = distortion_scale
        self.interpolation, self.fill = interpolation_mode(interpolation), fill or 0

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[list[list[int]], list[list[int]]]:
        """The corners, clockwise from the top left, and the random places that they move to."""

        def near(edge: int, side: int) -> int:
            reach = int(distortion_scale * (side // 2))
            return integer(edge - reach, edge) if edge else integer(0, reach)

        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        return corners, [[near(x, width), near(y, height)] for x, y in corners]

    def _changed(self, img: Image) -> Image:
        width, height = get_image_size(img)
        corners = self.get_params(width, height, self.distortion_scale)
        return _warping.perspective(img, *corners, self.interpolation, self.fill)
