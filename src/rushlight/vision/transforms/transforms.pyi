# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight.vision.transforms._color import ColorJitter, GaussianBlur, Grayscale, RandomAdjustSharpness, RandomAutocontrast, RandomEqualize, RandomGrayscale, RandomInvert, RandomPosterize, RandomSolarize
from rushlight.vision.transforms._composition import Compose, Lambda, RandomApply, RandomChoice, RandomOrder
from rushlight.vision.transforms._conversions import ConvertImageDtype, LinearTransformation, Normalize, PILToTensor, ToPILImage, ToTensor
from rushlight.vision.transforms._geometry import CenterCrop, FiveCrop, Pad, RandomCrop, RandomErasing, RandomHorizontalFlip, RandomResizedCrop, RandomVerticalFlip, Resize, TenCrop
from rushlight.vision.transforms._images import InterpolationMode
from rushlight.vision.transforms._warping import RandomAffine, RandomPerspective, RandomRotation

__all__ = [
    "CenterCrop", "ColorJitter", "Compose", "ConvertImageDtype", "FiveCrop", "GaussianBlur", "Grayscale",
    "InterpolationMode", "Lambda", "LinearTransformation", "Normalize", "PILToTensor", "Pad", "RandomAdjustSharpness",
    "RandomAffine", "RandomApply", "RandomAutocontrast", "RandomChoice", "RandomCrop", "RandomEqualize",
    "RandomErasing", "RandomGrayscale", "RandomHorizontalFlip", "RandomInvert", "RandomOrder", "RandomPerspective",
    "RandomPosterize", "RandomResizedCrop", "RandomRotation", "RandomSolarize", "RandomVerticalFlip", "Resize",
    "TenCrop", "ToPILImage", "ToTensor",
]
