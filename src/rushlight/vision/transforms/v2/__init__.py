"""The names of torchvision's second version of transforms, for one image at a time."""

import typing as _typing

from rushlight.vision.transforms import transforms as _first
from rushlight.vision.transforms.transforms import *  # noqa: F403
from rushlight.vision.transforms.v2 import _revised
from rushlight.vision.transforms.v2 import functional as functional
from rushlight.vision.transforms.v2._revised import *  # noqa: F403

if not _typing.TYPE_CHECKING:  # a type checker follows the imports, and cannot read a computed list
    __all__ = sorted({*_first.__all__, *_revised.__all__})
