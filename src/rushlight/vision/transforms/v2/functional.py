"""The functions of `transforms.functional`, with the further names of torchvision's second version."""

from rushlight.vision.transforms import functional as _first
from rushlight.vision.transforms._conversions import to_dtype, to_image
from rushlight.vision.transforms._geometry import hflip as horizontal_flip
from rushlight.vision.transforms._geometry import vflip as vertical_flip
from rushlight.vision.transforms.functional import *  # noqa: F403

__all__ = [*_first.__all__, "horizontal_flip", "to_dtype", "to_image", "vertical_flip"]
