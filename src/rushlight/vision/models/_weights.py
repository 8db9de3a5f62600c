"""Trained weights, which are downloaded once to the folder that PyTorch keeps them in."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rushlight._core import dtypes
from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.hub import load_state_dict_from_url
from rushlight.vision.transforms import functional
from rushlight.vision.transforms._images import Interpolation, interpolation_mode
from rushlight.vision.transforms._transform import Transform

HOST = "https://download.pytorch.org/models"
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass
class Published:
    """A file whose name ends in the start of its SHA-256, and how images were prepared for its evaluation."""

    url: str
    resize_size: int = 256
    crop_size: int = 224
    interpolation: str = "bilinear"
    mean: Sequence[float] = _MEAN
    std: Sequence[float] = _STD
    classifies: bool = True


class ImageClassification(Transform):
    """What was done to ImageNet's images to evaluate a model: resize, crop the middle, scale and normalise."""

    interpolation, antialias = interpolation_mode("bilinear"), True  # for one that was saved without them

    def __init__(
        self,
        resize_size: int,
        crop_size: int = 224,
        interpolation: Interpolation = "bilinear",
        mean: Sequence[float] = _MEAN,
        std: Sequence[float] = _STD,
        antialias: bool = True,
    ) -> None:
        super().__init__()
        self.resize_size, self.crop_size = [resize_size], [crop_size]
        self.interpolation, self.antialias = interpolation_mode(interpolation), antialias
        self.mean, self.std = list(mean), list(std)

    def forward(self, img: Any) -> Tensor:
        img = functional.resize(img, self.resize_size, self.interpolation, antialias=self.antialias)
        img = functional.center_crop(img, self.crop_size)
        pixels = img if isinstance(img, Tensor) else functional.pil_to_tensor(img)
        return functional.normalize(functional.convert_image_dtype(pixels, dtypes.float32), self.mean, self.std)


@functools.cache
def _categories() -> list[str]:
    """The labels of ImageNet's 1,000 classes (Russakovsky et al., 2015), which come from WordNet."""
    return Path(__file__).with_name("imagenet_categories.txt").read_text("utf-8").splitlines()


class WeightsEnum(enum.Enum):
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

    def __repr__(self) -> str:
        return str(self)

    @property
    def url(self) -> str:
        return self.value.url

    @property
    def meta(self) -> dict[str, Any]:
        """Has "categories": the name of each output, or None if the classifier was not trained."""
        return {"categories": _categories() if self.value.classifies else None}

    def transforms(self, **changes: Any) -> ImageClassification:
        """The preparation of an image that these weights expect, with any of its settings changed."""
        names = "resize_size", "crop_size", "interpolation", "mean", "std"
        return ImageClassification(**{name: getattr(self.value, name) for name in names} | changes)

    def get_state_dict(self, progress: bool = True, check_hash: bool = True) -> dict[str, Tensor]:
        """The weights, downloaded if they are not in the cache."""
        return load_state_dict_from_url(self.url, map_location="cpu", progress=progress, check_hash=check_hash)

    def _model_options(self) -> dict[str, Any]:
        """What the model that loads these is built with."""
        return {}
