"""EfficientNet (Tan and Le, 2019), and EfficientNetV2 (2021), whose early blocks fuse their first two convolutions."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rushlight import nn
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.vision.models._blocks import (
    PooledClassifier,
    convolution_with,
    expanded_depthwise,
    initialize,
    is_residual,
    rounded_channels,
)
from rushlight.vision.models._registry import builder
from rushlight.vision.models._weights import HOST, Published, WeightsEnum
from rushlight.vision.ops import SqueezeExcitation, StochasticDepth
from rushlight.vision.ops._layers import Layer

# Each stage's expansion, kernel, first stride, input and output channels, and blocks.
_B0 = (
    (1, 3, 1, 32, 16, 1),
    (6, 3, 2, 16, 24, 2),
    (6, 5, 2, 24, 40, 2),
    (6, 3, 2, 40, 80, 3),
    (6, 5, 1, 80, 112, 3),
    (6, 5, 2, 112, 192, 4),
    (6, 3, 1, 192, 320, 1),
)
_V2_EXPANSIONS, _V2_STRIDES, _V2_FUSED_STAGES = (1, 4, 4, 4, 6, 6, 6), (1, 2, 2, 2, 1, 2, 1), 3
_V2_NORM = functools.partial(nn.BatchNorm2d, eps=0.001)
_SLOW_NORM = functools.partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)


class MBConvConfig:
    """A stage of `MBConv` blocks, with its channels scaled by `width_mult` and their number by `depth_mult`."""

    def __init__(
        self,
        expand_ratio: float,
        kernel: int,
        stride: int,
        input_channels: int,
        out_channels: int,
        num_layers: int,
        width_mult: float = 1.0,
        depth_mult: float = 1.0,
        block: Layer | None = None,
    ) -> None:
        self.expand_ratio, self.kernel, self.stride = expand_ratio, kernel, stride
        self.input_channels = rounded_channels(input_channels * width_mult)
        self.out_channels = rounded_channels(out_channels * width_mult)
        self.num_layers, self.block = math.ceil(num_layers * depth_mult), block or MBConv


@dataclass
class FusedMBConvConfig:
    """A stage of `FusedMBConv` blocks."""

    expand_ratio: float
    kernel: int
    stride: int
    input_channels: int
    out_channels: int
    num_layers: int
    block: Any = None

    def __post_init__(self) -> None:
        self.block = self.block or FusedMBConv


_Stage = MBConvConfig | FusedMBConvConfig


class _Block(nn.Module):
    """`block`, which is added to the input and dropped at random if it keeps the shape."""

    def __init__(self, cnf: _Stage, stochastic_depth_prob: float, *layers: nn.Module) -> None:
        super().__init__()
        self.use_res_connect = is_residual(cnf.input_channels, cnf.out_channels, cnf.stride)
        self.block, self.out_channels = nn.Sequential(*layers), cnf.out_channels
        self.stochastic_depth = StochasticDepth(stochastic_depth_prob, "row")

    def forward(self, input: Tensor) -> Tensor:
        branch = self.block(input)
        return input + self.stochastic_depth(branch) if self.use_res_connect else branch


class MBConv(_Block):
    """An inverted residual with squeeze-and-excitation."""

    def __init__(
        self, cnf: _Stage, stochastic_depth_prob: float, norm_layer: Layer, se_layer: Layer = SqueezeExcitation
    ) -> None:
        convolution, inputs = convolution_with(norm_layer, nn.SiLU), cnf.input_channels
        width = rounded_channels(inputs * cnf.expand_ratio)
        filters = expanded_depthwise(convolution, inputs, width, cnf.kernel, cnf.stride)
        excitation = se_layer(width, max(inputs // 4, 1), activation=functools.partial(nn.SiLU, inplace=True))
        projection = convolution(width, cnf.out_channels, 1, activation_layer=None)
        super().__init__(cnf, stochastic_depth_prob, *filters, excitation, projection)


class FusedMBConv(_Block):
    """One full convolution that widens and filters, and a projection if it widened."""

    def __init__(self, cnf: _Stage, stochastic_depth_prob: float, norm_layer: Layer) -> None:
        convolution, inputs = convolution_with(norm_layer, nn.SiLU), cnf.input_channels
        width = rounded_channels(inputs * cnf.expand_ratio)
        layers = [convolution(inputs, cnf.out_channels if width == inputs else width, cnf.kernel, cnf.stride)]
        if width != inputs:
            layers.append(convolution(width, cnf.out_channels, 1, activation_layer=None))
        super().__init__(cnf, stochastic_depth_prob, *layers)


class EfficientNet(PooledClassifier):
    """`features` with a stage for each setting, and a linear `classifier` over their means.

    A block's chance of being dropped grows with its depth, from 0 towards `stochastic_depth_prob`.
    """

    def __init__(
        self,
        inverted_residual_setting: Sequence[_Stage],
        dropout: float,
        stochastic_depth_prob: float = 0.2,
        num_classes: int = 1000,
        norm_layer: Layer | None = None,
        last_channel: int | None = None,
    ) -> None:
        super().__init__()
        stages, norm = inverted_residual_setting, norm_layer or nn.BatchNorm2d
        if not stages:
            raise ValueRangeError("inverted_residual_setting must not be empty")
        convolution, depth = convolution_with(norm, nn.SiLU), sum(stage.num_layers for stage in stages)
        chances = (stochastic_depth_prob * position / depth for position in range(depth))
        self.features = nn.Sequential(convolution(3, stages[0].input_channels, stride=2))
        for first in stages:
            later = copy.copy(first)
            later.input_channels, later.stride = first.out_channels, 1
            settings = (later if position else first for position in range(first.num_layers))
            self.features.append(nn.Sequential(*(first.block(each, next(chances), norm) for each in settings)))
        width = last_channel or 4 * stages[-1].out_channels
        self.features.append(convolution(stages[-1].out_channels, width, 1))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(nn.Dropout(dropout, inplace=True), nn.Linear(width, num_classes))
        initialize(self, lambda weight: nn.init.uniform_(weight, -(len(weight) ** -0.5), len(weight) ** -0.5))


class EfficientNet_B0_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_b0_rwightman-7f5810bc.pth", 256, 224, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B1_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_b1_rwightman-bac287d4.pth", 256, 240, "bicubic")
    IMAGENET1K_V2 = Published(f"{HOST}/efficientnet_b1-c27df63c.pth", 255, 240)
    DEFAULT = IMAGENET1K_V2


class EfficientNet_B2_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_b2_rwightman-c35c1473.pth", 288, 288, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B3_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_b3_rwightman-b3899882.pth", 320, 300, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B4_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_b4_rwightman-23ab8bcd.pth", 384, 380, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B5_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_b5_lukemelas-1a07897c.pth", 456, 456, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B6_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_b6_lukemelas-24a108a5.pth", 528, 528, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B7_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_b7_lukemelas-c5b4e57e.pth", 600, 600, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_V2_L_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(
        f"{HOST}/efficientnet_v2_l-59c71312.pth", 480, 480, "bicubic", mean=(0.5,) * 3, std=(0.5,) * 3
    )
    DEFAULT = IMAGENET1K_V1


class EfficientNet_V2_M_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_v2_m-dc08266a.pth", 480, 480)
    DEFAULT = IMAGENET1K_V1


class EfficientNet_V2_S_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/efficientnet_v2_s-dd5fe13b.pth", 384, 384)
    DEFAULT = IMAGENET1K_V1


def _scaled(width: float, depth: float, /, **kwargs: Any) -> EfficientNet:
    return EfficientNet([MBConvConfig(*stage, width, depth) for stage in _B0], **kwargs)


def _second_version(widths: Sequence[int], depths: Sequence[int], /, **kwargs: Any) -> EfficientNet:
    stages: list[_Stage] = []
    for position, (outputs, blocks) in enumerate(zip(widths, depths, strict=True)):
        config = FusedMBConvConfig if position < _V2_FUSED_STAGES else MBConvConfig
        inputs = widths[max(position - 1, 0)]
        stages.append(config(_V2_EXPANSIONS[position], 3, _V2_STRIDES[position], inputs, outputs, blocks))
    return EfficientNet(stages, **{"last_channel": 1280, "norm_layer": _V2_NORM, **kwargs})


efficientnet_b0 = builder(EfficientNet_B0_Weights, _scaled, 1.0, 1.0, dropout=0.2)
efficientnet_b1 = builder(EfficientNet_B1_Weights, _scaled, 1.0, 1.1, dropout=0.2)
efficientnet_b2 = builder(EfficientNet_B2_Weights, _scaled, 1.1, 1.2, dropout=0.3)
efficientnet_b3 = builder(EfficientNet_B3_Weights, _scaled, 1.2, 1.4, dropout=0.3)
efficientnet_b4 = builder(EfficientNet_B4_Weights, _scaled, 1.4, 1.8, dropout=0.4)
efficientnet_b5 = builder(EfficientNet_B5_Weights, _scaled, 1.6, 2.2, dropout=0.4, norm_layer=_SLOW_NORM)
efficientnet_b6 = builder(EfficientNet_B6_Weights, _scaled, 1.8, 2.6, dropout=0.5, norm_layer=_SLOW_NORM)
efficientnet_b7 = builder(EfficientNet_B7_Weights, _scaled, 2.0, 3.1, dropout=0.5, norm_layer=_SLOW_NORM)
efficientnet_v2_s = builder(
    EfficientNet_V2_S_Weights, _second_version, (24, 48, 64, 128, 160, 256), (2, 4, 4, 6, 9, 15), dropout=0.2
)
efficientnet_v2_m = builder(
    EfficientNet_V2_M_Weights, _second_version, (24, 48, 80, 160, 176, 304, 512), (3, 5, 5, 7, 14, 18, 5), dropout=0.3
)
efficientnet_v2_l = builder(
    EfficientNet_V2_L_Weights, _second_version, (32, 64, 96, 192, 224, 384, 640), (4, 7, 7, 10, 19, 25, 7), dropout=0.4
)
