"""Transforms that draw nothing at random. Each is the function of the same name, with its arguments chosen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.dtypes import DType
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.vision.transforms import _colours, _conversions, _framing
from rushlight.vision.transforms._framing import Extent
from rushlight.vision.transforms._images import (
    Fill,
    Image,
    Interpolation,
    InterpolationMode,
    as_pair,
    interpolation_mode,
)
from rushlight.vision.transforms._transform import Transform


class _Conversion:
    """Not a module, as in torchvision, where subclasses need not call the constructor."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class ToTensor(_Conversion):
    """A Pillow image or an array with channels last becomes a tensor with channels first, and bytes become 0 to 1."""

    def __call__(self, pic: Any) -> Tensor:
        return _conversions.to_tensor(pic)


class PILToTensor(_Conversion):
    """A Pillow image becomes a tensor with channels first, unscaled."""

    def __call__(self, pic: Image) -> Tensor:
        return _conversions.pil_to_tensor(pic)


class ToPILImage(_Conversion):
    """A tensor with channels first or an array with channels last becomes a Pillow image."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Image:
        return _conversions.to_pil_image(pic, self.mode)


class ConvertImageDtype(Transform):
    """Convert a tensor to a dtype, and scale it to that dtype's range."""

    def __init__(self, dtype: DType) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, image: Tensor) -> Tensor:
        return _conversions.convert_image_dtype(image, self.dtype)


class Normalize(Transform):
    """(tensor - mean) / std, by channel."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return _conversions.normalize(tensor, self.mean, self.std, self.inplace)

    def extra_repr(self) -> str:
        return f"mean={self.mean}, std={self.std}"


class Resize(Transform):
    """Resize to (height, width), or in proportion so that the short side is `size`."""

    def __init__(
        self,
        size: Extent,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        as_pair(size)
        self.size, self.max_size = size, max_size
        self.interpolation, self.antialias = interpolation_mode(interpolation), antialias

    def forward(self, img: Image) -> Image:
        return _framing.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class _Crop(Transform):
    def __init__(self, size: Extent) -> None:
        super().__init__()
        self.size = as_pair(size)


class CenterCrop(_Crop):
    """The box of this size in the middle of the image."""

    def forward(self, img: Image) -> Image:
        return _framing.center_crop(img, self.size)


class FiveCrop(_Crop):
    """A tuple of the four corners and the middle."""

    def forward(self, img: Image) -> tuple[Image, ...]:
        return _framing.five_crop(img, self.size)


class TenCrop(_Crop):
    """`FiveCrop` of the image and of its mirror image."""

    def __init__(self, size: Extent, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def forward(self, img: Image) -> tuple[Image, ...]:
        return _framing.ten_crop(img, self.size, self.vertical_flip)


class Pad(Transform):
    """Add margins of the colour `fill`, or in the mode "edge", "reflect" or "symmetric"."""

    def __init__(self, padding: Extent, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        _framing.margins_of(padding, padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Image) -> Image:
        return _framing.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(Transform):
    """The image's luminance, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Image) -> Image:
        return _colours.rgb_to_grayscale(img, self.num_output_channels)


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
