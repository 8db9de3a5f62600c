"""The names of torchvision's second version of transforms, for one image at a time."""

from rushlight.vision.transforms import transforms as _first
from rushlight.vision.transforms.transforms import *  # noqa: F403
from rushlight.vision.transforms.v2 import _revised
from rushlight.vision.transforms.v2 import functional as functional
from rushlight.vision.transforms.v2._revised import *  # noqa: F403

__all__ = sorted({*_first.__all__, *_revised.__all__})
