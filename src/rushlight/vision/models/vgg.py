"""VGG (Simonyan and Zisserman, 2014): 3 by 3 convolutions and max pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import nn
from rushlight.vision.models._blocks import PooledClassifier, initialize
from rushlight.vision.models._registry import builder
from rushlight.vision.models._weights import HOST, Published, WeightsEnum

_Plan = Sequence[int | str]


def _plan(*depths: int) -> list[int | str]:
    layers: list[int | str] = []
    for width, depth in zip((64, 128, 256, 512, 512), depths, strict=True):
        layers += [*[width] * depth, "M"]
    return layers


cfgs = {"A": _plan(1, 1, 2, 2, 2), "B": _plan(2, 2, 2, 2, 2), "D": _plan(2, 2, 3, 3, 3), "E": _plan(2, 2, 4, 4, 4)}
"""The paper's configurations, for `make_layers`."""


def make_layers(cfg: _Plan, batch_norm: bool = False) -> nn.Sequential:
    """A convolution and a ReLU for each width in `cfg`, and max pooling for each "M"."""
    layers, inputs = nn.Sequential(), 3
    for width in cfg:
        if width == "M":
            layers.append(nn.MaxPool2d(2, 2))
            continue
        outputs = int(width)
        norm = [nn.BatchNorm2d(outputs)] if batch_norm else []
        layers.extend([nn.Conv2d(inputs, outputs, 3, padding=1), *norm, nn.ReLU(inplace=True)])
        inputs = outputs
    return layers


class VGG(PooledClassifier):
    """`features` of 512 channels, pooled to 7 by 7, and a `classifier` of three linear layers."""

    def __init__(
        self, features: nn.Module, num_classes: int = 1000, init_weights: bool = True, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.features, self.avgpool, self.classifier = features, nn.AdaptiveAvgPool2d((7, 7)), nn.Sequential()
        for inputs in (512 * 7 * 7, 4096):
            self.classifier.extend([nn.Linear(inputs, 4096), nn.ReLU(inplace=True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        if init_weights:
            initialize(self)


class _Weights(WeightsEnum):
    def _model_options(self) -> dict[str, Any]:
        return {"init_weights": False}


class VGG11_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vgg11-8a719046.pth")
    DEFAULT = IMAGENET1K_V1


class VGG11_BN_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vgg11_bn-6002323d.pth")
    DEFAULT = IMAGENET1K_V1


class VGG13_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vgg13-19584684.pth")
    DEFAULT = IMAGENET1K_V1


class VGG13_BN_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vgg13_bn-abd245e5.pth")
    DEFAULT = IMAGENET1K_V1


class VGG16_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vgg16-397923af.pth")
    IMAGENET1K_FEATURES = Published(
        f"{HOST}/vgg16_features-amdegroot-88682ab5.pth",
        mean=(0.48235, 0.45882, 0.40784),
        std=(1 / 255,) * 3,
        classifies=False,
    )
    DEFAULT = IMAGENET1K_V1


class VGG16_BN_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vgg16_bn-6c64b313.pth")
    DEFAULT = IMAGENET1K_V1


class VGG19_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vgg19-dcbb9e9d.pth")
    DEFAULT = IMAGENET1K_V1


class VGG19_BN_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vgg19_bn-c79401a0.pth")
    DEFAULT = IMAGENET1K_V1


def _vgg(name: str, batch_norm: bool = False, /, **kwargs: Any) -> VGG:
    return VGG(make_layers(cfgs[name], batch_norm), **kwargs)


vgg11 = builder(VGG11_Weights, _vgg, "A")
vgg13 = builder(VGG13_Weights, _vgg, "B")
vgg16 = builder(VGG16_Weights, _vgg, "D")
vgg19 = builder(VGG19_Weights, _vgg, "E")
vgg11_bn = builder(VGG11_BN_Weights, _vgg, "A", True)
vgg13_bn = builder(VGG13_BN_Weights, _vgg, "B", True)
vgg16_bn = builder(VGG16_BN_Weights, _vgg, "D", True)
vgg19_bn = builder(VGG19_BN_Weights, _vgg, "E", True)
