"""Changing images, at random or not. Each transform takes a Pillow image or a tensor, unless it says otherwise."""

from rushlight.vision.transforms import functional as functional
from rushlight.vision.transforms import transforms
from rushlight.vision.transforms import v2 as v2
from rushlight.vision.transforms.transforms import *  # noqa: F403

__all__ = transforms.__all__
