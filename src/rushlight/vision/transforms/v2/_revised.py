"""The transforms that torchvision's second version adds, or in which it draws or rounds differently."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._core.dtypes import DType
from rushlight._core.errors import UnsupportedError
from rushlight._core.tensor import Tensor
from rushlight.vision.transforms import _color, _composition, _conversions, _geometry
from rushlight.vision.transforms._images import Image
from rushlight.vision.transforms._random import integer
from rushlight.vision.transforms._transform import Transform
from rushlight.vision.transforms.v2 import functional

__all__ = [
    "RGB",
    "Identity",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomOrder",
    "RandomPosterize",
    "RandomResizedCrop",
    "Resize",
    "ToDtype",
    "ToImage",
    "ToPureTensor",
]


class Identity(Transform):
    """No change."""

    def forward(self, inpt: Any) -> Any:
        return inpt


class ToPureTensor(Identity):
    """No change, since images here are plain tensors."""


class ToImage(Transform):
    """Any kind of image becomes a tensor with channels first, unscaled."""

    def forward(self, inpt: Any) -> Tensor:
        return _conversions.to_image(inpt)


class ToDtype(Transform):
    """Convert a tensor to a dtype, and with `scale` to that dtype's range."""

    def __init__(self, dtype: DType, scale: bool = False) -> None:
        super().__init__()
        if not isinstance(dtype, DType):
            raise UnsupportedError(f"ToDtype takes one dtype, got {dtype!r}")
        self.dtype, self.scale = dtype, scale

    def forward(self, inpt: Tensor) -> Tensor:
        return _conversions.to_dtype(inpt, self.dtype, self.scale)


class RGB(Transform):
    """A grey image becomes three equal channels, and any other stays as it is."""

    def forward(self, inpt: Image) -> Image:
        return functional.grayscale_to_rgb(inpt)


class Resize(_geometry.Resize):
    """Resize to (height, width), or in proportion: the short side to `size`, or without that the long to `max_size`."""

    _resize = staticmethod(functional.resize)


class RandomResizedCrop(_geometry.RandomResizedCrop):
    """A box with a random share of the area and a random ratio of width to height, resized to `size`."""

    _resize = staticmethod(functional.resize)


class RandomEqualize(_color.RandomEqualize):
    """With probability `p`, make each channel's histogram flat."""

    _changed = staticmethod(functional.equalize)


class RandomPosterize(_color.RandomPosterize):
    """With probability `p`, keep only the highest bits of each value."""

    def _changed(self, img: Image) -> Image:
        return functional.posterize(img, self.bits)


class RandomCrop(_geometry.RandomCrop):
    """A box of this size at a random place, after padding the image."""

    @staticmethod
    def get_params(img: Image, output_size: Sequence[int]) -> _geometry.Box:
        """A random (top, left, height, width). Nothing is drawn for a side that has no room."""
        top, left = (room and integer(0, room) for room in _geometry.room_around(img, output_size))
        return top, left, output_size[0], output_size[1]


class RandomChoice(_composition.RandomChoice):
    """One of the transforms, drawn from the default generator with the weights `p`."""

    def _chosen(self) -> _composition.TransformFn:
        weights = rushlight.tensor(self.p or [1] * len(self.transforms), dtype=rushlight.get_default_dtype())
        return self.transforms[int(weights.multinomial(1))]


class RandomOrder(_composition.RandomOrder):
    """Each transform, in an order drawn from the default generator."""

    def _shuffled(self) -> list[_composition.TransformFn]:
        return [self.transforms[position] for position in rushlight.randperm(len(self.transforms)).tolist()]
