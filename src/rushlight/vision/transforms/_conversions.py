"""Between Pillow's images, arrays and tensors, and between ranges of values: functions, and then transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight.vision._pillow import is_pillow_image, pillow
from rushlight.vision.transforms._images import Image, white
from rushlight.vision.transforms._transform import Transform

# Pillow's modes for each number of channels and dtype. The first is the default.
_MODES = {
    (1, "uint8"): ("L",),
    (1, "int16"): ("I;16",),
    (1, "int32"): ("I",),
    (1, "float32"): ("F",),
    (2, "uint8"): ("LA",),
    (3, "uint8"): ("RGB", "YCbCr", "HSV"),
    (4, "uint8"): ("RGBA", "CMYK", "RGBX"),
}
_JUST_UNDER_ONE = 1 - 1e-3


def _channels_first(pixels: Array) -> Array:
    if pixels.ndim not in (2, 3):
        raise ValueRangeError(f"an image is (height, width) or (height, width, channels), got shape {pixels.shape}")
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def unit_range(pixels: Array) -> Tensor:
    """Bytes as a contiguous tensor of the default dtype, from 0 to 1."""
    floats = pixels.astype(dtypes.get_default_dtype()._numpy, order="C")
    floats /= floats.dtype.type(255)
    return rushlight.from_numpy(floats)


def to_tensor(pic: Any) -> Tensor:
    """A (channels, height, width) tensor of a Pillow image or an array with channels last. Bytes become 0 to 1."""
    if is_pillow_image(pic):
        pic = np.array(pic.convert("L") if pic.mode == "1" else pic)
    elif not isinstance(pic, np.ndarray):
        raise ArgumentError(f"pic should be a PIL Image or an ndarray, got {type(pic)}")
    pixels = _channels_first(pic)
    return unit_range(pixels) if pixels.dtype == np.uint8 else rushlight.from_numpy(np.ascontiguousarray(pixels))


def pil_to_tensor(pic: Image) -> Tensor:
    """A (channels, height, width) tensor of a Pillow image's values, unscaled."""
    if not is_pillow_image(pic):
        raise ArgumentError(f"pic should be a PIL Image, got {type(pic)}")
    return rushlight.from_numpy(_channels_first(np.array(pic)))


def to_image(inpt: Any) -> Tensor:
    """A (channels, height, width) tensor of any kind of image, unscaled."""
    if isinstance(inpt, np.ndarray):
        return rushlight.from_numpy(np.ascontiguousarray(_channels_first(inpt)))
    if isinstance(inpt, Tensor):
        return inpt.unsqueeze(0) if inpt.ndim == 2 else inpt
    return pil_to_tensor(inpt)


def to_pil_image(pic: Tensor | Array, mode: str | None = None) -> Image:
    """A Pillow image of a tensor with channels first or an array with channels last. Floats run from 0 to 1."""
    if isinstance(pic, Tensor):
        pic = (pic.permute(1, 2, 0) if pic.ndim == 3 else pic).numpy(force=True)
    elif not isinstance(pic, np.ndarray):
        raise ArgumentError(f"pic should be a Tensor or an ndarray, got {type(pic)}")
    channels, height, width = _channels_first(pic).shape
    if channels > 4:
        raise ValueRangeError(f"an image has at most 4 channels, got {channels}; a tensor has them first")
    if pic.dtype.kind == "f" and mode != "F":
        pic = (pic * 255).astype(np.uint8)
    modes = _MODES.get((channels, pic.dtype.name))
    if modes is None:
        raise ArgumentError(f"Pillow has no mode for {channels} channels of {pic.dtype}")
    if mode not in (None, *modes):
        raise ValueRangeError(f"mode must be one of {modes} for {channels} channels of {pic.dtype}, got {mode!r}")
    return pillow().Image.frombytes(mode or modes[0], (width, height), pic.tobytes())


