"""Transforms that change colour or sharpness by random amounts."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight.vision.transforms import _colours
from rushlight.vision.transforms._draws import uniform
from rushlight.vision.transforms._images import Image, as_pair
from rushlight.vision.transforms._transform import Range, Transform, checked_range

_ADJUSTMENTS = (_colours.adjust_brightness, _colours.adjust_contrast, _colours.adjust_saturation, _colours.adjust_hue)
_Bounds = Sequence[float] | None


class ColorJitter(Transform):
    """Four adjustments in random order. Each argument is (low, high) for its factor, or how far it may stray."""

    def __init__(self, brightness: Range = 0, contrast: Range = 0, saturation: Range = 0, hue: Range = 0) -> None:
        super().__init__()
        self.brightness = _around(1, "brightness", brightness, 0, math.inf)
        self.contrast = _around(1, "contrast", contrast, 0, math.inf)
        self.saturation = _around(1, "saturation", saturation, 0, math.inf)
        self.hue = _around(0, "hue", hue, -0.5, 0.5)

    @staticmethod
    def get_params(brightness: _Bounds, contrast: _Bounds, saturation: _Bounds, hue: _Bounds) -> tuple[Any, ...]:
        """The order of the adjustments, then the factor of each, or None for one that is off."""
        order = rushlight.randperm(len(_ADJUSTMENTS))
        return order, *(uniform(*bounds) if bounds else None for bounds in (brightness, contrast, saturation, hue))

    def forward(self, img: Image) -> Image:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        for which in order.tolist():
            if factors[which] is not None:
                img = _ADJUSTMENTS[which](img, factors[which])
        return img


def _around(neutral: float, name: str, extent: Any, lowest: float, highest: float) -> _Bounds:
    if extent is None:
        return None
    if isinstance(extent, numbers.Real):
        reach = float(extent)
        extent = max(neutral - reach, 0) if neutral else -reach, neutral + reach
    bounds = tuple(map(float, checked_range(name, extent, lowest, highest)))
    return None if bounds == (neutral, neutral) else bounds


class GaussianBlur(Transform):
    """Blur with a kernel of odd size and a standard deviation drawn from (low, high)."""

    def __init__(self, kernel_size: int | Sequence[int], sigma: Range = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = as_pair(kernel_size, "kernel_size")
        self.sigma = checked_range("sigma", sigma if isinstance(sigma, Sequence) else (sigma, sigma), 0)

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """A random standard deviation."""
        return uniform(sigma_min, sigma_max)

    def forward(self, img: Image) -> Image:
        return _colours.gaussian_blur(img, self.kernel_size, self.get_params(*self.sigma))
