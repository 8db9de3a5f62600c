"""AlexNet, in the single-column form of Krizhevsky (2014)."""

from __future__ import annotations

from rushlight import nn
from rushlight.vision.models._blocks import PooledClassifier
from rushlight.vision.models._registry import builder
from rushlight.vision.models._weights import HOST, Published, WeightsEnum

# The inputs, outputs, kernel, stride and padding of each convolution, in the groups that pooling follows.
_STAGES = (
    [(3, 64, 11, 4, 2)],
    [(64, 192, 5, 1, 2)],
    [(192, 384, 3, 1, 1), (384, 256, 3, 1, 1), (256, 256, 3, 1, 1)],
)


class AlexNet(PooledClassifier):
    """`features` of five convolutions, pooled to 6 by 6, and a `classifier` of three linear layers."""

    def __init__(self, num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        self.features, self.avgpool, self.classifier = nn.Sequential(), nn.AdaptiveAvgPool2d((6, 6)), nn.Sequential()
        for stage in _STAGES:
            for sizes in stage:
                self.features.extend([nn.Conv2d(*sizes), nn.ReLU(inplace=True)])
            self.features.append(nn.MaxPool2d(3, 2))
        for inputs in (256 * 6 * 6, 4096):
            self.classifier.extend([nn.Dropout(dropout), nn.Linear(inputs, 4096), nn.ReLU(inplace=True)])
        self.classifier.append(nn.Linear(4096, num_classes))


class AlexNet_Weights(WeightsEnum):
    IMAGENET1K_V1 = Published(f"{HOST}/alexnet-owt-7be5be79.pth")
    DEFAULT = IMAGENET1K_V1


alexnet = builder(AlexNet_Weights, AlexNet)
