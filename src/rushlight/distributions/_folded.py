"""What the half-normal and half-Cauchy distributions share."""

from __future__ import annotations

import math

import rushlight
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import of_base
from rushlight.distributions.transformed_distribution import TransformedDistribution


class Folded(TransformedDistribution):
    """The magnitude of a variable that is symmetric about 0."""

    arg_constraints = {"scale": constraints.positive}
    support, has_rsample = constraints.nonnegative, True
    scale = of_base("scale")

    @property
    def mode(self) -> Tensor:
        return rushlight.zeros_like(self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.base_dist.log_prob(self._checked(value)) + math.log(2)).where(value >= 0, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return self.base_dist.cdf(self._checked(value)) * 2 - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((1 + value) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
