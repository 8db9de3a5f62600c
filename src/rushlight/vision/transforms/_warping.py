"""Rotating, shearing and changing perspective. Each map takes a point of the result to its source, as Pillow's do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._core.errors import ValueRangeError
from rushlight._core.storage import Array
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
    fill_by_channel,
    get_image_size,
    interpolation_mode,
    is_tensor_image,
    pillow_fill,
)
from rushlight.vision.transforms._random import integer, uniform
from rushlight.vision.transforms._transform import Range, Transform, WithProbability, checked_range, symmetric_range

Point = Sequence[float]
_ROUNDING_ERROR = 1e-4  # in pixels, so that a right angle does not grow the image


def rotate(
    img: Image,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Point | None = None,
    fill: Fill = None,
) -> Image:
    """Rotate anticlockwise by `angle` degrees about `center`, (x, y). With `expand` the whole image is kept."""
    mode = interpolation_mode(interpolation)
    if not is_tensor_image(img):
        pivot = None if center is None else tuple(center)
        return img.rotate(angle, PILLOW_FILTERS[mode], expand, pivot, fillcolor=pillow_fill(img, fill))
    size = np.array(get_image_size(img))
    matrix = _inverse_map(_from_middle(center, size), -angle, (0, 0), 1, (0, 0))
    if not expand:
        return _sampled(img, _affine_grid(matrix, size, size), mode, fill)
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * size / 2 @ matrix[:, :2].T + matrix[:, 2] + size / 2
    extent = np.ceil(corners.max(0) - _ROUNDING_ERROR) - np.floor(corners.min(0) + _ROUNDING_ERROR)
    return _sampled(img, _affine_grid(matrix, size, extent.astype(int)), mode, fill)


def affine(
    img: Image,
    angle: float,
    translate: Point,
    scale: float,
    shear: float | Point,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Point | None = None,
) -> Image:
    """Shear and rotate clockwise, in degrees, and scale, all about `center`; then move by `translate`, (x, y)."""
    mode, size = interpolation_mode(interpolation), np.array(get_image_size(img))
    shears = (shear[0], shear[-1]) if isinstance(shear, Sequence) and len(shear) == 1 else shear
    shears = shears if isinstance(shears, Sequence) else (shears, 0)
    if len(translate) != 2 or len(shears) != 2:
        raise ValueRangeError(f"translate and shear must each be (x, y), got {translate} and {shear}")
    if scale <= 0:
        raise ValueRangeError(f"scale must be positive, got {scale}")
    if is_tensor_image(img):
        matrix = _inverse_map(_from_middle(center, size), angle, translate, scale, shears)
        return _sampled(img, _affine_grid(matrix, size, size), mode, fill)
    matrix = _inverse_map(size / 2 if center is None else np.array(center), angle, translate, scale, shears)
    return _transformed(img, "AFFINE", matrix, mode, fill)


def perspective(
    img: Image,
    startpoints: Sequence[Point],
    endpoints: Sequence[Point],
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Image:
    """Warp so that the four `startpoints`, each (x, y), land on the `endpoints`."""
    if np.shape(startpoints) != (4, 2) or np.shape(endpoints) != (4, 2):
        raise ValueRangeError(f"expected four start points and four end points, got {startpoints} and {endpoints}")
    mode, equations = interpolation_mode(interpolation), []
    for (x, y), (source_x, source_y) in zip(endpoints, startpoints, strict=True):
        equations.append([x, y, 1, 0, 0, 0, -source_x * x, -source_x * y])
        equations.append([0, 0, 0, x, y, 1, -source_y * x, -source_y * y])
    coefficients = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints))[0].astype(np.float32)
    if not is_tensor_image(img):
        return _transformed(img, "PERSPECTIVE", coefficients, mode, fill)
    size = np.array(get_image_size(img))
    sources = _pixel_centres(size) @ np.append(coefficients, 1).reshape(3, 3).T
    return _sampled(img, sources[..., :2] / sources[..., 2:] / (size / 2) - 1, mode, fill)


def _from_middle(center: Point | None, size: Array) -> Array:
    return np.zeros(2) if center is None else np.array(center) - size / 2


def _inverse_map(centre: Array, angle: float, shift: Point, scale: float, shears: Point) -> Array:
    cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    along_x, along_y = (math.tan(math.radians(each)) for each in shears)
    unshear = np.array([[1, along_x], [0, 1]]) @ np.array([[1, 0], [along_y, 1]])
    linear = unshear @ np.array([[cosine, sine], [-sine, cosine]]) / scale
    return np.column_stack([linear, centre - linear @ (centre + np.array(shift))])


def _pixel_centres(size: Array) -> Array:
    """(x, y, 1) for each pixel of an image of (width, height)."""
    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    return np.stack([x, y, np.ones_like(x)], -1)


def _affine_grid(matrix: Array, size: Array, new_size: Array) -> Array:
    return (_pixel_centres(new_size) - [*new_size / 2, 0]) @ matrix.T / (size / 2)


def _transformed(img: Image, kind: str, coefficients: Array, mode: InterpolationMode, fill: Fill) -> Image:
    method, numbers = pillow().Image.Transform[kind], coefficients.ravel().tolist()
    return img.transform(img.size, method, numbers, PILLOW_FILTERS[mode], fillcolor=pillow_fill(img, fill))


def _sampled(img: Tensor, grid: Array, mode: InterpolationMode, fill: Fill) -> Tensor:
    if mode not in (InterpolationMode.NEAREST, InterpolationMode.BILINEAR):
        raise ValueRangeError(f"a tensor is warped with nearest or bilinear interpolation, got {mode.value}")

    def sample(batch: Tensor) -> Tensor:
        points = rushlight.tensor(grid, dtype=batch.dtype).expand(len(batch), -1, -1, -1)
        options: dict[str, Any] = {"mode": mode.value, "align_corners": False}
        result = functional.grid_sample(batch, points, **options)
        if fill is None:
            return result
        inside = functional.grid_sample(rushlight.ones_like(batch[:1, :1]), points[:1], **options)
        colour = batch.new_tensor(fill_by_channel(fill, batch.shape[1])).view(-1, 1, 1)
        return result * inside + (1 - inside) * colour

    return as_float_batch(img, sample)


class RandomRotation(Transform):
    """Rotate by a random angle from (low, high), or up to `degrees` either way."""

    def __init__(
        self,
        degrees: Range,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Point | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees, self.interpolation = symmetric_range("degrees", degrees), interpolation_mode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill or 0

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """A random angle."""
        return uniform(*degrees)

    def forward(self, img: Image) -> Image:
        angle = self.get_params(self.degrees)
        return rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(Transform):
    """A random rotation, shift, scale and shear. `translate` is the largest shift, as shares of (width, height)."""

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
            shear = symmetric_range("shear", shear[:2]) + symmetric_range("shear", shear[2:])
        elif shear is not None:
            shear = symmetric_range("shear", shear)
        self.degrees, self.translate, self.shear = symmetric_range("degrees", degrees), translate, shear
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
        return affine(img, *drawn, self.interpolation, self.fill, self.center)


class RandomPerspective(WithProbability):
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
        return perspective(img, *corners, self.interpolation, self.fill)
