"""The Gumbel distribution."""

from __future__ import annotations

import math

from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import LocationScale
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AffineTransform, ExpTransform
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import broadcast_all, euler_constant


class Gumbel(TransformedDistribution):
    """`loc - scale * log(-log(u))` for a uniform u: the limit of the largest of many samples."""

    arg_constraints, support = LocationScale.arg_constraints, constraints.real

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits, logarithm = finfo(self.loc.dtype), ExpTransform().inv
        fractions = Uniform(self.loc.new_full(self.loc.shape, limits.tiny), 1 - limits.eps, validate_args=False)
        steps = [logarithm, AffineTransform(0, -1), logarithm, AffineTransform(self.loc, -self.scale)]
        super().__init__(fractions, steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale).square() / 6

    def log_prob(self, value: Tensor) -> Tensor:
        shortfall = (self.loc - self._checked(value)) / self.scale
        return shortfall - shortfall.exp() - self.scale.log()

    def entropy(self) -> Tensor:
        return 1 + euler_constant + self.scale.log()
