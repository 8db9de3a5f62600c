"""The Cauchy distribution."""

from __future__ import annotations

import math

import rushlight
from rushlight._core.layout import Size
from rushlight._core.tensor import Tensor
from rushlight.distributions._families import LocationScale


class Cauchy(LocationScale):
    """The ratio of two normal variables, with median `loc` and half its mass within `scale` of that."""

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self._take(validate_args, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return rushlight.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return rushlight.full_like(self.loc, math.inf)

    def _noise(self, shape: Size) -> Tensor:
        return self.loc.new_empty(shape).cauchy_()

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardized(value).square().log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        return 0.5 + self._standardized(value).atan() / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * ((value - 0.5) * math.pi).tan()

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()
