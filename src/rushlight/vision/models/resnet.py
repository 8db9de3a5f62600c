"""Residual networks (He et al., 2015), with the stride of a bottleneck on its 3 by 3 convolution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import nn
from rushlight._core.errors import UnsupportedError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.vision.models._registry import builder
from rushlight.vision.models._weights import HOST, Published, WeightsEnum

_Norm = Callable[[int], nn.Module] | None
_STEM_WIDTH = 64


def conv3x3(in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> nn.Conv2d:
    """A 3 by 3 convolution with no bias, padded to keep the size."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, padding=dilation, dilation=dilation, groups=groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A 1 by 1 convolution with no bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class _Block(nn.Module):
    """relu(branch(x) + x), where `downsample` fits x to the branch's shape."""

    expansion: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        self._build(inplanes, planes, stride, groups, base_width, dilation, norm_layer or nn.BatchNorm2d)
        self.downsample, self.stride = downsample, stride

    _build: Callable[..., None]
    _branch: Callable[..., Tensor]

    def forward(self, x: Tensor) -> Tensor:
        return self.relu(self._branch(x) + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """A residual block of two 3 by 3 convolutions."""

    expansion = 1

    def _build(self, inputs: int, planes: int, stride: int, groups: int, width: int, dilation: int, norm: Any) -> None:
        if (groups, width) != (1, _STEM_WIDTH):
            raise ValueRangeError(f"a BasicBlock has groups=1 and base_width=64, got {groups} and {width}")
        if dilation > 1:
            raise UnsupportedError(f"a BasicBlock cannot be dilated, got dilation={dilation}")
        self.conv1, self.bn1 = conv3x3(inputs, planes, stride), norm(planes)
        self.relu = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)

    def _branch(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))


class Bottleneck(_Block):
    """A residual block that narrows its input, convolves it 3 by 3, and widens it to four times `planes`."""

    expansion = 4

    def _build(self, inputs: int, planes: int, stride: int, groups: int, width: int, dilation: int, norm: Any) -> None:
        inner, outputs = planes * width // _STEM_WIDTH * groups, planes * self.expansion
        self.conv1, self.bn1 = conv1x1(inputs, inner), norm(inner)
        self.conv2, self.bn2 = conv3x3(inner, inner, stride, groups, dilation), norm(inner)
        self.conv3, self.bn3 = conv1x1(inner, outputs), norm(outputs)
        self.relu = nn.ReLU(inplace=True)

    def _branch(self, x: Tensor) -> Tensor:
        narrow = self.relu(self.bn1(self.conv1(x)))
        return self.bn3(self.conv3(self.relu(self.bn2(self.conv2(narrow)))))


class ResNet(nn.Module):
    """A stem, four stages with `layers[i]` blocks each, and a linear classifier `fc` over the mean of the last."""

    def __init__(
        self,
        block: type[_Block],
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        dilates = replace_stride_with_dilation or (False, False, False)
        if len(layers) != 4 or len(dilates) != 3:
            raise ValueRangeError(f"expected 4 layers and 3 choices of dilation, got {layers} and {dilates}")
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = _STEM_WIDTH, 1, groups, width_per_group
        self.conv1 = nn.Conv2d(3, _STEM_WIDTH, 7, stride=2, padding=3, bias=False)
        self.bn1, self.relu = self._norm_layer(_STEM_WIDTH), nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        for stage, (blocks, dilate) in enumerate(zip(layers, (False, *dilates), strict=True)):
            layer = self._make_layer(block, _STEM_WIDTH << stage, blocks, 2 if stage else 1, dilate)
            self.add_module(f"layer{stage + 1}", layer)
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(self.inplanes, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(module, _Block):
                last_norm = module.bn3 if isinstance(module, Bottleneck) else module.bn2
                if last_norm.weight is not None:
                    nn.init.zeros_(last_norm.weight)

    def _make_layer(
        self, block: type[_Block], planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        """The next stage. Subclasses written for torchvision call this by name."""
        inputs, outputs, norm = self.inplanes, planes * block.expansion, self._norm_layer
        first_dilation = self.dilation
        if dilate:
            self.dilation, stride = self.dilation * stride, 1
        self.inplanes = outputs
        keeps_shape = stride == 1 and inputs == outputs
        shortcut = None if keeps_shape else nn.Sequential(conv1x1(inputs, outputs, stride), norm(outputs))
        shared = self.groups, self.base_width
        first = block(inputs, planes, stride, shortcut, *shared, first_dilation, norm)
        rest = [block(outputs, planes, 1, None, *shared, self.dilation, norm) for _ in range(blocks - 1)]
        return nn.Sequential(first, *rest)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


class ResNet18_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/resnet18-f37072fd.pth")
    DEFAULT = IMAGENET1K_V1


class ResNet34_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/resnet34-b627a593.pth")
    DEFAULT = IMAGENET1K_V1


class ResNet50_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/resnet50-0676ba61.pth")
    IMAGENET1K_V2 = Published(f"{HOST}/resnet50-11ad3fa6.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V2


class ResNet101_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/resnet101-63fe2227.pth")
    IMAGENET1K_V2 = Published(f"{HOST}/resnet101-cd907fc2.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V2


class ResNet152_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/resnet152-394f9c45.pth")
    IMAGENET1K_V2 = Published(f"{HOST}/resnet152-f82ba261.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt50_32X4D_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/resnext50_32x4d-7cdf4587.pth")
    IMAGENET1K_V2 = Published(f"{HOST}/resnext50_32x4d-1a0047aa.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt101_32X8D_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/resnext101_32x8d-8ba56ff5.pth")
    IMAGENET1K_V2 = Published(f"{HOST}/resnext101_32x8d-110c445d.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt101_64X4D_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/resnext101_64x4d-173b62eb.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V1


class Wide_ResNet50_2_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/wide_resnet50_2-95faca4d.pth")
    IMAGENET1K_V2 = Published(f"{HOST}/wide_resnet50_2-9ba9bcbe.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V2


class Wide_ResNet101_2_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/wide_resnet101_2-32ee1156.pth")
    IMAGENET1K_V2 = Published(f"{HOST}/wide_resnet101_2-d733dc28.pth", resize_size=232)
    DEFAULT = IMAGENET1K_V2


_DEPTH_50, _DEPTH_101 = (Bottleneck, (3, 4, 6, 3)), (Bottleneck, (3, 4, 23, 3))

resnet18 = builder(ResNet18_Weights, ResNet, BasicBlock, (2, 2, 2, 2))
resnet34 = builder(ResNet34_Weights, ResNet, BasicBlock, (3, 4, 6, 3))
resnet50 = builder(ResNet50_Weights, ResNet, *_DEPTH_50)
resnet101 = builder(ResNet101_Weights, ResNet, *_DEPTH_101)
resnet152 = builder(ResNet152_Weights, ResNet, Bottleneck, (3, 8, 36, 3))
resnext50_32x4d = builder(ResNeXt50_32X4D_Weights, ResNet, *_DEPTH_50, groups=32, width_per_group=4)
resnext101_32x8d = builder(ResNeXt101_32X8D_Weights, ResNet, *_DEPTH_101, groups=32, width_per_group=8)
resnext101_64x4d = builder(ResNeXt101_64X4D_Weights, ResNet, *_DEPTH_101, groups=64, width_per_group=4)
wide_resnet50_2 = builder(Wide_ResNet50_2_Weights, ResNet, *_DEPTH_50, width_per_group=128)
wide_resnet101_2 = builder(Wide_ResNet101_2_Weights, ResNet, *_DEPTH_101, width_per_group=128)
