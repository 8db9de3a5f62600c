"""Changing images, at random or not. Each transform takes a Pillow image or a tensor, unless it says otherwise."""

import typing as _typing

from rushlight.vision.transforms import functional as functional
from rushlight.vision.transforms import transforms
from rushlight.vision.transforms import v2 as v2
from rushlight.vision.transforms.transforms import *  # noqa: F403

if not _typing.TYPE_CHECKING:  # a type checker follows the imports, and cannot read a computed list
    __all__ = transforms.__all__
