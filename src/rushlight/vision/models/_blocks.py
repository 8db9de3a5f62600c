"""What the plain and the mobile networks share."""

from __future__ import annotations

import functools
from collections.abc import Callable

from rushlight import nn
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.vision.ops._layers import Conv2dNormActivation, Layer


class PooledClassifier(nn.Module):
    """`features`, then `avgpool`, then `classifier` on the flattened result."""

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


def rounded_channels(channels: float, multiple: int = 8) -> int:
    """The nearest multiple, or the next if the nearest would lose over a tenth."""
    nearest = max(int(channels + multiple / 2) // multiple, 1) * multiple
    return nearest if nearest >= 0.9 * channels else nearest + multiple


def is_residual(inputs: int, outputs: int, stride: int) -> bool:
    """Whether a block keeps its input's shape, so that it can be added to it."""
    if stride not in (1, 2):
        raise ValueRangeError(f"a block's stride must be 1 or 2, got {stride}")
    return stride == 1 and inputs == outputs


def convolution_with(norm: Layer | None, activation: Layer | None) -> Callable[..., Conv2dNormActivation]:
    return functools.partial(Conv2dNormActivation, norm_layer=norm or nn.BatchNorm2d, activation_layer=activation)


def expanded_depthwise(
    convolution: Layer, inputs: int, width: int, kernel: int, stride: int, dilation: int = 1
) -> list[nn.Module]:
    """The start of an inverted residual: widen the input if need be, then filter each channel by itself."""
    expansion = [] if width == inputs else [convolution(inputs, width, 1)]
    return [*expansion, convolution(width, width, kernel, stride, groups=width, dilation=dilation)]


def _small_normal(weight: Tensor) -> Tensor:
    return nn.init.normal_(weight, std=0.01)


def initialize(model: nn.Module, linear: Callable[[Tensor], Tensor] = _small_normal) -> None:
    """He's normal weights for convolutions, by their outputs; `linear` for linear layers; and no biases."""
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
        elif isinstance(module, nn.Linear):
            linear(module.weight)
        else:
            continue
        if module.bias is not None:
            nn.init.zeros_(module.bias)
