"""Changing an image's colours and sharpness: the functions, and then the transforms that call them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._core import dtypes
from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.nn import functional
from rushlight.vision._pillow import pillow
from rushlight.vision.transforms._conversions import convert_image_dtype, pil_to_tensor, to_pil_image
from rushlight.vision.transforms._images import (
    Image,
    as_float_batch,
    as_pair,
    get_dimensions,
    get_image_num_channels,
    is_tensor_image,
    white,
)
from rushlight.vision.transforms._random import uniform
from rushlight.vision.transforms._transform import Range, Transform, WithProbability, checked_range

_LEVELS = 256


def _is_colour(img: Tensor) -> bool:
    channels = get_dimensions(img)[0]
    if channels not in (1, 3):
        raise ArgumentError(f"expected an image of 1 or 3 channels, got shape {tuple(img.shape)}")
    return channels == 3


def _require_bytes(img: Tensor, name: str) -> None:
    if img.dtype is not dtypes.uint8:
        raise ArgumentError(f"{name} needs a uint8 image, got {img.dtype}")


def _grey(img: Tensor) -> Tensor:
    if not _is_colour(img):
        return img
    red, green, blue = img.split(1, -3)
    return (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)


def rgb_to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    """The image's luminance, in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueRangeError(f"num_output_channels must be 1 or 3, got {num_output_channels}")
    if is_tensor_image(img):
        grey = _grey(img) if _is_colour(img) else img.clone()
        return grey if num_output_channels == 1 else grey.expand(*grey.shape[:-3], 3, -1, -1)
    return img.convert("L") if num_output_channels == 1 else img.convert("L").convert("RGB")


def _enhanced(img: Image, factor: float, quality: str, without: Callable[[Tensor], Tensor | float]) -> Image:
    """Move from the image `without` a quality, at a factor of 0, through the image itself, at 1."""
    if factor < 0:
        raise ValueRangeError(f"the {quality.lower()} factor must not be negative, got {factor}")
    if not is_tensor_image(img):
        return getattr(pillow().ImageEnhance, quality)(img).enhance(factor)
    return (float(factor) * img + (1.0 - factor) * without(img)).clamp(0, white(img.dtype)).to(img.dtype)


def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    """0 gives black, and 1 the image itself."""
    return _enhanced(img, brightness_factor, "Brightness", lambda img: 0)


def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    """0 gives a plain grey, and 1 the image itself."""
    return _enhanced(img, contrast_factor, "Contrast", lambda img: (_grey(img) * 1.0).mean((-2, -1), keepdim=True))


def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    """0 gives the image in grey, and 1 the image itself."""
    if saturation_factor >= 0 and is_tensor_image(img) and not _is_colour(img):
        return img
    return _enhanced(img, saturation_factor, "Color", _grey)


def adjust_sharpness(img: Image, sharpness_factor: float) -> Image:
    """0 gives a blurred image, and 1 the image itself."""
    return _enhanced(img, sharpness_factor, "Sharpness", _smoothed)


def _smoothed(img: Tensor) -> Tensor:
    """Pillow's SMOOTH filter, which leaves the border as it is."""
    result = img.clone()
    if min(img.shape[-2:]) > 2:
        kernel = rushlight.tensor([[1.0, 1, 1], [1, 5, 1], [1, 1, 1]], dtype=dtypes.float64) / 13
        result[..., 1:-1, 1:-1] = as_float_batch(img, lambda batch: _filtered(batch, kernel))
    return result


def _filtered(batch: Tensor, kernel: Tensor) -> Tensor:
    planes = functional.conv2d(batch.flatten(0, 1).unsqueeze(1), kernel.to(batch.dtype)[None, None])
    return planes.squeeze(1).unflatten(0, batch.shape[:2])


