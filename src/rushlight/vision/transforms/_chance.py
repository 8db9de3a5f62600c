"""Transforms that make one fixed change with some probability."""

from __future__ import annotations

from rushlight.vision.transforms import _colours, _framing
from rushlight.vision.transforms._draws import happens
from rushlight.vision.transforms._images import Image, get_image_num_channels
from rushlight.vision.transforms._transform import Transform, checked_probability


class Sometimes(Transform):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = checked_probability(p)

    def forward(self, img: Image) -> Image:
        return self._changed(img) if happens(self.p) else img

    def _changed(self, img: Image) -> Image:
        raise NotImplementedError


class RandomHorizontalFlip(Sometimes):
    """With probability `p`, swap left and right."""

    _changed = staticmethod(_framing.hflip)


class RandomVerticalFlip(Sometimes):
    """With probability `p`, swap top and bottom."""

    _changed = staticmethod(_framing.vflip)


class RandomInvert(Sometimes):
    """With probability `p`, the negative."""

    _changed = staticmethod(_colours.invert)


class RandomAutocontrast(Sometimes):
    """With probability `p`, stretch each channel to run from black to white."""

    _changed = staticmethod(_colours.autocontrast)


class RandomEqualize(Sometimes):
    """With probability `p`, make each channel's histogram flat."""

    _changed = staticmethod(_colours.equalize)


class RandomGrayscale(Sometimes):
    """With probability `p`, the image in grey, with as many channels as it had."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _changed(self, img: Image) -> Image:
        return _colours.rgb_to_grayscale(img, get_image_num_channels(img))


class RandomPosterize(Sometimes):
    """With probability `p`, keep only the highest bits of each byte."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = bits

    def _changed(self, img: Image) -> Image:
        return _colours.posterize(img, self.bits)


class RandomSolarize(Sometimes):
    """With probability `p`, invert the values at or above the threshold."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def _changed(self, img: Image) -> Image:
        return _colours.solarize(img, self.threshold)


class RandomAdjustSharpness(Sometimes):
    """With probability `p`, blur by a factor under 1 or sharpen by one over 1."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = sharpness_factor

    def _changed(self, img: Image) -> Image:
        return _colours.adjust_sharpness(img, self.sharpness_factor)
