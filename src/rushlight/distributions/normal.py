"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight._core.layout import Size
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.distributions._families import HALF_LOG_TAU, LocationScale
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import _spread_to


class Normal(LocationScale, ExponentialFamily):
    """The bell curve with mean `loc` and standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def _noise(self, shape: Size) -> Tensor:
        return rushlight.randn(shape, dtype=self.loc.dtype)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        with no_grad():
            return rushlight.normal(_spread_to(self.loc, shape), self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._standardized(value)
        return distance * distance * -0.5 - (self.scale.log() + HALF_LOG_TAU)

    def cdf(self, value: Tensor) -> Tensor:
        return (self._standardized(value) * -math.sqrt(0.5)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + HALF_LOG_TAU)
