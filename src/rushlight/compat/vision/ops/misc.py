"""Small layers, under the module that torchvision has them in."""

# ruff: noqa: F401
from rushlight.nn.functional import interpolate
from rushlight.vision.ops._layers import (
    MLP,
    Conv2dNormActivation,
    Conv3dNormActivation,
    ConvNormActivation,
    FrozenBatchNorm2d,
    Permute,
    SqueezeExcitation,
)