def convert_image_dtype(image: Tensor, dtype: DType = dtypes.float32) -> Tensor:
    """The image in another dtype, scaled: floats run from 0 to 1, and integers from 0 to their largest."""
    _require_tensor(image)
    if image.dtype is dtype or (dtype.is_floating_point and image.dtype.is_floating_point):
        return image.to(dtype)
    old, new = white(image.dtype), white(dtype)
    if dtype.is_floating_point:
        return image.to(dtype) / old
    if image.dtype.is_floating_point:
        if dtype.itemsize >= max(image.dtype.itemsize, 4):
            raise DTypeError(f"{image.dtype} is too coarse to be scaled safely to {dtype}")
        return (image * (new + _JUST_UNDER_ONE)).to(dtype)
    return (image // ((old + 1) // (new + 1))).to(dtype) if old > new else image.to(dtype) * ((new + 1) // (old + 1))


def to_dtype(inpt: Tensor, dtype: DType = dtypes.float32, scale: bool = False) -> Tensor:
    """The image in another dtype, and with `scale` in that dtype's range."""
    _require_tensor(inpt)
    if scale and dtype.is_floating_point and not inpt.dtype.is_floating_point:
        return inpt.to(dtype) * (1 / white(inpt.dtype))  # torchvision's second version rounds so
    return convert_image_dtype(inpt, dtype) if scale else inpt.to(dtype)


def normalize(tensor: Tensor, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> Tensor:
    """(tensor - mean) / std, with a mean and a standard deviation for each channel or for all."""
    _require_tensor(tensor)
    if not tensor.dtype.is_floating_point:
        raise ArgumentError(f"normalize needs floats, got {tensor.dtype}; use ToTensor or ConvertImageDtype first")
    if tensor.ndim < 3:
        raise ValueRangeError(f"normalize needs the shape (..., channels, height, width), got {tuple(tensor.shape)}")
    if not isinstance(std, Tensor) and not np.asarray(std).all():
        raise ValueRangeError(f"std must not be zero, got {std}")
    centre, spread = (_by_channel(each, tensor) for each in (mean, std))
    return (tensor.sub_(centre) if inplace else tensor - centre).div_(spread)


def _by_channel(values: Any, image: Tensor) -> Tensor | float:
    if isinstance(values, (tuple, list)) and len(values) == 1 and isinstance(values[0], float):
        return values[0]
    result = rushlight.as_tensor(values, dtype=image.dtype)
    if result.ndim != 1:
        return result
    if len(result) not in (1, image.shape[-3]):
        raise ShapeError(f"normalize got {len(result)} values for the {image.shape[-3]} channels of the image")
    return result.view(-1, 1, 1)


def _require_tensor(image: Any) -> None:
    if not isinstance(image, Tensor):
        raise ArgumentError(f"expected a tensor, got {type(image)}; put ToTensor or ToImage first")


class _Conversion:
    """Not a module, as in torchvision, where subclasses need not call the constructor."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class ToTensor(_Conversion):
    """A Pillow image or an array with channels last becomes a tensor with channels first, and bytes become 0 to 1."""

    def __call__(self, pic: Any) -> Tensor:
        return to_tensor(pic)


class PILToTensor(_Conversion):
    """A Pillow image becomes a tensor with channels first, unscaled."""

    def __call__(self, pic: Image) -> Tensor:
        return pil_to_tensor(pic)


class ToPILImage(_Conversion):
    """A tensor with channels first or an array with channels last becomes a Pillow image."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Image:
        return to_pil_image(pic, self.mode)


class ConvertImageDtype(Transform):
    """Convert a tensor to a dtype, and scale it to that dtype's range."""

    def __init__(self, dtype: DType) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, image: Tensor) -> Tensor:
        return convert_image_dtype(image, self.dtype)


class Normalize(Transform):
    """(tensor - mean) / std, by channel."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return normalize(tensor, self.mean, self.std, self.inplace)

    def extra_repr(self) -> str:
        return f"mean={self.mean}, std={self.std}"


class LinearTransformation(Transform):
    """(flattened image - mean_vector) @ transformation_matrix, in the image's shape, as for whitening."""

    def __init__(self, transformation_matrix: Tensor, mean_vector: Tensor) -> None:
        super().__init__()
        if transformation_matrix.shape != (len(mean_vector),) * 2:
            shapes = f"{tuple(transformation_matrix.shape)} and {tuple(mean_vector.shape)}"
            raise ValueRangeError(f"expected a square matrix and a vector as long as its side, got {shapes}")
        self.transformation_matrix, self.mean_vector = transformation_matrix, mean_vector

    def forward(self, tensor: Tensor) -> Tensor:
        centred = tensor.flatten(-3) - self.mean_vector
        return (centred @ self.transformation_matrix.to(centred.dtype)).view(tensor.shape)
