"""The half-normal distribution."""

from __future__ import annotations

import math

from rushlight._core.tensor import Tensor
from rushlight.distributions._folded import Folded
from rushlight.distributions.normal import Normal


class HalfNormal(Folded):
    """The magnitude of `Normal(0, scale)`."""

    _whole = Normal

    @property
    def mean(self) -> Tensor:
        return math.sqrt(2 / math.pi) * self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square() - self.mean.square()
