"""MobileNetV2 (Sandler et al., 2018): inverted residuals with linear bottlenecks."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight import nn
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.vision.models._blocks import (
    convolution_with,
    expanded_depthwise,
    initialize,
    is_residual,
    rounded_channels,
)
from rushlight.vision.models._registry import builder
from rushlight.vision.models._weights import HOST, Published, WeightsEnum
from rushlight.vision.ops._layers import Layer

# Table 2 of the paper: each stage's expansion, channels, blocks and first stride.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


class InvertedResidual(nn.Module):
    """Widen, filter each channel and project, adding the input if it has the same shape."""

    def __init__(self, inp: int, oup: int, stride: int, expand_ratio: float, norm_layer: Layer | None = None) -> None:
        super().__init__()
        self.stride, self.use_res_connect, self.out_channels = stride, is_residual(inp, oup, stride), oup
        width, norm = round(inp * expand_ratio), norm_layer or nn.BatchNorm2d
        filters = expanded_depthwise(convolution_with(norm, nn.ReLU6), inp, width, 3, stride)
        self.conv = nn.Sequential(*filters, nn.Conv2d(width, oup, 1, bias=False), norm(oup))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Module):
    """`features`, whose channels are scaled by `width_mult`, and a `classifier` over their means."""

    def __init__(
        self,
        num_classes: int = 1000,
        width_mult: float = 1.0,
        inverted_residual_setting: Sequence[Sequence[int]] | None = None,
        round_nearest: int = 8,
        block: Layer | None = None,
        norm_layer: Layer | None = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        stages = _STAGES if inverted_residual_setting is None else inverted_residual_setting
        if not stages or any(len(stage) != 4 for stage in stages):
            raise ValueRangeError(f"each stage must be (expansion, channels, blocks, stride), got {stages}")
        block, norm = block or InvertedResidual, norm_layer or nn.BatchNorm2d
        convolution, channels = convolution_with(norm, nn.ReLU6), rounded_channels(32 * width_mult, round_nearest)
        self.last_channel = rounded_channels(1280 * max(width_mult, 1), round_nearest)
        self.features = nn.Sequential(convolution(3, channels, stride=2))
        for expansion, width, blocks, first_stride in stages:
            outputs = rounded_channels(width * width_mult, round_nearest)
            for position in range(blocks):
                stride = 1 if position else first_stride
                self.features.append(block(channels, outputs, stride, expand_ratio=expansion, norm_layer=norm))
                channels = outputs
        self.features.append(convolution(channels, self.last_channel, 1))
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(self.last_channel, num_classes))
        initialize(self)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(nn.functional.adaptive_avg_pool2d(self.features(x), 1).flatten(1))


class MobileNet_V2_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/mobilenet_v2-b0353104.pth")
    IMAGENET1K_V2 = Published(f"{HOST}/mobilenet_v2-7ebf99e0.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V2


mobilenet_v2 = builder(MobileNet_V2_Weights, MobileNetV2)
