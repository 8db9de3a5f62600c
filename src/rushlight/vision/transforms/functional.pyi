# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight.vision.transforms._color import adjust_brightness, adjust_contrast, adjust_gamma, adjust_hue, adjust_saturation, adjust_sharpness, autocontrast, equalize, gaussian_blur, invert, posterize, rgb_to_grayscale, solarize
from rushlight.vision.transforms._conversions import convert_image_dtype, normalize, pil_to_tensor, to_pil_image, to_tensor
from rushlight.vision.transforms._geometry import center_crop, crop, erase, five_crop, hflip, pad, resize, resized_crop, ten_crop, vflip
from rushlight.vision.transforms._images import InterpolationMode, get_dimensions, get_image_num_channels, get_image_size
from rushlight.vision.transforms._warping import affine, perspective, rotate
from typing import Any

__all__ = [
    "InterpolationMode", "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue", "adjust_saturation",
    "adjust_sharpness", "affine", "autocontrast", "center_crop", "convert_image_dtype", "crop", "equalize", "erase",
    "five_crop", "gaussian_blur", "get_dimensions", "get_image_num_channels", "get_image_size", "hflip", "invert",
    "normalize", "pad", "perspective", "pil_to_tensor", "posterize", "resize", "resized_crop", "rgb_to_grayscale",
    "rotate", "solarize", "ten_crop", "to_grayscale", "to_pil_image", "to_tensor", "vflip",
]

def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The image's luminance, in one channel or in three equal ones."""
