"""MobileNetV3 (Howard et al., 2019): inverted residuals with squeeze-and-excitation and hard swish."""

from __future__ import annotations

import functools
from collections.abc import Sequence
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
from rushlight.vision.ops._layers import Layer, SqueezeExcitation

# Tables 1 and 2 of the paper: each block's kernel, expanded and output channels, excitation, activation and stride.
_LARGE = (
    (3, 16, 16, False, "RE", 1),
    (3, 64, 24, False, "RE", 2),
    (3, 72, 24, False, "RE", 1),
    (5, 72, 40, True, "RE", 2),
    *[(5, 120, 40, True, "RE", 1)] * 2,
    (3, 240, 80, False, "HS", 2),
    (3, 200, 80, False, "HS", 1),
    *[(3, 184, 80, False, "HS", 1)] * 2,
    (3, 480, 112, True, "HS", 1),
    (3, 672, 112, True, "HS", 1),
    (5, 672, 160, True, "HS", 2),
    *[(5, 960, 160, True, "HS", 1)] * 2,
)
_SMALL = (
    (3, 16, 16, True, "RE", 2),
    (3, 72, 24, False, "RE", 2),
    (3, 88, 24, False, "RE", 1),
    (5, 96, 40, True, "HS", 2),
    *[(5, 240, 40, True, "HS", 1)] * 2,
    (5, 120, 48, True, "HS", 1),
    (5, 144, 48, True, "HS", 1),
    (5, 288, 96, True, "HS", 2),
    *[(5, 576, 96, True, "HS", 1)] * 2,
)
_TAIL = 3  # the blocks of the last stage
_HARD_EXCITATION = functools.partial(SqueezeExcitation, scale_activation=nn.Hardsigmoid)


class InvertedResidualConfig:
    """One block, with its channels scaled by `width_mult`. `activation` is "HS" for hard swish or "RE" for ReLU."""

    def __init__(
        self,
        input_channels: int,
        kernel: int,
        expanded_channels: int,
        out_channels: int,
        use_se: bool,
        activation: str,
        stride: int,
        dilation: int,
        width_mult: float,
    ) -> None:
        self.input_channels, self.expanded_channels, self.out_channels = (
            rounded_channels(each * width_mult) for each in (input_channels, expanded_channels, out_channels)
        )
        self.kernel, self.stride, self.dilation = kernel, stride, dilation
        self.use_se, self.use_hs = use_se, activation == "HS"


class InvertedResidual(nn.Module):
    """Widen, filter each channel, perhaps excite, and project, adding the input if it has the same shape."""

    def __init__(self, cnf: InvertedResidualConfig, norm_layer: Layer, se_layer: Layer = _HARD_EXCITATION) -> None:
        super().__init__()
        inputs, width, self.out_channels = cnf.input_channels, cnf.expanded_channels, cnf.out_channels
        self.use_res_connect = is_residual(inputs, cnf.out_channels, cnf.stride)
        convolution = convolution_with(norm_layer, nn.Hardswish if cnf.use_hs else nn.ReLU)
        stride = cnf.stride if cnf.dilation == 1 else 1
        self.block = nn.Sequential(*expanded_depthwise(convolution, inputs, width, cnf.kernel, stride, cnf.dilation))
        if cnf.use_se:
            self.block.append(se_layer(width, rounded_channels(width // 4)))
        self.block.append(convolution(width, cnf.out_channels, 1, activation_layer=None))

    def forward(self, input: Tensor) -> Tensor:
        return input + self.block(input) if self.use_res_connect else self.block(input)


class MobileNetV3(PooledClassifier):
    """`features` with a block for each setting, and a `classifier` with a hidden layer of `last_channel`."""

    def __init__(
        self,
        inverted_residual_setting: Sequence[InvertedResidualConfig],
        last_channel: int,
        num_classes: int = 1000,
        block: Layer | None = None,
        norm_layer: Layer | None = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        if not inverted_residual_setting:
            raise ValueRangeError("inverted_residual_setting must not be empty")
        norm = norm_layer or functools.partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)
        convolution, channels = convolution_with(norm, nn.Hardswish), inverted_residual_setting[-1].out_channels
        self.features = nn.Sequential(
            convolution(3, inverted_residual_setting[0].input_channels, stride=2),
            *((block or InvertedResidual)(each, norm) for each in inverted_residual_setting),
            convolution(channels, 6 * channels, 1),
        )
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            nn.Linear(6 * channels, last_channel),
            nn.Hardswish(inplace=True),
            nn.Dropout(dropout, inplace=True),
            nn.Linear(last_channel, num_classes),
        )
        initialize(self)


class MobileNet_V3_Large_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/mobilenet_v3_large-8738ca79.pth")
    IMAGENET1K_V2 = Published(f"{HOST}/mobilenet_v3_large-5c1a4163.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V2


class MobileNet_V3_Small_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/mobilenet_v3_small-047dcff4.pth")
    DEFAULT = IMAGENET1K_V1


def _from_table(
    table: Sequence[tuple[int, int, int, bool, str, int]],
    hidden: int,
    /,
    width_mult: float = 1.0,
    reduced_tail: bool = False,
    dilated: bool = False,
    **kwargs: Any,
) -> MobileNetV3:
    """For detection and segmentation, the last stage may have half the channels, and dilate instead of striding."""
    settings, inputs, divisor = [], 16, 2 if reduced_tail else 1
    for position, row in enumerate(table, _TAIL - len(table)):  # the tail starts at 0
        kernel, width, outputs = row[:3]
        width = width // divisor if position > 0 else width
        outputs = outputs // divisor if position >= 0 else outputs
        dilation = 2 if dilated and position >= 0 else 1
        settings.append(InvertedResidualConfig(inputs, kernel, width, outputs, *row[3:], dilation, width_mult))
        inputs = outputs
    return MobileNetV3(settings, rounded_channels(hidden // divisor * width_mult), **kwargs)


mobilenet_v3_large = builder(MobileNet_V3_Large_Weights, _from_table, _LARGE, 1280)
mobilenet_v3_small = builder(MobileNet_V3_Small_Weights, _from_table, _SMALL, 1024)
