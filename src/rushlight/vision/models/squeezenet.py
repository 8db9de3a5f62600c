"""SqueezeNet (Iandola et al., 2016). Version 1.1 has a smaller stem and pools sooner."""

from __future__ import annotations

import rushlight
from rushlight import nn
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.vision.models._registry import builder
from rushlight.vision.models._weights import HOST, Published, WeightsEnum

# The stem's width and kernel, and the modules that pooling comes before.
_VERSIONS = {"1_0": (96, 7, (0, 3, 7)), "1_1": (64, 3, (0, 2, 4))}


class Fire(nn.Module):
    """Squeeze to few channels, then expand by a 1 by 1 and a 3 by 3 convolution side by side."""

    def __init__(self, inplanes: int, squeeze_planes: int, expand1x1_planes: int, expand3x3_planes: int) -> None:
        super().__init__()
        self.inplanes = inplanes
        self.squeeze, self.squeeze_activation = nn.Conv2d(inplanes, squeeze_planes, 1), nn.ReLU(inplace=True)
        self.expand1x1 = nn.Conv2d(squeeze_planes, expand1x1_planes, 1)
        self.expand1x1_activation = nn.ReLU(inplace=True)
        self.expand3x3 = nn.Conv2d(squeeze_planes, expand3x3_planes, 3, padding=1)
        self.expand3x3_activation = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        squeezed = self.squeeze_activation(self.squeeze(x))
        pointwise = self.expand1x1_activation(self.expand1x1(squeezed))
        return rushlight.cat([pointwise, self.expand3x3_activation(self.expand3x3(squeezed))], 1)


class SqueezeNet(nn.Module):
    """`features` of a stem and eight `Fire` modules, and a `classifier` that convolves them and takes the mean."""

    def __init__(self, version: str = "1_0", num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        if version not in _VERSIONS:
            raise ValueRangeError(f"version must be one of {tuple(_VERSIONS)}, got {version!r}")
        self.num_classes, (channels, kernel, pooled) = num_classes, _VERSIONS[version]
        self.features = nn.Sequential(nn.Conv2d(3, channels, kernel, 2), nn.ReLU(inplace=True))
        for position in range(8):
            if position in pooled:
                self.features.append(nn.MaxPool2d(3, 2, ceil_mode=True))
            outputs = 128 * (position // 2 + 1)
            self.features.append(Fire(channels, outputs // 8, outputs // 2, outputs // 2))
            channels = outputs
        scores = nn.Conv2d(channels, num_classes, 1)
        self.classifier = nn.Sequential(
            nn.Dropout(dropout), scores, nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d((1, 1))
        )
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif parameter is scores.weight:
                nn.init.normal_(parameter, std=0.01)
            else:
                nn.init.kaiming_uniform_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.features(x)).flatten(1)


class SqueezeNet1_0_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/squeezenet1_0-b66bff10.pth")
    DEFAULT = IMAGENET1K_V1


class SqueezeNet1_1_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/squeezenet1_1-b8a52dc0.pth")
    DEFAULT = IMAGENET1K_V1


squeezenet1_0 = builder(SqueezeNet1_0_Weights, SqueezeNet, "1_0")
squeezenet1_1 = builder(SqueezeNet1_1_Weights, SqueezeNet, "1_1")
