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
    """Turn anticlockwise by `angle` degrees about `center`, (x, y). With `expand` the result holds the whole image."""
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
    """Shear and turn clockwise, in degrees, and scale, all about `center`; then move by `translate`, (x, y)."""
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
