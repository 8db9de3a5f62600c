"""The two kinds of image that transforms take: Pillow's, and tensors of (..., channels, height, width)."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._core.limits import iinfo
from rushlight._core.tensor import Tensor
from rushlight.vision._pillow import is_pillow_image

Image = Any
Fill = float | Sequence[float] | None


class InterpolationMode(enum.Enum):
    """How to find a colour between pixels. BOX and HAMMING are only for Pillow's images."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


Interpolation = InterpolationMode | int | str

# The values of Pillow's Resampling, which scripts also pass.
PILLOW_FILTERS = {
    InterpolationMode.NEAREST_EXACT: 0,
    InterpolationMode.NEAREST: 0,
    InterpolationMode.LANCZOS: 1,
    InterpolationMode.BILINEAR: 2,
    InterpolationMode.BICUBIC: 3,
    InterpolationMode.BOX: 4,
    InterpolationMode.HAMMING: 5,
}
_MODES = {spelling: mode for mode, number in PILLOW_FILTERS.items() for spelling in (mode, mode.value, number)}


def interpolation_mode(choice: Interpolation) -> InterpolationMode:
    if choice not in _MODES:
        raise ArgumentError(f"interpolation must be an InterpolationMode or one of Pillow's filters, got {choice!r}")
    return _MODES[choice]


def is_tensor_image(img: Image) -> bool:
    """True for a tensor and False for an image of Pillow's. Anything else is refused."""
    if isinstance(img, Tensor):
        if img.ndim < 2:
            raise ArgumentError(f"an image has the shape (..., height, width), got {tuple(img.shape)}")
        return True
    if not is_pillow_image(img):
        raise ArgumentError(f"img should be a PIL Image or a Tensor, got {type(img)}; ToTensor converts an array")
    return False


def get_dimensions(img: Image) -> list[int]:
    """[channels, height, width]."""
    if is_tensor_image(img):
        return [img.shape[-3] if img.ndim > 2 else 1, *img.shape[-2:]]
    return [len(img.getbands()), img.height, img.width]


def get_image_size(img: Image) -> list[int]:
    """[width, height]."""
    return get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Image) -> int:
    """The number of channels."""
    return get_dimensions(img)[0]


def as_pair(size: Any, name: str = "size") -> tuple[Any, Any]:
    """(height, width) from those two or from one number for both."""
    if isinstance(size, numbers.Real):
        return int(size), int(size)  # type: ignore[call-overload]
    if not isinstance(size, Sequence) or len(size) not in (1, 2):
        raise ValueRangeError(f"{name} must be a number or (height, width), got {size!r}")
    return size[0], size[-1]


def white(dtype: DType) -> int:
    """The value of full intensity."""
    return 1 if dtype.is_floating_point or dtype is dtypes.bool else iinfo(dtype).max


def fill_by_channel(fill: Fill, channels: int) -> list[float]:
    values = list(fill) if isinstance(fill, Sequence) else [fill or 0]
    if len(values) not in (1, channels):
        raise ValueRangeError(f"fill must be a number or one for each of the image's {channels} channels, got {fill}")
    return values * (channels // len(values))


def pillow_fill(img: Image, fill: Fill) -> Any:
    colour = tuple(map(float if img.mode == "F" else int, fill_by_channel(fill, len(img.getbands()))))
    return colour if len(colour) > 1 else colour[0]


def as_batch(img: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of (batch, channels, height, width) to an image of any rank."""
    result = change(img.reshape(-1, *get_dimensions(img)))
    return result.reshape(*img.shape[:-2], *result.shape[-2:])


def as_float_batch(img: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """The same for a function of floats, and an image of any dtype."""
    result = as_batch(img if img.dtype in (dtypes.float32, dtypes.float64) else img.float(), change)
    if not img.dtype.is_floating_point and img.dtype is not dtypes.bool:
        result = (result.clamp(0, 255) if img.dtype is dtypes.uint8 else result).round()
    return result.to(img.dtype)
