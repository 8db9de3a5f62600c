"""Trained weights, which are downloaded once to the folder that PyTorch keeps them in."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, Self

from rushlight._core import dtypes
from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.hub import load_state_dict_from_url
from rushlight.vision.transforms import functional
from rushlight.vision.transforms._transform import Transform


@dataclass
class Published:
    """A file whose name ends in the start of its SHA-256, and the size that its evaluation resized images to."""

    url: str
    resize_size: int = 256


class ImageClassification(Transform):
    """What was done to ImageNet's images to evaluate a model: resize, crop the middle, scale and normalise."""

    def __init__(self, resize_size: int, crop_size: int = 224) -> None:
        super().__init__()
        self.resize_size, self.crop_size = [resize_size], [crop_size]
        self.mean, self.std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

    def forward(self, img: Any) -> Tensor:
        img = functional.center_crop(functional.resize(img, self.resize_size), self.crop_size)
        pixels = img if isinstance(img, Tensor) else functional.pil_to_tensor(img)
        return functional.normalize(functional.convert_image_dtype(pixels, dtypes.float32), self.mean, self.std)


class Weights(enum.Enum):
    """The trained weights that there are for one model."""

    @classmethod
    def verify(cls, obj: Any) -> Self | None:
        """The member that this is or names, or None for None."""
        if isinstance(obj, str):
            if (name := obj.removeprefix(f"{cls.__name__}.")) not in cls.__members__:
                raise ValueRangeError(f"weights must be None or one of {', '.join(cls.__members__)}, got {obj!r}")
            return cls[name]
        if obj is not None and not isinstance(obj, cls):
            raise ArgumentError(f"weights must be None, a {cls.__name__} or the name of one, got {obj!r}")
        return obj

    @property
    def url(self) -> str:
        return self.value.url

    def transforms(self) -> ImageClassification:
        """The preparation of an image that these weights expect."""
        return ImageClassification(self.value.resize_size)

    def get_state_dict(self, progress: bool = True, check_hash: bool = True) -> dict[str, Tensor]:
        """The weights, downloaded if they are not in the cache."""
        return load_state_dict_from_url(self.url, map_location="cpu", progress=progress, check_hash=check_hash)
