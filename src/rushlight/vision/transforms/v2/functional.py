"""The functions of `transforms.functional`, with what torchvision's second version adds or rounds differently.

Each also has the names `NAME_image` and `NAME_video`, since a video is only a batch of images.
"""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.vision._pillow import pillow
from rushlight.vision.transforms import _geometry
from rushlight.vision.transforms import functional as _first
from rushlight.vision.transforms._conversions import to_dtype, to_image
from rushlight.vision.transforms._geometry import Extent, crop
from rushlight.vision.transforms._geometry import hflip as horizontal_flip
from rushlight.vision.transforms._geometry import vflip as vertical_flip
from rushlight.vision.transforms._images import (
    Image,
    Interpolation,
    InterpolationMode,
    as_batch,
    as_float_batch,
    get_dimensions,
    is_tensor_image,
    white,
)
from rushlight.vision.transforms._images import get_image_num_channels as get_num_channels
from rushlight.vision.transforms.functional import *  # noqa: F403

__all__ = [
    *_first.__all__,
    "get_num_channels",
    "get_size",
    "grayscale_to_rgb",
    "horizontal_flip",
    "permute_channels",
    "to_dtype",
    "to_image",
    "vertical_flip",
]


def get_size(inpt: Image) -> list[int]:
    """[height, width]."""
    return get_dimensions(inpt)[1:]


def resize(  # type: ignore[no-redef]
    inpt: Image,
    size: Extent | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Image:
    """Resize to (height, width), or in proportion to a short side of `size` and a long one within `max_size`.

    Bytes are blended as bytes, where the first version goes through floats, so the two give slightly different pixels.
    """
    batched = as_batch if is_tensor_image(inpt) and inpt.dtype is dtypes.uint8 else as_float_batch
    return _geometry.resize_through(batched, inpt, size, interpolation, max_size, antialias)


def resized_crop(  # type: ignore[no-redef]
    inpt: Image,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Extent,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Image:
    """`crop`, then `resize`."""
    return resize(crop(inpt, top, left, height, width), size, interpolation, antialias=antialias)


def grayscale_to_rgb(inpt: Image) -> Image:
    """A grey image as three equal channels. A tensor that has three or more is left as it is."""
    if not is_tensor_image(inpt):
        return inpt.convert("RGB")
    return inpt if get_num_channels(inpt) >= 3 else _first.rgb_to_grayscale(inpt, 3).contiguous()


def permute_channels(inpt: Image, permutation: Sequence[int]) -> Image:
    """The image whose channel i is this one's channel `permutation[i]`."""
    if len(permutation) != get_num_channels(inpt):
        raise ValueRangeError(f"expected an order for {get_num_channels(inpt)} channels, got {permutation}")
    if is_tensor_image(inpt):
        return inpt[..., list(permutation), :, :]
    return pillow().Image.merge(inpt.mode, [inpt.getchannel(int(each)) for each in permutation])


def _is_not_bytes(inpt: Image) -> bool:
    return isinstance(inpt, Tensor) and inpt.dtype is not dtypes.uint8


def posterize(inpt: Image, bits: int) -> Image:  # type: ignore[no-redef]
    """Keep only the highest bits of each value."""
    if not _is_not_bytes(inpt) or not 0 <= bits <= 8:
        return _first.posterize(inpt, bits)
    levels = 1 << bits
    if inpt.dtype.is_floating_point:
        return (inpt * levels).floor().clamp(0, levels - 1) / levels
    return inpt & (white(inpt.dtype) - (white(inpt.dtype) >> bits))


def equalize(inpt: Image) -> Image:  # type: ignore[no-redef]
    """Make each channel's histogram flat, in 256 levels."""
    if not _is_not_bytes(inpt):
        return _first.equalize(inpt)
    return to_dtype(_first.equalize(to_dtype(inpt, dtypes.uint8, scale=True)), inpt.dtype, scale=True)


_WITHOUT_KERNELS = {"InterpolationMode", "convert_image_dtype", "get_image_num_channels", "get_image_size", "hflip"}
_WITHOUT_KERNELS |= {"pil_to_tensor", "to_grayscale", "to_image", "to_pil_image", "to_tensor", "vflip"}
globals().update(
    {f"{name}_{kind}": globals()[name] for name in {*__all__} - _WITHOUT_KERNELS for kind in ("image", "video")}
)