def gaussian_blur(img: Image, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None) -> Image:
    """Blur with a kernel of odd size. Each argument is one number or (x, y); `sigma` by default suits the size."""
    sizes = np.broadcast_to(kernel_size, 2)
    sigmas = sizes * 0.15 + 0.35 if sigma is None else np.broadcast_to(sigma, 2)
    if (sizes <= 0).any() or (sizes % 2 != 1).any() or (sigmas <= 0).any():
        raise ValueRangeError(f"kernel_size must be odd and both it and sigma positive, got {kernel_size} and {sigma}")
    if not is_tensor_image(img):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    across, down = (np.exp(-0.5 * ((np.arange(n) - n // 2) / s) ** 2) for n, s in zip(sizes, sigmas, strict=True))
    kernel = rushlight.tensor(np.outer(down / down.sum(), across / across.sum()))
    margins = (sizes // 2).repeat(2).tolist()
    return as_float_batch(img, lambda batch: _filtered(functional.pad(batch, margins, mode="reflect"), kernel))


def adjust_hue(img: Image, hue_factor: float) -> Image:
    """Turn each hue by this fraction of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueRangeError(f"hue_factor must be from -0.5 to 0.5, got {hue_factor}")
    if is_tensor_image(img):
        if not _is_colour(img):
            return img
        return convert_image_dtype(_with_hue_turned(convert_image_dtype(img), hue_factor), img.dtype)
    if img.mode in ("L", "1", "I", "F"):
        return img
    hue, *others = img.convert("HSV").split()
    turned = hue.point([(level + int(hue_factor * 255)) % _LEVELS for level in range(_LEVELS)])
    return pillow().Image.merge("HSV", (turned, *others)).convert(img.mode)


def _with_hue_turned(img: Tensor, turn: float) -> Tensor:
    """Hue is measured in sixths of the wheel. Turning it keeps each pixel's brightest and darkest values."""
    red, green, blue = img.split(1, -3)
    brightest = img.amax(-3, keepdim=True)
    chroma = brightest - img.amin(-3, keepdim=True)
    not_red = rushlight.where(green == brightest, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = rushlight.where(red == brightest, green - blue, not_red) / chroma.masked_fill(chroma == 0, 1)
    place = (hue + 6 * turn + img.new_tensor([5, 3, 1]).view(3, 1, 1)) % 6
    return (brightest - chroma * rushlight.minimum(place, 4 - place).clamp(0, 1)).clamp(0, 1)


def adjust_gamma(img: Image, gamma: float, gain: float = 1) -> Image:
    """gain * intensity ** gamma, for intensities from 0 to 1."""
    if gamma < 0:
        raise ValueRangeError(f"gamma must not be negative, got {gamma}")
    if is_tensor_image(img):
        unit = img if img.dtype.is_floating_point else convert_image_dtype(img)
        return convert_image_dtype((gain * unit**gamma).clamp(0, 1), img.dtype)
    return img.convert("RGB").point(lambda level: int(255.999 * gain * (level / 255) ** gamma)).convert(img.mode)


def invert(img: Image) -> Image:
    """The negative."""
    return white(img.dtype) - img if is_tensor_image(img) else pillow().ImageOps.invert(img)


def posterize(img: Image, bits: int) -> Image:
    """Keep only the highest bits of each byte."""
    if not 0 <= bits <= 8:
        raise ValueRangeError(f"bits must be from 0 to 8, got {bits}")
    if not is_tensor_image(img):
        return pillow().ImageOps.posterize(img, bits)
    _require_bytes(img, "posterize")
    return img & (_LEVELS - (_LEVELS >> bits))


def solarize(img: Image, threshold: float) -> Image:
    """Invert the values at or above the threshold."""
    if not is_tensor_image(img):
        return pillow().ImageOps.solarize(img, threshold)
    if threshold > white(img.dtype):
        raise ArgumentError(f"threshold must be at most {white(img.dtype)} for {img.dtype}, got {threshold}")
    return rushlight.where(img >= threshold, invert(img), img)


def autocontrast(img: Image) -> Image:
    """Stretch each channel to run from black to white."""
    if not is_tensor_image(img):
        return pillow().ImageOps.autocontrast(img)
    darkest, full = img.amin((-2, -1), keepdim=True), white(img.dtype)
    spread = img.amax((-2, -1), keepdim=True) - darkest
    stretched = ((img - darkest) * (full / spread.masked_fill(spread == 0, 1))).clamp(0, full)
    return rushlight.where(spread == 0, img, stretched.to(img.dtype))


def equalize(img: Image) -> Image:
    """Make each channel's histogram flat."""
    if not is_tensor_image(img):
        return pillow().ImageOps.equalize(img)
    _require_bytes(img, "equalize")
    levels = img.flatten(-2).long()
    counts = levels.new_zeros(*levels.shape[:-1], _LEVELS).scatter_add(-1, levels, rushlight.ones_like(levels))
    step = (levels.shape[-1] - counts.gather(-1, levels.amax(-1, keepdim=True))) // (_LEVELS - 1)
    table = ((counts.cumsum(-1) - counts + step // 2) // step.clamp(min=1)).clamp(max=_LEVELS - 1)
    return rushlight.where(step == 0, levels, table.gather(-1, levels)).to(img.dtype).view(img.shape)


class Grayscale(Transform):
    """The image's luminance, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Image) -> Image:
        return rgb_to_grayscale(img, self.num_output_channels)


_ADJUSTMENTS = (adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue)
_Bounds = Sequence[float] | None


class ColorJitter(Transform):
    """Four adjustments in random order. Each argument is (low, high) for its factor, or how far it may deviate."""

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
        return gaussian_blur(img, self.kernel_size, self.get_params(*self.sigma))


class RandomInvert(WithProbability):
    """With probability `p`, the negative."""

    _changed = staticmethod(invert)


class RandomAutocontrast(WithProbability):
    """With probability `p`, stretch each channel to run from black to white."""

    _changed = staticmethod(autocontrast)


class RandomEqualize(WithProbability):
    """With probability `p`, make each channel's histogram flat."""

    _changed = staticmethod(equalize)


class RandomGrayscale(WithProbability):
    """With probability `p`, the image in grey, with as many channels as it had."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _changed(self, img: Image) -> Image:
        return rgb_to_grayscale(img, get_image_num_channels(img))


class RandomPosterize(WithProbability):
    """With probability `p`, keep only the highest bits of each byte."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = bits

    def _changed(self, img: Image) -> Image:
        return posterize(img, self.bits)


class RandomSolarize(WithProbability):
    """With probability `p`, invert the values at or above the threshold."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def _changed(self, img: Image) -> Image:
        return solarize(img, self.threshold)


class RandomAdjustSharpness(WithProbability):
    """With probability `p`, blur by a factor under 1 or sharpen by one over 1."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = sharpness_factor

    def _changed(self, img: Image) -> Image:
        return adjust_sharpness(img, self.sharpness_factor)
