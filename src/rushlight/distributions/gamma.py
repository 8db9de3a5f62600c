"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import BuiltIn
from rushlight.distributions._implicit import standard_gamma
from rushlight.distributions.exp_family import ExponentialFamily


class Gamma(BuiltIn, ExponentialFamily):
    """A density in proportion to x^(concentration - 1) * exp(-rate * x)."""

    arg_constraints: Any = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self._take(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp(min=0) / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        samples = standard_gamma(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        return samples + (finfo(samples.dtype).tiny - samples.detach()).clamp(min=0)

    def _log_constant(self) -> Tensor:
        return self.concentration.lgamma() - self.concentration.xlogy(self.rate)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(rushlight.as_tensor(value, dtype=self.rate.dtype))
        return (self.concentration - 1).xlogy(value) - self.rate * value - self._log_constant()

    def cdf(self, value: Tensor) -> Tensor:
        return self.concentration.igamma(self.rate * self._checked(value))

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape + shape.lgamma() - (shape - 1) * shape.digamma() - self.rate.log()
