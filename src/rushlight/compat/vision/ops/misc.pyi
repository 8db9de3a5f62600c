# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight.nn.functional import interpolate
from rushlight.vision.ops._layers import Conv2dNormActivation, Conv3dNormActivation, ConvNormActivation, FrozenBatchNorm2d, MLP, Permute, SqueezeExcitation

__all__ = [
    "Conv2dNormActivation", "Conv3dNormActivation", "ConvNormActivation", "FrozenBatchNorm2d", "MLP", "Permute",
    "SqueezeExcitation", "interpolate",
]
